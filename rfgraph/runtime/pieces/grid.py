"""Chooses where to cut: the overlap, the core and the padding on each axis."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import ShapeLike, as_shape, for_each_axis, is_one_number
from rfgraph.graph.text import dims
from rfgraph.report.blueprint import Blueprint
from rfgraph.report.plan import Sides, Span, spans

OverlapLike = int | Sequence[int | Sequence[int]]

_USUAL_ELEMENTS = 1 << 23  # of a piece's largest tensor, when no core is given
_LEAST_OVERLAPS = 2  # and how many times the overlap, both sides together, that core is at least


class NoCoreError(RFGraphError):
    """The overlap fills the whole piece."""


@dataclass(frozen=True)
class Grid:
    """Lists have an entry for each spatial axis, in positions of the first input."""

    lengths: list[int]
    padded: list[int]  # with the zeros that bring it to a size that the model can cover
    overlap: Sides
    core: list[int]
    spans: list[list[Span]]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.spans))

    @property
    def wasted(self) -> float:
        """The share of all work that is done twice, or on padding."""
        read = prod(sum(span.read.stop - span.read.start for span in along) for along in self.spans)
        return 1 - prod(self.lengths) / read


def grid_for(
    blueprint: Blueprint,
    lengths: Sequence[int],
    core: ShapeLike | None = None,
    overlap: OverlapLike | None = None,
    tile: ShapeLike | None = None,
) -> Grid:
    """`tile` is the size of a piece; it counts only if no `core` is given."""
    plan = blueprint.plan
    padded = [_padded(blueprint, at, length) for at, length in enumerate(lengths)]
    sides = _proved_overlap(blueprint) if overlap is None else _given_overlap(blueprint, overlap)
    if core is not None:
        cores = _per_axis(core, "core", len(lengths))
    elif tile is not None:
        cores = [length - sum(pair) for length, pair in zip(_per_axis(tile, "tile", len(lengths)), sides)]
    else:
        cores = _usual_cores(blueprint, padded, sides)
    found = []
    for at, length in enumerate(padded):
        is_one_piece = length <= (plan.fixed[at] or cores[at])
        is_whole = is_one_piece and length == lengths[at]
        if not is_whole and not any(output.axes[at] for output in blueprint.outputs):
            raise unjoinable(blueprint.signal_outputs[0].name, plan.axes[at])
        if is_one_piece:
            cores[at] = length
            found.append([Span(slice(0, length), 0, None)])
            continue
        cores[at] = _usable_core(blueprint, at, cores[at], sides[at])
        shortest = blueprint.shortest[at]
        if overlap is not None:  # a sliver at the end would have other statistics than the rest
            shortest = max(shortest, cores[at] + min(sides[at]))
        found.append(spans(length, cores[at], sides[at], shortest, plan.multiple[at]))
    return Grid(list(lengths), padded, sides, cores, found)


def _padded(blueprint: Blueprint, at: int, length: int) -> int:
    own, multiple = blueprint.plan.size[at], blueprint.plan.multiple[at]
    return max(own, length + (own - length) % multiple)


def _proved_overlap(blueprint: Blueprint) -> Sides:
    plan = blueprint.plan
    if plan.overlap is None:
        verdict = "is not seamless" if plan.seamless is False else "is not known to be seamless"
        raise RFGraphError(
            f"the model {verdict}: {plan.seams[0]}. To run it in pieces all the same, give {argument('overlap')}"
        )
    return plan.overlap


def _given_overlap(blueprint: Blueprint, overlap: OverlapLike) -> Sides:
    """Rounded up, so that each piece starts at a multiple, and is padded inside the model as the whole is."""
    plan, sides = blueprint.plan, []
    for at, given in enumerate(_overlap_per_axis(overlap, len(plan.axes))):
        shortfall, multiple = blueprint.shortfall(at), plan.multiple[at]
        before, after = (given[0], given[0] + shortfall) if len(given) == 1 else (given[0], max(given[1], shortfall))
        remainder = plan.size[at] if plan.overlap is None else plan.overlap[at][1]
        sides.append([before + -before % multiple, after + (remainder - after) % multiple])
    return sides


def _overlap_per_axis(overlap: Any, axes: int) -> list[list[int]]:
    """For each axis one number, or two: before and after."""
    try:
        entries = [overlap] * axes if is_one_number(overlap) else list(overlap)
        if axes == 1 and len(entries) == 2:
            entries = [entries]
        found = [list(map(operator.index, [each] if is_one_number(each) else each)) for each in entries]
    except TypeError:
        found = []
    if len(found) != axes or any(len(each) not in (1, 2) or min(each) < 0 for each in found):
        raise RFGraphError(
            f"the overlap {overlap!r} should be a whole number from 0, or for each of {axes} spatial axes "
            "such a number or a (before, after) pair"
        )
    return found


def _per_axis(given: ShapeLike, what: str, axes: int) -> list[int]:
    lengths = as_shape(given)
    complaint = f"the {what} {dims(lengths)} should have one length, or one for each of {axes} spatial axes"
    return list(for_each_axis(lengths, axes, complaint))


def _usual_cores(blueprint: Blueprint, lengths: list[int], sides: Sides) -> list[int]:
    """Pieces of a modest size, unless they would be mostly overlap. A short axis leaves more room for the others."""
    plan, cores = blueprint.plan, list(lengths)
    room = _USUAL_ELEMENTS / blueprint.density / prod(length for length in plan.fixed if length)
    free = sorted((at for at, length in enumerate(plan.fixed) if length is None), key=lengths.__getitem__)
    for done, at in enumerate(free):
        around, multiple = sum(sides[at]), plan.multiple[at]
        core = max(room ** (1 / (len(free) - done)) - around, _LEAST_OVERLAPS * around, multiple)
        count = ceil(lengths[at] / core)
        cores[at] = ceil(lengths[at] / count / multiple) * multiple
        room /= min(lengths[at], cores[at] + around)
    return cores


def _usable_core(blueprint: Blueprint, at: int, asked: int, sides: list[int]) -> int:
    """A whole number of multiples, and no more than a fixed-size file has room for."""
    plan = blueprint.plan
    own, multiple = plan.fixed[at], plan.multiple[at]
    if own is not None and own - sum(sides) < multiple:
        raise NoCoreError(
            f"the file takes exactly {own} positions along axis {plan.axes[at]}, and an overlap of {sides[0]} and "
            f"{sides[1]} leaves no core; export it at a larger or a free size, or give a smaller {argument('overlap')}"
        )
    if asked < 1:
        raise NoCoreError(f"an overlap of {sides[0]} and {sides[1]} fills the whole tile; give a larger one")
    core = asked if own is None else min(asked, own - sum(sides))
    return max(multiple, core - core % multiple)


def unjoinable(output: str, axis: int) -> RFGraphError:
    return RFGraphError(
        f"the input cannot be cut or padded along axis {axis}: output '{output}' has no dimension that follows it in "
        f"order; {argument('target')} stops at an earlier layer"
    )
