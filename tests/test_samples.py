"""Reading samples, and the overlap that is enough on one."""

import json

import numpy as np
import pytest
from conftest import FIXTURES
from models import Net
from test_run import Model, chain, noise, normalised, two_rates, two_rates_feed, unet

import rfgraph
from rfgraph import RFGraphError
from rfgraph.runtime.runner import Port
from rfgraph.runtime.samples.feed import Feeder, Scaling

Image = pytest.importorskip("PIL.Image")
soundfile = pytest.importorskip("soundfile")

COLOURS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def read(sample, channels, rank, dtype=np.float32, is_last=False, size=None, **scaling):
    """What a model with such an input is fed."""
    lengths = ["h", "w"][:rank]
    net = Net((1, *lengths, channels) if is_last else (1, channels, *lengths))
    x = net.op("Transpose", "x", perm=[0, rank + 1, *range(1, rank + 1)]) if is_last else "x"
    net.conv(x, 3, channels=(channels, 1))
    report = rfgraph.analyze(net.model())
    return Feeder(report, report.input(), [Port("x", None, np.dtype(dtype))], Scaling(**scaling)).feed(sample, size)[
        "x"
    ]


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_a_picture_is_scaled_and_laid_out_as_the_input(picture):
    mean, std = (0.1, 0.2, 0.3), (0.5, 0.25, 2)
    wanted = ((COLOURS / 255 - mean) / std)[None]
    np.testing.assert_allclose(read(picture, 3, 2, is_last=True, mean=mean, std=std), wanted, atol=1e-5)
    np.testing.assert_allclose(read(picture, 3, 2, mean=mean, std=std), wanted.transpose(0, 3, 1, 2), atol=1e-5)
    np.testing.assert_allclose(read(picture, 3, 2, is_last=True, scale=255)[0], COLOURS, atol=1e-4)
    assert read(picture, 1, 2, size=(4, 10)).shape == (1, 1, 4, 10)


def test_a_picture_fills_the_range_of_whole_numbers(picture):
    assert np.array_equal(read(picture, 3, 2, np.uint8, is_last=True)[0], COLOURS)
    assert np.array_equal(read(picture, 3, 2, np.int8, is_last=True)[0], COLOURS.astype(int) - 128)


def test_a_deep_grey_picture_keeps_its_values(tmp_path):
    values = np.arange(0, 48000, 1000, np.uint16).reshape(6, 8)
    Image.fromarray(values).save(tmp_path / "deep.png")
    np.testing.assert_allclose(read(tmp_path / "deep.png", 3, 2)[0, 2], values / 65535, atol=1e-6)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_sound_is_mixed_down_and_its_rate_is_checked(tmp_path, subtype):
    frames, path = np.tanh(noise(50, 2)) / 2, tmp_path / "sound.wav"
    soundfile.write(path, frames, 8000, subtype)
    np.testing.assert_allclose(read(path, 2, 1, rate=8000)[0], frames.T, atol=1e-4)
    np.testing.assert_allclose(read(path, 1, 1)[0, 0], frames.mean(1), atol=1e-4)
    with pytest.raises(RFGraphError, match="8,000 samples a second, and the model takes 16,000"):
        read(path, 1, 1, rate=16000)


@pytest.mark.parametrize("shape", [(6, 8), (1, 6, 8), (1, 1, 6, 8)])
def test_an_array_may_leave_out_dimensions_of_one(tmp_path, shape):
    np.save(tmp_path / "x.npy", noise(*shape))
    assert np.array_equal(read(tmp_path / "x.npy", 1, 2), noise(1, 1, 6, 8))


def test_bad_samples(tmp_path, picture):
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "cut.png").write_bytes(picture.read_bytes()[:60])
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for sample, rank, scaling, message in [
        (tmp_path / "absent.png", 2, {}, "absent.png: there is no such file"),
        (tmp_path, 2, {}, "not a file"),
        (tmp_path / "text.png", 2, {}, "nor a picture"),
        (tmp_path / "cut.png", 2, {}, "nor a picture"),
        (picture, 1, {}, "nor a sound"),
        (tmp_path / "objects.npy", 2, {}, "not plain numbers"),
        (noise(6, 8, 3), 2, {}, r"it is 6x8x3, but input 'x' is 1x3x\?x\?"),
        (np.full((3, 6, 8), np.nan), 2, {}, "finite"),
        ({"y": noise(3, 6, 8)}, 2, {}, "no input named 'y'"),
        (picture, 2, {"mean": (1, 2)}, "each of the input's 3 channels"),
        (picture, 2, {"std": 0}, "must not be 0"),
    ]:
        with pytest.raises(RFGraphError, match=message):
            read(sample, 3, rank, **scaling)


def errors_by_hand(model, x, core, before, after):
    """For a model with one axis that keeps its length."""
    parts = []
    for start in range(0, x.shape[2], core):
        first = max(0, start - before)
        parts.append(model(x[..., first : start + core + after])[..., start - first :][..., :core])
    return np.abs(np.concatenate(parts, 2) - model(x))


@pytest.mark.parametrize("make", [unet, normalised])
def test_the_errors_are_those_of_tiling_by_hand(make):
    model, x = make("t"), noise(1, 1, 256)
    found = rfgraph.analyze(model.proto).overlaps(x)
    small = [trial for trial in found.trials if trial.overlap[0][0] < 64]
    assert len(small) > 3 and found.trials[0].overlap == [[0, 0]]
    for trial in small:
        errors, (sides,) = errors_by_hand(model, x, 64, *trial.overlap[0]), trial.overlap
        assert trial.largest_error == pytest.approx(errors.max(), abs=1e-5)
        assert trial.rms_error == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
        assert trial.wasted == pytest.approx(1 - 256 / (256 + 3 * sum(sides)))
    assert found.seamless is (make is unet)


@pytest.mark.parametrize("tolerance", [0.3, 0.03, 0.003, 1e-5])
def test_the_overlap_that_is_enough_is_the_least(tolerance):
    net = Net((1, 1, "t"))
    net.op("Conv", "x", (0.7 ** np.abs(np.arange(-30, 31, dtype=np.float32))).reshape(1, 1, 61), pads=[30, 30])
    model, x = Model(net), 1 + np.tanh(noise(1, 1, 400))
    least = next(count for count in range(31) if errors_by_hand(model, x, 100, count, count).max() <= tolerance)
    found = rfgraph.analyze(model.proto).overlaps(x, tolerance)
    assert (found.enough.overlap, found.exact_overlap) == ([[least, least]], [[30, 30]])


def test_a_tolerance_that_is_not_met_is_said_to_be_so():
    found = rfgraph.analyze(normalised("t").proto).overlaps(np.linspace(0, 9, 200), 1e-6)
    assert found.enough is None and "No overlap" in str(found) and "not seamless" in str(found)


def test_a_tile_is_kept_while_its_core_shrinks():
    found = rfgraph.analyze(unet("h", "w").proto).overlaps(noise(100, 120), tile=32)
    assert {trial.core[0] + sum(trial.overlap[0]) for trial in found.trials} == {32}
    assert found.trials[0].largest_error > 0.1 and found.trials[-1].largest_error < 1e-5


def test_a_fixed_size_file_is_held_against_its_widest_overlap():
    found = rfgraph.analyze(normalised(32).proto).overlaps(noise(200))
    assert found.trials[-1].overlap < found.reference_overlap and "cannot run the whole" in str(found)
    with pytest.raises(RFGraphError, match="too small to try overlaps"):
        rfgraph.analyze(normalised(32).proto).overlaps(noise(30))


def test_several_inputs_come_from_one_file(tmp_path):
    feed = two_rates_feed(80)
    report = rfgraph.analyze(two_rates().proto, {name: array.shape for name, array in two_rates_feed(40).items()})
    np.savez(tmp_path / "feed.npz", **feed)
    found = report.overlaps(tmp_path / "feed.npz", 1e-4)
    assert found.outputs == ["wave", "frames"] and found.enough.overlap == found.exact_overlap
    with pytest.raises(RFGraphError, match="also needs 'pitch'"):
        report.overlaps(feed["x"])


def test_a_part_of_a_model_is_tiled():
    model = chain((1, 1, "t"), (3, 1, 1), (5, 1, 2), (7, 1, 3))
    found = rfgraph.analyze(model.proto, source="conv0", target="conv1").overlaps(noise(64), 1e-5)
    assert found.enough.overlap == [[2, 2]]


def test_the_command(cli, tmp_path):
    sample, model = tmp_path / "x.npy", FIXTURES / "causal.onnx"
    np.save(sample, noise(2, 400))
    result = cli("tile", model, "--sample", sample, "--tolerance", "1e-5")
    assert (result.status, result.err) == (0, "") and f"Measured on {sample}" in result.out
    data = json.loads(cli("tile", model, "--sample", sample, "--tolerance", "1e-5", "--format", "json").out)
    assert data["enough"]["overlap"] == [[28, 0]]
    assert cli("tile", model, "--tolerance", "1").fails_with("add --sample")
    assert cli("tile", model, "--sample", sample, "--tolerance", "nan").fails_with("--tolerance should be")
    assert cli("tile", model, "--sample", sample, "--mean", "grey").fails_with("should be a number")
    assert cli("tile", model, "--sample", sample, "-o", sample, "--format", "json").fails_with("will not overwrite")


def test_absent_weights_are_named(cli, tmp_path, picture):
    net = Net((1, 3, "h", "w"), weights="absent")
    net.conv("x", 3, channels=(3, 1))
    assert cli("tile", net.save(tmp_path / "bare.onnx"), "--sample", picture).fails_with("trained weights", "weight0")
    assert cli("tile", FIXTURES / "unet.prototxt", "--sample", picture).fails_with("trained weights")
