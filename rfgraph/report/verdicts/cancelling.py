"""Where constants that differ from place to place are no proof of a seam.

A rotary embedding turns each query and each key by an angle that grows with its position. Their product depends only on
the difference of the angles, so the positions cancel, up to rounding.
"""

from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Reduce
from rfgraph.report.verdicts.copies import Copy


def may_cancel(copy: Copy, layers: list[Layer]) -> bool:
    """Whether these layers lie side by side, and reach the outputs only through products of data with data."""
    keys = {layer.key for layer in layers}
    if len(keys) < 2:
        return False
    shown = set(copy.outputs)
    for layer in reversed(copy.used.values()):
        if layer.key in shown and not _multiplies_data(layer):
            shown.update(link.source for link in layer.links)
    first = min(layers, key=lambda layer: layer.order)
    return shown.isdisjoint(keys) and any(first.key not in upstream(copy.used, [key]) for key in keys)


def _multiplies_data(layer: Layer) -> bool:
    summed = {link.source for link in layer.links if any(isinstance(step, Reduce) for step in link.steps)}
    return len(summed) > 1
