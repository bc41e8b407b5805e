"""Finds the input positions that a unit depends on, by autograd.

One plain gradient hides much: ReLU and max-pooling pass on only some cells, a scale that starts at zero passes on none,
and far cells underflow. So the values are the model's own, but gradients take other ways:

- through the sum of its operands for a cell-by-cell function, and through an average for a maximum;
- at each layer, every gradient that is not zero is replaced by a random one near 1.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch.nn import functional

from rfgraph.graph.steps import Shape
from rfgraph.importers.pytorch.evaluate import carry_out, first_line
from rfgraph.importers.pytorch.model import TorchModel
from rfgraph.importers.pytorch.record import Operation, leaves
from rfgraph.importers.pytorch.table import is_pointwise
from rfgraph.runtime.pytorch.replay import Contents, Recording, Weights, random_like, replay
from rfgraph.runtime.runner import Array, RunError

_NO_WEIGHT = 1e-25  # a softmax gives less than this to a key whose score is lowered by 100
_APPLY_MASKS = ("mul", "where", "masked_fill")
_PICK_ONE = ("amax", "amin", "max", "min", "median")
_WEIGH = ("conv", "linear", "addmm")


class Gradients:
    def __init__(
        self, model: TorchModel, shapes: Mapping[str, Shape], source: str, names: Collection[str], cut: Collection[str]
    ) -> None:
        """`names` are the tensors to ask about. No gradient passes through those in `cut`, nor a norm's statistics."""
        recording = Recording(model, shapes)
        root = recording.version(source)
        if not root.layout.dtype.is_floating_point:
            raise RunError(f"'{source}' holds whole numbers, which have no gradient")
        self._cut = {recording.version(name) for name in cut if name in recording}
        self.names = [name for name in names if name in recording]
        self._generator = torch.Generator().manual_seed(0)
        self._noise = torch.empty(0)
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
            self._x = torch.randn(root.layout.shape, generator=self._generator).to(root.layout.dtype).requires_grad_()
            wanted = [recording.version(name) for name in self.names]
            self._tensors = dict(zip(self.names, replay(wanted, {root: self._x}, _NonzeroWeights(), self._perform)))

    @torch.inference_mode(False)
    @torch.enable_grad()
    def reads(self, name: str, unit: tuple[int, ...]) -> Array:
        """True at each cell of the input that the unit has a gradient for."""
        y = self._tensors[name][unit]
        gradient = None
        try:
            if y.requires_grad:
                seed = torch.ones_like(y) * (1 + 1j if y.is_complex() else 1)
                (gradient,) = torch.autograd.grad(y, self._x, seed, retain_graph=True, allow_unused=True)
        except (RuntimeError, NotImplementedError) as error:
            raise RunError(f"autograd fails: {first_line(error)}") from None
        return (torch.zeros_like(self._x) if gradient is None else gradient).abs().gt(_NO_WEIGHT).numpy()

    def _perform(self, operation: Operation, held: Contents) -> list[torch.Tensor]:
        way = _other_way(operation, held)
        with torch.set_grad_enabled(way is None):
            results = list(leaves(carry_out(operation, held), torch.Tensor))
        if way is not None and _has_gradient(results[0]):
            results[0] = _Through.apply(results[0], way(results[0].shape))  # type: ignore[no-untyped-call]
        if operation.operator.name.startswith(_WEIGH) and results[0].requires_grad:  # keep softmax and tanh awake
            results[0] = results[0] / results[0].detach().abs().mean().clamp_min(1e-30)
        for at, (version, result) in enumerate(zip(operation.results, results)):
            if version in self._cut:
                results[at] = result.detach()
            elif result.requires_grad and not operation.operator.is_view:
                result.register_hook(self._renewed)
        return results

    def _renewed(self, gradient: torch.Tensor | None) -> torch.Tensor | None:
        if gradient is None:
            return None
        if len(self._noise) < gradient.numel():  # drawing it anew each time would take most of the time
            self._noise = 0.5 + torch.rand(gradient.numel(), generator=self._generator)
        fresh = self._noise[: gradient.numel()].view(gradient.shape)
        return (fresh * (gradient.abs() > _NO_WEIGHT)).to(gradient.dtype)


class _NonzeroWeights(Weights):
    def usable(self, tensor: torch.Tensor) -> torch.Tensor:
        """A parameter that mixes zeros and ones is taken for a mask."""
        values = super().usable(tensor)
        if not isinstance(tensor, torch.nn.Parameter) or not values.is_floating_point() or values.all():
            return values
        is_mask = values.any() and ((values == 0) | (values == 1)).all() and not tensor.requires_grad
        return values if is_mask else torch.where(values == 0, random_like(values), values)


class _Through(torch.autograd.Function):
    """Has the first tensor's values, and passes its gradient to the second."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, carrier: torch.Tensor) -> torch.Tensor:
        ctx.dtype = carrier.dtype
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, gradients[0].abs().to(ctx.dtype)


def _has_gradient(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _other_way(operation: Operation, held: Contents) -> Callable[[Shape], torch.Tensor] | None:
    """From the result's shape, a tensor that depends on all the cells that the operation may read."""
    name = operation.operator.name
    live = [held[operand] for operand in operation.operands if held[operand].requires_grad]
    if not live:
        return None
    arguments = {**operation.operator.defaults, **operation.operator.bound(operation.args, operation.kwargs)}
    x = live[0]
    if is_pointwise(operation.operator):
        if name in _APPLY_MASKS and not all(operand.is_data for operand in operation.operands):
            return None
        return lambda shape: torch.stack([_real(each).expand(shape) for each in live]).sum(0)
    if name.endswith(("instance_norm", "group_norm", "batch_norm")):
        return lambda _: x
    if name.startswith("max_pool"):
        return lambda shape: _window_sums(x, int(name[len("max_pool")]), arguments, shape)
    if name.startswith("adaptive_max_pool"):
        return lambda _: getattr(functional, name.replace("max", "avg"))(x, arguments["output_size"])
    if name in _PICK_ONE:
        return lambda shape: x.sum(arguments.get("dim")).reshape(shape)
    return None


def _real(x: torch.Tensor) -> torch.Tensor:
    return (x.real + x.imag if x.is_complex() else x).float()


def _window_sums(x: torch.Tensor, rank: int, arguments: Mapping[str, Any], shape: Shape) -> torch.Tensor:
    def each_axis(name: str) -> list[int]:
        given = arguments[name] or arguments["kernel_size"] if name == "stride" else arguments[name]
        listed = [given] if isinstance(given, int) else list(given)
        return listed * (rank // len(listed))

    strides = each_axis("stride")
    # More padding at the end gives the windows that ceil mode adds.
    pads = [side for pad, stride in zip(each_axis("padding")[::-1], strides[::-1]) for side in (pad, pad + stride)]
    maps = functional.pad(x.reshape(-1, 1, *x.shape[-rank:]), pads)
    ones = torch.ones(1, 1, *each_axis("kernel_size"), dtype=x.dtype)
    sums: torch.Tensor = getattr(functional, f"conv{rank}d")(maps, ones, None, strides, 0, each_axis("dilation"))
    return sums[:, :, *(slice(length) for length in shape[-rank:])].reshape(shape)
