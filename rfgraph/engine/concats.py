"""With borders ignored, a concatenation may be padding, or as good as a union. Only the rest are laid end to end."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from math import gcd

from rfgraph import limits
from rfgraph.engine import merge
from rfgraph.engine.branches import Branch
from rfgraph.engine.effects import Effects
from rfgraph.engine.reach import Reach
from rfgraph.engine.rules import carry
from rfgraph.graph.layers import Concat, Layer
from rfgraph.graph.steps import Pad, Reduce

_MANY_PIECES = 1024


class Concats:
    def __init__(self, layers: Mapping[str, Layer]) -> None:
        self._layers = layers

    def reach(self, key: str, concat: Concat, branches: list[Branch], axis: int) -> Reach:
        """`branches` are all that depend on the input. At least one has a reach along this axis."""
        alive = [branch for branch in branches if axis in branch.reaches]
        pieces = {branch.piece: branch.reaches[axis] for branch in alive}
        is_flattened = sum(concat.axis in reach.long_dims for reach in alive[0].reaches.values()) > 1
        padded = None if is_flattened else _as_padding(pieces, concat, len(branches))
        return padded or self._as_union(key, concat, list(pieces.values())) or merge.concatenate(pieces, concat)

    def _as_union(self, key: str, concat: Concat, pieces: list[Reach]) -> Reach | None:
        """A union, where it gives the same figures, so that a long chain of concatenations is not quadratic.

        It does not give the same weights, to which each piece adds by its size.
        """
        is_short = sum(concat.sizes) <= _MANY_PIECES * gcd(*concat.sizes)
        if is_short or pieces[0].profiles is not None or concat.axis not in self._dims_read_whole[key]:
            return None
        if any(concat.axis in each.whole_dims for each in pieces):  # the input's own channels: every reader cuts them
            return pieces[0] if len(pieces) == 1 and pieces[0].open is None else None
        united = merge.union([each.without(each.places((concat.axis,))) for each in pieces])
        return united if united.width == max(each.width for each in pieces) else None

    @cached_property
    def _dims_read_whole(self) -> dict[str, set[int]]:
        """By key, the dimensions whose cells no reader tells apart, as a convolution does not its channels.

        Pointwise layers, and concatenations along such a dimension, may come between.
        """
        sources = [link.source for layer in self._layers.values() for link in layer.links]
        whole = {key: set(range(limits.RANK)) for key in (*self._layers, *sources)}
        for layer in reversed(list(self._layers.values())):
            for source, steps, _ in layer.links:
                if steps:
                    whole[source] &= set(steps[0].axes if isinstance(steps[0], Reduce) else ())
                elif layer.concat:
                    whole[source] &= whole[layer.key] & {layer.concat.axis}
                else:
                    whole[source] &= whole[layer.key] if len(layer.links) == 1 else set()
        return whole


def _as_padding(pieces: dict[int, Reach], concat: Concat, dependent: int) -> Reach | None:
    """Padding written as a concatenation (a constant, a cache, or the map's own ends) is a border like any other."""
    interior = _interior(pieces, concat, dependent)
    if interior is None or interior not in pieces:
        return None
    reach, length = pieces[interior], concat.sizes[interior]
    if not reach.runs_along(concat.axis, length):
        return None
    pad = Pad(concat.axis, length, sum(concat.sizes), before=sum(concat.sizes[:interior]), mode="constant")
    return carry({0: reach}, (pad,), defaultdict(Effects)).get(0, reach)


def _interior(pieces: dict[int, Reach], concat: Concat, dependent: int) -> int | None:
    """The piece that the others pad. The only one to depend on the input is that, if it is last or most of the map."""
    if dependent == 1:
        (only,) = pieces
        if only == len(concat.sizes) - 1 or 2 * concat.sizes[only] > sum(concat.sizes):
            return only
    return concat.wrapped
