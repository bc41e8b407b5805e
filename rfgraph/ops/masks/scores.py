"""Attention's scores and weights, written out as the tensors that flow into them.

The engine cannot follow a layer in which queries meet keys: each side is repeated along the other. It can follow
each side alone. So here a side stays a chain of steps from its own source, until a sum over the keys ends the chain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rfgraph.graph import steps
from rfgraph.graph.outputs import Formula, Role
from rfgraph.graph.patterns import pattern_along
from rfgraph.graph.repeating import Repeating
from rfgraph.graph.steps import Shape, Step
from rfgraph.graph.value import Value
from rfgraph.ops.masks import cells
from rfgraph.ops.masks.cells import UNKNOWN, Cells


class Term(NamedTuple):
    """One way from a source into the scores."""

    value: Value
    extent: Value  # only its compact shape counts: the dimensions along which the term varies
    matters: Repeating = cells.EVERYWHERE  # the cells that depend on it

    def followed(self, chain: Sequence[Step], shape: Shape) -> Term:
        """After steps that only move cells."""
        value = Value(shape, self.value.key, (*self.value.steps, *chain))
        return Term(value, cells.moved(self.extent, chain), cells.moved_cells(self.matters, chain))

    def narrowed(self, matters: Repeating) -> Term:
        return self if matters.all() else self._replace(matters=self.matters & matters)


class Undivided(NamedTuple):
    """Weights as they would be, had the softmax along `axis` not divided them by their sum."""

    scores: Scores
    axis: int


@dataclass(eq=False, repr=False)
class Scores:
    """A tensor on the way from queries and keys to their weighted sum."""

    shape: Shape
    terms: tuple[Term, ...]
    cells: Cells = UNKNOWN
    constants: tuple[Value, ...] = ()  # all that were mixed in on the way, compact
    settings: tuple[Value, ...] = ()
    unproved: str | None = None
    masked: bool = False  # some term has been taken through a mask
    pairwise: frozenset[str] = field(default_factory=frozenset)  # sources with a cell for each query and key
    undivided: Undivided | None = None

    @classmethod
    def of(cls, value: Value) -> Scores:
        """An operand that is not looked into."""
        if value.key is None:
            return cls(value.shape, (), cells.cells_of(value), (value,))
        extent = Value(value.steps[0].takes if value.steps else value.shape)
        for step in value.steps:
            extent = _extent_after(extent, step)
        return cls(value.shape, (Term(value, extent),))

    def followed(self, chain: Sequence[Step], shape: Shape) -> Scores:
        """After steps that only move cells."""
        if not chain:
            return self
        return replace(
            self,
            shape=shape,
            terms=tuple(term.followed(chain, shape) for term in self.terms),
            cells=Cells(*(cells.moved_cells(array, chain) for array in self.cells)),
            constants=tuple(cells.moved(constant, chain) for constant in self.constants),
            undivided=None,
        )

    def narrowed(self, matters: Repeating) -> Scores:
        return replace(self, terms=tuple(term.narrowed(matters) for term in self.terms))

    def across(self, axis: int) -> Scores:
        """Each cell reads its whole row of keys, as far as the terms matter there."""
        terms: list[Term] = []
        pairwise, masked = set(self.pairwise), self.masked
        for term in self.terms:
            if is_pairwise(term.extent, self.shape, axis):
                pairwise.add(term.value.key or "")
            extent = term.extent.unsqueeze(range(len(self.shape) - term.extent.rank))
            matters = term.matters.with_rank(len(self.shape)).shrunk()
            values = [term.value]
            reads_something = matters.reduced(np.any, [axis]).all()
            if matters.shape[axis] > 1 and not matters.all() and (extent.shape[axis] > 1 or not reads_something):
                values, masked = through_mask(term.value, matters, axis), True
            elif extent.shape[axis] > 1:
                values = [term.value.spread([axis])]
            terms += [Term(value, Value(extent.with_length(axis, 1))) for value in values]
        return replace(
            self, terms=tuple(terms), cells=UNKNOWN, masked=masked, pairwise=frozenset(pairwise), undivided=None
        )


def cellwise(formula: Formula, operands: Sequence[Scores], shape: Shape) -> Scores:
    known = [operand.cells for operand in operands]
    terms = {}
    for position, operand in enumerate(operands):
        for term in operand.narrowed(~cells.ignored(formula.role, known, position)).terms:
            terms[term.value.key, term.value.steps, id(term.matters)] = term
    return Scores(
        shape,
        tuple(terms.values()),
        cells.computed(formula, known),
        tuple(dict.fromkeys(constant for operand in operands for constant in operand.constants)),
        tuple(dict.fromkeys(setting for operand in operands for setting in operand.settings)),
        next((operand.unproved for operand in operands if operand.unproved), None),
        any(operand.masked for operand in operands),
        frozenset().union(*(operand.pairwise for operand in operands)),
        _with_the_sum_left_out(formula, operands, shape),
    )


def _with_the_sum_left_out(formula: Formula, operands: Sequence[Scores], shape: Shape) -> Undivided | None:
    """A softmax's sum stays a common factor of its row, while the weights are only scaled or set to zero."""
    weights = [operand for operand in operands if operand.undivided is not None]
    if len(weights) != 1 or weights[0].undivided is None:
        return None
    if formula.role is Role.SELECT:
        others = [operand for operand in operands[1:] if operand is not weights[0]]
        scales = len(others) == 1 and bool(others[0].cells.zero.all())
    else:
        scales = formula.role in (Role.MULTIPLY, Role.COPY)
    if not scales:
        return None
    undivided = weights[0].undivided
    replaced = [undivided.scores if operand is weights[0] else operand for operand in operands]
    return Undivided(cellwise(formula, replaced, shape), undivided.axis)


def with_mask(scores: Scores, mask: Scores) -> Scores:
    """Booleans, and whole numbers that are not negative, say which scores count. Other masks are added."""
    values = mask.cells.values.core
    if values.dtype.kind == "f" or (values < 0).any():
        return cellwise(Formula(Role.ADD, fold=np.add), [scores, mask], scores.shape)
    # Operators that take whole numbers block with a finite score, so a row with no open key reads them all.
    blocked = Cells(Repeating.of(np.float32(-np.inf if values.dtype == bool else -1e4)), cells.EVERYWHERE)
    return cellwise(Formula(Role.SELECT, fold=np.where), [mask, scores, Scores((), (), blocked)], scores.shape)


def softmax(scores: Scores, axis: int) -> Scores:
    weighted = cells.weighted(scores.cells, len(scores.shape), axis)
    weights = cells.zero_where(~weighted)
    narrowed = replace(scores.narrowed(weighted), cells=weights, undivided=None)
    return replace(narrowed.across(axis), cells=weights, undivided=Undivided(narrowed, axis))


def through_mask(value: Value, mask: Repeating, axis: int) -> list[Value]:
    """Each cell reads the cells of its row that are open.

    A causal mask gives two ways: the latest keys, which bound the look-ahead, and the earlier ones, which are endless.
    """
    mask = mask.shrunk()
    query = query_axis(mask.shape, axis)
    parts = [mask] if query is None else _near_and_far(mask, query, axis)
    return [value.then(steps.Masked(axis, query, part), value.shape) for part in parts]


def _near_and_far(mask: Repeating, query: int, key: int) -> list[Repeating]:
    pattern = pattern_along(mask, query, key)
    if pattern is None or pattern.endless[0] == pattern.endless[1]:
        return [mask]
    rows = np.moveaxis(mask.compact(), (query, key), (-2, -1))
    queries, keys = (np.arange(length) for length in rows.shape[-2:])
    own = len(keys) - 1 - queries[::-1] * pattern.keys // pattern.queries  # the last query goes with the last key
    ahead = (keys - own[:, None]).astype(np.int32) * (1 if pattern.endless[0] else -1)  # toward the side that ends
    # The near part starts at the query's own key, or sooner if some row ends before that.
    furthest = np.broadcast_to(ahead, rows.shape).max(-1, where=rows, initial=-len(keys) - len(queries))
    near = ahead >= furthest.min(where=rows.any(-1), initial=0)
    parts = [rows & near, rows & ~near]
    return [Repeating.of(np.moveaxis(part, (-2, -1), (query, key))) for part in parts if part.any()]


def query_axis(shape: Shape, key: int) -> int | None:
    """The last other dimension that is as long as the keys, or else the last that is long at all."""
    others = [dim for dim, length in enumerate(shape) if dim != key and length > 1]
    return max(others, key=lambda dim: (shape[dim] == shape[key], dim), default=None)


def is_pairwise(compact: Value, shape: Shape, key: int) -> bool:
    """Whether it varies with both the query and the key, in scores of this shape."""
    query = query_axis(shape, key)
    if query is None:
        return False
    from_end = query - len(shape), key - len(shape)
    return all(compact.rank >= -dim and not compact.is_even_along(dim) for dim in from_end)


def _extent_after(extent: Value, step: Step) -> Value:
    if cells.only_moves(step):
        return cells.moved(extent, [step])
    if not isinstance(step, steps.Reduce) or len(step.takes) != len(step.gives):
        return Value(step.gives)
    return extent.unsqueeze(range(len(step.takes) - extent.rank)).reduce(step.axes).varied()
