"""All that the engine knows about one input: its spatial axes, and the traces that follow them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm

from rfgraph.engine import shifts
from rfgraph.engine.borders import real_reaches
from rfgraph.engine.course import Course
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.engine.shifts import Lookahead, Sides
from rfgraph.engine.trace import Anchor, Trace, Trail
from rfgraph.engine.trace import Margins as Margins
from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Status


@dataclass(eq=False, repr=False)
class Fields:
    layers: Mapping[str, Layer]  # those that the traces ran on, which may be of the model at a larger size
    axes: list[int]
    separate: Trace  # a global layer cuts only the axis that it reads whole
    joint: Trace  # it cuts the whole path, as the definition of `rf` asks

    @classmethod
    def trace(cls, layers: Mapping[str, Layer], root: str, axes: Sequence[int] | None = None) -> Fields:
        """Without `axes`, follow every dimension that could be spatial and see which are."""
        shape = layers[root].shape or ()
        candidates = [dim for dim, length in enumerate(shape) if length > 1 or (length and dim)]
        separate = Trace(layers[root], candidates if axes is None else axes).run(layers)
        if axes is None:
            axes = _spatial_axes(separate)
            if axes and not separate.flattened.issubset(axes):  # channels that lay within an axis have upset it
                separate = Trace(layers[root], axes).run(layers)
        joint = separate
        if len(axes) > 1 and (separate.gappy or any(cut in axes and kept in axes for cut, kept in separate.uneven)):
            joint = Trace(layers[root], axes, jointly=True).run(layers)
        return cls(layers, list(axes), separate, joint)

    def on(self, layers: Mapping[str, Layer], axes: Sequence[int]) -> Fields:
        """The same input in another copy of the model, for `course` and what builds on it."""
        separate = Trace(layers[self.root.key], axes).run(layers)
        return Fields(layers, list(axes), separate, separate)

    @property
    def root(self) -> Layer:
        return self.separate.root

    def __contains__(self, key: str) -> bool:
        return key in self.separate.states

    def trace_of(self, key: str) -> Trace:
        """Where every path is global along some axis, the other axes still have a field worth giving."""
        trails = self.joint.states[key].trails
        return self.joint if any(trails[axis].reach for axis in self.axes) else self.separate

    def trails(self, key: str) -> list[Trail]:
        trails = self.trace_of(key).states[key].trails
        return [trails[axis] for axis in self.axes]

    def status(self, key: str) -> Status:
        statuses = (
            trace.states[key].trails[axis].status for trace in (self.separate, self.joint) for axis in self.axes
        )
        return max(self.separate.states[key].status, *statuses, Status.EXACT)

    def global_via(self, key: str) -> Layer | None:
        trails = self.separate.states[key].trails
        causes = [cause for axis in self.axes for cause in (trails[axis].before, trails[axis].after) if cause]
        return min(causes, key=lambda layer: layer.order, default=None)

    def multiple(self, axis: int, keys: Iterable[str] | None = None) -> int:
        """The least input shift that shifts each of these layers, by default all, by whole units."""
        states = self.separate.states
        reaches = (states[key].trails[axis].reach for key in (states if keys is None else keys))
        return lcm(*{max(1, round(abs(reach.step))) for reach in reaches if reach is not None and not reach.drifts})

    @property
    def followed(self) -> Sequence[int]:
        """The dimensions that `course` knows: the spatial axes, and any others that might have been."""
        return self.separate.axes

    @property
    def recurrent_axes(self) -> list[int]:
        return [axis for axis in self.axes if axis in self.separate.recurrent]

    def course(self, key: str, axis: int) -> Course:
        """Where one axis has come to lie in a tensor, whatever has happened to the others."""
        return Course.of(self.separate, key, axis)

    def halo(self, keys: Iterable[str], axis: int) -> Sides:
        """What the units of these tensors that belong to a core read beyond it."""
        return shifts.halo(self.separate, keys, axis)

    def needs(self, axis: int, axes: Sequence[int], margins: Mapping[str, Margins]) -> Callable[[str], Sides | None]:
        """By key, what a piece must hold beyond a core for that tensor's units to be those of the whole.

        That is None for a tensor that is not in order. `axes` are all that are cut, by which a flattened map is told.
        """
        anchored = Trace(self.root, axes, anchor=Anchor(axis, margins)).run(self.layers)
        in_order = {key for key in anchored.states if Course.of(anchored, key, axis).placing is not None}
        return lambda key: shifts.halo(anchored, [key], axis) if key in in_order else None

    def lookahead(self, key: str, axis: int, span: Fraction = Fraction(1)) -> Lookahead | None:
        """With the real borders; None if the units have no places along the axis. A position is `span` long."""
        free = self.separate.states[key].trails[axis].reach
        if free is None or len(free.whole_dims) != 1:
            return None
        real = self._along(key, axis, Reach.bordered(axis, self.length(axis)))
        remembers = self.course(key, axis).before is not None
        return shifts.lookahead(free, real, self.layers[key], self.length(axis), span, remembers)

    def wraps(self, key: str, axis: int) -> tuple[bool, bool]:
        """Whether some last units read the axis's start, and whether some first units read its end."""
        laps = self._along(key, axis, Reach.unwrapped(axis, self.length(axis)), count_laps=True)
        return (False, False) if laps is None else (bool(laps.table[0].max() > 0), bool(laps.table[1].max() > 0))

    def length(self, axis: int) -> int:
        return (self.root.shape or ())[axis]

    def _along(self, key: str, axis: int, seed: Reach, count_laps: bool = False) -> Reach | None:
        found = real_reaches(upstream(self.layers, [key]), self.root, {axis: seed}, self.separate.cuts, count_laps)
        return next((reaches.get(axis) for at, reaches in found if at == key), None)

    def _seeds(self, layers: Mapping[str, Layer]) -> Reaches:
        shape = layers[self.root.key].shape or ()
        return {axis: Reach.bordered(axis, shape[axis]) for axis in self.axes}

    def real(self, layers: Mapping[str, Layer], key: str) -> Reaches:
        """The reaches of one tensor, with the borders that it has in `layers`."""
        found = real_reaches(upstream(layers, [key]), self.root, self._seeds(layers), self.trace_of(key).cuts)
        return next((reaches for at, reaches in found if at == key), {})

    def all_real(self, layers: Mapping[str, Layer]) -> Iterator[tuple[str, Reaches]]:
        for trace in dict.fromkeys((self.joint, self.separate)):
            for key, reaches in real_reaches(layers, self.root, self._seeds(layers), trace.cuts):
                if key in self and self.trace_of(key) is trace:
                    yield key, reaches


def _spatial_axes(trace: Trace) -> list[int]:
    """Those that a window moves along; failing any, those that are pooled in blocks."""
    shape = trace.root.shape or ()
    windowed = trace.spanned | {axis for axis in trace.slid if shape[axis] > 1}
    return sorted(windowed - trace.channels or trace.blocked - trace.channels)
