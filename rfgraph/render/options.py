"""How to show a report."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import NamedTuple


class Options(NamedTuple):
    all: bool = False  # every tensor, where the default is the layers that matter
    width: int | None = None  # of the terminal; None never shortens a name to fit
    rate: float | None = None  # the first input's positions a second, to add times along its time axis
    image: str | PathLike[str] | None = None  # to show under the field in the page
    colour: bool = False
    spell: Callable[[str], str] = str  # applied to messages; the command puts its options for Python's arguments
    depth: int | str | None = None  # of the modules to show, or "all"; None folds a table only as far as it must
    unfold: Sequence[str] = ()  # folded rows, modules or patterns to show in full
