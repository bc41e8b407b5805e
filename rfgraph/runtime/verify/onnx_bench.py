"""ONNX models are measured node by node, and run whole, on ONNX Runtime."""

from collections.abc import Sequence

from rfgraph.importers.onnx.walk import OnnxModel
from rfgraph.runtime.onnx.runner import OnnxRunner
from rfgraph.runtime.onnx.session import opsets_of, require_known_opset
from rfgraph.runtime.verify.benches import Bench
from rfgraph.runtime.verify.nodes.measure import Measurement


class OnnxBench(Bench):
    def __init__(self, model: OnnxModel) -> None:
        require_known_opset(opsets_of(model.proto))
        self._model = model
        self.outputs = [info.name for info in model.proto.graph.output]
        self.tensors = sum(len(node.output) for node in model.proto.graph.node)

    def runner(self, source: str | None, outputs: Sequence[str]) -> OnnxRunner:
        return OnnxRunner(self._model, source, outputs)

    def quick_runner(self, source: str | None, outputs: Sequence[str]) -> OnnxRunner:
        return OnnxRunner(self._model, source, outputs, is_optimised=True)

    def runner_on_other_weights(self, source: str | None, outputs: Sequence[str]) -> OnnxRunner:
        return OnnxRunner(self._model, source, outputs, gain=1, fill_uniform=True)

    def measurement(self) -> Measurement:
        return Measurement(self._model.proto, self._model.store)
