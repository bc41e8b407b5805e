"""Operators that combine cells in place, or along whole dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from rfgraph.runtime.verify.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.marks import Marked, union
from rfgraph.runtime.verify.probes import Disturbance
from rfgraph.runtime.verify.runtime import Array, UnmeasurableError


@handles("Shape Size RandomNormalLike RandomUniformLike")
def shape_only(call: Call) -> Sequence[Tensor]:
    shape, settings = call.marked(0).shape, call.settings
    if call.node.op_type.startswith("Random"):
        return [np.broadcast_to(np.float32(1), shape)]
    return [
        np.array(
            prod(shape) if call.node.op_type == "Size" else shape[settings.get("start") : settings.get("end")], np.int64
        )
    ]


@handles("Identity Cast CastLike Dropout Not BitwiseNot QLinearSigmoid QLinearLeakyRelu")
def unchanged(call: Call) -> Sequence[Tensor]:
    return [each for each in call.inputs[:1] if each is not None]


def _is_mask(tensor: Tensor | None) -> bool:
    return isinstance(tensor, np.ndarray) and tensor.size > 1 and bool(tensor.dtype == bool or tensor.min() <= -1000)


@handles("""
    Add And BiasGelu BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max
    Mean Min Mod Mul Or Pow PRelu QLinearAdd QLinearMul Sub Sum Where Xor QuantizeLinear DequantizeLinear
""")
def elementwise(call: Call) -> Sequence[Tensor]:
    op, first = call.node.op_type, call.inputs[0]
    lined_up = op.endswith("uantizeLinear")  # their constants are per channel, and do not broadcast
    operands = [
        call.marked(at)
        for at, each in enumerate(call.inputs)
        if isinstance(each, Marked) or (each is not None and not lined_up)
    ]
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if any(operand.scores for operand in operands) and any(map(_is_mask, call.inputs)):
        raise UnmeasurableError("attention with a fixed mask is not measured")
    if op == "Where" and isinstance(first, np.ndarray):
        sides = [each.widened(len(shape)) for each in operands[1:]]
        operands = [side.mapped(partial(np.multiply, keep), side.shape) for side, keep in zip(sides, (first, ~first))]
    return [union(operands, shape)]


@handles("""
    ArgMax ArgMin GlobalAveragePool GlobalLpPool GlobalMaxPool QLinearGlobalAveragePool ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")
def reduction(call: Call) -> Sequence[Tensor]:
    x, op, settings, rank = call.marked(0), call.node.op_type, call.settings, len(call.marked(0).shape)
    if "Global" in op:
        return [x.reduced(range(1, rank - 1) if settings.get("channels_last") else range(2, rank))]
    listed = [*call.constants([0]), None][1]
    dims = (
        [settings.get("axis", 0)]
        if op.startswith("Arg")
        else settings.get("axes") or ([] if listed is None else list(listed.ravel()))
    )
    dims = [dim % rank for dim in dims or (() if settings.get("noop_with_empty_axes") else range(rank))]
    return [x.reduced(dims).arranged([dim for dim in range(rank) if settings.get("keepdims", 1) or dim not in dims])]


def _contracted(operands: Sequence[Marked], terms: Sequence[str], result: str, added: Sequence[Marked] = ()) -> Marked:
    parts = []
    for operand, term in zip(operands, terms):
        if len(set(term)) != len(operand.shape):
            raise UnmeasurableError("this product is not measured")
        reduced = operand.reduced(dim for dim, letter in enumerate(term) if letter not in result)
        parts.append(
            replace(reduced, scores=False).arranged(
                [term.index(letter) if letter in term else None for letter in result]
            )
        )
    return union([*parts, *added], np.broadcast_shapes(*(part.shape for part in parts)))


_BATCH = "ABCDEFGHIJKL"


@handles("MatMul MatMulInteger QLinearMatMul Gemm QGemm FusedGemm")
def matrix_product(call: Call) -> Sequence[Tensor]:
    op, settings = call.node.op_type, call.settings
    a, b = call.marked(0), call.marked(3 if op.startswith("Q") else 1)
    ranks = len(a.shape), len(b.shape)
    terms = (
        (_BATCH + ("km" if settings.get("transA") else "mk"))[-ranks[0] :],
        (_BATCH + ("nk" if settings.get("transB") else "kn"))[-ranks[1] :],
    )
    terms = terms[0], "k" if ranks[1] == 1 else terms[1]
    added = [each for each in call.inputs[2:3] if isinstance(each, Marked) and op.endswith("Gemm")]
    return [_contracted((a, b), terms, "".join(letter for letter in _BATCH + "mn" if letter in "".join(terms)), added)]


@handles("Einsum")
def einsum(call: Call) -> Sequence[Tensor]:
    left, arrow, right = call.settings["equation"].decode().replace(" ", "").partition("->")
    if not arrow:
        raise UnmeasurableError("this product is not measured")
    operands, digits = [call.marked(at) for at in range(len(call.inputs))], "0123456789"
    terms = [
        term.replace("...", digits[len(digits) - len(each.shape) + len(term) - 3 :])
        for term, each in zip(left.split(","), operands)
    ]
    return [
        _contracted(
            operands, terms, right.replace("...", "".join(digit for digit in digits if digit in "".join(terms)))
        )
    ]


@handles("DynamicQuantizeLinear")
def quantise_dynamically(call: Call) -> Sequence[Tensor]:
    x = call.marked(0)
    scale = x.reduced(range(len(x.shape))).arranged([])
    return [union([x, scale], x.shape), scale, scale]


@handles("RNN GRU LSTM")
def recurrent(call: Call) -> Sequence[Tensor]:
    """A step reads its own input; what comes through the state is global."""
    x, settings = call.marked(0), call.settings
    if settings.get("layout") or not (x.runs_along((0,)) or not x.places[0].any()):
        raise UnmeasurableError("a recurrent layer is measured only along a whole axis")
    directions, hidden = call.marked(2).shape[0], call.marked(2).shape[2]
    steps = replace(
        x.reduced([2]).arranged([0, None, 1, 2]), shape=(x.shape[0], directions, x.shape[1], hidden), is_global=True
    )
    last = replace(x.cut(), shape=steps.shape[1:])
    return [steps, last, last]


def shape_keeping(call: Call) -> Sequence[Tensor]:
    """Any other operator, such as an activation or a normalisation: disturb its input and see what changes."""
    x, operator = call.marked(0), call.runtime.copy_of(call.node)
    # Weights of 1 hide nothing.
    others = [
        np.ones(each.shape, np.float32) if each is not None and each.dtype.kind == "f" else each
        for each in call.constants([0])[1:]
    ]
    if call.settings.get("exclusive") or call.node.op_type in ("Hardmax", "Bernoulli"):
        raise UnmeasurableError(f"{call.node.op_type} is not measured")

    def disturbance() -> Disturbance:
        x.full(x.marks[0])
        found = Disturbance(lambda values: operator(values, *others)[0], x.shape)
        if found.output.shape != x.shape:
            raise UnmeasurableError(f"{call.node.op_type} is not measured")
        return found

    def taps(dim: int) -> Array:
        return disturbance().taps(dim)

    def mixed_dims() -> list[int]:
        probe = disturbance()
        return [dim for dim in range(len(x.shape)) if probe.mixes(dim)]

    constants = tuple(each.tobytes() for each in others if each is not None and each.dtype.kind != "f")
    dims = call.remembered((x.shape, constants), mixed_dims)
    if x.runs_along(dims):
        return [replace(x, is_global=True)]
    result = x.noting_one_cell() if dims or 1 in x.shape[1:] else x
    for dim in dims:
        if any(mark.shape[dim] > 1 for mark in x.marks):
            result = result.gathered(dim, call.remembered((x.shape, constants, dim), partial(taps, dim)))
    return [result]
