"""Sensitivity by finite differences, which needs no more than to run the model.

Add faint noise to a band of rows. A unit then moves, in the mean square, by the sum of its squared sensitivities to the
pixels of that band. Each unit lies at another offset from the band, so one run gives a point of the curve for every
stride; and bands that fill one stride side by side give the whole curve.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from rfgraph.runtime.distance import distance
from rfgraph.runtime.measured.units import Tally, Units
from rfgraph.runtime.runner import Array
from rfgraph.runtime.samples.feed import as_type

_BANDS_IN_FIELD = 48  # a band is at most this fraction of the field, and so hardly blurs it
_MOST_BANDS = 64  # in one period
_LEAST_RUNS = (128, 32, 16)  # along an axis, over all samples, by the number of axes: a longer band meets more units
_STEPS = (0.001, 0.005, 0.025, 0.1, 0.4)  # the noise, in standard deviations of the sample
_LEAST_GROWTH = 3  # of the squared change when the noise is doubled: 4 if it is linear, 2 if it is all rounding


class Differences:
    def __init__(self, axes: Sequence[int], units: Sequence[Units], samples: int) -> None:
        self._axes, self._units = axes, units
        self._random = np.random.default_rng(0)
        least = ceil(_LEAST_RUNS[min(len(axes), 3) - 1] / samples)
        self._edges = [_edges(each) for each in units]
        self._periods = [ceil(least / (len(edges) - 1)) for edges in self._edges]
        self._step: float | None = None
        self.is_rough = False  # rounding, as in a quantised model, moves the units about as much as the noise does
        bands = sum((len(edges) - 1) * periods for edges, periods in zip(self._edges, self._periods))
        self.runs = samples * (1 + bands) + 2

    def tallies(self, layer: Callable[[Array], Array], x: Array) -> list[Tally]:
        """`layer` runs the model on a sample, and gives the layer's values."""
        plain = layer(x)

        def change(at: int, band: range, step: float, seed: int) -> Array:
            moved = distance(layer(_disturbed(x, self._axes[at], band, step, seed)), plain)
            return self._units[at].sums(np.square(np.where(np.isfinite(moved), moved, 0), dtype=float))

        if self._step is None:
            band = self._bands(0)[0]
            self._step = self._least_step(lambda step: float(change(0, band, step, 0).sum()))
        tallies = [Tally(each) for each in self._units]
        for at, tally in enumerate(tallies):
            for band in self._bands(at):
                tally.add_band(band, change(at, band, self._step, int(self._random.integers(1 << 32))))
        return tallies

    def _least_step(self, change: Callable[[float], float]) -> float:
        """The faintest noise that rounding does not drown."""
        for step in _STEPS:
            if change(2 * step) > _LEAST_GROWTH * change(step) > 0:
                return step
        self.is_rough = True
        return _STEPS[-2]

    def _bands(self, at: int) -> list[range]:
        """Whole periods, spread over the middle of the axis."""
        edges, length, count = self._edges[at], self._units[at].length, self._periods[at]
        middles = (length / 2 + ((number + 0.5) / count - 0.5) * self._units[at].middle for number in range(count))
        starts = (min(max(0, round(middle - edges[-1] / 2)), length - edges[-1]) for middle in middles)
        return [range(start + low, start + high) for start in starts for low, high in pairwise(edges)]


def _edges(units: Units) -> list[int]:
    """Of the bands that fill one period."""
    period = min(units.period, units.length)
    count = min(ceil(period / max(1, units.field // _BANDS_IN_FIELD)), _MOST_BANDS)
    return [period * number // count for number in range(count + 1)]


def _disturbed(x: Array, dim: int, band: range, step: float, seed: int) -> Array:
    cells = (slice(None),) * dim + (slice(band.start, band.stop),)
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], x[cells].shape)
    disturbed = x.copy()
    disturbed[cells] = as_type(x[cells] + signs * step * (float(x.std(dtype=float)) or 1), x.dtype)
    return disturbed
