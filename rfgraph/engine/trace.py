"""The one topological pass, with borders ignored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rfgraph import limits
from rfgraph.engine import merge, paths
from rfgraph.engine.anchor import Anchor
from rfgraph.engine.branches import UNEVENTFUL, Branch, is_overstated, onward_paths
from rfgraph.engine.concats import Concats
from rfgraph.engine.effects import Effects, Sightings
from rfgraph.engine.profiles import Profiles
from rfgraph.engine.reach import Reach
from rfgraph.engine.rules import carry
from rfgraph.engine.states import Cut, State, Trail
from rfgraph.errors import LimitError
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import Status

_GONE = Trail(None)


class Trace:
    """Every tensor that depends on `root`, and how.

    A link that reads the whole of one axis is cut on that axis; if `jointly`, on the others too.
    """

    profiles: Profiles | None = None  # set if the reaches are weighted

    def __init__(
        self,
        layers: Mapping[str, Layer],
        root: Layer,
        axes: Sequence[int],
        jointly: bool = False,
        anchor: Anchor | None = None,
    ) -> None:
        self.layers, self.root, self.axes = layers, root, axes
        self.states = {root.key: self._seed()}
        self.cuts: set[Cut] = set()
        self.seen = Sightings()
        self.jointly, self._anchor = jointly, anchor
        self._concats = Concats(layers)
        self._entries_held = self._entries_read = 0
        self._has_partly_global = False  # whether some tensor so far has both local and global paths along one axis
        self._run()

    def _run(self) -> None:
        for layer in self.layers.values():
            self._visit(layer)

    def _seed(self) -> State:
        shape, routes = self.root.shape or (), paths.start(self.root.key)
        reaches = {axis: Reach.endless(axis, shape[axis], self.profiles) for axis in self.axes}
        return State(Status.EXACT, {axis: Trail(reach, routes, routes) for axis, reach in reaches.items()}, reaches)

    def _visit(self, layer: Layer) -> None:
        states = self.states
        live = [(number, link) for number, link in enumerate(layer.links) if link.source in states]
        if len(live) == 1 and self._is_pointwise(layer, live[0][1]):
            states[layer.key] = states[live[0][1].source]
        elif live:
            try:
                states[layer.key] = self._advance(layer, live)
            except LimitError as error:
                raise LimitError(f"layer '{layer.name}': {error}") from None

    def _is_pointwise(self, layer: Layer, link: Link) -> bool:
        return not (link.steps or layer.concat or layer.status or self._has_margins(layer))

    def _has_margins(self, layer: Layer) -> bool:
        return self._anchor is not None and layer.key in self._anchor.margins

    def _advance(self, layer: Layer, live: list[tuple[int, Link]]) -> State:
        status = max(layer.status, *[self.states[link.source].status for _, link in live])
        if status >= Status.DYNAMIC:
            return State(status, dict.fromkeys(self.axes, _GONE), {})
        branches = [self._follow(number, link) for number, link in live]
        if len(branches) > 1:
            self._cut_gates(layer, branches)
        for branch in branches:
            for axis, effects in branch.effects.items():
                self._note(layer, branch, axis, effects)
        trails = {axis: self._meet(layer, branches, axis) for axis in self.axes}
        if self.jointly and self.seen.has_gaps and len(branches) > 1:
            for axis in self.axes:
                if is_overstated(branches, axis):
                    trails[axis] = trails[axis]._replace(status=max(trails[axis].status, Status.BOUND))
        return State(status, trails, {axis: trail.reach for axis, trail in trails.items() if trail.reach is not None})

    def _follow(self, number: int, link: Link) -> Branch:
        source = self.states[link.source]
        effects: defaultdict[int, Effects] = defaultdict(Effects)
        if self._has_partly_global and not self.jointly:
            for axis in source.reaches:
                if source.trails[axis].before or source.trails[axis].after:
                    effects[axis].partly_global = True
        reaches = carry(source.reaches, link.steps, effects) if link.steps else source.reaches
        return Branch(number, link.piece, source.trails, reaches, effects)

    def _cut_gates(self, layer: Layer, branches: list[Branch]) -> None:
        """A branch that stays put while another runs along an axis is global there: it reaches every unit."""
        for axis in self.axes:
            gates = merge.gates([branch.reaches[axis] for branch in branches if axis in branch.reaches], layer.concat)
            if not gates:
                continue
            for branch in branches:
                if branch.reaches.get(axis) in gates:
                    branch.reaches = {other: reach for other, reach in branch.reaches.items() if other != axis}
                    branch.effects[axis].before = branch.effects[axis].after = True

    def _note(self, layer: Layer, branch: Branch, axis: int, effects: Effects) -> None:
        self._entries_read += effects.work
        limits.require(self._entries_read, limits.TAPS, "the number of cells that the layers read")
        self.seen.note(layer, axis, effects)
        if effects.upsampled and axis in branch.reaches and not self.seen.has_gaps:
            self.seen.has_gaps = branch.reaches[axis].has_holes
        if effects.before or effects.after:
            self._cut(layer, branch, axis)

    def _cut(self, layer: Layer, branch: Branch, axis: int) -> None:
        self.cuts.add((layer.key, branch.number, axis))
        self.seen.one_sided_cuts.update((axis, other) for other in branch.reaches)
        if self.jointly:
            self.cuts.update((layer.key, branch.number, other) for other in branch.reaches)
            branch.reaches = {}

    def _meet(self, layer: Layer, branches: list[Branch], axis: int) -> Trail:
        if len(branches) == 1 and self._passes_untouched(layer, branches[0], axis):
            return branches[0].trails[axis]
        before, after, status = _beyond_the_reach(layer, branches, axis)
        alive = [branch for branch in branches if axis in branch.reaches]
        if not alive or status >= Status.DYNAMIC:
            return Trail(None, before=before, after=after, status=status)
        if before or after:
            self._has_partly_global = True
        if layer.concat:
            reach = self._concats.reach(layer.key, layer.concat, branches, axis)
        elif len(alive) == 1:
            reach = alive[0].reaches[axis]
        else:
            reach = merge.union([branch.reaches[axis] for branch in alive])
        if self._anchor is not None and self._anchor.axis == axis:
            reach = self._anchor.applied(reach, layer.key)
        if reach is not alive[0].trails[axis].reach:
            self.seen.depends_on_size |= bool(reach.regularity)
            self._entries_held += reach.table.size
            limits.require(self._entries_held, limits.ALL_TABLES, "the size of all layers' tables")
        if self.profiles is not None:  # the plain trace has the paths
            return Trail(reach, before=before, after=after, status=status)
        widest, narrowest, strands = onward_paths(layer, alive, axis, reach)
        return Trail(reach, widest, narrowest, before, after, status, strands)

    def _passes_untouched(self, layer: Layer, branch: Branch, axis: int) -> bool:
        if layer.concat or axis in branch.effects or self._has_margins(layer):
            return False
        trail = branch.trails[axis]
        return branch.reaches.get(axis) is trail.reach and not trail.strands


def _beyond_the_reach(layer: Layer, branches: list[Branch], axis: int) -> tuple[Layer | None, Layer | None, Status]:
    """The first layer on the way that reads all earlier positions, the first that reads all later, and the status."""
    before = after = None
    status = Status.EXACT
    for branch in branches:
        trail, effects = branch.trails[axis], branch.effects.get(axis, UNEVENTFUL)
        if trail.before or effects.before:
            before = _earlier(before, trail.before or layer)
        if trail.after or effects.after:
            after = _earlier(after, trail.after or layer)
        if trail.status or effects.status:
            status = max(status, trail.status, effects.status)
    return before, after, status


def _earlier(known: Layer | None, other: Layer) -> Layer:
    return known if known is not None and known.order <= other.order else other
