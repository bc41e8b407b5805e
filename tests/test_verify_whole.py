"""`verify` must catch a false yes of each kind, and leave a true one alone."""

from dataclasses import replace

import numpy as np
import pytest
from models import Net
from onnx import TensorProto, numpy_helper

import rfgraph
from rfgraph.runtime.runner import Port
from rfgraph.runtime.verify import claims, subject
from rfgraph.runtime.verify.nodes.measure import Measurement
from rfgraph.runtime.verify.whole import check_whole


@pytest.fixture
def falsify(monkeypatch):
    """Makes the plan say something else. A yes is given the overlap and crops of the model `like`."""

    def change(like=None, **fields):
        borrowed = like and rfgraph.analyze(like.model(), like.shape).tiling()
        if borrowed:
            names = "seamless", "seams", "overlap", "shortest", "outputs"
            fields = {name: getattr(borrowed, name) for name in names} | fields
        monkeypatch.setattr(subject, "plan_of", lambda report: replace(claims.plan_of(report), **fields))

    return change


@pytest.fixture
def whole_only(monkeypatch):
    monkeypatch.setattr(Measurement, "run", lambda *arguments: iter(()))


def line(between=None, pad=1, declared="time", weights="random"):
    """A convolution of 3 along 48 steps, and then whatever `between` adds."""
    net = Net([1, 2, declared], weights=weights)
    net.shape = (1, 2, 48)
    x = net.conv("x", 3, pad=pad, channels=(2, 2))
    net.op("Identity", between(net, x) if between else x, name="y")
    return net


def verified(net, **options):
    return rfgraph.verify(net.model(), net.shape, **options)


def outcomes(result):
    return {verdict.claim: verdict.holds for verdict in result.verdicts}


def length_of(net, x):
    return net.op("Gather", net.op("Shape", x), 2)


def as_float(net, x):
    return net.op("Cast", x, to=TensorProto.FLOAT)


def gated(net, x):
    return net.op("Mul", x, net.op("GlobalAveragePool", x))


def scaled_by_length(net, x):
    return net.op("Div", x, as_float(net, length_of(net, x)))


def with_positions(net, x):
    return net.op("Add", x, as_float(net, net.op("Range", 0, length_of(net, x), 1)))


def running_sum(net, x):
    return net.op("CumSum", x, 2)


SEAMS = [gated, scaled_by_length, with_positions, running_sum]


@pytest.mark.parametrize("weights", ["random", "absent"])
def test_both_stages_confirm_a_right_report(weights):
    result = verified(line(weights=weights))
    assert (result.ok, result.outputs) == (True, {"y": ["nodes", "whole"]})
    assert outcomes(result) == {"seamless": True, "a look-ahead of 1 along axis 2": True}
    assert result.weights == {"random": "own", "absent": "filled"}[weights]


@pytest.mark.parametrize("seam", SEAMS)
def test_it_catches_a_false_seamless(falsify, seam):
    falsify(like=line())
    result = verified(line(seam))
    assert (result.ok, outcomes(result)["seamless"]) == (False, False)


@pytest.mark.parametrize("seam", [gated, running_sum])
def test_it_confirms_a_seam(seam):
    result = verified(line(seam))
    assert (result.ok, outcomes(result)["not seamless"]) == (True, True)


def test_it_does_not_confirm_a_seam_that_is_not_there(falsify):
    falsify(seamless=False, overlap=None, outputs=[], seams=rfgraph.analyze(line(gated).model()).tiling().seams)
    assert outcomes(verified(line()))["not seamless"] is None


@pytest.mark.parametrize("declared", ["time", 48])
@pytest.mark.parametrize("overlap", [[0, 1], [1, 0]])
def test_it_catches_too_small_an_overlap(falsify, overlap, declared):
    assert outcomes(verified(line(declared=declared)))["seamless"] is True
    falsify(overlap=[overlap])
    assert outcomes(verified(line(declared=declared)))["seamless"] is False


def test_it_catches_too_small_a_multiple(falsify):
    net = line(lambda net, x: net.deconv(net.pool(x, 4, 4), 4, 4, channels=(2, 2)))
    falsify(multiple=[2])
    assert outcomes(verified(net))["seamless"] is False


def test_it_catches_a_wrong_crop(falsify):
    crop = rfgraph.analyze(line().model()).tiling().outputs[0]
    falsify(outputs=[replace(crop, crop=[[1, 0]])])
    assert "needs a crop of [1, 1], not [1, 0]" in verified(line()).differences[0]


def test_it_catches_positions_in_a_file_of_fixed_size(falsify):
    falsify(like=line())
    net = line(lambda net, x: net.op("Add", x, np.arange(48, dtype=np.float32)), declared=48)
    assert outcomes(verified(net))["seamless"] is False


def test_a_file_of_fixed_size_is_measured_at_its_own():
    result = rfgraph.verify(line(declared=48).model(), size=200)
    assert (result.ok, outcomes(result)["seamless"]) == (True, True)
    assert "only at 1x2x48" in str(result)


def reflected(net, x):
    return net.conv(net.op("Pad", x, [0, 0, 4, 0, 0, 0], mode="reflect"), 5, channels=(2, 2))


def in_blocks(net, x):
    return net.deconv(net.pool(x, 8, 8, op="AveragePool"), 8, 8, channels=(2, 2))


def looks_ahead(net, x):
    return net.conv(x, 3, pad=[0, 2], channels=(2, 2))


@pytest.mark.parametrize(("layers", "ahead"), [(reflected, 4), (in_blocks, 7), (looks_ahead, 2)])
def test_it_measures_the_look_ahead_exactly(falsify, layers, ahead):
    net = line(layers, pad=[2, 0])
    for claimed, holds in ((0, False), (ahead - 1, False), (ahead, True), (ahead + 1, None)):
        falsify(lookahead=[claimed], causal=[claimed == 0], first_units=[0])
        assert verified(net).verdicts[-1].holds is holds, claimed


def test_it_finds_the_look_ahead_of_a_long_input_in_a_few_runs(falsify):
    net = line(in_blocks, pad=[2, 0])
    net.shape = (1, 2, 8008)
    for claimed, holds in ((6, False), (7, True)):
        falsify(lookahead=[claimed], causal=[False])
        assert verified(net).verdicts[-1].holds is holds


def test_a_frame_that_ends_with_its_hop_is_causal():
    net = line(lambda net, x: net.conv(x, 8, 4, pad=[4, 0], channels=(2, 2)), pad=[2, 0])
    assert outcomes(verified(net))["causal along axis 2"] is True


def test_it_does_not_confirm_a_future_that_is_not_read(falsify):
    falsify(lookahead=[None], causal=[False])
    assert outcomes(verified(line(pad=[2, 0])))["not causal along axis 2"] is None
    assert outcomes(verified(line(gated)))["not causal along axis 2"] is True


def test_it_catches_a_dropped_axis(monkeypatch):
    net = Net([1, 1, 16, 16])
    net.conv("x", 3, pad=1, name="y")
    assert rfgraph.verify(net.model(), axes=[2]).ok
    analyse = subject.analyse
    monkeypatch.setattr(subject, "analyse", lambda *given, **options: analyse(*given, **options | {"axes": [2]}))
    assert (
        "y: a window moves along dimension 3 of 'x', which is not among its axes"
        in rfgraph.verify(net.model()).differences
    )


def test_it_catches_channels_taken_for_an_axis(monkeypatch):
    analyse = subject.analyse
    monkeypatch.setattr(subject, "analyse", lambda *given, **options: analyse(*given, **options | {"axes": [1, 2]}))
    assert "conv0: it reads dimension 1 of 'x' as channels, so that is no spatial axis" in verified(line()).differences


def test_a_mask_beside_the_signal_is_cut_with_it():
    net = line(lambda net, x: net.op("Mul", x, net.input("mask", [1, 1, "time"])))
    net.shape = {"x": (1, 2, 48), "mask": (1, 1, 48)}
    result = verified(net)
    assert (result.ok, outcomes(result)["seamless"]) == (True, True)


def test_it_catches_a_second_signal_that_looks_ahead(falsify):
    def with_faster(net, x):
        return net.op("Add", x, net.conv(net.input("z", [1, 2, "twice"]), 8, 2, pad=[0, 6], channels=(2, 2)))

    net = line(with_faster, pad=[2, 0])
    net.shape = {"x": (1, 2, 48), "z": (1, 2, 96)}
    assert outcomes(verified(net)) == {"seamless": True, "a look-ahead of 3 along axis 2": True}
    falsify(causal=[True], lookahead=[0], overlap=[[2, 0]])
    assert outcomes(verified(net)) == {"seamless": False, "causal along axis 2": False}


def test_it_catches_a_look_ahead_said_to_end_with_the_first_units(falsify):
    falsify(steady_lookahead=[0], first_units=[2])
    assert "after the first 2 units" in verified(line(looks_ahead)).differences[0]


@pytest.mark.parametrize("groups", [1, 3, 12])
def test_neither_channels_nor_a_batch_pass_for_an_axis(groups):
    net = Net([6, 12, 16])
    net.conv("x", 3, channels=(12, 24), group=groups)
    assert rfgraph.verify(net.model()).differences == []


def test_running_whole_catches_a_dropped_branch(monkeypatch, whole_only):
    narrow = rfgraph.analyze(line().model(), (1, 2, 48))
    monkeypatch.setattr(subject, "analyse", lambda *given, **options: narrow)
    result = verified(line(lambda net, x: net.op("Add", x, net.conv("x", 5, pad=2, channels=(2, 2)))))
    assert result.differences[0] == "y: unit [0, 0, 2] changes with position 0 on axis 2 of 'x', outside its region"


def test_running_whole_does_not_confirm_too_wide_a_field(monkeypatch, whole_only):
    assert verified(line()).outputs == {"y": ["whole"]}
    wide = rfgraph.analyze(line(lambda net, x: net.conv(x, 3, pad=1, channels=(2, 2))).model(), (1, 2, 48))
    monkeypatch.setattr(subject, "analyse", lambda *given, **options: wide)
    result = verified(line())
    assert (result.ok, list(result.unconfirmed)) == (False, ["y"])


def test_any_runner_will_do():
    class Differences:
        """Not a model file at all, and it reads the step after next."""

        inputs, outputs, filled = (Port("x", None, np.dtype("f4")),), ("y",), ()

        def __call__(self, feed):
            return {"y": feed["x"] - np.pad(feed["x"], [(0, 0), (0, 0), (0, 2)])[..., 2:]}

    report = rfgraph.analyze(line().model(), (1, 2, 48))
    found = check_whole(Differences(), claims.model_claims(report, claims.plan_of(report), []), False, lambda: None)
    assert [verdict.holds for verdict in found.verdicts] == [False, False]


def test_it_runs_the_part_between_two_layers():
    net = line(lambda net, x: gated(net, net.conv(gated(net, x), 5, pad=2, channels=(2, 2), name="inner")))
    result = rfgraph.verify(net.model(), (1, 2, 48), "mul2", target="inner")
    assert (result.ok, result.outputs) == (True, {"inner": ["nodes", "whole"]})
    assert outcomes(result) == {"seamless": True, "a look-ahead of 2 along axis 2": True}


def test_an_output_with_noise_is_left_to_the_nodes():
    result = verified(line(lambda net, x: net.op("Add", x, net.op("RandomNormalLike", x))))
    assert (result.ok, result.outputs, result.verdicts) == (True, {"y": ["nodes"]}, [])


def test_weights_that_are_all_alike_do_not_hide_the_input(whole_only):
    net = Net([1, 2, 16])
    one = numpy_helper.from_array(np.ones(1, np.float32))
    scores = net.op("Conv", "x", net.op("ConstantOfShape", [4, 2, 3], value=one))
    net.op("Softmax", scores, axis=1, name="y")
    assert rfgraph.verify(net.model()).outputs == {"y": ["whole"]}


def test_a_verdict_is_not_confirmed_by_only_some_outputs(falsify):
    falsify(like=line())
    net = line()
    noisy = net.op("Add", "y", net.op("RandomNormalLike", "y"))
    assert outcomes(rfgraph.verify(net.model("y", noisy), net.shape))["seamless"] is None


@pytest.mark.parametrize(("layers", "evidence"), [(None, "the pieces agree"), (with_positions, "differ by up to")])
def test_it_shows_what_pieces_do_where_the_analysis_cannot_tell(falsify, layers, evidence):
    falsify(seamless=None, overlap=None, outputs=[])
    result = verified(line(layers))
    assert (result.ok, result.verdicts[0].holds) == (True, None)
    assert evidence in result.verdicts[0].evidence
