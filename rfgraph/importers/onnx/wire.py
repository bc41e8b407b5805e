"""Reads a binary ONNX file without its weights, by stepping over them in protobuf's wire format."""

from collections.abc import Container, Iterator
from typing import IO

from google.protobuf.message import DecodeError

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.importers.onnx.schema import Proto, pb

IN_PLACE = "rfgraph:in-place"  # key of an external_data entry that says where the tensor lies in the model file

_SMALL = 1024  # fields up to this size are copied unopened
_BLOCK = 1 << 12
_LONGEST_HEADER = 20  # a tag and a length
_PAYLOADS = {field.number for field in pb.TensorProto.DESCRIPTOR.fields if field.name.endswith("_data")} - {
    pb.TensorProto.EXTERNAL_DATA_FIELD_NUMBER
}
_VARINT, _DELIMITED = 0, 2  # wire types
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type
_GROUP_NESTING = {3: 1, 4: -1}  # the wire types that open and close a group, which ONNX itself never writes


class TruncatedError(RFGraphError):
    pass


class Slimmer:
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size
        self._block, self._block_start = b"", 0
        self._kept = 0
        self._fields, self._most_fields = 0, 16 * limits.NODES

    def message(self, descriptor: Proto, start: int, end: int, depth: int = 0) -> bytes:
        """The message at these offsets, with each large tensor's data replaced by a note of where it is."""
        limits.require(depth, 3 * limits.NESTING, "the nesting of its parts")  # graph, node and attribute a level
        payloads = _PAYLOADS if descriptor is pb.TensorProto.DESCRIPTOR else ()
        parts, copied, data_start = [], start, 0
        for number, field_start, body, field_end in self._large_fields(start, end, payloads):
            if number in payloads:
                replacement, data_start = b"", body
            elif (field := descriptor.fields_by_number.get(number)) and field.message_type:
                replacement = _delimited(number, self.message(field.message_type, body, field_end, depth + 1))
            else:
                continue
            parts += [self._copy(copied, field_start), replacement]
            copied = field_end
        parts.append(self._copy(copied, end))
        if data_start:
            note = pb.StringStringEntryProto(key=IN_PLACE, value=f"{start} {end} {data_start}").SerializeToString()
            parts.append(_delimited(pb.TensorProto.EXTERNAL_DATA_FIELD_NUMBER, note))
        return b"".join(parts)

    def _large_fields(self, position: int, end: int, payloads: Container[int]) -> Iterator[tuple[int, int, int, int]]:
        """The number of each, and the offsets of its start, its body and its end. Payloads count at any size."""
        groups = 0
        while position < end:
            self._fields += 1
            if self._fields > self._most_fields:
                limits.require(self._fields, self._most_fields, "the number of its parts")
            offset = position - self._block_start
            if not 0 <= offset <= len(self._block) - _LONGEST_HEADER:
                self._stream.seek(position)
                self._block, self._block_start, offset = self._stream.read(_BLOCK), position, 0
            try:
                tag, offset, length = _header(self._block, offset)
            except IndexError:
                raise TruncatedError(f"it ends at byte {self._size:,}, in the middle of a part") from None
            field_start, body = position, self._block_start + offset
            position = body + length
            if position > self._size == end:
                raise TruncatedError(f"it has {self._size:,} bytes of at least {position:,}")
            if position > end or tag < 8:
                raise DecodeError
            if tag & 7 in _GROUP_NESTING:
                groups += _GROUP_NESTING[tag & 7]
            elif not groups and (length > _SMALL or tag >> 3 in payloads):
                yield tag >> 3, field_start, body, position

    def _copy(self, start: int, end: int) -> bytes:
        if start == end:
            return b""
        self._kept += end - start
        limits.require(self._kept, limits.STRUCTURE_BYTES, "its size without weights")
        offset = start - self._block_start
        if 0 <= offset <= len(self._block) - (end - start):
            return self._block[offset : offset + end - start]
        self._stream.seek(start)
        return self._stream.read(end - start)


def _header(data: bytes, offset: int) -> tuple[int, int, int]:
    """A field's tag, the offset of its body, and the length of that."""
    tag = data[offset]
    if tag < 0x80:  # as nearly all are
        offset += 1
    else:
        tag, offset = _varint(data, offset)
    wire_type = tag & 7
    if wire_type == _DELIMITED:
        length, offset = _varint(data, offset)
        return tag, offset, length
    if wire_type == _VARINT:
        return tag, _varint(data, offset)[1], 0
    if wire_type not in _FIXED_WIDTHS and wire_type not in _GROUP_NESTING:
        raise DecodeError
    return tag, offset, _FIXED_WIDTHS.get(wire_type, 0)


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    if data[offset] < 0x80:  # as nearly all are
        return data[offset], offset + 1
    if data[offset + 1] < 0x80:  # as the lengths of most nodes are
        return data[offset] & 0x7F | data[offset + 1] << 7, offset + 2
    value = 0
    for shift in range(0, 70, 7):
        byte = data[offset]
        offset += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, offset
    raise DecodeError


def _delimited(number: int, body: bytes) -> bytes:
    header = bytearray()
    for value in (number << 3 | _DELIMITED, len(body)):
        while value > 0x7F:
            header.append(value & 0x7F | 0x80)
            value >>= 7
        header.append(value)
    return bytes(header) + body
