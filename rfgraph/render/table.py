"""The default table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.grid import GUTTER, grid, widths_of, wrapped
from rfgraph.render.options import Options
from rfgraph.report.findings import findings
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis

_SHORT_OP = 8
_NARROWEST_NAME = 18
_WIDEST_NAME = 120  # a longer one gets a line to itself, so that it does not push every row's figures away


def table(report: Analysis, options: Options) -> str:
    def bold(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if options.colour else text

    lines = []
    for source in cells.shown_inputs(report, options.all):
        rows = cells.shown_rows(report, source, options.all)
        titles, *body = _layer_lines(report, rows, options)
        lines += [
            wrapped(f"{printable(report.title)}: {cells.heading(report, source)}", options.width),
            *(wrapped(line, options.width) for line in cells.rate_lines(report, source, options.rate)),
            "",
            bold(titles),
            *body,
            "",
        ]
    if found := findings(report):
        lines += [*(wrapped(f"- {printable(options.spell(finding.message))}", options.width) for finding in found), ""]
    lines += [bold(wrapped(line, options.width)) for line in cells.answer_lines(report, options.rate)]
    return "\n".join(lines).rstrip() + "\n"


def _layer_lines(report: Analysis, rows: list[Row], options: Options) -> list[str]:
    """Where the terminal is too narrow, the operators give way first, then the names; figures never do."""
    columns = cells.columns(report, rows, options.all, options.rate)
    widths = widths_of(columns)

    def room() -> int:
        others = sum(widths.values()) - widths["layer"] + GUTTER * (len(widths) - 1)
        return _WIDEST_NAME if options.width is None else options.width - others

    if options.width is not None and widths["layer"] > room() and "op" in columns:
        kinds = (report.nodes[row.key].kind for row in rows)
        columns["op"] = [
            op if len(op) <= _SHORT_OP else op[: _SHORT_OP - 1] + "." if kind == "Other" else kind
            for op, kind in zip(columns["op"], kinds)
        ]
        widths = widths_of(columns)
        if room() < min(widths["layer"], _NARROWEST_NAME):
            del columns["op"], widths["op"]
    if widths["layer"] > room():
        widths["layer"] = max(room(), len("layer"))
        if options.width is not None:
            fitted = report.names.fitted((row.key for row in rows), widths["layer"])
            columns["layer"] = [fitted[row.key] for row in rows]
    return grid(columns, cells.TEXT_COLUMNS, widths)
