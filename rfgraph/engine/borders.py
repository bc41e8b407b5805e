"""The same pass with the real borders, for regions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rfgraph.engine import merge, runs
from rfgraph.engine.effects import Effects
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.engine.rules import carry
from rfgraph.engine.states import Cut
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import NO_CELL, AxisMap, Status, Step


def real_reaches(
    layers: Mapping[str, Layer], root: Layer, seeds: Reaches, cuts: set[Cut], count_laps: bool = False
) -> Iterator[tuple[str, Reaches]]:
    """Each tensor's reaches in turn, holding only those still to be read. `cuts` are the global links.

    With `count_laps` a cell that is moved from one end of a map to the other goes up or down by 1. A roll and its
    reverse then cancel, unless something between them has mixed the moved cells with the rest.
    """
    readers = Counter(link.source for layer in layers.values() for link in layer.links)
    held = {root.key: seeds}
    yield root.key, seeds
    for layer in layers.values():
        arrivals = []
        for number, link in enumerate(layer.links):
            if link.source in held and layer.status < Status.DYNAMIC:
                kept = {axis: r for axis, r in held[link.source].items() if (layer.key, number, axis) not in cuts}
                arrived = _with_laps(kept, layer, link) if count_laps else _carried(kept, link.steps)
                arrivals.append((link.piece, arrived))
            readers[link.source] -= 1
            if not readers[link.source]:
                held.pop(link.source, None)
        if arrivals:
            held[layer.key] = _meet(layer, arrivals, list(seeds))
            yield layer.key, held[layer.key]


def _carried(reaches: Reaches, steps: tuple[Step, ...]) -> Reaches:
    return carry(reaches, steps, defaultdict(Effects), bordered=True)


def _with_laps(reaches: Reaches, layer: Layer, link: Link) -> Reaches:
    for step in link.steps:
        reaches = _carried(reaches, (step,))
        if isinstance(step, AxisMap) and step.wraps:
            reaches = {axis: _lapped_by_map(reach, step) for axis, reach in reaches.items()}
    concat = layer.concat
    if concat and concat.laps:
        reaches = {axis: _lapped(reach, concat.axis, concat.laps[link.piece]) for axis, reach in reaches.items()}
    return reaches


def _lapped_by_map(reach: Reach, step: AxisMap) -> Reach:
    """The outputs that wrap read outside every run, so each has a row of its own."""
    if step.axis not in reach.dims:
        return reach
    reach, place = reach.along(step.axis, step.size)
    outputs = runs.tabled(reach.digits[place].pieces or runs.listed(step.size))
    real = step.real_taps(outputs)
    laps = np.where(real == NO_CELL, 0, np.rint((real - step.taps(outputs)) / step.length))
    shape = [len(outputs) if at == place else 1 for at in range(len(reach.digits))]
    return reach.like(reach.table + np.reshape([-laps.min(0), laps.max(0)], (2, *shape)), reach.digits)


def _lapped(reach: Reach, dim: int, lap: int) -> Reach:
    if dim not in reach.dims or not lap:
        return reach
    return reach.like(np.array([reach.table[0] - lap, reach.table[1] + lap]), reach.digits)


def _meet(layer: Layer, arrivals: list[tuple[int, Reaches]], axes: Sequence[int]) -> Reaches:
    distinct = {reach for _, reaches in arrivals for reach in reaches.values()}
    if len(arrivals) > 1 and len(distinct) > len(axes):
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
