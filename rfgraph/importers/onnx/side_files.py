"""The files that an ONNX model names for its weights."""

from collections.abc import Iterator

from rfgraph.importers.onnx.schema import Proto, as_text, pb

_WITHOUT_TENSORS = (pb.ValueInfoProto.DESCRIPTOR, pb.StringStringEntryProto.DESCRIPTOR)


def side_files(model: Proto | None) -> list[str]:
    """As the model spells them."""
    entries = [entry for tensor in tensors_in(model) for entry in tensor.external_data]
    names = {as_text(entry.value) for entry in entries if entry.key == "location"}
    return sorted(name for name in names if name and "\0" not in name)


def tensors_in(model: Proto | None) -> Iterator[Proto]:
    """A tensor may lie anywhere: in an attribute, a subgraph or a function too."""
    waiting = [] if model is None else [model]
    while waiting:
        message = waiting.pop()
        if isinstance(message, pb.TensorProto):
            yield message
            continue
        for field, value in message.ListFields():
            if field.message_type is not None and field.message_type not in _WITHOUT_TENSORS:
                waiting += [value] if hasattr(value, "ListFields") else value
