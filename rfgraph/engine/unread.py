"""Which input positions nothing reads: one pass backwards from the outputs."""

from collections.abc import Mapping
from math import prod

import numpy as np

from rfgraph.engine.lines import Line
from rfgraph.engine.results import Unread
from rfgraph.errors import LimitError
from rfgraph.graph.constant import Budget
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.steps import (
    AxisMap,
    Broadcast,
    Masked,
    Permute,
    Prefix,
    Rearrangement,
    Reduce,
    Reshape,
    Shape,
    Slice,
    Uncertain,
)

Needs = dict[int, Line]  # by dimension, the cells that are read; all of an absent dimension may be


def unread_cells(layers: Mapping[str, Layer], root: str, outputs: list[str], most_spans: int) -> dict[int, Unread]:
    """By dimension of `root`, the positions that certainly do not affect any output."""
    needs: dict[str, Needs] = {key: {} for key in outputs}
    budget = Budget()
    for layer in reversed(list(layers.values())):
        if layer.key == root:
            break
        if layer.key not in needs:  # no output reads it
            continue
        own = needs.pop(layer.key)
        for link in layer.links:
            known = needs.get(link.source)
            if known is None:
                needs[link.source] = _through_link(layer, link, own, budget)
            elif known:
                needs[link.source] = _either(known, _through_link(layer, link, own, budget))
    return {dim: Unread(line.count_unread(), line.unread(most_spans)) for dim, line in needs.get(root, {}).items()}


def _either(one: Needs, other: Needs) -> Needs:
    needs: Needs = {}
    for dim in one.keys() & other.keys():
        try:
            needs = _with_line(needs, dim, one[dim].either(other[dim]))
        except LimitError:  # too large to follow: any cell may be read
            continue
    return needs


def _with_line(needs: Needs, dim: int, line: Line | None) -> Needs:
    others = {other: each for other, each in needs.items() if other != dim}
    return others if line is None or line.is_all_read else others | {dim: line}


def _through_link(layer: Layer, link: Link, needs: Needs, budget: Budget) -> Needs:
    if layer.status:
        return {}
    concat = layer.concat
    if concat and concat.axis in needs:
        start = sum(concat.sizes[: link.piece])
        needs = _with_line(needs, concat.axis, needs[concat.axis].part(start, concat.sizes[link.piece]))
    for step in reversed(link.steps):
        needs = _through_map(step, needs, budget) if isinstance(step, AxisMap) else _through_step(step, needs)
    return needs


def _through_map(step: AxisMap, needs: Needs, budget: Budget) -> Needs:
    if step.axis not in needs and step.reads_all:
        return needs
    if step.axis not in needs and isinstance(step, Slice) and step.kernel == 1 and step.stride == 1:
        return _with_line(needs, step.axis, Line.between(-step.before, step.size - step.before, step.length))
    outputs = needs[step.axis] if step.axis in needs else Line.all_read(step.size)
    try:
        return _with_line(needs, step.axis, outputs.read_through(step, budget))
    except LimitError:  # too large to follow: any cell may be read
        return _with_line(needs, step.axis, None)


def _through_step(step: Rearrangement, needs: Needs) -> Needs:
    if isinstance(step, Masked):
        others = tuple(dim for dim in range(step.open.rank) if dim != step.axis)
        is_open = step.open.reduced(np.any, others).compact().ravel()
        return _with_line(needs, step.axis, Line.of(np.broadcast_to(is_open, step.takes[step.axis])))
    if not needs or isinstance(step, Uncertain):
        return needs
    if isinstance(step, Reduce | Broadcast | Prefix):
        axes = (step.axis,) if isinstance(step, Prefix) else step.axes
        return {dim: line for dim, line in needs.items() if dim not in axes}
    if isinstance(step, Permute):
        return {source: needs[dim] for dim, source in enumerate(step.sources) if dim in needs and source is not None}
    if isinstance(step, Reshape):
        before, after = _lengths_and_strides(step.before), _lengths_and_strides(step.after)
        return {before.index(after[dim]): line for dim, line in needs.items() if after[dim] in before}
    return {}


def _lengths_and_strides(shape: Shape) -> list[tuple[int, int]]:
    """A dimension survives a reshape if both do."""
    return [(length, prod(shape[dim + 1 :])) for dim, length in enumerate(shape)]
