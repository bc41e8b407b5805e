"""The layers that the user means by a name, a module or a pattern."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer
from rfgraph.report.names import Names

BEFORE = "before:"  # in front of a name, the tensor that the layer or module reads
Targets = str | Sequence[str]


def start_of(layers: Mapping[str, Layer], name: str) -> Layer:
    """The layer from whose output to measure."""
    names = Names(layers)
    try:
        return names.find(name)
    except RFGraphError:
        if not isinstance(name, str) or not name.startswith(BEFORE):
            raise
    name = name.removeprefix(BEFORE)
    last = names.find(name)
    first = last if name in (last.key, last.name) else next(iter(in_module(layers, name)), last)
    sources = list(dict.fromkeys(link.source for link in first.links))
    if not sources:
        raise RFGraphError(f"'{name}' is an input, so nothing comes before it")
    if len(sources) > 1:
        choices = " or ".join(names.short[key] for key in sources[:3])
        raise RFGraphError(f"'{name}' reads {len(sources)} tensors; start from one of them, such as {choices}")
    return layers[sources[0]]


def each_of(names: Targets) -> list[str]:
    if not isinstance(names, list | tuple):
        return [names]  # type: ignore[list-item]  # what is no name is refused when it is looked up
    if not names:
        raise RFGraphError("the list of layers is empty")
    return list(names)


def in_module(layers: Mapping[str, Layer], path: str) -> list[Layer]:
    return [layer for layer in layers.values() if f"{layer.module}.".startswith(f"{path}.")]


def matching(layers: Mapping[str, Layer], names: Names, text: str) -> list[Layer]:
    """The layer of this name; else those of a pattern such as "head*", or of a list with commas."""
    try:
        return [names.find(text)]
    except RFGraphError:
        if not isinstance(text, str):
            raise
        if "," in text.strip(","):
            return [layer for word in text.split(",") if word for layer in matching(layers, names, word.strip())]
        if not set(text) & set("*?["):
            raise
    found = [
        layer
        for key, layer in layers.items()
        if any(fnmatchcase(name, text) for name in (names.short[key], layer.name, layer.tensor))
    ]
    if not found:
        raise RFGraphError(f"no layer's name matches the pattern '{text}'")
    return found
