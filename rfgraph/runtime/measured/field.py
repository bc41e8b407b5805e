"""Measures one layer's field on samples, by gradients if the model has them and else by finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.report.blueprint import Reanalyse
from rfgraph.report.core import Analysis
from rfgraph.report.rows import Row
from rfgraph.runtime.measured.differences import Differences
from rfgraph.runtime.measured.gradients import Gradients
from rfgraph.runtime.measured.sizing import middle_of, sized_for
from rfgraph.runtime.measured.units import Tally, require_shape, units_of
from rfgraph.runtime.runner import Array, Arrays, Differentiable, Runner
from rfgraph.runtime.runners import progress_bar, trained_runner
from rfgraph.runtime.samples.feed import Feeder, Sample, Scaling, name_of


class Sensitivity(NamedTuple):
    report: Analysis  # at the size that was measured
    tallies: list[Tally]  # for each axis
    method: Differences | Gradients


def sensitivity(
    report: Analysis, reanalyse: Reanalyse, row: Row, samples: Sequence[Sample], scaling: Scaling, progress: bool
) -> Sensitivity:
    report = report.at_own_size or report
    source = report.input(row.input)
    units_of(report, report.rows[row.input][row.key])  # a layer that has none is refused before the model is loaded
    runner = trained_runner(report, [row.tensor])
    feeder = Feeder(report, source, runner.inputs, scaling)
    feeds = [feeder.feed(sample, None if source.assumed else source.size) for sample in samples]
    dtype = feeds[0][source.name].dtype
    if dtype.kind != "f" and (dtype.kind == "b" or dtype.itemsize > 2):
        raise RFGraphError(f"input '{source.name}' holds {dtype} values, such as tokens, which cannot change a little")

    report = sized_for(report, reanalyse, row, feeds)
    if row.key not in report.rows[row.input]:
        raise RFGraphError(f"the samples are of a size at which the model does not reach layer '{row.name}'")
    row = report.rows[row.input][row.key]
    units = units_of(report, row)
    has_gradients = isinstance(runner, Differentiable) and dtype.kind == "f"
    method = (Gradients if has_gradients else Differences)(source.axes, units, len(samples))
    totals = [Tally(each) for each in units]
    with progress_bar("measuring", " runs", method.runs, progress) as bar:
        probe = _Probe(runner, feeder, row, report.nodes[source.key].tensor, bar.update)
        for sample, feed in zip(samples, feeds):
            for total, tally in zip(totals, probe.tallies(method, middle_of(feed, report, row.input, name_of(sample)))):
                total.add_evenly(tally)
    if not all(total.weights.any() for total in totals):
        raise RFGraphError(f"layer '{row.name}' does not respond to these samples; are they scaled as in training?")
    return Sensitivity(report, totals, method)


class _Probe(NamedTuple):
    """Gives a method the model in the form that it asks for."""

    runner: Runner
    feeder: Feeder
    row: Row
    input_tensor: str
    advance: Callable[[], object]

    def tallies(self, method: Differences | Gradients, feed: Arrays) -> list[Tally]:
        if isinstance(method, Differences):
            return method.tallies(partial(self._layer, feed), feed[self.row.input])
        assert isinstance(self.runner, Differentiable)
        values, pull_back = self.runner.pullback(self.feeder.by_port(feed), self.input_tensor, self.row.tensor)
        require_shape(values, self.row)

        def gradient(weights: Array) -> Array:
            self.advance()
            return pull_back(weights)

        return method.tallies(values.shape, gradient)

    def _layer(self, feed: Arrays, x: Array) -> Array:
        self.advance()
        values = self.runner(self.feeder.by_port({**feed, self.row.input: x}))[self.row.tensor]
        require_shape(values, self.row)
        return values
