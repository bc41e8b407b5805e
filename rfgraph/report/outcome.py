"""The answer for each output: its own field, or for a classifier the last local one."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from rfgraph.graph.layers import Link, upstream
from rfgraph.graph.moves import moved
from rfgraph.graph.steps import Reduce
from rfgraph.report.core import Analysis, once
from rfgraph.report.rows import Row


class Outcome(NamedTuple):
    output: Row
    local: Row | None  # the output, if it has a field; else the last layer before it that has
    end: Row | None  # the layer after `local` at which the field is lost


@once
def outcomes(report: Analysis) -> list[Outcome]:
    """For each output and each input that it reads. Carried state is no signal, at either end."""
    states = report.wiring(report.input()).states
    return [
        outcome_of(report, report.rows[source.name][key])
        for key in report.output_keys
        if key not in states.values()
        for source in report.inputs
        if source.axes and source.key not in states and key in report.rows[source.name]
    ]


def outcome_of(report: Analysis, output: Row) -> Outcome:
    if output.rf is not None:
        return Outcome(output, output, None)
    rows, nodes = report.rows[output.input], upstream(report.nodes, [output.key])
    ends = [
        (rows[link.source], rows[key])
        for key, layer in nodes.items()
        for link in layer.links
        if key in rows and rows[key].rf is None and link.source in rows and rows[link.source].rf is not None
    ]
    if not ends:
        return Outcome(output, None, None)
    # Squeeze-excite branches end all along the way; the widest field, and of those the latest, is the head's.
    local, end = max(reversed(ends), key=lambda pair: pair[0].longest_rf)
    return Outcome(output, field_maker(report, local), end)


def first_unknown(report: Analysis, row: Row) -> Row:
    """The layer that makes this one dynamic, or unknown."""
    return _first_unknowns(report)[row.input, row.key]


@once
def _first_unknowns(report: Analysis) -> dict[tuple[str, str], Row]:
    """By input and key."""
    firsts: dict[tuple[str, str], Row] = {}
    for row in (row for rows in report.rows.values() for row in rows.values() if not row.is_known):
        earlier = (firsts.get((row.input, link.source)) for link in report.nodes[row.key].links)
        alike = [each for each in earlier if each is not None and each.status == row.status]
        firsts[row.input, row.key] = min(alike, key=lambda each: report.nodes[each.key].order, default=row)
    return firsts


class Frames(NamedTuple):
    """Frame `i` is centred at `hop * i + centre`, in input positions along the time axis."""

    hop: int
    centre: float


def frames_of(report: Analysis, row: Row) -> Frames | None:
    """If the layer has fewer units in time than the input has positions, and all read alike."""
    source = report.input(row.input)
    if source.time_axis is None or row.status != "exact" or not (row.rf and row.stride and row.start):
        return None
    at = source.axes.index(source.time_axis)
    rf, hop, start = row.rf[at], row.stride[at], row.start[at]
    if rf is None or hop is None or start is None or hop < 2:
        return None
    repeats_every = source.fields.multiple(source.time_axis, [row.key])
    return Frames(repeats_every, start + (rf - 1) / 2) if repeats_every == hop else None


def has_positions(report: Analysis, output: Row) -> bool:
    """Whether an output with no local field still has a unit for each place, as behind attention over all of them.

    A classifier's has not: on the way, a pool or a dense layer has done away with the spatial dimensions.
    """
    rows, size = report.rows[output.input], report.input(output.input).size
    if output.shape is not None and len(output.shape) > len(size) + 1 and output.shape[-len(size) :] == size:
        return max(size) > 1  # even if it was pooled, and spread out again
    lying: dict[str, set[int]] = {}  # by key, the dimensions that stand for places
    for key, layer in upstream(report.nodes, [output.key]).items():
        if key in rows and rows[key].rf is not None:
            lying[key] = set(report.spatial_dims(rows[key]))
        else:
            lying[key] = {dim for link in layer.links for dim in _places_after(link, lying[link.source])}
    return bool(lying[output.key])


def _places_after(link: Link, dims: set[int]) -> set[int]:
    for step in link.steps:
        if isinstance(step, Reduce):  # a softmax or a norm keeps the length, and so the places
            dims = {dim for dim in dims if step.gives[dim : dim + 1] == step.takes[dim : dim + 1]}
        dims = {new for dim in dims for new in moved(step, dim) if prod(step.gives[new : new + 1]) > 1}
    return dims


def field_maker(report: Analysis, row: Row) -> Row:
    """Go back past activations and reshapes, to the window or merge that made the field."""
    rows, layer = report.rows[row.input], report.nodes[row.key]
    while not shapes_the_field(report, row) and layer.links:
        source = next(
            (rows[link.source] for link in layer.links if link.source in rows and rows[link.source].rf == row.rf), None
        )
        if source is None:
            break
        row, layer = source, report.nodes[source.key]
    return row


def shapes_the_field(report: Analysis, row: Row) -> bool:
    """Whether a layer belongs in the short table: a window, a merge of different branches, or a change of field."""
    layer, rows = report.nodes[row.key], report.rows[row.input]
    if layer.key != layer.name and not report.graph.out_degree(layer.key):  # a further output that nothing reads
        return False
    if layer.kind in ("Conv", "Pool", "Resample", "Input"):
        return True
    sources = [rows[link.source] for link in layer.links if link.source in rows]
    is_inherited = (
        row.rf in [each.rf for each in sources]
        and row.global_via in [each.global_via for each in sources]
        and row.status in [each.status for each in sources]
    )
    if not is_inherited:
        return True
    if layer.kind != "Merge" or row.rf is None or (layer.concat and layer.concat.wrapped is not None):
        return False
    # x * sigmoid(x) is an activation, and x - mean(x) a normalisation: their branches do not differ.
    return not report.input(row.input).fields.have_same_paths(each.key for each in sources if each.rf)
