"""What a run of a module leaves behind: the operations that it asked for, none of which was carried out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import torch

from rfgraph.graph.steps import Shape

_SERIALS = count()


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Layout:
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def empty(self, device: str = "meta") -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)


@dataclass(eq=False, slots=True)
class Version:
    """A tensor's content at one moment. Writing to a tensor gives it a new version."""

    layout: Layout
    operation: Operation | None = None  # None for an input, and for a tensor that really exists
    fetch: Callable[[], torch.Tensor] | None = None  # the content of those two
    input: str | None = None
    is_data: bool = False  # it comes from an input
    is_stored: bool = False  # the module held it before the run


@dataclass(eq=False, slots=True)
class Visit:
    """One call of a module."""

    path: str  # empty for the model itself
    classes: tuple[str, ...]  # the names of its class and of that one's bases
    identity: int | None = None  # its `id`
    caller: Visit | None = None
    outputs: list[Version] = field(default_factory=list)


class Operator(NamedTuple):
    """What PyTorch declares about an operator. All overloads have one name, and so have `add` and `add_`."""

    name: str
    function: Any
    parameters: tuple[str, ...]
    defaults: Mapping[str, Any]
    numeric: frozenset[str] = frozenset()  # the parameters that take a number in place of a tensor
    written: tuple[str, ...] = ()
    is_view: bool = False  # its results may share memory with its first operand
    tags: frozenset[str] = frozenset()

    def bound(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, args), **kwargs)


@cache
def operator_of(function: Any) -> Operator:
    schema = function._schema
    namespace, _, name = schema.name.partition("::")
    if name.startswith("__"):  # __and__ and __iand__
        name = name.strip("_").removeprefix("i" if schema.is_mutable else "")
    name = name.removesuffix("_")
    return Operator(
        name if namespace == "aten" else f"{namespace}::{name}",
        function,
        tuple(each.name for each in schema.arguments),
        {each.name: each.default_value for each in schema.arguments},
        frozenset(each.name for each in schema.arguments if str(each.type) in _NUMERIC_TYPES),
        tuple(each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write),
        any(each.alias_info and not each.alias_info.is_write for each in schema.returns),
        frozenset(tag.name for tag in function.tags),
    )


_NUMERIC_TYPES = ("Tensor", "Optional[Tensor]", "number", "Optional[number]")


@dataclass(eq=False, slots=True)
class Operation:
    operator: Operator
    args: tuple[Any, ...]  # with versions in place of tensors
    kwargs: dict[str, Any]
    visit: Visit | None
    results: list[Version] = field(default_factory=list)
    number: int = 0  # its place among the calls of its run
    serial: int = field(default_factory=_SERIALS.__next__)

    @property
    def operands(self) -> list[Version]:
        return list(leaves((self.args, self.kwargs), Version))

    def give(self, layouts: Iterable[Layout]) -> list[Version]:
        is_data = any(operand.is_data for operand in self.operands) and self.operator.name not in READ_NO_VALUES
        self.results = [Version(layout, self, is_data=is_data) for layout in layouts]
        return self.results

    def run(self, content: Callable[[Version], torch.Tensor]) -> Any:
        """Call the operator, on real or meta tensors."""
        return self.operator.function(*mapped(self.args, Version, content), **mapped(self.kwargs, Version, content))


# They take only a shape or a type from their first operand.
READ_NO_VALUES = frozenset((
    "empty_like", "full_like", "ones_like", "zeros_like", "rand_like", "randint_like", "randn_like",
    "new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros",
))  # fmt: skip


def history(versions: Iterable[Version], is_known: Callable[[Version], bool] = lambda _: False) -> list[Operation]:
    """The operations that these versions come from, in the order of the run."""
    found: set[Operation] = set()
    waiting = list(versions)
    while waiting:
        version = waiting.pop()
        if version.operation is not None and version.operation not in found and not is_known(version):
            found.add(version.operation)
            waiting += version.operation.operands
    return sorted(found, key=lambda operation: operation.serial)


def leaves(tree: Any, kind: type[Any]) -> Iterator[Any]:
    """The things of one kind in nested lists, tuples and dicts."""
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch, kind)


def mapped(tree: Any, kind: type[Any], change: Callable[[Any], Any]) -> Any:
    """A copy of nested lists, tuples and dicts, with the things of one kind changed."""
    if isinstance(tree, kind):
        return change(tree)
    if type(tree) is dict:
        return {key: mapped(branch, kind, change) for key, branch in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)([mapped(branch, kind, change) for branch in tree])
    return tree
