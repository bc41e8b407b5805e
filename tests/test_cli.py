import csv
import io
import json
import os
import re
import subprocess
import sys

import pytest
from conftest import FIXTURES, ROOT, layer
from models import Net

import rfgraph
from rfgraph.cli.arguments import parse
from rfgraph.cli.commands import COMMANDS

ALEXNET = FIXTURES / "alexnet.onnx"
COMMAND = [sys.executable, "-m", "rfgraph"]


@pytest.fixture
def classifier(tmp_path):
    """With the names that PyTorch's exporter gives."""
    net = Net([1, 1, 64, 64])
    x = "x"
    for block in range(12):
        name = f"/backbone/stages/stages.{block}/a_rather_long_module_name/depthwise_separable_convolution/pointwise"
        x = net.op("Relu", net.conv(x, 3, 1 + (block == 3), 1, name=f"{name}/Conv"), name=f"{name}/Relu")
    net.op("Flatten", net.op("GlobalAveragePool", x, name="/head/GlobalAveragePool"), name="logits")
    return net.save(tmp_path / "classifier.onnx")


def test_the_table_ends_with_the_answer(cli, classifier):
    result = cli(classifier)
    assert (result.status, result.err) == (0, "")
    assert re.fullmatch(
        r"logits: global from head; last local receptive field 41x41, effective 17x17, stride 2, at \S+",
        result.out.splitlines()[-1],
    )
    assert "Relu" not in result.out and "Relu" in cli(classifier, "--all").out


@pytest.mark.parametrize("width", [70, 80, 120])
def test_names_shrink_to_the_terminal_and_still_work_as_arguments(cli, classifier, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    rows = [line for line in cli(classifier).out.splitlines() if " 3x3" in line]
    assert [int(line.split()[-1]) for line in rows] == [3, 5, 7, 9, 13, 17, 21, 25, 29, 33, 37, 41]
    assert max(map(len, rows)) <= width
    for line in rows:
        assert cli(classifier, "--to", line.split()[0]).out.count(f"field {line.split()[-1]}x{line.split()[-1]},") == 1


def test_the_widest_path_is_shown_only_where_it_differs(cli, tmp_path):
    net = Net([1, 1, 32])
    net.op("Add", net.conv("x", 3, pad=[2, 0]), net.conv("x", 3, pad=[0, 2]), name="sum")
    assert re.search(r"^sum .* 5 +3$", cli(net.save(tmp_path / "offset.onnx")).out, re.MULTILINE)
    assert "widest path" not in cli(ALEXNET).out


def test_a_report_prints_as_the_table(cli):
    assert str(rfgraph.analyze(ALEXNET)) == cli(ALEXNET).out


def test_json(cli):
    data = json.loads(cli(ALEXNET, "--format", "json").out)
    assert data == rfgraph.analyze(ALEXNET).to_dict()
    assert (data["schema"], data["outputs"], data["inputs"][0]["axes"]) == (1, ["pool5"], [2, 3])
    assert data["layers"][2] == {
        "name": "conv2", "op": "Conv", "tensor": "conv2", "input": "data", "shape": [1, 2, 26, 26], "rf": [51, 51],
        "effective": [39, 39], "stride": [8, 8], "start": [-16, -16], "path_max": [51, 51], "path_min": [51, 51],
        "global_via": None, "status": "exact",
    }  # fmt: skip


def test_csv_and_markdown(cli):
    assert [row["rf"] for row in csv.DictReader(io.StringIO(cli(ALEXNET, "--format", "csv").out))][-1] == "195x195"
    assert "| pool5 | AveragePool | 3x3/2 | 5x5 | 32 | 195 |" in cli(ALEXNET, "--format", "markdown").out


@pytest.mark.parametrize(
    "shape",
    [
        ["1x3x227x300"],
        ["1,3,227,300"],
        ["[1, 3, 227, 300]"],
        ["[1,", "3,", "227,", "300]"],
        ["data=(1, 3, 227, 300)"],
        ["1X3X227X300"],
    ],
)
def test_ways_to_type_a_shape(cli, shape):
    assert cli(ALEXNET, "--input-shape", *shape) == cli(ALEXNET, "--size", "227x300")
    assert "1x3x227x300" in cli(ALEXNET, "--input-shape", *shape).out


def test_layers(cli):
    result = cli("--layers", "conv1:11,4,0", "pool1:3,2,0", "5,1,2", "--format", "json")
    assert [(row["name"], row["shape"][2], row["rf"][0]) for row in json.loads(result.out)["layers"]] == [
        ("conv1", 54, 11),
        ("pool1", 26, 19),
        ("layer3", 26, 51),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["MODEL"]),
        ([ALEXNET, "--to", "conv_2"], ["'conv_2'", "did you mean conv2"]),
        ([ALEXNET, "--from", "pool5", "--to", "conv1"], ["comes after"]),
        ([ALEXNET, "--size", "wide"], ["'wide'", "not a shape"]),
        ([ALEXNET, "--size", "0"], ["at least 1"]),
        ([ALEXNET, "--size", "3x4x5"], ["2 spatial axes"]),
        ([ALEXNET, "--size", "20"], ["too small", "'pool2'"]),
        ([ALEXNET, "--input-shape", "224x224"], ["4 dimensions", "--size"]),
        ([ALEXNET, "--input-shape", "dta=1x3x9x9"], ["did you mean data"]),
        ([ALEXNET, "--format", "xml"], ["--format"]),
        ([ALEXNET, "--assume", "Conv=wide"], ["pointwise"]),
        ([ALEXNET, "--frobnicate"], ["--frobnicate"]),
        (["--layers", "3,0,1"], ["'layer1'", "stride"]),
        (["--layers", "a:-3,1,1"], ["'a'", "kernel"]),
        (["--layers", "3,1"], ["kernel,stride,pad"]),
        (["--layers", "300,1,0"], ["too small"]),
        (["region", ALEXNET, "conv5", "3,40"], ["40", "0 to 11"]),
        (["region", ALEXNET, "conv5", "1,2,3"], ["4 indices", "2 for"]),
        (["region", ALEXNET, "conv5", "a,b"], ["not a position"]),
        (["region", ALEXNET, "conv5"], ["UNIT"]),
        (["check", ALEXNET], ["nothing to check"]),
        (["verify", FIXTURES / "alexnet.prototxt"], ["ONNX"]),
    ],
)
def test_bad_arguments(cli, arguments, words):
    assert cli(*arguments).fails_with(*words)


def test_several_models_and_a_bad_one(cli, tmp_path):
    result = cli(ALEXNET, tmp_path / "missing.onnx", FIXTURES / "zf5.prototxt", "--format", "json")
    assert [(row["rf"], bool(row["error"])) for row in json.loads(result.out)] == [
        ([195, 195], False),
        (None, True),
        ([139, 139], False),
    ]
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert re.search(r"zf5.onnx +224x224 +139 +16", cli(ALEXNET, FIXTURES / "zf5.onnx").out)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("r.json", "{"),
        ("r.CSV", "name,"),
        ("r.md", "**"),
        ("r.html", "<!doctype"),
        ("r.svg", "<svg"),
        ("r.dot", "digraph"),
    ],
)
def test_the_extension_picks_the_format(cli, tmp_path, name, start):
    assert cli(ALEXNET, "-o", tmp_path / name) == (0, "", "")
    assert (tmp_path / name).read_text("utf-8").startswith(start)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_output_never_overwrites_the_model(cli, tmp_path):
    model = tmp_path / "net.txt"
    model.write_bytes(original := (FIXTURES / "zf5.prototxt").read_bytes())
    (tmp_path / "link.json").symlink_to(model)
    for target in (model, tmp_path / "link.json"):
        assert cli(model, "-o", target).fails_with("will not overwrite")
    assert model.read_bytes() == original


def test_a_failure_leaves_the_old_output(cli, tmp_path):
    resource = pytest.importorskip("resource")
    old = tmp_path / "report.html"
    old.write_text("old")
    assert cli(ALEXNET, "--size", "5", "-o", old).fails_with("too small")
    full_disk = subprocess.run(
        [*COMMAND, ALEXNET, "-o", old],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)),
    )
    assert (full_disk.returncode, "cannot write" in full_disk.stderr) == (2, True)
    assert (old.read_text(), list(tmp_path.iterdir())) == ("old", [old])


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_heavy(flag):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], flag], capture_output=True, text=True, cwd=ROOT
    )
    assert ("examples:" if flag == "--help" else rfgraph.__version__) in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("name", ["alexnet.onnx", "alexnet.prototxt"])
def test_standard_input_without_the_onnx_package(name):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "-"],
        input=(FIXTURES / name).read_bytes(),
        capture_output=True,
        cwd=ROOT,
    )
    assert b"receptive field 195x195" in result.stdout
    assert b"ml_dtypes" not in result.stderr


def test_a_console_without_unicode():
    result = subprocess.run(
        [*COMMAND, "--layers", "\u5377\u79ef:3,1,1"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        cwd=ROOT,
    )
    assert (result.returncode, result.stderr, rb"\u5377\u79ef" in result.stdout) == (0, b"", True)


def test_a_closed_pipe():
    process = subprocess.Popen([*COMMAND, ALEXNET], stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT)
    process.stdout.close()
    with process:
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_each_command_has_help_and_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        parse([command.name, "--help"])
    shown = capsys.readouterr().out
    assert [option.flags for option in command.options if option.flags[0] not in shown] == []
    assert {parse([command.name, *example.split()])[0].name for example in command.examples} == {command.name}


def test_axes_override_the_inference(cli):
    assert "spatial axis 3" in cli(ALEXNET, "--axes", "3").out
    assert cli(ALEXNET, "--axes", "2,-1") == cli(ALEXNET)
    assert cli(ALEXNET, "--axes", "7").fails_with("--axes", "1x3x224x224")


def test_rules_come_from_a_file(cli, prototxt, tmp_path):
    (rules := tmp_path / "own.py").write_text(
        "from rfgraph import ops\nrules = ops.Rules()\n"
        "rules.add('Blur', 'A blur.', lambda call: ops.pool(call[0], ops.Kernel(5)))\n"
    )
    model = prototxt(layer("blur", "Blur"))
    assert "receptive field 5x5" in cli(model, "--rules", rules).out
    assert cli("check", model, model, "--rules", rules) == (0, "OK\n", "")
    assert cli(model, "--rules", rules, "-o", rules, "--format", "json").fails_with("will not overwrite")


def test_state_gets_a_line_of_its_own_and_meets_no_requirement(cli, tmp_path):
    net = Net([1, 1, 32])
    joined = net.op("Concat", net.input("cache", [1, 1, 4]), "x", axis=2)
    net.conv(joined, 5, name="y")
    net.op("Slice", joined, [-4], [1 << 30], [2], name="new_cache")
    model = net.save(tmp_path / "streaming.onnx", "y", "new_cache")
    assert cli(model).out.splitlines()[-2:] == [
        "new_cache: state, fed back to cache",
        "y: receptive field 5, effective 5, stride 1",
    ]
    assert cli("check", model, "--min-rf", 5).status == 0


def test_the_page_of_a_fixed_size_file_is_drawn_at_its_own_size(cli, tmp_path):
    net = Net([1, 1, 16, 16])
    net.op("Resize", net.conv("x", 3, 2, 1), None, None, [1, 1, 16, 16])
    result = cli(net.save(tmp_path / "fixed.onnx"), "--size", 64, "--format", "html")
    assert result.status == 0 and '"size":[16,16]' in result.out


@pytest.mark.parametrize("arguments", [["--format", "json"], ["--format", "html"], [ALEXNET, "--format", "csv"]])
def test_saved_warnings_name_options(cli, arguments):
    shown = cli(FIXTURES / "causal.onnx", *arguments).out
    assert "set one with --size" in shown and "`size=`" not in shown
