"""A tensor while a model is imported. Its methods work out the new shape and record steps for the engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.errors import LimitError, MisfitError
from rfgraph.graph import steps
from rfgraph.graph.constant import Array, Constant, UnavailableError
from rfgraph.graph.repeating import Repeating, require_room
from rfgraph.graph.steps import AxisMap, Cells, Reduction, Shape, Status, Step
from rfgraph.graph.text import dims

_DEEPEST_ORIGIN = 16
_REARRANGING = (steps.Permute, steps.Reshape, steps.Split, steps.Join, steps.Broadcast, steps.Slice)


class Made(IntEnum):
    """What goes into a tensor that depends on no input's values. It has the last of these that any operand has."""

    OF_STORED = 0  # so it is the same at any input size
    OF_LENGTHS = 1
    OF_NOISE = 2


class Origin(NamedTuple):
    """How such a tensor was made. That shows which of its cells are equal even where its values are not known."""

    operands: tuple[Value, ...]
    step: Step | None = None  # with neither this nor `joined_along`, cell by cell
    joined_along: int | None = None


class Value:
    __slots__ = ("constant", "consulted", "doubt", "items", "key", "made", "origin", "shape", "steps")

    def __init__(
        self,
        shape: Shape,
        key: str | None = None,
        steps: tuple[Step, ...] = (),
        constant: Constant | None = None,
        doubt: Status | None = None,
        items: list[Value] | None = None,
        made: Made = Made.OF_STORED,
        origin: Origin | None = None,
    ) -> None:
        self.shape = shape
        self.key = key  # the node that it is read from; None if it depends on no input
        self.steps = steps
        self.constant = constant
        self.made = made
        self.origin = origin
        self.consulted = False  # a rule has read its values, so that they went into the rule's steps
        self.doubt = doubt  # set when the shape is not known, to the status of whatever reads it
        self.items = items  # set for a sequence of tensors

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """Stored numbers that a layer sums over are weights, and a pickle keeps only their shape."""
        state = {slot: getattr(self, slot) for slot in self.__slots__}
        if self.origin and isinstance(self.origin.step, steps.Reduce) and self.made is Made.OF_STORED:
            state["origin"] = Origin((Value(self.origin.operands[0].shape),), self.origin.step)
        return None, state

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def is_even_along(self, dim: int, depth: int = 0) -> bool:
        """Whether the way it was made shows that it is the same all along a dimension. No values are read."""
        dim = self.dim(dim)
        if self.shape[dim] == 1:
            return True
        if self.origin is None or self.origin.joined_along is not None or depth > _DEEPEST_ORIGIN:
            return False
        operands, step, _ = self.origin
        if step is None:
            from_end = dim - self.rank
            return all(
                each.is_even_along(from_end, depth + len(operands)) for each in operands if each.rank >= -from_end
            )
        if isinstance(step, steps.Reduce | steps.Broadcast):
            return dim in step.axes or len(step.axes) == operands[0].rank or operands[0].is_even_along(dim, depth + 1)
        if isinstance(step, steps.Permute):
            return operands[0].is_even_along(step.sources[dim] or 0, depth + 1)
        return isinstance(step, AxisMap) and step.axis != dim and operands[0].is_even_along(dim, depth + 1)

    def array(self) -> Array:
        self.consulted = True
        if self.constant is None:
            raise UnavailableError
        return self.constant.get()

    def known(self) -> Array | None:
        try:
            return self.array()
        except UnavailableError:
            return None

    def repeating(self) -> Repeating | None:
        """As `known`, for a constant that may be large, such as a mask. It does without what would cost too much."""
        self.consulted = True
        try:
            return None if self.constant is None else self.constant.repeating()
        except (UnavailableError, LimitError):
            return None

    def dim(self, axis: int, extra: int = 0) -> int:
        """An axis counted from the front, in a tensor with `extra` more dimensions."""
        rank = len(self.shape) + extra
        if not -rank <= axis < rank:
            raise MisfitError(f"axis {axis} does not exist in a tensor of shape {dims(self.shape)}")
        return axis % rank

    def then(self, step: Step | None, shape: Shape, fold: Callable[[Array], Any] | None = None) -> Value:
        """Apply a step; `fold` does the same to the elements of a constant."""
        if step is not None:
            step.takes, step.gives = self.shape, shape
        if self.key is not None:
            return Value(shape, self.key, self.steps if step is None else (*self.steps, step))
        sparingly = partial(rearranged, step, shape) if isinstance(step, _REARRANGING) else None
        constant = None if fold is None else derive(fold, shape, [self], sparingly)
        return Value(shape, constant=constant, made=self.made, origin=Origin((self,), step))

    def with_length(self, axis: int, length: int) -> Shape:
        return (*self.shape[:axis], length, *self.shape[axis + 1 :])

    def mapped(self, step: AxisMap, fold: Callable[[Array], Any] | None = None) -> Value:
        shape = self.with_length(step.axis, step.size)
        return Value(shape) if self.key is not None and not step.length * step.size else self.then(step, shape, fold)

    def permute(self, sources: Sequence[int | None]) -> Value:
        shape = tuple([1 if source is None else self.shape[source] for source in sources])
        order = [source for source in sources if source is not None]
        dropped = [dim for dim in range(self.rank) if dim not in order]
        if len(order) + len(dropped) != self.rank or any(self.shape[dim] != 1 for dim in dropped):
            raise MisfitError(f"a tensor of shape {dims(self.shape)} cannot be rearranged to keep axes {order}")
        return self.then(steps.Permute(tuple(sources)), shape, lambda x: x.transpose(order + dropped).reshape(shape))

    def transpose(self, order: Iterable[int]) -> Value:
        return self.permute([self.dim(axis) for axis in order])

    def moved(self, axis: int, target: int) -> Value:
        order = [dim for dim in range(self.rank) if dim != self.dim(axis)]
        order.insert(self.dim(target), self.dim(axis))
        return self.permute(order)

    def squeeze(self, axes: Iterable[int]) -> Value:
        gone = {self.dim(axis) for axis in axes}
        return self.permute([dim for dim in range(self.rank) if dim not in gone]) if gone else self

    def unsqueeze(self, axes: Sequence[int]) -> Value:
        if not axes:
            return self
        sources: list[int | None] = list(range(self.rank))
        lengths = list(self.shape)
        for dim in sorted([self.dim(axis, len(axes)) for axis in axes]):
            sources.insert(dim, None)
            lengths.insert(dim, 1)
        shape = tuple(lengths)
        return self.then(steps.Permute(tuple(sources)), shape, lambda x: x.reshape(shape))

    def reshape(self, target: Sequence[int]) -> Value:
        """One length may be -1."""
        known = prod(length for length in target if length != -1)
        shape = tuple(self.size // known if length == -1 and known else length for length in target)
        if prod(shape) != self.size or min(shape, default=0) < 0:
            raise MisfitError(f"it reshapes to {dims(target)}, but gets {dims(self.shape)}")
        if shape == self.shape:
            return self
        return self.then(steps.Reshape(self.shape, shape), shape, lambda x: x.reshape(shape))

    def split(self, axis: int, sizes: Shape) -> Value:
        if prod(sizes) != self.shape[axis]:
            raise MisfitError(f"axis {axis} of {dims(self.shape)} does not divide into blocks of {dims(sizes[1:])}")
        shape = (*self.shape[:axis], *sizes, *self.shape[axis + 1 :])
        return self.then(steps.Split(axis, sizes), shape, lambda x: x.reshape(shape))

    def join(self, axis: int, count: int) -> Value:
        sizes = self.shape[axis : axis + count]
        shape = (*self.shape[:axis], prod(sizes), *self.shape[axis + count :])
        return self.then(steps.Join(axis, sizes), shape, lambda x: x.reshape(shape))

    def slice(self, axis: int, cells: range) -> Value:
        if cells.step == 1 and cells == range(self.shape[axis]):
            return self
        stride = cells.step if len(cells) > 1 or abs(cells.step) <= limits.KERNEL else 1
        step = steps.Slice(axis, self.shape[axis], len(cells), 1, stride, -cells.start, 1)
        return self.mapped(step, lambda x: x.take(np.arange(cells.start, cells.stop, cells.step), axis))

    def pieces(self, axis: int, sizes: Sequence[int]) -> list[Value]:
        if sum(sizes) != self.shape[axis] or min(sizes) < 0:
            raise MisfitError(
                f"it cuts axis {axis} into pieces of {', '.join(map(str, sizes))}, but gets {dims(self.shape)}",
                channels=sum(sizes) if min(sizes) > 0 else None,
            )
        return [self.slice(axis, range(end - size, end)) for size, end in zip(sizes, accumulate(sizes))]

    def tile(self, axis: int, repeats: int) -> Value:
        if repeats == 1 or self.shape[axis] == 1:
            return self.broadcast(self.with_length(axis, repeats * self.shape[axis]))
        widened = self.unsqueeze([axis])
        return widened.broadcast(widened.with_length(axis, repeats)).join(axis, 2)

    def varied(self) -> Value:
        """The same, but known to differ from place to place."""
        return Value(self.shape, self.key, self.steps, self.constant, made=self.made)

    def take(self, axis: int, cells: Cells) -> Value:
        """Pick these cells along an axis; NO_CELL picks nothing."""
        strides = np.diff(cells)
        if cells.size and cells.min() >= 0 and strides.all() and (strides == strides[:1]).all():
            stride = int(strides[0]) if strides.size else 1
            return self.slice(axis, range(int(cells[0]), int(cells[-1]) + stride, stride))
        return self.mapped(steps.Take(axis, self.shape[axis], len(cells), cells[None]), lambda x: x.take(cells, axis))

    def pad(self, axis: int, before: int, after: int, mode: str = "constant") -> Value:
        """Negative amounts crop, and do so first."""
        if self.shape[axis] + (before + after if mode == "constant" else min(before, 0) + min(after, 0)) < 0:
            raise MisfitError(f"it crops more than there is of axis {axis} of {dims(self.shape)}")
        kept = self
        if mode != "constant" or max(before, after) <= 0:
            kept = self.slice(axis, range(max(-before, 0), self.shape[axis] - max(-after, 0)))
            before, after = max(before, 0), max(after, 0)
        length = kept.shape[axis]
        return kept.mapped(steps.Pad(axis, length, length + before + after, before, mode)) if before or after else kept

    def reduce(self, axes: Iterable[int], keep: bool = True, kind: Reduction = Reduction.POOLED) -> Value:
        over = tuple(self.dim(axis) for axis in axes)
        shape = tuple(1 if dim in over else length for dim, length in enumerate(self.shape))
        reduced = self.then(steps.Reduce(over, kind) if over else None, shape)
        return reduced if keep else reduced.squeeze(over)

    def mix(self, axis: int, length: int) -> Value:
        """Each of `length` outputs reads all of this axis, as the channels of a dense layer do."""
        dim = self.dim(axis)
        return self.then(steps.Reduce((dim,), Reduction.WEIGHTED), self.with_length(dim, length))

    def spread(self, axes: Iterable[int]) -> Value:
        """Each cell reads all cells along these axes."""
        return self.then(steps.Reduce(tuple(self.dim(axis) for axis in axes), Reduction.STATISTIC), self.shape)

    def everywhere(self, shape: Shape) -> Value:
        """Every cell of a tensor of that shape reads all of this one."""
        return self.then(steps.Reduce(tuple(range(self.rank)), Reduction.UNSPECIFIED), shape)

    def doubted(self, axes: Iterable[int], status: Status) -> Value:
        return self.then(steps.Uncertain(tuple(self.dim(axis) for axis in axes), status), self.shape)

    def prefix(self, axis: int, reverse: bool) -> Value:
        return self.then(steps.Prefix(self.dim(axis), self.shape[axis], reverse), self.shape)

    def broadcast(self, shape: Shape) -> Value:
        if shape == self.shape:
            return self
        if common_shape([self.shape, shape]) != shape:
            raise MisfitError(f"{dims(self.shape)} does not broadcast to {dims(shape)}")
        padded = self.unsqueeze(range(len(shape) - self.rank))
        grown = tuple(dim for dim, length in enumerate(shape) if length != padded.shape[dim])
        if not grown:
            return padded
        return padded.then(steps.Broadcast(grown), shape, lambda x: np.broadcast_to(x, shape))


MISSING = Value((), doubt=Status.UNKNOWN)  # the output of a layer that does not fit, and of all that read it


def derive(
    fold: Callable[..., Any], shape: Shape, operands: Sequence[Value], sparingly: Callable[..., Repeating] | None = None
) -> Constant | None:
    """The constant that `fold` makes of these, if they are all constants. `sparingly` is as for a `Constant`."""
    constants = tuple([operand.constant for operand in operands if operand.constant is not None])
    if not constants or len(constants) < len(operands):
        return None
    return Constant(fold, prod(shape), constants[0].budget, constants, sparingly)


def rearranged(step: Step, shape: Shape, cells: Repeating) -> Repeating:
    if isinstance(step, steps.Permute):
        return cells.permute(step.sources)
    if isinstance(step, steps.Slice):
        require_room(step.size)
        return cells.take(step.axis, step.taps(np.arange(step.size))[0])
    return cells.broadcast(shape) if isinstance(step, steps.Broadcast) else cells.reshape(shape)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """NumPy's broadcasting, which its own function refuses to do for the largest shapes."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape))
            if any(one != other and 1 not in (one, other) for one, other in pairs):
                raise MisfitError(f"it combines {dims(result)} with {dims(shape)}")
            result = tuple(other if one == 1 else one for one, other in pairs)
    return result
