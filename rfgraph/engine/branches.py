"""A link as a trace follows it, and the single paths that go on through it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfgraph.engine import merge, paths
from rfgraph.engine.effects import Effects
from rfgraph.engine.paths import Routes
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.engine.rules import carry
from rfgraph.engine.states import Trail
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import AxisMap

UNEVENTFUL = Effects()


@dataclass(slots=True, eq=False, repr=False)
class Branch:
    """One link: what was at its source, and what arrives."""

    number: int  # among the layer's links
    piece: int
    trails: dict[int, Trail]  # at the source
    reaches: Reaches  # after the link's steps
    effects: defaultdict[int, Effects]

    def routes(self, layer: Layer, axis: int, result: Reach) -> tuple[Routes, Routes]:
        """The widest and the narrowest, taken through this link."""
        trail, effects = self.trails[axis], self.effects.get(axis, UNEVENTFUL)
        grid = 0.0 if trail.reach is None or trail.reach is result else _grid(trail.reach, effects)
        if not (grid or effects.context or effects.under_window):
            return trail.widest, trail.narrowest
        widest = tuple([route.through(layer.key, grid, effects.context) for route in trail.widest])
        if trail.narrowest is trail.widest:
            return widest, widest
        return widest, tuple([route.through(layer.key, grid, effects.context) for route in trail.narrowest])


def _grid(source: Reach, effects: Effects) -> float:
    """If the link upsamples, or reads a map whose cells are repeated: how far apart those cells are. Otherwise 0."""
    digit = source.open_digit
    if digit is None:
        return 0.0
    is_upsampled = effects.upsampled or digit.inner > 1
    return abs(source.pitch) if is_upsampled and not source.has_blocks else 0.0


def onward_paths(
    layer: Layer, branches: list[Branch], axis: int, result: Reach
) -> tuple[Routes, Routes, tuple[Trail, ...]]:
    """The widest routes, the narrowest, and the strands of a layer at which these branches arrive."""
    if len(branches) == 1 and branches[0].trails[axis].strands:
        branches = _follow_strands(layer, branches[0], axis) or branches
    extended = [branch.routes(layer, axis, result) for branch in branches]
    widest, narrowest = extended[0]
    has_choice = len(widest) > 1 or len(narrowest) > 1
    if len(branches) == 1 and not has_choice:
        return widest, narrowest, ()
    if has_choice or any(wide is not widest or narrow is not narrowest for wide, narrow in extended):
        widest = paths.best([route for routes, _ in extended for route in routes], widest=True)
        narrowest = paths.best([route for _, routes in extended for route in routes], widest=False)
    if len(branches) == 1 or layer.concat or not any(branch.reaches[axis].has_blocks for branch in branches):
        return widest, narrowest, ()
    return widest, narrowest, tuple(Trail(each.reaches[axis], *routes) for each, routes in zip(branches, extended))


def _follow_strands(layer: Layer, branch: Branch, axis: int) -> list[Branch]:
    """Each strand taken through a link that only rearranges and reduces; none for any other link.

    Multiply 5 unfolded taps by a map with a field of 3, and sum over the taps: the path through the taps grows from
    1 to 5, and the other stays at 3. Their union, which grows from 4 to 5, shows neither.
    """
    strands, steps = branch.trails[axis].strands, layer.links[branch.number].steps
    if any(isinstance(step, AxisMap) for step in steps):
        return []
    followed = []
    for strand in strands:
        effects: defaultdict[int, Effects] = defaultdict(Effects)
        reaches = carry({axis: strand.reach} if strand.reach else {}, steps, effects)
        followed.append(Branch(branch.number, branch.piece, {axis: strand}, reaches, effects))
    return followed if all(each.reaches for each in followed) else []


def is_overstated(branches: Sequence[Branch], axis: int) -> bool:
    """Whether the axis is widened by a branch that has gaps along another axis, and so does not reach every unit."""
    solid: list[Reach] = []
    with_gaps: list[Reach] = []
    for branch in branches:
        if axis in branch.reaches:
            has_gaps = any(reach.has_holes for other, reach in branch.reaches.items() if other != axis)
            (with_gaps if has_gaps else solid).append(branch.reaches[axis])
    if not with_gaps or len(set(solid + with_gaps)) == 1:
        return False
    if not solid:
        return True
    everything = merge.union(solid + with_gaps).listed()
    return not np.array_equal(merge.union(solid).unrolled(everything.period).listed().table, everything.table)
