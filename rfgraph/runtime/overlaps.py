"""The overlap that is enough: really tiles a sample with one overlap after another, and compares with the whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from math import ceil, inf

import numpy as np

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import ShapeLike
from rfgraph.graph.text import dims
from rfgraph.report.answer import Answer
from rfgraph.report.blueprint import Blueprint, Reanalyse, blueprint
from rfgraph.report.core import Analysis, Input
from rfgraph.report.plan import Sides
from rfgraph.runtime.distance import distance
from rfgraph.runtime.pieces.cutter import Cutter
from rfgraph.runtime.pieces.grid import Grid, NoCoreError, grid_for, unjoinable
from rfgraph.runtime.pieces.join import fitted, joined
from rfgraph.runtime.runner import Array, Arrays
from rfgraph.runtime.runners import progress_bar, trained_runner
from rfgraph.runtime.samples.feed import Feeder, Sample, Scaling, name_of

_CORES = 4  # along each axis, unless a tile is given
_LEAST_CORE = 1 / 5  # of a tile; with more overlap than that leaves, nearly all work would be wasted


@dataclass(frozen=True)
class Trial:
    overlap: Sides  # as `Tiling.run` takes it
    core: list[int]
    pieces: int
    largest_error: float  # over all outputs, in their own units
    rms_error: float
    wasted: float  # the share of the work on this sample


@dataclass(frozen=True, kw_only=True)
class Overlaps(Answer):
    """All of it is measured on one sample, and proves nothing about another."""

    input: str
    sample: str
    size: list[int]
    outputs: list[str]
    output_range: list[float]
    seamless: bool | None
    exact_overlap: Sides | None  # the one that is proved, if it is seamless
    reference_overlap: Sides | None  # for a fixed-size file, what stands in for the whole; None if the whole was run
    trials: list[Trial]  # by growing overlap
    tolerance: float | None
    enough: Trial | None  # the least overlap from which on no trial's largest error passes the tolerance


def try_overlaps(
    report: Analysis,
    reanalyse: Reanalyse,
    source: Input,
    sample: Sample,
    scaling: Scaling,
    tolerance: float | None,
    tile: ShapeLike | None,
    progress: bool,
) -> Overlaps:
    if tolerance is not None and not 0 <= tolerance < inf:
        raise RFGraphError(f"{argument('tolerance')} should be a number from 0, not {tolerance}")
    known = blueprint(report, source.name)
    outputs = [output.name for output in known.signal_outputs if any(output.axes)]
    if not outputs:
        raise unjoinable(known.signal_outputs[0].name, source.axes[0])
    runner = trained_runner(report, outputs)
    feeder = Feeder(report, source, runner.inputs, scaling)
    feed = feeder.feed(sample)
    fitting = fitted(known, reanalyse, feed)
    with progress_bar("tiling the sample", " pieces", None, progress) as bar:

        def function(piece: Arrays) -> Arrays:
            bar.update()
            return runner(feeder.by_port(piece))

        trials = _Trials(fitting, function, feed, tile, name_of(sample))
        enough = None if tolerance is None else trials.least_within(tolerance)
    finite = np.concatenate([each[np.isfinite(each)] for each in trials.whole.values()])
    return Overlaps(
        input=source.name,
        sample=name_of(sample),
        size=trials.lengths,
        outputs=outputs,
        output_range=[float(finite.min()), float(finite.max())],
        seamless=fitting.plan.seamless,
        exact_overlap=fitting.plan.overlap,
        reference_overlap=trials.reference_overlap,
        trials=[trial for trial, _ in groupby(trials.done[context] for context in sorted(trials.done))],
        tolerance=tolerance,
        enough=enough,
    )


class _Trials:
    """A trial goes by its context: the overlap on each side, before it is rounded to suit each axis."""

    def __init__(
        self, fitting: Blueprint, function: Callable[[Arrays], Arrays], feed: Arrays, tile: ShapeLike | None, name: str
    ) -> None:
        plan = fitting.plan
        self._blueprint, self._function, self._feed, self._tile = fitting, function, feed, tile
        self.lengths = [feed[plan.input].shape[dim] for dim in plan.axes]
        self._step = min(plan.multiple)
        grids = dict(self._ladder())
        self.reference_overlap: Sides | None = None
        reference = self._in_one_piece()
        if reference is None and grids:
            reference = grids[max(grids)]
            self.reference_overlap = reference.overlap
            if reference.overlap != plan.overlap:  # held against itself, it would only seem to be exact
                del grids[max(grids)]
        if reference is None or not grids:
            advice = "a larger one" if None not in plan.fixed else f"a larger one, or a smaller {argument('tile')}"
            raise RFGraphError(f"{name}: at {dims(self.lengths)} it is too small to try overlaps on; give {advice}")
        self.whole = self._joined(reference)
        if not all(np.isfinite(each).any() for each in self.whole.values()):
            raise RFGraphError(f"{name}: the model gives no finite value for it; is it scaled as in training?")
        self.done = {context: self._trial(grid) for context, grid in grids.items()}

    def least_within(self, tolerance: float) -> Trial | None:
        """Also tries the overlaps that it takes to find that, between the last that fails and the next."""
        failing = max((context for context, each in self.done.items() if each.largest_error > tolerance), default=None)
        passing = min((context for context in self.done if failing is None or context > failing), default=None)
        if passing is None:
            return None
        while failing is not None and passing - failing > self._step:
            middle = (failing + passing) // 2 // self._step * self._step
            grid = self._grid(middle)
            if grid is None:
                break
            # Axes with a larger multiple round several contexts to the same overlap.
            known = [each for each in self.done.values() if each.overlap == grid.overlap]
            self.done[middle] = known[0] if known else self._trial(grid)
            if self.done[middle].largest_error > tolerance:
                failing = middle
            else:
                passing = middle
        return self.done[passing]

    def _ladder(self) -> Iterator[tuple[int, Grid]]:
        """None, then 1, 2, 3, 5, 8, ... multiples, for as long as that is a new overlap that the sample can show."""
        count, last = 0, None
        while count * self._step < max(self.lengths):
            grid = self._grid(count * self._step)
            if grid is not None and grid.overlap != last:
                yield count * self._step, grid
                last = grid.overlap
            count = max(count + 1, ceil(count * 1.5))

    def _grid(self, context: int) -> Grid | None:
        plan = self._blueprint.plan
        sides = [self._sides(at, context) for at in range(len(plan.axes))]
        cores = [length if own else max(1, length // _CORES) for length, own in zip(self.lengths, plan.fixed)]
        try:
            grid = grid_for(self._blueprint, self.lengths, None if self._tile else cores, sides, self._tile)
        except NoCoreError:
            return None
        cut = [at for at, count in enumerate(grid.counts) if count > 1]
        if not cut or not all(_shows_its_overlap(grid, at) for at in cut):
            return None
        is_bounded = self._tile is not None or any(plan.fixed[at] for at in cut)
        if is_bounded and any(grid.core[at] < _LEAST_CORE * (grid.core[at] + sum(grid.overlap[at])) for at in cut):
            return None
        return grid

    def _sides(self, at: int, context: int) -> list[int]:
        """No side gets more than is proved to be enough."""
        plan, shortfall = self._blueprint.plan, self._blueprint.shortfall(at)
        sides = [context, shortfall + (0 if plan.causal[at] else context)]
        return sides if plan.overlap is None else list(map(min, sides, plan.overlap[at]))

    def _in_one_piece(self) -> Grid | None:
        """None if a fixed-size file cannot hold the sample."""
        if any(own is not None and own < length for own, length in zip(self._blueprint.plan.fixed, self.lengths)):
            return None
        return grid_for(self._blueprint, self.lengths, [2 * length for length in self._blueprint.plan.size], 0)

    def _joined(self, grid: Grid) -> Mapping[str, Array]:
        signals = {name: self._feed[name] for name in self._blueprint.shapes}
        others = {name: array for name, array in self._feed.items() if name not in signals}
        results: Mapping[str, Array] = joined(Cutter(self._function, self._blueprint, grid, others), signals)
        return results

    def _trial(self, grid: Grid) -> Trial:
        errors = np.concatenate([distance(each, self.whole[name]).ravel() for name, each in self._joined(grid).items()])
        rms = float(np.sqrt(np.mean(np.square(errors), dtype=float)))
        return Trial(grid.overlap, grid.core, int(np.prod(grid.counts)), float(errors.max()), rms, grid.wasted)


def _shows_its_overlap(grid: Grid, at: int) -> bool:
    """Some cut must have just this overlap on each side. A piece that is moved inwards has more, and so errs less."""
    before, after = grid.overlap[at]
    spans = grid.spans[at]
    has_before = any(span.read.start > 0 and span.start - span.read.start == before for span in spans)
    return has_before and any(span.stop is not None and span.read.stop - span.stop == after for span in spans)
