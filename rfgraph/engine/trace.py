"""The one topological pass, with borders ignored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine import merge, paths
from rfgraph.engine.paths import Routes
from rfgraph.engine.reach import Digit, Kind, Reach
from rfgraph.engine.rules import Effects, carry
from rfgraph.errors import LimitError
from rfgraph.graph import Concat, Layer, Link
from rfgraph.graph.steps import Pad, Status

Cut = tuple[str, int, int]  # a layer's key, the number of one of its links, and an input axis


class Trail(NamedTuple):
    """One input axis at one tensor."""

    reach: Reach | None
    widest: Routes = ()
    narrowest: Routes = ()
    before: Layer | None = None  # the first layer on the way that reads all earlier positions
    after: Layer | None = None
    status: Status = Status.EXACT


class State(NamedTuple):
    status: Status
    trails: dict[int, Trail]  # by input axis


_GONE = Trail(None)
_UNEVENTFUL = Effects()


@dataclass(eq=False)
class Trace:
    """Every tensor that depends on `root`, and how.

    A link that reads the whole of one axis is cut on that axis; if `jointly`, on the others too.
    """

    root: Layer
    axes: Sequence[int]
    jointly: bool = False
    states: dict[str, State] = field(default_factory=dict)
    cuts: set[Cut] = field(default_factory=set)
    uneven: set[tuple[int, int]] = field(default_factory=set)  # (cut axis, surviving axis) of some link
    slid: set[int] = field(default_factory=set)
    spanned: set[int] = field(default_factory=set)
    blocked: set[int] = field(default_factory=set)
    guessed: set[int] = field(default_factory=set)  # a reshape left its place in doubt
    gappy: bool = False  # some transposed window leaves outputs that read nothing
    drifted: bool = False  # some pattern holds only at this size
    _cells: int = 0

    def run(self, layers: Mapping[str, Layer]) -> Trace:
        shape, routes, states = self.root.shape or (), paths.start(self.root.key), self.states
        trails = {axis: Trail(Reach.endless(axis, shape[axis]), routes, routes) for axis in self.axes}
        states[self.root.key] = State(Status.EXACT, trails)
        for layer in layers.values():
            live = [(at, link, states[link.source]) for at, link in enumerate(layer.links) if link.source in states]
            if len(live) == 1 and not (live[0][1].steps or layer.concat or layer.status):
                states[layer.key] = live[0][2]
            elif live:
                try:
                    states[layer.key] = self._advance(layer, live)
                except LimitError as error:
                    raise LimitError(f"layer '{layer.name}': {error}") from None
        return self

    def _advance(self, layer: Layer, live: list[tuple[int, Link, State]]) -> State:
        status = max(layer.status, *(state.status for _, _, state in live))
        if status >= Status.DYNAMIC:
            return State(status, dict.fromkeys(self.axes, _GONE))
        arrivals = {axis: self._arrivals(layer, live, axis) for axis in self.axes}
        for cut_axis, branches in arrivals.items():
            for at, branch in enumerate(branches):
                if branch.effects.before or branch.effects.after:
                    self._cut(layer, live[at][0], cut_axis, {axis: others[at] for axis, others in arrivals.items()})
        trails = {axis: self._meet(layer, branches) for axis, branches in arrivals.items()}
        if self.gappy and self.jointly and len(live) > 1:
            for axis in _overstated_axes(arrivals):
                trails[axis] = trails[axis]._replace(status=max(trails[axis].status, Status.BOUND))
        return State(status, trails)

    def _arrivals(self, layer: Layer, live: list[tuple[int, Link, State]], axis: int) -> list[_Branch]:
        branches = []
        for _, link, state in live:
            trail = state.trails[axis]
            reach, effects = trail.reach, _UNEVENTFUL
            if reach is not None and link.steps:
                effects = Effects()
                reach = carry(reach, link.steps, effects)
                self._note(axis, effects, reach)
            branches.append(_Branch(trail, link.piece, reach, effects))
        if len(branches) > 1:
            for at in merge.crossing([branch.reach for branch in branches], layer.concat):
                branches[at].reach, branches[at].effects = None, Effects()
                branches[at].effects.before = branches[at].effects.after = True
        return branches

    def _note(self, axis: int, effects: Effects, reach: Reach | None) -> None:
        if effects.slid:
            self.slid.add(axis)
        if effects.spanned:
            self.spanned.add(axis)
            self.gappy = self.gappy or (reach is not None and reach.period > 1 and reach.has_holes)
        if effects.blocked:
            self.blocked.add(axis)
        if effects.guessed:
            self.guessed.add(axis)

    def _cut(self, layer: Layer, link: int, cut_axis: int, by_axis: dict[int, _Branch]) -> None:
        self.cuts.add((layer.key, link, cut_axis))
        for axis, branch in by_axis.items():
            if branch.reach is not None:
                self.uneven.add((cut_axis, axis))
                if self.jointly:
                    branch.reach = None
                    self.cuts.add((layer.key, link, axis))

    def _meet(self, layer: Layer, branches: list[_Branch]) -> Trail:
        before = after = None
        status = Status.EXACT
        for branch in branches:
            before = _earliest(before, branch.trail.before or (layer if branch.effects.before else None))
            after = _earliest(after, branch.trail.after or (layer if branch.effects.after else None))
            status = max(status, branch.trail.status, branch.effects.status)
        alive = [(branch, branch.reach) for branch in branches if branch.reach is not None]
        if not alive or status >= Status.DYNAMIC:
            return Trail(None, (), (), before, after, status)
        if layer.concat:
            reach = _concatenate({branch.piece: reach for branch, reach in alive}, layer.concat, len(branches))
        else:
            reach = merge.union([reach for _, reach in alive])
        if reach is not alive[0][0].trail.reach:
            self.drifted |= bool(reach.drifts)
            self._cells += reach.table.size
            limits.require(self._cells, limits.ALL_TABLES, "the size of all layers' tables")
        extended = [branch.routes(layer, reach) for branch, _ in alive]
        widest, narrowest = extended[0]
        if len(alive) > 1 or len(widest) > 1 or len(narrowest) > 1:
            widest = paths.best((route for routes, _ in extended for route in routes), widest=True)
            narrowest = paths.best((route for _, routes in extended for route in routes), widest=False)
        return Trail(reach, widest, narrowest, before, after, status)


@dataclass(slots=True, eq=False, repr=False)
class _Branch:
    """One link on one axis: what was at its source, and what arrives."""

    trail: Trail
    piece: int
    reach: Reach | None
    effects: Effects

    def routes(self, layer: Layer, result: Reach) -> tuple[Routes, Routes]:
        source, grid = self.trail.reach, 0.0
        if source is not None and source.open is not None and source is not result:
            upsampled = self.effects.upsampled or source.digits[source.open].inner > 1
            if upsampled and all(digit.kind is not Kind.PART for digit in source.digits):
                grid = abs(source.pitch)
        context = self.effects.context
        if not (grid or context or layer.geometry):
            return self.trail.widest, self.trail.narrowest
        widest = tuple(route.through(layer.key, grid, context) for route in self.trail.widest)
        if self.trail.narrowest is self.trail.widest:
            return widest, widest
        return widest, tuple(route.through(layer.key, grid, context) for route in self.trail.narrowest)


def _earliest(one: Layer | None, other: Layer | None) -> Layer | None:
    return one if other is None or (one is not None and one.order <= other.order) else other


def _concatenate(pieces: dict[int, Reach], concat: Concat, dependent: int) -> Reach:
    """Padding written as a concatenation (zeros, a cache, or the map's own ends) is a border like any other."""
    main = concat.wrapped
    if dependent == 1 and concat.blank:
        (only,) = pieces
        if only == len(concat.sizes) - 1 or 2 * concat.sizes[only] > sum(concat.sizes):
            main = only
    if main is not None and main in pieces:
        reach, length = pieces[main], concat.sizes[main]
        if Digit(concat.axis, 1, length, Kind.OPEN) in reach.digits:
            pad = Pad(concat.axis, length, sum(concat.sizes), sum(concat.sizes[:main]), "constant")
            return carry(reach, (pad,), Effects()) or reach
    return merge.concatenate(pieces, concat)


def _overstated_axes(arrivals: dict[int, list[_Branch]]) -> list[int]:
    """Axes widened by a branch that has gaps along another axis, and so does not reach every unit."""
    overstated = []
    for axis, branches in arrivals.items():
        solid: list[Reach] = []
        gappy: list[Reach] = []
        for at, branch in enumerate(branches):
            across = (others[at].reach for other, others in arrivals.items() if other != axis)
            if branch.reach is not None:
                (gappy if any(reach and reach.has_holes for reach in across) else solid).append(branch.reach)
        if gappy and len({id(reach) for reach in solid + gappy}) > 1:
            everything = merge.union(solid + gappy)
            if not solid or not np.array_equal(merge.union(solid).unrolled(everything.period).table, everything.table):
                overstated.append(axis)
    return overstated
