"""Resize and Upsample, in every mode."""

from fractions import Fraction
from math import floor

import numpy as np

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import resizing
from rfgraph.ops.builder import Results
from rfgraph.ops.resizing import Grid

_HALF = Fraction(1, 2)
_LOBES = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2}


def _meant(number: float) -> Fraction:
    """The simplest fraction that a float32 stands for: 1/3 for 0.33333334."""
    exact = Fraction(number)
    for denominator in (16, 1000, 100_000):
        simple = exact.limit_denominator(denominator)
        if abs(simple - exact) <= abs(exact) / (1 << 23):
            break
    return simple


def _targets(node: Node, x: Value, axes: list[int]) -> tuple[list[int], list[Fraction], bool]:
    """Each axis's new length and ratio, and whether the ratios were given."""
    lengths = [x.shape[axis] for axis in axes]
    if "height_scale" in node.attributes:
        scales = [1, 1, node.attr("height_scale"), node.attr("width_scale")]
    else:
        scales = node.numbers(2 if node.site.op == "Resize" and node.opset >= 11 else 1, "scales") or []
    sizes = [] if scales else node.ints(3)
    if len(scales or sizes) != len(axes):
        raise MisfitError(f"it has {len(scales or sizes)} scales or sizes for a tensor of shape {dims(x.shape)}")
    if scales:
        if min(scales) <= 0:
            raise RFGraphError(f"its scales are {scales}, but must be above 0")
        # Runtimes round the product to float32 before taking its floor.
        sizes = [
            floor(np.float32(length) * np.float32(scale)) if scale % 1 else length * int(scale)
            for length, scale in zip(lengths, scales)
        ]
        return sizes, [_meant(scale) for scale in scales], True
    ratios = [Fraction(size, length) if length else Fraction(1) for size, length in zip(sizes, lengths)]
    policy = node.attr("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch":
        ratios = [{"not_larger": min, "not_smaller": max}[policy](ratios)] * len(axes)
        sizes = [floor(length * ratios[0] + _HALF) for length in lengths]
    return sizes, ratios, False


def _grid(mode: str, length: int, size: int, ratio: Fraction, scaled: bool, roi: tuple[Fraction, Fraction]) -> Grid:
    spacing = 1 / ratio
    centred = spacing / 2 - _HALF
    match mode:
        case "half_pixel":
            return Grid(spacing, centred)
        case "pytorch_half_pixel":
            return Grid(spacing, centred) if size > 1 or ratio == 1 else Grid(spacing, size_bound=True)
        case "half_pixel_symmetric":
            return Grid(spacing, centred + (length - size * spacing) / 2)
        case "asymmetric":
            return Grid(spacing)
        case "tf_half_pixel_for_nn":
            return Grid(spacing, spacing / 2)
        case "align_corners":
            return Grid(spacing) if ratio == 1 else resizing.corner_grid(length, size, scaled)
        case "tf_crop_and_resize":
            start, end = (side * (length - 1) for side in roi)
            if size == length and start == 0 and end == length - 1:
                return Grid(Fraction(1))
            return (
                Grid((end - start) / (size - 1), start, True)
                if size > 1
                else Grid(Fraction(0), (start + end) / 2, True)
            )
    raise RFGraphError(f"its coordinate_transformation_mode '{mode}' is not one that ONNX defines")


def _rounded(grid: Grid, mode: str) -> Grid:
    """Shift the grid so that taking the floor does what a nearest mode says."""
    hair = Fraction(
        1, 2 * grid.spacing.denominator * grid.origin.denominator * 2
    )  # less than any gap between coordinates
    shift = {"floor": Fraction(0), "ceil": 1 - hair, "round_prefer_ceil": _HALF, "round_prefer_floor": _HALF - hair}[
        mode
    ]
    return grid._replace(origin=grid.origin + shift)


@rule("Resize Upsample")
@rule("Upsample", "com.microsoft.nchwc")
def resize(node: Node) -> Results:
    """Resamples: nearest, linear or cubic, in every coordinate mode, with or without antialiasing."""
    x, modern = node[0], node.site.op == "Resize" and node.opset >= 11
    axes = [x.dim(axis) for axis in node.attr("axes", None) or range(x.rank)]
    mode = node.attr("coordinate_transformation_mode", "half_pixel" if modern else "asymmetric")
    lobes = _LOBES[node.attr("mode", "nearest")]
    crops = mode == "tf_crop_and_resize"
    roi = [_meant(side) for side in node.numbers(1) or ()] if crops else []
    roi = roi or [Fraction(0)] * len(axes) + [Fraction(1)] * len(axes)
    sizes, ratios, scaled = _targets(node, x, axes)
    for at, (axis, size, ratio) in enumerate(zip(axes, sizes, ratios)):
        if size == x.shape[axis] and ratio == 1 and not crops:
            continue
        grid = _grid(mode, x.shape[axis], max(size, 1), ratio or Fraction(1), scaled, (roi[at], roi[len(axes) + at]))
        inside = _inside(grid, x.shape[axis], size) if crops else None
        if not lobes:
            usual = "round_prefer_floor" if modern else "floor" if ratio >= 1 else "ceil"
            grid = _rounded(grid, node.attr("nearest_mode", usual))
        width = 1 / ratio if node.attr("antialias", 0) and 0 < ratio < 1 else Fraction(1)
        x = resizing.resample(x, axis, size, grid, lobes, width, inside)
    return resizing.resampled(x)


def _inside(grid: Grid, length: int, size: int) -> range:
    """The outputs that lie within the map; a crop fills the others with a constant."""
    if not grid.spacing:
        return range(size if 0 <= grid.origin <= length - 1 else 0)
    low, high = sorted((edge - grid.origin) / grid.spacing for edge in (0, length - 1))
    return range(max(0, -floor(-low)), min(size, floor(high) + 1))
