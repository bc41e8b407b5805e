"""Model files that are held as bytes or as a stream."""

import io
from pathlib import Path

import pytest

import rfgraph

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["alexnet.onnx", "alexnet.prototxt"])
def test_bytes_and_streams_give_what_the_file_gives(name):
    path = FIXTURES / name
    written = io.BytesIO()
    written.write(path.read_bytes())
    with path.open("rb") as file:
        reports = [rfgraph.analyze(each) for each in (path.read_bytes(), written, file)]
    for report in reports:
        assert report.to_dict()["layers"] == rfgraph.analyze(path).to_dict()["layers"]


def test_a_closed_stream_and_empty_bytes():
    closed = io.BytesIO()
    closed.close()
    for given, words in ((closed, "cannot read the stream"), (b"", "empty")):
        with pytest.raises(rfgraph.RFGraphError, match=words):
            rfgraph.analyze(given)
