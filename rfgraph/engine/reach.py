"""Which positions of one input axis each unit of a tensor depends on."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.engine.profiles import POINT, Profiles
from rfgraph.graph.steps import Cells, Shape

Table = NDArray[np.float64]

NOTHING = -np.inf
HAIR = 1e-6  # keeps a whole number that was worked out in floating point from being rounded away
LONGEST_PERIOD = 1 << 14  # a pattern longer than this and than the map is of no use
_LONGEST_SOUGHT_PERIOD, _PROBES, _COMPARED = 1024, 97, 4


class Kind(IntEnum):
    """What a digit stands for."""

    PLAIN = 0  # channels that came along different branches
    PART = 1  # the place within a block of fixed size
    REAL = 2  # the axis with its real borders
    LOOSE = 3  # the whole axis, in no regular order
    OPEN = 4  # the whole axis, continued for ever


class Regularity(IntEnum):
    """How far the pattern of an open digit can be relied on. A merge has the worst of its branches."""

    PERIODIC = 0
    SIZE_BOUND = 1  # it holds only at this size, as after a resize with aligned corners
    UNEVEN = 2  # and neighbours have no single spacing


_OPEN, _LOOSE = Kind.OPEN, Kind.LOOSE  # looking up an enum's member is slow


class Digit(NamedTuple):
    """One factor of a tensor dimension: index // inner % size."""

    dim: int
    inner: int
    size: int
    kind: Kind

    @property
    def top(self) -> int:
        return self.inner * self.size

    @property
    def is_whole(self) -> bool:
        """Whether it stands for the whole input axis, with borders ignored."""
        return self.kind >= _LOOSE


class Reach:
    """A table of (-first, last) with one array axis for each digit along which they vary.

    For the OPEN digit, of which there is at most one, the table holds one period; each further period adds `step`.
    A weighted reach has a third row: the number of each unit's weights among `profiles`.
    """

    __slots__ = ("_width", "digits", "dims", "home", "open", "open_digit", "profiles", "regularity", "step", "table")

    def __init__(
        self,
        table: Table,
        digits: tuple[Digit, ...],
        step: float = 0,
        regularity: Regularity = Regularity.PERIODIC,
        home: int = 0,
        profiles: Profiles | None = None,
    ):
        self.table = table
        self.digits = digits  # outermost first
        self.step = step
        self.regularity = regularity
        self.profiles = profiles
        self.home = home  # the dimension, from the end, that an OPEN digit of size 1 last had to itself
        self.open: int | None = None  # the place of the OPEN digit
        self.open_digit: Digit | None = None
        self.dims: set[int] = set()  # those along which it varies
        for place, digit in enumerate(digits):
            self.dims.add(digit.dim)
            if digit.kind is _OPEN:
                self.open, self.open_digit = place, digit
        self._width: float | None = None

    @classmethod
    def endless(cls, dim: int, length: int, profiles: Profiles | None = None) -> Reach:
        table = np.zeros((2, 1)) if profiles is None else np.array([[0.0], [0.0], [POINT]])
        return cls(table, (Digit(dim, 1, length, Kind.OPEN),), 1, profiles=profiles)

    @classmethod
    def bordered(cls, dim: int, length: int) -> Reach:
        limits.require(2 * length, limits.TABLE, "twice the input's length")
        return cls(np.multiply.outer((-1.0, 1.0), np.arange(length)), (Digit(dim, 1, length, Kind.REAL),))

    @classmethod
    def unwrapped(cls, dim: int, length: int) -> Reach:
        """For counting laps in place of positions: no cell has gone round the axis yet."""
        limits.require(2 * length, limits.TABLE, "twice the input's length")
        return cls(np.zeros((2, length)), (Digit(dim, 1, length, Kind.REAL),))

    def like(self, table: Table, digits: Iterable[Digit], step: float | None = None) -> Reach:
        step = self.step if step is None else step
        return Reach(table, tuple(digits), step, self.regularity, self.home, self.profiles)

    def united(self, table: Table, axes: tuple[int, ...]) -> Table:
        """Take these array axes out of a table like this one's, for units that read all the entries along them."""
        if self.profiles is not None:
            return self.profiles.mean(table, axes)
        united: Table = table.max(axis=axes)
        return united

    @property
    def width(self) -> float:
        """The widest unit's extent; NOTHING if no unit depends on the input."""
        if self._width is None:
            self._width = float((self.table[0] + self.table[1]).max()) + 1
        return self._width

    @property
    def has_holes(self) -> bool:
        return bool(self.table[0].min() == NOTHING)

    @property
    def period(self) -> int:
        return 1 if self.open is None else int(self.table.shape[self.open + 1])

    @property
    def pitch(self) -> float:
        """Input positions between neighbouring values of the OPEN digit."""
        return 0 if self.open is None else self.step / self.period

    @property
    def whole_dims(self) -> set[int]:
        """The dimensions along which the whole input axis lies."""
        return {digit.dim for digit in self.digits if digit.kind >= _LOOSE}

    @property
    def long_dims(self) -> set[int]:
        """Those of them along which it has more than one cell."""
        return {digit.dim for digit in self.digits if digit.kind >= _LOOSE and digit.size > 1}

    @property
    def has_blocks(self) -> bool:
        return any(digit.kind is Kind.PART for digit in self.digits)

    def runs_along(self, dim: int, length: int) -> bool:
        """Whether the open digit is the outermost of this dimension."""
        return self.open_digit is not None and self.open_digit.dim == dim and self.open_digit.top == length

    def places(self, dims: Iterable[int]) -> list[int]:
        return [place for place, digit in enumerate(self.digits) if digit.dim in dims]

    def at(self, place: int, cells: Cells) -> Table:
        """The table with the digit at `place` replaced by these values of it, which may lie outside an open map."""
        limits.require(self.table.size // self.table.shape[place + 1] * cells.size, limits.TABLE, "a layer's table")
        if place != self.open:
            return self.table.take(cells, axis=place + 1)
        periods, phases = np.divmod(cells, self.period)
        table: Table = self.table.take(phases, axis=place + 1)
        shift = (periods * float(self.step)).reshape(cells.shape + (1,) * (len(self.digits) - place - 1))
        table[0] -= shift
        table[1] += shift
        return table

    def unrolled(self, period: int) -> Reach:
        """The same, with the open digit's table cut or extended to `period`."""
        if self.open is None or period == self.period:
            return self
        limits.require(period, limits.TABLE, "a layer's table")
        return self.like(self.at(self.open, np.arange(period)), self.digits, self.step * period / self.period)

    def closed(self) -> Reach:
        """Only the units that exist."""
        if self.open is None:
            return self
        digits = [digit._replace(kind=min(digit.kind, Kind.LOOSE)) for digit in self.digits]
        return self.like(self.unrolled(self.digits[self.open].size).table, digits, 0)

    def cropped(self, shape: Shape) -> Reach:
        """For a tensor of this shape, where the reach was traced on a larger copy of the model."""
        if self.open is None or self.digits[self.open].top <= shape[self.digits[self.open].dim]:
            return self
        digit = self.digits[self.open]
        shorter = digit._replace(size=-(-shape[digit.dim] // digit.inner))
        return self.like(self.table, (shorter if each is digit else each for each in self.digits))

    def fused(self, dim: int, inner: int, top: int) -> Reach:
        """One digit for the indices from `inner` up to `top` of a dimension, in place of those that lie there."""
        places = [
            at for at, digit in enumerate(self.digits) if digit.dim == dim and inner <= digit.inner <= digit.top <= top
        ]
        if not places:
            return self
        head = self.digits[places[0]]
        if len(places) == 1 and head.inner == inner and head.top == top:
            return self
        stays_open = head.kind is Kind.OPEN and head.top == top
        reach = self.closed() if self.open in places and not stays_open else self
        length = (self.period * head.inner if stays_open else top) // inner
        lengths = [reach.table.shape[place + 1] for place in places]
        limits.require(reach.table.size // prod(lengths) * length, limits.TABLE, "a layer's table")
        cells = np.arange(length) * inner
        index = tuple(cells // reach.digits[place].inner % n for place, n in zip(places, lengths))
        digit = Digit(dim, inner, top // inner, max(reach.digits[place].kind for place in places))
        digits = (*reach.digits[: places[0]], digit, *reach.digits[places[-1] + 1 :])
        return reach.like(reach.table[(slice(None),) * (places[0] + 1) + index], digits)

    def cut(self, place: int, size: int) -> Reach:
        """Two digits for one, the lower of this size."""
        reach = self
        if place == self.open:
            period = lcm(self.period, size)
            reach = self.unrolled(period) if period <= max(self.digits[place].size, LONGEST_PERIOD) else self.closed()
        digit = reach.digits[place]
        shape = reach.table.shape
        table = reach.table.reshape(*shape[: place + 1], -1, size, *shape[place + 2 :])
        upper = Digit(digit.dim, digit.inner * size, digit.size // size, digit.kind)
        lower = Digit(digit.dim, digit.inner, size, Kind.PART if digit.kind >= Kind.LOOSE else digit.kind)
        if digit.kind is Kind.LOOSE and _travel(table, place + 1) > _travel(table, place):
            upper, lower = upper._replace(kind=Kind.PART), lower._replace(kind=Kind.LOOSE)
        return reach.like(table, (*self.digits[:place], upper, lower, *self.digits[place + 1 :]))

    def varying(self, dim: int, length: int) -> Reach:
        """The same, with a digit for a dimension that had none."""
        table = np.broadcast_to(self.table[..., None], (*self.table.shape, length))
        return self.like(table, (*self.digits, Digit(dim, 1, length, Kind.PLAIN))).sorted()

    def sorted(self) -> Reach:
        order = sorted(range(len(self.digits)), key=lambda place: digit_order(self.digits[place]))
        return self.like(self.table.transpose(0, *(place + 1 for place in order)), (self.digits[at] for at in order))

    def without(self, places: list[int]) -> Reach:
        """The union over these digits."""
        table = self.united(self.table, tuple(place + 1 for place in places))
        return self.like(table, (digit for place, digit in enumerate(self.digits) if place not in places))

    def settled(self) -> Reach:
        """Drop the digits that no longer matter, and reopen an axis that has come back into order."""
        reach = self
        for place in reversed(range(len(self.digits))):
            if self.digits[place].kind not in (Kind.OPEN, Kind.REAL) and _is_constant(reach.table, place):
                reach = reach.without([place])
        loose = [place for place, digit in enumerate(reach.digits) if digit.kind is Kind.LOOSE]
        return reach._reopened(loose[0]) if len(loose) == 1 and reach.open is None else reach

    def _reopened(self, place: int) -> Reach:
        table = np.moveaxis(self.table, place + 1, 1).reshape(len(self.table), self.digits[place].size, -1)
        filled = np.flatnonzero(table[0, 0] != NOTHING)
        if not filled.size:
            return self
        lasts = table[1, :, filled[0]]
        periods = np.arange(1, min(len(lasts) // 2, _LONGEST_SOUGHT_PERIOD) + 1)
        # A few probes rule out nearly every period, so that the whole table is compared only for the likeliest.
        probes = np.linspace(0, len(lasts) - 1 - periods, _PROBES).astype(np.int64)
        with np.errstate(invalid="ignore"):  # a hole less a hole
            steps = lasts[periods] - lasts[0]
            likely = (lasts[probes + periods] == lasts[probes] + steps).all(0) & (steps != 0) & (steps != NOTHING)
        for period, step in list(zip(periods[likely].tolist(), steps[likely].tolist()))[:_COMPARED]:
            if np.array_equal(
                table[:, period:], table[:, :-period] + np.array([-step, step, 0])[: len(table), None, None]
            ):
                digits = list(self.digits)
                digits[place] = digits[place]._replace(kind=Kind.OPEN)
                return self.like(self.table.take(np.arange(period), axis=place + 1), digits, step)
        return self

    def expanded(self, shape: Shape) -> Table:
        """The table with the tensor's rank, and length 1 on each dimension along which it does not vary."""
        reach = self.closed()
        dims = {digit.dim for digit in reach.digits}
        for dim in dims:
            reach = reach.fused(dim, 1, shape[dim])
        return reach.table.reshape(2, *(length if dim in dims else 1 for dim, length in enumerate(shape)))


Reaches = dict[int, Reach]  # by input axis; an axis with no local path is absent


def digit_order(digit: Digit) -> tuple[int, int, int]:
    return digit.dim, -digit.inner, -digit.size


def covering_range(digits: Iterable[Digit], inner: int, top: int) -> tuple[int, int]:
    """Widen a range of indices until each digit lies wholly inside it or cleanly outside."""
    digits = list(digits)
    while True:
        before = inner, top
        for digit in digits:
            if inner % digit.top and digit.inner % top:
                inner, top = gcd(inner, digit.inner), lcm(top, digit.top)
        if (inner, top) == before:
            return inner, top


def _travel(table: Table, place: int) -> float:
    """How far the units along one digit typically lie apart."""
    lasts = table[1]
    spread = lasts.max(place) - lasts.min(place, where=lasts != NOTHING, initial=np.inf)
    return float(np.maximum(spread, 0).mean())


def _is_constant(table: Table, place: int) -> bool:
    return bool((table == table[(slice(None),) * (place + 1) + (slice(1),)]).all())
