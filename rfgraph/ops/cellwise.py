"""Operators in which each cell reads the same cell of its operands. `combine` is the plain case."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Output, Result, combine
from rfgraph.graph.steps import Shape, Status
from rfgraph.graph.value import Made, Value


def pointwise(x: Value, fold: Callable[[Array], Any] | None = None) -> Value:
    """`fold` computes it, in case `x` is a constant that decides a shape."""
    return x.then(None, x.shape, fold)


def lined_up(operand: Value, x: Value, axis: int) -> Value:
    """Ready to combine with `x`, its first dimension at `axis`: a bias [C] on axis 1 of NCHW becomes [C, 1, 1]."""
    return operand.unsqueeze(range(operand.rank, x.rank - x.dim(axis))) if operand.rank else operand


def noise(shape: Shape) -> Value:
    return Value(shape, made=Made.OF_NOISE)


def noisy(x: Value) -> Output:
    """Each cell is mixed with a random number of its own, as in dropout."""
    return combine([x, noise(x.shape)])


def choose(condition: Value, if_true: Value, if_false: Value) -> Result:
    """A fixed condition that differs from place to place hides cells unseen, which makes the field a bound."""
    output = combine([condition, if_true, if_false], np.where)
    if condition.constant is None or not output.parts or output.shape is None:
        return output
    chosen = condition.known()
    if chosen is not None and (chosen.all() or not chosen.any()):
        return (if_true if chosen.all() else if_false).broadcast(output.shape)
    varying = [dim - condition.rank for dim, length in enumerate(condition.shape) if length > 1]
    output.parts = [part.doubted(varying, Status.BOUND) for part in output.parts]
    return output
