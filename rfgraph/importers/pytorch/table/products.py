"""Matrix products, and attention."""

import numpy as np

from rfgraph import ops
from rfgraph.graph.outputs import Role
from rfgraph.importers.pytorch.call import Aten, entry, rule
from rfgraph.ops import Results, Value
from rfgraph.ops.attention import ALL, CAUSAL, attention

CONTRACTS = "Mixes the contracted axis; global if that is a whole spatial axis."

entry(
    "matmul mm bmm mv dot vdot _int_mm", CONTRACTS, lambda call: ops.matmul(call[0], call[1], check=call.knows_channels)
)
entry("einsum", CONTRACTS, lambda call: ops.einsum(call.attr("equation"), call.attr("tensors")))
entry("cdist _cdist_forward", CONTRACTS, lambda call: ops.combine(ops.matmul(call[0], call[1].moved(-1, -2)).parts))
entry(
    "linalg_cross",
    "Mixes its axis.",
    lambda call: ops.combine([each.spread([call.attr("dim")]) for each in call.given(0, 1)]),
)


@rule("linear")
def linear(call: Aten) -> Results:
    """Mixes the last axis; global if that is a whole spatial axis."""
    weights = call[1].moved(0, -1)
    return ops.matmul(call[0], weights, call.given(2), check=call.knows_channels)


@rule("addmm baddbmm addmv", complete=True)
def added_product(call: Aten) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    product = ops.matmul(call[1], call[2])
    beta = call.optional(3)
    if beta is not None and not beta.array():  # the first operand is then not read
        call.site.operands = call.site.operands[1:]
        return product
    return ops.combine([call.step(product), call[0]], np.add, Role.ADD)


@rule("bilinear")
def bilinear(call: Aten) -> Results:
    """Mixes the last axis of both operands."""
    return ops.combine([each.mix(-1, call.shape[-1]) for each in call.given(0, 1)])


@rule("scaled_dot_product_attention", complete=True)
def scaled_attention(call: Aten) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    queries, keys, values = (_with_heads(each, call.shape[:-2]) for each in call.given(0, 1, 2))
    masks = [_with_heads(mask, call.shape[:-2]) if mask.rank > 4 else mask for mask in call.given(3)]
    output = attention(queries, keys, values, masks, CAUSAL if call.attr("is_causal") else ALL)
    if call.attr("dropout_p"):
        output.constants = [ops.noise(())]
    return output if output.shape == call.shape else call.step(output).reshape(call.shape)


def _with_heads(x: Value, leading: tuple[int, ...]) -> Value:
    """As [batch, heads, steps, features], from any number of leading dimensions."""
    x = x.unsqueeze(range(max(len(leading) + 2, 4) - x.rank))
    if len(leading) < 2:
        return x.broadcast((1, *(leading or (1,)), *x.shape[-2:])) if x.shape[1] == 1 else x
    heads = leading[-1] if x.shape[-3] == 1 else x.shape[-3]
    return ops.flatten(x.broadcast((*leading[:-1], heads, *x.shape[-2:])), 0, x.rank - 3)
