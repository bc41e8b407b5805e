"""An ONNX model as a pickle holds it: complete in itself, and without its weights."""

import zlib
from math import prod

from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import HEAD, UnavailableError
from rfgraph.importers.onnx.schema import Proto, pb
from rfgraph.importers.onnx.side_files import tensors_in
from rfgraph.importers.onnx.tensors import HEAD_ONLY, Store

_SMALL = 256  # elements; shapes, scales and pads are within this
_PAYLOADS = [field.name for field in pb.TensorProto.DESCRIPTOR.fields if field.name.endswith("_data")]


def without_weights(model: Proto, store: Store) -> bytes:
    """A tensor keeps its values if it is small or the analysis has read it, as it reads a mask. Others keep a few."""
    copy = pb.ModelProto()
    copy.CopyFrom(model)
    for tensor in tensors_in(copy):
        is_needed = prod(tensor.dims) <= _SMALL or store.was_read(tensor)
        try:
            data = store.array(tensor, None if is_needed else HEAD).tobytes()
        except (UnavailableError, RFGraphError, ValueError):  # it could not be read from the file either
            data, is_needed = b"", False
        for name in (*_PAYLOADS, "data_location"):
            tensor.ClearField(name)
        tensor.raw_data = data
        if not is_needed:
            tensor.external_data.add(key=HEAD_ONLY)
    return zlib.compress(copy.SerializeToString(), 1)


def unpacked(data: bytes) -> Proto:
    return pb.ModelProto.FromString(zlib.decompress(data))
