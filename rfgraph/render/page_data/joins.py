"""Which units of a detector's joined maps come from which head."""

from __future__ import annotations

from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import AxisMap
from rfgraph.report.core import Analysis, Input, once
from rfgraph.report.heads import heads, is_join
from rfgraph.report.outcome import field_maker
from rfgraph.report.rows import Row


class Stretch(NamedTuple):
    """The units of one map. Its figures are shares of the joined dimension, so they hold through a reshape."""

    row: Row  # the map, before it was flattened
    start: Fraction
    stop: Fraction
    steps: tuple[Fraction, ...]  # from a unit to its neighbour along each axis


@once
def head_names(report: Analysis) -> dict[str, str]:
    """By the key of each of their maps, numbered as in the answer."""
    return {row.key: f"head {count}" for count, head in enumerate(heads(report), 1) for row in head.rows}


def stretches(report: Analysis, source: Input) -> dict[str, list[Stretch]]:
    """By key, for the joins and for the layers after them that keep their units in order."""
    found: dict[str, list[Stretch]] = {}
    for key, row in report.rows[source.name].items():
        layer = report.nodes[key]
        if row.rf is None or row.shape is None:
            continue
        if is_join(report, row):
            own = _joined(report, source, layer, found)
        elif any(link.source in found for link in layer.links):
            own = _inherited(source, layer, found)
        else:
            continue
        dims = source.fields.spatial_dims(key)
        if own and len(dims) == 1 and all((each.stop * row.shape[dims[0]]).denominator == 1 for each in own):
            found[key] = own
    return found


def _joined(report: Analysis, source: Input, layer: Layer, found: dict[str, list[Stretch]]) -> list[Stretch]:
    rows, sizes = report.rows[source.name], layer.concat.sizes if layer.concat else ()
    joined, starts = [], [0, *accumulate(sizes)]
    for link in layer.links:
        if link.source not in rows or rows[link.source].rf is None:
            return []
        start, share = Fraction(starts[link.piece], starts[-1]), Fraction(sizes[link.piece], starts[-1])
        for row, first, stop, steps in found.get(link.source) or [_whole(report, rows[link.source], sizes[link.piece])]:
            joined.append(
                Stretch(row, start + first * share, start + stop * share, tuple(share * each for each in steps))
            )
    return joined


def _whole(report: Analysis, row: Row, length: int) -> Stretch:
    made = field_maker(report, row)
    return Stretch(made, Fraction(0), Fraction(1), tuple(Fraction(each, length) for each in unit_steps(report, row)))


def unit_steps(report: Analysis, row: Row) -> list[int]:
    """From a unit to its neighbours: 1 and 80 in a flattened map of 80x80."""
    source = report.input(row.input)
    placings = [course.placing for course in source.fields.courses(row.key)]
    known = [each for each in placings if each is not None]
    if row.shape is None or source.fields.layers[row.key].shape == row.shape:
        return sorted({each.inner for each in known})
    return [1]  # the engine traced a larger copy of the model, whose rows have other lengths


def _inherited(source: Input, layer: Layer, found: dict[str, list[Stretch]]) -> list[Stretch]:
    links = [link for link in layer.links if link.source in source.fields]
    if layer.concat and layer.concat.axis in source.fields.spatial_dims(layer.key):
        return []
    if any(link.source not in found or _moves_units(source, link) for link in links):
        return []
    bounds = {tuple(each.stop for each in found[link.source]) for link in links}
    return found[links[0].source] if len(bounds) == 1 else []


def _moves_units(source: Input, link: Link) -> bool:
    """As a slice along the joined maps does, unlike one along their channels."""
    dims = source.fields.spatial_dims(link.source)
    return any(isinstance(step, AxisMap) and step.axis in dims and step.size != step.length for step in link.steps)
