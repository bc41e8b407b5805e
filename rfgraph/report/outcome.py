"""The answer for each output: its own field, or for a classifier the last local one."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rfgraph.graph.layers import upstream
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


class Outcome(NamedTuple):
    output: Row
    local: Row | None  # the output, if it has a field; else the last layer before it that has
    end: Row | None  # the layer after `local` at which the field is lost


def outcomes(report: Analysis) -> list[Outcome]:
    return [
        outcome_of(report, report.rows[source.name][key])
        for key in report.output_keys
        for source in report.inputs
        if source.axes and key in report.rows[source.name]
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
    return Outcome(output, _last_telling(report, local), end)


def _last_telling(report: Analysis, row: Row) -> Row:
    """Go back past activations and reshapes, to the window or merge that made the field."""
    rows, layer = report.rows[row.input], report.nodes[row.key]
    while not is_telling(report, row) and layer.links:
        source = next(
            (rows[link.source] for link in layer.links if link.source in rows and rows[link.source].rf == row.rf), None
        )
        if source is None:
            break
        row, layer = source, report.nodes[source.key]
    return row


def is_telling(report: Analysis, row: Row) -> bool:
    """Whether a layer belongs in the short table: a window, a merge of different branches, or a change of field."""
    layer, rows = report.nodes[row.key], report.rows[row.input]
    if layer.key != layer.name and not report.graph.out_degree(layer.key):  # a further output that nothing reads
        return False
    if layer.kind in ("Conv", "Pool", "Resample", "Input"):
        return True
    sources = [rows[link.source] for link in layer.links if link.source in rows]
    if not sources or any(
        all(getattr(row, name) != getattr(each, name) for each in sources) for name in ("rf", "global_via", "status")
    ):
        return True
    if layer.kind != "Merge" or row.rf is None or (layer.concat and layer.concat.wrapped is not None):
        return False
    # x * sigmoid(x) is an activation, and x - mean(x) a normalisation: their branches do not differ.
    trails = (report.input(row.input).fields.trails(each.key) for each in sources if each.rf)
    return len({tuple(trail.identity for trail in each) for each in trails}) > 1
