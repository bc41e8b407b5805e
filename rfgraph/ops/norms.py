"""Reductions and normalisations. In the latter a cell keeps its own path, and reads others through statistics."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rfgraph.graph.outputs import Formula, Output, Result, Role, combine
from rfgraph.graph.steps import Status
from rfgraph.graph.value import Value, derive
from rfgraph.ops import windows
from rfgraph.ops.cellwise import lined_up
from rfgraph.ops.windows import spatial_axes


def normalise(x: Value, axes: Iterable[int], affine: Sequence[Value] = ()) -> Output:
    """A layer norm, or any other. The scales and biases in `affine` line up with the last dimensions."""
    output = combine([x, x.spread(axes), *affine])
    output.formula = None
    return output


def normalise_sum(summands: Sequence[Value]) -> list[Output]:
    """A sum that is normalised along its last dimension; its mean and its spread; and the sum itself."""
    statistics = [combine([each.reduce([-1]) for each in summands]) for _ in range(2)]
    return [combine([each.spread([-1]) for each in summands]), *statistics, combine(summands)]


def class_loss(scores: Value, labels: Value, is_reduced: bool) -> Output:
    """The classes are on axis 1. Fixed labels may pick just one of them."""
    if labels.key is None:
        scores = scores.doubted([1], Status.BOUND)
    parts = [scores.reduce([1], keep=False), labels]
    return combine([part.everywhere(()) for part in parts] if is_reduced else parts)


def softmax(x: Value, axes: Iterable[int]) -> Output:
    output = normalise(x, axes)
    output.formula = Formula(Role.SOFTMAX, [x])
    return output


def reduce(x: Value, axes: Iterable[int], keep: bool = True, fold: Callable[..., Any] | None = None) -> Result:
    """`fold` is NumPy's function for it, in case `x` is a constant that decides a shape."""
    axes = tuple(axes)
    reduced = x.reduce(axes, keep)
    if fold is not None and x.key is None:
        reduced.constant = derive(partial(fold, axis=axes, keepdims=keep), reduced.shape, [x])
    if fold is np.sum and x.key is not None:
        return Output(reduced.shape, [reduced], formula=Formula(Role.SUM))
    return reduced


def instance_norm(x: Value, channel_axis: int = 1, affine: Sequence[Value] = ()) -> Output:
    return normalise(x, spatial_axes(x, channel_axis), _by_channel(affine, x, channel_axis))


def group_norm(x: Value, groups: int, channel_axis: int = 1, affine: Sequence[Value] = ()) -> Output:
    axis = x.dim(channel_axis)
    statistics = x.spread([*spatial_axes(x, channel_axis), *([axis] if groups == 1 else [])])
    if groups != 1:
        statistics = windows.mix_channels(statistics, axis, x.shape[axis], groups)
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
