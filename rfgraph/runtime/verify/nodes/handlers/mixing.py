"""Operators that combine cells in place, or along whole dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.nodes.marks import Marked, Shape, require_room, union
from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError
from rfgraph.runtime.verify.nodes.probes import Disturbance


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
    return [call.marked(0) if isinstance(call.inputs[0], Marked) else np.asarray(call.inputs[0])]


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
    if call.settings.get("broadcast") and "axis" in call.settings:
        operands[1] = _lined_up_at(operands[1], call.settings["axis"], len(operands[0].shape))
    if op == "PRelu" and not _broadcasts(operands[1].shape, operands[0].shape):  # a slope for each channel
        operands[1] = _lined_up_at(operands[1], 1, len(operands[0].shape))
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if op == "Where" and isinstance(first, np.ndarray):
        sides = [each.widened(len(shape)) for each in operands[1:]]
        operands = [side.mapped(partial(np.multiply, keep), side.shape) for side, keep in zip(sides, (first, ~first))]
    return [union(operands, shape)]


def _lined_up_at(operand: Marked, axis: int, rank: int) -> Marked:
    """Up to opset 6, the second operand's dimensions line up with the first's from `axis` on, not at the end."""
    own = len(operand.shape)
    return operand.arranged([*range(own), *[None] * (rank - axis % rank - own)])


def _broadcasts(shape: Shape, target: Shape) -> bool:
    return all(length in (1, wanted) for length, wanted in zip(reversed(shape), reversed(target)))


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
    depends = any(isinstance(each, Marked) and each.depends for each in call.inputs)
    shape = (x.shape[0], directions, x.shape[1], hidden)
    steps = replace(x.reduced([2]).arranged([0, None, 1, 2]), shape=shape, depends=depends, is_global=depends)
    last = replace(x.cut(), shape=shape[1:], depends=depends, is_global=depends)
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

    constants = [each for each in others if each is not None]
    identity = tuple(each.shape if each.dtype.kind == "f" else each.tobytes() for each in constants)

    def disturbance(shape: Shape) -> Disturbance:
        require_room(shape)
        found = Disturbance(lambda values: operator(values, *others)[0], shape)
        if found.output.shape != shape:
            raise UnmeasurableError(f"{call.node.op_type} is not measured")
        return found

    def taps(dim: int) -> Array:
        return disturbance(x.shape).taps(dim)

    def mixed_dims() -> list[int]:
        try:
            probe = disturbance(_shrunk(x.shape, constants))
        except UnmeasurableError:  # an attribute ties it to its size
            probe = disturbance(x.shape)
        return [dim for dim in range(len(x.shape)) if probe.mixes(dim)]

    dims = call.remembered((x.shape, identity), mixed_dims)
    if x.runs_along(dims):
        return [replace(x, is_global=True)]
    result = x.noting_one_cell() if dims or 1 in x.shape[1:] else x
    for dim in dims:
        if any(mark.shape[dim] > 1 for mark in x.marks):
            result = result.gathered(dim, call.remembered((x.shape, identity, dim), partial(taps, dim)))
    return [result]


def _shrunk(shape: Shape, constants: Sequence[Array]) -> Shape:
    """A few cells show whether a dimension is mixed. The channels stay, and so do lengths that a constant has."""
    tied = {length for each in constants for length in each.shape}
    return tuple(length if dim < 2 or length in tied else min(length, 4) for dim, length in enumerate(shape))
