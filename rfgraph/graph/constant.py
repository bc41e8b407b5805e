"""Constants whose values are computed only if a shape or a position turns out to need them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfgraph import limits

Array = NDArray[Any]

_HEAD = 64
_DEEPEST = 40  # longer chains are computed at once, so that computing never recurses far


class UnavailableError(Exception):
    """A value that a rule needs is not known. The message says why; there is none if it comes from the data."""


class Budget:
    """Counts the elements computed so far."""

    spent = 0


class Constant:
    __slots__ = ("_compute", "_operands", "_result", "budget", "depth", "size")

    def __init__(self, compute: Callable[..., Any], size: int, budget: Budget, operands: tuple[Constant, ...] = ()):
        self._compute, self._operands, self.size, self.budget = compute, operands, size, budget
        self._result: Array | UnavailableError | None = None
        self.depth: int = 1 + max([operand.depth for operand in operands], default=0)
        if self.depth > _DEEPEST:
            self._settle()

    def get(self) -> Array:
        result = self._settle() if self._result is None else self._result
        if isinstance(result, UnavailableError):
            raise UnavailableError(*result.args)
        return result

    def _settle(self) -> Array | UnavailableError:
        try:
            if self.size > limits.CONSTANT:
                raise UnavailableError(f"a constant of {self.size:,} elements, past the limit of {limits.CONSTANT:,}")
            operands = [operand.get() for operand in self._operands]
            self.budget.spent += self.size
            limits.require(self.budget.spent, limits.ALL_CONSTANTS, "the size of the constants that decide shapes")
            self._result = np.asarray(self._compute(*operands))
        except UnavailableError as error:
            self._result = error
        self.depth, self._operands = 0, ()
        return self._result


class Stored(Constant):
    """A tensor in the model's file. Given a count, `compute` reads only so many of its first elements."""

    __slots__ = ()

    def head(self) -> Array:
        """Enough to tell weights from a mask, without reading them."""
        return np.asarray(self._compute(min(self.size, _HEAD)))
