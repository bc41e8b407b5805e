"""How to find each unit of a layer, and to draw what it reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rfgraph.engine.boxes import Boxes
from rfgraph.graph.text import axis_names
from rfgraph.render import cells, wording
from rfgraph.render.layout import Section
from rfgraph.render.page_data.joins import Stretch, head_names, stretches, unit_steps
from rfgraph.render.page_data.tables import Tables
from rfgraph.report.core import Input
from rfgraph.report.effective import quick_weights
from rfgraph.report.rows import Row
from rfgraph.report.wrapping import borders

_TIMELINE_BINS, _PLANE_BINS = 1024, 320  # about as many as the drawing has pixels


def all_units(section: Section, rows: Mapping[str, Row], tables: Tables) -> Iterator[tuple[str, dict[str, Any]]]:
    """By key, for those of these rows that have a local field."""
    report, source = section.report, section.source
    if not source.axes:
        return
    joins, edges = stretches(report, source), [borders(report, source, axis) for axis in source.axes]
    for key, boxes in source.fields.all_boxes(report.nodes):
        row = rows.get(key)
        if row is None or row.rf is None or row.shape is None:
            continue
        units = _index(section, row, boxes) | _reading(section, row, boxes, tables)
        units["borders"] = [
            {"lap": each[key].lap, "masked": each[key].is_masked} if each[key].wraps else None for each in edges
        ]
        if key in joins:
            units["heads"] = [_head(section, each, units["units"][0]) for each in joins[key]]
        yield key, units


def _index(section: Section, row: Row, boxes: Boxes) -> dict[str, Any]:
    """`lying` has, for each axis of the input, the part of a unit's index that moves along it."""
    courses = section.source.fields.courses(row.key)
    lying = [boxes.dims.index(min(course.dims)) if course.dims else None for course in courses]
    names = axis_names(len(lying)) if len(lying) > 1 else ("index",)
    labels = [
        names[lying.index(place)] if lying.count(place) == 1 else f"index on dimension {dim}"
        for place, dim in enumerate(boxes.dims)
    ]
    lengths = [boxes.shape[dim] for dim in boxes.dims]
    return {
        "units": lengths,
        "labels": labels,
        "lying": lying,
        "steps": unit_steps(section.report, row),
        "hasNow": lying != [None] and _has_now(section.source, row),
    }


def _has_now(source: Input, row: Row) -> bool:
    """Whether each unit has a place of its own in time. In a model that answers once for each chunk, none has."""
    if len(source.axes) > 1 or source.time_axis is None or source.is_chunk or row.stride is None:
        return False
    return (row.stride[0] or 0) > 0


def _reading(section: Section, row: Row, boxes: Boxes, tables: Tables) -> dict[str, Any]:
    axes = range(len(section.source.axes))
    bins = _TIMELINE_BINS if len(axes) == 1 else _PLANE_BINS
    weights = quick_weights(section.report, row) or [None] * len(axes)
    return {
        "box": [tables.spans(boxes.lookup(at), boxes.dims) for at in axes],
        "unclipped": [tables.spans(boxes.lookup(at, clipped=False), boxes.dims) for at in axes],
        "weights": [tables.weights(each, boxes.dims, bins) for each in weights],
    }


def _head(section: Section, stretch: Stretch, length: int) -> dict[str, Any]:
    """A joined map that is no head of an output goes by its name."""
    report, row = section.report, stretch.row
    label = report.names.short[row.key]
    return {
        "name": head_names(report).get(row.key, label),
        "text": f"{wording.figures(report, row, section.rate)}, at {label}",
        "field": cells.field_text(row),
        "first": int(stretch.start * length),
        "last": int(stretch.stop * length) - 1,
        "steps": [max(1, round(step * length)) for step in stretch.steps],
    }
