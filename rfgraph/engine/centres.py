"""How far apart the centres of the branches at a merge are."""

from collections import defaultdict

from rfgraph.engine.fields import Fields
from rfgraph.engine.reach import Reach
from rfgraph.engine.rules import Effects, carry


class Centres:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._known: dict[Reach, float | None] = {}

    def offset(self, key: str) -> float:
        """The greatest distance on any axis, in input positions."""
        layer, trace = self._fields.layers[key], self._fields.joint
        arrivals = [
            (number, carry(trace.states[link.source].reaches, link.steps, defaultdict(Effects)))
            for number, link in enumerate(layer.links)
            if link.source in trace.states
        ]
        results = {axis: reach for axis, reach in trace.states[key].reaches.items() if axis in self._fields.axes}
        spread = 0.0
        for axis, result in results.items():
            if result.open is None or (layer.concat and layer.concat.axis in result.whole_dims):
                continue
            flattened = any(other is not result and other.whole_dims & result.whole_dims for other in results.values())
            centres = []
            for number, reaches in arrivals:
                reach = reaches.get(axis) if (key, number, axis) not in trace.cuts else None
                if reach and reach.open is not None and (centre := self._centre(reach)) is not None:
                    repeats = 1 if flattened else reach.digits[reach.open].inner
                    centres.append(centre - reach.pitch * (repeats - 1) / repeats / 2)
            spread = max(spread, max(centres, default=0) - min(centres, default=0))
        return spread

    def _centre(self, reach: Reach) -> float | None:
        """Of the unit at position 0, averaged over a period."""
        if reach not in self._known:
            table = reach.table
            regular = not reach.drifts and not reach.has_holes
            middle = float(table[1].sum() - table[0].sum()) / table.size if regular else None
            self._known[reach] = None if middle is None else middle - reach.pitch * (reach.period - 1) / 2
        return self._known[reach]
