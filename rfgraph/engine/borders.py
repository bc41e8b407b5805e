"""The same pass with the real borders, for regions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rfgraph.engine import merge
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.engine.rules import Effects, carry
from rfgraph.engine.trace import Cut
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Status


def real_reaches(
    layers: Mapping[str, Layer], root: Layer, axes: Sequence[int], cuts: set[Cut]
) -> Iterator[tuple[str, Reaches]]:
    """Each tensor's reaches in turn, holding only those still to be read. `cuts` are the global links."""
    readers = Counter(link.source for layer in layers.values() for link in layer.links)
    held = {root.key: {axis: Reach.bordered(axis, (root.shape or ())[axis]) for axis in axes}}
    yield root.key, held[root.key]
    for layer in layers.values():
        arrivals = []
        for number, link in enumerate(layer.links):
            if link.source in held and layer.status < Status.DYNAMIC:
                kept = {axis: r for axis, r in held[link.source].items() if (layer.key, number, axis) not in cuts}
                arrivals.append((link.piece, carry(kept, link.steps, defaultdict(Effects), bordered=True)))
            readers[link.source] -= 1
            if not readers[link.source]:
                held.pop(link.source, None)
        if arrivals:
            held[layer.key] = _meet(layer, arrivals, axes)
            yield layer.key, held[layer.key]


def _meet(layer: Layer, arrivals: list[tuple[int, Reaches]], axes: Sequence[int]) -> Reaches:
    if len(arrivals) > 1 and len({id(reach) for _, reaches in arrivals for reach in reaches.values()}) > len(axes):
        arrivals = [(piece, _share_holes(reaches)) for piece, reaches in arrivals]
    result = {}
    for axis in axes:
        pieces = [(piece, reaches[axis]) for piece, reaches in arrivals if axis in reaches]
        if pieces and layer.concat:
            result[axis] = merge.concatenate(dict(pieces), layer.concat)
        elif pieces:
            result[axis] = merge.union([reach for _, reach in pieces])
    return result


def _share_holes(reaches: Reaches) -> Reaches:
    """A unit that lies in one axis's padding reads nothing along the others; a merge would hide that."""
    shared = dict(reaches)
    for holed_axis, holed in reaches.items():
        if len(reaches) > 1 and holed.has_holes:
            shared.update({axis: merge.blanked(shared[axis], holed) for axis in reaches if axis != holed_axis})
    return shared
