"""Holds a report against what was measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.graph.text import dims
from rfgraph.report.rows import Row
from rfgraph.runtime.verify.claims import Claims, Regions, Span
from rfgraph.runtime.verify.nodes.marks import Marked, Shape, spans
from rfgraph.runtime.verify.nodes.measure import Measurement
from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError

_LONGEST = 1 << 22  # marks are float32
_PARTLY_GLOBAL = "every path to it is global along one of the axes"


@dataclass(eq=False)
class Comparison:
    """Of the layers that depend on one input."""

    claims: Claims
    measurement: Measurement
    reanalyse: Callable[[Shape], Claims]  # with this input at another shape
    advance: Callable[[], object]  # called for each tensor
    differences: list[str] = field(default_factory=list)
    unmeasured: dict[str, str] = field(default_factory=dict)  # by key, the reason
    regions: list[Row] = field(default_factory=list)  # those whose regions agree
    settled: set[tuple[str, int]] = field(default_factory=set)  # (key, axis) whose rf is confirmed or refuted
    within_input: set[tuple[str, int]] = field(default_factory=set)  # those whose field fits in the input as it is
    doubts: dict[tuple[str, int], str] = field(default_factory=dict)  # differences, unless a longer input clears them
    read_as_channels: dict[int, str] = field(default_factory=dict)  # by axis, the layer that shows it is not spatial

    def __post_init__(self) -> None:
        self.source = self.claims.source

    def run(self) -> None:
        rows = list(self.claims.rows.values())
        self.unmeasured = dict.fromkeys((row.key for row in rows), "it lies inside a function, a loop or a branch")
        regions = self.claims.all_regions()
        for row, found in self._measured(self.claims, rows, self.source.axes):
            reason = self._compare_regions(row, found, regions.get(row.key, {}))
            if reason is not None:
                self.unmeasured[row.key] = reason
                continue
            del self.unmeasured[row.key]
            if isinstance(found, Marked) and not found.at_least:
                for at, length in enumerate(self.source.size):
                    self._compare_field(row, at, found.marks[3 * at : 3 * at + 3], length)
        self.read_as_channels = self.measurement.read_as_channels
        self._axis_by_axis([row for row in rows if self.unmeasured.get(row.key) == _PARTLY_GLOBAL], regions)
        for at in range(len(self.source.axes)):
            self._on_longer_input(at)
        self.differences += [text for place, text in self.doubts.items() if place not in self.settled]
        self.settled.update(self.doubts)
        for row in self.regions:
            if row.rf and row.status == "exact" and not self.has_field(row):
                reason = "its regions agree, but no input that it accepts holds its whole rf"
                self.unmeasured.setdefault(row.key, reason)

    def has_field(self, row: Row) -> bool:
        return bool(row.rf) and all((row.key, axis) in self.settled for axis in self.source.axes)

    def _measured(self, claims: Claims, rows: list[Row], axes: tuple[int, ...]) -> Iterator[tuple[Row, Marked | str]]:
        uses = Counter(row.tensor for row in rows)
        waiting = {row.tensor: row for row in rows if uses[row.tensor] == 1}
        for name, outcome in self.measurement.run(claims.input_shapes, claims.tensor, axes):
            self.advance()
            if (row := waiting.pop(name, None)) is not None:
                known = (
                    outcome
                    if isinstance(outcome, Marked | UnmeasurableError)
                    else Marked.blank(outcome.shape, 3 * len(axes))
                )
                yield row, known if isinstance(known, Marked) else str(known)
            if not waiting:
                break

    def _compare_regions(self, row: Row, found: Marked | str, regions: Regions) -> str | None:
        """Returns the reason, if they cannot be compared."""
        if not row.is_known:
            return f"its status is {row.status}"
        if isinstance(found, str):
            return found
        if self.claims.is_global_along_some_axes(row):
            return _PARTLY_GLOBAL
        problem = self._region_problem(row, found, regions)
        if problem is None:
            self.regions.append(row)
        elif found.vague and (row.global_via or found.is_global) and found.shape == row.shape:
            return "a map of one cell does not show whether a layer reads all of it"
        elif found.notes and found.notes.fixed is not None and found.notes.pairs and found.shape == row.shape:
            return "it lies inside masked attention, which is measured at its end"
        elif found.at_least and not row.global_via and found.shape == row.shape:
            return "this input is too short to show whether its mask has a limit"
        else:
            self.differences.append(f"{row.name}: {problem}")
            self.settled.update((row.key, axis) for axis in self.source.axes)
        return None

    def _region_problem(self, row: Row, found: Marked, regions: Regions) -> str | None:
        if found.shape != row.shape:
            return f"shape {dims(row.shape or ())}, measured {dims(found.shape)}"
        if found.is_global != bool(row.global_via) and (row.status == "exact" or found.is_global):
            return f"global via {row.global_via}, measured as {'global' if found.is_global else 'local'}"
        return self._span_problem(row, found, regions, self.source.axes)

    def _axis_by_axis(self, rows: list[Row], regions: dict[str, Regions]) -> None:
        """A path that is global along one axis still has a field along the others, which shows when each is alone."""
        agreeing: Counter[str] = Counter()
        is_global = set()
        if rows:
            for axis in self.source.axes:
                for row, found in self._measured(self.claims, rows, (axis,)):
                    if isinstance(found, Marked) and found.shape == row.shape:
                        own = {each: span for each, span in regions.get(row.key, {}).items() if each == axis}
                        agreeing[row.key] += self._span_problem(row, found, own, (axis,)) is None
                        if found.is_global:
                            is_global.add(row.key)
        for row in rows:
            if agreeing[row.key] == len(self.source.axes) and row.key in is_global:
                self.regions.append(row)
                self.unmeasured[row.key] = "its regions agree, but rf is not measured beside a global axis"

    def _span_problem(self, row: Row, found: Marked, regions: Regions, axes: tuple[int, ...]) -> str | None:
        is_read = np.array(bool(regions))
        for span in regions.values():
            is_read = is_read & np.isfinite(span.first)
        is_exact = row.status == "exact" and not found.at_least
        for at, axis in enumerate(axes):
            length = self.source.shape[axis]
            span = regions.get(axis, Span(np.zeros(()), np.zeros(())))
            as_marks = length - span.first, span.last + 1
            for side, claimed, mark in zip(("first", "last"), as_marks, found.marks[3 * at :]):
                claimed, mark = np.broadcast_arrays(np.where(is_read, claimed, 0), mark)
                wrong = claimed != mark if is_exact else claimed < mark
                if wrong.any():
                    unit = tuple(int(index) for index in np.argwhere(wrong)[0])
                    said, seen = (
                        "none" if not each else int(length - each if side == "first" else each - 1)
                        for each in (claimed[unit], mark[unit])
                    )
                    return f"on axis {axis}, the {side} position of unit {list(unit)} is {said}, measured {seen}"
        return None

    @cached_property
    def multiples(self) -> dict[int, int]:
        return {axis: self.claims.multiple(axis) for axis in self.source.axes}

    def _compare_field(self, row: Row, at: int, marks: tuple[Array, ...], length: int) -> None:
        """`rf` ignores borders, so only units clear of them count; and a wrapped unit spans nearly all the input."""
        axis, claimed = self.source.axes[at], row.rf and row.rf[at]
        if not claimed or row.status != "exact" or (row.key, axis) in self.settled:
            return
        first, last = np.broadcast_arrays(length - marks[0], marks[1] - 1)
        read = last >= 0
        extent = last.max() - first.min(where=read, initial=length) + 1
        clear = (
            read & (first > 0) & (last < length - 1) & (2 * (last - first + 1) <= max(extent + claimed, 2 * claimed))
        )
        widest = int((last - first + 1).max(where=clear, initial=0))
        multiple, stride = self.multiples[axis], row.stride and row.stride[at]
        central = clear & (3 * (first + last) > 2 * length) & (3 * (first + last) < 4 * length)
        if widest > claimed:  # reflected and wrapped padding can widen units near the borders
            widest = int((last - first + 1).max(where=central, initial=0))
        roomy = bool(stride) and central.any() and extent >= 1.5 * claimed + 3 * multiple
        if length == self.source.size[at] and (roomy or widest == claimed):
            self.within_input.add((row.key, axis))
        if widest == claimed:
            self.settled.add((row.key, axis))
            if roomy and not self.claims.changes_with_size(row, at):
                self._compare_placing(row, at, np.where(read, first, np.inf), marks[2], length)
        elif roomy and (widest > claimed or self._shows_every_branch(row, at)):
            self.doubts[row.key, axis] = f"{row.name}: rf on axis {axis} is {claimed}, measured {widest}"

    def _shows_every_branch(self, row: Row, at: int) -> bool:
        """Where another axis's field meets the borders, a branch may lie wholly in its padding and add nothing."""
        others = [axis for axis in self.source.axes if axis != self.source.axes[at]]
        return all((row.key, axis) in self.within_input for axis in others) and not self.claims.changes_with_size(
            row, at
        )

    def _compare_placing(self, row: Row, at: int, first: Array, place: Array, length: int) -> None:
        """Follow `stride` from `start` to two units in the middle, a whole number of periods on."""
        axis, stride, start = self.source.axes[at], (row.stride or ())[at] or 1, row.start[at] if row.start else None
        lying = [dim for dim in range(first.ndim) if spans(place, (dim,))]
        if start is None or len(lying) != 1 or stride < 0 or not self.claims.keeps_axes_apart(row):
            return
        line, multiple = first.min(tuple(set(range(first.ndim)) - set(lying))), self.multiples[axis]
        middle = (length - ((row.rf or ())[at] or 0)) // 2
        # A unit starts late where it meets padding, which may lie mid-way too if the axis was cut into parts.
        shifts = np.arange(0, len(line) * stride, multiple)
        units = np.minimum(np.rint(shifts / stride).astype(int), len(line) - 1)
        can_be_late = len(self.source.axes) == 1 and np.count_nonzero(line[units] == start + shifts) < 2
        for shift in ((middle - start) // multiple * multiple + extra for extra in (0, multiple)):
            unit = round(shift / stride)
            if not 0 < unit < len(line) - 1:
                continue
            if line[unit] < start + shift or (line[unit] > start + shift and can_be_late):
                self.differences.append(
                    f"{row.name}: stride and start on axis {axis} put unit {unit} at {start + shift}, "
                    f"measured {line[unit]:.0f}"
                )
                return

    def _on_longer_input(self, at: int) -> None:
        axis = self.source.axes[at]
        rows = [
            row
            for row in self.regions
            if row.rf and row.rf[at] and row.status == "exact" and (row.key, axis) not in self.settled
        ]
        rows = [row for row in rows if row.key not in self.unmeasured and not self.claims.changes_with_size(row, at)]
        if not rows:
            return
        multiple, widest = self.multiples[axis], max((row.rf or ())[at] or 0 for row in rows)
        length = self.source.size[at] + multiple * max(
            1, ceil((1.6 * widest + 4 * multiple + 8 - self.source.size[at]) / multiple)
        )
        if length >= _LONGEST:
            return
        try:
            longer = self.reanalyse((*self.source.shape[:axis], length, *self.source.shape[axis + 1 :]))
        except RFGraphError:
            return
        others = longer.rows
        wanted = {row.key: row for row in rows if row.key in others and others[row.key].stride == row.stride}
        if wanted:
            for other, found in self._measured(longer, list(others.values()), (axis,)):
                # A layer with its size written in is another layer on a longer input, and so are all after it.
                if isinstance(found, Marked) and other.shape not in (None, found.shape):
                    return
                row = wanted.pop(other.key, None)
                if row and isinstance(found, Marked) and not found.at_least and (found.is_global or not row.global_via):
                    self._compare_field(row, at, found.marks, length)
                if not wanted:
                    return
