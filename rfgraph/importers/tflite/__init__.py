"""TFLite models, read with LiteRT's bindings of the schema."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from rfgraph.errors import RFGraphError
from rfgraph.importers.formats import ModelFile, Request

if TYPE_CHECKING:
    from rfgraph.importers.tflite.walk import TfliteModel


def read_file(file: ModelFile, request: Request) -> TfliteModel:
    if find_spec("ai_edge_litert") is None:
        raise RFGraphError("this is a TFLite model, which needs one more package: pip install ai-edge-litert")
    from rfgraph.importers.tflite.reader import read_structure
    from rfgraph.importers.tflite.tensors import Store
    from rfgraph.importers.tflite.walk import TfliteModel

    return TfliteModel(read_structure(file.stream, file.size), Store(file), request.signature)
