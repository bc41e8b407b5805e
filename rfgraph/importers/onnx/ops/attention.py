"""Attention as one operator."""

import numpy as np

from rfgraph.graph.outputs import Output, combine, concatenate
from rfgraph.graph.steps import Slice, Status
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops.builder import Results
from rfgraph.ops.windows import require_rank

Band = tuple[int | None, int | None]  # how many keys a query sees before and after its own; None is all

BLOCKED = -1000  # a score this far down has a weight of exactly 0 in float32; Swin's -100 has not


def attend(query: Value, keyed: list[Value], band: Band, width: int, offset: int = 0) -> list[Value]:
    """The ways into the output. Tensors are [..., steps, features], and query 0 goes with key `offset`."""
    steps = query.shape[-2]
    parts = [query.mix(-1, width)]
    for keys in keyed:
        keys, axis = keys.mix(-1, width), keys.dim(-2)
        length = keys.shape[axis]
        before, after = band
        if before is None and after is None:
            parts.append(keys.mix(axis, steps))
            continue
        kernel = (before or 0) + (after or 0) + 1
        near = keys.mapped(Slice(axis, length, steps, kernel, 1, (before or 0) - offset, 1))
        parts.append(near)
        if None in band:
            far = keys.prefix(axis, reverse=after is None)
            parts.append(far.mapped(Slice(axis, length, steps, 1, 1, -offset, 1)))
    return parts


def _heads_apart(x: Value, heads: int) -> Value:
    return x if x.rank == 4 else x.split(2, (heads, x.shape[2] // heads)).transpose((0, 2, 1, 3))


def _with_past(node: Node, past: Value | None, x: Value) -> Value:
    return x if past is None else node.step(concatenate([past, x], 2))


@rule("Attention", complete=True)
def attention(node: Node) -> Results:
    """Global, causal or windowed along the sequence."""
    query = _heads_apart(node[0], node.attr("q_num_heads", 1))
    keys, values = (
        _with_past(node, node.optional(past), _heads_apart(node[position], node.attr("kv_num_heads", 1)))
        for position, past in ((1, 4), (2, 5))
    )
    before, after = (
        size if size >= 0 else None for size in (node.attr(f"{side}_window_size", -1) for side in ("left", "right"))
    )
    band, mask, steps = (before, 0 if node.attr("is_causal", 0) else after), node.optional(3), query.shape[2]
    keyed = [each.mix(1, query.shape[1]) for each in (keys, values)]
    fixed = band_of(mask, (steps, keys.shape[2])) if mask is not None and band == (None, None) else None
    if node.optional(6) is not None:  # the offset differs from entry to entry
        band, fixed = (None, None), None
    if node.optional(6) is not None or (
        mask is not None and mask.key is None and fixed is None and band != (None, None)
    ):
        keyed = [each.doubted([2], Status.BOUND) for each in keyed]
    past = node.optional(4)
    offset = keys.shape[2] - steps if fixed else 0 if past is None else past.shape[2]
    parts = attend(query, keyed, fixed or band, values.shape[3], offset)
    shape = parts[0].shape
    parts += [each.everywhere(shape) for each in (mask, node.optional(6)) if each is not None]
    if node[0].rank == 3:
        parts = [part.broadcast(shape).transpose((0, 2, 1, 3)).join(2, 2) for part in parts]
    scores = combine([query.mix(3, keys.shape[2]), keys.mix(1, query.shape[1]).moved(2, 3).mix(2, steps)])
    return [Output(parts[0].shape, [part.broadcast(parts[0].shape) for part in parts]), keys, values, scores]


@rule("LinearAttention", complete=True)
def linear_attention(node: Node) -> Results:
    """Reads all earlier steps."""
    query, keys, values = node[0], node[1], node[2]
    require_rank(query, 3)
    state_heads = node.attr("v_num_heads", 0) or node.attr("kv_num_heads")
    state = (query.shape[0], state_heads, keys.shape[2] // node.attr("kv_num_heads"), values.shape[2] // state_heads)
    keyed = [each for each in (keys, values, node.optional(4), node.optional(5)) if each is not None]
    past = [each for each in [node.optional(3)] if each is not None]
    parts = attend(query, keyed, (None, 0), (node.attr("v_num_heads", 0) or node.attr("q_num_heads")) * state[3])
    trajectory = (state[0], query.shape[1], *state[1:])
    history = [part.reduce([2]).unsqueeze([3, 4]).broadcast(trajectory) for part in parts[1:]]
    return [
        Output(parts[0].shape, parts + [each.everywhere(parts[0].shape) for each in past]),
        Output(state, [each.everywhere(state) for each in keyed + past]),
        Output(trajectory, history + [each.everywhere(trajectory) for each in past]),
    ]


@rule("Attention QAttention MultiHeadAttention", MICROSOFT)
def fused_attention(node: Node) -> Results:
    """Global or causal along the sequence."""
    x = node[0]
    if node.site.op == "MultiHeadAttention":
        x = x.join(2, 3) if x.rank == 5 else x
        keyed = [
            each.transpose((0, 2, 1, 3)) if each.rank == 4 else each for each in node.inputs[1:3] if each is not None
        ]
        keyed = [each.join(2, each.rank - 2) for each in keyed]
        width = keyed[1].shape[2] if len(keyed) == 2 else x.shape[2] // (1 if keyed else 3)
    else:
        keyed, width = [], node.attr("qkv_hidden_sizes", [node[1].shape[1] // 3])[-1]
    parts = attend(x, keyed or [x], (None, 0 if node.attr("unidirectional", 0) else None), width)
    caches = [Output(None, node.site.operands, status=Status.DYNAMIC) for _ in node.site.tensors[1:]]
    return [Output(parts[0].shape, parts), *caches]


def band_of(mask: Value, scores: tuple[int, ...]) -> Band | None:
    """The band that a fixed mask leaves open, if it is one and closes anything."""
    steps, length = scores[-2:]
    array = mask.known() if mask.shape[-2:] == (steps, length) and 1 < steps <= length else None
    if array is None:
        return None
    open_ = array if array.dtype == bool else array > BLOCKED
    offsets = np.arange(length) - np.arange(length - steps, length)[:, None]
    seen = np.broadcast_to(offsets, open_.shape)[open_]
    if open_.all() or not seen.size or not seen.min() <= 0 <= seen.max():
        return None
    if not (open_ == ((offsets >= seen.min()) & (offsets <= seen.max()))).all():
        return None
    return (None if seen.min() == offsets.min() else -int(seen.min())), (
        None if seen.max() == offsets.max() else int(seen.max())
    )
