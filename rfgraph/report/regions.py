"""From units to the input that they see, and back."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.report.answer import Answer
from rfgraph.report.rates import time_place
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

Part = int | slice | range | Sequence[int]  # one index, Python's kind of range, or a (first, last) pair
Index = int | Sequence[Part]
Span = list[int]  # [first, last]


@dataclass(frozen=True)
class Region(Answer):
    layer: str
    input: str
    shape: list[int]
    unit: list[Span]  # on every dimension of the layer
    box: list[Span | None] | None  # by spatial axis; None where there is no local dependence
    centre: list[float | None] | None  # of `unclipped`
    unclipped: list[Span | None] | None  # with the borders ignored: what is not in `box` falls in padding
    global_via: str | None
    status: str
    time_place: int | None = None  # of the time axis among the spatial ones


@dataclass(frozen=True)
class Affected(Answer):
    layer: str
    input: str
    box: list[Span]  # the input positions asked about
    units: list[Span] | None  # on the layer's spatial dimensions, `dims`; None if no unit is affected
    dims: list[int]
    count: int  # of positions on those dimensions; fewer than `units` spans if there are gaps
    global_via: str | None
    status: str
    time_place: int | None = None


def region(report: Analysis, row: Row, unit: Index) -> Region:
    shape, ranges = _shape_of(row), _units(report, row, unit)
    boxes = report.boxes(row)
    box, unclipped = boxes.box(ranges), boxes.unclipped(ranges)
    centre = [sum(span) / 2 if (span := wide or clipped) else None for wide, clipped in zip(unclipped, box)]
    return Region(
        layer=row.name,
        input=row.input,
        shape=list(shape),
        unit=[list(_ends(cells)) for cells in ranges],
        box=_or_none([span and list(span) for span in box]),
        centre=_or_none(centre),
        unclipped=_or_none([span and list(span) for span in unclipped]),
        global_via=row.global_via,
        status=row.status,
        time_place=time_place(report.input(row.input)),
    )


def affected(report: Analysis, row: Row, point: Index) -> Affected:
    _shape_of(row)
    source = report.input(row.input)
    box = [_ends(cells) for cells in _positions(source, point)]
    if report.is_stretched:  # the layers cannot be walked at this size, and only their boxes follow
        hits, is_exact = report.boxes(row).meeting(box), False
    else:
        hits, is_exact = source.fields.readers(report.nodes, row.key, box)
    extent = hits.extent()
    return Affected(
        layer=row.name,
        input=row.input,
        box=[list(span) for span in box],
        units=extent if extent is None else [list(span) for span in extent],
        dims=list(hits.cells),
        count=hits.total,
        global_via=row.global_via,
        status=row.status if is_exact else "bound",
        time_place=time_place(source),
    )


def _units(report: Analysis, row: Row, unit: Index) -> list[range]:
    """On every dimension of the layer."""
    shape, parts, spatial = _shape_of(row), _parts(unit), report.spatial_dims(row)
    if len(parts) == len(shape):
        chosen = dict(enumerate(parts))
    elif len(parts) == len(spatial):
        chosen = dict(zip(spatial, parts))
    else:
        short = f", or {len(spatial)} for its spatial part" if spatial else ""
        raise RFGraphError(f"layer '{row.name}' has the shape {dims(shape)}: give {len(shape)} indices{short}")
    owner = f"layer '{row.name}' ({dims(shape)})"
    return [_cells(chosen.get(dim, slice(None)), length, owner) for dim, length in enumerate(shape)]


def _positions(source: Input, point: Index) -> list[range]:
    """On every spatial axis of the input."""
    parts = _parts(point)
    if len(parts) == len(source.shape):
        parts = [parts[axis] for axis in source.axes]
    if len(parts) != len(source.axes):
        raise RFGraphError(f"input '{source.name}' has {len(source.axes)} spatial axes: give one position for each")
    owner = f"input '{source.name}' ({dims(source.size)})"
    return [_cells(part, length, owner) for part, length in zip(parts, source.size)]


def _ends(cells: range) -> tuple[int, int]:
    return min(cells[0], cells[-1]), max(cells[0], cells[-1])


def _shape_of(row: Row) -> Shape:
    if row.shape is None and row.is_known:
        raise RFGraphError(f"the shape of layer '{row.name}' is not known at this size; ask at the file's own size")
    if row.shape is None or not row.is_known:
        why = (
            "its positions come from the data" if row.status == "dynamic" else "it comes after an operator with no rule"
        )
        raise RFGraphError(f"layer '{row.name}' has no fixed region: {why}")
    return row.shape


def _parts(index: Index) -> list[Part]:
    return list(index) if hasattr(index, "__len__") else [index]  # type: ignore[arg-type]


def _cells(part: Part, length: int, owner: str) -> range:
    try:
        if isinstance(part, slice | range):
            cells = range(length)[part.start : part.stop : part.step]
            ends = [end for end in (part.start, part.stop and part.stop - (part.stop > 0)) if end is not None]
        else:
            ends = [operator.index(end) for end in _parts(part)]  # type: ignore[arg-type]
            first, last = ends * 2 if len(ends) == 1 else ends
            cells = range(first % length, last % length + 1)
    except (TypeError, ValueError):
        raise RFGraphError(f"{part!r} is not an index: give a whole number, a slice or a (first, last) pair") from None
    for end in ends:
        if not -length <= end < length:
            raise RFGraphError(f"index {end} is outside {owner}, where that axis runs from 0 to {length - 1}")
    if not cells:
        raise RFGraphError(f"an index range for {owner} is empty; its first must not come after its last")
    return cells


def _or_none(values: list[Any]) -> list[Any] | None:
    return values if any(value is not None for value in values) else None
