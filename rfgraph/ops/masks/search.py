"""Finds attention masks in a graph, by what its layers compute.

Layer by layer, attention reads every key. A mask gives most of them no weight, which shows only when the layers from
the scores to the weighted sum are taken together. This pass links each such sum straight to the sources of its
queries, keys and values, through the mask. The scores' layers stay in the graph, but the sum no longer reads them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rfgraph.errors import LimitError
from rfgraph.graph import steps
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.layers import Layer, Link, upstream
from rfgraph.graph.outputs import Formula, Role
from rfgraph.graph.repeating import Repeating
from rfgraph.graph.steps import Reduction, Status
from rfgraph.graph.value import Value
from rfgraph.ops.attention import heads_together
from rfgraph.ops.masks import cells
from rfgraph.ops.masks.constants import beside_the_sum
from rfgraph.ops.masks.flow import ANY_ARITHMETIC, Flow, Sum, linked, undoubted
from rfgraph.ops.masks.scores import Scores, cellwise, is_pairwise, softmax, through_mask, with_mask
from rfgraph.ops.masks.signs import pairs_up


def apply_masks(layers: Mapping[str, Layer], formulas: Mapping[str, Formula]) -> dict[str, Layer]:
    """By key, the layers that read through a mask, with their new links."""
    search = _Search(layers, formulas)
    for layer in layers.values():
        if not layer.status and layer.shape is not None:
            search.visit(layer)
    return search.changed


class _Search:
    def __init__(self, layers: Mapping[str, Layer], formulas: Mapping[str, Formula]) -> None:
        self._layers, self._formulas = layers, formulas
        self._flow = Flow(layers, formulas)
        self.changed: dict[str, Layer] = {}

    def visit(self, layer: Layer) -> None:
        flow, role = self._flow, self._flow.role(layer.key)
        reads_scores = any(link.source in flow for link in layer.links)
        if role is Role.SOFTMAX:
            flow.normalised.add(layer.key)
        if reads_scores or role is Role.ATTENTION:
            try:
                changed = self._relinked(layer, role)
            except (LimitError, UnavailableError):  # a mask too large to follow
                changed = replace(layer, status=Status.BOUND)
            if changed is not None:
                self.changed[layer.key] = changed
        if role not in (Role.SOFTMAX, Role.ATTENTION) and (reads_scores or len(layer.links) > 1):
            self._note_scores(layer, role, reads_scores)

    def _note_scores(self, layer: Layer, role: Role, reads_scores: bool) -> None:
        flow = self._flow
        normalised = any(link.source in flow.normalised for link in layer.links)
        sums = reads_scores and any(isinstance(step, steps.Reduce) for link in layer.links for step in link.steps)
        if sums and (normalised or layer.key in self.changed):  # the scores end here
            if role is Role.PRODUCT:
                flow.forget()
        elif pairs_up(layer) or (reads_scores and (flow.passes_on(layer) or _is_plain_sum(layer))):
            (flow.normalised if normalised else flow.unnormalised).add(layer.key)

    def _relinked(self, layer: Layer, role: Role) -> Layer | None:
        if role is Role.ATTENTION:
            return self._attention(layer)
        if role is Role.SELECT:
            return self._choice(layer)
        sums = [summed for part in linked(layer) if (summed := Sum.of(part)) is not None]
        if role is Role.SOFTMAX and sums:
            return self._softmax(layer, sums[0])
        if _is_plain_sum(layer):
            return self._weighted_sum(layer, sums[0], None)
        if role is not Role.PRODUCT or len(sums) != len(layer.links) or len(sums) > 2:
            return None
        flow = self._flow
        sums.sort(key=lambda each: (each.operand.key not in flow.normalised, each.operand.key not in flow))
        if len(sums) == 2:
            return self._weighted_sum(layer, sums[0], sums[1])
        changed = self._weighted_sum(layer, sums[0], None)
        return changed and replace(changed, unproved="has a weight of its own for each position")

    def _choice(self, layer: Layer) -> Layer | None:
        """Masked scores have the field of the unmasked ones, if the mask leaves some window wholly open."""
        condition, if_true, _ = self._formulas[layer.key].operands
        if condition.key is not None or len(layer.links) > 1:
            return None
        known = cells.cells_of(condition)
        kept = known.zero if if_true.key is None else known.true
        if kept.rank > 2 and kept.reduced(np.all, [kept.rank - 2, kept.rank - 1]).any():
            return replace(layer, links=_links([undoubted(part) for part in linked(layer)]))
        return None

    def _softmax(self, layer: Layer, row: Sum) -> Layer | None:
        weights = self._flow.scores(Value(row.operand.shape, layer.key))
        if not weights.masked or not weights.cells.known.any():
            return None
        parts = through_mask(row.operand, ~weights.cells.known, row.axis)
        return replace(layer, links=_links([row.over(part) for part in parts]))

    def _weighted_sum(self, layer: Layer, weights: Sum, values: Sum | None) -> Layer | None:
        scores = self._flow.scores(weights.operand)
        counted = ~scores.cells.zero.with_rank(len(scores.shape))
        if values is None:  # it may be the maximum that a softmax takes off its scores
            counted = counted & cells.weighted(scores.cells, len(scores.shape), weights.axis)
        summed = scores.narrowed(counted).across(weights.axis)
        doubt = None
        if values is not None and weights.operand.key in self._flow.normalised:
            doubt = self._doubt(summed, weights.axis, values)
        if doubt is not None and doubt.whole:
            layer = replace(layer, unproved="adds a constant to its scores that cannot be read, and may be a mask")
        if values is not None and doubt is not None:
            values = values._replace(operand=values.operand.then(doubt, values.operand.shape))
        if summed.masked or (values is not None and not counted.all()):
            constants = beside_the_sum(summed, counted, weights.axis, weights.order)
            return _with_sum(layer, _parts(summed, counted, weights, values), summed, constants)
        if values is not None and doubt is not None:
            return replace(layer, links=_links([each.over(each.operand) for each in (weights, values)]))
        return None

    def _attention(self, layer: Layer) -> Layer:
        """Attention as one layer is treated as the layers that it stands for."""
        queries, keys, weighted, *masks = self._formulas[layer.key].operands
        shape, axis = queries.shape, queries.rank - 1
        scores = cellwise(ANY_ARITHMETIC, [Scores.of(queries), Scores.of(keys)], shape)
        for mask in masks:
            scores = with_mask(scores, self._flow.scores(mask if mask.key is None else mask.broadcast(shape)))
        self._flow.forget()
        summed = softmax(scores, axis)
        weights = Sum.of(Value(shape, layer.key).mix(-1, weighted.shape[-1]))
        values = Sum.of(Value(weighted.shape, weighted.key or layer.key, weighted.steps).mix(-2, shape[-2]))
        assert weights is not None
        assert values is not None
        doubt = self._doubt(summed, axis, values)
        if doubt is not None:
            layer = replace(layer, status=Status.BOUND)
            if doubt.whole:
                return layer
        counted = ~summed.cells.zero.with_rank(len(shape))
        parts, order = _parts(summed, counted, weights, values if weighted.key else None), weights.order
        if len(layer.shape or ()) < len(shape):
            parts, order = [heads_together(part) for part in parts], [0, 2, None]
        replaced = {operand.key for operand in self._formulas[layer.key].operands}
        parts += [part for part in linked(layer) if part.key not in replaced]
        return _with_sum(layer, parts, summed, beside_the_sum(summed, counted, axis, order))

    def _doubt(self, scores: Scores, axis: int, values: Sum) -> steps.Uncertain | None:
        """Set if the scores hold something that may be a mask, but whose cells are not known."""
        unread = [each for each in scores.constants if is_pairwise(each, scores.shape, axis)]
        if not all(cells.cells_of(each).known.any() for each in unread):
            # Within fixed windows it is a learned bias or a mask for the borders, and neither changes the field.
            return steps.Uncertain((values.axis,), Status.BOUND, whole=True)
        if any(self._inputs_of(key).isdisjoint(self._inputs_of(values.operand.key)) for key in scores.pairwise):
            return steps.Uncertain((values.axis,), Status.BOUND)
        return None

    def _inputs_of(self, key: str | None) -> set[str]:
        return {layer.key for layer in upstream(self._layers, [key or ""]).values() if not layer.links}


def _is_plain_sum(layer: Layer) -> bool:
    summed = Sum.of(linked(layer)[0]) if len(layer.links) == 1 else None
    return summed is not None and summed.step.kind is Reduction.POOLED and not layer.constants


def _parts(summed: Scores, counted: Repeating, weights: Sum, values: Sum | None) -> list[Value]:
    """The ways into a weighted sum. `counted` says which of the weights are not zero."""
    parts = [weights.over(term.value) for term in summed.terms]
    if values is None:
        return parts
    if counted.core.shape[weights.axis] == 1:
        return [*parts, values.over(values.operand)]
    # Line the values and the mask up with the result, and put the keys last.
    lined_up = values.operand.permute([*values.order, values.axis])
    order = [*weights.order, weights.axis]
    mask = counted.permute([None] * (lined_up.rank - len(order)) + order)
    lined_up = lined_up.broadcast((*values.over(values.operand).shape, lined_up.shape[-1]))
    rows = through_mask(lined_up, mask, lined_up.rank - 1)
    return [*parts, *(row.reduce([-1], keep=False, kind=Reduction.WEIGHTED) for row in rows)]


def _with_sum(layer: Layer, parts: Sequence[Value], summed: Scores, constants: Sequence[Value]) -> Layer:
    """The layer now answers for all that went into the scores."""
    unproved = layer.unproved or summed.unproved
    if summed.pairwise:
        unproved = "has a score for each pair of positions, which may depend on more than their distance"
    masks = [step for part in parts for step in part.steps if isinstance(step, steps.Masked)]
    if any(any(mask.margins or ()) for mask in masks):
        unproved = "has a mask whose first or last rows depart from its pattern"
    return replace(
        layer,
        links=_links([part.broadcast(layer.shape or ()) for part in parts]),
        constants=(*layer.constants, *constants),
        settings=(*layer.settings, *summed.settings),
        unproved=unproved,
    )


def _links(parts: Sequence[Value]) -> tuple[Link, ...]:
    return tuple(Link(part.key, part.steps, at) for at, part in enumerate(parts) if part.key is not None)
