"""Windows and blocks that are stated for every dimension, or that move cells into the batch."""

from collections.abc import Sequence
from math import prod

from rfgraph.errors import MisfitError
from rfgraph.graph.outputs import Output
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.ops import windows
from rfgraph.ops.movement import pad
from rfgraph.ops.windows import Kernel

Pairs = Sequence[tuple[int, int]]


def space_to_batch(x: Value, block: Sequence[int], pads: Pairs) -> Value:
    """Each phase of the axes after the first becomes an entry of the batch.

    With a block of 2, [1, 8, C] becomes [2, 4, C]: the even cells, then the odd ones. A plain convolution between
    this and `batch_to_space` is a dilated one.
    """
    axes = _block_axes(x, block)
    x = pad(x, axes, pads)
    for axis, factor in reversed(list(zip(axes, block))):
        x = x.split(axis, (x.shape[axis] // factor, factor))
    rest = 1 + 2 * len(block)
    return x.transpose([*range(2, rest, 2), 0, *range(1, rest, 2), *range(rest, x.rank)]).join(0, len(block) + 1)


def batch_to_space(x: Value, block: Sequence[int], crops: Pairs) -> Value:
    """The reverse of `space_to_batch`."""
    axes, count = _block_axes(x, block), len(block)
    x = x.split(0, (*block, x.shape[0] // prod(block)))
    pairs = [dim for axis in axes for dim in (count + axis, axis - 1)]
    x = x.transpose([count, *pairs, *range(2 * count + 1, x.rank)])
    for axis in axes:
        x = x.join(axis, 2)
    return pad(x, axes, [(-before, -after) for before, after in crops])


def _block_axes(x: Value, block: Sequence[int]) -> range:
    if not 0 < len(block) < x.rank or min(block) < 1:
        raise MisfitError(f"its block of {dims(block)} does not suit a tensor of shape {dims(x.shape)}")
    return range(1, len(block) + 1)


def spaced(x: Value, spacings: Sequence[int]) -> Value:
    """Cell i of each dimension goes to i * spacing, and the cells between read nothing."""
    windows.require_rank(x, len(spacings))
    for axis, spacing in enumerate(spacings):
        if spacing != 1:
            geometry = Kernel(1, spacing).over([x.shape[axis]])
            x = windows.scatter(x, geometry, windows.transposed_lengths([x.shape[axis]], geometry), first=axis).parts[0]
    return x


def pool_each_dim(
    x: Value, size: Sequence[int], stride: Sequence[int], dilation: Sequence[int], pads: Pairs = ()
) -> Output:
    """A pool that is stated for the batch and the channels too. The dimensions that it leaves alone are not spatial."""
    windows.require_rank(x, len(size))
    pads = pads or [(0, 0)] * x.rank
    moving = [dim for dim in range(x.rank) if (size[dim], stride[dim], pads[dim]) != (1, 1, (0, 0))]
    if not moving:
        return Output(x.shape, [x])
    span = slice(moving[0], moving[-1] + 1)
    geometry = Kernel(size[span], stride[span], pads[span], dilation[span]).over(x.shape[span])
    return windows.slide(x, geometry, "Pool", first=span.start)
