"""Which units really read a box of the input, and do not just have it within their own.

The box itself is sent through the pass with real borders, as a reach that holds 0 inside it and nothing outside. A
union is then an "or", and the units that come to hold 0 are those that read the box.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.borders import real_reaches
from rfgraph.engine.boxes import Boxes, Hits, Span
from rfgraph.engine.digits import Digit, Kind
from rfgraph.engine.reach import NOTHING, Reach
from rfgraph.engine.runs import Run
from rfgraph.engine.states import Cut
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Shape

Marks = dict[str, Reach]  # by key; a tensor is absent if none of its units reads the box


class Readers:
    """`layers` are a tensor, last, and all that it reads. `dims` are its spatial ones."""

    def __init__(self, layers: Mapping[str, Layer], root: Layer, cuts: set[Cut], dims: list[int]) -> None:
        self._layers, self._root, self._cuts, self._dims = layers, root, cuts, dims
        self._last = list(layers.values())[-1]

    def of(self, box: Mapping[int, Span], jointly: bool) -> tuple[Hits, bool]:
        """The units that read a box, given by input axis, and whether all of them certainly do.

        A unit may read a point's row and its column, and still not the point: one behind 1x7 and 7x1 branches reads a
        cross. So the axes are followed `jointly` where that is affordable.
        """
        by_axis = [self._marks({axis: span}) for axis, span in box.items()]
        if len(by_axis) < 2 or not jointly or any(self._last.key not in marks for marks in by_axis):
            return self._hits(by_axis), True
        if not self._is_affordable_jointly(by_axis):
            return self._hits(by_axis), False
        return self._hits([self._marks(box)]), True

    def _marks(self, box: Mapping[int, Span]) -> Marks:
        axis = min(box)  # whose cuts apply; axes that are followed jointly have the same
        found = real_reaches(self._layers, self._root, {axis: self._seed(box)}, self._cuts)
        return {key: reaches[axis] for key, reaches in found if reaches}

    def _seed(self, box: Mapping[int, Span]) -> Reach:
        table, digits = np.zeros(2), []
        for axis, (first, last) in sorted(box.items()):
            length = (self._root.shape or ())[axis]
            parts = [Run(0, first, 1, 0), Run(first, last + 1, 1, 0), Run(last + 1, length, 1, 0)]
            pieces = runs.in_order(parts, length)
            positions = runs.tabled(pieces or runs.listed(length))
            table = np.add.outer(table, np.where((first <= positions) & (positions <= last), 0, NOTHING))
            digits.append(Digit(axis, 1, length, Kind.REAL, pieces))
        return Reach(table, tuple(digits))

    def _is_affordable_jointly(self, by_axis: list[Marks]) -> bool:
        tensors = {tuple(marks[key] for marks in by_axis if key in marks): key for key in self._layers}
        entries = [_joint_entries(reaches, self._layers[key].shape or ()) for reaches, key in tensors.items()]
        return max(entries) <= limits.JOINT_TABLE and sum(entries) <= limits.ALL_JOINT_TABLES

    def _hits(self, passes: list[Marks]) -> Hits:
        """The units that are marked in each of these."""
        reaches = [marks.get(self._last.key) for marks in passes]
        if not reaches or None in reaches:
            return Hits({dim: np.arange(0) for dim in self._dims}, np.zeros([0] * len(self._dims) or (), bool))
        return Boxes(self._last.shape or (), self._dims, reaches, ()).meeting([(0, 0)] * len(reaches))


def _joint_entries(reaches: Sequence[Reach], shape: Shape) -> int:
    """About how large one table for all these axes would be."""
    entries = 1
    for dim in {dim for reach in reaches for dim in reach.dims}:
        rows = [prod(reach.table.shape[place + 1] for place in reach.places((dim,))) for reach in reaches]
        axes = sum(any(digit.dim == dim and digit.kind is Kind.REAL for digit in reach.digits) for reach in reaches)
        # In a flattened map the inner axes are written out in full. Take them to be as long as the outer one.
        inner = shape[dim] ** (1 - 1 / axes) if axes else 1
        entries *= min(shape[dim], round(max(rows) * inner))
    return entries
