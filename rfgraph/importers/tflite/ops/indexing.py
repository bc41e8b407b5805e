"""Operators that read or write cells at listed positions, and those whose positions or sizes come from the data."""

import numpy as np

from rfgraph import ops
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.importers.tflite.ops.constants import zeros
from rfgraph.ops import Results, Status, Value
from rfgraph.ops.summaries import DYNAMIC_SIZE, MIRRORS_SEQUENCES, PICKS, WRITES

entry("GATHER_ND", PICKS, lambda op: ops.gather_nd(op[0], op[1]))
entry("EMBEDDING_LOOKUP", PICKS, lambda op: ops.gather(op[1], op[0], 0))
entry(
    "SCATTER_ND",
    WRITES,
    lambda op: ops.scatter_nd(zeros(op, tuple(op.ints(2))), op[0], op[1], replaces=False),
    foldable=True,
)
entry("MULTINOMIAL", "Mixes the last axis.", lambda op: ops.noisy(op[0].mix(-1, op.integer(1))))
entry(
    """
    EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP LSH_PROJECTION NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SKIP_GRAM
    UNIQUE custom/TFLite_Detection_PostProcess
    """,
    DYNAMIC_SIZE,
    lambda op: op.for_each_output(ops.data_driven(op.inputs)),
)
entry("WHERE", DYNAMIC_SIZE, lambda op: op.constant(np.argwhere(op[0].array())))
entry(
    "REVERSE_SEQUENCE",
    MIRRORS_SEQUENCES,
    lambda op: ops.reverse_sequence(op[0], op[1], op.attr("seq_dim", 0)),
    complete=True,
)


@rule("GATHER")
def gather(op: Op) -> Results:
    """Picks fixed positions; dynamic if the data chooses along a spatial axis."""
    x, indices, axis, batch = op[0], op[1], op[0].dim(op.attr("axis", 0)), op.attr("batch_dims", 0)
    batch += indices.rank if batch < 0 else 0
    if not batch:
        return ops.gather(x, indices, axis)
    picked = ops.gather_nd(x.moved(axis, batch), indices.unsqueeze([-1]), batch)
    if axis == batch:
        return picked
    # The dimensions between the batch and the axis belong before those of the indices.
    listed, between = range(batch, indices.rank), range(indices.rank, indices.rank + axis - batch)
    result = op.step(picked)
    return result.transpose([*range(batch), *between, *listed, *range(between.stop, result.rank)])


@rule("SPARSE_TO_DENSE", foldable=True)
def sparse_to_dense(op: Op) -> Results:
    """Writes at fixed positions; dynamic if the data chooses along a spatial axis."""
    shape = tuple(op.ints(1))
    indices = op[0].reshape((-1, len(shape)))
    return ops.scatter_nd(op[3].reshape(()).broadcast(shape), indices, op[2].broadcast(indices.shape[:1]))


@rule("SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", foldable=True)
def segments(op: Op) -> Results:
    """Mixes its first axes; a bound if they are spatial, or dynamic if the data chooses the segments."""
    x, ids = op[0], op[1]
    count = op.integer(2) if op.optional(2) else int(ids.array().max(initial=-1)) + 1
    axes = range(ids.rank)
    mixed = x.doubted(axes, Status.BOUND if ids.key is None else Status.DYNAMIC).reduce(axes, keep=False)
    return mixed.unsqueeze([0]).mix(0, count)


@rule("DYNAMIC_UPDATE_SLICE", complete=True)
def update_slice(op: Op) -> Results:
    """Writes a block at a fixed position; dynamic if that comes from the data."""
    x, block = op[0], op[1]
    if op[2].key is not None:
        return ops.data_driven(op.inputs, x.shape)
    room = [length - size for length, size in zip(x.shape, block.shape, strict=True)]
    starts = [min(max(start, 0), most) for start, most in zip(op.ints(2), room, strict=True)]
    result: Value | ops.Output = block
    # Grow the block to the whole, one axis at a time, with what lies before and after it.
    for axis in (axis for axis in range(x.rank) if room[axis]):
        later = range(axis + 1, x.rank)
        beside = ops.crop(x, later, starts[axis + 1 :], block.shape[axis + 1 :])
        before, _, after = beside.pieces(axis, (starts[axis], block.shape[axis], room[axis] - starts[axis]))
        result = ops.concatenate([before, op.step(result), after], axis)
    return result


@rule("MATRIX_DIAG MATRIX_SET_DIAG", foldable=True)
def diagonal(op: Op) -> Results:
    """Pointwise; a bound along the last two axes."""
    *matrix, entries = op.site.operands
    shape = matrix[0].shape if matrix else (*entries.shape, entries.shape[-1])
    rows = entries.pad(entries.dim(-1), 0, shape[-2] - entries.shape[-1]).unsqueeze([-1]).broadcast(shape)
    output = ops.combine([each.doubted((-2, -1), Status.BOUND) for each in (*matrix, rows)])
    output.unproved = "treats the cells of a diagonal apart"
    return output
