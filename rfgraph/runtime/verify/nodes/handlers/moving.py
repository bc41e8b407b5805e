"""Operators that move cells. ONNX Runtime runs them on the marks themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.nodes.marks import (
    Marked,
    Shape,
    along,
    compact,
    finest,
    inherited,
    require_room,
    spans,
    union,
)
from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError

_DATA_POSITIONS = {"ScatterND": (0, 2), "ScatterElements": (0, 2), "Scatter": (0, 2)}


@handles("""
    CenterCropPad Compress Concat Crop DepthToSpace Expand Flatten Gather GatherElements GatherND Pad Reshape
    ReverseSequence Scatter ScatterElements ScatterND Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
    QLinearConcat
""")
def movement(call: Call) -> Sequence[Tensor]:
    """The operator itself moves the marks."""
    op = call.node.op_type
    if op in ("Gather", "GatherElements") and isinstance(call.inputs[1], Marked):
        return [_chosen_by_data(call)]
    if op == "QLinearConcat":
        call, op = replace(call, inputs=call.inputs[2::3]), "Concat"
    if op == "Concat":
        return [_unless_empty(_concatenated(call))]
    if call.settings.get("reduction", b"none") != b"none":
        raise UnmeasurableError("a scatter that adds up is not measured")
    data = _DATA_POSITIONS.get(op, (0,))
    operands, arguments = {at: call.marked(at) for at in data}, call.constants(data)
    if op == "Pad" and len(arguments) > 2:
        arguments[2] = None  # padding must carry no mark
    operator = call.runtime.copy_of(call.node, without=["value"])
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
    sources = [each.noting_one_cell() if op in ("Expand", "Tile") else each for each in operands.values()]
    results = [inherited(Marked(parts[0][0], tuple(mark for _, mark in parts)), sources) for parts in zip(*moved)]
    return [_unless_empty(result) for result in results]


def _unless_empty(result: Marked) -> Tensor:
    return result if prod(result.shape) else np.zeros(result.shape, np.float32)


def _concatenated(call: Call) -> Marked:
    """Marks are joined as they are held, so a dimension along which none of them varies costs nothing."""
    pieces = [call.marked(at) for at in range(len(call.inputs))]
    pieces = [piece for piece in pieces if prod(piece.shape)] or pieces
    dim = call.settings.get("axis", 1) % len(pieces[0].shape)

    def with_length(shape: Shape, length: int) -> Shape:
        return (*shape[:dim], length, *shape[dim + 1 :])

    if len({with_length(piece.shape, 0) for piece in pieces}) > 1:
        raise UnmeasurableError("Concat does not fit at this size")
    marks = []
    for group in zip(*(piece.marks for piece in pieces)):
        common = np.broadcast_shapes(*(with_length(mark.shape, 1) for mark in group))
        parts = [np.broadcast_to(mark, with_length(common, piece.shape[dim])) for mark, piece in zip(group, pieces)]
        require_room(with_length(common, sum(piece.shape[dim] for piece in pieces)))
        marks.append(compact(np.concatenate(parts, dim)))
    shape = with_length(pieces[0].shape, sum(piece.shape[dim] for piece in pieces))
    joined = inherited(Marked(shape, tuple(marks)), [piece.noting_one_cell() for piece in pieces])
    return _one_numbering(joined, pieces, dim)


def _one_numbering(joined: Marked, pieces: list[Marked], dim: int) -> Marked:
    marks = list(joined.marks)
    for at in range(2, len(marks), 3):
        places = [piece.marks[at] for piece in pieces if piece.marks[at].any()]
        if places and not any(spans(place, (dim,)) for place in places) and any(place.size > 1 for place in places):
            marks[at] = finest([place.max(dim, keepdims=True) for place in places], marks[at])
    return replace(joined, marks=tuple(marks))


def _chosen_by_data(call: Call) -> Marked:
    """Any cell along the axis may be chosen. That fixes a region unless the cells lie at different places."""
    table, indices = call.marked(0), call.marked(1)
    rank, index_rank = len(table.shape), len(indices.shape)
    axis = call.settings.get("axis", 0) % rank
    if table.runs_along([axis]):
        raise UnmeasurableError(f"the data decides what {call.node.op_type} does")
    choices = table.reduced([axis])
    if call.node.op_type == "GatherElements":  # the indices may be shorter than the table on any dimension
        corner = tuple(slice(length) for length in indices.shape)
        return union([choices.mapped(lambda mark: mark[corner], indices.shape), indices], indices.shape)
    choices = choices.arranged([*range(axis), *[None] * index_rank, *range(axis + 1, rank)])
    indices = indices.arranged([*[None] * axis, *range(index_rank), *[None] * (rank - axis - 1)])
    return union([choices, indices], np.broadcast_shapes(choices.shape, indices.shape))


@handles("Col2Im")
def fold(call: Call) -> Sequence[Tensor]:
    """With one tap of each block lit, no two cells are added up."""
    x, (_, image, block) = call.marked(0), call.constants([0])
    operator, taps = call.runtime.copy_of(call.node), int(np.prod(np.asarray(block)))
    lit = (along(np.arange(x.shape[1]) % taps == tap, 1, 3) for tap in range(taps))
    parts = [[operator(x.full(mark * mask), image, block)[0] for mark in x.marks] for mask in lit]
    return [replace(x, shape=parts[0][0].shape, marks=tuple(compact(np.max(each, 0)) for each in zip(*parts)))]
