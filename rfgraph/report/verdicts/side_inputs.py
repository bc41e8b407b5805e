"""Inputs that are no signals, such as a speaker's embedding or a valid length, and all that is made of them alone.

Each piece gets the same, so to the proof they are constants. Repeated along the axis they are harmless, but not so in
`arange(length) < valid` or `embedding / length`.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rfgraph.graph.constant import Budget, Constant
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import Reduce, Reduction, Shape, Status, Step
from rfgraph.graph.value import Origin, Value


def as_constants(layers: Mapping[str, Layer]) -> dict[str, Value]:
    """By key. `layers` are in order, and include all that they read."""
    values: dict[str, Value] = {}
    for key, layer in layers.items():
        values[key] = _result_of(layer, values) if layer.links else _any_values(layer.shape or ())
    return values


def read_by(link: Link, values: Mapping[str, Value]) -> Value:
    value = values[link.source]
    for step in link.steps:
        value = _after(step, value)
    return value


def following_the_size(layers: Mapping[str, Layer], at_another_size: Mapping[str, Layer]) -> set[str]:
    """Those of these layers that have another shape there, or read one that has."""
    found = set()
    for key, layer in layers.items():
        twin = at_another_size.get(key)
        if twin is None or twin.shape != layer.shape or any(link.source in found for link in layer.links):
            found.add(key)
    return found


def _any_values(shape: Shape) -> Value:
    """A caller may give any, so no two cells are taken to be equal."""
    value = Value(shape)
    value.constant = Constant(lambda: np.arange(value.size).reshape(shape), value.size, Budget())
    return value


def _after(step: Step, value: Value) -> Value:
    return Value(step.gives, made=value.made, origin=Origin((value,), step))


def _result_of(layer: Layer, values: Mapping[str, Value]) -> Value:
    parts = [read_by(link, values) for link in layer.links]
    made = max(each.made for each in (*parts, *layer.constants, *layer.settings))
    if layer.shape is None or layer.status is not Status.EXACT or layer.unproved or layer.settings:
        return Value(layer.shape or (), made=made)  # nothing is known of which cells are equal
    if layer.concat is not None:
        return Value(layer.shape, made=made, origin=_joined(layer, parts))
    operands = (*parts, *layer.constants, *_unread_weights(layer))
    fit = all(each.rank <= len(layer.shape) for each in operands)
    return Value(layer.shape, made=made, origin=Origin(operands) if fit else None)


def _joined(layer: Layer, parts: list[Value]) -> Origin | None:
    assert layer.concat is not None
    places, constants = range(len(layer.concat.sizes)), iter(layer.constants)
    if len(parts) + len(layer.constants) != len(places):
        return None
    linked = {link.piece: part for link, part in zip(layer.links, parts)}
    pieces = tuple(linked[at] if at in linked else next(constants) for at in places)
    return Origin(pieces, joined_along=layer.concat.axis)


def _unread_weights(layer: Layer) -> list[Value]:
    """Each channel of a convolution or a dense layer has weights of its own, which the layer does not hold."""
    found = []
    if len(layer.links) == 1:
        for link in layer.links:
            for at, step in enumerate(link.steps):
                if isinstance(step, Reduce) and step.kind is Reduction.WEIGHTED:
                    weights = Value(tuple(size if dim in step.axes else 1 for dim, size in enumerate(step.gives)))
                    weights = weights.broadcast(step.gives)
                    for later in link.steps[at + 1 :]:
                        weights = _after(later, weights)
                    found.append(weights)
    return found
