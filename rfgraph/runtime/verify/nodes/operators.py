"""Runs one operator at a time on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from rfgraph.runtime.onnx.session import IR_VERSION, OLDEST_OPSET, open_session, plain_options
from rfgraph.runtime.onnx.session import Proto as Proto
from rfgraph.runtime.runner import Array as Array


class UnmeasurableError(Exception):
    """The message says why."""


def attributes(node: Proto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class Runtime:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self.opsets = {**opsets, "": max(opsets.get("", 0), OLDEST_OPSET)}
        self.departures: list[str] = []  # the nodes at which ONNX Runtime was seen to depart from the specification
        self._sessions: dict[tuple[object, ...], Any] = {}
        self._options = plain_options()

    def operator(self, op: str, settings: Mapping[str, Any], domain: str = "", outputs: int = 1) -> "Operator":
        return Operator(self, helper.make_node(op, [], [f"y{at}" for at in range(outputs)], domain=domain, **settings))

    def copy_of(self, node: Proto, without: Sequence[str] = ()) -> "Operator":
        operator = self.operator(node.op_type, {}, "" if node.domain == "ai.onnx" else node.domain, len(node.output))
        operator.node.attribute.extend(attribute for attribute in node.attribute if attribute.name not in without)
        return operator

    def run(self, node: Proto, inputs: Sequence[Array | None], by_reference: bool = False) -> list[Array]:
        """`by_reference` uses the onnx package's slow implementation of the specification."""
        feeds = {f"x{at}": np.require(array, requirements="C") for at, array in enumerate(inputs) if array is not None}
        node.input[:] = ["" if array is None else f"x{at}" for at, array in enumerate(inputs)]
        key = node.SerializeToString(), *(array.dtype for array in feeds.values())
        try:
            if by_reference:
                return list(map(np.asarray, ReferenceEvaluator(self._model(node, feeds)).run(None, feeds)))
            if key not in self._sessions:
                self._sessions[key] = open_session(self._model(node, feeds), self._options)
            return list(self._sessions[key].run(None, feeds))
        except Exception as error:  # its exceptions share no base class of their own
            raise UnmeasurableError(f"ONNX Runtime cannot run this {node.op_type}") from error

    def _model(self, node: Proto, feeds: Mapping[str, Array]) -> Proto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        opsets = [helper.make_opsetid(domain, self.opsets.get(domain, 1)) for domain in {"", node.domain}]
        graph = helper.make_graph([node], "probe", inputs, outputs)
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class Operator:
    def __init__(self, runtime: Runtime, node: Proto) -> None:
        self.runtime, self.node = runtime, node

    def __call__(self, *inputs: Array | None, by_reference: bool = False) -> list[Array]:
        return self.runtime.run(self.node, inputs, by_reference)
