"""What the readable forms of all answers share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from rfgraph.graph.text import printable
from rfgraph.render.grid import GUTTER, grid, widths_of, wrapped
from rfgraph.report.answer import Answer, describe


class Table(NamedTuple):
    """Columns by title, laid out once the width is known."""

    columns: dict[str, list[str]]
    left: Sequence[str]

    def lines(self, width: int | None) -> list[str]:
        """Where it is too wide, a long name in the first column gets a line to itself."""
        widths, first = widths_of(self.columns), next(iter(self.columns))
        excess = 0 if width is None else sum(widths.values()) + GUTTER * len(widths) - width
        widths[first] = max(widths[first] - max(excess, 0), len(first))
        return [" " * GUTTER + line for line in grid(self.columns, self.left, widths)]


Lines = Iterator[str | Table]
SomeAnswer = TypeVar("SomeAnswer", bound=Answer)
Describer = Callable[[SomeAnswer, float | None], Lines]  # the number is the rate, in input positions a second

_MOST_LISTED = 40


def describes(kind: type[SomeAnswer]) -> Callable[[Describer[SomeAnswer]], Describer[SomeAnswer]]:
    """Register the lines that an answer of this kind prints as."""

    def register(describer: Describer[SomeAnswer]) -> Describer[SomeAnswer]:
        describe.register(kind, partial(_text, describer))
        return describer

    return register


def _text(
    describer: Describer[SomeAnswer], answer: SomeAnswer, rate: float | None = None, width: int | None = None
) -> str:
    lines: list[str] = []
    for item in describer(answer, rate):
        if isinstance(item, Table):
            lines.extend(map(printable, item.lines(width)))
        else:
            lines.append(wrapped(printable(item), width))
    return "\n".join(lines)


def indented(columns: dict[str, list[str]], left: Sequence[str] = ("",)) -> list[Table]:
    """For a describer to yield from. Empty columns are left out."""
    return [Table({title: cells for title, cells in columns.items() if any(cells)}, left)]


def listed(items: Sequence[object]) -> Lines:
    yield from (f"- {item}" for item in items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        yield f"... and {len(items) - _MOST_LISTED} more; the JSON form lists them all."
