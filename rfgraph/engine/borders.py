"""The same pass with the real borders, for regions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rfgraph.engine import merge
from rfgraph.engine.reach import Digit, Kind, Reach
from rfgraph.engine.rules import Effects, carry
from rfgraph.engine.trace import Cut
from rfgraph.graph import Layer, Link
from rfgraph.graph.steps import Pad, Status

Reaches = dict[int, Reach]  # by input axis; an axis with no local path is absent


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
                arrivals.append((link.piece, _arrive(kept, link)))
            readers[link.source] -= 1
            if not readers[link.source]:
                held.pop(link.source, None)
        if arrivals:
            held[layer.key] = _meet(layer, arrivals, axes)
            yield layer.key, held[layer.key]


def _arrive(reaches: Reaches, link: Link) -> Reaches:
    for step in link.steps:
        if isinstance(step, Pad) and not any(reach.places((step.axis,)) for reach in reaches.values()):
            reaches = {axis: _varying(reach, step.axis, step.length) for axis, reach in reaches.items()}
        carried = {axis: carry(reach, (step,), Effects()) for axis, reach in reaches.items()}
        reaches = {axis: reach for axis, reach in carried.items() if reach is not None}
        if len(reaches) < len(carried):
            return {}  # nothing is read along one axis, so nothing is read at all
    return reaches


def _varying(reach: Reach, dim: int, length: int) -> Reach:
    """Give a dimension a digit, so that padding along it leaves empty cells."""
    table = np.broadcast_to(reach.table[..., None], (*reach.table.shape, length))
    return reach.like(table, (*reach.digits, Digit(dim, 1, length, Kind.PLAIN))).sorted()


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
