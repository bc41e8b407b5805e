"""A report as text, in each format."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError
from rfgraph.render.options import Options
from rfgraph.report.document import document

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


_RENDERERS = {
    "table": "table.table", "csv": "delimited.csv_text", "markdown": "delimited.markdown",
    "html": "html.page", "svg": "svg.chart", "dot": "dot.graph",
}  # fmt: skip


def render(report: Analysis, format: str, options: Options) -> str:
    if format == "json":
        return json_text(document(report))
    if format not in _RENDERERS:
        raise RFGraphError(f"there is no format '{format}'; use json or one of {', '.join(_RENDERERS)}")
    module, _, name = _RENDERERS[format].partition(".")
    renderer: Callable[[Analysis, Options], str] = getattr(import_module(f"{__package__}.{module}"), name)
    return renderer(report, options)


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
