"""Runs the stages that a model's format allows, and puts together what they found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from rfgraph.errors import argument
from rfgraph.graph.layers import facts_of
from rfgraph.runtime.runner import RunError, Runner
from rfgraph.runtime.verify.benches import Bench, LayerCheck
from rfgraph.runtime.verify.claims import Claims, ModelClaims, model_claims
from rfgraph.runtime.verify.result import Verification
from rfgraph.runtime.verify.subject import Subject
from rfgraph.runtime.verify.whole import check_whole
from rfgraph.runtime.verify.whole.findings import Findings

if TYPE_CHECKING:
    from rfgraph.runtime.verify.nodes.measure import Measurement


class Stages:
    def __init__(self, bench: Bench, subject: Subject, progress: bool) -> None:
        self._bench, self._subject, self._report, self._progress = bench, subject, subject.report, progress
        self._notes = subject.size_notes()
        self._weights: str | None = None

    def run(self) -> Verification:
        measurement = self._bench.measurement()
        comparisons = self._node_by_node(measurement) if measurement else self._by_gradients()
        findings = self._whole(measurement.departures if measurement else [])

        unmeasured: dict[str, list[str]] = {}
        for each in comparisons:
            for key, reason in each.unmeasured.items():
                unmeasured.setdefault(reason, []).append(self._report.nodes[key].name)
        differences = [text for each in comparisons for text in each.differences]
        if self._subject.axes is None:
            differences += [
                f"{layer}: it reads dimension {axis} of '{each.claims.source.name}' as channels, "
                "so that is no spatial axis"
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
            by_gradients=bool(comparisons) and measurement is None,
        )

    def _bar(self, title: str, unit: str, total: int | None = None) -> tqdm[Any]:
        return tqdm(total=total, desc=title, unit=unit, leave=False, disable=None if self._progress else True)

    def _node_by_node(self, measurement: Measurement) -> Sequence[LayerCheck]:
        from rfgraph.runtime.verify.nodes.compare import Comparison  # which needs ONNX Runtime

        sources, tensors = self._report.spatial_inputs, self._bench.tensors
        with self._bar("measuring", " tensors", tensors * sum(1 + len(each.axes) for each in sources)) as bar:
            comparisons = [
                Comparison(Claims(self._report, each), measurement, partial(self._subject.claims_at, each), bar.update)
                for each in sources
            ]
            for comparison in comparisons:
                comparison.run()
        return comparisons

    def _by_gradients(self) -> Sequence[LayerCheck]:
        with self._bar("taking gradients", " layers") as bar:
            checks = [
                self._bench.by_gradients(Claims(self._report, each), bar.update) for each in self._report.spatial_inputs
            ]
        return [check for check in checks if check is not None]

    def _whole(self, departures: list[str]) -> Findings:
        claims = self._claims
        try:
            if departures:
                raise RunError(f"ONNX Runtime departs from the specification at '{departures[0]}'")
            if not any(field.is_known for output in claims.outputs.values() for field in output.fields.values()):
                advice = f"choose a part of the model with {argument('source')} or {argument('target')}"
                raise RunError(f"no output has a field to test; {advice}")
            runner = self._bench.runner(self._start, list(claims.outputs))
            findings = self._checked(runner)
        except RunError as error:
            self._notes.append(f"The whole model was not run, so no verdict was tested: {error}.")
            return Findings(obstacles=dict.fromkeys(claims.outputs, "the whole model was not run"))
        self._weights = "filled" if runner.filled else "own"
        return findings

    def _confirmed_on_other_weights(self) -> set[tuple[str, str]]:
        """Weights can hide the input: a softmax does not change if its scores are all alike, or far apart."""
        try:
            runner = self._bench.runner_on_other_weights(self._start, list(self._claims.outputs))
            return self._checked(runner).confirmed if runner else set()
        except RunError:
            return set()

    @cached_property
    def _claims(self) -> ModelClaims:
        is_all = self._subject.source is None and self._subject.target is None and not self._report.misfits
        claims = model_claims(self._report, self._subject.plan, self._bench.outputs if is_all else [])
        return replace(claims, outputs={name: each for name, each in claims.outputs.items() if name not in self._kept})

    @cached_property
    def _kept(self) -> set[str]:
        """The outputs that stand for the model's own variables, which a run does not show."""
        keys = facts_of(self._report.graph).hidden_state.values()
        return {self._report.nodes[key].tensor for key in keys if key in self._report.nodes}

    @property
    def _start(self) -> str | None:
        return Claims(self._report, self._report.input()).tensor if self._subject.source else None

    def _checked(self, runner: Runner) -> Findings:
        with self._bar("running the whole model", " runs") as bar:
            return check_whole(runner, self._claims, self._subject.axes is not None, bar.update)

    def _outputs(
        self, comparisons: Sequence[LayerCheck], whole: Findings
    ) -> tuple[dict[str, list[str]], dict[str, str]]:
        """The stages that confirmed each output, and the reason for each that none did."""
        outputs: dict[str, list[str]] = {}
        unconfirmed = dict.fromkeys(self._report.misfits, "it does not fit this input, so the layers after it are lost")
        sources = [Claims(self._report, each) for each in self._report.spatial_inputs]
        by_nodes = {each.claims.tensor: each for each in comparisons}
        for key in self._report.output_keys:
            name = self._report.nodes[key].tensor
            readers = [each for each in sources if key in each.rows]
            if not readers or name in self._kept:  # it has no field, or no run shows it
                continue
            stages = []
            for reader in readers:
                nodes = by_nodes.get(reader.tensor)
                done = {
                    "nodes": nodes and reader.rows[key] in nodes.regions,
                    "whole": (name, reader.tensor) in whole.confirmed,
                }
                stages.append([stage for stage in done if done[stage]])
                if stages[-1] or name in whole.refuted:
                    continue
                second = whole.obstacles.get(name, "running the whole model did not show its whole field")
                if nodes is None:
                    unconfirmed[name] = second
                elif key in nodes.unmeasured:
                    unconfirmed[name] = f"{nodes.unmeasured[key]}, and {second}"
            outputs[name] = [
                stage for stage in ("nodes", "whole") if all(stages) and any(stage in each for each in stages)
            ]
        if not outputs and not unconfirmed:
            unconfirmed = dict.fromkeys(self._report.outputs or ["any output"], "no input with axes reaches it")
        return outputs, unconfirmed
