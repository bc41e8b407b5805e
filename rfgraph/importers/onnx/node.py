"""What an ONNX operator's rule is given, and the table that holds the rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, Protocol, TypeVar

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.schema import Proto, as_text, pb
from rfgraph.importers.onnx.tensors import Store
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.call import Call
from rfgraph.ops.registry import Registry

MICROSOFT = "com.microsoft"

_KINDS = pb.AttributeProto
_READERS: dict[int, Callable[[Proto], Any]] = {
    _KINDS.INT: lambda attribute: attribute.i,
    _KINDS.FLOAT: lambda attribute: attribute.f,
    _KINDS.STRING: lambda attribute: as_text(attribute.s),
    _KINDS.INTS: lambda attribute: attribute.ints[:],
    _KINDS.FLOATS: lambda attribute: attribute.floats[:],
    _KINDS.STRINGS: lambda attribute: [as_text(item) for item in attribute.strings],
    _KINDS.TENSOR: lambda attribute: attribute.t,
    _KINDS.SPARSE_TENSOR: lambda attribute: attribute.sparse_tensor,
    _KINDS.GRAPH: lambda attribute: attribute.g,
}
_LARGEST_EVALUATED = 1 << 18  # the reference implementation is slow Python

Choice = TypeVar("Choice")


class Surroundings(Protocol):
    """What a rule may ask of the graph that its node lies in."""

    builder: Builder
    store: Store
    opsets: dict[str, int]

    def attributes_of(self, proto: Proto) -> dict[str, Proto]: ...

    def captured(self, proto: Proto) -> list[Value]: ...

    def subgraph(self, graph: Proto, inputs: Sequence[Value], prefix: str = "") -> list[Value]: ...


class Node(Call):
    __slots__ = ("attributes", "opset", "proto", "scope")

    def __init__(self, proto: Proto, site: Site, inputs: list[Value | None], scope: Surroundings) -> None:
        super().__init__(scope.builder, site, inputs)
        self.proto, self.scope, self.opset = proto, scope, scope.opsets.get(site.domain, 1)
        self.attributes = scope.attributes_of(proto)

    def stated(self, name: str) -> Any:
        attribute = self.attributes.get(name)
        return None if attribute is None else _READERS[attribute.type](attribute)

    def channel_axis(self, last: bool = False) -> int:
        """For ONNX Runtime's operators that take either layout."""
        return -1 if self.flag("channels_last", last) else 1

    def stored(self, tensor: Proto) -> Value:
        return self.scope.store.value(tensor, self.builder.budget)

    def run_body(self, number: int, arguments: Sequence[Value]) -> list[Value]:
        """One pass of a loop."""
        return self.scope.subgraph(self.attr("body"), arguments, f"{self.site.name}/{number}/")

    def choice(self, name: str, meanings: Mapping[str, Choice], default: str) -> Choice:
        """What an attribute means, which is one of a few words."""
        word = self.stated(name) or default
        if word not in meanings:
            raise RFGraphError(f"its {name} '{word}' is not one that ONNX defines")
        return meanings[word]

    def evaluate(self, position: int, shape: Shape, *operands: Array) -> Array:
        """By onnx's own implementation, for the operators that shape arithmetic seldom uses."""
        largest = max(prod(shape), *(array.size for array in operands))
        if largest > _LARGEST_EVALUATED or any(array.dtype == object for array in operands):
            return super().evaluate(position, shape)
        from onnx.reference import ReferenceEvaluator

        proto = type(self.proto)()
        proto.CopyFrom(self.proto)
        # Inside a function, the caller may have left out inputs, and supplied attributes.
        proto.input[:] = ["" if value is None else name for name, value in zip(self.proto.input, self.inputs)]
        del proto.attribute[:]
        for name, attribute in self.attributes.items():
            proto.attribute.append(attribute)
            proto.attribute[-1].name = name
        try:
            evaluator: Any = ReferenceEvaluator(proto, opsets=self.scope.opsets)
            return np.reshape(evaluator.run(None, dict(zip(filter(None, proto.input), operands)))[position], shape)
        except Exception:  # it raises every kind, for operators and opsets that it lacks
            return super().evaluate(position, shape)


RULES = Registry[Node](domains={"ms": MICROSOFT, "nchwc": "com.microsoft.nchwc", "ml": "ai.onnx.ml"})
rule, entry = RULES.rule, RULES.add
# For operators whose work is bounded by their size, so that `evaluate` may run them on constants.
foldable_rule, foldable_entry = partial(rule, foldable=True), partial(entry, foldable=True)
complete_entry = partial(entry, complete=True)
