"""The default report: how it folds, and what its last paragraph says."""

import json
import pickle
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import FIXTURES
from models import Net

import rfgraph


def residual(stages=(3, 8, 36, 3), style="/layer{0}/layer{0}.{1}/{2}"):
    """Each stage halves the map. With no style, the names are those of an exporter that only counts."""
    net = Net([1, 1, 256, 256])
    x = "x"
    for stage, blocks in enumerate(stages, 1):
        for block in range(blocks):
            name = {
                part: style and style.format(stage, block, part) for part in ("down/Conv", "a/Conv", "b/Conv", "Add")
            }
            x = x if block else net.conv(x, 3, 2, 1, name=name["down/Conv"])
            y = net.conv(net.conv(x, 3, 1, 1, name=name["a/Conv"]), 3, 1, 1, name=name["b/Conv"])
            x = net.op("Add", x, y, name=name["Add"])
    net.op("GlobalAveragePool", x, name="pool")
    return net.model()


def chain(name, count=600):
    net = Net([1, 1, 64, 64])
    x = "x"
    for at in range(count):
        x = net.conv(x, 3, 1, 1, name=name(at))
    return net.model()


def many_outputs():
    net = Net([1, 1, "height", "width"])
    ends = ["x"]
    for _ in range(80):
        ends.append(net.conv(ends[-1], 3, 1, 1))
    return net.model(*ends[1:])


def many_inputs():
    net = Net([1, 1, 32, 32])
    inputs = ["x", *(net.input(f"view{at}", [1, 1, 32, 32]) for at in range(20))]
    x = net.op("Sum", *(net.conv(each, 3 + 2 * at, 1, 1 + at) for at, each in enumerate(inputs)))
    for _ in range(30):
        x = net.conv(x, 3, 1, 1)
    return net.model()


def many_of_both():
    net = Net([1, 1, "height", "width"])
    inputs = ["x", *(net.input(f"view{at}", [1, 1, "height", "width"]) for at in range(4))]
    x = net.op("Sum", *(net.conv(each, 3 + 2 * at, 1, 1 + at) for at, each in enumerate(inputs)))
    ends = []
    for _ in range(12):
        x = net.conv(x, 3, 1, 1)
        ends.append(net.op("GlobalAveragePool", x))
    return net.model(*ends)


def speech(blocks=2):
    """Tokens, a choice of frames that depends on the data, and a decoder."""
    net = Net([1, 16, "tokens"])
    x = "x"
    for _ in range(blocks):
        x = net.conv(x, 3, 1, 1, channels=(16, 16))
    kept = net.op("Reshape", net.op("NonZero", net.op("ReduceMax", x, [0, 1], keepdims=0), name="durations"), [-1])
    x = net.op("Tanh", net.op("Gather", x, kept, axis=2), name="latent")
    x = net.deconv(net.conv(x, 7, 1, 3, channels=(16, 12), name="pre"), 4, 4, channels=(12, 12))
    for _ in range(blocks):
        x = net.conv(x, 9, 1, 4, channels=(12, 12))
    net.op("Tanh", x, name="audio")
    return net.model()


LARGE = {
    "modules": residual,
    "underscores": lambda: residual(style="res{0}b{1}_{2}"),
    "counted names": lambda: residual(style=None),
    "one stage": lambda: chain(lambda at: f"Conv_{at}"),
    "long names": lambda: chain(lambda at: f"{'a_long_way_down/' * 4}unit{at}/{'the_same_ending/' * 3}Conv", 200),
    "many outputs": many_outputs,
    "many inputs": many_inputs,
    "many of both": many_of_both,
    "two stages": lambda: speech(60),
}


def saved(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def table_rows(text):
    """By name, the cells of the first table."""
    return {line.split()[0]: line.split()[1:] for line in text.split("\n\n")[1].splitlines()[1:]}


def answer(model, **options):
    return rfgraph.analyze(model, **options).render().rstrip().split("\n\n")[-1].splitlines()


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("name", LARGE)
def test_a_large_model_fits_the_screen(cli, monkeypatch, tmp_path, name, columns):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", str(columns))
    path = saved(LARGE[name](), tmp_path).name
    result = cli(path)
    warnings = sum(-(-len(line) // columns) for line in result.err.splitlines())
    assert 15 < len(result.out.splitlines()) + warnings <= 50
    assert "--depth all" in " ".join(result.out.split())
    assert len(cli(path, "--depth", "all").out.splitlines()) > 100
    if name != "long names":  # a name is never broken
        assert max(map(len, result.out.splitlines())) <= columns


def test_a_small_network_keeps_every_row():
    text = rfgraph.analyze(chain("conv{}".format, 40), size=128).render()
    assert list(table_rows(text)) == [f"conv{at}" for at in range(40)]
    assert "Folded" not in text


@pytest.mark.parametrize("name", ["modules", "underscores", "counted names", "one stage"])
def test_folded_rows_cover_the_table_and_can_be_asked_about(name):
    report = rfgraph.analyze(LARGE[name]())
    rows = table_rows(report.render())
    counts = [int(cells[0][1:]) if cells[0].startswith("(") else 1 for cells in rows.values()]
    assert sum(counts) == len(table_rows(report.render(depth="all")))
    assert [cells[-1] for cells in rows.values()] == [str((report[each].rf or ["global"])[0]) for each in rows]


def test_depth_follows_the_modules(cli, tmp_path):
    path = saved(residual((2, 3)), tmp_path)
    top = table_rows(cli(path, "--depth", 1).out)
    # 3 + 4 convolutions x 4; then + 4 and 6 convolutions x 8.
    assert {name: cells[-1] for name, cells in top.items()} == {"layer1": "19", "layer2": "71", "pool": "global"}
    blocks = ["layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer2.2", "pool"]
    assert list(table_rows(cli(path, "--depth", 2).out)) == blocks
    assert cli(path, "--depth", 0).fails_with("--depth", "from 1")


def test_names_without_structure_fold_by_stage():
    rows = table_rows(rfgraph.analyze(residual(style=None)).render(depth=1))
    assert [cells[-2] for cells in rows.values()] == ["2", "4", "8", "16", "-"]


def test_one_part_unfolds(cli, tmp_path):
    path = saved(residual(), tmp_path)
    rows = table_rows(cli(path, "--depth", 1, "--unfold", "layer4").out)
    assert list(rows)[:5] == ["layer1", "layer2", "layer3", "layer4.0/down", "layer4.0/a"]
    assert "layer3.20/a" in table_rows(cli(path, "--unfold", "layer3.2?/*").out)
    assert cli(path, "--unfold", "layer9").fails_with("layer9")


@pytest.mark.parametrize("name", ["modules", "counted names"])
def test_the_hint_does_what_it_says(cli, tmp_path, name):
    path = saved(LARGE[name](), tmp_path)
    folded = cli(path).out
    part, depth = re.search(r"--unfold (\S+), --depth (\d+)", folded).groups()
    hidden = int(table_rows(folded)[part][0][1:])
    assert len(table_rows(cli(path, "--unfold", part).out)) == len(table_rows(folded)) + hidden - 1
    assert len(table_rows(cli(path, "--depth", depth).out)) > len(table_rows(folded))


def test_data_formats_stay_whole():
    report = rfgraph.analyze(residual())
    assert len(json.loads(report.render("json", depth=1))["layers"]) == 155
    assert report.render("csv", depth=1).count("\n") == 156
    assert report.render("markdown").count("\n|") == 157


def detector(ending="joined"):
    """Heads of 3 + 2 x 2 = 7, of 7 + 2 x 4 = 15, and of 15 + 2 x 8 = 31."""
    net = Net([1, 1, 64, 64])
    x, boxes, scores = "x", [], []
    for level in range(3):
        x = net.conv(x, 3, 2, 1, name=f"level{level}")
        for name, maps in (("box", boxes), ("score", scores)):
            maps.append(net.conv(x, 3, 1, 1, name=f"{name}{level}"))
    if ending == "apart":
        return net.model(*scores)
    for name, maps in (("boxes", boxes), ("scores", scores)):
        net.op("Concat", *(net.op("Reshape", each, [1, 1, -1]) for each in maps), axis=2, name=name)
    if ending == "joined":
        return net.model("boxes", "scores")
    chosen = net.op("NonZero", net.op("Greater", net.op("Reshape", "scores", [-1]), 0.5))
    picked = net.op("Gather", "boxes", net.op("Reshape", chosen, [-1]), axis=2, name="picked")
    if ending == "second stage":
        net.op("MatMul", picked, net.weight(16, 16))
    return net.model()


@pytest.mark.parametrize("ending", ["joined", "chosen", "apart"])
def test_heads(ending):
    report = rfgraph.analyze(detector(ending))
    assert [(head.rf, head.stride) for head in report.heads] == [
        ((n, n), (s, s)) for n, s in ((7, 2), (15, 4), (31, 8))
    ]
    assert [head["rf"] for head in json.loads(report.render("json"))["heads"]] == [[7, 7], [15, 15], [31, 31]]
    assert rfgraph.check(report, min_rf=7, max_rf=31)
    for limit, place in (({"min_rf": 8}, "score0"), ({"max_rf": 30}, "score2")):
        (failure,) = rfgraph.check(report, **limit).failures
        assert place in failure


def test_a_line_for_each_head():
    assert answer(detector()) == [
        "boxes and scores: made of 3 heads",
        "  head 1: receptive field 7x7, effective 7x7, stride 2, at score0",
        "  head 2: receptive field 15x15, effective 13x13, stride 4, at score1",
        "  head 3: receptive field 31x31, effective 25x25, stride 8, at score2",
    ]


def test_inputs_with_the_same_answer_share_a_line():
    net = Net([1, 1, 32, 32])
    net.conv(net.op("Add", "x", net.input("mask", [1, 1, 32, 32])), 3, name="y")
    assert answer(net.model()) == ["y from x and mask: receptive field 3x3, effective 3x3, stride 1"]


def test_a_second_stage_is_not_vouched_for_by_the_heads():
    report = rfgraph.analyze(detector("second stage"))
    assert report.heads == []
    assert "dynamic" in rfgraph.check(report, max_rf=1000).failures[0]


@pytest.mark.parametrize("name", ["unet.onnx", "inception.onnx", "alexnet.onnx"])
def test_branches_are_no_heads(name):
    assert rfgraph.analyze(FIXTURES / name).heads == []


def test_a_report_that_has_answered_can_be_pickled():
    report = rfgraph.analyze(detector())
    text = report.render()
    assert pickle.loads(pickle.dumps(report)).render() == text


def transformer():
    net = Net([1, 1, 48, 32])
    patches = net.conv(net.conv("x", 8, 8, channels=(1, 4)), 3, 1, 1, channels=(4, 4), name="embed")
    keys = net.op("Reshape", net.conv(patches, 3, 1, 1, channels=(4, 4), name="stem"), [1, 4, 24])
    tokens = net.op("Transpose", keys, perm=[0, 2, 1])
    scores = net.op("Softmax", net.op("MatMul", tokens, keys, name="attention"))
    net.op("ReduceMean", net.op("Add", tokens, net.op("MatMul", scores, tokens)), [1], name="class")
    return net.model()


def test_a_transformer_is_global_from_its_attention():
    report = rfgraph.analyze(transformer())
    assert answer(transformer()) == [
        "class: global from attention; last local receptive field 40x40, effective 34x34, stride 8, at stem"
    ]
    assert table_rows(report.render())["attention"] == ["MatMul", "6x4", "-", "global"]
    assert "input_range" not in [each.kind for each in report.findings]


def test_a_global_path_comes_first_in_the_answer():
    net = Net([1, 2, 32, 32])
    net.op("InstanceNormalization", net.conv("x", 3, channels=(2, 2)), [1.0, 1.0], [0.0, 0.0], name="norm")
    assert answer(net.model()) == ["norm: global via norm; local receptive field 3x3, effective 3x3, stride 1"]


@pytest.mark.parametrize("pad", [0, 4, 9])
def test_the_centre_of_a_frame_is_where_the_model_reads(pad):
    net = Net([1, 1, 200])
    net.conv(net.conv("x", 10, 5, pad), 3, 2, name="frames")
    session = onnxruntime.InferenceSession(net.model().SerializeToString())
    impulses = np.eye(200, dtype=np.float32)[:, None, None]
    read = np.flatnonzero([session.run(None, {"x": each})[0][0, 0, 7] for each in impulses])
    hop, sign, offset = re.search(r"frame i is centred at (\d+) i ([+-]) ([\d.]+)$", answer(net.model())[0]).groups()
    assert int(hop) * 7 + float(sign + offset) == (read[0] + read[-1]) / 2


def test_the_report_goes_on_behind_a_dynamic_stage(cli, tmp_path):
    path = saved(speech(), tmp_path)
    first, lead, last = cli(path).out.splitlines()[-3:]
    assert first.startswith("audio: dynamic from durations")
    assert lead.endswith("(--from latent):")
    # Two 9-tap windows read 17 samples, which lie in 5 frames; the 7-tap one adds 6.
    assert last == "  audio: receptive field 11, effective 8, stride 1/4, overlap 5 or more"
    assert rfgraph.analyze(path, source="latent").tiling().overlap == [[5, 5]]
    (stage,) = rfgraph.analyze(path).to_dict()["later_stages"]
    assert (stage["source"], stage["outputs"][0]["rf"]) == ("latent", [11])
    assert "dynamic" in rfgraph.check(path, min_rf=1).failures[0]


def test_from_a_convolution_or_from_its_input(cli):
    vgg = FIXTURES / "vgg16.prototxt"
    after = cli(vgg, "--from", "conv5_1", "--to", "conv5_3").out
    assert "from the output of conv5_1; --from before:conv5_1 starts at its input" in after
    assert "receptive field 5x5" in after
    assert "receptive field 7x7" in cli(vgg, "--from", "before:conv5_1", "--to", "conv5_3").out
    assert cli(vgg, "--from", "before:data").fails_with("is an input")
    assert cli(FIXTURES / "residual.onnx", "--from", "before:block2").fails_with("2 tensors", "block2_b")


def test_from_the_input_of_a_module():
    assert rfgraph.analyze(residual((2, 1)), source="before:layer2")["layer2"].rf == (11, 11)


@pytest.mark.parametrize("words", [["box0", "--to", "box1", "--to", "box2"], ["box0,box1,box2"], ["box?"]])
def test_to_several_layers(cli, tmp_path, words):
    data = json.loads(cli(saved(detector(), tmp_path), "--to", *words, "--format", "json").out)
    assert data["outputs"] == ["box0", "box1", "box2"]
    assert "score0" not in [row["name"] for row in data["layers"]]


def test_a_pattern_that_matches_nothing(cli):
    assert cli(FIXTURES / "unet.onnx", "--to", "head*").fails_with("head*", "pattern")


@pytest.mark.parametrize(
    ("declared", "stated", "shape"),
    [
        (["batch", 3, "height", "width"], "[320, 416]", (1, 3, 320, 416)),
        (["batch", 3, "height", "width"], "640", (1, 3, 640, 640)),
        ([1, 3, 96, 96], "[320, 320]", (1, 3, 96, 96)),
        (["batch", 3, "height", "width"], "[0, large]", (1, 3, 224, 224)),
    ],
)
def test_the_size_in_the_metadata(declared, stated, shape):
    net = Net(declared)
    net.conv("x", 3, channels=(3, 1))
    model = net.model()
    model.metadata_props.add(key="imgsz", value=stated)
    report = rfgraph.analyze(model)
    assert report.input().shape == pickle.loads(pickle.dumps(report)).input().shape == shape
    assert rfgraph.analyze(model, size=128).input().size == (128, 128)


def test_a_latent_gets_the_channels_that_a_split_wants():
    net = Net([1, 20, "frames"])
    latent = net.op("Compress", "x", net.op("Greater", net.op("ReduceMax", "x", [0, 1], keepdims=0), 0.0), axis=2)
    _, half = net.op("Split", latent, [10, 10], axis=1, outputs=2)
    net.conv(half, 5, channels=(10, 1))
    assert rfgraph.analyze(net.model(), source=latent).input().shape[:-1] == (1, 20)


def kinds(model, **options):
    return [each.kind for each in rfgraph.analyze(model, **options).findings]


def deep_classifier(shape, ending="GlobalAveragePool", domain=None):
    net = Net(shape)
    x = "x"
    for _ in range(4):
        x = net.conv(x, 9, 2, 4)
    net.op(ending, x, domain=domain)
    return net.model()


def test_an_input_range_needs_the_whole_network_and_a_start_worth_knowing():
    assert "input_range" in kinds(deep_classifier([1, 1, 64, 64]))
    assert "input_range" not in kinds(deep_classifier([1, 1, 64, 64], "Mystery", "custom"))
    assert kinds(residual((30,)), size=64) == ["exceeds_input", "global"]  # the shortcuts would start it at 4


def test_nothing_is_said_of_a_size_that_was_guessed():
    net = Net([1, 1, "height", "width"])
    net.conv(net.conv("x", 201, 5), 51, 1, 25)
    assert kinds(net.model()) == []
    assert {"exceeds_input", "unread_input"} <= set(kinds(net.model(), size=224))


@pytest.mark.parametrize(("pads", "expected"), [([4, 0], []), ([0, 4], ["off_centre"]), ([3, 1], ["off_centre"])])
def test_a_causal_merge_is_not_off_centre(pads, expected):
    net = Net([1, 1, 100])
    net.op("Add", "x", net.conv("x", 5, pad=pads))
    assert kinds(net.model()) == expected


def test_a_padded_model_that_shrinks_is_not_called_unpadded():
    text = str(rfgraph.analyze(rfgraph.from_layers([[4, 2, 1], [4, 1, 1], [4, 1, 1]], 64)).tiling())
    assert "4 input positions short" in text
    assert "unpadded" not in text


@pytest.mark.parametrize("words", [["tile"], ["explain"], ["check", "--seamless", "--max-rf", 99]])
def test_other_commands_use_the_names_and_the_width_of_the_table(cli, monkeypatch, tmp_path, words):
    net = Net([1, 2, 32, 32])
    module = "/encoder/encoder.stages/encoder.stages.0/depthwise_separable"
    x = net.conv("x", 3, 1, 1, channels=(2, 2), name=f"{module}/conv/Conv")
    x = net.op("InstanceNormalization", x, [1.0, 1.0], [0.0, 0.0], name=f"{module}/norm/InstanceNormalization")
    net.op("Relu", x, name="y")
    monkeypatch.setenv("COLUMNS", "60")
    text = cli(words[0], saved(net.model(), tmp_path), *words[1:]).out
    assert "encoder.stages.0/depthwise_separable/norm" in text
    assert "/encoder/" not in text
    assert max(map(len, text.splitlines())) <= 60
