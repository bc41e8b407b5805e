"""Operators that read or write cells at listed positions, and those whose positions or sizes come from the data."""

import numpy as np

from rfgraph import ops
from rfgraph.importers.onnx.node import Node, entry, foldable_entry, foldable_rule, rule
from rfgraph.importers.onnx.ops.windows import FILTERS
from rfgraph.ops import Results
from rfgraph.ops.summaries import DYNAMIC, DYNAMIC_SIZE, PICKS, WRITES


def _replaces(node: Node) -> bool:
    return node.stated("reduction") in (None, "none")


def _regions(node: Node, size: list[int]) -> Results:
    return ops.data_driven(node.inputs, (node[1].shape[0], node[0].shape[1], *size))


entry("Gather", PICKS, lambda node: ops.gather(node[0], node[1], node.attr("axis", 0)))
entry("GatherElements", PICKS, lambda node: ops.gather_elements(node[0], node[1], node.attr("axis", 0)))
entry("GatherND ms/GatherND", PICKS, lambda node: ops.gather_nd(node[0], node[1], node.attr("batch_dims", 0)))
foldable_entry(
    "ScatterND", WRITES, lambda node: ops.scatter_nd(node[0], node[1], node[2], _replaces(node)), complete=True
)
foldable_entry(
    "Scatter ScatterElements",
    WRITES,
    lambda node: ops.scatter_elements(node[0], node[1], node[2], node.attr("axis", 0), _replaces(node)),
    complete=True,
)
entry("RoiAlign", DYNAMIC, lambda node: _regions(node, [node.attr("output_height", 1), node.attr("output_width", 1)]))
entry("MaxRoiPool", DYNAMIC, lambda node: _regions(node, node.attr("pooled_shape")))
entry("ms/CropAndResize", DYNAMIC, lambda node: _regions(node, node.ints(3)))
entry("TensorScatter", DYNAMIC, lambda node: ops.data_driven(node.inputs, node[0].shape))
entry("Multinomial", "Mixes its last axis.", lambda node: ops.noisy(node[0].mix(1, node.attr("sample_size", 1))))
entry(
    "NonMaxSuppression ImageDecoder StringNormalizer StringSplit TfIdfVectorizer Unique ms/Unique",
    DYNAMIC_SIZE,
    lambda node: node.for_each_output(ops.data_driven(node.inputs)),
)


@rule("NonZero")
def nonzero(node: Node) -> Results:
    """Dynamic, and so is its size."""
    return node.constant(np.array(np.nonzero(np.atleast_1d(node[0].array())), np.int64)[: node[0].rank])


@rule("Compress")
def compress(node: Node) -> Results:
    """Picks fixed positions; dynamic if the condition comes from the data."""
    x = node[0] if "axis" in node.attributes else node[0].reshape([-1])
    axis = x.dim(node.attr("axis", 0))
    return x.take(axis, node[1].array()[: x.shape[axis]].nonzero()[0])


@foldable_rule("TopK")
def top_k(node: Node) -> Results:
    """Mixes its axis; dynamic if that is spatial."""
    return [ops.top_k(node[0], node.attr("axis", -1), node.integer(1, "k")) for _ in range(2)]


@foldable_rule("ReverseSequence", complete=True)
def reverse_sequence(node: Node) -> Results:
    """Mirrors its axis; dynamic if the lengths vary or come from the data."""
    return ops.reverse_sequence(node[0], node[1], node.attr("time_axis", 0))


@foldable_rule("GridSample ms/GridSample")
def grid_sample(node: Node) -> Results:
    """Resamples on a fixed grid; dynamic if the grid comes from the data."""
    outside, aligned = node.attr("padding_mode", "zeros"), node.flag("align_corners")
    return ops.grid_sample(node[0], node[1], ops.GridSampling(node.choice("mode", FILTERS, "linear"), outside, aligned))
