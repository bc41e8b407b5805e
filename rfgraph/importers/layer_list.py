"""A plain chain of [kernel, stride, pad] layers."""

from collections.abc import Iterable, Mapping, Sequence

from rfgraph.errors import RFGraphError
from rfgraph.importers.edited import EditedModel
from rfgraph.ops.assume import Assumption, window_numbers
from rfgraph.ops.edits import Added, Edits
from rfgraph.ops.windows import Kernel

LayerSpecs = Mapping[str, Assumption] | Iterable[str | Sequence[int | str]]


def chain(specs: LayerSpecs, size: Sequence[int]) -> EditedModel:
    if isinstance(specs, str):
        specs = specs.split()
    pairs = specs.items() if isinstance(specs, Mapping) else [_named(spec, at) for at, spec in enumerate(specs, 1)]
    if not pairs:
        raise RFGraphError("the list of layers is empty")
    added: dict[str, Added] = {}
    last = "input"
    for name, numbers in pairs:
        kind = "Pool" if "pool" in name.lower() else "Conv"  # only a label: both are the same window
        key, repeats = name, 1
        while key in added or key == "input":
            repeats += 1
            key = f"{name}#{repeats}"
        added[key] = Added(name, kind, (last,), Kernel(*window_numbers(numbers, f"layer '{name}'")))
        last = key
    return EditedModel(None, Edits(added, new_outputs=[last]), {"input": (1, 1, *size)})


def _named(spec: str | Sequence[int | str], position: int) -> tuple[str, str]:
    if isinstance(spec, str):
        name, _, numbers = spec.rpartition(":")
        return name or f"layer{position}", numbers
    parts = list(spec) if isinstance(spec, Iterable) else [spec]
    name = str(parts.pop(0)) if parts and isinstance(parts[0], str) else f"layer{position}"
    return name, ",".join(map(str, parts))
