"""Lays out the constants in masked scores for the weighted sum, so that they can be judged as that layer's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import blake2b
from math import prod

import numpy as np

from rfgraph.graph.constant import Array, Budget, Constant
from rfgraph.graph.patterns import Mask, MaskPattern, distinct_matrices, mask_pattern
from rfgraph.graph.repeating import Repeating
from rfgraph.graph.value import Value, derive
from rfgraph.ops.masks.cells import cells_of
from rfgraph.ops.masks.scores import Scores, query_axis


def beside_the_sum(scores: Scores, counted: Repeating, key: int, order: Sequence[int | None]) -> list[Value]:
    """`order` has the scores' dimension for each of the sum's. The others, the keys among them, are put in front."""
    rank, results = len(scores.shape), []
    lay_out = _layout(counted.shrunk(), key)
    for constant in scores.constants:
        if constant.size == 1:
            results.append(constant)
            continue
        constant = constant.unsqueeze(range(rank - constant.rank))
        for part in lay_out(constant) if constant.shape[key] > 1 else [constant]:
            results.append(part.permute([*(dim for dim in range(rank) if dim not in order), *order]))
    return results


def _layout(counted: Repeating, key: int) -> Callable[[Value], list[Value]]:
    query = query_axis(counted.shape, key)
    if query is None or counted.shape[key] == 1:
        return lambda constant: [constant]
    if counted.reduced(np.all, [query, key]).any():
        return partial(_digests, query=query, key=key)
    rows = distinct_matrices(counted, query, key)
    pattern = mask_pattern(rows)
    if pattern is None:
        return lambda constant: [constant]
    return lambda constant: [_by_tap(constant, query, key, rows, pattern)]


def _digests(constant: Value, query: int, key: int) -> list[Value]:
    """For shifted windows, whose mask is too large to compare cell by cell: a number for each window, and each query.

    Two windows, or two queries, have the same number if all their cells are the same.
    """
    cells = cells_of(constant)
    if not cells.known.any():
        return [constant]
    values = cells.values.broadcast(constant.shape)
    matrices = np.moveaxis(values.core, (query, key), (-2, -1))[..., values.lines(query)[:, None], values.lines(key)]
    distinct = np.unique(matrices.reshape(-1, *matrices.shape[-2:]), axis=0)
    by_query = Repeating.of(_checksums(distinct.swapaxes(0, 1)))
    others = [dim for dim in range(values.rank) if dim not in (query, key)]
    by_window = Repeating(
        _checksums(matrices), tuple(values.index[dim] for dim in others), tuple(values.shape[dim] for dim in others)
    )
    parts = (
        by_window.permute([others.index(dim) if dim in others else None for dim in range(values.rank)]),
        by_query.permute([0 if dim == query else None for dim in range(values.rank)]),
    )
    return [
        Value(part.shape, constant=Constant(part.whole, prod(part.shape), Budget()), made=constant.made)
        for part in parts
    ]


def _checksums(matrices: Array) -> Array:
    """One for each matrix in the last two dimensions. They are short enough for a float to hold."""
    flat = matrices.reshape(-1, prod(matrices.shape[-2:]))
    sums = [int.from_bytes(blake2b(matrix.tobytes(), digest_size=6).digest(), "big") for matrix in flat]
    return np.reshape(sums, matrices.shape[:-2])


def _by_tap(constant: Value, query: int, key: int, rows: Mask, pattern: MaskPattern) -> Value:
    """With keys counted from their query, so that a bias by distance is the same for all queries."""
    shape = list(constant.shape)
    shape[query], shape[key] = rows.shape[-2], pattern.taps.shape[-1]
    fold = partial(_taps_of, axes=(query, key), rows=rows, pattern=pattern)
    return Value(tuple(shape), constant=derive(fold, tuple(shape), [constant]), made=constant.made)


def _taps_of(array: Array, axes: tuple[int, int], rows: Mask, pattern: MaskPattern) -> Array:
    """A tap that is closed or past the border has no say, so it copies the first row of its phase that has one."""
    queries, keys = rows.shape[-2:]
    ever_open = np.asarray(rows.reshape(-1, queries, keys).any(0))
    # The latest key comes first, so that under a causal mask a longer input only adds taps after the others.
    columns, source = pattern.columns(queries)[:, ::-1], np.arange(queries)[:, None]
    counts = (columns >= 0) & (columns < keys) & ever_open[source, columns.clip(0, keys - 1)]
    source = np.repeat(source, columns.shape[1], axis=1)
    for phase in range(pattern.queries):
        same = slice(phase, None, pattern.queries)
        source[same] = np.where(counts[same], source[same], phase + counts[same].argmax(0) * pattern.queries)
    moved = np.moveaxis(array, axes, (-2, -1))
    moved = np.broadcast_to(moved, (*moved.shape[:-2], queries, keys))
    picked = moved[..., source, np.take_along_axis(columns, source, 0).clip(0, keys - 1)]
    return np.moveaxis(picked, (-2, -1), axes)
