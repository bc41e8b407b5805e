"""Resizing, in every mode that the formats have."""

from collections.abc import Iterable, Sequence
from enum import Enum, IntEnum, auto
from fractions import Fraction
from math import ceil, floor, lcm
from typing import NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.errors import RFGraphError, TooSmallError
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Resample, Window
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value

_HALF = Fraction(1, 2)


class Filter(IntEnum):
    """The value is the number of lobes on each side."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2


class Coordinates(Enum):
    """Where output `o` lies among the inputs, when the map grows by `ratio`."""

    HALF_PIXEL = auto()  # (o + 1/2) / ratio - 1/2
    HALF_PIXEL_OR_FIRST = auto()  # the same, but a single output lies at 0
    HALF_PIXEL_SYMMETRIC = auto()  # the same, centred where the length was rounded
    HALF_PIXEL_UNSHIFTED = auto()  # (o + 1/2) / ratio
    ASYMMETRIC = auto()  # o / ratio
    ALIGN_CORNERS = auto()


class Nearest(Enum):
    """Which cell stands for a position between two."""

    FLOOR = auto()
    CEIL = auto()
    ROUND_PREFER_FLOOR = auto()
    ROUND_PREFER_CEIL = auto()
    OUTWARD = auto()  # the floor when enlarging, and the ceiling when shrinking


class Sampling(NamedTuple):
    """How a resize reads its input. The default repeats each cell."""

    filter: Filter = Filter.NEAREST
    coordinates: Coordinates = Coordinates.ASYMMETRIC
    nearest: Nearest = Nearest.FLOOR
    antialias: bool = False
    repeats_edge: bool = True  # a tap outside the map reads the edge; otherwise it is left out


class Target(NamedTuple):
    """What becomes of one axis."""

    axis: int
    size: int
    ratio: Fraction
    scaled: bool = False  # the model states the ratio, and not the size
    crop: tuple[Fraction, Fraction] | None = None  # where the first and last outputs lie, from 0 to 1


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
    repeats_edge: bool = True,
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
    step = Resample(
        axis, length, size, grid.spacing, grid.origin, lobes, lobe_width, grid.size_bound, inside, repeats_edge
    )
    return value.mapped(step)


def resample_map(
    x: Value,
    sizes: Sequence[int],
    grids: Sequence[Grid],
    lobes: int,
    antialias: bool = False,
    repeats_edge: bool = True,
) -> Output:
    """The axes after the channels, each on a grid of its own. With `antialias` a lobe is as wide as the spacing."""
    for axis, (size, grid) in enumerate(zip(sizes, grids, strict=True), 2):
        lobe_width = max(grid.spacing, Fraction(1)) if antialias else Fraction(1)
        x = resample(x, axis, size, grid, lobes, lobe_width, repeats_edge=repeats_edge)
    return resampled(x)


def resampled(value: Value, axes: Iterable[int] = ()) -> Output:
    """A window of one cell marks `axes` as spatial where only a rearrangement moved them."""
    for axis in axes:
        value = value.mapped(Window(axis, value.shape[axis], value.shape[axis], 1, 1, 0, 1), np.asarray)
    return Output(value.shape, [value], "Resample", constant=value.constant)


def meant(number: float) -> Fraction:
    """The simplest fraction that a float32 stands for: 1/3 for 0.33333334."""
    exact = Fraction(number)
    for denominator in (16, 1000, 100_000):
        simple = exact.limit_denominator(denominator)
        if abs(simple - exact) <= abs(exact) / (1 << 23):
            break
    return simple


def by_scales(x: Value, axes: Iterable[int], scales: Sequence[float]) -> list[Target]:
    if min(scales) <= 0:
        raise RFGraphError(f"its scales are {scales}, but must be above 0")
    targets = []
    for axis, scale in zip(map(x.dim, axes), scales, strict=True):
        length = x.shape[axis]
        # Runtimes round the product to float32 before taking its floor.
        size = floor(np.float32(length) * np.float32(scale)) if scale % 1 else length * int(scale)
        targets.append(Target(axis, size, meant(scale), scaled=True))
    return targets


def to_sizes(x: Value, axes: Iterable[int], sizes: Sequence[int]) -> list[Target]:
    return [
        Target(axis, size, Fraction(size, x.shape[axis]) if x.shape[axis] else Fraction(1))
        for axis, size in zip(map(x.dim, axes), sizes, strict=True)
    ]


def at_ratio(x: Value, targets: Iterable[Target], ratio: Fraction) -> list[Target]:
    """The same axes, all at one ratio, so that the picture keeps its proportions."""
    return [Target(target.axis, floor(x.shape[target.axis] * ratio + _HALF), ratio) for target in targets]


def within(targets: Sequence[Target], box: Sequence[float]) -> list[Target]:
    """The same, but of a part of the map. `box` lists every start and then every end, from 0 to 1; or is empty."""
    sides = [meant(side) for side in box] or [Fraction(side) for side in (0, 1) for _ in targets]
    return [target._replace(crop=(sides[at], sides[len(targets) + at])) for at, target in enumerate(targets)]


def resize(x: Value, targets: Iterable[Target], sampling: Sampling = Sampling()) -> Output:  # noqa: B008
    """`targets` come from `by_scales` or `to_sizes`."""
    for target in targets:
        length, size, ratio = x.shape[target.axis], target.size, target.ratio
        if (size < 1 or length < 1) and size != length:
            raise TooSmallError(f"it resizes axis {target.axis} of {dims(x.shape)} to {size}")
        if target.crop is not None:
            grid = _crop_grid(length, size, target.crop)
            inside = _outputs_inside(grid, length, size)
        elif size == length and ratio == 1:
            continue
        else:
            grid, inside = _grid(sampling.coordinates, length, target), None
        if sampling.filter is Filter.NEAREST:
            grid = _shifted_for_floor(grid, sampling.nearest, ratio)
        lobe_width = 1 / ratio if sampling.antialias and ratio < 1 else Fraction(1)
        x = resample(x, target.axis, size, grid, int(sampling.filter), lobe_width, inside, sampling.repeats_edge)
    return resampled(x)


def _grid(coordinates: Coordinates, length: int, target: Target) -> Grid:
    spacing = 1 / target.ratio
    centred = spacing / 2 - _HALF
    match coordinates:
        case Coordinates.HALF_PIXEL_OR_FIRST if target.size == 1 and spacing != 1:
            return Grid(spacing, size_bound=True)
        case Coordinates.HALF_PIXEL | Coordinates.HALF_PIXEL_OR_FIRST:
            return Grid(spacing, centred)
        case Coordinates.HALF_PIXEL_SYMMETRIC:
            return Grid(spacing, centred + (length - target.size * spacing) / 2)
        case Coordinates.HALF_PIXEL_UNSHIFTED:
            return Grid(spacing, spacing / 2)
        case Coordinates.ALIGN_CORNERS if spacing != 1:
            return corner_grid(length, target.size, target.scaled)
    return Grid(spacing)


def _crop_grid(length: int, size: int, crop: tuple[Fraction, Fraction]) -> Grid:
    start, end = (side * (length - 1) for side in crop)
    if size == length and start == 0 and end == length - 1:
        return Grid(Fraction(1))
    if size == 1:
        return Grid(Fraction(0), (start + end) / 2, size_bound=True)
    return Grid((end - start) / (size - 1), start, size_bound=True)


def _outputs_inside(grid: Grid, length: int, size: int) -> range:
    """The outputs that lie within the map; a crop fills the others with a constant."""
    if not grid.spacing:
        return range(size if 0 <= grid.origin <= length - 1 else 0)
    low, high = sorted((edge - grid.origin) / grid.spacing for edge in (0, length - 1))
    return range(max(0, ceil(low)), min(size, floor(high) + 1))


def _shifted_for_floor(grid: Grid, nearest: Nearest, ratio: Fraction) -> Grid:
    """Shift the grid so that taking the floor picks the right cell."""
    if nearest is Nearest.OUTWARD:
        nearest = Nearest.FLOOR if ratio >= 1 else Nearest.CEIL
    hair = Fraction(1, 4 * grid.spacing.denominator * grid.origin.denominator)  # less than any gap between positions
    shifts = {
        Nearest.FLOOR: Fraction(0),
        Nearest.CEIL: 1 - hair,
        Nearest.ROUND_PREFER_CEIL: _HALF,
        Nearest.ROUND_PREFER_FLOOR: _HALF - hair,
    }
    return grid._replace(origin=grid.origin + shifts[nearest])
