"""The exceptions that a user's input can cause."""

from collections.abc import Iterable

ARGUMENT = r"`([a-z_]+)=([^`]*)`"  # finds what `argument` writes

# What indexing and arithmetic raise when a file gives a layer the wrong number or kind of operands or attributes.
MALFORMED = (IndexError, KeyError, ValueError, TypeError, ZeroDivisionError, OverflowError)


class RFGraphError(Exception):
    """A fault in the user's input. The message names the cause and the place."""


class LimitError(RFGraphError):
    """The input is past one of the limits in `rfgraph.limits`."""


class LeftOutError(RFGraphError):
    """The model is needed again, but the graph came from a pickle that could not hold it."""


class MisfitError(RFGraphError):
    """A layer cannot take tensors of these shapes; another input size might suit it."""

    def __init__(self, message: str, channels: int | None = None, rank: int | None = None) -> None:
        super().__init__(message)
        self.shapes: list[tuple[int, ...]] = []  # of the layer's operands that depend on an input
        self.channels = channels  # the length that the layer wanted, where it has one
        self.rank = rank  # and the number of dimensions


class TooSmallError(MisfitError):
    """A window does not fit in its input."""


def argument(name: str, value: object = None) -> str:
    """An argument named in a message, as Python spells it: `size=`, or with a plain value `time_axis=2`.

    The command finds these and shows its own options in their place, so one message serves both.
    """
    return f"`{name}={'' if value is None else repr(value)}`"


def no_such(what: str, name: str, choices: Iterable[str]) -> RFGraphError:
    """The error for a mistyped name, with the nearest real ones."""
    import difflib

    name = str(name)  # a caller may have passed a number
    by_lower_case = {choice.lower(): choice for choice in choices}
    containing = sorted((choice for choice in by_lower_case if name.lower() in choice), key=len)
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=3, cutoff=0.5)
    hints = list(dict.fromkeys(containing[:2] + close))[:3] or list(by_lower_case)[:3]
    advice = f"; did you mean {', '.join(by_lower_case[hint] for hint in hints)}?" if hints else ""
    return RFGraphError(f"no {what} named '{name}'{advice}")
