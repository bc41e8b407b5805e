"""Which dimensions of a tensor are only ever read whole, so that their cells need not be told apart."""

from collections.abc import Mapping

from rfgraph import limits
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Reduce


def mixed_dims(layers: Mapping[str, Layer]) -> dict[str, set[int]]:
    """By key. Pointwise layers, and concatenations along such a dimension, may come between."""
    mixed = {key: set(range(limits.RANK)) for key in layers}
    for layer in reversed(list(layers.values())):
        for source, steps, _ in layer.links:
            if steps:
                mixed[source] &= set(steps[0].axes if type(steps[0]) is Reduce else ())
            elif layer.concat:
                mixed[source] &= mixed[layer.key] & {layer.concat.axis}
            else:
                mixed[source] &= mixed[layer.key] if len(layer.links) == 1 else set()
    return mixed
