"""The weights that units give to the positions in their fields.

A profile is the weight of each position from a unit's first to its last. It does not say where the unit lies, so units
that differ only by a shift share one. A weighted reach has the number of each unit's profile in a third row of its
table. Every step moves that row along with the other two, and only a union has to look at the weights themselves.

Three taps two cells apart, each with the profile [1], give [1/3, 0, 1/3, 0, 1/3].
"""

from __future__ import annotations

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.graph.steps import Cells

Weights = NDArray[np.float64]

POINT = 1  # the number of the profile [1]
_NO_TAP = 0  # and of the empty one

ENTRY_COST = 4  # a table's entry takes about as long to handle as this many additions
_TURN_COST = 400  # and so does one turn of a Python loop

_FEW_TAPS = 12
_FAINTEST = 1e-300  # far out in a very deep field a weight would round to 0, and pass for a hole
_FIRST_ROOM = 1 << 19  # memory is taken only as it is filled, and growing costs a copy
_BATCH = 1 << 16  # weights gathered at a time


class Profiles:
    """All the profiles of one trace, end to end in one array. A profile's number is the place of its length there."""

    def __init__(self, budget: int) -> None:
        self.budget = budget  # of weights added up
        self.spent = 0
        self._cells = np.empty(_FIRST_ROOM)
        self._used = 0
        self._blank(3)[:] = 0, 1, 1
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
        self.spend(table.size // 3)
        kept = [axis for axis in range(table.ndim) if axis not in axes]
        shape = [table.shape[axis] for axis in kept]
        united: Weights = table.max(axes).reshape(3, -1)
        taps = table.transpose(*kept, *axes).reshape(3, united.shape[1], -1)
        # A unit whose taps are all the same keeps their profile, which the maximum has already given it.
        mixed = ((taps != united[..., None]).any(0) & (taps[0] != -np.inf)).any(1)
        if mixed.all():
            united[2] = self._numbers(taps, united[0])
        elif mixed.any():
            united[2, mixed] = self._numbers(taps[:, mixed], united[0, mixed])
        return united.reshape(shape)

    def _numbers(self, taps: Weights, before: Weights) -> list[int]:
        """The profile of each unit. Those with the same taps, in this layer or an earlier one, are worked out once."""
        patterns = np.empty((len(before), taps.shape[2], 2))
        patterns[..., 0] = np.rint(before[:, None] - taps[0])  # where the tap's field starts within the unit's
        patterns[..., 1] = taps[2]
        patterns[taps[0] == -np.inf] = 0, _NO_TAP
        keys: list[bytes] = patterns.reshape(len(before), -1).view(f"V{patterns[0].nbytes}").ravel().tolist()
        fresh = {key: unit for unit, key in enumerate(keys) if key not in self._by_taps}
        if fresh:
            numbers = self._make(patterns[list(fresh.values())].astype(np.int64))
            self._by_taps.update(zip(fresh, numbers.tolist()))
        return [self._by_taps[key] for key in keys]

    def _make(self, patterns: Cells) -> Cells:
        """New profiles, from an (offset, profile) pair for each tap of each unit."""
        offsets, sources = patterns[..., 0], patterns[..., 1]
        lengths = (offsets + self.lengths(sources)).max(1)
        longest = int(lengths.max())
        is_at_once = longest < _TURN_COST and sources.size > _FEW_TAPS
        self.spend((sources.size if is_at_once else len(patterns)) * longest)
        numbers = self._used + np.arange(len(patterns)) * (1 + longest)
        rows = self._blank(len(patterns) * (1 + longest)).reshape(len(patterns), -1)
        if is_at_once:
            self._add_at_once(offsets, sources, rows[:, 1:])
        else:
            self._add_in_turn(patterns, rows[:, 1:])
        rows /= (sources != _NO_TAP).sum(1, keepdims=True)
        rows[(rows > 0) & (rows < _FAINTEST)] = _FAINTEST
        rows[:, 0] = lengths
        return numbers

    def spend(self, additions: float) -> None:
        limits.require(self.spent + additions, self.budget, "the number of weights to add up")
        self.spent += int(additions)

    def _add_at_once(self, offsets: Cells, sources: Cells, sums: Weights) -> None:
        """For many narrow profiles. With zeros on both sides of a profile, each shift of it is a window of that row."""
        length = sums.shape[1]
        distinct, margin = distinct_numbers(sources), int(offsets.max())
        rows, stacked = np.zeros((len(distinct), margin + length)), self.stacked(distinct)
        rows[:, margin : margin + stacked.shape[1]] = stacked
        starts = distinct.searchsorted(sources) * rows.shape[1] + margin - offsets
        windows = np.ndarray((rows.size - length + 1, length), buffer=rows, strides=(rows.itemsize,) * 2)
        batch = max(1, _BATCH // (starts.shape[1] * length))
        for at in range(0, len(starts), batch):
            sums[at : at + batch] = windows[starts[at : at + batch].T].sum(0)

    def _add_in_turn(self, patterns: Cells, sums: Weights) -> None:
        """Equal taps in a row, such as the channels of one piece of a concatenation, are added together."""
        cells = self._cells
        for row, taps in zip(sums, patterns.tolist()):
            for (offset, source), equals in groupby(taps):
                length, times = int(cells.item(source)), len(list(equals))
                self.spend(_TURN_COST + length)
                weights, covered = cells[source + 1 : source + 1 + length], row[offset : offset + length]
                covered += weights if times == 1 else weights * times

    def _blank(self, count: int) -> Weights:
        """The next cells of the array, all 0, to be filled in place."""
        start, end = self._used, self._used + count
        if end > len(self._cells):
            grown = np.empty(2 * end)
            grown[:start] = self._cells[:start]
            self._cells = grown
        self._cells[start:end] = 0
        self._used = end
        return self._cells[start:end]


def distinct_numbers(numbers: NDArray[Any]) -> Cells:
    """Ascending. `np.unique` would import more of NumPy, which takes longer than most traces do."""
    return np.array(sorted(set(numbers.ravel().tolist())), dtype=np.int64)
