"""What each unit of one tensor depends on, at the actual size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfgraph.engine.reach import NOTHING, Reach, Table
from rfgraph.graph.patterns import Mask
from rfgraph.graph.steps import Cells, Shape

Span = tuple[int, int]  # first and last


class Run(NamedTuple):
    start: int
    stop: int
    period: int
    step: float
    row: int


class Piece(NamedTuple):
    start: int
    stop: int
    repeats: int
    runs: tuple[Run, ...]

    @property
    def cells(self) -> int:
        return self.runs[-1].stop


class LookupDigit(NamedTuple):
    dim: int
    inner: int
    size: int
    pieces: tuple[Piece, ...]


class Lookup(NamedTuple):
    """Every unit's span along one input axis, in a form whose size does not follow the input's.

    `first` and `last` have an array axis for each digit, and hold inf and -inf for a unit that reads nothing.
    For a unit, each digit gives a row along its array axis, and a shift to add to both:

        value = index[dim] // inner % size
        cell = (value - piece.start) // piece.repeats % piece.cells       in the piece that holds the value
        periods, phase = divmod(cell - run.start, run.period)             in the run that holds the cell
        row, shift = run.row + phase, periods * run.step
    """

    first: Table
    last: Table
    digits: tuple[LookupDigit, ...]


class Hits(NamedTuple):
    """Some units of a tensor, over all its channels."""

    cells: dict[int, Cells]  # for each spatial dimension, ascending indices that include theirs
    mask: Mask  # with an array axis for each of those: whether the unit is among them


class Boxes:
    """Results are lists with an entry for each spatial axis of the input, and `at` is a place among those."""

    def __init__(self, shape: Shape, real: Sequence[Reach | None], free: Sequence[Reach | None]) -> None:
        self.shape = shape
        self.dims = sorted({dim for reach in free if reach for dim in reach.whole_dims})  # the spatial ones
        self._real = real
        self._free = [reach and reach.cropped(shape) for reach in free]

    def box(self, units: Sequence[range]) -> list[Span | None]:
        """Around all that these units read. `units` has a range for each dimension."""
        box = [_span(reach, self.shape, units) if reach else None for reach in self._real]
        lies_in_padding = any(span is None and reach is not None for span, reach in zip(box, self._free))
        return [None] * len(box) if lies_in_padding else box

    def unclipped(self, units: Sequence[range]) -> list[Span | None]:
        """The same with the borders ignored."""
        return [_span(reach, self.shape, units) if reach else None for reach in self._free]

    def meeting(self, box: Sequence[Span]) -> Hits:
        """The units whose own box meets this one."""
        masks = []
        for reach, (first, last) in zip(self._real, box):
            if reach is not None:
                table = reach.expanded(self.shape)
                masks.append((-table[0] <= last) & (table[1] >= first))
        cells = {dim: np.arange(self.shape[dim]) for dim in self.dims}
        for mask in masks:
            for dim in self.dims:
                if mask.shape[dim] > 1:
                    others = tuple(other for other in range(mask.ndim) if other != dim)
                    cells[dim] = cells[dim][mask.any(axis=others)[cells[dim]]]
        hit = np.full((1,) * len(self.shape), bool(masks))
        for mask in masks:
            for dim in self.dims:
                mask = mask.take(cells[dim], dim) if mask.shape[dim] > 1 else mask
            hit = hit & mask
        channels = tuple(dim for dim in range(len(self.shape)) if dim not in self.dims)
        return Hits(cells, np.broadcast_to(hit.any(axis=channels), [len(each) for each in cells.values()]))

    def lookup(self, at: int, clipped: bool = True) -> Lookup | None:
        """Each unit is taken over all its channels. None if no local path is left along that axis."""
        reach = (self._real if clipped else self._free)[at]
        if reach is None:
            return None
        reach = reach.without(
            [place for place, digit in enumerate(reach.digits) if digit.dim not in self.dims]
        ).closed()
        digits = [
            LookupDigit(*digit[:3], (Piece(0, digit.size, 1, (Run(0, digit.size, digit.size, 0, 0),)),))
            for digit in reach.digits
        ]
        return Lookup(-reach.table[0], reach.table[1], tuple(digits))

    def of_every_unit(self, at: int) -> tuple[Table, Table] | None:
        """The first and last positions in arrays that broadcast to the shape, and so grow with the input."""
        reach = self._real[at]
        if reach is None:
            return None
        table = reach.expanded(self.shape)
        return -table[0], table[1]


def _span(reach: Reach, shape: Shape, ranges: Sequence[range]) -> Span | None:
    table = reach.expanded(shape)
    for dim, cells in enumerate(ranges, 1):
        if table.shape[dim] > 1:
            table = table.take(np.arange(cells.start, cells.stop, cells.step), dim).max(dim, keepdims=True)
    before, last = table.reshape(2)
    return None if before == NOTHING else (-int(before), int(last))
