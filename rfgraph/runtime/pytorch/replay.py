"""Carries out a recorded run on real tensors. Unlike the module itself, that can start and stop at any layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod, sqrt
from typing import Any

import torch

from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.steps import Shape
from rfgraph.importers.pytorch.evaluate import carry_out
from rfgraph.importers.pytorch.model import TorchModel
from rfgraph.importers.pytorch.record import Operation, Version, history, leaves
from rfgraph.ops.builder import Builder
from rfgraph.runtime.runner import RunError

Contents = dict[Version, torch.Tensor]


class Recording:
    """A run at these shapes, with its tensors by the names that a report gives them."""

    def __init__(self, model: TorchModel, shapes: Mapping[str, Shape]) -> None:
        builder = Builder("", shapes, {})
        try:
            self.run, _ = model.lowered(builder)
        except RFGraphError as error:
            raise RunError(str(error)) from None
        self.misfit = self.run.failure.reason if self.run.failure else None
        self._versions: dict[str, Version] = {}
        for version, key in self.run.keys.items():  # copies come after what they copy
            self._versions.setdefault(builder.layers[key].tensor, version)
        self.places = {  # by name, where the module returns it
            builder.layers[self.run.keys[version]].tensor: place
            for place, version in reversed(self.run.outputs.items())
            if version in self.run.keys
        }

    def __contains__(self, name: str) -> bool:
        return name in self._versions

    def version(self, name: str) -> Version:
        if name not in self._versions:
            raise RunError(self.misfit or f"the model has no tensor '{name}' at this size")
        return self._versions[name]


class Weights:
    """The stored tensors on the CPU. Those on the meta device get random values."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __call__(self, version: Version) -> torch.Tensor:
        assert version.fetch is not None
        tensor = version.fetch()
        if not version.is_stored:
            return self.usable(tensor)
        if id(tensor) not in self._made:
            self._made[id(tensor)] = tensor, self.usable(tensor)
        return self._made[id(tensor)][1]

    def usable(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_meta:
            return tensor.cpu().clone().detach() if tensor.is_inference() else tensor.detach().cpu()
        if not tensor.is_floating_point():
            raise RunError("it holds whole numbers on the meta device, which cannot be made up")
        return random_like(tensor)


def random_like(weights: torch.Tensor) -> torch.Tensor:
    """Never zero. A vector may be a variance, so it is positive."""
    generator = torch.Generator().manual_seed(weights.numel())
    if weights.dim() < 2:
        return (0.5 + torch.rand(weights.shape, generator=generator)).to(weights.dtype)
    return (torch.randn(weights.shape, generator=generator) / sqrt(prod(weights.shape[1:]) or 1)).to(weights.dtype)


def replay(
    wanted: list[Version],
    given: Contents,
    weights: Weights,
    perform: Callable[[Operation, Contents], Any] = carry_out,
) -> list[torch.Tensor]:
    held = dict(given)
    operations = history(wanted, given.__contains__)
    last_reader = {operand: operation for operation in operations for operand in operation.operands}
    with run_errors():
        for operation in operations:
            held |= {operand: weights(operand) for operand in operation.operands if operand not in held}
            for version, tensor in zip(operation.results, leaves(perform(operation, held), torch.Tensor)):
                held.setdefault(version, tensor)
            for operand in {*operation.operands} - {*wanted}:
                if last_reader[operand] is operation:
                    del held[operand]
    return [held[version] for version in wanted]


@contextmanager
def run_errors() -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        raise RunError(f"it needs {error}") from None
