"""Operators in which each output cell reads the same cell of its inputs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rfgraph import ops
from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Role
from rfgraph.importers.onnx.node import Node, complete_entry, entry, foldable_entry, foldable_rule, rule
from rfgraph.importers.onnx.tensors import DTYPES
from rfgraph.ops import Results, Status, Value
from rfgraph.ops.cellwise import Fold, divide, greatest, least, total
from rfgraph.ops.summaries import BROADCASTING, CHOOSES, POINTWISE


def _unary(fold: Fold | None, node: Node) -> Results:
    return ops.pointwise(node[0], fold)


def _merge(fold: Fold | None, node: Node) -> Results:
    operands = list(node.site.operands)
    if any(operand.doubt for operand in operands):
        return node.merge_unsized()
    if node.opset < 7 and node.attr("broadcast", 0) and "axis" in node.attributes:
        operands[1] = ops.lined_up(operands[1], operands[0], node.attr("axis"))
    return ops.arithmetic(operands, fold)


# Those that shape arithmetic and masks commonly use have a fold. Any other is computed by onnx, which is slow to load.
_UNARY: dict[str, Fold | None] = {
    "Abs": np.abs, "Ceil": np.ceil, "Exp": np.exp, "Floor": np.floor, "IsNaN": np.isnan, "Neg": np.negative,
    "Not": np.logical_not, "Reciprocal": np.reciprocal, "Round": np.round, "Sqrt": np.sqrt,
    """
    Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Celu Cos Cosh Elu Erf Expm1 Gelu HardSigmoid HardSwish IsInf
    LeakyRelu Log Log1p Mish RegexFullMatch Relu Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tan Tanh
    ThresholdedRelu Affine ImageScaler ParametricSoftplus ScaledTanh
    ms/Gelu ms/QuickGelu ms/QLinearSigmoid ms/QLinearLeakyRelu ml/Binarizer ml/Imputer ml/Scaler
    """: None,
}  # fmt: skip
_MERGES: dict[str, Fold | None] = {
    "Add ms/BiasAdd Sum": total, "Sub": np.subtract, "Mul": np.multiply,
    "Div": divide, "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Equal": np.equal,
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less, "LessOrEqual": np.less_equal,
    "Max": greatest, "Min": least, "Pow": lambda a, b: np.power(a.astype(float), b).astype(a.dtype),
    "BitShift BitwiseAnd BitwiseOr BitwiseXor GeGLU Mean StringConcat SwiGLU ms/BiasGelu ms/FastGelu": None,
}  # fmt: skip
for names, fold in _UNARY.items():
    foldable_entry(names, POINTWISE, partial(_unary, fold))
for names, fold in _MERGES.items():
    foldable_entry(names, BROADCASTING, partial(_merge, fold), tolerant=True)

entry("Identity", POINTWISE, lambda node: node[0], tolerant=True, complete=True)
entry("Bernoulli", POINTWISE, lambda node: ops.noisy(node[0]))
entry("Cast", POINTWISE, lambda node: ops.cast(node[0], DTYPES.get(node.attr("to"))), foldable=True)
entry("ms/QLinearAdd ms/QLinearMul", BROADCASTING, lambda node: ops.combine([node[0], node[3]]))
entry("ms/QLinearWhere", BROADCASTING, lambda node: ops.combine([node[0], node[1], node[4]]))
entry("ms/BiasSplitGelu", "Mixes the last axis.", lambda node: node[0].mix(-1, node[0].shape[-1] // 2))
complete_entry("Where", CHOOSES, lambda node: ops.choose(node[0], node[1], node[2]))
foldable_entry("OneHot", POINTWISE, lambda node: ops.one_hot(node[0], node.attr("axis", -1), node.integer(1)))
entry("Mod", BROADCASTING, lambda node: _merge(np.fmod if node.flag("fmod") else np.mod, node), tolerant=True)


@rule("CastLike", complete=True)
def cast_like(node: Node) -> Results:
    """Pointwise."""
    x, like = node[0], node[1]
    node.site.operands = [x]  # of the other not even the shape is read
    return ops.combine([x], lambda array: array.astype(like.array().dtype) if like.constant else array, Role.COPY)


@rule("Dropout")
def dropout(node: Node) -> Results:
    """Pointwise."""
    x, switch = node[0], node.optional(2)
    training = None if switch is None else switch.known()
    if switch is not None and (training is None or training.any()):
        return [ops.noisy(x), ops.noise(x.shape)]
    return [x, node.constant(np.array(True)).broadcast(x.shape)]


@foldable_rule("PRelu")
def parametric_relu(node: Node) -> Results:
    """Pointwise."""
    x, slope = node[0], node[1]
    # Before opset 7 a list of slopes was one for each channel, and converters still write that.
    if slope.rank == 1 < x.rank and slope.size == x.shape[1] and (node.opset < 7 or slope.size != x.shape[-1]):
        slope = ops.lined_up(slope, x, 1)
    elif not node.knows_channels and slope.key is None and slope.size in slope.shape:
        slope = slope.everywhere(())
    return ops.combine([x, slope])


@rule("Clip")
def clip(node: Node) -> Results:
    """Pointwise."""

    def fold(x: Array) -> Any:
        low, high = (node.numbers(position, name) or [None] for position, name in ((1, "min"), (2, "max")))
        return x if low == high == [None] else np.clip(x, low[0], high[0]).astype(x.dtype)

    return ops.pointwise(node[0], fold)


@rule("Trilu ms/Trilu")
def triangle(node: Node) -> Results:
    """Pointwise; a bound along the last two axes."""
    x, diagonal = node[0], node.optional(1) or node.constant(0)
    return ops.triangle(x, diagonal, node.flag("upper", True), node.constant(np.array(False)))


@foldable_rule("QuantizeLinear DequantizeLinear ms/QuantizeLinear ms/DequantizeLinear")
def quantise(node: Node) -> Results:
    """Pointwise."""
    return ops.quantise(node[0], node.given(1, 2), node.attr("axis", 1), node.attr("block_size", 0))


@foldable_rule("DynamicQuantizeLinear")
def quantise_dynamically(node: Node) -> Results:
    """Pointwise, and global through its scale."""
    return [ops.normalise(node[0], range(node[0].rank)), node[0].everywhere(()), node[0].everywhere(())]


@foldable_rule("RotaryEmbedding")
def rotary_embedding(node: Node) -> Results:
    """Mixes the last axis."""
    angles: Sequence[Value] = [ids.unsqueeze([-1]) for ids in node.given(3)] or [node[1].mix(-1, 1), node[2].mix(-1, 1)]
    return ops.rotate(node[0], [each.unsqueeze([1]) if node[0].rank == 4 else each for each in angles])


@foldable_rule("Unpack")
def unpack(node: Node) -> Results:
    """Mixes its axis; a bound if that is spatial."""
    axis = node.attr("axis", -1)
    return node[0].doubted([axis], Status.BOUND).mix(axis, node.integer(1))


@foldable_rule("Pack")
def pack(node: Node) -> Results:
    """Mixes its axis; a bound if that is spatial."""
    x, axis, group = node[0], node.attr("axis", -1), node.attr("group_size", 1)
    groups = -(-x.shape[x.dim(axis)] // group)
    bits = groups * (node.attr("bits", 0) or (node.attr("radix") ** min(group, 64) - 1).bit_length())
    word = 8 * DTYPES[node.attr("output_type", 2)].itemsize
    return x.doubted([axis], Status.BOUND).mix(axis, -(-bits // word))
