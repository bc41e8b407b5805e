"""What the readable forms of all answers share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from rfgraph.graph.text import printable
from rfgraph.render.grid import grid, wrapped
from rfgraph.report.answer import Answer, describe

Lines = Iterator[str]
SomeAnswer = TypeVar("SomeAnswer", bound=Answer)
Describer = Callable[[SomeAnswer, float | None], Lines]  # the number is the rate, in input positions a second

_MOST_LISTED = 40


def describes(kind: type[SomeAnswer]) -> Callable[[Describer[SomeAnswer]], Describer[SomeAnswer]]:
    """Register the lines that an answer of this kind prints as. Indented lines are a table, and are not wrapped."""

    def register(describer: Describer[SomeAnswer]) -> Describer[SomeAnswer]:
        describe.register(kind, partial(_text, describer))
        return describer

    return register


def _text(
    describer: Describer[SomeAnswer], answer: SomeAnswer, rate: float | None = None, width: int | None = None
) -> str:
    lines = map(printable, describer(answer, rate))
    return "\n".join(line if line.startswith("  ") else wrapped(line, width) for line in lines)


def indented(columns: dict[str, list[str]], left: Sequence[str] = ("",)) -> list[str]:
    return ["  " + line for line in grid({title: cells for title, cells in columns.items() if any(cells)}, left)]


def listed(items: Sequence[object]) -> Lines:
    yield from (f"- {item}" for item in items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        yield f"... and {len(items) - _MOST_LISTED} more; the JSON form lists them all."
