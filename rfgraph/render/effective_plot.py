"""A plot of the weight that a unit gives to each position of its field."""

from __future__ import annotations

from html import escape

import numpy as np

from rfgraph.engine.results import Weights
from rfgraph.graph.text import axis_names, printable
from rfgraph.render.effective_text import percent
from rfgraph.report.effective import Effective, central_range

_BARS, _BAND, _INK, _FAINT = "#0b6bcb", "#fdebd3", "#4b5563", "#9ca3af"
_WIDTH, _MARGIN, _TITLE_HEIGHT = 720, 24, 36
_PANEL_HEIGHT, _PLOT_HEIGHT = 220, 160
_PLOT_WIDTH = _WIDTH - 2 * _MARGIN
_GAP_FROM = 6  # bars at least this wide stand apart


def plot(field: Effective) -> str:
    """As SVG. Axes with the same weights share a panel."""
    panels: list[tuple[list[str], Weights]] = []
    for name, weights in zip(axis_names(len(field.weights)), field.weights):
        if weights is not None:
            if not (panels and np.array_equal(panels[-1][1], weights)):
                panels.append(([], weights))
            panels[-1][0].append(f"{name}s")
    drawn = [_panel(" and ".join(names), weights, field.share) for names, weights in panels]
    return figure(f"Effective field of {field.label}", drawn)


def figure(heading: str, panels: list[list[str]]) -> str:
    """Panels one below another."""
    title = escape(printable(heading))
    parts = [f'<text x="{_MARGIN}" y="24" font-size="15" fill="#111827">{title}</text>']
    for place, drawn in enumerate(panels):
        parts.append(f'<g transform="translate({_MARGIN} {_TITLE_HEIGHT + place * _PANEL_HEIGHT + 26})">')
        parts += [*drawn, "</g>"]
    height = _TITLE_HEIGHT + len(panels) * _PANEL_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" height="{height}" '
        f'role="img" aria-label="{title}" font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _panel(name: str, weights: Weights, share: float) -> list[str]:
    span, read = len(weights), int(np.count_nonzero(weights))
    first, last = map(int, central_range(weights, share))
    heading = f"{name.capitalize()}: {percent(share)} of the weight lies within {last - first + 1:,} of {span:,}"
    if read < span:
        heading += f"; {read:,} are read"
    return bar_panel(heading, weights, share, 0, "input position, from the first that the unit reads")


def bar_panel(heading: str, weights: Weights, share: float, start: int, caption: str) -> list[str]:
    """The middle part that holds `share` is shaded. `start` is the number shown for the first position."""
    span, scale = len(weights), _PLOT_WIDTH / len(weights)
    first, last = map(int, central_range(weights, share))
    band = f'x="{first * scale:.1f}" width="{max((last - first + 1) * scale, 1):.1f}" height="{_PLOT_HEIGHT}"'
    parts = [
        f'<text y="-10">{heading}</text>',
        f'<text x="{_PLOT_WIDTH}" y="-10" text-anchor="end">peak {100 * weights.max():.3g}%</text>',
        f'<rect {band} fill="{_BAND}"/>',
        f'<path d="{_bars(weights)}" fill="{_BARS}"/>',
        f'<path d="M0 {_PLOT_HEIGHT}H{_PLOT_WIDTH}" stroke="{_FAINT}"/>',
    ]
    for position in sorted({round(quarter * (span - 1) / 4) for quarter in range(5)}):
        x = (position + 0.5) * scale
        parts.append(f'<text x="{x:.1f}" y="{_PLOT_HEIGHT + 15}" text-anchor="middle">{start + position:,}</text>')
    middle = f'x="{_PLOT_WIDTH // 2}" y="{_PLOT_HEIGHT + 30}" text-anchor="middle"'
    return [*parts, f"<text {middle}>{caption}</text>"]


def _bars(weights: Weights) -> str:
    """A bar for each position; in a field wider than the plot, for the heaviest of each stretch."""
    count = min(len(weights), _PLOT_WIDTH)
    heights = np.maximum.reduceat(weights, np.arange(count) * len(weights) // count) / weights.max() * _PLOT_HEIGHT
    pitch = _PLOT_WIDTH / count
    gap = 1 if pitch >= _GAP_FROM else 0
    return "".join(
        f"M{place * pitch + gap / 2:.2f} {_PLOT_HEIGHT}v-{height:.1f}h{pitch - gap:.2f}V{_PLOT_HEIGHT}z"
        for place, height in enumerate(np.maximum(heights, 0.5).tolist())  # so that only a hole has no bar
        if heights[place]
    )
