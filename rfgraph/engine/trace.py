"""The one topological pass, with borders ignored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine import merge, paths
from rfgraph.engine.channels import mixed_dims
from rfgraph.engine.paths import Routes
from rfgraph.engine.reach import Kind, Reach, Reaches
from rfgraph.engine.rules import Effects, carry
from rfgraph.errors import LimitError
from rfgraph.graph.layers import Concat, Layer, Link
from rfgraph.graph.steps import AxisMap, Pad, Status

Cut = tuple[str, int, int]  # a layer's key, the number of one of its links, and an input axis


class Margins(NamedTuple):
    """How many cells at each end of a map are treated unlike those between."""

    head: int = 0
    tail: int = 0


class Anchor(NamedTuple):
    """Along this axis a unit also counts as reading the input that it takes for it to exist, as tiling needs."""

    axis: int
    margins: Mapping[str, Margins]  # by key


class Trail(NamedTuple):
    """One input axis at one tensor."""

    reach: Reach | None
    widest: Routes = ()
    narrowest: Routes = ()
    before: Layer | None = None  # the first layer on the way that reads all earlier positions
    after: Layer | None = None
    status: Status = Status.EXACT
    strands: tuple[Trail, ...] = ()  # the branches of a merge of blocks, kept apart until the blocks are pooled

    @property
    def identity(self) -> tuple[int, int]:
        """The same for trails that have passed the same windows, as x and sigmoid(x) have."""
        return id(self.reach), id(self.widest[:1] and self.widest[0])


class State(NamedTuple):
    status: Status
    trails: dict[int, Trail]  # by input axis
    reaches: Reaches  # of the trails that have one


_MANY_PIECES = 1024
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
    anchor: Anchor | None = None
    states: dict[str, State] = field(default_factory=dict)
    cuts: set[Cut] = field(default_factory=set)
    uneven: set[tuple[int, int]] = field(default_factory=set)  # (cut axis, surviving axis) of some link
    slid: set[int] = field(default_factory=set)
    spanned: set[int] = field(default_factory=set)
    blocked: set[int] = field(default_factory=set)
    flattened: set[int] = field(default_factory=set)
    recurrent: set[int] = field(default_factory=set)
    channels: set[int] = field(default_factory=set)  # a convolution reads it as its channels
    doubted: set[tuple[str, int]] = field(default_factory=set)  # (key, axis) at which the cells read are not certain
    guessed: set[int] = field(default_factory=set)  # a reshape left its place in doubt
    gappy: bool = False  # some transposed window leaves outputs that read nothing
    drifted: bool = False  # some pattern holds only at this size
    _cells: int = 0
    _work: int = 0
    _mixed: dict[str, set[int]] = field(default_factory=dict)

    def run(self, layers: Mapping[str, Layer]) -> Trace:
        shape, routes, states = self.root.shape or (), paths.start(self.root.key), self.states
        seeds = {axis: Reach.endless(axis, shape[axis]) for axis in self.axes}
        self._layers = layers
        states[self.root.key] = State(Status.EXACT, {axis: Trail(seeds[axis], routes, routes) for axis in seeds}, seeds)
        for layer in layers.values():
            live = [(at, link, states[link.source]) for at, link in enumerate(layer.links) if link.source in states]
            if len(live) == 1 and not (live[0][1].steps or layer.concat or layer.status or self._has_margins(layer)):
                states[layer.key] = live[0][2]
            elif live:
                try:
                    states[layer.key] = self._advance(layer, live)
                except LimitError as error:
                    raise LimitError(f"layer '{layer.name}': {error}") from None
        return self

    def _has_margins(self, layer: Layer) -> bool:
        return self.anchor is not None and layer.key in self.anchor.margins

    def _advance(self, layer: Layer, live: list[tuple[int, Link, State]]) -> State:
        status = max(layer.status, *[state.status for _, _, state in live])
        if status >= Status.DYNAMIC:
            return State(status, dict.fromkeys(self.axes, _GONE), {})
        branches = [self._arrive(number, link, state) for number, link, state in live]
        for axis in self.axes if len(branches) > 1 else ():
            crossing = merge.crossing(
                [branch.reaches[axis] for branch in branches if axis in branch.reaches], layer.concat
            )
            for branch in branches if crossing else ():
                if branch.reaches.get(axis) in crossing:
                    branch.reaches = {other: reach for other, reach in branch.reaches.items() if other != axis}
                    branch.effects[axis].before = branch.effects[axis].after = True
        for branch in branches:
            for axis, effects in branch.effects.items():
                self._note(layer, branch, axis, effects)
        trails = {axis: self._meet(layer, branches, axis) for axis in self.axes}
        if self.gappy and self.jointly and len(live) > 1:
            for axis in _overstated_axes([branch.reaches for branch in branches], self.axes):
                trails[axis] = trails[axis]._replace(status=max(trails[axis].status, Status.BOUND))
        return State(status, trails, {axis: trail.reach for axis, trail in trails.items() if trail.reach is not None})

    def _arrive(self, number: int, link: Link, state: State) -> _Branch:
        effects: defaultdict[int, Effects] = defaultdict(Effects)
        if not self.jointly:
            for axis in state.reaches:
                if state.trails[axis].before or state.trails[axis].after:
                    effects[axis].partial = True
        return _Branch(number, link.piece, state.trails, carry(state.reaches, link.steps, effects), effects)

    def _note(self, layer: Layer, branch: _Branch, axis: int, effects: Effects) -> None:
        self._work += effects.work
        limits.require(self._work, limits.TAPS, "the number of cells that the layers read")
        if effects.slid:
            self.slid.add(axis)
        if effects.spanned:
            self.spanned.add(axis)
        if effects.upsampled and axis in branch.reaches:
            self.gappy = self.gappy or branch.reaches[axis].has_holes
        if effects.blocked:
            self.blocked.add(axis)
        if effects.flattened:
            self.flattened.add(axis)
        if effects.recurrent:
            self.recurrent.add(axis)
        if effects.as_channels and layer.kind == "Conv":
            self.channels.add(axis)
        if effects.status:
            self.doubted.add((layer.key, axis))
        if effects.guessed:
            self.guessed.add(axis)
        if effects.before or effects.after:
            self.cuts.add((layer.key, branch.number, axis))
            self.uneven.update((axis, other) for other in branch.reaches)
            if self.jointly:
                self.cuts.update((layer.key, branch.number, other) for other in branch.reaches)
                branch.reaches = {}

    def _meet(self, layer: Layer, branches: list[_Branch], axis: int) -> Trail:
        first = branches[0]
        untouched = len(branches) == 1 and not (layer.concat or axis in first.effects or self._has_margins(layer))
        if untouched and first.reaches.get(axis) is first.trails[axis].reach and not first.trails[axis].strands:
            return first.trails[axis]
        before = after = None
        status = Status.EXACT
        for branch in branches:
            trail, effects = branch.trails[axis], branch.effects.get(axis, _UNEVENTFUL)
            if trail.before or trail.after or trail.status or effects.before or effects.after or effects.status:
                before = _earliest(before, trail.before or (layer if effects.before else None))
                after = _earliest(after, trail.after or (layer if effects.after else None))
                status = max(status, trail.status, effects.status)
        alive = [branch for branch in branches if axis in branch.reaches]
        if not alive or status >= Status.DYNAMIC:
            return Trail(None, (), (), before, after, status)
        arriving = [branch.reaches[axis] for branch in alive]
        if layer.concat:
            pieces = {branch.piece: reach for branch, reach in zip(alive, arriving)}
            is_flattened = sum(layer.concat.axis in each.long_dims for each in alive[0].reaches.values()) > 1
            padded = None if is_flattened else _as_padding(pieces, layer.concat, len(branches))
            reach = padded or self._as_union(layer, layer.concat, arriving) or merge.concatenate(pieces, layer.concat)
        else:
            reach = merge.union(arriving)
        if self.anchor is not None and self.anchor.axis == axis:
            reach = _anchored(reach, (self.root.shape or ())[axis], self.anchor.margins.get(layer.key, Margins()))
        if reach is not alive[0].trails[axis].reach:
            self.drifted |= bool(reach.drifts)
            self._cells += reach.table.size
            limits.require(self._cells, limits.ALL_TABLES, "the size of all layers' tables")
        followed = (len(alive) == 1 and _follow_strands(layer, alive[0], axis)) or alive
        extended = [branch.routes(layer, axis, reach) for branch in followed]
        widest, narrowest = extended[0]
        if (
            len(widest) > 1
            or len(narrowest) > 1
            or any(each[0] is not widest or each[1] is not narrowest for each in extended)
        ):
            widest = paths.best([route for routes, _ in extended for route in routes], widest=True)
            narrowest = paths.best([route for _, routes in extended for route in routes], widest=False)
        strands: tuple[Trail, ...] = ()
        if len(followed) > 1 and not layer.concat and any(_has_blocks(each.reaches[axis]) for each in followed):
            strands = tuple(Trail(each.reaches[axis], *routes) for each, routes in zip(followed, extended))
        return Trail(reach, widest, narrowest, before, after, status, strands)

    def _as_union(self, layer: Layer, concat: Concat, pieces: list[Reach]) -> Reach | None:
        """A union, where it gives the same figures, so that a long chain of concatenations is not quadratic."""
        if sum(concat.sizes) <= _MANY_PIECES * gcd(*concat.sizes):
            return None
        self._mixed = self._mixed or mixed_dims(self._layers)
        if concat.axis not in self._mixed[layer.key]:
            return None
        if any(concat.axis in each.whole_dims for each in pieces):  # the input's own channels: every reader cuts them
            return pieces[0] if len(pieces) == 1 and pieces[0].open is None else None
        united = merge.union([each.without(each.places((concat.axis,))) for each in pieces])
        return united if united.width == max(each.width for each in pieces) else None


@dataclass(slots=True, eq=False, repr=False)
class _Branch:
    """One link: what was at its source, and what arrives."""

    number: int
    piece: int
    trails: dict[int, Trail]
    reaches: Reaches
    effects: defaultdict[int, Effects]

    def routes(self, layer: Layer, axis: int, result: Reach) -> tuple[Routes, Routes]:
        trail, effects = self.trails[axis], self.effects.get(axis, _UNEVENTFUL)
        source, grid = trail.reach, 0.0
        if source is not None and source.open is not None and source is not result:
            upsampled = effects.upsampled or source.digits[source.open].inner > 1
            if upsampled and all(digit.kind is not Kind.PART for digit in source.digits):
                grid = abs(source.pitch)
        if not (grid or effects.context or effects.slid):
            return trail.widest, trail.narrowest
        widest = tuple([route.through(layer.key, grid, effects.context) for route in trail.widest])
        if trail.narrowest is trail.widest:
            return widest, widest
        return widest, tuple([route.through(layer.key, grid, effects.context) for route in trail.narrowest])


def _has_blocks(reach: Reach) -> bool:
    return any(digit.kind is Kind.PART for digit in reach.digits)


def _follow_strands(layer: Layer, branch: _Branch, axis: int) -> list[_Branch]:
    """Each strand taken through a link that only rearranges and reduces; none for any other link.

    Multiply 5 unfolded taps by a map with a field of 3, and sum over the taps: the path through the taps grows from
    1 to 5, and the other stays at 3. Their union, which grows from 4 to 5, shows neither.
    """
    strands, steps = branch.trails[axis].strands, layer.links[branch.number].steps
    if not strands or any(isinstance(step, AxisMap) for step in steps):
        return []
    followed = []
    for strand in strands:
        effects: defaultdict[int, Effects] = defaultdict(Effects)
        reaches = carry({axis: strand.reach} if strand.reach else {}, steps, effects)
        followed.append(_Branch(branch.number, branch.piece, {axis: strand}, reaches, effects))
    return followed if all(each.reaches for each in followed) else []


def _earliest(one: Layer | None, other: Layer | None) -> Layer | None:
    return one if other is None or (one is not None and one.order <= other.order) else other


def _anchored(reach: Reach, length: int, margins: Margins) -> Reach:
    """Cut out a piece of the input and a map ends sooner too: a cell that is lost there is read as padding.

    So a cell counts as reading as far as the input must go for it to exist, and to lie clear of the margins.
    """
    if reach.open is None or reach.step <= 0:
        return reach
    digit = reach.digits[reach.open]
    places = np.arange(reach.period) * reach.pitch
    first = places - margins.head * reach.pitch
    last = places + length - (digit.size - 1 - margins.tail) * reach.pitch - 1
    table = np.array([-np.floor(first + 1e-6), np.ceil(last - 1e-6)])
    return merge.union([reach, Reach(table, (digit,), reach.step)])


def _as_padding(pieces: dict[int, Reach], concat: Concat, dependent: int) -> Reach | None:
    """Padding written as a concatenation (a constant, a cache, or the map's own ends) is a border like any other."""
    main = concat.wrapped
    if dependent == 1:
        (only,) = pieces
        if only == len(concat.sizes) - 1 or 2 * concat.sizes[only] > sum(concat.sizes):
            main = only
    if main is not None and main in pieces:
        reach, length = pieces[main], concat.sizes[main]
        if reach.open is not None and (reach.digits[reach.open].dim, reach.digits[reach.open].top) == (
            concat.axis,
            length,
        ):
            pad = Pad(concat.axis, length, sum(concat.sizes), sum(concat.sizes[:main]), "constant")
            return carry({0: reach}, (pad,), defaultdict(Effects)).get(0, reach)
    return None


def _overstated_axes(branches: list[Reaches], axes: Sequence[int]) -> list[int]:
    """Axes widened by a branch that has gaps along another axis, and so does not reach every unit."""
    overstated = []
    for axis in axes:
        solid: list[Reach] = []
        gappy: list[Reach] = []
        for reaches in branches:
            if axis in reaches:
                has_gaps = any(reach.has_holes for other, reach in reaches.items() if other != axis)
                (gappy if has_gaps else solid).append(reaches[axis])
        if gappy and len({id(reach) for reach in solid + gappy}) > 1:
            everything = merge.union(solid + gappy)
            if not solid or not np.array_equal(merge.union(solid).unrolled(everything.period).table, everything.table):
                overstated.append(axis)
    return overstated
