"""The rfgraph command."""

import gc
import io
import os
import sys

from rfgraph.cli.arguments import parse
from rfgraph.cli.console import complain
from rfgraph.errors import RFGraphError


def main(argv: list[str] | None = None) -> int:
    """Exit status 0: a result. 1: `check` or `verify` found a difference. 2: bad input."""
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        from rfgraph.cli import commands

        return commands.execute(arguments)
    except RFGraphError as error:
        complain("error", str(error))
    except MemoryError:
        complain("error", "out of memory; try a smaller --size")
    return 2


def run() -> None:
    """The entry point of a process of its own, which may be set up for a short life."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads is slow, and nothing here uses them
    gc.set_threshold(1_000_000)  # nearly all that is made stays in use, so collecting finds little
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = main()
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # spares the collections at exit
    sys.exit(status)
