"""Reads scores off a graph, going back through the layers that only do arithmetic or move cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from rfgraph.graph import steps
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Formula, Role
from rfgraph.graph.steps import Shape, Step
from rfgraph.graph.value import Value
from rfgraph.ops.masks.cells import cells_of, only_moves, zero_where
from rfgraph.ops.masks.scores import Scores, cellwise, softmax

_DEEPEST = 32  # layers looked into, going back
_MOST_TERMS = 64
ANY_ARITHMETIC = Formula(Role.CELLWISE)


class Sum(NamedTuple):
    """A link that sums over one dimension, and otherwise only moves cells."""

    operand: Value
    step: steps.Reduce
    after: tuple[Step, ...]

    @classmethod
    def of(cls, linked: Value) -> Sum | None:
        for at, step in reversed(list(enumerate(linked.steps))):
            if isinstance(step, steps.Reduce) and len(step.axes) == 1 and len(step.takes) == len(step.gives):
                return cls(Value(step.takes, linked.key, linked.steps[:at]), step, linked.steps[at + 1 :])
            if not isinstance(step, steps.Permute | steps.Broadcast):
                break
        return None

    @property
    def axis(self) -> int:
        return self.step.axes[0]

    @property
    def order(self) -> list[int | None]:
        """For each dimension of the result, the operand's own; None where it has none."""
        order = [None if dim == self.axis else dim for dim in range(self.operand.rank)]
        for step in self.after:
            if isinstance(step, steps.Permute):
                order = [None if source is None else order[source] for source in step.sources]
        return order

    def over(self, operand: Value) -> Value:
        """The same sum, of another operand."""
        chain = self.step, *self.after
        return Value(chain[-1].gives, operand.key, (*operand.steps, *chain))


def linked(layer: Layer) -> list[Value]:
    return [Value(layer.shape or (), link.source, link.steps) for link in layer.links]


def undoubted(value: Value) -> Value:
    return Value(value.shape, value.key, tuple(step for step in value.steps if not isinstance(step, steps.Uncertain)))


class Flow:
    def __init__(self, layers: Mapping[str, Layer], formulas: Mapping[str, Formula]) -> None:
        self._layers, self._formulas = layers, formulas
        self._found: dict[str, Scores] = {}
        self.unnormalised: set[str] = set()  # layers with a cell for each pair of a query and a key
        self.normalised: set[str] = set()  # and those that come after a softmax

    def __contains__(self, key: str | None) -> bool:
        return key in self.unnormalised or key in self.normalised

    def role(self, key: str | None) -> Role:
        return self._formulas.get(key or "", ANY_ARITHMETIC).role

    def forget(self) -> None:
        self._found.clear()

    def scores(self, value: Value, depth: int = _DEEPEST) -> Scores:
        if value.key is None or not all(map(only_moves, value.steps)):
            return Scores.of(value)
        if value.key not in self._found:
            self._found[value.key] = self._of_layer(self._layers[value.key], depth - 1)
        return self._found[value.key].followed(value.steps, value.shape)

    def passes_on(self, layer: Layer) -> bool:
        """Whether it is the kind of layer that can lie between scores and their weighted sum."""
        if layer.status or layer.concat or layer.shape is None or layer.kind not in ("Other", "Merge"):
            return False
        formula = self._formulas.get(layer.key, ANY_ARITHMETIC)
        if formula.role in (Role.SOFTMAX, Role.PRODUCT, Role.ATTENTION):
            return layer.key in self
        if formula.operands:
            return len(layer.links) == sum(operand.key is not None for operand in formula.operands)
        if len(layer.links) != 1:
            return False
        summed = Sum.of(linked(layer)[0])
        return all(map(only_moves, layer.links[0].steps)) if summed is None else layer.key in self

    def _of_layer(self, layer: Layer, depth: int) -> Scores:
        unopened = Scores.of(Value(layer.shape or (), layer.key))
        if depth <= 0 or not self.passes_on(layer):
            return unopened
        formula, parts = self._formulas.get(layer.key, ANY_ARITHMETIC), linked(layer)
        summed, constants = Sum.of(parts[-1]), layer.constants
        if formula.role is Role.PRODUCT:
            scores = cellwise(ANY_ARITHMETIC, [Scores.of(part) for part in parts], unopened.shape)
        elif formula.role is Role.SOFTMAX:
            if summed is None:  # over several dimensions
                return unopened
            scores = softmax(self.scores(summed.operand, depth), summed.axis)
        elif formula.operands:
            scores, constants = self._renormalised(formula, depth) or self._combined(formula, parts, depth), ()
        elif summed is not None:
            scores = self._summed(summed, unopened.shape, depth)
        elif parts[0].steps:
            scores = self.scores(parts[0], depth)
        else:
            scores = cellwise(ANY_ARITHMETIC, [self.scores(parts[0], depth)], unopened.shape)
        if len(scores.terms) > _MOST_TERMS:
            return unopened
        return replace(
            scores,
            constants=(*scores.constants, *constants),
            settings=(*scores.settings, *layer.settings),
            unproved=scores.unproved or layer.unproved,
        )

    def _combined(self, formula: Formula, parts: list[Value], depth: int) -> Scores:
        condition = formula.operands[0]
        if formula.role is Role.SELECT and condition.key is None and cells_of(condition).known.any():
            parts = [undoubted(part) for part in parts]  # the terms will say which cells read which operand
        data = iter(parts)
        operands = [self.scores(each if each.key is None else next(data), depth) for each in formula.operands]
        return cellwise(formula, operands, parts[0].shape)

    def _summed(self, summed: Sum, shape: Shape, depth: int) -> Scores:
        """Scores that are a sum over features, as in attention by distance."""
        scores = self.scores(summed.operand, depth).across(summed.axis)
        if any(constant.size > 1 for constant in scores.constants):
            scores = replace(scores, constants=(), unproved="has scores that are a sum over constants")
        terms = tuple(term._replace(value=summed._replace(after=()).over(term.value)) for term in scores.terms)
        return replace(scores, shape=summed.step.gives, terms=terms).followed(summed.after, shape)

    def _renormalised(self, formula: Formula, depth: int) -> Scores | None:
        """In weights / sum(weights) a softmax's own sum cancels, and with it the keys that were zeroed since."""
        if formula.role is not Role.DIVIDE:
            return None
        weights, total = formula.operands
        if weights.steps or total.steps or total.key is None or self.role(total.key) is not Role.SUM:
            return None
        summed = Sum.of(linked(self._layers[total.key])[0])
        if summed is None or summed.operand.key != weights.key or summed.operand.steps or summed.after:
            return None
        scores = self.scores(weights, depth)
        if scores.undivided is None or scores.undivided.axis != summed.axis:
            return None
        zero = scores.cells.zero
        kept = scores.undivided.scores.narrowed(~zero).across(summed.axis)
        return replace(kept, cells=zero_where(zero))
