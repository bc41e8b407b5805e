"""What `verify` needs of a format. Each has a bench, which is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rfgraph.errors import RFGraphError
from rfgraph.importers.model import Model
from rfgraph.runtime.runner import RunError, Runner

if TYPE_CHECKING:
    from rfgraph.report.rows import Row
    from rfgraph.runtime.verify.claims import Claims
    from rfgraph.runtime.verify.nodes.measure import Measurement


class LayerCheck(Protocol):
    """What the first stage found about the layers that depend on one input."""

    @property
    def claims(self) -> Claims: ...

    @property
    def regions(self) -> Collection[Row]:
        """The rows that agree with it."""

    unmeasured: dict[str, str]  # by key, the reason
    differences: list[str]
    read_as_channels: dict[int, str]

    def has_field(self, row: Row) -> bool: ...


class Bench:
    """Runs one model whole, and if it can, measures it node by node."""

    outputs: Sequence[str]  # the model's own
    tensors = 0  # how many a measurement goes through

    def runner(self, source: str | None, outputs: Sequence[str]) -> Runner:
        """For the part from the tensor `source` to the tensors `outputs`."""
        raise NotImplementedError

    def quick_runner(self, source: str | None, outputs: Sequence[str]) -> Runner:
        """The same as users run it, with whatever shortcuts its runtime takes."""
        return self.runner(source, outputs)

    def runner_on_other_weights(self, source: str | None, outputs: Sequence[str]) -> Runner | None:
        """For a second try, where the model's weights hide a dependence."""
        return None

    def measurement(self) -> Measurement | None:
        return None

    def by_gradients(self, claims: Claims, advance: Callable[[], object]) -> LayerCheck | None:
        """In place of a measurement, where the runtime has autograd."""
        return None


class _Entry(NamedTuple):
    bench: str  # "module:class" under rfgraph.runtime
    packages: dict[str, str]  # by the name that it is imported under, the name that pip knows


# By the package under rfgraph.importers that read the model.
_BENCHES = {
    "onnx": _Entry("verify.onnx_bench:OnnxBench", {"onnxruntime": "onnxruntime", "tqdm": "tqdm"}),
    "pytorch": _Entry("verify.torch_bench:TorchBench", {"tqdm": "tqdm"}),
    "tflite": _Entry("verify.tflite_bench:TfliteBench", {"tqdm": "tqdm"}),
}


def _entry_for(model: Model) -> _Entry | None:
    packages = (kind.__module__.removeprefix("rfgraph.importers.").partition(".")[0] for kind in type(model).__mro__)
    return next((_BENCHES[package] for package in packages if package in _BENCHES), None)


def has_bench(model: Model) -> bool:
    return _entry_for(model) is not None


def bench_for(model: Model, title: str, purpose: str = "verify") -> Bench:
    entry = _entry_for(model)
    if entry is None:
        raise RFGraphError(f"{title}: verify runs ONNX, TFLite and PyTorch models, and this is a Caffe net")
    if missing := [package for module, package in entry.packages.items() if find_spec(module) is None]:
        raise RFGraphError(f"{purpose} needs more packages: pip install {' '.join(missing)}")
    module, _, name = entry.bench.partition(":")
    try:
        bench: Bench = getattr(import_module(f"rfgraph.runtime.{module}"), name)(model)
    except RunError as error:
        raise RunError(f"{title}: {error}") from None
    return bench
