"""The layers that work cell by cell, normalise, or mix whole axes."""

from rfgraph import ops
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.caffe.rules import Call, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.alignment import require_one_shape
from rfgraph.ops.composites import dense_block
from rfgraph.ops.summaries import POINTWISE

# Forks use the type BN for different layers. These fields belong to those that store statistics for the test phase.
_STORING_BN = ("slope_filler", "bias_filler", "frozen", "momentum", "eps", "engine", "moving_average", "decay")

entry(
    """
    AbsVal Arccos BNLL Clip Cosine ELU Exp HardSigmoid HardSwish LeakyReLU Log Mish NegReLU Power ReLU ReLU6 SeLu
    Sigmoid SoftTruncation Swish TanH Threshold Truncation
    """,
    POINTWISE,
    lambda call: call.for_each_output(ops.pointwise(call[0])),
)
entry("Split", POINTWISE, lambda call: call.for_each_output(call[0]))
entry("Embed", POINTWISE, lambda call: ops.dense(call[0].unsqueeze([-1]), call.params.int("num_output")))
entry("MaskPooling ChannelScale", POINTWISE, lambda call: _masked(call[0], call[1]))
entry(
    "Axpy",
    "Pointwise, and global through its gate.",
    lambda call: ops.combine([ops.lined_up(call[0], call[1], 0), call[1], call[2]]),
)
entry("Parameter", "Constant.", lambda call: ops.Value(call.params.shape("shape")))
entry("ChannelNorm", "Mixes channels.", lambda call: call.image().reduce([1]))
entry(
    "BiasChannel LabelSpecificAdd LabelSpecificMargin LabelSpecificRescale",
    "Pointwise, and global in the labels.",
    lambda call: [ops.pointwise(call[0]), ops.Value((1,))],  # a second top is the margin's schedule
    tolerant=True,
)


@rule("Dropout DropoutChannel Insanity SeLuDropout SpatialDropout SpatialDropoutLayer")
def random_in_training(call: Call) -> Results:
    """Pointwise; random in training."""
    is_random = call.training or call.params_in("dropout_param").flag("sample_weights_test", False)
    if "python_param" in call.layer.block:
        is_random = "TRAIN" in call.params_in("python_param").word("param_str")
    return ops.noisy(call[0]) if is_random else ops.pointwise(call[0])


@rule("PReLU EltwiseAffine")
def by_channel(call: Call) -> Results:
    """Pointwise."""
    is_shared = call.params_in("prelu_param", "eltwise_affine_param").flag("channel_shared", False)
    return ops.combine([call[0], ops.learned(call[0], count=0 if is_shared else 1)])


@rule("Mean", complete=True)
def subtract_mean(call: Call) -> Results:
    """Pointwise; a mean from a `file` differs from place to place."""
    return [ops.combine([x, ops.learned(x, count=-1 if "file" in call.params else 1)]) for x in call.bottoms]


@rule("Scale Bias")
def scale(call: Call) -> Results:
    """Pointwise; global if a second bottom is a gate."""
    params, x = call.params_in("scale_param", "bias_param"), call[0]
    axis = params.int("axis", 1)
    if len(call.bottoms) == 1:
        return ops.combine([x, ops.learned(x, axis, params.int("num_axes", 1))])
    bias = ops.learned(x, axis, call[1].rank if params.flag("bias_term", False) else 0)
    return ops.combine([x, ops.lined_up(call[1], x, axis).broadcast(x.shape), bias])


def _masked(x: ops.Value, mask: ops.Value) -> ops.Output:
    return ops.combine([x, mask.reshape(x.with_length(1, 1))])


@rule("AssistedExcitation", tolerant=True)
def excited(call: Call) -> Results:
    """Pointwise, and global in the labels."""
    output = _masked(call[0], call[2])
    output.unproved = "adds to the cells inside the labelled boxes"
    return output


@rule("Eltwise EltwiseProduct")
def elementwise(call: Call) -> Results:
    """Pointwise."""
    require_one_shape(call.builder.layers, call.bottoms)
    return ops.combine(call.bottoms)


@rule("BatchNorm SyncBN")
def batch_norm(call: Call) -> Results:
    """Pointwise with stored statistics; also global with the batch's own."""
    params = call.params_in("batch_norm_param", "bn_param")
    return _batch_normalised(call, params.flag("use_global_stats", not call.training or params.flag("frozen", False)))


@rule("BN")
def forks_batch_norm(call: Call) -> Results:
    """As BatchNorm; but caffe-segnet's uses the batch's statistics in any phase, unless `bn_mode` is INFERENCE."""
    params = call.params_in("bn_param", "batch_norm_param")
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


def _batch_normalised(call: Call, is_stored: bool) -> Results:
    """Further tops are the batch's mean and variance."""
    x = call[0]
    statistics = [x.reduce(ops.batch_axes(x)) for _ in call.site.tensors[1:]]
    return [ops.batch_norm(x, not is_stored, affine=[ops.Value(x.shape[1:2])]), *statistics]


@rule("MVN InstanceNorm GroupNorm")
def instance_norm(call: Call) -> Results:
    """Pointwise, and global through its statistics."""
    is_across = call.params_in("mvn_param").flag("across_channels", False) or "group_norm_param" in call.layer.block
    return ops.normalise(call[0], range(1 if is_across else 2, call[0].rank))


@rule("Softmax VoxelSoftmax")
def softmax(call: Call) -> Results:
    """Normalises its axis."""
    return ops.normalise(call[0], [call.params_in("softmax_param").int("axis", 1)])


@rule("Reduction")
def reduction(call: Call) -> Results:
    """Reduces all axes from `axis` on."""
    return call[0].reduce(range(call[0].dim(call.params.int("axis", 0)), call[0].rank), keep=False)


@rule("Normalize")
def l2_norm(call: Call) -> Results:
    """Mixes channels; also global unless `across_spatial` is false."""
    params, x = call.params_in("norm_param"), call[0]
    axes = range(1, x.rank if params.flag("across_spatial", True) else 2)
    return ops.normalise(x, axes, [ops.learned(x, count=0 if params.flag("channel_shared", True) else 1)])


@rule("InnerProduct InnerDistance LargeMarginInnerProduct MarginInnerProduct", tolerant=True)
def inner_product(call: Call) -> Results:
    """Mixes all axes from `axis` on: global on a map. A second top is the margin's schedule, a constant."""
    params = call.params_in(
        "inner_product_param", "inner_distance_param", "largemargin_inner_product_param", "margin_inner_product_param"
    )
    return [ops.dense(call[0], params.int("num_output"), params.int("axis", 1)), ops.Value((1,))]


@rule("BatchReduction")
def axis_reduction(call: Call) -> Results:
    """Reduces its axis."""
    if call.params.ints("level") not in ([], [1]) or call.params.flag("pos", False):
        raise UnavailableError("a rule for its 'level' and 'pos'")
    return call[0].reduce([call.params.block("reduction_param").int("axis", 0)], keep=False)


@rule("ArgMax")
def arg_max(call: Call) -> Results:
    """Reduces its axis; global without one."""
    params, x = call.params, call[0]
    if "axis" in params:
        return x.mix(params.int("axis"), params.int("top_k", 1))
    flat = x.reduce(range(1, x.rank), keep=False).unsqueeze(range(1, max(x.rank, 3)))
    return flat.mix(1, 1 + params.flag("out_max_val", False)).mix(2, params.int("top_k", 1))


@rule("RNN LSTM GRU", tolerant=True)
def recurrent(call: Call) -> Results:
    """Reads all earlier steps along axis 0."""
    params = call.params_in("recurrent_param", "lstm_param")
    features, sequences = params.int("num_output"), [call[0], *call.data(1, 2)]
    if "lstm_param" in call.layer.block and ("batch_size" in params or call[0].rank == 2):
        # This fork's first axis holds the steps and the batch together.
        batch = params.int("batch_size", 1)
        sequences = [ops.flatten(x, 1, x.rank).split(0, (x.shape[0] // batch, batch)) for x in sequences]
        return ops.rearranged(ops.recurrent(sequences, 0, features)[0], lambda x: x.join(0, 2))
    steps, last = ops.recurrent([ops.flatten(x, 2, x.rank) for x in sequences], 0, features, states=call.data(2))
    return [steps, last, last]


@rule("DenseBlock")
def densely_connected(call: Call) -> Results:
    """Its convolutions and joins, each with a row of its own."""
    params = call.params
    kernel = ops.Kernel([params.int("filter_H", 3), params.int("filter_W", 3)], padding=params.sides("pad", 1))
    return dense_block(call, call.image(), kernel, params.int("numTransition"), params.int("growthRate"), call.training)
