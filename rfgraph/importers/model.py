"""What every importer provides."""

from collections.abc import Sequence
from typing import Protocol

from rfgraph.graph.value import Value
from rfgraph.ops.builder import Builder

Declared = tuple[int | str, ...] | None  # a free dimension is its name, or ""; None if even the rank is not given


class Model(Protocol):
    """A parsed file, which can be turned into a graph at any input size."""

    inputs: dict[str, Declared]
    fixes_size: bool  # it runs only at the lengths that it declares; otherwise they are a default
    takes_tokens: bool  # its first input holds whole numbers, so it is a short text and no waveform

    def build(self, builder: Builder) -> Sequence[Value]:
        """Add every layer, and return the outputs."""
