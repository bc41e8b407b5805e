"""A long digit in a short table: its borders are listed, and what lies between them is one period and a step.

A window of 3 with padding 1 over a million cells takes three rows:

    cells        run                          row    reads
    0            listed                       0      0 to 1
    1 to 999998  period 1, step 1             1      0 to 2, and 1 further for each period
    999999       listed                       2      999998 to 999999

Flattened maps that are laid end to end are pieces, each with runs of its own. In a flattened 4x6 map each cell of the
rows' axis is repeated 6 times, and the cells of the columns' axis come round 4 times.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.graph.steps import Cells

LONGEST_LISTED = 4096  # a digit that arises with no more values than this simply has a row for each


class Run(NamedTuple):
    """The cells from `start` up to `stop`. The first `period` have rows from `row` on; each later one adds `step`."""

    start: int
    stop: int
    period: int
    step: float
    row: int = 0

    @property
    def is_periodic(self) -> bool:
        return self.stop - self.start > self.period

    def within(self, start: int, stop: int, period: int) -> Run:
        """The part that lies in a range, with a period that is also a multiple of this one."""
        period = lcm(period, self.period)
        return Run(max(start, self.start), min(stop, self.stop), period, self.step * (period // self.period))


Runs = tuple[Run, ...]  # in order, from cell 0 on, with no gaps


class Piece(NamedTuple):
    """The values of a digit from `start` up to `stop`. Value v is cell `(v - start) // repeats % cells`."""

    start: int
    stop: int
    repeats: int
    runs: Runs

    @property
    def cells(self) -> int:
        return self.runs[-1].stop

    @property
    def rounds(self) -> int:
        """How often it goes through its cells."""
        return (self.stop - self.start) // (self.repeats * self.cells)

    def moved(self, values: int, rows: int) -> Piece:
        runs = tuple(run._replace(row=run.row + rows) for run in self.runs)
        return Piece(self.start + values, self.stop + values, self.repeats, runs)


Pieces = tuple[Piece, ...]  # in order, with no gaps. A digit that has none has a row for each value.


def listed(size: int) -> Pieces:
    """A row for each value, spelt out."""
    return (Piece(0, size, 1, (Run(0, size, size, 0),)),)


def constant(size: int) -> Pieces:
    """One row for all values."""
    return (Piece(0, size, 1, (Run(0, 1, 1, 0),)),)


def filled(periodic: Iterable[Run], size: int, row: int = 0) -> Runs:
    """Those of these runs that save anything, with listed ones between them, and rows numbered from `row` on."""
    runs, done = [], 0
    for run in sorted(periodic):
        start, stop = max(run.start, done), min(run.stop, size)
        if stop - start < 2 * run.period:
            continue
        if start > done:
            runs.append(Run(done, start, start - done, 0, row))
        row += start - done
        runs.append(Run(start, stop, run.period, run.step, row))
        row, done = row + run.period, stop
    if done < size:
        runs.append(Run(done, size, size - done, 0, row))
    return tuple(runs)


def in_order(periodic: Iterable[Run], size: int) -> Pieces:
    """For a digit whose values are simply its cells."""
    runs = filled(periodic, size)
    return (Piece(0, size, 1, runs),) if any(run.is_periodic for run in runs) else ()


def periodic_runs(pieces: Pieces) -> list[Run]:
    """In values of the digit, not in cells of a piece."""
    found = []
    for piece in pieces:
        start, repeats = piece.start, piece.repeats
        if piece.rounds > 1:
            found.append(Run(start, piece.stop, repeats * piece.cells, 0))
            continue
        for run in piece.runs:
            if run.is_periodic:
                found.append(
                    Run(start + run.start * repeats, start + run.stop * repeats, run.period * repeats, run.step)
                )
    return found


def has_steps(pieces: Pieces) -> bool:
    """If not, the table's rows are all that any value reads."""
    return any(run.step for piece in pieces for run in piece.runs)


def without_steps(pieces: Pieces) -> Pieces:
    return tuple(piece._replace(runs=tuple(run._replace(step=0) for run in piece.runs)) for piece in pieces)


def scaled(pieces: Pieces, factor: int) -> Pieces:
    """With each value repeated."""
    return tuple(Piece(each.start * factor, each.stop * factor, each.repeats * factor, each.runs) for each in pieces)


def row_count(pieces: Pieces) -> int:
    return sum(run.period for piece in pieces for run in piece.runs)


def tabled(pieces: Pieces) -> Cells:
    """For each row of the table, a value that it stands for."""
    limits.require(row_count(pieces), limits.TABLE, "a layer's table")
    cells = [(piece, np.arange(run.start, run.start + run.period)) for piece in pieces for run in piece.runs]
    return np.concatenate([piece.start + each * piece.repeats for piece, each in cells])


def locate(pieces: Pieces, values: Cells) -> tuple[Cells, NDArray[np.float64]]:
    """Each value's row, and the shift to add to it."""
    offsets = [0, *accumulate(piece.cells for piece in pieces[:-1])]  # so that all pieces' cells have one numbering
    cells = values
    if len(pieces) > 1 or pieces[0].cells < pieces[0].stop:
        starts, repeats, counts = np.array([(piece.start, piece.repeats, piece.cells) for piece in pieces]).T
        which = starts.searchsorted(values, "right") - 1
        cells = np.take(offsets, which) + (values - starts[which]) // repeats[which] % counts[which]
    runs = [(offset + run.start, run.period, run.row) for offset, each in zip(offsets, pieces) for run in each.runs]
    starts, periods, rows = np.array(runs).T
    steps = np.array([run.step for piece in pieces for run in piece.runs], np.float64)
    which = starts.searchsorted(cells, "right") - 1
    passed, phases = np.divmod(cells - starts[which], periods[which])
    return rows[which] + phases, passed * steps[which]


def extremes(pieces: Pieces, start: int, stop: int, margin: int = 0) -> Cells:
    """Values that together read as far, both ways, as all from `start` up to `stop` do.

    They are the first and the last period of each run, and `margin` more cells at both its ends.
    """
    found = []
    for piece in pieces:
        for low, high in _cell_ranges(piece, start, stop):
            for run in piece.runs:
                first, end = max(low, run.start), min(high, run.stop)
                head_end = min(end, first + run.period + margin)
                for cells in np.arange(first, head_end), np.arange(max(head_end, end - run.period - margin), end):
                    found.append(piece.start + cells * piece.repeats)
    return np.concatenate(found)


def _cell_ranges(piece: Piece, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The cells of a piece that a range of values holds. It may pass the last and go on with the first."""
    start, stop = max(start, piece.start), min(stop, piece.stop)
    if start >= stop:
        return
    first = (start - piece.start) // piece.repeats
    count = min(piece.cells, (stop - 1 - piece.start) // piece.repeats - first + 1)
    first %= piece.cells
    yield first, min(first + count, piece.cells)
    if first + count > piece.cells:
        yield 0, first + count - piece.cells


def shared(layouts: Sequence[Pieces], beside_a_constant: bool) -> Pieces:
    """One layout in which all these tables can be written, and so can their maximum.

    The maximum of two runs is periodic only if they move at the same pace, and a constant does not move.
    """
    if not all(layouts):
        return ()
    size = layouts[0][-1].stop
    if len({tuple((piece.start, piece.repeats, piece.cells) for piece in pieces) for pieces in layouts}) > 1:
        return in_order(_common([periodic_runs(pieces) for pieces in layouts], beside_a_constant), size)
    pieces, row = [], 0
    for twins in zip(*layouts):
        periodic = _common([[run for run in each.runs if run.is_periodic] for each in twins], beside_a_constant)
        runs = filled(periodic, twins[0].cells, row)
        pieces.append(twins[0]._replace(runs=runs))
        row = runs[-1].row + runs[-1].period
    return () if row == size else tuple(pieces)


def _common(each_tables: list[list[Run]], beside_a_constant: bool) -> list[Run]:
    common = [run for run in each_tables[0] if not (beside_a_constant and run.step)]
    for others in each_tables[1:]:
        common = [
            run.within(other.start, other.stop, other.period)
            for run in common
            for other in others
            if run.start < other.stop and other.start < run.stop and run.step * other.period == other.step * run.period
        ]
    return common
