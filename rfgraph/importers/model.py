"""What every importer provides."""

from collections.abc import Sequence
from typing import Protocol

from rfgraph.errors import LeftOutError
from rfgraph.graph.value import Value
from rfgraph.ops.builder import Builder

Declared = tuple[int | str, ...] | None  # a free dimension is its name, or ""; None if even the rank is not given


class Usual(str):
    """The name of a free dimension, with the length that the model was made for."""

    length: int

    @classmethod
    def of(cls, name: str, length: int) -> "Usual":
        usual = cls(name)
        usual.length = length
        return usual


class Suggested(tuple[int | str, ...]):
    """The likely shape, channels first, of an input that is read from a data set. The data may have any rank."""

    def with_rank(self, rank: int) -> "Suggested":
        """Spatial axes come and go at the front: 1x3x32x32 becomes 1x3x?x32x32, a clip of frames of that size."""
        lengths = ("",) * rank + self[2:]
        return type(self)((*self[:2], *lengths[len(lengths) - rank + 2 :]))


class FirstOfSeveral(Suggested):
    """One of the sizes that the data is given in turn, so it counts as assumed."""


class Model(Protocol):
    """A parsed file, which can be turned into a graph at any input size.

    One that pickles, and without its weights, says so with `is_portable = True`. Any other is left out of a pickle.
    """

    inputs: dict[str, Declared]
    fixes_size: bool  # it runs only at the lengths that it declares; otherwise they are a default
    takes_tokens: bool  # its first input holds whole numbers, so it is a short text and no waveform

    def build(self, builder: Builder) -> Sequence[Value]:
        """Add every layer, and return the outputs."""


class LeftOut:
    """Stands in a pickle for a model that could not go into it."""

    fixes_size = takes_tokens = False
    is_portable = True

    def __init__(self, inputs: dict[str, Declared], what: str) -> None:
        self.inputs, self._what = inputs, what

    def build(self, builder: Builder) -> Sequence[Value]:
        raise LeftOutError(
            f"this was unpickled without {self._what}, which other sizes, edits and verdicts need; load the model again"
        )
