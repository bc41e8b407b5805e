"""Holding a model to a baseline and to plain requirements."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import ShapeLike
from rfgraph.importers.files import rereadable
from rfgraph.render import check as _check_text  # noqa: F401  (makes the result printable)
from rfgraph.report.analysis import analyse
from rfgraph.report.baseline import Data, changes, read_report, validated
from rfgraph.report.check import Check, field_failures
from rfgraph.report.core import Analysis
from rfgraph.report.document import document
from rfgraph.report.gates import verdict_failures
from rfgraph.report.rates import input_rate, whole_positions

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.importers import ModelLike


def check(
    model: Analysis | ModelLike | Graph,
    baseline: Analysis | Data | ModelLike | Graph | None = None,
    *,
    min_rf: ShapeLike | None = None,
    max_rf: ShapeLike | None = None,
    causal: bool = False,
    max_lookahead: int | str | None = None,
    seamless: bool = False,
    rate: float | None = None,
    output_rate: float | None = None,
    **options: Any,
) -> Check:
    """Compare a model with a saved report or a second model, and test its outputs against the requirements.

    `options` go to `analyze`, for both models.
    """
    if baseline is None and min_rf is None and max_rf is None and not causal and not seamless and max_lookahead is None:
        raise RFGraphError(
            "there is nothing to check; give a baseline, "
            f"or a requirement such as {argument('max_rf')} or {argument('causal', True)}"
        )
    if isinstance(baseline, str | os.PathLike):
        baseline = rereadable(baseline)
    saved = _saved(baseline)
    report = model if isinstance(model, Analysis) else _at_saved_size(model, saved, options)
    if saved is None and baseline is not None:
        saved = document(analyse(baseline, **options))  # type: ignore[arg-type]
    found = [] if saved is None else changes(saved, document(report))
    failures = list(field_failures(report, min_rf, max_rf))
    if min_rf is not None or max_rf is not None or causal or seamless:
        failures += [f"layer {name} does not fit this input" for name in report.misfits]
    limit = (
        None if max_lookahead is None else whole_positions(report, max_lookahead, input_rate(report, rate, output_rate))
    )
    if causal or seamless or limit is not None:
        failures += verdict_failures(report, seamless, 0 if causal else limit)
    return Check(not found and not failures, found, failures, report.warnings)


def _saved(baseline: object) -> Data | None:
    if isinstance(baseline, Analysis):
        return document(baseline)
    if isinstance(baseline, Mapping):
        return validated(baseline, "the baseline")
    return read_report(baseline) if isinstance(baseline, str | os.PathLike) else None


def _at_saved_size(model: ModelLike | Graph, saved: Data | None, options: dict[str, Any]) -> Analysis:
    """A model with no size of its own is analysed at the baseline's, since SAME padding moves with the size."""
    report = analyse(model, **options)
    old = next((each for each in (saved or {}).get("inputs", ()) if each["axes"]), None)
    source = report.input()
    if old is None or not source.assumed or options.get("size") or len(old["axes"]) != len(source.axes):
        return report
    size = tuple(old["shape"][axis] for axis in old["axes"])
    if size == source.size:
        return report
    # The graph holds the other options, and a piped model cannot be read twice.
    return analyse(report.graph, source=options.get("source"), target=options.get("target"), size=size)
