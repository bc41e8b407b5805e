"""What a baseline sees, what it passes over, and how a change is worded."""

import json
import os

import architectures
import pytest
from conftest import FIXTURES, ROOT, conv, layer, pool
from models import Net

import rfgraph

FIXED, FREE = [1, 1, 32], [1, 1, "length"]


def model(build, shape=FIXED):
    """The layers under test, and then two more that inherit from them."""
    net = Net(shape)
    net.conv(net.conv(net.op("Relu", build(net), name="relu"), 3, pad=1, name="next"), 3, pad=1, name="y")
    return net.model()


def padded(mode, before=1, after=1, stride=1):
    return lambda net: net.conv(
        net.op("Pad", "x", [0, 0, before, 0, 0, after], mode=mode, name="pad"), 3, stride, name="a"
    )


def plain(*numbers, **options):
    return lambda net: net.conv("x", *numbers, name="a", **options)


def pooled(kernel, **options):
    return lambda net: net.op("MaxPool", "x", kernel_shape=[kernel], strides=[2], name="a", **options)


def wrapped_by_concat(net):
    last, first = net.op("Slice", "x", [-1], [1 << 30], [2]), net.op("Slice", "x", [0], [1], [2])
    return net.conv(net.op("Concat", last, "x", first, axis=2), 3, name="a")


def padded_channels_last(net):
    x = net.op("Pad", net.op("Transpose", "x", perm=[0, 2, 1]), [0, 2, 0, 0, 1, 0])
    return net.conv(net.op("Transpose", x, perm=[0, 2, 1]), 3, 2)


def saved(before):
    return json.loads(rfgraph.analyze(before).render("json"))


@pytest.mark.parametrize("shape", [FIXED, FREE])
@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (padded("constant"), padded("reflect"), "padding mode was constant, is reflect"),
        (padded("edge"), padded("wrap"), "padding mode was edge, is wrap"),
        (plain(3, pad=1), wrapped_by_concat, "padding mode was constant, is wrap"),
        (plain(3, pad=1), plain(3, pad=[1, 0]), "end padding was 1, is 0"),
        (padded("constant"), padded("constant", 1, 2), "end padding was 1, is 2"),
        (padded("constant"), padded("constant", 2, 0), "start padding was 1, is 2"),
        (pooled(3), pooled(3, ceil_mode=1), "rounding was down, is up"),
        (plain(3, pad=1), plain(5, pad=2), "kernel was 3, is 5"),
        (plain(1), plain(3, pad=1), "kernel was 1, is 3"),
        (
            plain(4, 2, op="ConvTranspose"),
            plain(4, 2, op="ConvTranspose", output_padding=[1]),
            "end padding was 0, is -1",
        ),
    ],
)
def test_one_changed_layer_is_one_line(before, after, words, shape):
    result = rfgraph.check(model(after, shape), saved(model(before, shape)))
    (line,) = str(result).splitlines()[1:]
    assert line.startswith("- a: ") and words in line


@pytest.mark.parametrize("shape", [FIXED, FREE])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (padded("constant"), plain(3, pad=1)),
        (padded("constant", 0, 1, 2), plain(3, 2, pad=[0, 1])),
        (padded_channels_last, plain(3, 2, pad=[2, 1])),
        (padded("wrap"), wrapped_by_concat),
        (plain(3, auto_pad="SAME_UPPER"), plain(3, pad=1)),
        (pooled(3, ceil_mode=1), pooled(3, pads=[0, 1])),
        (plain(3, pad=[2, 0]), lambda net: net.op("Slice", net.conv("x", 3, pad=2), [0], [-2], [2])),
        (plain(3, pad=1), lambda net: net.op("Add", net.conv("x", 3, pad=1), net.conv("x", 3, pad=1))),
    ],
)
def test_another_spelling_is_no_change(one, other, shape):
    assert rfgraph.check(model(one, shape), saved(model(other, shape)))
    assert rfgraph.check(model(other, shape), model(one, shape))


def test_rounding_that_has_no_effect_at_this_size_counts_if_there_are_other_sizes():
    assert rfgraph.check(model(pooled(2)), model(pooled(2, ceil_mode=1)))
    result = rfgraph.check(model(pooled(2), FREE), model(pooled(2, ceil_mode=1), FREE))
    assert "a: rounding was up, is down" in str(result)


def test_a_caffe_pool_rounds_up_where_its_twin_need_not(prototxt):
    net = Net([1, 3, 32, 32])
    net.pool("x", 2, 2)
    assert rfgraph.check(net.model(), prototxt(pool("p")))


def test_which_side_is_global():
    def summed(reverse):
        return model(lambda net: net.op("Add", "x", net.op("CumSum", "x", 2, reverse=reverse)))

    (change,) = rfgraph.check(summed(1), saved(summed(0))).changes
    assert "global was before, is after" in str(change)


def test_which_axis_is_global():
    def centred(axis):
        return model(lambda net: net.op("Sub", "x", net.op("ReduceMean", "x", [axis])), [1, 1, 16, 16])

    (change,) = rfgraph.check(centred(3), saved(centred(2))).changes
    assert "global was both x no, is no x both" in str(change)


def test_a_verdict_alone_is_a_change():
    positions = [[[float(at * at) for at in range(32)]]]
    result = rfgraph.check(model(lambda net: net.op("Add", "x", positions)), saved(model(lambda net: "x")))
    assert [(change.layer, change.what, change.before) for change in result.changes] == [("verdicts", "seamless", True)]


def test_a_verdict_is_folded_under_its_cause():
    one, other = (rfgraph.from_layers([[3, 1, 0]], [32]), rfgraph.from_layers([[3, 1, 2]], [32]))
    (change,) = rfgraph.check(one, other).changes
    assert "causal was yes, is no; look-ahead was 0, is 2" in str(change)


def chain(kernels, prefix):
    return rfgraph.from_layers([[f"{prefix}{name}", kernel, 1, kernel // 2] for name, kernel in kernels.items()])


@pytest.mark.parametrize("prefix", ["", "renamed_"])
@pytest.mark.parametrize(
    ("kernels", "expected"),
    [
        ({"a": 3, "b": 5, "c": 3, "d": 7, "e": 3}, [("b", "rf", 3)]),
        ({"a": 5, "b": 3, "c": 3, "d": 9, "e": 3}, [("a", "rf", 2), ("d", "rf", 1)]),
        ({"a": 3, "b": 3, "new": 5, "c": 3, "d": 7, "e": 3}, [("new", "added", 3)]),
        ({"a": 3, "b": 3, "c": 3, "e": 3}, [("d", "removed", 1)]),
    ],
)
def test_consequences_go_under_their_causes(kernels, expected, prefix):
    changes = rfgraph.check(chain(kernels, prefix), chain({"a": 3, "b": 3, "c": 3, "d": 7, "e": 3}, "")).changes
    assert [(each.layer.removeprefix(prefix), each.what, len(each.consequences)) for each in changes] == expected


def test_a_branch_that_comes_to_be_like_another():
    def branches(*kernels):
        return model(lambda net: net.op("Sum", *(net.conv("x", size, pad=size // 2) for size in kernels)))

    assert rfgraph.check(branches(5, 3, 5), branches(3, 5, 5))
    assert [change.layer for change in rfgraph.check(branches(3, 3, 5), branches(3, 5, 5)).changes] == ["conv1"]


def test_a_change_that_upsampling_hides_from_the_figures():
    def vocoder(kernel):
        net = Net(FIXED)
        net.conv(net.deconv("x", 16, 16), kernel, pad=kernel // 2, name="a")
        return rfgraph.analyze(net.model())

    assert vocoder(3)["a"] == vocoder(5)["a"]
    assert "a: kernel was 3, is 5" in str(rfgraph.check(vocoder(5), vocoder(3)))


def test_a_changed_layer_that_is_no_window_is_named():
    def enlarged(mode):
        return model(lambda net: net.op("Resize", "x", None, [1.0, 1.0, 2.0], mode=mode, name="up"))

    assert [change.layer for change in rfgraph.check(enlarged("linear"), enlarged("nearest")).changes] == ["up"]


def test_a_report_of_the_first_release_is_compared_on_what_it_holds():
    old = ROOT / "tests" / "saved" / "inception.json"
    assert "details" not in json.loads(old.read_text())
    assert rfgraph.check(FIXTURES / "inception.onnx", old) and rfgraph.check(FIXTURES / "inception.prototxt", old)
    (change,) = rfgraph.check(FIXTURES / "inception.onnx", old, assume={"wide5": (7, 1, 3)}).changes
    assert (change.layer, change.before, change.after) == ("wide5", [11, 11], [15, 15])
    assert [each.layer for each in change.consequences] == ["head"]


@pytest.mark.parametrize("damage", [None, 7, "x", [[]], {"a": 1}, [float("nan")]], ids=str)
def test_a_damaged_baseline_gives_no_other_exception(damage):
    graph = rfgraph.from_layers([[3, 2, 1]], [16])

    def parts(data):
        window = data["details"][0]["window"]
        return [data, data["inputs"][0], data["layers"][0], data["details"][0], window, data["verdicts"]]

    refused = 0
    for at, part in enumerate(parts(saved(graph))):
        for name in part:
            data = saved(graph)
            parts(data)[at][name] = damage
            try:
                str(rfgraph.check(graph, data))
            except rfgraph.RFGraphError:
                refused += 1
    assert refused > 20


@pytest.mark.parametrize("name", ["saved.json", "zf5.prototxt", "zf5.onnx"])
def test_a_baseline_may_be_piped(cli, monkeypatch, tmp_path, name):
    cli(FIXTURES / "zf5.onnx", "-o", tmp_path / "saved.json")
    path = (tmp_path if name == "saved.json" else FIXTURES) / name
    with open(path) as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert cli("check", FIXTURES / "zf5.onnx", "-") == (0, "OK\n", "")
    if os.path.isdir("/dev/fd"):  # as the shell's <(...) gives it
        reading, writing = os.pipe()
        with open(writing, "wb") as pipe:
            pipe.write(path.read_bytes())
        with open(reading):
            assert cli("check", FIXTURES / "alexnet.onnx", f"/dev/fd/{reading}").status == 1
    assert cli("check", "-", "-").fails_with("only once")


def test_a_report_with_its_keys_sorted_is_known_on_both_sides(cli, tmp_path):
    (tmp_path / "sorted.json").write_text(json.dumps(saved(FIXTURES / "zf5.onnx"), sort_keys=True))
    assert cli("check", FIXTURES / "zf5.onnx", tmp_path / "sorted.json").status == 0
    assert cli(tmp_path / "sorted.json").fails_with("saved report")


def test_a_report_that_lost_layers_passes_nothing():
    net = Net([1, 1, 8, 8])
    net.op("MatMul", net.op("Flatten", net.conv("x", 3, pad=1, name="a"), name="flat"), net.weight(64, 2), name="fc")
    report = rfgraph.analyze(net.model(), size=9)
    for wanted in ({"baseline": report}, {"min_rf": 1}, {"max_rf": 99}, {"seamless": True}, {"max_lookahead": 99}):
        assert "fc and all later layers were left out" in str(rfgraph.check(report, **wanted))
    for target in ("a", "flat"):
        assert rfgraph.check(net.model(), max_rf=3, size=9, target=target)


def test_unknown_layers_are_not_passed_as_unchanged():
    one, other = (model(lambda net, size=size: net.conv(net.op("Swirl", "x", domain="own"), size)) for size in (3, 5))
    assert "would not show" in str(rfgraph.check(one, other))
    assert rfgraph.check(one, one, assume={"Swirl": "pointwise"})


def test_layers_that_depend_on_the_data_are_said_to_be_passed_over():
    net = Net(FIXED)
    net.op("Neg", net.op("NonZero", net.conv("x", 3), name="found"))
    result = rfgraph.check(net.model(), net.model())
    assert result and "2 layers from found on depend on the data" in result.warnings[-1]


def attended(head, shape):
    net = Net(shape)
    x = net.conv("x", 3, pad=1, channels=(4, 4))
    queries = net.op("Transpose", x, perm=[0, 2, 1])
    weights = net.op("Softmax", net.op("MatMul", net.op("MatMul", queries, net.weight(4, 4)), x))
    head(net, net.op("MatMul", weights, queries))
    return net.model()


@pytest.mark.parametrize("shape", [[1, 4, 4], [1, 4, 24], [1, 4, "length"]])
@pytest.mark.parametrize(
    ("head", "passes"),
    [
        (lambda net, x: x, False),
        (lambda net, x: net.op("Squeeze", net.op("MatMul", x, net.weight(4, 1)), [2]), False),
        (lambda net, x: net.op("Flatten", x), False),
        (lambda net, x: net.op("MatMul", net.op("ReduceMean", x, [1], keepdims=0), net.weight(4, 24)), True),
    ],
)
def test_max_rf_behind_full_attention_passes_only_a_classifier(head, passes, shape):
    assert bool(rfgraph.check(attended(head, shape), max_rf=5)) == passes


def test_max_rf_of_a_dense_head_is_that_of_the_last_map(prototxt):
    head = layer("fc", "InnerProduct", "c", "inner_product_param { num_output: 32 }")
    assert rfgraph.check(prototxt(conv("c"), head), max_rf=3)
    assert not rfgraph.check(architectures.speech_encoder().model(), max_rf=400)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--max-lookahead", "320"], 0),
        (["--max-lookahead", "319"], 1),
        (["--max-lookahead", "20ms", "--rate", "16k"], 0),
        (["--max-lookahead", "19.99 ms", "--rate", "16000"], 1),
        (["--max-lookahead", "0.02s", "--output-rate", "16000"], 0),
        (["--max-lookahead", "320", "--causal"], 1),
        (["--max-lookahead", "20ms"], 2),
        (["--max-lookahead", "1.5"], 2),
        (["--max-lookahead", "-1"], 2),
    ],
)
def test_a_limit_on_lookahead(cli, tmp_path, options, status):
    net = Net([1, 1, 4000])
    net.conv("x", 3, dilation=200, pad=[80, 320])
    assert cli("check", net.save(tmp_path / "ahead.onnx"), *options).status == status


def test_the_time_axis_is_applied_to_a_finished_report():
    net = Net([1, 1, 16, 16])
    net.conv("x", 3, pad=[1, 2, 1, 0])
    report = rfgraph.analyze(net.model())
    assert [bool(rfgraph.check(report, causal=True, time_axis=axis)) for axis in (2, 3)] == [False, True]
