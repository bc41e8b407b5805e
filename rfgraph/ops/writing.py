"""Assignment to part of a tensor, as in `x[:, 2:5] = y`."""

from collections.abc import Callable, Sequence

import numpy as np

from rfgraph.graph import steps
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.outputs import Result, concatenate
from rfgraph.graph.value import Value
from rfgraph.ops.call import Call
from rfgraph.ops.indexing import scatter_nd


def written_through(call: Call, whole: Value, cut: Callable[[Value], Value], new: Value) -> Result:
    """`whole`, with `new` in place of `cut(whole)`. The cut may slice, and rearrange dimensions."""
    part = cut(Value(whole.shape, "whole"))
    return _undone(call, whole, part.steps, new.broadcast(part.shape)) if part.size else whole


def _undone(call: Call, whole: Value, cuts: Sequence[steps.Step], new: Value) -> Result:
    """Take the first step of the cut, write within what it gives, and go back."""
    if not cuts:
        return new
    step = cuts[0]
    if type(step) is steps.Slice and step.kernel == 1 and step.stride > 0:
        cells = range(-step.before, step.size * step.stride - step.before, step.stride)
        inner = call.step(_undone(call, whole.slice(step.axis, cells), cuts[1:], new))
        return _laid_in(call, whole, step.axis, cells, inner)
    if isinstance(step, steps.Permute):
        inner = call.step(_undone(call, whole.permute(step.sources), cuts[1:], new))
        return inner.permute([step.sources.index(dim) if dim in step.sources else None for dim in range(whole.rank)])
    if isinstance(step, steps.Reshape | steps.Split | steps.Join):
        return call.step(_undone(call, whole.reshape(step.gives), cuts[1:], new)).reshape(whole.shape)
    raise UnavailableError("a way to write through a view that repeats or lists cells")


def _laid_in(call: Call, whole: Value, axis: int, cells: range, new: Value) -> Result:
    length, step = whole.shape[axis], cells.step
    if step == 1 or len(cells) == 1:
        before, after = whole.slice(axis, range(cells[0])), whole.slice(axis, range(cells[-1] + 1, length))
        return concatenate([before, new, after], axis)
    if length == len(cells) * step:  # one phase of all, as in x[1::2]
        phases = whole.split(axis, (len(cells), step))
        laid = _laid_in(call, phases, axis + 1, range(cells[0], cells[0] + 1), new.unsqueeze([axis + 1]))
        return call.step(laid).join(axis, 2)
    positions = call.constant(np.array(cells)[:, None])
    return call.step(scatter_nd(whole.moved(axis, 0), positions, new.moved(axis, 0))).moved(0, axis)
