"""Where the units of one layer lie along each of the input's axes, and a tally of sensitivity around them."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.report.core import Analysis
from rfgraph.report.regions import Part, region
from rfgraph.report.rows import Row
from rfgraph.runtime.runner import Array, RunError


@dataclass(frozen=True)
class Units:
    """Along one axis. The layer's dimension `dim` holds them, each `inner` indices long, perhaps several times over."""

    dim: int
    inner: int
    length: int  # of the input
    period: int  # the least shift of the input that moves the units by a whole number
    first: Array  # the first position of each unit's field, with the borders ignored
    last: Array

    @property
    def centres(self) -> Array:
        return np.asarray((self.first + self.last) // 2)

    @property
    def field(self) -> int:
        return int((self.last - self.first).max()) + 1

    @property
    def middle(self) -> float:
        """The length around the input's centre that is probed: half of it, or less if the borders would cut fields."""
        return min(max(self.length - self.field / 2, self.length / 4), self.length / 2)

    def numbers(self, shape: tuple[int, ...]) -> Array:
        """The unit that each cell of the layer belongs to. It broadcasts to the layer's shape."""
        numbers = np.arange(shape[self.dim]) // self.inner % len(self.first)
        return numbers.reshape([-1 if dim == self.dim else 1 for dim in range(len(shape))])

    def sums(self, values: Array) -> Array:
        """For each unit, the sum over all its cells."""
        others = tuple(dim for dim in range(values.ndim) if dim != self.dim)
        return np.bincount(self.numbers(values.shape).ravel(), values.sum(others, float), len(self.first))


def units_of(report: Analysis, row: Row) -> list[Units]:
    source, shape, found = report.input(row.input), row.shape or (), []
    for at, axis in enumerate(source.axes):
        placing = source.fields.course(row.key, axis).placing if row.is_known else None
        if placing is None or not row.rf or row.rf[at] is None:
            raise RFGraphError(
                f"the units of layer '{row.name}' have no places along axis {axis} to measure from; "
                "name an earlier layer"
            )
        # A tiny input is traced as a larger copy, which has more cells.
        traced = (source.fields.layers[row.key].shape or ())[placing.dim]
        count = placing.cells * shape[placing.dim] // traced
        period = source.fields.multiple(axis, [row.key])
        in_period = min(count, max(1, round(period / abs(placing.pitch))))
        boxes = np.array([_box(report, row, placing.dim, number * placing.inner, at) for number in range(in_period)])
        laps, phases = np.divmod(np.arange(count), in_period)
        first, last = boxes[phases].T + np.rint(laps * in_period * placing.pitch).astype(int)
        found.append(Units(placing.dim, placing.inner, source.size[at], period, first, last))
    return found


def _box(report: Analysis, row: Row, dim: int, index: int, at: int) -> list[int]:
    unit: list[Part] = [index if each == dim else slice(None) for each in range(len(row.shape or ()))]
    boxes = region(report, row, unit).unclipped
    box = boxes[at] if boxes else None
    if box is None:  # it reads nothing, as between the taps of a transposed convolution
        position = round(index * ((row.stride or ())[at] or 0))
        return [position, position]
    return box


def require_shape(values: Array, row: Row) -> None:
    if values.shape[1:] != (row.shape or ())[1:] or not prod(values.shape):
        raise RunError(f"layer '{row.name}' has another shape when it is run than the analysis gives it")


class Tally:
    """Along one axis: the squared sensitivity by the offset of a position from the centre of a unit's field."""

    def __init__(self, units: Units) -> None:
        self._units = units
        self.first = -int(units.centres.max())  # the offset of `weights[0]`
        self.weights = np.zeros(units.length - int(units.centres.min()) - self.first)
        self.outside = 0.0  # the part of their sum that lies outside the unit's field

    def add_band(self, band: range, by_unit: Array) -> None:
        """Each unit's sensitivity to these positions together, which is shared evenly among them."""
        units = self._units
        for position in band:
            np.add.at(self.weights, position - units.centres - self.first, by_unit / len(band))
        self.outside += float(by_unit[(units.last < band.start) | (units.first >= band.stop)].sum())

    def add_unit(self, unit: int, by_position: Array) -> None:
        """One unit's sensitivity to each position."""
        units, positions = self._units, np.arange(self._units.length)
        self.weights[positions - units.centres[unit] - self.first] += by_position
        self.outside += float(by_position[(positions < units.first[unit]) | (positions > units.last[unit])].sum())

    def add_evenly(self, other: Tally) -> None:
        """So that each sample counts as much as another, however strong its gradients are."""
        if total := other.weights.sum():
            self.weights += other.weights / total
            self.outside += other.outside / total
