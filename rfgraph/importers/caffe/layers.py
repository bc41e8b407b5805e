"""Caffe's layers other than windows."""

from fractions import Fraction
from itertools import pairwise
from math import prod

from rfgraph.errors import MisfitError
from rfgraph.graph.layers import upstream
from rfgraph.graph.outputs import Output, combine, concatenate, data_driven, normalised
from rfgraph.graph.steps import Transposed, Window
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.importers.caffe.rules import Call, rule
from rfgraph.ops.builder import Results
from rfgraph.ops.resizing import resampled
from rfgraph.ops.windows import require_rank


@rule("""
    AbsVal BNLL Clip Dropout ELU Exp Log Power PReLU ReLU Sigmoid Split Swish TanH Threshold
    HardSigmoid HardSwish LeakyReLU Mish ReLU6 SeLu SeLuDropout
""")
def pointwise(call: Call) -> Results:
    """Pointwise."""
    return [call[0]] * len(call.layer.tops)


@rule("Silence HDF5Output")
def sink(call: Call) -> Results:
    """Has no output."""
    return []


@rule("Parameter")
def parameter(call: Call) -> Results:
    """Constant."""
    return Value(tuple(call.layer.params("parameter_param").block("shape").ints("dim")))


@rule("BatchNorm BN")
def batch_norm(call: Call) -> Results:
    """Pointwise with stored statistics; also global with the batch's own."""
    layer, x = call.layer, call[0]
    params = layer.params("batch_norm_param", "bn_param")
    if "bn_mode" in params:
        stored = params.word("bn_mode") in ("INFERENCE", "1")
    else:
        stored = params.flag("use_global_stats", layer.phase == "TEST" or params.flag("frozen", False))
    others = [dim for dim in range(x.rank) if dim != 1]
    statistics = [x.reduce(others)] * (len(layer.tops) - 1) if len(layer.tops) > 1 else []
    return [x if stored else normalised(x, others), *statistics]


@rule("MVN InstanceNorm GroupNorm")
def mean_variance_norm(call: Call) -> Results:
    """Pointwise, and global through its statistics."""
    return normalised(call[0], range(2, call[0].rank))


@rule("Normalize")
def l2_norm(call: Call) -> Results:
    """Mixes channels; also global unless `across_spatial` is false."""
    spatial = call.layer.params("norm_param").flag("across_spatial", True)
    return normalised(call[0], range(1, call[0].rank if spatial else 2))


@rule("Softmax")
def softmax(call: Call) -> Results:
    """Normalises its axis."""
    return normalised(call[0], [call.layer.params("softmax_param").int("axis", 1)])


@rule("Scale Bias")
def scale(call: Call) -> Results:
    """Pointwise; global if a second bottom is a gate."""
    x = call[0]
    if len(call.bottoms) == 1 or not call[1].rank:
        return x if len(call.bottoms) == 1 else combine(call.bottoms)
    return combine([x, _lined_up(call[1], x, x.dim(call.layer.params("scale_param", "bias_param").int("axis", 1)))])


def _lined_up(gate: Value, x: Value, axis: int) -> Value:
    return gate.unsqueeze(range(gate.rank, x.rank - axis)).broadcast(x.shape)


@rule("Axpy")
def scaled_sum(call: Call) -> Results:
    """Pointwise, and global through its gate."""
    return combine([_lined_up(call[0], call[1], 0), call[1], call[2]])


@rule("Eltwise")
def elementwise(call: Call) -> Results:
    """Pointwise."""
    for bottom in call.bottoms:
        if bottom.shape != call[0].shape:
            raise MisfitError(f"it combines {dims(call[0].shape)} with {dims(bottom.shape)}", _learned_channels(call))
    return combine(call.bottoms)


@rule("Concat")
def concat(call: Call) -> Results:
    """Joins. A larger skip connection is cropped about its centre, as in U-Net's fork."""
    params, first = call.layer.params("concat_param"), call[0]
    axis, pieces = first.dim(params.int("concat_dim", params.int("axis", 1))), []
    for piece in call.bottoms:
        spare = [own - wanted for own, wanted in zip(piece.shape[2:], first.shape[2:])]
        if axis == 1 and any(spare) and all(each >= 0 and each % 2 == 0 for each in spare) and _is_skip(call, piece):
            call.builder.warnings.append(
                f"layer '{call.layer.name}' joins {dims(first.shape)} and {dims(piece.shape)}; "
                "the larger is taken to be cropped about its centre, as U-Net's fork of Caffe does"
            )
            for dim, each in enumerate(spare, 2):
                piece = piece.pad(dim, -each // 2, -each // 2)
        pieces.append(piece)
    return concatenate(pieces, axis)


def _is_skip(call: Call, piece: Value) -> bool:
    """Whether the first bottom was computed from this one. Any other mismatch is an input of the wrong size."""
    return piece.key in upstream(call.builder.layers, [call[0].key or ""])


@rule("Slice")
def slice_(call: Call) -> Results:
    """Cuts."""
    params, x, count = call.layer.params("slice_param"), call[0], len(call.layer.tops)
    axis = x.dim(params.int("slice_dim", params.int("axis", 1)))
    cuts = [0, *params.ints("slice_point"), x.shape[axis]]
    sizes = [end - start for start, end in pairwise(cuts)] if len(cuts) > 2 else [x.shape[axis] // count] * count
    return x.pieces(axis, sizes)


@rule("Crop")
def crop(call: Call) -> Results:
    """Cuts to the second bottom's size. Old FCN's CROP lines the two up by their centres."""
    params, x, like = call.layer.params("crop_param"), call[0], call[1]
    require_rank(like, x.rank)
    axes = range(x.dim(params.int("axis", 2)), x.rank)
    offsets = params.ints("offset") or [0]
    if call.layer.old and "crop_param" not in call.layer.block:
        offsets = [_centring_offset(call, axis) for axis in axes]
    for axis, offset in zip(axes, offsets * len(axes) if len(offsets) == 1 else offsets, strict=True):
        if not 0 <= offset <= x.shape[axis] - like.shape[axis]:
            raise MisfitError(f"it crops {dims(like.shape)} from {dims(call[0].shape)} at offset {offset}")
        x = x.slice(axis, range(offset, offset + like.shape[axis]))
    return x


def _centring_offset(call: Call, axis: int) -> int:
    (spacing, centre), (_, wanted) = (_coordinates(call, call[position], axis) for position in range(2))
    return round((wanted - centre) / spacing)


def _coordinates(call: Call, value: Value, axis: int) -> tuple[Fraction, Fraction]:
    """The spacing of the units, and the centre of the first, on the input: by way of each layer's first bottom."""
    spacing, centre, key = Fraction(1), Fraction(0), value.key
    while key is not None and call.builder.layers[key].links:
        key, steps, _ = call.builder.layers[key].links[0]
        for step in reversed(steps):
            if isinstance(step, Window) and step.axis == axis:
                middle = Fraction(step.extent - 1, 2) - step.before
                if isinstance(step, Transposed):
                    spacing, centre = spacing / step.stride, (centre - middle) / step.stride
                else:
                    spacing, centre = spacing * step.stride, centre * step.stride + middle
    return spacing, centre


@rule("Reshape")
def reshape(call: Call) -> Results:
    """Rearranges."""
    params, x = call.layer.params("reshape_param"), call[0]
    start, count = x.dim(params.int("axis", 0), 1), params.int("num_axes", -1)
    lengths = [size or x.shape[x.dim(dim)] for dim, size in enumerate(params.block("shape").ints("dim"), start)]
    return x.reshape([*x.shape[:start], *lengths, *(x.shape[start + count :] if count >= 0 else ())])


@rule("Flatten")
def flatten(call: Call) -> Results:
    """Rearranges."""
    params, x = call.layer.params("flatten_param"), call[0]
    start, end = x.dim(params.int("axis", 1)), x.dim(params.int("end_axis", -1)) + 1
    return x.reshape((*x.shape[:start], prod(x.shape[start:end]), *x.shape[end:]))


@rule("Permute")
def permute(call: Call) -> Results:
    """Rearranges."""
    order = call.layer.params("permute_param").ints("order")
    return call[0].transpose([*order, *(dim for dim in range(call[0].rank) if dim not in order)])


@rule("Tile")
def tile(call: Call) -> Results:
    """Repeats."""
    params = call.layer.params("tile_param")
    return call[0].tile(call[0].dim(params.int("axis", 1)), params.int("tiles"))


@rule("ShuffleChannel")
def shuffle_channels(call: Call) -> Results:
    """Rearranges channels."""
    x, groups = call[0], call.layer.params("shuffle_channel_param").int("group", 1)
    return x.split(1, (groups, x.shape[1] // groups)).moved(1, 2).join(1, 2)


@rule("Reorg")
def reorganise(call: Call) -> Results:
    """Rearranges with Darknet's indexing, which is not space-to-depth."""
    params, x = call.layer.params("reorg_param"), call[0]
    require_rank(x, 4)
    stride, (batch, channels, height, width) = params.int("stride"), x.shape
    if params.flag("reverse", False):
        blocks = x.reshape((batch, stride, stride, -1, height, width)).transpose((0, 3, 4, 1, 5, 2))
        return resampled(blocks.reshape((batch, -1, height * stride, width * stride)))
    # Darknet reads the buffer as a map `stride` times larger, and then relabels the result's shape.
    blocks = x.reshape((batch, -1, height, stride, width, stride)).transpose((0, 3, 5, 1, 2, 4))
    return resampled(blocks.reshape((batch, channels * stride**2, height // stride, width // stride)))


@rule("InnerProduct")
def inner_product(call: Call) -> Results:
    """Mixes all axes from `axis` on: global on a map."""
    params, x = call.layer.params("inner_product_param"), call[0]
    axis = x.dim(params.int("axis", 1))
    return x.reduce(range(axis + 1, x.rank), keep=False).mix(axis, params.int("num_output"))


@rule("Embed")
def embed(call: Call) -> Results:
    """Pointwise."""
    return call[0].unsqueeze([-1]).mix(-1, call.layer.params("embed_param").int("num_output"))


@rule("Reduction")
def reduction(call: Call) -> Results:
    """Reduces all axes from `axis` on."""
    x = call[0]
    return x.reduce(range(x.dim(call.layer.params("reduction_param").int("axis", 0)), x.rank), keep=False)


@rule("ArgMax")
def arg_max(call: Call) -> Results:
    """Reduces its axis; global without one."""
    params, x = call.layer.params("argmax_param"), call[0]
    if "axis" in params:
        return x.mix(params.int("axis"), params.int("top_k", 1))
    flat = x.reduce(range(1, x.rank), keep=False).unsqueeze(range(1, max(x.rank, 3)))
    return flat.mix(1, 1 + params.flag("out_max_val", False)).mix(2, params.int("top_k", 1))


@rule("RNN LSTM")
def recurrent(call: Call) -> Results:
    """Reads all earlier steps along axis 0."""
    hidden = call.layer.params("recurrent_param").int("num_output")
    inputs = [each.reduce(range(2, each.rank), keep=False).unsqueeze([2]).mix(2, hidden) for each in call.bottoms[:2]]
    shape = inputs[0].shape
    parts = [part for each in inputs for part in (each, each.prefix(0, reverse=False))]
    parts += [each.everywhere(shape) for each in call.bottoms[2:]]
    last = [part.broadcast(shape).reduce([0]) for part in parts]
    return [Output(shape, [part.broadcast(shape) for part in parts]), *[Output(last[0].shape, last)] * 2]


@rule("BatchReindex")
def batch_reindex(call: Call) -> Results:
    """Pointwise: it selects along the batch only."""
    picked = call[0].mix(0, call[1].size)
    return Output(picked.shape, [picked, call[1].everywhere(picked.shape)])


@rule("Filter")
def batch_filter(call: Call) -> Results:
    """Pointwise: it selects along the batch only, whose length is shown as before."""
    return [Output(x.shape, [x.spread([0]), call.bottoms[-1].everywhere(x.shape)]) for x in call.bottoms[:-1]]


@rule("""
    Accuracy ContrastiveLoss EuclideanLoss HingeLoss InfogainLoss MultinomialLogisticLoss SigmoidCrossEntropyLoss
    SoftmaxWithLoss MultiBoxLoss SegAccuracy SmoothL1Loss SmoothL1LossOHEM SoftmaxWithLossOHEM DetectionEvaluate
""")
def score(call: Call) -> Results:
    """Global."""
    return [Output((), [bottom.everywhere(()) for bottom in call.bottoms])] * max(1, len(call.layer.tops))


@rule("PriorBox")
def prior_boxes(call: Call) -> Results:
    """Reads only shapes."""
    params = call.layer.params("prior_box_param")
    require_rank(call[0], 4)
    ratios = [float(word.rstrip("fF")) for word in params.words("aspect_ratio")]
    ratios += [1 / ratio for ratio in ratios if params.flag("flip", True)]
    boxes = len({round(ratio, 5) for ratio in [1, *ratios]}) * len(params.words("min_size")) + len(
        params.words("max_size")
    )
    return Value((1, 2, 4 * prod(call[0].shape[2:]) * boxes))


@rule("ROIPooling ROIAlign PSROIPooling")
def roi_pooling(call: Call) -> Results:
    """Dynamic."""
    params = call.layer.params("roi_pooling_param", "roi_align_param", "psroi_pooling_param")
    size = [params.int(f"pooled_{side}", params.int("group_size", 1)) for side in "hw"]
    return data_driven(call.bottoms, (call[1].shape[0], params.int("output_dim", call[0].shape[1]), *size))


@rule("""
    DetectionOutput Proposal BoxAnnotatorOHEM YoloDetectionOutput Yolov3DetectionOutput
    ProposalLayer AnchorTargetLayer ProposalTargetLayer
""")
def detections(call: Call) -> Results:
    """Dynamic, and so is its size. Names ending in Layer are the `python_param` of a Python layer."""
    return [data_driven(call.bottoms)] * len(call.layer.tops)


def _learned_channels(call: Call) -> int | None:
    """In x + f(x), the branch that is computed last shows how many channels x must have."""
    maps = [bottom for bottom in call.bottoms if bottom.key is not None and bottom.rank > 1]
    return max(maps, key=lambda each: call.builder.layers[each.key or ""].order).shape[1] if maps else None
