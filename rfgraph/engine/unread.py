"""Which input positions nothing reads: one pass backwards from the outputs."""

from collections.abc import Mapping

import numpy as np

from rfgraph import limits
from rfgraph.engine.results import Unread
from rfgraph.graph.constant import Budget
from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.patterns import Mask
from rfgraph.graph.steps import (
    NO_CELL,
    AxisMap,
    Broadcast,
    Masked,
    Permute,
    Prefix,
    Rearrangement,
    Reduce,
    Reshape,
    Uncertain,
)

Needs = dict[int, Mask]  # by dimension, the cells that are read; all of an absent dimension may be

_CHUNK = 1 << 20


def unread_cells(layers: Mapping[str, Layer], root: str, outputs: list[str], most_spans: int) -> dict[int, Unread]:
    """By dimension of `root`, the positions that certainly do not affect any output."""
    needs: dict[str, Needs] = {key: {} for key in outputs}
    budget = Budget()
    for layer in reversed(list(layers.values())):
        if layer.key == root:
            break
        own = needs.pop(layer.key, None)
        for link in layer.links if own is not None else ():
            known = needs.get(link.source)
            if known is None:
                needs[link.source] = _through_link(layer, link, own or {}, budget)
            elif known:
                more = _through_link(layer, link, own or {}, budget)
                needs[link.source] = _trimmed({dim: known[dim] | more[dim] for dim in known.keys() & more.keys()})
    return {dim: _unread(~mask, most_spans) for dim, mask in needs.get(root, {}).items()}


def _unread(mask: Mask, most_spans: int) -> Unread:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return Unread(int(mask.sum()), [(int(first), int(end) - 1) for first, end in edges[:most_spans]])


def _through_link(layer: Layer, link: Link, needs: Needs, budget: Budget) -> Needs:
    if layer.status:
        return {}
    if layer.concat and layer.concat.axis in needs:
        axis, sizes = layer.concat[:2]
        start = sum(sizes[: link.piece])
        needs = _trimmed({**needs, axis: needs[axis][start : start + sizes[link.piece]]})
    for step in reversed(link.steps):
        needs = _through_map(step, needs, budget) if isinstance(step, AxisMap) else _through_step(step, needs)
    return needs


def _through_step(step: Rearrangement, needs: Needs) -> Needs:
    if isinstance(step, Masked):
        others = tuple(dim for dim in range(step.open.rank) if dim != step.axis)
        return _trimmed({**needs, step.axis: step.open.reduced(np.any, others).compact().ravel()})
    if not needs or isinstance(step, Uncertain):
        return needs
    if isinstance(step, Reduce | Broadcast | Prefix):
        axes = (step.axis,) if isinstance(step, Prefix) else step.axes
        return {dim: mask for dim, mask in needs.items() if dim not in axes}
    if isinstance(step, Permute):
        return {source: needs[dim] for dim, source in enumerate(step.sources) if dim in needs and source is not None}
    if isinstance(step, Reshape):
        before, after = _dimension_keys(step.before), _dimension_keys(step.after)
        return {before.index(after[dim]): mask for dim, mask in needs.items() if after[dim] in before}
    return {}


def _dimension_keys(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """A dimension survives a reshape if its length and stride do."""
    return [(length, int(np.prod(shape[dim + 1 :]))) for dim, length in enumerate(shape)]


def _through_map(step: AxisMap, needs: Needs, budget: Budget) -> Needs:
    if step.axis not in needs and step.reads_all:
        return needs
    others = {dim: mask for dim, mask in needs.items() if dim != step.axis}
    cost = max(step.length, step.size * step.count)
    if cost > limits.TABLE or budget.spent + cost > limits.TAPS:  # too large to follow: any cell may be read
        return others
    budget.spent += cost
    outputs = np.flatnonzero(needs[step.axis]) if step.axis in needs else np.arange(step.size)
    read = np.zeros(step.length, dtype=bool)
    chunk = max(1, _CHUNK // step.count)
    for start in range(0, len(outputs), chunk):
        taps = step.real_taps(outputs[start : start + chunk])
        read[taps[taps != NO_CELL]] = True
    return others if read.all() else {**others, step.axis: read}


def _trimmed(needs: Needs) -> Needs:
    return {dim: mask for dim, mask in needs.items() if not mask.all()}
