"""Large constants in which most lines are copies of a few, held without the copies.

The mask of shifted windows has a matrix for each window of the picture, but only four different ones. Models build it
from the input's size by a long chain of operators. Computed in this form, it costs about the same at any size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits

Array = NDArray[Any]
Index = NDArray[np.intp]
Shape = tuple[int, ...]

_LONGEST_JOINED = 1 << 18  # an index made of several is slow to work with past this
_MOST_COMPARED = 256  # lines along one dimension that are searched for equal ones


class UnavailableError(Exception):
    """A value that a rule needs is not known. The message says why; there is none if it comes from the data."""


def require_room(size: int, limit: int = limits.CONSTANT) -> None:
    if size > limit:
        raise UnavailableError(f"a constant of {size:,} elements, past the limit of {limit:,}")


@dataclass(eq=False, repr=False)
class Repeating:
    """Cell (i, j, ...) is `core[index[0][i], index[1][j], ...]`, and every line of the core is used.

    A dimension has no index where the core is whole along it, or has a single line.
    """

    core: Array
    index: tuple[Index | None, ...]
    shape: Shape

    @classmethod
    def of(cls, array: Any) -> Repeating:
        array = np.asarray(array)
        core = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
        return cls(np.asarray(core), (None,) * array.ndim, array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def held(self) -> int:
        """The number of elements that it takes up."""
        return self.core.size + sum(len(index) for index in self.index if index is not None)

    def compact(self, limit: int = limits.CONSTANT) -> Array:
        """The cells of `shrunk`."""
        require_room(prod(self.shrunk().shape), limit)
        array = self.core
        for dim, index in enumerate(self.index):
            if index is not None:
                array = array.take(index, dim)
        return array

    def shrunk(self) -> Repeating:
        """With length 1 along each dimension that has a single line."""
        shape = tuple(1 if own == 1 else length for length, own in zip(self.shape, self.core.shape))
        return Repeating(self.core, self.index, shape)

    def whole(self) -> Array:
        require_room(prod(self.shape))
        return np.broadcast_to(self.compact(), self.shape)

    def any(self) -> bool:
        return bool(self.core.any())

    def all(self) -> bool:
        return bool(self.core.all())

    def __invert__(self) -> Repeating:
        return cell_by_cell(np.logical_not, self)

    def __and__(self, other: Repeating) -> Repeating:
        return cell_by_cell(np.logical_and, self, other)

    def __or__(self, other: Repeating) -> Repeating:
        return cell_by_cell(np.logical_or, self, other)

    def reduced(self, fold: Callable[..., Any], dims: Sequence[int]) -> Repeating:
        """By a reduction that copies do not change, such as `np.any` or `np.max`. The dimensions stay."""
        core = np.asarray(fold(self.core, axis=tuple(dims), keepdims=True))
        index = tuple(None if dim in dims else index for dim, index in enumerate(self.index))
        return Repeating(core, index, tuple(1 if dim in dims else length for dim, length in enumerate(self.shape)))

    def permute(self, sources: Sequence[int | None]) -> Repeating:
        """As `Value.permute`."""
        order = [source for source in sources if source is not None]
        dropped = [dim for dim in range(self.rank) if dim not in order]
        lengths = [1 if source is None else self.core.shape[source] for source in sources]
        return Repeating(
            self.core.transpose(order + dropped).reshape(lengths),
            tuple(None if source is None else self.index[source] for source in sources),
            tuple(1 if source is None else self.shape[source] for source in sources),
        )

    def with_rank(self, rank: int) -> Repeating:
        if rank <= self.rank:
            return self
        ones = (1,) * (rank - self.rank)
        return Repeating(self.core.reshape(ones + self.core.shape), (None,) * len(ones) + self.index, ones + self.shape)

    def broadcast(self, shape: Shape) -> Repeating:
        padded = self.with_rank(len(shape))
        return Repeating(padded.core, padded.index, shape)

    def lines(self, dim: int) -> Index:
        """Which of the core's lines each cell along a dimension is."""
        index = self.index[dim]
        if index is not None:
            return index
        require_room(self.shape[dim])
        return np.zeros(self.shape[dim], np.intp) if self.core.shape[dim] == 1 else np.arange(self.shape[dim])

    def take(self, dim: int, cells: Index) -> Repeating:
        return self._with_lines(dim, self.lines(dim)[cells])

    def _with_lines(self, dim: int, lines: Index) -> Repeating:
        used, inverse = np.unique(lines, return_inverse=True)
        core, index = self.core, inverse if 1 < len(used) < len(lines) else None
        if index is None and len(used) > 1:
            used = lines
        if not np.array_equal(used, np.arange(core.shape[dim])):
            core = core.take(used, dim)
        return Repeating(core, _replaced(self.index, dim, [index]), _replaced(self.shape, dim, [len(lines)]))

    def reshape(self, shape: Shape) -> Repeating:
        if self.core.size <= 1 or self.core.shape == self.shape:
            core = self.core.reshape((1,) * len(shape) if self.core.size == 1 else shape)
            return Repeating(core, (None,) * len(shape), shape)
        result = self.permute([dim for dim, length in enumerate(self.shape) if length > 1])
        target = tuple(length for length in shape if length > 1)
        for old, new in reversed(list(regrouped(result.shape, target))):
            for dim in reversed(range(old.start, old.stop - 1)):
                result = result._joined(dim)
            for length in reversed(target[new][1:]):
                result = result._split(old.start, length)
        long = iter(range(len(target)))
        return result.permute([next(long) if length > 1 else None for length in shape])

    def _joined(self, dim: int) -> Repeating:
        """A dimension and the next as one."""
        (upper, lower), length = self.core.shape[dim : dim + 2], prod(self.shape[dim : dim + 2])
        index = None
        if 1 < upper * lower < length:
            require_room(length, _LONGEST_JOINED)
            index = (self.lines(dim)[:, None] * lower + self.lines(dim + 1)).ravel()
        core = self.core.reshape(_replaced(self.core.shape, dim, [upper * lower], 2))
        return Repeating(core, _replaced(self.index, dim, [index], 2), _replaced(self.shape, dim, [length], 2))

    def _split(self, dim: int, lower: int) -> Repeating:
        """A dimension as two, the second of this length."""
        lengths = [self.shape[dim] // lower, lower]
        shape, index = _replaced(self.shape, dim, lengths), _replaced(self.index, dim, [None, None])
        if self.index[dim] is None:
            own = [1, 1] if self.core.shape[dim] == 1 else lengths
            return Repeating(self.core.reshape(_replaced(self.core.shape, dim, own)), index, shape)
        grid, rows = np.unique(self.lines(dim).reshape(lengths), axis=0, return_inverse=True)
        grid, columns = np.unique(grid, axis=1, return_inverse=True)
        require_room(self.core.size // self.core.shape[dim] * grid.size)
        core = self.core.take(grid, dim)
        return Repeating(core, index, shape)._with_lines(dim, rows.ravel())._with_lines(dim + 1, columns.ravel())

    def condensed(self) -> Repeating:
        """With the runs of equal lines found, for an array that was written out."""
        result = self
        for dim in range(self.rank):
            lines = np.moveaxis(result.core, dim, 0)
            starts = np.r_[True, (lines[1:] != lines[:-1]).any(tuple(range(1, self.rank)))]
            if not starts.all():
                first_of_run = np.flatnonzero(starts)[starts.cumsum() - 1]
                result = result._with_lines(dim, first_of_run[result.lines(dim)]).without_equal_lines()
        return result

    def without_equal_lines(self) -> Repeating:
        result = self
        for dim, index in enumerate(self.index):
            if index is not None and result.core.shape[dim] <= _MOST_COMPARED:
                firsts: dict[bytes, int] = {}
                lines = np.moveaxis(result.core, dim, 0)
                equal = np.array([firsts.setdefault(line.tobytes(), at) for at, line in enumerate(lines)])
                if len(firsts) < len(equal):
                    result = result._with_lines(dim, equal[index])
        return result


def cell_by_cell(fold: Callable[..., Any], *operands: Repeating) -> Repeating:
    """With broadcasting."""
    cores, index, shape = aligned(operands)
    require_room(prod(np.broadcast_shapes(*(core.shape for core in cores))))
    return Repeating(np.asarray(fold(*cores)), index, shape).without_equal_lines()


def concatenated(axis: int, *pieces: Repeating) -> Repeating:
    cores, index, shape = aligned(pieces, axis)
    common = np.broadcast_shapes(*(_replaced(core.shape, axis, [1]) for core in cores))
    counts = [core.shape[axis] for core in cores]
    require_room(prod(common) * sum(counts))
    whole = [np.broadcast_to(core, _replaced(common, axis, [count])) for core, count in zip(cores, counts)]
    lines = np.concatenate([piece.lines(axis) + sum(counts[:at]) for at, piece in enumerate(pieces)])
    return Repeating(np.concatenate(whole, axis), index, shape)._with_lines(axis, lines)


def assigned(array: Repeating, places: Sequence[Index], updates: Repeating) -> Repeating:
    """`array[np.ix_(*places)] = updates`"""
    inside = Repeating.of(True)
    for dim, cells in enumerate(places):
        if not np.array_equal(cells, np.arange(array.shape[dim])):
            sources = np.full(array.shape[dim], -1)
            sources[cells] = np.arange(len(cells))
            updates = updates.take(dim, sources.clip(0))
            line = Repeating.of([False, True]).take(0, (sources >= 0).astype(np.intp))
            inside = inside & line.permute([0 if other == dim else None for other in range(array.rank)])
    return cell_by_cell(np.where, inside, updates, array)


def regrouped(before: Shape, after: Shape) -> Iterator[tuple[slice, slice]]:
    """The least runs of dimensions that a reshape turns into each other: from 8x3 to 2x4x3, 8 into 2x4 and 3 into 3."""
    start = target = 0
    while True:
        while start < len(before) and before[start] == 1:
            start += 1
        while target < len(after) and after[target] == 1:
            target += 1
        if start == len(before):
            return
        end, target_end = start + 1, target + 1
        while (old := prod(before[start:end])) != (new := prod(after[target:target_end])):
            end, target_end = (end + 1, target_end) if old < new else (end, target_end + 1)
        yield slice(start, end), slice(target, target_end)
        start, target = end, target_end


def aligned(
    operands: Sequence[Repeating], apart: int | None = None
) -> tuple[list[Array], tuple[Index | None, ...], Shape]:
    """Cores that broadcast against each other, and their common index and shape. `apart` is left to the caller."""
    rank = max(operand.rank for operand in operands)
    operands = [operand.with_rank(rank) for operand in operands]
    cores = [operand.core for operand in operands]
    index: list[Index | None] = [None] * rank
    indexed = {dim for operand in operands for dim, own in enumerate(operand.index) if own is not None}
    for dim in sorted(indexed):
        varying = [at for at, core in enumerate(cores) if core.shape[dim] > 1]
        if dim == apart or all(operands[at].index[dim] is None for at in varying):
            continue
        lines = [operands[at].lines(dim) for at in varying]
        picked: Index | slice = slice(None)
        if all(operands[at].index[dim] is not None for at in varying):
            _, firsts, inverse = np.unique(reduce(_paired, lines), return_index=True, return_inverse=True)
            if len(firsts) < len(inverse):
                picked, index[dim] = firsts, inverse
        for at, own in zip(varying, lines):
            require_room(cores[at].size // cores[at].shape[dim] * len(own[picked]))
            cores[at] = cores[at].take(own[picked], dim)
    shape = tuple([max(lengths) for lengths in zip(*[operand.shape for operand in operands])])
    return cores, tuple(index), shape


def _paired(one: Index, other: Index) -> Index:
    """A number for each pair of lines that occurs."""
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]


def _replaced(items: tuple[Any, ...], at: int, new: Sequence[Any], count: int = 1) -> tuple[Any, ...]:
    return (*items[:at], *new, *items[at + count :])
