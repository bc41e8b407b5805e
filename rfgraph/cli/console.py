"""Results to standard output, all else to standard error."""

import os
import shutil
import sys

from rfgraph.cli.spelling import with_options
from rfgraph.errors import RFGraphError
from rfgraph.graph.text import printable


def complain(level: str, message: str) -> None:
    print(f"rfgraph: {level}: {printable(with_options(message))}", file=sys.stderr)


def terminal_width() -> int | None:
    """None in a pipe, where whole names are worth more than short lines."""
    is_set = os.environ.get("COLUMNS", "").isdecimal()
    return shutil.get_terminal_size().columns if is_set or sys.stdout.isatty() else None


def wants_colour() -> bool:
    capable = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    return sys.stdout.isatty() and capable and not os.environ.get("NO_COLOR")


def show(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Without this, Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            raise RFGraphError(f"cannot write the result: {error.strerror}") from None
