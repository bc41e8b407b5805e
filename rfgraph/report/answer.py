"""What all answers share."""

from dataclasses import asdict
from functools import singledispatch
from typing import Any


class Answer:
    """A result that converts to plain data and prints as the command would show it."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = asdict(self)  # type: ignore[call-overload]
        return data

    def __str__(self) -> str:
        return describe(self)


@singledispatch
def describe(answer: Answer, rate: float | None = None, width: int | None = None) -> str:
    """The readable form, which `rfgraph.render` registers for each kind of answer."""
    return repr(answer.to_dict())
