"""Names for the layers of a run.

A module that is one operation gives it its path: `layer1.0.conv1`. Other operations add their own name to the path of
the module whose code called them: `layer1.0.add`. A name that comes again is numbered: `layer1.0.relu#2`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from rfgraph.graph.layers import alias_of_object
from rfgraph.importers.pytorch.record import Operation, Version, Visit


class _Numbering:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def next(self, name: str) -> str:
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}#{self._counts[name]}"


def visit_names(visits: Sequence[Visit]) -> dict[Visit, str]:
    numbering = _Numbering()
    return {visit: numbering.next(visit.path) for visit in visits if visit.path}


def layer_names(
    operations: Sequence[Operation], visits: Mapping[Visit, str], taken: Collection[str]
) -> dict[Operation, str]:
    """`operations` are those that become rows, and `taken` the names of the inputs and of all modules."""
    within: Counter[Visit] = Counter()
    for operation in operations:
        visit = operation.visit
        while visit is not None:
            within[visit] += 1
            visit = visit.caller
    numbering, names = _Numbering(), {}
    for operation in operations:
        visit = operation.visit
        if visit is not None and visit in visits and within[visit] == 1:
            names[operation] = visits[visit]
            continue
        name = own_name(operation)
        names[operation] = numbering.next(f"{name}()" if name in taken else name)
    return names


def own_name(operation: Operation) -> str:
    name = operation.operator.name.rpartition("::")[2].strip("_")
    return f"{operation.visit.path}.{name}" if operation.visit and operation.visit.path else name


def aliases(
    visits: Mapping[Visit, str], top: Iterable[Visit], modules: Mapping[str, int | None], key_of: Mapping[Version, str]
) -> dict[str, list[str]]:
    """By a layer's key, the modules whose first output it is. A list of modules stands for the last one called."""
    by_name: dict[str, str] = {}
    holders: dict[str, str] = {}
    for visit, name in [*visits.items(), *((each, "") for each in top)]:
        key = next((key_of[output] for output in visit.outputs if output in key_of), None)
        if key is None:
            continue
        by_name[name] = key
        path = visit.path
        while path := path.rpartition(".")[0]:
            holders[path] = key
    found: dict[str, list[str]] = defaultdict(list)
    for name, key in (holders | by_name).items():
        found[key] += [name] if name else []
        if (identity := modules.get(name)) is not None:
            found[key].append(alias_of_object(identity))
    return found
