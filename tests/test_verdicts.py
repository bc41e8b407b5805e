"""Each verdict is tested by doing what it promises: the model is really cut, or its input disturbed."""

import numpy as np
import pytest
import random_verdicts
from brute_force import extents, runner
from models import Net
from onnx import TensorProto

import rfgraph

END, LENGTH = 1 << 62, 96


def line(*steps, length="samples"):
    net = Net([1, 2, length])
    x = "x"
    for step in steps:
        x = step(net, x)
    net.op("Identity", x, name="y")
    return net


def centred(net, x):
    return net.conv(x, 3, pad=1, channels=(2, 2))


def causal(net, x):
    return net.conv(x, 3, pad=[2, 0], channels=(2, 2))


def cut(net, x, start, end, step=1):
    return net.op("Slice", x, [start], [end], [2], [step])


def length_of(net, x):
    return net.op("Shape", x, start=2)


def positions(net, x):
    return net.op("Range", 0, net.op("Squeeze", length_of(net, x)), 1)


def as_float(net, x):
    return net.op("Cast", x, to=TensorProto.FLOAT)


def sample(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def joined(net, plan, core, others=None):
    """The first output from pieces, and from the whole."""
    run, feed = runner(net.model("y")), {"x": sample((1, 2, plan.size[0])), **(others or {})}
    whole = run(**feed)[0]
    result = np.full_like(whole, np.nan)
    for read, keep, place in plan.pieces(core):
        piece = feed | {each.name: feed[each.name][..., plan.read_of(each, read)] for each in plan.inputs}
        result[..., place] = run(**piece)[0][..., keep]
    return result, whole


def measured_lookahead(net, stride=1):
    _, last = extents(runner(net.model("y")), sample((1, 2, LENGTH)), 2)
    last = last.max((0, 1))
    return max(0, (last - (np.ceil((np.arange(len(last)) + 1) * stride) - 1)).max())


def pad_to_multiple(net, x):
    lack = net.op("Mod", net.op("Neg", length_of(net, x)), [10])
    padded = net.op("Pad", x, net.op("Concat", [0], lack, axis=0), None, [2])
    return net.op("Slice", centred(net, centred(net, padded)), [0], length_of(net, x), [2])


def envelope(net, x):
    ones = net.op("Expand", 1.0, net.op("Shape", x))
    spread = [net.deconv(each, 16, 4, 6, channels=(2, 2)) for each in (x, ones)]
    return net.op("Mul", *spread)


def reflected_by_concat(net, x):
    return net.conv(net.op("Concat", cut(net, x, 4, 0, -1), x, axis=2), 5, channels=(2, 2))


def repeated_edge(net, x):
    edge = net.op("Expand", cut(net, x, -1, END), [1, 2, 3])
    return net.conv(net.op("Concat", x, edge, axis=2), 4, channels=(2, 2))


def rolled(shift):
    return lambda net, x: net.op("Concat", cut(net, x, shift, END), cut(net, x, 0, shift), axis=2)


HARMLESS = {
    "uniform": lambda net, x: net.op("Add", x, net.op("Expand", net.weight(1, 2, 1), net.op("Shape", x))),
    "periodic": lambda net, x: net.op("Add", x, as_float(net, net.op("Mod", positions(net, x), 3))),
    "marked start": lambda net, x: net.op("Add", x, as_float(net, net.op("Less", positions(net, x), 5))),
    "channel count": lambda net, x: net.op("Div", x, as_float(net, net.op("Shape", x, start=1, end=2))),
    "envelope": envelope,
    "padded to a multiple": pad_to_multiple,
    "reflected": lambda net, x: net.conv(net.op("Pad", x, [6, 6], None, [2], mode="reflect"), 13, channels=(2, 2)),
    "reflected by concat": reflected_by_concat,
    "repeated edge": repeated_edge,
    "learned padding": lambda net, x: net.conv(net.op("Concat", net.weight(1, 2, 2), x, axis=2), 3, channels=(2, 2)),
    "rolled and back": lambda net, x: rolled(-3)(net, net.op("Relu", rolled(3)(net, x))),
    "mirrored and back": lambda net, x: cut(net, causal(net, cut(net, x, -1, -END, -1)), -1, -END, -1),
    "unpadded frames": lambda net, x: net.conv(x, 10, 8, channels=(2, 2)),
}


@pytest.mark.parametrize("length", [LENGTH, LENGTH + 7])
@pytest.mark.parametrize("step", HARMLESS.values(), ids=HARMLESS)
def test_pieces_of_any_core_give_the_whole(step, length):
    net = line(centred, step, centred)
    plan = rfgraph.analyze(net.model(), size=length).tiling()
    assert plan.seamless is True, plan.seams
    for count in (1, 3):
        np.testing.assert_allclose(*joined(net, plan, count * plan.multiple[0]), atol=1e-5)


@pytest.mark.parametrize(("name", "multiple"), [("periodic", 3), ("padded to a multiple", 10), ("envelope", 1)])
def test_the_multiple_is_the_least(name, multiple):
    assert rfgraph.analyze(line(centred, HARMLESS[name]).model(), size=LENGTH).tiling().multiple == [multiple]


def halves(net, x):
    return net.op(
        "Concat", *(causal(net, half) for half in net.op("Split", x, axis=2, num_outputs=2, outputs=2)), axis=2
    )


HARMFUL = {
    "coordinates": (lambda net, x: net.op("Add", x, as_float(net, positions(net, x))), "place to place"),
    "coordinates through a layer": (
        lambda net, x: net.op("Add", x, net.conv(net.op("Unsqueeze", as_float(net, positions(net, x)), [0, 1]), 1)),
        "place to place",
    ),
    "scaled": (lambda net, x: net.op("Div", x, as_float(net, length_of(net, x))), "made from the input's length"),
    "filled": (
        lambda net, x: net.op("Pad", x, [1, 1], net.op("Squeeze", as_float(net, length_of(net, x))), [2]),
        "made from the input's length",
    ),
    "first half": (
        lambda net, x: net.op(
            "Mul", x, as_float(net, net.op("Less", positions(net, x), net.op("Div", length_of(net, x), 3)))
        ),
        "made from the input's length",
    ),
    "shares": (halves, "fixed share"),
    "last ten": (lambda net, x: cut(net, x, -10, END), "fixed number"),
    "fixed length": (lambda net, x: net.op("Resize", x, None, None, [1, 2, LENGTH], mode="linear"), "resizes"),
    "circular": (lambda net, x: net.op("Pad", x, [2, 0], None, [2], mode="wrap"), "wraps"),
    "rolled": (rolled(3), "wraps"),
    "mixed while rolled": (lambda net, x: rolled(-3)(net, centred(net, rolled(3)(net, x))), "wraps"),
}


@pytest.mark.parametrize(("step", "reason"), HARMFUL.values(), ids=HARMFUL)
def test_a_no_names_a_layer_and_holds(step, reason):
    net = line(centred, step, centred)
    plan, run, x = rfgraph.analyze(net.model(), size=LENGTH).tiling(), runner(net.model()), sample((1, 2, LENGTH))
    assert (plan.seamless, plan.overlap, plan.outputs) == (False, None, [])
    assert reason in plan.seams[0].reason
    whole, start, end = run(x)[0], run(x[..., :64])[0], run(x[..., 32:])[0]
    assert not (np.allclose(whole[..., :40], start[..., :40]) and np.allclose(whole[..., -40:], end[..., -40:])) or (
        start.shape == whole.shape
    )
    assert "overlap to use" not in str(plan)
    with pytest.raises(rfgraph.RFGraphError, match="not seamless"):
        plan.pieces(16)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda net, x: net.op("Mystery", x, domain="custom"), "assume="),
        (lambda net, x: net.op("Add", x, net.op("RandomNormalLike", x)), "noise"),
        (lambda net, x: cut(net, x, 0, 5000), "when that is"),
        (lambda net, x: net.op("Reshape", x, [1, 2, LENGTH]), "at other sizes"),
    ],
    ids=["no rule", "noise", "a far cap", "one size only"],
)
def test_what_is_not_proved_is_withheld(step, words):
    model = line(centred, step, centred).model()
    plan = rfgraph.analyze(model, size=LENGTH).tiling()
    assert (plan.seamless, plan.overlap) == (None, None)
    assert words in str(plan)
    assert not rfgraph.check(model, seamless=True, size=LENGTH)


def rotary_attention(net, x):
    angles = net.op("Mul", as_float(net, positions(net, x)), 0.3)

    def turned(each):
        first, second = net.op("Split", each, [1, 1], axis=1, outputs=2)
        swapped = net.op("Concat", net.op("Neg", second), first, axis=1)
        return net.op("Add", net.op("Mul", each, net.op("Cos", angles)), net.op("Mul", swapped, net.op("Sin", angles)))

    scores = net.op("MatMul", net.op("Transpose", turned(x), perm=[0, 2, 1]), turned(centred(net, x)))
    distance = net.op("Abs", net.op("Sub", net.op("Unsqueeze", positions(net, x), [1]), positions(net, x)))
    weights = net.op("Softmax", net.op("Where", net.op("Less", distance, 3), scores, -np.inf), axis=-1)
    return net.op("Transpose", net.op("MatMul", weights, net.op("Transpose", x, perm=[0, 2, 1])), perm=[0, 2, 1])


def test_positions_that_cancel_in_attention_are_no_proof_of_a_seam():
    net = line(centred, rotary_attention)
    run, x = runner(net.model()), sample((1, 2, LENGTH))
    np.testing.assert_allclose(run(x[..., 31:])[0][..., 8:], run(x)[0][..., 39:], atol=1e-4)
    assert rfgraph.analyze(net.model(), size=LENGTH).tiling().seamless is None


@pytest.mark.parametrize(("start", "verdict"), [(sample((1, LENGTH, 3)), False), (np.ones((1, LENGTH, 3), "f"), True)])
def test_a_recurrent_layer_across_channels_may_start_differently_at_each_position(start, verdict):
    def step(net, x):
        across = net.op("Transpose", x, perm=[1, 2, 0])
        y = net.op("RNN", across, net.weight(1, 3, 1), net.weight(1, 3, 3), None, None, start, hidden_size=3)
        return net.op("Transpose", net.op("ReduceMean", y, [0], keepdims=0), perm=[0, 2, 1])

    net = line(centred, step, length=LENGTH)
    run, x = runner(net.model()), sample((1, 2, LENGTH + 1))
    assert np.allclose(run(x[..., 1:])[0][..., 5:50], run(x[..., :-1])[0][..., 6:51], atol=1e-5) is verdict
    assert rfgraph.analyze(net.model(), axes=[2]).tiling().seamless is verdict


def test_a_window_that_happens_to_cover_the_input_is_no_proof_of_a_seam():
    def in_blocks(net, x):
        return net.op("Reshape", net.op("Softmax", net.op("Reshape", x, [1, 2, -1, 8]), axis=-1), [1, 2, -1])

    net = line(centred, in_blocks)
    small, large = (rfgraph.analyze(net.model(), size=size).tiling() for size in (8, 32))
    assert (small.seamless, large.seamless) == (None, True)
    np.testing.assert_allclose(*joined(net, large, 8), atol=1e-5)


def test_a_constant_that_cannot_be_read_is_not_known_to_differ():
    net = Net([1, 2, LENGTH], weights="absent")
    net.op("Add", centred(net, "x"), net.weight(1, 2, LENGTH))
    assert rfgraph.analyze(net.model()).tiling().seamless is None


def test_a_stored_constant_that_is_the_same_everywhere_is_no_seam():
    net = line(centred, lambda net, x: net.op("Add", x, np.ones((1, 2, LENGTH), np.float32)), length=LENGTH)
    assert rfgraph.analyze(net.model()).tiling().seamless is True


def u_net(net, x):
    return net.op("Add", x, net.deconv(net.conv(x, 4, 4, channels=(2, 2)), 4, 4, channels=(2, 2)))


def test_a_report_that_lost_layers_gives_no_verdict_and_names_sizes_that_fit():
    report = rfgraph.analyze(line(causal, u_net).model(), size=50)
    plan = report.tiling()
    assert (plan.seamless, plan.causal, plan.overlap, plan.outputs) == (None, [None], None, [])
    assert "accepts 48 and 52, and sizes in steps of 4" in report.warnings[-1]


def test_too_small_an_input_names_the_least():
    with pytest.raises(rfgraph.RFGraphError, match="accepts is 13"):
        rfgraph.analyze(line(lambda net, x: net.conv(x, 13, channels=(2, 2))).model(), size=5)


def blocks(net, x):
    return net.op("Resize", net.pool(x, 8, 8, op="AveragePool"), None, [1.0, 1.0, 8.0])


@pytest.mark.parametrize(
    ("step", "stride", "first_units"),
    [
        (causal, 1, 0),
        (centred, 1, 0),
        (blocks, 1, 0),
        (lambda net, x: net.conv(x, 8, 4, [4, 0], channels=(2, 2)), 4, 0),
        (lambda net, x: net.deconv(x, 8, 4, [0, 4], channels=(2, 2)), 0.25, 0),
        (reflected_by_concat, 1, 2),
    ],
    ids=["causal", "centred", "blocks", "encoder", "decoder", "reflected"],
)
def test_the_lookahead_is_what_disturbing_the_input_shows(step, stride, first_units):
    net = line(causal, step)
    plan, measured = rfgraph.analyze(net.model(), size=LENGTH).tiling(), measured_lookahead(net, stride)
    assert (plan.lookahead, plan.causal, plan.first_units) == ([measured], [measured == 0], [first_units])
    assert rfgraph.check(net.model(), max_lookahead=int(measured))
    assert not measured or not rfgraph.check(net.model(), max_lookahead=int(measured) - 1)


def test_wrapping_at_the_start_reads_the_future_and_at_the_end_does_not():
    plans = [rfgraph.analyze(line(causal, rolled(shift)).model(), size=LENGTH).tiling() for shift in (-3, 3)]
    assert [(plan.history, plan.lookahead) for plan in plans] == [([5], [None]), ([None], [3])]
    assert measured_lookahead(line(causal, rolled(-3))) == LENGTH - 3


def test_a_value_made_from_the_length_withholds_causal():
    assert rfgraph.analyze(line(causal, HARMFUL["scaled"][0]).model()).tiling().causal == [None]


def spectrogram(names):
    net = Net([1, 1, *names])
    net.conv("x", [3, 3], pad=[1, 2, 1, 0])
    return net.model()


def test_the_time_axis_is_named_or_asked_for():
    assert rfgraph.check(spectrogram(["bins", "frames"]), causal=True)
    assert not rfgraph.check(spectrogram(["time", "bins"]), causal=True)
    assert rfgraph.check(spectrogram(["a", "b"]), causal=True, time_axis=-1)
    with pytest.raises(rfgraph.RFGraphError, match="time_axis="):
        rfgraph.check(spectrogram(["a", "b"]), causal=True)
    assert "In time" not in str(rfgraph.analyze(spectrogram(["height", "width"])).tiling())


def test_a_fixed_axis_that_cannot_be_cut_is_left_whole():
    net = Net([1, 1, 16, "frames"])
    net.conv(net.op("Softmax", net.conv("x", 3, pad=1), axis=2), 3, pad=1)
    plan = rfgraph.analyze(net.model(), (1, 1, 16, 40)).tiling()
    assert (plan.seamless, plan.multiple, plan.overlap) == (True, [16, 1], [[0, 0], [2, 2]])


@pytest.mark.parametrize(("rate", "extra"), [(1, 0), (3, 0), (160, 0), (4, 3)])
def test_a_second_input_follows_the_first_and_is_cut_with_it(rate, extra):
    net = Net([1, 2, "frames"])
    z = net.conv(net.input("z", [1, 2, "samples"]), rate + extra, rate, channels=(2, 2))
    net.op("Identity", centred(net, net.op("Concat", "x", z, axis=0)), name="y")
    report = rfgraph.analyze(net.model(), {"x": (1, 2, 50)})
    plan = report.tiling()
    assert (plan.seamless, plan.inputs[1].rate) == (True, [rate])
    np.testing.assert_allclose(*joined(net, plan, 7, {"z": sample(report.input("z").shape, 1)}), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "verdict"), [((1, 2, LENGTH), False), ((1, 2, 2 * LENGTH), None), ((1, 2, 37), True)]
)
def test_a_pooled_second_input_is_a_signal_only_if_it_keeps_step(shape, verdict):
    net = Net([1, 2, "frames"])
    net.op("Add", centred(net, "x"), net.op("GlobalAveragePool", net.input("z", [1, 2, "other"])))
    assert rfgraph.analyze(net.model(), {"x": (1, 2, LENGTH), "z": shape}).tiling().seamless is verdict


def test_a_cache_is_paired_whatever_its_name():
    net = Net([1, 2, "frames"])
    both = net.op("Concat", net.input("a", [1, 2, 4]), "x", axis=2)
    y, kept = net.conv(both, 5, channels=(2, 2)), cut(net, both, -4, END)
    plan = rfgraph.analyze(net.model(kept, y)).tiling()
    assert [(state.input, state.output) for state in plan.states] == [("a", kept)]
    assert (plan.seamless, plan.causal, [crop.output for crop in plan.outputs]) == (True, [True], [y])


def test_an_output_that_merely_has_an_inputs_shape_is_no_state():
    net = Net([1, 2, "frames"])
    y = net.op("Add", causal(net, "x"), net.input("speaker", [1, 2, 1]))
    plan = rfgraph.analyze(net.model(y, net.op("GlobalAveragePool", y))).tiling()
    assert (plan.states, plan.seamless, plan.causal) == ([], False, [False])


def test_a_model_that_answers_once_a_call_gets_a_chunk():
    net = Net([1, 2, "samples"])
    frames = net.conv(net.conv("x", 32, 16, channels=(2, 2)), 3, 4, 1, channels=(2, 2))
    state = net.op("Add", net.op("Gather", frames, 0, axis=2), net.input("state", [1, 2]), name="stateN")
    report = rfgraph.analyze(net.model(net.op("Sigmoid", state), state))
    assert (report.input().size, report.tiling().chunk) == ((80,), 80)  # four frames
    assert "feed stateN to state" in str(report.tiling())


def segmenter(side):
    net = Net([1, 1, side, side])
    net.op("Resize", net.conv(net.conv("x", 3, 2, 1), 3, 2, 1), None, None, [1, 1, side, side], mode="linear", name="y")
    return net


def cropped(side):
    net = Net([1, 1, side, side])
    net.op("Slice", net.conv("x", 3, pad=1), [0, 0], [side, side], [2, 3], name="y")
    return net


def unshuffled(side):
    net = Net([1, 1, side, side])
    blocks = net.op("Transpose", net.op("Reshape", "x", [-1, side // 2, 2, side // 2, 2]), perm=[0, 2, 4, 1, 3])
    net.conv(net.op("Reshape", blocks, [-1, 4, side // 2, side // 2]), 3, pad=1, channels=(4, 1), name="y")
    return net


@pytest.mark.parametrize("build", [segmenter, cropped, unshuffled])
def test_a_fixed_size_file_has_the_figures_of_an_export_at_the_size_asked(build):
    report, exported = rfgraph.analyze(build(64).model(), size=256), build(256).model()
    plan, run, x = report.tiling(), runner(build(64).model()), sample((1, 1, 256, 256))
    assert report["y"] == rfgraph.analyze(exported)["y"]
    assert "runs only at 64x64" in report.warnings[0]
    whole = runner(exported)(x)[0]
    result = np.full_like(whole, np.nan)
    for rows in plan.pieces(plan.core[0], 0):
        for columns in plan.pieces(plan.core[1], 1):
            piece = run(x[..., rows.read, columns.read])[0]
            result[..., rows.place, columns.place] = piece[..., rows.keep, columns.keep]
    np.testing.assert_allclose(result, whole, atol=1e-5)


def test_a_fixed_size_file_names_a_size_that_its_tiles_cover():
    with pytest.raises(rfgraph.RFGraphError, match="pad the input to 252"):
        rfgraph.analyze(segmenter(64).model(), size=250).tiling().pieces(32)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_channels_before_a_shuffle_are_no_axis(mode):
    net = Net([1, 4, 12, 12])
    net.conv(net.op("DepthToSpace", "x", blocksize=2, mode=mode), 3, pad=1, name="y")
    report = rfgraph.analyze(net.model())
    assert (report.input().axes, report["y"].rf, report["y"].stride) == ((2, 3), (2, 2), (0.5, 0.5))


def test_a_branch_survives_being_joined_with_the_input_and_split_off():
    def step(net, x):
        features, raw = net.op("Split", net.op("Concat", centred(net, x), x, axis=1), [2, 2], axis=1, outputs=2)
        return net.op("Add", centred(net, features), raw)

    first, last = extents(runner(line(step).model()), sample((1, 2, 20)), 2)
    assert rfgraph.analyze(line(step).model())["y"].rf == ((last - first + 1).max(),)


def test_axes_can_be_named():
    model = spectrogram(["a", "b"])
    assert rfgraph.analyze(model, axes=[3]).input().axes == (3,)
    with pytest.raises(rfgraph.RFGraphError, match="no dimension"):
        rfgraph.analyze(model, axes=[4])


@pytest.mark.parametrize("seed", [*range(200), 2682])
def test_no_verdict_on_a_random_model_is_refuted(seed):
    assert random_verdicts.check(seed)[1].differences == []


@pytest.mark.parametrize("seed", [85, 473])
def test_padding_to_a_multiple_is_seamless_beside_an_attention_mask(seed):
    assert {"pad_to_multiple", "masked_attention"} <= set(random_verdicts.RandomModel(seed).steps)
    plan, result = random_verdicts.check(seed)
    assert plan.seamless is True
    assert result.verdicts and all(verdict.holds for verdict in result.verdicts)
