"""The convolutional part behind a data-dependent layer, such as a speech model's decoder, from its own input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import upstream
from rfgraph.report.analysis import analyse
from rfgraph.report.core import Analysis, once
from rfgraph.report.heads import joined_maps
from rfgraph.report.outcome import outcomes
from rfgraph.report.roles import may_convolve
from rfgraph.report.rows import Row

_MOST_STAGES = 3  # each costs an analysis of its own


@dataclass(frozen=True)
class LaterStage:
    """A part of the model behind a data-driven layer, measured from where it begins."""

    source: str  # what `source=` takes to select it
    report: Analysis

    def to_dict(self) -> dict[str, Any]:
        return {"source": self.source, "outputs": [each.output.to_dict() for each in outcomes(self.report)]}


@once
def later_stages(report: Analysis) -> list[LaterStage]:
    dynamic = [each.output for each in outcomes(report) if each.output.status == "dynamic"]
    entries = dict.fromkeys(_entry(report, output) for output in dynamic if output not in joined_maps(report))
    stages = [_stage(report, key) for key in [key for key in entries if key is not None][:_MOST_STAGES]]
    return [stage for stage in stages if stage is not None]


def _entry(report: Analysis, output: Row) -> str | None:
    """The input of the longest convolutional part before the output that reads no other dynamic or local tensor.

    Walking back, `needed` holds the dynamic tensors that the part so far reads. It can start where that is one.
    """
    rows = report.rows[output.input]
    entry, needed, has_grown = None, {output.key}, False
    for key, layer in reversed(upstream(report.nodes, [output.key]).items()):
        if key not in needed:
            continue
        if len(needed) == 1 and has_grown:
            entry, has_grown = key, False
        sources = [rows[link.source] for link in layer.links if link.source in rows]
        dynamic = {row.key for row in sources if row.status == "dynamic"}
        if not dynamic or any(row.rf for row in sources):
            break
        needed.remove(key)
        needed |= dynamic
        has_grown = has_grown or may_convolve(report, layer)
    return entry


def _stage(report: Analysis, key: str) -> LaterStage | None:
    source = report.names.short[key]
    try:
        stage = analyse(report.graph, source=source, target=report.target)
    except RFGraphError:  # no size suits it
        return None
    widens = any(each.local is not None and each.local.longest_rf > 1 for each in outcomes(stage))
    # A classifier of regions would be reported at a picture's size, which says nothing of the small maps it gets.
    is_guesswork = stage.input().is_guessed and len(stage.input().axes) > 1
    keeps_positions = any(each.output.rf for each in outcomes(stage))
    return LaterStage(source, stage) if widens and (keeps_positions or not is_guesswork) else None
