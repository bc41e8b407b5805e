"""What an exporter's notes in the file say about the input."""

import re

from rfgraph import limits
from rfgraph.importers.model import Declared, Usual
from rfgraph.importers.onnx.schema import Proto

_SIZE = r"[\[(]?\s*(\d{1,9})(?:\s*,\s*(\d{1,9}))?\s*[\])]?"


def with_usual_size(declared: Declared, model: Proto) -> Declared:
    """Ultralytics writes the size that it trained at as `imgsz`: "[640, 640]", height first."""
    stated = next((each.value for each in model.metadata_props if each.key == "imgsz"), None)
    match = re.fullmatch(_SIZE, stated) if isinstance(stated, str) else None
    if match is None or declared is None or len(declared) != 4:
        return declared
    lengths = [int(match[1]), int(match[2] or match[1])]
    if not all(0 < length <= limits.INPUT_LENGTH for length in lengths):
        return declared
    first = 1 if isinstance(declared[3], int) and isinstance(declared[1], str) else 2  # channels last, or first
    by_dim = dict(enumerate(lengths, first))
    return tuple(
        Usual.of(own, by_dim[dim]) if isinstance(own, str) and dim in by_dim else own
        for dim, own in enumerate(declared)
    )
