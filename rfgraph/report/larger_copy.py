"""On a tiny input the pattern may not show, so trace a larger copy of the model.

Example: at 32x32 a network's last map is 1x1, and a reshape leaves no sign of where its rows and columns went.
At 128x128 it does. A resampling that depends on the size of a small map is the other case.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING

from rfgraph.engine.fields import Fields
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, layers_of, rebuilt
from rfgraph.graph.steps import Resample, Shape, Status

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

_ATTEMPTS = 2  # a small map can hide some strides; once they show, the copy may need another size


def on_a_larger_copy(graph: Graph, found: dict[str, Fields]) -> dict[str, Fields]:
    """By input, the fields to report. They stay as found if the input is large enough, or no copy is like the model."""
    if not any(map(_is_too_small, found.values())):
        return found
    layers, traced = next(iter(found.values())).layers, found
    try:
        for _ in range(_ATTEMPTS):
            multiples = _multiples(traced)
            copy = layers_of(rebuilt(graph, _larger_shapes(found, multiples)))
            if not all(key in copy and _stands_for(layer, copy[key]) for key, layer in layers.items()):
                return found
            larger = {key: layer for key, layer in copy.items() if key in layers}
            for key, layer in layers.items():
                for own, other in zip(layer.resamplings, larger[key].resamplings):
                    other.size_bound |= own.spacing != other.spacing
            traced = {key: Fields.trace(larger, key, fields.axes) for key, fields in found.items()}
            if _multiples(traced) == multiples:
                break
    except RFGraphError:  # the model is tied to its size
        return found
    return traced


def _is_too_small(fields: Fields) -> bool:
    if fields.guessed_axes:
        return True
    return fields.depends_on_size and any(each.status is Status.BOUND for _, each in fields.figures(fields.layers))


def _multiples(found: Mapping[str, Fields]) -> dict[str, list[int]]:
    return {key: [fields.multiple(axis) for axis in fields.axes] for key, fields in found.items()}


def _larger_shapes(found: Mapping[str, Fields], multiples: Mapping[str, list[int]]) -> dict[str, Shape]:
    """Inputs of one size, such as the two frames of a flow model, have to stay so."""
    by_shape: dict[Shape | None, Shape] = {}
    for key, fields in found.items():
        lengths = [_larger_length(fields, axis, multiple) for axis, multiple in zip(fields.axes, multiples[key])]
        wanted = fields.root.with_lengths(fields.axes, lengths)
        by_shape[fields.root.shape] = max(wanted, by_shape.get(fields.root.shape, wanted))
    return {key: by_shape[fields.root.shape] for key, fields in found.items()}


def _larger_length(fields: Fields, axis: int, multiple: int) -> int:
    """Growing by a multiple of every stride leaves each rounding, and so each SAME padding, as it was."""
    length, wanted = fields.length(axis), 4 * fields.widest_field(axis) + 4 * multiple
    if axis in fields.guessed_axes and length % multiple == 0:
        multiple = length  # a window that covers its map hides its stride, and the length is a multiple of it
    return length + multiple * max(2, ceil((wanted - length) / multiple))


def _stands_for(layer: Layer, larger: Layer) -> bool:
    """Not so if it is another layer at the larger size, or resizes to a size that the file fixes."""
    has_same_sources = [link.source for link in layer.links] == [link.source for link in larger.links]
    if not has_same_sources or layer.status != larger.status:
        return False
    if (layer.resamplings or larger.resamplings) and layer.shape == larger.shape:
        return False
    return not any(map(_shrinks_more_steeply, layer.resamplings, larger.resamplings))


def _shrinks_more_steeply(own: Resample, larger: Resample) -> bool:
    """The small map then has the wider field."""
    return own.spacing > 1 and own.spacing > larger.spacing
