"""Layers of exported files go by their modules' paths. The names here are as PyTorch's two exporters write them."""

import pytest
from models import Net

import rfgraph


def build(nodes):
    """Each node is (op, name, scopes, the name of its weight), and reads the one before it."""
    net, x = Net([1, 1, 32, 32]), "x"
    for place, (op, *_) in enumerate(nodes):
        name = f"n{place}"
        x = net.conv(x, 3, name=name) if op == "Conv" else net.op(op, *[x] * (1 + (op == "Add")), name=name)
    model = net.model()
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node, (_, name, scopes, weight) in zip(model.graph.node, nodes, strict=True):
        node.name = name
        if scopes:
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", *scopes.split()]))
        if weight:
            weights[node.input[1]].name = node.input[1] = weight
    return rfgraph.analyze(model)


DEFAULT = [
    ("Conv", "node_Conv_292", "stage stage.0 stage.0.bn1 _native_batch_norm_legit_no_training", "stage.0.conv1.weight"),
    ("Relu", "node_relu", "stage stage.0 stage.0.relu relu", ""),
    ("Conv", "node_conv2d", "stage stage.0 stage.0.conv2 conv2d", "stage.0.conv2.weight"),
    ("Add", "node_add", "stage stage.0 add", ""),
    ("Relu", "node_relu_1", "stage stage.0 stage.0.relu relu_1", ""),
    ("Conv", "node_conv2d_1", "heads.cls conv2d_1", "heads.cls.weight"),
]
OLDER = [
    ("Conv", "/stage/stage.0/conv1/Conv", "", "onnx::Conv_193"),
    ("Relu", "/stage/stage.0/relu/Relu", "", ""),
    ("Conv", "/stage/stage.0/conv2/Conv", "", "stage.0.conv2.weight"),
    ("Add", "/stage/stage.0/Add", "", ""),
    ("Relu", "/stage/stage.0/relu_1/Relu", "", ""),
    ("Conv", "/cls/Conv", "", "heads.cls.weight"),
]


@pytest.mark.parametrize("nodes", [DEFAULT, OLDER], ids=["default", "older"])
def test_a_modules_path_finds_its_output(nodes):
    report = build(nodes)
    places = {
        "stage.0.conv1": 0, "stage.0.relu": 1, "stage.0.conv2": 2, "stage.0.relu#2": 4, "stage.0/": 4, "stage": 4,
        "heads.cls": 5, "heads": 5,
    }  # fmt: skip
    assert {path: report[path].name for path in places} == {path: nodes[at][1] for path, at in places.items()}
    assert [row.name for row in report] == [node[1] for node in nodes]
    assert rfgraph.analyze(report.graph, source="stage")["heads.cls"].rf == (3, 3)
    with pytest.raises(rfgraph.RFGraphError, match=r"did you mean stage"):
        report["stage.0.conv3"]


def test_what_tables_show():
    assert list(build(DEFAULT).names.short.values())[1:] == [
        "stage.0.conv1", "stage.0.relu", "stage.0.conv2", "stage.0/Add", "stage.0.relu#2", "heads.cls",
    ]  # fmt: skip
    report = build(OLDER)
    assert [report.names.short[OLDER[at][1]] for at in (0, 3)] == ["stage.0/conv1", "stage.0"]
    assert report["stage.0"].op == "Add"


def test_weights_alone_name_a_layer_but_no_module():
    report = build([("Conv", "Conv_0", "", "block.conv.weight"), ("Conv", "Conv_1", "", "onnx::Conv_7")])
    assert report["block.conv"].name == "Conv_0" and "block" not in report


def test_a_module_whose_own_name_ends_in_a_number_is_found_by_it():
    report = build([("Conv", "/b/conv/Conv", "", ""), ("Conv", "/b/conv_1/Conv", "", "")])
    assert report["b.conv_1"].name == "/b/conv_1/Conv"


def test_fused_names_are_shortened_and_no_name_is_a_bare_number():
    names = ["m/a/Relu;m/a/Squeeze", "m/a/Relu;m/a/BiasAdd;m/a/Conv2D", "1;m/b/Conv2D", "/0/Conv"]
    report = build([("Relu" if at == 0 else "Conv", name, "", "") for at, name in enumerate(names)])
    shown = [report.names.short[name] for name in names]
    assert shown == ["m/a/Relu/Relu", "m/a/Relu", "1/Conv", "0/Conv"]
    assert [report[name].name for name in shown] == names
    assert (report["0"].name, report["m/a/R..a/Conv2D"].name) == (names[3], names[1])
