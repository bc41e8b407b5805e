"""Runs one operator at a time on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

Array = NDArray[Any]
Proto = Any


class UnmeasurableError(Exception):
    """The message says why."""


def attributes(node: Proto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Runtime:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self.opsets = {**opsets, "": max(opsets.get("", 0), 7)}  # it has few kernels for earlier ones
        self._sessions: dict[tuple[object, ...], Any] = {}
        self._options = onnxruntime.SessionOptions()
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.intra_op_num_threads = 1
        self._options.enable_cpu_mem_arena = False
        self._options.log_severity_level = 4

    def operator(self, op: str, settings: Mapping[str, Any], domain: str = "", outputs: int = 1) -> "Operator":
        return Operator(self, helper.make_node(op, [], [f"y{at}" for at in range(outputs)], domain=domain, **settings))

    def copy_of(self, node: Proto, without: Sequence[str] = ()) -> "Operator":
        operator = self.operator(node.op_type, {}, "" if node.domain == "ai.onnx" else node.domain, len(node.output))
        operator.node.attribute.extend(attribute for attribute in node.attribute if attribute.name not in without)
        return operator

    def run(self, node: Proto, inputs: Sequence[Array | None]) -> list[Array]:
        feeds = {f"x{at}": np.require(array, requirements="C") for at, array in enumerate(inputs) if array is not None}
        node.input[:] = ["" if array is None else f"x{at}" for at, array in enumerate(inputs)]
        key = node.SerializeToString(), *(array.dtype for array in feeds.values())
        try:
            if key not in self._sessions:
                self._sessions[key] = self._session(node, feeds)
            return list(self._sessions[key].run(None, feeds))
        except Exception as error:  # its exceptions share no base class of their own
            raise UnmeasurableError(f"ONNX Runtime cannot run this {node.op_type}") from error

    def _session(self, node: Proto, feeds: Mapping[str, Array]) -> Any:
        graph = helper.make_graph(
            [node],
            "probe",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output],
        )
        opsets = [helper.make_opsetid(domain, self.opsets.get(domain, 1)) for domain in {"", node.domain}]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return onnxruntime.InferenceSession(model.SerializeToString(), self._options, ["CPUExecutionProvider"])


class Operator:
    def __init__(self, runtime: Runtime, node: Proto) -> None:
        self.runtime, self.node = runtime, node

    def __call__(self, *inputs: Array | None) -> list[Array]:
        return self.runtime.run(self.node, inputs)
