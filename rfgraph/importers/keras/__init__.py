"""Live Keras 3 models, through Keras's own export to ONNX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rfgraph.graph.value import Value
from rfgraph.importers.formats import Opened, Request
from rfgraph.importers.keras.export import Exported, exported
from rfgraph.importers.keras.naming import name_layers
from rfgraph.importers.onnx.tensors import Store
from rfgraph.importers.onnx.walk import OnnxModel
from rfgraph.ops.builder import Builder


class KerasModel(OnnxModel):
    def __init__(self, export: Exported) -> None:
        places = name_layers(export.proto.graph, export.layers, export.outputs)
        super().__init__(export.proto, Store())
        self.places, self._has_state = places, export.has_state

    def build(self, builder: Builder) -> Sequence[Value]:
        outputs = super().build(builder)
        if self._has_state:  # the export has frozen it
            builder.warnings.append("the model changes its variables at each call; history through them is not shown")
            for key in filter(None, (output.key for output in outputs)):
                builder.layers[key].unproved = "may depend on variables that earlier calls have changed"
        return outputs


def read_model(model: Any, request: Request) -> Opened:
    return Opened(KerasModel(exported(model, request.input_shape)), model.name)
