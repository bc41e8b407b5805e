"""Attention as one operator. Its masks are left to the pass in masks/, as are those of attention written out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from rfgraph.graph.constant import Array, Budget, Constant
from rfgraph.graph.outputs import Formula, Output, Role, combine
from rfgraph.graph.steps import Shape, Slice, Status, Window
from rfgraph.graph.value import Value

Band = tuple[int | None, int | None]  # how many keys a query sees before and after its own; None is all

ALL: Band = (None, None)
CAUSAL: Band = (None, 0)


def attention(
    queries: Value,
    keys: Value,
    values: Value,
    masks: Sequence[Value] = (),
    band: Band = ALL,
    offset: int = 0,
    join_heads: bool = False,
) -> Output:
    """Tensors are [batch, heads, steps, features], and query 0 goes with key `offset`.

    A mask is added to the scores or, if it is of booleans or of 0 and 1 as whole numbers, says which of them count.
    With `join_heads` the result is [batch, steps, heads * features].
    """
    keys, values = (_for_heads(each, queries.shape[1]) for each in (keys, values))
    shape, width = (*queries.shape[:-1], keys.shape[-2]), values.shape[-1]
    result = (*shape[:-1], width)
    parts = attend(queries, [keys, values], band, width, offset)
    parts += [mask.everywhere(result) for mask in masks if mask.key is not None]
    parts = [part.broadcast(result) for part in parts]
    if join_heads:
        parts = [heads_together(part) for part in parts]
    output = Output(parts[0].shape, parts)
    if not all(_fits(mask.shape, shape) for mask in masks):
        output.status = Status.BOUND
    elif masks:
        banded = [] if band == ALL else [_band_mask(shape[-2:], band, offset)]
        sides = [side.broadcast(shape) for side in _sides(queries, keys)]
        output.formula = Formula(Role.ATTENTION, [*sides, values, *masks, *banded])
    return output


def packed_attention(
    operands: Sequence[Value], width: int, heads: int, allowed: Sequence[Value], biases: Sequence[Value], band: Band
) -> Output:
    """Of queries, keys and values as [batch, steps, features], each projected to `width` features.

    The masks in `allowed` are [batch, keys] or [batch, queries, keys], or are made for the longest sequence. Masks and
    biases may also cover past keys, which come first.
    """
    queries, keys, values = (heads_apart(each.mix(2, width), heads) for each in operands)
    steps, length = queries.shape[2], keys.shape[2]
    masks = [*(_with_scores(mask, steps, length) for mask in allowed), *biases]
    masks = [mask.slice(mask.rank - 1, range(mask.shape[-1])[-length:]) for mask in masks]
    return attention(queries, keys, values, masks, band, join_heads=True)


def _with_scores(mask: Value, steps: int, length: int) -> Value:
    if mask.rank == 4:
        return mask.slice(2, range(min(steps, mask.shape[2]))).slice(3, range(min(length, mask.shape[3])))
    return mask.unsqueeze([1] if mask.rank == 3 else [1, 2])


def linear_attention(
    query: Value, keyed: Sequence[Value], past: Sequence[Value], state: Shape, heads: int
) -> list[Output]:
    """Causal attention through a state of [batch, heads, key features, value features], which starts as `past`.

    The other tensors are [batch, steps, features]. It gives the output, the last state, and the state at each step.
    """
    parts = attend(query, keyed, CAUSAL, heads * state[3])
    trajectory = (state[0], query.shape[1], *state[1:])
    history = [part.reduce([2]).unsqueeze([3, 4]).broadcast(trajectory) for part in parts[1:]]
    return [
        Output(parts[0].shape, parts).also_reading(past),
        Output(state, []).also_reading([*keyed, *past]),
        Output(trajectory, history).also_reading(past),
    ]


def attention_scores(queries: Value, keys: Value) -> Output:
    return combine(_sides(queries, _for_heads(keys, queries.shape[1])))


def attend(query: Value, keyed: Sequence[Value], band: Band, width: int, offset: int = 0) -> list[Value]:
    """The ways into the output, with no mask but a band. Tensors are [..., steps, features]."""
    steps = query.shape[-2]
    before, after = band
    parts = [query.mix(-1, width)]
    for keys in keyed:
        keys, axis = keys.mix(-1, width), keys.dim(-2)
        length = keys.shape[axis]
        if band == ALL:
            parts.append(keys.mix(axis, steps))
            continue
        kernel = (before or 0) + (after or 0) + 1
        parts.append(keys.mapped(Window(axis, length, steps, kernel, 1, (before or 0) - offset, 1)))
        if None in band:
            far = keys.prefix(axis, reverse=after is None)
            parts.append(far.mapped(Slice(axis, length, steps, 1, 1, -offset, 1)))
    return parts


def heads_apart(x: Value, heads: int) -> Value:
    """From [batch, steps, heads * features], unless they are apart already."""
    return x if x.rank == 4 else x.split(2, (heads, x.shape[2] // heads)).transpose((0, 2, 1, 3))


def heads_together(x: Value) -> Value:
    return x.transpose((0, 2, 1, 3)).join(2, 2)


def _for_heads(keyed: Value, heads: int) -> Value:
    """Several heads of queries may share one of keys."""
    return keyed if keyed.shape[1] == heads else keyed.mix(1, heads)


def _sides(queries: Value, keys: Value) -> list[Value]:
    return [queries.mix(-1, keys.shape[-2]), keys.moved(-1, -2).mix(-2, queries.shape[-2])]


def _fits(mask: Shape, scores: Shape) -> bool:
    return len(mask) <= len(scores) and all(own in (1, full) for own, full in zip(mask[::-1], scores[::-1]))


def _band_mask(shape: Shape, band: Band, offset: int) -> Value:
    return Value(shape, constant=Constant(partial(_band_cells, shape, band, offset), shape[0] * shape[1], Budget()))


def _band_cells(shape: Shape, band: Band, offset: int) -> Array:
    before, after = (np.inf if side is None else side for side in band)
    own, keys = offset + np.arange(shape[0])[:, None], np.arange(shape[1])
    return (keys >= own - before) & (keys <= own + after)
