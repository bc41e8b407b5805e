"""Sensitivity by automatic differentiation, which gives every position of the input at once.

Weigh some cells of the layer by random signs. The squared gradient of their sum is then, in the mean, the sum of their
squared gradients. A whole row of units gives the curve along the rows, as finite differences do; single units give the
heat map.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import ceil

import numpy as np

from rfgraph.runtime.measured.units import Tally, Units
from rfgraph.runtime.runner import Array

Gradient = Callable[[Array], Array]  # from a weight for each cell of the layer to the input's gradient of their sum

_LEAST_RUNS = (128, 16, 8)  # along an axis, over all samples, by the number of axes
_HEAT_MAP_UNITS = 32


class Gradients:
    def __init__(self, axes: Sequence[int], units: Sequence[Units], samples: int) -> None:
        self._axes, self._units = axes, units
        self._random = np.random.default_rng(0)
        self._middle = [_middle_units(each) for each in units]
        self._lines = ceil(_LEAST_RUNS[min(len(axes), 3) - 1] / samples)
        self._singles = ceil(_HEAT_MAP_UNITS / samples) if len(axes) > 1 else 0
        self.runs = samples * (len(axes) * self._lines + self._singles)
        # The heat map has room for the input around any of the middle units.
        centres = [each.centres[middle] for each, middle in zip(units, self._middle)]
        self.first = [-int(each.max()) for each in centres]
        self.heat_map = np.zeros([each.length + int(np.ptp(found)) for each, found in zip(units, centres)])

    def tallies(self, shape: tuple[int, ...], gradient: Gradient) -> list[Tally]:
        tallies = [Tally(each) for each in self._units]
        for at, tally in enumerate(tallies):
            for unit in self._chosen(at, self._lines):
                squares = self._squares(shape, gradient, {at: unit})
                tally.add_unit(unit, np.einsum(squares, range(squares.ndim), [at]))
        self._add_to_heat_map(shape, gradient)
        return tallies

    def _add_to_heat_map(self, shape: tuple[int, ...], gradient: Gradient) -> None:
        heat_map = np.zeros_like(self.heat_map)
        for unit in zip(*(self._chosen(at, self._singles) for at in range(len(self._axes)))):
            starts = [-int(each.centres[number]) - first for each, number, first in zip(self._units, unit, self.first)]
            place = tuple(slice(start, start + each.length) for start, each in zip(starts, self._units))
            heat_map[place] += self._squares(shape, gradient, dict(enumerate(unit)))
        self.heat_map += heat_map / (heat_map.sum() or 1)

    def _chosen(self, at: int, count: int) -> list[int]:
        return [int(unit) for unit in np.resize(self._random.permutation(self._middle[at]), count)]

    def _squares(self, shape: tuple[int, ...], gradient: Gradient, unit: Mapping[int, int]) -> Array:
        """By spatial position, for the cells that belong to these units; on an axis that is left out, to any."""
        signs = self._random.choice(np.array([-1, 1], np.float32), shape)
        for at, number in unit.items():
            signs *= self._units[at].numbers(shape) == number
        squares = np.nan_to_num(np.square(gradient(signs), dtype=float), posinf=0)
        return np.asarray(np.einsum(squares, range(squares.ndim), list(self._axes)))


def _middle_units(units: Units) -> Array:
    """Those in the middle of the axis, or else the nearest."""
    away = np.abs(units.centres - (units.length - 1) / 2)
    return np.flatnonzero(away <= max(units.middle / 2, away.min()))
