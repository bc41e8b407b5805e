"""A `Runner` for TFLite models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from rfgraph.importers.tflite.structure import Operator, Subgraph
from rfgraph.importers.tflite.tensors import DTYPES
from rfgraph.runtime.runner import Arrays, Port, RunError
from rfgraph.runtime.tflite.floats import make_float

if TYPE_CHECKING:
    from rfgraph.importers.tflite.walk import TfliteModel

_FAILURES = (ValueError, RuntimeError)  # what LiteRT raises
_SQUASHING = frozenset(("LOGISTIC", "TANH", "QUANTIZE", "DEQUANTIZE"))


class TfliteRunner:
    """Runs a signature, or its part from the tensor `source` to the tensors `outputs`.

    Every call starts from the model's first state. Quantised tensors are passed as the whole numbers that they hold.
    With `sensitive`, nothing flattens small changes: it runs in floats, and leaves out an output's last sigmoid.
    """

    filled: Sequence[str] = ()

    def __init__(
        self,
        model: TfliteModel,
        source: str | None = None,
        outputs: Sequence[str] | None = None,
        *,
        sensitive: bool = False,
    ) -> None:
        graph = model.subgraphs[model.signature.subgraph]
        self.outputs = list(dict.fromkeys(outputs or [model.names[index] for index in graph.outputs]))
        ends = {name: _index(model, name) for name in self.outputs}
        starts = [*graph.inputs, *([_index(model, source)] if source else [])]
        if sensitive:
            ends = {name: _before_squashing(graph, index, starts) for name, index in ends.items()}
        places, needed = _needed(graph, starts, list(ends.values()))
        fed = {model.names[index]: index for index in starts if index in needed}
        whole = _part(model, places, fed, ends)
        if sensitive:
            try:
                make_float(whole)
            except ValueError as error:
                raise RunError(f"its quantised weights do not fit their shapes: {error}") from None
        tensors = whole.subgraphs[model.signature.subgraph].tensors
        self.inputs = [_port(graph, name, index, tensors[index].type) for name, index in fed.items()]
        self._content = _packed(whole)
        self._has_state = bool(model.state)
        # The plain kernels are the definition; but only the default delegate knows MediaPipe's operators.
        self._kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        if any(graph.operators[place].is_custom for place in places):
            self._kernels = OpResolverType.AUTO
        self._run = self._loaded()

    def _loaded(self) -> Any:
        try:
            interpreter = Interpreter(model_content=self._content, experimental_op_resolver_type=self._kernels)
            return interpreter.get_signature_runner()
        except _FAILURES as error:
            raise RunError(f"LiteRT cannot load it: {_brief(error)}") from error

    def __call__(self, feed: Arrays) -> Arrays:
        arrays = {port.name: np.require(feed[port.name], port.dtype, "C") for port in self.inputs}
        run = self._loaded() if self._has_state else self._run
        try:
            return dict(run(**arrays))
        except _FAILURES as error:
            self._run = self._loaded()  # a failure may leave it half resized
            raise RunError(f"LiteRT cannot run it: {_brief(error)}") from error


def _index(model: TfliteModel, name: str) -> int:
    if name not in model.names:
        raise RunError(f"'{name}' lies inside an operator, a loop or a branch")
    return model.names.index(name)


def _before_squashing(graph: Subgraph, index: int, starts: list[int]) -> int:
    for operator in reversed(graph.operators):
        if operator.name in _SQUASHING and operator.outputs == [index] and operator.inputs[0] not in starts:
            index = operator.inputs[0]
    return index


def _needed(graph: Subgraph, starts: list[int], ends: list[int]) -> tuple[list[int], set[int]]:
    """The places of the operators that it takes to get from some tensors to others, and the tensors that they read."""
    needed, places = set(ends), []

    def matters(operator: Operator) -> bool:
        if operator.outputs:
            return any(index in needed and index not in starts for index in operator.outputs)
        return not operator.inputs or operator.inputs[0] in needed  # it sets a variable or a table that is read later

    for place in reversed(range(len(graph.operators))):
        if matters(graph.operators[place]):
            places.append(place)
            needed.update(graph.operators[place].inputs)
    return places[::-1], needed


def _port(graph: Subgraph, name: str, index: int, kind: int) -> Port:
    tensor = graph.tensors[index]
    if kind == schema.TensorType.FLOAT32:
        tensor = tensor._replace(type="FLOAT32")
    if tensor.type not in DTYPES:
        raise RunError(f"input '{name}' is not a tensor of plain numbers")
    is_fixed = [index in graph.inputs and dim not in tensor.free_dims for dim in range(len(tensor.shape))]
    return Port(
        name, tuple(length if fixed else None for length, fixed in zip(tensor.shape, is_fixed)), DTYPES[tensor.type]
    )


def _part(model: TfliteModel, places: list[int], inputs: dict[str, int], outputs: dict[str, int]) -> Any:
    """The file as a `ModelT` with just one signature, which has these operators, inputs and outputs."""
    try:
        content = model.store.read(0, model.store.size)
    except OSError as error:
        raise RunError(f"its file cannot be read again: {error.strerror or error}") from None
    whole = schema.ModelT.InitFromPackedBuf(content)
    for buffer in whole.buffers or ():
        if buffer.offset > 1:  # its place in the file is about to change
            buffer.data, buffer.offset, buffer.size = np.frombuffer(content, "u1", buffer.size, buffer.offset), 0, 0
    graph = whole.subgraphs[model.signature.subgraph]
    graph.operators = [graph.operators[place] for place in places]
    graph.inputs, graph.outputs = list(inputs.values()), list(outputs.values())
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = "part", model.signature.subgraph
    signature.inputs, signature.outputs = _tensor_maps(inputs), _tensor_maps(outputs)
    whole.signatureDefs = [signature]
    return whole


def _packed(whole: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _tensor_maps(indices: dict[str, int]) -> list[Any]:
    entries = [schema.TensorMapT() for _ in indices]
    for entry, (name, index) in zip(entries, indices.items()):
        entry.name, entry.tensorIndex = name, index
    return entries


def _brief(error: Exception) -> str:
    text = " ".join(str(error).split())
    return (text if len(text) <= 200 else f"{text[:200]} ...").rstrip(".")
