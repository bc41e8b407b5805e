"""Graphs, reports and answers as pickles, GraphML and node-link JSON."""

import copy
import json
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from models import Net
from test_graph import FIXTURES, example, loaded

import rfgraph
from rfgraph import RFGraphError, ops


def edited():
    graph = nx.relabel_nodes(loaded("unet.onnx"), {"middle_a": "bottom"})
    graph.nodes["bottom"].update(dilation=2, pads=2)
    return graph


def masked():
    """Attention under a stored band, after a convolution with 1 MB of weights."""
    net = Net([1, 256, 48])
    x = net.op("Transpose", net.conv(net.x, 4, 1, [3, 0], channels=(256, 256)), perm=[0, 2, 1])
    distance = np.arange(48)[:, None] - np.arange(48)
    band = np.where((distance >= 0) & (distance < 5), 0, -np.inf).astype(np.float32)
    scores = net.op("Add", net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1])), band)
    net.op("MatMul", net.op("Softmax", scores, axis=-1), x, name="out")
    return net


def in_another_process(value, expression):
    code = f"import pickle, sys; value = pickle.load(sys.stdin.buffer); print({expression})"
    result = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(value), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode().splitlines()


@pytest.mark.parametrize("model", [FIXTURES / "unet.onnx", FIXTURES / "unet.prototxt", example(), edited()])
@pytest.mark.parametrize("copied", [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy])
def test_a_copied_report_answers_as_the_original(model, copied):
    report = rfgraph.analyze(model)
    assert report.render("html") and report.to_dict()  # what these keep must not hinder a copy
    twin, last = copied(report), report.outputs[0]
    assert (twin.to_dict(), str(twin), twin.tiling()) == (report.to_dict(), str(report), report.tiling())
    assert twin.region(last, (5, 5)) == report.region(last, (5, 5))
    assert rfgraph.analyze(twin.graph, size=96).to_dict() == rfgraph.analyze(model, size=96).to_dict()


def test_edits_that_were_not_yet_analysed_survive_a_pickle():
    assert rfgraph.analyze(pickle.loads(pickle.dumps(edited()))).layers == rfgraph.analyze(edited()).layers


def test_reports_and_answers_print_in_another_process():
    report = rfgraph.analyze(edited())
    assert in_another_process(report, "value.tiling()") == str(report.tiling()).splitlines()
    for answer in (report.tiling(), rfgraph.check(report, max_rf=3), report.region("mask", (3, 3)), report.explain()):
        assert in_another_process(answer, "value") == str(answer).splitlines()


@pytest.mark.parametrize("from_file", [False, True])
def test_a_pickle_keeps_masks_but_needs_no_weights_and_no_file(tmp_path, from_file):
    path = tmp_path / "net.onnx"
    path.write_bytes(masked().model().SerializeToString())
    data = pickle.dumps(rfgraph.load(path if from_file else masked().model()))
    assert len(data) < path.stat().st_size / 20
    path.unlink()
    graph = pickle.loads(data).copy()
    graph.nodes["conv0"].update(kernel=2, pads=[(1, 0)])
    row = rfgraph.analyze(graph)["out"]
    assert (row.rf, row.status, row.global_via) == ((6,), "exact", None)


@pytest.mark.parametrize("after", ["Relu", "Mystery"])
def test_a_pickle_holds_no_weights_of_products_or_of_unknown_layers(after):
    net = Net([1, 300, 40])
    x = net.op("Transpose", net.op(after, net.conv(net.x, 3, channels=(300, 300))), perm=[0, 2, 1])
    net.op("MatMul", x, net.weight(300, 300))
    assert len(pickle.dumps(rfgraph.analyze(net.model()))) < 300 * 300 / 2


def test_what_cannot_be_pickled_is_left_out_and_named():
    rules = ops.Rules()
    rules.add("Blur", "", lambda call: ops.pool(call[0], ops.Kernel(5)))
    net = Net([1, 1, "length"])
    net.op("Blur", net.x, domain="mine", name="out")
    report = rfgraph.analyze(net.model(), rules=rules)
    twin = pickle.loads(pickle.dumps(report))
    assert (str(twin), twin.region("out", 3)) == (str(report), report.region("out", 3))
    for question in (twin.tiling, lambda: rfgraph.analyze(twin.graph, size=50)):
        with pytest.raises(RFGraphError, match="unpickled without your rules"):
            question()
    assert copy.deepcopy(report).tiling().seamless is True


def test_the_figures_write_as_graphml_and_json(tmp_path):
    graph = rfgraph.analyze(example()).to_networkx()
    assert (graph.nodes["sum"]["rf"], graph.nodes["sum"]["path_min"]) == ("11x11", "7x7")
    assert set(graph.edges) == set(example().edges)
    nx.write_graphml(graph, tmp_path / "net.graphml")
    as_json = json.dumps(nx.node_link_data(graph))
    for back in (nx.read_graphml(tmp_path / "net.graphml"), nx.node_link_graph(json.loads(as_json))):
        assert dict(back.nodes(data=True)) == dict(graph.nodes(data=True))
        with pytest.raises(RFGraphError, match=r"report\.graph"):
            rfgraph.analyze(back)


def test_the_command_writes_graphml_with_names_as_text(cli, tmp_path):
    net = Net([1, 1, 9, 9])
    net.conv(net.conv(net.x, 3, name="<a>&\x1b\ufffe\u00e9"), 3, name="out")
    (tmp_path / "net.onnx").write_bytes(net.model().SerializeToString())
    assert cli(tmp_path / "net.onnx", "-o", tmp_path / "net.graphml").status == 0
    graph = nx.read_graphml(tmp_path / "net.graphml")
    assert (graph.nodes["out"]["rf"], len(graph), len(graph.edges)) == ("5x5", 3, 2)
    assert cli(tmp_path / "net.onnx", "--format", "graphml").out == (tmp_path / "net.graphml").read_text()
