"""A `Runner` for ONNX models."""

from __future__ import annotations

import re
from collections.abc import Sequence
from threading import Timer
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, shape_inference, version_converter

from rfgraph.importers.onnx.tensors import DTYPES
from rfgraph.runtime.onnx.graphs import keep_part, without_functions
from rfgraph.runtime.onnx.session import (
    IR_VERSION,
    OLDEST_OPSET,
    Proto,
    open_session,
    opsets_of,
    plain_options,
    quick_options,
    require_known_opset,
)
from rfgraph.runtime.onnx.weights import USUAL_GAIN, Weights, forget_uniform_weights
from rfgraph.runtime.runner import Arrays, Port, RunError

if TYPE_CHECKING:
    from rfgraph.importers.onnx.walk import OnnxModel

LONGEST_RUN = 600  # seconds; a Loop may never end


class OnnxRunner:
    """Runs a model, or its part from the tensor `source` to the tensors `outputs`.

    Weights that cannot be read are random, and make each layer `gain` times as strong as its input.
    `fill_uniform` also gives random values to weights that the graph makes from a shape and one number.
    """

    def __init__(
        self,
        model: OnnxModel,
        source: str | None = None,
        outputs: Sequence[str] | None = None,
        *,
        gain: float = USUAL_GAIN,
        fill_uniform: bool = False,
        is_optimised: bool = False,
    ) -> None:
        require_known_opset(opsets_of(model.proto))
        proto = without_functions(model.proto)
        graph = proto.graph
        self.outputs = list(dict.fromkeys(outputs or [info.name for info in graph.output]))
        is_inner = source is not None and source not in model.inputs
        keep_part(graph, _described(proto, source) if source and is_inner else None, self.outputs)
        if fill_uniform:
            forget_uniform_weights(graph)
        weights = Weights(graph, model.store, gain)
        self.filled = weights.filled
        stored = {tensor.name for tensor in graph.initializer}
        self.inputs = [_port(info, graph) for info in graph.input if info.name not in stored]

        options = quick_options() if is_optimised else plain_options()
        # The session may borrow these arrays, so they must live as long as it does.
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.large.values()]
        options.add_external_initializers(list(weights.large), self._weights)
        try:
            self._session = open_session(_loadable(proto), options)
        except Exception as error:  # its exceptions share no base class of their own
            raise RunError(f"ONNX Runtime cannot load it: {_brief(error)}") from error

    def __call__(self, feed: Arrays) -> Arrays:
        arrays = {port.name: np.require(feed[port.name], port.dtype, "C") for port in self.inputs}
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4
        watchdog = Timer(LONGEST_RUN, setattr, (options, "terminate", True))
        watchdog.start()
        try:
            results = self._session.run(self.outputs, arrays, options)
        except Exception as error:
            raise RunError(f"ONNX Runtime cannot run it: {_brief(error)}") from error
        finally:
            watchdog.cancel()
        return {name: result for name, result in zip(self.outputs, results) if isinstance(result, np.ndarray)}


def _described(model: Proto, tensor: str) -> Proto:
    """An input that stands for this inner tensor: of its element type, and of any shape."""
    if not any(tensor in node.output for node in model.graph.node):
        raise RunError(f"'{tensor}' lies inside a function, a loop or a branch")
    inferred = shape_inference.infer_shapes(model).graph
    types = {info.name: info.type.tensor_type.elem_type for info in (*inferred.value_info, *inferred.output)}
    return helper.make_tensor_value_info(tensor, types.get(tensor) or TensorProto.FLOAT, None)


def _port(info: Proto, graph: Proto) -> Port:
    kind = info.type.tensor_type
    if kind.elem_type not in DTYPES:
        raise RunError(f"input '{info.name}' is not a tensor of plain numbers")
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
    return Port(
        info.name, shape if kind.HasField("shape") else None, DTYPES[kind.elem_type], _choices(info.name, graph)
    )


def _choices(name: str, graph: Proto) -> tuple[int, ...]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    tests = [node for node in graph.node if node.op_type == "Equal" and name in node.input]
    compared = [constants[other] for node in tests for other in node.input if other in constants]
    numbers = [each for each in compared if each.data_type in DTYPES and list(each.dims) in ([], [1])]
    return tuple(int(each.item()) for each in map(numpy_helper.to_array, numbers) if each.dtype.kind in "iu")


def _loadable(model: Proto) -> Proto:
    model.ir_version = IR_VERSION
    if not model.opset_import:
        model.opset_import.add(version=1)
    if opsets_of(model).get("", OLDEST_OPSET) < OLDEST_OPSET:
        return version_converter.convert_version(model, OLDEST_OPSET)
    return model


def _brief(error: Exception) -> str:
    """Without the error codes and C++ signatures."""
    text = re.sub(
        r"^\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(cc|h):\d+ .*?\)( const)? ", "", " ".join(str(error).split())
    )
    return (text if len(text) <= 200 else f"{text[:200]} ...").rstrip(".")
