"""Plain results of the engine."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rfgraph.engine.paths import Route
from rfgraph.engine.profiles import Weights as Weights
from rfgraph.engine.runs import Piece, Pieces, Run
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Cells, Status


class AxisFigures(NamedTuple):
    """All are None along an axis with no local path. docs/design.md defines them."""

    rf: int | None = None
    stride: float | None = None
    start: int | None = None
    path_max: int | None = None
    path_min: int | None = None


class Figures(NamedTuple):
    axes: tuple[AxisFigures, ...]  # empty if the status is dynamic or unknown
    global_via: Layer | None
    status: Status


class Sides(NamedTuple):
    before: int
    after: int


class Margins(NamedTuple):
    """How many cells at each end of a map are treated unlike those between."""

    head: int = 0
    tail: int = 0


class Lookahead(NamedTuple):
    most: int  # over all units
    steady: int  # over those clear of the borders
    first_units: int  # how many units at the start it takes for the look-ahead to have come down to `steady`
    to_the_end: bool  # some early unit reads the input's very last position


class Unread(NamedTuple):
    """The positions along one axis that nothing reads."""

    total: int
    spans: list[tuple[int, int]]  # (first, last) of as many as were asked for, from the start


class Path:
    """A single path from the input, as far as `layer`. Paths that start alike share their equal `previous` ones."""

    __slots__ = ("_route",)

    def __init__(self, route: Route) -> None:
        self._route = route

    @property
    def layer(self) -> str:
        """Its key."""
        return self._route.layer

    @property
    def field(self) -> float:
        return self._route.field

    @property
    def previous(self) -> Path | None:
        """The path as far as the layer that last changed its field before this one."""
        return None if self._route.previous is None else Path(self._route.previous)

    def stages(self) -> list[Path]:
        """From the input on."""
        stages = [self]
        while (previous := stages[-1].previous) is not None:
            stages.append(previous)
        return stages[::-1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and self._route is other._route

    def __hash__(self) -> int:
        return id(self._route)


def whole_if_near(value: float) -> float:
    whole = round(value)
    return whole if abs(value - whole) < 1e-9 * abs(value) else value


class Phase(NamedTuple):
    """A unit's value of this is `index[dim] // inner % size`. Values `period` apart have the same weights."""

    dim: int
    inner: int
    size: int
    period: int
    step: float  # the input positions between them
    pieces: Pieces = ()  # if it has any, they give each value's row and shift instead, as in `boxes.Lookup`

    @property
    def lookup_pieces(self) -> Pieces:
        """In that form either way."""
        return self.pieces or (Piece(0, self.size, 1, (Run(0, self.size, self.period, self.step),)),)


class UnitWeights(NamedTuple):
    """Along one input axis, for all units of a layer. `which` and `first` have an array axis for each of `phases`."""

    weights: Weights  # a row for each kind of unit, from its first position on, filled out with zeros
    phases: tuple[Phase, ...]
    which: Cells  # the unit's row; -1 if it reads nothing
    first: Cells  # its first position, in the first period

    @property
    def read(self) -> Cells:
        """For each row, how many positions have any weight."""
        read: Cells = np.count_nonzero(self.weights, axis=1)
        return read

    @property
    def spans(self) -> Cells:
        """For each row, how many positions lie from its first to its last."""
        spans: Cells = self.weights.shape[1] - (self.weights[:, ::-1] > 0).argmax(1)
        return spans
