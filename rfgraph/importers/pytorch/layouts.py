"""The shapes, strides and types of an operation's results, found without computing any.

Meta tensors give them for every operator. But many meta kernels are Python that imports SymPy and the compiler, which
takes seconds. So the usual operators are run for real instead, on tensors with next to nothing in them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from rfgraph.errors import MisfitError
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import common_shape
from rfgraph.importers.pytorch.record import Layout, Operation, Version, leaves, mapped

# Each keeps the first dimension of its first operand, if that has so many dimensions, and accepts an empty one.
_BY_BATCH = {
    "conv1d": 3, "conv2d": 4, "conv3d": 5, "conv_transpose1d": 3, "conv_transpose2d": 4, "conv_transpose3d": 5,
    "max_pool1d": 3, "max_pool2d": 4, "max_pool3d": 5, "avg_pool1d": 3, "avg_pool2d": 4, "avg_pool3d": 5,
    "adaptive_avg_pool1d": 3, "adaptive_avg_pool2d": 4, "adaptive_avg_pool3d": 5, "linear": 2,
    "upsample_nearest1d": 3, "upsample_nearest2d": 4, "upsample_linear1d": 3, "upsample_bilinear2d": 4,
}  # fmt: skip
_SHAPE_KEEPING = frozenset((
    "batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm", "softmax", "log_softmax", "prelu",
))  # fmt: skip
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


class Outcome(NamedTuple):
    returned: Any  # as the operator returns it, with a `Layout` for each tensor
    is_view: bool = False


def outcome_of(operation: Operation, is_pointwise: bool) -> Outcome:
    """Raises whatever PyTorch raises for operands that do not fit."""
    name, operands = operation.operator.name, operation.operands
    if name in _SHAPE_KEEPING and operation.operator.bound(operation.args, operation.kwargs).get("dtype") is None:
        return Outcome(Layout.of(_in_order(*operands[0].layout, "meta")))
    if name in _BY_BATCH and len(operands[0].layout.shape) >= _BY_BATCH[name]:
        return Outcome(_with_empty_batch(operation, operands[0]))
    if name in _RECURRENT and "batch_first" in operation.operator.parameters:
        return Outcome(_after_one_step(operation, operands[0]))
    if is_pointwise and operands:
        try:
            return Outcome(_in_miniature(operation))
        except (RuntimeError, ValueError, MisfitError):
            pass  # the meta kernel has the last word
    return _on_meta(operation)


def _with_empty_batch(operation: Operation, x: Version) -> Layout:
    batch, *lengths = x.layout.shape

    def content(version: Version) -> torch.Tensor:  # memory that is never touched costs nothing
        return torch.empty((0, *lengths) if version is x else version.layout.shape, dtype=torch.float32, device="cpu")

    if operation.operands.count(x) > 1:
        found: Layout = _on_meta(operation).returned
        return found
    shape = (batch, *operation.run(content).shape[1:])
    return Layout.of(torch.empty(shape, dtype=x.layout.dtype, device="meta"))


def _after_one_step(operation: Operation, x: Version) -> tuple[Layout, ...]:
    """On meta tensors a recurrent layer would go through every step."""
    time = int(operation.operator.bound(operation.args, operation.kwargs)["batch_first"])

    def content(version: Version) -> torch.Tensor:
        tensor = version.layout.empty("cpu")
        return (tensor.narrow(time, 0, 1) if version is x else tensor).float()

    sequence, *states = operation.run(content)
    shapes = [(*x.layout.shape[:2], sequence.shape[2]), *(state.shape for state in states)]
    return tuple(Layout.of(torch.empty(shape, dtype=x.layout.dtype, device="meta")) for shape in shapes)


def _in_miniature(operation: Operation) -> Any:
    """With every length cut to 2, the result still has its type and the order of its dimensions in memory."""
    shape = common_shape([operand.layout.shape for operand in operation.operands])

    def content(version: Version) -> torch.Tensor:
        small = [min(length, 2) for length in version.layout.shape]
        return _in_order(small, version.layout.strides, version.layout.dtype, "cpu").fill_(1)

    def enlarged(small: torch.Tensor) -> Layout:
        if small.dim() != len(shape):
            raise ValueError("it is not cell by cell")
        return Layout.of(_in_order(shape, small.stride(), small.dtype, "meta"))

    return _layouts(operation.run(content), enlarged)


def _in_order(shape: Shape | list[int], strides: Shape, dtype: torch.dtype, device: str) -> torch.Tensor:
    """A dense tensor whose dimensions lie in memory in the order of these strides."""
    order = list(range(len(shape))) if 0 in strides else sorted(range(len(shape)), key=lambda dim: -strides[dim])
    dense, step = [0] * len(shape), 1
    for dim in reversed(order):
        dense[dim], step = step, step * max(shape[dim], 1)
    return torch.empty_strided(shape, dense, dtype=dtype, device=device)


def _on_meta(operation: Operation) -> Outcome:
    operator = operation.operator
    metas = {operand: operand.layout.empty() for operand in operation.operands}
    arguments = mapped(operator.bound(operation.args, operation.kwargs), Version, metas.__getitem__)
    if "device" in operator.parameters:
        arguments["device"] = torch.device("meta")
    if "pin_memory" in arguments:
        arguments["pin_memory"] = False
    by_position = [arguments.pop(name) for name in operator.parameters[: len(operation.args)]]
    if operator.name == "view" and isinstance(by_position[1], list):  # the real strides may allow what these do not
        return Outcome(Layout.of(by_position[0].reshape(by_position[1])), is_view=True)
    returned = operator.function(*by_position, **arguments)
    results = list(leaves(returned, torch.Tensor))
    is_view = bool(metas and results) and results[0].untyped_storage() is next(iter(metas.values())).untyped_storage()
    return Outcome(_layouts(returned, Layout.of), is_view)


def layouts_in(returned: Any) -> Any:
    return _layouts(returned, Layout.of)


def _layouts(returned: Any, layout: Callable[[torch.Tensor], Layout]) -> Any:
    return mapped(tuple(returned) if isinstance(returned, tuple) else returned, torch.Tensor, layout)
