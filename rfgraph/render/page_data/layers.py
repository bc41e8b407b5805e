"""What the page says of one layer."""

from __future__ import annotations

from typing import Any

from rfgraph.engine.results import Path
from rfgraph.graph.text import axis_names, listing, per_axis, printable
from rfgraph.render import cells
from rfgraph.render.layout import Section
from rfgraph.render.page_data.lines import Lines
from rfgraph.report.core import Analysis
from rfgraph.report.effective import quick_width
from rfgraph.report.outcome import first_unknown
from rfgraph.report.rates import clock_of
from rfgraph.report.rows import Row

_SIDES = {(True, True): "all", (True, False): "all earlier", (False, True): "all later"}


def layer_data(section: Section, lines: Lines, row: Row) -> dict[str, Any]:
    report = section.report
    unlimited = _unlimited(section, row)
    return {
        "name": printable(row.name),
        "facts": _facts(section, row),
        "state": cells.state_of(row),
        "rf": row.longest_rf if row.rf else None,
        "stride": row.stride,
        "window": report.nodes[row.key].geometry is not None,
        "unlimited": unlimited,
        "why": _why(section, lines, row, unlimited),
    }


def _facts(section: Section, row: Row) -> dict[str, str]:
    clock, width = clock_of(section.report, section.source, section.rate), quick_width(section.report, row)
    facts = {
        "shape": cells.shape_text(row),
        "local field" if row.rf and row.global_via else "field": cells.with_time(cells.field_text(row), row.rf, clock),
        "effective": width and cells.with_time(per_axis(width), width, clock),
        "stride": row.stride and cells.with_time(cells.stride_text(row.stride), row.stride, clock),
        "widest path": row.path_max and row.path_max != row.rf and per_axis(row.path_max),
        "narrowest path": row.path_min and row.path_min != row.rf and per_axis(row.path_min),
    }
    return {title: text for title, text in facts.items() if text}


def _unlimited(section: Section, row: Row) -> list[tuple[bool, bool]]:
    """For each axis, whether some path reads all that lies before a unit, and all that lies after it."""
    source = section.source
    courses = (source.fields.course(row.key, axis) for axis in source.axes)
    return [(row.is_known and bool(each.before), row.is_known and bool(each.after)) for each in courses]


def _why(section: Section, lines: Lines, row: Row, unlimited: list[tuple[bool, bool]]) -> dict[str, Any] | None:
    """Why a box is not the whole story: a sentence that ends on the layer at fault."""
    report, source = section.report, section.source
    if not row.is_known:
        cause = first_unknown(report, row).key
        reason = "the data decides which positions are read" if row.status == "dynamic" else "an operator has no rule"
        text = f"No fixed box: {reason}, at"
    elif layer := source.fields.global_via(row.key):
        cause, names = layer.key, axis_names(len(unlimited))
        reached = listing([f"{_SIDES[sides]} {name}s" for sides, name in zip(unlimited, names) if any(sides)])
        text = f"Unlimited: each unit {'also ' if row.rf else ''}reaches {reached}, through"
    elif not source.axes:
        return {"text": "No window moves along this input, so it has no spatial axes to draw."}
    else:
        return None if row.rf else {"text": "No unit depends on a position of this input."}
    return {"text": text, "cause": report.names.short[cause], "line": lines.number_of(cause)}


class Routes:
    """Widest paths as a shared list of [place in the outline, the stage before]."""

    def __init__(self, report: Analysis, places: dict[str, int], at: int) -> None:
        self._report, self._places, self._at = report, places, at
        self._numbers: dict[Path, int | None] = {}
        self.stages: list[tuple[int, int | None]] = []

    def add(self, row: Row) -> int | None:
        """The number of the path's last stage."""
        paths = [self._report.input(row.input).fields.path(row.key, at) for at in range(len(row.rf or ()))]
        path = next(filter(None, paths[self._at :] + paths), None)
        new = []
        while path is not None and path not in self._numbers:
            new.append(path)
            path = path.previous
        number = None if path is None else self._numbers[path]
        for stage in reversed(new):
            if stage.layer in self._places:
                self.stages.append((self._places[stage.layer], number))
                number = len(self.stages) - 1
            self._numbers[stage] = number
        return number
