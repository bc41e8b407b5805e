"""A detector's heads: the maps, one for each scale, that its outputs are put together from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rfgraph.graph.layers import Layer, upstream
from rfgraph.report.core import Analysis, once
from rfgraph.report.outcome import Outcome, field_maker, outcomes
from rfgraph.report.roles import is_learned
from rfgraph.report.rows import Lengths, Row


@dataclass(frozen=True)
class Head:
    """Maps with the same figures, such as the boxes and the scores of one scale, are one head."""

    name: str  # of the last of its layers
    input: str
    rf: Lengths
    stride: tuple[float | None, ...] | None
    global_via: str | None
    status: str
    layers: list[str]
    outputs: list[str]  # the tensors that it is a part of
    rows: list[Row] = field(repr=False)  # one for each of `layers`

    @property
    def row(self) -> Row:
        return self.rows[-1]

    def to_dict(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "rows"}
        return {name: list(value) if isinstance(value, tuple | list) else value for name, value in values.items()}


@once
def heads(report: Analysis) -> list[Head]:
    """From the finest to the coarsest. If no output joins several, outputs at different strides are the heads."""
    joined = joined_maps(report)
    maps = [(output, row) for output, rows in joined.items() for row in rows]
    if not maps:
        maps = [(each.output, each.output) for each in outcomes(report) if each.output.rf and each.output.stride]
        maps = [(output, row) for output, row in maps if row.input == report.input().name]
        if len({row.stride for _, row in maps}) < 2:
            return []
    alike: dict[object, list[tuple[Row, Row]]] = {}
    for output, row in sorted(maps, key=lambda pair: report.nodes[pair[1].key].order):
        alike.setdefault((row.input, row.rf, row.stride, row.status), []).append((output, row))
    return sorted(map(_head, alike.values()), key=lambda head: (_coarseness(head.row), head.row.longest_rf))


def heads_in(report: Analysis, output: Row) -> list[Head]:
    """The heads that this output joins; none if it is a single map."""
    maps = joined_maps(report).get(output, [])
    return [head for head in heads(report) if any(row in maps for row in head.rows)]


def answered_fields(report: Analysis) -> Iterator[tuple[str, Outcome]]:
    """Every map whose field the answer gives, with what to call it: the outputs, or the heads that they join."""
    for outcome in outcomes(report):
        maps = joined_maps(report).get(outcome.output)
        if maps:
            yield from ((f"head at {report.names.short[row.key]}", Outcome(row, row, None)) for row in maps)
        else:
            yield report.names.short[outcome.output.key], outcome


def _head(maps: list[tuple[Row, Row]]) -> Head:
    rows = list(dict.fromkeys(row for _, row in maps))
    last = rows[-1]
    return Head(
        name=last.name,
        input=last.input,
        rf=last.rf,
        stride=last.stride,
        global_via=next((row.global_via for row in rows if row.global_via), None),
        status=last.status,
        layers=[row.name for row in rows],
        outputs=list(dict.fromkeys(output.tensor for output, _ in maps)),
        rows=rows,
    )


def _coarseness(row: Row) -> float:
    return max((abs(step) for step in row.stride or () if step), default=float("inf"))


@once
def joined_maps(report: Analysis) -> dict[Row, list[Row]]:
    """For each output that is put together from maps of several scales, those maps."""
    found = {each.output: _maps_behind(report, each.output) for each in outcomes(report)}
    return {output: maps for output, maps in found.items() if len({(row.rf, row.stride) for row in maps}) > 1}


def _maps_behind(report: Analysis, output: Row) -> list[Row]:
    """Walk back through the decoding of boxes and the choice among them, to the maps that go in."""
    if output.status != "dynamic" and (output.rf is None or (output.stride and None not in output.stride)):
        return []
    rows = report.rows[output.input]
    layers = {key: layer for key, layer in upstream(report.nodes, [output.key]).items() if key in rows}
    mixed: set[str] = set()  # the joins, and all that follows them
    for key, layer in layers.items():
        if is_join(report, rows[key]) or any(link.source in mixed for link in layer.links):
            mixed.add(key)

    maps: dict[str, Row] = {}
    reached = {output.key}
    for key in reversed(layers):
        if key not in reached:
            continue
        if rows[key].rf is not None and key not in mixed:
            made = field_maker(report, rows[key])
            maps[made.key] = made
        elif _does_more_than_decode(report, layers[key], rows):
            return []
        else:
            reached.update(link.source for link in layers[key].links)
    return [] if _holds_features(report, maps) else list(maps.values())


def is_join(report: Analysis, row: Row) -> bool:
    """Whether a layer lays maps with different figures end to end: 1x84x6400 and 1x84x1600 as 1x84x8000."""
    layer, rows, source = report.nodes[row.key], report.rows[row.input], report.input(row.input)
    if layer.concat is None or row.rf is None or (row.stride and None not in row.stride):
        return False
    pieces = [rows[link.source] for link in layer.links if link.source in rows]
    if len({(piece.rf, piece.stride) for piece in pieces if piece.rf}) < 2:
        return False
    courses = (source.fields.course(piece.key, axis) for piece in pieces for axis in source.axes)
    return any(layer.concat.axis in course.dims for course in courses)


def _does_more_than_decode(report: Analysis, layer: Layer, rows: dict[str, Row]) -> bool:
    """As the second stage of a detector does, or a window along the joined maps."""
    row = rows[layer.key]
    if row.rf is None:
        return is_learned(report, layer)
    return row.longest_rf > max(rows[link.source].longest_rf for link in layer.links if link.source in rows)


def _holds_features(report: Analysis, maps: dict[str, Row]) -> bool:
    """Whether one map is computed from another, as proposals are from the features that they are then cut from."""
    sources = [link.source for key in maps for link in report.nodes[key].links]
    return any(key in maps for key in upstream(report.nodes, sources))
