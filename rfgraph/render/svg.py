"""A chart of the field's growth with depth."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from math import ceil, floor, log10
from pathlib import Path
from typing import TYPE_CHECKING

from rfgraph.graph.text import axis_names, printable
from rfgraph.render.options import Options
from rfgraph.render.outline import Outline

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

# Told apart with any kind of colour blindness. The page overrides them by class, for its dark theme.
_WIDEST, _NARROWEST, _FIELD, _INK, _FAINT = "#0b6bcb", "#c2570c", "#7b4fc9", "#4b5563", "#e5e7eb"
_MOST_DOTS = 300
_LEFT, _RIGHT, _BOTTOM = 52, 14, 34
_INPUT_IN_VIEW = 3  # an input up to this many times the widest field is drawn to scale


def chart(report: Analysis, options: Options) -> str:
    source = report.input()
    return Chart(report, source, Outline.of(report, source, options.all), 720, 380, titled=True).svg() + "\n"


@dataclass(eq=False, repr=False)
class Chart:
    report: Analysis
    source: Input
    outline: Outline
    width: int
    height: int
    titled: bool = False

    def __post_init__(self) -> None:
        rows, axes = self.outline.rows, range(len(self.source.axes))
        self.axis = max(axes, key=lambda at: max(row.rf[at] or 0 for row in rows if row.rf), default=0)
        self.fields = [row.rf[self.axis] if row.rf else None for row in rows]
        # Where branches share a depth the widest stands for them, and of equals the last, which is their merge.
        order = sorted((self.outline.depths[place], field, place) for place, field in enumerate(self.fields) if field)
        self.trunk = {depth: place for depth, _, place in order}
        self.length = self.source.size[self.axis] if self.source.axes else 1
        widest = max(filter(None, self.fields), default=1)
        highest = max(widest, self.length) if self.length <= _INPUT_IN_VIEW * widest else widest
        self.y_step, self.deepest = _round_step(highest / 5), max([1, *self.trunk])
        self.y_top = ceil(highest * 1.02 / self.y_step) * self.y_step
        self.top = 58 if self.titled else 30

    def x(self, depth: float) -> float:
        return round(_LEFT + depth / self.deepest * (self.width - _LEFT - _RIGHT), 1)

    def y(self, size: float) -> float:
        return round(self.height - _BOTTOM - size / self.y_top * (self.height - _BOTTOM - self.top), 1)

    def point(self, place: int) -> tuple[float, float] | None:
        field = self.fields[place]
        return (self.x(self.outline.depths[place]), self.y(field)) if field else None

    def svg(self) -> str:
        rows = [self.outline.rows[place] for place in self.trunk.values()]
        lines = {
            "widest path": ("widest", _WIDEST, "path_max"),
            "narrowest path": ("narrowest", _NARROWEST, "path_min"),
        }
        if any(row.rf != row.path_max for row in rows):
            lines = {"field": ("field", _FIELD, "rf")} | lines
        series = {
            label: [(getattr(row, name) or ())[self.axis] or 0 for row in rows] for label, (*_, name) in lines.items()
        }
        title = escape(printable(f"Receptive field of {Path(self.report.title).name}"))
        parts = [
            '<rect width="100%" height="100%" fill="#fff"/>',
            f'<text x="12" y="22" font-size="15" fill="#111827">{title}</text>',
        ] * self.titled
        parts += self._frame()
        band = [*zip(self.trunk, series["widest path"]), *reversed(list(zip(self.trunk, series["narrowest path"])))]
        parts.append(f'<polygon class="band" points="{self._points(band)}" fill="{_WIDEST}" opacity=".08"/>')
        legend_x = _LEFT
        for label, (name, colour, _) in lines.items():
            style = f'class="{name}" fill="none" stroke="{colour}" stroke-width="2" stroke-linejoin="round"'
            style += ' stroke-dasharray="5 3"' * (name == "narrowest")
            parts.append(f'<polyline {style} points="{self._points(list(zip(self.trunk, series[label])))}"/>')
            parts.append(f'<path {style} d="M{legend_x} {self.top - 18}h18"/>')
            text = f"{label} {series[label][-1]:,}" if rows else label
            parts.append(_text(legend_x + 23, self.top - 14, text))
            legend_x += 36 + round(6.3 * len(text))
        for depth, row in zip(self.trunk, rows) if self.titled and len(rows) <= _MOST_DOTS else ():
            centre = f'cx="{self.x(depth)}" cy="{self.y((row.path_max or ())[self.axis] or 0)}"'
            parts.append(
                f'<circle {centre} r="2.5" fill="{_WIDEST}"><title>{escape(printable(row.name))}</title></circle>'
            )
        size = f' width="{self.width}" height="{self.height}"' * self.titled
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}"{size} role="img" '
            f'aria-label="{title}" font-family="system-ui, sans-serif" font-size="12">\n'
            + "\n".join(parts)
            + "\n</svg>"
        )

    def _points(self, pairs: list[tuple[int, int]]) -> str:
        return " ".join(f"{self.x(depth)},{self.y(size)}" for depth, size in pairs)

    def _frame(self) -> list[str]:
        left, right, parts = self.x(0), self.x(self.deepest), []
        for size in range(0, self.y_top + 1, self.y_step):
            parts.append(f'<path class="rule" d="M{left} {self.y(size)}H{right}" stroke="{_FAINT}"/>')
            parts.append(_text(left - 6, self.y(size) + 4, f"{size:,}" if size < 1e5 else f"{size:.3g}", "end"))
        for depth in range(0, self.deepest + 1, _round_step(self.deepest / 8)):
            parts.append(_text(self.x(depth), self.y(0) + 15, str(depth), "middle"))
        differ = any(row.rf and len(set(row.rf)) > 1 for row in self.outline.rows) or len(set(self.source.size)) > 1
        unit = f" {axis_names(len(self.source.axes))[self.axis]}s" if differ else ""
        parts.append(_text((left + right) / 2, self.height - 4, "depth in layers", "middle"))
        if self.length <= self.y_top:
            parts.append(
                f'<path class="limit" d="M{left} {self.y(self.length)}H{right}" '
                f'stroke="{_INK}" stroke-dasharray="2 3"/>'
            )
            parts.append(_text(left + 6, self.y(self.length) - 5, f"input {self.length:,}{unit}"))
        else:
            parts.append(_text(left + 6, self.top + 14, f"input {self.length:,}{unit}, above the chart"))
        return parts


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{_INK}">{text}</text>'


def _round_step(rough: float) -> int:
    power = 10 ** max(0, floor(log10(rough)))
    return int(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough))
