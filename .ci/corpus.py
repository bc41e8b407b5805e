"""Runs the checker of the model corpus that may lie beside the checkout."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED = Path(sys.argv[1]).resolve()


def with_all_channels(case):
    """The Caffe boxes were measured over all channels at a position, but are filed under channel 0.

    That matters after a concatenation, whose channels come from different branches. So ask for what was measured.
    """
    for region in case.get("regions", ()) if case["file"].endswith(".prototxt") else ():
        region["unit"][1] = [0, -1]
    return case


with tempfile.TemporaryDirectory() as folder:
    copy = Path(folder)
    (copy / "expected").mkdir()
    for name in ("onnx", "caffe"):
        (copy / name).symlink_to(SHARED / "corpus" / name)
    for path in (SHARED / "corpus" / "expected").glob("*.json"):
        (copy / "expected" / path.name).write_text(json.dumps(with_all_channels(json.loads(path.read_text()))))
    for options in (["--corpus", copy], ["--sweep"]):
        subprocess.run([sys.executable, SHARED / "tools" / "check_corpus.py", *options], check=True)
