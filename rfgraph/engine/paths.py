"""The widest and the narrowest single path, found without listing paths."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from operator import attrgetter
from typing import NamedTuple

_EPSILON = 1e-9
_KEPT = 12  # more undominated routes than this need more resampling scales than networks have


class Route(NamedTuple):
    """One path so far. Units that lie `d` input positions apart see `field + grid * ceil((d + slack) / grid)`.

    That is the recurrence read forwards. Without upsampling `grid` is 0, and they see `field + d`.
    """

    field: float
    grid: float
    slack: float  # in (-grid, 0]
    layer: str
    previous: Route | None

    def through(self, layer: str, grid: float, context: float) -> Route:
        """Go on through a layer that reads whole cells `grid` apart (0: it does not upsample) and adds `context`."""
        coarsest, slack = self.grid, self.slack
        if grid > coarsest:
            coarsest, slack = grid, 0
        elif grid:
            slack = _round_up(slack, grid)
        added = _round_up(slack + context, coarsest) if coarsest else context
        return Route(self.field + added, coarsest, slack + context - added, layer, self)

    def covers(self, other: Route) -> bool:
        """Whether it is at least as wide as the other, whatever layers follow."""
        if self.grid == other.grid:
            return self.field - other.field >= (0 if self.slack >= other.slack else self.grid)
        return self.field + self.slack >= other.field + other.slack + other.grid


Routes = tuple[Route, ...]  # those that may yet turn out best, the best so far first


def start(layer: str) -> Routes:
    return (Route(1, 0, 0, layer, None),)


def best(routes: Sequence[Route], widest: bool) -> Routes:
    if not any(map(attrgetter("grid"), routes)):  # without upsampling, no route can overtake another
        return ((max if widest else min)(routes, key=attrgetter("field")),)
    kept: list[Route] = []
    for route in sorted(routes, key=lambda route: route[:3], reverse=widest):
        if not any(other.covers(route) if widest else route.covers(other) for other in kept):
            kept.append(route)
    return tuple(kept[:_KEPT])


def _round_up(amount: float, grid: float) -> float:
    return ceil(amount / grid - _EPSILON) * grid
