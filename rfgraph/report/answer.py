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

    def __reduce__(self) -> tuple[Any, ...]:
        """The pickle names what prints the answer, so that another process imports that too."""
        describer = describe.dispatch(type(self))
        return _blank, (type(self), None if describer is describe.dispatch(Answer) else describer), self.__getstate__()


def _blank(kind: type[Answer], describer: object) -> Answer:
    return object.__new__(kind)


@singledispatch
def describe(answer: Answer, rate: float | None = None, width: int | None = None) -> str:
    """The readable form, which `rfgraph.render` registers for each kind of answer."""
    return repr(answer.to_dict())
