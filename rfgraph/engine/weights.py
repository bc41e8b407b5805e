"""The weights of a layer's units, from a trace whose reaches carry profiles."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from rfgraph import limits
from rfgraph.engine.profiles import ENTRY_COST, Profiles
from rfgraph.engine.reach import NOTHING, Kind, Reach
from rfgraph.engine.results import Phase, UnitWeights
from rfgraph.engine.states import State
from rfgraph.engine.trace import Trace
from rfgraph.errors import LimitError
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import Shape


class WeightedTrace(Trace):
    """It goes only as far as it is asked to, and no further than its budget of additions allows."""

    profiles: Profiles

    def __init__(self, plain: Trace, axes: Sequence[int], budget: int) -> None:
        self._plain = plain
        self.profiles = Profiles(budget)
        self._visited = {plain.root.key}
        self._failures: dict[str, str] = {}  # by key, why that layer has no weights
        self._known: dict[int, list[UnitWeights | None]] = {}  # by the identity of a state
        super().__init__(plain.layers, plain.root, axes, plain._jointly)

    def _run(self) -> None:
        """Layers are visited once they are asked about."""

    def of(self, key: str) -> list[UnitWeights | None]:
        """By input axis; None for one with no local path."""
        for layer in self._newly_needed(key):
            self._add(layer)
        if key in self._failures:
            raise LimitError(self._failures[key])
        state = self.states[key]
        if id(state) not in self._known:
            places = _dims_of_places(list(state.reaches.values()), self.layers[key].shape or ())
            reaches = [state.reaches.get(axis) for axis in self.axes]
            self._known[id(state)] = [None if reach is None else self._units(reach, places) for reach in reaches]
        return self._known[id(state)]

    def _newly_needed(self, key: str) -> list[Layer]:
        needed, waiting = [], [key]
        while waiting:
            key = waiting.pop()
            if key not in self._visited:
                self._visited.add(key)
                needed.append(self.layers[key])
                waiting += [link.source for link in self.layers[key].links]
        return sorted(needed, key=lambda layer: layer.order)

    def _add(self, layer: Layer) -> None:
        for link in layer.links if self._failures else ():
            if link.source in self._failures:
                self._failures[layer.key] = self._failures[link.source]
                return
        try:
            self._visit(layer)
        except LimitError as error:
            self._failures[layer.key] = str(error)

    def _advance(self, layer: Layer, live: list[tuple[int, Link]]) -> State:
        """The plain trace shows beforehand whether a table is large, as that of a flattened map can be."""
        reaches = self._plain.states[layer.key].reaches
        self.profiles.spend(ENTRY_COST * sum(reaches[axis].table.size for axis in self.axes if axis in reaches))
        return super()._advance(layer, live)

    def _units(self, reach: Reach, places: set[int]) -> UnitWeights:
        channels = reach.places(reach.dims - places)
        if channels:
            reach = reach.without(channels)
        before, _, numbers = reach.table.reshape(3, -1)
        reads = before != NOTHING
        distinct = np.array(sorted(set(numbers[reads].tolist())), dtype=np.int64)
        cells = len(distinct) * int(self.profiles.lengths(distinct).max())
        limits.require(cells, self.profiles.budget, "the number of weights in one layer")
        periods = reach.table.shape[1:]
        phases = tuple(
            Phase(*digit[:3], period, reach.step if digit.kind is Kind.OPEN else 0, digit.pieces)
            for digit, period in zip(reach.digits, periods)
        )
        which = np.where(reads, distinct.searchsorted(numbers), -1)
        first = np.where(reads, -before.round(), 0).astype(np.int64)
        return UnitWeights(self.profiles.stacked(distinct), phases, which.reshape(periods), first.reshape(periods))


def _dims_of_places(reaches: list[Reach], shape: Shape) -> set[int]:
    """The dimensions that tell where a unit is. The others are its channels.

    They are those along which an axis lies. So are those that hold nothing but places within a block, as the 49 of
    [windows, 49, channels] does, unless that leaves none for the channels, as after space-to-depth.
    """
    whole = {dim for reach in reaches for dim in reach.whole_dims}
    parts = [digit for reach in reaches for digit in reach.digits if digit.kind is Kind.PART]
    in_blocks = {
        dim
        for dim in {digit.dim for digit in parts}
        if prod(digit.size for digit in parts if digit.dim == dim) == shape[dim]
    }
    has_channels = bool(set(range(1, len(shape))) - whole - in_blocks)
    return whole | in_blocks if has_channels else whole
