"""From a box of the input to the units that may read it, without visiting the others."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.reach import NOTHING, Reach, Table
from rfgraph.engine.runs import Piece, Pieces, Run
from rfgraph.graph.steps import Cells

Span = tuple[int, int]  # first and last


def candidates(asked: Sequence[tuple[Reach, Span]], dim: int, length: int) -> Cells:
    """Ascending indices along a dimension, among which are those of every unit that meets the span on each axis."""
    lines = []
    for reach, span in asked:
        if dim in reach.dims:
            line, _ = reach.without(reach.places(reach.dims - {dim})).along(dim, length)
            lines.append((line.digits[0].pieces or runs.listed(length), line.table, span))
    # In a flattened map, take the rows first: the columns then come round only within the few rows that are left.
    lines.sort(key=lambda line: sum(piece.rounds for piece in line[0]))
    ranges = [range(length)]
    for pieces, table, span in lines:
        ranges = list(_narrowed(ranges, pieces, table, span))
    limits.require(sum(map(len, ranges)), limits.TABLE, "the number of units that read it")
    return np.concatenate([np.arange(0), *(np.arange(each.start, each.stop) for each in ranges)])


def _narrowed(ranges: list[range], pieces: Pieces, table: Table, span: Span) -> Iterator[range]:
    starts = [piece.start for piece in pieces]
    meeting = [[cells for run in piece.runs if (cells := _meeting(run, table, span))] for piece in pieces]
    for each in ranges:
        for at in range(bisect_right(starts, each.start) - 1, bisect_right(starts, each.stop - 1)):
            yield from _values_of(meeting[at], pieces[at], each)


def _values_of(cells: list[range], piece: Piece, within: range) -> Iterator[range]:
    start, stop, round_length = (
        max(within.start, piece.start),
        min(within.stop, piece.stop),
        piece.repeats * piece.cells,
    )
    first_round = start - (start - piece.start) % round_length
    for origin in range(first_round, stop, round_length):
        for each in cells:
            low, high = origin + each.start * piece.repeats, origin + each.stop * piece.repeats
            if values := range(max(start, low), min(stop, high)):
                yield values


def _meeting(run: Run, table: Table, span: Span) -> range:
    """From the first cell of a run that meets the span to the last."""
    rows = table[:, run.row : run.row + run.period]
    phases = np.flatnonzero(rows[0] != NOTHING)
    # A cell meets it once it has been shifted by at least `least`, and by no more than `most`.
    least, most = span[0] - rows[1, phases], span[1] + rows[0, phases]
    last_period = (run.stop - 1 - run.start - phases) // run.period
    if run.step:
        low, high = (least, most) if run.step > 0 else (most, least)
        first, last = np.maximum(np.ceil(low / run.step), 0), np.minimum(np.floor(high / run.step), last_period)
    else:
        first, last = np.zeros(len(phases)), np.where((least <= 0) & (most >= 0), last_period, -1)
    meets = first <= last
    if not meets.any():
        return range(0)
    firsts, lasts = (
        run.start + periods[meets].astype(np.int64) * run.period + phases[meets] for periods in (first, last)
    )
    return range(int(firsts.min()), int(lasts.max()) + 1)
