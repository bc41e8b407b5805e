"""What a trace keeps for each tensor."""

from __future__ import annotations

from typing import NamedTuple

from rfgraph.engine.paths import Routes
from rfgraph.engine.reach import Reach, Reaches
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Status

Cut = tuple[str, int, int]  # a layer's key, the number of one of its links, and the input axis on which that is global


class Trail(NamedTuple):
    """One input axis at one tensor."""

    reach: Reach | None  # None if no local path is left
    widest: Routes = ()
    narrowest: Routes = ()
    before: Layer | None = None  # the first layer on the way that reads all earlier positions
    after: Layer | None = None
    status: Status = Status.EXACT
    strands: tuple[Trail, ...] = ()  # the branches of a merge of blocks, kept apart until the blocks are pooled

    @property
    def identity(self) -> tuple[int, int]:
        """The same for trails that have passed the same windows, as x and sigmoid(x) have."""
        return id(self.reach), id(self.widest[0] if self.widest else None)


class State(NamedTuple):
    """Pointwise layers share that of their source."""

    status: Status
    trails: dict[int, Trail]  # by input axis
    reaches: Reaches  # of the trails that have one
