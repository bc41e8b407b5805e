"""The layers that work cell by cell, normalise, or mix whole axes."""

from rfgraph import limits, ops
from rfgraph.errors import MisfitError
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.text import dims
from rfgraph.importers.caffe.rules import RULES, Call

# Forks use the type BN for different layers. These fields belong to those that store statistics for the test phase.
_STORING_BN = ("slope_filler", "bias_filler", "frozen", "momentum", "eps", "engine", "moving_average", "decay")

RULES.add(
    """
    AbsVal Arccos BNLL Clip Cosine ELU Exp HardSigmoid HardSwish LeakyReLU Log Mish NegReLU Power ReLU ReLU6 SeLu
    Sigmoid SoftTruncation Swish TanH Threshold Truncation
    """,
    "Pointwise.",
    lambda call: call.for_each_top(ops.pointwise(call[0])),
)
RULES.add("Split", "Pointwise.", lambda call: call.for_each_top(call[0]))
RULES.add("Parameter", "Constant.", lambda call: ops.Value(call.params("parameter_param").shape("shape")))
RULES.add("ChannelNorm", "Mixes channels.", lambda call: call.image().reduce([1]))
RULES.add(
    "BiasChannel LabelSpecificAdd LabelSpecificMargin LabelSpecificRescale",
    "Pointwise, and global in the labels.",
    lambda call: [ops.pointwise(call[0]), ops.Value((1,))],  # a second top is the margin's schedule
    tolerant=True,
)


def _learned(x: ops.Value, axis: int = 1, count: int = 1) -> ops.Value:
    """A stored number for each cell of `count` axes from `axis` on, or with -1 of all, lined up with `x`."""
    if not count or x.rank <= axis:
        return ops.Value(())
    lengths = x.shape[x.dim(axis) :]
    return ops.lined_up(ops.Value(lengths if count < 0 else lengths[:count]), x, axis)


@RULES.rule("Dropout DropoutChannel Insanity SeLuDropout SpatialDropout SpatialDropoutLayer")
def random_in_training(call: Call) -> ops.Results:
    """Pointwise; random in training."""
    is_random = call.training or call.params("dropout_param").flag("sample_weights_test", False)
    if "python_param" in call.layer.block:
        is_random = "TRAIN" in call.params("python_param").word("param_str")
    return ops.noisy(call[0]) if is_random else ops.pointwise(call[0])


@RULES.rule("PReLU EltwiseAffine")
def by_channel(call: Call) -> ops.Results:
    """Pointwise."""
    is_shared = call.params("prelu_param", "eltwise_affine_param").flag("channel_shared", False)
    return ops.combine([call[0], _learned(call[0], count=0 if is_shared else 1)])


@RULES.rule("Mean", complete=True)
def subtract_mean(call: Call) -> ops.Results:
    """Pointwise; a mean from a `file` differs from place to place."""
    count = -1 if "file" in call.params("mean_param") else 1
    return [ops.combine([x, _learned(x, count=count)]) for x in call.bottoms]


@RULES.rule("Scale Bias")
def scale(call: Call) -> ops.Results:
    """Pointwise; global if a second bottom is a gate."""
    params, x = call.params("scale_param", "bias_param"), call[0]
    axis = params.int("axis", 1)
    if len(call.bottoms) == 1:
        return ops.combine([x, _learned(x, axis, params.int("num_axes", 1))])
    bias = _learned(x, axis, call[1].rank if params.flag("bias_term", False) else 0)
    return ops.combine([x, ops.lined_up(call[1], x, axis).broadcast(x.shape), bias])


RULES.add(
    "Axpy",
    "Pointwise, and global through its gate.",
    lambda call: ops.combine([ops.lined_up(call[0], call[1], 0), call[1], call[2]]),
)


@RULES.rule("MaskPooling ChannelScale")
def masked(call: Call) -> ops.Results:
    """Pointwise."""
    return ops.combine([call[0], call[1].reshape(call[0].with_length(1, 1))])


@RULES.rule("AssistedExcitation", tolerant=True)
def excited(call: Call) -> ops.Results:
    """Pointwise, and global in the labels."""
    output = ops.combine([call[0], call[2].reshape(call[0].with_length(1, 1))])
    output.unproved = "adds to the cells inside the labelled boxes"
    return output


@RULES.rule("Eltwise EltwiseProduct")
def elementwise(call: Call) -> ops.Results:
    """Pointwise."""
    for bottom in call.bottoms:
        if bottom.shape != call[0].shape:
            raise MisfitError(f"it combines {dims(call[0].shape)} with {dims(bottom.shape)}", _learned_channels(call))
    return ops.combine(call.bottoms)


def _learned_channels(call: Call) -> int | None:
    """In x + f(x), the branch that is computed last shows how many channels x must have."""
    maps = [bottom for bottom in call.data() if bottom.rank > 1]
    return max(maps, key=lambda each: call.builder.layers[each.key or ""].order).shape[1] if maps else None


@RULES.rule("BatchNorm SyncBN")
def batch_norm(call: Call) -> ops.Results:
    """Pointwise with stored statistics; also global with the batch's own."""
    params = call.params("batch_norm_param", "bn_param")
    is_stored = params.flag("use_global_stats", not call.training or params.flag("frozen", False))
    return _batch_normalised(call, is_stored)


@RULES.rule("BN")
def forks_batch_norm(call: Call) -> ops.Results:
    """As BatchNorm; but caffe-segnet's uses the batch's statistics in any phase, unless `bn_mode` is INFERENCE."""
    params = call.params("bn_param", "batch_norm_param")
    if "bn_mode" in params:
        return _batch_normalised(call, params.word("bn_mode") in ("INFERENCE", "1"))
    if any(field in params for field in (*_STORING_BN, "use_global_stats")):
        return batch_norm(call)
    remark = (
        "is taken as caffe-segnet's BN, which uses the batch's statistics; if they are stored, add bn_mode: INFERENCE"
    )
    if not call.training and not any(remark in warning for warning in call.builder.warnings):
        call.warn(f"{remark} to its bn_param, and to those of the other BN layers")
    return _batch_normalised(call, is_stored=False)


def _batch_normalised(call: Call, is_stored: bool) -> ops.Results:
    """Further tops are the batch's mean and variance."""
    x = call[0]
    statistics = [x.reduce(ops.batch_axes(x)) for _ in call.site.tensors[1:]]
    return [ops.batch_norm(x, not is_stored, affine=[ops.Value(x.shape[1:2])]), *statistics]


RULES.add(
    "MVN InstanceNorm GroupNorm",
    "Pointwise, and global through its statistics.",
    lambda call: ops.normalise(call[0], range(2 if _keeps_channels_apart(call) else 1, call[0].rank)),
)


def _keeps_channels_apart(call: Call) -> bool:
    return not call.params("mvn_param").flag("across_channels", False) and "group_norm_param" not in call.layer.block


@RULES.rule("Normalize")
def l2_norm(call: Call) -> ops.Results:
    """Mixes channels; also global unless `across_spatial` is false."""
    params, x = call.params("norm_param"), call[0]
    axes = range(1, x.rank if params.flag("across_spatial", True) else 2)
    return ops.normalise(x, axes, [_learned(x, count=0 if params.flag("channel_shared", True) else 1)])


RULES.add(
    "Softmax VoxelSoftmax",
    "Normalises its axis.",
    lambda call: ops.normalise(call[0], [call.params("softmax_param").int("axis", 1)]),
)


@RULES.rule("InnerProduct InnerDistance LargeMarginInnerProduct MarginInnerProduct", tolerant=True)
def inner_product(call: Call) -> ops.Results:
    """Mixes all axes from `axis` on: global on a map. A second top is the margin's schedule, a constant."""
    params = call.params(
        "inner_product_param", "inner_distance_param", "largemargin_inner_product_param", "margin_inner_product_param"
    )
    return [ops.dense(call[0], params.int("num_output"), params.int("axis", 1)), ops.Value((1,))]


RULES.add(
    "Embed", "Pointwise.", lambda call: ops.dense(call[0].unsqueeze([-1]), call.params("embed_param").int("num_output"))
)


@RULES.rule("Reduction")
def reduction(call: Call) -> ops.Results:
    """Reduces all axes from `axis` on."""
    x = call[0]
    return x.reduce(range(x.dim(call.params("reduction_param").int("axis", 0)), x.rank), keep=False)


@RULES.rule("BatchReduction")
def axis_reduction(call: Call) -> ops.Results:
    """Reduces its axis."""
    params = call.params("batch_reduction_param")
    if params.ints("level") not in ([], [1]) or params.flag("pos", False):
        raise UnavailableError("a rule for its 'level' and 'pos'")
    return call[0].reduce([params.block("reduction_param").int("axis", 0)], keep=False)


@RULES.rule("ArgMax")
def arg_max(call: Call) -> ops.Results:
    """Reduces its axis; global without one."""
    params, x = call.params("argmax_param"), call[0]
    if "axis" in params:
        return x.mix(params.int("axis"), params.int("top_k", 1))
    flat = x.reduce(range(1, x.rank), keep=False).unsqueeze(range(1, max(x.rank, 3)))
    return flat.mix(1, 1 + params.flag("out_max_val", False)).mix(2, params.int("top_k", 1))


@RULES.rule("RNN LSTM GRU", tolerant=True)
def recurrent(call: Call) -> ops.Results:
    """Reads all earlier steps along axis 0."""
    params = call.params("recurrent_param", "lstm_param")
    features, sequences = params.int("num_output"), [call[0], *call.data(1, 2)]
    if "lstm_param" in call.layer.block and ("batch_size" in params or call[0].rank == 2):
        # This fork's first axis holds the steps and the batch together.
        batch = params.int("batch_size", 1)
        sequences = [ops.flatten(x, 1, x.rank).split(0, (x.shape[0] // batch, batch)) for x in sequences]
        return ops.rearranged(ops.recurrent(sequences, 0, features)[0], lambda x: x.join(0, 2))
    steps, last = ops.recurrent([ops.flatten(x, 2, x.rank) for x in sequences], 0, features, states=call.data(2))
    return [steps, last, last]


@RULES.rule("DenseBlock")
def dense_block(call: Call) -> ops.Results:
    """Its convolutions and joins, each with a row of its own."""
    params = call.params("denseblock_param")
    count, growth = params.int("numTransition"), params.int("growthRate")
    limits.require(len(call.builder.layers) + 3 * count, limits.NODES, "the number of layers")
    kernel = ops.Kernel(
        [params.int(f"filter_{side}", 3) for side in "HW"], padding=[params.int(f"pad_{side}", 1) for side in "hw"]
    )
    joined: ops.Value | ops.Output = call.image()
    for _ in range(count):
        x = call.step(joined)
        normalised = call.step(ops.batch_norm(x, training=True)) if call.training else x
        joined = ops.concatenate([x, call.step(ops.convolve(normalised, kernel, growth))], 1)
    return joined
