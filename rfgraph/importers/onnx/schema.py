"""ONNX's protobuf classes, loaded without the onnx package, whose import takes longer than a whole analysis."""

import importlib.util
import sys
from pathlib import Path
from typing import Any


def _load() -> Any:
    if "onnx.onnx_ml_pb2" in sys.modules:
        return sys.modules["onnx.onnx_ml_pb2"]
    package = importlib.util.find_spec("onnx")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("rfgraph needs the onnx package", name="onnx")
    spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


pb = _load()

Proto = Any  # one of its messages


def as_text(name: str | bytes) -> str:
    """protobuf hands back bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")
