"""What an operator's rule is given, and how rules are registered."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array, Constant
from rfgraph.graph.outputs import Result
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.schema import Proto, as_text, pb
from rfgraph.ops.builder import Results, Site

if TYPE_CHECKING:
    from rfgraph.importers.onnx.walk import Scope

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
_REQUIRED: Any = object()


class Node:
    __slots__ = ("attributes", "inputs", "opset", "proto", "scope", "site")

    def __init__(self, proto: Proto, site: Site, inputs: list[Value | None], opset: int, scope: Scope) -> None:
        self.proto, self.site, self.inputs, self.opset, self.scope = proto, site, inputs, opset, scope
        self.attributes: dict[str, Proto] = scope.attributes_of(proto)

    def __getitem__(self, position: int) -> Value:
        value = self.optional(position)
        if value is None:
            raise RFGraphError(f"its input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        attribute = self.attributes.get(name)
        if attribute is not None:
            return _READERS[attribute.type](attribute)
        if default is _REQUIRED:
            raise RFGraphError(f"its attribute '{name}' is missing")
        return default

    def numbers(self, position: int, attribute: str = "") -> list[Any] | None:
        """A list that later opsets give as an input, and earlier ones as an attribute."""
        value = self.optional(position)
        if value is not None:
            limits.require(value.size, limits.NODES, f"the length of its input {position}")
            return list(value.array().ravel().tolist()) if value.size else []
        listed = self.attr(attribute, None)
        return listed if listed is None or isinstance(listed, list) else [listed]

    def ints(self, position: int, attribute: str = "") -> list[int]:
        return [int(number) for number in self.numbers(position, attribute) or ()]

    def constant(self, array: Array | list[int] | int) -> Value:
        known = np.asarray(array, None if isinstance(array, np.ndarray) else np.int64)
        return Value(known.shape, constant=Constant(lambda: known, known.size, self.scope.builder.budget))

    def step(self, result: Result) -> Value:
        """Make a node of an intermediate result, so that further steps can follow a merge."""
        if isinstance(result, Value) and not result.steps:
            return result
        site = Site(f"{self.site.name}/part", self.site.op, (), ())
        return self.scope.builder.emit(site, site.name, result)


RuleFunction = Callable[[Node], Results]


class Rule(NamedTuple):
    apply: RuleFunction
    # Normally an input that the rule does not use, such as a computed weight, is taken to reach every output.
    complete: bool
    tolerant: bool  # it is also called when an input's shape is unknown


RULES: dict[tuple[str, str], Rule] = {}


def rule(
    names: str, domain: str = "", *, complete: bool = False, tolerant: bool = False
) -> Callable[[RuleFunction], RuleFunction]:
    """Register a rule for the operators in `names`. Its docstring's first line goes into docs/operators.md."""

    def register(function: RuleFunction) -> RuleFunction:
        for name in names.split():
            if (domain, name) in RULES:
                raise ValueError(f"{name} has a rule already")
            RULES[domain, name] = Rule(function, complete, tolerant)
        return function

    return register


MICROSOFT = "com.microsoft"
