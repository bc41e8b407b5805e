"""Sizes that suit a model better than the one at hand: the nearest that it accepts, and a streaming model's chunk."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rfgraph.engine.fields import Fields
from rfgraph.errors import RFGraphError, TooSmallError
from rfgraph.graph.layers import facts_of, layers_of, rebuilt, upstream
from rfgraph.graph.text import dims, per_axis

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

_MOST_LAYERS = 5000  # in a larger model the search would take longer than the hint is worth


def accepted_sizes(graph: Graph, key: str) -> str | None:
    """For a graph that does not fit its input `key`, a phrase that names the sizes that would."""
    facts = facts_of(graph)
    if facts.unsized is None or facts.walked > _MOST_LAYERS:
        return None
    try:
        usual = facts.unsized()
        if facts_of(usual).misfits or key not in usual:
            return None
        fields = Fields.trace(layers_of(usual), key)
        shape = layers_of(graph)[key].shape or ()
        asked = [shape[axis] for axis in fields.axes] if len(shape) == len(fields.root.shape or ()) else []
        if not asked or fields.root.with_lengths(fields.axes, asked)[1:] != shape[1:]:
            return None
        return _nearest(usual, fields, asked, isinstance(facts.misfits[0][1], TooSmallError))
    except RFGraphError:
        return None


def _nearest(usual: Graph, fields: Fields, asked: list[int], is_too_small: bool) -> str:
    own = [fields.length(axis) for axis in fields.axes]
    multiple = [fields.multiple(axis) for axis in fields.axes]

    def accepts(lengths: Sequence[int]) -> bool:
        return min(lengths) > 0 and not facts_of(_at(usual, fields, lengths)).misfits

    if is_too_small:
        least = _least(lambda bound: accepts([max(length, bound) for length in asked]), min(asked), max(own))
        if accepts(raised := [max(length, least) for length in asked]):
            return f"the nearest size that it accepts is {dims(raised)}"
    below = [length - (length - was) % step for length, was, step in zip(asked, own, multiple)]
    above = [length + (was - length) % step for length, was, step in zip(asked, own, multiple)]
    near = [dims(lengths) for lengths in (below, above) if accepts(lengths)]
    if not near:
        return f"it accepts {dims(own)}"
    return f"it accepts {' and '.join(near)}, and sizes in steps of {per_axis(multiple)} from there"


def chunk_length(graph: Graph, fields: Fields) -> int:
    """For a model with one axis that gives one answer a call: the input that just fills its coarsest map's one cell.

    With frames of 256 every 128 samples, and two strides of 2 after them, that is four frames: 640 samples.
    """
    (axis,) = fields.axes
    placings = {key: fields.course(key, axis).placing for key in fields.layers if key in fields}
    pitches = {key: placing.pitch for key, placing in placings.items() if placing is not None}
    coarsest = max(pitches, key=pitches.__getitem__)
    strided = [key for key in upstream(fields.layers, [coarsest]) if pitches.get(key, 0) > 1]

    def cells(length: int, key: str) -> int:
        layer, placing = layers_of(_at(graph, fields, [length])).get(key), placings[key]
        return layer.shape[placing.dim] if layer and layer.shape and placing else 0

    second_cell = _least(
        lambda length: cells(length, coarsest) > 1, 1, fields.length(axis) + 2 * int(pitches[coarsest])
    )
    if not strided or second_cell < 2:
        return fields.length(axis)
    frames = cells(second_cell - 1, strided[0])
    length = _least(lambda length: cells(length, strided[0]) >= frames, 1, second_cell - 1)
    return length if not facts_of(_at(graph, fields, [length])).misfits else fields.length(axis)


def _at(graph: Graph, fields: Fields, lengths: Sequence[int]) -> Graph:
    return rebuilt(graph, {fields.root.key: fields.root.with_lengths(fields.axes, lengths)})


def _least(holds: Callable[[int], bool], low: int, high: int) -> int:
    return low + bisect_left(range(low, high), True, key=holds)
