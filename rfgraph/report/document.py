"""A report as plain data: what JSON holds, and so what a baseline is."""

from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of
from rfgraph.report.comparing.details import details
from rfgraph.report.core import Analysis, Input
from rfgraph.report.effective import quick_width
from rfgraph.report.findings import findings
from rfgraph.report.heads import heads
from rfgraph.report.later import later_stages
from rfgraph.report.rates import time_place
from rfgraph.report.rows import Row
from rfgraph.report.tiling import tiling

SCHEMA = 1  # it rises only if a key goes or changes its meaning; readers pass over keys that they do not know


def document(report: Analysis) -> dict[str, Any]:
    """What the JSON format holds."""
    return {
        "schema": SCHEMA,
        "inputs": [_input(report, each) for each in report.inputs],
        "outputs": list(report.outputs),
        "heads": [_with_effective(report, head.row, head.to_dict()) for head in heads(report)],
        "later_stages": [stage.to_dict() for stage in later_stages(report)],
        "layers": [_with_effective(report, row, row.to_dict()) for row in report.layers],
        "details": details(report),
        "verdicts": _verdicts(report),
        "findings": [finding.to_dict() for finding in findings(report)],
        "warnings": list(report.warnings),
    }


def _with_effective(report: Analysis, row: Row, figures: dict[str, Any]) -> dict[str, Any]:
    """The effective width goes right after `rf`."""
    width, entries = quick_width(report, row), list(figures.items())
    entries.insert(list(figures).index("rf") + 1, ("effective", None if width is None else list(width)))
    return dict(entries)


def _input(report: Analysis, source: Input) -> dict[str, Any]:
    return {
        "name": source.name,
        "shape": list(source.shape),
        "axes": list(source.axes),
        "assumed": source.assumed,
        "free": source.key in facts_of(report.graph).resizable,
    }


def _verdicts(report: Analysis) -> dict[str, Any] | None:
    try:
        plan = tiling(report, report.input(), None)
    except RFGraphError:  # there is nothing to tile
        return None
    return {
        "seamless": plan.seamless,
        "causal": list(plan.causal),
        "lookahead": list(plan.lookahead),
        "time_place": time_place(report.input()),
    }
