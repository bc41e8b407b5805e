"""Operators that rearrange cells by a fixed rule."""

from math import prod

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.outputs import concatenate
from rfgraph.graph.text import dims
from rfgraph.graph.value import common_shape
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops.builder import Results
from rfgraph.ops.resizing import resampled
from rfgraph.ops.windows import require_rank


@rule("Reshape")
def reshape(node: Node) -> Results:
    """Rearranges."""
    x, copies = node[0], not node.attr("allowzero", 0)
    return x.reshape(
        [x.shape[x.dim(dim)] if copies and not size else size for dim, size in enumerate(node.ints(1, "shape"))]
    )


@rule("Flatten")
def flatten(node: Node) -> Results:
    """Rearranges."""
    axis, shape = node.attr("axis", 1), node[0].shape
    return node[0].reshape((prod(shape[:axis]), prod(shape[axis:])))


@rule("Transpose")
def transpose(node: Node) -> Results:
    """Rearranges."""
    order = node.attr("perm", None) or range(node[0].rank)[::-1]
    require_rank(node[0], len(order))
    return node[0].transpose(order)


@rule("Squeeze")
def squeeze(node: Node) -> Results:
    """Rearranges."""
    return node[0].squeeze(node.ints(1, "axes") or [dim for dim, length in enumerate(node[0].shape) if length == 1])


@rule("Unsqueeze")
@rule("ExpandDims", MICROSOFT)
def unsqueeze(node: Node) -> Results:
    """Rearranges."""
    return node[0].unsqueeze(node.ints(1, "axes"))


@rule("Expand")
def expand(node: Node) -> Results:
    """Repeats; global if it repeats a one-cell spatial axis."""
    return node[0].broadcast(common_shape([node[0].shape, tuple(node.ints(1))]))


@rule("Tile")
def tile(node: Node) -> Results:
    """Repeats; global if it repeats a one-cell spatial axis."""
    x = node[0]
    if node.opset < 6:
        return x.tile(x.dim(node.ints(2)[0]), node.ints(1)[0])
    require_rank(x, len(node.ints(1)))
    for axis, repeats in enumerate(node.ints(1)):
        x = x.tile(axis, repeats)
    return x


@rule("Concat")
def concat(node: Node) -> Results:
    """Joins. Zeros, a cache or the map's own ends beside a map count as padding."""
    return concatenate(node.site.operands, node.attr("axis", 1))


@rule("QLinearConcat", MICROSOFT)
def quantised_concat(node: Node) -> Results:
    """Joins."""
    return concatenate([node[position] for position in range(2, len(node.inputs), 3)], node.attr("axis"))


@rule("Split")
def split(node: Node) -> Results:
    """Cuts."""
    x, parts = node[0], len(node.site.tensors)
    axis = x.dim(node.attr("axis", 0))
    sizes = node.ints(1, "split")
    if not sizes:
        longest = -(-x.shape[axis] // parts)
        sizes = [longest] * (parts - 1) + [x.shape[axis] - longest * (parts - 1)]
    return x.pieces(axis, sizes)


@rule("Slice DynamicSlice")
def slice_(node: Node) -> Results:
    """Cuts; dynamic if its limits come from the data."""
    x, starts = node[0], node.ints(1, "starts")
    axes, steps = node.ints(3, "axes") or range(len(starts)), node.ints(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, node.ints(2, "ends"), steps, strict=True):
        length = x.shape[x.dim(axis)]
        # Python would take a start before the axis as empty when going backwards; ONNX clamps it.
        x = x.slice(x.dim(axis), range(length)[max(start, -length) : end : step])
    return x


@rule("Pad")
@rule("Pad", MICROSOFT)
def pad(node: Node) -> Results:
    """Pads, in constant, edge, reflect or wrap mode."""
    x, mode = node[0], node.attr("mode", "constant")
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise RFGraphError(f"its mode '{mode}' is not one that ONNX defines")
    amounts = node.ints(1, "paddings" if "paddings" in node.attributes else "pads")
    axes = node.ints(3) or range(x.rank)
    if len(amounts) != 2 * len(axes):
        raise MisfitError(f"it has {len(amounts)} amounts for a tensor of shape {dims(x.shape)}")
    for axis, before, after in zip(axes, amounts, amounts[len(axes) :]):
        x = x.pad(x.dim(axis), before, after, mode)
    return x


@rule("CenterCropPad")
def centre_crop_pad(node: Node) -> Results:
    """Cuts or pads."""
    x = node[0]
    for axis, size in zip(node.attr("axes", range(x.rank)), node.ints(1), strict=True):
        change = size - x.shape[x.dim(axis)]
        x = x.pad(x.dim(axis), int(change / 2), change - int(change / 2))
    return x


@rule("Crop")
def crop(node: Node) -> Results:
    """Cuts."""
    x, (left, top, right, bottom) = node[0], node.attr("border")
    require_rank(x, 4)
    height, width = node.attr("scale", None) or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return x.pad(2, -top, top + height - x.shape[2]).pad(3, -left, left + width - x.shape[3])


@rule("DepthToSpace")
def depth_to_space(node: Node) -> Results:
    """Pixel shuffle."""
    x, block = node[0], node.attr("blocksize")
    require_rank(x, 4)
    channels = x.shape[1] // block**2
    if node.attr("mode", "DCR") == "DCR":
        x = x.split(1, (block, block, channels)).transpose((0, 3, 4, 1, 5, 2))
    else:
        x = x.split(1, (channels, block, block)).transpose((0, 1, 4, 2, 5, 3))
    return resampled(x.join(4, 2).join(2, 2), (2, 3))


@rule("SpaceToDepth")
def space_to_depth(node: Node) -> Results:
    """Pixel unshuffle."""
    x, block = node[0], node.attr("blocksize")
    require_rank(x, 4)
    x = x.split(3, (x.shape[3] // block, block)).split(2, (x.shape[2] // block, block))
    order = (0, 3, 5, 1, 2, 4) if node.attr("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return resampled(x.transpose(order).join(1, 3), (2, 3))


@rule("ReorderInput ReorderOutput", "com.microsoft.nchwc")
def reorder(node: Node) -> Results:
    """Rearranges channels."""
    x, last = node[0], node.attr("channels_last", 0)
    if node.site.op == "ReorderInput":
        return x.moved(-1, 1) if last else x
    x = x.pad(1, 0, node.attr("channels") - x.shape[1])
    return x.moved(1, -1) if last else x
