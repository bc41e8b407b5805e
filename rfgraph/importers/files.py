"""Opening a model file, and telling by its content what it is."""

import os
import re
import sys
from pathlib import Path
from typing import IO

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import decode
from rfgraph.importers.model import Model

_HEAD = 4096
_EXPORT = "export the model to ONNX"

# Files that people take for a model, by how they begin: what each is, and what to do.
_WRONG_BINARIES = (
    (
        rb"PK\x03\x04.{26}[^\0]*(data\.pkl|/version|/code/|/\.data/)",
        f"a PyTorch checkpoint; {_EXPORT} with torch.onnx.export",
    ),
    (rb"\x80[\x02-\x05]", f"a Python pickle, such as a PyTorch checkpoint; {_EXPORT} with torch.onnx.export"),
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch or Keras model; unpack it, or " + _EXPORT),
    (rb".{4}TFL3", f"a TFLite model; {_EXPORT} with tf2onnx"),
    (rb".{4}ORTM", "an ONNX Runtime .ort file; pass the .onnx file that it was made from"),
    (rb"\x89HDF", f"an HDF5 file, such as Keras or Caffe weights; pass the prototxt, or {_EXPORT}"),
    (rb".{4}\0{4}\{\s*\"", f"a safetensors file, which holds only weights; {_EXPORT}"),
    (rb"\x1f\x8b|\xfd7zXZ|BZh\d|7z\xbc\xaf|Rar!|.{257}ustar", "a compressed file or an archive; unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", f"a picture; pass the model first, and the picture with {argument('image')}"),
)
_WRONG_TEXTS = (
    (
        r"version https://git-lfs",
        "a Git LFS pointer, not the model itself; run 'git lfs pull', or download the raw file",
    ),
    (r"(?i)\s*<(!doctype|html|head|body|!--)", "a saved web page; download the raw file instead"),
    (r"\s*<\?xml", f"an XML file, such as an OpenVINO model; {_EXPORT}"),
    (r'\s*\{\s*"schema"\s*:', "a saved report; pass the model, and give the report to check as its baseline"),
)
_ONNX_TEXT = re.compile(r"\s*+(#[^\r\n]*+\s*+)*+(<\s*\w+\s*:|\{|(ir_version|producer_name|opset_import|graph)\b)")


def read_model(path: str | os.PathLike[str], phase: str) -> Model:
    """The model in a file; '-' is standard input."""
    try:
        stream = _open(os.fspath(path))
        try:
            return _parse(stream, None if path == "-" else Path(path), phase)
        finally:
            if stream.name == os.fspath(path):  # a temporary copy stays open, for its weights to be read on demand
                stream.close()
    except IsADirectoryError:
        inside = sorted(file.name for file in Path(path).iterdir() if file.suffix.lower() in (".onnx", ".prototxt"))
        example = f", such as {Path(path) / inside[0]}" if inside else ""
        raise RFGraphError(f"this is a folder; pass a model file{example}") from None
    except OSError as error:
        raise RFGraphError(f"cannot read it: {error.strerror or error}") from None


def _open(path: str) -> IO[bytes]:
    source = sys.stdin.buffer if path == "-" else open(path, "rb")  # noqa: SIM115
    if path != "-" and os.path.isfile(path):
        return source
    import tempfile

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    while copy.write(source.read(1 << 20)):
        limits.require(copy.tell(), limits.PIPED_BYTES, "the size of the piped model")
    copy.seek(0)
    return copy


def _parse(stream: IO[bytes], path: Path | None, phase: str) -> Model:
    head = stream.read(_HEAD)
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    text = decode(head)
    if not text.strip() and size == len(head):
        raise RFGraphError("the file is empty; download or export it again")
    is_text = not re.search(r"[\0-\x08\x0e-\x19\x1c-\x1f]", text)
    problems = [what for pattern, what in _WRONG_TEXTS if is_text and re.match(pattern, text)]
    if head[0] != 0x08:  # ONNX files begin with this tag
        problems += [what for pattern, what in _WRONG_BINARIES if not is_text and re.match(pattern, head, re.DOTALL)]
    if problems:
        raise RFGraphError(f"this is {problems[0]}")
    if is_text:
        limits.require(size, limits.STRUCTURE_BYTES, "the size of a text model")
        text = decode(stream.read())
        if not _ONNX_TEXT.match(text):
            from rfgraph.importers.caffe import CaffeModel

            return CaffeModel(text, phase)
    from rfgraph.importers.onnx import from_binary, from_text

    return from_text(text, path) if is_text else from_binary(stream, size, path)
