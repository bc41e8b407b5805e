"""One piece: which slices of the inputs it reads, and which parts of its results go where."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import floor
from typing import Any, NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims, listing, plural
from rfgraph.report.blueprint import Along, Blueprint, Join
from rfgraph.report.plan import Signal, Span
from rfgraph.runtime.pieces.arrays import AnyArray, Slices, copied, detached
from rfgraph.runtime.pieces.grid import Grid, unjoinable

Function = Callable[[Any], Any]
Index = tuple[int, ...]  # of a piece: its number along each spatial axis


class Part(NamedTuple):
    """What one piece adds to one output."""

    output: Join
    values: AnyArray
    place: Slices

    @property
    def end(self) -> Shape:
        """For the last piece, this is the shape of the whole output."""
        return tuple(cells.stop for cells in self.place)


class Results(NamedTuple):
    parts: list[Part]
    form: type | None  # in which the function gave them: a list, a tuple or a dict; None for one array

    def packed(self, arrays: list[AnyArray]) -> Any:
        """One array for each part, in that form."""
        if self.form is dict:
            return {part.output.name: array for part, array in zip(self.parts, arrays)}
        return arrays[0] if self.form is None else self.form(arrays)


@dataclass(frozen=True)
class Cutter:
    """It holds none of the large arrays, so it can be sent to a worker."""

    function: Function
    blueprint: Blueprint
    grid: Grid
    others: Mapping[str, Any] | None  # the inputs that are given whole; None if the function takes one bare array

    @property
    def last(self) -> Index:
        return tuple(count - 1 for count in self.grid.counts)

    def read(self, signal: Signal, at: int, number: int) -> slice:
        """Of a signal along an axis on which it runs. The slice may pass the array's end, where that is padded."""
        plan = self.blueprint.plan
        read = self.grid.spans[at][number].read
        rate, size = signal.rate[at] or 0, signal.size[at] or 0
        # A signal may be a little longer or shorter than its rate says; so is each of its pieces.
        return slice(round(read.start * rate), size + round((read.stop - plan.size[at]) * rate))

    def slices(self, signal: Signal, index: Index) -> Slices:
        cuts = [slice(None)] * len(self.blueprint.shapes[signal.name])
        for at, dim in enumerate(signal.dims):
            if dim is not None:
                cuts[dim] = self.read(signal, at, index[at])
        return tuple(cuts)

    def run(self, index: Index, cuts: Mapping[str, AnyArray]) -> Results:
        """`cuts` holds each signal's slices for this piece."""
        feed = {}
        for signal in self.blueprint.plan.inputs:
            cut, wanted = cuts[signal.name], self.slices(signal, index)
            shape = [have if cells.stop is None else cells.stop - cells.start for have, cells in zip(cut.shape, wanted)]
            feed[signal.name] = copied(cut, shape)
        given = self.function(feed[self.blueprint.plan.input] if self.others is None else {**self.others, **feed})
        form, named = self._named(given)
        spans = [along[number] for along, number in zip(self.grid.spans, index)]
        return Results([self._part(output, values, spans) for output, values in named], form)

    def place(self, along: Along, at: int, span: Span) -> slice:
        """The units of the whole output that a piece gives."""
        place = span.piece(along.scale).place
        if place.stop is None:
            padding = self.grid.padded[at] - self.grid.lengths[at]
            total = self._units(along, at, self.grid.padded[at]) - floor(padding * along.scale + 1e-6)
            if total < 1:
                raise RFGraphError(f"{self.grid.lengths[at]} positions are too few for the model to give any output")
            return slice(min(place.start, total), total)
        return place

    def _units(self, along: Along, at: int, length: int) -> int:
        return along.units + round((length - self.blueprint.plan.size[at]) * along.scale)

    def _named(self, given: Any) -> tuple[type | None, list[tuple[Join, AnyArray]]]:
        """Which output each of the function's results is."""
        outputs, signals = self.blueprint.outputs, self.blueprint.signal_outputs
        by_name = {output.name: output for output in outputs}
        if hasattr(given, "shape"):
            return None, [(signals[0], given)]
        if isinstance(given, Mapping) and given and given.keys() <= by_name.keys():
            return dict, [(by_name[name], values) for name, values in given.items()]
        if isinstance(given, list | tuple):
            for candidates in (outputs, signals, signals[:1]):
                if len(given) == len(candidates):
                    return list if isinstance(given, list) else tuple, list(zip(candidates, given))
        what = plural(len(given), "result") if isinstance(given, list | tuple) else f"a {type(given).__name__}"
        raise RFGraphError(
            f"the function returned {what}, but the model gives {listing(list(by_name))}; "
            "return the first as an array, all in a list, or any in a dict by those names"
        )

    def _part(self, output: Join, values: AnyArray, spans: list[Span]) -> Part:
        values = detached(values)
        keep = [slice(0, length) for length in values.shape]
        place = list(keep)
        for at, (along, span) in enumerate(zip(output.axes, spans)):
            if along is None:
                self._check_independent(output, at)
                continue
            self._check_length(output, tuple(values.shape), along, at, span)
            cells, skipped = self.place(along, at, span), span.piece(along.scale).keep.start
            keep[along.dim], place[along.dim] = slice(skipped, skipped + cells.stop - cells.start), cells
        return Part(output, values[tuple(keep)], tuple(place))

    def _check_independent(self, output: Join, at: int) -> None:
        """Only in a seamless model is an output that lacks an axis known not to depend on it."""
        plan = self.blueprint.plan
        is_whole = self.grid.counts[at] == 1 and self.grid.padded[at] == self.grid.lengths[at]
        if output.is_signal and not plan.seamless and not is_whole:
            raise unjoinable(output.name, plan.axes[at])

    def _check_length(self, output: Join, shape: Shape, along: Along, at: int, span: Span) -> None:
        length = span.read.stop - span.read.start
        # The plan's size may leave another remainder than a piece does, and the model may round that either way.
        step = self.blueprint.plan.multiple[at]
        slack = 0 if (length - self.blueprint.plan.size[at]) % step == 0 else step * along.scale
        units = self._units(along, at, length)
        needed = span.piece(along.scale).keep.stop or 0
        if along.dim >= len(shape) or abs(shape[along.dim] - units) > slack or shape[along.dim] < needed:
            raise RFGraphError(
                f"for a piece of {length} positions, '{output.name}' should have {units} units in dimension "
                f"{along.dim}, but the function returned {dims(shape)}; it must give what the model does"
            )
