"""The values of stored tensors, read from the file only if a shape or a position needs them."""

from functools import partial
from math import prod
from typing import IO, Any

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array, Budget, Stored, UnavailableError
from rfgraph.graph.value import Value
from rfgraph.importers.formats import ModelFile
from rfgraph.importers.tflite.structure import Tensor

DTYPES = {
    name: np.dtype(code)
    for name, code in {
        "FLOAT16": "<f2", "FLOAT32": "<f4", "FLOAT64": "<f8", "BOOL": "?",
        "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8",
        "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8",
    }.items()
}  # fmt: skip

_KEPT = 256  # bytes; a tensor so small is a list of lengths or axes, and is read again at every size


class Store:
    """The model's file: its path, or else its open stream."""

    def __init__(self, file: ModelFile) -> None:
        self.path = file.path.absolute() if file.path is not None and file.path.is_file() else None
        self.size = file.size
        self._stream: IO[bytes] | None = None if self.path else file.stream
        self._kept: dict[tuple[int, int], bytes] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A stream is left behind, with the weights; the small tensors that have been read go along."""
        return vars(self) | {"_stream": None}

    def read(self, start: int, size: int) -> bytes:
        if (start, size) in self._kept:
            return self._kept[start, size]
        if self._stream is not None:
            self._stream.seek(start)
            data = self._stream.read(size)
        else:
            with open(self.path or "", "rb") as stream:
                stream.seek(start)
                data = stream.read(size)
        if len(data) < size:
            raise OSError("the file has become shorter")
        if size <= _KEPT:
            self._kept[start, size] = data
        return data

    def value(self, tensor: Tensor, budget: Budget) -> Value:
        if min(tensor.shape, default=0) < 0:
            raise RFGraphError(f"the stored tensor '{tensor.name}' has the impossible shape {list(tensor.shape)}")
        return Value(tensor.shape, constant=Stored(partial(self.array, tensor), prod(tensor.shape), budget))

    def array(self, tensor: Tensor, head: int | None = None) -> Array:
        """With `head`, only that many of its first elements. Quantised ones come as the numbers that they stand for."""
        shape, dtype = tensor.shape if head is None else (head,), DTYPES.get(tensor.type)
        if not prod(shape):
            return np.zeros(shape, dtype)
        if dtype is None or not tensor.data:
            raise UnavailableError(f"the values of '{tensor.name}', which are not stored as plain numbers")
        size = prod(shape) * dtype.itemsize
        if size > len(tensor.data):
            raise RFGraphError(f"the stored tensor '{tensor.name}' has fewer values than its shape needs")
        try:
            values = np.frombuffer(self.read(tensor.data.start, size), dtype).reshape(shape)
        except OSError:
            raise UnavailableError(f"the values of '{tensor.name}' from the model file, which cannot be read") from None
        if tensor.scale is None:
            return values
        scale, zero_point = tensor.scale
        return np.asarray((values.astype(np.float64) - zero_point) * scale, np.float32)
