"""Small models for each ONNX operator: the onnx package's worked examples, and our own where those fall short."""

import warnings
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import onnx
from models import Net
from onnx import TensorProto, numpy_helper
from test_onnx import body

from rfgraph.importers.onnx.node import RULES

DOMAINS = {"ms": "com.microsoft", "nchwc": "com.microsoft.nchwc", "ml": "ai.onnx.ml"}


@dataclass(eq=False)
class Case:
    name: str
    model: onnx.ModelProto  # it has one input
    x: np.ndarray
    results: list | None = None  # as the specification gives them
    twin: onnx.ModelProto | None = None  # run in its place, for an operator that no runtime here has


def spelled(rule):
    return "".join(f"{short}/" for short, domain in DOMAINS.items() if domain == rule.domain) + rule.name


OPERATORS = sorted(map(spelled, RULES))


@cache
def examples():
    """With all inputs but the first as constants."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    cases = []
    for example in found:
        inputs, results = ([_plain(value) for value in side] for side in example.data_sets[0])
        is_dense = all(isinstance(value, np.ndarray) and value.size for value in (*inputs, *results))
        if inputs and is_dense and all(node.domain == "" for node in example.model.graph.node):
            model = onnx.ModelProto()
            model.CopyFrom(example.model)
            for info, value in list(zip(model.graph.input, example.data_sets[0][0]))[1:]:
                is_tensor = isinstance(value, TensorProto)
                model.graph.initializer.append(value if is_tensor else numpy_helper.from_array(np.asarray(value)))
                model.graph.initializer[-1].name = info.name
            del model.graph.input[1:]
            cases.append(Case(example.name, model, inputs[0], results))
    return cases


def _plain(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


@cache
def cases_of(operator):
    if operator in OWN:
        return [_own(operator, *variant) for variant in OWN[operator]]
    return [case for case in examples() if [node.op_type for node in case.model.graph.node] == [operator]]


def _own(operator, make, shape, opset, twin):
    def build(make):
        net = Net(list(shape), opset)
        short, _, name = operator.rpartition("/")
        made = make(net, partial(net.op, name, domain=DOMAINS.get(short)))
        return net.model(*([made] if isinstance(made, str) else made))

    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    return Case(operator, build(make), x, twin=twin and build(twin))


OWN = {}


def own(operators, make, shape=(2, 3, 4), opset=19, twin=None):
    """`make(net, op)` adds nodes and returns the outputs; `op(...)` adds the operator that is being tested."""
    for operator in operators.split():
        OWN.setdefault(operator, []).append((make, shape, opset, twin))


IMAGE, BLOCKED, MATRIX = (2, 2, 5, 4), (2, 16, 5, 4), (3, 4)
STEP, MIDDLE = 0.05, np.array(128, np.uint8)
Q = STEP, MIDDLE  # a scale and a zero point


def q(net, x="x"):
    return net.op("QuantizeLinear", x, *Q)


def cast(net, x, to):
    return net.op("Cast", x, to=getattr(TensorProto, to))


def small(*shape, dtype=np.int8):
    return np.random.default_rng(0).integers(1, 9, shape).astype(dtype)


def plus(net, constant):
    """A constant shows its length by being joined to the input."""
    return net.op("Concat", net.op("Reshape", "x", [-1]), net.op("Reshape", cast(net, constant, "FLOAT"), [-1]), axis=0)


def mirrored(net, x="x"):
    return net.op("Slice", x, [-1], [-99], [-1], [-1])


def is_positive(net, x="x"):
    return net.op("Greater", x, 0.0)


def whole(net, x="x"):
    return cast(net, net.op("Mul", x, 9.0), "INT32")


def relu(net, op):
    return net.op("Relu", "x")


# Cell by cell. The examples of several of these hold values that hide a dependence, as x & 0 does.
own("Bernoulli", lambda net, op: op(net.op("Sigmoid", "x"), seed=1.0), twin=relu)
own("Expm1 Log1p", lambda net, op: op("x"), twin=relu)
own("Erf Mish ms/Gelu ms/QuickGelu Dropout", lambda net, op: op("x"))
own("Affine ParametricSoftplus ScaledTanh", lambda net, op: op("x", alpha=0.5, beta=0.5), opset=9)
own("ImageScaler", lambda net, op: op("x", scale=2.0, bias=[1.0, 1.0]), IMAGE, 9)
own("IsNaN", lambda net, op: op(net.op("Sqrt", "x")))
own("IsInf", lambda net, op: op(net.op("Reciprocal", net.op("Relu", "x"))))
own("Cast", lambda net, op: op("x", to=TensorProto.DOUBLE))
own("CastLike", lambda net, op: op("x", mirrored(net)))
own("Clip", lambda net, op: op("x", -1.0, 1.0))
own("ml/Binarizer", lambda net, op: op("x"), MATRIX)
own("ml/Imputer", lambda net, op: op("x", imputed_value_floats=[1.0]), MATRIX)
own("ml/Scaler", lambda net, op: op("x", offset=[1.0], scale=[2.0]), MATRIX)
own("And Or Xor", lambda net, op: op(is_positive(net), is_positive(net, mirrored(net))))
own("Equal", lambda net, op: op(is_positive(net), is_positive(net, mirrored(net))))
own("Greater GreaterOrEqual Less LessOrEqual Max Min Mean Sum", lambda net, op: op("x", mirrored(net)))
own("Add Sub Mul Div", lambda net, op: op(net.op("Slice", "x", [1], [2], [0]), mirrored(net)))
own("Pow", lambda net, op: op(net.op("Sigmoid", "x"), mirrored(net)))
own("Mod", lambda net, op: op("x", 0.37, fmod=1))
own("BitwiseAnd BitwiseOr BitwiseXor", lambda net, op: op(whole(net), whole(net, mirrored(net))))
own("BitShift", lambda net, op: op(q(net), np.array(1, np.uint8), direction="RIGHT"))
own("Where", lambda net, op: op(is_positive(net, mirrored(net)), "x", 1.0))
own("Where", lambda net, op: op([True], "x", mirrored(net)))
own("StringConcat", lambda net, op: op(cast(net, "x", "STRING"), cast(net, mirrored(net), "STRING")), opset=20)
own("RegexFullMatch", lambda net, op: op(cast(net, "x", "STRING"), pattern="-.*"), opset=20)
own("GeGLU SwiGLU", lambda net, op: op("x", mirrored(net)), twin=lambda net, op: net.op("Mul", "x", mirrored(net)))
own("ms/BiasGelu ms/FastGelu", lambda net, op: op("x", net.weight(4)))
own(
    "ms/BiasAdd",
    lambda net, op: op("x", net.weight(4), mirrored(net)),
    twin=lambda net, op: net.op("Add", "x", mirrored(net)),
)
own(
    "ms/BiasSplitGelu",
    lambda net, op: op("x", net.weight(4)),
    twin=lambda net, op: net.op("Mul", *net.op("Split", "x", axis=-1, num_outputs=2, outputs=2)),
)
own("Trilu ms/Trilu", lambda net, op: op("x", -1), (2, 2, 3, 4))
own("QuantizeLinear ms/QuantizeLinear", lambda net, op: op("x", *Q))
own("DequantizeLinear ms/DequantizeLinear", lambda net, op: op(q(net), *Q))
own("ms/QLinearSigmoid ms/QLinearLeakyRelu", lambda net, op: op(q(net), *Q, *Q))
own("ms/QLinearAdd ms/QLinearMul", lambda net, op: op(q(net), *Q, q(net, mirrored(net)), *Q, *Q))
own("ms/QLinearWhere", lambda net, op: op(is_positive(net, mirrored(net)), q(net), *Q, MIDDLE, *Q, *Q))
own("OneHot", lambda net, op: op(cast(net, is_positive(net), "INT64"), 2, [0.0, 1.0], axis=1))
own("Pack", lambda net, op: op(q(net), bits=4), twin=lambda net, op: net.op("MatMul", "x", net.weight(4, 2)))
own("Unpack", lambda net, op: op(q(net), 8, bits=4), twin=lambda net, op: net.op("MatMul", "x", net.weight(4, 8)))

# Constants
own("Constant", lambda net, op: plus(net, op(value_floats=[1.0, 2.0, 3.0], name="c")))
own("ConstantOfShape", lambda net, op: plus(net, op([2, 3])))
own("Range ms/Range", lambda net, op: plus(net, op(1, 8, 2)))
own("Shape Size", lambda net, op: plus(net, op("x")))
own("EyeLike", lambda net, op: plus(net, op("x")), MATRIX)
own("BlackmanWindow HammingWindow HannWindow", lambda net, op: plus(net, op(6)))
own("MelWeightMatrix", lambda net, op: plus(net, op(3, 16, 8000, 0.0, 4000.0)))
own("RandomNormal RandomUniform", lambda net, op: plus(net, net.op("Mul", op(shape=[2, 3]), 0.0)))
own("RandomNormalLike RandomUniformLike", lambda net, op: plus(net, net.op("Mul", op("x"), 0.0)))
own(
    "DequantizePacked",
    lambda net, op: plus(net, op(small(3, dtype=np.uint8), shape=[2, 3])),
    twin=lambda net, op: plus(net, net.weight(2, 3)),
)

# Windows
POOL = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 0, 1]}
own("ms/FusedConv", lambda net, op: op("x", net.weight(2, 2, 2, 1), None, "x", pads=[1, 0, 0, 0]), IMAGE)
own("ConvInteger", lambda net, op: op(q(net), small(3, 2, 3, 2, dtype=np.uint8), **POOL), IMAGE)
own("QLinearConv ms/QLinearConv", lambda net, op: op(q(net), *Q, small(3, 2, 3, 2), 0.1, np.int8(0)[...], *Q), IMAGE)
own("ms/QLinearAveragePool", lambda net, op: op(q(net), *Q, *Q, **POOL), IMAGE)
own("ms/NhwcMaxPool", lambda net, op: op(q(net), **POOL), (2, 5, 4, 2))
own("ms/QLinearGlobalAveragePool", lambda net, op: op(q(net), *Q, *Q, channels_last=1), IMAGE)
own("GlobalLpPool", lambda net, op: op("x"), IMAGE)
own("MaxUnpool", lambda net, op: op(*net.pool("x", 2, 2, outputs=2), kernel_shape=[2], strides=[2]), (2, 2, 6))
own("MaxUnpool", lambda net, op: op("x", [[[1, 2], [4, 7]]], kernel_shape=[2], strides=[2]), (1, 2, 2))
own("LRN", lambda net, op: op("x", size=3, alpha=0.01), (2, 5, 3, 2))


def like(standard, *weights, **attributes):
    return lambda net, op: net.op(standard, "x", *(net.weight(*shape) for shape in weights), **attributes)


def nhwc_twin(net, op):
    planes = net.op("Conv", net.op("Transpose", "x", perm=[0, 3, 1, 2]), net.weight(4, 3, 2, 2))
    return net.op("Transpose", planes, perm=[0, 2, 3, 1])


# ONNX Runtime has these only for some processors, so they are held against the operators that they replace.
own("ms/NhwcConv ms/NhwcFusedConv", lambda net, op: op("x", net.weight(4, 2, 2, 3)), (2, 5, 4, 3), twin=nhwc_twin)
own("nchwc/Conv", lambda net, op: op("x", net.weight(16, 16, 3, 2)), BLOCKED, twin=like("Conv", (16, 16, 3, 2)))
own("nchwc/MaxPool nchwc/AveragePool", lambda net, op: op("x", **POOL), IMAGE, twin=like("AveragePool", **POOL))
own("nchwc/GlobalAveragePool nchwc/GlobalMaxPool", lambda net, op: op("x"), IMAGE, twin=like("GlobalAveragePool"))
own(
    "nchwc/Upsample",
    lambda net, op: op("x", scales=[1, 1, 2, 3]),
    IMAGE,
    7,
    twin=like("Upsample", scales=[1.0, 1.0, 2.0, 3.0]),
)
own("nchwc/ReorderInput", lambda net, op: op("x", channels_last=1), IMAGE, twin=like("Transpose", perm=[0, 3, 1, 2]))
own(
    "nchwc/ReorderOutput",
    lambda net, op: op("x", channels=5),
    BLOCKED,
    twin=lambda net, op: net.op("Slice", "x", [0], [5], [1]),
)

# Moving and indexing
own("ms/ExpandDims", lambda net, op: op("x", np.array(1, np.int32)))
own("ms/QLinearConcat", lambda net, op: op(*Q, q(net), *Q, q(net, mirrored(net)), *Q, axis=1))
own("DynamicSlice", lambda net, op: op("x", [1], [3], [2]), opset=9)
own("ms/Pad", lambda net, op: op("x", [0, 1, 0, 0, 0, 2]))
own("Crop", lambda net, op: op("x", border=[1, 2, 0, 1]), IMAGE, 9)
own("GatherND ms/GatherND", lambda net, op: op("x", [[1, 2], [0, 1], [1, 0]]))
own("ScatterND", lambda net, op: op("x", [[1]], net.op("Slice", mirrored(net), [0], [1], [0])))
own("ScatterND", lambda net, op: op("x", [[1], [0]], mirrored(net)))
own(
    "ScatterElements",
    lambda net, op: op("x", [[2, 0], [0, 1], [1, 3]], net.op("Slice", "x", [2], [4], [1]), axis=1),
    MATRIX,
)
own("ms/GridSample", lambda net, op: op("x", [[[[0.1, -0.3], [0.9, 0.45]]], [[[-0.6, 0.7], [0.2, 0.2]]]]), IMAGE)
own("TopK", lambda net, op: op("x", [2], outputs=2))
own("RoiAlign", lambda net, op: op("x", [[0.0, 0, 3, 3]], [0]), IMAGE)
own("MaxRoiPool", lambda net, op: op("x", [[0.0, 0, 0, 3, 3]], pooled_shape=[2, 2]), IMAGE)
own(
    "ms/CropAndResize",
    lambda net, op: op("x", [[0.0, 0, 1, 1]], np.zeros(1, np.int32), np.array([2, 3], np.int32)),
    IMAGE,
)
own("ms/Unique", lambda net, op: op("x", outputs=3), (5,))
own("ImageDecoder", lambda net, op: op(q(net)), (5,), twin=lambda net, op: net.op("NonZero", "x"))
own("Multinomial", lambda net, op: op("x", sample_size=2), MATRIX, twin=like("MatMul", (4, 2)))

# Products
own("Gemm", lambda net, op: op("x", net.weight(2, 3), net.weight(2), transA=1, transB=1), MATRIX)
own("ms/FusedGemm", lambda net, op: op("x", net.weight(4, 2), activation="Tanh"), MATRIX)
own("ms/FusedMatMul ms/TransposeMatMul", lambda net, op: op("x", net.weight(3, 2), transA=1))
own("ms/MatMulInteger16", lambda net, op: op(cast(net, whole(net), "INT16"), small(4, 2, dtype=np.int16)))
own("MatMulInteger", lambda net, op: op(q(net), small(4, 2, dtype=np.uint8)))
own("QLinearMatMul", lambda net, op: op(q(net), *Q, small(4, 2), 0.1, np.int8(0)[...], *Q))
own("ms/MatMulIntegerToFloat", lambda net, op: op(q(net), small(4, 2), [0.1], [0.1]))
own("ms/DynamicQuantizeMatMul", lambda net, op: op("x", small(4, 2), [0.1]))
own("ms/QGemm", lambda net, op: op(q(net), *Q, small(4, 2), 0.1, np.int8(0)[...]), MATRIX)
own(
    "ms/MatMulNBits ms/MatMulBnb4",
    lambda net, op: op("x", small(2, 1, 8, dtype=np.uint8), net.weight(2), K=4, N=2, block_size=16),
    twin=like("MatMul", (4, 2)),
)
own(
    "GroupedMatMul",
    lambda net, op: op("x", net.weight(2, 4, 5), [[0], [1], [0]]),
    MATRIX,
    twin=lambda net, op: net.op("Unsqueeze", net.op("MatMul", "x", net.weight(4, 5)), [1]),
)

# Reductions and norms
own("ms/ReduceSumInteger", lambda net, op: op(q(net), axes=[1], keepdims=1), twin=like("ReduceL1", axes=[1]), opset=17)
own("ms/QLinearReduceMean", lambda net, op: op(q(net), *Q, *Q, axes=[1]), twin=like("ReduceMean", axes=[1]), opset=17)
own("ms/QLinearSoftmax", lambda net, op: op(q(net), *Q, 1 / 256, np.array(0, np.uint8), opset=11))
own("ml/Normalizer", lambda net, op: op("x", norm="L2"), MATRIX)
own("MeanVarianceNormalization", lambda net, op: op("x"), IMAGE)
own("SimplifiedLayerNormalization", lambda net, op: op("x", net.weight(4), axis=-1), opset=16)
own("ms/SkipLayerNormalization ms/SkipSimplifiedLayerNormalization", lambda net, op: op("x", "x", net.weight(4)))
own("LogCumSumExp", lambda net, op: op("x", 1), twin=lambda net, op: net.op("CumSum", "x", 1))
own(
    "ms/GroupNorm",
    lambda net, op: op("x", net.weight(4), net.weight(4), groups=2, channels_last=0, activation=0),
    (2, 4, 3, 2),
    21,
    twin=like("GroupNormalization", (4,), (4,), num_groups=2),
)

# Along time
own(
    "ms/DynamicQuantizeLSTM",
    lambda net, op: op("x", small(1, 4, 8), small(1, 2, 8), hidden_size=2),
    twin=like("LSTM", (1, 8, 4), (1, 8, 2), hidden_size=2),
)
own("STFT", lambda net, op: op("x", 2, None, 3, onesided=0), (2, 9, 1))
own("ms/Attention", lambda net, op: op("x", net.weight(4, 12), net.weight(12), num_heads=1, unidirectional=1))
own(
    "ms/QAttention",
    lambda net, op: op(q(net), small(4, 12), net.weight(12), STEP, 0.01, None, MIDDLE, num_heads=1, unidirectional=1),
)
own("ms/MultiHeadAttention", lambda net, op: op("x", "x", "x", num_heads=1, unidirectional=1))


def pieces(net):
    return net.op("SplitToSequence", "x", axis=2)


def joined(net, sequence):
    return net.op("ConcatFromSequence", sequence, axis=1)


def mapped(net, op):
    sequence = pieces(net)
    graph = body(net, 1, [("item", TensorProto.FLOAT, None)], [net.op("Slice", "item", [1], [3], [1])])
    graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return joined(net, op(sequence, body=graph))


def branched(net, op):
    branches = {"then_branch": body(net, 0, [], [mirrored(net)])}
    return op(True, **branches, else_branch=body(net, 0, [], [net.op("Neg", "x", name="other")]))


def looped(net, op):
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("state", TensorProto.FLOAT, None)]
    shifted = net.op("Pad", "state", [0, 0, 1, 0, 0, -1])
    return op(2, True, "x", body=body(net, 0, inputs, [net.op("Identity", "go"), shifted]))


def scanned(net, op):
    inputs = [(name, TensorProto.FLOAT, [1]) for name in ("state", "step")]
    total = net.op("Add", "state", "step")
    graph = body(net, 0, inputs, [total, net.op("Identity", total)])
    return op([0.0], "x", body=graph, num_scan_inputs=1, outputs=2)


# Sequences and control flow
own("SplitToSequence", lambda net, op: joined(net, op("x", 2, axis=2)))
own("ConcatFromSequence", lambda net, op: op(pieces(net), axis=0, new_axis=1))
own("SequenceConstruct", lambda net, op: joined(net, op("x", mirrored(net))))
own("SequenceEmpty", lambda net, op: joined(net, net.op("SequenceInsert", op(), "x")))
own("SequenceInsert", lambda net, op: joined(net, op(pieces(net), net.op("Slice", "x", [3], [4], [2]), 1)))
own("SequenceErase", lambda net, op: joined(net, op(pieces(net), 1)))
own("SequenceAt", lambda net, op: op(pieces(net), 2))
own("SequenceLength", lambda net, op: plus(net, op(pieces(net))))
own("SequenceMap", mapped)
own("Optional", lambda net, op: net.op("OptionalGetElement", op("x")))
own("OptionalGetElement", lambda net, op: op(net.op("Optional", "x")))
own("OptionalHasElement", lambda net, op: plus(net, op(net.op("Optional", "x"))))
own("If", branched)
own("Loop", looped)
own("Scan", scanned, (5, 1))
