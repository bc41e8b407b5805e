"""The readable form of effective fields."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rfgraph import limits
from rfgraph.engine.results import Weights
from rfgraph.graph.text import axis_names, duration, listing, per_axis, printable
from rfgraph.render.prose import Lines, describes, indented
from rfgraph.report.effective import Effective, EffectiveTable

_LEVELS = " .:-=+*#"  # the first is kept for holes
_SKETCH_LENGTH = 41


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


@describes(Effective)
def _effective(field: Effective, rate: float | None) -> Lines:
    yield (
        f"{field.label}: {percent(field.share)} of a unit's weight lies within {per_axis(field.width)} "
        f"of its field of {per_axis(field.rf)}."
    )
    times = [_time(field, rate) if at == field.time_place else "" for at in range(len(field.rf))]
    columns = {
        "": [f"{name}s" for name in axis_names(len(field.rf))],
        "rf": [str(rf or "-") for rf in field.rf],
        "effective": [str(width or "-") for width in field.width],
        "time": times,
        "read": ["-" if read is None else f"{read} of {span}" for read, span in zip(field.read, field.span)],
        "weight": ["" if weights is None else f"|{sketch(weights)}|" for weights in field.weights],
    }
    yield from indented(columns, ("", "weight"))
    yield from _caveats([field])


@describes(EffectiveTable)
def _table(table: EffectiveTable, rate: float | None) -> Lines:
    fields = table.layers
    if fields:
        columns = {
            "layer": [printable(field.label) for field in fields],
            "rf": [per_axis(field.rf) for field in fields],
            "effective": [per_axis(field.width) for field in fields],
            "time": [_time(field, rate) for field in fields],
            "read": ["" if field.read == field.span else per_axis(field.read) for field in fields],
        }
        yield from indented(columns, ("layer",))
        yield ""
        yield f"The effective field holds {percent(table.share)} of a unit's weight, if every layer takes a mean."
        if any(columns["read"]):
            yield "Where a field has holes, 'read' counts the positions that have any weight."
        yield from _caveats(fields)
    elif not table.left_out:
        yield f"No layer has a local field in {table.input}."
    if table.left_out:
        yield f"Left out, as their weights take more than {limits.WEIGHTS:,} additions: {listing(table.left_out)}."


def _caveats(fields: Sequence[Effective]) -> Lines:
    via = next((field.global_via for field in fields if field.global_via), None)
    if via is not None:
        yield f"Paths through a layer that reads a whole axis, such as {via}, are left out."
    bound = next((field for field in fields if field.status == "bound"), None)
    if bound is not None:
        yield f"The field of {bound.label} is only an upper bound, so the weights from there on are an estimate."


def _time(field: Effective, rate: float | None) -> str:
    width = None if field.time_place is None else field.width[field.time_place]
    return duration(width, rate) if width and rate else ""


def sketch(weights: Weights) -> str:
    """A character for each position, or in a wide field for each stretch; the heavier the darker."""
    edges = np.linspace(0, len(weights), min(len(weights), _SKETCH_LENGTH) + 1).round().astype(np.int64)
    means = np.add.reduceat(weights, edges[:-1]) / np.diff(edges)
    levels = np.ceil(means / means.max() * (len(_LEVELS) - 1) * (1 - 1e-9))
    return "".join(_LEVELS[int(level)] for level in levels)
