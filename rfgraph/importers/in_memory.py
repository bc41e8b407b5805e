"""A model file that is held in memory: as bytes, as an open stream, or as what PyTorch's exporter returns."""

from __future__ import annotations

import io
from typing import IO, Any

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.importers.files import read_stream
from rfgraph.importers.formats import Opened, Request, read_object


def read_bytes(content: bytes, request: Request) -> Opened:
    try:
        return Opened(read_stream(io.BytesIO(content), None, request), "model")
    except RFGraphError as error:
        raise type(error)(f"model: {error}") from None


def read_open_stream(stream: IO[Any], request: Request) -> Opened:
    """From its start, as an exporter leaves it at its end. It is copied, so the caller may close it."""
    try:
        if stream.seekable():
            stream.seek(0)
        content = bytearray()
        while block := stream.read(1 << 20):
            content += block.encode() if isinstance(block, str) else block
            limits.require(len(content), limits.PIPED_BYTES, "the size of the model in the stream")
    except (OSError, ValueError) as error:
        raise RFGraphError(f"cannot read the stream: {error}; it must be open for reading bytes") from None
    opened = read_bytes(bytes(content), request)
    name = getattr(stream, "name", None)
    return opened._replace(title=name, files=[name].copy) if isinstance(name, str) else opened


def read_onnx_program(program: Any, request: Request) -> Opened:
    return read_object(program.model_proto, request)
