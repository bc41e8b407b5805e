"""Holding a model to a baseline and to plain requirements."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import ShapeLike
from rfgraph.importers.files import rereadable
from rfgraph.ops.own_rules import load_rules
from rfgraph.render import check as _check_text  # noqa: F401  (makes the result printable)
from rfgraph.report.analysis import analyse
from rfgraph.report.baseline import read_report, validated
from rfgraph.report.check import (
    Check,
    dynamic_warnings,
    field_failures,
    lost_layers,
    uncompared_layers,
    weight_failures,
)
from rfgraph.report.comparing.changes import Change, changes
from rfgraph.report.comparing.stages import Data
from rfgraph.report.core import Analysis
from rfgraph.report.document import document
from rfgraph.report.gates import verdict_failures
from rfgraph.report.rates import input_rate, rate_meaning, rate_warnings, whole_positions

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.importers import ModelLike

_ABOUT_THE_REPORT = ("source", "target", "axes", "time_axis")  # a graph holds the other options


def check(
    model: Analysis | ModelLike | Graph,
    baseline: Analysis | Data | ModelLike | Graph | None = None,
    *,
    min_rf: ShapeLike | None = None,
    max_rf: ShapeLike | None = None,
    min_effective: ShapeLike | None = None,
    no_holes: bool = False,
    causal: bool = False,
    max_lookahead: int | str | None = None,
    seamless: bool = False,
    rate: float | None = None,
    output_rate: float | None = None,
    **options: Any,
) -> Check:
    """Compare a model with a saved report or a second model, and test its outputs against the requirements.

    min_effective: the width that holds 90% of a unit's weight. `no_holes`: every position of a field has some.
    max_lookahead: input positions; or a time such as "20ms", with the input's `rate` or the `output_rate`.
    `options`, such as `time_axis`, go to `analyze`, for both models.
    """
    has_limits = any(each is not None for each in (min_rf, max_rf, min_effective, max_lookahead))
    if baseline is None and not (has_limits or no_holes or causal or seamless):
        raise RFGraphError(
            "there is nothing to check; give a baseline, "
            f"or a requirement such as {argument('max_rf')} or {argument('causal', True)}"
        )
    if options.get("rules") is not None:
        options["rules"] = load_rules(options["rules"])  # once for both models
    if isinstance(baseline, str | os.PathLike):
        baseline = rereadable(baseline)
    saved = _saved(baseline)
    report = _with_axes(model, options) if isinstance(model, Analysis) else _at_saved_size(model, saved, options)
    failures, warnings = list(lost_layers(report)), list(report.warnings)

    found: list[Change] = []
    if baseline is not None:
        saved = saved or document(analyse(baseline, **options))  # type: ignore[arg-type]
        found = changes(saved, document(report), report)
        failures += uncompared_layers(report)
        warnings += dynamic_warnings(report)
    failures += field_failures(report, min_rf, max_rf)
    failures += [each for each in weight_failures(report, min_effective, no_holes) if each not in failures]

    per_second = input_rate(report, rate, output_rate)
    if per_second is not None:
        warnings += rate_warnings(report, per_second, output_rate is not None)
    limit = None if max_lookahead is None else whole_positions(report, max_lookahead, per_second)
    limit = 0 if causal else limit
    if seamless or limit is not None:
        failures += verdict_failures(report, seamless, limit)
    meaning = rate_meaning(report, report.input(), per_second)
    return Check(not found and not failures, found, failures, warnings, limit, meaning)


def _saved(baseline: object) -> Data | None:
    if isinstance(baseline, Analysis):
        return document(baseline)
    if isinstance(baseline, Mapping):
        return validated(baseline, "the baseline")
    return read_report(baseline) if isinstance(baseline, str | os.PathLike) else None


def _with_axes(report: Analysis, options: dict[str, Any]) -> Analysis:
    """A finished report, taken again if the caller names its axes or its time."""
    axes, time_axis = options.get("axes"), options.get("time_axis")
    if axes is None and time_axis is None:
        return report
    first = report.input()
    return analyse(
        report.graph,
        source=first.name if report.measured_from_layer else None,
        target=report.target,
        size=first.size if report.is_stretched else None,
        axes=axes,
        time_axis=time_axis,
    )


def _at_saved_size(model: ModelLike | Graph, saved: Data | None, options: dict[str, Any]) -> Analysis:
    """A model with no size of its own is analysed at the baseline's, since SAME padding moves with the size."""
    report = analyse(model, **options)
    old = next((each for each in (saved or {}).get("inputs", ()) if each["axes"]), None)
    source = report.input()
    if old is None or not source.assumed or options.get("size") is not None or len(old["axes"]) != len(source.axes):
        return report
    size = tuple(old["shape"][axis] for axis in old["axes"])
    if size == source.size:
        return report
    kept: dict[str, Any] = {name: options.get(name) for name in _ABOUT_THE_REPORT}
    return analyse(report.graph, size=size, **kept)
