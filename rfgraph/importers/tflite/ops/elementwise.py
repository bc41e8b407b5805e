"""Operators in which each output cell reads the same cell of its inputs."""

from functools import partial
from typing import Any

import numpy as np

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.importers.tflite.tensors import DTYPES
from rfgraph.ops import Results
from rfgraph.ops.cellwise import Fold, divide, total
from rfgraph.ops.summaries import BROADCASTING, POINTWISE

# The ranges of the fused activations RELU, RELU_N1_TO_1 and RELU6, by their numbers in the schema.
_RANGES = {1: (0, None), 2: (-1, 1), 3: (0, 6)}


def _clipped(low: int, high: int | None, array: Array) -> Any:
    return np.clip(array, low, high)


def _activated(fold: Fold, activation: int, *arrays: Array) -> Any:
    return _clipped(*_RANGES[activation], fold(*arrays))


def _unary(fold: Fold | None, op: Op) -> Results:
    return ops.pointwise(op[0], fold)


def _merge(fold: Fold | None, op: Op) -> Results:
    if len(op.site.operands) != 2 and op.site.op not in ("ADD_N", "STABLEHLO_CLAMP"):
        raise RFGraphError(f"it takes 2 inputs, but has {len(op.site.operands)}")
    if any(operand.doubt for operand in op.site.operands):
        return op.merge_unsized()
    if op.is_activated:
        activation = op.attr("fused_activation_function")
        fold = partial(_activated, fold, activation) if fold and activation in _RANGES else None
    return ops.arithmetic(op.site.operands, fold)


# Those that shape arithmetic and masks use have a fold.
_UNARY: dict[str, Fold | None] = {
    "ABS STABLEHLO_ABS": np.abs, "CEIL": np.ceil, "COS STABLEHLO_COSINE": np.cos, "EXP STABLEHLO_EXPONENTIAL": np.exp,
    "FLOOR STABLEHLO_FLOOR": np.floor, "LOG STABLEHLO_LOG": np.log, "LOGICAL_NOT": np.logical_not,
    "NEG STABLEHLO_NEGATE": np.negative, "ROUND": np.round, "SIGN": np.sign, "SIN": np.sin, "SQRT": np.sqrt,
    "SQUARE": np.square, "RELU": partial(_clipped, 0, None), "RELU6": partial(_clipped, 0, 6),
    "RELU_0_TO_1": partial(_clipped, 0, 1), "RELU_N1_TO_1": partial(_clipped, -1, 1),
    """
    BUCKETIZE COMPLEX_ABS ELU FAKE_QUANT GELU HARD_SWISH IMAG LEAKY_RELU LOGISTIC QUANTIZE REAL RSQRT TANH
    STABLEHLO_CBRT STABLEHLO_LOGISTIC STABLEHLO_RSQRT STABLEHLO_TANH
    """: None,
}  # fmt: skip
_MERGES: dict[str, Fold | None] = {
    "ADD ADD_N STABLEHLO_ADD": total, "SUB STABLEHLO_SUBTRACT": np.subtract, "MUL STABLEHLO_MULTIPLY": np.multiply,
    "DIV STABLEHLO_DIVIDE": divide, "MINIMUM STABLEHLO_MINIMUM": np.minimum,
    "LOGICAL_AND": np.logical_and, "LOGICAL_OR": np.logical_or,
    "EQUAL": np.equal, "NOT_EQUAL": np.not_equal, "GREATER": np.greater, "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less, "LESS_EQUAL": np.less_equal, "MAXIMUM STABLEHLO_MAXIMUM": np.maximum,
    "FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod, "POW STABLEHLO_POWER": np.power, "RIGHT_SHIFT": np.right_shift,
    "BITWISE_XOR": np.bitwise_xor, "STABLEHLO_REMAINDER": np.fmod,
    """
    ATAN2 PRELU SQUARED_DIFFERENCE STABLEHLO_AND STABLEHLO_CLAMP STABLEHLO_COMPARE STABLEHLO_OR STABLEHLO_SHIFT_LEFT
    """: None,
}  # fmt: skip
for names, fold in _UNARY.items():
    entry(names, POINTWISE, partial(_unary, fold), foldable=True)
for names, fold in _MERGES.items():
    entry(names, BROADCASTING, partial(_merge, fold), foldable=True, tolerant=True)

entry("DENSIFY", POINTWISE, lambda op: op[0])
entry("HASHTABLE_FIND", POINTWISE, lambda op: ops.combine([op[1], op[2]]), foldable=True)


@rule("CAST DEQUANTIZE STABLEHLO_CONVERT", foldable=True)
def cast(op: Op) -> Results:
    """Pointwise."""
    dtype = DTYPES.get(op.output_tensor().type)
    if op.site.op == "DEQUANTIZE" and op[0].key is None:  # a stored tensor is read as the numbers that it stands for
        return op[0]
    return ops.cast(op[0], dtype)


@rule("BITCAST", foldable=True)
def bitcast(op: Op) -> Results:
    """Pointwise."""
    x = op[0]
    takes, gives = DTYPES[op.input_tensor(0).type].itemsize, DTYPES[op.output_tensor().type].itemsize
    if takes > gives:
        return x.unsqueeze([-1]).mix(-1, takes // gives)
    return x.reduce([-1], keep=False) if takes < gives else ops.pointwise(x)


@rule("SELECT SELECT_V2 STABLEHLO_SELECT", complete=True)
def select(op: Op) -> Results:
    """Pointwise; a bound if a fixed condition chooses differently from place to place."""
    condition = ops.lined_up(op[0], op[1], 0) if op.site.op == "SELECT" and op[0].rank == 1 else op[0]
    return ops.choose(condition, op[1], op[2])


entry("ONE_HOT", POINTWISE, lambda op: ops.one_hot(op[0], op.attr("axis", -1), op.integer(1)), foldable=True)
