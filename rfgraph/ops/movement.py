"""Shuffles, crops and other rearrangements by a fixed rule. The simplest ones are methods of `Value`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from rfgraph.errors import MisfitError
from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Output, Result, concatenate
from rfgraph.graph.steps import Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value, derive
from rfgraph.ops.resizing import resampled
from rfgraph.ops.windows import require_rank, spatial_axes


def rearranged(output: Output, move: Callable[[Value], Value]) -> Output:
    """A union of parts, with the same steps applied to each."""
    assert output.shape is not None and output.concat is None
    parts = [move(part) for part in output.parts]
    constants = [move(constant.broadcast(output.shape)) for constant in output.constants]
    return replace(output, shape=move(Value(output.shape)).shape, parts=parts, constants=constants)


def flatten(x: Value, start: int, stop: int) -> Value:
    """The dimensions from `start` up to `stop` become one."""
    return x.reshape((*x.shape[:start], prod(x.shape[start:stop]), *x.shape[stop:]))


def reshape(x: Value, lengths: Sequence[int], start: int = 0, stop: int | None = None) -> Value:
    """The dimensions from `start` up to `stop` get these lengths. A 0 keeps the length at its place."""
    lengths = [length or x.shape[x.dim(dim)] for dim, length in enumerate(lengths, start)]
    return x.reshape([*x.shape[:start], *lengths, *(() if stop is None else x.shape[stop:])])


def squeeze(x: Value, axes: Sequence[int] = ()) -> Value:
    """Without `axes`, every dimension of length 1 goes."""
    return x.squeeze(axes or [dim for dim, length in enumerate(x.shape) if length == 1])


def transpose(x: Value, order: Sequence[int]) -> Value:
    require_rank(x, len(order))
    return x.transpose(order)


def flip(x: Value, axes: Iterable[int]) -> Value:
    for axis in map(x.dim, axes):
        x = x.slice(axis, range(x.shape[axis])[::-1])
    return x


def reverse_sequence(x: Value, lengths: Value, axis: int) -> Result:
    """Mirrors the first cells along an axis, as many in each entry of the batch as `lengths` says."""
    if lengths.constant is not None and set(lengths.array().ravel().tolist()) == {x.shape[axis]}:
        return flip(x, [axis])
    status = Status.DYNAMIC if lengths.constant is None else Status.BOUND
    return Output(x.shape, [x.doubted([axis], status).spread([axis]), lengths.everywhere(x.shape)])


def tile(x: Value, repeats: Sequence[int]) -> Value:
    require_rank(x, len(repeats))
    for axis, count in enumerate(repeats):
        x = x.tile(axis, count)
    return x


def repeat_each(x: Value, axis: int, counts: Sequence[int]) -> Value:
    """As NumPy's `repeat`: one count for all cells, or one for each."""
    axis = x.dim(axis)
    if len(counts) > 1:
        return x.take(axis, np.repeat(np.arange(x.shape[axis]), counts))
    return x.unsqueeze([axis + 1]).tile(axis + 1, counts[0]).join(axis, 2)


def stack(pieces: Sequence[Value], axis: int) -> Result:
    return concatenate([piece.unsqueeze([axis]) for piece in pieces], axis)


def chunks(x: Value, axis: int, count: int) -> list[Value]:
    """Equal pieces, except that the last may be shorter."""
    axis = x.dim(axis)
    longest = -(-x.shape[axis] // count)
    return x.pieces(axis, [longest] * (count - 1) + [x.shape[axis] - longest * (count - 1)])


def pad(
    x: Value, axes: Iterable[int], amounts: Iterable[tuple[int, int]], mode: str = "constant", fill: Value | float = 0
) -> Value:
    """`amounts` holds a (before, after) for each axis; negative ones crop. The modes are NumPy's."""
    for axis, (before, after) in zip(axes, amounts, strict=True):
        padded = x.pad(x.dim(axis), before, after, mode)
        if x.key is None and padded.constant is None:
            padded.constant = derive(partial(_padded, x.dim(axis), before, after, mode, fill), padded.shape, [x])
        x = padded
    return x


def _padded(axis: int, before: int, after: int, mode: Any, fill: Value | float, array: Array) -> Array:
    widths = [(max(before, 0), max(after, 0)) if dim == axis else (0, 0) for dim in range(array.ndim)]
    kept = array.take(range(max(-before, 0), array.shape[axis] - max(-after, 0)), axis)
    if mode != "constant":
        return np.pad(kept, widths, mode)
    return np.pad(kept, widths, constant_values=fill.array().item() if isinstance(fill, Value) else fill)


def crop(x: Value, axes: Iterable[int], offsets: Iterable[int], sizes: Iterable[int]) -> Value:
    for axis, offset, size in zip(map(x.dim, axes), offsets, sizes, strict=True):
        if not 0 <= offset <= x.shape[axis] - size:
            raise MisfitError(f"it crops {size} cells from axis {axis} of {dims(x.shape)} at offset {offset}")
        x = x.slice(axis, range(offset, offset + size))
    return x


def centre(x: Value, axes: Iterable[int], sizes: Iterable[int]) -> Value:
    """Crop or pad about the centre. An odd cell is lost or gained at the end."""
    for axis, size in zip(map(x.dim, axes), sizes, strict=True):
        change = size - x.shape[axis]
        before = int(change / 2)
        x = x.pad(axis, before, change - before)
    return x


def shuffle_channels(x: Value, groups: int, channel_axis: int = 1) -> Value:
    axis = x.dim(channel_axis)
    return x.split(axis, (groups, x.shape[axis] // groups)).moved(axis, axis + 1).join(axis, 2)


def depth_to_space(x: Value, block: Sequence[int], channel_axis: int = 1, *, blocks_first: bool = False) -> Output:
    """Pixel shuffle, with a factor for each spatial axis.

    The channels are read as [channel, *block], as in PyTorch; with `blocks_first` as [*block, channel], as in
    TensorFlow.
    """
    axes, rank = _block_axes(x, block, channel_axis), len(block)
    x = x.moved(channel_axis, -1) if channel_axis != -1 else x
    first, channels = x.rank - 1 - rank, x.shape[-1] // prod(block)
    if blocks_first:
        x = x.split(x.rank - 1, (*block, channels))
    else:
        x = x.split(x.rank - 1, (channels, *block)).moved(first + rank, -1)
    # Now [..., *lengths, *block, channel]: put each factor after its axis, and join the two.
    pairs = [dim for axis in range(first, first + rank) for dim in (axis, axis + rank)]
    x = x.transpose([*range(first), *pairs, -1])
    for axis in range(first, first + rank):
        x = x.join(axis, 2)
    return resampled(x.moved(-1, channel_axis), axes)


def space_to_depth(x: Value, block: Sequence[int], channel_axis: int = 1, *, blocks_first: bool = False) -> Output:
    """The reverse of `depth_to_space`."""
    axes, rank = _block_axes(x, block, channel_axis), len(block)
    x = x.moved(channel_axis, -1) if channel_axis != -1 else x
    first = x.rank - 1 - rank
    for axis, factor in reversed(list(enumerate(block, first))):
        x = x.split(axis, (x.shape[axis] // factor, factor))
    lengths, factors = range(first, x.rank - 1, 2), range(first + 1, x.rank - 1, 2)
    depth = [*factors, -1] if blocks_first else [-1, *factors]
    x = x.transpose([*range(first), *lengths, *depth]).join(first + rank, rank + 1)
    return resampled(x.moved(-1, channel_axis), axes)


def darknet_reorg(x: Value, stride: int) -> Output:
    """It has the shape of `space_to_depth`, but reads the buffer as a map `stride` times larger."""
    batch, channels, height, width = x.shape
    blocks = x.reshape((batch, -1, height, stride, width, stride)).transpose((0, 3, 5, 1, 2, 4))
    return resampled(blocks.reshape((batch, channels * stride**2, height // stride, width // stride)))


def _block_axes(x: Value, block: Sequence[int], channel_axis: int) -> range:
    axes = spatial_axes(x, channel_axis)
    require_rank(x, x.rank + len(block) - len(axes))
    return axes
