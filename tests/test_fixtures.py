import json

import make_fixtures
import networkx as nx
import onnx
import pytest
from conftest import FIXTURES

import rfgraph

MODELS = sorted(path for path in FIXTURES.iterdir() if path.suffix in (".onnx", ".prototxt"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_expected_values(path):
    report = rfgraph.analyze(path)
    for name, expected in json.loads(path.with_suffix(".expected.json").read_text()).items():
        row = report[name]
        got = {"size": row.shape[2:], "rf": row.rf, "stride": row.stride, "start": row.start}
        assert {field: set(got[field]) for field in expected} == {field: {value} for field, value in expected.items()}
        assert row.status == "exact"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.prototxt")), ids=lambda path: path.stem)
def test_a_caffe_net_and_its_onnx_twin_agree(path):
    caffe, onnx = ([row._replace(op="") for row in rfgraph.analyze(each)] for each in (path, path.with_suffix(".onnx")))
    assert caffe == onnx
    assert rfgraph.check(path, path.with_suffix(".onnx"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.onnx")), ids=lambda path: path.stem)
def test_the_onnx_fixtures_are_valid(path):
    onnx.checker.check_model(path, full_check=True)


def test_the_script_writes_these_fixtures(tmp_path):
    make_fixtures.write(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        path.name: path.read_bytes() for path in FIXTURES.iterdir()
    }


@pytest.mark.parametrize("suffix", [".onnx", ".prototxt"])
def test_the_graph_is_a_dag_whose_windows_carry_their_geometry(suffix):
    graph = rfgraph.load(FIXTURES / f"alexnet{suffix}")
    assert nx.is_directed_acyclic_graph(graph)
    assert list(graph.successors("conv1")) == ["pool1"]
    got = [graph.nodes["conv2"][name] for name in ("kind", "kernel", "stride", "pads", "dilation")]
    assert got == ["Conv", (5, 5), (1, 1), ((2, 2), (2, 2)), (1, 1)]
    assert graph.nodes["pool1"]["kind"] == "Pool"
    assert rfgraph.analyze(graph, input_shape=(1, 3, 227, 227))["conv1"].shape == (1, 2, 55, 55)
