"""Where branches meet: union and concatenation."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import gcd, isclose, lcm, prod

import numpy as np

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.digits import Digit, Kind, covering_range, digit_order
from rfgraph.engine.reach import NOTHING, Reach, Regularity, Table
from rfgraph.engine.runs import Piece, Pieces
from rfgraph.graph.layers import Concat

_Slot = tuple[int, int, int]  # the same for digits that line up, and it sorts as they do


def gates(reaches: Sequence[Reach], concat: Concat | None) -> set[Reach]:
    """The branches that stay put while another runs along the whole axis: gates, and the two sides of attention."""
    if all(reach.digits == reaches[0].digits for reach in reaches):
        return set()
    layouts = {reach.digits: reach for reach in reaches}
    moving = {dim for reach in layouts.values() for dim in reach.long_dims if concat is None or dim != concat.axis}
    still = {digits for digits, reach in layouts.items() if not moving <= reach.whole_dims}
    return {reach for reach in reaches if reach.digits in still}


def union(reaches: Sequence[Reach]) -> Reach:
    distinct = list(dict.fromkeys(reaches))
    if len(distinct) == 1:
        return distinct[0]
    if distinct[0].profiles is None:
        frame, tables = _align(distinct)
        table = reduce(np.maximum, tables)
    else:  # an operand that is given twice weighs double
        frame, tables = _align(list(reaches))
        operands = np.empty((len(tables), *frame.table.shape))
        for operand, table in zip(operands, tables):
            operand[:] = table
        table = frame.united(operands.swapaxes(0, 1), (1,))
    return frame.like(table, frame.digits).settled()


def blanked(reach: Reach, other: Reach) -> Reach:
    """`reach` without the units that depend on nothing according to `other`."""
    digits = (digit._replace(kind=Kind.PLAIN, pieces=runs.without_steps(digit.pieces)) for digit in other.digits)
    holes = other.like(np.where(other.table == NOTHING, NOTHING, 0.0), digits).settled()
    frame, (table, mask) = _align([reach, holes])
    return frame.like(table + mask, frame.digits)


def concatenate(parts: dict[int, Reach], concat: Concat) -> Reach:
    """`parts` holds, by position, the operands that depend on the input."""
    axis, sizes = concat.axis, concat.sizes
    distinct = list(dict.fromkeys(parts.values()))
    on_axis = [digit for reach in distinct if axis in reach.dims for digit in reach.digits if digit.dim == axis]
    if len(distinct) == 1 and len(parts) == len(sizes) and not on_axis:
        return distinct[0]
    if len(parts) == len(sizes) and not on_axis and _are_alike(distinct):
        return _stacked([parts[at] for at in range(len(sizes))], concat, distinct[0])
    grain = gcd(*sizes, *(digit.inner for digit in on_axis))  # no operand changes within this many indices
    if on_axis:
        parts = {at: _with_one_digit(reach, axis, grain, sizes[at]) for at, reach in parts.items()}
    frame, tables = _align(list(parts.values()), apart=axis)
    place = frame.places((axis,))[0]
    counts = [size // grain for size in sizes]
    rows, pieces = _end_to_end([parts.get(at) for at in range(len(sizes))], axis, counts)

    lengths = list(frame.table.shape)
    lengths[place + 1] = sum(rows)
    limits.require(prod(lengths), limits.TABLE, "a layer's table")
    table, starts = np.full(lengths, NOTHING), [0, *accumulate(rows)]
    for at, part in zip(parts, tables):
        table[(slice(None),) * (place + 1) + (slice(starts[at], starts[at + 1]),)] = part
    kind = min(max((digit.kind for digit in on_axis), default=Kind.PLAIN), Kind.LOOSE)
    return frame.with_digit(place, Digit(axis, grain, sum(counts), kind, pieces), table).settled()


def _stacked(parts: list[Reach], concat: Concat, model: Reach) -> Reach:
    """Operands with the layout of `model`, none of which varies along the dimension, as in a dense block."""
    grain = gcd(*concat.sizes)
    counts = [size // grain for size in concat.sizes]
    digit = Digit(concat.axis, grain, sum(counts), Kind.PLAIN)
    limits.require(model.table.size * digit.size, limits.TABLE, "a layer's table")
    table = np.array([part.table for part in parts]).repeat(counts, axis=0).swapaxes(0, 1)
    regularity = max([part.regularity for part in parts])
    return Reach(table, (digit, *model.digits), model.step, regularity, model.home, model.profiles).sorted().settled()


def _with_one_digit(reach: Reach, axis: int, grain: int, size: int) -> Reach:
    if reach.open_digit is not None and reach.open_digit.dim == axis:
        reach = reach.closed()
    return reach.fused(axis, grain, size)


def _end_to_end(parts: list[Reach | None], axis: int, counts: list[int]) -> tuple[list[int], Pieces]:
    """How many rows each operand takes, and the pieces of the digit that they make. `counts` are their values."""
    digits = [next((digit for digit in part.digits if digit.dim == axis), None) if part else None for part in parts]
    if not any(digit and digit.pieces for digit in digits):
        return counts, ()
    rows: list[int] = []
    pieces: list[Piece] = []
    values_before = rows_before = 0
    for digit, count in zip(digits, counts):
        own = runs.constant(count) if digit is None else digit.pieces or runs.listed(count)
        pieces += [piece.moved(values_before, rows_before) for piece in own]
        rows.append(runs.row_count(own))
        values_before, rows_before = values_before + count, rows_before + rows[-1]
    return rows, tuple(pieces)


def _align(reaches: list[Reach], apart: int | None = None) -> tuple[Reach, list[Table]]:
    """A frame with the digits of all, and tables that broadcast to it. Dimension `apart` is left to the caller."""
    regularity = max(reach.regularity for reach in reaches)
    first = reaches[0]
    are_alike = _are_alike(reaches)
    if are_alike and apart is None:
        frame = Reach(first.table, first.digits, first.step, regularity, first.home, first.profiles)
        return frame, [each.table for each in reaches]
    if not are_alike:
        reaches, regularity = _share_period(_share_digits(reaches, apart), regularity)
        reaches = _share_pieces(reaches, apart)
        first = reaches[0]

    # One stands for all that are alike: a dense block has hundreds.
    layouts = [_by_slot(reach, apart) for reach in ([first] if are_alike else reaches)]
    slots: dict[_Slot, tuple[Digit, int]] = {}
    for layout in layouts:
        for slot, (digit, rows) in layout.items():
            if slot not in slots or digit.kind > slots[slot][0].kind:
                slots[slot] = digit, rows
    if apart is not None:
        slots[apart, 0, 0] = Digit(apart, 1, 1, Kind.PLAIN), 1
    order = sorted(slots)
    lengths = (len(first.table), *(slots[slot][1] for slot in order))
    limits.require(prod(lengths), limits.TABLE, "a layer's table")
    digits = tuple(slots[slot][0] for slot in order)
    shapes = [(lengths[0], *(layout[slot][1] if slot in layout else 1 for slot in order)) for layout in layouts]
    tables = [reach.table.reshape(shapes[0 if are_alike else at]) for at, reach in enumerate(reaches)]
    return Reach(np.broadcast_to(0.0, lengths), digits, first.step, regularity, first.home, first.profiles), tables


def _are_alike(reaches: list[Reach]) -> bool:
    layouts = [(reach.digits, reach.step, reach.table.shape) for reach in reaches]
    return layouts.count(layouts[0]) == len(layouts)


def _by_slot(reach: Reach, apart: int | None) -> dict[_Slot, tuple[Digit, int]]:
    """Each digit with its number of rows."""
    return {
        (digit.dim, 0, 0) if digit.dim == apart else digit_order(digit): (digit, rows)
        for digit, rows in zip(reach.digits, reach.table.shape[1:])
    }


def _share_digits(reaches: list[Reach], apart: int | None) -> list[Reach]:
    """Fuse digits until any two are the same or do not overlap."""
    while (clash := _first_clash(reaches, apart)) is not None:
        reaches = [reach.fused(*clash) for reach in reaches]
    return _share_single_cell(reaches)


def _first_clash(reaches: list[Reach], apart: int | None) -> tuple[int, int, int] | None:
    """The dimension and the range of indices in which two digits overlap."""
    digits = {digit_order(digit): digit for reach in reaches for digit in reach.digits if digit.dim != apart}.values()
    for digit in digits:
        neighbours = [other for other in digits if other.dim == digit.dim and other is not digit]
        if neighbours and any(other.overlaps(digit.inner, digit.top) for other in neighbours):
            return digit.dim, *covering_range(neighbours, digit.inner, digit.top)
    return None


def _share_single_cell(reaches: list[Reach]) -> list[Reach]:
    """An open axis of one cell overlaps nothing, yet may be a coarser form of another branch's axis."""
    opens = [reach.open_digit for reach in reaches if reach.open_digit is not None]
    if len({(digit.dim, digit.top) for digit in opens}) != 1:
        return reaches
    inner = gcd(*(digit.inner for digit in opens))
    return [reach.fused(opens[0].dim, inner, opens[0].top) for reach in reaches]


def _share_period(reaches: list[Reach], regularity: Regularity) -> tuple[list[Reach], Regularity]:
    """Open digits that are not the same in all branches are closed."""
    digit = reaches[0].open_digit
    if digit is None or any(reach.open_digit != digit for reach in reaches):
        return [reach.closed() for reach in reaches], regularity
    if not regularity and len({(reach.period, reach.step) for reach in reaches}) == 1:
        return reaches, regularity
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


def _share_pieces(reaches: list[Reach], apart: int | None) -> list[Reach]:
    """Give a digit the same rows in all branches."""
    reaches = list(reaches)
    slots = {digit_order(digit) for reach in reaches for digit in reach.digits if digit.pieces and digit.dim != apart}
    for slot in slots:
        places = {
            at: place for at, reach in enumerate(reaches) for place, digit in enumerate(reach.digits)
            if digit_order(digit) == slot
        }  # fmt: skip
        layouts = {reaches[at].digits[place].pieces for at, place in places.items()}
        pieces = runs.shared(list(layouts), beside_a_constant=len(places) < len(reaches))
        for at, place in places.items():
            reaches[at] = reaches[at].relaid(place, pieces)
    return reaches
