"""Writing a result loses nothing, and closed streams and odd Python values get plain answers."""

import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import FIXTURES, ROOT, conv, layer
from models import Net

import rfgraph

ALEXNET = FIXTURES / "alexnet.onnx"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and /dev")


def shell(line, folder):
    """`RF` stands for the command, and `MODEL` for a model."""
    line = line.replace("RF", shlex.join([sys.executable, "-m", "rfgraph"])).replace("MODEL", shlex.quote(str(ALEXNET)))
    return subprocess.run(
        line, shell=True, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )


def with_side_file(folder, name, in_attribute=False):
    """The side file holds text, so that only its name can protect it."""
    net = Net([1, 1, 8, 8], weights="absent")
    net.conv("x", 3)
    net.stored[0].external_data[0].value = name
    if in_attribute:
        tensor = net.stored.pop()
        net.nodes.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    (folder / name).write_text("w" * 36)
    return net.save(folder / "model.onnx")


@pytest.fixture
def is_kept(cli):
    """Whether the command and `save` both refuse this target, and leave it as it was."""

    def attempt(model, target, *words):
        before = target.read_bytes() if target.exists() else None
        assert cli(model, "-o", target, "--format", "json").fails_with("will not overwrite", *words)
        with pytest.raises(rfgraph.RFGraphError, match="will not overwrite"):
            rfgraph.analyze(rfgraph.load(model)).save(target, "json")
        return (target.read_bytes() if target.exists() else None) == before

    return attempt


@pytest.mark.parametrize("in_attribute", [False, True])
def test_a_side_file_of_any_name_and_behind_any_link(is_kept, tmp_path, in_attribute):
    model = with_side_file(tmp_path, "weights", in_attribute)
    (tmp_path / "soft.json").symlink_to("weights")
    os.link(tmp_path / "weights", tmp_path / "hard.json")
    for name in ("weights", "soft.json", "hard.json"):
        assert is_kept(model, tmp_path / name, "names")


def test_a_missing_side_file_is_not_stood_in_for(is_kept, tmp_path):
    model = with_side_file(tmp_path, "weights")
    (tmp_path / "weights").unlink()
    assert is_kept(model, tmp_path / "weights")


def test_a_side_file_of_a_baseline_a_second_model_or_a_piped_one(cli, tmp_path, monkeypatch):
    model = with_side_file(tmp_path, "weights.txt")
    monkeypatch.chdir(tmp_path)
    with open(model) as piped:
        monkeypatch.setattr("sys.stdin", piped)
        for words in (["check", ALEXNET, model], [ALEXNET, model], ["tile", "-"]):
            assert cli(*words, "-o", "weights.txt").fails_with("will not overwrite")


def test_save_after_a_change_of_folder_and_from_a_proto(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_side_file(tmp_path, "weights")
    from_path = rfgraph.analyze("model.onnx")
    with pytest.raises(rfgraph.RFGraphError, match="will not overwrite"):
        rfgraph.analyze(onnx.load("model.onnx", load_external_data=False)).save("weights")
    monkeypatch.chdir(ROOT)
    with pytest.raises(rfgraph.RFGraphError, match="will not overwrite"):
        from_path.save(tmp_path / "weights")


def test_a_list_that_a_caffe_net_names(is_kept, prototxt, tmp_path):
    (tmp_path / "train.txt").write_text("cat.jpg 1\n")
    model = prototxt(layer("more", "ImageData", "", 'image_data_param { source: "train.txt" }'), conv("c"))
    assert is_kept(model, tmp_path / "train.txt")


@pytest.mark.parametrize("form", ["protobuf", "json", "textproto", "onnxtxt", "caffe"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_another_model_is_known_by_its_content(is_kept, tmp_path, form):
    if form == "caffe":
        (tmp_path / "other").write_text("# notes\n" * 1000 + (FIXTURES / "zf5.prototxt").read_text())
    else:
        onnx.save(onnx.load(FIXTURES / "zf5.onnx"), tmp_path / "other", format=form)
    (tmp_path / "x.json").symlink_to("other")
    assert is_kept(ALEXNET, tmp_path / "x.json", "a model")


@pytest.mark.parametrize("name", ["r", "r.json", "r.csv", "r.md", "r.html", "r.svg", "r.dot"])
def test_an_earlier_result_is_replaced(cli, tmp_path, name):
    for kernel in (3, 5):
        before = (tmp_path / name).read_bytes() if kernel == 5 else None
        assert cli("--layers", f"graph:{kernel},1,1", "-o", tmp_path / name) == (0, "", "")
        assert (tmp_path / name).read_bytes() != before


def test_a_read_only_file(is_kept, tmp_path):
    (tmp_path / "kept.json").write_text("old")
    (tmp_path / "kept.json").chmod(0o444)
    assert is_kept(ALEXNET, tmp_path / "kept.json", "read-only")


@pytest.mark.parametrize("name", ["new/", "new/.", "", "absent/r.json"])
def test_a_folder_is_no_file(cli, tmp_path, name):
    assert cli(ALEXNET, "-o", f"{tmp_path}/{name}").fails_with("cannot write")
    assert list(tmp_path.iterdir()) == []


@posix_only
@pytest.mark.parametrize(
    "line",
    [
        "echo first > log; RF MODEL -o /dev/stdout >> log; echo last >> log",
        "{ echo first; RF MODEL -o /dev/fd/1; echo last; } > log",
        "echo first > log; ln -s /dev/stderr out.txt; RF MODEL -o out.txt 2>> log; echo last >> log",
    ],
)
def test_a_stream_is_added_to(cli, tmp_path, line):
    shell(line, tmp_path)
    assert (tmp_path / "log").read_text() == f"first\n{cli(ALEXNET).out}last\n"


@posix_only
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("RF MODEL >&-", "standard output is closed"),
        ("RF - <&-", "closed"),
        ("RF MODEL -o /dev/stdout >&-", "cannot write"),
    ],
)
def test_a_closed_stream(tmp_path, line, words):
    result = shell(line, tmp_path)
    assert (result.returncode, result.stderr.count("\n"), words in result.stderr) == (2, 1, True)


@posix_only
def test_closed_streams_that_are_not_needed(tmp_path):
    assert shell("RF MODEL -o r.json <&- >&- 2>&-", tmp_path).returncode == 0
    assert rfgraph.check(ALEXNET, tmp_path / "r.json")
    failed = shell("RF absent.onnx 2>&-", tmp_path)
    assert (failed.returncode, failed.stdout) == (2, "")


@pytest.mark.parametrize("size", [np.int64(96), np.uint8(96), np.array(96), np.array([96, 96]), [np.int32(96)] * 2])
def test_numpy_integers_are_sizes(size):
    assert rfgraph.analyze(ALEXNET, size=size).to_dict() == rfgraph.analyze(ALEXNET, size=96).to_dict()
    assert rfgraph.analyze(rfgraph.from_layers([[3, 1, 1]], size)).input().size == (96, 96)
    assert not rfgraph.check(ALEXNET, max_rf=size) and rfgraph.check(ALEXNET, min_rf=size)


@pytest.mark.parametrize("path", [ALEXNET, str(ALEXNET)])
def test_summarize_takes_one_path(path):
    assert [summary.rf for summary in rfgraph.summarize(path)] == [(195, 195)]


def test_a_row_by_its_place():
    report = rfgraph.analyze(ALEXNET)
    assert (report[0].name, report[np.int64(-1)].name) == ("conv1", "pool5")
    for key in (8, None, 1.5, ["conv1"]):
        with pytest.raises(rfgraph.RFGraphError):
            report[key]
