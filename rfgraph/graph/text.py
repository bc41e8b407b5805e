"""Small pieces of wording, and text from a model made safe to show."""

import json
from collections.abc import Iterable, Sequence
from math import floor, log10


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Other bytes, as in a GBK comment, stay distinct."""
    return data.decode(json.detect_encoding(data), "backslashreplace")


def printable(text: str) -> str:
    """Control and direction characters as escapes, so that a name cannot act on a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def number(value: float | None) -> str:
    """Never with an exponent, which would hide digits of a position."""
    if value is None or value == int(value):
        return "-" if value is None else str(int(value))
    return f"{value:.{4 - min(0, floor(log10(abs(value))) + 1)}f}".rstrip("0").rstrip(".")


def dims(values: Iterable[float | None]) -> str:
    return "x".join(map(number, values)) or "scalar"


def per_axis(values: Sequence[float | None] | None) -> str:
    """One figure if every axis has the same."""
    if not values:
        return "-"
    return number(values[0]) if len(set(values)) == 1 else joined(map(number, values))


def joined(figures: Iterable[str]) -> str:
    """3x4; but with spaces where a word or a sign would run into the x."""
    parts = list(figures)
    return ("x" if all(part[0].isdigit() for part in parts) else " x ").join(parts)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def brief_listing(names: Sequence[str], room: int = 60) -> str:
    """With only the first name, if more would take too many characters."""
    return listing(names) if len(listing(names)) <= room else listing(names, most=1)


def duration(samples: float, rate: float) -> str:
    seconds = samples / rate
    return f"{number(seconds)} s" if abs(seconds) >= 1 else f"{seconds * 1000:.4g} ms"


def rate_text(rate: float) -> str:
    """86.13, or 22,050: a rounded frame rate times its hop has no decimals worth showing."""
    return f"{rate:,.0f}" if rate >= 1000 else number(round(rate, 2) if rate >= 1 else rate)


def axis_names(count: int) -> tuple[str, ...]:
    """What to call one position along each spatial axis."""
    usual = {1: ("position",), 2: ("row", "column"), 3: ("slice", "row", "column")}
    return usual.get(count) or tuple(f"axis-{axis} position" for axis in range(count))
