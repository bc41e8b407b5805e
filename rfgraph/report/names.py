"""Short forms of exporters' long layer names, and finding a layer by any form."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from rfgraph.errors import RFGraphError, no_such
from rfgraph.graph.layers import Layer, alias_of_object
from rfgraph.graph.text import printable

GAP = ".."  # stands for the middle of a name; unlike * or an ellipsis it is safe in every shell and console


class Names:
    def __init__(self, layers: Mapping[str, Layer]) -> None:
        self._layers = layers

    @cached_property
    def _exact(self) -> dict[str, Layer]:
        layers = self._layers.values()
        return (
            {layer.tensor: layer for layer in layers}
            | {alias: layer for layer in layers for alias in layer.aliases}
            | {layer.name: layer for layer in reversed(list(layers))}
            | {layer.key: layer for layer in layers if layer.key == layer.name or layer.key != layer.tensor}
        )

    @cached_property
    def modules(self) -> dict[str, Layer]:
        """Each module's output, which is the last layer that it or a module inside it computes."""
        outputs: dict[str, Layer] = {}
        for layer in self._layers.values():
            path = layer.module
            while path:
                if path not in outputs or outputs[path].name != layer.name:  # of several outputs the first counts
                    outputs[path] = layer
                path = path.rpartition(".")[0]
        return outputs

    @cached_property
    def short(self) -> dict[str, str]:
        """By key, the name to show: the first of a layer's offers that stands for no other layer."""
        owners = {name: layer.key for name, layer in self._exact.items()} | {
            name: key for key, name in self._paths.items()
        }
        chosen = {}
        # Where fused layers offer the same name, it goes to the window and not to the reshape beside it.
        for layer in sorted(self._layers.values(), key=lambda layer: layer.geometry is None):
            path = self._paths[layer.key]
            chosen[layer.key] = path
            for name in map(printable, _offers(layer, path)):
                if not name.startswith("-") and owners.setdefault(name, layer.key) == layer.key:
                    chosen[layer.key] = name
                    break
        return {key: chosen[key] for key in self._layers}

    @cached_property
    def _paths(self) -> dict[str, str]:
        """By key: "layer1.0/conv1" for "/layer1/layer1.0/conv1/Conv", wherever that is no other layer's name."""
        chosen: dict[str, str] = {}
        waiting = self._layers
        for keeps_op in (False, True):
            offers = {key: printable(_shortened(layer, keeps_op)) for key, layer in waiting.items()}
            counts = Counter([*offers.values(), *chosen.values()])
            chosen |= {
                key: name
                for key, name in offers.items()
                if counts[name] == 1 and self._exact.get(name, waiting[key]) is waiting[key]
            }
            waiting = {key: layer for key, layer in waiting.items() if key not in chosen}
        return chosen | {key: printable(key) for key in waiting}

    @cached_property
    def _shown(self) -> dict[str, str]:
        """By short name or path, the key of the first layer that has it."""
        return {name: key for names in (self.short, self._paths) for key, name in reversed(names.items())}

    def fitted(self, keys: Iterable[str], width: int) -> dict[str, str]:
        """Short names with the middle left out to fit `width`, where the rest still tells them apart."""
        names = {key: self.short[key] for key in keys}
        waiting = [key for key, name in names.items() if len(name) > width]
        room = width - len(GAP)
        for head in dict.fromkeys((0, *range(room // 3, room - 1))):
            if not waiting or room < 4:
                break
            counts = Counter((name[:head], name[head - room :]) for name in self.short.values() if len(name) >= room)
            for key in waiting:
                start, end = names[key][:head], names[key][head - room :]
                if counts[start, end] == 1 and GAP not in start + "." and not end.startswith("."):
                    names[key] = start + GAP + end
            waiting = [key for key in waiting if len(names[key]) > width]
        return names

    def find(self, name: str) -> Layer:
        if not isinstance(name, str):
            if alias_of_object(id(name)) in self._exact:
                return self._exact[alias_of_object(id(name))]
            if hasattr(name, "forward"):
                raise RFGraphError(f"this {type(name).__name__} is not among the modules that the model called")
            raise RFGraphError(f"a layer is given by its name, not by {name!r}")
        if name in self._exact:
            return self._exact[name]
        if name in self._shown:
            return self._layers[self._shown[name]]
        # A path from the table may also be a module's; with a slash at its end it is always the module's.
        if (module := name.removesuffix("/")) in self.modules:
            return self.modules[module]
        matches = _matching(name, self.short) or _matching(name, self._paths)
        if len(matches) > 1:
            raise RFGraphError(f"'{name}' could be {len(matches)} layers, such as {self.short[matches[0]]}")
        if not matches:
            raise no_such(
                "layer", name, self._layers if name.startswith("/") else [*self.short.values(), *self.modules]
            )
        return self._layers[matches[0]]


def _matching(name: str, names: Mapping[str, str]) -> list[str]:
    """The keys of the names that this one stands for: with its middle left out, or with dots for slashes."""
    start, gap, end = name.partition(GAP)
    if not gap:
        return [key for key, each in names.items() if each.replace("/", ".") == name]
    return [
        key
        for key, each in names.items()
        if each.startswith(start) and each.endswith(end) and len(each) >= len(start + end)
    ]


def _offers(layer: Layer, path: str) -> Iterator[str]:
    """Names that say more than the path, or say it more briefly."""
    if layer.label:
        yield layer.label if not layer.label.isdigit() else f"{layer.label}/{layer.op}"
    if path.isdigit() and path != layer.key:  # it would be taken for a row's number
        yield f"{path}/{layer.op}"
    if ";" in path and " " not in path:  # TensorFlow's converters join the names of all the operators that they fuse
        first = layer.key.split(";")[0].strip("/")
        if first and not first.isdigit():
            yield first
        yield f"{first}/{layer.op}".lstrip("/")
        yield f"{first}/{layer.op}#{layer.order}".lstrip("/")


def _shortened(layer: Layer, keeps_op: bool) -> str:
    parts = [part for part in layer.key.split("/") if part]
    if len(parts) > 1 and parts[-1] == layer.op and not keeps_op:
        parts.pop()
    kept = [part for part, following in zip(parts, [*parts[1:], ""]) if not following.startswith(part + ".")]
    name = "/".join(kept) or layer.key
    return layer.key if name.startswith("-") else name
