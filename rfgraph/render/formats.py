"""The formats of a report. Each renderer is imported when it is used, so that the others cost no time."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from rfgraph.errors import RFGraphError, argument
from rfgraph.render.options import Options

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


def _table(report: Analysis, options: Options) -> str:
    from rfgraph.render.table import table

    return table(report, options)


def _json(report: Analysis, options: Options) -> str:
    from rfgraph.report.document import document

    data = document(report)
    return json_text(data | {"warnings": [options.spell(warning) for warning in data["warnings"]]})


def _csv(report: Analysis, options: Options) -> str:
    from rfgraph.render.delimited import csv_text

    return csv_text(report, options)


def _markdown(report: Analysis, options: Options) -> str:
    from rfgraph.render.delimited import markdown

    return markdown(report, options)


def _html(report: Analysis, options: Options) -> str:
    from rfgraph.render.html import page

    return page(report, options)


def _svg(report: Analysis, options: Options) -> str:
    from rfgraph.render.svg import chart

    return chart(report, options)


def _dot(report: Analysis, options: Options) -> str:
    from rfgraph.render.dot import graph

    return graph(report, options)


def _graphml(report: Analysis, options: Options) -> str:
    from rfgraph.render.graphml import graphml

    return graphml(report)


class Format(NamedTuple):
    render: Callable[[Analysis, Options], str]
    extensions: tuple[str, ...]


FORMATS = {
    "table": Format(_table, (".txt",)),
    "json": Format(_json, (".json",)),
    "csv": Format(_csv, (".csv",)),
    "markdown": Format(_markdown, (".md", ".markdown")),
    "html": Format(_html, (".html", ".htm")),
    "svg": Format(_svg, (".svg",)),
    "dot": Format(_dot, (".dot", ".gv")),
    "graphml": Format(_graphml, (".graphml",)),
}


def render(report: Analysis, format: str, options: Options) -> str:
    if format not in FORMATS:
        raise RFGraphError(f"there is no format '{format}'; use one of {', '.join(FORMATS)}")
    return FORMATS[format].render(report, options)


def format_for(path: str | os.PathLike[str]) -> str:
    """By the extension; a name with none gets the table."""
    by_extension = {extension: name for name, each in FORMATS.items() for extension in each.extensions}
    extension = os.path.splitext(path)[1].lower()
    if extension and extension not in by_extension:
        raise RFGraphError(
            f"cannot tell a format from '{os.path.basename(path)}'; "
            f"use one of {', '.join(by_extension)}, or {argument('format')}"
        )
    return by_extension.get(extension, "table")


def json_text(data: dict[str, Any] | list[Any]) -> str:
    """One line for each entry of a list of objects, so that a saved report diffs well."""

    def value_text(value: Any, indent: str) -> str:
        if not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return json.dumps(value)
        return "[\n" + ",\n".join(f"{indent}  {json.dumps(item)}" for item in value) + f"\n{indent}]"

    if isinstance(data, list):
        return value_text(data, "") + "\n"
    return (
        "{\n" + ",\n".join(f"  {json.dumps(name)}: {value_text(value, '  ')}" for name, value in data.items()) + "\n}\n"
    )
