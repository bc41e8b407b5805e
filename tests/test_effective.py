"""The effective field, held against networks in which every layer is a mean."""

import json
import pickle
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import FIXTURES
from mean_network import MeanNetwork
from models import Net

import rfgraph
from rfgraph import limits
from rfgraph.report.effective import unit_weights


def chain(*dilations, rank=1):
    net = Net([1, 1, *[64] * rank])
    x = "x"
    for count, dilation in enumerate(dilations, 1):
        x = net.conv(x, 3, pad=dilation, dilation=dilation, name=f"conv{count}")
    return net


def width(weights, share):
    """The definition, word for word."""
    running = np.cumsum(weights) + 1e-12
    return int(np.argmax(running >= (1 + share) / 2) - np.argmax(running >= (1 - share) / 2)) + 1


def box(size):
    return np.full(size, 1 / size)


def messages(model, kind):
    return [finding for finding in rfgraph.analyze(model).findings if finding.kind == kind]


# The weights


def measured_units(last_map):
    """By index, the weights of each unit that is clear of the borders and reads anything, over all its channels."""
    sums = np.moveaxis(last_map.cells.sum(1), 0, -1)
    totals = sums.sum(-1)
    return {tuple(index): sums[tuple(index)] / totals[tuple(index)] for index in np.argwhere(totals > 0)}


def looked_up(units, index):
    rows = [divmod(index[phase.dim] // phase.inner % phase.size, phase.period) for phase in units.phases]
    entry = tuple(row for _, row in rows)
    first = units.first[entry] + sum(periods * phase.step for (periods, _), phase in zip(rows, units.phases))
    return round(first), np.trim_zeros(units.weights[units.which[entry]])


@pytest.mark.parametrize("seed", range(80))
def test_random_networks_have_the_weights_of_their_mean_twins(seed):
    size = (192,) if seed % 4 else (72, 72)
    at = seed // 4 % len(size)
    one_hot = np.indices(size)[at] == np.arange(size[at]).reshape(-1, *[1] * len(size))
    twin = MeanNetwork(seed, size, one_hot.astype(np.float32 if len(size) > 1 else float), border=np.nan)
    report, last = rfgraph.analyze(twin.model), twin.maps[-1]
    measured = measured_units(last)
    if len(measured) < np.prod(last.lengths) / 8:  # so wide a field that some kinds of unit may be missing
        last = twin.maps[0]
        measured = measured_units(last)
    units = unit_weights(report, report[last.name])[at]
    sample = list(measured.items())[:: 1 if len(size) == 1 else 13]
    for index, weights in sample:
        first, found = looked_up(units, (0, 0, *index))
        assert first == np.flatnonzero(weights)[0]
        np.testing.assert_allclose(found, np.trim_zeros(weights), rtol=1e-4)
    if len(size) == 1:
        for share in (0.5, 0.9, 0.99):
            field = report.effective(last.name, share)
            widest = max((width(weights, share), np.count_nonzero(weights)) for weights in measured.values())
            assert (field.width[0], field.read[0]) == widest
            assert width(field.weights[0], share) == field.width[0]


@pytest.mark.parametrize(("dilations", "read", "rf"), [((2, 2, 2), 7, 13), ((1, 2, 5), 17, 17), ((1, 2, 9), 21, 25)])
def test_dilations_leave_holes(dilations, read, rf):
    field = rfgraph.analyze(chain(*dilations, rank=2).model()).effective()
    assert (field.read, field.span, field.rf) == ((read, read), (rf, rf), (rf, rf))


def test_a_residual_block_weighs_its_two_operands_alike():
    net = chain(1, 1)
    net.op("Add", "x", "conv2")
    expected = (np.convolve(box(3), box(3)) + np.eye(5)[2]) / 2
    np.testing.assert_allclose(rfgraph.analyze(net.model()).effective().weights[0], expected)


def test_the_pieces_of_a_long_concatenation_weigh_by_their_channels():
    net = Net([1, 1, 32])
    joined = net.op("Concat", net.conv("x", 1, channels=(1, 1500)), net.conv("x", 3, pad=1, channels=(1, 499)), axis=1)
    net.conv(joined, 1, channels=(1999, 1))
    expected = (1500 * np.array([0, 1, 0]) + 499 * box(3)) / 1999
    np.testing.assert_allclose(rfgraph.analyze(net.model()).effective().weights[0], expected)


def attention(net, x, mask=None):
    scores = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
    if mask is not None:
        scores = net.op("Where", mask, scores, np.array(-np.inf, np.float32))
    return net.op("MatMul", net.op("Softmax", scores, axis=-1), x)


def test_attention_in_windows_steps_to_values_queries_and_keys():
    net = Net([1, 2, 32])
    windows = net.op("Reshape", net.op("Transpose", net.conv("x", 1, channels=(2, 2)), perm=[0, 2, 1]), [8, 4, 2])
    net.op("Reshape", attention(net, windows), [1, 32, 2], name="y")
    report = rfgraph.analyze(net.model())
    units = unit_weights(report, report["y"])[0]
    for query in range(4):  # half goes to the values, and of the scores' half, half to the keys
        first, weights = looked_up(units, (0, 8 + query, 0))
        assert first == 8
        np.testing.assert_allclose(weights, 0.75 * box(4) + 0.25 * np.eye(4)[query])


def test_a_masked_mean_weighs_the_open_keys_alike():
    net = Net([1, 2, 32])
    tokens = net.op("Transpose", net.conv("x", 3, pad=1, channels=(2, 2)), perm=[0, 2, 1])
    distance = np.subtract.outer(np.arange(32), np.arange(32))
    attention(net, tokens, (distance >= 0) & (distance < 5))
    weights = rfgraph.analyze(net.model()).effective().weights[0]
    by_token = (2 * box(5) + np.eye(5)[-1]) / 3  # it is one layer, which reads values, keys and a query
    np.testing.assert_allclose(weights, np.convolve(by_token, box(3)))


@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_sum_within_blocks(reverse):
    net = Net([1, 1, 32])
    blocks = net.op("Reshape", net.conv("x", 1), [1, 1, 8, 4])
    net.op("Reshape", net.op("CumSum", blocks, 3, reverse=reverse), [1, 1, 32], name="y")
    report = rfgraph.analyze(net.model())
    first, weights = looked_up(unit_weights(report, report["y"])[0], (0, 0, 6))
    assert first == (6 if reverse else 4)
    summed, own = (box(2), np.eye(2)[0]) if reverse else (box(3), np.eye(3)[-1])
    np.testing.assert_allclose(weights, (summed + own) / 2)  # as a recurrent layer does, it keeps each cell's own path


@pytest.mark.parametrize("later", [{"dilation": [1, 2], "pad": [1, 2, 1, 2]}, {"pad": [1, 2, 1, 0]}, {"pad": 1}])
def test_each_axis_has_its_own_weights_however_late_they_part(later):
    net = chain(1, rank=2)
    net.op("Add", "conv1", net.conv("conv1", 3, name="later", **later))
    weights = rfgraph.analyze(net.model()).effective().weights
    taps = {1: [1, 4, 1], 0: [1, 1, 4], 2: [1, 0, 4, 0, 1]}[np.ravel(later["pad"])[-1]]
    np.testing.assert_allclose(weights[0], np.convolve(box(3), [1, 4, 1]) / 6)
    np.testing.assert_allclose(weights[1], np.convolve(box(3), taps) / 6)


def test_space_to_depth_is_taken_over_its_channels():
    net = Net([1, 1, 16, 16])
    halved = net.op("SpaceToDepth", net.conv("x", 1), blocksize=2)
    net.op("Concat", halved, net.conv(halved, 1, channels=(4, 3)), axis=1)
    np.testing.assert_allclose(rfgraph.analyze(net.model()).effective().weights, [box(2), box(2)])


def test_an_axis_that_is_global_has_no_figures():
    net = Net([1, 1, 16, 16])
    net.op("ReduceMean", net.conv("x", 3, pad=1), [2])
    field = rfgraph.analyze(net.model()).effective()
    assert (field.width, field.read, field.weights[0]) == ((None, 3), (None, 3), None)
    assert "rows" in str(field)


def test_the_faintest_weights_of_a_deep_network_are_no_holes():
    report = rfgraph.analyze(chain(*[1] * 800).model())
    assert report.effective().read == report.effective(share=1).width == (1601,)
    assert report.effective().width == (width(reduce(np.convolve, [box(3)] * 800), 0.9),)


@pytest.mark.parametrize("name", ["alexnet", "inception", "residual", "unet"])
def test_formats_and_sizes_agree(name):
    onnx, caffe = (rfgraph.analyze(FIXTURES / f"{name}.{kind}").effective() for kind in ("onnx", "prototxt"))
    np.testing.assert_allclose(onnx.weights, caffe.weights)
    assert rfgraph.analyze(FIXTURES / f"{name}.prototxt", size=1 << 20).effective().width == onnx.width


# Asking


def test_the_width_stands_beside_rf():
    report = rfgraph.analyze(chain(1, 1, 1, 1).model())
    expected = width(reduce(np.convolve, [box(3)] * 4), 0.9)
    assert f"receptive field 9, effective {expected}, stride 1" in str(report)
    assert report.to_dict()["layers"][-1]["effective"] == [expected]


def test_a_baseline_does_not_hold_the_width():
    model = chain(1, 2).model()
    without, changed = (rfgraph.analyze(model).to_dict() for _ in range(2))
    for old, new in zip(without["layers"], changed["layers"]):
        del old["effective"]
        new["effective"] = [1]
    assert rfgraph.check(model, without) and rfgraph.check(model, changed)


def test_past_the_limit_the_width_is_left_out(cli):
    layers = ("--layers", "3,1,1", "2000,1,0,2000", "2000,1,0,4000", "2000,1,0,3", "--input-shape", f"1x1x{1 << 25}")
    shown = cli(*layers)
    assert shown.status == 0 and "receptive field" in shown.out and "effective" not in shown.out
    rows = json.loads(cli(*layers, "--format", "json").out)["layers"]
    assert [rows[0]["effective"], rows[-1]["effective"]] == [[3], None]
    assert "Left out" in cli("effective", *layers).out
    assert cli("effective", "layer4", *layers).fails_with(f"{limits.WEIGHTS:,}")
    checked = cli("check", *layers, "--min-effective", 1)
    assert checked.status == 1 and "not known" in checked.out


def test_the_command(cli, tmp_path):
    model = chain(2, 2, 2).save(tmp_path / "net.onnx")
    assert cli("effective", model).out.splitlines()[3].split() == ["conv3", "13", "9", "7"]
    assert "50% of a unit's weight lies within 5 of" in cli("effective", model, "conv3", "--share", "50%").out
    table = json.loads(cli("effective", model, "--format", "json").out)
    assert [row["read"] for row in table["layers"]] == [[3], [5], [7]]
    one = json.loads(cli("effective", model, "conv1", "--format", "json").out)
    np.testing.assert_allclose(one["weights"], [[1 / 3, 0, 1 / 3, 0, 1 / 3]])


def test_the_plot_has_a_bar_for_each_position_that_is_read(cli, tmp_path):
    net = chain(2, 2)
    net.conv("conv2", 3, pad=2, dilation=2, name="<b>&")
    assert cli("effective", net.save(tmp_path / "net.onnx"), "-o", tmp_path / "plot.svg").status == 0
    picture = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert "<b>&" in picture.get("aria-label")
    assert max(each.get("d", "").count("z") for each in picture.iter()) == 7


@pytest.mark.parametrize("share", [0, 90, -0.5, float("nan"), "most"])
def test_a_bad_share_is_refused(cli, share):
    with pytest.raises(rfgraph.RFGraphError, match="share"):
        rfgraph.analyze(chain(1).model()).effective(share=share)
    assert cli("effective", FIXTURES / "unet.onnx", f"--share={share}").fails_with("--share")


def test_a_global_layer_points_to_the_last_local_one():
    net = chain(1)
    net.op("GlobalAveragePool", "conv1", name="pooled")
    report = rfgraph.analyze(net.model())
    assert report.effective().layer == "conv1"
    with pytest.raises(rfgraph.RFGraphError, match=r"global.*conv1"):
        report.effective("pooled")


def test_a_pickled_report_works_its_weights_out_again():
    report = rfgraph.analyze(FIXTURES / "unet.onnx")
    field = report.effective()
    assert pickle.loads(pickle.dumps(report)).effective().width == field.width
    assert str(pickle.loads(pickle.dumps(field))) == str(field)


# Findings


@pytest.mark.parametrize(
    ("dilations", "at_fault", "read", "span"),
    [((2, 2, 2), [1, 2, 3], 7, 13), ((1, 2, 9), [3], 21, 25), ((2, 1, 9), [3], 21, 25)],
)
def test_gridding_names_the_layers_that_leave_the_holes(dilations, at_fault, read, span):
    (finding,) = messages(chain(*dilations).model(), "gridding")
    assert finding.layers == [f"conv{count}" for count in at_fault]
    assert f"reads {read} of {span} positions ({read / span:.0%})" in finding.message


@pytest.mark.parametrize("dilations", [(1, 2, 5), (1, 2, 3), (2, 2, 2, 1), (4, 2, 1)])
def test_holes_that_are_filled_are_no_gridding(dilations):
    assert messages(chain(*dilations).model(), "gridding") == []


def test_holes_that_a_stride_leaves_are_no_gridding():
    net = Net([1, 1, 64])
    net.conv(net.conv("x", 1, stride=2), 3)
    net.conv("x", 3, dilation=2, name="unused")
    assert messages(net.model(net.nodes[1].name), "gridding") == []


@pytest.mark.parametrize("kernel", range(1, 7))
@pytest.mark.parametrize("stride", range(1, 4))
@pytest.mark.parametrize("dilation", [1, 2])
def test_a_checkerboard_is_found_where_an_even_input_gives_an_uneven_output(kernel, stride, dilation):
    net = Net([1, 1, 32])
    net.deconv("x", kernel, stride, dilation=dilation, name="up")
    spread = [np.kron(np.ones(count), np.eye(gap)[0]) for count, gap in ((32, stride), (kernel, dilation))]
    interior = np.convolve(*spread)[12:24]
    expected = [(["up"], [interior.min(), interior.max()])] if np.ptp(interior) else []
    assert [(each.layers, each.values["taps"]) for each in messages(net.model(), "checkerboard")] == expected


def test_one_cell_has_nothing_to_overlap_with():
    net = Net([1, 8, 1, 1])
    net.deconv("x", 3, 2, channels=(8, 1))
    assert messages(net.model(), "checkerboard") == []


# Requirements


def test_requirements(cli, tmp_path):
    holed, whole = chain(2, 2, 2).save(tmp_path / "holed.onnx"), chain(1, 2, 3).save(tmp_path / "whole.onnx")
    assert cli("check", whole, "--no-holes").status == cli("check", holed, "--min-effective", 9).status == 0
    assert rfgraph.check(holed, no_holes=True).failures == [
        "conv3: its field has holes: a unit reads 7 of 13 positions"
    ]
    assert rfgraph.check(holed, min_effective=10).failures == ["conv3: effective field 9 is below 10"]
    assert cli("check", holed, "--no-holes").status == 1


def test_no_holes_asks_it_of_every_unit():
    """The even units read 5 positions of 5, and the odd ones 2 of 3."""
    net = Net([1, 1, 32])
    units = [net.conv("x", 5, pad=2), net.conv("x", 2, pad=1, dilation=2)]
    net.op("Reshape", net.op("Transpose", net.op("Concat", *units, axis=1), perm=[0, 2, 1]), [1, 1, 64])
    assert rfgraph.analyze(net.model()).effective().read == (5,)
    assert "2 of 3" in str(rfgraph.check(net.model(), no_holes=True))


@pytest.mark.parametrize("requirement", [{"no_holes": True}, {"min_effective": 1}])
def test_what_is_not_known_meets_no_requirement(requirement):
    net = chain(1)
    net.op("Mystery", "conv1", domain="own")
    assert "unknown" in str(rfgraph.check(net.model(), **requirement).failures)
