"""Constants whose values are computed only if a shape or a position turns out to need them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rfgraph import limits
from rfgraph.errors import MALFORMED, RFGraphError
from rfgraph.graph.repeating import Array as Array
from rfgraph.graph.repeating import Repeating, require_room
from rfgraph.graph.repeating import UnavailableError as UnavailableError

HEAD = 64
_CONDENSED_SHARE = 16
_TINY = 64
_SMALL = 1 << 14  # up to this many elements, a constant is computed faster with all its copies


class Budget:
    """Counts the elements computed so far."""

    spent = 0


class Constant:
    """`compute` makes it from the operands' arrays. `sparingly` does the same from and to their repeating form."""

    __slots__ = ("_compute", "_operands", "_result", "_sparingly", "budget", "size")

    def __init__(
        self,
        compute: Callable[..., Any],
        size: int,
        budget: Budget,
        operands: tuple[Constant, ...] = (),
        sparingly: Callable[..., Repeating] | None = None,
    ) -> None:
        self._compute, self._sparingly, self._operands = compute, sparingly, operands
        self.size, self.budget = size, budget
        self._result: Array | Repeating | UnavailableError | None = None

    def get(self) -> Array:
        require_room(self.size)
        result = self._result if isinstance(self._result, np.ndarray) else self._settled()
        return result.whole() if isinstance(result, Repeating) else result

    def repeating(self) -> Repeating:
        """This form can be had of constants too large for `get`, if they were made by repeating smaller ones."""
        result = self._settled()
        if isinstance(result, Repeating):
            return result
        if self.size <= _TINY:
            return Repeating.of(result)
        self._result = Repeating.of(result).condensed()
        # An exporter may have written out a mask for each layer. They count for little once their copies are gone.
        self.budget.spent -= max(0, self.size - max(self._result.held, self.size // _CONDENSED_SHARE))
        return self._result

    def __reduce__(self) -> tuple[Any, ...]:
        """The way to compute it cannot be pickled, so its values are. Layers hold masks and biases, not kernels."""
        spent = self.budget.spent
        try:
            return _restored, (type(self), self.size, self.repeating().condensed())
        except (UnavailableError, RFGraphError, *MALFORMED) as error:
            return _restored, (type(self), self.size, UnavailableError(*error.args))
        finally:
            self.budget.spent = spent  # the analysis may still need its share

    def _settled(self) -> Array | Repeating:
        waiting = [self]  # chains can be too long for recursion
        while self._result is None:
            constant = waiting[-1]
            operand = constant._next_operand()
            if operand is None:
                waiting.pop()._settle()
            else:
                waiting.append(operand)
        if isinstance(self._result, UnavailableError):
            raise UnavailableError(*self._result.args)
        return self._result

    def _next_operand(self) -> Constant | None:
        """The first that is still to be computed, unless this constant is out of reach in any case."""
        if self.size > limits.CONSTANT and self._sparingly is None:
            return None
        for operand in self._operands:
            if isinstance(operand._result, UnavailableError):
                return None
            if operand._result is None:
                return operand
        return None

    def _settle(self) -> None:
        try:
            self._result = self._without_copies() or self._written_out()
        except UnavailableError as error:
            self._result = error
        self._operands = ()

    def _without_copies(self) -> Repeating | None:
        if self._sparingly is None or not self.size or max([each.size for each in (self, *self._operands)]) <= _SMALL:
            return None
        operands = [operand.repeating() for operand in self._operands]
        try:
            result = self._sparingly(*operands)
        except UnavailableError:  # too irregular for this form
            return None
        self._spend(result.held)
        return result

    def _written_out(self) -> Array:
        require_room(self.size)
        operands = [operand.get() for operand in self._operands]
        self._spend(self.size)
        return np.asarray(self._compute(*operands))

    def _spend(self, elements: int) -> None:
        self.budget.spent += elements
        limits.require(self.budget.spent, limits.ALL_CONSTANTS, "the size of the constants that decide shapes")


class Stored(Constant):
    """A tensor in the model's file. Given a count, `compute` reads only so many of its first elements."""

    __slots__ = ()

    def head(self) -> Array:
        """Enough to tell weights from a mask, without reading them."""
        return np.asarray(self._compute(min(self.size, HEAD)))


def _restored(kind: type[Constant], size: int, result: Repeating | UnavailableError) -> Constant:
    constant = kind(partial(_first_cells, result), size, Budget())
    constant._result = result
    return constant


def _first_cells(result: Repeating | UnavailableError, count: int) -> Array:
    if isinstance(result, UnavailableError):
        raise UnavailableError(*result.args)
    return np.asarray(result.whole().flat[:count])
