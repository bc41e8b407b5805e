"""Sequences and optionals. An empty optional is an empty sequence."""

import numpy as np

from rfgraph import ops
from rfgraph.importers.onnx.node import Node, complete_entry, rule
from rfgraph.ops import Results
from rfgraph.ops.sequences import erased, inserted, items_of, piece_lengths, sequence
from rfgraph.ops.summaries import SHAPE_ONLY

HOLDS = "Holds tensors."

complete_entry("SequenceConstruct SequenceEmpty", HOLDS, lambda node: sequence(node.site.operands))
complete_entry("SequenceInsert", HOLDS, lambda node: inserted(node[0], node[1], node.integer(2, default=node[0].size)))
complete_entry("SequenceErase", HOLDS, lambda node: erased(node[0], node.integer(1, default=-1)))
complete_entry("SequenceLength", SHAPE_ONLY, lambda node: node.constant(len(items_of(node[0]))))
complete_entry("Optional OptionalGetElement", "Holds a tensor.", lambda node: node.optional(0) or sequence([]))


@rule("SequenceAt", complete=True)
def item(node: Node) -> Results:
    """Picks a tensor; dynamic if the data chooses."""
    return items_of(node[0])[node.integer(1)]


@rule("OptionalHasElement", complete=True)
def has_element(node: Node) -> Results:
    """Reads only the shape."""
    return node.constant(np.array(any(held.items != [] for held in node.given(0))))


@rule("SplitToSequence", complete=True)
def split(node: Node) -> Results:
    """Cuts."""
    x, given, axis = node[0], node.optional(1), node[0].dim(node.attr("axis", 0))
    sizes = node.ints(1) or [1]
    pieces = x.pieces(axis, sizes if given and given.rank else piece_lengths(x.shape[axis], sizes[0]))
    drops = given is None and not node.flag("keepdims", True)
    return sequence(node.step(piece.squeeze([axis]) if drops else piece) for piece in pieces)


@rule("ConcatFromSequence", complete=True)
def join(node: Node) -> Results:
    """Joins."""
    joined = ops.stack if node.flag("new_axis") else ops.concatenate
    return joined(items_of(node[0]), node.attr("axis"))


@rule("SequenceMap", complete=True, nests=True)
def map_over(node: Node) -> Results:
    """Its body, once for each tensor."""
    passes = [
        node.run_body(at, [each.items[at] if each.items else each for each in node.inputs if each])
        for at in range(len(items_of(node[0])))
    ]
    return [sequence(outputs[position] for outputs in passes) for position in range(len(node.site.tensors))]
