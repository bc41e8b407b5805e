import architectures
import pytest
from conftest import FIXTURES
from models import Net

import rfgraph
from rfgraph.engine import figures
from rfgraph.engine.results import AxisFigures
from rfgraph.graph import steps
from rfgraph.importers.onnx.node import RULES


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.onnx")), ids=lambda path: path.stem)
def test_it_measures_every_layer_of_the_fixtures(path):
    result, count = rfgraph.verify(path), len(rfgraph.analyze(path))
    assert (result.differences, result.regions, result.fields, result.unmeasured) == ([], count, count, {})


def test_it_needs_no_weights():
    result = rfgraph.verify(architectures.resnet50("absent").model())
    assert (result.ok, result.unmeasured) == (True, {})


def test_it_catches_a_window_that_ignores_its_padding(cli, monkeypatch):
    taps = steps.Window.taps
    monkeypatch.setattr(steps.Window, "taps", lambda self, outputs: taps(self, outputs) + self.before)
    result = cli("verify", FIXTURES / "residual.onnx")
    assert result.status == 1
    assert "stem: on axis 2" in result.out


@pytest.mark.parametrize("error", [-1, 1])
def test_it_catches_a_wrong_field_where_the_regions_are_right(monkeypatch, error):
    monkeypatch.setattr(figures, "AxisFigures", lambda rf, *rest: AxisFigures(rf + error, *rest))
    assert f"conv1: rf on axis 2 is {11 + error}, measured 11" in rfgraph.verify(FIXTURES / "alexnet.onnx").differences


def test_it_catches_a_norm_taken_for_pointwise(monkeypatch):
    monkeypatch.setitem(RULES.entries, ("", "InstanceNormalization"), RULES.find("Relu"))
    assert "measured as global" in rfgraph.verify(architectures.speech_encoder().model()).differences[0]


def test_it_names_what_it_cannot_measure(cli, tmp_path):
    net = Net([1, 1, 16])
    net.op("NonZero", net.conv("x", 3), name="found")
    result = cli("verify", net.save(tmp_path / "net.onnx"))
    assert result.status == 1
    assert "could not confirm:\n- found: its status is dynamic" in result.out
    assert "in 1 of 2 tensors" in result.out
    assert "Not measured: found: its status is dynamic" in result.out


@pytest.mark.parametrize("error", [-1, 1])
def test_it_catches_a_wrong_start_where_the_regions_are_right(monkeypatch, error):
    start = figures._start
    monkeypatch.setattr(figures, "_start", lambda reach: start(reach) + error)
    assert "stride and start on axis 2" in rfgraph.verify(FIXTURES / "causal.onnx").differences[0]
