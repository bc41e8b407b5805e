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
