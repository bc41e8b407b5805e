"""Lays out the constants in masked scores for the weighted sum, so that they can be judged as that layer's own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from rfgraph.graph.constant import Array
from rfgraph.graph.patterns import Mask, MaskPattern, mask_pattern
from rfgraph.graph.value import Value, derive
from rfgraph.ops.masks_scores import Scores, query_axis


def beside_the_sum(scores: Scores, counted: Mask, key: int, order: Sequence[int | None]) -> list[Value]:
    """`order` has the scores' dimension for each of the sum's. The others, the keys among them, are put in front.

    Under a mask that repeats, keys are counted from their query. A bias by distance is then the same for all queries.
    """
    rank, query = len(scores.shape), query_axis(counted.shape, key)
    rows = pattern = None
    if query is not None and counted.shape[key] > 1:
        rows = np.moveaxis(counted, (query, key), (-2, -1))
        pattern = mask_pattern(rows)
    results = []
    for constant in scores.constants:
        if constant.size > 1:
            constant = constant.unsqueeze(range(rank - constant.rank))
            if query is not None and rows is not None and pattern is not None and constant.shape[key] > 1:
                constant = _by_tap(constant, query, key, rows, pattern)
            constant = constant.permute([*(dim for dim in range(rank) if dim not in order), *order])
        results.append(constant)
    return results


def _by_tap(constant: Value, query: int, key: int, rows: Mask, pattern: MaskPattern) -> Value:
    shape = list(constant.shape)
    shape[query], shape[key] = rows.shape[-2], pattern.taps.shape[-1]
    fold = partial(_taps_of, axes=(query, key), rows=rows, pattern=pattern)
    return Value(tuple(shape), constant=derive(fold, tuple(shape), [constant]), made=constant.made)


def _taps_of(array: Array, axes: tuple[int, int], rows: Mask, pattern: MaskPattern) -> Array:
    """A tap that is closed or past the border has no say, so it copies the first row of its phase that has one."""
    queries, keys = rows.shape[-2:]
    ever_open = np.asarray(rows.reshape(-1, queries, keys).any(0))
    columns, source = pattern.columns(queries), np.arange(queries)[:, None]
    counts = (columns >= 0) & (columns < keys) & ever_open[source, columns.clip(0, keys - 1)]
    source = np.repeat(source, columns.shape[1], axis=1)
    for phase in range(pattern.queries):
        same = slice(phase, None, pattern.queries)
        source[same] = np.where(counts[same], source[same], phase + counts[same].argmax(0) * pattern.queries)
    moved = np.moveaxis(array, axes, (-2, -1))
    moved = np.broadcast_to(moved, (*moved.shape[:-2], queries, keys))
    picked = moved[..., source, np.take_along_axis(columns, source, 0).clip(0, keys - 1)]
    return np.moveaxis(picked, (-2, -1), axes)
