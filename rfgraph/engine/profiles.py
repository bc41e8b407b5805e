"""The weights that units give to the positions in their fields.

A profile is the weight of each position from a unit's first to its last. It does not say where the unit lies, so units
that differ only by a shift share one. A weighted reach has the number of each unit's profile in a third row of its
table. Every step moves that row along with the other two, and only a union has to look at the weights themselves.

Three taps two cells apart, each with the profile [1], give [1/3, 0, 1/3, 0, 1/3].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.graph.steps import Cells

Weights = NDArray[np.float64]

POINT = 0  # the number of the profile [1]
ENTRY_COST = 4  # a table's entry takes about as long to handle as this many additions

_NO_TAP = -1
_FAINTEST = 1e-300  # far out in a very deep field a weight would round to 0, and pass for a hole
_WIDE = 200  # from this length on, a Python loop over profiles is quicker than indexing each of their cells
_BATCH = 1 << 10  # narrow profiles added at a time


class _Terms(NamedTuple):
    """Runs of stored weights, each to be added to a new profile."""

    source: Cells
    target: Cells
    length: Cells
    times: Cells


class Profiles:
    """All the profiles of one trace, end to end in one array. A profile's number is the place of its length there."""

    def __init__(self, budget: int) -> None:
        self.budget = budget  # of weights added up
        self.spent = 0
        self._cells = np.ones(2)
        self._used = 2
        self._by_taps: dict[bytes, int] = {}

    def lengths(self, numbers: Cells) -> Cells:
        return self._cells[numbers].astype(np.int64)

    def stacked(self, numbers: Cells) -> Weights:
        """A row for each of these profiles, filled out with zeros."""
        lengths = self.lengths(numbers)
        places = np.arange(lengths.max())
        cells = self._cells.take(numbers[:, None] + 1 + places, mode="clip")
        return np.where(places < lengths[:, None], cells, 0)

    def mean(self, table: Weights, axes: tuple[int, ...]) -> Weights:
        """Take these axes out of a weighted table. Each entry along them that reads anything counts alike."""
        self.spend(table[0].size)
        kept = [axis for axis in range(table.ndim) if axis not in axes]
        shape = [table.shape[axis] for axis in kept]
        united: Weights = table.max(axes).reshape(3, -1)
        taps = table.transpose(*kept, *axes).reshape(3, united.shape[1], -1)
        # A unit whose taps are all the same keeps their profile, which the maximum has already given it.
        mixed = ((taps != united[..., None]).any(0) & (taps[0] != -np.inf)).any(1)
        if mixed.any():
            united[2, mixed] = self._numbers(taps[:, mixed], united[0, mixed])
        return united.reshape(shape)

    def _numbers(self, taps: Weights, before: Weights) -> list[int]:
        """The profile of each unit. Those with the same taps, in this layer or an earlier one, are worked out once."""
        patterns = np.empty((len(before), taps.shape[2], 2))
        patterns[..., 0] = np.rint(before[:, None] - taps[0])  # where the tap's field starts within the unit's
        patterns[..., 1] = taps[2]
        patterns[taps[0] == -np.inf] = _NO_TAP
        keys: list[bytes] = patterns.reshape(len(before), -1).view(f"V{patterns[0].nbytes}").ravel().tolist()
        fresh = {key: unit for unit, key in enumerate(keys) if key not in self._by_taps}
        if fresh:
            numbers = self._make(patterns[list(fresh.values())].astype(np.int64))
            self._by_taps.update(zip(fresh, numbers.tolist()))
        return [self._by_taps[key] for key in keys]

    def _make(self, patterns: Cells) -> Cells:
        """New profiles, from an (offset, profile) pair for each tap of each unit."""
        offsets, sources = patterns[..., 0], patterns[..., 1]
        is_tap = sources != _NO_TAP
        lengths = np.where(is_tap, offsets + self.lengths(np.maximum(sources, POINT)), 0).max(1)
        units, taps, times = _runs(patterns, is_tap)
        read = sources[units, taps]
        read_lengths = self.lengths(read)
        self.spend(read_lengths.sum(dtype=float) + lengths.sum(dtype=float))

        starts = (lengths + 1).cumsum() - (lengths + 1)
        sums = np.zeros(starts[-1] + lengths[-1] + 1)
        self._add(sums, _Terms(read + 1, starts[units] + 1 + offsets[units, taps], read_lengths, times))
        means = sums / is_tap.sum(1).repeat(lengths + 1)
        np.maximum(means, _FAINTEST, out=means, where=sums > 0)
        means[starts] = lengths
        numbers: Cells = self._store(means) + starts
        return numbers

    def spend(self, cells: float) -> None:
        limits.require(self.spent + cells, self.budget, "the number of weights to add up")
        self.spent += int(cells)

    def _add(self, sums: Weights, terms: _Terms) -> None:
        if len(terms.length) < 16 or terms.length.max() >= _WIDE:
            for source, target, length, times in zip(*(column.tolist() for column in terms)):
                weights = self._cells[source : source + length]
                sums[target : target + length] += weights if times == 1 else weights * times
            return
        for start in range(0, len(terms.length), _BATCH):
            self._add_narrow(sums, _Terms(*(column[start : start + _BATCH] for column in terms)))

    def _add_narrow(self, sums: Weights, terms: _Terms) -> None:
        ends = terms.length.cumsum()
        sources = np.arange(ends[-1]) + (terms.source - ends + terms.length).repeat(terms.length)
        weights = self._cells[sources]
        if terms.times.max() > 1:
            weights *= terms.times.repeat(terms.length)
        first = terms.target.min()
        added = np.bincount(sources + (terms.target - first - terms.source).repeat(terms.length), weights)
        sums[first : first + len(added)] += added

    def _store(self, cells: Weights) -> int:
        start, end = self._used, self._used + len(cells)
        if end > len(self._cells):
            grown = np.empty(2 * end)
            grown[:start] = self._cells[:start]
            self._cells = grown
        self._cells[start:end] = cells
        self._used = end
        return start


def _runs(patterns: Cells, is_tap: NDArray[np.bool_]) -> tuple[Cells, Cells, Cells]:
    """Unit, first tap and length of each run of equal taps, such as the channels of one piece of a concatenation."""
    begins = np.ones(is_tap.size + 1, dtype=bool)
    begins[:-1].reshape(is_tap.shape)[:, 1:] = (patterns[:, 1:] != patterns[:, :-1]).any(2)
    edges = begins.nonzero()[0]
    real = is_tap.ravel()[edges[:-1]]
    units, taps = np.divmod(edges[:-1][real], is_tap.shape[1])
    return units, taps, (edges[1:] - edges[:-1])[real]
