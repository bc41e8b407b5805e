"""ONNX models, in binary, text or JSON form."""

from functools import partial
from pathlib import Path
from typing import IO

from google.protobuf.message import DecodeError

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.importers.formats import ModelFile, Opened, Request
from rfgraph.importers.onnx.schema import Proto, pb
from rfgraph.importers.onnx.side_files import side_files
from rfgraph.importers.onnx.tensors import Store, read_range
from rfgraph.importers.onnx.walk import OnnxModel
from rfgraph.importers.onnx.wire import Slimmer, TruncatedError

_NOT_A_MODEL = "this is neither an ONNX or TFLite model nor a Caffe prototxt"


def read_proto(model: Proto, request: Request) -> Opened:
    return Opened(OnnxModel(model, Store()), "model", partial(side_files, model))


def read_file(file: ModelFile, request: Request) -> OnnxModel:
    return from_binary(file.stream, file.size, file.path) if file.text is None else from_text(file.text, file.path)


def from_binary(stream: IO[bytes], size: int, path: Path | None) -> OnnxModel:
    head = stream.read(1 << 16)
    if head[0] != 0x08 and _looks_like_caffemodel(head):
        raise RFGraphError("this is a .caffemodel, which holds trained weights; pass the net's deploy.prototxt instead")
    try:
        model = pb.ModelProto.FromString(Slimmer(stream, size).message(pb.ModelProto.DESCRIPTOR, 0, size))
    except TruncatedError as error:
        cut_short = f"the ONNX file is truncated: {error}; download it again"
        raise RFGraphError(cut_short if head[0] == 0x08 else _NOT_A_MODEL) from None
    except DecodeError:
        damaged = "the ONNX file is damaged, or nested too deeply; download or export it again"
        raise RFGraphError(damaged if head[0] == 0x08 else _NOT_A_MODEL) from None
    if not model.HasField("graph") and head[0] != 0x08:
        raise RFGraphError(_NOT_A_MODEL)

    def read_copy(start: int, end: int) -> bytes:
        stream.seek(start)
        return stream.read(end - start)

    if path is None or not path.is_file():
        return OnnxModel(model, Store(None, read_copy))
    return OnnxModel(model, Store(path, partial(read_range, path.absolute())))


def _looks_like_caffemodel(head: bytes) -> bool:
    """A NetParameter: its name, then layers in field 100, or in field 2 in old files."""
    layers = head[2 + head[1] :] if head[0] == 0x0A and len(head) > 1 and head[1] < 0x80 else head
    return layers.startswith(b"\xa2\x06") or (layers is not head and layers[:1] in (b"\x12", b"\x1a"))


def from_text(text: str, path: Path | None) -> OnnxModel:
    from google.protobuf import json_format, text_format

    model = pb.ModelProto()
    opening = next(line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#"))[0]
    try:
        if opening == "{":
            json_format.Parse(text, model)
        elif opening == "<":
            model = _parse_onnx_syntax(text)
        else:
            text_format.Parse(text, model)
    except (json_format.ParseError, text_format.ParseError, ValueError) as error:
        raise RFGraphError(f"it is not a valid ONNX model in text form: {_brief(error)}") from None
    except RecursionError:
        raise RFGraphError(f"its parts are nested past rfgraph's limit of {limits.NESTING}") from None
    return OnnxModel(model, Store(path))


def _parse_onnx_syntax(text: str) -> Proto:
    import onnx.parser

    depth = 0
    for char in text:  # the parser is native code, and recurses without a limit of its own
        depth = max(0, depth + (char in "{(") - (char in "})"))
        limits.require(depth, limits.NESTING, "the nesting of its parts")
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, RuntimeError, IndexError, DecodeError) as error:
        raise ValueError(error) from None


def _brief(error: Exception) -> str:
    words = " ".join(str(error).split())
    return words if len(words) < 240 else f"{words[:120]} ... {words[-120:]}"
