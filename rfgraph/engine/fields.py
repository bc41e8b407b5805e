"""What questions may ask of the engine about one input. The traces behind the answers are private."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from math import lcm

from rfgraph import limits
from rfgraph.engine import shifts
from rfgraph.engine.anchor import Anchor
from rfgraph.engine.borders import real_reaches
from rfgraph.engine.boxes import Boxes, Hits, Span
from rfgraph.engine.centres import Centres
from rfgraph.engine.course import Course
from rfgraph.engine.figures import axis_figures, is_width_certain
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.engine.readers import Readers
from rfgraph.engine.results import AxisFigures, Figures, Lookahead, Margins, Path, Sides, UnitWeights, Unread
from rfgraph.engine.states import Trail
from rfgraph.engine.trace import Trace
from rfgraph.engine.unread import unread_cells
from rfgraph.engine.weights import Weighing
from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Shape, Status


class Fields:
    """Tensors go by their keys, an `axis` is a dimension of the input, and `at` is a place among `axes`."""

    def __init__(self, axes: Sequence[int], separate: Trace, joint: Trace) -> None:
        self.layers = separate.layers  # those that were traced, which may be of the model at a larger size
        self.root = separate.root
        self.axes = list(axes)
        self._separate = separate  # a global layer cuts only the axis that it reads whole
        self._joint = joint  # it cuts the whole path, as the definition of `rf` asks
        self._weighted: dict[tuple[Trace, int], Weighing] = {}  # by the plain trace and the budget

    def __getstate__(self) -> dict[str, object]:
        """The weights are worked out again."""
        return vars(self) | {"_weighted": {}}

    @classmethod
    def trace(cls, layers: Mapping[str, Layer], root: str, axes: Sequence[int] | None = None) -> Fields:
        """Without `axes`, follow every dimension that could be spatial and see which are."""
        source = layers[root]
        candidates = [dim for dim, length in enumerate(source.shape or ()) if length > 1 or (length and dim)]
        separate = Trace(layers, source, candidates if axes is None else axes)
        if axes is None:
            axes = separate.seen.spatial_axes(source)
            if axes and not separate.seen.flattened.issubset(axes):  # channels that lay within an axis have upset it
                separate = Trace(layers, source, axes)
        if separate.seen.ties_axes(list(axes)):
            return cls(axes, separate, Trace(layers, source, axes, jointly=True))
        return cls(axes, separate, separate)

    def on(self, layers: Mapping[str, Layer], axes: Sequence[int]) -> Fields:
        """The same input in another copy of the model, for `course` and what builds on it."""
        separate = Trace(layers, layers[self.root.key], axes)
        return Fields(axes, separate, separate)

    # The input

    def __contains__(self, key: str) -> bool:
        """Whether the tensor depends on it."""
        return key in self._separate.states

    @property
    def tensor_count(self) -> int:
        return len(self._separate.states)

    def length(self, axis: int) -> int:
        return (self.root.shape or ())[axis]

    @property
    def followed(self) -> Sequence[int]:
        """The dimensions that `course` knows: the spatial axes, and any others that might have been."""
        return self._separate.axes

    @property
    def recurrent_axes(self) -> list[int]:
        return [axis for axis in self.axes if axis in self._separate.seen.recurrent]

    @property
    def guessed_axes(self) -> list[int]:
        """Those too short to show their pattern, as where a reshape meets a map of one cell."""
        return [axis for axis in self.axes if axis in self._separate.seen.guessed]

    @property
    def depends_on_size(self) -> bool:
        """Whether the way in which some layer reads holds only at this size."""
        return self._separate.seen.depends_on_size

    def widest_field(self, axis: int) -> float:
        """Of any tensor."""
        return max(state.reaches[axis].width for state in self._separate.states.values() if axis in state.reaches)

    def global_layers(self) -> set[str]:
        """Those that read the whole of some spatial axis."""
        return {key for key, _, axis in self._separate.cuts if axis in self.axes}

    # A tensor's figures

    def figures(self, keys: Iterable[str]) -> Iterator[tuple[str, Figures]]:
        """For those of these tensors that depend on the input. A pointwise layer gets its source's very object."""
        separate, joint = self._separate.states, self._joint.states
        known: dict[tuple[int, int], Figures] = {}
        for key in keys:
            if key in separate:
                identity = id(separate[key]), id(joint[key])
                if identity not in known:
                    known[identity] = self._figures(key)
                yield key, known[identity]

    def status(self, key: str) -> Status:
        separate, joint = self._separate.states[key], self._joint.states[key]
        status = separate.status
        for axis in self.axes:
            status = max(status, separate.trails[axis].status, joint.trails[axis].status)
        return status

    def global_via(self, key: str) -> Layer | None:
        trails = self._separate.states[key].trails
        causes = [cause for axis in self.axes for cause in (trails[axis].before, trails[axis].after) if cause]
        return min(causes, key=lambda layer: layer.order) if causes else None

    def is_global_along_some_axes(self, key: str) -> bool:
        """Whether every path is global along one axis or another, so that any figures are of each axis alone."""
        return self._trace_of(key) is not self._joint

    def courses(self, key: str) -> list[Course]:
        """For each spatial axis, by the paths that count for the tensor's figures."""
        trace = self._trace_of(key)
        return [Course.of(trace, key, axis) for axis in self.axes]

    def spatial_dims(self, key: str) -> list[int]:
        """The tensor's dimensions along which the spatial axes lie."""
        return sorted({dim for trail in self._trails(key) if trail.reach for dim in trail.reach.whole_dims})

    def weights(self, key: str, budget: int) -> list[UnitWeights | None]:
        """For each spatial axis, the weight that the tensor's units give to each position, with borders ignored.

        Questions with the same `budget` share their work, and past that many additions raise `LimitError`.
        """
        plain = self._trace_of(key)
        if (plain, budget) not in self._weighted:
            self._weighted[plain, budget] = Weighing(plain, self.axes, budget)
        return self._weighted[plain, budget].of(key)

    # Paths

    def path(self, key: str, at: int, widest: bool = True) -> Path | None:
        """The widest single path to a tensor, or the narrowest; None if none is local."""
        trail = self._trails(key)[at]
        routes = trail.widest if widest else trail.narrowest
        return Path(routes[0]) if routes else None

    def have_same_paths(self, keys: Iterable[str]) -> bool:
        """Whether these tensors have passed the same windows, as x and sigmoid(x) have."""
        found = ([trail.identity for trail in self._trails(key)] for key in keys)
        first = next(found, None)
        return all(each == first for each in found)

    def count_paths(self, key: str) -> int:
        """The local ones, to a tensor that has some. Branches that have passed the same windows count once."""
        trace = self._trace_of(key)
        axis = next(axis for axis in self.axes if axis in trace.states[key].reaches)
        ways = {key: 1}  # from each tensor to that one
        for layer in reversed(upstream(self.layers, [key]).values()):
            if layer.key not in ways or layer.key == self.root.key:
                continue
            sources = {}
            for number, link in enumerate(layer.links):
                state = trace.states.get(link.source)
                if state is not None and axis in state.reaches and (layer.key, number, axis) not in trace.cuts:
                    sources[state.trails[axis].identity] = link.source
            count = ways.pop(layer.key)
            for source in sources.values():
                ways[source] = ways.get(source, 0) + count
        return ways[self.root.key]

    def centre_offsets(self, keys: Iterable[str]) -> dict[str, float]:
        """For each of these merges, the greatest distance between its branches' centres, in input positions."""
        centres = Centres(self._joint, self.axes)
        return {key: centres.offset(key) for key in keys}

    # One axis at a time, for the verdicts

    def course(self, key: str, axis: int) -> Course:
        """Where one axis has come to lie in a tensor, whatever has happened to the others."""
        return Course.of(self._separate, key, axis)

    def multiple(self, axis: int, keys: Iterable[str] | None = None) -> int:
        """The least input shift that shifts each of these layers, by default all, by whole units."""
        states = self._separate.states
        reaches = (states[key].reaches.get(axis) for key in (states if keys is None else keys))
        steps = {reach.step for reach in reaches if reach is not None and not reach.regularity}
        return lcm(*(max(1, round(abs(step))) for step in steps))

    def halo(self, keys: Iterable[str], axis: int) -> Sides:
        """What the units of these tensors that belong to a core read beyond it."""
        return shifts.halo(self._separate, keys, axis)

    def needs(self, axis: int, axes: Sequence[int], margins: Mapping[str, Margins]) -> Callable[[str], Sides | None]:
        """By key, what a piece must hold beyond a core for that tensor's units to be those of the whole.

        That is None for a tensor that is not in order. `axes` are all that are cut, by which a flattened map is told.
        """
        anchored = Trace(self.layers, self.root, axes, anchor=Anchor(axis, self.length(axis), margins))
        in_order = {key for key in anchored.states if Course.of(anchored, key, axis).placing is not None}
        return lambda key: shifts.halo(anchored, [key], axis) if key in in_order else None

    def lookahead(self, key: str, axis: int, span: Fraction = Fraction(1)) -> Lookahead | None:
        """With the real borders; None if the units have no places along the axis. A position is `span` long."""
        trail = self._separate.states[key].trails[axis]
        if trail.reach is None or len(trail.reach.whole_dims) != 1:
            return None
        real = self._along(key, axis, Reach.bordered(axis, self.length(axis)))
        remembers = trail.before is not None
        return shifts.lookahead(trail.reach, real, self.layers[key], self.length(axis), span, remembers)

    def wraps(self, key: str, axis: int) -> tuple[bool, bool]:
        """Whether some last units read the axis's start, and whether some first units read its end."""
        laps = self._along(key, axis, Reach.bordered(axis, self.length(axis), step=0), count_laps=True)
        if laps is None:
            return False, False
        return bool(laps.table[0].max() > 0), bool(laps.table[1].max() > 0)

    # With the real borders. `layers` are those of the model at the size asked about.

    def boxes(self, layers: Mapping[str, Layer], key: str) -> Boxes:
        """What each unit of one tensor depends on."""
        root, feeding = layers[self.root.key], upstream(layers, [key])
        found = real_reaches(feeding, root, self._seeds(root), self._trace_of(key).cuts)
        real = next((reaches for each, reaches in found if each == key), {})
        return self._boxes(layers[key], real, self._at_size_of(feeding))

    def all_boxes(self, layers: Mapping[str, Layer]) -> Iterator[tuple[str, Boxes]]:
        """The same for every tensor, in one pass."""
        root, actual = layers[self.root.key], self._at_size_of(layers)
        for trace in dict.fromkeys((self._joint, self._separate)):
            for key, reaches in real_reaches(layers, root, self._seeds(root), trace.cuts):
                if key in self and self._trace_of(key) is trace:
                    yield key, self._boxes(layers[key], reaches, actual)

    def readers(self, layers: Mapping[str, Layer], key: str, box: Sequence[Span]) -> tuple[Hits, bool]:
        """The units of a tensor that read some position in a box; and False if that is only an upper bound."""
        readers = Readers(
            upstream(layers, [key]), layers[self.root.key], self._trace_of(key).cuts, self.spatial_dims(key)
        )
        local = {axis: span for axis, span, trail in zip(self.axes, box, self._trails(key)) if trail.reach}
        return readers.of(local, jointly=not self.is_global_along_some_axes(key))

    def unread(self, layers: Mapping[str, Layer], outputs: list[str], most_spans: int) -> dict[int, Unread]:
        """By axis, if it has any, the positions that certainly affect none of these tensors."""
        found = unread_cells(layers, self.root.key, outputs, most_spans)
        return {axis: found[axis] for axis in self.axes if axis in found}

    def _trace_of(self, key: str) -> Trace:
        """Where every path is global along some axis, the other axes still have a field worth giving."""
        if self._joint is self._separate or not self._joint.states[key].reaches.keys().isdisjoint(self.axes):
            return self._joint
        return self._separate

    def _trails(self, key: str) -> list[Trail]:
        trails = self._trace_of(key).states[key].trails
        return [trails[axis] for axis in self.axes]

    def _figures(self, key: str) -> Figures:
        status, via, trails = self.status(key), self.global_via(key), self._trails(key)
        if status >= Status.DYNAMIC:
            return Figures((), via, status)
        axes = []
        for axis, trail in zip(self.axes, trails):
            if trail.reach is None:
                axes.append(AxisFigures())
                continue
            limits.require(trail.reach.width, limits.FIELD, f"the field of layer '{self.layers[key].name}'")
            if not is_width_certain(trail.reach, self.length(axis)):
                status = Status.BOUND
            others = [other.reach for other in trails if other is not trail and other.reach is not None]
            axes.append(axis_figures(trail, trail.reach, others))
        return Figures(tuple(axes), via, status)

    def _seeds(self, root: Layer) -> Reaches:
        return {axis: Reach.bordered(axis, (root.shape or ())[axis]) for axis in self.axes}

    def _along(self, key: str, axis: int, seed: Reach, count_laps: bool = False) -> Reach | None:
        found = real_reaches(upstream(self.layers, [key]), self.root, {axis: seed}, self._separate.cuts, count_laps)
        return next((reaches.get(axis) for each, reaches in found if each == key), None)

    def _at_size_of(self, layers: Mapping[str, Layer]) -> Fields:
        is_traced_size = layers[self.root.key].shape == self.root.shape
        return self if is_traced_size else Fields.trace(layers, self.root.key, self.axes)

    def _boxes(self, layer: Layer, real: Reaches, actual: Fields) -> Boxes:
        """The pattern at the traced size is the better one, but only where units have the same places at both."""
        shape, free = layer.shape or (), [trail.reach for trail in self._trails(layer.key)]
        if actual is not self:
            keeps_places = _keeps_places(free, self.layers[layer.key].shape or ())
            free = [
                reach.resized(shape) if reach and keeps else reach and trail.reach
                for reach, keeps, trail in zip(free, keeps_places, actual._trails(layer.key))
            ]
        return Boxes(shape, self.spatial_dims(layer.key), [real.get(axis) for axis in self.axes], free)


def _keeps_places(reaches: list[Reach | None], shape: Shape) -> list[bool]:
    """Whether each axis runs forwards along a dimension of its own. Mirrored, unit 0 moves with the input's end."""
    dims = [dim for reach in reaches if reach for dim in reach.whole_dims]
    own = [dim for dim in dims if dims.count(dim) == 1]
    return [
        reach is not None and reach.step > 0 and any(reach.runs_along(dim, shape[dim]) for dim in own)
        for reach in reaches
    ]
