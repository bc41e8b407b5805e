"""What repeats in a mask or in a list of cells, so that it can be continued past the map's borders."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgraph.graph.repeating import Repeating, require_room

Mask = NDArray[np.bool_]
Cells = NDArray[np.int64]

NO_CELL = -(1 << 62)

_LONGEST_LIST_PERIOD, _PROBES, _COMPARED = 1 << 13, 64, 16


class MaskPattern(NamedTuple):
    """A mask that repeats along its diagonal: `queries` rows further down, it lies `keys` columns further right.

    Where each chunk of two reads itself and the cell before it, both are 2, `first` is -1 and `taps` is 2x3 of True.
    """

    taps: Mask  # [..., queries, columns]: what the rows of period 0 read, from the column `first` on
    first: int
    queries: int
    keys: int
    endless: tuple[bool, bool]  # it runs into the mask's corner, so it stands for all earlier keys, or all later ones
    margins: tuple[int, int]  # the rows at each end that depart from it
    wraps: bool  # such a row reads the far end

    def columns(self, rows: int) -> Cells:
        """For each of so many rows, the column of each tap. It may lie outside the mask."""
        starts = self.first + np.arange(rows) // self.queries * self.keys
        return starts[:, None] + np.arange(self.taps.shape[-1])


def pattern_along(mask: Repeating, query: int, key: int) -> MaskPattern | None:
    """The pattern that all the different matrices of a mask share."""
    return mask_pattern(distinct_matrices(mask, query, key))


def distinct_matrices(mask: Repeating, query: int, key: int) -> Mask:
    """As [..., queries, keys], without the copies along the other dimensions."""
    matrices = np.moveaxis(mask.core, (query, key), (-2, -1))
    if mask.index[query] is None and mask.index[key] is None:
        return matrices
    require_room(matrices[..., 0, 0].size * mask.shape[query] * mask.shape[key])
    return matrices[..., mask.lines(query)[:, None], mask.lines(key)]


def mask_pattern(mask: Mask) -> MaskPattern | None:
    """Of a mask laid out as [..., queries, keys]; None if even its middle rows have none."""
    rows = mask.shape[-2]
    for skipped in dict.fromkeys((0, rows // 4)):
        period = _diagonal_period(mask[..., skipped : rows - skipped, :], Fraction(mask.shape[-1], rows))
        if period is None:
            continue
        regular = _regular_rows(mask, *period)
        if len(regular) == rows:  # as for a band that wraps around, whose corners repeat too
            regular = range(skipped, rows - skipped)
        pattern = _pattern_of_rows(mask, regular, *period)
        if pattern:
            return pattern
    return None


def _diagonal_period(mask: Mask, rate: Fraction) -> tuple[int, int] | None:
    """Keys come at the queries' own rate, perhaps after a cache, or at the rate that the lengths suggest."""
    rows, columns = mask.shape[-2:]
    for down in range(1, rows // 2 + 1):
        probe = (rows - down) // 2  # one pair of rows rules out nearly every period
        scaled, remainder = divmod(down * rate.numerator, rate.denominator)
        for right in [down] if remainder or scaled == down else [down, scaled]:
            if right > columns // 2:
                continue
            upper, lower = mask[..., :-down, :-right], mask[..., down:, right:]
            if np.array_equal(upper[..., probe, :], lower[..., probe, :]) and np.array_equal(upper, lower):
                return down, right
    return None


def _regular_rows(mask: Mask, queries: int, keys: int) -> range:
    """The rows around the middle that repeat with this period."""
    rows = mask.shape[-2]
    differs = mask[..., :-queries, :-keys] != mask[..., queries:, keys:]
    breaks = np.flatnonzero(differs.any(-1).reshape(-1, rows - queries).any(0))
    start = breaks[breaks < rows // 4].max(initial=-1) + 1
    return range(start, breaks[breaks >= start].min(initial=rows - queries) + queries)


def _pattern_of_rows(mask: Mask, regular: range, queries: int, keys: int) -> MaskPattern | None:
    rows, columns = mask.shape[-2:]
    corner = (rows - 1) // queries * keys  # how far the last row lies to the right of its place in period 0
    taps = np.zeros((*mask.shape[:-2], queries, corner + columns), bool)
    # Rows of the same phase agree where they overlap, so the first and the last of each show all its taps.
    for row in {*regular[:queries], *regular[-queries:]} if corner <= columns else regular:
        start = corner - row // queries * keys
        taps[..., row % queries, start : start + columns] |= mask[..., row, :]
    used = np.flatnonzero(taps.reshape(-1, taps.shape[-1]).any(0))
    if not used.size:
        return None
    gap = int(np.diff(used).max(initial=1))
    # How much further the last regular row could read to the left, and the first to the right.
    leftmost, rightmost = corner - regular[-1] // queries * keys, corner - regular[0] // queries * keys + columns - 1
    room = int(used[0]) - leftmost, rightmost - int(used[-1])
    sparse = gap > max(1, columns // 4)
    if sparse and min(room) == 0 and len(regular) == rows:  # taps alone in a corner: a band that wraps around
        return None
    endless = (not sparse and room[0] < gap, not sparse and room[1] < gap)
    pattern = MaskPattern(
        taps[..., used[0] : used[-1] + 1], int(used[0]) - corner, queries, keys, endless, (0, 0), False
    )
    return pattern if len(regular) == rows else _with_margins(pattern, mask, regular)


def _with_margins(pattern: MaskPattern, mask: Mask, regular: range) -> MaskPattern | None:
    """None if a row near an end reads wider than those in the middle, but for wrapping: that is no mere border."""
    rows, columns = mask.shape[-2:]
    head = tail = 0
    wraps = False
    for row, cells in enumerate(pattern.columns(rows)):
        own, taps = mask[..., row, :], pattern.taps[..., row % pattern.queries, :]
        inside = (cells >= 0) & (cells < columns)
        if np.array_equal(own, _row_of(taps[..., inside], cells[inside], columns)):
            continue
        if len(cells) <= columns // 2 and np.array_equal(own, _row_of(taps, cells % columns, columns)):
            wraps = True
        elif _widest(own | _row_of(taps[..., inside], cells[inside], columns)) > _widest(pattern.taps):
            return None
        if row < regular.start:
            head = row + 1
        else:
            tail = max(tail, rows - row)
    if (pattern.endless[0] and tail) or (pattern.endless[1] and head):  # just the rows that would show it to be endless
        return None
    return pattern._replace(margins=(head, tail), wraps=wraps)


def _widest(rows: Mask) -> int:
    """From the first open column of a row to its last."""
    spans = rows.shape[-1] - rows.argmax(-1) - rows[..., ::-1].argmax(-1)
    return int(np.max(spans, where=rows.any(-1), initial=0))


def _row_of(taps: Mask, cells: Cells, columns: int) -> Mask:
    row = np.zeros((*taps.shape[:-1], columns), bool)
    row[..., cells] = taps
    return row


class ListPattern(NamedTuple):
    """A list of cells that repeats: `outputs` places further on, it picks cells `inputs` further on.

    The list 2 1 0 1 2 3 4 5 4 3 pads by reflection. Its pattern is -2 -1 0 1 ..., and both margins are 2.
    """

    first: Cells  # the cells of period 0, as count x outputs
    outputs: int
    inputs: int
    margins: tuple[int, int] = (0, 0)  # the outputs at each end that read something else for a cell past the border
    wraps: bool = False  # and that lies at the far end

    def cells(self, outputs: Cells) -> Cells:
        periods, phases = np.divmod(outputs, self.outputs)
        first = self.first[:, phases]
        return np.where(first == NO_CELL, NO_CELL, first + periods * self.inputs)


def list_pattern(cells: Cells, length: int) -> ListPattern | None:
    """Of a count x size list of cells from a map of this length. It may depart from it only past the map's borders."""
    size = cells.shape[1]
    lasts = cells.max(0, initial=NO_CELL)
    for outputs in _likely_periods(lasts):
        start = (size - 2 * outputs) // 2  # two periods in the middle
        middle = np.arange(start, start + outputs)
        reading = middle[lasts[middle] != NO_CELL]
        inputs = int(lasts[reading[0] + outputs] - lasts[reading[0]]) if reading.size else 0
        if not 0 < abs(inputs) < length:
            continue
        first = np.empty((len(cells), outputs), np.int64)
        periods, phases = np.divmod(middle, outputs)
        first[:, phases] = np.where(cells[:, middle] == NO_CELL, NO_CELL, cells[:, middle] - periods * inputs)
        pattern = _fitted(ListPattern(first, outputs, inputs), cells, length)
        if pattern is not None:
            return pattern
    return None


def _likely_periods(lasts: Cells) -> list[int]:
    """The shortest few with which the middle third of a list seems to repeat."""
    size = len(lasts)
    periods = np.arange(1, min(size // 2, _LONGEST_LIST_PERIOD) + 1)
    spread = (1 + np.arange(_PROBES) * 2**0.5 % 1) / 3  # even spacing could fall in with a period
    probes = (spread[:, None] * (size - periods)).astype(np.int64)
    earlier, later = lasts[probes], lasts[probes + periods]
    gaps = earlier == NO_CELL
    moves = later - earlier
    steady = moves.min(0, where=~gaps, initial=-NO_CELL) == moves.max(0, where=~gaps, initial=NO_CELL)
    likely = steady & (gaps == (later == NO_CELL)).all(0)
    return [int(period) for period in periods[likely][:_COMPARED]]


def _fitted(pattern: ListPattern, cells: Cells, length: int) -> ListPattern | None:
    size = cells.shape[1]
    ideal = pattern.cells(np.arange(size))
    outside = (ideal != NO_CELL) & ((ideal < 0) | (ideal >= length))
    differs = (np.where(outside, NO_CELL, ideal) != cells).any(0)
    at_border = outside.any(0)
    if (differs & ~at_border).any() or 2 * at_border.sum() >= size:
        return None
    departing = np.flatnonzero(differs)
    head = int(departing[departing < size // 2].max(initial=-1)) + 1
    tail = size - int(departing[departing >= size // 2].min(initial=size))
    # A reflection lands as far inside the border as its tap lies outside. Anything further in is the other end.
    from_start = (ideal < 0) & (cells > -ideal) & (2 * cells >= length)
    from_end = (ideal >= length) & (cells < 2 * (length - 1) - ideal) & (2 * cells < length)
    return pattern._replace(
        margins=(head, tail), wraps=bool((outside & (cells != NO_CELL) & (from_start | from_end)).any())
    )
