"""The values of stored tensors, read on demand from the model or from a side file."""

from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array, Budget, Constant, Stored, UnavailableError
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.schema import Proto, as_text, pb
from rfgraph.importers.onnx.wire import IN_PLACE

DTYPES = {
    getattr(pb.TensorProto, name): np.dtype(code)
    for name, code in {
        "FLOAT": "<f4", "DOUBLE": "<f8", "FLOAT16": "<f2", "BOOL": "?",
        "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8",
        "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8",
    }.items()
}  # fmt: skip

HEAD_ONLY = "rfgraph:head-only"  # key of an external_data entry: a pickle kept only the first elements

ReadRange = Callable[[int, int], bytes]


def read_range(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as stream:
        stream.seek(start)
        return stream.read(end - start)


class Store:
    """Where a model's tensors lie: its own file, and its folder."""

    def __init__(self, path: Path | None = None, read_own: ReadRange | None = None) -> None:
        self._path, self._read_own = path and path.absolute(), read_own
        self._read: set[tuple[str | bytes, tuple[int, ...]]] = set()

    def was_read(self, tensor: Proto) -> bool:
        """In full; or another of its name and shape was."""
        return (tensor.name, tuple(tensor.dims)) in self._read

    def value(self, tensor: Proto, budget: Budget) -> Value:
        shape = _shape(tensor)
        return Value(shape, constant=Stored(partial(self.array, tensor), prod(shape), budget))

    def sparse_value(self, tensor: Proto, budget: Budget) -> Value:
        shape = _shape(tensor)

        def dense(values: Array, indices: Array) -> Array:
            array = np.zeros(shape, values.dtype)
            array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
            return array

        stored = [self.value(part, budget).constant for part in (tensor.values, tensor.indices)]
        return Value(shape, constant=Constant(dense, prod(shape), budget, tuple(filter(None, stored))))

    def array(self, tensor: Proto, head: int | None = None) -> Array:
        """With `head`, only that many of its first elements, as a flat array."""
        name, shape = as_text(tensor.name) or "a constant", tuple(tensor.dims) if head is None else (head,)
        dtype = DTYPES.get(tensor.data_type)
        if dtype is None:
            raise UnavailableError(f"the values of '{name}', whose element type is not a plain number")
        entries = {entry.key: as_text(entry.value) for entry in tensor.external_data}
        if HEAD_ONLY in entries and (head is None or not tensor.raw_data):
            raise UnavailableError(f"the values of '{name}', which a pickle does not keep; load the model again")
        if head is None:
            self._read.add((tensor.name, shape))
        size = prod(shape) * dtype.itemsize
        try:
            if IN_PLACE in entries and self._read_own is not None:
                start, end, data_start = map(int, entries[IN_PLACE].split())
                if head is not None and dtype.kind == "f" and dtype.itemsize > 2:  # their bytes are alike in any field
                    return np.frombuffer(self._read_own(data_start, data_start + size), dtype)
                limits.require(end - start, limits.STRUCTURE_BYTES, f"the stored size of '{name}'")
                tensor = pb.TensorProto.FromString(self._read_own(start, max(start, end)))
            is_beside = tensor.data_location == pb.TensorProto.EXTERNAL
            raw = self._side_bytes(name, entries, size) if is_beside else tensor.raw_data
        except (OSError, DecodeError):
            place = f"the side file '{entries['location']}'" if "location" in entries else "the model file"
            raise UnavailableError(f"the values of '{name}' from {place}, which cannot be read") from None
        try:
            return _elements(tensor, raw, dtype, head).reshape(shape)
        except (ValueError, OverflowError):
            raise RFGraphError(f"the stored values of '{name}' do not fit its shape and type") from None

    def _side_bytes(self, name: str, entries: dict[str, str], size: int) -> bytes:
        location = entries.get("location", "")
        if self._path is None:
            raise UnavailableError(f"the values of '{name}' from the side file '{location}'; pass the model's path")
        try:
            named = self._path.parent / location
            path, folder = named.resolve(), self._path.parent.resolve()
            # A download cache keeps its files in one folder, and gives each a link under its real name.
            is_cached = named.parent.resolve().is_relative_to(folder) and path.parent == self._path.resolve().parent
        except RuntimeError:  # a loop of links
            raise FileNotFoundError from None
        if not path.is_relative_to(folder) and not is_cached:
            raise RFGraphError(f"'{name}' is stored in '{location}', outside the model's folder, and will not be read")
        start = int(entries.get("offset") or 0)
        data = read_range(path, start, start + size) if path.is_file() else b""
        if len(data) < size:
            raise FileNotFoundError
        return data


def _elements(tensor: Proto, raw: bytes, dtype: np.dtype[Any], head: int | None) -> Array:
    if raw:
        return np.frombuffer(raw, dtype)[:head]
    if dtype == np.float16:  # kept as bit patterns
        return np.array(tensor.int32_data[:head], "<u2").view(dtype)
    listed = tensor.float_data or tensor.int64_data or tensor.int32_data or tensor.double_data or tensor.uint64_data
    return np.array(listed[:head], dtype)


def _shape(tensor: Proto) -> tuple[int, ...]:
    shape = tuple(tensor.dims[:])
    if len(shape) > limits.RANK or (shape and min(shape) < 0):
        raise RFGraphError(f"a stored tensor has the impossible shape {list(shape[: limits.RANK + 1])}")
    return shape
