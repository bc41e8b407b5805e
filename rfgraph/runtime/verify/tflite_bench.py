"""TFLite models are run whole, on LiteRT."""

from collections.abc import Sequence

from rfgraph.importers.tflite.walk import TfliteModel
from rfgraph.runtime.tflite.runner import TfliteRunner
from rfgraph.runtime.verify.benches import Bench


class TfliteBench(Bench):
    def __init__(self, model: TfliteModel) -> None:
        self._model = model
        self.outputs = [model.names[index] for index in model.subgraphs[model.signature.subgraph].outputs]

    def runner(self, source: str | None, outputs: Sequence[str]) -> TfliteRunner:
        return TfliteRunner(self._model, source, outputs)

    def runner_on_other_weights(self, source: str | None, outputs: Sequence[str]) -> TfliteRunner:
        """A detector that is sure of its no gives a quantised 0 for any noise, but its score still moves."""
        return TfliteRunner(self._model, source, outputs, sensitive=True)
