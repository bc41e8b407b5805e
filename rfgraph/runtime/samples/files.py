"""Reads pictures, sounds and arrays. The kind is told by a file's content, not by its name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.runtime.runner import Array

_ARRAY_MARKS = (b"\x93NUMPY", b"PK\x03\x04")
_PICTURE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_PICTURE_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # some others start an outside program


class Media(NamedTuple):
    values: Array  # channels first; a picture from 0 to 1, a sound from -1 to 1
    rate: int | None = None  # of a sound


def holds_arrays(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):
        raise RFGraphError("it is not a file" if os.path.exists(path) else "there is no such file")
    try:
        with open(path, "rb") as stream:
            return stream.read(6).startswith(_ARRAY_MARKS)
    except OSError as error:
        raise RFGraphError(f"it cannot be read: {error.strerror}") from None


def read_arrays(path: str | os.PathLike[str]) -> Array | Mapping[str, Array]:
    """A .npy file, or the named arrays of a .npz."""
    try:
        found: Any = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(found, np.ndarray):
            return found
        with found:
            return {name: np.asarray(found[name]) for name in found}
    except (ValueError, OSError, EOFError, BadZipFile, MemoryError):
        raise RFGraphError("it is damaged, or holds objects and not plain numbers") from None


def read_picture(path: str | os.PathLike[str], channels: int, size: Sequence[int] | None) -> Media:
    """With `size`, it is scaled to cover that, and its centre is taken."""
    _require("PIL", "a picture", "pillow")
    from PIL import Image, ImageOps

    if channels not in _PICTURE_MODES:
        raise RFGraphError(f"the input has {channels} channels, which no picture has; give a .npy file")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_PICTURE_FORMATS) as opened:
            picture = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise RFGraphError("the picture is too large to read whole; give a part of it") from None
    except (OSError, ValueError, SyntaxError):
        raise RFGraphError("it is neither a .npy file nor a picture that can be read") from None
    # Pillow clips deep grey values when it makes colours of them.
    is_deep = picture.mode.startswith(("I", "F"))
    brightest = {"I": 65535, "F": 1}[picture.mode[0]] if is_deep else 255
    picture = picture.convert("F" if is_deep else _PICTURE_MODES[channels])
    if size is not None:
        picture = ImageOps.fit(picture, (size[1], size[0]))
    values = np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1) / brightest
    return Media(np.broadcast_to(values, (channels, *values.shape[1:])))


def read_sound(path: str | os.PathLike[str], channels: int) -> Media:
    _require("soundfile", "a sound", "soundfile")
    import soundfile

    try:
        frames, rate = soundfile.read(os.path.abspath(path), dtype="float32", always_2d=True)
    except (soundfile.SoundFileError, TypeError):  # the latter for a .raw file, which does not state its rate
        raise RFGraphError("it is neither a .npy file nor a sound that can be read") from None
    if channels == 1:
        return Media(frames.mean(axis=1)[None], rate)
    if frames.shape[1] != channels and (frames.shape[1], channels) != (1, 2):
        raise RFGraphError(f"the input has {channels} channels, and the sound {frames.shape[1]}; give a .npy file")
    return Media(np.broadcast_to(frames.T, (channels, len(frames))), rate)


def _require(module: str, what: str, package: str) -> None:
    if find_spec(module) is None:
        raise RFGraphError(f"reading {what} needs one more package: pip install {package}")
