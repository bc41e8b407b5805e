"""The second stage: runs the whole model on real values. It knows the model only as a `Runner`."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from rfgraph.graph.text import dims
from rfgraph.report.plan import Tiling
from rfgraph.runtime.distance import distance
from rfgraph.runtime.runner import RunError, Runner
from rfgraph.runtime.verify.claims import ModelClaims, Output
from rfgraph.runtime.verify.result import Verdict
from rfgraph.runtime.verify.whole.dependence import check_dependence
from rfgraph.runtime.verify.whole.experiment import Experiment
from rfgraph.runtime.verify.whole.findings import Findings
from rfgraph.runtime.verify.whole.lookahead import time_verdicts
from rfgraph.runtime.verify.whole.pieces import seam_verdict

_LARGEST_TENSOR = 1 << 28


def check_whole(runner: Runner, claims: ModelClaims, axes_are_given: bool, advance: Callable[[], object]) -> Findings:
    """Raises `RunError` if the model does not run at all."""
    if claims.largest_tensor > _LARGEST_TENSOR:
        raise RunError("a tensor is too large to hold")
    signals = [signal.name for signal in claims.plan.inputs] if claims.plan else []
    signals += [name for name, axes in claims.axes.items() if axes and name not in signals]
    experiment, findings = Experiment(runner, claims.shapes, signals, advance), Findings()
    outputs = _comparable_outputs(experiment, claims, findings)
    if not outputs:
        return findings

    for name in claims.axes:
        if name in experiment.feed:
            check_dependence(experiment, claims, name, outputs, findings, look_for_axes=not axes_are_given)
    if claims.plan is not None:
        findings.verdicts = _verdicts(experiment, claims.plan, claims.outputs, outputs)
    findings.differences += [f"{each.claim}, but {each.evidence}" for each in findings.verdicts if each.holds is False]
    return findings


def _verdicts(
    experiment: Experiment, plan: Tiling, outputs: Mapping[str, Output], comparable: list[str]
) -> list[Verdict]:
    states = {state.output for state in plan.states}
    signals = [name for name, output in outputs.items() if output.fields and name not in states]
    judged = {name: outputs[name] for name in signals if name in comparable}
    if not judged:
        return []
    verdicts = [seam_verdict(experiment, plan, judged)]
    verdicts += time_verdicts(experiment, plan, judged)
    if left_out := [name for name in signals if name not in judged]:  # the others cannot speak for it
        remark = f"'{left_out[0]}' could not be compared"
        return [each if each.holds is False else Verdict(each.claim, None, remark) for each in verdicts]
    return verdicts


def _comparable_outputs(experiment: Experiment, claims: ModelClaims, findings: Findings) -> list[str]:
    again, names = experiment.run(experiment.feed), []
    for name, claim in claims.outputs.items():
        found = experiment.outputs.get(name)
        if found is None:
            findings.obstacles[name] = "it is not a tensor"
        elif not all(field.is_known for field in claim.fields.values()):
            findings.obstacles[name] = "the analysis gives it no field to test"
        elif again[name].shape != found.shape or distance(again[name], found).any():
            findings.obstacles[name] = "it differs from run to run"
        elif claim.shape not in (None, found.shape):
            findings.refute(name, f"shape {dims(claim.shape or ())}, but a run gives {dims(found.shape)}")
        else:
            names.append(name)
    return names
