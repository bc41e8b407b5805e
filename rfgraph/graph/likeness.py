"""Which cells of a constant are equal, even where its values cannot be worked out.

The seam proof asks whether a constant is the same at every position. Often its values are out of reach: the envelope of
an inverse STFT is a transposed convolution of ones, with weights that are never read. So such a step is imitated on
codes, with made-up weights. Cells that come from equal cells in the same way get equal codes, and all others differ.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.errors import LimitError
from rfgraph.graph import steps
from rfgraph.graph.constant import Array, UnavailableError
from rfgraph.graph.steps import NO_CELL, Shape, Step
from rfgraph.graph.value import Made, Value

Codes = NDArray[np.uint64]

_DEEPEST = 100


class Likeness(NamedTuple):
    codes: Codes  # of the value's rank, with length 1 where they are the same all along a dimension
    certain: bool  # if not, some values could not be read, and cells with different codes may still be equal


class _UnknownError(Exception):
    """Not even the likeness can be found."""


def likeness(value: Value) -> Likeness | None:
    try:
        return _likeness(value, {}, 0)
    except (_UnknownError, LimitError, ValueError, IndexError):  # the last two from damaged values
        return None


def line_codes(codes: Codes, dim: int) -> Codes:
    """One code for each index along a dimension, standing for all the cells there."""
    lines = np.moveaxis(codes, dim, 0).reshape(codes.shape[dim], -1)
    summed: Codes = (_stirred(lines) * _made_up(lines.shape[1:])).sum(1, dtype=np.uint64)
    return summed


def _likeness(value: Value, known: dict[Value, Likeness], depth: int) -> Likeness:
    if value not in known:
        if value.made is Made.OF_NOISE or value.doubt or depth > _DEEPEST:
            raise _UnknownError
        codes, certain = _found(value, known, depth)
        known[value] = Likeness(_compact(np.reshape(codes, np.shape(codes) if value.rank else ())), certain)
    return known[value]


def _found(value: Value, known: dict[Value, Likeness], depth: int) -> Likeness:
    origin = value.origin
    # Imitating a repetition loses nothing, and spares writing it out.
    repeats = origin is not None and isinstance(origin.step, steps.Broadcast)
    array = None if repeats else _cells_of(value)
    if array is not None and array.dtype != object:
        return Likeness(_codes_of(array), True)
    if origin is None:
        if value.made is not Made.OF_STORED:
            raise _UnknownError
        return Likeness(_made_up(value.shape), False)
    operands = [_likeness(operand, known, depth + 1) for operand in origin.operands]
    codes = [operand.codes for operand in operands]
    certain = all(operand.certain for operand in operands)
    if origin.joined_along is not None:
        return Likeness(_joined(codes, [each.shape for each in origin.operands], origin.joined_along), certain)
    if origin.step is None:
        return Likeness(_cell_by_cell(codes, value.rank), certain)
    return Likeness(_imitated(origin.step, codes[0]), certain)


def _cells_of(value: Value) -> Array | None:
    cells = value.repeating()
    try:
        return None if cells is None else cells.compact()
    except UnavailableError:
        return None


def _cell_by_cell(operands: list[Codes], rank: int) -> Codes:
    _require_room(np.broadcast_shapes(*(each.shape for each in operands)))
    result = np.zeros((1,) * (rank + 1), np.uint64)  # the spare dimension keeps NumPy from warning of overflow
    for codes in operands:
        result = _stirred(result) + codes
    return result.reshape(result.shape[1:])


def _joined(pieces: list[Codes], shapes: list[Shape], axis: int) -> Codes:
    common = [max(lengths) for lengths in zip(*(piece.shape for piece in pieces))]
    return np.concatenate(
        [_spread(piece, (*common[:axis], shape[axis], *common[axis + 1 :])) for piece, shape in zip(pieces, shapes)],
        axis,
    )


def _imitated(step: Step, codes: Codes) -> Codes:
    if isinstance(step, steps.Broadcast | steps.Uncertain):
        return codes
    if isinstance(step, steps.Permute):
        kept = [source for source in step.sources if source is not None]
        dropped = [dim for dim in range(codes.ndim) if dim not in kept]
        shape = [1 if source is None else codes.shape[source] for source in step.sources]
        return codes.transpose(kept + dropped).reshape(shape)
    if codes.size == 1 and isinstance(step, steps.Reshape | steps.Split | steps.Join):
        return codes.reshape((1,) * len(step.gives))
    if isinstance(step, steps.Reshape | steps.Split | steps.Join):
        return _spread(codes, step.takes).reshape(step.gives)
    if isinstance(step, steps.Reduce):
        for axis in step.axes:
            weights = _along(_made_up((step.takes[axis],)), axis, codes.ndim)
            codes = (_stirred(codes) * weights).sum(axis, dtype=np.uint64, keepdims=True)
        return codes if codes.ndim == len(step.gives) else codes.reshape((1,) * len(step.gives))
    if isinstance(step, steps.AxisMap):
        return _mapped(step, codes)
    raise _UnknownError


def _mapped(step: steps.AxisMap, codes: Codes) -> Codes:
    axis = step.axis
    if isinstance(step, steps.Resample) and step.inside is None and codes.shape[axis] == 1:
        return codes  # the weights of an interpolation add up to 1
    codes = _spread(_stirred(codes), (*codes.shape[:axis], step.length, *codes.shape[axis + 1 :]))
    limits.require(codes.size // step.length * step.size * step.count, limits.TABLE, "a constant")
    outputs = np.arange(step.size, dtype=np.int64)
    phases = (step.period or (1, 1))[0]  # each phase of a transposed window has weights of its own
    result = np.zeros((), np.uint64)
    for cells, weights in zip(step.real_taps(outputs), _made_up((step.count, phases))):
        read = cells != NO_CELL
        weight = _along(weights[outputs % phases] * read, axis, codes.ndim)
        result = result + codes.take(np.where(read, cells, 0), axis) * weight
    return result


def _codes_of(array: Array) -> Codes:
    # Adding zero makes -0.0 and 0.0 one value.
    codes: Codes = np.array(_compact(array).astype(np.float64) + 0.0).view(np.uint64)
    return codes


def _compact(array: Array) -> Array:
    for dim in range(array.ndim):
        first = array[(slice(None),) * dim + (slice(1),)]
        if array.shape[dim] > 1 and (array.strides[dim] == 0 or (array == first).all()):
            array = first
    return array


def _made_up(shape: Shape) -> Codes:
    """Odd numbers that look random, and are the same each time."""
    _require_room(shape)
    return (_stirred(np.arange(prod(shape), dtype=np.uint64)) | np.uint64(1)).reshape(shape)


def _stirred(codes: Codes) -> Codes:
    """Mix the bits, so that sums of different codes do not happen to agree."""
    for _ in range(2):
        codes = np.multiply(np.add(codes ^ (codes >> np.uint64(29)), np.uint64(1)), np.uint64(0x9E3779B97F4A7C15))
    return codes


def _spread(codes: Codes, shape: Shape) -> Codes:
    _require_room(shape)
    return np.broadcast_to(codes, shape)


def _along(line: Codes, axis: int, rank: int) -> Codes:
    return line.reshape([-1 if dim == axis else 1 for dim in range(rank)])


def _require_room(shape: Shape) -> None:
    limits.require(prod(shape), limits.CONSTANT, "a constant")
