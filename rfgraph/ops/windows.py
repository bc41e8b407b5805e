"""Windows: their sizes, their padding rules, and the steps that slide them."""

from collections.abc import Callable, Sequence
from enum import Enum
from math import prod
from typing import NamedTuple

from rfgraph import limits
from rfgraph.errors import MisfitError, RFGraphError, TooSmallError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Groups, Shape, Slice, Transposed, Window
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value

Rounding = Callable[[int, int, int, tuple[int, int]], int]  # (length, extent, stride, pads) to the output's length


def round_down(length: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
    return (length + sum(pads) - extent) // stride + 1


def round_up(length: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
    return -((extent - length - sum(pads)) // stride) + 1


def round_up_within(length: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
    """Round up, but drop a last window that starts past the data."""
    size = round_up(length, extent, stride, pads)
    return size - ((size - 1) * stride >= length + pads[0])


def round_toward_zero(length: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
    """As C divides: a window that overhangs by less than a stride still gives one output."""
    room = length + sum(pads) - extent
    return (room // stride if room >= 0 else -(-room // stride)) + 1


class Padding(Enum):
    """As much as gives one output for each stride. If the total is odd, one side gets the extra cell."""

    SAME = "the extra cell goes after"
    SAME_LOWER = "the extra cell goes before"

    def shared(self, total: int) -> tuple[int, int]:
        total = max(total, 0)
        less, more = total // 2, total - total // 2
        return (less, more) if self is Padding.SAME else (more, less)


class Kernel(NamedTuple):
    """A window as a model states it. One number stands for every axis, and one pad for both sides."""

    size: int | Sequence[int]
    stride: int | Sequence[int] = 1
    padding: Padding | int | Sequence[int | tuple[int, int]] = 0
    dilation: int | Sequence[int] = 1
    rounding: Rounding = round_down

    def axes(self, x: Value, channel_axis: int) -> range:
        """The dimensions that it moves along."""
        axes = spatial_axes(x, channel_axis)
        wanted = max(len(axes), 1) if isinstance(self.size, int) else len(self.size)
        require_rank(x, x.rank + wanted - len(axes))
        return axes

    def over(self, lengths: Sequence[int]) -> Geometry:
        """On a map of these lengths, with every number spelled out."""
        size, stride, dilation = (_each_axis(each, len(lengths)) for each in (self.size, self.stride, self.dilation))
        unpadded = Geometry(size, stride, ((0, 0),) * len(lengths), dilation)
        if isinstance(self.padding, Padding):
            sides = zip(lengths, extents(unpadded), stride)
            pads = [self.padding.shared((length - 1) // hop * hop + extent - length) for length, extent, hop in sides]
        else:
            listed = [self.padding] * len(lengths) if isinstance(self.padding, int) else self.padding
            pads = [(pad, pad) if isinstance(pad, int) else (pad[0], pad[1]) for pad in listed]
        return Geometry(size, stride, tuple(pads), dilation)


def _each_axis(numbers: int | Sequence[int], rank: int) -> Shape:
    return (numbers,) * rank if isinstance(numbers, int) else tuple(numbers)


def spatial_axes(x: Value, channel_axis: int) -> range:
    """The dimensions after the channels; or, if `channel_axis` is -1, those between the batch and the channels."""
    return range(1, x.rank - 1) if channel_axis == -1 else range(channel_axis + 1, x.rank)


def extents(geometry: Geometry) -> list[int]:
    """The dilated kernel. Also checks that the geometry is a possible one."""
    for what in ("kernel", "stride", "dilation"):
        values = getattr(geometry, what)
        if len(values) != len(geometry.kernel):
            raise RFGraphError(f"it has {len(values)} values for its {what} but {len(geometry.kernel)} spatial axes")
        if min(values, default=0) < 1:
            raise RFGraphError(f"its {what} is {dims(values)}, but must be at least 1")
        limits.require(max(values), limits.KERNEL, f"its {what}")
    if len(geometry.pads) != len(geometry.kernel):
        raise RFGraphError(f"it has padding for {len(geometry.pads)} axes but {len(geometry.kernel)} spatial axes")
    limits.require(max(abs(pad) for pair in geometry.pads for pad in pair), limits.INPUT_LENGTH, "its padding")
    return [(kernel - 1) * dilation + 1 for kernel, dilation in zip(geometry.kernel, geometry.dilation)]


def require_rank(value: Value, rank: int) -> None:
    if value.rank != rank:
        raise MisfitError(f"it takes a tensor of {rank} dimensions, but gets {dims(value.shape)}", rank=rank)


def mix_channels(value: Value, axis: int, outputs: int, groups: int) -> Value:
    channels = value.shape[axis]
    if groups < 1 or outputs < 1:
        raise RFGraphError(f"it has {outputs} output channels in {groups} groups, but both must be at least 1")
    if groups == 1:
        return value.mix(axis, outputs)
    if channels % groups or outputs % groups:
        raise MisfitError(f"{channels} input and {outputs} output channels do not divide into {groups} groups", groups)
    return value if channels == outputs == groups else value.mapped(Groups(axis, channels, outputs, groups))


def across_channels(value: Value, size: int, channel_axis: int = 1) -> Value:
    """A centred window over the channels, as local response normalisation has."""
    extents(Geometry((size,), (1,), ((0, 0),), (1,)))
    axis = value.dim(channel_axis)
    channels = value.shape[axis]
    return value.mapped(Slice(axis, channels, channels, size, 1, (size - 1) // 2, 1))


def slide(value: Value, geometry: Geometry, kind: str, rounding: Rounding = round_down, first: int = 2) -> Output:
    """A window over the dimensions from `first` on."""
    spans = extents(geometry)
    shape = value.shape
    for axis, (extent, kernel, stride, pads, dilation) in enumerate(zip(spans, *geometry), first):
        size = rounding(shape[axis], extent, stride, pads)
        if size < 1 or not shape[axis]:
            got = dims(shape[first : first + len(spans)])
            raise TooSmallError(f"its {dims(spans)} window does not fit in the {got} map that reaches it")
        value = value.mapped(Window(axis, shape[axis], size, kernel, stride, pads[0], dilation))
    rounds_up = rounding(3, 2, 2, (0, 0)) == 2
    return Output(value.shape, [value], kind, geometry, rounding="up" if rounds_up else "down")


def transposed_lengths(lengths: Sequence[int], geometry: Geometry) -> list[int]:
    return [
        stride * (length - 1) + extent - sum(pads)
        for length, extent, stride, pads in zip(lengths, extents(geometry), geometry.stride, geometry.pads)
    ]


def scatter(value: Value, geometry: Geometry, sizes: Sequence[int], kind: str = "Conv", first: int = 2) -> Output:
    """A transposed window over the dimensions from `first` on, giving these lengths."""
    if min(sizes) < 1 or not prod(value.shape[first:]):
        raise TooSmallError(f"its padding leaves nothing of the {dims(value.shape[first:])} map that reaches it")
    for axis, (size, kernel, stride, pads, dilation) in enumerate(zip(sizes, *geometry, strict=True), first):
        value = value.mapped(Transposed(axis, value.shape[axis], size, kernel, stride, pads[0], dilation))
    return Output(value.shape, [value], kind, geometry)
