"""Operators whose positions or sizes come from the data."""

import numpy as np

from rfgraph.graph.outputs import Output, data_driven
from rfgraph.graph.steps import Status
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops.builder import Results


@rule("NonMaxSuppression ImageDecoder StringNormalizer StringSplit TfIdfVectorizer Unique")
@rule("Unique", MICROSOFT)
def sized_by_data(node: Node) -> Results:
    """Dynamic, and so is its size."""
    return [data_driven(node.inputs) for _ in node.site.tensors]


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


@rule("TopK")
def top_k(node: Node) -> Results:
    """Mixes its axis; dynamic if that is spatial."""
    axis = node.attr("axis", -1)
    return [node[0].doubted([axis], Status.DYNAMIC).mix(axis, node.ints(1, "k")[0]) for _ in range(2)]


@rule("RoiAlign")
def roi_align(node: Node) -> Results:
    """Dynamic."""
    size = node.attr("output_height", 1), node.attr("output_width", 1)
    return data_driven(node.inputs, (node[1].shape[0], node[0].shape[1], *size))


@rule("MaxRoiPool")
def roi_pool(node: Node) -> Results:
    """Dynamic."""
    return data_driven(node.inputs, (node[1].shape[0], node[0].shape[1], *node.attr("pooled_shape")))


@rule("CropAndResize", MICROSOFT)
def crop_and_resize(node: Node) -> Results:
    """Dynamic."""
    return data_driven(node.inputs, (node[1].shape[0], node[0].shape[1], *node.ints(3)))


@rule("DeformConv")
def deformable_convolution(node: Node) -> Results:
    """Dynamic."""
    output = data_driven(node.inputs, (node[0].shape[0], node[1].shape[0], *node[2].shape[2:]))
    output.kind = "Conv"
    return output


@rule("TensorScatter")
def cache_update(node: Node) -> Results:
    """Dynamic."""
    return data_driven(node.inputs, node[0].shape)


@rule("ReverseSequence", complete=True)
def reverse_sequence(node: Node) -> Results:
    """Mirrors its axis; dynamic if the lengths vary or come from the data."""
    x = node[0]
    axis = x.dim(node.attr("time_axis", 0))
    if node[1].constant is not None and set(node.ints(1)) == {x.shape[axis]}:
        return x.slice(axis, range(x.shape[axis])[::-1])
    status = Status.DYNAMIC if node[1].constant is None else Status.BOUND
    return Output(x.shape, [x.doubted([axis], status).spread([axis]), node[1].everywhere(x.shape)])


@rule("Multinomial")
def multinomial(node: Node) -> Results:
    """Mixes its last axis."""
    return node[0].mix(1, node.attr("sample_size", 1))
