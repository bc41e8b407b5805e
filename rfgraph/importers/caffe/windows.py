"""Convolutions, pools and resamplings."""

from fractions import Fraction
from functools import partial
from math import prod

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.caffe.prototxt import Block
from rfgraph.importers.caffe.rules import Call, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.resizing import Grid, corner_grid, resample, resample_map, resampled
from rfgraph.ops.summaries import DYNAMIC, TRANSPOSED, WINDOW
from rfgraph.ops.windows import Rounding, mix_channels

_CONVOLUTION_PARAMS = ("convolution_param", "convolution3d_param", "deformable_convolution_param", "local_param")
_POOLING_PARAMS = ("pooling_param", "pooling3d_param")
_FLOWNET_FILTERS = {"NEAREST": 0, "1": 0, "LINEAR": 1, "2": 1, "CUBIC": 2, "3": 2}  # lobes, by name and by number


def _has_any_side(params: Block, name: str) -> bool:
    return any(name + end in params for end in ("", "_h", "_w"))


def _listed(params: Block, name: str, default: int | None) -> list[int]:
    """One number for all axes, or one for each, however the fork spells it."""
    stem = name.removesuffix("_size")
    listed = params.ints(name) or params.ints(f"{name}_3d") or list(params.shape(f"{stem}_shape"))
    if f"{stem}_h" not in params and f"{stem}_w" not in params:
        return listed or [params.int(name, default)]
    if listed:
        raise RFGraphError(f"it has both {name} and {stem}_h or {stem}_w")
    return [params.int(f"{stem}_h", default), params.int(f"{stem}_w", default)]


def _kernel(params: Block, x: ops.Value, axis: int = 1) -> ops.Kernel:
    """The window over the dimensions after `axis`."""
    aliases = [name for name in ("hole", "filter_stride") if _has_any_side(params, name)]
    fields = {"kernel_size": None, "stride": 1, "pad": 0, aliases[0] if aliases else "dilation": 1}
    lists = [_listed(params, name, default) for name, default in fields.items()]
    if "kernel_depth" in params:  # C3D has fields of its own for time, and the usual ones are for a frame
        time = params.int("kernel_depth"), params.int("temporal_stride", 1), params.int("temporal_pad", 0), 1
        lists = [[first, frame[0], frame[-1]] for first, frame in zip(time, lists)]
    rank = max(map(len, lists))
    if rank == 1:
        rank = max(x.rank - axis - 1, 1)
    size, stride, pads, dilation = (each * rank if len(each) == 1 else each for each in lists)
    if min(pads) < 0:
        raise RFGraphError(f"its pad is {min(pads)}, but must be at least 0")
    return ops.Kernel(size, stride, pads, dilation, ops.round_toward_zero)


def _convolve(call: Call, x: ops.Value, outputs: int = 0, groups: int = 0, transposed: bool = False) -> ops.Output:
    """`outputs` and `groups` replace the layer's own."""
    params = call.params_in(*_CONVOLUTION_PARAMS)
    axis = x.dim(params.int("axis", 1))
    kernel = _kernel(params, x, axis)
    outputs, groups = outputs or params.int("num_output"), groups or params.int("group", 1)
    if x.shape[axis] % max(groups, 1) and not call.knows_channels:
        groups = 1
    # Caffe accepts a single kernel_size on a bottom with no spatial axis, and only mixes its channels.
    if axis == x.rank - 1 and len(params.ints("kernel_size")) == 1 and "kernel_depth" not in params:
        return ops.combine([mix_channels(x, axis, outputs, groups)])
    return (ops.convolve_transposed if transposed else ops.convolve)(x, kernel, outputs, groups, axis)


@rule("Convolution NdConvolution DepthwiseConvolution", complete=True)
def convolution(call: Call) -> Results:
    """Window; `hole` and `filter_stride` are dilations. A bottom with no top of its own is a fused sum."""
    if "pooling_param" in call.layer.block:
        call.warn("has a pooling_param, which is ignored as in BVLC Caffe; if its fork pools too, add a Pooling layer")
    if len(call.site.tensors) >= len(call.bottoms):
        return [_convolve(call, x) for x in call.bottoms]
    return ops.combine([call.step(_convolve(call, call[0])), *call.bottoms[1:]])


@rule("Im2col")
def image_to_columns(call: Call) -> Results:
    """Window over each channel alone."""
    params, x = call.params_in("convolution_param"), call[0]
    axis = x.dim(params.int("axis", 1))
    taps = prod(_kernel(params, x, axis).over(x.shape[axis + 1 :]).kernel)
    return _convolve(call, x, x.shape[axis] * taps, x.shape[axis])


@rule("Local")
def locally_connected(call: Call) -> Results:
    """Window with other weights at each position."""
    output = _convolve(call, call.image())
    output.constants = [ops.Value(output.shape or ())]
    return output


def _pool(call: Call, x: ops.Value, rounding: Rounding | None = None) -> Results:
    """A second top holds the places of the maxima. Without `rounding`, the layer's fields choose."""
    params = call.params_in(*_POOLING_PARAMS)
    if params.flag("fused_eltwise", False):
        x = call.step(ops.combine(call.bottoms))
    if params.flag("global_pooling", False):
        return [ops.global_pool(x)] * 2
    kernel = _kernel(params, x)
    return [ops.pool(x, kernel._replace(rounding=rounding or _rounding(params, kernel)))] * 2


def _rounding(params: Block, kernel: ops.Kernel) -> Rounding:
    floors = params.word("round_mode") in ("FLOOR", "1") or params.flag("torch_pooling", False)
    if floors or not params.flag("ceil_mode", True):
        return ops.round_down
    # Padding on any one axis makes Caffe drop a last window that starts past the data, on all of them.
    is_padded = isinstance(kernel.padding, list) and any(kernel.padding)
    return ops.round_up_within if is_padded else ops.round_up


def _clip(call: Call) -> ops.Value:
    """The bottom of one of C3D's layers, which have no default for their window's length in time."""
    if "kernel_depth" not in call.params_in(*_CONVOLUTION_PARAMS, *_POOLING_PARAMS):
        raise UnavailableError("the field 'kernel_depth'")
    return call[0]


entry(
    "Deconvolution", TRANSPOSED, lambda call: [_convolve(call, x, transposed=True) for x in call.bottoms], complete=True
)
entry(
    "ConvolutionDepthwise",
    "Window over each channel alone.",
    lambda call: _convolve(call, call[0], call[0].shape[1], call[0].shape[1]),
)
entry("DeformableConvolution", DYNAMIC, lambda call: ops.deformed(call.bottoms, _convolve(call, call[0]).shape))
entry(
    "Pooling",
    "Window that rounds up, unless `round_mode`, `ceil_mode` or `torch_pooling` says not to; or global.",
    lambda call: _pool(call, call[0]),
)
entry("NdPooling", "Window that rounds down.", lambda call: _pool(call, call[0], ops.round_toward_zero))
entry(
    "SPP",
    "Global: its bins grow with the map.",
    lambda call: ops.pyramid_pool(call.image(), call.params.int("pyramid_height")),
)
entry("Convolution3D", WINDOW, lambda call: _convolve(call, _clip(call)))
entry("Deconvolution3D", TRANSPOSED, lambda call: _convolve(call, _clip(call), transposed=True))
entry("Pooling3D", "Window that always rounds up.", lambda call: _pool(call, _clip(call), ops.round_up))


@rule("LRN")
def local_response_norm(call: Call) -> Results:
    """Mixes neighbouring channels; a window with `WITHIN_CHANNEL`."""
    size = call.params.int("local_size", 5)
    if call.params.word("norm_region") in ("WITHIN_CHANNEL", "1"):
        return ops.pool(call[0], ops.Kernel((size, size), padding=[((size - 1) // 2, size // 2)] * 2))
    return ops.across_channels(call[0], size)


def _correlation(call: Call, is_along_rows: bool) -> Results:
    params = call.params_in("correlation_param")
    farthest, step, pad = params.int("max_displacement"), params.int("stride_2", 1), params.int("pad", 0)
    radius = farthest // step
    shifts = range(-radius * step, radius * step + 1, step)
    shifts_by_axis, margins = [shifts, shifts], [pad - farthest] * 2
    if is_along_rows:
        # Looking left, the fork starts a step too far, and so never tries a shift of 0.
        one_way = {-1: range(shifts.start - step, 0, step), 1: shifts[radius:]}
        shifts_by_axis = [range(1), one_way.get(params.int("single_direction", 0), shifts)]
        margins = [0, pad - farthest]
    patch = ops.Kernel(params.int("kernel_size"), params.int("stride_1", 1), margins)
    return ops.correlate(call.image(0), call.image(1), patch, shifts_by_axis)


entry("Correlation", "Compares patches at every shift.", partial(_correlation, is_along_rows=False))
entry("Correlation1D", "Compares patches at every shift.", partial(_correlation, is_along_rows=True))


def _window_behind(call: Call) -> ops.Kernel | None:
    """That of the pool whose mask is the second bottom."""
    pool = call.pool_behind(call[1])
    return ops.Kernel(*pool.geometry) if pool and pool.geometry else None


@rule("Unpooling")
def unpooling(call: Call) -> Results:
    """Puts each cell where the mask says; without one, at the start of its window or, unless MAX, all over it."""
    params, x = call.params, call.image()
    sizes = params.sides("unpool", params.int("unpool_size", 0))
    is_max = params.word("unpool", "MAX") in ("MAX", "0")
    mask = call.image(1) if is_max and len(call.bottoms) > 1 else None
    kernel = (mask and _window_behind(call)) or _kernel(params, x)
    if not all(sizes):
        sizes = ops.unpooled_sizes(x, kernel)
    return ops.unpool(x, mask, kernel._replace(size=1) if is_max and mask is None else kernel, sizes)


@rule("Upsample")
def upsample(call: Call) -> Results:
    """Nearest resampling; with a second bottom, SegNet's unpooling."""
    params, x = call.params, call.image()
    if len(call.bottoms) == 1:
        name, default = ("stride", 2) if _has_any_side(params, "stride") else ("scale", 1)
        return ops.resize(x, ops.by_scales(x, (2, 3), params.sides(name, params.int(name, default))))
    scales = params.sides("scale", params.int("scale", 2))
    sizes = [
        params.int(f"upsample_{side}", length * scale - params.flag(f"pad_out_{side}", False))
        for side, length, scale in zip("hw", x.shape[2:], scales)
    ]
    return ops.unpool(x, call[1], _window_behind(call) or ops.Kernel(scales, scales), sizes)


@rule("Interp", complete=True)
def interpolation(call: Call) -> Results:
    """Bilinear resampling with aligned corners."""
    params = call.params
    x = ops.pad(call.image(), (2, 3), [(min(params.int("pad_beg", 0), 0), min(params.int("pad_end", 0), 0))] * 2)
    shrink, zoom = params.int("shrink_factor", 1), params.int("zoom_factor", 1)
    factors = sum(name in params for name in ("shrink_factor", "zoom_factor"))
    for axis, side in ((2, "height"), (3, "width")):
        length = x.shape[axis]
        if params.flag("use_blob_size", False) or (len(call.bottoms) > 1 and not factors and side not in params):
            size = call.image(1).shape[axis]
        elif factors == 1 or (factors and side not in params):
            size = (length - 1) // shrink * zoom + 1
        else:
            size = params.int(side)
        grid = corner_grid(length, size)
        if factors and (size - 1) * shrink == (length - 1) * zoom:  # this spacing holds at every size
            grid = Grid(Fraction(shrink, zoom))
        x = resample(x, axis, size, grid, lobes=1)
    return resampled(x)


def _wanted_size(call: Call, prefix: str = "") -> list[int]:
    """The height and width of a second bottom, or else those that the fields state."""
    if len(call.bottoms) > 1:
        return list(call.image(1).shape[2:])
    return [call.params.int(prefix + side) for side in ("height", "width")]


@rule("MaskResize")
def mask_resize(call: Call) -> Results:
    """Bilinear resampling from the first cell on."""
    x, sizes = call.image(), _wanted_size(call, "output_")
    return ops.resize(x, ops.to_sizes(x, (2, 3), sizes), ops.Sampling(ops.Filter.LINEAR))


@rule("Resample", complete=True)
def flownet_resample(call: Call) -> Results:
    """Nearest, bilinear or cubic resampling, antialiased by default."""
    x, sizes, lobes = call.image(), _wanted_size(call), _FLOWNET_FILTERS.get(call.params.word("type", "LINEAR"))
    if lobes is None:
        raise UnavailableError("a 'type' of NEAREST, LINEAR or CUBIC")
    spacings = [Fraction(length, size) for length, size in zip(x.shape[2:], sizes)]
    # The fork centres each axis by the other's spacing. Its nearest cell is the floor of half a cell further on.
    grids = [Grid(own, (other - 1) / 2 if lobes else other / 2) for own, other in zip(spacings, reversed(spacings))]
    return resample_map(x, sizes, grids, lobes, call.params.flag("antialias", True), repeats_edge=False)


@rule("Downsample", complete=True)
def flownet_downsample(call: Call) -> Results:
    """Antialiased bilinear resampling with aligned corners."""
    x, sizes = call.image(), _wanted_size(call, "top_")
    grids = [corner_grid(length, size) for length, size in zip(x.shape[2:], sizes)]
    return resample_map(x, sizes, grids, lobes=1, antialias=True, repeats_edge=False)
