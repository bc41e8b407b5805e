"""Writing a result to a file: whole or not at all, and never over anything that cannot be made again."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

from rfgraph.errors import RFGraphError
from rfgraph.importers.files import PathLike, may_be_model

_MODEL_EXTENSIONS = (".onnx", ".prototxt", ".caffemodel", ".pbtxt", ".pt", ".data", ".onnx_data")
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_MOST_LINKS = 40  # Linux follows no more


def write_file(path: PathLike, text: str, protected: Iterable[PathLike]) -> None:
    """A file is replaced. A stream, such as /dev/stdout or a pipe, is added to."""
    refuse_to_overwrite(path, protected)
    data = text.encode("utf-8", "backslashreplace")
    descriptor = _descriptor(path)
    try:
        if descriptor is not None:
            _write_descriptor(descriptor, data)
        elif _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        pass  # a reader such as `head` has seen enough
    except OSError as error:
        raise RFGraphError(f"cannot write {path}: {error.strerror}") from None


def refuse_to_overwrite(path: PathLike, protected: Iterable[PathLike]) -> None:
    name = os.fspath(path)
    if "\0" in name:
        raise RFGraphError(f"cannot write {name!r}: no file can have that name")
    if os.path.basename(name) in ("", ".", "..") or os.path.isdir(name):
        raise RFGraphError(f"cannot write '{name}': that is a folder's name; add a file's, such as report.json")
    reason = _reason_to_keep(name, protected)
    if reason is not None:
        raise RFGraphError(f"will not overwrite {name}, which is {reason}; choose another name")


def _reason_to_keep(path: str, protected: Iterable[PathLike]) -> str | None:
    if os.path.exists(path) and not os.path.isfile(path):
        return "a disk" if stat.S_ISBLK(os.stat(path).st_mode) else None
    if any(_is_same_file(path, other) for other in protected):
        return "an input, or a file that the model names"
    if not os.path.exists(path) or _is_stream(path):
        return None
    if any(Path(each).suffix.lower() in _MODEL_EXTENSIONS for each in (path, os.path.realpath(path))):
        return "a model"
    # Renaming a draft over a file does not ask for its permission, and root passes `os.access` on any file.
    if not os.stat(path).st_mode & _WRITABLE or not os.access(path, os.W_OK):
        return "read-only"
    if not os.access(path, os.R_OK):
        return "unreadable, so it may be a model"
    return "a model or other binary data" if may_be_model(path) else None


def _is_same_file(one: PathLike, other: PathLike) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:  # a missing side file must not be stood in for either
        return os.path.realpath(one) == os.path.realpath(other)


def _is_stream(path: PathLike) -> bool:
    return _descriptor_link(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor_link(path: PathLike) -> Path | None:
    """The link such as /proc/12/fd/1 that a path leads through. Beyond it may lie a log that is being added to."""
    link = Path(path).absolute()
    for _ in range(_MOST_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if link.parent.name == "fd" and link.parts[1] in ("dev", "proc") and link.name.isdecimal():
            return link
        if not os.path.islink(link):
            return None
        link = link.parent / link.readlink()
    raise RFGraphError(f"cannot write {path}: its links form a loop")


def _descriptor(path: PathLike) -> int | None:
    """The number of this process's own open file that the path stands for: 1 for /dev/stdout."""
    link = _descriptor_link(path)
    if link is None or link.parent != Path(os.path.realpath("/dev/fd")) or not os.path.lexists(link):
        return None
    return int(link.name)


def _write_descriptor(descriptor: int, data: bytes) -> None:
    """Opening the path anew would not move the position that the shell's later writes go to."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not stream.closed:
            stream.flush()
    with open(descriptor, "wb", closefd=False) as shared:
        shared.write(data)


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".rfgraph-{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
