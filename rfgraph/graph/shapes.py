"""Shapes as people type them."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rfgraph.errors import RFGraphError

ShapeLike = Sequence[int] | str | int
InputShapes = ShapeLike | Mapping[str, ShapeLike] | Any  # a live module takes example tensors, and other arguments


def is_one_number(given: object) -> bool:
    """Python's integers, and those of NumPy and the like, whose arrays of any rank also have `__index__`."""
    return hasattr(given, "__index__") and not getattr(given, "ndim", 0)


def as_shape(given: ShapeLike) -> tuple[int, ...]:
    """From numbers, or from 1x3x224x224, 1,3,224,224 or [1, 3, 224, 224]."""
    try:
        if isinstance(given, str):
            parts = re.split(r"\s*[xX\u00d7*,\uff0c]\s*|\s+", given.strip().strip("[](), "))
            shape = tuple(int(part) for part in parts)
        else:
            shape = tuple(map(operator.index, [given] if is_one_number(given) else given))  # type: ignore[arg-type]
    except (ValueError, TypeError):
        raise RFGraphError(f"'{given}' is not a shape; write whole numbers, as in 1x3x224x224") from None
    if min(shape, default=1) < 1:
        raise RFGraphError(f"every length in the shape '{given}' must be at least 1")
    return shape


def for_each_axis(lengths: tuple[int, ...], axes: int, complaint: str) -> tuple[int, ...]:
    """One length stands for every axis."""
    if len(lengths) not in (1, axes):
        raise RFGraphError(complaint)
    return lengths * axes if len(lengths) == 1 else lengths


def round_up(length: int, multiple: int) -> int:
    return length + -length % multiple
