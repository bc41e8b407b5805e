"""Less usual spellings of models with a verdict. Each answer is measured by running the model."""

import numpy as np
import pytest
from brute_force import extents, runner
from models import Net
from onnx import TensorProto, helper

import rfgraph

END, LENGTH = 1 << 62, 96


def sample(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def centred(net, x, kernel=3):
    return net.conv(x, kernel, pad=kernel // 2, channels=(2, 2))


def cut(net, x, start, end):
    return net.op("Slice", x, [start], [end], [2])


def length(net):
    return net.op("Cast", net.op("Gather", net.op("Shape", "x"), 2), to=TensorProto.FLOAT)


def positions(net):
    return net.op("Range", 0.0, length(net), 1.0)


def repeated(net, x):
    return net.op("Expand", x, net.op("Shape", "x"))


def plan_of(net, tmp_path, *outputs, shape=(1, 2, LENGTH)):
    return rfgraph.analyze(net.save(tmp_path / "model.onnx", *outputs), {"x": shape}).tiling()


def lookahead_of(net, **others):
    run = runner(net.model("y"))
    _, last = extents(lambda x: run(x=x, **others), sample((1, 2, LENGTH)), 2)
    last = last.max((0, 1))
    return max(0, (last - np.arange(len(last))).max())


def with_side_input(term):
    net = Net([1, 2, "samples"])
    net.input("g", [1, 2, 1])
    net.op("Add", centred(net, "x"), term(net), name="y")
    return net


@pytest.mark.parametrize(
    "term",
    [
        lambda net: net.op("Div", "g", length(net)),
        lambda net: net.op("Sin", net.op("Mul", "g", positions(net))),
        lambda net: net.op("Where", net.op("Less", positions(net), net.op("Mul", "g", 40.0)), 1.0, 0.0),
        lambda net: net.op("ReduceSum", repeated(net, "g"), [2]),
        lambda net: net.op("CumSum", repeated(net, "g"), 2),
    ],
)
def test_a_side_input_does_not_hide_a_position_or_a_length(term, tmp_path):
    net = with_side_input(term)
    run, x, g = runner(net.model("y")), sample((1, 2, LENGTH)), np.ones((1, 2, 1), np.float32)
    assert not np.allclose(run(x=x[..., 24:], g=g)[0][..., 8:], run(x=x, g=g)[0][..., 32:], atol=1e-4)
    assert plan_of(net, tmp_path).seamless is not True


@pytest.mark.parametrize(
    "term",
    [
        lambda net: centred(net, "g", 1),
        lambda net: net.op("Tanh", repeated(net, "g")),
        lambda net: centred(net, repeated(net, "g"), 11),
        lambda net: net.op("Mul", "g", net.op("Mod", positions(net), 6.0, fmod=1)),
    ],
)
def test_a_side_input_that_repeats_along_the_axis_tiles(term, tmp_path):
    net = with_side_input(term)
    run, feed = runner(net.model("y")), {"x": sample((1, 2, LENGTH)), "g": sample((1, 2, 1))}
    joined = plan_of(net, tmp_path).run(lambda piece: run(**piece)[0], feed, core=7)
    assert np.allclose(joined, run(**feed)[0], atol=1e-5)


def test_a_kernel_whose_open_taps_are_no_rectangle_tiles(tmp_path):
    net, mask = Net([1, 2, "rows", "columns"]), np.ones((5, 5), np.float32)
    mask[2, 3:] = mask[3:] = 0
    net.op("Conv", "x", net.op("Mul", net.weight(2, 2, 5, 5), mask), pads=[2] * 4, name="y")
    run, x = runner(net.model("y")), sample((1, 2, 20, 20))
    joined = plan_of(net, tmp_path, shape=x.shape).run(lambda piece: run(x=piece)[0], x, core=5)
    assert np.allclose(joined, run(x=x)[0], atol=1e-5)


def test_zeros_joined_to_a_kernel_close_its_taps(tmp_path):
    net = Net([1, 2, "samples"])
    kernel = net.op("Concat", net.weight(2, 2, 4), np.zeros((2, 2, 1), np.float32), axis=2)
    net.op("Conv", "x", kernel, pads=[2, 2], name="y")
    assert plan_of(net, tmp_path).lookahead == [lookahead_of(net)] == [1]


@pytest.mark.parametrize(("start", "end"), [(0, 1), (-1, END)])
def test_a_repeated_position_proves_a_look_ahead_only_if_it_is_late(start, end, tmp_path):
    net = Net([1, 2, "samples"])
    net.op("Sub", centred(net, "x", 1), cut(net, "x", start, end), name="y")
    assert (plan_of(net, tmp_path).causal == [False]) == (lookahead_of(net) > 0)


def end_of_the_input(net):
    net.op("Identity", cut(net, "x", -4, END), name="kept")
    net.conv(net.op("Concat", "memory", "x", axis=2), 5, channels=(2, 2), name="y")


def end_of_an_overlap_add(net):
    spread = net.deconv("x", 5, channels=(2, 2))
    net.op("Identity", cut(net, spread, -4, END), name="kept")
    net.op("Concat", net.op("Add", cut(net, spread, 0, 4), "memory"), cut(net, spread, 4, -4), axis=2, name="y")


@pytest.mark.parametrize("declared", ["samples", LENGTH])
@pytest.mark.parametrize("build", [end_of_the_input, end_of_an_overlap_add])
def test_state_need_not_depend_on_the_last_state(build, declared, tmp_path):
    net = Net([1, 2, declared])
    net.input("memory", [1, 2, 4])
    build(net)
    run, x, memory = runner(net.model("y", "kept")), sample((1, 2, LENGTH)), sample((1, 2, 4))
    plan = plan_of(net, tmp_path, "y", "kept")
    assert [(state.input, state.output) for state in plan.states] == [("memory", "kept")]
    assert plan.lookahead == [lookahead_of(net, memory=memory)] == [0]
    if declared != LENGTH:
        first, kept = run(x=x[..., :40], memory=memory)
        streamed = np.concatenate([first, run(x=x[..., 40:], memory=kept)[0]], 2)
        assert np.allclose(streamed, run(x=x, memory=memory)[0], atol=1e-5)


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_causal_mask_made_for_any_length_is_causal(has_bias, tmp_path):
    net = Net([1, 2, "samples"])
    net.input("valid", [1])
    tokens = net.op("Transpose", "x", perm=[0, 2, 1])
    distance = net.op("Sub", positions(net), net.op("Unsqueeze", positions(net), [1]))
    is_open, scores = net.op("LessOrEqual", distance, 0.0), net.op("MatMul", tokens, "x")
    if has_bias:
        scores = net.op("Add", scores, net.op("Mul", distance, 0.1))
    else:
        is_open = net.op("And", is_open, net.op("Less", positions(net), "valid"))
    weights = net.op("Softmax", net.op("Where", is_open, scores, float("-inf")))
    net.op("Transpose", net.op("MatMul", weights, tokens), perm=[0, 2, 1], name="y")
    plan = plan_of(net, tmp_path)
    assert plan.lookahead == [lookahead_of(net, valid=np.float32([80]))] == [0]
    assert (plan.causal, plan.seamless) == ([True], False)


@pytest.mark.parametrize("shares", [2, 3])
def test_shares_are_a_seam_though_most_lengths_do_not_fit(shares, tmp_path):
    net = Net([1, 2, "samples"])
    stacked = net.op("Concat", *net.op("Split", "x", axis=2, num_outputs=shares, outputs=shares), axis=1)
    net.conv(stacked, 3, pad=1, channels=(2 * shares, 2), name="y")
    run, x = runner(net.model("y")), sample((1, 2, LENGTH))
    assert not np.allclose(run(x=x[..., :48])[0][..., :4], run(x=x)[0][..., :4], atol=1e-4)
    assert plan_of(net, tmp_path).seamless is False


def test_a_branch_that_does_not_fit_leaves_no_output_behind(tmp_path):
    def branch(name, *nodes):
        return helper.make_graph(nodes, name, [], [helper.make_empty_tensor_value_info(name)])

    net = Net([1, 2, "samples"])
    net.input("choice", [], TensorProto.BOOL)
    smoothed = net.conv("x", 3, pad=[2, 0], channels=(2, 2))
    unfit = branch(
        "unfit",
        helper.make_node("Conv", ["x", net.weight(2, 2, 5)], ["ahead"]),
        helper.make_node("Add", ["ahead", "x"], ["unfit"]),
    )
    taken = branch("taken", helper.make_node("Relu", [smoothed], ["taken"]))
    net.op("If", "choice", then_branch=taken, else_branch=unfit, name="y")
    assert plan_of(net, tmp_path).lookahead == [lookahead_of(net, choice=np.array(True))] == [0]


def test_what_comes_before_the_source_is_no_side_input(tmp_path):
    net = Net([1, 2, "samples"])
    latent = net.op("Mul", net.op("CumSum", "x", 2), positions(net), name="latent")
    net.op("Identity", centred(net, latent), name="y")
    plan = rfgraph.analyze(net.save(tmp_path / "model.onnx"), source="latent", size=LENGTH).tiling()
    decoder = Net([1, 2, "samples"])  # the same seed gives it the same weights
    centred(decoder, "x")
    run, x = runner(decoder.model()), sample((1, 2, LENGTH))
    assert np.allclose(plan.run(lambda piece: run(piece)[0], x, core=7), run(x)[0], atol=1e-5)


def weights_by_position(net):
    return net.op("Conv", net.op("Transpose", "x", perm=[0, 2, 1]), net.weight(LENGTH, 1, 1), group=LENGTH)


def channel_by_position(net):
    return net.op(
        "Transpose", net.op("GatherElements", "x", net.rng.integers(0, 2, (1, 2, LENGTH)), axis=1), perm=[0, 2, 1]
    )


@pytest.mark.parametrize("build", [weights_by_position, channel_by_position])
def test_a_field_that_is_the_same_everywhere_is_not_enough(build, tmp_path):
    net = Net([1, 2, LENGTH])
    net.op("Identity", centred(net, net.op("Transpose", build(net), perm=[0, 2, 1])), name="y")
    run, x = runner(net.model("y")), sample((1, 2, LENGTH))
    assert not np.allclose(run(np.roll(x, 1, 2))[0][..., 9:41], run(x)[0][..., 8:40], atol=1e-4)
    assert plan_of(net, tmp_path).seamless is not True


def test_a_pattern_that_stops_late_is_a_seam(tmp_path):
    net = Net([1, 2, "samples"])
    pattern = net.op("Mod", positions(net), 2.0, fmod=1)
    net.op("Mul", centred(net, "x"), net.op("Where", net.op("Less", positions(net), 3000.0), pattern, 0.0), name="y")
    run, x = runner(net.model("y")), sample((1, 2, 4000))
    assert not np.allclose(run(x[..., 3200:])[0][..., 8:], run(x)[0][..., 3208:], atol=1e-4)
    assert plan_of(net, tmp_path, shape=x.shape).seamless is False


def test_a_pattern_that_is_counted_from_the_end_tiles(tmp_path):
    net = Net([1, 2, "samples"])
    net.op("Mul", centred(net, "x"), net.op("Mod", net.op("Sub", length(net), positions(net)), 4.0, fmod=1), name="y")
    run, x = runner(net.model("y")), sample((1, 2, 98))
    joined = plan_of(net, tmp_path, shape=x.shape).run(lambda piece: run(piece)[0], x, core=8)
    assert np.allclose(joined, run(x)[0], atol=1e-5)
