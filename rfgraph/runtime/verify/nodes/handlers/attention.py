"""Attention under a mask: each query reads only the keys that are open to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.nodes.marks import Marked, along, compact, overlaid, require_room, union
from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError

BLOCKED = -100  # a score this far down has no weight that float32 could add to another
_MOST_KEYS = 4096


def over_open_keys(x: Marked, is_open: Array, key_dim: int, query_dim: int, keys_span_axis: bool) -> Marked:
    """For each query, the union of `x` over its open keys. `key_dim` is kept, with length 1.

    If the keys span the whole axis and the mask has no limit on one side, as a causal one, that side is global.
    """
    has_no_limit = False
    if keys_span_axis:
        is_open, has_no_limit = _limited_part(is_open, key_dim, query_dim)

    def over_keys(mark: Array) -> Array:
        shape = np.broadcast_shapes(mark.shape, is_open.shape)
        require_room(shape)
        return compact(np.broadcast_to(mark, shape).max(key_dim, keepdims=True, where=is_open, initial=0))

    shape = list(np.broadcast_shapes(x.shape, is_open.shape))
    shape[key_dim] = 1
    result = x.mapped(over_keys, tuple(shape))
    return replace(result, is_global=True, at_least=True) if has_no_limit and x.depends else result


def _limited_part(is_open: Array, key_dim: int, query_dim: int) -> tuple[Array, bool]:
    """The mask without the sides on which it reaches over most of the keys, and whether there is such a side."""
    keys, queries = is_open.shape[key_dim], is_open.shape[query_dim]
    own_key = np.arange(keys - queries, keys)  # any earlier keys are a cache
    offset = along(np.arange(keys), key_dim, is_open.ndim) - along(own_key, query_dim, is_open.ndim)
    limited, has_no_limit = is_open, False
    for distance in (offset, -offset):
        if (is_open & (4 * distance >= 3 * (keys - 1))).any():
            limited, has_no_limit = limited & (distance <= 0), True
    return limited, has_no_limit


@handles("Attention MultiHeadAttention")
def fused_attention(call: Call) -> Sequence[Tensor]:
    """Tensors are [batch, steps, features] or [batch, heads, steps, features]."""
    query, keys, values = (call.marked(at) for at in range(3))
    is_packed = call.node.op_type == "Attention" and call.node.domain == "com.microsoft"
    has_heads = len(query.shape) == 4
    if is_packed or len({len(each.shape) for each in (query, keys, values)}) > 1:
        raise UnmeasurableError(f"this form of {call.node.op_type} is not measured")
    shape, is_open = _open_keys(call)

    def by_step(x: Marked) -> Marked:
        """As [batch, steps]."""
        return x.reduced([1, 3]).arranged([0, 2]) if has_heads else x.reduced([2]).arranged([0, 1])

    parts = [by_step(query)]
    for keyed in (by_step(keys), by_step(values)):
        if is_open.all():
            parts.append(keyed.reduced([1]))
        else:
            read = over_open_keys(keyed.arranged([0, None, 1]), is_open, 2, 1, keyed.runs_along([1]))
            parts.append(read.arranged([0, 1]))
    steps = parts[0].shape
    merged = union(parts, steps) if is_open.all() else overlaid(parts, steps)
    return [replace(merged.arranged([0, None, 1, None] if has_heads else [0, 1, None]), shape=shape)]


def _open_keys(call: Call) -> tuple[tuple[int, ...], Array]:
    """The output's shape and the mask as [batch, queries, keys], found by lighting the value of one key at a time."""
    operator, others = call.runtime.copy_of(call.node), call.constants([0, 1, 2])[3:]
    others = [each.astype(np.float32) if each is not None and each.dtype.kind == "f" else each for each in others]
    query, keys, values = (np.array(call.marked(at).full(np.zeros((), np.float32))) for at in range(3))
    if values.shape[-2] > _MOST_KEYS:
        raise UnmeasurableError(f"{call.node.op_type} over more than {_MOST_KEYS} keys is not measured")

    def probe() -> tuple[tuple[int, ...], Array]:
        unlit = operator(query, keys, values, *others)[0]
        columns = []
        for key in range(values.shape[-2]):
            values[..., key, :] = 1
            weight = np.abs(operator(query, keys, values, *others)[0] - unlit)
            values[..., key, :] = 0
            columns.append((weight > 2 * np.exp(BLOCKED)).any((1, 3) if unlit.ndim == 4 else 2))
        return unlit.shape, np.stack(columns, -1)

    constants = tuple(each is not None and each.tobytes() for each in others)
    found: tuple[tuple[int, ...], Array] = call.remembered((query.shape, values.shape, constants), probe)
    return found
