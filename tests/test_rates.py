"""Positions as time: the input's rate, the output's, and the time axis of a spectrogram."""

import json

import architectures
import pytest
from conftest import FIXTURES
from models import Net

import rfgraph


@pytest.fixture
def spectrogram(tmp_path):
    """3 bins by 7 frames, of which 2 lie ahead."""
    net = Net([1, 1, 16, 50])
    net.conv("x", [3, 7], pad=[1, 4, 1, 2], name="y")
    return net.save(tmp_path / "spectrogram.onnx")


@pytest.fixture
def vocoder(tmp_path):
    net = Net([1, 1, 40])
    net.deconv(net.conv("x", 7, pad=3), 256, 256, name="audio")
    return net.save(tmp_path / "vocoder.onnx")


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ([], [], "receptive field 3x7 (70 ms), effective 3x7 (70 ms), stride 1 (10 ms)"),
        ([], ["--format", "markdown"], "| 3x7 | 70 ms |"),
        ([], ["--format", "html"], '"clock":{"at":1,"rate":100.0}'),
        (["region"], ["y", "5,10"], "60 ms to 130 ms"),
        (["region"], ["y", "5,10", "--reverse"], "(100 ms to 110 ms)"),
        (["explain"], [], "7  70 ms"),
    ],
)
def test_a_rate_applies_to_the_time_axis(cli, spectrogram, before, after, shown):
    result = cli(*before, spectrogram, *after, "--rate", 100, "--time-axis", 3)
    assert (result.status, result.err) == (0, "")
    assert shown in result.out and "100 positions of x a second along axis 3" in result.out
    assert " 30 ms" not in result.out  # the bins


def test_a_rate_asks_for_the_time_axis(cli):
    result = cli(FIXTURES / "alexnet.onnx", "--rate", 100)
    assert (result.out, "--time-axis" in result.err) == (cli(FIXTURES / "alexnet.onnx").out, True)


def test_the_rate_of_the_output(cli, vocoder):
    result = cli(vocoder, "--output-rate", 22050)
    assert "86.13 positions of x a second, which is 22,050 of audio" in result.out
    assert "receptive field 7 (81.27 ms)" in result.out and result.err == ""
    assert cli(vocoder, "--rate", 22050 / 256) == result
    assert cli(vocoder, "--rate", 86, "--output-rate", 22050).fails_with("--rate or --output-rate")


def test_an_absurd_rate(cli, vocoder, spectrogram, tmp_path):
    assert "5,644,800 of 'audio'" in (error := cli(vocoder, "--rate", 22050).err) and "--output-rate" in error
    assert "as --rate" in cli(vocoder, "--output-rate", 86).err
    assert "as --rate" in cli(architectures.speech_encoder().save(tmp_path / "e.onnx"), "--output-rate", 16000).err
    assert "hop" in cli(spectrogram, "--rate", 16000, "--time-axis", 3).err


def test_each_input_has_its_own_rate(cli, tmp_path):
    net = Net([1, 1, 20])
    net.op("Add", net.conv("x", 3, pad=1), net.conv(net.input("pitch", [1, 1, 80]), 4, 4), name="y")
    model = net.save(tmp_path / "two.onnx")
    shown = cli(model, "--rate", 100).out
    assert "from x: receptive field 3 (30 ms)" in shown and "from pitch: receptive field 4 (10 ms)" in shown
    assert "10 ms to 20 ms" in cli("region", model, "y", 1, "--input", "pitch", "--rate", 400).out


def test_several_models_at_one_output_rate(cli, vocoder):
    rows = json.loads(cli(vocoder, FIXTURES / "causal.onnx", "--output-rate", 25600, "--format", "json").out)
    assert [(row["rate"], row["seconds"]) for row in rows] == [(100, 7 / 100), (25600, 29 / 25600)]
    assert "70 ms" in cli(vocoder, vocoder, "--rate", 100).out
    assert rfgraph.summarize(vocoder, rate=100)[0].seconds == 0.07
