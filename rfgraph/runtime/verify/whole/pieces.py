"""Tests the verdict on seams: really cuts the input, one axis at a time, and compares the results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil, floor, inf, prod

import numpy as np

from rfgraph.report.plan import Tiling
from rfgraph.runtime.distance import distance
from rfgraph.runtime.runner import Array, Arrays, RunError
from rfgraph.runtime.verify.claims import Output, Place
from rfgraph.runtime.verify.result import Verdict
from rfgraph.runtime.verify.whole.experiment import Experiment, Shape, cut

_LARGEST_INPUT = 1 << 24  # elements, when it has to be lengthened to hold two pieces


class _UntestableError(Exception):
    """The message says why."""


def seam_verdict(experiment: Experiment, plan: Tiling, outputs: Mapping[str, Output]) -> Verdict:
    """Where the analysis cannot tell there is nothing to confirm, but the evidence is still of use."""
    claim = {True: "seamless", False: "not seamless", None: "perhaps seamless"}[plan.seamless]
    faulty = {axis for seam in plan.seams for axis in seam.axes}
    obstacles = []
    for at, axis in enumerate(plan.axes):
        if plan.seamless is False and axis not in faulty:
            continue
        try:
            seam = next(_Cutter(experiment, plan, at, outputs).seams(), None)
        except _UntestableError as error:
            obstacles.append(f"along axis {axis}, {error}")
            continue
        if seam is not None:
            holds = None if plan.seamless is None else not plan.seamless
            return Verdict(claim, holds, f"cut along axis {axis}, {seam}")
    if obstacles:
        return Verdict(claim, None, obstacles[0])
    if plan.seamless:
        return Verdict(claim, True, "the pieces give the same result as the whole")
    return Verdict(claim, None, f"with these weights, this input and an overlap of {plan.halo}, the pieces agree")


class _Cutter:
    """Cuts along the `at`-th spatial axis. Lengths and positions are those of the first signal."""

    def __init__(self, experiment: Experiment, plan: Tiling, at: int, outputs: Mapping[str, Output]) -> None:
        self._experiment, self._plan, self._at, self._outputs = experiment, plan, at, outputs
        self._length, self._multiple = plan.size[at], plan.multiple[at]
        self._before, self._after = (plan.overlap or plan.halo)[at]
        self._signals = {
            signal.name: (dim, rate)
            for signal in plan.inputs
            if signal.name in experiment.feed
            and (dim := signal.dims[at]) is not None
            and (rate := signal.rate[at]) is not None
        }

    def seams(self) -> Iterator[str]:
        """Each way in which pieces differ from the whole."""
        if self._plan.fixed[self._at] is not None:
            yield from self._seams_between_tiles()
        elif self._plan.seamless:
            yield from self._seams_when_joined()
        else:
            yield from self._seams_at_any_overlap()

    def _seams_when_joined(self) -> Iterator[str]:
        count = 3 if self._experiment.is_quick else 2
        self._lengthen(count * (max(self._before, self._after) + (count + 1) * self._multiple))
        plan = replace(self._plan, size=[self._length if at == self._at else n for at, n in enumerate(self._plan.size)])
        crops = {index: crop for index, crop in enumerate(plan.outputs) if crop.output in self._outputs}
        if not crops:
            raise _UntestableError("no output of the plan could be compared")
        # A true multiple larger than the plan's cannot divide two neighbouring cores.
        share = ceil(self._length / count / self._multiple) * self._multiple
        for core in (share, share + self._multiple):
            results: dict[tuple[int, int], Arrays] = {}
            for index, crop in crops.items():
                whole, dim = self._experiment.outputs[crop.output], crop.dims[self._at]
                if dim is None:
                    continue
                for piece in plan.pieces(core, self._at, index):
                    read = piece.read.start, piece.read.stop
                    try:
                        results[read] = results.get(read) or self._run(self._experiment.feed, *read)
                    except RunError as error:
                        yield f"the piece from {read[0]} to {read[1]} fails: {error}"
                        return
                    kept = cut(results[read][crop.output], dim, piece.keep)
                    yield from self._differences(crop.output, kept, cut(whole, dim, piece.place))
                    if piece.read.start > 0 and piece.keep.stop is not None:  # it has its whole overlap
                        cropped = [piece.keep.start, results[read][crop.output].shape[dim] - piece.keep.stop]
                        if cropped != crop.crop[self._at]:
                            yield f"'{crop.output}' needs a crop of {cropped}, not {crop.crop[self._at]}"

    def _seams_between_tiles(self) -> Iterator[str]:
        """A file of fixed size has no whole, but two tiles of a longer picture must agree where both count."""
        size, room = self._length, self._length - self._before - self._after
        shifts = sorted({self._multiple, max(1, room // 2 // self._multiple) * self._multiple})
        picture = dict(self._experiment.feed)
        for name, shape in self._shapes(size + shifts[-1]).items():
            dim = self._signals[name][0]
            more = cut(self._experiment.sample(name, shape), dim, slice(picture[name].shape[dim], None))
            picture[name] = np.concatenate([picture[name], more], dim)
        for shift in shifts:
            try:
                tile = self._run(picture, shift, shift + size)
            except RunError as error:
                raise _UntestableError(str(error)) from None
            yield from self._differences_between(tile, shift, shift + self._before, size - self._after)

    def _seams_at_any_overlap(self) -> Iterator[str]:
        """With no plan to follow, leave off either end, and compare all that lies more than the halo from the cut."""
        if any(output.places[self._at] for output in self._outputs.values()):
            self._lengthen(2 * max(self._before, self._after) + 4 * self._multiple)
        dropped = max(1, self._length // 4 // self._multiple) * self._multiple
        if dropped >= self._length:
            self._lengthen(2 * dropped)
        for start, stop in ((dropped, self._length), (0, self._length - dropped)):
            try:
                piece = self._run(self._experiment.feed, start, stop)
            except RunError:
                yield "a shorter piece does not run"
                return
            counted = (start + self._before, inf) if start else (0, stop - self._after)
            yield from self._differences_between(piece, start, *counted)

    def _differences_between(self, piece: Arrays, start: int, first: int, stop: float) -> Iterator[str]:
        """Of a piece that begins at `start` from the first run, over the input positions from `first` to `stop`."""
        is_compared = False
        for name, output in self._outputs.items():
            whole, place = self._experiment.outputs[name], self._place(name)
            if place is None:
                if not self._plan.seamless and output.fields.keys() & self._signals.keys():
                    is_compared = True
                    yield from self._differences(name, piece[name], whole)
                continue
            low, offset = ceil(first / place.stride - 1e-6), round(start / place.stride)
            high = min(whole.shape[place.dim], floor(stop / place.stride + 1e-6)) if stop < inf else None
            if high is None or low < high:
                is_compared = True
                kept = cut(piece[name], place.dim, slice(low - offset, high and high - offset))
                yield from self._differences(name, kept, cut(whole, place.dim, slice(low, high)))
        if not is_compared:
            raise _UntestableError("the overlap leaves two pieces nothing in common")

    def _place(self, name: str) -> Place | None:
        for crop in self._plan.outputs:
            dim, scale = crop.dims[self._at], crop.scale[self._at]
            if crop.output == name and dim is not None and scale:
                return Place(dim, 1 / scale)
        return self._outputs[name].places[self._at]

    def _differences(self, name: str, piece: Array, whole: Array) -> Iterator[str]:
        if piece.shape != whole.shape:
            yield f"the pieces of '{name}' do not fit together"
            return
        error = float(distance(piece, whole).max(initial=0))
        # Sums are taken in another order at another size.
        rounding = 0.0
        if whole.dtype.kind == "f":
            largest = float(np.abs(whole).max(where=np.isfinite(whole), initial=0))
            rounding = min(100 * float(np.finfo(whole.dtype).eps), 0.01) * largest
        if error > rounding and error > 10 * self._experiment.noise(name):
            yield f"the pieces of '{name}' differ by up to {error:.2g}"

    def _run(self, feed: Arrays, start: int, stop: int) -> Arrays:
        """Each signal is cut at its own rate, and keeps what it has beyond that rate, such as a last frame."""
        piece = dict(feed)
        for name, (dim, rate) in self._signals.items():
            spare = self._experiment.shapes[name][dim] - round(self._length * rate)
            piece[name] = cut(feed[name], dim, slice(round(start * rate), round(stop * rate) + spare))
        return self._experiment.run(piece)

    def _shapes(self, length: int) -> dict[str, Shape]:
        shapes = {}
        for name, (dim, rate) in self._signals.items():
            shape = list(self._experiment.shapes[name])
            shape[dim] += round((length - self._length) * rate)
            shapes[name] = tuple(shape)
        return shapes

    def _lengthen(self, least: int) -> None:
        """By whole multiples, since the plan's figures hold for the remainder that this length leaves."""
        if self._length >= least:
            return
        length = self._length + ceil((least - self._length) / self._multiple) * self._multiple
        shapes = self._shapes(length)
        if max(map(prod, shapes.values())) > _LARGEST_INPUT:
            raise _UntestableError("an input that holds two pieces is too large")
        try:
            self._experiment, self._length = self._experiment.resized(shapes), length
        except RunError as error:
            raise _UntestableError(f"at a length of {length}, which would hold two pieces, {error}") from None
