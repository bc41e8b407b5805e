"""Operators that read or write cells at listed positions. Positions that come from the data make an axis dynamic."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.errors import MisfitError
from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Output, Result, combine, data_driven
from rfgraph.graph.repeating import Repeating, UnavailableError, assigned
from rfgraph.graph.steps import NO_CELL, Cells, Shape, Status, Take
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value, derive
from rfgraph.ops.resizing import Filter, resampled


def _cells(indices: Array, lengths: int | Shape) -> Cells:
    cells = indices.astype(np.int64)
    if ((cells < -np.asarray(lengths)) | (cells >= lengths)).any():
        raise MisfitError(f"it picks positions up to {np.abs(cells).max()} from an axis of length {lengths}")
    wrapped: Cells = np.mod(cells, lengths)
    return wrapped


def _status_without(indices: Value) -> Status:
    """Positions that are fixed but out of reach, as in a missing side file, could be any: reading all is a bound."""
    return Status.DYNAMIC if indices.constant is None else Status.BOUND


def _folded(
    fold: Callable[..., Any], shape: Shape, *operands: Value, sparingly: Callable[..., Repeating] | None = None
) -> Value:
    return Value(shape, constant=derive(fold, shape, operands, sparingly))


def gather(x: Value, indices: Value, axis: int) -> Result:
    """As NumPy's `take`."""
    axis = x.dim(axis)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if x.key is None and indices.key is None:
        return _folded(partial(np.take, axis=axis), shape, x, indices, sparingly=partial(_gathered, axis, shape))
    cells = indices.known() if x.key is not None else None
    if cells is None:
        anywhere = x.doubted([axis], _status_without(indices)).reduce([axis], keep=False)
        placed = indices.unsqueeze(range(indices.rank, len(shape) - axis))
        return Output(
            shape, [anywhere.unsqueeze(range(axis, axis + indices.rank)).broadcast(shape), placed.broadcast(shape)]
        )
    return _picked(x, axis, _cells(cells, x.shape[axis])) if cells.size else Value(shape)


def _gathered(axis: int, shape: Shape, array: Repeating, indices: Repeating) -> Repeating:
    return array.take(axis, indices.whole().ravel()).reshape(shape)


def _picked(x: Value, axis: int, cells: Cells) -> Value:
    if cells.ndim == 0:
        return x.take(axis, cells.reshape(1)).squeeze([axis])
    if cells.ndim == 1:
        return x.take(axis, cells)
    # In a gather that cuts frames or patches, the direction that travels furthest is the one that slides.
    order = sorted(range(cells.ndim), key=lambda dim: -int(np.ptp(cells, axis=dim).max()))
    picked = x.take(axis, cells.transpose(order).ravel()).split(axis, tuple(cells.shape[dim] for dim in order))
    back = [axis + order.index(dim) for dim in range(cells.ndim)]
    return picked.transpose([*range(axis), *back, *range(axis + cells.ndim, picked.rank)])


def _flat_take(x: Value, coordinates: list[Cells], shape: Shape) -> Value:
    """Each output cell reads the cell at these coordinates, which cover the leading dimensions of `x`."""
    count = len(coordinates)
    flat = np.ravel_multi_index(tuple(np.broadcast_arrays(*coordinates)), x.shape[:count]).ravel()
    return x.join(0, count).take(0, flat.astype(np.int64)).reshape(shape)


def gather_elements(x: Value, indices: Value, axis: int) -> Result:
    """As NumPy's `take_along_axis`."""
    axis = x.dim(axis)
    for dim, length in enumerate(indices.shape):
        x = x if dim == axis else x.slice(dim, range(min(length, x.shape[dim])))
    if x.key is None and indices.key is None:
        return _folded(partial(np.take_along_axis, axis=axis), indices.shape, x, indices)
    cells = indices.known() if indices.size else None
    if cells is None:
        return combine([x.doubted([axis], _status_without(indices)).mix(axis, indices.shape[axis]), indices])
    cells = _cells(cells, x.shape[axis])
    lines = np.moveaxis(cells, axis, -1).reshape(-1, cells.shape[axis])
    if (lines == lines[0]).all():
        return x.take(axis, lines[0])
    coordinates: list[Cells] = list(np.indices(cells.shape, sparse=True))
    coordinates[axis] = cells
    return _flat_take(x, coordinates, indices.shape)


def gather_nd(x: Value, indices: Value, batch: int = 0) -> Result:
    """The last dimension of `indices` holds coordinates in the dimensions after the first `batch`."""
    end = batch + indices.shape[-1]
    shape = (*indices.shape[:-1], *x.shape[end:])
    if x.key is None and indices.key is None:
        return _folded(lambda array, cells: array[tuple(_coordinates(cells, batch))], shape, x, indices)
    cells = indices.known() if indices.size else None
    if cells is None:
        anywhere = x.doubted(range(batch, end), _status_without(indices)).reduce(range(batch, end), keep=False)
        placed = indices.reduce([-1], keep=False).unsqueeze(range(indices.rank - 1, len(shape)))
        return Output(
            shape, [anywhere.unsqueeze(range(batch, indices.rank - 1)).broadcast(shape), placed.broadcast(shape)]
        )
    cells = _cells(cells, x.shape[batch:end])
    coordinates = _coordinates(cells, batch)
    lines = _grid_lines(coordinates, cells.shape[:-1])
    if lines is None:
        return _flat_take(x, coordinates, shape)
    for axis, line in enumerate(lines):
        x = x.take(axis, line)
    return x


def _coordinates(cells: Cells, batch: int = 0) -> list[Cells]:
    """An array for each dimension that is indexed."""
    return [*np.indices(cells.shape[:-1], sparse=True)[:batch], *np.moveaxis(cells, -1, 0)]


def _grid_lines(coordinates: list[Cells], shape: Shape) -> list[Cells] | None:
    """The positions along each axis, if the coordinates are all their combinations in order."""
    if len(coordinates) != len(shape):
        return None
    lines = [
        np.moveaxis(np.broadcast_to(each, shape), axis, -1).reshape(-1, shape[axis])
        for axis, each in enumerate(coordinates)
    ]
    return [line[0] for line in lines] if all((line == line[0]).all() for line in lines) else None


def top_k(x: Value, axis: int, count: int) -> Value:
    """Or a sort, or the places of either: the data chooses which cells along the axis."""
    return x.doubted([axis], Status.DYNAMIC).mix(axis, count)


def strided_view(x: Value, shape: Shape, strides: Sequence[int], offset: int = 0) -> Value:
    """Cell (i, j, ...) is cell `offset + i * strides[0] + j * strides[1] + ...` of the flattened tensor."""
    limits.require(prod(shape), limits.TABLE, "the number of cells that it reads")
    steps = [index * stride for index, stride in zip(np.indices(shape, sparse=True), strides, strict=True)]
    return _picked(x.reshape([-1]), 0, _cells(np.asarray(sum(steps, offset)), x.size))


def scatter_elements(x: Value, indices: Value, updates: Value, axis: int, replaces: bool = True) -> Result:
    """The reverse of `gather_elements`. Unless it `replaces`, an update is combined with the cell that it meets."""
    axis = x.dim(axis)
    if replaces and updates.size and not any(each.key for each in (x, indices, updates)):
        fold, sparingly = partial(_put, axis), partial(_put_sparingly, axis)
        return _folded(fold, x.shape, x, indices, updates, sparingly=sparingly)
    cells = _write_positions(x, indices, updates)
    if cells is not None:
        coordinates: list[Cells] = list(np.indices(cells.shape, sparse=True))
        coordinates[axis] = _cells(cells, x.shape[axis])
        return _written(x, updates, coordinates, cells.shape, replaces)
    if indices.with_length(axis, 0) != x.with_length(axis, 0) or updates.shape != indices.shape:
        return _written_anywhere(x, indices, updates)
    written = [each.doubted([axis], _status_without(indices)).mix(axis, x.shape[axis]) for each in (indices, updates)]
    return combine([x, *written]) if any(each.key for each in (x, *written)) else Value(x.shape)


def scatter_nd(x: Value, indices: Value, updates: Value, replaces: bool = True) -> Result:
    """The reverse of `gather_nd`."""
    if not updates.size:
        return x
    if replaces and not any(each.key for each in (x, indices, updates)):
        return _folded(_assigned, x.shape, x, updates, *_columns(indices), sparingly=_assigned_sparingly)
    cells = _write_positions(x, indices, updates)
    if cells is None:
        return _written_anywhere(x, indices, updates)
    if updates.shape != (*cells.shape[:-1], *x.shape[cells.shape[-1] :]):
        raise MisfitError(f"it writes {dims(updates.shape)} into {dims(x.shape)} at {dims(cells.shape[:-1])} positions")
    coordinates = _coordinates(_cells(cells, x.shape[: cells.shape[-1]]))
    return _written(x, updates, coordinates, cells.shape[:-1], replaces)


def _columns(indices: Value) -> list[Value]:
    """The coordinates along each dimension. Where a model has joined them, each is far smaller held alone."""
    origin = indices.origin
    pieces = origin.operands if origin is not None and origin.joined_along == indices.rank - 1 else [indices]
    return [column.squeeze([-1]) for piece in pieces for column in piece.pieces(piece.rank - 1, [1] * piece.shape[-1])]


def _assigned(array: Array, updates: Array, *coordinates: Cells) -> Array:
    result = np.array(array)
    result[coordinates] = updates
    return result


def _assigned_sparingly(array: Repeating, updates: Repeating, *coordinates: Repeating) -> Repeating:
    if len(coordinates) != coordinates[0].rank:
        raise UnavailableError
    return assigned(array, [_line(cells, axis) for axis, cells in enumerate(coordinates)], updates)


def _line(cells: Repeating, axis: int) -> Cells:
    """The positions along an axis, if they are the same for all the others, as in an assignment to a slice."""
    others = [dim for dim in range(cells.rank) if dim != axis]
    lowest, highest = (cells.reduced(fold, others).whole().ravel() for fold in (np.min, np.max))
    if not np.array_equal(lowest, highest):
        raise UnavailableError
    return lowest


def _put(axis: int, array: Array, cells: Cells, updates: Array) -> Array:
    coordinates: list[Cells] = list(np.indices(cells.shape, sparse=True))
    coordinates[axis] = cells
    result = np.array(array)
    result[tuple(coordinates)] = updates
    return result


def _put_sparingly(axis: int, array: Repeating, cells: Repeating, updates: Repeating) -> Repeating:
    lines = [_line(cells, axis) if dim == axis else np.arange(length) for dim, length in enumerate(cells.shape)]
    return assigned(array, lines, updates)


def _write_positions(x: Value, indices: Value, updates: Value) -> Array | None:
    """The indices, if they are known and matter."""
    return indices.known() if updates.size and (x.key is not None or updates.key is not None) else None


def _written_anywhere(x: Value, indices: Value, updates: Value) -> Result:
    if not updates.size:
        return x
    operands = (x, indices, updates)
    return data_driven(operands, x.shape) if any(each.key for each in operands) else Value(x.shape)


def _written(x: Value, updates: Value, coordinates: list[Cells], listed: Shape, replaces: bool) -> Output:
    count = len(coordinates)
    lines = _grid_lines(coordinates, listed)
    cut = [axis for axis, line in enumerate(lines or ()) if len(set(line.tolist())) < x.shape[axis]]
    if lines is not None and len(cut) <= 1:  # an assignment to a slice
        for axis, line in enumerate(lines):
            updates = _inverse(updates, axis, line, x.shape[axis])
        if replaces:
            for axis in cut:
                x = _except(x, axis, lines[axis])
        return Output(x.shape, [updates] if replaces and not cut else [x, updates])
    flat = np.ravel_multi_index(tuple(np.broadcast_arrays(*coordinates)), x.shape[:count]).ravel().astype(np.int64)
    written = _inverse(updates.reshape((len(flat), *x.shape[count:])), 0, flat, prod(x.shape[:count]))
    kept = _except(x.join(0, count), 0, flat).reshape(x.shape) if replaces else x
    return Output(x.shape, [kept, written.reshape(x.shape)])


def _inverse(updates: Value, axis: int, targets: Cells, length: int) -> Value:
    """Cell i goes to `targets[i]`; several may go to one."""
    if len(targets) == length and np.array_equal(targets, np.arange(length)):
        return updates
    order = np.argsort(targets, kind="stable")
    repeat = np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])
    limits.require((int(repeat.max()) + 1) * length, limits.TABLE, "the number of positions that it writes to")
    cells = np.full((int(repeat.max()) + 1, length), NO_CELL)
    cells[repeat, targets[order]] = order
    return updates.mapped(Take(axis, len(targets), length, cells))


def _except(x: Value, axis: int, targets: Cells) -> Value:
    limits.require(x.shape[axis], limits.TABLE, "the number of positions that it writes to")
    cells = np.arange(x.shape[axis])
    cells[targets] = NO_CELL
    return x.take(axis, cells)


def affine_grid(matrices: Value, batch: int, lengths: Sequence[int]) -> Output:
    """A grid for `grid_sample`. Each position reads the whole matrix of its entry of the batch."""
    positions = Value((batch, *lengths, len(lengths)))
    return combine([matrices.mix(2, 1).reshape([batch, *[1] * len(lengths), -1]), positions])


class GridSampling(NamedTuple):
    filter: Filter = Filter.LINEAR
    outside: str = "zeros"  # or border, or reflection
    align_corners: bool = False


def grid_sample(x: Value, grid: Value, sampling: GridSampling) -> Output:
    """`x` is [batch, channels, *lengths], and `grid` holds positions from -1 to 1, the last axis first."""
    lengths, shape = x.shape[2:], (*x.shape[:2], *grid.shape[1:-1])
    points = grid.known() if x.key is not None else None
    if points is None:
        return data_driven((x, grid), shape)
    limits.require(points.size * 4 ** len(lengths), limits.TABLE, "the number of cells that it reads")
    per_axis = [
        _sample_taps(sampling, points[..., -1 - axis].reshape(len(points), -1), length)
        for axis, length in enumerate(lengths)
    ]
    batch = np.arange(len(points))[:, None]
    cells = []
    for taps in product(*per_axis):
        flat = np.ravel_multi_index((batch, *taps), (len(points), *lengths), mode="clip")
        cells.append(np.where(np.min(taps, axis=0) == NO_CELL, NO_CELL, flat).ravel())
    flattened = x.moved(1, 0).join(1, x.rank - 1)
    picked = flattened.mapped(Take(1, flattened.shape[1], len(cells[0]), np.array(cells)))
    return resampled(picked.split(1, (shape[0], *shape[2:])).moved(0, 1))


def _sample_taps(sampling: GridSampling, points: Array, length: int) -> list[Cells]:
    aligned, border = sampling.align_corners, sampling.outside
    low, high = (0.0, length - 1.0) if aligned else (-0.5, length - 0.5)
    position = np.nan_to_num(low + (points.astype(float) + 1) / 2 * (high - low)).clip(-1e9, 1e9)
    if sampling.filter is Filter.NEAREST:
        taps = [(np.rint(position), np.ones(position.shape, bool))]
    else:
        floor = np.floor(position)
        offsets = (-1, 0, 1, 2) if sampling.filter is Filter.CUBIC else (0, 1)
        taps = [(floor + offset, (position != floor) | (offset == 0)) for offset in offsets]
    cells = []
    for cell, weighted in taps:
        if border == "reflection" and high > low:
            cell = np.rint(high - np.abs((cell - low) % (2 * (high - low)) - (high - low)))
        inside = (cell >= 0) & (cell < length) if border == "zeros" else True
        cells.append(np.where(weighted & inside, cell.clip(0, length - 1).astype(np.int64), NO_CELL))
    return cells
