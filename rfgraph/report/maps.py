"""The size of the map that a layer works on, however its tensor is laid out."""

from __future__ import annotations

from math import prod

from rfgraph.report.core import Analysis
from rfgraph.report.outcome import shapes_the_field
from rfgraph.report.roles import is_attention
from rfgraph.report.rows import Row


def map_size(report: Analysis, row: Row) -> list[int]:
    """56x56 for 3,136 tokens, and for the attention among them. Empty if the layer has no positions left."""
    if is_attention(report.nodes[row.key]):
        row = _attended(report, row)
    if row.shape is None:
        return []
    dims, source = report.spatial_dims(row), report.input(row.input)
    if 0 < len(dims) < len(source.axes):
        placings = [source.fields.course(row.key, axis).placing for axis in source.axes]
        cells = [placing.cells for placing in placings if placing is not None]
        if len(cells) == len(placings) and prod(cells) == prod(row.shape[dim] for dim in dims):
            return cells
    return [row.shape[dim] for dim in dims]


def _attended(report: Analysis, row: Row) -> Row:
    """The last map before an attention's queries were cut into heads and windows; failing that, the row itself."""
    rows, earlier = report.rows[row.input], row
    while sources := [link.source for link in report.nodes[earlier.key].links if link.source in rows]:
        earlier = rows[sources[0]]
        if not is_attention(report.nodes[earlier.key]) and shapes_the_field(report, earlier) and earlier.stride:
            return earlier
        if earlier.rf is None and report.nodes[earlier.key].kind == "Pool":
            break
    return row
