"""Attention as one operator."""

from rfgraph.graph.outputs import concatenate, data_driven
from rfgraph.graph.steps import Status
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node, entry, rule
from rfgraph.ops import Results, require_rank
from rfgraph.ops.attention import (
    ALL,
    CAUSAL,
    Band,
    attention,
    attention_scores,
    heads_apart,
    linear_attention,
    packed_attention,
)
from rfgraph.ops.summaries import ATTENDS


@rule("Attention", complete=True)
def standard_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    queries, past, lengths = heads_apart(node[0], node.attr("q_num_heads", 1)), node.optional(4), node.optional(6)
    keys, values = _with_past(node, 1, 4), _with_past(node, 2, 5)
    band = _band(node) if lengths is None else ALL  # with lengths, its offset differs from entry to entry
    offset = 0 if past is None else past.shape[2]
    output = attention(queries, keys, values, node.given(3), band, offset, join_heads=node[0].rank == 3)
    if lengths is not None:
        output = output.also_reading([lengths])
        output.status = Status.BOUND
    return [output, keys, values, attention_scores(queries, keys)]


def _with_past(node: Node, position: int, past: int) -> Value:
    own = heads_apart(node[position], node.attr("kv_num_heads", 1))
    return own if node.optional(past) is None else node.step(concatenate([node[past], own], 2))


def _band(node: Node) -> Band:
    before, after = node.attr("left_window_size", -1), node.attr("right_window_size", -1)
    if node.attr("is_causal", 0):
        after = 0
    return None if before < 0 else before, None if after < 0 else after


@rule("LinearAttention", complete=True)
def attention_by_state(node: Node) -> Results:
    """Reads all earlier steps."""
    query, keys, values = node[0], node[1], node[2]
    require_rank(query, 3)
    key_heads, value_heads = node.attr("kv_num_heads"), node.attr("v_num_heads", 0)
    state_heads = value_heads or key_heads
    state = (query.shape[0], state_heads, keys.shape[2] // key_heads, values.shape[2] // state_heads)
    return linear_attention(
        query, node.given(1, 2, 4, 5), node.given(3), state, value_heads or node.attr("q_num_heads")
    )


@rule("ms/MultiHeadAttention", complete=True)
def multi_head_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    steps = [_by_step(each) for each in node.given(0, 1, 2)]
    packed = 4 - len(steps)  # how many of queries, keys and values the last operand holds
    return _fused(node, steps + steps[-1:] * (packed - 1), steps[-1].shape[2] // packed, node.given(4), node.given(5))


def _projected(node: Node, allowed: list[Value], biases: list[Value]) -> Results:
    width = node.attr("qkv_hidden_sizes", [node[1].shape[1] // 3])[-1]
    return _fused(node, [node[0]] * 3, width, allowed, biases)


entry("ms/Attention", ATTENDS, lambda node: _projected(node, node.given(3), node.given(5)), complete=True)
entry("ms/QAttention", ATTENDS, lambda node: _projected(node, node.given(5), []), complete=True)


def _by_step(x: Value) -> Value:
    """As [batch, steps, features]. Only an operand with four dimensions has its heads before its steps."""
    if x.rank == 4:
        x = x.transpose((0, 2, 1, 3))
    return x.join(2, x.rank - 2)


def _fused(node: Node, operands: list[Value], width: int, allowed: list[Value], biases: list[Value]) -> Results:
    masks = [mask for mask in allowed if mask.rank > 1]  # one with a single dimension holds lengths
    band = CAUSAL if node.flag("unidirectional") else ALL
    output = packed_attention(operands, width, node.attr("num_heads", 1), masks, biases, band)
    used = {None, *(part.key for part in output.parts)}
    output = output.also_reading(each for each in node.site.operands if each.key not in used)
    return [output, *(data_driven(node.inputs) for _ in node.site.tensors[1:])]
