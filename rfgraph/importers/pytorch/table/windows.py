"""Convolutions, pools and resizes. Most also take a tensor without a batch dimension."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from rfgraph import ops
from rfgraph.errors import MisfitError
from rfgraph.graph.text import dims
from rfgraph.importers.pytorch.call import Aten, entry, rule
from rfgraph.ops import Coordinates, Filter, Kernel, Nearest, Output, Padding, Results, Sampling, Value, resizing

WINDOW = "Window."


def _kernel(call: Aten, size: Sequence[int], usual_stride: Sequence[int] = (1,)) -> Kernel:
    rank, padding = len(size), call.stated("padding")
    if isinstance(padding, str):
        padding = Padding.SAME if padding == "same" else 0
    else:
        padding = call.each_axis("padding", rank, (0,))
    rounding = ops.round_up_within if call.stated("ceil_mode") else ops.round_down
    return Kernel(
        size, call.each_axis("stride", rank, usual_stride), padding, call.each_axis("dilation", rank), rounding
    )


def _channel_axis(x: Value, rank: int) -> int:
    if x.rank not in (rank + 1, rank + 2):
        raise MisfitError(f"it takes a tensor of {rank + 2} dimensions, but gets {dims(x.shape)}", rank=rank + 2)
    return x.rank - rank - 1


def _convolve(is_transposed: bool, call: Aten) -> Results:
    x, weights, groups = call[0], call[1], call.attr("groups")
    kernel, channel_axis = _kernel(call, weights.shape[2:]), _channel_axis(x, weights.rank - 2)
    mask = ops.kernel_mask(weights, range(2, weights.rank))
    if is_transposed or call.stated("transposed"):
        call.require_channels(x, channel_axis, weights.shape[0])
        extra, channels = call.each_axis("output_padding", weights.rank - 2), weights.shape[1] * groups
        return ops.convolve_transposed(x, kernel, channels, groups, channel_axis, extra=extra, mask=mask)
    call.require_channels(x, channel_axis, weights.shape[1] * groups)
    return ops.convolve(x, kernel, weights.shape[0], groups, channel_axis, mask=mask)


def _pool(rank: int, call: Aten) -> Results:
    size = call.each_axis("kernel_size", rank)
    return [ops.pool(call[0], _kernel(call, size, size), _channel_axis(call[0], rank)) for _ in call.site.tensors]


def _adaptive_pool(rank: int, call: Aten) -> Results:
    sizes, channel_axis = call.each_axis("output_size", rank), _channel_axis(call[0], rank)
    return [ops.adaptive_pool(call[0], sizes, channel_axis) for _ in call.site.tensors]


def _unpool(rank: int, call: Aten) -> Results:
    """The indices count cells of the pool's input, so they keep their meaning only on a map of that size."""
    x, indices, sizes = call[0], call[1], tuple(call.attr("output_size"))
    pool = call.pool_behind(indices)
    if pool is None or pool.geometry is None or pool.shape != x.shape:
        return ops.data_driven([x, indices], call.shape)
    if tuple(window.length for window in pool.windows)[1:] != sizes[1:]:
        return ops.data_driven([x, indices], call.shape)
    return ops.unpool(x, indices, Kernel(*pool.geometry), sizes, _channel_axis(x, rank))


def _resize(shape: Filter, rank: int, call: Aten) -> Results:
    x, name = call[0], call.site.op
    axes, aligned = range(2, 2 + rank), bool(call.stated("align_corners"))
    ops.require_rank(x, rank + 2)
    listed = [call.stated(each) for each in call.operation.operator.parameters if each.startswith("scales")]
    scales = call.stated("scale_factors") or listed
    sizes = call.stated("output_size") or [int(x.shape[axis] * scale) for axis, scale in zip(axes, scales)]
    targets = ops.to_sizes(x, axes, sizes)
    if scales and all(scales):  # positions then follow the factor, and not the rounded size
        targets = [
            each._replace(ratio=_ratio(each, scale, x, shape), scaled=True) for each, scale in zip(targets, scales)
        ]
    if shape is Filter.NEAREST:
        coordinates = Coordinates.HALF_PIXEL_UNSHIFTED if "exact" in name else Coordinates.ASYMMETRIC
    else:
        coordinates = Coordinates.ALIGN_CORNERS if aligned else Coordinates.HALF_PIXEL
    antialias = name.endswith("_aa")
    return ops.resize(x, targets, Sampling(shape, coordinates, Nearest.FLOOR, antialias, repeats_edge=not antialias))


def _ratio(target: resizing.Target, scale: float, x: Value, shape: Filter) -> Fraction:
    """Whatever the factor, the kernels copy an axis whose length does not change."""
    return Fraction(1) if target.size == x.shape[target.axis] and shape is not Filter.CUBIC else resizing.meant(scale)


def _each_rank(
    names: str, summary: str, apply: Callable[[int, Aten], Results], ranks: Sequence[int] = (1, 2, 3)
) -> None:
    for rank in ranks:
        entry(names.format(rank), summary, partial(apply, rank))


entry("conv1d conv2d conv3d convolution _convolution", WINDOW, partial(_convolve, False))
entry("conv_transpose1d conv_transpose2d conv_transpose3d", "Transposed window.", partial(_convolve, True))
_each_rank("max_pool{0}d max_pool{0}d_with_indices avg_pool{0}d", WINDOW, _pool)
_each_rank(
    "adaptive_avg_pool{0}d _adaptive_avg_pool{0}d adaptive_max_pool{0}d",
    "Window, or global if it gives one cell.",
    _adaptive_pool,
)
_each_rank("max_unpool{0}d", "Transposed window of the pool that chose the indices; else dynamic.", _unpool, (2, 3))
_each_rank("upsample_nearest{0}d _upsample_nearest_exact{0}d", "Resamples.", partial(_resize, Filter.NEAREST))
entry("upsample_linear1d", "Resamples.", partial(_resize, Filter.LINEAR, 1))
entry("upsample_bilinear2d _upsample_bilinear2d_aa", "Resamples.", partial(_resize, Filter.LINEAR, 2))
entry("upsample_trilinear3d", "Resamples.", partial(_resize, Filter.LINEAR, 3))
entry("upsample_bicubic2d _upsample_bicubic2d_aa", "Resamples.", partial(_resize, Filter.CUBIC, 2))


def _batched(x: Value, rank: int, apply: Callable[[Value], Output]) -> Output:
    if x.rank == rank:
        return apply(x)
    return ops.rearranged(apply(x.unsqueeze([0])), lambda part: part.squeeze([0]))


@rule("im2col")
def unfold(call: Aten) -> Results:
    """Cuts patches."""
    return _batched(call[0], 4, lambda x: ops.unfold(x, _kernel(call, call.each_axis("kernel_size", 2))))


@rule("col2im")
def fold(call: Aten) -> Results:
    """Transposed window over blocks."""
    kernel = _kernel(call, call.each_axis("kernel_size", 2))
    return _batched(call[0], 3, lambda x: ops.fold(x, kernel, call.each_axis("output_size", 2)))
