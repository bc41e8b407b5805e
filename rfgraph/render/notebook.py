"""The table and the page, for Jupyter."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.layout import layout
from rfgraph.render.options import Options

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


@dataclass(frozen=True)
class Page:
    """The interactive page, which shows in a notebook when it ends a cell."""

    html: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        # The sandbox lets the page's script run, and keeps it and its style apart from the notebook's.
        style = f"width:100%;height:{self.height:d}px;border:0"
        frame = f'title="Receptive fields" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'


def notebook_table(report: Analysis) -> str:
    parts, found = [], layout(report, Options())
    for section in found.sections:
        columns = section.columns()
        sides = ["left" if title in cells.TEXT_COLUMNS else "right" for title in columns]
        lines = [
            "<tr>"
            + "".join(f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for cell, side in zip(row, sides))
            + "</tr>"
            for tag, row in [("th", tuple(columns)), *(("td", row) for row in zip(*columns.values()))]
        ]
        caption = escape(" ".join(section.heading))
        parts.append(
            f"<table><caption>{caption}</caption><thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>"
        )
    notes = [*report.warnings, *found.hints, *found.findings]
    parts.append("<ul>" + "".join(f"<li>{escape(printable(note))}</li>" for note in notes) + "</ul>")
    parts += [f"<p><strong>{escape(line)}</strong></p>" for line in found.answers]
    # The classes stop MathJax from taking a name with dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
