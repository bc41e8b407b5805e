"""What an ATen operator's rule is given, and the table that holds the rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rfgraph.graph.steps import Shape
from rfgraph.graph.value import Value
from rfgraph.importers.pytorch.record import Operation, mapped
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.call import Call
from rfgraph.ops.registry import Registry


class Aten(Call):
    """`call[0]` is the first argument, if it is a tensor or a number that stands for one. `attr` has any, by name."""

    __slots__ = ("arguments", "operation")

    def __init__(self, builder: Builder, site: Site, operation: Operation, arguments: Mapping[str, Any]) -> None:
        listed = [arguments.get(name) for name in operation.operator.parameters]
        super().__init__(builder, site, [each if isinstance(each, Value) else None for each in listed])
        self.operation, self.arguments = operation, arguments

    def stated(self, name: str) -> Any:
        return self.arguments.get(name, self.operation.operator.defaults.get(name))

    def swap(self, swapped: Mapping[Value, Value]) -> None:
        super().swap(swapped)
        self.arguments = mapped(self.arguments, Value, lambda value: swapped.get(value, value))

    def at(self, position: int) -> Any:
        """An argument whose name differs from overload to overload."""
        return self.stated(self.operation.operator.parameters[position])

    @property
    def shape(self) -> Shape:
        """Of its first result, as PyTorch found it."""
        return self.operation.results[0].layout.shape

    def dims(self, name: str = "dim") -> list[int]:
        """An argument that lists dimensions of the first operand. None, or an empty list, means all."""
        given = self.stated(name)
        listed = [given] if isinstance(given, int) else given or range(self[0].rank)
        return [self[0].dim(dim) for dim in listed] if self[0].rank else []

    def each_axis(self, name: str, count: int, default: Sequence[int] = (1,)) -> list[int]:
        """An argument with a number for each spatial axis, or one for all."""
        given = self.stated(name)
        listed = [given] if isinstance(given, int) else list(given or default)
        return listed * count if len(listed) == 1 else listed


RULES = Registry[Aten]()
rule, entry = RULES.rule, RULES.add
