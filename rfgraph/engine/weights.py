"""The weights of a layer's units, from a trace whose reaches carry profiles."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from rfgraph import limits
from rfgraph.engine.profiles import ENTRY_COST, Profiles, distinct_numbers
from rfgraph.engine.reach import NOTHING, Kind, Reach
from rfgraph.engine.results import Phase, UnitWeights
from rfgraph.engine.states import State
from rfgraph.engine.symmetry import even_handed
from rfgraph.engine.trace import Trace
from rfgraph.errors import LimitError
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import Shape


class Weighing:
    """The weights of any layer of a plain trace. Where all axes are treated alike, only the first is followed."""

    def __init__(self, plain: Trace, axes: Sequence[int], budget: int) -> None:
        profiles = Profiles(budget)
        self._axes, self._even_handed = axes, even_handed(plain, axes)
        self._first, self._all = WeightedTrace(plain, axes[:1], profiles), WeightedTrace(plain, axes, profiles)
        self._known: dict[int, list[UnitWeights | None]] = {}  # by the identity of a state

    def of(self, key: str) -> list[UnitWeights | None]:
        """By input axis; None for one with no local path."""
        trace = self._first if key in self._even_handed else self._all
        state = trace.state_of(key)
        if id(state) not in self._known:
            found = trace.units_of(key)
            self._known[id(state)] = found if trace is self._all else [self._on(axis, found[0]) for axis in self._axes]
        return self._known[id(state)]

    def _on(self, axis: int, units: UnitWeights | None) -> UnitWeights | None:
        """The first axis's weights, for another."""
        if units is None:
            return None
        return units._replace(phases=tuple(phase._replace(dim=axis) for phase in units.phases))


class WeightedTrace(Trace):
    """It goes only as far as it is asked to, and no further than the budget of its profiles allows."""

    profiles: Profiles

    def __init__(self, plain: Trace, axes: Sequence[int], profiles: Profiles) -> None:
        self._plain = plain
        self.profiles = profiles
        self._visited = {plain.root.key}
        self._failures: dict[str, str] = {}  # by key, why that layer has no weights
        super().__init__(plain.layers, plain.root, axes, plain.jointly)

    def _run(self) -> None:
        """Layers are visited once they are asked about."""

    def state_of(self, key: str) -> State:
        for layer in self._newly_needed(key):
            self._add(layer)
        if key in self._failures:
            raise LimitError(self._failures[key])
        return self.states[key]

    def units_of(self, key: str) -> list[UnitWeights | None]:
        reaches = self.state_of(key).reaches
        places = _dims_of_places(list(reaches.values()), self.layers[key].shape or ())
        return [self._units(reaches[axis], places) if axis in reaches else None for axis in self.axes]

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
        for link in layer.links:
            if link.source in self._failures:
                self._failures[layer.key] = self._failures[link.source]
                return
        try:
            self._visit(layer)
        except LimitError as error:
            self._failures[layer.key] = str(error)

    def _advance(self, layer: Layer, live: list[tuple[int, Link]]) -> State:
        """The plain trace shows beforehand whether any local path is left, and whether its table is large."""
        plain = self._plain.states[layer.key]
        entries = sum(plain.reaches[axis].table.size for axis in self.axes if axis in plain.reaches)
        if not entries:
            return plain._replace(reaches={})
        self.profiles.spend(ENTRY_COST * entries)
        return super()._advance(layer, live)

    def _units(self, reach: Reach, places: set[int]) -> UnitWeights:
        channels = reach.places(reach.dims - places)
        if channels:
            reach = reach.without(channels)
        before, _, numbers = reach.table.reshape(3, -1)
        reads = before != NOTHING
        distinct = distinct_numbers(numbers[reads])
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
