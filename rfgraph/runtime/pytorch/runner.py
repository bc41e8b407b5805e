"""A module as a `Runner`. It is called itself where that is safe; a part of it is replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch

from rfgraph.importers.pytorch.evaluate import array_type, as_array, first_line
from rfgraph.importers.pytorch.model import TorchModel
from rfgraph.importers.pytorch.modules import preserved
from rfgraph.runtime.pytorch.replay import Contents, Recording, Weights, replay
from rfgraph.runtime.runner import Array, Arrays, Port, RunError


class TorchRunner:
    def __init__(self, model: TorchModel, source: str | None, outputs: Sequence[str]) -> None:
        self._model, self._source, self.outputs = model, source, list(outputs)
        self._weights = Weights()
        self._recording = lru_cache(4)(lambda shapes: Recording(model, dict(shapes)))
        self._dtypes = {port.name: port.dtype for port in model.arguments.ports}
        if source is not None and source not in self._dtypes:
            self._dtypes[source] = model.dtype
        self.inputs = [Port(name, None, array_type(each)) for name, each in self._dtypes.items()]
        stored = model.stored()
        self.filled = [f"tensor {at}" for at, tensor in enumerate(stored) if tensor.is_meta]
        self._device = next((tensor.device for tensor in stored), torch.device("cpu"))
        self._runs = 0

    def __call__(self, feed: Arrays) -> Arrays:
        tensors = self._tensors(feed)
        recording = self._recording_for(tensors)
        is_whole = self._source is None and recording.places.keys() >= set(self.outputs)
        is_harmless = not self.filled and not recording.run.writes_stored
        self._runs += 1
        with torch.no_grad(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self._runs)  # a model with noise must differ from run to run
            if is_whole and is_harmless:
                returned = self._called(tensors)
                results = [returned[recording.places[name]] for name in self.outputs]
            else:
                results = self._replayed(tensors, self.outputs)
        return {name: _as_numbers(result) for name, result in zip(self.outputs, results)}

    def pullback(self, feed: Arrays, input: str, output: str) -> tuple[Array, Callable[[Array], Array]]:
        """The values of a tensor; and from a weight for each of its cells, the gradient of their sum at an input."""
        tensors = self._tensors(feed)
        if not tensors[input].is_floating_point():
            raise RunError(f"'{input}' holds whole numbers, which have no gradient")
        with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
            x = tensors[input].requires_grad_()
            (y,) = self._replayed(tensors, [output])
        if not y.requires_grad:
            raise RunError(f"no gradient leads from '{output}' to '{input}'")

        def gradient(weights: Array) -> Array:
            return as_array(torch.autograd.grad(y, x, torch.tensor(weights, dtype=y.dtype), retain_graph=True)[0])

        return _as_numbers(y), gradient

    def _tensors(self, feed: Arrays) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(feed[name].copy()).to(dtype) for name, dtype in self._dtypes.items()}

    def _recording_for(self, tensors: dict[str, torch.Tensor]) -> Recording:
        return self._recording(tuple((name, tuple(tensor.shape)) for name, tensor in tensors.items()))

    def _called(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        args, kwargs = self._model.arguments.filled(lambda port: tensors[port.name].to(self._device))
        try:
            with preserved(self._model.module):
                return self._model.named_outputs(self._model.call(args, kwargs))
        except Exception as error:  # the model's own code may raise anything
            raise RunError(first_line(error)) from None

    def _replayed(self, tensors: dict[str, torch.Tensor], outputs: Sequence[str]) -> list[torch.Tensor]:
        recording = self._recording_for(tensors)
        given: Contents = {recording.version(name): tensor for name, tensor in tensors.items() if name in recording}
        return replay([recording.version(name) for name in outputs], given, self._weights)


def _as_numbers(tensor: torch.Tensor) -> Array:
    return tensor.numpy(force=True) if tensor.is_complex() else as_array(tensor)
