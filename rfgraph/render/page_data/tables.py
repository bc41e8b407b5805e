"""The numbers that give every unit's box and weights, stored once however many layers share them."""

from __future__ import annotations

import json
import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.engine.boxes import Lookup
from rfgraph.engine.results import UnitWeights
from rfgraph.errors import argument

_EMPTY = 1 << 51  # stands for a unit that reads nothing; differences from it are still exact
_SHADES = 255
_FEWEST_BINS = 32
_MOST_SHADES = 1 << 15  # for one axis of one layer


class Tables:
    """Arrays lie end to end in one compressed array. Entries say how to read them, and layers hold their numbers."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[np.float64]] = []
        self._offsets: dict[bytes, int] = {}
        self._size = 0
        self._entries: dict[str, int] = {}

    def spans(self, lookup: Lookup | None, dims: list[int]) -> int | None:
        """`dims` are the dimensions that a unit's index has."""
        if lookup is None:
            return None
        ends = np.array([lookup.first, lookup.last])
        digits = [
            [dims.index(digit.dim), digit.inner, digit.size, rows, digit.pieces]
            for digit, rows in zip(lookup.digits, lookup.first.shape)
        ]
        return self._entry(offset=self._offset(np.where(np.isinf(ends), _EMPTY, ends)), digits=digits)

    def weights(self, units: UnitWeights | None, dims: list[int], most_bins: int) -> int | None:
        """None if they vary along a dimension that the index leaves out, or if too many kinds of unit differ."""
        if units is None or any(phase.dim not in dims for phase in units.phases):
            return None
        bins = min(most_bins, _MOST_SHADES // len(units.weights))
        if bins < min(_FEWEST_BINS, units.weights.shape[1]):
            return None
        shades = [_shades(weights[:span], bins) for weights, span in zip(units.weights, units.spans)]
        digits = [
            [dims.index(phase.dim), phase.inner, phase.size, rows, phase.lookup_pieces]
            for phase, rows in zip(units.phases, units.which.shape)
        ]
        kinds = [[self._offset(each), len(each)] for each in shades]
        return self._entry(offset=self._offset(units.which), digits=digits, kinds=kinds)

    def to_dict(self) -> dict[str, Any]:
        # Differences between neighbours repeat, so they compress to almost nothing.
        steps = np.diff(np.concatenate([np.zeros(1), *self._arrays]))
        packed = b64encode(zlib.compress(steps.astype("<f8").tobytes(), 4)).decode()
        return {"packed": packed, "entries": list(map(json.loads, self._entries)), "empty": _EMPTY, "shades": _SHADES}

    def _entry(self, **entry: Any) -> int:
        return self._entries.setdefault(json.dumps(entry, default=int), len(self._entries))

    def _offset(self, array: NDArray[Any]) -> int:
        values = np.trunc(array.ravel(), dtype=np.float64)
        offset = self._offsets.setdefault(values.tobytes(), self._size)
        if offset == self._size:
            self._arrays.append(values)
            self._size += values.size
            what = f"the number of positions in the page (try a smaller {argument('size')})"
            limits.require(self._size, limits.ALL_TABLES, what)
        return offset


def _shades(weights: NDArray[np.float64], most_bins: int) -> NDArray[np.float64]:
    """Rounded up, so that only a hole gets 0. A long field is shown by the means of equal stretches."""
    count = min(len(weights), most_bins)
    bins = np.arange(len(weights)) * count // len(weights)
    means = np.bincount(bins, weights) / np.bincount(bins)
    shades: NDArray[np.float64] = np.ceil(means / means.max() * _SHADES)
    return shades
