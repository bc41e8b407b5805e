"""Live Keras models, on whichever backend KERAS_BACKEND names; and the files that only Keras or TensorFlow open."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest

import rfgraph


@pytest.fixture(scope="module")
def keras():
    try:
        import keras
    except ImportError:
        pytest.skip("needs keras, a backend, and the package that exports ONNX on it")
    return keras


def residual(keras, size=40):
    layers, x = keras.layers, keras.Input((size, size, 3), name="picture")
    stem = layers.Conv2D(4, 5, strides=2, padding="same", activation="tanh", name="stem")(x)
    shared = layers.DepthwiseConv2D(3, padding="same", dilation_rate=2, name="shared")
    y = shared(shared(layers.Dropout(0.5, name="drop")(layers.BatchNormalization(name="norm")(stem))))
    inner = keras.Sequential([layers.AveragePooling2D(2, name="pool"), layers.Conv2D(2, 1, name="head")], name="top")
    return keras.Model(x, inner(layers.Add(name="sum")([y, stem])), name="net")


def rows_read(keras, model, size, unit):
    """The rows of the input that change one unit, by running the model."""
    x = np.random.default_rng(0).normal(size=(size + 1, size, size, 3)).astype("f4")
    x[:] = x[0]
    for row in range(size):
        x[row + 1, row] += 3
    y = keras.ops.convert_to_numpy(model(x))[:, unit, unit]
    changed = np.flatnonzero(np.abs(y[1:] - y[0]).max(1) > 1e-6)
    return int(changed[0]), int(changed[-1])


def test_layers_have_their_names_and_the_fields_that_running_shows(keras):
    model = residual(keras)
    calls = [vars(layer).get("call") for layer in model.layers]
    report = rfgraph.analyze(model)
    assert (report.title, report.input().name, report.input().axes) == ("net", "picture", (1, 2))
    first, last = rows_read(keras, model, 40, 5)
    assert report["head"].rf == report["top"].rf == report["top.head"].rf == (last - first + 1,) * 2
    assert [report[name].rf[0] for name in ("stem", "norm", "drop", "shared", "shared#2")] == [5, 5, 5, 13, 21]
    assert (report["stem"].name, report["stem"].shape) == ("stem", (1, 20, 20, 4))
    assert report.outputs == ["head"] and report.tiling().seamless is True
    assert rfgraph.analyze(report.graph, source="shared", target="sum")["shared#2"].rf == (5, 5)
    assert [vars(layer).get("call") for layer in model.layers] == calls


def test_free_lengths(keras):
    report = rfgraph.analyze(residual(keras, None), (1, 64, 48, 3))
    assert (report["head"].shape, report["head"].rf) == ((1, 16, 12, 2), (23, 23))


def test_grouped_convolutions_and_gelu_are_followed_and_verified(keras):
    grouped = keras.layers.Conv2D(4, 3, groups=2, activation="gelu", name="grouped")
    model = keras.Sequential([keras.Input((16, 16, 4)), grouped, keras.layers.Conv2D(2, 3, name="last")])
    assert rfgraph.analyze(model)["last"].rf == (5, 5)
    assert rfgraph.verify(model).ok


def test_a_subclass_with_two_outputs(keras):
    class Causal(keras.Model):
        def __init__(self):
            super().__init__()
            self.steps = [keras.layers.Conv1D(2, 3, padding="causal", dilation_rate=d, name=f"d{d}") for d in (1, 4)]

        def call(self, x):
            first = self.steps[0](x)
            return first, self.steps[1](first) + first

    model = Causal()
    with pytest.raises(rfgraph.RFGraphError, match="call it once"):
        rfgraph.analyze(model, (1, 50, 2))
    model(np.zeros((1, 50, 2), "f4"))
    report = rfgraph.analyze(model)
    assert [report[name].rf for name in report.outputs] == [(3,), (11,)]
    assert report.tiling().causal == [True]


def test_two_inputs_by_name(keras):
    inputs = {name: keras.Input((32, 2), name=name) for name in ("mel", "pitch")}
    y = keras.layers.Conv1D(2, 5, padding="same", name="wide")(inputs["pitch"])
    y = keras.layers.Conv1D(2, 3, name="out")(keras.layers.Concatenate()([inputs["mel"], y]))
    report = rfgraph.analyze(keras.Model(inputs, y))
    assert [report.row("out", name).rf for name in inputs] == [(3,), (7,)]


def test_variables_that_a_call_changes_withhold_the_yes_and_stay_as_they_are(keras):
    class Counting(keras.layers.Layer):
        def build(self, shape):
            self.count = self.add_weight(shape=(), initializer="ones", trainable=False)

        def call(self, x):
            self.count.assign_add(1.0)
            return x * self.count

    model = keras.Sequential([keras.Input((20, 1)), keras.layers.Conv1D(1, 3), Counting()])
    before = [each.copy() for each in model.get_weights()]
    assert rfgraph.analyze(model).tiling().seamless is None
    assert all(map(np.array_equal, before, model.get_weights()))


def advice(path):
    with pytest.raises(rfgraph.RFGraphError) as error:
        rfgraph.analyze(path)
    return str(error.value).partition("run in Python: ")[2]


def shown_by(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("name", ["net.keras", "it's.h5"])
def test_the_lines_for_a_keras_file_open_it(keras, tmp_path, name):
    residual(keras).save(tmp_path / name)
    assert "receptive field 23x23," in shown_by(advice(tmp_path / name))


def test_the_lines_for_tensorflow_files_open_them(keras, tmp_path):
    if keras.backend.backend() != "tensorflow":
        pytest.skip("needs the tensorflow backend")
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = residual(keras)
    model.export(tmp_path / "saved", verbose=False)
    frozen = convert_variables_to_constants_v2(tf.function(model).get_concrete_function(tf.TensorSpec((1, 40, 40, 3))))
    (tmp_path / "frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    assert advice(tmp_path / "saved") == advice(tmp_path / "saved" / "saved_model.pb")
    for name in ("saved", "frozen.pb"):
        assert "receptive field 23x23," in shown_by(advice(tmp_path / name))


def test_files_are_told_apart_without_their_frameworks(tmp_path, cli):
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.writestr("metadata.json", "{}")
    (tmp_path / "b.h5").write_bytes(b"\x89HDF\r\n\x1a\n\0")
    (tmp_path / "c.weights.h5").write_bytes(b"\x89HDF\r\n\x1a\n\0")
    (tmp_path / "d.pb").write_bytes(b"\n\x14\n\x01x\x12\x0bPlaceholder\0\0\0\0")
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x90\x03\n\0")
    for name, words in {
        "a.keras": f"load_model({str(tmp_path / 'a.keras')!r}",
        "b.h5": "keras.saving.load_model",
        "c.weights.h5": "no layers",
        "d.pb": "GraphDef",
        "saved_model.pb": f"from_saved_model({str(tmp_path)!r}",
        "": f"from_saved_model({str(tmp_path)!r}",
    }.items():
        assert cli(tmp_path / name).fails_with(words)
