"""A digit is a factor of a tensor's dimension, as the tens are of a number."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from math import gcd, lcm
from typing import NamedTuple

from rfgraph.engine.runs import Pieces


class Kind(IntEnum):
    """What a digit stands for. When two are fused, the higher kind stays."""

    PLAIN = 0  # channels that came along different branches
    PART = 1  # the place within a block of fixed size
    REAL = 2  # the axis with its real borders
    LOOSE = 3  # the whole axis, in no regular order
    OPEN = 4  # the whole axis, continued for ever


_LOOSE = Kind.LOOSE  # looking up an enum's member is slow


class Digit(NamedTuple):
    """Its value is `index // inner % size`. In a flattened 4x6 map, the rows' has inner 6 and size 4."""

    dim: int
    inner: int
    size: int
    kind: Kind
    pieces: Pieces = ()  # which row of the table each value has, if not one of its own

    @property
    def top(self) -> int:
        """The number of indices after which its values start again."""
        return self.inner * self.size

    @property
    def is_whole(self) -> bool:
        """Whether it stands for the whole input axis, with borders ignored."""
        return self.kind >= _LOOSE

    def moved(self, dim: int, inner: int) -> Digit:
        return Digit(dim, inner, self.size, self.kind, self.pieces)

    def overlaps(self, inner: int, top: int) -> bool:
        """Whether it lies neither cleanly below nor cleanly above a digit with these bounds."""
        return bool(inner % self.top and self.inner % top)

    def straddles(self, edge: int) -> bool:
        """Whether it has a share on both sides, if its dimension is split at this stride."""
        return bool(self.inner % edge and edge % self.top)

    def splits_at(self, edge: int) -> bool:
        """Whether those shares are digits again: 12 values split at 4, but not at 5."""
        return edge % self.inner == 0 and self.top % edge == 0


def digit_order(digit: Digit) -> tuple[int, int, int]:
    """By dimension, and within one the outermost first."""
    return digit.dim, -digit.inner, -digit.size


def covering_range(digits: Iterable[Digit], inner: int, top: int) -> tuple[int, int]:
    """Widen a range of indices until each digit lies wholly inside it or cleanly outside."""
    digits = list(digits)
    while True:
        before = inner, top
        for digit in digits:
            if digit.overlaps(inner, top):
                inner, top = gcd(inner, digit.inner), lcm(top, digit.top)
        if (inner, top) == before:
            return inner, top
