"""Operators in which each output cell reads the same cell of its operands. PyTorch tags most of them as such."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from rfgraph import ops
from rfgraph.graph.outputs import Role
from rfgraph.importers.pytorch.call import RULES, Aten, entry, rule
from rfgraph.importers.pytorch.evaluate import array_type
from rfgraph.ops import Results, Value

_POINTWISE = "Pointwise, with broadcasting."
CASTS = "to _to_copy prims::convert_element_type"
DROPOUTS = "dropout feature_dropout alpha_dropout feature_alpha_dropout"


def _merge(fold: Callable[..., Any] | None, role: Role, call: Aten) -> Results:
    operands = list(call.site.operands)
    if any(operand.doubt for operand in operands):
        return call.merge_unsized()
    if fold is not None and (len(operands) != getattr(fold, "nin", 2) or call.stated("rounding_mode")):
        return ops.combine(operands)  # with a factor or a rounding it is other arithmetic
    return ops.combine(operands, fold, role)


def _subtract_from(call: Aten) -> Results:
    call.site.operands = call.site.operands[::-1]
    return _merge(np.subtract, Role.SUBTRACT, call)


def _both(logical: np.ufunc, role: Role, call: Aten) -> Results:
    """On booleans the bitwise operators are the logical ones."""
    is_logical = call.operation.results[0].layout.dtype is torch.bool
    return _merge(logical, role, call) if is_logical else _merge(None, Role.CELLWISE, call)


# The arithmetic that masks are made and applied with. Any other needs no more than its tag.
_FOLDS: dict[str, tuple[Callable[..., Any] | None, Role]] = {
    "add": (np.add, Role.ADD), "sub subtract": (np.subtract, Role.SUBTRACT),
    "mul multiply": (np.multiply, Role.MULTIPLY),
    "div divide true_divide": (np.divide, Role.DIVIDE), "minimum": (np.minimum, Role.MINIMUM),
    "logical_and": (np.logical_and, Role.AND), "logical_or": (np.logical_or, Role.OR),
}  # fmt: skip
_FOLDS |= {
    names: (fold, Role.CELLWISE)
    for names, fold in {
        "abs": np.abs, "exp": np.exp, "neg": np.negative, "isnan": np.isnan, "logical_not": np.logical_not,
        "maximum": np.maximum, "eq": np.equal, "ne": np.not_equal, "gt": np.greater, "ge": np.greater_equal,
        "lt": np.less, "le": np.less_equal,
        # These lack the tag in some version or overload.
        """
        relu relu6 gelu silu mish elu selu celu leaky_relu hardtanh hardswish hardsigmoid hardshrink softshrink softplus
        threshold log_sigmoid floor_divide complex polar real imag conj _conj _neg_view isfinite isclose xor
        fake_quantize_per_tensor_affine copysign heaviside xlogy gcd lcm rshift
        """: None,
    }.items()
}  # fmt: skip
for names, (fold, role) in _FOLDS.items():
    entry(names, _POINTWISE, partial(_merge, fold, role), tolerant=True)
entry("rsub", _POINTWISE, _subtract_from, tolerant=True)
entry("and bitwise_and", _POINTWISE, partial(_both, np.logical_and, Role.AND), tolerant=True)
entry("or bitwise_or", _POINTWISE, partial(_both, np.logical_or, Role.OR), tolerant=True)
entry("bitwise_not", _POINTWISE, partial(_both, np.logical_not, Role.CELLWISE), tolerant=True)
entry("where prims::where", _POINTWISE, lambda call: ops.choose(call[0], call[1], call[2]), complete=True)
entry("masked_fill", _POINTWISE, lambda call: ops.choose(call[1], call[2], call[0]), complete=True)
entry("alias", "Copies.", lambda call: call[0])
POINTWISE, COPY = RULES.entries["", "relu"], RULES.entries["", "alias"]

entry(f"{DROPOUTS} bernoulli poisson", "Pointwise, with noise.", lambda call: ops.noisy(call[0]))
entry("rrelu", "Pointwise.", lambda call: ops.noisy(call[0]) if call.attr("training") else ops.pointwise(call[0]))
entry("copy fill", "Replaces every cell.", lambda call: call[1].broadcast(call[0].shape), complete=True)
entry("prelu", "Pointwise.", lambda call: ops.combine([call[0], _by_channel(call[1], call[0], 1)]))
entry("glu", "Pointwise on two halves.", lambda call: ops.combine(ops.chunks(call[0], call.attr("dim"), 2)))
entry("view_as_real", "Pointwise.", lambda call: call[0].unsqueeze([-1]).mix(-1, 2))
entry("view_as_complex", "Pointwise.", lambda call: call[0].mix(-1, 1).squeeze([-1]))
entry("one_hot", "Pointwise.", lambda call: call[0].unsqueeze([-1]).mix(-1, call.shape[-1]))
entry("bucketize", "Pointwise.", lambda call: ops.combine([call[0], call[1].everywhere(())]))
entry("isin", "Pointwise.", lambda call: ops.combine([call[0], call[1].everywhere(())]))
entry(
    "fake_quantize_per_channel_affine",
    "Pointwise.",
    lambda call: ops.quantise(call[0], call.given(1, 2), call.attr("axis")),
)


def _by_channel(numbers: Value, x: Value, axis: int) -> Value:
    return numbers.reshape(()) if numbers.size == 1 else ops.lined_up(numbers, x, axis)


@rule(CASTS, complete=True)
def cast(call: Aten) -> Results:
    """Pointwise."""
    dtype = call.operation.results[0].layout.dtype
    keeps_values = dtype.is_floating_point or dtype.is_complex
    fold = partial(np.asarray, dtype=array_type(dtype))
    return ops.combine([call[0]], fold, Role.COPY if keeps_values else Role.CELLWISE)


@rule("tril triu")
def triangle(call: Aten) -> Results:
    """Pointwise; a bound along the last two axes."""
    diagonal, zero = call.constant(call.attr("diagonal")), call.constant(np.array(False))
    return ops.triangle(call[0], diagonal, call.site.op == "triu", zero)
