"""How far apart the centres of the branches at a merge are."""

from collections import defaultdict
from collections.abc import Sequence

from rfgraph.engine.effects import Effects
from rfgraph.engine.figures import repeats
from rfgraph.engine.reach import NOTHING, Reach, Reaches
from rfgraph.engine.rules import carry
from rfgraph.engine.trace import Trace
from rfgraph.graph.layers import Link
from rfgraph.graph.steps import Step


class Centres:
    def __init__(self, trace: Trace, axes: Sequence[int]) -> None:
        self._trace, self._axes = trace, axes
        self._known: dict[Reach, float | None] = {}
        self._by_route: dict[tuple[str, tuple[Step, ...]], dict[int, float | None]] = {}

    def offset(self, key: str) -> float:
        """The greatest distance on any axis, in input positions."""
        layer, states = self._trace.layers[key], self._trace.states
        arrivals = {number: self._arriving(link) for number, link in enumerate(layer.links) if link.source in states}
        offset = 0.0
        for axis in self._axes:
            result = states[key].reaches.get(axis)
            if result is None or result.open is None or (layer.concat and layer.concat.axis in result.whole_dims):
                continue
            local = [each for number, each in arrivals.items() if (key, number, axis) not in self._trace.cuts]
            centres = [centre for each in local if (centre := each[axis]) is not None]
            if centres:
                offset = max(offset, max(centres) - min(centres))
        return offset

    def _arriving(self, link: Link) -> dict[int, float | None]:
        """By axis, the centre of the first unit that a link brings. In a dense block many layers read one tensor."""
        route = link.source, link.steps
        if route not in self._by_route:
            reaches = carry(self._trace.states[link.source].reaches, link.steps, defaultdict(Effects))
            self._by_route[route] = {axis: self._first_unit(reaches, axis) for axis in self._axes}
        return self._by_route[route]

    def _first_unit(self, reaches: Reaches, axis: int) -> float | None:
        """Its centre. The units that repeat one cell are taken to be spread evenly about that cell's."""
        reach = reaches.get(axis)
        if reach is None:
            return None
        if reach not in self._known:
            self._known[reach] = _first_cell(reach)
        centre = self._known[reach]
        others = [reaches[other] for other in self._axes if other != axis and other in reaches]
        count = repeats(reach, others) or 1
        return None if centre is None else centre - reach.pitch * (count - 1) / count / 2


def _first_cell(reach: Reach) -> float | None:
    """The centre of the cell at position 0, averaged over a period."""
    if reach.open is None or reach.regularity:
        return None
    befores, lasts = reach.table.reshape(2, -1).sum(1).tolist()
    if befores == NOTHING:  # it has holes
        return None
    mean: float = (lasts - befores) / reach.table.size
    return mean - reach.pitch * (reach.period - 1) / 2
