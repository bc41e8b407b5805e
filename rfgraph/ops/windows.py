"""Convolution, pooling and resampling, shared by every format."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from math import lcm, prod
from typing import NamedTuple

from rfgraph import limits
from rfgraph.errors import MisfitError, RFGraphError, TooSmallError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Groups, Resample, Slice, Transposed, Window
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
        raise MisfitError(f"it takes a tensor of {rank} dimensions, but gets {dims(value.shape)}")


def mix_channels(value: Value, axis: int, outputs: int, groups: int) -> Value:
    channels = value.shape[axis]
    if groups < 1 or outputs < 1:
        raise RFGraphError(f"it has {outputs} output channels in {groups} groups, but both must be at least 1")
    if groups == 1:
        return value.mix(axis, outputs)
    if channels % groups or outputs % groups:
        raise MisfitError(f"{channels} input and {outputs} output channels do not divide into {groups} groups", groups)
    return value if channels == outputs == groups else value.mapped(Groups(axis, channels, outputs, groups))


def across_channels(value: Value, size: int) -> Value:
    """A centred window over the channels, as local response normalisation has."""
    extents(Geometry((size,), (1,), ((0, 0),), (1,)))
    channels = value.shape[value.dim(1)]
    return value.mapped(Slice(1, channels, channels, size, 1, (size - 1) // 2, 1))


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
    return Output(value.shape, [value], kind, geometry)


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


class Grid(NamedTuple):
    """Where a resampling's outputs lie among its inputs: output o is at o * spacing + origin."""

    spacing: Fraction
    origin: Fraction = Fraction(0)
    size_bound: bool = False  # a longer map would have another spacing


def corner_grid(length: int, size: int, scaled: bool = False) -> Grid:
    """The first and last cells coincide. That is a regular pattern only for sizes like 33 and 129."""
    if size == 1 or length == 1:
        return Grid(Fraction(0), size_bound=True)
    whole_ratio = scaled or size % length == 0 or length % size == 0
    regular = length == size or (not whole_ratio and ((size - 1) % (length - 1) == 0 or (length - 1) % (size - 1) == 0))
    return Grid(Fraction(length - 1, size - 1), size_bound=not regular)


def resample(
    value: Value,
    axis: int,
    size: int,
    grid: Grid,
    lobes: int,
    lobe_width: Fraction = Fraction(1),
    inside: range | None = None,
) -> Value:
    length = value.shape[axis]
    if size < 1 or length < 1:
        raise TooSmallError(f"it resizes axis {axis} of {dims(value.shape)} to {size}")
    limits.require(2 * lobes * float(lobe_width), limits.KERNEL, "its filter")
    unit = lcm(grid.spacing.denominator, grid.origin.denominator, lobe_width.denominator)
    reach = abs(grid.origin) + abs(grid.spacing) * size + 2 * lobe_width + 1
    limits.require(int(reach * unit), limits.ELEMENTS >> 2, "the precision that its positions need")
    if size == length and grid.spacing == 1 and 0 <= grid.origin < 1 and not (lobes and grid.origin):
        return value
    return value.mapped(
        Resample(axis, length, size, grid.spacing, grid.origin, lobes, lobe_width, grid.size_bound, inside)
    )


def resampled(value: Value, axes: Iterable[int] = ()) -> Output:
    """A window of one cell marks `axes` as spatial where only a rearrangement moved them."""
    for axis in axes:
        value = value.mapped(Window(axis, value.shape[axis], value.shape[axis], 1, 1, 0, 1), lambda x: x)
    return Output(value.shape, [value], "Resample", constant=value.constant)
