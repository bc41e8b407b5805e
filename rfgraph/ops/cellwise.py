"""Operators in which each cell reads the same cell of its operands. `combine` is the plain case."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import ceil
from typing import Any

import numpy as np

from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Output, Result, Role, combine
from rfgraph.graph.steps import Shape, Status
from rfgraph.graph.value import Made, Value, derive

Fold = Callable[..., Any]  # computes an operator on NumPy arrays


def pointwise(x: Value, fold: Callable[[Array], Any] | None = None) -> Output:
    """`fold` computes it, in case `x` is a constant that decides a shape."""
    return combine([x], fold)


def cast(x: Value, dtype: np.dtype[Any] | None) -> Output:
    fold = None if dtype is None else partial(np.asarray, dtype=dtype)
    keeps_values = dtype is None or dtype.kind == "f"
    return combine([x], fold, Role.COPY if keeps_values else Role.CELLWISE)


def divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # whole numbers round toward zero


def total(*arrays: Array) -> Any:
    return reduce(np.add, arrays)


def least(*arrays: Array) -> Any:
    return reduce(np.minimum, arrays)


def greatest(*arrays: Array) -> Any:
    return reduce(np.maximum, arrays)


_ROLES: dict[Fold | None, Role] = {
    np.add: Role.ADD, total: Role.ADD, np.subtract: Role.SUBTRACT, np.multiply: Role.MULTIPLY,
    np.divide: Role.DIVIDE, divide: Role.DIVIDE, np.minimum: Role.MINIMUM, least: Role.MINIMUM,
    np.logical_and: Role.AND, np.logical_or: Role.OR,
}  # fmt: skip


def arithmetic(operands: Sequence[Value], fold: Fold | None) -> Output:
    """`combine`, with the role that this fold plays in a mask."""
    return combine(operands, fold, _ROLES.get(fold, Role.CELLWISE))


def number_range(like: Value, start: float, limit: float, delta: float) -> Value:
    """From `start` up to `limit`, in the element type of `like`."""
    count = max(0, ceil((limit - start) / delta))
    values = derive(lambda x: (start + delta * np.arange(count)).astype(x.dtype), (count,), [like])
    return Value((count,), constant=values)


def lined_up(operand: Value, x: Value, axis: int) -> Value:
    """Ready to combine with `x`, its first dimension at `axis`: a bias [C] on axis 1 of NCHW becomes [C, 1, 1]."""
    return operand.unsqueeze(range(operand.rank, x.rank - x.dim(axis))) if operand.rank else operand


def learned(x: Value, axis: int = 1, count: int = 1) -> Value:
    """A stored number for each cell of `count` axes from `axis` on, or with -1 of all, lined up with `x`."""
    if not count or x.rank <= axis:
        return Value(())
    lengths = x.shape[x.dim(axis) :]
    return lined_up(Value(lengths if count < 0 else lengths[:count]), x, axis)


def one_hot(indices: Value, axis: int, depth: int) -> Value:
    return indices.unsqueeze([axis]).mix(axis, depth)


def noise(shape: Shape) -> Value:
    return Value(shape, made=Made.OF_NOISE)


def noisy(x: Value) -> Result:
    """Each cell is mixed with a random number of its own, as in dropout."""
    return noise(x.shape) if x.key is None else combine([x, noise(x.shape)])


def choose(condition: Value, if_true: Value, if_false: Value) -> Result:
    """A fixed condition that differs from place to place hides cells unseen, which makes the field a bound."""
    output = combine([condition, if_true, if_false], np.where, Role.SELECT)
    if condition.constant is None or not output.parts or output.shape is None:
        return output
    chosen = condition.repeating()
    if chosen is not None and (chosen.all() or not chosen.any()):
        return (if_true if chosen.all() else if_false).broadcast(output.shape)
    varying = [dim - condition.rank for dim, length in enumerate(condition.shape) if length > 1]
    output.parts = [part.doubted(varying, Status.BOUND) for part in output.parts]
    return output


def triangle(x: Value, diagonal: Value, upper: bool, zero: Value) -> Result:
    """Keeps the cells on one side of a diagonal of the last two dimensions, and puts `zero` in the others."""
    shape = x.shape[x.dim(-2) :]
    keep = np.triu if upper else np.tril
    kept = Value(shape, constant=derive(lambda k: keep(np.ones(shape, bool), k.item()), shape, [diagonal]))
    output = combine([kept, x, zero], np.where, Role.SELECT)
    output.parts = [part.doubted((-2, -1), Status.BOUND) for part in output.parts]
    return output


def quantise(x: Value, scales: Sequence[Value], axis: int, block: int = 0) -> Output:
    """Or the reverse. A scale or zero point is one number, or one for each cell or each block of an axis."""
    operands = [x]
    for scale in scales:
        if scale.size == 1:
            scale = scale.reshape(())
        elif block:
            dim = x.dim(axis)
            scale = scale.unsqueeze([dim + 1]).tile(dim + 1, block).join(dim, 2).slice(dim, range(x.shape[dim]))
        else:
            scale = lined_up(scale, x, axis)
        operands.append(scale)
    return combine(operands)


def rotate(x: Value, angles: Sequence[Value]) -> Output:
    """A rotary embedding, which turns pairs of cells of the last dimension. `angles` broadcast to `x`.

    Fixed angles differ from place to place, yet may cancel in attention: so they prove no seam, and rule none out.
    """
    computed = [angle for angle in angles if angle.key is not None]
    turned = x.doubted([-1], Status.BOUND).mix(-1, x.shape[-1])
    parts = [turned, *(angle.broadcast(x.shape) for angle in computed)]
    return Output(x.shape, parts, unproved="turns each position by an angle of its own")
