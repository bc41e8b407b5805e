"""A model's own weights, or random ones where they cannot be read."""

from collections.abc import Iterator
from math import prod

import numpy as np
from onnx import TensorProto, numpy_helper

from rfgraph.errors import LimitError
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.onnx.tensors import DTYPES, Store
from rfgraph.runtime.onnx.graphs import all_nodes
from rfgraph.runtime.onnx.session import Proto
from rfgraph.runtime.runner import Array, RunError

USUAL_GAIN = 2**0.5  # makes up for what a ReLU takes away
MOST_BYTES = 1 << 32
_LARGE = 1 << 16  # elements; a smaller tensor may decide a shape, so it must lie in the graph

# By operator, the inputs that are added. They are filled with small values, which do not drown the signal.
_OFFSETS = {
    "Add": (0, 1),
    "Sub": (0, 1),
    "Conv": (2,),
    "ConvTranspose": (2,),
    "FusedConv": (2,),
    "Gemm": (2,),
    "BatchNormalization": (2, 3),
    "GroupNormalization": (2,),
    "InstanceNormalization": (2,),
    "LayerNormalization": (2,),
}


class Weights:
    """Gives every tensor of a graph its values, so that ONNX Runtime never opens a file that the model names."""

    def __init__(self, graph: Proto, store: Store, gain: float) -> None:
        self.filled: list[str] = []
        self.large: dict[str, Array] = {}  # handed over beside the graph, which can hold only 2 GB
        self._store, self._gain, self._random = store, gain, np.random.default_rng(0)
        self._offsets = {
            name
            for node in all_nodes(graph.node)
            for at, name in enumerate(node.input)
            if at in _OFFSETS.get(node.op_type, ())
        }
        outer = [tensor for tensor in graph.initializer if _lies_elsewhere(tensor)]
        inner = [tensor for tensor in _inner_tensors(graph) if _lies_elsewhere(tensor)]
        if sum(prod(tensor.dims) * _dtype(tensor).itemsize for tensor in outer + inner) > MOST_BYTES:
            raise RunError(f"its weights take more than {MOST_BYTES >> 30} GB")
        for tensor in outer:
            if prod(tensor.dims) < _LARGE:
                inner.append(tensor)
                continue
            self.large[tensor.name] = self._values(tensor)
            del tensor.external_data[:]
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="memory")
        for tensor in inner:
            tensor.CopyFrom(numpy_helper.from_array(self._values(tensor), tensor.name))

    def _values(self, tensor: Proto) -> Array:
        try:
            return self._store.array(tensor)
        except (UnavailableError, LimitError, ValueError):  # absent, too large to read, or shorter than its shape
            self.filled.append(tensor.name)
            return self._random_like(tensor)

    def _random_like(self, tensor: Proto) -> Array:
        shape, dtype = tuple(tensor.dims), _dtype(tensor)
        if dtype.kind in "iu" and dtype.itemsize <= 4:  # quantised weights
            return self._random.integers(-8 if dtype.kind == "i" else 0, 9, shape, dtype)
        if dtype.kind != "f":
            raise RunError(f"the positions in '{tensor.name}' cannot be read")
        values: Array = np.asarray(self._random.random(shape, np.float32))
        if tensor.name in self._offsets:
            values = (values - 0.5) / 5
        elif len(shape) < 2:  # scales and variances must be positive
            values = values / 2 + 0.75
        else:  # the variance of `values` is 1/12
            values -= 0.5
            values *= self._gain * (12 / max(prod(shape[1:]), 1)) ** 0.5
        return np.asarray(values, dtype)


def forget_uniform_weights(graph: Proto) -> None:
    """Mark as absent the weights that are one number throughout, as in a file that holds only a network's structure."""
    stored = {tensor.name: tensor for tensor in graph.initializer if not _lies_elsewhere(tensor)}
    for at, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "ConstantOfShape" or node.input[0] not in stored:
            continue
        kind = node.attribute[0].t.data_type if node.attribute else TensorProto.FLOAT
        if kind in DTYPES and DTYPES[kind].kind == "f":
            shape = numpy_helper.to_array(stored[node.input[0]]).tolist()
            graph.initializer.add(name=node.output[0], dims=shape, data_type=kind, data_location=TensorProto.EXTERNAL)
            del graph.node[at]


def _lies_elsewhere(tensor: Proto) -> bool:
    return bool(tensor.external_data) or tensor.data_location == TensorProto.EXTERNAL


def _dtype(tensor: Proto) -> np.dtype[np.generic]:
    if tensor.data_type not in DTYPES:
        raise RunError(f"the element type of '{tensor.name}' is not a plain number")
    return DTYPES[tensor.data_type]


def _inner_tensors(graph: Proto) -> Iterator[Proto]:
    """All but the graph's own dense initializers."""
    sparse = list(graph.sparse_initializer)
    for node in all_nodes(graph.node):
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors, *attribute.g.initializer)
            sparse += [attribute.sparse_tensor, *attribute.sparse_tensors, *attribute.g.sparse_initializer]
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)
