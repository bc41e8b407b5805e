"""How a graph departs from the model that it was read from. A graph made by hand departs from an empty one.

Keys are those that the builder gives. Labels that the user chose are put on only when the graph is finished.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rfgraph import ops
from rfgraph.graph.layers import CallId
from rfgraph.graph.outputs import Result
from rfgraph.graph.value import Value
from rfgraph.ops.window_edits import WindowEdit


class Added(NamedTuple):
    """A Conv, Pool or Merge of the user's own."""

    name: str
    kind: str
    sources: tuple[str, ...]
    kernel: ops.Kernel | None = None  # None for a Merge
    channels: int | None = None  # that a Conv gives; by default as many as it takes
    channel_axis: int = 1

    def result(self, operands: Sequence[Value]) -> Result:
        if self.kernel is None:
            return self._merged(operands)
        (x,) = operands
        if self.kind == "Pool":
            return ops.pool(x, self.kernel, self.channel_axis)
        channels = self.channels or x.shape[x.dim(self.channel_axis)]
        return ops.convolve(x, self.kernel, channels, channel_axis=self.channel_axis)

    def _merged(self, operands: Sequence[Value]) -> Result:
        """A sum; but branches with different numbers of channels can only be concatenated."""
        for operand in operands:
            ops.require_rank(operand, operands[0].rank)
        channels = {operand.shape[operand.dim(self.channel_axis)] for operand in operands}
        return ops.concatenate(operands, self.channel_axis) if len(channels - {1}) > 1 else ops.combine(operands)


class Remerged(NamedTuple):
    """A sum or a concatenation of the model's, with more or fewer branches."""

    sources: tuple[str, ...]
    axis: int | None  # of a concatenation

    def result(self, branches: Sequence[Value], constants: Sequence[Value]) -> Result:
        if self.axis is None:
            return ops.combine([*branches, *constants])
        return ops.concatenate(branches, self.axis)


class Promise(NamedTuple):
    """What the user's graph shows for a node on which an edit bears. The built layer is held to it."""

    name: str
    sources: frozenset[str]
    window: WindowEdit


@dataclass(eq=False, repr=False)
class Edits:
    added: dict[str, Added] = field(default_factory=dict)  # by key, each after those that it reads
    windows: dict[CallId, WindowEdit] = field(default_factory=dict)
    swaps: dict[CallId, dict[str, str]] = field(default_factory=dict)  # what to read in place of an operand
    remerged: dict[CallId, Remerged] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    removed_calls: set[CallId] = field(default_factory=set)  # all of whose nodes are removed
    shown_calls: set[CallId] = field(default_factory=set)  # those that have nodes, so that the user saw what they read
    keys: dict[tuple[CallId, str], str] = field(default_factory=dict)  # of those nodes, by call and tensor
    stand_ins: dict[str, str] = field(default_factory=dict)  # what all the readers of a tensor now read in its place
    promises: dict[str, Promise] = field(default_factory=dict)
    former_outputs: set[str] = field(default_factory=set)
    new_outputs: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # by key, where the node has another
    names: dict[str, str] = field(default_factory=dict)
    earlier_misfits: set[str] = field(default_factory=set)  # by name, layers that did not fit before any edit

    @property
    def rewires(self) -> bool:
        return bool(self.swaps or self.remerged)

    @property
    def changes_shapes(self) -> bool:
        return self.rewires or bool(self.windows)
