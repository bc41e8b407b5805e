"""PyTorch's own files hold pickles, and loading one can run any code. So rfgraph only says how to."""

import re
from pathlib import Path

_ZIP = rb"PK\x03\x04.{26}[^\0]*?"
_PROGRAM = _ZIP + rb"(archive_format|archive_version|/models/|/data/(weights|constants|sample_inputs)/|serialized_)"
_CHECKPOINT = _ZIP + rb"(data\.pkl|/data/\d|/version|/code/|/\.data/|/\.format_version)"
_PICKLE = rb"\x80[\x02-\x05]"


def pytorch_advice(head: bytes, path: Path) -> str | None:
    """What a file that begins so is, and the lines that open it; None if it is not PyTorch's."""
    if not head.startswith((b"PK", b"\x80")):  # neither an archive nor a pickle
        return None
    name = repr(str(path))
    if re.match(_PROGRAM, head, re.DOTALL) or (path.suffix.lower() == ".pt2" and head.startswith(b"PK")):
        what, lines = (
            "an exported PyTorch program",
            [f"program = torch.export.load({name})", "rfgraph.analyze(program)"],
        )
    elif re.match(_CHECKPOINT, head, re.DOTALL) or re.match(_PICKLE, head):
        what = "a PyTorch checkpoint" if head.startswith(b"PK") else "a Python pickle, such as a PyTorch checkpoint"
        lines = [
            f"model = MyModel()  # or for a whole saved model, torch.load({name}, weights_only=False)",
            "rfgraph.analyze(model, (1, 3, 224, 224))",
        ]
    else:
        return None
    return (
        f"{what}, which rfgraph does not unpickle, as that can run code. In Python:\n  {lines[0]}\n  print({lines[1]})"
    )
