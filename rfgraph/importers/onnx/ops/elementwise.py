"""Operators in which each output cell reads the same cell of its inputs."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from rfgraph.graph.constant import Array
from rfgraph.graph.outputs import Output, combine, normalised
from rfgraph.graph.steps import Status
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.importers.onnx.tensors import DTYPES
from rfgraph.ops.builder import Results


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # whole numbers round toward zero


# The operators that shape arithmetic commonly uses. Any other is computed by onnx, which is slow to import.
_FOLDS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs, "Add": np.add, "And": np.logical_and, "Ceil": np.ceil, "Div": _divide, "Equal": np.equal,
    "Floor": np.floor, "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less,
    "LessOrEqual": np.less_equal, "Mul": np.multiply, "Neg": np.negative, "Not": np.logical_not, "Or": np.logical_or,
    "Reciprocal": np.reciprocal, "Round": np.round, "Sqrt": np.sqrt, "Sub": np.subtract,
    "Max": lambda *arrays: reduce(np.maximum, arrays), "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Pow": lambda a, b: np.power(a.astype(float), b).astype(a.dtype),
}  # fmt: skip


@rule("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitCast BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid
    HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not Reciprocal RegexFullMatch Relu Round Selu Shrink Sigmoid Sign
    Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Bernoulli
    Affine ImageScaler ParametricSoftplus ScaledTanh
""")
@rule("Gelu QuickGelu QLinearSigmoid QLinearLeakyRelu QuantizeLinear DequantizeLinear", MICROSOFT)
@rule("Binarizer Imputer Scaler", "ai.onnx.ml")
def unary(node: Node) -> Results:
    """Pointwise."""
    return node[0].then(None, node[0].shape, _FOLDS.get(node.site.op))


@rule("Identity", tolerant=True, complete=True)
def identity(node: Node) -> Results:
    """Pointwise."""
    return node[0]


@rule("Dropout")
def dropout(node: Node) -> Results:
    """Pointwise."""
    return [node[0], node.constant(np.array(True)).broadcast(node[0].shape)]


@rule("Cast")
def cast(node: Node) -> Results:
    """Pointwise."""
    dtype = DTYPES.get(node.attr("to"))
    return node[0].then(None, node[0].shape, None if dtype is None else lambda x: x.astype(dtype))


@rule("CastLike", complete=True)
def cast_like(node: Node) -> Results:
    """Pointwise."""
    like = node[1]
    return node[0].then(None, node[0].shape, lambda x: x if like.constant is None else x.astype(like.array().dtype))


@rule(
    """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal GeGLU Greater GreaterOrEqual Less LessOrEqual Max Mean
    Min Mod Mul Or Pow StringConcat Sub Sum SwiGLU Xor
    """,
    tolerant=True,
)
@rule("BiasAdd BiasGelu FastGelu", MICROSOFT, tolerant=True)
def merge(node: Node) -> Results:
    """Pointwise, with broadcasting."""
    operands = list(node.site.operands)
    if any(operand.doubt for operand in operands):
        return _merge_unsized(node)
    if node.opset < 7 and node.attr("broadcast", 0) and "axis" in node.attributes:
        missing = operands[0].rank - operands[0].dim(node.attr("axis")) - operands[1].rank
        operands[1] = operands[1].unsqueeze(range(-missing, 0))
    op = node.site.op
    return combine(operands, (np.fmod if node.attr("fmod", 0) else np.mod) if op == "Mod" else _FOLDS.get(op))


def _merge_unsized(node: Node) -> Results:
    """Behind a layer whose shape the user gave, a mask from the data-driven part before it must fit that shape."""
    operands, replaced = node.site.operands, node.scope.builder.replaced
    sized = [operand for operand in operands if not operand.doubt]
    if any(each.key in replaced for each in sized) and not any(each.key in replaced for each in operands if each.doubt):
        output = combine(sized)
        output.parts = [*output.parts, *(operand for operand in operands if operand.doubt)]
        return output
    return Output(None, operands, status=max(operand.doubt or Status.EXACT for operand in operands))


@rule("QLinearAdd QLinearMul", MICROSOFT)
def quantised_merge(node: Node) -> Results:
    """Pointwise, with broadcasting."""
    return combine([node[0], node[3]])


@rule("QLinearWhere", MICROSOFT)
def quantised_where(node: Node) -> Results:
    """Pointwise, with broadcasting."""
    return combine([node[0], node[1], node[4]])


@rule("PRelu")
def parametric_relu(node: Node) -> Results:
    """Pointwise."""
    return node[0] if node[1].key is None else combine([node[0], node[1]])


@rule("Clip")
def clip(node: Node) -> Results:
    """Pointwise."""

    def fold(x: Array) -> Any:
        low, high = (node.numbers(position, name) or [None] for position, name in ((1, "min"), (2, "max")))
        return x if low == high == [None] else np.clip(x, low[0], high[0]).astype(x.dtype)

    return node[0].then(None, node[0].shape, fold)


@rule("Where", complete=True)
def where(node: Node) -> Results:
    """Pointwise; a bound if a fixed condition chooses differently from place to place."""
    condition = node[0]
    output = combine([condition, node[1], node[2]], np.where)
    if condition.constant is None or not output.parts or output.shape is None:
        return output
    chosen = condition.known()
    if chosen is not None and (chosen.all() or not chosen.any()):
        return node[1 if chosen.all() else 2].broadcast(output.shape)
    varying = [dim - condition.rank for dim, length in enumerate(condition.shape) if length > 1]
    output.parts = [part.doubted(varying, Status.BOUND) for part in output.parts]
    return output


@rule("Trilu")
@rule("Trilu", MICROSOFT)
def triangle(node: Node) -> Results:
    """Pointwise; a bound along the last two axes."""
    keep = np.triu if node.attr("upper", 1) else np.tril
    if node[0].key is None:
        return node[0].then(None, node[0].shape, lambda x: keep(x, *node.ints(1))).varied()
    return node[0].doubted((-2, -1), Status.BOUND)


@rule("QuantizeLinear DequantizeLinear")
def quantise(node: Node) -> Results:
    """Pointwise."""
    return node[0].then(None, node[0].shape)


@rule("DynamicQuantizeLinear")
def quantise_dynamically(node: Node) -> Results:
    """Pointwise, and global through its scale."""
    x = node[0]
    return [normalised(x, range(x.rank)), x.everywhere(()), x.everywhere(())]


@rule("OneHot")
def one_hot(node: Node) -> Results:
    """Pointwise."""
    widened = node[0].unsqueeze([node.attr("axis", -1)])
    return widened.mix(node.attr("axis", -1), node.ints(1)[0])


@rule("RotaryEmbedding")
def rotary_embedding(node: Node) -> Results:
    """Mixes the last axis."""
    return Output(node[0].shape, [node[0].spread([-1])], unproved="turns each position by an angle of its own")


@rule("BiasSplitGelu", MICROSOFT)
def split_gelu(node: Node) -> Results:
    """Mixes the last axis."""
    return node[0].mix(-1, node[0].shape[-1] // 2)


@rule("Pack Unpack")
def pack(node: Node) -> Results:
    """Mixes its axis; a bound if that is spatial."""
    x, axis = node[0], node.attr("axis", -1)
    if node.site.op == "Unpack":
        length = node.ints(1)[0]
    else:
        group = node.attr("group_size", 1)
        width = node.attr("bits", 0) or (node.attr("radix") ** min(group, 64) - 1).bit_length()
        word = 8 * DTYPES[node.attr("output_type", 2)].itemsize
        length = -(-(-(-x.shape[x.dim(axis)] // group) * width) // word)
    return x.doubted([axis], Status.BOUND).mix(axis, length)
