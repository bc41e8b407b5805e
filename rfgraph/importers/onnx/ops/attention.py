"""Attention as one operator."""

from rfgraph.graph.outputs import Output, concatenate
from rfgraph.graph.steps import Status
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import Results, require_rank
from rfgraph.ops.attention import ALL, CAUSAL, Band, attend, attention, attention_scores, heads_apart


@rule("Attention", complete=True)
def standard_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    queries, past, lengths = heads_apart(node[0], node.attr("q_num_heads", 1)), node.optional(4), node.optional(6)
    keys, values = _with_past(node, 1, 4), _with_past(node, 2, 5)
    band = _band(node) if lengths is None else ALL  # with lengths, its offset differs from entry to entry
    offset = 0 if past is None else past.shape[2]
    output = attention(queries, keys, values, node.given(3), band, offset, join_heads=node[0].rank == 3)
    if lengths is not None:
        output.parts, output.status = [*output.parts, lengths.everywhere(output.parts[0].shape)], Status.BOUND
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
def linear_attention(node: Node) -> Results:
    """Reads all earlier steps."""
    query, keys, values = node[0], node[1], node[2]
    require_rank(query, 3)
    state_heads = node.attr("v_num_heads", 0) or node.attr("kv_num_heads")
    state = (query.shape[0], state_heads, keys.shape[2] // node.attr("kv_num_heads"), values.shape[2] // state_heads)
    keyed, past = [keys, values, *node.given(4, 5)], node.given(3)
    parts = attend(query, keyed, CAUSAL, (node.attr("v_num_heads", 0) or node.attr("q_num_heads")) * state[3])
    trajectory = (state[0], query.shape[1], *state[1:])
    history = [part.reduce([2]).unsqueeze([3, 4]).broadcast(trajectory) for part in parts[1:]]
    return [
        Output(parts[0].shape, parts + [each.everywhere(parts[0].shape) for each in past]),
        Output(state, [each.everywhere(state) for each in keyed + past]),
        Output(trajectory, history + [each.everywhere(trajectory) for each in past]),
    ]


@rule("ms/Attention", complete=True)
def projected_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    return _fused(node, [node[0]] * 3, _projected_width(node), node.given(3), node.given(5))


@rule("ms/QAttention", complete=True)
def quantised_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    return _fused(node, [node[0]] * 3, _projected_width(node), node.given(5), [])


@rule("ms/MultiHeadAttention", complete=True)
def multi_head_attention(node: Node) -> Results:
    """Reads the keys that its masks leave open; a bound if a mask is not known."""
    steps = [_by_step(each) for each in node.given(0, 1, 2)]
    packed = 4 - len(steps)  # how many of queries, keys and values the last operand holds
    return _fused(node, steps + steps[-1:] * (packed - 1), steps[-1].shape[2] // packed, node.given(4), node.given(5))


def _projected_width(node: Node) -> int:
    return int(node.attr("qkv_hidden_sizes", [node[1].shape[1] // 3])[-1])


def _by_step(x: Value) -> Value:
    """As [batch, steps, features]. Only an operand with four dimensions has its heads before its steps."""
    if x.rank == 4:
        x = x.transpose((0, 2, 1, 3))
    return x.join(2, x.rank - 2)


def _fused(node: Node, operands: list[Value], width: int, allowed: list[Value], biases: list[Value]) -> Results:
    queries, keys, values = (heads_apart(each.mix(2, width), node.attr("num_heads", 1)) for each in operands)
    steps, length = queries.shape[2], keys.shape[2]
    # A mask with one dimension holds lengths. One with more also covers the past keys, which come first.
    masks = [_lined_up(mask, steps, length) for mask in allowed if mask.rank > 1] + biases
    masks = [mask.slice(mask.rank - 1, range(mask.shape[-1])[-length:]) for mask in masks]
    band = CAUSAL if node.attr("unidirectional", 0) else ALL
    output = attention(queries, keys, values, masks, band, join_heads=True)
    used, shape = {part.key for part in output.parts}, output.parts[0].shape
    others = [each for each in node.site.operands if each.key is not None and each.key not in used]
    output.parts = [*output.parts, *(each.everywhere(shape) for each in others)]
    return [output, *(Output(None, node.site.operands, status=Status.DYNAMIC) for _ in node.site.tensors[1:])]


def _lined_up(mask: Value, steps: int, length: int) -> Value:
    """With the scores. One with four dimensions is made for the longest sequence."""
    if mask.rank == 4:
        return mask.slice(2, range(min(steps, mask.shape[2]))).slice(3, range(min(length, mask.shape[3])))
    return mask.unsqueeze([1] if mask.rank == 3 else [1, 2])
