"""Turns a quantised model into its float twin, in which rounding hides no dependence."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

_TYPES = schema.TensorType
_QUANTISED = {_TYPES.INT8: "i1", _TYPES.UINT8: "u1", _TYPES.INT16: "<i2", _TYPES.INT32: "<i4", _TYPES.INT64: "<i8"}
_CONVERSIONS = (schema.BuiltinOperator.QUANTIZE, schema.BuiltinOperator.DEQUANTIZE)


def make_float(model: Any) -> None:
    """Changes a `ModelT` in place. One in which only the weights are quantised is left as it is."""
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors or () if _is_quantised(tensor)]
    if all(_stored(model, tensor) is not None for tensor in tensors):
        return
    for tensor in tensors:
        if (data := _stored(model, tensor)) is not None:
            buffer = schema.BufferT()  # the old one may be shared
            buffer.data = _real_values(tensor, data).view("u1")
            tensor.buffer = len(model.buffers)
            model.buffers.append(buffer)
        tensor.type, tensor.quantization = _TYPES.FLOAT32, None
    for code in model.operatorCodes:
        if max(code.builtinCode, code.deprecatedBuiltinCode) in _CONVERSIONS:
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CAST
            code.version = 1


def _is_quantised(tensor: Any) -> bool:
    scales = getattr(tensor.quantization, "scale", None)
    return tensor.type in _QUANTISED and scales is not None and len(scales) > 0 and tensor.sparsity is None


def _stored(model: Any, tensor: Any) -> Any:
    data = model.buffers[tensor.buffer].data
    return data if data is not None and len(data) else None


def _real_values(tensor: Any, data: Any) -> Any:
    """There is one scale for all, or one for each cell of one dimension."""
    stated, shape = tensor.quantization, tuple(() if tensor.shape is None else tensor.shape)
    values = np.frombuffer(data, _QUANTISED[tensor.type]).reshape(shape)
    along = [-1 if dim == min(stated.quantizedDimension, len(shape) - 1) else 1 for dim in range(len(shape))]
    zero_points = 0 if stated.zeroPoint is None else np.reshape(stated.zeroPoint, along)
    return np.ravel((values - zero_points) * np.reshape(stated.scale, along)).astype("<f4")
