"""The measured field, held against sensitivities that are worked out by other means."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import FIXTURES
from models import Net
from test_run import Model, chain, noise, two_rates, two_rates_feed

import rfgraph
from rfgraph import RFGraphError


def samples(*shape, count=4):
    return list(np.random.default_rng(1).standard_normal((count, *shape), np.float32))


def by_brute_force(model, inputs, units, stride):
    """The squared Jacobian of these units of a model with one axis, by the offset from `unit * stride`."""
    length = inputs[0].shape[2]
    curve = np.zeros(2 * length)
    for x in inputs:
        plain = model(x)
        for position in range(length):
            moved = x.copy()
            moved[..., position] += 1e-2
            squares = np.square(model(moved) - plain).sum((0, 1))
            for unit in units:
                curve[position - unit * stride + length] += squares[unit]
    curve = np.trim_zeros(curve)
    return curve / curve.sum()


def width(weights, share=0.9):
    running = np.cumsum(weights) / np.sum(weights)
    return np.searchsorted(running, (1 + share) / 2) - np.searchsorted(running, (1 - share) / 2) + 1


def test_one_convolution_shows_its_squared_kernel_on_each_axis():
    rows, columns = np.float32([1, 0, 3, 0, 2]), np.float32([4, 1, 1])
    net = Net((1, 1, "h", "w"))
    net.op("Conv", "x", np.outer(rows, columns)[None, None], strides=[2, 1], pads=[2, 1, 2, 1])
    found = rfgraph.analyze(net.model()).measured(samples(1, 1, 200, 200))
    np.testing.assert_allclose(found.weights[0], rows**2 / 14, atol=0.02)
    np.testing.assert_allclose(found.weights[1], columns**2 / 18, atol=0.02)
    assert (found.first, found.outside, found.heat_map, found.is_rough) == ((-2, -1), (0, 0), None, False)
    assert found.predicted.rf == (5, 3)


def test_a_strided_net_with_activations_agrees_with_its_jacobian():
    net = Net((1, 1, 96))
    x = net.op("Relu", net.conv("x", 5, 2, 2, channels=(1, 16)))
    x = net.op("Relu", net.conv(x, 3, 2, 1, channels=(16, 16)))
    net.conv(net.op("Add", x, net.conv(x, 3, 1, 2, 2, channels=(16, 16))), 3, 1, 1, channels=(16, 16))
    model, inputs = Model(net), samples(1, 1, 96)
    found, wanted = rfgraph.analyze(model.proto).measured(inputs), by_brute_force(model, inputs, range(6, 18), 4)
    assert np.abs(found.weights[0] - wanted).sum() < 0.1
    assert abs(found.width[0] - width(wanted)) <= 1


def test_wide_bands_keep_the_width():
    kernel = np.exp(-np.square(np.arange(-200, 201, dtype=np.float32) / 60))
    net = Net((1, 1, 2048))
    net.op("Conv", "x", kernel[None, None], strides=[32])
    found = rfgraph.analyze(net.model()).measured(samples(1, 1, 2048), share=0.8)
    assert found.width[0] == pytest.approx(width(kernel**2, 0.8), rel=0.1)


def test_units_after_upsampling_are_lined_up_by_their_own_fields():
    net = Net((1, 1, 64))
    net.op("Resize", net.op("Conv", "x", np.float32([[[1, 2, 1]]]), pads=[1, 1]), None, [1.0, 1.0, 4.0])
    found = rfgraph.analyze(net.model()).measured(samples(1, 1, 64))
    np.testing.assert_allclose(found.weights[0], np.array([1, 4, 1]) / 6, atol=0.01)


def test_the_share_outside_the_field_is_that_of_the_global_path():
    """Each unit is its own position plus a tenth of each of the 100."""
    net = Net((1, 1, 100))
    own = net.op("Conv", "x", np.float32([[[1]]]))
    net.op("Add", own, net.op("Mul", net.op("GlobalAveragePool", own), 10.0), name="sum")
    found = rfgraph.analyze(net.model()).measured(samples(1, 1, 100), "sum")
    assert found.outside[0] == pytest.approx(0.99 / (1.1**2 + 0.99), abs=0.01)
    assert "45%" in str(found)


def test_rounding_inside_the_model_is_overcome_by_stronger_noise():
    net = Net((1, 1, "h", "w"))
    exact = net.op("Conv", "x", np.outer([1, 3, 1], [1, 3, 1]).astype(np.float32)[None, None])
    net.op("Round", net.op("Mul", exact, 10.0), name="y")
    found = rfgraph.analyze(net.model(), size=64).measured(samples(1, 1, 64, 64), "y")
    np.testing.assert_allclose(found.weights[0], np.array([1, 9, 1]) / 11, atol=0.04)


def test_other_signals_are_cut_with_the_first():
    report = rfgraph.analyze(two_rates().proto, {name: each.shape for name, each in two_rates_feed(40).items()})
    found = report.measured(two_rates_feed(75), "frames")
    assert (found.size, len(found.weights[0])) == ((40,), 7)


def test_what_cannot_be_measured_is_refused():
    net = Net((1, 1, 32))
    net.op("Mul", net.conv("x", 3), 0.0, name="dead")
    net.op("GlobalAveragePool", "dead", name="pooled")
    report = rfgraph.analyze(net.model())
    for arguments, message in [
        ((noise(32), "pooled"), "pooled"),
        ((noise(32), "dead"), "does not respond"),
        ((noise(20),), "at 20 it is smaller than the input, 32"),
        (([],), "at least one sample"),
        ((noise(32), None, 2), "`share=`"),
    ]:
        with pytest.raises(RFGraphError, match=message):
            report.measured(*arguments)


def test_an_unpickled_report_never_measures_on_made_up_weights():
    net = Net((1, 64, 32))
    net.conv("x", 9, channels=(64, 64))
    report = pickle.loads(pickle.dumps(rfgraph.analyze(net.model())))
    with pytest.raises(RFGraphError, match="trained weights"):
        report.measured(noise(64, 32))


def test_the_result_is_plain_data():
    found = rfgraph.analyze(chain((1, 1, "t"), (3, 1, 1)).proto).measured(noise(50))
    assert json.loads(json.dumps(found.to_dict()))["weights"] == [found.weights[0].tolist()]
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_the_command(cli, tmp_path):
    image = pytest.importorskip("PIL.Image")
    paths = [tmp_path / f"{seed}.png" for seed in range(2)]
    for seed, path in enumerate(paths):
        image.fromarray(np.random.default_rng(seed).integers(0, 256, (60, 90, 3), np.uint8)).save(path)
    command = ("effective", FIXTURES / "unet.onnx", "--sample", *paths, "--mean", "0.5")
    result = cli(*command)
    assert (result.status, result.err) == (0, "") and "2 samples at 128x128" in result.out
    data = json.loads(cli(*command, "--format", "json").out)
    assert all(0 < measured < rf for measured, rf in zip(data["width"], data["predicted"]["rf"], strict=True))
    assert cli(*command, "-o", tmp_path / "field.svg").status == 0
    texts = ["".join(each.itertext()) for each in ElementTree.parse(tmp_path / "field.svg").getroot()]
    assert any(f"Rows, measured: 90% lies within {data['width'][0]};" in text for text in texts)


def test_a_tflite_file_is_measured_and_tiled_on_litert(tmp_path):
    pytest.importorskip("ai_edge_litert")
    from tflite_models import Lite

    net, kernel = Lite((1, None, None, 1)), np.outer([1, 2, 3], [2, 0, 1, 0, 1])
    y = net.conv(0, channels=(1, 1), weights=net.const(kernel[None, :, :, None], "f4"))
    report = rfgraph.analyze(net.gives(y).saved(tmp_path / "model.tflite"), size=128)
    found = report.measured(samples(128, 128))
    np.testing.assert_allclose(found.weights[0], np.array([1, 4, 9]) / 14, atol=0.02)
    np.testing.assert_allclose(found.weights[1], np.array([4, 0, 1, 0, 1]) / 6, atol=0.02)
    assert report.overlaps(noise(40, 50), 1e-4).enough.overlap == [[1, 1], [2, 2]]


def test_a_live_module_gives_a_heat_map_and_is_left_as_it_was():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Conv2d(1, 1, (3, 5), stride=2)
    module = torch.nn.Sequential(layer, torch.nn.Dropout(), torch.nn.Flatten(), torch.nn.Linear(19 * 18, 2))
    found = rfgraph.analyze(module, (1, 1, 40, 40)).measured(torch.tensor(noise(40, 40)))
    squares = layer.weight.detach().square().numpy()[0, 0]
    np.testing.assert_allclose(found.heat_map, squares / squares.sum(), atol=1e-5)
    np.testing.assert_allclose(found.weights[0], squares.sum(1) / squares.sum(), atol=0.03)
    assert (found.method, found.heat_map_first) == ("autograd", (-1, -2))
    assert module.training and layer.weight.grad is None
