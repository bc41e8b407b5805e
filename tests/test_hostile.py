"""Files made to exhaust or to deceive."""

import csv
import io
import os
import subprocess
import sys

import mutate
import numpy as np
import pytest
from conftest import ROOT, conv
from models import Net
from onnx import helper


@pytest.mark.parametrize("first", range(0, 2000, 250))
def test_mutated_fixtures_end_in_a_report_or_a_refusal(tmp_path, first):
    outcomes = {mutate.attempt(seed, tmp_path / "model") for seed in range(first, first + 250)}
    assert outcomes == {True, False}


def onnx_with(make, shape=(1, 1, 8)):
    net = Net(list(shape))
    make(net, net.conv("x", 1))
    return net.model().SerializeToString()


def functions(calls):
    """Each function calls those listed, in turn."""

    def make(net, x):
        for name, called in calls.items():
            nodes = [
                helper.make_node(each, [f"v{at}"], [f"v{at + 1}"], domain="" if each == "Relu" else "local")
                for at, each in enumerate(called)
            ]
            net.functions.append(
                helper.make_function("local", name, ["v0"], [f"v{len(called)}"], nodes, [helper.make_opsetid("", 19)])
            )
        net.op("f0", x, domain="local")

    return onnx_with(make)


def nested_subgraphs():
    """Written byte by byte, since protobuf refuses to build it: a graph's node's attribute's graph, and so on."""
    data = bytes(2000)
    for tag in b"\x32\x2a\x0a" * 200 + b"\x3a":
        data = bytes([tag, len(data) & 0x7F | 0x80, len(data) >> 7]) + data
    return b"\x08\x0a" + data


def doubling(net, x):
    for _ in range(200):
        x = net.deconv(x, 2, 2)


def strides(net, x):
    for _ in range(200):
        x = net.conv(x, 3, 2, 1)


def growing_constants(net, x):
    value = net.op("Range", 0, 4_000_000, 1)
    for _ in range(500):
        value = net.op("Add", value, 1)
    net.op("Gather", x, net.op("Slice", value, [0], [1]), axis=2)


def endless_loop(net, x):
    infos = [helper.make_empty_tensor_value_info(name) for name in ("i", "go", "state")]
    net.op("Loop", 2**62, None, x, body=helper.make_graph([], "body", infos, infos[1:]))


REFUSED = {
    "huge shape": lambda: onnx_with(lambda net, x: None, (1, 1, 2**40, 2**40)),
    "huge kernel": lambda: onnx_with(lambda net, x: net.pool(x, 2**40, 1, 2**39)),
    "huge rank": lambda: onnx_with(lambda net, x: net.op("Reshape", x, [1] * 99 + [8])),
    "huge expansion": lambda: onnx_with(lambda net, x: net.op("Expand", x, [2**40, 2**40, 8])),
    "endless upsampling": lambda: onnx_with(doubling),
    "endless strides": lambda: onnx_with(strides),
    "growing constants": lambda: onnx_with(growing_constants),
    "recursive function": lambda: functions({"f0": ["f1"], "f1": ["f0"]}),
    "exploding functions": lambda: functions({f"f{at}": [f"f{at + 1}"] * 9 for at in range(20)} | {"f20": ["Relu"]}),
    "nested subgraphs": nested_subgraphs,
    "nested blocks": lambda: b"layer {" * 100_000,
    "nested onnx text": lambda: b"graph { " + b"node { attribute { g { " * 100_000,
    "nested json": lambda: b'{"graph": ' * 100_000,
    "huge text": lambda: b"#" * (65 << 20),
}
ANSWERED = {
    "huge constant weights": lambda: onnx_with(
        lambda net, x: net.op("Conv", x, net.op("ConstantOfShape", [2**40, 1, 1]))
    ),
    "huge constant positions": lambda: onnx_with(
        lambda net, x: net.op("Gather", x, net.op("Range", 0, 2**40, 1), axis=2)
    ),
    "endless loop": lambda: onnx_with(endless_loop),
    "largest input": lambda: onnx_with(lambda net, x: net.pool(x, 3, 2), (1, 1, 2**28, 2**28)),
}


@pytest.mark.parametrize("name", [*REFUSED, *ANSWERED])
def test_under_a_cap_on_memory_and_time(tmp_path, name):
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    (tmp_path / "model").write_bytes((REFUSED | ANSWERED)[name]())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "rfgraph", tmp_path / "model"],
        capture_output=True,
        text=True,
        preexec_fn=cap,
        cwd=ROOT,
        env=environment,
    )
    assert result.returncode == (2 if name in REFUSED else 0), result.stderr
    assert "out of memory" not in result.stderr and result.stderr.count("\n") <= 1


@pytest.mark.parametrize(
    "command",
    [[], ["--all"], ["--format", "markdown"], ["--format", "csv"], ["--format", "dot"], ["explain"], ["tile"]],
)
def test_escape_codes_stay_text(cli, tmp_path, command):
    net, name = Net([1, 1, 8]), "a\x1b[2J\x9b\u202e\nb[bold]"
    net.op(
        name,
        net.op("InstanceNormalization", net.conv("x", 3, name=name), [1.0], [0.0], name=f"{name}2"),
        domain="custom",
    )
    path = net.save(tmp_path / "net.onnx")
    result = cli(*command, path) if command[:1] in (["explain"], ["tile"]) else cli(path, *command)
    assert "x1b" in result.out and "x1b" in result.err
    assert all(line.isprintable() for line in (result.out + result.err).split("\n"))


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", " =1", "a;=1"])
def test_names_are_no_formulas_in_csv(cli, prototxt, name):
    net = prototxt(conv("c").replace('name: "c"', f'name: "{name}"'))
    (row,) = csv.DictReader(io.StringIO(cli(net, "--format", "csv").out))
    assert row["name"].replace("'", "") == name
    assert not any(part.strip().startswith(tuple("=+-@")) for part in row["name"].split(";"))


def test_names_that_are_not_utf8(cli, tmp_path):
    net = Net([1, 1, 8])
    net.conv("x", 3, name="NAME")
    (tmp_path / "net.onnx").write_bytes(
        net.model().SerializeToString().replace(b"NAME", np.array([0xBE, 0xED, 0xBB, 0xFD], np.uint8).tobytes())
    )
    assert r"\xbe\xed\xbb\xfd: receptive field 3" in cli(tmp_path / "net.onnx").out
