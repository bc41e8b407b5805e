"""What the user says an operator does, in place of a rule."""

from collections.abc import Sequence

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import Value
from rfgraph.ops import windows

Assumption = str | Sequence[int]  # "pointwise", "global", or kernel, stride, pad and perhaps dilation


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


def square_geometry(numbers: tuple[int, int, int, int], rank: int) -> Geometry:
    kernel, stride, pad, dilation = numbers
    return Geometry((kernel,) * rank, (stride,) * rank, ((pad, pad),) * rank, (dilation,) * rank)


def assumed_output(assumption: Assumption, operands: Sequence[Value], declared: Shape | None) -> Output:
    """Channels come first and are all mixed. `declared` is the output's shape, if the file has it."""
    data = [operand for operand in operands if operand.key is not None] or operands[:1]
    main = max(data, key=lambda operand: (operand.rank, operand.shape[2:]))
    if assumption == "global":
        shape = main.shape if declared is None else declared
        return Output(shape, [operand.everywhere(shape) for operand in data])
    if main.rank < 3:
        parts = [operand if operand.shape == main.shape else operand.everywhere(main.shape) for operand in data]
        return Output(main.shape, parts)
    # Without a window, the declared shape shows where the channels are: that is the one length that changes.
    changed = [dim for dim, (old, new) in enumerate(zip(main.shape, declared or ())) if old != new]
    axis = changed[0] if assumption == "pointwise" and len(changed) == 1 else 1
    channels = declared[axis] if declared is not None and len(declared) == main.rank else main.shape[axis]
    shape = main.with_length(axis, channels)
    if assumption == "pointwise":
        return Output(shape, [_lined_up(operand, axis, shape, mixes=False) for operand in data])
    geometry = square_geometry(window_numbers(assumption, "the assumption"), main.rank - 2)
    slid = [windows.slide(_lined_up(operand, axis, shape, mixes=True), geometry, "Conv") for operand in data]
    return Output(slid[0].shape, [output.parts[0] for output in slid], "Conv", geometry)


def _lined_up(operand: Value, axis: int, shape: Shape, mixes: bool) -> Value:
    if operand.rank != len(shape):
        return operand.everywhere(shape)
    # With the shape unchanged nothing tells the channels' place, so a pointwise operator mixes no dimension.
    if mixes or operand.shape[axis] != shape[axis]:
        operand = operand.mix(axis, shape[axis])
    return operand.broadcast(shape)
