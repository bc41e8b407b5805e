"""Which cells along one dimension are read, kept in runs as a reach's rows are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.runs import Pieces, Run
from rfgraph.engine.stencil import Stencil
from rfgraph.graph.constant import Budget
from rfgraph.graph.patterns import Mask
from rfgraph.graph.steps import NO_CELL, AxisMap, Cells

_CHUNK = 1 << 20
_FAR = 1 << 62


class Line(NamedTuple):
    pieces: Pieces  # just one, whose cells are in order
    rows: Mask

    @classmethod
    def of(cls, mask: Mask) -> Line:
        return cls(runs.listed(len(mask)), mask)

    @classmethod
    def all_read(cls, length: int) -> Line:
        return cls(_pieces([Run(0, length, 1, 0)], length), np.ones(1, bool))

    @classmethod
    def between(cls, start: int, stop: int, length: int) -> Line:
        """Only the cells from `start` up to `stop` are read."""
        pieces = _pieces([Run(0, start, 1, 0), Run(start, stop, 1, 0), Run(stop, length, 1, 0)], length)
        cells = runs.tabled(pieces)
        return cls(pieces, (start <= cells) & (cells < stop))

    @property
    def is_all_read(self) -> bool:
        return bool(self.rows.all())

    def at(self, cells: Cells) -> Mask:
        return self.rows[runs.locate(self.pieces, cells)[0]]

    def either(self, other: Line) -> Line:
        pieces = runs.shared([self.pieces, other.pieces], beside_a_constant=False) or runs.listed(self.pieces[0].stop)
        cells = runs.tabled(pieces)
        return Line(pieces, self.at(cells) | other.at(cells))

    def part(self, start: int, length: int) -> Line:
        moved = [
            run._replace(start=run.start - start, stop=run.stop - start) for run in runs.periodic_runs(self.pieces)
        ]
        pieces = _pieces(moved, length)
        return Line(pieces, self.at(runs.tabled(pieces) + start))

    def read_through(self, step: AxisMap, budget: Budget) -> Line:
        """The cells that these outputs of a map read."""
        stencil = Stencil.of(step)
        if stencil is None:
            pieces, ranges = runs.listed(step.length), [range(step.size)]
        else:
            inside = stencil.outputs_within(0, step.length)
            ranges = [range(inside.start), range(inside.stop, step.size)]
            pieces = self._layout(step, stencil, _outputs(step, ranges, budget))
            ranges += [stencil.outputs_touching(run.start, run.start + run.period) for run in pieces[0].runs]
        cells, outputs = runs.tabled(pieces), _outputs(step, ranges, budget)
        budget.spent += len(cells)
        rows = np.zeros(len(cells), bool)
        for some in _in_chunks(outputs[self.at(outputs)], step):
            taps = step.real_taps(some).ravel()
            nearest = cells.searchsorted(taps).clip(max=len(cells) - 1)
            rows[nearest[cells[nearest] == taps]] = True
        return Line(pieces, rows)

    def _layout(self, step: AxisMap, stencil: Stencil, at_borders: Cells) -> Pieces:
        """Cells that only one run of outputs reads make a run, and so do those before the first tap or past the last.

        A border that reflects or wraps also reads cells near the ends, and those are listed.
        """
        start, stop = 0, step.length
        for some in _in_chunks(at_borders, step):
            real = step.real_taps(some)
            folded = real[(real != NO_CELL) & (real != step.taps(some))]
            start = max(start, int(folded.max(where=2 * folded < step.length, initial=-1)) + 1)
            stop = min(stop, int(folded.min(where=2 * folded >= step.length, initial=stop)))
        outputs = [Run(-_FAR, 0, 1, 0), *runs.periodic_runs(self.pieces), Run(step.size, _FAR, 1, 0)]
        return _pieces([stencil.backwards(run).within(start, stop, 1) for run in outputs], step.length)

    def count_unread(self) -> int:
        count = 0
        for run in self.pieces[0].runs:
            unread = ~self.rows[run.row : run.row + run.period]
            periods, rest = divmod(run.stop - run.start, run.period)
            count += periods * int(unread.sum()) + int(unread[:rest].sum())
        return count

    def unread(self, most: int) -> list[tuple[int, int]]:
        """The first and last cell of each stretch that is not read, from the start."""
        spans: list[tuple[int, int]] = []
        for start, stop in self._unread_in_each_period():
            if spans and spans[-1][1] + 1 == start:
                start = spans.pop()[0]
            elif len(spans) == most:
                break
            spans.append((start, stop - 1))
        return spans

    def _unread_in_each_period(self) -> Iterator[tuple[int, int]]:
        for run in self.pieces[0].runs:
            unread = ~self.rows[run.row : run.row + run.period]
            if unread.all():
                yield run.start, run.stop
            elif unread.any():
                edges = np.flatnonzero(np.diff(unread, prepend=False, append=False)).reshape(-1, 2)
                for origin in range(run.start, run.stop, run.period):
                    for start, stop in edges[edges[:, 0] < run.stop - origin]:
                        yield origin + int(start), min(origin + int(stop), run.stop)


def _pieces(periodic: list[Run], length: int) -> Pieces:
    return runs.in_order(periodic, length) or runs.listed(length)


def _outputs(step: AxisMap, ranges: list[range], budget: Budget) -> Cells:
    """Those in these ranges that exist. Following them is paid for here."""
    ranges = [range(max(each.start, 0), min(each.stop, step.size)) for each in ranges]
    cost = sum(map(len, ranges)) * step.count
    limits.require(cost, limits.TABLE, "the number of cells that a layer reads")
    limits.require(budget.spent + cost, limits.TAPS, "the number of cells that the layers read")
    budget.spent += cost
    return np.concatenate([np.arange(each.start, each.stop, dtype=np.int64) for each in ranges])


def _in_chunks(outputs: Cells, step: AxisMap) -> Iterator[Cells]:
    chunk = max(1, _CHUNK // step.count)
    return (outputs[start : start + chunk] for start in range(0, len(outputs), chunk))
