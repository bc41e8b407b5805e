"""What an importer's rule returns when one recorded chain of steps is not enough."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rfgraph.errors import MisfitError
from rfgraph.graph.constant import Constant
from rfgraph.graph.layers import Concat, Geometry
from rfgraph.graph.repeating import cell_by_cell, concatenated
from rfgraph.graph.steps import Shape, Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import Origin, Value, common_shape, derive


class Role(Enum):
    """The arithmetic that a layer does, as far as it matters for finding masks."""

    CELLWISE = auto()  # any other function of each cell
    COPY = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    AND = auto()
    OR = auto()
    SELECT = auto()  # of a condition, the value if it holds, and the value if not
    SOFTMAX = auto()
    PRODUCT = auto()  # a sum of products, such as a matrix product
    SUM = auto()
    ATTENTION = auto()  # of queries and keys, each lined up with the scores, then the values and any masks


class Formula(NamedTuple):
    """How a layer's values follow from those of its operands. `fold` computes them cell by cell, if it can be done."""

    role: Role
    operands: Sequence[Value] = ()
    fold: Callable[..., Any] | None = None


class Arithmetic(Origin):
    """The origin of a constant that was computed cell by cell, with the role of that computation."""

    role = Role.CELLWISE


@dataclass(slots=True, eq=False, repr=False)
class Output:
    """The union of `parts`, or their concatenation."""

    shape: Shape | None
    parts: Sequence[Value]
    kind: str = "Other"
    geometry: Geometry | None = None
    concat: Concat | None = None
    status: Status = Status.EXACT
    constant: Constant | None = None  # its values, if it depends on no input
    origin: Origin | None = None  # and how it was made then
    constants: Sequence[Value] = ()  # as in `Layer`; parts that depend on no input are added to them
    unproved: str | None = None  # as in `Layer`
    rounding: str = "down"  # as in `Layer`
    formula: Formula | None = None

    def also_reading(self, operands: Iterable[Value]) -> Output:
        """The same, but every cell also reads all of these."""
        assert self.shape is not None
        return replace(self, parts=[*self.parts, *(operand.everywhere(self.shape) for operand in operands)])


Result = Value | Output


def combine(operands: Sequence[Value], fold: Callable[..., Any] | None = None, role: Role = Role.CELLWISE) -> Output:
    """An elementwise operation, with broadcasting."""
    shape = common_shape([operand.shape for operand in operands])
    parts = [operand.broadcast(shape) for operand in operands if operand.key is not None]
    if not parts:
        constant = None if fold is None else derive(fold, shape, operands, partial(cell_by_cell, fold))
        origin = Arithmetic(tuple(operands))
        origin.role = role
        return Output(shape, (), constant=constant, origin=origin)
    constants = [operand for operand in operands if operand.key is None]
    return Output(shape, parts, constants=constants, formula=Formula(role, operands, fold))


def concatenate(pieces: Sequence[Value], axis: int) -> Result:
    filled = [piece for piece in pieces if 0 not in piece.shape]
    if not filled and len({piece.rank for piece in pieces}) == 1:
        empty = pieces[0].with_length(pieces[0].dim(axis), sum(piece.shape[axis] for piece in pieces))
        return pieces[0].reshape(empty)
    pieces = filled or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    first = pieces[0]
    dim = first.dim(axis)
    sizes = tuple([piece.shape[piece.dim(dim)] for piece in pieces])
    shape = first.with_length(dim, sum(sizes))
    for piece in pieces:
        if piece.with_length(dim, shape[dim]) != shape:
            raise MisfitError(f"it joins {dims(first.shape)} and {dims(piece.shape)} along axis {dim}")
    if all(piece.key is None for piece in pieces):
        constant = derive(lambda *arrays: np.concatenate(arrays, dim), shape, pieces, partial(concatenated, dim))
        return Value(shape, constant=constant, origin=Origin(tuple(pieces), joined_along=dim))
    return Output(shape, pieces, concat=Concat(dim, sizes))


def data_driven(operands: Iterable[Value | None], shape: Shape | None = None) -> Output:
    """Positions, and without `shape` the size too, come from the data."""
    return Output(shape, [operand for operand in operands if operand is not None], status=Status.DYNAMIC)
