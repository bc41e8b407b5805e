"""What stands in for a tensor's values while dependence is measured, and how it combines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError

Shape = tuple[int, ...]

MOST_ELEMENTS = 1 << 28
BLOCK = 8


class Notes(NamedTuple):
    """What marks alone would lose between the operators that make up one attention or one unpooling."""

    # The value of each cell where constants decide it, and NaN where the data does. It broadcasts to the shape.
    fixed: Array | None = None
    # For scores, the marks of each pair of positions. As a whole, scores are global and their own marks are cut.
    pairs: Callable[[], Marked] | None = None
    is_weights: bool = False  # it comes from a softmax under a mask
    # For a pool's indices: the shape of what was pooled, and by dimension the cells that each index may point at.
    pooled: tuple[Shape, dict[int, Array]] | None = None


@dataclass(frozen=True, eq=False)
class Marked:
    """For each measured axis, three arrays that broadcast to `shape` and are 0 where a unit depends on nothing.

    They hold the axis's length minus the first position that a unit depends on; the last position plus 1; and the
    unit's own place along the axis, which shows whether an operator reads all of it. Dependence is their maximum.
    """

    shape: Shape
    marks: tuple[Array, ...]
    depends: bool = True  # on the input being measured
    is_global: bool = False
    vague: bool = False  # it has come through a map of one cell, where reading all cannot be told from reading one
    at_least: bool = False  # behind a mask with no limit, where more than the marked part may be counted as local
    notes: Notes | None = None  # set only by `notes.py`, and left off by `Call.marked`

    @classmethod
    def seed(cls, shape: Shape, axes: Sequence[int]) -> Marked:
        marks: list[Array] = []
        for axis in axes:
            place = along(np.arange(1, shape[axis] + 1, dtype=np.float32), axis, len(shape))
            marks += [shape[axis] + 1 - place, place, place]
        return cls(shape, tuple(marks))

    @classmethod
    def blank(cls, shape: Shape, count: int) -> Marked:
        return cls(shape, (np.zeros((1,) * len(shape), np.float32),) * count, depends=False)

    @property
    def places(self) -> tuple[Array, ...]:
        return self.marks[2::3]

    def mapped(self, change: Callable[[Array], Array], shape: Shape) -> Marked:
        return replace(self, shape=shape, marks=tuple(change(mark) for mark in self.marks))

    def full(self, mark: Array) -> Array:
        require_room(self.shape)
        return np.broadcast_to(mark, self.shape)

    def cut(self) -> Marked:
        return replace(Marked.blank(self.shape, len(self.marks)), depends=True, is_global=True, vague=self.vague)

    def runs_along(self, dims: Iterable[int]) -> bool:
        """Whether every line along these dimensions goes at least half way over some measured axis."""
        return any(spans(place, tuple(dims)) for place in self.places)

    def reduced(self, dims: Iterable[int]) -> Marked:
        """The dimensions are kept, with length 1."""
        dims = tuple(dim % len(self.shape) for dim in dims)
        shape = tuple(1 if dim in dims else length for dim, length in enumerate(self.shape))
        if self.runs_along(dims):
            # So few places may be the cells of one block, on a map of one block.
            few = all(len(np.unique(place)) <= BLOCK for place in self.places if spans(place, dims))
            return replace(self.cut(), shape=shape, vague=self.vague or few)
        return self.noting_one_cell().mapped(lambda mark: mark.max(dims, keepdims=True), shape)

    def noting_one_cell(self) -> Marked:
        one_cell = any(place.any() and place.max() == place[place > 0].min() for place in self.places)
        unread = self.depends and not self.is_global and not any(place.any() for place in self.places)
        return replace(self, vague=True) if one_cell or unread else self

    def arranged(self, sources: Sequence[int | None]) -> Marked:
        """Dimension i is the old `sources[i]`, or new if None; the others must have length 1."""
        order = [dim for dim in sources if dim is not None]
        order += [dim for dim in range(len(self.shape)) if dim not in order]

        def new_shape(shape: Shape) -> Shape:
            return tuple(1 if dim is None else shape[dim] for dim in sources)

        return self.mapped(lambda mark: mark.transpose(order).reshape(new_shape(mark.shape)), new_shape(self.shape))

    def widened(self, rank: int) -> Marked:
        return self.arranged([*[None] * (rank - len(self.shape)), *range(len(self.shape))])

    def gathered(self, dim: int, taps: Array) -> Marked:
        """Output o is the union over the cells `taps[:, o]`; -1 is no cell."""

        def gather(mark: Array) -> Array:
            if mark.shape[dim] == 1:
                return compact(mark * along(taps.max(0) >= 0, dim, mark.ndim))
            result = np.zeros((), np.float32)
            for cells in taps:
                result = np.maximum(result, mark.take(cells, dim) * along(cells >= 0, dim, mark.ndim))
            return result

        return self.mapped(gather, (*self.shape[:dim], taps.shape[1], *self.shape[dim + 1 :]))

    def windowed(self, taps: dict[int, Array]) -> Marked:
        """Gather along each dimension, and number the new cells afresh: places must not run together as fields do."""
        result = self.noting_one_cell()
        for dim, cells in taps.items():
            result = result.gathered(dim, cells)
        marks = list(result.marks)
        for at in range(2, len(marks), 3):
            lying = [dim for dim in taps if spans(self.marks[at], (dim,))]
            if len(lying) == 1 and sum(spans(place, (lying[0],)) for place in self.places) == 1:
                fresh = along(np.arange(1, result.shape[lying[0]] + 1, dtype=np.float32), lying[0], len(self.shape))
                marks[at] = compact(fresh * (marks[at] > 0))
        return replace(result, marks=tuple(marks))


def require_room(shape: Shape) -> None:
    if np.prod(shape, dtype=float) > MOST_ELEMENTS:
        raise UnmeasurableError("the tensor is too large to hold")


def along(values: Array, dim: int, rank: int) -> Array:
    return values.reshape([-1 if each == dim else 1 for each in range(rank)])


def spans(place: Array, dims: tuple[int, ...]) -> bool:
    if all(place.shape[dim] == 1 for dim in dims) or not place.size:
        return False
    highest = place.max(dims, keepdims=True)
    lowest = place.min(dims, keepdims=True, where=place > 0, initial=np.inf)
    whole = highest.max() - lowest.min()
    return bool(whole > 0 and (2 * (highest - lowest) >= whole)[highest > 0].all())


def compact(mark: Array) -> Array:
    for dim in range(mark.ndim):
        first = mark[(slice(None),) * dim + (slice(1),)]
        if mark.shape[dim] > 1 and (first == mark.take([-1], dim)).all() and (mark == first).all():
            mark = first.copy()
    return mark


def finest(places: Sequence[Array], merged: Array) -> Array:
    """Branches number their cells differently, so a merge keeps the numbering that tells the most cells apart."""
    best = max(places, key=lambda place: len(np.unique(place)))
    return compact(np.where((best > 0) & (merged > 0), best, merged))


def inherited(result: Marked, operands: Sequence[Marked]) -> Marked:
    flags: dict[str, Any] = {
        name: any(getattr(each, name) for each in operands) for name in ("depends", "is_global", "vague", "at_least")
    }
    return replace(result, **flags)


def union(operands: Sequence[Marked], shape: Shape) -> Marked:
    """An elementwise operator. An operand that is repeated along another's spatial axis is a gate, and is cut."""
    operands = [operand.widened(len(shape)) for operand in operands]
    alive = [operand for operand in operands if any(place.any() for place in operand.places)]
    moving = (
        [{dim for dim in range(len(shape)) if operand.runs_along((dim,))} for operand in alive]
        if len(alive) > 1
        else []
    )
    gates = [each for each in alive if any(each.shape[dim] == 1 for dims in moving for dim in dims)]
    kept = [operand.cut() if operand in gates else operand for operand in operands]
    if len(alive) == 1 and alive[0].shape != shape:
        kept.append(alive[0].noting_one_cell())
    marks = [reduce(np.maximum, group) for group in zip(*(each.marks for each in kept))]
    if len(alive) > 1:
        for at in range(2, len(marks), 3):
            marks[at] = finest([each.marks[at] for each in kept], marks[at])
    return inherited(Marked(shape, tuple(marks)), [*kept, *operands])


def overlaid(operands: Sequence[Marked], shape: Shape) -> Marked:
    """The union with nothing cut."""
    widened = [operand.widened(len(shape)) for operand in operands]
    marks = [reduce(np.maximum, group) for group in zip(*(each.marks for each in widened))]
    return inherited(Marked(shape, tuple(marks)), operands)
