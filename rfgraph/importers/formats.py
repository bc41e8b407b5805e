"""The formats that rfgraph reads: how to recognise each without importing its framework, and who reads it."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.importers.code import Code
from rfgraph.importers.model import Model

COMMENTS = r"\s*+(#[^\r\n]*+\s*+)*+"
ONNX_TEXT = re.compile(COMMENTS + r"(<\s*\w+\s*:|\{|(ir_version|producer_name|opset_import|graph)\b)")


class Request(NamedTuple):
    """What the user said that a reader may need."""

    phase: str = "TEST"
    input_shape: Any = None  # as it was given: a live model may declare no inputs of its own
    signature: str | None = None


class ModelFile(NamedTuple):
    stream: IO[bytes]  # at its start
    size: int
    path: Path | None  # None for standard input
    head: bytes
    text: str | None  # all of it; None if the file is binary


class Opened(NamedTuple):
    model: Model
    title: str
    files: Callable[[], Sequence[str | Path]] = list  # those that must never be overwritten


class Format(NamedTuple):
    recognises: Callable[[Any], object]
    reader: str  # "package:function" under rfgraph.importers, imported only when it is used

    def read(self, source: object, request: Request) -> Any:
        package, _, function = self.reader.partition(":")
        return getattr(import_module(f"rfgraph.importers.{package}"), function)(source, request)


def instance_of(module: str, name: str) -> Callable[[object], bool]:
    """A test for a framework's class. Whoever holds such an object has imported its module, so rfgraph need not."""
    return lambda thing: isinstance(thing, getattr(sys.modules.get(module), name, ()))


def is_live_module(thing: object) -> bool:
    """It declares no inputs, so `input_shape` says what it is called with, and is used up in opening it."""
    thing = thing.model if isinstance(thing, Code) else thing
    is_keras = instance_of("keras", "Layer")(thing)  # with PyTorch as its backend, that is a module too
    return instance_of("torch.nn", "Module")(thing) and not is_keras


def _is_onnx_proto(thing: object) -> bool:
    return getattr(getattr(thing, "DESCRIPTOR", None), "full_name", None) == "onnx.ModelProto"


# In both tables the first row that fits is taken. These readers take a `ModelFile`, and return a `Model`.
FILES = (
    Format(lambda file: file.head[4:8] == b"TFL3", "tflite:read_file"),
    Format(lambda file: file.text is None or ONNX_TEXT.match(file.text), "onnx:read_file"),
    Format(lambda file: file.text is not None, "caffe:read_file"),
)

# These take the object, and return an `Opened`.
OBJECTS = (
    Format(instance_of("keras", "Model"), "keras:read_model"),  # on one backend it is a PyTorch module too
    Format(_is_onnx_proto, "onnx:read_proto"),
    Format(is_live_module, "pytorch:read_module"),
    Format(instance_of("torch.export", "ExportedProgram"), "pytorch:read_program"),
    Format(instance_of("torch.onnx", "ONNXProgram"), "in_memory:read_onnx_program"),
    Format(lambda thing: isinstance(thing, bytes | bytearray | memoryview), "in_memory:read_bytes"),
    Format(lambda thing: hasattr(thing, "read") and hasattr(thing, "seekable"), "in_memory:read_open_stream"),
)


def read_file(file: ModelFile, request: Request) -> Model:
    model: Model = next(each for each in FILES if each.recognises(file)).read(file, request)
    return model


def read_object(thing: object, request: Request) -> Opened:
    for each in OBJECTS:
        if each.recognises(thing):
            opened: Opened = each.read(thing, request)
            return opened
    raise RFGraphError(f"a model is a path, an onnx.ModelProto or a graph, not a {type(thing).__name__}")
