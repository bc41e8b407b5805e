"""What all answers share."""

from dataclasses import asdict
from typing import Any


class Answer:
    """A result that converts to plain data and prints as the command would show it."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = asdict(self)  # type: ignore[call-overload]
        return data

    def __str__(self) -> str:
        from rfgraph.render.answers import describe

        return describe(self)
