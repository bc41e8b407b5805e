"""How far two results lie apart."""

import numpy as np

from rfgraph.runtime.runner import Array


def distance(one: Array, other: Array) -> Array:
    """Cell by cell. Equal infinities are no distance apart, and a NaN is infinitely far from all."""
    if one.dtype.kind not in "fiu":
        return np.asarray(one != other, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.abs(np.subtract(one, other, dtype=np.result_type(one, np.float32)))
    return np.where(one == other, 0, np.where(np.isnan(apart), np.inf, apart))
