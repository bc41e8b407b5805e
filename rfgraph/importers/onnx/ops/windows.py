"""Convolutions, pools and resizes."""

from collections.abc import Sequence
from functools import partial

from rfgraph import ops
from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.text import dims
from rfgraph.importers.onnx.node import Node, entry, rule
from rfgraph.ops import Coordinates, Filter, Kernel, Nearest, Output, Padding, Results, Value, resizing
from rfgraph.ops.composites import unpool_at
from rfgraph.ops.summaries import WINDOW

RESAMPLES = "Resamples: nearest, linear or cubic, in every coordinate mode, with or without antialiasing."
FILTERS = {
    "nearest": Filter.NEAREST, "linear": Filter.LINEAR, "bilinear": Filter.LINEAR,
    "cubic": Filter.CUBIC, "bicubic": Filter.CUBIC,
}  # fmt: skip
_COORDINATES = {
    "half_pixel": Coordinates.HALF_PIXEL, "pytorch_half_pixel": Coordinates.HALF_PIXEL_OR_FIRST,
    "half_pixel_symmetric": Coordinates.HALF_PIXEL_SYMMETRIC, "tf_half_pixel_for_nn": Coordinates.HALF_PIXEL_UNSHIFTED,
    "asymmetric": Coordinates.ASYMMETRIC, "align_corners": Coordinates.ALIGN_CORNERS,
    "tf_crop_and_resize": Coordinates.ALIGN_CORNERS,
}  # fmt: skip
_NEAREST = {each.name.lower(): each for each in Nearest if each is not Nearest.OUTWARD}


def _kernel(node: Node, size: Sequence[int]) -> Kernel:
    rank = len(size)
    pads = node.stated("pads") or [0] * 2 * rank
    if len(pads) != 2 * rank or min(pads, default=0) < 0:
        raise RFGraphError(f"its pads are {pads}, but should be {2 * rank} numbers of at least 0")
    paddings: dict[str, Padding | int | list[tuple[int, int]]] = {
        "NOTSET": list(zip(pads, pads[rank:])), "VALID": 0, "SAME_UPPER": Padding.SAME, "SAME_LOWER": Padding.SAME_LOWER
    }  # fmt: skip
    padding = node.choice("auto_pad", paddings, "NOTSET")
    rounding = ops.round_up_within if node.attr("ceil_mode", 0) else ops.round_down
    return Kernel(size, node.stated("strides") or 1, padding, node.stated("dilations") or 1, rounding)


def _convolve(node: Node, x: Value, weights: Value, channel_axis: int = 1) -> Output:
    """`weights` is [outputs, inputs of a group, *taps]."""
    groups, size, stated = node.attr("group", 1), weights.shape[2:], tuple(node.attr("kernel_shape", ()))
    ops.require_rank(x, weights.rank)
    if stated and stated != size:
        raise RFGraphError(f"its kernel_shape is {dims(stated)}, but its weights are {dims(weights.shape)}")
    node.require_channels(x, channel_axis, weights.shape[1] * groups)
    mask = ops.kernel_mask(weights, range(2, weights.rank))
    return ops.convolve(x, _kernel(node, size), weights.shape[0], groups, channel_axis, mask=mask)


def _plus_residual(node: Node, output: Output) -> Output:
    output.parts = [*output.parts, *(each.broadcast(output.parts[0].shape) for each in node.given(3))]
    return output


def _channels_last_convolution(node: Node) -> Results:
    x, weights, stated = node[0], node[1], tuple(node.attr("kernel_shape", ()))
    if weights.shape[1] * node.attr("group", 1) != x.shape[-1] or (stated and stated != weights.shape[2:]):
        weights = weights.moved(-1, 1)  # the weights have their channels last too
    return _plus_residual(node, _convolve(node, x, weights, -1))


def _blocked_convolution(node: Node) -> Results:
    """ONNX Runtime's blocked layout rounds the number of channels up."""
    wanted = node[1].shape[1] * node.attr("group", 1)
    x = node[0].pad(1, 0, wanted - node[0].shape[1]) if node.attr("group", 1) > 1 else node[0].mix(1, wanted)
    return _plus_residual(node, _convolve(node, x, node[1]))


def _pool(node: Node, channel_axis: int = 1) -> Results:
    return node.for_each_output(ops.pool(node[0], _kernel(node, node.attr("kernel_shape")), channel_axis))


entry("Conv ConvInteger", WINDOW, lambda node: _convolve(node, node[0], node[1]))
entry("QLinearConv ms/QLinearConv", WINDOW, lambda node: _convolve(node, node[0], node[3], node.channel_axis()))
entry("ms/FusedConv", WINDOW, lambda node: _plus_residual(node, _convolve(node, node[0], node[1])))
entry("ms/NhwcConv ms/NhwcFusedConv", WINDOW, _channels_last_convolution)
entry("nchwc/Conv", WINDOW, _blocked_convolution)
entry("MaxPool AveragePool LpPool nchwc/MaxPool nchwc/AveragePool", WINDOW, _pool)
entry("ms/QLinearAveragePool", WINDOW, lambda node: _pool(node, node.channel_axis()))
entry("ms/NhwcMaxPool", WINDOW, partial(_pool, channel_axis=-1))
entry(
    """GlobalAveragePool GlobalMaxPool GlobalLpPool
    ms/QLinearGlobalAveragePool nchwc/GlobalAveragePool nchwc/GlobalMaxPool""",
    "Global.",
    lambda node: ops.global_pool(node[0], node.channel_axis()),
)
entry(
    "Col2Im",
    "Transposed window over blocks.",
    lambda node: ops.fold(node[0], _kernel(node, node.ints(2)), node.ints(1)),
)


@rule("ConvTranspose")
def transposed_convolution(node: Node) -> Results:
    """Transposed window."""
    x, weights, groups = node[0], node[1], node.attr("group", 1)
    ops.require_rank(x, weights.rank)
    node.require_channels(x, 1, weights.shape[0])
    kernel, sizes = _kernel(node, weights.shape[2:]), node.attr("output_shape", [])[2 - x.rank :]
    if sizes and kernel.padding is not Padding.SAME:
        kernel = kernel._replace(padding=Padding.SAME_LOWER)
    extra, mask = node.attr("output_padding", ()), ops.kernel_mask(weights, range(2, weights.rank))
    return ops.convolve_transposed(x, kernel, weights.shape[1] * groups, groups, extra=extra, sizes=sizes, mask=mask)


@rule("MaxUnpool")
def unpool(node: Node) -> Results:
    """Transposed window of the pool that chose the indices; dynamic if no pool did."""
    kernel = _kernel(node, node.attr("kernel_shape"))
    return unpool_at(node, node[0], node[1], kernel, node.ints(2)[2:] or ops.unpooled_sizes(node[0], kernel))


@rule("DeformConv")
def deformable_convolution(node: Node) -> Results:
    """Dynamic."""
    return ops.deformed(node.inputs, (node[0].shape[0], node[1].shape[0], *node[2].shape[2:]))


@rule("CausalConvWithState")
def causal_convolution(node: Node) -> Results:
    """Window."""
    return ops.convolve_with_state(node[0], node.optional(3), node[1].shape[-1], node.attr("dilation", 1))


def _upsample(node: Node) -> Results:
    """Also Resize before opset 11."""
    scales = node.numbers(1, "scales") or [1, 1, node.attr("height_scale"), node.attr("width_scale")]
    coordinates = node.choice("coordinate_transformation_mode", _COORDINATES, "asymmetric")
    sampling = ops.Sampling(node.choice("mode", FILTERS, "nearest"), coordinates, Nearest.OUTWARD)
    return ops.resize(node[0], ops.by_scales(node[0], _resized_axes(node, scales), scales), sampling)


def _resize(node: Node) -> Results:
    x, scales = node[0], node.numbers(2)
    if scales:
        targets = ops.by_scales(x, _resized_axes(node, scales), scales)
    else:
        targets = ops.to_sizes(x, _resized_axes(node, node.ints(3)), node.ints(3))
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if choose := node.choice("keep_aspect_ratio_policy", policies, "stretch"):
            targets = resizing.at_ratio(x, targets, choose(target.ratio for target in targets))
    if node.stated("coordinate_transformation_mode") == "tf_crop_and_resize":
        targets = resizing.within(targets, node.numbers(1) or ())
    shape = node.choice("mode", FILTERS, "nearest")
    sampling = ops.Sampling(
        Filter.LINEAR if shape is Filter.CUBIC and node.stated("cubic_coeff_a") == 0 else shape,  # no outer lobes
        node.choice("coordinate_transformation_mode", _COORDINATES, "half_pixel"),
        node.choice("nearest_mode", _NEAREST, "round_prefer_floor"),
        antialias=node.flag("antialias"),
        repeats_edge=shape is Filter.NEAREST or not node.attr("exclude_outside", 0),
    )
    return ops.resize(x, targets, sampling)


def _resized_axes(node: Node, numbers: Sequence[float]) -> Sequence[int]:
    axes: Sequence[int] = node.stated("axes") or range(node[0].rank)
    if len(numbers) != len(axes):
        raise MisfitError(f"it has {len(numbers)} scales or sizes for a tensor of shape {dims(node[0].shape)}")
    return axes


entry("Upsample nchwc/Upsample", RESAMPLES, _upsample)
entry("Resize", RESAMPLES, lambda node: _upsample(node) if node.opset < 11 else _resize(node))
