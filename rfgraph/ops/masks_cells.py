"""Arithmetic on tensors of which only some cells are known, such as scores after a mask or weights after a softmax.

Arrays here are compact: they line up with their tensor's last dimensions, and have length 1 where they do not vary.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.errors import LimitError
from rfgraph.graph import steps
from rfgraph.graph.constant import Array, Budget, Constant
from rfgraph.graph.outputs import Formula, Role
from rfgraph.graph.patterns import Mask
from rfgraph.graph.steps import Shape, Step
from rfgraph.graph.value import Value, common_shape

# A score this far below the rest has a weight that float32 cannot hold beside theirs. Swin's masks use -100.
_BLOCKED = 80
# A bias that falls steadily with distance is no mask. Beside one, only scores this far down count.
_BLOCKED_BESIDE_A_SLOPE = 5000
_NO_WEIGHT = 1e-30  # above exp(-_BLOCKED)


class Cells(NamedTuple):
    """`values` holds where `known` does. A blocked score counts as known, as the data cannot lift it."""

    values: Array
    known: Mask

    @property
    def zero(self) -> Mask:
        if self.values.dtype.kind != "f":
            return np.asarray(self.known & (self.values == 0))
        return self.known & (np.abs(self.values) <= _NO_WEIGHT)

    @property
    def true(self) -> Mask:
        return np.asarray(self.known & (self.values != 0))

    @property
    def huge(self) -> Mask:
        """The cells that stay far from zero whatever score is added to them."""
        if self.values.dtype.kind != "f":
            return np.array(False)
        sizes = np.where(self.known, np.abs(self.values), 0)
        return np.asarray(sizes >= _threshold(sizes))


UNKNOWN = Cells(np.array(1, np.float32), np.array(False))


def cells_of(constant: Value) -> Cells:
    try:
        array = constant.known()
    except LimitError:  # the shapes were found without it, so the model can still be reported
        return UNKNOWN
    if array is None or array.dtype.kind not in "biuf":
        return UNKNOWN
    repeated = tuple(slice(None) if stride else slice(1) for stride in array.strides)
    return Cells(np.asarray(array[repeated]), np.array(True))


def computed(formula: Formula, operands: Sequence[Cells]) -> Cells:
    """What is known of a cell-by-cell result."""
    if formula.role is Role.COPY:
        return operands[0]
    if formula.fold is None or not any(each.known.any() for each in operands):
        return UNKNOWN
    known = reduce(np.logical_and, [each.known for each in operands]) | _forced(formula.role, operands)
    if not known.any():
        return UNKNOWN
    limits.require(prod(common_shape([each.values.shape for each in operands])), limits.CONSTANT, "a mask's size")
    # An unknown cell stands in as 1, which changes neither a forced zero nor a huge value.
    arrays = [np.where(each.known, each.values, each.values.dtype.type(1)) for each in operands]
    return Cells(np.asarray(formula.fold(*arrays)), known)


def _forced(role: Role, operands: Sequence[Cells]) -> Mask:
    """The cells that one operand decides, whatever the others hold."""
    if role is Role.SELECT:
        condition, yes, no = operands
        same = yes.known & no.known & (yes.values == no.values)
        blocked = yes.huge & no.huge & (yes.values < 0) & (no.values < 0)
        forced: Mask = (condition.true & yes.known) | (condition.zero & no.known) | same | blocked
        return forced
    if role in (Role.ADD, Role.SUBTRACT):
        deciding = [each.huge for each in operands]
    elif role is Role.MINIMUM:
        deciding = [each.huge & (each.values < 0) for each in operands]
    elif role in (Role.MULTIPLY, Role.AND):
        deciding = [each.zero for each in operands]
    elif role is Role.DIVIDE:
        deciding = [operands[0].zero]
    elif role is Role.OR:
        deciding = [each.true for each in operands]
    else:
        deciding = []
    return reduce(np.logical_or, deciding, np.array(False))


def ignored(role: Role, operands: Sequence[Cells], position: int) -> Mask:
    """The cells of a result that do not depend on this operand."""
    if role is Role.SELECT and position:
        return operands[0].zero if position == 1 else operands[0].true
    if role in (Role.MULTIPLY, Role.AND, Role.OR, Role.DIVIDE):
        others = [UNKNOWN if at == position else each for at, each in enumerate(operands)]
        return _forced(role, others)
    return np.array(False)


def weighted(scores: Cells, rank: int, axis: int) -> Mask:
    """The cells to which a softmax gives any weight. Only differences count, so a row all of -1e9 is open."""
    levels = with_rank(np.where(scores.known, scores.values, np.float32(0)), rank)
    depths = levels.max(axis, keepdims=True) - levels
    return np.asarray((depths < _threshold(depths)) & (levels != -np.inf))


def _threshold(depths: Array) -> int:
    sloping = ((depths > _BLOCKED / 2) & (depths < _BLOCKED)).any()
    return _BLOCKED_BESIDE_A_SLOPE if sloping else _BLOCKED


def with_rank(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def permuted(array: Array, sources: Sequence[int | None]) -> Array:
    return _as_value(array).permute(sources).array()


def _as_value(array: Array) -> Value:
    return Value(array.shape, constant=Constant(lambda: array, array.size, Budget()))


def only_moves(step: Step) -> bool:
    if isinstance(step, steps.Slice):
        cells = step.taps(np.array([0, step.size - 1]))
        return step.kernel == 1 and cells.min() >= 0 and cells.max() < step.length
    return isinstance(step, steps.Permute | steps.Reshape | steps.Split | steps.Join | steps.Broadcast | steps.Doubt)


def moved(compact: Value, chain: Sequence[Step]) -> Value:
    """A compact constant after steps that only move cells."""
    for step in chain:
        if compact.size == 1:
            break
        compact = compact.unsqueeze(range(len(step.takes) - compact.rank))
        if isinstance(step, steps.Permute):
            compact = compact.permute(step.sources)
        elif isinstance(step, steps.Slice):
            if compact.shape[step.axis] > 1:
                compact = compact.take(step.axis, step.taps(np.arange(step.size))[0])
        elif not isinstance(step, steps.Broadcast | steps.Doubt):
            compact = _reshaped(compact, step.takes, step.gives)
    return compact


def moved_array(array: Array, chain: Sequence[Step]) -> Array:
    if array.size == 1:
        return array.reshape(())
    return moved(_as_value(array), chain).array()


def _reshaped(compact: Value, before: Shape, after: Shape) -> Value:
    """Spelled out only along the dimensions that are regrouped together with one along which it varies.

    From 8x3x49 to 2x4x3x49, a 1x3x49 becomes 1x1x3x49. From 8x3x49 to 24x49, it becomes 24x49.
    """
    full, result = list(compact.shape), [1] * len(after)
    start = target = 0
    while start < len(before) and target < len(after):
        end, target_end = start + 1, target + 1
        while prod(before[start:end]) != prod(after[target:target_end]):
            if prod(before[start:end]) < prod(after[target:target_end]):
                end += 1
            else:
                target_end += 1
        if prod(compact.shape[start:end]) > 1:
            full[start:end], result[target:target_end] = before[start:end], after[target:target_end]
        start, target = end, target_end
        while start < len(before) and before[start] == 1:
            start += 1
        while target < len(after) and after[target] == 1:
            target += 1
    return compact.broadcast(tuple(full)).reshape(result)
