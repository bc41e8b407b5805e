"""Runs a model on a random input and on disturbed copies of it, and tells which units change."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from rfgraph.runtime.distance import distance
from rfgraph.runtime.runner import Array, Arrays, Port, RunError, Runner

Shape = tuple[int, ...]

_SMALL = 1 << 13  # elements of all inputs and outputs, up to which a run is taken to be quick


class Change(NamedTuple):
    """The units of one output that a disturbance changed."""

    at_all: Array  # enough to confirm that a unit depends on it
    clearly: Array  # by more than rounding could explain, so enough to refute that it does not


def cut(array: Array, dim: int, cells: slice) -> Array:
    return array[(slice(None),) * dim + (cells,)]


class Experiment:
    """`signals` are the inputs that run along an axis, the first input first. `advance` is called for each run."""

    def __init__(
        self, runner: Runner, shapes: Mapping[str, Shape], signals: Collection[str], advance: Callable[[], object]
    ) -> None:
        self._runner, self._signals, self._advance = runner, list(signals), advance
        self._random = np.random.default_rng(0)
        self.shapes = {port.name: shapes[port.name] for port in runner.inputs}
        self.feed, self.outputs = self._first_run()

    def resized(self, shapes: Mapping[str, Shape]) -> Experiment:
        return Experiment(self._runner, {**self.shapes, **shapes}, self._signals, self._advance)

    @property
    def is_quick(self) -> bool:
        return sum(array.size for array in (*self.feed.values(), *self.outputs.values())) <= _SMALL

    def run(self, feed: Arrays) -> Arrays:
        self._advance()
        return self._runner(feed)

    def sample(self, name: str, shape: Shape) -> Array:
        """Values like those of the input `name`, in another shape."""
        port = next(port for port in self._runner.inputs if port.name == name)
        return self._sample(port, shape, self._is_positive, self._number_choice)

    def _first_run(self) -> tuple[Arrays, Arrays]:
        """Tries a few kinds of input: a logarithm needs positive ones, and a length or a rate a fitting number."""
        has_numbers = any(self._is_number(port) for port in self._runner.inputs)
        errors = []
        for self._is_positive, self._number_choice in product((False, True), range(3 if has_numbers else 1)):
            feed = {
                port.name: self._sample(port, self.shapes[port.name], self._is_positive, self._number_choice)
                for port in self._runner.inputs
            }
            try:
                outputs = self.run(feed)
            except RunError as error:
                errors.append(error)
                continue
            if all(each.dtype.kind != "f" or not np.isnan(each).any() for each in outputs.values()):
                return feed, outputs
            errors.append(RunError("it gives NaN on random inputs"))
        raise errors[0]

    def _is_number(self, port: Port) -> bool:
        return port.dtype.kind in "iu" and port.dtype.itemsize > 1 and port.name not in self._signals

    def _sample(self, port: Port, shape: Shape, is_positive: bool, number_choice: int) -> Array:
        if self._is_number(port):
            longest = max((max(self.shapes.get(name) or [1]) for name in self._signals[:1]), default=1)
            return np.full(shape, [*port.choices, longest, 1, 0][number_choice]).astype(port.dtype)
        if port.dtype.kind == "f" and is_positive and prod(shape) == 1 and port.name not in self._signals:
            # Single numbers may be the two ends of a range, such as the lowest and highest pitch.
            singles = [name for name, each in self.shapes.items() if prod(each) == 1]
            return np.full(shape, 1000 if singles.index(port.name) % 2 else 1, port.dtype)
        if port.dtype.kind == "f":
            # The values rise along every dimension, so that no two pieces have the same statistics.
            ramps = np.meshgrid(
                *(np.linspace(0, 1, length, dtype="f4") for length in shape), indexing="ij", sparse=True
            )
            values = self._random.random(shape, np.float32) + sum(ramps) / max(len(shape), 1)
            return np.asarray(values + 0.1 if is_positive else values - 1, port.dtype)
        if port.name not in self._signals[:1] and port.dtype != np.uint8:  # a mask, which should hide nothing
            return np.ones(shape, port.dtype)
        is_picture = port.dtype.kind != "b" and port.dtype.itemsize == 1
        return self._random.integers(0, 128 if is_picture else 2, shape).astype(port.dtype)

    def disturbed(self, parts: Mapping[str, tuple[int, slice]]) -> dict[str, Change]:
        """By output, what changes when these cells of these inputs do. An output that changes shape is left out."""
        feed = dict(self.feed)
        for name, (dim, cells) in parts.items():
            feed[name] = np.array(feed[name])
            part = cut(np.atleast_1d(feed[name]), dim, cells)
            part[...] = self._others(part)
        longest = max(np.atleast_1d(feed[name]).shape[dim] for name, (dim, _) in parts.items())
        # A resize rounds its coordinates, and so gives a faint weight to a neighbour: the more, the longer the axis.
        faint = min(max(1e-5, 4e-7 * longest), 1e-3)
        changes = {}
        for name, after in self.run(feed).items():
            if after.shape == self.outputs[name].shape:
                moved = distance(self.outputs[name], after)
                largest = moved.max(where=np.isfinite(moved), initial=0)
                changes[name] = Change(moved > 0, moved > faint * largest)
        return changes

    def _others(self, values: Array) -> Array:
        """Other values of about the same size; much larger ones would overcome an attention mask."""
        if values.dtype.kind == "b":
            return ~values
        if values.dtype.kind != "f":
            return values ^ (64 if values.dtype.itemsize == 1 else 1)
        step = self._random.uniform(1, 3, values.shape)
        return values + (step if self._is_positive else step * self._random.choice([-1, 1, 1], values.shape))

    def noise(self, name: str) -> float:
        """How far an output moves when the inputs move by a few roundings. A quantised one may jump a whole step."""
        feed = dict(self.feed)
        for key, values in feed.items():
            if values.dtype.kind == "f":
                wobble = self._random.uniform(-4, 4, values.shape) * np.finfo(values.dtype).eps
                feed[key] = np.asarray(values * (1 + wobble), values.dtype)
        after = self.run(feed)[name]
        return (
            float(distance(self.outputs[name], after).max(initial=0)) if after.shape == self.outputs[name].shape else 0
        )
