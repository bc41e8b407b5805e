"""Opening a model file, and telling by its content what it is."""

import os
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import decode
from rfgraph.importers.code import Code
from rfgraph.importers.formats import COMMENTS, ONNX_TEXT, ModelFile, Request, read_file
from rfgraph.importers.model import Model
from rfgraph.importers.pytorch_files import pytorch_advice
from rfgraph.importers.tensorflow_files import file_advice, folder_advice

PathLike = str | os.PathLike[str]

_HEAD = 4096
_LONG_HEAD = 1 << 18  # enough to pass a licence in comments, or weights that begin like text
_EXPORT = "export the model to ONNX"

# Files that people take for a model, by how they begin: what each is, and what to do.
_WRONG_BINARIES = (
    (rb"PK\x03\x04", "a zip archive, such as a PyTorch or Keras model; unpack it, or " + _EXPORT),
    (rb".{4}ORTM", "an ONNX Runtime .ort file; pass the .onnx file that it was made from"),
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
)
_CAFFE_TEXT = COMMENTS + r"(?=\w+\s*[:{<])(.*?\W)??layers?\s*:?\s*[{<\[]"
_CAFFE_FILE_FIELD = r"""\b(?:source|\w+_file)\s*:\s*["']([^"'\0]+)"""
# JSON whose first key is one of ModelProto's, in either of protobuf's spellings.
_ONNX_JSON = (
    r'\s*\{\s*"(ir_?version|opset_?import|producer_?(name|version)|domain|model_?version|doc_?string|graph'
    r'|metadata_?props|training_?info|functions|configuration)"'
)


class Piped:
    """A pipe's content, kept in a temporary file so that it can be read again. It stands in for the pipe's path."""

    def __init__(self, path: str, pipe: IO[bytes]) -> None:
        import tempfile

        self._path = path
        self.copy = tempfile.TemporaryFile()  # noqa: SIM115  (it stays open, for weights to be read on demand)
        weakref.finalize(self, self.copy.close)
        while self.copy.write(pipe.read(1 << 20)):
            limits.require(self.copy.tell(), limits.PIPED_BYTES, "the size of the piped model")

    def __fspath__(self) -> str:
        return self._path


def title_of(path: PathLike) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def rereadable(path: PathLike) -> PathLike:
    """The path itself; but for a pipe, which gives its content only once, a copy. '-' is standard input."""
    if isinstance(path, Piped):
        return path
    name = os.fspath(path)
    try:
        if name == "-":
            if sys.stdin is None or sys.stdin.closed:
                raise RFGraphError("it is closed; pipe a file into it, or give a path")
            return Piped(name, sys.stdin.buffer)
        if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
            with open(name, "rb") as pipe:
                return Piped(name, pipe)
    except OSError as error:
        raise RFGraphError(f"{title_of(path)}: cannot read it: {error.strerror or error}") from None
    except RFGraphError as error:
        raise type(error)(f"{title_of(path)}: {error}") from None
    return path


@contextmanager
def _opened(path: PathLike) -> Iterator[IO[bytes]]:
    try:
        if isinstance(path, Piped):
            path.copy.seek(0)
            yield path.copy
        else:
            with open(path, "rb") as stream:
                yield stream
    except IsADirectoryError:
        if advice := folder_advice(Path(path)):
            raise RFGraphError(f"this is {advice}") from None
        inside = sorted(
            file.name for file in Path(path).iterdir() if file.suffix.lower() in (".onnx", ".prototxt", ".tflite")
        )
        example = f", such as {Path(path) / inside[0]}" if inside else ""
        raise RFGraphError(f"this is a folder; pass a model file{example}") from None
    except OSError as error:
        raise RFGraphError(f"cannot read it: {error.strerror or error}") from None


def _is_text(head: str) -> bool:
    return not re.search(r"[\0-\x08\x0e-\x19\x1c-\x1f]", head)


def _is_report(head: str) -> bool:
    """Any JSON object that is no ONNX model. Whether it is a whole report is for its reader to say."""
    return head.lstrip().startswith("{") and not re.match(_ONNX_JSON, head, re.IGNORECASE)


def read_report_text(path: PathLike) -> str | None:
    """The text of a saved report; None if the file is something else, such as a model."""
    if isinstance(path, Code):
        return None
    with _opened(path) as stream:
        if not _is_report(decode(stream.read(_HEAD))):
            return None
        limits.require(stream.seek(0, os.SEEK_END), 16 * limits.STRUCTURE_BYTES, "its size")
        stream.seek(0)
        return decode(stream.read())


def may_be_model(path: PathLike) -> bool:
    """Whether a file is a model in text form, or binary, as other models and all weights are."""
    with _opened(path) as stream:
        text = decode(stream.read(_LONG_HEAD))
    if not _is_text(text):
        return True
    return not _is_report(text) and bool(ONNX_TEXT.match(text) or re.match(_CAFFE_TEXT, text, re.DOTALL))


def files_of(path: PathLike) -> list[Path]:
    """A model's own file and all that it names, whether they exist or not: weights, lists of data, mean images."""
    if isinstance(path, Code):
        return path.files()
    own = Path(path)
    try:
        with _opened(path) as stream:
            text = decode(stream.read(_HEAD))
            if _is_text(text) and not ONNX_TEXT.match(text):
                stream.seek(0)
                names = re.findall(_CAFFE_FILE_FIELD, decode(stream.read(limits.STRUCTURE_BYTES)))
                folders = [own.parent, Path()]  # Caffe looks in the folder that it is run from
            else:
                from rfgraph.importers.onnx.side_files import side_files

                names = side_files(getattr(read_model(path, Request()), "proto", None))
                folders = [Path()] if isinstance(path, Piped) else [own.parent, own.resolve().parent]
    except RFGraphError:  # what cannot be read names nothing
        return [own]
    return [own, *(folder / name for name in names for folder in folders)]


def read_model(path: PathLike, request: Request) -> Model:
    """The model in a file. A pipe must come through `rereadable`."""
    with _opened(path) as stream:
        return read_stream(stream, None if os.fspath(path) == "-" else Path(path), request)


def read_stream(stream: IO[bytes], path: Path | None, request: Request) -> Model:
    """The stream must be at its start and able to seek. With no path it must stay open, as constants are read late."""
    head = stream.read(_HEAD)
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    text = decode(head)
    if not text.strip() and size == len(head):
        raise RFGraphError("the file is empty; download or export it again")
    is_text = _is_text(text)
    if is_text and _is_report(text):
        raise RFGraphError("this is a saved report or other JSON, not a model; a report can be the baseline of a check")
    problems = [what for pattern, what in _WRONG_TEXTS if is_text and re.match(pattern, text)]
    if head[0] != 0x08:  # ONNX files begin with this tag
        problems += [what for pattern, what in _WRONG_BINARIES if not is_text and re.match(pattern, head, re.DOTALL)]
    named = path or Path("model")
    if not is_text and (advice := pytorch_advice(head, named) or file_advice(head, named)):
        problems.insert(0, advice)
    if problems:
        raise RFGraphError(f"this is {problems[0]}")
    whole_text = None
    if is_text:
        limits.require(size, limits.STRUCTURE_BYTES, "the size of a text model")
        whole_text = decode(stream.read())
    return read_file(ModelFile(stream, size, path, head, whole_text), request)
