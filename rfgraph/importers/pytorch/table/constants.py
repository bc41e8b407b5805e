"""Operators that make a tensor from numbers or from a shape. Their values are left to PyTorch."""

from rfgraph import ops
from rfgraph.importers.pytorch.call import Aten, entry
from rfgraph.ops import Results, Value

CONSTANT = "Constant."


def _filled(number: int | None, call: Aten) -> Results:
    """As one number repeated, it is known to be even however large it is."""
    fill = call.attr("fill_value") if number is None else call.constant(number)
    return fill.broadcast(call.shape)


entry(
    "zeros zeros_like new_zeros empty empty_like new_empty empty_strided new_empty_strided zero",
    CONSTANT,
    lambda call: _filled(0, call),
    complete=True,
)
entry("ones ones_like new_ones", CONSTANT, lambda call: _filled(1, call), complete=True)
entry("full full_like new_full", CONSTANT, lambda call: _filled(None, call), complete=True)
entry("arange linspace logspace eye scalar_tensor", CONSTANT, lambda call: Value(call.shape))
entry(
    "rand randn randint randperm rand_like randn_like randint_like uniform exponential",
    "Reads nothing.",
    lambda call: ops.noise(call.shape),
    complete=True,
)
entry(
    "normal",
    "Pointwise, with noise.",
    lambda call: ops.combine([*([] if call.stated("self") else call.site.operands), ops.noise(call.shape)]),
    complete=True,
)
