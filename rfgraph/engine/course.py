"""Where one input axis has come to lie in a tensor: what questions may know of a trail."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import isclose, lcm
from typing import NamedTuple

import numpy as np

from rfgraph.engine.reach import Reach
from rfgraph.engine.trace import Trace
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Status


class Placing(NamedTuple):
    """An axis that is still in order. It has `cells` cells along `dim`, each `inner` indices long."""

    dim: int
    inner: int
    cells: int
    pitch: float  # input positions from one cell to the next; negative if mirrored

    def shift_for(self, cells: int) -> int:
        """The least whole shift of the input that moves the map by a multiple of this many cells."""
        return Fraction(abs(cells * self.pitch)).limit_denominator(1 << 16).numerator


@dataclass(eq=False, repr=False)
class Course:
    """How one layer depends on one axis of the input."""

    status: Status
    is_uncertain: bool  # this very layer is not certain which cells it reads along the axis
    before: Layer | None  # the first layer on the way that reads all earlier positions
    after: Layer | None
    _reach: Reach | None

    @classmethod
    def of(cls, trace: Trace, key: str, axis: int) -> Course:
        state = trace.states[key]
        trail = state.trails[axis]
        return cls(
            max(state.status, trail.status), (key, axis) in trace.seen.uncertain, trail.before, trail.after, trail.reach
        )

    @property
    def is_local(self) -> bool:
        """Whether some path to the tensor does not read the whole axis."""
        return self._reach is not None

    @property
    def dims(self) -> set[int]:
        """The tensor's dimensions along which the axis runs."""
        return set() if self._reach is None else self._reach.whole_dims

    @property
    def depends_on_size(self) -> bool:
        """Whether the way in which its units read holds only at this size."""
        return self._reach is not None and bool(self._reach.regularity)

    @property
    def placing(self) -> Placing | None:
        reach = self._reach
        if reach is None or (digit := reach.open_digit) is None:
            return None
        return Placing(digit.dim, digit.inner, digit.size, reach.pitch)

    def reads_like(self, other: Course, moved: float = 0) -> bool:
        """Whether each unit reads what the same unit of the other does, `moved` positions on. Both are in order."""
        one, two = self._reach, other._reach
        if one is None or two is None or one.open is None or one.open != two.open:
            return False
        if not isclose(one.pitch, two.pitch):
            return False
        period = lcm(one.period, two.period)
        first, second = one.unrolled(period).table, two.unrolled(period).table
        return np.array_equal(first[0], second[0] + moved) and np.array_equal(first[1], second[1] - moved)
