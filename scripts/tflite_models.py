"""Small TFLite models with random weights, for the tests and for mutate.py: one or more for each operator."""

import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

SAME, VALID = 0, 1
TYPES = {"f4": "FLOAT32", "f2": "FLOAT16", "i4": "INT32", "i8": "INT64", "i1": "INT8", "b1": "BOOL", "c8": "COMPLEX64"}


def table(name, /, **fields):
    """One of the schema's tables, such as Conv2DOptions."""
    made = getattr(schema, f"{name}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Lite:
    """One subgraph. Tensors are their places in it, and LiteRT works out the shapes that are left out."""

    def __init__(self, *shapes, parent=None, kinds=()):
        self.model = parent.model if parent else table("Model", version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = self.model.buffers or [table("Buffer")]
        self.graph = table("SubGraph", tensors=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.random = np.random.default_rng(0)
        kinds = kinds or ["f4"] * len(shapes)
        self.graph.inputs = [self.tensor(shape, kind) for shape, kind in zip(shapes, kinds)]

    def tensor(self, shape=(), kind="f4", name=None, **fields):
        """None in a shape is a free length."""
        place = len(self.graph.tensors)
        name = name or ("x" if place == self.index == 0 else f"t{self.index}_{place}")
        made = table("Tensor", name=name, type=getattr(schema.TensorType, TYPES.get(kind, kind)), **fields)
        made.shape = [1 if length is None else length for length in shape]
        if None in shape:
            made.shapeSignature = [-1 if length is None else length for length in shape]
        self.graph.tensors.append(made)
        return place

    def const(self, values, kind="i4", **fields):
        array = np.asarray(values, kind)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), "u1")))
        return self.tensor(array.shape, kind, buffer=len(self.model.buffers) - 1, **fields)

    def weights(self, *shape):
        return self.const(self.random.uniform(0.1, 0.5, shape), "f4")

    def state(self, *shape):
        return self.tensor(shape, isVariable=True)

    def op(self, code, *inputs, options=None, custom=None, kinds=("f4",), shape=(), name=None):
        """A list or a tuple among the inputs becomes a constant."""
        number = schema.BuiltinOperator.CUSTOM if custom is not None else getattr(schema.BuiltinOperator, code)
        stated = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127), version=1)
        stated.version += code == "BROADCAST_TO"  # which has no first version
        stated.customCode = code if custom is not None else None
        self.model.operatorCodes.append(stated)
        inputs = [self.const(each) if isinstance(each, list | tuple) else each for each in inputs]
        outputs = [self.tensor(shape, kind, name) for kind in kinds]
        operator = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        operator.customOptions = list(custom) if custom else None
        if options is not None:
            kind = type(options).__name__.removesuffix("T")
            if hasattr(schema.BuiltinOptions, kind):
                operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, kind), options
            else:
                operator.builtinOptions2Type, operator.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), options
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def conv(self, x, size=(1, 1), stride=(1, 1), padding=SAME, dilation=(1, 1), channels=(2, 2), weights=None, **more):
        options = table("Conv2DOptions", padding=padding, strideH=stride[0], strideW=stride[1])
        options.dilationHFactor, options.dilationWFactor = dilation
        weights = self.weights(channels[0], *size, channels[1]) if weights is None else weights
        return self.op("CONV_2D", x, weights, self.weights(channels[0]), options=options, **more)

    def join(self, axis, *pieces, **more):
        return self.op("CONCATENATION", *pieces, options=table("ConcatenationOptions", axis=axis), **more)

    def cut(self, x, starts, ends, steps, kinds=("f4",), **masks):
        options = table("StridedSliceOptions", **masks)
        return self.op("STRIDED_SLICE", x, starts, ends, steps, options=options, kinds=kinds)

    def variable(self, name):
        return self.op(
            "VAR_HANDLE", options=table("VarHandleOptions", container="", sharedName=name), kinds=["RESOURCE"]
        )

    def gives(self, *outputs):
        self.graph.outputs = list(outputs)
        return self

    def signed(self, key, input, output):
        inputs = [table("TensorMap", name=input, tensorIndex=self.graph.inputs[0])]
        outputs = [table("TensorMap", name=output, tensorIndex=self.graph.outputs[0])]
        signature = table("SignatureDef", signatureKey=key, subgraphIndex=self.index, inputs=inputs, outputs=outputs)
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), signature]
        return self

    def saved(self, path):
        path.write_bytes(packed(self.model))
        return path


def after_a_window(make, shape=(1, 8, 10, 2)):
    """`make` takes the net and a map that a 1x1 convolution has marked as spatial, and returns the output."""
    net = Lite(shape)
    return net.gives(make(net, net.conv(0, channels=(shape[-1],) * 2)))


def pool(code, padding):
    options = table("Pool2DOptions", padding=padding, filterHeight=3, filterWidth=2, strideH=2, strideW=3)
    return lambda net, x: net.op(code, x, options=options)


def resize(code, options, size, **flags):
    return lambda net, x: net.op(code, x, size, options=table(options, **flags))


def transposed(padding, sizes):
    options = table("TransposeConvOptions", padding=padding, strideH=2, strideW=3)
    return lambda net, x: net.op("TRANSPOSE_CONV", [1, *sizes, 3], net.weights(3, 5, 4, 2), x, options=options)


def volume(net, x, code):
    options = table("Conv3DOptions", padding=SAME, strideD=2, strideH=1, strideW=1)
    options.dilationDFactor, options.dilationHFactor, options.dilationWFactor = 1, 2, 1
    inputs = [net.op("EXPAND_DIMS", x, [3]), net.weights(3, 2, 1, 2, 2)]
    return net.op(code, *(inputs if code == "CONV_3D" else [[1, 16, 10, 1, 2], *inputs[::-1]]), options=options)


def dilated_by_batches(net, x):
    phases = net.op("SPACE_TO_BATCH_ND", x, [2, 3], [[2, 2], [3, 5]])
    return net.op("BATCH_TO_SPACE_ND", net.conv(phases, (3, 3), padding=VALID), [2, 3], [[0, 0], [0, 2]])


def sparse_weights(net, x):
    """A 3x3 kernel, with its last dimension compressed."""
    dense = [table("DimensionMetadata", denseSize=length) for length in (2, 3, 3)]
    last = table("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    last.arraySegments, last.arrayIndices = (table("Int32Vector", values=each) for each in (range(19), [0] * 18))
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[], dimMetadata=[*dense, last])
    stored = net.const(np.ones(18), "f4", sparsity=sparsity)
    net.graph.tensors[stored].shape = [2, 3, 3, 2]
    return net.conv(x, weights=net.op("DENSIFY", stored))


def quantised(net, x):
    def scaled(tensor, scale):
        net.graph.tensors[tensor].quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[0])
        return tensor

    inputs = scaled(net.op("QUANTIZE", x, kinds=["i1"]), 0.1), scaled(net.const(np.full((2, 3, 2, 2), 9), "i1"), 0.01)
    options = table("Conv2DOptions", strideH=1, strideW=2)
    y = net.op("CONV_2D", *inputs, scaled(net.const([0, 0]), 0.001), options=options, kinds=["i1"])
    return net.op("DEQUANTIZE", scaled(y, 0.05))


def sized_by_its_shape(net, x):
    shape = net.op("SHAPE", x, options=table("ShapeOptions", outType=schema.TensorType.INT32), kinds=["i4"])
    size = net.op("MUL", net.cut(shape, [1], [3], [1], ["i4"]), [2, 2], options=table("MulOptions"), kinds=["i4"])
    return net.op("RESIZE_BILINEAR", x, size, options=table("ResizeBilinearOptions", halfPixelCenters=True))


def pool_and_unpool(net, x):
    options = struct.pack("<10i", 1, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    net.graph.tensors[x].shape = [1, 8, 10, 2]
    pooled = net.op("MaxPoolingWithArgmax2D", x, custom=options, kinds=["f4", "f4"], shape=(1, 4, 5, 2))
    return net.op("MaxUnpooling2D", *pooled, custom=struct.pack("<i", 2) + options[4:], shape=(1, 8, 10, 2))


def transposed_with_bias(net, x, size):
    net.graph.tensors[x].shape = [1, 8, 10, 2]
    inputs, options = (x, net.weights(3, size, size, 2), net.weights(3)), struct.pack("<3i", 1, 2, 2)
    return net.op("Convolution2DTransposeBias", *inputs, custom=options, shape=(1, 16, 20, 3))


def body(net, size):
    inner = Lite((1, 8, 10, 2), parent=net)
    return inner.gives(inner.conv(0, size, shape=(1, 8, 10, 2))).index


def branch(net, x, condition):
    options = table("IfOptions", thenSubgraphIndex=body(net, (3, 1)), elseSubgraphIndex=body(net, (1, 5)))
    return net.op("IF", net.const([condition], "b1"), x, options=options)


def counted(net, count, shapes, step, carried):
    """A loop of `count` passes. `step` takes its subgraph, whose tensor 0 is the counter, and returns the others."""
    kinds = ["i4"] + ["f4"] * len(shapes)
    test, inner = (Lite((), *shapes, parent=net, kinds=kinds) for _ in range(2))
    test.gives(test.op("LESS", 0, test.const(count), kinds=["b1"]))
    inner.gives(inner.op("ADD", 0, inner.const(1), options=table("AddOptions"), kinds=["i4"]), *step(inner))
    options = table("WhileOptions", condSubgraphIndex=test.index, bodySubgraphIndex=inner.index)
    return net.op("WHILE", net.const(0), *carried, options=options, kinds=kinds)[1:]


def stepping_loop(net, x, length=8):
    """A recurrent layer along the rows, as TensorFlow writes one."""

    def step(inner):
        counter, sequence, state, stack = range(4)
        row = inner.op("GATHER", sequence, counter, options=table("GatherOptions"))
        new = inner.op("ADD", row, state, options=table("AddOptions"))
        start = inner.join(0, inner.op("RESHAPE", counter, [1], kinds=["i4"]), inner.const([0, 0]), kinds=["i4"])
        written = inner.op("DYNAMIC_UPDATE_SLICE", stack, inner.op("EXPAND_DIMS", new, [0]), start)
        return sequence, new, written

    shapes = [(length, 1, 2), (1, 2), (length, 1, 2)]
    zeros = [net.const(np.zeros(shape), "f4") for shape in shapes[1:]]
    return counted(net, length, shapes, step, [net.op("RESHAPE", x, [length, 1, 2]), *zeros])[2]


def lstm_weights(net):
    """Inputs 1 to 17: the gates' matrices and biases, with no peepholes and no projection."""
    matrices = [net.weights(3, width) for width in (2,) * 4 + (3,) * 4]
    return [*matrices, -1, -1, -1, *(net.weights(3) for _ in range(4)), -1, -1]


def lstm(net, x):
    options = table("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=4)
    inputs = net.op("RESHAPE", x, [1, 8, 2]), *lstm_weights(net), net.state(1, 3), net.state(1, 3)
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options=options)


def lstm_both_ways(net, x, output):
    options = table("BidirectionalSequenceLSTMOptions", fusedActivationFunction=4, timeMajor=False)
    states = [net.state(1, 3) for _ in range(4)]
    inputs = net.op("RESHAPE", x, [1, 8, 2]), *lstm_weights(net), *lstm_weights(net), *states, *[-1] * 9
    return net.op("BIDIRECTIONAL_SEQUENCE_LSTM", *inputs, options=options, kinds=["f4"] * 2)[output]


def rnn(net, x):
    inputs = net.op("RESHAPE", x, [8, 1, 2]), net.weights(3, 2), net.weights(3, 3), net.weights(3), net.state(1, 3)
    return net.op("UNIDIRECTIONAL_SEQUENCE_RNN", *inputs, options=table("SequenceRNNOptions", timeMajor=True))


def rnn_both_ways(net, x):
    def half():
        return net.weights(3, 2), net.weights(3, 3), net.weights(3), net.state(1, 3)

    options = table("BidirectionalSequenceRNNOptions", mergeOutputs=True)
    return net.op(
        "BIDIRECTIONAL_SEQUENCE_RNN", net.op("RESHAPE", x, [1, 8, 2]), *half(), *half(), -1, -1, -1, options=options
    )


def svdf(net, x):
    inputs = net.op("RESHAPE", x, [8, 2]), net.weights(3, 2), net.weights(3, 4), -1, net.state(8, 12)
    return net.op("SVDF", *inputs, options=table("SVDFOptions", rank=1), shape=(8, 3))


def any_window(net, x):
    greater = Lite((), (), parent=net)
    greater.gives(greater.op("STABLEHLO_MAXIMUM", 0, 1))
    options = table("StablehloReduceWindowOptions", windowDimensions=[1, 3, 2, 1], windowStrides=[1, 2, 1, 1])
    options.baseDilations, options.windowDilations = [1, 1, 2, 1], [1, 1, 3, 1]
    options.padding, options.bodySubgraphIndex = [0, 0, 1, 2, 0, 1, 0, 0], greater.index
    return net.op("STABLEHLO_REDUCE_WINDOW", x, net.const(-9, "f4"), options=options)


def masked_attention(net, x, beta=1):
    """Each row attends to itself and the two before it."""
    rows = net.op("RESHAPE", x, [1, 8, 2])
    scores = net.op("BATCH_MATMUL", rows, rows, options=table("BatchMatMulOptions", adjY=True))
    mask = net.const(np.where(np.tri(8) - np.tri(8, k=-3), 0, -1e9), "f4")
    masked = net.op("ADD", net.op("TANH", scores), mask, options=table("AddOptions"))
    weights = net.op("SOFTMAX", masked, options=table("SoftmaxOptions", beta=beta))
    return net.op("BATCH_MATMUL", weights, rows, options=table("BatchMatMulOptions"))


def spectrogram(net, x):
    options = flexbuffers.Dumps({"window_size": 3, "stride": 2, "magnitude_squared": True})
    return net.op("AudioSpectrogram", net.op("RESHAPE", x, [8, 2]), custom=options)


def streaming():
    """A causal convolution of 5 on chunks of 3, with its past in a variable."""
    net = Lite((1, 3, 1, 2))
    start = Lite(parent=net).gives()
    start.op("ASSIGN_VARIABLE", start.variable("past"), start.const(np.zeros((1, 4, 1, 2)), "f4"), kinds=[])
    net.op("CALL_ONCE", options=table("CallOnceOptions", initSubgraphIndex=start.index), kinds=[])
    past = net.variable("past")
    joined = net.join(1, net.op("READ_VARIABLE", past, shape=(1, 4, 1, 2)), 0)
    net.op("ASSIGN_VARIABLE", past, net.cut(joined, [0, -4], [1, 0], [1, 1], endMask=2), kinds=[])
    return net.gives(net.conv(joined, (5, 1), padding=VALID, name="y"))


def _with(code, options, *inputs, kinds=("f4",), output=None, **fields):
    def make(net, x):
        given = [x if each == "x" else net.const(each) if isinstance(each, int) else each for each in inputs]
        result = net.op(code, *given, options=options and table(options, **fields), kinds=kinds)
        return result if output is None else result[output]

    return make


BILINEAR = "RESIZE_BILINEAR", "ResizeBilinearOptions"
NEAREST = "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"
PADS = [[0, 0], [2, 3], [3, 1], [0, 0]]
TWO = ("f4", "f4")

# On a map of 1x8x10x2.
ON_A_MAP = {
    "same": lambda net, x: net.conv(x, (3, 4), (2, 3)),
    "valid": lambda net, x: net.conv(x, (2, 3), (1, 2), VALID, (3, 2)),
    "groups": lambda net, x: net.conv(x, (3, 1), channels=(4, 1)),
    "half weights": lambda net, x: net.conv(x, weights=net.op("DEQUANTIZE", net.const(np.ones((2, 3, 2, 2)), "f2"))),
    "sparse weights": sparse_weights,
    "quantised": quantised,
    "depthwise": lambda net, x: net.op(
        "DEPTHWISE_CONV_2D",
        x,
        net.weights(1, 2, 3, 4),
        net.weights(4),
        options=table("DepthwiseConv2DOptions", strideH=2, strideW=1, depthMultiplier=2, dilationWFactor=2),
    ),
    "volume": lambda net, x: volume(net, x, "CONV_3D"),
    "transposed volume": lambda net, x: volume(net, x, "CONV_3D_TRANSPOSE"),
    "transposed same": transposed(SAME, (16, 30)),
    "transposed odd": transposed(SAME, (15, 28)),
    "transposed valid": transposed(VALID, (20, 31)),
    "max pool": pool("MAX_POOL_2D", SAME),
    "average pool": pool("AVERAGE_POOL_2D", VALID),
    "l2 pool": pool("L2_POOL_2D", SAME),
    "bilinear": resize(*BILINEAR, [16, 7]),
    "bilinear half": resize(*BILINEAR, [16, 4], halfPixelCenters=True),
    "bilinear corners": resize(*BILINEAR, [15, 19], alignCorners=True),
    "nearest": resize(*NEAREST, [16, 4]),
    "nearest half": resize(*NEAREST, [4, 25], halfPixelCenters=True),
    "nearest corners": resize(*NEAREST, [15, 6], alignCorners=True),
    "computed size": sized_by_its_shape,
    "dilated by batches": dilated_by_batches,
    "space to depth": _with("SPACE_TO_DEPTH", "SpaceToDepthOptions", "x", blockSize=2),
    "depth to space": lambda net, x: _with("DEPTH_TO_SPACE", "DepthToSpaceOptions", "x", blockSize=2)(
        net, net.conv(x, channels=(8, 2))
    ),
    "pad": _with("PAD", None, "x", PADS),
    "reflect": _with("MIRROR_PAD", "MirrorPadOptions", "x", PADS, mode=0),
    "symmetric": _with("MIRROR_PAD", "MirrorPadOptions", "x", PADS, mode=1),
    "gaps": lambda net, x: net.op("DILATE", x, [1, 2, 3, 1], net.const(0, "f4")),
    "pad between": lambda net, x: net.op(
        "STABLEHLO_PAD",
        x,
        net.const(0, "f4"),
        options=table(
            "StablehloPadOptions",
            edgePaddingLow=[0, 1, 2, 0],
            edgePaddingHigh=[0, 2, 0, 0],
            interiorPadding=[0, 1, 0, 0],
        ),
    ),
    "reduce window": lambda net, x: net.op(
        "REDUCE_WINDOW",
        x,
        net.const(0, "f4"),
        *(net.const(each, "i8") for each in ([1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 3, 1])),
        options=table("ReduceWindowOptions", reduceFunction=1),
    ),
    "slice": _with("SLICE", None, "x", [0, 2, 1, 0], [1, -1, 5, 2]),
    "strided": lambda net, x: net.cut(x, [0, 5, -2, 0], [1, 0, 1, 2], [1, 2, -3, 1], beginMask=2, endMask=2),
    "ellipsis": lambda net, x: net.cut(
        x, [0, 0, 2, 1], [0, 0, 9, 2], [1, 1, 2, 1], newAxisMask=1, ellipsisMask=2, shrinkAxisMask=8
    ),
    "split": _with("SPLIT", "SplitOptions", 2, "x", kinds=TWO, output=1, numSplits=2),
    "split by sizes": _with("SPLIT_V", "SplitVOptions", "x", [-1, 5], 1, kinds=TWO, output=1, numSplits=2),
    "unpack": _with("UNPACK", "UnpackOptions", "x", kinds=TWO, output=1, num=2, axis=-1),
    "pack": _with("PACK", "PackOptions", "x", "x", valuesCount=2, axis=2),
    "join": lambda net, x: net.join(1, x, net.conv(x, (3, 3))),
    "transpose": _with("TRANSPOSE", None, "x", [0, 2, 3, 1]),
    "squeeze": _with("SQUEEZE", "SqueezeOptions", "x"),
    "reshape by option": _with("RESHAPE", "ReshapeOptions", "x", newShape=[1, -1, 2]),
    "reverse": _with("REVERSE_V2", None, "x", [2]),
    "reverse sequence": _with("REVERSE_SEQUENCE", "ReverseSequenceOptions", "x", [8], seqDim=1),
    "tile": _with("TILE", None, "x", [1, 2, 1, 2]),
    "broadcast": _with("BROADCAST_TO", None, "x", [3, 8, 10, 2]),
    "gather": _with("GATHER", "GatherOptions", "x", [7, 0, 3], axis=2),
    "gather in batches": _with("GATHER", "GatherOptions", "x", [[7, 0, 3]], axis=2, batchDims=1),
    "gather nd": _with("GATHER_ND", None, "x", [[0, 5], [0, 1]]),
    "scatter": lambda net, x: net.op("SCATTER_ND", [[2]], x, [3, 8, 10, 2]),
    "update": lambda net, x: net.op(
        "DYNAMIC_UPDATE_SLICE", x, net.op("SLICE", x, [0, 0, 0, 0], [1, 3, 4, 2]), [0, 2, 9, 0]
    ),
    "mean": _with("MEAN", "ReducerOptions", "x", [-1, 3], keepDims=True),
    "sum": _with("SUM", "ReducerOptions", "x", [1]),
    "running sum": _with("CUMSUM", "CumsumOptions", "x", 1, reverse=True),
    "softmax": _with("SOFTMAX", "SoftmaxOptions", "x", beta=1),
    "channel norm": _with(
        "LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalizationOptions", "x", radius=1, bias=1, alpha=1, beta=0.1
    ),
    "dense": lambda net, x: net.op(
        "FULLY_CONNECTED", x, net.weights(3, 2), -1, options=table("FullyConnectedOptions", keepNumDims=True)
    ),
    "dense on rows": lambda net, x: net.op(
        "FULLY_CONNECTED", x, net.weights(3, 20), -1, options=table("FullyConnectedOptions")
    ),
    "window of any rank": any_window,
    "case": lambda net, x: net.op(
        "STABLEHLO_CASE",
        net.const(1),
        x,
        options=table("StablehloCaseOptions", branchSubgraphIndices=[body(net, (3, 1)), body(net, (1, 5))]),
    ),
    "select": lambda net, x: net.op("SELECT", net.const([True], "b1"), net.conv(x, (3, 1)), net.conv(x, (1, 5))),
    "slope": lambda net, x: net.op("PRELU", x, net.weights(1, 1, 2)),
    "sum of branches": lambda net, x: net.op("ADD_N", net.conv(x, (3, 1)), net.conv(x, (1, 5))),
    "then": lambda net, x: branch(net, x, True),
    "else": lambda net, x: branch(net, x, False),
    "three passes": lambda net, x: counted(net, 3, [(1, 8, 10, 2)], lambda inner: [inner.conv(1, (2, 3))], [x])[0],
    "composite": lambda net, x: net.op(
        "STABLEHLO_COMPOSITE",
        x,
        shape=(1, 8, 10, 2),
        options=table(
            "StableHLOCompositeOptions",
            name="a.b",
            decompositionSubgraphIndex=body(net, (3, 2)),
            compositeAttributes=[0],
        ),
    ),
    "transposed with bias": lambda net, x: transposed_with_bias(net, x, 2),
    "wider transposed with bias": lambda net, x: transposed_with_bias(net, x, 4),
    "pool and unpool": pool_and_unpool,
}

# On a sequence of 1x8x1x2.
ON_A_SEQUENCE = {
    "lstm": lstm,
    "forward half": lambda net, x: lstm_both_ways(net, x, 0),
    "backward half": lambda net, x: lstm_both_ways(net, x, 1),
    "rnn": rnn,
    "stepping loop": stepping_loop,
    "masked attention": masked_attention,
    "scaled attention": lambda net, x: masked_attention(net, x, 0.25),
    "rnn both ways": rnn_both_ways,
    "svdf": svdf,
    "spectrogram": spectrogram,
    "fourier": lambda net, x: net.op("COMPLEX_ABS", net.op("RFFT2D", x, [1, 2], kinds=["c8"])),
}


def examples():
    made = {name: after_a_window(make) for name, make in ON_A_MAP.items()}
    made |= {name: after_a_window(make, (1, 8, 1, 2)) for name, make in ON_A_SEQUENCE.items()}
    return made | {"streaming": streaming()}
