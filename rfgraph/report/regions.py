"""From units to the input that they see, and back."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rfgraph.engine.reach import NOTHING, Kind, Reach
from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.report.answer import Answer
from rfgraph.report.rates import time_place
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis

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
    shape, source = _shape_of(row), report.input(row.input)
    parts, spatial = _parts(unit), spatial_dims(report, row)
    if len(parts) == len(shape):
        chosen = dict(enumerate(parts))
    elif len(parts) == len(spatial):
        chosen = dict(zip(spatial, parts))
    else:
        short = f", or {len(spatial)} for its spatial part" if spatial else ""
        raise RFGraphError(f"layer '{row.name}' has the shape {dims(shape)}: give {len(shape)} indices{short}")
    ranges = [
        _cells(chosen.get(dim, slice(None)), length, f"layer '{row.name}' ({dims(shape)})")
        for dim, length in enumerate(shape)
    ]
    real = report.real_reaches(row)
    box = [_span(real[axis], shape, ranges) if axis in real else None for axis in source.axes]
    free = [trail.reach for trail in source.fields.trails(row.key)]
    if any(span is None and reach is not None for span, reach in zip(box, free)):  # it lies wholly in padding
        box = [None] * len(box)
    unclipped = [_span(reach.cropped(shape), shape, ranges) if reach else None for reach in free]
    centre = [sum(span) / 2 if (span := wide or clipped) else None for wide, clipped in zip(unclipped, box)]
    spans = [[min(cells[0], cells[-1]), max(cells[0], cells[-1])] for cells in ranges]
    return Region(
        row.name,
        row.input,
        list(shape),
        spans,
        _or_none(box),
        _or_none(centre),
        _or_none(unclipped),
        row.global_via,
        row.status,
        time_place(source),
    )


def affected(report: Analysis, row: Row, point: Index) -> Affected:
    shape, source, parts = _shape_of(row), report.input(row.input), _parts(point)
    if len(parts) == len(source.shape):
        parts = [parts[axis] for axis in source.axes]
    if len(parts) != len(source.axes):
        raise RFGraphError(f"input '{source.name}' has {len(source.axes)} spatial axes: give one position for each")
    ranges = [
        _cells(part, length, f"input '{source.name}' ({dims(source.size)})") for part, length in zip(parts, source.size)
    ]
    box = [[min(cells[0], cells[-1]), max(cells[0], cells[-1])] for cells in ranges]
    real, spatial = report.real_reaches(row), spatial_dims(report, row)
    hit: Any = np.full((1,) * len(shape), bool(real))
    masks = []
    for axis, (first, last) in zip(source.axes, box):
        if axis in real:
            table = real[axis].expanded(shape)
            masks.append((-table[0] <= last) & (table[1] >= first))
    # Cropping to the units that each axis allows keeps their joint mask as small as the answer.
    window = [slice(0, length) for length in shape]
    for mask in masks:
        for dim in (dim for dim in spatial if mask.shape[dim] > 1 and mask.any()):
            cells = np.flatnonzero(mask.any(axis=tuple(other for other in range(len(shape)) if other != dim)))
            window[dim] = slice(max(window[dim].start, cells[0]), min(window[dim].stop, cells[-1] + 1))
    for mask in masks:
        hit = hit & mask[tuple(cut if length > 1 else slice(None) for cut, length in zip(window, mask.shape))]
    hit = hit.any(axis=tuple(dim for dim in range(len(shape)) if dim not in spatial))
    hit = np.broadcast_to(hit, [max(0, window[dim].stop - window[dim].start) for dim in spatial])
    units = None
    if hit.any():
        found = (
            np.flatnonzero(hit.any(axis=tuple(set(range(hit.ndim)) - {at}))) + window[dim].start
            for at, dim in enumerate(spatial)
        )
        units = [[int(cells[0]), int(cells[-1])] for cells in found]
    return Affected(
        row.name, row.input, box, units, spatial, int(hit.sum()), row.global_via, row.status, time_place(source)
    )


def spatial_dims(report: Analysis, row: Row) -> list[int]:
    """The dimensions of a layer along which the input's spatial axes lie."""
    reaches = [trail.reach for trail in report.input(row.input).fields.trails(row.key) if trail.reach]
    return sorted({digit.dim for reach in reaches for digit in reach.digits if digit.kind >= Kind.LOOSE})


def _shape_of(row: Row) -> Shape:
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


def _span(reach: Reach, shape: Shape, ranges: list[range]) -> Span | None:
    table = reach.expanded(shape)
    for dim, cells in enumerate(ranges, 1):
        if table.shape[dim] > 1:
            table = table.take(np.arange(cells.start, cells.stop, cells.step), dim).max(dim, keepdims=True)
    before, last = table.reshape(2)
    return None if before == NOTHING else [-int(before), int(last)]


def _or_none(values: list[Any]) -> list[Any] | None:
    return values if any(value is not None for value in values) else None
