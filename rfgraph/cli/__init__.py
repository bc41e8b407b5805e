"""The rfgraph command."""

import gc
import io
import os
import sys

from rfgraph.cli.arguments import parse
from rfgraph.cli.console import complain
from rfgraph.cli.job import Job
from rfgraph.errors import RFGraphError


def main(argv: list[str] | None = None) -> int:
    """Exit status 0: a result. 1: `check` or `verify` did not pass. 2: bad input."""
    try:
        command, arguments = parse(sys.argv[1:] if argv is None else argv)
        return command.handler(Job(arguments, command.formats))
    except RFGraphError as error:
        complain("error", str(error))
    except MemoryError:
        complain("error", "out of memory; try a smaller --size")
    return 2


def run() -> None:
    """The entry point of a process of its own, which may be set up for a short life."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads is slow, and nothing here uses them
    gc.set_threshold(1_000_000)  # nearly all that is made stays in use, so collecting finds little
    _fill_closed_descriptors()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = main()
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # spares the collections at exit
    sys.exit(status)


def _fill_closed_descriptors() -> None:
    """With standard output closed, the next file to be opened would take its number, and so be /dev/stdout."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
