"""All that the engine knows about one input: its spatial axes, and the traces that follow them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import lcm

from rfgraph.engine.borders import real_reaches
from rfgraph.engine.reach import Reaches
from rfgraph.engine.trace import Trace, Trail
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
            axes = sorted(separate.spanned | {axis for axis in separate.slid if shape[axis] > 1} or separate.blocked)
        joint = separate
        if len(axes) > 1 and (separate.gappy or any(cut in axes and kept in axes for cut, kept in separate.uneven)):
            joint = Trace(layers[root], axes, jointly=True).run(layers)
        return cls(layers, list(axes), separate, joint)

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

    def real(self, layers: Mapping[str, Layer], key: str) -> Reaches:
        """The reaches of one tensor, with the borders that it has in `layers`."""
        found = real_reaches(upstream(layers, [key]), layers[self.root.key], self.axes, self.trace_of(key).cuts)
        return next((reaches for at, reaches in found if at == key), {})

    def all_real(self, layers: Mapping[str, Layer]) -> Iterator[tuple[str, Reaches]]:
        for trace in dict.fromkeys((self.joint, self.separate)):
            for key, reaches in real_reaches(layers, layers[self.root.key], self.axes, trace.cuts):
                if key in self and self.trace_of(key) is trace:
                    yield key, reaches
