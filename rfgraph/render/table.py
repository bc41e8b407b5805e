"""The default table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rfgraph.render import cells
from rfgraph.render.grid import GUTTER, grid, widths_of, wrapped
from rfgraph.render.layout import SCREEN, Layout, Section, layout
from rfgraph.render.options import Options

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis

_SHORT_OP = 8
_NARROWEST_NAME = 18
_WIDEST_NAME = 120  # a longer one gets a line to itself, so that it does not push every row's figures away


def table(report: Analysis, options: Options) -> str:
    found = layout(report, options)
    bodies = [_layer_lines(section, options) for section in found.sections]
    # A name that cannot be cut to fit takes a line of its own, and so the room of a row.
    spilt = sum(len(body) - 1 - len(section.parts) for body, section in zip(bodies, found.sections))
    if spilt and options.width is not None:
        found = layout(report, options, SCREEN - spilt)
        bodies = [_layer_lines(section, options) for section in found.sections]
    return _text(found, bodies, options)


def _text(found: Layout, bodies: list[list[str]], options: Options) -> str:
    def bold(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if options.colour else text

    paragraphs = []
    for section, (titles, *body) in zip(found.sections, bodies):
        paragraphs += [[wrapped(line, options.width) for line in section.heading], [bold(titles), *body]]
    paragraphs.append([wrapped(line, options.width) for line in found.hints])
    paragraphs.append([wrapped(f"- {line}", options.width) for line in found.findings])
    paragraphs.append([bold(wrapped(line, options.width)) for line in found.answers])
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _layer_lines(section: Section, options: Options) -> list[str]:
    """Where the terminal is too narrow, the operators give way first, then the names; figures never do."""
    report, parts = section.report, section.parts
    columns = section.columns(options.all)
    widths = widths_of(columns)

    def room() -> int:
        others = sum(widths.values()) - widths["layer"] + GUTTER * (len(widths) - 1)
        return _WIDEST_NAME if options.width is None else options.width - others

    if options.width is not None and widths["layer"] > room() and "op" in columns:
        columns["op"] = [
            op if part.children else _short_op(op, report.nodes[part.row.key].kind)
            for op, part in zip(columns["op"], parts)
        ]
        widths = widths_of(columns)
        if room() < min(widths["layer"], _NARROWEST_NAME):
            del columns["op"], widths["op"]
    if widths["layer"] > room():
        widths["layer"] = max(room(), len("layer"))
        if options.width is not None:
            fitted = report.names.fitted((part.row.key for part in parts), widths["layer"])
            columns["layer"] = [
                name if len(name) <= widths["layer"] else fitted[part.row.key]
                for name, part in zip(columns["layer"], parts)
            ]
    return grid(columns, cells.TEXT_COLUMNS, widths)


def _short_op(op: str, kind: str) -> str:
    if len(op) <= _SHORT_OP:
        return op
    return op[: _SHORT_OP - 1] + "." if kind == "Other" else kind
