"""Operators that move cells. ONNX Runtime runs them on the marks themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from rfgraph.runtime.verify.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.marks import Marked, Shape, along, compact, finest, inherited, spans
from rfgraph.runtime.verify.runtime import Array, UnmeasurableError

_DATA_POSITIONS = {"ScatterND": (0, 2), "ScatterElements": (0, 2), "Scatter": (0, 2)}


@handles("""
    CenterCropPad Compress Concat Crop DepthToSpace Expand Flatten Gather GatherElements GatherND Pad Reshape
    ReverseSequence Scatter ScatterElements ScatterND Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
    QLinearConcat
""")
def movement(call: Call) -> Sequence[Tensor]:
    """The operator itself moves the marks."""
    op = call.node.op_type
    if op == "Gather" and isinstance(call.inputs[0], np.ndarray):
        return [_embedding(call)]
    if op == "QLinearConcat":
        call, op = replace(call, inputs=call.inputs[2::3]), "Concat"
    if call.settings.get("reduction", b"none") != b"none":
        raise UnmeasurableError("a scatter that adds up is not measured")
    data = range(len(call.inputs)) if op == "Concat" else _DATA_POSITIONS.get(op, (0,))
    operands, arguments = {at: call.marked(at) for at in data}, call.constants(data)
    if op == "Pad" and len(arguments) > 2:
        arguments[2] = None  # padding must carry no mark
    operator = (
        call.runtime.operator(op, call.settings)
        if op == "Concat"
        else call.runtime.copy_of(call.node, without=["value"])
    )
    moved: list[list[tuple[Shape, Array]]] = []
    for which in range(call.mark_count):
        if which and not any(each.marks[which].any() for each in operands.values()):
            moved.append([(shape, np.zeros((1,) * len(shape), np.float32)) for shape, _ in moved[0]])
            continue
        outputs = operator(
            *(
                operands[at].full(operands[at].marks[which]) if at in operands else each
                for at, each in enumerate(arguments)
            )
        )
        moved.append([(output.shape, compact(output)) for output in outputs])
    sources = [each.noting_one_cell() if op in ("Expand", "Tile", "Concat") else each for each in operands.values()]
    results = [inherited(Marked(parts[0][0], tuple(mark for _, mark in parts)), sources) for parts in zip(*moved)]
    if op == "Concat":
        results = [_one_numbering(results[0], list(operands.values()), call.settings["axis"])]
    return [result if prod(result.shape) else np.zeros(result.shape, np.float32) for result in results]


def _one_numbering(joined: Marked, pieces: list[Marked], dim: int) -> Marked:
    marks = list(joined.marks)
    for at in range(2, len(marks), 3):
        places = [piece.marks[at] for piece in pieces if piece.marks[at].any()]
        if places and not any(spans(place, (dim,)) for place in places) and any(place.size > 1 for place in places):
            marks[at] = finest([place.max(dim, keepdims=True) for place in places], marks[at])
    return replace(joined, marks=tuple(marks))


def _embedding(call: Call) -> Marked:
    table, indices = call.marked(0).shape, call.marked(1)
    axis = call.settings.get("axis", 0) % len(table)
    placed = indices.arranged([*[None] * axis, *range(len(indices.shape)), *[None] * (len(table) - axis - 1)])
    return replace(placed, shape=(*table[:axis], *indices.shape, *table[axis + 1 :]))


@handles("Col2Im")
def fold(call: Call) -> Sequence[Tensor]:
    """With one tap of each block lit, no two cells are added up."""
    x, (_, image, block) = call.marked(0), call.constants([0])
    operator, taps = call.runtime.copy_of(call.node), int(np.prod(np.asarray(block)))
    lit = (along(np.arange(x.shape[1]) % taps == tap, 1, 3) for tap in range(taps))
    parts = [[operator(x.full(mark * mask), image, block)[0] for mark in x.marks] for mask in lit]
    return [replace(x, shape=parts[0][0].shape, marks=tuple(compact(np.max(each, 0)) for each in zip(*parts)))]
