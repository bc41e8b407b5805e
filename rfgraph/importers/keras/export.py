"""Has Keras export a model with every layer's output among the outputs, which ties nodes to layers on any backend."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import keras
import onnx

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import as_shape
from rfgraph.importers.onnx.schema import Proto

_CONVERTERS = {"tensorflow": "tf2onnx", "jax": "jax2onnx", "torch": "onnxscript"}  # what Keras needs on each backend


class Exported(NamedTuple):
    proto: Proto  # its outputs are one for each of `layers`, and then any that no layer gives
    layers: list[str]  # in the order of their calls; one in an inner model has that model's name and a dot before it
    outputs: list[int]  # the places of the model's own among the proto's outputs
    has_state: bool  # a call changes its variables


def exported(model: Any, input_shape: Any) -> Exported:
    backend = keras.backend.backend()
    if backend not in _CONVERTERS:
        raise RFGraphError(
            f"Keras cannot export on its {backend} backend; set KERAS_BACKEND to tensorflow, jax or torch"
        )
    if find_spec(_CONVERTERS[backend]) is None:
        raise RFGraphError(f"Keras's export needs one more package on this backend: pip install {_CONVERTERS[backend]}")
    if not model.built and input_shape is None:
        raise RFGraphError(f"{model.name}: it has no input shape yet; give one with {argument('input_shape')}")
    if not model.built:
        raise RFGraphError(f"{model.name}: it has no weights yet; call it once, or call its build method")
    inputs = _inputs(model, input_shape)
    is_free = any(None in spec.shape[1:] for spec in keras.tree.flatten(inputs))
    fixed = _at_size(inputs, input_shape)
    # TensorFlow's export keeps lengths free. PyTorch's would trace them as 1, and JAX's often cannot reckon with them.
    if backend != "tensorflow" and is_free and fixed is None:
        raise RFGraphError(
            f"{model.name}: on the {backend} backend Keras exports at one size; give it with {argument('input_shape')}"
        )
    try:
        return _export(model, inputs if backend == "tensorflow" else fixed)
    except Exception as error:  # the model's own code and three converters may raise anything
        words = " ".join(str(error).split())[:300]
        raise RFGraphError(f"{model.name}: Keras cannot export it to ONNX: {type(error).__name__}: {words}") from error


def _inputs(model: Any, input_shape: Any) -> Any:
    """A spec for each input, nested as the model takes them."""
    if getattr(model, "inputs", None):
        nested = model.inputs[0] if isinstance(model, keras.Sequential) and len(model.inputs) == 1 else model.input
        return keras.tree.map_structure(lambda x: keras.InputSpec(x.dtype, x.shape, name=x.name), nested)
    shape = (model.get_build_config() or {}).get("input_shape") if input_shape is None else input_shape
    if isinstance(shape, Mapping):
        return {name: keras.InputSpec(model.input_dtype, tuple(each), name=name) for name, each in shape.items()}
    if shape is None or any(isinstance(each, list | tuple) for each in shape):
        raise RFGraphError(f"{model.name}: it does not state its input; give its shape with {argument('input_shape')}")
    return keras.InputSpec(model.input_dtype, tuple(shape) if input_shape is None else as_shape(shape), name="input")


def _at_size(inputs: Any, input_shape: Any) -> Any:
    """With the free lengths set to the user's, and a free batch to 1. None if that leaves one free."""
    specs = keras.tree.flatten(inputs)
    given = dict(input_shape) if isinstance(input_shape, Mapping) else {specs[0].name: input_shape}
    fixed = []
    for spec in specs:
        asked = as_shape(given[spec.name]) if given.get(spec.name) is not None else ()
        asked = asked if len(asked) == len(spec.shape) else (1, *spec.shape[1:])
        shape = tuple(other if own is None else own for own, other in zip(spec.shape, asked))
        if None in shape:
            return None
        fixed.append(keras.InputSpec(spec.dtype, shape, name=spec.name))
    return keras.tree.pack_sequence_as(inputs, fixed)


def _export(model: Any, inputs: Any) -> Exported:
    seen = Exported(None, [], [], False)

    class Tapped(keras.Model):  # type: ignore[misc]
        def call(self, flat: Any, training: bool = False) -> list[Any]:
            nonlocal seen
            # The scope keeps the model's variables as they are.
            with _recorded(model) as calls, _inlined(), keras.StatelessScope() as scope:
                result = model(keras.tree.pack_sequence_as(inputs, list(flat)), training=False)
            own, tensors = _tensors(result), [tensor for _, tensor in calls]
            tensors += [tensor for tensor in own if not any(tensor is each for each in tensors)]
            places = [max(at for at, each in enumerate(tensors) if each is tensor) for tensor in own]
            seen = Exported(None, [name for name, _ in calls], places, bool(scope.state_mapping))
            return tensors

    tapped = Tapped(name="tapped")
    tapped.built = True
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = str(Path(folder) / "model.onnx")
        tapped.export(path, format="onnx", input_signature=[keras.tree.flatten(inputs)], verbose=False)
        proto = onnx.load(path)
    _spell_out_erfc(proto.graph)
    return seen._replace(proto=proto)


@contextmanager
def _inlined() -> Iterator[None]:
    """On TensorFlow, Keras puts a grouped convolution in a compiled function, which the converter cannot open."""
    if keras.backend.backend() != "tensorflow":
        yield
        return
    import tensorflow as tf

    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


def _spell_out_erfc(graph: Proto) -> None:
    """TensorFlow's GELU uses Erfc, which ONNX lacks and the converter leaves in place. It is 1 - Erf."""
    for at in reversed([at for at, node in enumerate(graph.node) if node.op_type == "Erfc"]):
        node, make = graph.node[at], onnx.helper.make_node
        x, erf, unit, one = node.input[0], *(f"{node.output[0]}/{part}" for part in ("erf", "unit", "one"))
        node.op_type, node.input[:] = "Sub", [one, erf]
        graph.node.insert(at, make("CastLike", [unit, x], [one]))
        graph.node.insert(at, make("Constant", [], [unit], value_float=1.0))
        graph.node.insert(at, make("Erf", [x], [erf]))


@contextmanager
def _recorded(model: Any) -> Iterator[list[tuple[str, Any]]]:
    """Meanwhile, each call of a layer is listed with its first output."""
    calls: list[tuple[str, Any]] = []

    def recording(name: str, call: Any) -> Any:
        @wraps(call)
        def record(*arguments: Any, **keywords: Any) -> Any:
            result = call(*arguments, **keywords)
            calls.extend((name, tensor) for tensor in _tensors(result)[:1])
            return result

        return record

    layers = {id(layer): (name, layer, vars(layer).get("call")) for name, layer in _layers(model, "")}
    try:
        for name, layer, _ in layers.values():
            vars(layer)["call"] = recording(name, layer.call)
        yield calls
    finally:
        for _, layer, own_call in layers.values():
            vars(layer).pop("call", None)
            if own_call is not None:
                vars(layer)["call"] = own_call


def _layers(model: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _layers(layer, f"{prefix}{layer.name}.")
        else:
            yield prefix + layer.name, layer


def _tensors(nested: Any) -> list[Any]:
    return [each for each in keras.tree.flatten(nested) if keras.ops.is_tensor(each)]
