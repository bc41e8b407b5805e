"""A table from operators' names to their rules. Each importer has one, and so may a user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rfgraph.graph.outputs import Result

Results = Result | Sequence[Result]

CallT = TypeVar("CallT")


@dataclass(eq=False, repr=False)
class Rule(Generic[CallT]):
    """What one operator does."""

    name: str
    domain: str
    summary: str  # for docs/operators.md
    apply: Callable[[CallT], Results]
    complete: bool = False  # an operand that it leaves unused has no effect; otherwise that reaches every output
    tolerant: bool = False  # it is also called when an operand's shape is unknown
    foldable: bool = False  # its work is bounded by its size, so the importer may really run it on constants
    nests: bool = False  # it runs subgraphs, which may read tensors that are not among its inputs


class Registry(Generic[CallT]):
    """`spelling` gives the form in which names are compared, and `domains` has short names for domains."""

    def __init__(self, spelling: Callable[[str], str] = str, domains: Mapping[str, str] | None = None) -> None:
        self._spelling, self._domains = spelling, domains or {}
        self.entries: dict[tuple[str, str], Rule[CallT]] = {}

    def __iter__(self) -> Iterator[Rule[CallT]]:
        return iter(self.entries.values())

    def find(self, name: str, domain: str = "") -> Rule[CallT] | None:
        return self.entries.get((domain, self._spelling(name)))

    def add(self, names: str, summary: str, apply: Callable[[CallT], Results], **flags: bool) -> None:
        """One rule for several operators, as in "Gelu com.example/FastGelu". The flags are those of `Rule`."""
        for word in names.split():
            domain, _, name = word.rpartition("/")
            domain = self._domains.get(domain, domain)
            if self.find(name, domain) is not None:
                raise ValueError(f"{word} has a rule already")
            self.entries[domain, self._spelling(name)] = Rule(name, domain, summary, apply, **flags)

    def rule(
        self, names: str, domain: str = "", **flags: bool
    ) -> Callable[[Callable[[CallT], Results]], Callable[[CallT], Results]]:
        """`add` as a decorator. The summary is the first line of the function's docstring."""
        if domain:
            names = " ".join(f"{domain}/{name}" for name in names.split())

        def register(function: Callable[[CallT], Results]) -> Callable[[CallT], Results]:
            self.add(names, (function.__doc__ or "").partition("\n")[0], function, **flags)
            return function

        return register
