"""Normalisations. A cell keeps its own path, and reads others only through the statistics."""

from collections.abc import Iterable, Sequence

from rfgraph.graph.outputs import Output, combine
from rfgraph.graph.value import Value
from rfgraph.ops import windows
from rfgraph.ops.cellwise import lined_up
from rfgraph.ops.windows import spatial_axes


def normalise(x: Value, axes: Iterable[int], affine: Sequence[Value] = ()) -> Output:
    """A layer norm or a softmax. The scales and biases in `affine` line up with the last dimensions."""
    return combine([x, x.spread(axes), *affine])


def instance_norm(x: Value, channel_axis: int = 1, affine: Sequence[Value] = ()) -> Output:
    return normalise(x, spatial_axes(x, channel_axis), _by_channel(affine, x, channel_axis))


def group_norm(x: Value, groups: int, channel_axis: int = 1, affine: Sequence[Value] = ()) -> Output:
    axis = x.dim(channel_axis)
    statistics = windows.mix_channels(x.spread(spatial_axes(x, channel_axis)), axis, x.shape[axis], groups)
    return combine([x, statistics, *_by_channel(affine, x, channel_axis)])


def batch_norm(x: Value, training: bool = False, channel_axis: int = 1, affine: Sequence[Value] = ()) -> Output:
    """Unless `training`, its statistics are stored, and belong in `affine`."""
    if training:
        return normalise(x, batch_axes(x, channel_axis), _by_channel(affine, x, channel_axis))
    return combine([x, *_by_channel(affine, x, channel_axis)])


def batch_axes(x: Value, channel_axis: int = 1) -> list[int]:
    """The dimensions that a batch's statistics are taken over."""
    return [dim for dim in range(x.rank) if dim not in (channel_axis, x.rank + channel_axis)]


def _by_channel(affine: Sequence[Value], x: Value, channel_axis: int) -> list[Value]:
    """One number for each group, or for channels that an assumed layer has hidden, stands for all its channels."""
    axis = x.dim(channel_axis) if x.rank > 1 else 0
    fitted = [
        each.mix(0, x.shape[axis]) if each.rank == 1 and each.shape[0] != x.shape[axis] else each for each in affine
    ]
    return [lined_up(each, x, axis) for each in fitted]
