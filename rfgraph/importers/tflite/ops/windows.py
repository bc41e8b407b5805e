"""Convolutions, pools and resizes."""

from collections.abc import Sequence
from functools import partial

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Reduction
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.ops import Coordinates, Kernel, Nearest, Output, Padding, Results, Value
from rfgraph.ops.summaries import TRANSPOSED, WINDOW

_PADDINGS: dict[int, Padding | int] = {0: Padding.SAME, 1: 0}


def _kernel(op: Op, size: Sequence[int]) -> Kernel:
    axes = "dhw"[-len(size) :]
    strides = [op.attr(f"stride_{axis}") for axis in axes]
    dilations = [op.attr(f"dilation_{axis}_factor", 1) for axis in axes]
    return Kernel(size, strides, op.choice("padding", _PADDINGS), dilations)


def _filters(op: Op, rank: int) -> Value:
    if op[1].rank != rank:
        raise RFGraphError(f"its weights have {op[1].rank} dimensions, not {rank}")
    return op[1]


def _with_input_scale(op: Op, position: int, output: Output) -> Output:
    """With quantised weights and a float input, the input is quantised at each call, by the range of all of it."""
    if op.input_tensor(position).type == "FLOAT32" and "INT" in op.input_tensor(1).type and output.shape:
        x = op[position]
        scale = x.reduce(range(1, x.rank), kind=Reduction.STATISTIC)
        output.parts = [*output.parts, scale.broadcast(output.shape)]
    return output


def _convolve(op: Op, tap_axes: range, channels: int, per_group: int) -> Results:
    x, weights = op[0], op[1]
    ops.require_rank(x, weights.rank)
    groups = max(x.shape[-1] // per_group, 1) if op.knows_channels else 1
    op.require_channels(x, -1, per_group * groups)
    kernel = _kernel(op, weights.shape[tap_axes.start : tap_axes.stop])
    output = ops.convolve(x, kernel, channels, groups, -1, mask=ops.kernel_mask(weights, tap_axes))
    return _with_input_scale(op, 0, output)


@rule("CONV_2D")
def convolution(op: Op) -> Results:
    """Window; with quantised weights and a float input, also global through the input's scale."""
    outputs, _, _, per_group = _filters(op, 4).shape
    return _convolve(op, range(1, 3), outputs, per_group)


@rule("DEPTHWISE_CONV_2D")
def depthwise(op: Op) -> Results:
    """Window; with quantised weights and a float input, also global through the input's scale."""
    return _convolve(op, range(1, 3), _filters(op, 4).shape[3], 1)


entry("CONV_3D", WINDOW, lambda op: _convolve(op, range(3), _filters(op, 5).shape[4], op[1].shape[3]))


@rule("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(op: Op) -> Results:
    """Window."""
    return ops.pool(op[0], _kernel(op, (op.attr("filter_height"), op.attr("filter_width"))), -1)


def _transposed(rank: int, tap_axes: range, channel_axis: int, op: Op) -> Results:
    """It is given its output's shape, and pads as the convolution that reads such a map would."""
    x, weights, sizes = op[2], _filters(op, rank), op.ints(0)[1:-1]
    ops.require_rank(x, rank)
    op.require_channels(x, -1, weights.shape[-1])
    kernel = _kernel(op, weights.shape[tap_axes.start : tap_axes.stop])
    kernel, mask = kernel._replace(padding=kernel.over(sizes).pads), ops.kernel_mask(weights, tap_axes)
    output = ops.convolve_transposed(x, kernel, weights.shape[channel_axis], 1, -1, sizes=sizes, mask=mask)
    return _with_input_scale(op, 2, output)


entry("TRANSPOSE_CONV", TRANSPOSED, partial(_transposed, 4, range(1, 3), 0))
entry("CONV_3D_TRANSPOSE", TRANSPOSED, partial(_transposed, 5, range(3), 3))


def _resize(filter: ops.Filter, half_pixel: Coordinates, op: Op) -> Results:
    coordinates, nearest = Coordinates.ASYMMETRIC, Nearest.FLOOR
    if op.flag("align_corners"):
        if op.flag("half_pixel_centers"):
            raise RFGraphError("it sets both align_corners and half_pixel_centers")
        coordinates, nearest = Coordinates.ALIGN_CORNERS, Nearest.ROUND_PREFER_CEIL
    elif op.flag("half_pixel_centers"):
        coordinates = half_pixel
    ops.require_rank(op[0], 4)
    return ops.resize(op[0], ops.to_sizes(op[0], (1, 2), op.ints(1)), ops.Sampling(filter, coordinates, nearest))


entry("RESIZE_BILINEAR", "Resamples.", partial(_resize, ops.Filter.LINEAR, Coordinates.HALF_PIXEL))
entry("RESIZE_NEAREST_NEIGHBOR", "Resamples.", partial(_resize, ops.Filter.NEAREST, Coordinates.HALF_PIXEL_UNSHIFTED))
entry("DILATE", "Puts gaps between cells.", lambda op: ops.spaced(op[0], op.ints(1)))
entry("REDUCE_WINDOW", WINDOW, lambda op: ops.pool_each_dim(op[0], op.ints(2), op.ints(3), op.ints(4)))


@rule("STABLEHLO_REDUCE_WINDOW")
def reduce_window(op: Op) -> Results:
    """Window."""
    ones, amounts = [1] * op[0].rank, op.attr("padding", None) or [0, 0] * op[0].rank
    x = ops.spaced(op[0], op.attr("base_dilations", None) or ones)
    strides, dilations = op.attr("window_strides", None) or ones, op.attr("window_dilations", None) or ones
    return ops.pool_each_dim(
        x, op.attr("window_dimensions"), strides, dilations, list(zip(amounts[::2], amounts[1::2]))
    )


@rule("RFFT2D")
def fourier(op: Op) -> Results:
    """Mixes the last two axes; global if one is a whole spatial axis."""
    rows, columns = op.ints(1)
    return ops.fourier(ops.fourier(op[0], -2, rows, rows), -1, columns, columns // 2 + 1)
