"""Holding a model to a baseline and to plain requirements."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rfgraph.analysis import analyze
from rfgraph.errors import RFGraphError
from rfgraph.questions.answer import Answer
from rfgraph.questions.baseline import Change, Data, changes, read_report, validated
from rfgraph.questions.outcome import outcomes
from rfgraph.questions.seams import READS_ALL_EARLIER
from rfgraph.report import Report
from rfgraph.shapes import ShapeLike, as_shape, for_each_axis
from rfgraph.text import dims, per_axis

if TYPE_CHECKING:
    from rfgraph.graph import Graph
    from rfgraph.importers import ModelLike


@dataclass(frozen=True, repr=False)
class Check(Answer):
    """True if nothing changed and every requirement holds."""

    ok: bool
    changes: list[Change]
    failures: list[str]
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self)  # so that a failed `assert` shows what differs


def check(
    model: Report | ModelLike | Graph,
    baseline: Report | Data | ModelLike | Graph | None = None,
    *,
    min_rf: ShapeLike | None = None,
    max_rf: ShapeLike | None = None,
    causal: bool = False,
    seamless: bool = False,
    **options: Any,
) -> Check:
    """Compare a model with a saved report or a second model, and test its outputs against the requirements.

    `options` go to `analyze`, for both models.
    """
    if baseline is None and min_rf is None and max_rf is None and not causal and not seamless:
        raise RFGraphError("there is nothing to check; give a baseline, or a requirement such as --max-rf or --causal")
    saved = _saved(baseline)
    report = model if isinstance(model, Report) else _at_saved_size(model, saved, options)
    if saved is None and baseline is not None:
        saved = analyze(baseline, **options).to_dict()  # type: ignore[arg-type]
    found = [] if saved is None else changes(saved, report.to_dict())
    failures = list(_field_failures(report, min_rf, max_rf))
    if min_rf or max_rf or causal or seamless:
        failures += [f"layer {name} does not fit this input" for name in report.misfits]
    if causal or seamless:
        failures += _tiling_failures(report, causal, seamless)
    return Check(not found and not failures, found, failures, report.warnings)


def _saved(baseline: object) -> Data | None:
    if isinstance(baseline, Report):
        return baseline.to_dict()
    if isinstance(baseline, Mapping):
        return validated(baseline, "the baseline")
    return read_report(baseline) if isinstance(baseline, str | os.PathLike) else None


def _at_saved_size(model: ModelLike | Graph, saved: Data | None, options: dict[str, Any]) -> Report:
    """A model with no size of its own is analysed at the baseline's, since SAME padding moves with the size."""
    report = analyze(model, **options)
    old = next((each for each in (saved or {}).get("inputs", ()) if each["axes"]), None)
    source = report.input()
    if old is None or not source.assumed or options.get("size") or len(old["axes"]) != len(source.axes):
        return report
    size = tuple(old["shape"][axis] for axis in old["axes"])
    if size == source.size:
        return report
    # The graph holds the other options, and a piped model cannot be read twice.
    return analyze(report.graph, source=options.get("source"), target=options.get("target"), size=size)


def _field_failures(report: Report, least: ShapeLike | None, most: ShapeLike | None) -> Iterator[str]:
    """The field that counts is the one in the table's last lines: for a classifier, the last local one."""
    for limit, breaks, side in ((least, operator.lt, "below"), (most, operator.gt, "above")):
        for output, local, _ in outcomes(report) if limit is not None else ():
            name, wanted = report.names.short[output.key], as_shape(limit or 0)
            if local is None or local.rf is None or not output.is_known:
                yield f"{name}: its field is {output.status if output.status != 'exact' else 'global'}"
                continue
            axes = len(local.rf)
            wanted = for_each_axis(
                wanted, axes, f"the limit {dims(wanted)} should be one number, or one for each of {axes} axes"
            )
            if any(own is not None and breaks(own, each) for own, each in zip(local.rf, wanted)):
                yield f"{name}: rf {per_axis(local.rf)} is {side} {per_axis(wanted)}"
            elif side == "above" and local is output and output.global_via:
                yield f"{name}: rf is {per_axis(local.rf)}, but it also sees further through {output.global_via}"
            elif side == "below" and local.status == "bound":
                yield f"{name}: rf {per_axis(local.rf)} is only an upper bound"


def _tiling_failures(report: Report, causal: bool, seamless: bool) -> Iterator[str]:
    plan = report.tiling()
    if seamless:
        yield from (f"not seamless: {seam.layer} {seam.reason}" for seam in plan.seams)
    # Time is the first spatial axis of a video, but may be either axis of a spectrogram.
    if causal and not any(plan.causal if len(plan.axes) == 2 else plan.causal[:1]):
        ahead = [each for each in plan.lookahead[: 2 if len(plan.axes) == 2 else 1] if each is not None]
        culprit = next((seam for seam in plan.seams if seam.reason != READS_ALL_EARLIER), None)
        if ahead or culprit is None:
            yield f"not causal: it looks {per_axis(ahead)} ahead"
        else:
            yield f"not {'known to be ' if plan.causal[0] is None else ''}causal: {culprit.layer} {culprit.reason}"
