"""A chart of the field's growth with depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from math import ceil, floor, log10
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rfgraph.graph.layers import Layer
from rfgraph.graph.text import axis_names, printable
from rfgraph.render.options import Options
from rfgraph.render.outline import Outline
from rfgraph.report.effective import quick_width
from rfgraph.report.outcome import first_unknown, outcomes
from rfgraph.report.rows import Lengths

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input


class _Look(NamedTuple):
    name: str  # its class, by which the page recolours it for the dark theme
    colour: str
    dashes: str = "none"


# Told apart with any kind of colour blindness.
_LOOKS = {
    "field": _Look("field", "#111827"),
    "widest path": _Look("widest", "#0b6bcb"),
    "narrowest path": _Look("narrowest", "#c2570c", "5 3"),
    "effective": _Look("effective", "#0f8a6c", "2 3"),
}
_WIDEST, _TURN, _INK, _FAINT = _LOOKS["widest path"].colour, "#7b4fc9", "#4b5563", "#e5e7eb"
_LIMIT = f'class="limit" stroke="{_INK}" stroke-dasharray="8 4"'
_MOST_DOTS = 300
_LEFT, _RIGHT, _BOTTOM = 52, 14, 34
_LINE, _LETTER = 16, 6.8  # the room that text takes
_INPUT_IN_VIEW = 3  # an input up to this many times the widest field is drawn to scale

Curve = dict[int, int]  # sizes by depth


def chart(report: Analysis, options: Options) -> str:
    source = report.input()
    growth = Growth(report, source, Outline.of(report, source, options.all))
    return Chart(growth, 720, 380, titled=True).svg() + "\n"


class Turn(NamedTuple):
    """Where the way to an output stops being local."""

    depth: int
    text: str


class Growth:
    """What the chart shows, along the axis with the widest field."""

    def __init__(self, report: Analysis, source: Input, outline: Outline) -> None:
        self.report, self.source, self.outline = report, source, outline
        rows, axes = outline.rows, range(len(source.axes))
        self.at = max(axes, key=lambda at: max(row.rf[at] or 0 for row in rows if row.rf), default=0)
        self.length = source.size[self.at] if source.axes else 1
        self.fields = [row.rf[self.at] if row.rf else None for row in rows]
        # Where branches share a depth the widest stands for them, and of equals the last, which is their merge.
        order = sorted((outline.depths[place], field, place) for place, field in enumerate(self.fields) if field)
        self.trunk = {depth: rows[place] for depth, _, place in order}
        self.curves = self._curves()
        self.turns = self._turns()

    def _curves(self) -> dict[str, Curve]:
        rows = self.trunk.values()
        curves = {
            "field": self._curve([row.rf for row in rows]),
            "widest path": self._curve([row.path_max for row in rows]),
            "narrowest path": self._curve([row.path_min for row in rows]),
            "effective": self._curve([quick_width(self.report, row) for row in rows]),
        }
        if curves["field"] == curves["widest path"]:
            del curves["field"]
        return {label: curve for label, curve in curves.items() if curve}

    def _curve(self, lengths: Sequence[Lengths]) -> Curve:
        return {depth: size for depth, each in zip(self.trunk, lengths) if each and (size := each[self.at])}

    def _turns(self) -> list[Turn]:
        """The first layer that makes an output global, and the first that makes one dynamic or unknown."""
        report = self.report
        ends = [each for each in outcomes(report) if each.output.input == self.source.name]
        rows = [row for each in ends for row in (each.output, each.local) if row is not None]
        causes = [(layer, "global") for row in rows if (layer := self.source.fields.global_via(row.key))]
        causes += [(report.nodes[first_unknown(report, row).key], row.status) for row in rows if not row.is_known]
        firsts: dict[bool, Turn] = {}
        for layer, word in sorted(causes, key=lambda cause: cause[0].order):
            turn = Turn(self._depth_of(layer), f"{word} from {report.names.short[layer.key]}")
            firsts.setdefault(word == "global", turn)
        return list(firsts.values())

    def _depth_of(self, layer: Layer) -> int:
        """One with no row of its own counts as the next that has one."""
        rows = zip(self.outline.rows, self.outline.depths)
        later = (depth for row, depth in rows if self.report.nodes[row.key].order >= layer.order)
        return next(later, self.outline.depths[-1])


class Chart:
    """From the top: the title, the legend, a line for each turn, and the plot."""

    def __init__(self, growth: Growth, width: int, height: int, titled: bool = False) -> None:
        self.growth, self.width, self.height, self.titled = growth, width, height, titled
        widest = max(filter(None, growth.fields), default=1)
        highest = max(widest, growth.length) if growth.length <= _INPUT_IN_VIEW * widest else widest
        self.y_step = _round_step(highest / (5 if titled else 3))
        self.y_top = ceil(highest * 1.02 / self.y_step) * self.y_step
        self.deepest = max(1, *growth.outline.depths, *(turn.depth + 1 for turn in growth.turns))
        self.legend, legend_bottom = self._legend(44 if titled else 16)
        self.top = legend_bottom + 16 + _LINE * len(growth.turns)

    def x(self, depth: float) -> float:
        return round(_LEFT + depth / self.deepest * (self.width - _LEFT - _RIGHT), 1)

    def y(self, size: float) -> float:
        return round(self.height - _BOTTOM - size / self.y_top * (self.height - _BOTTOM - self.top), 1)

    def points(self) -> list[tuple[float, float]]:
        """For each row of the outline. One with no local field lies at the top."""
        places = zip(self.growth.outline.depths, self.growth.fields)
        return [(self.x(depth), self.y(field or self.y_top)) for depth, field in places]

    def svg(self) -> str:
        title = escape(printable(f"Receptive field of {Path(self.growth.report.title).name}"))
        parts = [*self._frame(), *self._turns(), *self._curves(), *self.legend]
        size = ""
        if self.titled:
            heading = f'<text x="12" y="22" font-size="15" fill="#111827">{title}</text>'
            parts = ['<rect width="100%" height="100%" fill="#fff"/>', heading, *parts, *self._dots()]
            size = f' width="{self.width}" height="{self.height}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}"{size} role="img" '
            f'aria-label="{title}" font-family="system-ui, sans-serif" font-size="12">\n'
            + "\n".join(parts)
            + "\n</svg>"
        )

    def _legend(self, y: int) -> tuple[list[str], int]:
        """It takes as many lines as it needs. The number is the last one's place."""
        growth = self.growth
        entries, end = [], max(growth.trunk, default=0)
        for label, curve in growth.curves.items():
            # The effective curve stops where the weights would take long, and its last figure is then not the model's.
            text = f"{label} {curve[end]:,}" if end in curve else f"{label}, in part"
            entries.append((text, _style(_LOOKS[label])))
        differ = any(row.rf and len(set(row.rf)) > 1 for row in growth.outline.rows) or len(set(growth.source.size)) > 1
        unit = f" {axis_names(len(growth.source.axes))[growth.at]}s" if differ else ""
        if growth.length <= self.y_top:
            entries.append((f"input {growth.length:,}{unit}", _LIMIT))
        else:
            entries.append((f"input {growth.length:,}{unit}, above the chart", 'stroke="none"'))
        parts, x = [], 8
        for text, style in entries:
            room = 23 + round(_LETTER * len(text))
            if x + room > self.width:
                x, y = 8, y + _LINE
            parts += [f'<path {style} d="M{x} {y - 4}h18"/>', _text(x + 23, y, text)]
            x += room + 8
        return parts, y

    def _curves(self) -> Iterator[str]:
        curves = self.growth.curves
        band = [*curves.get("widest path", {}).items(), *reversed(curves.get("narrowest path", {}).items())]
        yield f'<polygon class="band" points="{self._points(band)}" fill="{_WIDEST}" opacity=".08"/>'
        for label, curve in curves.items():
            yield f'<polyline {_style(_LOOKS[label])} points="{self._points(list(curve.items()))}"/>'

    def _dots(self) -> Iterator[str]:
        widest = self.growth.curves.get("widest path", {})
        if len(widest) <= _MOST_DOTS:
            for depth, size in widest.items():
                name, centre = (
                    escape(printable(self.growth.trunk[depth].name)),
                    f'cx="{self.x(depth)}" cy="{self.y(size)}"',
                )
                yield f'<circle {centre} r="2.5" fill="{_WIDEST}"><title>{name}</title></circle>'

    def _turns(self) -> Iterator[str]:
        most = int((self.width - 16) / _LETTER)
        for count, (depth, text) in enumerate(self.growth.turns):
            x, y = self.x(depth), self.top - 12 - _LINE * (len(self.growth.turns) - 1 - count)
            beyond = f"M{x} {self.top}V{self.y(0)}H{self.x(self.deepest)}V{self.top}z"
            yield f'<path class="beyond" d="{beyond}" fill="{_TURN}" opacity=".08"/>'
            yield f'<path class="turn" d="M{x} {self.top - 6}V{self.y(0)}" stroke="{_TURN}" stroke-width="2"/>'
            text = text if len(text) <= most else text[: most - 1] + "\u2026"
            half = _LETTER * len(text) / 2
            place = f'x="{min(max(x, 8 + half), self.width - 8 - half):g}" y="{y}"'
            yield f'<text class="turn" {place} text-anchor="middle" fill="{_TURN}">{escape(text)}</text>'

    def _points(self, pairs: list[tuple[int, int]]) -> str:
        return " ".join(f"{self.x(depth)},{self.y(size)}" for depth, size in pairs)

    def _frame(self) -> Iterator[str]:
        left, right = self.x(0), self.x(self.deepest)
        for size in range(0, self.y_top + 1, self.y_step):
            yield f'<path class="rule" d="M{left} {self.y(size)}H{right}" stroke="{_FAINT}"/>'
            yield _text(left - 6, self.y(size) + 4, _tick(size, self.y_top), "end")
        for depth in range(0, self.deepest + 1, _round_step(self.deepest * 70 / self.width)):
            yield _text(self.x(depth), self.y(0) + 15, str(depth), "middle")
        yield _text((left + right) / 2, self.height - 4, "depth in layers", "middle")
        if self.growth.length <= self.y_top:
            yield f'<path {_LIMIT} d="M{left} {self.y(self.growth.length)}H{right}"/>'


def _style(look: _Look) -> str:
    return (
        f'class="{look.name}" fill="none" stroke="{look.colour}" stroke-width="2" stroke-linejoin="round" '
        f'stroke-dasharray="{look.dashes}"'
    )


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{_INK}">{text}</text>'


def _tick(size: int, top: int) -> str:
    """Short enough for the margin: 150k on an axis that runs to 200,000."""
    for factor, letter in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if size and top >= max(factor, 100_000):
            return f"{size / factor:g}{letter}"
    return f"{size:,}"


def _round_step(rough: float) -> int:
    power = 10 ** max(0, floor(log10(rough)))
    return int(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough))
