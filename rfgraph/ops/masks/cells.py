"""Arithmetic on tensors of which only some cells are known, such as scores after a mask or weights after a softmax.

Arrays here are compact: they line up with their tensor's last dimensions, and have length 1 where they do not vary.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from rfgraph.errors import MALFORMED, MisfitError
from rfgraph.graph import steps
from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Formula, Role
from rfgraph.graph.repeating import Repeating, cell_by_cell, regrouped
from rfgraph.graph.steps import Shape, Step
from rfgraph.graph.value import Value, rearranged

# A score this far below the rest has a weight that float32 cannot hold beside theirs. Swin's masks use -100.
_BLOCKED = 80
# A bias that falls steadily with distance is no mask. Beside one, only scores this far down count.
_BLOCKED_BESIDE_A_SLOPE = 5000
_NO_WEIGHT = 1e-30  # above exp(-_BLOCKED)


NOWHERE, EVERYWHERE = Repeating.of(False), Repeating.of(True)


class Cells(NamedTuple):
    """`values` holds where `known` does. A blocked score counts as known, as the data cannot lift it."""

    values: Repeating
    known: Repeating

    @property
    def zero(self) -> Repeating:
        return self.known & cell_by_cell(_is_zero, self.values)

    @property
    def true(self) -> Repeating:
        return self.known & ~cell_by_cell(_is_zero, self.values)

    @property
    def huge(self) -> Repeating:
        """The cells that stay far from zero whatever score is added to them."""
        if self.values.core.dtype.kind != "f":
            return NOWHERE
        return cell_by_cell(lambda values: _is_far(np.abs(values)), self.filled(0))

    @property
    def blocked(self) -> Repeating:
        return self.huge & cell_by_cell(lambda values: values < 0, self.values)

    def filled(self, unknown: int) -> Repeating:
        if self.known.all():
            return self.values
        return cell_by_cell(np.where, self.known, self.values, Repeating.of(self.values.core.dtype.type(unknown)))


UNKNOWN = Cells(Repeating.of(np.float32(1)), NOWHERE)


def zero_where(zero: Repeating) -> Cells:
    return Cells(Repeating.of(np.float32(0)), zero) if zero.any() else UNKNOWN


def cells_of(constant: Value) -> Cells:
    try:
        values = constant.repeating()
    except (MisfitError, *MALFORMED):  # no shape needed it, so the model can still be reported
        return UNKNOWN
    if values is None or values.core.dtype.kind not in "biuf" or not values.core.size:
        return UNKNOWN
    return Cells(values.shrunk(), EVERYWHERE)


def computed(formula: Formula, operands: Sequence[Cells]) -> Cells:
    """What is known of a cell-by-cell result."""
    if formula.role is Role.COPY:
        return operands[0]
    if formula.fold is None or not any(each.known.any() for each in operands):
        return UNKNOWN
    known = reduce(and_, [each.known for each in operands]) | _forced(formula.role, operands)
    if not known.any():
        return UNKNOWN
    try:
        # An unknown cell stands in as 1, which changes neither a forced zero nor a huge value.
        return Cells(cell_by_cell(formula.fold, *[each.filled(1) for each in operands]), known)
    except MALFORMED:
        return UNKNOWN


def _forced(role: Role, operands: Sequence[Cells]) -> Repeating:
    """The cells that one operand decides, whatever the others hold."""
    if role is Role.SELECT:
        condition, yes, no = operands
        same = yes.known & no.known & cell_by_cell(np.equal, yes.values, no.values)
        return (condition.true & yes.known) | (condition.zero & no.known) | same | (yes.blocked & no.blocked)
    if role in (Role.ADD, Role.SUBTRACT):
        deciding = [each.huge for each in operands]
    elif role is Role.MINIMUM:
        deciding = [each.blocked for each in operands]
    elif role in (Role.MULTIPLY, Role.AND):
        deciding = [each.zero for each in operands]
    elif role is Role.DIVIDE:
        deciding = [operands[0].zero]
    elif role is Role.OR:
        deciding = [each.true for each in operands]
    else:
        deciding = []
    return reduce(or_, deciding, NOWHERE)


def ignored(role: Role, operands: Sequence[Cells], position: int) -> Repeating:
    """The cells of a result that do not depend on this operand."""
    if role is Role.SELECT and position:
        return operands[0].zero if position == 1 else operands[0].true
    if role in (Role.MULTIPLY, Role.AND, Role.OR, Role.DIVIDE):
        return _forced(role, [UNKNOWN if at == position else each for at, each in enumerate(operands)])
    return NOWHERE


def weighted(scores: Cells, rank: int, axis: int) -> Repeating:
    """The cells to which a softmax gives any weight. Only differences count, so a row all of -1e9 is open."""
    if not scores.known.any() or scores.values.core.dtype.kind != "f":
        return EVERYWHERE.with_rank(rank)
    levels = scores.filled(0).with_rank(rank)
    return cell_by_cell(_has_weight, levels, levels.reduced(np.max, [axis]))


def _has_weight(scores: Array, best: Array) -> Array:
    return np.asarray(~_is_far(best - scores) & (scores != -np.inf))


def _is_zero(values: Array) -> Array:
    return np.asarray(np.abs(values) <= _NO_WEIGHT if values.dtype.kind == "f" else values == 0)


def _is_far(distances: Array) -> Array:
    sloping = ((distances > _BLOCKED / 2) & (distances < _BLOCKED)).any()
    return distances >= (_BLOCKED_BESIDE_A_SLOPE if sloping else _BLOCKED)


def only_moves(step: Step) -> bool:
    if isinstance(step, steps.Slice):
        cells = step.taps(np.array([0, step.size - 1]))
        return step.kernel == 1 and cells.min() >= 0 and cells.max() < step.length
    return isinstance(
        step, steps.Permute | steps.Reshape | steps.Split | steps.Join | steps.Broadcast | steps.Uncertain
    )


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
        elif not isinstance(step, steps.Broadcast | steps.Uncertain):
            compact = _reshaped(compact, step.takes, step.gives)
    return compact


def moved_cells(cells: Repeating, chain: Sequence[Step]) -> Repeating:
    for step in chain:
        if cells.core.size == 1:
            return cells.shrunk().permute(())
        if not isinstance(step, steps.Broadcast | steps.Uncertain):
            cells = rearranged(step, step.gives, cells.broadcast(step.takes)).shrunk()
    return cells


def _reshaped(compact: Value, before: Shape, after: Shape) -> Value:
    """Spelled out only along the dimensions that are regrouped together with one along which it varies.

    From 8x3x49 to 2x4x3x49, a 1x3x49 becomes 1x1x3x49. From 8x3x49 to 24x49, it becomes 24x49.
    """
    full, result = list(compact.shape), [1] * len(after)
    for old, new in regrouped(before, after):
        if prod(compact.shape[old]) > 1:
            full[old], result[new] = before[old], after[new]
    return compact.broadcast(tuple(full)).reshape(result)
