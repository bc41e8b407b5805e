"""Results to standard output, all else to standard error."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TextIO

from rfgraph.cli.spelling import with_options
from rfgraph.errors import RFGraphError
from rfgraph.graph.text import printable


def complain(level: str, message: str) -> None:
    if not _is_open(sys.stderr):  # `print` would fall back on standard output, and spoil the result
        return
    try:
        print(f"rfgraph: {level}: {printable(with_options(message))}", file=sys.stderr, flush=True)
    except OSError:
        _silence(sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        complain("warning", message)


def _is_open(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed


def _is_terminal() -> bool:
    return _is_open(sys.stdout) and sys.stdout.isatty()


def _silence(stream: TextIO) -> None:
    """Without this, Python would fail again as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def terminal_width() -> int | None:
    """None in a pipe, where whole names are worth more than short lines."""
    is_set = os.environ.get("COLUMNS", "").isdecimal()
    return shutil.get_terminal_size().columns if is_set or _is_terminal() else None


def wants_colour() -> bool:
    capable = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    return _is_terminal() and capable and not os.environ.get("NO_COLOR")


def show(text: str) -> None:
    if not _is_open(sys.stdout):
        raise RFGraphError("cannot write the result: standard output is closed; name a file with -o")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        _silence(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            raise RFGraphError(f"cannot write the result: {error.strerror}") from None
