"""Reductions, and the normalisations built on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rfgraph.errors import MisfitError
from rfgraph.graph.outputs import Output, combine, normalised
from rfgraph.graph.text import dims
from rfgraph.graph.value import derive
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops.builder import Results
from rfgraph.ops.windows import across_channels

_FOLDS: dict[str, Callable[..., Any]] = {
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
}


@rule("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")
@rule("QLinearReduceMean ReduceSumInteger", MICROSOFT)
def reduce(node: Node) -> Results:
    """Reduces; global over a whole spatial axis."""
    x, keep = node[0], bool(node.attr("keepdims", 1))
    axes = node.attr("axes", None) or (node.ints(1) if node.site.op != "QLinearReduceMean" else [])
    axes = tuple(axes or (() if node.attr("noop_with_empty_axes", 0) else range(x.rank)))
    reduced, fold = x.reduce(axes, keep), _FOLDS.get(node.site.op)
    if fold is not None and x.key is None:
        reduced.constant = derive(lambda array: fold(array, axes, keepdims=keep), reduced.shape, [x])
    return reduced


@rule("ArgMax ArgMin")
def arg_extreme(node: Node) -> Results:
    """Reduces; global over a whole spatial axis."""
    return node[0].reduce([node.attr("axis", 0)], bool(node.attr("keepdims", 1)))


@rule("Det")
def determinant(node: Node) -> Results:
    """Reduces; global over a whole spatial axis."""
    return node[0].reduce((-2, -1), keep=False)


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(node: Node) -> Results:
    """Reduces; global over a whole spatial axis."""
    parts = [node[0].reduce([1], keep=False), node[1]]
    each = combine(parts if node.attr("reduction", "mean") == "none" else [part.everywhere(()) for part in parts])
    return [each, normalised(node[0], [1])]


@rule("Softmax LogSoftmax Hardmax")
@rule("QLinearSoftmax", MICROSOFT)
def softmax(node: Node) -> Results:
    """Normalises; global over a whole spatial axis."""
    x = node[0]
    if node.attr("opset", node.opset) < 13:
        axes = list(range(x.dim(node.attr("axis", 1 if x.rank > 1 else 0)), x.rank))
    else:
        axes = [x.dim(node.attr("axis", -1))]
    return normalised(x, axes)


@rule("LpNormalization")
@rule("Normalizer", "ai.onnx.ml")
def lp_norm(node: Node) -> Results:
    """Normalises; global over a whole spatial axis."""
    return normalised(node[0], [node.attr("axis", -1)])


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_norm(node: Node) -> Results:
    """Normalises; global over a whole spatial axis."""
    x = node[0]
    axes = range(x.dim(node.attr("axis", -1)), x.rank)
    return [combine([x, x.spread(axes), *node.site.operands[1:]]), x.reduce(axes), x.reduce(axes)]


@rule("SkipLayerNormalization SkipSimplifiedLayerNormalization", MICROSOFT)
def skip_layer_norm(node: Node) -> Results:
    """Adds, then normalises the last axis."""
    summands = [node[0], node[1].broadcast(node[0].shape)]
    statistics = [combine([each.reduce([-1]) for each in summands]) for _ in range(2)]
    return [combine([each.spread([-1]) for each in summands]), *statistics, combine(summands)]


@rule("InstanceNormalization")
def instance_norm(node: Node) -> Results:
    """Pointwise, and global through its statistics."""
    return normalised(node[0], range(2, node[0].rank))


@rule("MeanVarianceNormalization")
def mean_variance_norm(node: Node) -> Results:
    """Pointwise, and global through its statistics."""
    if "across_channels" in node.attributes:  # the experimental form, before opset 9
        return normalised(node[0], range(1 if node.attr("across_channels") else 2, node[0].rank))
    return normalised(node[0], node.attr("axes", [0, 2, 3]))


@rule("GroupNormalization")
@rule("GroupNorm", MICROSOFT)
def group_norm(node: Node) -> Results:
    """Pointwise, and global through its statistics."""
    return normalised(node[0], range(1, node[0].rank))


@rule("BatchNormalization")
def batch_norm(node: Node) -> Results:
    """Pointwise; in training mode also global."""
    x, channels = node[0], node[1].shape
    if x.rank > 1 and len(channels) == 1 and channels[0] != x.shape[1] and not node.scope.builder.assumptions:
        raise MisfitError(f"it takes {channels[0]} channels, but gets {dims(x.shape)}", channels[0])
    if not node.attr("training_mode", 0) and not any(node.site.tensors[1:]):
        return x.then(None, x.shape)
    others = [dim for dim in range(x.rank) if dim != 1]
    return [normalised(x, others), *(x.reduce(others, keep=False) for _ in range(4))]


@rule("LRN")
def local_response_norm(node: Node) -> Results:
    """Mixes neighbouring channels."""
    return across_channels(node[0], node.attr("size"))


@rule("CumSum CumProd LogCumSumExp")
def cumulate(node: Node) -> Results:
    """Reads all earlier cells along its axis, or all later ones."""
    x, reverse = node[0], bool(node.attr("reverse", 0))
    axis = x.dim((node.ints(1, "axis") or [0])[0])
    if node.attr("exclusive", 0):
        x = x.pad(axis, -1, 1) if reverse else x.pad(axis, 1, -1)
    return Output(x.shape, [x, x.prefix(axis, reverse)])
