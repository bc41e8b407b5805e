"""What a Caffe layer's rule is given, and how rules are registered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.graph.value import Value
from rfgraph.importers.caffe.net import Definition, kind_of
from rfgraph.ops.builder import Builder, Results


@dataclass(slots=True, eq=False, repr=False)
class Call:
    layer: Definition
    bottoms: list[Value]
    builder: Builder

    def __getitem__(self, position: int) -> Value:
        if position >= len(self.bottoms):
            raise RFGraphError(f"it needs at least {position + 1} bottoms")
        return self.bottoms[position]


RuleFunction = Callable[[Call], Results]


class Rule(NamedTuple):
    name: str
    apply: RuleFunction


RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[RuleFunction], RuleFunction]:
    """Register a rule for these layer types. Its docstring's first line goes into docs/operators.md."""

    def register(function: RuleFunction) -> RuleFunction:
        for name in names.split():
            if kind_of(name) in RULES:
                raise ValueError(f"{name} has a rule already")
            RULES[kind_of(name)] = Rule(name, function)
        return function

    return register
