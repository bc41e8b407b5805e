"""Operators that make a tensor from attributes or from shapes alone."""

from functools import partial

import numpy as np

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Constant
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node, entry, foldable_entry, rule
from rfgraph.ops import Results
from rfgraph.ops.summaries import CONSTANT, SHAPE_ONLY

entry("Size", SHAPE_ONLY, lambda node: node.constant(node[0].size), complete=True)
entry("RandomNormal RandomUniform", "Reads nothing.", lambda node: ops.noise(tuple(node.attr("shape"))))
entry("RandomNormalLike RandomUniformLike", SHAPE_ONLY, lambda node: ops.noise(node[0].shape), complete=True)
foldable_entry("BlackmanWindow HammingWindow HannWindow", CONSTANT, lambda node: Value((node.integer(0),)))
foldable_entry("MelWeightMatrix", CONSTANT, lambda node: Value((node.integer(1) // 2 + 1, node.integer(0))))
foldable_entry(
    "DequantizePacked",
    "Constant; global if its bytes come from the data.",
    lambda node: node[0].everywhere(tuple(node.attr("shape"))),
)


@rule("Constant")
def constant(node: Node) -> Results:
    """Constant."""
    if len(node.attributes) != 1:
        raise RFGraphError("it should have one attribute, its value")
    (name,) = node.attributes
    if name == "value":
        return node.stored(node.attr(name))
    if name == "sparse_value":
        return node.scope.store.sparse_value(node.attr(name), node.builder.budget)
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else object
    return node.constant(np.array(node.attr(name), dtype))


@rule("Shape", complete=True)
def shape(node: Node) -> Results:
    """Reads only the shape."""
    return node.constant(list(node[0].shape[node.attr("start", 0) : node.stated("end")]))


@rule("ConstantOfShape")
def constant_of_shape(node: Node) -> Results:
    """Constant."""
    fill = node.attr("value", None)
    cell = node.constant(np.zeros((), np.float32)) if fill is None else node.stored(fill)
    return cell.reshape(()).broadcast(tuple(node.ints(0)))


@rule("Range ms/Range")
def number_range(node: Node) -> Results:
    """Constant; dynamic if its limits come from the data."""
    start, limit, delta = ((node.numbers(position) or [1])[0] for position in range(3))
    return ops.number_range(node[0], start, limit, delta)


@rule("EyeLike", complete=True)
def identity_matrix(node: Node) -> Results:
    """Reads only the shape."""
    eye = partial(np.eye, *node[0].shape, node.attr("k", 0))
    return Value(node[0].shape, constant=Constant(eye, node[0].size, node.builder.budget))


@rule("AffineGrid", foldable=True)
def affine_grid(node: Node) -> Results:
    """Every cell reads the whole matrix."""
    batch, _, *lengths = node.ints(1)
    return ops.affine_grid(node[0], batch, lengths)
