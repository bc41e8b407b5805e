"""The taps of a kernel that a constant mask holds at zero, whatever the weights are.

The way the kernel was computed shows them, as in `weights * mask` or `where(mask, weights, 0)`. A weight that
merely happens to be zero is no mask, so the weights are never read.
"""

from collections.abc import Sequence
from functools import reduce
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from rfgraph.graph import steps
from rfgraph.graph.constant import Array, Stored, UnavailableError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Arithmetic, Role
from rfgraph.graph.value import Value

_DEEPEST = 8  # operations between a mask and its convolution
_TINY = 16  # elements; so few are a list of sizes or positions, and cost nothing to read
_ALL_OPEN = np.array(True)


class KernelMask(NamedTuple):
    taps: tuple[range, ...]  # for each axis, evenly spaced taps that hold all the open ones
    exact: bool  # all of those are open, in every channel

    def narrow(self, geometry: Geometry) -> Geometry:
        """Taps 0 to 2 of a 5-wide kernel with pads (2, 2) are a 3-wide kernel with pads (2, 0)."""
        axes = []
        for taps, (kernel, stride, (before, after), dilation) in zip(self.taps, zip(*geometry), strict=True):
            pads = before - taps[0] * dilation, after - (kernel - 1 - taps[-1]) * dilation
            axes.append((len(taps), stride, pads, dilation * taps.step))
        return Geometry(*zip(*axes))


def kernel_mask(weights: Value, tap_axes: Sequence[int]) -> KernelMask | None:
    """None if every tap is open."""
    kernel = [weights.shape[axis] for axis in tap_axes]
    if weights.origin is None or prod(kernel) <= 1:
        return None
    try:
        is_open = _open_cells(weights, 0)
    except UnavailableError:
        return KernelMask(tuple(map(range, kernel)), exact=False)
    if is_open.all() or not is_open.any():
        return None
    is_open = is_open.reshape((1,) * (weights.rank - is_open.ndim) + is_open.shape)
    is_open = np.moveaxis(is_open, tap_axes, range(-len(kernel), 0))
    filters = np.broadcast_to(is_open, (*is_open.shape[: -len(kernel)], *kernel)).reshape(-1, *kernel)
    taps = tuple(_evenly_spaced(positions) for positions in np.nonzero(filters.any(0)))
    return KernelMask(taps, exact=bool(filters[np.ix_(range(len(filters)), *taps)].all()))


def _evenly_spaced(positions: Array) -> range:
    first, last = int(positions.min()), int(positions.max())
    return range(first, last + 1, gcd(*(positions - first).tolist()) or 1)


def _open_cells(value: Value, depth: int) -> Array:
    """False where it is zero for any weights. The array broadcasts to the value's shape."""
    origin = value.origin
    if origin is None or depth > _DEEPEST:
        return _ALL_OPEN
    if isinstance(origin, Arithmetic):
        return _through_arithmetic(origin, depth + 1)
    if origin.joined_along is not None:
        return _through_joining(origin.operands, origin.joined_along, depth + 1)
    if origin.step is None or isinstance(origin.step, steps.Reduce | steps.Prefix):
        return _ALL_OPEN
    source, step = origin.operands[0], origin.step
    is_open = _open_cells(source, depth + 1)
    if is_open.all() or isinstance(step, steps.Broadcast | steps.Uncertain):
        return _ALL_OPEN if is_open.all() else is_open
    is_open = np.broadcast_to(is_open, source.shape)
    if isinstance(step, steps.AxisMap):
        cells = step.real_taps(np.arange(step.size))
        return np.take(is_open, np.maximum(cells, 0), step.axis).any(step.axis) | _any_missing(cells, step, value)
    if isinstance(step, steps.Permute):
        kept = [dim for dim in step.sources if dim is not None]
        is_open = np.moveaxis(is_open, kept, range(len(kept)))
    return is_open.reshape(value.shape)


def _through_joining(pieces: Sequence[Value], axis: int, depth: int) -> Array:
    try:
        found = [_open_branch(piece, depth) for piece in pieces]
    except UnavailableError:  # they are weights in a side file that is missing
        return _ALL_OPEN
    if all(is_open.all() for is_open in found):
        return _ALL_OPEN
    return np.concatenate([np.broadcast_to(is_open, piece.shape) for is_open, piece in zip(found, pieces)], axis)


def _open_branch(value: Value, depth: int) -> Array:
    """Of a choice or a concatenation, where a tensor of zeros is put in on purpose."""
    return ~_ALL_OPEN if _is_zero(value) else _open_cells(value, depth)


def _any_missing(cells: Array, step: steps.AxisMap, value: Value) -> Array:
    """Padding counts as open: it need not be zero."""
    missing: Array = (cells == steps.NO_CELL).any(0)
    return missing.reshape(-1, *(1,) * (value.rank - 1 - step.axis))


def _through_arithmetic(origin: Arithmetic, depth: int) -> Array:
    operands = origin.operands
    match origin.role:
        case Role.COPY | Role.DIVIDE:
            return _open_cells(operands[0], depth)
        case Role.ADD | Role.SUBTRACT:
            return reduce(np.logical_or, [_open_cells(each, depth) for each in operands])
        case Role.MULTIPLY:
            return reduce(np.logical_and, [_open_cells(each, depth) for each in operands], _mask_among(operands))
        case Role.SELECT if not _holds_weights(operands[0]):
            branches = [_open_branch(each, depth) for each in operands[1:]]
            return np.where(operands[0].array(), branches[0], branches[1])
    return _ALL_OPEN


def _mask_among(factors: Sequence[Value]) -> Array:
    """The factor of zeros and ones. It is no larger than the weights, and of two alike is usually the second."""
    by_size = sorted(factors, key=lambda factor: (factor.size, factor is factors[0]))
    largest = by_size[-1].size
    for factor in by_size if by_size[0].size == largest else by_size[:-1]:
        try:
            if factor.size > 1 and not _holds_weights(factor) and _is_binary(factor.array()) and factor.array().any():
                return factor.array().astype(bool)
        except UnavailableError:
            if factor.rank < 2 or factor.size != factor.shape[0]:  # a gain for each filter closes no tap
                raise
    return _ALL_OPEN


def _holds_weights(value: Value, depth: int = 0) -> bool:
    """Whether it is made of a stored tensor that does not begin as a mask would."""
    if isinstance(value.constant, Stored):
        return value.size > _TINY and not _is_binary(value.constant.head())
    if value.origin is None or depth > _DEEPEST:
        return value.constant is None
    return any(_holds_weights(each, depth + 1) for each in value.origin.operands)


def _is_zero(value: Value) -> bool:
    return not _holds_weights(value) and not value.array().any()


def _is_binary(array: Array) -> bool:
    return bool(((array == 0) | (array == 1)).all())
