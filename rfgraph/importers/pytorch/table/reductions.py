"""Reductions, and the normalisations built on them."""

import numpy as np

from rfgraph import ops
from rfgraph.importers.pytorch.call import Aten, entry, rule
from rfgraph.ops import Results, Value

REDUCES = "Reduces; global over a whole spatial axis."
NORMALISES = "Normalises; global over a whole spatial axis."
STATISTICS = "Pointwise, and global through its statistics."


@rule("""
    sum nansum mean nanmean prod amax amin aminmax max min argmax argmin all any var std var_mean std_mean logsumexp
    norm linalg_vector_norm median nanmedian mode kthvalue count_nonzero
""")
def reduce(call: Aten) -> Results:
    """Reduces; global over a whole spatial axis."""
    fold = np.sum if call.site.op == "sum" else None
    return [ops.reduce(call[0], call.dims(), bool(call.stated("keepdim")), fold) for _ in call.site.tensors]


def _last(x: Value, count: int) -> range:
    return range(x.rank - count, x.rank)


def _named(call: Aten, *names: str) -> list[Value]:
    return [value for name in names if (value := call.stated(name)) is not None]


def _statistics(call: Aten) -> list[Value]:
    """What the native forms of the norms also return. Only a backward pass reads it."""
    return [call[0].everywhere(each.layout.shape) for each in call.operation.results[1:]]


entry(
    "prims::sum prims::amax prims::amin prims::prod prims::var",
    REDUCES,
    lambda call: call[0].reduce(call.dims("dims"), False),
)
entry("softmax _softmax _safe_softmax", NORMALISES, lambda call: ops.softmax(call[0], call.dims()))
entry("log_softmax _log_softmax", NORMALISES, lambda call: ops.normalise(call[0], call.dims()))
entry(
    "cumsum cumprod logcumsumexp cummax cummin",
    "Reads all earlier cells along its axis.",
    lambda call: [ops.cumulate(call[0], call.attr("dim")) for _ in call.site.tensors],
)
entry(
    """
    linalg_inv_ex linalg_cholesky_ex linalg_matrix_exp linalg_pinv linalg_qr _linalg_svd _linalg_eigh _linalg_det
    _linalg_slogdet _linalg_solve_ex linalg_solve_triangular trace
    """,
    "Each cell reads the whole of each matrix.",
    lambda call: [_of_matrices(call, each.layout.shape) for each in call.operation.results],
)


def _of_matrices(call: Aten, shape: tuple[int, ...]) -> ops.Output:
    batch = call[0].shape[:-2]
    matrices = [each for each in call.site.operands if each.rank]
    if shape[: len(batch)] != batch or any(each.shape[:-2] != batch for each in matrices):
        return ops.Output(shape, [each.everywhere(shape) for each in matrices], status=ops.Status.BOUND)
    whole = [each.reduce((-2, -1), keep=False).unsqueeze(range(len(batch), len(shape))) for each in matrices]
    return ops.Output(shape, [each.broadcast(shape) for each in whole])


@rule("layer_norm native_layer_norm rms_norm _fused_rms_norm")
def layer_norm(call: Aten) -> Results:
    """Normalises; global over a whole spatial axis."""
    x, shape = call[0], tuple(call.attr("normalized_shape"))
    for axis, length in zip(range(-len(shape), 0), shape):
        call.require_channels(x, axis, length)
    return [ops.normalise(x, _last(x, len(shape)), _named(call, "weight", "bias")), *_statistics(call)]


@rule("group_norm native_group_norm")
def group_norm(call: Aten) -> Results:
    """Pointwise, and global through its statistics."""
    groups = call.stated("num_groups") or call.attr("group")
    return [ops.group_norm(call[0], groups, 1, _affine(call)), *_statistics(call)]


@rule("instance_norm")
def instance_norm(call: Aten) -> Results:
    """Pointwise; and unless its statistics are stored, global through them."""
    if call.attr("use_input_stats"):
        return ops.instance_norm(call[0], 1, _affine(call))
    return ops.batch_norm(call[0], False, 1, _affine(call))


@rule(
    "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training _batch_norm_no_update"
)
def batch_norm(call: Aten) -> Results:
    """Pointwise; and unless its statistics are stored, global through them."""
    return [ops.batch_norm(call[0], bool(call.stated("training")), 1, _affine(call)), *_statistics(call)]


def _affine(call: Aten) -> list[Value]:
    affine = _named(call, "weight", "bias", "running_mean", "running_var")
    if affine:
        call.require_channels(call[0], 1, affine[0].size)
    return [each.reshape([-1]) for each in affine]
