"""Convolutions and pools, and the operators that undo them. `channel_axis` is 1 for NCHW and -1 for NHWC."""

from collections.abc import Sequence
from math import prod

import numpy as np

from rfgraph import limits
from rfgraph.errors import MisfitError, RFGraphError, TooSmallError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output, data_driven
from rfgraph.graph.steps import NO_CELL, Fold, Frames, Shape, Status, Take, Window
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.ops import window_edits, windows
from rfgraph.ops.kernel_masks import KernelMask
from rfgraph.ops.movement import rearranged
from rfgraph.ops.products import dense
from rfgraph.ops.windows import Kernel, Padding, spatial_axes


def convolve(
    x: Value, kernel: Kernel, channels: int, groups: int = 1, channel_axis: int = 1, *, mask: KernelMask | None = None
) -> Output:
    """`channels` is the number that it gives. `mask` comes from `kernel_mask`."""
    kernel.axes(x, channel_axis)
    mixed = windows.mix_channels(x, x.dim(channel_axis), channels, groups)
    return _slide(mixed, kernel, "Conv", channel_axis, mask)


def deformed(operands: Sequence[Value | None], shape: Shape | None) -> Output:
    """A convolution whose taps the data moves."""
    output = data_driven(operands, shape)
    output.kind = "Conv"
    return output


def convolve_with_state(x: Value, state: Value | None, size: int, dilation: int = 1) -> list[Output]:
    """A causal convolution of each channel of [batch, channels, time] after `state`; and the next state."""
    windows.require_rank(x, 3)
    history, length = (size - 1) * dilation, x.shape[2]
    padded = [x.pad(2, history, 0)] + ([state.pad(2, 0, length)] if state is not None and history else [])
    parts = [pool(each, Kernel(size, dilation=dilation)).parts[0] for each in padded]
    kept = [each.slice(2, range(length, length + history)) for each in padded]
    geometry = Geometry((size,), (1,), ((history, 0),), (dilation,))
    return [Output(x.shape, parts, "Conv", geometry), Output(kept[0].shape, kept)]


def pool(x: Value, kernel: Kernel, channel_axis: int = 1) -> Output:
    """A window over each channel alone."""
    return _slide(x, kernel, "Pool", channel_axis)


def _slide(x: Value, kernel: Kernel, kind: str, channel_axis: int, mask: KernelMask | None = None) -> Output:
    axes = kernel.axes(x, channel_axis)
    x, kernel, mask = _with_edits(x, kernel, axes, mask)
    geometry = kernel.over(x.shape[axes.start : axes.stop])
    x, geometry = _masked(x, geometry, axes, mask)
    if not isinstance(kernel.padding, Padding):
        return windows.slide(x, geometry, kind, kernel.rounding, axes.start)
    output = windows.slide(x, geometry, kind, first=axes.start)
    output.rounding = "same"
    return output


def _masked(x: Value, geometry: Geometry, axes: range, mask: KernelMask | None) -> tuple[Value, Geometry]:
    if mask is None:
        return x, geometry
    return x if mask.exact else x.doubted(axes, Status.BOUND), mask.narrow(geometry)


def _with_edits(
    x: Value, kernel: Kernel, axes: range, mask: KernelMask | None
) -> tuple[Value, Kernel, KernelMask | None]:
    """The user saw the window as its mask narrows it, so that is the one that an edit changes."""
    if mask is not None and window_edits.is_edited():
        x, geometry = _masked(x, kernel.over(x.shape[axes.start : axes.stop]), axes, mask)
        kernel, mask = Kernel(*geometry, kernel.rounding), None
    return x, window_edits.edited(kernel), mask


def global_pool(x: Value, channel_axis: int = 1) -> Output:
    pooled = x.reduce(spatial_axes(x, channel_axis))
    return Output(pooled.shape, [pooled], "Pool")


def pyramid_pool(x: Value, levels: int) -> Output:
    """Level i has 2**i bins a side, and all are flattened. They grow with the map, so each counts as global."""
    if not 0 < levels <= 16:
        raise RFGraphError(f"its pyramid_height is {levels}, but should be from 1 to 16")
    if levels == 1:
        return global_pool(x)
    bins = (4**levels - 1) // 3
    return rearranged(global_pool(x), lambda pooled: dense(pooled, x.shape[1] * bins, 1))


def adaptive_pool(x: Value, sizes: Sequence[int], channel_axis: int = 1) -> Output:
    """Output i of n reads from floor(i * length / n) up to ceil((i + 1) * length / n)."""
    for axis, size in zip(spatial_axes(x, channel_axis), sizes, strict=True):
        length = x.shape[axis]
        if size == 1:
            x = x.reduce([axis])
        elif length % size == 0:
            x = x.mapped(Window(axis, length, size, length // size, length // size, 0, 1))
        else:
            limits.require(length + 2 * size, limits.TABLE, "the number of cells that it reads")
            bins = np.arange(size)
            starts, ends = bins * length // size, -(-(bins + 1) * length // size)
            cells = starts + np.arange((ends - starts).max())[:, None]
            x = x.mapped(Take(axis, length, size, np.where(cells < ends, cells, NO_CELL)))
    return Output(x.shape, [x], "Pool")


def convolve_transposed(
    x: Value,
    kernel: Kernel,
    channels: int,
    groups: int = 1,
    channel_axis: int = 1,
    *,
    extra: Sequence[int] = (),
    sizes: Sequence[int] = (),
    mask: KernelMask | None = None,
) -> Output:
    """`extra` cells are added at the end of each axis. With a `Padding` rule, the pads are those that give `sizes`."""
    axes = kernel.axes(x, channel_axis)
    if window_edits.is_edited():
        sizes = ()  # they were stated for the window as it was
    x, kernel, mask = _with_edits(x, kernel, axes, mask)
    lengths = x.shape[axes.start : axes.stop]
    geometry = kernel._replace(padding=0).over(lengths)
    unpadded = windows.transposed_lengths(lengths, geometry)
    full = [length + more for length, more in zip(unpadded, extra or [0] * len(axes), strict=True)]
    if isinstance(kernel.padding, Padding):
        sizes = sizes or [min(length * stride, most) for length, stride, most in zip(lengths, geometry.stride, full)]
        geometry = geometry._replace(pads=tuple(kernel.padding.shared(most - size) for most, size in zip(full, sizes)))
    else:
        geometry = kernel.over(lengths)
        sizes = sizes or [most - sum(pads) for most, pads in zip(full, geometry.pads, strict=True)]
    mixed = windows.mix_channels(x, x.dim(channel_axis), channels, groups)
    mixed, geometry = _masked(mixed, geometry, axes, mask)
    return windows.scatter(mixed, geometry, sizes, "Conv", axes.start)


def unpooled_sizes(x: Value, kernel: Kernel, channel_axis: int = 1) -> list[int]:
    """The lengths of the shortest map that this window pools to `x`."""
    lengths = [x.shape[axis] for axis in kernel.axes(x, channel_axis)]
    return windows.transposed_lengths(lengths, kernel.over(lengths))


def unpool(x: Value, indices: Value | None, kernel: Kernel, sizes: Sequence[int] = (), channel_axis: int = 1) -> Output:
    """Each cell goes somewhere in its window. `kernel` is that of the pool which chose the indices."""
    first = kernel.axes(x, channel_axis).start
    sizes = sizes or unpooled_sizes(x, kernel, channel_axis)
    geometry = kernel.over(sizes)
    operands = [x] if indices is None else [x, indices.broadcast(x.shape)]
    parts = [windows.scatter(operand, geometry, sizes, first=first).parts[0] for operand in operands]
    return Output(parts[0].shape, parts, "Resample", geometry)


def frames(x: Value, axis: int, size: int, hop: int, pads: tuple[int, int] = (0, 0), dilation: int = 1) -> Value:
    """Cut an axis into frames that may overlap. It becomes two dimensions: the frame, and the place within it."""
    axis = x.dim(axis)
    (extent,) = windows.extents(Geometry((size,), (hop,), (pads,), (dilation,)))
    count = windows.round_down(x.shape[axis], extent, hop, pads)
    if count < 1:
        raise TooSmallError(f"its frame of {extent} does not fit in axis {axis} of {dims(x.shape)}")
    return x.mapped(Frames(axis, x.shape[axis], count * size, size, hop, pads[0], dilation)).split(axis, (count, size))


def unfold(x: Value, kernel: Kernel) -> Output:
    """From [batch, channels, *lengths] to [batch, channels * taps, blocks]."""
    axes = kernel.axes(x, 1)
    geometry = kernel.over(x.shape[2:])
    for axis, size, hop, pads, dilation in reversed(list(zip(axes, *geometry))):
        x = frames(x, axis, size, hop, pads, dilation)
    x = x.transpose([0, 1, *range(3, x.rank, 2), *range(2, x.rank, 2)])
    x = x.join(1, len(axes) + 1).join(2, len(axes))
    return Output(x.shape, [x], "Resample")


def fold(x: Value, kernel: Kernel, sizes: Sequence[int]) -> Output:
    """The reverse of `unfold`: blocks are laid on a map of these sizes, and added where they overlap."""
    windows.require_rank(x, 3)
    geometry, rank = kernel.over(sizes), len(sizes)
    sides = zip(sizes, windows.extents(geometry), geometry.stride, geometry.pads, strict=True)
    blocks = tuple(windows.round_down(*side) for side in sides)
    if prod(blocks) != x.shape[2]:
        raise MisfitError(f"it lays out {dims(blocks)} blocks, but gets {dims(x.shape)}")
    # Overlap-add is written with a map one cell high or wide. The frames do not run along that axis.
    idle = [axis for axis in range(rank) if blocks[axis] == 1]
    if len(idle) == rank:
        idle.remove(max(idle, key=lambda axis: sizes[axis]))
    x = x.split(2, tuple(count for axis, count in enumerate(blocks) if axis not in idle))
    x = x.unsqueeze([2 + axis for axis in idle])
    x = x.split(1, (x.shape[1] // prod(geometry.kernel), *geometry.kernel))
    x = x.transpose([0, 1, *(dim for axis in range(rank) for dim in (2 + rank + axis, 2 + axis))])
    for axis, (size, taps, stride, pads, dilation) in enumerate(zip(sizes, *geometry), 2):
        x = x.join(axis, 2)
        x = x.mapped(Fold(axis, x.shape[axis], size, taps, stride, pads[0], dilation))
    return Output(x.shape, [x], "Resample", geometry)
