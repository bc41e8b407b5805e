"""The network for Graphviz, coloured by field."""

from __future__ import annotations

from math import log
from pathlib import Path
from typing import TYPE_CHECKING

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.options import Options
from rfgraph.render.outline import Outline
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis

_SHADES = 9  # of Graphviz's scheme blues9
_LONGEST_LINE = 200
_LEGEND = "darker blue: wider field; violet: global; grey: not known"


def graph(report: Analysis, options: Options) -> str:
    lines = [
        "digraph rfgraph {",
        f"  graph [label={_quoted(Path(report.title).name, _LEGEND)} labelloc=t fontname=Helvetica]",
        '  node [shape=box style="filled,rounded" colorscheme=blues9 fontname=Helvetica fontsize=10 color="#555555"]',
    ]
    widest = max((row.longest_rf for row in report.layers if row.rf), default=1)
    nodes: dict[str, list[Row]] = {}  # a layer has a row for each input
    edges: dict[str, None] = {}
    for source in cells.shown_inputs(report, options.all):
        outline = Outline.of(report, source, options.all)
        orders = [report.nodes[row.key].order for row in outline.rows]
        for row, order, parents in zip(outline.rows, orders, outline.parents):
            nodes.setdefault(row.key, []).append(row)
            edges.update({f"  n{orders[parent]} -> n{order}": None for parent in parents})
    for key, rows in nodes.items():
        kind = " ".join(
            filter(None, (rows[0].op, cells.kernel_text(report, rows[0]), f"-> {cells.size_text(report, rows[0])}"))
        )
        fields = [f"rf {cells.field_text(row)}" + f" of {row.input}" * (len(report.inputs) > 1) for row in rows]
        label = _quoted(report.names.short[key], kind, *fields)
        lines.append(f"  n{report.nodes[key].order} [label={label} {_fill(rows[0], widest)}]")
    return "\n".join([*lines, *edges, "}"]) + "\n"


def _fill(row: Row, widest: int) -> str:
    if row.rf is None:
        return f'fillcolor="{"#ddd0f5" if row.global_via else "#e5e5e5"}"'
    shade = 1 + round((_SHADES - 1) * (log(max(row.longest_rf, 1)) / log(max(widest, 2))) ** 2)
    return f'fillcolor={shade} fontcolor="{"#ffffff" if shade > 5 else "#000000"}"'


def _quoted(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even in a plain label."""
    texts = (
        printable(line)[:_LONGEST_LINE].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(texts) + '"'
