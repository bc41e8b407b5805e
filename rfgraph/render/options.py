"""How to show a report."""

from os import PathLike
from typing import NamedTuple


class Options(NamedTuple):
    all: bool = False  # every tensor, where the default is the layers that matter
    width: int | None = None  # of the terminal; None never shortens a name to fit
    rate: float | None = None  # positions a second, to add times to 1-D figures
    image: str | PathLike[str] | None = None  # to show under the field in the page
    colour: bool = False
