"""CSV and Markdown."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.layout import layout
from rfgraph.render.options import Options
from rfgraph.render.wording import INDENT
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
    """A document has no screen to fit, so it is folded only on request."""
    is_folded = options.depth is not None or options.unfold
    found = layout(report, options if is_folded else options._replace(depth="all"))
    lines = []
    for section in found.sections:
        title = printable(section.report.title)
        lines += [
            f"**{escaped(title)}**{escaped(section.heading[0].removeprefix(title))}",
            *map(escaped, section.heading[1:]),
            "",
            *markdown_table(section.columns(options.all), cells.TEXT_COLUMNS),
            "",
        ]
    for group in (found.findings, found.answers):
        lines += [*map(_list_item, group), ""] if group else []
    return "\n".join(lines)


def _list_item(line: str) -> str:
    return f"{INDENT if line.startswith(INDENT) else ''}- {escaped(line.lstrip())}"


def markdown_table(columns: Mapping[str, Sequence[str]], left: Collection[str]) -> list[str]:
    rows = [list(columns), *(list(map(escaped, row)) for row in zip(*columns.values()))]
    rows.insert(1, [":--" if title in left else "--:" for title in columns])
    return [f"| {' | '.join(row)} |" for row in rows]


def escaped(text: str) -> str:
    """An underscore within a word is no markup, and is left as it is."""
    return re.sub(r"[\\`*\[\]<>|&~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", text)
