"""Columns of text for a terminal."""

import textwrap
from collections.abc import Collection, Mapping, Sequence

GUTTER = 2


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return max(int(wcswidth(text)), 0)


def widths_of(columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    return {title: max(map(width_of, [title, *cells])) for title, cells in columns.items()}


def grid(
    columns: Mapping[str, Sequence[str]], left: Collection[str], widths: Mapping[str, int] | None = None
) -> list[str]:
    """A title line and a line for each row. A first cell too wide for its column gets a line to itself."""
    widths = widths or widths_of(columns)
    sides = [(widths[title], title in left) for title in columns]
    lines = []
    for cells in [tuple(columns), *zip(*columns.values())]:
        if width_of(cells[0]) > sides[0][0]:
            lines.append(cells[0])
            cells = ("", *cells[1:])
        padded = [
            cell + " " * (width - width_of(cell)) if is_left else " " * (width - width_of(cell)) + cell
            for cell, (width, is_left) in zip(cells, sides)
        ]
        lines.append((" " * GUTTER).join(padded).rstrip())
    return lines


def wrapped(text: str, width: int | None) -> str:
    if width is None or len(text) <= width:
        return text
    indent = " " * (len(text) - len(text.lstrip()) + 2)
    return textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
