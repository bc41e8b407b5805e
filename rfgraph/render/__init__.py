"""A report as text, in each format."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from rfgraph import collector
from rfgraph.errors import RFGraphError

if TYPE_CHECKING:
    from rfgraph.report import Report


class Options(NamedTuple):
    all: bool = False  # every tensor, where the default is the layers that matter
    width: int | None = None  # of the terminal; None never shortens a name to fit
    rate: float | None = None  # positions a second, to add times to 1-D figures
    image: str | PathLike[str] | None = None  # to show under the field in the page
    colour: bool = False


_RENDERERS = {
    "table": "table.table", "csv": "delimited.csv_text", "markdown": "delimited.markdown",
    "html": "html.page", "svg": "svg.chart", "dot": "dot.graph",
}  # fmt: skip


@collector.paused()
def render(report: Report, format: str, options: Options) -> str:
    if format == "json":
        return json_text(report.to_dict())
    if format not in _RENDERERS:
        raise RFGraphError(f"there is no format '{format}'; use json or one of {', '.join(_RENDERERS)}")
    module, _, name = _RENDERERS[format].partition(".")
    renderer: Callable[[Report, Options], str] = getattr(import_module(f"{__name__}.{module}"), name)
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
