"""The library's messages name Python arguments. The command shows each as its option."""

import re
from typing import Any

from rfgraph.errors import ARGUMENT

_RENAMED = {"source": "from", "target": "to"}


def with_options(message: str) -> str:
    """`size=` becomes --size, and `time_axis=2` becomes --time-axis 2."""
    return re.sub(ARGUMENT, _as_option, message)


def _as_option(match: re.Match[str]) -> str:
    from ast import literal_eval

    name, written = match.groups()
    option = "--" + _RENAMED.get(name, name).replace("_", "-")
    if written in ("", "True"):
        return option
    try:
        value = literal_eval(written)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):  # a model's own text only looks like one
        return match[0]
    if isinstance(value, dict):
        return " ".join(f"{option} {key}={_typed(each)}" for key, each in value.items())
    return f"{option} {_typed(value)}"


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def data_with_options(data: Any) -> Any:
    """The same for every message in an answer's plain data."""
    if isinstance(data, dict):
        return {data_with_options(key): data_with_options(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [data_with_options(item) for item in data]
    return with_options(data) if isinstance(data, str) else data
