"""Which layer a question is about."""

from rfgraph.errors import RFGraphError
from rfgraph.report.core import Analysis
from rfgraph.report.heads import heads_in
from rfgraph.report.outcome import outcome_of, outcomes
from rfgraph.report.rows import Row


def local_row(report: Analysis, layer: str | None, input: str | None) -> Row:
    """The layer of this name, which must have a local field; by default that of the first output's answer."""
    if layer is None:
        source = report.input(input)
        asked = next((each.output for each in outcomes(report) if each.output.input == source.name), None)
        asked = asked or report.rows[source.name][source.key]
        asked = max((head.row for head in heads_in(report, asked)), key=lambda row: row.longest_rf, default=asked)
    else:
        asked = report.row(layer, input)
    row = outcome_of(report, asked).local
    if row is None or row.rf is None:
        raise RFGraphError(f"layer '{asked.name}' has no local path from '{asked.input}'")
    if layer is not None and row is not asked:
        cause = f"is global via {report.label(asked.global_via)}" if asked.global_via else f"is {asked.status}"
        raise RFGraphError(
            f"layer '{asked.name}' {cause}; the last layer with a local field is {report.names.short[row.key]}"
        )
    return row
