"""From the flatbuffer to plain data. The bindings check nothing, so every count and index is checked here."""

import io
import mmap
import re
import struct
from collections.abc import Callable
from functools import cache
from math import isfinite
from typing import IO, Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import Array
from rfgraph.importers.tflite.structure import Operator, Signature, Structure, Subgraph, Tensor

_SCHEMA_VERSION = 3
_DAMAGED = "the TFLite file is truncated or damaged"
_TENSORS_PER_LAYER = 4
_NOT_PLAIN = range(0)
_QUANTISED = ("INT8", "UINT8", "INT16")  # wider whole numbers are lengths and indices, or else biases


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


_OPERATORS, _TYPES = _names(schema.BuiltinOperator), _names(schema.TensorType)


def read_structure(stream: IO[bytes], size: int) -> Structure:
    # Mapped, so that only the pages which hold the structure are ever fetched.
    content = stream.getvalue() if isinstance(stream, io.BytesIO) else _mapped(stream)
    try:
        return _Reader(content, size).structure()
    except (struct.error, IndexError, TypeError, ValueError, OverflowError, AttributeError):
        raise RFGraphError(f"{_DAMAGED}; download or convert it again") from None


def _mapped(stream: IO[bytes]) -> mmap.mmap | bytes:
    try:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:  # not every stream and file system can
        return stream.read()


class _Reader:
    def __init__(self, content: mmap.mmap | bytes, size: int) -> None:
        self._model, self._size = schema.Model.GetRootAs(content, 0), size
        self._buffers = self._model.BuffersLength()
        self._start = _address(np.frombuffer(content, np.uint8))
        self._taken: set[str] = set()
        # Parts of a flatbuffer may share their bytes, so a small file can describe a huge model.
        self._bytes = self._layers = self._tensors = 0

    def structure(self) -> Structure:
        model = self._model
        if model.Version() != _SCHEMA_VERSION:
            raise RFGraphError(f"it has version {model.Version()} of TFLite's schema, not 3; convert it again")
        self._codes = [self._code(each) for each in self._tables(model.OperatorCodes, model.OperatorCodesLength())]
        subgraphs = [self._subgraph(each) for each in self._tables(model.Subgraphs, model.SubgraphsLength())]
        if not subgraphs:
            raise RFGraphError("the TFLite file has no layers; it may be truncated, so download or convert it again")
        signatures = self._tables(model.SignatureDefs, model.SignatureDefsLength())
        return Structure(subgraphs, {self._text(each.SignatureKey()): self._signature(each) for each in signatures})

    def _count(self, size: int) -> None:
        self._bytes += size
        limits.require(self._bytes, limits.STRUCTURE_BYTES, "the size of the model without its weights")

    def _tables(self, table_at: Callable[[int], Any], count: int) -> list[Any]:
        if 4 * count > self._size:
            raise IndexError
        self._count(32 * count)
        return [table_at(place) for place in range(count)]

    def _numbers(self, vector: Array | int) -> list[Any]:
        """The bindings give 0 for a vector that is left out."""
        if isinstance(vector, int):
            return []
        self._count(vector.nbytes)
        return list(vector.tolist())

    def _text(self, stored: bytes | None) -> str:
        self._count(len(stored or b""))
        return (stored or b"").decode(errors="replace")

    def _code(self, code: Any) -> tuple[str, bool]:
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())  # older files have only the second
        if number == schema.BuiltinOperator.CUSTOM:
            return self._text(code.CustomCode()) or "CUSTOM", True
        return _OPERATORS.get(number, f"BUILTIN_{number}"), False

    def _subgraph(self, graph: Any) -> Subgraph:
        if 4 * max(graph.OperatorsLength(), graph.TensorsLength()) > self._size:
            raise IndexError
        self._layers += graph.OperatorsLength()
        self._tensors += graph.TensorsLength()
        limits.require(self._layers, limits.NODES, "the number of layers")
        limits.require(self._tensors, _TENSORS_PER_LAYER * limits.NODES, "the number of tensors")
        tensors = [self._tensor(each) for each in self._tables(graph.Tensors, graph.TensorsLength())]
        operators = [self._operator(each) for each in self._tables(graph.Operators, graph.OperatorsLength())]
        inputs, outputs = self._numbers(graph.InputsAsNumpy()), self._numbers(graph.OutputsAsNumpy())
        _require_tensors(inputs + outputs, len(tensors), "the graph")
        for place, operator in enumerate(operators):
            named = [index for index in operator.inputs if index != -1] + operator.outputs
            _require_tensors(named, len(tensors), f"operator {place} ({operator.name})")
        return Subgraph(tensors, inputs, outputs, operators)

    def _tensor(self, tensor: Any) -> Tensor:
        name = self._text(tensor.Name()) or "tensor"
        while name in self._taken:
            name = f"{name}#{len(self._taken)}"
        self._taken.add(name)
        shape = tuple(self._numbers(tensor.ShapeAsNumpy()))
        if len(shape) > limits.RANK:
            raise RFGraphError(f"the tensor '{name}' has the impossible shape {list(shape[: limits.RANK + 1])}")
        stated = self._numbers(tensor.ShapeSignatureAsNumpy())
        lengths = stated if len(stated) == len(shape) else shape
        free_dims = tuple(dim for dim, length in enumerate(lengths) if length < 0 or shape[dim] < 0)
        kind, data, scale = _TYPES.get(tensor.Type(), "UNKNOWN"), self._data(tensor, name), None
        if data and kind in _QUANTISED and (quantisation := tensor.Quantization()) and quantisation.ScaleLength():
            if quantisation.ScaleLength() == 1 and isfinite(quantisation.Scale(0)):
                scale = quantisation.Scale(0), quantisation.ZeroPoint(0)
            else:
                data = _NOT_PLAIN
        return Tensor(name, shape, free_dims, kind, data, scale, data is None and bool(tensor.IsVariable()))

    def _data(self, tensor: Any, name: str) -> range | None:
        index = tensor.Buffer()
        if index and index >= self._buffers:
            raise RFGraphError(f"{_DAMAGED}: the tensor '{name}' has no buffer; download or convert it again")
        start = size = 0
        if index:
            buffer = self._model.Buffers(index)
            if not isinstance(view := buffer.DataAsNumpy(), int):
                start, size = _address(view) - self._start, view.size
            elif buffer.Offset() > 1:  # a large model keeps its weights after the flatbuffer
                start, size = buffer.Offset(), buffer.Size()
        if start + size > self._size:
            raise RFGraphError(f"the TFLite file is truncated: it ends before '{name}' does; download it again")
        if not size:
            return _NOT_PLAIN if tensor.ExternalBuffer() or tensor.Sparsity() is not None else None
        return range(start, start + size) if tensor.Sparsity() is None else _NOT_PLAIN

    def _operator(self, operator: Any) -> Operator:
        name, is_custom = self._codes[operator.OpcodeIndex()]
        options = None
        if kind := operator.BuiltinOptionsType():
            options = schema.BuiltinOptionsCreator(kind, operator.BuiltinOptions())
        elif kind := operator.BuiltinOptions2Type():
            options = schema.BuiltinOptions2Creator(kind, operator.BuiltinOptions2())
        custom = bytes(self._numbers(operator.CustomOptionsAsNumpy())) if is_custom else b""
        inputs, outputs = self._numbers(operator.InputsAsNumpy()), self._numbers(operator.OutputsAsNumpy())
        return Operator(name, is_custom, inputs, outputs, self._options(options), custom)

    def _options(self, options: object) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for field, value in getattr(options, "__dict__", {}).items():
            if isinstance(value, np.ndarray):
                plain[_schema_name(field)] = self._numbers(value)
            elif isinstance(value, bytes):
                plain[_schema_name(field)] = self._text(value)
            elif isinstance(value, int | float | str):
                plain[_schema_name(field)] = value
        return plain

    def _signature(self, signature: Any) -> Signature:
        def names(entries: list[Any]) -> dict[int, str]:
            return {entry.TensorIndex(): self._text(entry.Name()) for entry in entries}

        inputs = names(self._tables(signature.Inputs, signature.InputsLength()))
        outputs = names(self._tables(signature.Outputs, signature.OutputsLength()))
        if signature.SubgraphIndex() >= self._model.SubgraphsLength():
            raise IndexError
        return Signature(signature.SubgraphIndex(), inputs, outputs)


def _require_tensors(indices: list[int], count: int, reader: str) -> None:
    for index in indices:
        if not 0 <= index < count:
            raise RFGraphError(f"{_DAMAGED}: {reader} names tensor {index} of {count}; download or convert it again")


def _address(view: Array) -> int:
    return int(view.__array_interface__["data"][0])


@cache
def _schema_name(field: str) -> str:
    """The bindings spell dilation_w_factor as dilationWFactor."""
    return re.sub(r"(?=[A-Z])", "_", field).lower()
