"""A plain chain of [kernel, stride, pad] layers."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from rfgraph.errors import RFGraphError
from rfgraph.graph.value import Value
from rfgraph.importers.model import Declared
from rfgraph.ops import windows
from rfgraph.ops.assume import Assumption, square_geometry, window_numbers
from rfgraph.ops.builder import Builder, Site

LayerSpecs = Mapping[str, Assumption] | Iterable[str | Sequence[int | str]]


class LayerList:
    fixes_size = takes_tokens = False

    def __init__(self, specs: LayerSpecs, size: Sequence[int]) -> None:
        self.inputs: dict[str, Declared] = {"input": (1, 1, *size)}
        if isinstance(specs, str):
            specs = specs.split()
        pairs = specs.items() if isinstance(specs, Mapping) else [_named(spec, at) for at, spec in enumerate(specs, 1)]
        self.layers = [(name, window_numbers(numbers, f"layer '{name}'")) for name, numbers in pairs]
        if not self.layers:
            raise RFGraphError("the list of layers is empty")

    def build(self, builder: Builder) -> Sequence[Value]:
        value = builder.input("input")
        for name, numbers in self.layers:
            kind = "Pool" if "pool" in name.lower() else "Conv"  # only a label: both are the same window
            rule = partial(windows.slide, value, square_geometry(numbers, max(value.rank - 2, 1)), kind)
            (value,) = builder.layer(Site(name, kind, [name], [value]), rule)
        return [value]


def _named(spec: str | Sequence[int | str], position: int) -> tuple[str, str]:
    if isinstance(spec, str):
        name, _, numbers = spec.rpartition(":")
        return name or f"layer{position}", numbers
    parts = list(spec) if isinstance(spec, Iterable) else [spec]
    name = str(parts.pop(0)) if parts and isinstance(parts[0], str) else f"layer{position}"
    return name, ",".join(map(str, parts))
