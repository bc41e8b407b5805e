"""Operators that make a tensor from attributes or from shapes alone."""

from math import ceil

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Constant
from rfgraph.graph.value import Made, Value, derive
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops.builder import Results


@rule("Constant")
def constant(node: Node) -> Results:
    """Constant."""
    store, budget = node.scope.model.store, node.scope.builder.budget
    if len(node.attributes) != 1:
        raise RFGraphError("it should have one attribute, its value")
    (name,) = node.attributes
    if name == "value":
        return store.value(node.attr(name), budget)
    if name == "sparse_value":
        return store.sparse_value(node.attr(name), budget)
    return node.constant(
        np.array(node.attr(name), np.float32 if "float" in name else np.int64 if "int" in name else object)
    )


@rule("Shape", complete=True)
def shape(node: Node) -> Results:
    """Reads only the shape."""
    return node.constant(list(node[0].shape[node.attr("start", 0) : node.attr("end", None)]))


@rule("Size", complete=True)
def size(node: Node) -> Results:
    """Reads only the shape."""
    return node.constant(node[0].size)


@rule("ConstantOfShape")
def constant_of_shape(node: Node) -> Results:
    """Constant."""
    shape, fill, store = tuple(node.ints(0)), node.attr("value", None), node.scope.model.store

    def filled() -> object:
        return np.float32(0) if fill is None else store.array(fill).reshape(())

    return Value((), constant=Constant(filled, 1, node.scope.builder.budget)).broadcast(shape)


@rule("Range")
@rule("Range", MICROSOFT)
def number_range(node: Node) -> Results:
    """Constant; dynamic if its limits come from the data."""
    start, limit, delta = ((node.numbers(position) or [1])[0] for position in range(3))
    count = max(0, ceil((limit - start) / delta))
    return Value(
        (count,), constant=derive(lambda x: (start + delta * np.arange(count)).astype(x.dtype), (count,), [node[0]])
    )


@rule("RandomNormal RandomUniform")
def noise(node: Node) -> Results:
    """Reads nothing."""
    return Value(tuple(node.attr("shape")), made=Made.OF_NOISE)


@rule("RandomNormalLike RandomUniformLike", complete=True)
def noise_like(node: Node) -> Results:
    """Reads only the shape."""
    return Value(node[0].shape, made=Made.OF_NOISE)


@rule("EyeLike", complete=True)
def identity_matrix(node: Node) -> Results:
    """Reads only the shape."""
    rows, columns = node[0].shape
    eye = Constant(lambda: np.eye(rows, columns, node.attr("k", 0)), rows * columns, node.scope.builder.budget)
    return Value((rows, columns), constant=eye)


@rule("BlackmanWindow HammingWindow HannWindow")
def window_function(node: Node) -> Results:
    """Constant."""
    return Value((node.ints(0)[0],))


@rule("MelWeightMatrix")
def mel_weights(node: Node) -> Results:
    """Constant."""
    return Value((node.ints(1)[0] // 2 + 1, node.ints(0)[0]))


@rule("DequantizePacked")
def packed_weights(node: Node) -> Results:
    """Constant; global if its bytes come from the data."""
    return node[0].everywhere(tuple(node.attr("shape")))


@rule("AffineGrid")
def affine_grid(node: Node) -> Results:
    """Every cell reads the whole matrix."""
    batch, _, *lengths = node.ints(1)
    return node[0].everywhere((batch, *lengths, len(lengths))).varied()
