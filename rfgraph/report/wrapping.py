"""What becomes of the part of a field that lies beyond the input's borders, where it is not just padding."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import AxisMap, Masked, Pad
from rfgraph.report.core import Analysis, Input

_MIRROR = 0  # stands among the laps for a border that is filled from the same end of the map
_UNKNOWN = -1  # and for a lap whose length is not known


class Border(NamedTuple):
    """Along one axis, for all the paths to a layer."""

    laps: frozenset[int] = frozenset()
    is_masked: bool = False

    @property
    def wraps(self) -> bool:
        return bool(self.laps - {_MIRROR})

    @property
    def lap(self) -> int | None:
        """How far a position beyond one border lies from the one that is read for it, if that is always the same.

        With a lap of 224, a field from -28 to 27 reads at most 0 to 27 and 196 to 223.
        """
        return max(self.laps) if len(self.laps) == 1 and max(self.laps) > 0 else None


def borders(report: Analysis, source: Input, axis: int) -> dict[str, Border]:
    """By key, for the layers that depend on the input."""
    found: dict[str, Border] = {}
    for key in report.rows[source.name]:
        layer = report.nodes[key]
        links = [link for link in layer.links if link.source in found]
        earlier = [found[link.source] for link in links]
        own = [lap for link in links for lap in _laps(source, axis, layer, link)]
        masks = any(isinstance(step, Masked) for link in links for step in link.steps)
        laps = frozenset(own).union(*(each.laps for each in earlier))
        found[key] = Border(laps, masks or any(each.is_masked for each in earlier))
    return found


def _laps(source: Input, axis: int, layer: Layer, link: Link) -> Iterator[int]:
    concat = layer.concat
    if (
        concat
        and concat.wrapped not in (None, link.piece)
        and concat.axis in source.fields.course(layer.key, axis).dims
    ):
        yield _in_positions(source, axis, layer.key, concat.lap) if concat.laps[link.piece] else _MIRROR
    have_dims_moved = False
    for step in link.steps:
        if not isinstance(step, AxisMap):
            have_dims_moved = True
        elif not (step.wraps or _repeats_cells(step)):
            continue
        elif have_dims_moved:  # so the step may be along any axis
            yield _UNKNOWN if step.wraps else _MIRROR
        elif step.axis in source.fields.course(link.source, axis).dims:
            yield _in_positions(source, axis, link.source, step.length) if step.wraps else _MIRROR


def _repeats_cells(step: AxisMap) -> bool:
    return step.is_listed or (isinstance(step, Pad) and step.mode != "constant")


def _in_positions(source: Input, axis: int, key: str, cells: int) -> int:
    placing = source.fields.course(key, axis).placing
    return _UNKNOWN if placing is None else round(cells * abs(placing.pitch) / placing.inner)
