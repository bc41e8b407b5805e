"""What the user says an operator does, in place of a rule."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rfgraph import limits
from rfgraph.errors import RFGraphError, TooSmallError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output, Result
from rfgraph.graph.steps import Shape, Transposed, Window
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.ops import resizing, window_edits, windows

Assumption = str | Sequence[int]  # a text such as "global" or "upsample:2"; or kernel, stride, pad and perhaps dilation

# Those that are not windows: how many numbers each may have, and the least that one may be.
_FORMS = {
    "pointwise": ((0,), 0),
    "global": ((0,), 0),
    "dilation": ((1,), 1),
    "upsample": ((1,), 1),
    "crop": ((1, 2), 0),
}


def window_numbers(spec: Assumption, what: str) -> tuple[int, int, int, int]:
    try:
        numbers = [int(str(part)) for part in (spec.strip("[]() ").split(",") if isinstance(spec, str) else spec)]
    except (ValueError, TypeError):
        numbers = []
    if len(numbers) not in (3, 4):
        raise RFGraphError(
            f"{what} is '{spec}', but should be kernel,stride,pad[,dilation] in whole numbers, as in 3,1,1"
        )
    kernel, stride, pad, dilation = (*numbers, 1)[:4]
    if pad < 0:
        raise RFGraphError(f"{what} has a pad of {pad}, but it must be at least 0")
    return kernel, stride, pad, dilation


class Assumed(NamedTuple):
    """An assumption, checked and in one form: "upsample:2" is ("upsample", (2,))."""

    kind: str
    numbers: tuple[int, ...] = ()


def parse_assumption(given: Assumption, name: str) -> Assumed:
    text = given if isinstance(given, str) or not isinstance(given, Sequence) else ",".join(map(str, given))
    kind, *words = re.split(r"[\s:=,]+", str(text).strip("[]() ").lower())
    if not kind.isalpha():
        kind, words = "window", [kind, *words]
    what = f"the assumption for '{name}'"
    if kind in ("window", "transpose"):
        return Assumed(kind, window_numbers(",".join(words), what))
    counts, least = _FORMS.get(kind, ((), 0))
    if len(words) not in counts or not all(word.isdecimal() and least <= int(word[:12]) for word in words):
        raise RFGraphError(
            f"{what} is '{text}', but should be pointwise, global, kernel,stride,pad[,dilation], "
            "transpose:kernel,stride,pad, dilation:N, upsample:N or crop:N, in whole numbers"
        )
    limits.require(max((float(word) for word in words), default=0), limits.KERNEL, f"a number in {what}")
    return Assumed(kind, tuple(map(int, words)))


def assumed_output(assumed: Assumed, operands: Sequence[Value], declared: Shape | None) -> Output:
    """Channels come first and are all mixed. `declared` is the output's shape, if the file has it."""
    data = [operand for operand in operands if operand.key is not None] or operands[:1]
    main = max(data, key=lambda operand: (operand.rank, operand.shape[2:]))
    if assumed.kind == "global":
        shape = main.shape if declared is None else declared
        return Output(shape, [operand.everywhere(shape) for operand in data])
    if main.rank < 3:
        parts = [operand if operand.shape == main.shape else operand.everywhere(main.shape) for operand in data]
        return Output(main.shape, parts)
    # Without a window, the declared shape shows where the channels are: that is the one length that changes.
    changed = [dim for dim, (old, new) in enumerate(zip(main.shape, declared or ())) if old != new]
    axis = changed[0] if assumed.kind == "pointwise" and len(changed) == 1 else 1
    channels = declared[axis] if declared is not None and len(declared) == main.rank else main.shape[axis]
    shape = main.with_length(axis, channels)
    if assumed.kind == "pointwise":
        return Output(shape, [_lined_up(operand, axis, shape, mixes=False) for operand in data])
    moved = [_along_space(assumed, _lined_up(operand, axis, shape, mixes=True)) for operand in data]
    return replace(moved[0], parts=[output.parts[0] for output in moved])


def _along_space(assumed: Assumed, x: Value) -> Output:
    axes = windows.spatial_axes(x, 1)
    if assumed.kind == "upsample":
        return resizing.resize(x, resizing.by_scales(x, axes, assumed.numbers * len(axes)))
    if assumed.kind == "crop":
        before, after = assumed.numbers[0], assumed.numbers[-1]
        if min(x.shape[2:]) <= before + after:
            raise TooSmallError(f"its crop leaves nothing of the {dims(x.shape[2:])} map that reaches it")
        for axis in axes:
            x = x.pad(axis, -before, -after)
        return Output(x.shape, [x])
    size, stride, pad, dilation = assumed.numbers
    geometry = window_edits.edited(windows.Kernel(size, stride, pad, dilation)).over(x.shape[2:])
    if assumed.kind == "transpose":
        return windows.scatter(x, geometry, windows.transposed_lengths(x.shape[2:], geometry))
    return windows.slide(x, geometry, "Conv")


def dilated(result: Result, dilation: int) -> Output:
    """A layer's own window with another dilation. Its padding grows in step, so a map that kept its size still does."""
    if not isinstance(result, Output) or result.geometry is None:
        raise RFGraphError("a dilation is assumed for it, but it has no window")
    old = result.geometry
    pads = []
    for (before, after), was in zip(old.pads, old.dilation):
        total = (before + after) * dilation // was
        pads.append((before * dilation // was, total - before * dilation // was))
    geometry = old._replace(pads=tuple(pads), dilation=(dilation,) * len(pads))
    parts = [_with_window(part, old, geometry) for part in result.parts]
    return replace(result, shape=parts[0].shape, parts=parts, geometry=geometry)


def _with_window(part: Value, old: Geometry, new: Geometry) -> Value:
    """Redo the last steps of a part, if they are the window's. The length changes by what the window gains."""
    rank = len(old.kernel)
    last = [step for step in part.steps[-rank:] if isinstance(step, Window | Transposed)]
    if len(last) != rank:
        return part
    x = Value(last[0].takes, part.key, part.steps[:-rank])
    for step, extent, was, pads, dilation in zip(last, windows.extents(new), old.pads, new.pads, new.dilation):
        growth = extent - step.extent - (sum(pads) - sum(was))
        if isinstance(step, Transposed):
            size = step.size + growth
        else:
            spare = max(0, step.length + sum(was) - step.extent - (step.size - 1) * step.stride)
            size = step.size + (spare - growth) // step.stride
        if size < 1:
            raise TooSmallError(f"its window of {extent} does not fit in the {step.length} cells that reach it")
        x = x.mapped(replace(step, size=size, before=pads[0], dilation=dilation))
    return x


def _lined_up(operand: Value, axis: int, shape: Shape, mixes: bool) -> Value:
    if operand.rank != len(shape):
        return operand.everywhere(shape)
    # With the shape unchanged nothing tells the channels' place, so a pointwise operator mixes no dimension.
    if mixes or operand.shape[axis] != shape[axis]:
        operand = operand.mix(axis, shape[axis])
    return operand.broadcast(shape)
