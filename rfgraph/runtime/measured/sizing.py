"""Brings the analysis and all samples to one size."""

from __future__ import annotations

from collections.abc import Sequence

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import dims
from rfgraph.report.blueprint import Reanalyse
from rfgraph.report.core import Analysis
from rfgraph.report.rows import Row
from rfgraph.runtime.runner import Array, Arrays

_ROOM = 1.25  # fields: a free size need be no longer than this


def sized_for(report: Analysis, reanalyse: Reanalyse, row: Row, feeds: Sequence[Arrays]) -> Analysis:
    """If no size was set, the report at the largest that all samples have, up to what the field needs."""
    source = report.input(row.input)
    if not source.assumed:
        return report
    lengths = []
    for axis, own, field in zip(source.axes, source.size, row.rf or ()):
        step = source.fields.multiple(axis)
        most = min(max(own, round(_ROOM * (field or 0))), *(feed[source.name].shape[axis] for feed in feeds))
        suited = most - (most - own) % step
        lengths.append(suited if suited > 0 else most)
    names = {each.fields: each.name for each in report.inputs}
    tracks = report.wiring(source).tracks
    traced = [source.fields.length(axis) for axis in source.axes]
    return reanalyse({names[track.fields]: track.shape_with(traced, lengths) for track in tracks})


def middle_of(feed: Arrays, report: Analysis, input: str, sample: str) -> dict[str, Array]:
    """Each signal cut to the report's size."""
    source, cut = report.input(input), dict(feed)
    own = [feed[input].shape[axis] for axis in source.axes]
    spare = [have - wanted for have, wanted in zip(own, source.size)]
    if min(spare) < 0:
        raise RFGraphError(
            f"{sample}: at {dims(own)} it is smaller than the input, {dims(source.size)}; "
            f"give a larger one, or if the model allows it a smaller {argument('size')}"
        )
    signals = {each.fields: each for each in report.inputs}
    for track in report.wiring(source).tracks:
        signal = signals[track.fields]
        if signal.name in feed:
            for tie, more in zip(track.ties, spare):
                if tie is not None:
                    start = round(more // 2 * tie.rate)
                    cut[signal.name] = cut[signal.name][
                        (slice(None),) * tie.dim + (slice(start, start + signal.shape[tie.dim]),)
                    ]
    return cut
