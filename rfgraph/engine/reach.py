"""Which positions of one input axis each unit of a tensor depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from math import gcd, lcm, prod

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.digits import Digit as Digit
from rfgraph.engine.digits import Kind as Kind
from rfgraph.engine.digits import digit_order
from rfgraph.engine.profiles import POINT, Profiles
from rfgraph.engine.runs import Pieces, Run
from rfgraph.graph.shapes import round_up
from rfgraph.graph.steps import Cells, Shape

Table = NDArray[np.float64]

NOTHING = -np.inf  # both entries of a unit that depends on no position
HAIR = 1e-6  # keeps a whole number that was worked out in floating point from being rounded away
LONGEST_PERIOD = 1 << 14  # a pattern longer than this and than the map is of no use
_LONGEST_SOUGHT_PERIOD, _PROBES, _COMPARED = 1024, 97, 4
_OPEN = Kind.OPEN  # looking up an enum's member is slow


class Regularity(IntEnum):
    """How far the pattern of an open digit can be relied on. A merge has the worst of its branches."""

    PERIODIC = 0
    SIZE_BOUND = 1  # it holds only at this size, as after a resize with aligned corners
    UNEVEN = 2  # and neighbours have no single spacing


class Reach:
    """A table of (-first, last), so that a union is a maximum, with an array axis for each digit along which they vary.

    For the OPEN digit, of which there is at most one, the table holds one period; each further period adds `step`.
    A weighted reach has a third row: the number of each unit's weights among `profiles`.
    A digit's `place` is its position among `digits`, and its array axis is `place + 1`.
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
    ) -> None:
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
        """The input itself, with borders ignored."""
        table = np.zeros((2, 1)) if profiles is None else np.array([[0.0], [0.0], [POINT]])
        return cls(table, (Digit(dim, 1, length, Kind.OPEN),), 1, profiles=profiles)

    @classmethod
    def bordered(cls, dim: int, length: int, step: int = 1) -> Reach:
        """The input with its borders. With a `step` of 0 every cell holds 0, for counting something else."""
        pieces = runs.in_order([Run(0, length, 1, step)], length)
        return cls(np.zeros((2, 1)), (Digit(dim, 1, length, Kind.REAL, pieces),))

    def like(self, table: Table, digits: Iterable[Digit], step: float | None = None) -> Reach:
        step = self.step if step is None else step
        return Reach(table, tuple(digits), step, self.regularity, self.home, self.profiles)

    def with_digit(self, place: int, digit: Digit, table: Table, step: float | None = None) -> Reach:
        return self.like(table, (*self.digits[:place], digit, *self.digits[place + 1 :]), step)

    # What it holds

    @property
    def width(self) -> float:
        """The widest unit's extent; NOTHING if no unit depends on the input."""
        if self._width is None:
            table = self.table
            if table.size == len(table):  # one entry, as in most layers, for which NumPy is slow
                self._width = table.item(0) + table.item(1) + 1.0
            else:
                self._width = float((table[0] + table[1]).max()) + 1
        return self._width

    @property
    def has_holes(self) -> bool:
        return bool(self.table[0].min() == NOTHING)

    @property
    def has_blocks(self) -> bool:
        return any(digit.kind is Kind.PART for digit in self.digits)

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
        return {digit.dim for digit in self.digits if digit.is_whole}

    @property
    def long_dims(self) -> set[int]:
        """Those of them along which it has more than one cell."""
        return {digit.dim for digit in self.digits if digit.size > 1 and digit.is_whole}

    def runs_along(self, dim: int, length: int) -> bool:
        """Whether the open digit is the outermost of this dimension."""
        return self.open_digit is not None and self.open_digit.dim == dim and self.open_digit.top == length

    def places(self, dims: Iterable[int]) -> list[int]:
        return [place for place, digit in enumerate(self.digits) if digit.dim in dims]

    def at(self, place: int, values: Cells) -> Table:
        """The table with the digit at `place` replaced by these values of it, which may lie outside an open map."""
        limits.require(self.table.size // self.table.shape[place + 1] * values.size, limits.TABLE, "a layer's table")
        if place == self.open:
            periods, rows = np.divmod(values, self.period)
            shift = periods * float(self.step)
        elif pieces := self.digits[place].pieces:
            rows, shift = runs.locate(pieces, values)
        else:
            return self.table.take(values, axis=place + 1)
        table: Table = self.table.take(rows, axis=place + 1)
        shift = shift.reshape(values.shape + (1,) * (len(self.digits) - place - 1))
        table[0] -= shift
        table[1] += shift
        return table

    def expanded(self, shape: Shape, cells: Mapping[int, Cells] | None = None) -> Table:
        """The table with the tensor's rank, and length 1 on each dimension along which it does not vary.

        It has an entry for every unit, but along a dimension in `cells` only for those indices.
        """
        reach, lengths = self.closed(), [1] * len(shape)
        for dim in reach.dims:
            limits.require(len(cells[dim]) if cells and dim in cells else shape[dim], limits.TABLE, "a layer's table")
            indices = cells[dim] if cells and dim in cells else np.arange(shape[dim])
            reach, place = reach.along(dim, shape[dim])
            lengths[dim] = len(indices)
            reach = reach.with_digit(place, Digit(dim, 1, len(indices), Kind.PLAIN), reach.at(place, indices))
        return reach.table.reshape(len(reach.table), *lengths)

    # The same units, written in another way

    def unrolled(self, period: int) -> Reach:
        """With the open digit's table cut or extended to `period`."""
        if self.open is None or period == self.period:
            return self
        limits.require(period, limits.TABLE, "a layer's table")
        return self.like(self.at(self.open, np.arange(period)), self.digits, self.step * period / self.period)

    def closed(self, as_a_run: bool = False) -> Reach:
        """Only the units that exist. A long digit keeps its period in a run, and so does any if `as_a_run`."""
        if self.open is None or self.open_digit is None:
            return self
        size, pieces = self.open_digit.size, Pieces()
        if as_a_run or size > runs.LONGEST_LISTED:
            pieces = runs.in_order([Run(0, size, self.period, self.step)], size)
        table = self.table if pieces else self.unrolled(size).table
        return self.with_digit(self.open, self.open_digit._replace(kind=Kind.LOOSE, pieces=pieces), table, step=0)

    def relaid(self, place: int, pieces: Pieces) -> Reach:
        """With other pieces for a digit. With none, it has a row for each value."""
        digit = self.digits[place]
        if pieces == digit.pieces:
            return self
        limits.require(0 if pieces else digit.size, limits.TABLE, "a layer's table")
        values = runs.tabled(pieces) if pieces else np.arange(digit.size)
        return self.with_digit(place, digit._replace(pieces=pieces), self.at(place, values))

    def in_order(self, place: int) -> Reach:
        """With one piece for a digit, whose cells are its values; or with none."""
        digit = self.digits[place]
        if not digit.pieces or digit.pieces[0].cells == digit.size:
            return self
        return self.relaid(place, runs.in_order(runs.periodic_runs(digit.pieces), digit.size))

    def listed(self, places: Iterable[int] | None = None) -> Reach:
        """With a row for each value of these digits, by default of all. An open one keeps its period."""
        reach = self
        for place in range(len(self.digits)) if places is None else places:
            reach = reach.relaid(place, ())
        return reach

    def along(self, dim: int, length: int) -> tuple[Reach, int]:
        """With a single digit for a dimension along which it varies, and that digit's place."""
        digits = self.digits
        if len(digits) == 1 and digits[0][:3] == (dim, 1, length):
            return self, 0
        reach = self.fused(dim, 1, length)
        return reach, reach.places((dim,))[0]

    def fused(self, dim: int, inner: int, top: int) -> Reach:
        """One digit for the indices from `inner` up to `top` of a dimension, in place of those that lie there."""
        places = [at for at in self.places((dim,)) if inner <= self.digits[at].inner and self.digits[at].top <= top]
        if not places:
            return self
        head = self.digits[places[0]]
        if len(places) == 1 and head.inner == inner and head.top == top:
            return self
        if head.kind is Kind.OPEN and head.top == top:
            return self.listed(places[1:])._interleaved(places, inner, top, self.period * head.inner // inner)
        reach = self.closed() if self.open in places else self
        is_long = top // inner > runs.LONGEST_LISTED or any(reach.digits[place].pieces for place in places)
        if is_long and reach.open is None:
            return reach._joined(places)._widened(places[0], inner, top)
        return reach.listed(places)._interleaved(places, inner, top, top // inner)

    def _interleaved(self, places: list[int], inner: int, top: int, rows: int, pieces: Pieces = ()) -> Reach:
        """The first `rows` rows of the fused digit, each looked up in the digits that it replaces."""
        old = [self.digits[place] for place in places]
        lengths = [self.table.shape[place + 1] for place in places]
        limits.require(self.table.size // prod(lengths) * rows, limits.TABLE, "a layer's table")
        indices = np.arange(rows) * inner
        lookup = tuple(indices // digit.inner % length for digit, length in zip(old, lengths))
        digit = Digit(old[0].dim, inner, top // inner, max(each.kind for each in old), pieces)
        digits = (*self.digits[: places[0]], digit, *self.digits[places[-1] + 1 :])
        return self.like(self.table[(slice(None),) * (places[0] + 1) + lookup], digits)

    def _joined(self, places: list[int]) -> Reach:
        """One digit that spans just these. The outermost keeps its runs, with a block of rows for each row."""
        if len(places) == 1:
            return self
        reach = self.in_order(places[0]).listed(places[1:])
        head, inner = reach.digits[places[0]], gcd(*(reach.digits[place].inner for place in places))
        block = head.inner // inner
        pieces = runs.in_order(runs.periodic_runs(runs.scaled(head.pieces, block)), head.size * block)
        return reach._interleaved(places, inner, head.top, reach.table.shape[places[0] + 1] * block, pieces)

    def _widened(self, place: int, inner: int, top: int) -> Reach:
        """A digit spread over a wider range, with the same table: its values repeat, and come round again."""
        comes_round = self.digits[place].top < top
        reach = self.in_order(place) if comes_round and len(self.digits[place].pieces) > 1 else self
        digit = reach.digits[place]
        *pieces, last = runs.scaled(digit.pieces or runs.listed(digit.size), digit.inner // inner)
        wider = Digit(digit.dim, inner, top // inner, digit.kind, (*pieces, last._replace(stop=top // inner)))
        return reach.with_digit(place, wider, reach.table)

    def cut(self, place: int, size: int) -> Reach:
        """Two digits for one, the lower of this size."""
        reach = self._in_blocks(place, size)
        digit, shape = reach.digits[place], reach.table.shape
        table = reach.table.reshape(*shape[: place + 1], -1, size, *shape[place + 2 :])
        periodic = runs.periodic_runs(digit.pieces)
        blocks = [Run(run.start // size, run.stop // size, run.period // size, run.step) for run in periodic]
        count = digit.size // size
        upper = Digit(digit.dim, digit.inner * size, count, digit.kind, runs.in_order(blocks, count))
        lower = Digit(digit.dim, digit.inner, size, Kind.PART if digit.is_whole else digit.kind)
        # Out of order, the whole axis goes on in whichever of the two it moves along.
        if digit.kind is Kind.LOOSE and _travel(table, place + 1) > _travel(table, place):
            upper, lower = upper._replace(kind=Kind.PART), lower._replace(kind=Kind.LOOSE)
        return reach.like(table, (*self.digits[:place], upper, lower, *self.digits[place + 1 :]))

    def _in_blocks(self, place: int, size: int) -> Reach:
        """With a digit's rows in whole blocks of this size."""
        digit = self.digits[place]
        if digit.kind is Kind.OPEN and (period := lcm(self.period, size)) <= max(digit.size, LONGEST_PERIOD):
            return self.unrolled(period)
        if digit.is_whole:
            return (self.closed() if place == self.open else self).listed([place])
        periodic = runs.periodic_runs(digit.pieces)
        aligned = [run.within(round_up(run.start, size), run.stop // size * size, size) for run in periodic]
        return self.relaid(place, runs.in_order(aligned, digit.size))

    def varying(self, dim: int, length: int) -> Reach:
        """With a digit for a dimension that had none."""
        pieces = runs.constant(length) if length > runs.LONGEST_LISTED and self.open is None else ()
        table = np.broadcast_to(self.table[..., None], (*self.table.shape, 1 if pieces else length))
        return self.like(table, (*self.digits, Digit(dim, 1, length, Kind.PLAIN, pieces))).sorted()

    def sorted(self) -> Reach:
        ranks = [digit_order(digit) for digit in self.digits]
        if ranks == sorted(ranks):
            return self
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        return self.like(self.table.transpose(0, *(place + 1 for place in order)), (self.digits[at] for at in order))

    def settled(self) -> Reach:
        """Drop the digits that no longer matter, and reopen an axis that has come back into order."""
        if len(self.digits) == 1 and self.open is not None:
            return self
        reach = self
        for place in reversed(range(len(self.digits))):
            if self.digits[place].kind not in (Kind.OPEN, Kind.REAL) and reach._is_constant(place):
                first_row = reach.table[(slice(None),) * (place + 1) + (0,)].copy()
                reach = reach.like(first_row, reach.digits[:place] + reach.digits[place + 1 :])
        loose = [place for place, digit in enumerate(reach.digits) if digit.kind is Kind.LOOSE]
        return reach._reopened(loose[0]) if len(loose) == 1 and reach.open is None else reach

    def _is_constant(self, place: int) -> bool:
        along_it = prod(self.table.shape[place + 2 :])  # entries from one of its rows to the next
        if self.table.shape[place + 1] > 1 and self.table.item(0) != self.table.item(along_it):  # a quick no
            return False
        first_row = self.table[(slice(None),) * (place + 1) + (slice(1),)]
        return bool((self.table == first_row).all()) and not runs.has_steps(self.digits[place].pieces)

    def _reopened(self, place: int) -> Reach:
        for period, step in self._likely_periods(place):
            if self._repeats(place, period, step):
                digit = self.digits[place]._replace(kind=Kind.OPEN, pieces=())
                return self.with_digit(place, digit, self.at(place, np.arange(period)), step).listed()
        return self

    def _likely_periods(self, place: int) -> Iterator[tuple[int, float]]:
        """With their steps. A few probes rule out nearly all, so that the whole table is compared only for these."""
        size, rows = self.digits[place].size, self.table.shape[place + 1]
        lines = np.moveaxis(self.table[:2], place + 1, 1).reshape(2, rows, -1)
        filled = np.flatnonzero(lines[0, 0] != NOTHING)
        if not filled.size:
            return
        line = Reach(lines[:, :, filled[0]], (self.digits[place],))
        periods = np.arange(1, min(size // 2, _LONGEST_SOUGHT_PERIOD) + 1)
        steps = line.at(0, periods)[1] - line.table[1, 0]
        is_likely = (steps != 0) & (steps != NOTHING)
        for count in (2, _PROBES):
            periods, steps = periods[is_likely], steps[is_likely]
            if not periods.size:
                return
            probes = np.linspace(0, size - 1 - periods, count).astype(np.int64)
            is_likely = (line.at(0, probes + periods)[1] == line.at(0, probes)[1] + steps).all(0)
        yield from zip(periods[is_likely][:_COMPARED].tolist(), steps[is_likely].tolist())

    def _repeats(self, place: int, period: int, step: float) -> bool:
        """Within a run, what holds for its first period holds for all, so only the ends of the runs are compared."""
        size, pieces = self.digits[place].size, self.in_order(place).digits[place].pieces
        values = runs.extremes(pieces, 0, size, margin=period) if pieces else np.arange(size)
        values = values[values < size - period]
        moved = self.at(place, values)
        moved[0] -= step
        moved[1] += step
        return np.array_equal(self.at(place, values + period), moved)

    # Other units

    def united(self, table: Table, axes: tuple[int, ...]) -> Table:
        """Take these array axes out of a table like this one's, for units that read all the entries along them."""
        if self.profiles is not None:
            return self.profiles.mean(table, axes)
        united: Table = table.max(axis=axes)
        return united

    def without(self, places: list[int]) -> Reach:
        """The union over these digits."""
        reach = self if self.profiles is None else self.listed(places)  # a mean counts every value
        for place in places:
            digit = reach.digits[place]
            if runs.has_steps(digit.pieces):
                ends = reach.at(place, runs.extremes(digit.pieces, 0, digit.size))
                reach = reach.with_digit(place, digit._replace(pieces=()), ends)
        table = self.united(reach.table, tuple(place + 1 for place in places))
        return self.like(table, [digit for place, digit in enumerate(self.digits) if place not in places])

    def over(self, dim: int, length: int, indices: range) -> Reach:
        """The union over these indices of a dimension."""
        if dim not in self.dims:
            return self
        reach, place = self.closed().along(dim, length)
        if (pieces := reach.digits[place].pieces) and abs(indices.step) == 1:
            values = runs.extremes(pieces, min(indices[0], indices[-1]), max(indices[0], indices[-1]) + 1)
        else:
            limits.require(len(indices), limits.TABLE, "the number of units asked about")
            values = np.arange(indices.start, indices.stop, indices.step)
        return reach.with_digit(place, Digit(dim, 1, len(values), Kind.PLAIN), reach.at(place, values)).without([place])

    def resized(self, shape: Shape) -> Reach:
        """For a tensor of this shape, where the reach was traced at another size. Its open digit must be outermost."""
        digit = self.open_digit
        if self.open is None or digit is None:
            return self
        size = round_up(shape[digit.dim], digit.inner) // digit.inner
        return self.with_digit(self.open, digit._replace(size=size), self.table)


Reaches = dict[int, Reach]  # by input axis; an axis with no local path is absent


def _travel(table: Table, place: int) -> float:
    """How far the units along one digit typically lie apart."""
    lasts = table[1]
    spread = lasts.max(place) - lasts.min(place, where=lasts != NOTHING, initial=np.inf)
    return float(np.maximum(spread, 0).mean())
