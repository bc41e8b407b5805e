"""The ways in which Caffe's forks, and the scripts around them, write a net."""

import pytest
from conftest import conv, layer, pool

import rfgraph

CLIP = "kernel_size: 3 kernel_depth: 3"


def data(params="", kind="Data", tops="data label"):
    return layer("feed", kind, "", params, tops)


def test_a_data_layer_gets_the_rank_that_its_first_window_needs(prototxt):
    net = prototxt(data("data_param { crop_size: 32 }"), conv("c", fields=CLIP, kind="Convolution3D"), shape=None)
    report = rfgraph.analyze(net)
    assert (report["c"].rf, report.input().shape[3:], report.input().assumed) == ((3, 3, 3), (32, 32), True)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"size": (8, 20, 30)}, (1, 3, 8, 20, 30)),
        ({"size": 20}, (1, 3, 20, 20)),
        ({"input_shape": (2, 1, 8, 20, 30)}, (2, 1, 8, 20, 30)),
        ({"input_shape": (2, 1, 50)}, (2, 1, 50)),
    ],
)
def test_the_user_may_give_a_data_layer_any_rank(prototxt, options, shape):
    report = rfgraph.analyze(prototxt(data("transform_param { crop_size: 32 }"), conv("c"), shape=None), **options)
    assert (report.input().shape, report["c"].rf) == (shape, (3,) * (len(shape) - 2))


def test_a_declared_input_keeps_its_rank(prototxt):
    with pytest.raises(rfgraph.RFGraphError, match="4 dimensions"):
        rfgraph.analyze(prototxt(conv("c")), (1, 3, 8, 8, 8))


@pytest.mark.parametrize(
    ("fields", "shape"),
    [
        ("new_length: 5 num_segments: 3 modality: FLOW", (1, 30, 32, 32)),
        ("new_length: 1 num_segments: 16 modality: RGB", (1, 48, 32, 32)),
        ("new_length: 8", (1, 3, 8, 32, 32)),
    ],
)
def test_video_data(prototxt, fields, shape):
    feed = data(f"video_data_param {{ {fields} }} transform_param {{ crop_size: 32 }}", "VideoData")
    assert rfgraph.analyze(prototxt(feed, conv("c"), shape=None)).input().shape == shape


@pytest.mark.parametrize("source", [data(kind="HDF5Data"), data(), 'input: "data"', ""])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_residual_shows_how_many_channels_the_data_has(prototxt, source, channels):
    branch = layer("c", "Convolution", params=f"convolution_param {{ num_output: {channels} kernel_size: 3 pad: 1 }}")
    report = rfgraph.analyze(prototxt(source, branch, layer("y", "Eltwise", "data c"), shape=None), size=(41, 41))
    assert (report.input().shape, report["y"].rf) == ((1, channels, 41, 41), (3, 3))


def test_the_first_of_several_training_sizes_is_assumed(prototxt):
    sizes = "transform_param { resize_param { height: 64 width: 48 } resize_param { height: 32 width: 32 } }"
    source = rfgraph.analyze(prototxt(data(sizes), conv("c"), shape=None)).input()
    assert (source.shape, source.assumed) == ((1, 3, 64, 48), True)


def test_a_later_top_that_a_convolution_reads_is_an_input(prototxt):
    report = rfgraph.analyze(prototxt(data(tops="left right label"), conv("a", "left"), conv("b", "right"), shape=None))
    assert [each.name for each in report.inputs] == ["left", "right"]


@pytest.mark.parametrize("written", ["${N}", "$N", "{{ N }}", "%(N)d", "@N@", "{N}", "<N>", "N"])
def test_a_template_is_named_as_one(prototxt, written):
    with pytest.raises(rfgraph.RFGraphError, match=r"\bN\b") as error:
        rfgraph.analyze(prototxt(conv("c", fields=f"kernel_size: {written}")))
    assert "is a template" in str(error.value)


def test_a_syntax_error_near_a_placeholder_in_a_string_is_no_template(prototxt):
    with pytest.raises(rfgraph.RFGraphError, match="syntax error"):
        rfgraph.analyze(prototxt(conv("c", fields='source: "${ROOT}" kernel_size 3')))


def test_empty_lists_and_signs_that_stand_apart(prototxt):
    report = rfgraph.analyze(
        prototxt(
            layer("c", "Convolution", params="include: [] convolution_param { num_output: 4 kernel_size: 3 pad: [] }"),
            layer("y", "Reshape", "c", "reshape_param { shape { dim: [0, - # all the rest\n 1] } }"),
        )
    )
    assert report["y"].shape == (1, 4 * 30 * 30)


@pytest.mark.parametrize(
    ("solver", "phase", "names"),
    [
        ('test_state { stage: "deep" }', "test", ["c", "staged"]),
        ('test_state { stage: "deep" }', "train", ["c"]),
        ('train_state { stage: "deep" level: 2 }', "train", ["c", "staged", "levelled"]),
    ],
)
def test_a_solvers_state_chooses_layers(prototxt, solver, phase, names):
    net = (
        'input: "data" input_dim: [1, 3, 32, 32] state { stage: "own" level: 1 }',
        conv("c"),
        layer("staged", "ReLU", "c", 'include { stage: "deep" stage: "own" }'),
        layer("levelled", "ReLU", "c", "include { min_level: 2 }"),
    )
    report = rfgraph.analyze(prototxt(solver, "net_param {", *net, "}", shape=None), phase=phase)
    assert [row.name for row in report] == names


def test_a_layer_that_lacks_a_field_is_unknown_and_the_rest_stand(prototxt):
    report = rfgraph.analyze(prototxt(conv("c"), conv("odd", "c", "taps: 3"), pool("p", "c")))
    assert [row.status for row in report] == ["exact", "unknown", "exact"]
    assert "'odd'" in report.warnings[0]
    assert "kernel_size" in report.warnings[0]


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (layer("odd", "Crop", "c"), "2 bottoms"),
        (layer("odd", "Transpose", "c", "transpose_param { order: 1 }"), "'dim'"),
        (layer("odd", "Reshape", "c", "reshape_param { channels: 2 }"), "'shape'"),
        (layer("odd", "Gather", "c", "gather_param { indices: 0 }"), "rule"),
        (conv("odd", "c", kind="Convolution3D"), "'kernel_depth'"),
        (layer("odd", "Softmax", "c", tops="known odd_top"), "'odd_top'"),
    ],
)
def test_another_forks_layer_of_the_same_name_is_unknown(prototxt, odd, words):
    report = rfgraph.analyze(prototxt(conv("c"), odd))
    assert (report["c"].status, report.layers[-1].status) == ("exact", "unknown")
    assert words in report.warnings[0]


@pytest.mark.parametrize(
    ("kind", "outputs"), [("MatWrite", ["a", "b"]), ("HDF5Output", ["a", "b"]), ("Silence", ["b"])]
)
def test_what_a_layer_saves_is_an_output(prototxt, kind, outputs):
    net = prototxt(conv("a"), conv("b"), f'layer {{ name: "end" type: "{kind}" bottom: "a" }}')
    assert rfgraph.analyze(net).outputs == outputs


@pytest.mark.parametrize(
    ("fields", "phase", "is_global"),
    [
        ("scale_filler { value: 1 } shift_filler { value: 0 }", "test", True),  # caffe-segnet
        ("", "test", True),
        ("bn_mode: INFERENCE", "train", False),
        ("slope_filler { value: 1 }", "test", False),  # PSPNet
        ("slope_filler { value: 1 }", "train", True),
        ("frozen: true", "train", False),
    ],
)
def test_the_forks_of_bn(prototxt, fields, phase, is_global):
    report = rfgraph.analyze(prototxt(conv("c"), layer("bn", "BN", "c", f"bn_param {{ {fields} }}")), phase=phase)
    assert bool(report["bn"].global_via) == is_global


def test_a_crop_without_an_offset_names_the_doubt(prototxt):
    padded = conv("c", fields="kernel_size: 3 pad: 5")
    report = rfgraph.analyze(prototxt(padded, layer("y", "Crop", "c data")))
    assert report.region("y", (10, 10)).box == [[5, 7], [5, 7]]
    assert "crop_param { offset: [4, 4] }" in report.warnings[0]
    chosen = rfgraph.analyze(prototxt(padded, layer("y", "Crop", "c data", "crop_param { offset: [4, 4] }")))
    assert (chosen.region("y", (10, 10)).box, chosen.warnings) == ([[9, 11], [9, 11]], [])
    assert rfgraph.analyze(prototxt(conv("c"), layer("y", "Crop", "c data"))).warnings == []


@pytest.mark.parametrize(
    ("last", "shape"),
    [
        (conv("y", "ip", "kernel_size: 1"), (1, 4)),
        (layer("y", "Interp", "ip", "interp_param { height: 14 width: 12 }"), (1, 7, 14, 12)),
    ],
)
def test_layers_that_caffe_accepts_after_an_inner_product(prototxt, last, shape):
    dense = layer("ip", "InnerProduct", "c", "inner_product_param { num_output: 7 }")
    report = rfgraph.analyze(prototxt(conv("c"), dense, last))
    assert (report["y"].shape, report["y"].global_via) == (shape, "ip")


def test_the_second_top_of_a_softmax_loss_is_the_softmax(prototxt):
    loss = layer("loss", "SoftmaxWithLoss", "c label", tops="loss prob")
    assert rfgraph.analyze(prototxt(data(), conv("c"), loss, conv("y", "prob"), shape=None))["y"].rf == (5, 5)


def test_a_users_rule_reads_fields_from_any_block(prototxt):
    rules, seen = rfgraph.ops.Rules(), []

    @rules.rule("Blur")
    def blur(call):
        seen.append([call.attr(name, None) for name in ("sides", "sigma", "mode", "wide", "absent")])
        return rfgraph.ops.pool(call[0], rfgraph.ops.Kernel(call.attr("sides")))

    net = prototxt(layer("y", "Blur", params="blur_param { sides: [3, 5] sigma: .5f mode: BOX wide: false }"))
    assert rfgraph.analyze(rfgraph.load(net, rules=rules))["y"].rf == (3, 5)
    assert seen[0] == [[3, 5], 0.5, "BOX", False, None]
