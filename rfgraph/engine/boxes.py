"""What each unit of one tensor depends on, at the actual size."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine import hits, runs
from rfgraph.engine.hits import Span as Span
from rfgraph.engine.reach import NOTHING, Reach, Table
from rfgraph.engine.runs import Piece as Piece
from rfgraph.engine.runs import Pieces as Pieces
from rfgraph.engine.runs import Run as Run
from rfgraph.engine.stretching import stretched_free, stretched_real
from rfgraph.graph.patterns import Mask
from rfgraph.graph.steps import Cells, Shape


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

    @property
    def total(self) -> int:
        distinct = self._distinct()
        return int(distinct.sum()) * (self.mask.size // max(distinct.size, 1))

    def extent(self) -> list[Span] | None:
        """On each dimension; None if there are no units."""
        distinct, spans = self._distinct(), []
        if not distinct.any():
            return None
        for place, cells in enumerate(self.cells.values()):
            others = tuple(other for other in range(distinct.ndim) if other != place)
            found = cells[np.broadcast_to(distinct.any(axis=others), cells.shape)]
            spans.append((int(found[0]), int(found[-1])))
        return spans

    def _distinct(self) -> Mask:
        """The mask without the repeats of a broadcast, which for a large box are nearly all of it."""
        return self.mask[(*(slice(None) if stride else slice(1) for stride in self.mask.strides), ...)]


class Boxes:
    """Results are lists with an entry for each spatial axis of the input, and `at` is a place among those."""

    def __init__(
        self, shape: Shape, dims: list[int], real: Sequence[Reach | None], free: Sequence[Reach | None]
    ) -> None:
        self.shape = shape
        self.dims = dims  # the spatial ones
        self._real = real
        self._free = free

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
        asked = [(reach, span) for reach, span in zip(self._real, box) if reach is not None]
        cells = {dim: hits.candidates(asked, dim, self.shape[dim]) for dim in self.dims}
        mask = np.full((1,) * len(self.shape), bool(asked))
        for reach, (first, last) in asked:
            table = reach.expanded(self.shape, cells)
            meets = (-table[0] <= last) & (table[1] >= first)
            if not meets.all():  # mostly all do, and the mask stays a single entry
                units = prod(np.broadcast_shapes(mask.shape, meets.shape))
                limits.require(units, limits.TAPS, "the number of units that read it")
                mask = mask & meets
        channels = tuple(dim for dim in range(len(self.shape)) if dim not in self.dims)
        return Hits(cells, np.broadcast_to(mask.any(axis=channels), [len(each) for each in cells.values()]))

    def stretched(self, shape: Shape, growth: Sequence[int]) -> Boxes | None:
        """If the input were longer by `growth`, and the tensor of this shape; None if that does not follow."""
        real = [reach and stretched_real(reach, self.shape, shape, more) for reach, more in zip(self._real, growth)]
        free = [reach and stretched_free(reach, self.shape, shape) for reach in self._free]
        follows = (real + free).count(None) == [*self._real, *self._free].count(None)
        return Boxes(shape, self.dims, real, free) if follows else None

    def lookup(self, at: int, clipped: bool = True) -> Lookup | None:
        """Each unit is taken over all its channels. None if no local path is left along that axis."""
        reach = (self._real if clipped else self._free)[at]
        if reach is None:
            return None
        reach = reach.without(reach.places(reach.dims.difference(self.dims))).closed(as_a_run=True)
        digits = (LookupDigit(*digit[:3], digit.pieces or runs.listed(digit.size)) for digit in reach.digits)
        return Lookup(-reach.table[0], reach.table[1], tuple(digits))

    def of_every_unit(self, at: int) -> tuple[Table, Table] | None:
        """The first and last positions in arrays that broadcast to the shape, and so grow with the input."""
        reach = self._real[at]
        if reach is None:
            return None
        table = reach.expanded(self.shape)
        return -table[0], table[1]


def _span(reach: Reach, shape: Shape, ranges: Sequence[range]) -> Span | None:
    for dim, indices in enumerate(ranges):
        reach = reach.over(dim, shape[dim], indices)
    before, last = reach.table
    return None if before == NOTHING else (-int(before), int(last))
