"""Operators that rearrange cells by a fixed rule."""

from collections.abc import Callable
from functools import partial
from math import prod

from rfgraph import ops
from rfgraph.errors import MisfitError
from rfgraph.graph.text import dims
from rfgraph.graph.value import common_shape
from rfgraph.importers.onnx.node import Node, entry, foldable_entry, foldable_rule, rule
from rfgraph.ops import Results
from rfgraph.ops.summaries import JOINS, REARRANGES, REPEATS

CHANNELS = "Rearranges channels."
_PAD_MODES = {mode: mode for mode in ("constant", "edge", "reflect", "wrap")}


def _shuffle(shuffle: Callable[..., Results], node: Node) -> Results:
    blocks_first = node.choice("mode", {"DCR": True, "CRD": False}, "DCR")
    return shuffle(node[0], [node.attr("blocksize")] * 2, blocks_first=blocks_first)


entry("Transpose", REARRANGES, lambda node: ops.transpose(node[0], node.stated("perm") or range(node[0].rank)[::-1]))
entry("Unsqueeze ms/ExpandDims", REARRANGES, lambda node: node[0].unsqueeze(node.ints(1, "axes")))
entry("Squeeze", REARRANGES, lambda node: ops.squeeze(node[0], node.ints(1, "axes")))
entry("Expand", REPEATS, lambda node: node[0].broadcast(common_shape([node[0].shape, tuple(node.ints(1))])))
entry(
    "ms/QLinearConcat",
    "Joins.",
    lambda node: ops.concatenate(node.given(*range(2, len(node.inputs), 3)), node.attr("axis")),
)
foldable_entry(
    "CenterCropPad",
    "Cuts or pads.",
    lambda node: ops.centre(node[0], node.attr("axes", range(node[0].rank)), node.ints(1)),
)
entry("DepthToSpace", "Pixel shuffle.", partial(_shuffle, ops.depth_to_space))
entry("SpaceToDepth", "Pixel unshuffle.", partial(_shuffle, ops.space_to_depth))
entry("Concat", JOINS, lambda node: ops.concatenate(node.site.operands, node.attr("axis", 1)))
entry("nchwc/ReorderInput", CHANNELS, lambda node: node[0].moved(-1, 1) if node.flag("channels_last") else node[0])


@rule("nchwc/ReorderOutput")
def reorder_output(node: Node) -> Results:
    """Rearranges channels."""
    x = node[0].pad(1, 0, node.attr("channels") - node[0].shape[1])
    return x.moved(1, -1) if node.flag("channels_last") else x


@rule("Reshape")
def reshape(node: Node) -> Results:
    """Rearranges."""
    x, target = node[0], node.ints(1, "shape")
    return x.reshape(target) if node.flag("allowzero") else ops.reshape(x, target)


@rule("Flatten")
def flatten(node: Node) -> Results:
    """Rearranges."""
    axis, shape = node.attr("axis", 1), node[0].shape
    return node[0].reshape((prod(shape[:axis]), prod(shape[axis:])))


@rule("Tile")
def tile(node: Node) -> Results:
    """Repeats; global if it repeats a one-cell spatial axis."""
    x = node[0]
    return x.tile(x.dim(node.integer(2)), node.integer(1)) if node.opset < 6 else ops.tile(x, node.ints(1))


@rule("Split")
def split(node: Node) -> Results:
    """Cuts."""
    x, sizes = node[0], node.ints(1, "split")
    axis = x.dim(node.attr("axis", 0))
    return x.pieces(axis, sizes) if sizes else ops.chunks(x, axis, len(node.site.tensors))


@rule("Slice DynamicSlice")
def slice_(node: Node) -> Results:
    """Cuts; dynamic if its limits come from the data."""
    x, starts = node[0], node.ints(1, "starts")
    axes, steps = node.ints(3, "axes") or range(len(starts)), node.ints(4) or [1] * len(starts)
    for axis, start, end, step in zip(map(x.dim, axes), starts, node.ints(2, "ends"), steps, strict=True):
        # Python would take a start before the axis as empty when going backwards; ONNX clamps it.
        x = x.slice(axis, range(x.shape[axis])[max(start, -x.shape[axis]) : end : step])
    return x


@foldable_rule("Pad ms/Pad")
def pad(node: Node) -> Results:
    """Pads, in constant, edge, reflect or wrap mode."""
    x, mode = node[0], node.choice("mode", _PAD_MODES, "constant")
    amounts = node.ints(1, "paddings" if "paddings" in node.attributes else "pads")
    axes = node.ints(3) or range(x.rank)
    if len(amounts) != 2 * len(axes):
        raise MisfitError(f"it has {len(amounts)} amounts for a tensor of shape {dims(x.shape)}")
    fill = node.optional(2) or node.attr("value", 0)
    return ops.pad(x, axes, list(zip(amounts, amounts[len(axes) :])), mode, fill)


@rule("Crop")
def crop(node: Node) -> Results:
    """Cuts."""
    x, (left, top, right, bottom) = node[0], node.attr("border")
    ops.require_rank(x, 4)
    sizes = node.attr("scale", None) or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return ops.crop(x, (2, 3), (top, left), sizes)
