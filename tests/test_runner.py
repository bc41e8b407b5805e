import numpy as np
import onnx
import pytest
from brute_force import runner
from models import Net

from rfgraph.importers import open_recipe
from rfgraph.runtime.onnx.runner import OnnxRunner
from rfgraph.runtime.runner import Port, RunError

X = np.random.default_rng(0).standard_normal((1, 200, 8)).astype(np.float32)


def two_layers(weights="random"):
    """The first weight is large enough to be handed over beside the graph."""
    net = Net([1, 200, "time"], weights=weights)
    net.conv(net.conv("x", 3, channels=(200, 200), name="first"), 1, channels=(200, 4), name="second")
    return net.model()


def opened(model, *part):
    return OnnxRunner(open_recipe(model, "test", None).model, *part)


@pytest.mark.parametrize("in_side_file", [False, True])
def test_it_runs_a_file_on_its_own_weights(tmp_path, in_side_file):
    onnx.save(two_layers(), tmp_path / "net.onnx", save_as_external_data=in_side_file)
    model = opened(tmp_path / "net.onnx")
    assert (model.inputs, model.outputs, model.filled) == ([Port("x", (1, 200, None), X.dtype)], ["second"], [])
    np.testing.assert_array_equal(model({"x": X})["second"], runner(two_layers())(X)[0])


def test_it_fills_absent_weights_and_leaves_the_model_as_it_was():
    proto = two_layers("absent")
    model = opened(proto)
    assert sorted(model.filled) == ["weight0", "weight1"]
    assert 0.5 < model({"x": X})["second"].std() < 4
    assert proto == two_layers("absent")


def test_the_parts_of_a_model_make_up_the_whole():
    head, tail = opened(two_layers(), None, ["first"]), opened(two_layers(), "first")
    np.testing.assert_array_equal(tail(head({"x": X}))["second"], runner(two_layers())(X)[0])


def test_an_input_that_does_not_fit_is_an_error():
    with pytest.raises(RunError, match="cannot run it"):
        opened(two_layers())({"x": X[..., :2]})
