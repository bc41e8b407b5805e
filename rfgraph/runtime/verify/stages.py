"""Runs both stages on an ONNX model, and puts together what they found."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

from tqdm import tqdm

from rfgraph.errors import argument
from rfgraph.importers.onnx.walk import OnnxModel
from rfgraph.runtime.onnx.runner import OnnxRunner
from rfgraph.runtime.onnx.session import opsets_of, require_known_opset
from rfgraph.runtime.onnx.weights import USUAL_GAIN
from rfgraph.runtime.runner import RunError
from rfgraph.runtime.verify.claims import Claims, ModelClaims, model_claims
from rfgraph.runtime.verify.nodes.compare import Comparison
from rfgraph.runtime.verify.nodes.measure import Measurement
from rfgraph.runtime.verify.result import Verification
from rfgraph.runtime.verify.subject import Subject
from rfgraph.runtime.verify.whole import check_whole
from rfgraph.runtime.verify.whole.findings import Findings


class Stages:
    def __init__(self, model: OnnxModel, subject: Subject, progress: bool) -> None:
        self._model, self._subject, self._report, self._progress = model, subject, subject.report, progress
        self._notes = subject.size_notes()
        self._weights: str | None = None

    def run(self) -> Verification:
        try:
            require_known_opset(opsets_of(self._model.proto))
        except RunError as error:
            raise RunError(f"{self._report.title}: {error}") from None
        measurement = Measurement(self._model.proto, self._model.store)
        comparisons = self._node_by_node(measurement)
        findings = self._whole(measurement.departures)

        unmeasured: dict[str, list[str]] = {}
        for each in comparisons:
            for key, reason in each.unmeasured.items():
                unmeasured.setdefault(reason, []).append(self._report.nodes[key].name)
        differences = [text for each in comparisons for text in each.differences]
        if self._subject.axes is None:
            differences += [
                f"{layer}: it reads dimension {axis} of '{each.source.name}' as channels, so that is no spatial axis"
                for each in comparisons
                for axis, layer in each.read_as_channels.items()
            ]
        differences += findings.differences + self._subject.size_differences()
        outputs, unconfirmed = self._outputs(comparisons, findings)
        if unconfirmed and self._weights is not None:
            findings.confirmed |= self._confirmed_on_other_weights()
            outputs, unconfirmed = self._outputs(comparisons, findings)
        return Verification(
            ok=not differences and not unconfirmed,
            differences=differences,
            regions=sum(len(each.regions) for each in comparisons),
            fields=sum(each.has_field(row) for each in comparisons for row in each.regions),
            unmeasured=unmeasured,
            tensors=sum(len(each.claims.rows) for each in comparisons),
            outputs=outputs,
            unconfirmed=unconfirmed,
            verdicts=findings.verdicts,
            weights=self._weights,
            notes=self._notes,
        )

    def _bar(self, title: str, unit: str, total: int | None = None) -> tqdm[Any]:
        return tqdm(total=total, desc=title, unit=unit, leave=False, disable=None if self._progress else True)

    def _node_by_node(self, measurement: Measurement) -> list[Comparison]:
        sources = [each for each in self._report.inputs if each.axes]
        tensors = sum(len(node.output) for node in self._model.proto.graph.node)
        with self._bar("measuring", " tensors", tensors * sum(1 + len(each.axes) for each in sources)) as bar:
            comparisons = [
                Comparison(Claims(self._report, each), measurement, partial(self._subject.claims_at, each), bar.update)
                for each in sources
            ]
            for comparison in comparisons:
                comparison.run()
        return comparisons

    def _whole(self, departures: list[str]) -> Findings:
        claims = self._claims
        try:
            if departures:
                raise RunError(f"ONNX Runtime departs from the specification at '{departures[0]}'")
            if not any(field.is_known for output in claims.outputs.values() for field in output.fields.values()):
                advice = f"choose a part of the model with {argument('source')} or {argument('target')}"
                raise RunError(f"no output has a field to test; {advice}")
            runner = self._runner()
            findings = self._checked(runner)
        except RunError as error:
            self._notes.append(f"The whole model was not run, so no verdict was tested: {error}.")
            return Findings(obstacles=dict.fromkeys(claims.outputs, "the whole model was not run"))
        self._weights = "filled" if runner.filled else "own"
        return findings

    def _confirmed_on_other_weights(self) -> set[tuple[str, str]]:
        """Weights can hide the input: a softmax does not change if its scores are all alike, or far apart."""
        try:
            return self._checked(self._runner(gain=1, fill_uniform=True)).confirmed
        except RunError:
            return set()

    @cached_property
    def _claims(self) -> ModelClaims:
        is_all = self._subject.source is None and self._subject.target is None and not self._report.misfits
        own_outputs = [info.name for info in self._model.proto.graph.output] if is_all else []
        return model_claims(self._report, self._subject.plan, own_outputs)

    def _runner(self, gain: float = USUAL_GAIN, fill_uniform: bool = False) -> OnnxRunner:
        start = Claims(self._report, self._report.input()).tensor if self._subject.source else None
        return OnnxRunner(self._model, start, list(self._claims.outputs), gain=gain, fill_uniform=fill_uniform)

    def _checked(self, runner: OnnxRunner) -> Findings:
        with self._bar("running the whole model", " runs") as bar:
            return check_whole(runner, self._claims, self._subject.axes is not None, bar.update)

    def _outputs(self, comparisons: list[Comparison], whole: Findings) -> tuple[dict[str, list[str]], dict[str, str]]:
        """The stages that confirmed each output, and the reason for each that none did."""
        outputs: dict[str, list[str]] = {}
        unconfirmed = dict.fromkeys(self._report.misfits, "it does not fit this input, so the layers after it are lost")
        for key in self._report.output_keys:
            name = self._report.nodes[key].tensor
            readers = [each for each in comparisons if key in each.claims.rows]
            if not readers:  # it has no field
                continue
            by_nodes = {each for each in readers if each.claims.rows[key] in each.regions}
            by_whole = {each for each in readers if (name, each.claims.tensor) in whole.confirmed}
            outputs[name] = [stage for stage, done in (("nodes", by_nodes), ("whole", by_whole)) if done]
            for each in readers:
                if each not in by_nodes | by_whole:
                    outputs[name] = []
                    if key in each.unmeasured and name not in whole.refuted:
                        second = whole.obstacles.get(name, "running the whole model did not show its whole field")
                        unconfirmed[name] = f"{each.unmeasured[key]}, and {second}"
        if not outputs and not unconfirmed:
            unconfirmed = dict.fromkeys(self._report.outputs or ["any output"], "no input with axes reaches it")
        return outputs, unconfirmed
