"""What it takes to run a whole model, whatever its format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rfgraph.errors import RFGraphError

Array = NDArray[Any]
Arrays = Mapping[str, Array]  # by the name of an input or an output


class RunError(RFGraphError):
    """The model cannot be run, at all or on these inputs. The message says why."""


class Port(NamedTuple):
    """One input of a model."""

    name: str
    shape: tuple[int | None, ...] | None  # None for a length, or a rank, that the model leaves free
    dtype: np.dtype[Any]
    choices: tuple[int, ...] = ()  # numbers that the model compares it with, such as the sample rates it takes


class Runner(Protocol):
    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[str]: ...

    @property
    def filled(self) -> Sequence[str]:
        """The weights that could not be read, and were given random values."""

    def __call__(self, feed: Arrays) -> Arrays:
        """Every output that is an array. Raises `RunError`."""


@runtime_checkable
class Differentiable(Protocol):
    """A runner that also has gradients."""

    def pullback(self, feed: Arrays, input: str, output: str) -> tuple[Array, Callable[[Array], Array]]:
        """An output's values; and from a weight for each of its cells, the input's gradient of their weighted sum."""
