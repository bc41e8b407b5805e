"""Reductions, normalisations and matrix products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rfgraph import ops
from rfgraph.errors import MisfitError
from rfgraph.graph.text import dims
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.summaries import NORMALISES, RANKS, REDUCES


def _reduce(fold: Callable[..., Any] | None, op: Op) -> Results:
    return ops.reduce(op[0], sorted(set(map(op[0].dim, op.ints(1)))), bool(op.flag("keep_dims")), fold)


_FOLDS: dict[str, Callable[..., Any] | None] = {
    "SUM": np.sum, "REDUCE_PROD": np.prod, "REDUCE_MAX": np.max, "REDUCE_MIN": np.min, "REDUCE_ANY": np.any,
    "REDUCE_ALL": np.all, "MEAN ARG_MAX ARG_MIN": None,
}  # fmt: skip
for names, fold in _FOLDS.items():
    entry(names, REDUCES, partial(_reduce, fold), foldable=True)
entry("TOPK_V2", RANKS, lambda op: op.for_each_output(ops.top_k(op[0], -1, op.integer(1))), foldable=True)
entry("LOG_SOFTMAX L2_NORMALIZATION", NORMALISES, lambda op: ops.normalise(op[0], [-1]), foldable=True)
entry(
    "LOCAL_RESPONSE_NORMALIZATION",
    "Mixes neighbouring channels.",
    lambda op: ops.across_channels(op[0], 2 * op.attr("radius", 0) + 1, -1),
)


@rule("SOFTMAX", foldable=True)
def softmax(op: Op) -> Results:
    """Normalises; global over a whole spatial axis."""
    scores, beta = op[0], op.attr("beta", 0)
    if beta < 1:  # a small factor could keep a mask from closing them
        scores = op.step(ops.arithmetic([scores, op.constant(np.array(beta, np.float32))], np.multiply))
    return ops.softmax(scores, [-1])


@rule("CUMSUM", foldable=True)
def cumulate(op: Op) -> Results:
    """Reads all earlier cells along its axis, or all later ones."""
    return ops.cumulate(op[0], op.integer(1), op.flag("reverse"), op.flag("exclusive"))


@rule("FULLY_CONNECTED", foldable=True)
def fully_connected(op: Op) -> Results:
    """Mixes the last axis, or as many as its weights span."""
    x, (_, features) = op[0], op[1].shape
    if not op.flag("keep_num_dims"):
        if x.size % features and op.knows_channels:
            raise MisfitError(f"it takes rows of {features} values, but gets {dims(x.shape)}", features)
        x = x.reshape((-1, x.shape[-1] if x.size % features else features))
    output = ops.matmul(x, op[1].transpose((1, 0)), op.given(2), op.knows_channels)
    if op.is_activated:
        output.formula = None
    return output


@rule("BATCH_MATMUL", foldable=True)
def matmul(op: Op) -> Results:
    """Mixes the axis that it contracts; global if that is a whole spatial axis."""
    a, b = (each.moved(-1, -2) if op.flag(name) else each for each, name in ((op[0], "adj_x"), (op[1], "adj_y")))
    return ops.matmul(a, b, check=op.knows_channels)
