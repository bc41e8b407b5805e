"""Convolutions and pools, plain, transposed and quantised."""

from collections.abc import Sequence
from math import prod

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Fold
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops import windows
from rfgraph.ops.builder import Results

NCHWC = "com.microsoft.nchwc"


def _geometry(node: Node, kernel: Sequence[int]) -> Geometry:
    """As the attributes state it, before `auto_pad`."""
    rank = len(kernel)
    pads = node.attr("pads", None) or [0] * 2 * rank
    if len(pads) != 2 * rank or min(pads, default=0) < 0:
        raise RFGraphError(f"its pads are {pads}, but should be {2 * rank} numbers of at least 0")
    stride, dilation = (tuple(node.attr(name, None) or (1,) * rank) for name in ("strides", "dilations"))
    return Geometry(tuple(kernel), stride, tuple(zip(pads, pads[rank:])), dilation)


def _auto_pad(node: Node) -> str:
    mode: str = node.attr("auto_pad", "") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise RFGraphError(f"its auto_pad '{mode}' is not one that ONNX defines")
    return mode


def _halves(total: int, mode: str) -> tuple[int, int]:
    small = max(total, 0) // 2
    return (small, max(total, 0) - small) if mode == "SAME_UPPER" else (max(total, 0) - small, small)


def _slide(node: Node, x: Value, kernel: Sequence[int], kind: str) -> Output:
    geometry, mode = _geometry(node, kernel), _auto_pad(node)
    rounding = windows.round_up_within if node.attr("ceil_mode", 0) else windows.round_down
    if mode == "VALID":
        geometry = geometry._replace(pads=((0, 0),) * len(kernel))
    elif mode != "NOTSET":
        sides = zip(x.shape[2:], windows.extents(geometry), geometry.stride)
        pads = tuple(
            _halves((length - 1) // stride * stride + extent - length, mode) for length, extent, stride in sides
        )
        geometry, rounding = geometry._replace(pads=pads), windows.round_down
    return windows.slide(x, geometry, kind, rounding)


def _channels_last(node: Node) -> bool:
    return node.site.op.startswith("Nhwc") or bool(node.attr("channels_last", 0))


def _channels_first(node: Node, x: Value, rank: int) -> Value:
    windows.require_rank(x, rank)
    return x.moved(-1, 1) if _channels_last(node) else x


def _own_layout(node: Node, output: Output) -> Output:
    if _channels_last(node):
        output.parts = [output.parts[0].moved(1, -1)]
        output.shape = output.parts[0].shape
    return output


def _require_channels(node: Node, x: Value, wanted: int) -> None:
    # An assumed operator may change the channel count unseen, and blocked layouts round it up.
    if x.shape[1] != wanted and not (node.scope.builder.assumptions or node.proto.domain == NCHWC):
        raise MisfitError(f"it takes {wanted} channels, but gets {dims(x.shape)}", wanted)


@rule("Conv ConvInteger QLinearConv")
@rule("FusedConv NhwcConv NhwcFusedConv QLinearConv", MICROSOFT)
@rule("Conv", NCHWC)
def convolution(node: Node) -> Results:
    """Window."""
    op, groups = node.site.op, node.attr("group", 1)
    weight = node[3 if op == "QLinearConv" else 1].shape
    x = _channels_first(node, node[0], len(weight))
    kernel = node.attr("kernel_shape", None)
    if op.startswith("Nhwc") and (weight[1] * groups != x.shape[1] or (kernel and tuple(kernel) != weight[2:])):
        weight = (weight[0], weight[-1], *weight[1:-1])
    if kernel and tuple(kernel) != weight[2:]:
        windows.extents(_geometry(node, kernel))
        raise RFGraphError(f"its kernel_shape is {dims(kernel)}, but its weights are {dims(weight)}")
    _require_channels(node, x, weight[1] * groups)
    if node.proto.domain == NCHWC and groups > 1 and x.shape[1] < weight[1] * groups:
        x = x.pad(1, 0, weight[1] * groups - x.shape[1])
    output = _own_layout(node, _slide(node, windows.mix_channels(x, 1, weight[0], groups), weight[2:], "Conv"))
    added = node.optional(3) if "Fused" in op or node.proto.domain == NCHWC else None
    if added is not None:
        output.parts = [*output.parts, added.broadcast(output.parts[0].shape)]
    return output


@rule("MaxPool AveragePool LpPool")
@rule("NhwcMaxPool QLinearAveragePool", MICROSOFT)
@rule("MaxPool AveragePool", NCHWC)
def pool(node: Node) -> Results:
    """Window."""
    kernel = node.attr("kernel_shape")
    x = _channels_first(node, node[0], len(kernel) + 2)
    return [_own_layout(node, _slide(node, x, kernel, "Pool")) for _ in node.site.tensors]


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
@rule("QLinearGlobalAveragePool", MICROSOFT)
@rule("GlobalAveragePool GlobalMaxPool", NCHWC)
def global_pool(node: Node) -> Results:
    """Global."""
    pooled = node[0].reduce(range(1, node[0].rank - 1) if _channels_last(node) else range(2, node[0].rank))
    return Output(pooled.shape, [pooled], "Pool")


@rule("ConvTranspose")
def transposed_convolution(node: Node) -> Results:
    """Transposed window."""
    x, weight, groups = node[0], node[1].shape, node.attr("group", 1)
    windows.require_rank(x, len(weight))
    _require_channels(node, x, weight[0])
    geometry, mode, rank = _geometry(node, weight[2:]), _auto_pad(node), x.rank - 2
    unpadded = geometry._replace(pads=((0, 0),) * rank)
    extra = node.attr("output_padding", None) or [0] * rank
    full = [
        length + more for length, more in zip(windows.transposed_lengths(x.shape[2:], unpadded), extra, strict=True)
    ]
    sizes = node.attr("output_shape", [])[-rank:]
    if not sizes and mode.startswith("SAME"):
        sizes = [min(length * stride, most) for length, stride, most in zip(x.shape[2:], geometry.stride, full)]
    if sizes:
        geometry = geometry._replace(pads=tuple(_halves(most - size, mode) for most, size in zip(full, sizes)))
    else:
        geometry = unpadded if mode == "VALID" else geometry
        sizes = [most - sum(pads) for most, pads in zip(full, geometry.pads)]
    return windows.scatter(windows.mix_channels(x, 1, weight[1] * groups, groups), geometry, sizes)


@rule("MaxUnpool")
def unpool(node: Node) -> Results:
    """Transposed window over the values and the indices."""
    geometry = _geometry(node, node.attr("kernel_shape"))
    windows.require_rank(node[0], len(geometry.kernel) + 2)
    usual = windows.transposed_lengths(node[0].shape[2:], geometry)
    sizes = node.ints(2)[2:] or usual
    operands = (node[0], node[1].broadcast(node[0].shape))
    parts = [windows.scatter(operand, geometry, sizes).parts[0] for operand in operands]
    return Output(parts[0].shape, parts, "Resample", geometry)


@rule("Col2Im")
def fold(node: Node) -> Results:
    """Transposed window over blocks."""
    x, image, geometry = node[0], node.ints(1), _geometry(node, node.ints(2))
    rank, kernel = len(image), geometry.kernel
    sides = zip(image, windows.extents(geometry), geometry.stride, geometry.pads, strict=True)
    blocks = tuple(windows.round_down(*side) for side in sides)
    x = x.split(2, blocks).split(1, (x.shape[1] // prod(kernel), *kernel))
    x = x.transpose([0, 1, *(dim for axis in range(rank) for dim in (2 + rank + axis, 2 + axis))])
    for axis, (size, taps, stride, pads, dilation) in enumerate(zip(image, *geometry), 2):
        x = x.join(axis, 2)
        x = x.mapped(Fold(axis, x.shape[axis], size, taps, stride, pads[0], dilation))
    return Output(x.shape, [x], "Resample", geometry)


@rule("CausalConvWithState", complete=True)
def causal_convolution(node: Node) -> Results:
    """Window."""
    x, state, kernel, dilation = node[0], node.optional(3), node[1].shape[-1], node.attr("dilation", 1)
    windows.require_rank(x, 3)
    history, length = (kernel - 1) * dilation, x.shape[2]
    padded = [x.pad(2, history, 0)] + ([state.pad(2, 0, length)] if state is not None and history else [])
    parts = [windows.slide(each, Geometry((kernel,), (1,), ((0, 0),), (dilation,)), "Conv").parts[0] for each in padded]
    parts += [weight.everywhere(x.shape) for weight in node.inputs[1:3] if weight is not None]
    kept = [each.slice(2, range(length, length + history)) for each in padded]
    return [
        Output(x.shape, parts, "Conv", Geometry((kernel,), (1,), ((history, 0),), (dilation,))),
        Output(kept[0].shape, kept),
    ]
