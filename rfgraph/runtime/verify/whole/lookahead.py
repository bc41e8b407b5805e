"""Tests causality and look-ahead: changes all signals from some position on, and finds the first unit that follows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import ceil

import numpy as np

from rfgraph.graph.text import plural
from rfgraph.report.plan import Tiling
from rfgraph.runtime.runner import Array, RunError
from rfgraph.runtime.verify.claims import Output, Place
from rfgraph.runtime.verify.result import Verdict
from rfgraph.runtime.verify.whole.experiment import Experiment

_RUN = 24  # positions tried at the start, and as many in the middle, if a run is quick


def time_verdicts(experiment: Experiment, plan: Tiling, outputs: Mapping[str, Output]) -> Iterator[Verdict]:
    for at, axis in enumerate(plan.axes):
        # `check` may take a yes on any axis. A no matters only along time, and a picture has none.
        if plan.causal[at] is None or not (plan.causal[at] or axis == plan.time_axis):
            continue
        yield _verdict(_Search(experiment, plan, at, outputs), plan.lookahead[at], f"along axis {axis}")
        if (skipped := plan.first_units[at]) and plan.steady_lookahead[at] is not None:
            where = f"along axis {axis} after the first {plural(skipped, 'unit')}"
            yield _verdict(_Search(experiment, plan, at, outputs, skipped), plan.steady_lookahead[at], where)


def _verdict(search: _Search, claimed: int | None, where: str) -> Verdict:
    if claimed is None:
        claim = f"not causal {where}"
    else:
        claim = f"a look-ahead of {claimed} {where}" if claimed else f"causal {where}"
    search.run(claimed or 0)
    if claimed is not None and search.clearly > claimed:
        return Verdict(claim, False, f"{search.witness} reads {plural(search.clearly, 'position')} ahead")
    if claimed is None and search.has_whole_reader:
        return Verdict(claim, True, "an output that has no place along it changes with its last position")
    if not search.has_placed_reader:
        return Verdict(claim, None, "no output that runs along it changed")
    if claimed == 0:
        return Verdict(claim, True, "no unit changes with a later position")
    seen = min(search.at_all, claimed or search.at_all)
    is_reached = seen > 0 if claimed is None else seen == claimed
    evidence = f"a unit changes with the input {plural(seen, 'position')} ahead"
    return Verdict(claim, True, evidence) if is_reached else Verdict(claim, None, f"{seen} is the most that showed")


class _Search:
    """For the furthest that any unit reads past its own place, along one axis. The first `skipped` do not count."""

    def __init__(
        self, experiment: Experiment, plan: Tiling, at: int, outputs: Mapping[str, Output], skipped: int = 0
    ) -> None:
        self._experiment, self._plan, self._at, self._outputs = experiment, plan, at, outputs
        self._length, self._skipped = plan.size[at], skipped
        self._tried: dict[int, list[int]] = {}
        self.at_all = self.clearly = 0  # the look-ahead seen so far, by the two standards of `Change`
        self.witness = ""  # the unit behind `clearly`
        self.has_placed_reader = self.has_whole_reader = False

    def run(self, limit: int) -> None:
        """The first unit that a position reaches is the first of its block, which waits longest.

        So for each such unit, try the last position that it may read, and the one after.
        """
        middle, run = self._length // 2, _RUN if self._experiment.is_quick else 1
        for position in (self._length - 1, *range(middle, middle + run), *range(1, 1 + run)):
            for own_end in self._try(position):
                if self.clearly > limit:
                    return
                self._try(own_end + limit + 1)
                if self.at_all < limit:
                    self._try(own_end + limit)

    def _try(self, position: int) -> list[int]:
        """Disturbs all from this position on. For each output, where the first unit that changes has its own end."""
        if position not in self._tried:
            self._tried[position] = []
            if 0 <= position < self._length:
                with suppress(RunError):
                    self._tried[position] = list(self._own_ends(position))
        return self._tried[position]

    def _own_ends(self, position: int) -> Iterator[int]:
        parts = {}
        for signal in self._plan.inputs:
            dim, rate = signal.dims[self._at], signal.rate[self._at]
            if signal.name in self._experiment.feed and dim is not None and rate is not None:
                parts[signal.name] = dim, slice(_ceil(position * rate), None)
        for name, change in self._experiment.disturbed(parts).items():
            if name not in self._outputs or not change.at_all.any():
                continue
            place = self._outputs[name].places[self._at]
            if place is None:
                self.has_whole_reader |= position == self._length - 1
                continue
            for unit in self._changed_units(change.clearly, place)[:1]:
                if position - _own_end(unit, place) > self.clearly:
                    self.clearly, self.witness = position - _own_end(unit, place), f"unit {unit} of '{name}'"
            for unit in self._changed_units(change.at_all, place)[:1]:
                self.has_placed_reader = True
                self.at_all = max(self.at_all, position - _own_end(unit, place))
                yield _own_end(unit, place)

    def _changed_units(self, changed: Array, place: Place) -> Array:
        units = np.flatnonzero(changed.any(tuple(dim for dim in range(changed.ndim) if dim != place.dim)))
        return units[units >= self._skipped]


def _own_end(unit: int, place: Place) -> int:
    """The last input position that a unit stands for."""
    return _ceil((int(unit) + 1) * place.stride) - 1


def _ceil(value: float) -> int:
    return ceil(value - 1e-6)  # a stride such as 1/3 is not exact
