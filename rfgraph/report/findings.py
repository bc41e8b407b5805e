"""Things about a model's field that its author may not intend."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rfgraph.engine.centres import Centres
from rfgraph.engine.unread import unread_cells
from rfgraph.graph.layers import upstream
from rfgraph.graph.text import axis_names, dims, listing, number, per_axis
from rfgraph.report.outcome import outcomes
from rfgraph.report.rows import Lengths, Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

_RUNS_KEPT = 100


@dataclass(frozen=True)
class Finding:
    kind: str  # exceeds_input, no_added_context, input_range, off_centre, unread_input or global
    input: str
    message: str
    layers: list[str]
    values: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        return self.message


def findings(report: Analysis) -> list[Finding]:
    found = []
    sources = report.spatial_inputs
    for source in sources:
        prefix = f"{source.name}: " if len(sources) > 1 else ""
        for seek in (_size_findings, _off_centre, _unread, _global):
            for kind, message, rows, values in seek(report, source):
                found.append(Finding(kind, source.name, prefix + message, [row.name for row in rows], values))
    return found


Sought = Iterator[tuple[str, str, list[Row], dict[str, Any]]]


def _names(report: Analysis, rows: list[Row]) -> str:
    return listing([report.names.short[row.key] for row in rows])


def _covers(field: Lengths, size: tuple[int, ...]) -> bool:
    return field is not None and all(own is not None and own >= length for own, length in zip(field, size))


def _size_findings(report: Analysis, source: Input) -> Sought:
    rows, size = report.rows[source.name], source.size
    local = [row for row in rows.values() if row.rf is not None and row.status == "exact"]
    past = next((row for row in local if any((own or 0) > length for own, length in zip(row.rf or (), size))), None)
    if past is not None:
        message = f"The field first exceeds the {dims(size)} input at {_names(report, [past])} ({per_axis(past.rf)})."
        yield "exceeds_input", message, [past], {}
    incoming = {
        row.key: rows[layer.links[0].source].path_min
        for row in local
        if (layer := report.nodes[row.key]).kind == "Conv" and layer.geometry and max(layer.geometry.kernel) > 1
        if layer.links[0].source in rows
    }
    idle = [rows[key] for key, narrowest in incoming.items() if _covers(narrowest, size)]
    if idle:
        verb = "adds" if len(idle) == 1 else "add"
        message = f"{_names(report, idle)} {verb} no context: even the narrowest path in already covers the input."
        yield "no_added_context", message, idle, {}
    narrowest = [field for field in incoming.values() if field is not None]
    classifies = any(each.output.input == source.name and each.output.rf is None for each in outcomes(report))
    if narrowest and (past or idle or classifies):
        least = [1 + max(field[at] or 0 for field in narrowest) for at in range(len(size))]
        most = [max((row.rf or ())[at] or 0 for row in local) for at in range(len(size))]
        if all(low <= high for low, high in zip(least, most)) and (past or idle or any(map(int.__gt__, size, most))):
            message = (
                f"Inputs from {dims(least)} to {dims(most)} use the whole network: "
                "every convolution adds context, and some unit sees it all."
            )
            yield "input_range", message, [], {"least": least, "most": most}


def _off_centre(report: Analysis, source: Input) -> Sought:
    rows, centres = report.rows[source.name], Centres(source.fields)
    offsets = {key: centres.offset(key) for key, row in rows.items() if report.nodes[key].kind == "Merge" and row.rf}
    merges = [rows[key] for key, offset in offsets.items() if offset >= 0.5]
    if merges:
        most = round(max(offsets.values()), 2)
        amount = f"{number(most)} input position{'' if most == 1 else 's'}"
        yield (
            "off_centre",
            f"Branches merge off-centre at {_names(report, merges)}, by up to {amount}.",
            merges,
            {"offset": most},
        )


def _unread(report: Analysis, source: Input) -> Sought:
    unread = {} if report.is_stretched else unread_cells(report.nodes, source.key, report.output_keys)
    parts, values = [], {}
    for axis, name in zip(source.axes, axis_names(len(source.axes))):
        if axis in unread:
            edges = np.flatnonzero(np.diff(unread[axis], prepend=False, append=False)).reshape(-1, 2)
            runs = [[int(first), int(end) - 1] for first, end in edges[:_RUNS_KEPT]]
            count = int(unread[axis].sum())
            spans = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:3]]
            where = listing(spans) if len(edges) <= 3 else f"{', '.join(spans)}, ... ({count:,} in all)"
            parts.append(f"{name}{'s' if count > 1 else ''} {where}")
            values[str(axis)] = {"count": count, "runs": runs}
    if parts:
        yield "unread_input", f"At this size nothing reads input {' or '.join(parts)}.", [], values


def _global(report: Analysis, source: Input) -> Sought:
    rows = report.rows[source.name]
    keys = {key for key, _, axis in source.fields.separate.cuts if axis in source.axes}
    keys &= upstream(report.nodes, report.output_keys).keys()
    causes = list({row.name: row for key, row in reversed(rows.items()) if key in keys}.values())[::-1]
    if causes:
        verb = "reads" if len(causes) == 1 else "read"
        message = f"{_names(report, causes)} {verb} a whole axis, which makes what follows global."
        yield "global", message, causes, {}
