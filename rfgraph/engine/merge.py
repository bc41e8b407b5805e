"""Where branches meet: union and concatenation."""

from collections.abc import Sequence
from functools import reduce
from math import gcd, isclose, lcm, prod

import numpy as np

from rfgraph import limits
from rfgraph.engine.reach import NOTHING, Digit, Kind, Reach, Regularity, Table, covering_range, digit_order
from rfgraph.graph.layers import Concat


def gates(reaches: Sequence[Reach], concat: Concat | None) -> set[Reach]:
    """The branches that stay put while another runs along the whole axis: gates, and the two sides of attention."""
    layouts = {reach.digits: reach for reach in reaches}
    if len(layouts) == 1:
        return set()
    moving = {dim for reach in layouts.values() for dim in reach.long_dims if concat is None or dim != concat.axis}
    still = {digits for digits, reach in layouts.items() if not moving <= reach.whole_dims}
    return {reach for reach in reaches if reach.digits in still}


def union(reaches: Sequence[Reach]) -> Reach:
    distinct = list({id(reach): reach for reach in reaches}.values())
    if len(distinct) == 1:
        return distinct[0]
    if distinct[0].profiles is None:
        frame, tables = _align(distinct)
        table = reduce(np.maximum, tables)
    else:  # an operand that is given twice weighs double
        frame, tables = _align(list(reaches))
        table = frame.united(np.array(np.broadcast_arrays(*tables)).swapaxes(0, 1), (1,))
    result = frame.like(table, frame.digits)
    return result if len(frame.digits) == 1 and frame.open is not None else result.settled()


def blanked(reach: Reach, other: Reach) -> Reach:
    """`reach` without the units that depend on nothing according to `other`."""
    plain = (digit._replace(kind=Kind.PLAIN) for digit in other.digits)
    holes = other.like(np.where(other.table == NOTHING, NOTHING, 0.0), plain).settled()
    frame, (table, mask) = _align([reach, holes])
    return frame.like(table + mask, frame.digits)


def concatenate(pieces: dict[int, Reach], concat: Concat) -> Reach:
    """`pieces` holds, by position, those that depend on the input."""
    axis, sizes = concat.axis, concat.sizes
    distinct = list({id(reach): reach for reach in pieces.values()}.values())
    on_axis = [digit for reach in distinct for digit in reach.digits if digit.dim == axis]
    if len(distinct) == 1 and len(pieces) == len(sizes) and not on_axis:
        return distinct[0]
    grain = gcd(*sizes, *(digit.inner for digit in on_axis))
    if on_axis:
        pieces = {at: _as_piece(reach, axis, grain, sizes[at]) for at, reach in pieces.items()}
    frame, tables = _align(list(pieces.values()), apart=axis)
    place = next(place for place, digit in enumerate(frame.digits) if digit.dim == axis)
    lengths = list(frame.table.shape)
    limits.require(prod(lengths) * sum(sizes) // grain, limits.TABLE, "a layer's table")
    lengths[place + 1] = sum(sizes) // grain
    table = np.full(lengths, NOTHING)
    by_piece, start = dict(zip(pieces, tables)), 0
    for at, size in enumerate(sizes):
        end = start + size // grain
        if at in by_piece:
            table[(slice(None),) * (place + 1) + (slice(start, end),)] = by_piece[at]
        start = end
    kind = min(max((digit.kind for digit in on_axis), default=Kind.PLAIN), Kind.LOOSE)
    digits = (*frame.digits[:place], Digit(axis, grain, start, kind), *frame.digits[place + 1 :])
    return frame.like(table, digits).settled()


def _as_piece(reach: Reach, axis: int, grain: int, size: int) -> Reach:
    if reach.open in reach.places((axis,)):
        reach = reach.closed()
    return reach.fused(axis, grain, size)


def _align(reaches: list[Reach], apart: int | None = None) -> tuple[Reach, list[Table]]:
    """A frame with the digits of all, and tables that broadcast to it. Dimension `apart` is left to the caller."""
    first = reaches[0]
    regularity = max(reach.regularity for reach in reaches)
    if all(r.digits == first.digits and r.step == first.step and r.table.shape == first.table.shape for r in reaches):
        if apart is None:
            frame = Reach(first.table, first.digits, first.step, regularity, first.home, first.profiles)
            return frame, [reach.table for reach in reaches]
        shaped = [first]
    else:
        reaches, regularity = _share_period(_share_digits(reaches, apart), regularity)
        first, shaped = reaches[0], reaches

    def slot(digit: Digit) -> tuple[int, int, int]:
        return (digit.dim, 0, 0) if digit.dim == apart else digit_order(digit)

    slots: dict[tuple[int, int, int], tuple[Digit, int]] = {}
    for reach in shaped:
        for digit, length in zip(reach.digits, reach.table.shape[1:]):
            if slot(digit) not in slots or digit.kind > slots[slot(digit)][0].kind:
                slots[slot(digit)] = digit, length
    if apart is not None:
        slots[apart, 0, 0] = Digit(apart, 1, 1, Kind.PLAIN), 1
    order = sorted(slots)
    lengths = (len(first.table), *(slots[key][1] for key in order))
    limits.require(prod(lengths), limits.TABLE, "a layer's table")
    shapes = []
    for reach in shaped:
        own = dict(zip(map(slot, reach.digits), reach.table.shape[1:]))
        shapes.append((len(first.table), *(own.get(key, 1) for key in order)))
    digits = tuple(slots[key][0] for key in order)
    frame = Reach(np.broadcast_to(0.0, lengths), digits, first.step, regularity, first.home, first.profiles)
    return frame, [reach.table.reshape(shapes[at % len(shapes)]) for at, reach in enumerate(reaches)]


def _share_digits(reaches: list[Reach], apart: int | None) -> list[Reach]:
    """Fuse digits until any two are the same or do not overlap."""
    while True:
        digits = {digit[:3]: digit for reach in reaches for digit in reach.digits if digit.dim != apart}.values()
        for digit in digits:
            neighbours = [other for other in digits if other.dim == digit.dim and other is not digit]
            if any(digit.inner % other.top and other.inner % digit.top for other in neighbours):
                inner, top = covering_range(neighbours, digit.inner, digit.top)
                reaches = [reach.fused(digit.dim, inner, top) for reach in reaches]
                break
        else:
            return _share_single_cell(reaches)


def _share_single_cell(reaches: list[Reach]) -> list[Reach]:
    """An open axis of one cell overlaps nothing, yet may be a coarser form of another branch's axis."""
    opens = [reach.digits[reach.open] for reach in reaches if reach.open is not None]
    if len({(digit.dim, digit.top) for digit in opens}) != 1:
        return reaches
    inner = gcd(*(digit.inner for digit in opens))
    return [reach.fused(opens[0].dim, inner, opens[0].top) for reach in reaches]


def _share_period(reaches: list[Reach], regularity: Regularity) -> tuple[list[Reach], Regularity]:
    opens = {None if reach.open is None else reach.digits[reach.open] for reach in reaches}
    digit = opens.pop()
    if opens or digit is None:
        return [reach.closed() for reach in reaches], regularity
    # The branch with the simplest pattern sets the spacing with which the map goes on.
    guide = min(reaches, key=lambda reach: (reach.regularity, reach.period))
    period = lcm(*(reach.period for reach in reaches))
    if not all(isclose(reach.pitch, guide.pitch) for reach in reaches):
        period, regularity = digit.size, Regularity.UNEVEN
    elif regularity:
        period = min(period, digit.size)
    unrolled = [reach.unrolled(period) for reach in reaches]
    step = guide.step * period / guide.period
    return [reach.like(reach.table, reach.digits, step) for reach in unrolled], regularity
