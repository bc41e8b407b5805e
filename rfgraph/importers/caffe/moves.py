"""The layers that cut, join and rearrange."""

from itertools import pairwise

from rfgraph import ops
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.text import dims
from rfgraph.importers.caffe.rules import Call, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.alignment import centring_offsets, is_larger_skip
from rfgraph.ops.summaries import REARRANGES

entry("Transpose", REARRANGES, lambda call: ops.transpose(call[0], call.params.needed_ints("dim")))
entry("ShuffleChannel", "Rearranges channels.", lambda call: ops.shuffle_channels(call[0], call.params.int("group", 1)))
entry("Tile", "Repeats.", lambda call: call[0].tile(call[0].dim(call.params.int("axis", 1)), call.params.int("tiles")))
entry("BatchReindex", "Pointwise: it selects along the batch only.", lambda call: call[0].mix(0, call[1].size))


@rule("Concat", complete=True)
def concat(call: Call) -> Results:
    """Joins. A larger skip connection is cropped about its centre, as in U-Net's fork."""
    params, first = call.params, call[0]
    axis, pieces = first.dim(params.int("concat_dim", params.int("axis", 1))), []
    for piece in call.bottoms:
        if axis == 1 and is_larger_skip(call.builder.layers, piece, first):  # other misfits are errors
            call.warn(
                f"joins {dims(first.shape)} and {dims(piece.shape)}; "
                "the larger is taken to be cropped about its centre, as U-Net's fork of Caffe does"
            )
            piece = ops.centre(piece, range(2, first.rank), first.shape[2:])
        pieces.append(piece)
    return ops.concatenate(pieces, axis)


@rule("Slice")
def slice_(call: Call) -> Results:
    """Cuts."""
    params, x, count = call.params, call[0], len(call.layer.tops)
    axis = x.dim(params.int("slice_dim", params.int("axis", 1)))
    cuts = [0, *params.ints("slice_point"), x.shape[axis]]
    sizes = [end - start for start, end in pairwise(cuts)] if len(cuts) > 2 else [x.shape[axis] // count] * count
    return x.pieces(axis, sizes)


@rule("Crop", complete=True)
def crop(call: Call) -> Results:
    """Cuts to the second bottom's size. Old FCN's CROP lines the two up by their centres."""
    params, x, like = call.params, call[0], call[1]
    ops.require_rank(like, x.rank)
    if "crop_param" not in call.layer.block:
        if call.layer.old:
            return centring_crop(call)
        _warn_if_centring_differs(call)
    axes = range(x.dim(params.int("axis", 2)), x.rank)
    offsets = params.ints("offset") or [0]
    return ops.crop(x, axes, offsets * len(axes) if len(offsets) == 1 else offsets, like.shape[axes.start :])


@rule("AutoCrop", complete=True)
def centring_crop(call: Call) -> Results:
    """Cuts to the second bottom's size, and lines the two up by their centres."""
    x, like = call[0], call[1]
    ops.require_rank(like, x.rank)
    return ops.crop(x, range(2, x.rank), centring_offsets(call.builder.layers, x, like), like.shape[2:])


def _warn_if_centring_differs(call: Call) -> None:
    offsets = centring_offsets(call.builder.layers, call[0], call[1])
    room = [own - wanted for own, wanted in zip(call[0].shape[2:], call[1].shape[2:])]
    if any(offsets) and all(0 <= offset <= most for offset, most in zip(offsets, room)):
        call.warn(
            "has no crop_param, so it is taken to crop at offset 0, as BVLC Caffe does; forks such as HED's line up "
            f"the centres. To choose, add crop_param {{ offset: 0 }} or crop_param {{ offset: {offsets} }}"
        )


@rule("CropCenter")
def crop_borders(call: Call) -> Results:
    """Cuts `crop_size` cells from both ends of each axis."""
    borders = call.params.needed_ints("crop_size")
    ops.require_rank(call[0], len(borders))
    return ops.pad(call[0], range(len(borders)), [(-border, -border) for border in borders])


@rule("Padding")
def padding(call: Call) -> Results:
    """Pads by `pad_beg` and `pad_end`, or crops where they are negative."""
    params = call.params
    if params.fields.keys() - {"pad_beg", "pad_end"}:
        raise UnavailableError("the fields 'pad_beg' and 'pad_end' alone")
    return ops.pad(call.image(), (2, 3), [(params.int("pad_beg", 0), params.int("pad_end", 0))] * 2)


@rule("Reshape")
def reshape(call: Call) -> Results:
    """Rearranges."""
    params, x = call.params, call[0]
    if params.fields and "shape" not in params:
        raise UnavailableError("the field 'shape'")
    start, count = x.dim(params.int("axis", 0), 1), params.int("num_axes", -1)
    return ops.reshape(x, params.shape("shape"), start, start + count if count >= 0 else None)


@rule("Flatten")
def flatten(call: Call) -> Results:
    """Rearranges."""
    params, x = call.params, call[0]
    return ops.flatten(x, x.dim(params.int("axis", 1)), x.dim(params.int("end_axis", -1)) + 1)


@rule("Permute")
def permute(call: Call) -> Results:
    """Rearranges."""
    order = call.params.ints("order")
    return call[0].transpose([*order, *(dim for dim in range(call[0].rank) if dim not in order)])


@rule("Reverse")
def reverse(call: Call) -> Results:
    """Mirrors; dynamic if a second bottom marks where sequences start."""
    if len(call.bottoms) > 1:
        return ops.data_driven(call.bottoms, max(call.bottoms, key=lambda each: each.size).shape)
    return ops.flip(call[0], [call.params.int("axis", 0)])


@rule("Flip")
def flip(call: Call) -> Results:
    """Mirrors."""
    is_flipped = {2: call.params.flag("flip_height", False), 3: call.params.flag("flip_width", True)}
    return ops.flip(call.image(), [axis for axis in is_flipped if is_flipped[axis]])


@rule("Tiling PixelShuffle")
def pixel_shuffle(call: Call) -> Results:
    """Depth to space."""
    params = call.params_in("tiling_param", "pixel_shuffle_param", "pixelshuffle_param")
    return ops.depth_to_space(call.image(), [params.int("tile_dim", 0) or params.int("upscale_factor")] * 2)


@rule("Reorg")
def reorganise(call: Call) -> Results:
    """Rearranges with Darknet's indexing, which is not space-to-depth."""
    params, x = call.params, call.image()
    if params.flag("reverse", False):
        return ops.depth_to_space(x, [params.int("stride")] * 2, blocks_first=True)
    return ops.darknet_reorg(x, params.int("stride"))


@rule("Gather Scatter", tolerant=True, complete=True)
def share_between_processes(call: Call) -> Results:
    """Pointwise: it moves the batch between processes, and is shown as in one."""
    if any(field.endswith("_param") for field in call.layer.block.fields):
        raise UnavailableError("a rule of its own: only the one that moves batches between processes is known")
    return call.bottoms


@rule("Filter", complete=True)
def batch_filter(call: Call) -> Results:
    """Pointwise: it selects along the batch only, whose length is shown as before."""
    return [ops.Output(x.shape, [x.spread([0]), call.bottoms[-1].everywhere(x.shape)]) for x in call.bottoms[:-1]]
