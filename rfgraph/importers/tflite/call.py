"""What a TFLite operator's rule is given, and the table that holds the rules."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.outputs import Result
from rfgraph.graph.value import Value
from rfgraph.importers.tflite.structure import Operator, Subgraph, Tensor
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.call import Call
from rfgraph.ops.registry import Registry

CUSTOM = "custom"

Choice = TypeVar("Choice")


class Surroundings(Protocol):
    """What a rule may ask of the model that its operator lies in."""

    builder: Builder
    graph: Subgraph
    variables: dict[str, Value]  # by name, what each holds now
    handles: dict[Value, str]  # the variable that each stands for

    def call(self, index: int, inputs: Sequence[Value], prefix: str) -> list[Value]: ...


class Op(Call):
    __slots__ = ("operator", "scope")

    def __init__(self, operator: Operator, site: Site, inputs: Sequence[Value | None], scope: Surroundings) -> None:
        super().__init__(scope.builder, site, inputs)
        self.operator, self.scope = operator, scope

    def stated(self, name: str) -> Any:
        if self.operator.is_custom:
            return _custom_option(self.operator.custom_options, name)
        return self.operator.options.get(name)

    def choice(self, name: str, meanings: Mapping[int, Choice]) -> Choice:
        """What an option means, which is one of an enumeration's numbers."""
        number = self.attr(name, 0)
        if number not in meanings:
            raise RFGraphError(f"its {name} {number} is not one that TFLite defines")
        return meanings[number]

    def input_tensor(self, position: int) -> Tensor:
        """As the file describes it."""
        return self.scope.graph.tensors[self.operator.inputs[position]]

    def output_tensor(self, position: int = 0) -> Tensor:
        return self.scope.graph.tensors[self.operator.outputs[position]]

    @property
    def is_activated(self) -> bool:
        """Whether an activation is fused into it."""
        return bool(self.operator.options.get("fused_activation_function"))

    def assign(self, variable: str, result: Result) -> None:
        self.scope.variables[variable] = self.step(result)


def _custom_option(options: bytes, name: str) -> Any:
    """By custom they are a FlexBuffers map."""
    from flatbuffers import flexbuffers

    def plain(entry: Any) -> Any:
        return entry.Value if entry.IsNumeric or entry.IsBool or entry.IsString else None

    try:
        entry = flexbuffers.GetRoot(options).AsMap[name]
        if not (entry.IsVector or entry.IsTypedVector or entry.IsFixedTypedVector) or entry.IsMap or entry.IsString:
            return plain(entry)
        items = (
            entry.AsVector
            if entry.IsVector
            else entry.AsTypedVector
            if entry.IsTypedVector
            else entry.AsFixedTypedVector
        )
        limits.require(len(items), limits.NODES, f"the length of its option '{name}'")
        return [plain(items[place]) for place in range(len(items))]
    except (LookupError, TypeError, ValueError, OverflowError, struct.error):  # no such option, or they are no map
        return None


RULES = Registry[Op]()
rule, entry = RULES.rule, RULES.add
