"""Reading a change of edges: which new source takes the place of which old one, and what a new node lies in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from rfgraph.graph import steps
from rfgraph.graph.layers import Layer

Edges = Mapping[str, Sequence[str]]  # by node, those that it reads


def paired(lost: Sequence[str], gained: Sequence[str], before: Edges, after: Edges) -> dict[str, str]:
    """For each lost source that has one, the gained source in its place.

    That is one that it read, if it was bypassed, or one that reads it, if a layer was inserted; the nearest pairs are
    taken first. Failing that, a single lost source and a single gained one belong together.
    """
    distances: dict[tuple[str, str], int] = {}
    for old in lost:
        above = _distances(old, before)
        distances |= {(old, new): above[new] for new in gained if new in above}
    for new in gained:
        above = _distances(new, after)
        distances |= {(old, new): above[old] for old in lost if old in above}
    pairs: dict[str, str] = {}
    for old, new in sorted(distances, key=distances.__getitem__):
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    lost_left, gained_left = [old for old in lost if old not in pairs], [n for n in gained if n not in pairs.values()]
    if len(lost_left) == len(gained_left) == 1:
        pairs[lost_left[0]] = gained_left[0]
    return pairs


def _distances(start: str, edges: Edges) -> dict[str, int]:
    distances, waiting = {start: 0}, [start]
    for node in waiting:
        for source in edges.get(node, ()):
            if source not in distances:
                distances[source] = distances[node] + 1
                waiting.append(source)
    return distances


def is_plain_merge(layer: Layer) -> bool:
    """Whether it only lays its branches over or beside each other, so that it could have any number of them."""
    if layer.kind != "Merge" or layer.status:
        return False
    if layer.concat is not None:
        return len(layer.links) == len(layer.concat.sizes) and not layer.steps
    return all(isinstance(step, steps.Broadcast) for step in layer.steps)


def is_plain_window(layer: Layer) -> bool:
    """Whether its kernel, stride, pads and dilation say all there is to say of its field."""
    slides = layer.geometry is not None and all(type(window) is steps.Window for window in layer.windows)
    return slides and len(layer.links) == 1 and not layer.status and _keeps_layout(layer)


def _keeps_layout(layer: Layer) -> bool:
    moves = steps.Permute | steps.Reshape | steps.Split | steps.Join
    return not any(isinstance(step, moves) for step in layer.steps)


def channel_axis_of(window: Layer) -> int:
    return -1 if window.windows[0].axis == 1 else 1


def channel_axis_near(keys: Iterable[str], layers: Mapping[str, Layer]) -> int | None:
    """Where the nearest window that shares these tensors' layout has its channels."""
    neighbours: dict[str, list[str]] = {}
    for layer in filter(_keeps_layout, layers.values()):
        for link in layer.links:
            neighbours.setdefault(layer.key, []).append(link.source)
            neighbours.setdefault(link.source, []).append(layer.key)
    for key in keys:
        for near in _distances(key, neighbours):
            layer = layers[near]
            if layer.windows and _keeps_layout(layer):
                return channel_axis_of(layer)
    return None
