"""Reductions, and the normalisations built on them."""

from functools import partial

import numpy as np

from rfgraph import ops
from rfgraph.importers.onnx.node import Node, entry, foldable_entry, foldable_rule, rule
from rfgraph.ops import Results
from rfgraph.ops.cellwise import Fold
from rfgraph.ops.summaries import NORMALISES, REDUCES, STATISTICS


def _reduce(fold: Fold | None, node: Node) -> Results:
    axes = node.stated("axes") or node.ints(1) or (() if node.attr("noop_with_empty_axes", 0) else range(node[0].rank))
    return ops.reduce(node[0], axes, node.flag("keepdims", True), fold)


def _softmax_axes(node: Node, opset: int, default: int) -> range:
    """Before opset 13 it took the axis and all later ones together."""
    axis = node[0].dim(node.attr("axis", default))
    return range(axis, node[0].rank if opset < 13 else axis + 1)


def _usual_softmax_axes(node: Node) -> range:
    return _softmax_axes(node, node.opset, 1 if node.opset < 13 and node[0].rank > 1 else -1)


_FOLDS: dict[str, Fold | None] = {
    "ReduceProd": np.prod, "ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min,
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare ms/ReduceSumInteger": None,
}  # fmt: skip
for names, fold in _FOLDS.items():
    foldable_entry(names, REDUCES, partial(_reduce, fold))
entry("ms/QLinearReduceMean", REDUCES, lambda node: node[0].reduce(node.attr("axes"), node.flag("keepdims", True)))
foldable_entry(
    "ArgMax ArgMin", REDUCES, lambda node: node[0].reduce([node.attr("axis", 0)], node.flag("keepdims", True))
)
foldable_entry("Det", REDUCES, lambda node: node[0].reduce((-2, -1), keep=False))
foldable_entry("Softmax", NORMALISES, lambda node: ops.softmax(node[0], _usual_softmax_axes(node)))
foldable_entry("LogSoftmax Hardmax", NORMALISES, lambda node: ops.normalise(node[0], _usual_softmax_axes(node)))
entry("ms/QLinearSoftmax", NORMALISES, lambda node: ops.normalise(node[0], _softmax_axes(node, node.attr("opset"), -1)))
foldable_entry(
    "LpNormalization ml/Normalizer", NORMALISES, lambda node: ops.normalise(node[0], [node.attr("axis", -1)])
)
entry("InstanceNormalization", STATISTICS, lambda node: ops.instance_norm(node[0], 1, node.given(1, 2)))
entry("GroupNormalization", STATISTICS, lambda node: _group_norm(node, node.attr("num_groups"), 1))
entry("ms/GroupNorm", STATISTICS, lambda node: _group_norm(node, node.attr("groups"), node.channel_axis(last=True)))
entry("LRN", "Mixes neighbouring channels.", lambda node: ops.across_channels(node[0], node.attr("size")))


def _group_norm(node: Node, groups: int, channel_axis: int) -> Results:
    return ops.group_norm(node[0], groups if node.knows_channels else 1, channel_axis, node.given(1, 2))


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(node: Node) -> Results:
    """Reduces; global over a whole spatial axis."""
    return [ops.class_loss(node[0], node[1], node.stated("reduction") != "none"), ops.normalise(node[0], [1])]


@foldable_rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_norm(node: Node) -> Results:
    """Normalises; global over a whole spatial axis."""
    x = node[0]
    axes = range(x.dim(node.attr("axis", -1)), x.rank)
    return [ops.normalise(x, axes, node.given(1, 2)), x.reduce(axes), x.reduce(axes)]


@rule("ms/SkipLayerNormalization ms/SkipSimplifiedLayerNormalization")
def skip_layer_norm(node: Node) -> Results:
    """Adds, then normalises the last axis."""
    return ops.normalise_sum([node[0], node[1].broadcast(node[0].shape)])


@rule("MeanVarianceNormalization")
def mean_variance_norm(node: Node) -> Results:
    """Pointwise, and global through its statistics."""
    if "across_channels" in node.attributes:  # the experimental form, before opset 9
        return ops.normalise(node[0], range(1 if node.attr("across_channels") else 2, node[0].rank))
    return ops.normalise(node[0], node.attr("axes", [0, 2, 3]))


@rule("BatchNormalization")
def batch_norm(node: Node) -> Results:
    """Pointwise; in training mode also global."""
    x, training = node[0], node.flag("training_mode") or any(node.site.tensors[1:])
    if x.rank > 1 and node[1].rank == 1:
        node.require_channels(x, 1, node[1].size)
    statistics = [x.reduce(ops.batch_axes(x), keep=False) for _ in node.site.tensors[1:]]
    return [ops.batch_norm(x, training, 1, node.given(1, 2, 3, 4)), *statistics]


@foldable_rule("CumSum CumProd LogCumSumExp")
def cumulate(node: Node) -> Results:
    """Reads all earlier cells along its axis, or all later ones."""
    return ops.cumulate(node[0], node.integer(1, "axis", 0), node.flag("reverse"), node.flag("exclusive"))
