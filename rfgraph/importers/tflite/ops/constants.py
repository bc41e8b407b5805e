"""Operators that make a tensor from shapes alone."""

import numpy as np

from rfgraph import ops
from rfgraph.graph.value import common_shape
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.importers.tflite.tensors import DTYPES
from rfgraph.ops import Results, Value
from rfgraph.ops.summaries import CONSTANT, SHAPE_ONLY

CONSTANT, SHAPE_ONLY = CONSTANT, SHAPE_ONLY


def zeros(op: Op, shape: tuple[int, ...]) -> Value:
    return op.constant(np.zeros((), DTYPES.get(op.output_tensor().type))).broadcast(shape)


entry("SHAPE", SHAPE_ONLY, lambda op: op.constant(list(op[0].shape)), complete=True)
entry("RANK", SHAPE_ONLY, lambda op: op.constant(op[0].rank), complete=True)
entry("ZEROS_LIKE", SHAPE_ONLY, lambda op: zeros(op, op[0].shape), complete=True)
entry("FILL", "Repeats one value.", lambda op: op[1].reshape(()).broadcast(tuple(op.ints(0))))
entry("BROADCAST_ARGS", CONSTANT, lambda op: op.constant(list(common_shape([tuple(op.ints(0)), tuple(op.ints(1))]))))
entry("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", "Reads nothing.", lambda op: ops.noise(tuple(op.ints(0))))
entry("HASHTABLE HASHTABLE_SIZE", CONSTANT, lambda op: Value((1,)))


@rule("RANGE")
def number_range(op: Op) -> Results:
    """Constant; dynamic if its limits come from the data."""
    start, limit, delta = (op[position].array().item() for position in range(3))
    return ops.number_range(op[0], start, limit, delta)
