"""What part a layer plays, told from its steps and its weights."""

from __future__ import annotations

from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Reduce, Reduction
from rfgraph.graph.value import Value
from rfgraph.report.core import Analysis, once

_LONGEST_BOX = 8  # a table of anchors has no more columns than this; a matrix of weights has


def is_attention(layer: Layer) -> bool:
    """A product of two tensors of data: queries with keys, or scores with values."""
    if layer.geometry is not None or len(layer.links) < 2 or layer.concat is not None:
        return False
    return all(any(isinstance(step, Reduce) for step in link.steps) for link in layer.links)


def may_convolve(report: Analysis, layer: Layer) -> bool:
    """A layer whose input has no known size was never worked out, but its operator or its kernel gives it away."""
    if layer.shape is not None:
        return layer.kind == "Conv"
    return layer.op in _convolving_ops(report) or any(len(each.shape) > 2 for each in _weights(layer))


def is_learned(report: Analysis, layer: Layer) -> bool:
    """Whether it is a convolution or a dense layer, as far as can be told."""
    if may_convolve(report, layer) or _weights(layer):
        return True
    return any(isinstance(step, Reduce) and step.kind is Reduction.WEIGHTED for step in layer.steps)


def _weights(layer: Layer) -> list[Value]:
    if layer.shape is not None:
        return []
    return [each for each in layer.constants if sum(length > _LONGEST_BOX for length in each.shape) > 1]


@once
def _convolving_ops(report: Analysis) -> set[str]:
    return {layer.op for layer in report.nodes.values() if layer.kind == "Conv"}
