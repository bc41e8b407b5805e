"""Which of a PyTorch model's modules each node came from, as far as an exporter recorded it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rfgraph import limits
from rfgraph.importers.onnx.schema import Proto, as_text

_SCOPES = "pkg.torch.onnx.name_scopes"  # such as "['', 'layer1', 'layer1.0', 'layer1.0.relu', 'relu_1']"
_WEIGHT = re.compile(r"([\w.]+)\.weight")
_REPEAT = re.compile(r"(.+)_\d+")
_WEIGHTED = frozenset(("Conv", "ConvTranspose", "Gemm", "MatMul"))  # others' weights may be merged for being equal
_READS_SHAPE = frozenset(("Shape", "Size"))
_LONGEST = 1000  # characters; no module's path is longer


class Place(NamedTuple):
    """As in `Layer`."""

    module: str = ""
    label: str = ""


class _Node(NamedTuple):
    name: str
    op: str
    output: str
    scopes: list[str] | None  # from the default exporter: the modules that it lies in, then the call that it came from
    owner: str  # the module that its weight is named after
    shares_weight: bool


def places(graph: Proto) -> dict[str, Place]:
    """By the first output of each node."""
    nodes = list(_data_nodes(graph))
    modules = _numbered([each or other for each, other in zip(map(_recorded, nodes), _from_names(nodes))], nodes)
    outer = _outer(modules)
    last = dict(zip(modules, nodes))
    taken: dict[str, int] = {}
    found = {}
    for node, module in zip(nodes, modules):
        if not _is_made_up(node):
            label = ""
        elif not module:  # weights alone do not show where a module ends, so it only lends its name
            label = node.owner
        elif last[module] is node and module not in outer:
            label = module
        else:
            label = f"{module}/{node.op}"
        taken[label] = taken.get(label, 0) + 1
        found[node.output] = Place(module, f"{label}#{taken[label]}" if label and taken[label] > 1 else label)
    return found


def _data_nodes(graph: Proto) -> Iterator[_Node]:
    """Those that depend on an input's values. Exporters put the others wherever they like."""
    weights = {tensor.name for tensor in graph.initializer}
    data = {info.name for info in graph.input} - weights
    wiring = [(node, inputs) for node in graph.node if (inputs := node.input[:])]
    readers = Counter([name for _, inputs in wiring for name in inputs if name in weights])
    for node, inputs in wiring:
        if data.isdisjoint(inputs):
            continue
        op, outputs = as_text(node.op_type), node.output[:]
        if op in _READS_SHAPE or not outputs:
            continue
        data.update(filter(None, outputs))
        weight = inputs[1] if op in _WEIGHTED and len(inputs) > 1 and inputs[1] in weights else ""
        named = _WEIGHT.fullmatch(as_text(weight)[:_LONGEST]) if weight else None
        owner, is_shared = named[1] if named else "", readers.get(weight, 0) > 1
        yield _Node(as_text(node.name), op, as_text(outputs[0]), _stated_scopes(node), owner, is_shared)


def _stated_scopes(node: Proto) -> list[str] | None:
    for entry in node.metadata_props[:]:
        if entry.key == _SCOPES:
            return [each[:_LONGEST] for each in as_text(entry.value).split("'")[1::2]]
    return None


def _recorded(node: _Node) -> str:
    """A convolution that a norm was folded into carries the norm's scope, but keeps its own weight's name."""
    if node.scopes is None or len(node.scopes) < 2:
        return ""
    *_, module, call = node.scopes
    return node.owner if node.owner and ("batch_norm" in call or not node.shares_weight) else module


def _from_names(nodes: list[_Node]) -> list[str]:
    """The older exporter writes `features.1.block.0` as /features/features.1/block/block.0/Conv.

    It leaves out containers that are never called, and adds _1 to the last part in a second call.
    """
    scopes = [_scope_in(node.name) for node in nodes]
    known: dict[tuple[str, ...], str] = {}
    for node, scope in zip(nodes, scopes):
        owner = node.owner
        while scope and owner and f".{owner}".endswith(f".{scope[-1]}") and not node.shares_weight:
            known.setdefault(scope, owner)
            scope, owner = scope[:-1], owner.removesuffix(scope[-1]).removesuffix(".")
    seen, paths = set(), []
    for scope in scopes:
        repeat = _REPEAT.fullmatch(scope[-1]) if scope and scope not in known else None
        if repeat and (*scope[:-1], repeat[1]) in seen:
            scope = (*scope[:-1], repeat[1])
        seen.add(scope)
        depth = len(scope)
        while depth and scope[:depth] not in known:
            depth -= 1
        paths.append(".".join([known[scope[:depth]], *scope[depth:]] if depth else scope))
    return paths


def _scope_in(name: str) -> tuple[str, ...]:
    """Without the parts that the next one repeats: ("features.1", "block.0")."""
    parts = name.split("/")[1:-1] if name.startswith("/") and len(name) <= _LONGEST else []
    kept = [part for part, following in zip(parts, [*parts[1:], ""]) if part and not following.startswith(part + ".")]
    return tuple(kept[: limits.NESTING])


def _outer(modules: list[str]) -> set[str]:
    """Those that have others inside them."""
    outer = set()
    for path in modules:
        while (path := path.rpartition(".")[0]) and path not in outer:
            outer.add(path)
    return outer


def _numbered(modules: list[str], nodes: list[_Node]) -> list[str]:
    """Each further call of an innermost module gets a number: the second `relu` is `relu#2`.

    A call begins where the nodes come back to the module, or read its weight again.
    """
    outer = _outer(modules)
    calls = dict.fromkeys(modules, 0)
    owners: set[str] = set()
    numbered, previous = [], ""
    for module, node in zip(modules, nodes):
        if module and module not in outer and (module != previous or node.owner in owners):
            calls[module] += 1
            owners.clear()
        if node.owner:
            owners.add(node.owner)
        previous = module or previous
        numbered.append(f"{module}#{calls[module]}" if calls[module] > 1 else module)
    return numbered


def _is_made_up(node: _Node) -> bool:
    if node.scopes is not None or node.name.startswith("node_"):
        return True
    return node.name.removeprefix(f"{node.op}_").isdigit() or (not node.name and node.output.isdigit())
