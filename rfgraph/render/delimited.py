"""CSV and Markdown."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.options import Options
from rfgraph.report.findings import findings
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


def csv_text(report: Analysis, options: Options) -> str:
    """The rows of the JSON report."""
    return csv_rows(Row._fields[:-1], (row[:-1] for row in report.layers))


def csv_rows(titles: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([titles, *([_csv_cell(value) for value in row] for row in rows)])
    return text.getvalue()


def _csv_cell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return "x".join("" if each is None else str(each) for each in value)
    text = "" if value is None else printable(str(value))
    # A spreadsheet runs a cell that starts so; some also split cells at a semicolon.
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", text) if isinstance(value, str) else text


def markdown(report: Analysis, options: Options) -> str:
    lines = []
    for source in cells.shown_inputs(report, options.all):
        columns = cells.columns(report, cells.shown_rows(report, source, options.all), options.all, options.rate)
        lines += [
            f"**{escaped(printable(report.title))}**: {escaped(cells.heading(report, source))}",
            *map(escaped, cells.rate_lines(report, source, options.rate)),
            "",
            *markdown_table(columns, cells.TEXT_COLUMNS),
            "",
        ]
    for group in (
        [printable(options.spell(finding.message)) for finding in findings(report)],
        cells.answer_lines(report, options.rate),
    ):
        lines += [*(f"- {escaped(line)}" for line in group), ""] if group else []
    return "\n".join(lines)


def markdown_table(columns: Mapping[str, Sequence[str]], left: Collection[str]) -> list[str]:
    rows = [list(columns), *(list(map(escaped, row)) for row in zip(*columns.values()))]
    rows.insert(1, [":--" if title in left else "--:" for title in columns])
    return [f"| {' | '.join(row)} |" for row in rows]


def escaped(text: str) -> str:
    """An underscore within a word is no markup, and is left as it is."""
    return re.sub(r"[\\`*\[\]<>|&~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", text)
