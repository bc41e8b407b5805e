"""Keeps the figures of a tiny input those of a large one, where only a larger map shows the pattern."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING

from rfgraph.engine.fields import Fields
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, layers_of, rebuilt
from rfgraph.graph.steps import Shape
from rfgraph.report.rows import make_rows

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph


def at_ample_size(graph: Graph, found: dict[str, Fields]) -> dict[str, Fields]:
    """Trace a larger copy of the model where this input is too small to show the pattern.

    That is where a reshape meets a map of one cell, or where a resampling depends on the size of a small map.
    """
    if not any(map(_is_cramped, found.values())):
        return found
    layers, ample = layers_of(graph), found
    try:
        # A small map can hide some strides. Once they show, the copy may need another size.
        for _ in range(2):
            multiples = {key: [fields.multiple(axis) for axis in fields.axes] for key, fields in ample.items()}
            shapes = {key: _ample_shape(fields, multiples[key]) for key, fields in found.items()}
            # Inputs of one size, such as the two frames of a flow model, have to stay so.
            shapes = {
                key: max(shapes[other] for other in found if layers[other].shape == layers[key].shape) for key in found
            }
            larger = layers_of(rebuilt(graph, shapes))
            if not all(key in larger and _has_grown(layer, larger[key]) for key, layer in layers.items()):
                return found
            for key, layer in layers.items():
                for own, other in zip(layer.resamplings, larger[key].resamplings):
                    # Shrinking more steeply, the small map has the wider field.
                    if own.spacing > 1 and own.spacing > other.spacing:
                        return found
                    other.size_bound |= own.spacing != other.spacing
            ample = {key: Fields.trace(larger, key, fields.axes) for key, fields in found.items()}
            if all(multiples[key] == [fields.multiple(axis) for axis in fields.axes] for key, fields in ample.items()):
                break
    except RFGraphError:  # the model is tied to its size
        return found
    return ample


def _is_cramped(fields: Fields) -> bool:
    if fields.separate.guessed.intersection(fields.axes):
        return True
    return fields.separate.drifted and any(
        row.status == "bound" for row in make_rows(fields, dict(fields.layers), "").values()
    )


def _ample_shape(fields: Fields, multiples: list[int]) -> Shape:
    shape, lengths = fields.root.shape or (), []
    for axis, multiple in zip(fields.axes, multiples):
        reaches = [reach for state in fields.separate.states.values() if (reach := state.trails[axis].reach)]
        # Growing by a multiple of every stride leaves each rounding, and so each SAME padding, as it was.
        wanted = 4 * max(reach.width for reach in reaches) + 4 * multiple
        if axis in fields.separate.guessed and shape[axis] % multiple == 0:
            multiple = shape[axis]  # a window that covers its map hides its stride, and the length is a multiple of it
        lengths.append(shape[axis] + multiple * max(2, ceil((wanted - shape[axis]) / multiple)))
    return fields.root.with_lengths(fields.axes, lengths)


def _has_grown(layer: Layer, larger: Layer) -> bool:
    """Not so if the layer is another one at the larger size, or resizes to a size that the file fixes."""
    resizes = layer.resamplings or larger.resamplings
    alike = [link.source for link in layer.links] == [link.source for link in larger.links]
    return alike and layer.status == larger.status and not (resizes and layer.shape == larger.shape)
