"""The interactive page: one file, with every unit's box worked out here for its script to look up."""

from __future__ import annotations

import json
import re
import zlib
from base64 import b64encode
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits
from rfgraph.engine.boxes import Lookup
from rfgraph.engine.results import Path as FieldPath
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import axis_names, per_axis, printable
from rfgraph.render import cells
from rfgraph.render.options import Options
from rfgraph.render.outline import Outline
from rfgraph.render.svg import Chart
from rfgraph.render.wording import answer_lines
from rfgraph.report.findings import findings
from rfgraph.report.outcome import outcomes
from rfgraph.report.rates import clock_of
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

_EMPTY = -(1 << 31)  # a table entry for a unit that depends on nothing
_PICTURES = {
    rb"\x89PNG": "png",
    rb"\xff\xd8\xff": "jpeg",
    rb"GIF8": "gif",
    rb"RIFF....WEBP": "webp",
    rb"BM": "bmp",
    rb"....ftypavif": "avif",
}


def page(report: Analysis, options: Options) -> str:
    warnings, tables = report.warnings, _Tables()
    if report.is_stretched and report.at_own_size is not None:  # its regions are known only at the file's own size
        report = report.at_own_size
    views = [_view(report, source, options, tables) for source in cells.shown_inputs(report, False)]
    data = {
        "views": views,
        "tables": tables.packed(),
        "empty": _EMPTY,
        "image": _picture(options.image),
    }
    notes = [("warning", text) for text in warnings] + [("finding", each.message) for each in findings(report)]
    folder = Path(__file__).with_name("page")
    parts = {
        "title": escape(printable(Path(report.title).name)),
        "answers": "".join(f"<li>{escape(options.spell(line))}</li>" for line in answer_lines(report, options.rate)),
        "notes": "".join(f'<li class="{kind}">{escape(printable(options.spell(text)))}</li>' for kind, text in notes),
        "style": (folder / "page.css").read_text("utf-8"),
        "script": "\n".join(
            (folder / name).read_text("utf-8") for name in ("lookup.js", "network.js", "canvas.js", "main.js")
        ),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (folder / "page.html").read_text("utf-8"))


class _Tables:
    """All layers' first and last positions, in one compressed array."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[np.int32]] = []
        self._offsets: dict[bytes, int] = {}
        self._size = 0

    def add(self, lookup: Lookup | None, spatial: list[int]) -> list[Any] | None:
        """[offset, digits]: each digit is [place in the unit's spatial index, inner, size, pieces]."""
        if lookup is None:
            return None
        ends = np.array([-lookup.first, lookup.last])
        table = np.where(ends == -np.inf, _EMPTY, ends.clip(_EMPTY + 1, -_EMPTY - 1)).astype(np.int32)
        offset = self._offsets.setdefault(table.tobytes(), self._size)
        if offset == self._size:
            self._arrays.append(table.ravel())
            self._size += table.size
            what = f"the number of positions in the page (try a smaller {argument('size')})"
            limits.require(self._size, limits.ALL_TABLES, what)
        return [offset, [[spatial.index(digit.dim), *digit[1:]] for digit in lookup.digits]]

    def packed(self) -> str:
        # Differences between neighbours repeat, so they compress to almost nothing.
        steps = np.diff(np.concatenate([np.zeros(1, np.int32), *self._arrays]))
        return b64encode(zlib.compress(steps.astype("<i4").tobytes(), 4)).decode()


def _view(report: Analysis, source: Input, options: Options, tables: _Tables) -> dict[str, Any]:
    outline = Outline.of(report, source, options.all)
    places = {row.key: place for place, row in enumerate(outline.rows)}
    chart, routes = Chart(report, source, outline, 560, 200), _Routes(places)
    layers = [_layer(report, row, routes.add(report, row, chart.axis)) for row in outline.rows]
    for place, (layer, lane) in enumerate(zip(layers, outline.lanes())):
        layer |= {"parents": outline.parents[place], "lane": lane, "point": chart.point(place)}
    for key, boxes in source.fields.all_boxes(report.nodes):
        row = outline.rows[places[key]] if key in places else None
        if row is not None and row.rf is not None and row.shape is not None:
            spatial, axes = boxes.dims, range(len(source.axes))
            layers[places[key]] |= {
                "units": [row.shape[dim] for dim in spatial],
                "lying": [spatial.index(min(each.dims)) if each.dims else None for each in source.fields.courses(key)],
                "box": [tables.add(boxes.lookup(at), spatial) for at in axes],
                "unclipped": [tables.add(boxes.lookup(at, clipped=False), spatial) for at in axes],
            }
    clock = clock_of(report, source, options.rate)
    ends = [each.local for each in outcomes(report) if each.output.input == source.name and each.local]
    return {
        "name": printable(source.name),
        "heading": ". ".join([cells.heading(report, source), *cells.rate_lines(report, source, options.rate)]),
        "clock": None if clock is None else clock._asdict(),
        "size": source.size,
        "axes": [f"{name}s" for name in axis_names(len(source.axes))],
        "columns": cells.columns(report, outline.rows, options.all, options.rate),
        "layers": layers,
        "routes": routes.stages,
        "chart": chart.svg(),
        "first": _first_shown(outline, places.get(ends[0].key, 0) if ends else 0, source),
    }


def _first_shown(outline: Outline, last: int, source: Input) -> int:
    """The answer's layer; but if its field covers the input the picture says little, so the widest that fits."""

    def fits(row: Row) -> bool:
        return row.rf is not None and all((own or 0) <= 0.9 * length for own, length in zip(row.rf, source.size))

    if fits(outline.rows[last]):
        return last
    return max(
        (place for place in range(1, last) if fits(outline.rows[place])),
        key=lambda at: outline.rows[at].longest_rf,
        default=last,
    )


def _layer(report: Analysis, row: Row, route: int | None) -> dict[str, Any]:
    layer = report.nodes[row.key]
    facts = {
        "shape": cells.shape_text(row),
        "field": cells.field_text(row),
        "stride": row.stride and cells.stride_text(row.stride),
        "widest path": row.path_max and per_axis(row.path_max),
        "narrowest path": row.path_min and per_axis(row.path_min),
        "global via": row.global_via and cells.short_name(report, row.global_via),
    }
    return {
        "name": printable(row.name),
        "facts": {title: text for title, text in facts.items() if text},
        "state": cells.state_of(row),
        "rf": row.longest_rf if row.rf else None,
        "stride": row.stride,
        "window": layer.geometry is not None,
        "route": route,
    }


class _Routes:
    """Widest paths as a shared list of [row, the stage before]."""

    def __init__(self, places: dict[str, int]) -> None:
        self._places = places
        self._numbers: dict[FieldPath, int | None] = {}
        self.stages: list[tuple[int, int | None]] = []

    def add(self, report: Analysis, row: Row, axis: int) -> int | None:
        paths = [report.input(row.input).fields.path(row.key, at) for at in range(len(row.rf or ()))]
        route = next(filter(None, paths[axis:] + paths), None)
        new = []
        while route is not None and route not in self._numbers:
            new.append(route)
            route = route.previous
        number = None if route is None else self._numbers[route]
        for stage in reversed(new):
            if stage.layer in self._places:
                self.stages.append((self._places[stage.layer], number))
                number = len(self.stages) - 1
            self._numbers[stage] = number
        return number


def _picture(path: str | PathLike[str] | None) -> str | None:
    if path is None:
        return None
    try:
        with open(path, "rb") as stream:
            data = stream.read(limits.IMAGE_BYTES + 1)
    except OSError as error:
        raise RFGraphError(f"cannot read the picture {path}: {error.strerror}") from None
    limits.require(len(data), limits.IMAGE_BYTES, f"the size of the picture {path}")
    kind = next((kind for start, kind in _PICTURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None:
        raise RFGraphError(f"{path} is not a picture that browsers show; use PNG, JPEG, GIF, WebP, AVIF or BMP")
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
