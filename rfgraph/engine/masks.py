"""What a mask does to a reach: each query takes the union over the keys that are open to it.

The mask is cut into the same digits as the reach, so that both are plain arrays with matching axes. In window
attention over 7x7 cells, for instance, the 49 keys become a row and a column, and a reach varies along one of them.
"""

from __future__ import annotations

from functools import partial
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine.digits import Digit, Kind, digit_order
from rfgraph.engine.reach import NOTHING, Reach, Table
from rfgraph.errors import LimitError
from rfgraph.graph.patterns import MaskPattern, mask_pattern
from rfgraph.graph.repeating import Repeating, UnavailableError, aligned
from rfgraph.graph.steps import Masked


class Endless(NamedTuple):
    """The sides on which a mask reads the whole input axis."""

    before: bool
    after: bool


class _Frame(NamedTuple):
    """A reach's digits and the further ones along which the mask varies, with an array axis for each."""

    digits: list[Digit]
    mask: Repeating
    own: list[int]  # where each of the reach's digits lies
    keys: list[int]

    def table(self, table: Table) -> Table:
        lengths = dict(zip(self.own, table.shape[1:]))
        return table.reshape(len(table), *(lengths.get(place, 1) for place in range(len(self.digits))))

    def united(self, reach: Reach, table: Table, mask: Repeating) -> Table:
        """The union over the open keys. Their axes stay, with length 1."""
        if reach.profiles is not None:
            return self.weighed(reach, table, mask)
        (cells, opened), index, shape = aligned([Repeating.of(self.table(table)), mask])
        cells = np.broadcast_to(cells, np.broadcast_shapes(cells.shape, opened.shape))
        limits.require(cells.size, limits.TAPS, "the number of cells that a layer reads")
        axes = tuple(place + 1 for place in self.keys)
        rows = Repeating(cells, index, shape).reduced(partial(np.max, initial=NOTHING, where=opened), axes)
        united = rows.without_equal_lines().compact(limits.TABLE)
        # A table always has both its rows, and every value of the reach's own digits.
        own = [1 if axis in axes else length for axis, length in enumerate(self.table(table).shape)]
        return np.broadcast_to(united, np.broadcast_shapes(united.shape, own))

    def weighed(self, reach: Reach, table: Table, mask: Repeating) -> Table:
        """As `united`, for a weighted reach. Copies of a key count here, so the mask is written out."""
        cells, opened = self.table(table), mask.compact()
        shape = np.broadcast_shapes(cells.shape, opened.shape)
        limits.require(prod(shape), limits.TABLE, "a layer's table")
        axes = tuple(place + 1 for place in self.keys)
        return np.expand_dims(reach.united(np.where(opened, cells, NOTHING), axes), axes)

    def reach(self, old: Reach, united: Table, step: float | None = None) -> Reach:
        digits = [digit for place, digit in enumerate(self.digits) if place not in self.keys]
        lengths = [length for place, length in enumerate(united.shape[1:]) if place not in self.keys]
        # The mask may be the same all along one of its own digits, of which the table then has a single entry.
        kept = [at for at, digit in enumerate(digits) if lengths[at] > 1 or digit.size == 1 or digit.kind is Kind.OPEN]
        table = np.array(united).reshape(len(united), *(lengths[at] for at in kept))
        return old.like(table, [digits[at] for at in kept], step).settled()


def through_mask(reach: Reach, step: Masked) -> Reach | Endless:
    if step.axis not in reach.dims and (reach.open is not None or step.open.reduced(np.any, [step.axis]).all()):
        return reach
    reach = reach.listed()
    try:
        if step.axis in reach.whole_dims and step.query not in reach.dims:
            return _along_the_axis(reach, step)
        return _within_blocks(reach, step)
    except UnavailableError as error:
        raise LimitError(f"following its mask needs {error}") from None


def may_be_one_window(reach: Reach, step: Masked) -> bool:
    is_flattened = all(digit.size < step.takes[step.axis] for digit in reach.digits if digit.dim == step.axis)
    return is_flattened and (step.pattern is None or 2 * step.pattern.keys == step.takes[step.axis])


def _within_blocks(reach: Reach, step: Masked) -> Reach:
    """Also any reach with real borders."""
    frame = _frame(reach, step)
    mask = frame.mask
    if reach.open is not None and reach.open_digit is not None:
        place = frame.own[reach.open]
        interior = None if reach.open_digit.dim in (step.axis, step.query) else _interior_block(mask, place)
        if interior is None:
            return _within_blocks(reach.closed().listed(), step)
        mask = interior
    return frame.reach(reach, frame.united(reach, reach.table, _by_keys_that_differ(frame, mask)))


def _interior_block(mask: Repeating, place: int) -> Repeating | None:
    """The mask of a block that is clear of the borders: the one that leaves open all that any block does."""
    widest = mask.reduced(np.any, [place])
    others = tuple(axis for axis in range(mask.rank) if axis != place)
    return widest if (mask | ~widest).reduced(np.all, others).any() else None


def _along_the_axis(reach: Reach, step: Masked) -> Reach | Endless:
    """The keys are the positions of the whole input axis."""
    if step.query is None:
        return Endless(True, True)
    frame = _frame(reach, step)
    wholes = [place for place, digit in enumerate(frame.digits) if digit.is_whole]
    queries = [place for place in wholes if frame.digits[place].dim == step.query]
    keys = [place for place in wholes if place in frame.keys]
    if len(wholes) != 2 or len(queries) != 1 or len(keys) != 1:
        return _within_blocks(reach, step)
    query, key = queries[0], keys[0]
    rows = np.moveaxis(_by_keys_that_differ(frame, frame.mask).compact(), (query, key), (-2, -1))
    pattern = mask_pattern(np.broadcast_to(rows, (*rows.shape[:-2], frame.digits[query].size, frame.digits[key].size)))
    if pattern is not None and any(pattern.endless):
        return _endless(reach, frame.own.index(key), pattern)
    if pattern is None or reach.open is None:
        return _within_blocks(reach, step)

    # The result repeats once both the mask and the reach do.
    periods = reach.period // gcd(reach.period, pattern.keys)
    limits.require(periods * pattern.taps.size, limits.TABLE, "a layer's table")
    taps = Repeating.of(np.moveaxis(pattern.taps, (-2, -1), (query, key)))
    cells = pattern.columns(1)[0]
    parts = [
        frame.united(reach, reach.at(reach.open, cells + period * pattern.keys), taps) for period in range(periods)
    ]
    shift = reach.step * pattern.keys * periods / reach.period
    return frame.reach(reach, np.concatenate(parts, query + 1), shift)


def _endless(reach: Reach, place: int, pattern: MaskPattern) -> Endless:
    """Earlier keys are earlier positions only if the keys are in the input's order."""
    if reach.open is not None:
        forwards, backwards = reach.step > 0, reach.step < 0
    else:
        lasts = np.moveaxis(reach.table[1], place, 0).reshape(reach.digits[place].size, -1).max(1)
        moves = np.diff(lasts[lasts != NOTHING])
        forwards, backwards = bool((moves >= 0).all()), bool((moves <= 0).all())
    if forwards:
        return Endless(*pattern.endless)
    return Endless(*reversed(pattern.endless)) if backwards else Endless(True, True)


def _by_keys_that_differ(frame: _Frame, mask: Repeating) -> Repeating:
    """Keys with the same reach count as one, which is open if any of them is."""
    return mask.reduced(np.any, [place for place in frame.keys if place not in frame.own])


def _frame(reach: Reach, step: Masked) -> _Frame:
    digits = list(reach.digits)
    if step.query is not None and step.query not in reach.dims:
        digits += _query_digits(reach, step, step.query)
    for dim, length in enumerate(step.open.shape):
        if length > 1:
            digits += _digits_between([digit for digit in digits if digit.dim == dim], dim, length)
    digits.sort(key=digit_order)
    mask = step.open.reshape(tuple(digit.size if step.open.shape[digit.dim] > 1 else 1 for digit in digits))
    keys = [place for place, digit in enumerate(digits) if digit.dim == step.axis]
    return _Frame(digits, mask, [digits.index(digit) for digit in reach.digits], keys)


def _query_digits(reach: Reach, step: Masked, query: int) -> list[Digit]:
    """The queries come to stand for what the keys did."""
    keys = [digit for digit in reach.digits if digit.dim == step.axis]
    if step.takes[query] == step.takes[step.axis]:
        return [digit._replace(dim=query) for digit in keys]
    return [Digit(query, 1, step.takes[query], max(digit.kind for digit in keys))] if keys else []


def _digits_between(digits: list[Digit], dim: int, length: int) -> list[Digit]:
    """Those that it takes, with these, to cover a dimension."""
    missing, inner = [], 1
    for digit in [*sorted(digits, key=digit_order, reverse=True), Digit(dim, length, 1, Kind.PLAIN)]:
        if digit.inner > inner:
            missing.append(Digit(dim, inner, digit.inner // inner, Kind.PLAIN))
        inner = digit.top
    return missing
