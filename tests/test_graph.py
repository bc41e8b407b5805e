"""Graphs made by hand, and edited copies of loaded ones. An edit must give what the same change to the model gives."""

import copy
import random
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from conftest import conv, layer, pool
from models import Net

import rfgraph
from rfgraph import RFGraphError

FIXTURES = Path(__file__).parent.parent / "fixtures"


def example():
    graph = nx.DiGraph([("x", "a"), ("a", "b"), ("b", "sum"), ("a", "sum")])
    graph.nodes["x"].update(kind="Input", shape=(1, 3, 64, 64))
    graph.nodes["a"].update(kind="Conv", kernel=7, stride=2, pads=3)
    graph.nodes["b"].update(kind="Pool", kernel=3, stride=1, pads=1)
    graph.nodes["sum"].update(kind="Merge")
    return graph


def loaded(name):
    return rfgraph.load(FIXTURES / name).copy()


def bypass(graph, node):
    (source,) = graph.predecessors(node)
    graph.add_edges_from([(source, reader) for reader in graph.successors(node)])
    graph.remove_node(node)


def insert(graph, after, node, **attributes):
    readers = list(graph.successors(after))
    graph.remove_edges_from([(after, reader) for reader in readers])
    graph.add_node(node, **attributes)
    graph.add_edges_from([(after, node), *((node, reader) for reader in readers)])


def figures(row):
    return row.shape, row.rf, row.stride, row.start, row.path_min, row.path_max, row.status


def assert_ends_alike(graph, model, **options):
    edited, written = rfgraph.analyze(graph, **options), rfgraph.analyze(model, **options)
    assert [figures(edited[name]) for name in edited.outputs] == [figures(written[name]) for name in written.outputs]
    plans = edited.tiling(), written.tiling()
    assert len({repr((plan.seamless, plan.causal, plan.halo, plan.multiple, plan.overlap)) for plan in plans}) == 1


def test_a_graph_made_by_hand_answers_every_question():
    report = rfgraph.analyze(example())
    assert (report["sum"].rf, report["sum"].path_min, report["sum"].shape) == ((11, 11), (7, 7), (1, 3, 32, 32))
    net = Net([1, 3, "h", "w"])
    first = net.conv(net.x, 7, 2, 3, channels=(3, 3))
    net.op("Add", net.pool(first, 3, 1, 1), first, name="sum")
    assert_ends_alike(example(), net.model(), size=(99, 50))
    assert report.region("sum", (9, 9)).box == rfgraph.analyze(net.model(), size=64).region("sum", (9, 9)).box
    assert report.tiling().seamless is True
    assert rfgraph.analyze(example(), source="a")["sum"].rf == (3, 3)
    assert [row.name for row in rfgraph.analyze(example(), target="b")] == ["a", "b"]
    assert rfgraph.check(example(), max_rf=11) and not rfgraph.check(example(), max_rf=10)
    assert "sum" in str(report.explain("sum")) and "sum" in report.render("html")


@pytest.mark.parametrize(
    ("shape", "window", "rf", "size"),
    [
        ((1, 1, 50), {"kernel": 3, "dilation": 4, "pads": [(8, 0)]}, (9,), (50,)),
        ((1, 1, 9, 9), {"kernel": np.array([3, 5]), "stride": [2, 1], "pads": (0, 2)}, (3, 5), (4, 9)),
        ((1, 1, 9, 9, 9), {"kernel": np.int64(4), "stride": 2, "pads": "same"}, (4, 4, 4), (5, 5, 5)),
        ((1, 1, 9, 9), {"kernel": 2, "stride": 2, "rounding": "up", "_note": "mine"}, (2, 2), (5, 5)),
        (None, {"kernel": 3}, (3, 3), (222, 222)),
    ],
)
def test_the_forms_of_a_window(shape, window, rf, size):
    graph = nx.path_graph(2, nx.DiGraph)
    graph.nodes[0].update(kind="Input", **({"shape": shape} if shape else {}))
    graph.nodes[1].update(kind="Conv", **window)
    row = rfgraph.analyze(graph)["1"]
    assert (row.rf, row.shape[2:]) == (rf, size)


def test_branches_with_different_channels_are_concatenated():
    graph = example()
    graph.nodes["b"].update(kind="Conv", channels=5)
    assert rfgraph.analyze(graph)["sum"].shape == (1, 8, 32, 32)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda g: g.add_edge("sum", "a"), "cycle: 'a' -> "),
        (lambda g: g.nodes["a"].pop("kernel"), "node 'a': it has no 'kernel'"),
        (lambda g: g.nodes["a"].update(strides=2), "node 'a'.*'strides'; did you mean stride"),
        (lambda g: g.nodes["a"].update(kernel=2.5), "node 'a'.*kernel has 2.5"),
        (lambda g: g.nodes["a"].update(stride=0), "node 'a'.*stride has 0"),
        (lambda g: g.nodes["a"].update(kernel=(3, 3, 3)), "node 'a'.*5 dimensions"),
        (lambda g: g.nodes["a"].update(kernel=99), "too small for layer 'a'"),
        (lambda g: g.nodes["a"].update(kind="Relu"), "node 'a'.*Input, Conv, Pool, Merge"),
        (lambda g: g.add_edge("sum", "out"), "node 'out': it has no 'kind'"),
        (lambda g: g.add_edge("x", "b"), "node 'b': a Pool reads one node"),
        (lambda g: g.remove_node("x"), "no node of kind 'Input'"),
        (lambda g: g.remove_edge("a", "b"), "node 'b': it reads nothing"),
        (lambda g: g.nodes["b"].update(stride=2), "node 'sum' does not fit"),
        (lambda g: g.nodes["sum"].update(kernel=3), "node 'sum'.*'kernel'"),
        (lambda g: g.nodes["x"].update(shape=(64, 64)), "node 'x'.*the batch, the channels"),
        (lambda g: g.edges["a", "b"].update(stride=2), "edge from 'a' to 'b'"),
    ],
)
def test_a_faulty_graph_is_refused_by_name(edit, words):
    graph = example()
    edit(graph)
    with pytest.raises(RFGraphError, match=words):
        rfgraph.analyze(graph)


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_other_kinds_of_graph_are_refused(kind):
    with pytest.raises(RFGraphError, match=kind.__name__):
        rfgraph.analyze(kind(example()))


@pytest.mark.parametrize("name", ["alexnet.onnx", "alexnet.prototxt"])
@pytest.mark.parametrize("copied", [nx.DiGraph.copy, nx.DiGraph, copy.deepcopy])
def test_a_smaller_first_kernel(name, copied):
    original = rfgraph.load(FIXTURES / name)
    graph = copied(original)
    graph.nodes["conv1"]["kernel"] = (7, 7)
    assert rfgraph.analyze(graph)["pool5"].rf == rfgraph.analyze(graph, size=400)["pool5"].rf == (191, 191)
    assert rfgraph.analyze(original)["pool5"].rf == (195, 195)


def segmenter(kernel=3, stride=2, dilation=1, extra=False, middle=True, shape=(1, 1, "h", "w")):
    """SAME padding, rounding up, a transposed window, and a resize to the input's size."""
    net = Net(list(shape))
    x = net.conv(net.x, kernel, stride, dilation=dilation, auto_pad="SAME_LOWER", name="first")
    x = net.conv(x, 5, 2, 1) if extra else x
    x = net.pool(x, 3, 2, ceil_mode=1, name="middle") if middle else x
    x = net.deconv(x, kernel + 1, 2, 1, name="up")
    net.op("Resize", x, None, None, net.op("Shape", net.x), name="out")
    return net.model()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("shape", [(1, 1, "h", "w"), (1, 1, 96, 96)])
def test_edits_give_what_the_changed_model_gives(seed, shape):
    pick = random.Random(seed)
    window = {"kernel": pick.randint(1, 6), "stride": pick.randint(1, 3), "dilation": pick.randint(1, 2)}
    extra, middle = pick.random() < 0.5, pick.random() < 0.5
    graph = rfgraph.load(segmenter(shape=shape)).copy()
    graph.nodes["first"].update(window)
    graph.nodes["up"]["kernel"] = window["kernel"] + 1
    if seed % 2:  # in two rounds
        graph = rfgraph.analyze(graph).graph.copy()
    if extra:
        insert(graph, "first", "extra", kind="Conv", kernel=5, stride=2, pads=1)
    if seed % 3:
        graph = rfgraph.analyze(graph).graph.copy()
    if not middle:
        bypass(graph, "middle")
    for size in (None, (131, 160)):
        assert_ends_alike(graph, segmenter(**window, extra=extra, middle=middle, shape=shape), size=size)


def test_a_shape_is_taken_from_the_layer_that_took_a_tensors_place():
    def model(stride):
        net = Net([1, 1, 32, 32])
        x = net.op("Relu", net.conv(net.x, 3, 1, 1, name="a"), name="relu")
        x = net.op("Relu", net.pool(x, 2, 2, name="half"), name="late") if stride else x
        net.op("Resize", net.pool(x, 4, 4), None, None, net.op("Shape", x))
        return net.model()

    graph = rfgraph.load(model(False)).copy()
    insert(graph, "relu", "half", kind="Pool", kernel=2, stride=2)
    assert_ends_alike(graph, model(True))
    graph = rfgraph.load(model(True)).copy()
    bypass(graph, "half")
    bypass(graph, "late")
    assert_ends_alike(graph, model(False))


def test_two_layers_change_places(prototxt):
    graph = rfgraph.load(prototxt(conv("a"), pool("b", "a"), conv("c", "b"))).copy()
    graph.clear_edges()
    nx.add_path(graph, ["data", "b", "a", "c"])
    assert_ends_alike(graph, prototxt(pool("b"), conv("a", "b"), conv("c", "a")))


def test_a_merge_loses_and_gains_branches():
    graph = loaded("residual.prototxt")
    before = rfgraph.analyze(graph)["block1"]
    (skip,) = (source for source in graph.predecessors("block1") if source != "block1_b")
    graph.remove_edge(skip, "block1")
    after = rfgraph.analyze(graph)["block1"]
    assert before.path_min != after.path_min == before.path_max
    graph.add_edge("block1_a", "block1")
    report = rfgraph.analyze(graph)
    assert report["block1"].path_min == report["block1_a"].rf


@pytest.mark.parametrize("name", ["alexnet.onnx", "alexnet.prototxt"])
def test_a_bypassed_convolution_changes_the_channels_harmlessly(name):
    graph = loaded(name)
    bypass(graph, "conv3")
    report = rfgraph.analyze(graph)
    assert report["pool5"].rf == (163, 163) and "conv3" not in report


def test_a_window_that_would_no_longer_fit_may_be_edited_too(prototxt):
    graph = rfgraph.load(prototxt(conv("a"), pool("b", "a", "kernel_size: 32"))).copy()
    graph.nodes["a"]["stride"] = 4
    with pytest.raises(RFGraphError, match="layer 'b'"):
        rfgraph.analyze(graph)
    graph.nodes["b"]["kernel"] = 8
    assert rfgraph.analyze(graph)["b"].rf == (31, 31)


def test_a_removed_layer_need_not_fit(prototxt):
    graph = rfgraph.load(prototxt(conv("a"), pool("b", "a", "kernel_size: 32"), conv("c", "b"))).copy()
    graph.nodes["a"]["stride"] = 4
    bypass(graph, "b")
    assert_ends_alike(graph, prototxt(conv("a", fields="kernel_size: 3 pad: 1 stride: 4"), conv("c", "a")))


def test_views_labels_and_an_inputs_shape():
    graph = rfgraph.load(FIXTURES / "alexnet.onnx")
    (source,) = (node for node, kind in graph.nodes(data="kind") if kind == "Input")
    view = graph.subgraph({"conv2", *nx.ancestors(graph, "conv2")})
    assert rfgraph.analyze(view).outputs == ["conv2"]
    renamed = nx.relabel_nodes(view, {source: "image", "conv1": "conv2", "conv2": "conv1"})
    renamed.nodes["image"]["shape"] = (1, 3, 99, 99)
    renamed.nodes["conv2"]["kernel"] = 7
    report = rfgraph.analyze(renamed)
    assert (report.input().name, report["conv2"].shape[2:], report["conv1"].rf) == ("image", (24, 24), (47, 47))
    assert rfgraph.analyze(renamed, {"image": (1, 3, 59, 59)})["conv2"].shape[2:] == (14, 14)
    assert rfgraph.analyze(renamed, source="conv2")["conv1"].rf == (11, 11)
    assert report.tiling().seamless is True


def test_another_kind_replaces_a_layer(prototxt):
    graph = rfgraph.load(prototxt(conv("a"), layer("b", "Mystery", "a"), conv("c", "b"))).copy()
    graph.nodes["b"].update(kind="Pool", kernel=5)
    report = rfgraph.analyze(graph)
    assert (report["c"].rf, report["c"].status, report.warnings) == ((9, 9), "exact", [])


def test_a_copied_node_is_one_more_layer():
    graph = loaded("alexnet.prototxt")
    insert(graph, "conv3", "again", **graph.nodes["conv3"])
    assert rfgraph.analyze(graph)["pool5"].rf == (227, 227)


def test_an_inserted_window_takes_the_layout_around_it():
    net = Net([1, 20, 20, 3])
    net.op("NhwcMaxPool", net.x, kernel_shape=[3, 3], domain="com.microsoft", name="a")
    graph = rfgraph.load(net.model()).copy()
    insert(graph, "a", "b", kind="Conv", kernel=5)
    assert rfgraph.analyze(graph)["b"].shape == (1, 14, 14, 3)


def branching():
    net = Net([1, 2, 16, 16])
    first = net.conv(net.x, 3, 1, 1, channels=(2, 2), name="a")
    left, right = net.op("Split", first, axis=1, num_outputs=2, outputs=2, name="split")
    net.op("Relu", net.op("MatMul", left, right, name="product"), name="relu")
    return rfgraph.load(net.model()).copy()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda g: g.clear_edges(), "node 'a': it reads nothing"),
        (lambda g: g.remove_node("a"), "node 'split': it reads nothing"),
        (lambda g: g.add_edge("a", "relu"), "node 'relu'.*cannot also read 'a'"),
        (lambda g: g.remove_edge("split", "product"), "node 'product'.*needs an edge"),
        (lambda g: (g.remove_edge("a", "split"), g.add_edge("x", "split")), "node 'split_1'.*these edges"),
        (lambda g: g.nodes["relu"].update(kernel=3), "node 'relu'.*no window"),
        (lambda g: g.nodes["relu"].update(op="Softmax"), "node 'relu'.*'op'"),
        (lambda g: g.nodes["a"].update(shape=(1, 2, 8, 8)), "node 'a'.*'shape' follows"),
        (lambda g: g.nodes["a"].update(kernel_size=5), "node 'a'.*did you mean kernel"),
        (lambda g: g.nodes["a"].update(pads=(1, 1, 1, 1)), "node 'a'.*pair"),
        (lambda g: g.nodes["a"].pop("stride"), "node 'a'.*deleted"),
        (lambda g: g.nodes["x"].update(shape=(1, 2, 16)), "node 'x'"),
        (lambda g: insert(g, "relu", "twin", **g.nodes["product"]), "node 'twin'.*copy"),
    ],
)
def test_an_edit_that_cannot_be_followed_is_refused_by_name(edit, words):
    graph = branching()
    edit(graph)
    with pytest.raises(RFGraphError, match=words):
        rfgraph.analyze(graph)


def test_two_new_operands_that_could_stand_either_way_round_are_refused():
    graph = branching()
    graph.remove_nodes_from(["split", "split_1"])
    graph.add_nodes_from(["one", "other"], kind="Pool", kernel=1)
    graph.add_edges_from([("a", "one"), ("a", "other"), ("one", "product"), ("other", "product")])
    with pytest.raises(RFGraphError, match=r"node 'product'.*not clear"):
        rfgraph.analyze(graph)


def test_a_stride_that_breaks_a_merge_is_refused():
    graph = loaded("residual.onnx")
    graph.nodes["block1_a"]["stride"] = 2
    with pytest.raises(RFGraphError, match="node 'block1' does not fit"):
        rfgraph.analyze(graph)


def test_an_unpool_follows_its_pool_and_takes_no_window_of_its_own():
    net = Net([1, 1, 24, 24])
    pooled, indices = net.pool(net.x, 2, 2, outputs=2, name="pool")
    net.op("MaxUnpool", pooled, indices, net.op("Shape", net.x), kernel_shape=[2, 2], strides=[2, 2], name="un")
    graph = rfgraph.load(net.model()).copy()
    graph.nodes["pool"].update(kernel=3, stride=3)
    assert rfgraph.analyze(graph)["un"].rf == (3, 3)
    graph.nodes["un"]["kernel"] = 4
    with pytest.raises(RFGraphError, match=r"node 'un'.*'kernel'"):
        rfgraph.analyze(graph)


def test_a_report_is_not_moved_by_later_edits():
    graph = loaded("alexnet.prototxt")
    report = rfgraph.analyze(graph)
    graph.clear()
    assert report.tiling().multiple == [32, 32] and len(report.graph) > len(report)


def test_a_name_is_shown_in_place_of_the_label():
    graph = example()
    graph.nodes["a"]["name"] = "stem"
    report = rfgraph.analyze(graph)
    assert report["stem"].rf == (7, 7) and "stem" in str(report)


def test_a_graph_cannot_be_run():
    with pytest.raises(RFGraphError, match="needs the model itself"):
        rfgraph.verify(example())
