"""Caffe's convolutions, pools and resamplings."""

from fractions import Fraction
from functools import partial
from math import prod

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output, data_driven
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.importers.caffe.prototxt import Block
from rfgraph.importers.caffe.rules import Call, rule
from rfgraph.ops import resizing, windows
from rfgraph.ops.builder import Results

_TEMPORAL = {"kernel_size": "kernel_depth", "stride": "temporal_stride", "pad": "temporal_pad"}


def _per_axis(params: Block, name: str, rank: int, default: int | None) -> Shape:
    stem = name.removesuffix("_size")
    listed = params.ints(name) or params.ints(f"{name}_3d")
    if f"{stem}_h" in params or f"{stem}_w" in params:
        if listed:
            raise RFGraphError(f"it has both {name} and {stem}_h or {stem}_w")
        if rank != 2:
            raise MisfitError(f"{stem}_h and {stem}_w are for two spatial axes, but it gets {rank}")
        return params.int(f"{stem}_h", default), params.int(f"{stem}_w", default)
    listed = listed or [params.int(name, default)]
    if len(listed) not in (1, rank):
        raise MisfitError(f"it has {len(listed)} values for {name}, but gets {rank} spatial axes")
    return tuple(listed * rank if len(listed) == 1 else listed)


def _geometry(call: Call, params: Block, first: int) -> Geometry:
    rank, c3d = call[0].rank - first, call.layer.kind.endswith("3d")
    if rank < 1 or (c3d and rank != 3):
        raise MisfitError(
            f"the tensor of shape {dims(call[0].shape)} that it gets has the wrong number of dimensions",
            rank=5 if c3d else 4,
        )
    fields = {"kernel_size": None, "stride": 1, "pad": 0}
    kernel, stride, pads = (
        (params.int(_TEMPORAL[name], default), *_per_axis(params, name, 2, default))
        if c3d
        else _per_axis(params, name, rank, default)
        for name, default in fields.items()
    )
    if min(pads) < 0:
        raise RFGraphError(f"its pad is {min(pads)}, but must be at least 0")
    alias = next(
        (name for name in ("hole", "filter_stride") if any(name + end in params for end in ("", "_h", "_w"))),
        "dilation",
    )
    return Geometry(kernel, stride, tuple(zip(pads, pads)), _per_axis(params, alias, rank, 1))


def _truncating(length: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
    """C++ divides toward zero, so a window that overhangs by less than a stride still gives one output."""
    room = length + sum(pads) - extent
    return (room // stride if room >= 0 else -(-room // stride)) + 1


def _convolve(call: Call, x: Value) -> Output:
    layer = call.layer
    params = layer.params("convolution_param", "convolution3d_param", "deformable_convolution_param")
    axis = x.dim(params.int("axis", 1))
    geometry, channels = _geometry(call, params, axis + 1), x.shape[axis]
    if layer.kind == "im2col":
        outputs, groups = channels * prod(geometry.kernel), channels
    elif layer.kind == "convolutiondepthwise":
        outputs = groups = channels
    else:
        outputs, groups = params.int("num_output"), params.int("group", 1)
    if channels % max(groups, 1) and x.key is not None and call.builder.assumptions:
        groups = 1  # an assumed layer may have changed the channel count unseen
    x = windows.mix_channels(x, axis, outputs, groups)
    if layer.kind.startswith("deconvolution"):
        return windows.scatter(x, geometry, windows.transposed_lengths(x.shape[axis + 1 :], geometry), first=axis + 1)
    return windows.slide(x, geometry, "Conv", _truncating, axis + 1)


@rule("Convolution Convolution3D NdConvolution ConvolutionDepthwise DepthwiseConvolution Im2col")
def convolution(call: Call) -> Results:
    """Window; `hole` and `filter_stride` are dilations."""
    return [_convolve(call, bottom) for bottom in call.bottoms]


@rule("Deconvolution Deconvolution3D")
def deconvolution(call: Call) -> Results:
    """Transposed window."""
    return convolution(call)


@rule("DeformableConvolution")
def deformable_convolution(call: Call) -> Results:
    """Dynamic."""
    output = data_driven(call.bottoms, _convolve(call, call[0]).shape)
    output.kind = "Conv"
    return output


def _pooled_length(
    rounding: windows.Rounding, clips: bool, length: int, extent: int, stride: int, pads: tuple[int, int]
) -> int:
    size = rounding(length, extent, stride, pads)
    return size - (clips and (size - 1) * stride >= length + pads[0])


@rule("Pooling Pooling3D")
def pooling(call: Call) -> Results:
    """Window that rounds up, unless `round_mode`, `ceil_mode` or `torch_pooling` says not to; or global."""
    params, x = call.layer.params("pooling_param", "pooling3d_param"), call[0]
    if params.flag("global_pooling", False):
        pooled = x.reduce(range(2, x.rank))
        return [Output(pooled.shape, [pooled], "Pool")] * 2
    geometry = _geometry(call, params, 2)
    floors = (
        params.word("round_mode") in ("FLOOR", "1")
        or not params.flag("ceil_mode", True)
        or params.flag("torch_pooling", False)
    )
    # Padding on any one axis makes Caffe drop a last window that starts past the data, on all of them.
    rounding = partial(_pooled_length, windows.round_down if floors else windows.round_up, any(map(any, geometry.pads)))
    return [windows.slide(x, geometry, "Pool", rounding)] * 2


@rule("LRN")
def local_response_norm(call: Call) -> Results:
    """Mixes neighbouring channels; a window with `WITHIN_CHANNEL`."""
    params, x = call.layer.params("lrn_param"), call[0]
    size = params.int("local_size", 5)
    if params.word("norm_region") not in ("WITHIN_CHANNEL", "1"):
        return windows.across_channels(x, size)
    windows.require_rank(x, 4)
    return windows.slide(x, Geometry((size, size), (1, 1), (((size - 1) // 2, size // 2),) * 2, (1, 1)), "Pool")


@rule("SPP")
def spatial_pyramid(call: Call) -> Results:
    """Global: its bins grow with the map."""
    x, height = call[0], call.layer.params("spp_param").int("pyramid_height")
    windows.require_rank(x, 4)
    if not 0 < height <= 16:
        raise RFGraphError(f"its pyramid_height is {height}, but should be from 1 to 16")
    shape = (*x.shape[:2], 1, 1) if height == 1 else (x.shape[0], x.shape[1] * (4**height - 1) // 3)
    pooled = x.reduce((2, 3)) if height == 1 else x.reduce((2, 3), keep=False).mix(1, shape[1])
    return Output(shape, [pooled], "Pool")


@rule("Interp")
def interpolation(call: Call) -> Results:
    """Bilinear resampling with aligned corners."""
    params, x = call.layer.params("interp_param"), call[0]
    windows.require_rank(x, 4)
    by_factor = "shrink_factor" in params or "zoom_factor" in params
    one_factor = ("shrink_factor" in params) != ("zoom_factor" in params)
    for axis, side in ((2, "height"), (3, "width")):
        x = x.pad(axis, min(params.int("pad_beg", 0), 0), min(params.int("pad_end", 0), 0))
        length, shrink, zoom = x.shape[axis], params.int("shrink_factor", 1), params.int("zoom_factor", 1)
        if params.flag("use_blob_size", False) or (len(call.bottoms) > 1 and not by_factor and side not in params):
            size = call[1].shape[axis]
        elif one_factor or (by_factor and side not in params):
            size = (length - 1) // shrink * zoom + 1
        else:
            size = params.int(side)
        grid = resizing.corner_grid(length, size)
        if by_factor and (size - 1) * shrink == (length - 1) * zoom:  # this spacing holds at every size
            grid = resizing.Grid(Fraction(shrink, zoom))
        x = resizing.resample(x, axis, size, grid, lobes=1)
    return resizing.resampled(x)


@rule("Upsample")
def upsample(call: Call) -> Results:
    """Nearest resampling; with a second bottom, SegNet's unpooling."""
    params, x = call.layer.params("upsample_param"), call[0]
    windows.require_rank(x, 4)
    if len(call.bottoms) > 1:
        return _unpool(call, params)
    for axis, side in ((2, "h"), (3, "w")):
        strided = any(name in params for name in ("stride", "stride_h", "stride_w"))
        scale = params.int(f"stride_{side}", params.int("stride", 2)) if strided else params.int("scale", 1)
        x = resizing.resample(x, axis, x.shape[axis] * scale, resizing.Grid(Fraction(1, max(scale, 1))), lobes=0)
    return resizing.resampled(x)


def _unpool(call: Call, params: Block) -> Output:
    x, mask = call[0], call[1]
    scales = tuple(params.int(f"scale_{side}", params.int("scale", 2)) for side in "hw")
    sizes = [
        params.int(f"upsample_{side}", length * scale - params.flag(f"pad_out_{side}", False))
        for side, length, scale in zip("hw", x.shape[2:], scales)
    ]
    pool = call.builder.layers.get(mask.key or "")
    geometry = (pool and pool.geometry) or Geometry(scales, scales, ((0, 0),) * 2, (1, 1))
    parts = [windows.scatter(each.broadcast(x.shape), geometry, sizes).parts[0] for each in (x, mask)]
    return Output(parts[0].shape, parts, "Resample", geometry)
