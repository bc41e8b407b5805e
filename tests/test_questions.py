"""Regions, explanations, findings and checks."""

import json

import architectures
import onnx
import pytest
from conftest import FIXTURES, conv, layer, pool
from models import Net

import rfgraph

ALEXNET = FIXTURES / "alexnet.onnx"


def test_a_region_its_centre_and_its_padding():
    """conv5 has rf 163, stride 16 and start -64."""
    report = rfgraph.analyze(ALEXNET)
    region = report.region("conv5", (3, 5))
    assert (region.box, region.unclipped, region.centre) == ([[0, 146], [16, 178]], [[-16, 146], [16, 178]], [65, 97])
    assert report.region("conv5", (0, 1, 3, 5)).box == region.box
    assert report.region("conv5", (slice(4, 6), (5, 6))).box == [[0, 178], [16, 194]]
    assert report.region("conv5", (-1, -1)).box == report.region("conv5", (11, 11)).box


def test_region_on_the_command_line(cli):
    assert json.loads(cli("region", ALEXNET, "conv5", "4..5,-7", "--format", "json").out)["box"] == [
        [0, 178],
        [16, 178],
    ]
    assert json.loads(cli("region", ALEXNET, "conv1", "12,0", "--reverse", "--format", "json").out)["units"] == [
        [1, 3],
        [0, 0],
    ]
    assert "72 ms to 101 ms" in cli("region", FIXTURES / "causal.onnx", "output", "100", "--rate", "1000").out


def test_far_positions_keep_all_their_digits(cli):
    shown = cli(
        "region", "output", "2000000..2000001", "--size", "2100000", "--rate", "16000", "--layers", "output:3,1,0"
    ).out
    assert "2000001.5" in shown and "125 s to 125.000" in shown


@pytest.mark.parametrize("command", [[], ["tile"], ["explain"]])
def test_rate_adds_times(cli, command):
    assert ("28 ms" if command == ["tile"] else "29 ms") in cli(*command, FIXTURES / "causal.onnx", "--rate", "1k").out


def test_explain_follows_the_recurrence():
    (rows, _), residual = (
        rfgraph.analyze(ALEXNET).explain("conv2").axes,
        rfgraph.analyze(FIXTURES / "residual.onnx").explain(),
    )
    assert [(step.layer, step.kernel, step.stride, step.spacing, step.adds, step.field) for step in rows.widest] == [
        ("conv1", 11, 4, 1, 10, 11), ("pool1", 3, 2, 4, 8, 19), ("conv2", 5, 1, 8, 32, 51),
    ]  # fmt: skip
    assert residual.paths == 8
    assert [step.layer for step in residual.axes[0].narrowest] == ["stem", "block2_shortcut"]


def test_an_activation_with_two_branches_is_one_path():
    net = Net([1, 1, 16])
    x = net.conv("x", 3, pad=1)
    net.op("Add", "x", net.op("Mul", x, net.op("Sigmoid", x)))
    assert rfgraph.analyze(net.model()).explain().paths == 2


def findings(model, **options):
    return {finding.kind: finding for finding in rfgraph.analyze(model, **options).findings}


def test_findings_only_where_they_apply():
    assert findings(FIXTURES / "unet.onnx") == {}


def test_findings_on_an_input_too_small_for_the_network():
    found = findings(FIXTURES / "vgg16.onnx", size=32)
    assert found["exceeds_input"].layers == ["conv3_3"]
    assert found["no_added_context"].layers == [
        "conv3_3",
        *(f"conv{stage}_{at}" for stage in (4, 5) for at in (1, 2, 3)),
    ]
    assert found["input_range"].values == {"least": [165, 165], "most": [212, 212]}


def test_unread_rows():
    """pool5's last window stops short, and with it the last cells of every earlier map."""
    assert findings(ALEXNET)["unread_input"].values["2"]["runs"] == [[219, 223]]
    assert "unread_input" not in findings(ALEXNET, size=227)
    gaps = findings(rfgraph.from_layers([[1, 2, 0], [3, 1, 1]], [7]))["unread_input"]
    assert gaps.values["2"]["runs"] == [[1, 1], [3, 3], [5, 5]]


def test_off_centre_and_global_findings():
    net = Net([1, 1, 32])
    net.op(
        "GlobalMaxPool", net.op("Add", net.conv("x", 3, pad=[2, 0]), net.conv("x", 3, pad=1), name="sum"), name="top"
    )
    found = findings(net.model())
    assert (found["off_centre"].layers, found["off_centre"].values, found["global"].layers) == (
        ["sum"],
        {"offset": 1},
        ["top"],
    )


def test_a_saved_report_is_a_baseline(cli, tmp_path):
    cli(ALEXNET, "-o", tmp_path / "saved.json")
    assert cli("check", FIXTURES / "alexnet.prototxt", tmp_path / "saved.json") == (0, "OK\n", "")
    changed = cli("check", FIXTURES / "zf5.onnx", tmp_path / "saved.json")
    assert changed.status == 1
    assert "conv1: rf was 11, is 7" in changed.out


@pytest.mark.parametrize("name", ["graph", "ir_version", "irVersion"])
def test_a_baseline_opens_whatever_its_layers_are_called(cli, prototxt, tmp_path, name):
    model = prototxt(conv(name))
    cli(model, "-o", tmp_path / "saved.json")
    assert cli("check", model, tmp_path / "saved.json") == (0, "OK\n", "")


def test_a_model_saved_as_json_is_a_baseline(cli, tmp_path):
    onnx.save(onnx.load(ALEXNET), tmp_path / "model.json", format="json")
    assert cli("check", ALEXNET, tmp_path / "model.json") == (0, "OK\n", "")


def test_a_piped_model_is_checked_at_the_size_of_its_baseline(cli, monkeypatch, tmp_path):
    model = architectures.unet().save(tmp_path / "unet.onnx")
    cli(model, "--size", 96, "-o", tmp_path / "saved.json")
    with open(model) as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert cli("check", "-", tmp_path / "saved.json") == (0, "OK\n", "")


def test_a_report_with_only_the_fields_of_schema_1_opens(tmp_path):
    row = {
        "name": "a",
        "op": "Conv",
        "tensor": "a",
        "input": "in",
        "shape": [1, 1, 224, 224],
        "rf": [3, 3],
        "stride": [1.0, 1.0],
    }
    row |= {"start": [-1, -1], "path_max": [3, 3], "path_min": [3, 3], "global_via": None, "status": "exact"}
    saved = {
        "schema": 1,
        "inputs": [{"name": "in", "shape": [1, 1, 224, 224], "axes": [2, 3]}],
        "outputs": ["a"],
        "layers": [row],
        "warnings": [],
    }
    (tmp_path / "saved.json").write_text(json.dumps(saved), "utf-16")  # as PowerShell's > writes it
    assert rfgraph.check(rfgraph.from_layers([[3, 1, 1]]), tmp_path / "saved.json")
    assert [change.what for change in rfgraph.check(rfgraph.from_layers([[3, 1, 0]]), saved).changes][:1] == ["start"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 9}', "later rfgraph"),
        ('{"schema": 1}', "damaged"),
        ('{"schema": 1, ', "not valid JSON"),
        ("{}", "not an rfgraph report"),
    ],
)
def test_bad_baselines(cli, tmp_path, text, words):
    (tmp_path / "saved.json").write_text(text)
    assert cli("check", ALEXNET, tmp_path / "saved.json").fails_with("saved.json", words)


def test_other_names_and_another_order_are_no_change():
    model = onnx.load(FIXTURES / "inception.onnx")
    nodes = list(model.graph.node)[::-1]
    for number, node in enumerate(nodes):
        node.name = f"node_{number}"
        node.input[:] = [name if name.startswith("constant") else name[::-1] for name in node.input]
        node.output[0] = node.output[0][::-1]
    for info in (*model.graph.input, *model.graph.output):
        info.name = info.name[::-1]
    model.graph.CopyFrom(
        onnx.helper.make_graph(nodes, "renamed", model.graph.input, model.graph.output, model.graph.initializer)
    )
    assert rfgraph.check(model, FIXTURES / "inception.prototxt")


def test_a_change_of_attention_window_is_seen():
    def classifier(window):
        net = Net([1, 1, 24])
        blocks = net.op("Softmax", net.op("Reshape", net.conv("x", 1), [-1, window]), name="attention")
        net.op("ReduceMean", blocks)
        return net.model()

    assert "attention: rf was 3, is 4" in str(rfgraph.check(classifier(4), classifier(3)))


def test_a_change_inside_a_classifier_is_seen(prototxt):
    head = layer("fc", "InnerProduct", "p", "inner_product_param { num_output: 2 }")
    before = rfgraph.analyze(prototxt(conv("c"), pool("p", "c"), head))
    result = rfgraph.check(
        prototxt(conv("c", fields="kernel_size: 3 pad: 2 dilation: 2"), pool("p", "c"), head), before
    )
    assert "c: rf was 3, is 5" in str(result)


@pytest.mark.parametrize(
    ("model", "requirement", "status"),
    [
        ("alexnet", ["--min-rf", "195", "--max-rf", "195x200"], 0),
        ("alexnet", ["--min-rf", "196"], 1),
        ("alexnet", ["--max-rf", "194"], 1),
        ("alexnet", ["--causal"], 1),
        ("causal", ["--causal", "--seamless"], 0),
    ],
)
def test_requirements(cli, model, requirement, status):
    assert cli("check", FIXTURES / f"{model}.onnx", *requirement).status == status


def test_what_cannot_be_known_meets_no_requirement():
    net = architectures.causal_net()
    net.op("Mystery", "output", domain="custom")
    for requirement in ({"causal": True}, {"seamless": True}, {"max_rf": 999}, {"min_rf": 1}):
        assert not rfgraph.check(net.model(), **requirement)


def test_a_global_norm_exceeds_any_greatest_field():
    assert "sees further" in str(rfgraph.check(architectures.speech_encoder().model(), max_rf=400))
