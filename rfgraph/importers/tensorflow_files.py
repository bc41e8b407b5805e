"""Keras and TensorFlow files, which only their frameworks can open: what each is, and the Python that opens it."""

import re
from pathlib import Path

_KERAS = "import keras, rfgraph; print(rfgraph.analyze(keras.saving.load_model({path!r}, compile=False)))"
_SAVED_MODEL = (
    "import rfgraph, tf2onnx; graph, inputs, outputs = tf2onnx.tf_loader.from_saved_model({path!r}, None, None); "
    "print(rfgraph.analyze(tf2onnx.convert.from_graph_def(graph, input_names=inputs, output_names=outputs)[0]))"
)
_FROZEN_GRAPH = (
    "import rfgraph, tensorflow as tf, tf2onnx; "
    "graph = tf.compat.v1.GraphDef.FromString(open({path!r}, 'rb').read()); "
    "read = {{name.split(':')[0] for node in graph.node for name in node.input}}; "
    "inputs = [node.name + ':0' for node in graph.node if node.op == 'Placeholder']; "
    "ends = [node for node in graph.node if node.name not in read and node.input]; "
    "outputs = [node.name + ':0' for node in ends if node.op != 'NoOp']; "
    "print(rfgraph.analyze(tf2onnx.convert.from_graph_def(graph, input_names=inputs, output_names=outputs)[0]))"
)
_LENGTH = rb"[\x80-\xff]{0,4}[\x01-\x7f]"  # of a protobuf field


def folder_advice(folder: Path) -> str | None:
    if (folder / "saved_model.pb").is_file():
        return (
            f"a TensorFlow SavedModel; with tf2onnx installed, run in Python: {_SAVED_MODEL.format(path=str(folder))}"
        )
    if (folder / "config.json").is_file() and (folder / "model.weights.h5").is_file():
        return f"a Keras model; run in Python: {_KERAS.format(path=str(folder))}"
    return None


def file_advice(head: bytes, path: Path) -> str | None:
    def begins(pattern: bytes) -> bool:
        return re.match(pattern, head, re.DOTALL) is not None

    if begins(rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)"):
        return f"a Keras model; run in Python: {_KERAS.format(path=str(path))}"
    if begins(rb"\x89HDF") and path.name.endswith(".weights.h5"):
        return "a file of Keras weights, with no layers; build the model in Python, and pass it to rfgraph.analyze"
    if begins(rb"\x89HDF"):
        return (
            f"an HDF5 file; for Caffe pass the prototxt, and for Keras run in Python: {_KERAS.format(path=str(path))}"
        )
    # Version 1 and a long graph. In an ONNX file the second field is the producer's short name.
    if begins(rb"\x08\x01\x12[\x80-\xff]" + _LENGTH + rb"[\n\x12]"):
        return folder_advice(path.parent) or "part of a TensorFlow SavedModel; pass its whole folder"
    # A node, with a name and then an operator.
    if begins(rb"\n" + _LENGTH + rb"\n" + _LENGTH + rb"[ -~]+\x12[\x01-\x40][A-Z]"):
        return (
            f"a frozen TensorFlow graph; with tf2onnx installed, run in Python: {_FROZEN_GRAPH.format(path=str(path))}"
        )
    return None
