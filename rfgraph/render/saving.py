"""Writing a result to a file: whole or not at all, and never over an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from rfgraph.errors import RFGraphError, argument

PathLike = str | os.PathLike[str]

EXTENSIONS = {
    ".txt": "table", ".json": "json", ".csv": "csv", ".md": "markdown", ".markdown": "markdown",
    ".html": "html", ".htm": "html", ".svg": "svg", ".dot": "dot", ".gv": "dot",
}  # fmt: skip
_MODEL_EXTENSIONS = (".onnx", ".prototxt", ".caffemodel", ".pbtxt", ".pt", ".data", ".onnx_data")


def format_for(path: PathLike) -> str:
    extension = Path(path).suffix.lower()
    if extension and extension not in EXTENSIONS:
        raise RFGraphError(
            f"cannot tell a format from '{Path(path).name}'; use one of {', '.join(EXTENSIONS)}, "
            f"or {argument('format')}"
        )
    return EXTENSIONS.get(extension, "table")


def refuse_to_overwrite(path: PathLike, protected: Iterable[PathLike]) -> None:
    if os.path.isfile(path):
        is_input = any(os.path.exists(other) and os.path.samefile(path, other) for other in protected)
        if is_input or Path(path).suffix.lower() in _MODEL_EXTENSIONS:
            raise RFGraphError(
                f"will not overwrite {path}, which is {'an input' if is_input else 'a model'}; choose another name"
            )


def write_file(path: PathLike, text: str, protected: Iterable[PathLike]) -> None:
    import shutil

    refuse_to_overwrite(path, protected)
    data = text.encode("utf-8", "backslashreplace")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe cannot be replaced
            Path(path).write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".rfgraph-{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RFGraphError(f"cannot write {path}: {error.strerror}") from None
