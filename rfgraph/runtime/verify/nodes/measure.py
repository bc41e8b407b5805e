"""Runs a graph node by node on marks in place of values. It uses none of the engine's or the importers' rules."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Generator, Iterator, Mapping, MutableMapping, Sequence
from graphlib import TopologicalSorter

import numpy as np

from rfgraph.errors import LimitError
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.onnx.tensors import DTYPES, Store
from rfgraph.runtime.onnx.graphs import all_nodes, names_read, without_functions
from rfgraph.runtime.onnx.session import opsets_of
from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor
from rfgraph.runtime.verify.nodes.marks import MOST_ELEMENTS, Marked, Shape, along, union
from rfgraph.runtime.verify.nodes.notes import results_with_notes
from rfgraph.runtime.verify.nodes.operators import Proto, Runtime, UnmeasurableError, attributes

Outcome = Tensor | UnmeasurableError

_WEIGHT = 1 << 20  # a weight with more elements is not read
_TAKE_WEIGHTS = ("Conv", "Gemm", "MatMul", "Gather", "LSTM", "GRU", "RNN", "DequantizeLinear")  # or part of the name
_TAKE_CHANNELS = ("Conv", "ConvTranspose", "DepthToSpace", "Col2Im")
_DOMAINS = ("", "ai.onnx", "com.microsoft")  # others reuse the names of operators for other layouts


class Measurement:
    def __init__(self, model: Proto, store: Store) -> None:
        self._model = without_functions(model)
        self._store = store
        self._runtime = Runtime(opsets_of(model))
        self._memo: dict[object, object] = {}
        self._masked_constants: set[str] = set()
        self.read_as_channels: dict[int, str] = {}  # of the last run: by axis, the first layer that takes it so
        self._not_weights = {
            name
            for node in all_nodes(self._model.graph.node)
            if not any(op in node.op_type for op in _TAKE_WEIGHTS)
            for name in node.input
        }

    @property
    def departures(self) -> list[str]:
        """The nodes at which ONNX Runtime has been seen to depart from the specification."""
        return self._runtime.departures

    def run(self, shapes: Mapping[str, Shape], root: str, axes: Sequence[int]) -> Iterator[tuple[str, Outcome]]:
        """Every tensor in turn. `shapes` has the inputs' shapes, and the root's if it is not an input."""
        self._root, self._axes, self._seed = root, axes, Marked.seed(shapes[root], axes)
        self.read_as_channels = {}
        values: dict[str, Outcome] = {
            name: Marked.blank(shape, len(self._seed.marks)) for name, shape in shapes.items()
        }
        values[root] = self._seed
        yield from self._graph(self._model.graph, values)

    def _graph(self, graph: Proto, values: MutableMapping[str, Outcome]) -> Iterator[tuple[str, Outcome]]:
        stored = {tensor.name: tensor for tensor in graph.initializer}
        reads = [set(names_read(node)) for node in graph.node]
        producers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
        readers = Counter([name for names in reads for name in names] + [output.name for output in graph.output])
        order: Sequence[int] = range(len(reads))
        if any(producers.get(name, -1) >= at for at, names in enumerate(reads) for name in names):
            order = list(
                TopologicalSorter(
                    {at: [producers[name] for name in names if name in producers] for at, names in enumerate(reads)}
                ).static_order()
            )
        for at in order:
            node = graph.node[at]
            values.update(
                {
                    name: self._constant(stored[name], name)
                    for name in reads[at]
                    if name in stored and name not in values
                }
            )
            try:
                results = (yield from self._branch(node, values)) if node.op_type == "If" else self._node(node, values)
            except UnmeasurableError as error:
                results = [error.with_traceback(None)] * len(node.output)
            absent = UnmeasurableError(f"the later outputs of {node.op_type} are not measured")
            for name, result in zip(node.output, [*results, *[absent] * len(node.output)]):
                values[name] = self._seed if name == self._root else result
                yield name, values[name]
            readers.subtract(reads[at])
            for name in reads[at]:
                if not readers[name] and (name in producers or name in stored):
                    values.pop(name, None)

    def _node(self, node: Proto, values: Mapping[str, Outcome]) -> Sequence[Outcome]:
        inputs = [_usable(values.get(name)) if name else None for name in node.input]
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [self._constant(node.attribute[0].t, node.output[0])]
        if any(attribute.HasField("g") for attribute in node.attribute):
            raise UnmeasurableError(f"{node.op_type} is not measured")
        if node.domain not in _DOMAINS:
            raise UnmeasurableError(f"operators of {node.domain} are not measured")
        if _makes_masked_constant(node, inputs, self._masked_constants):
            self._masked_constants.update(node.output)
        if node.op_type == "Identity" or any(isinstance(each, Marked) for each in inputs):
            call = Call(node, inputs, self._runtime, len(self._seed.marks), self._memo, self._masked_constants)
            if node.op_type in _TAKE_CHANNELS and isinstance(inputs[0], Marked):
                self._note_channels(node, inputs[0])
            try:
                return results_with_notes(call)
            except (ValueError, LookupError, TypeError):  # operands that do not match, or that are missing
                raise UnmeasurableError(f"{node.op_type} does not fit at this size") from None
        results = self._runtime.copy_of(node)(*(each if isinstance(each, np.ndarray) else None for each in inputs))
        return [
            each if isinstance(each, np.ndarray) else UnmeasurableError("sequences are not measured")
            for each in results
        ]

    def _note_channels(self, node: Proto, x: Marked) -> None:
        for at, axis in enumerate(self._axes):
            first, last = (along(mark.ravel(), 1, len(x.shape)) for mark in self._seed.marks[3 * at : 3 * at + 2])
            is_untouched = np.array_equal(x.marks[3 * at], first) and np.array_equal(x.marks[3 * at + 1], last)
            if is_untouched and first.size > 1:
                self.read_as_channels.setdefault(axis, node.name or node.output[0])

    def _branch(
        self, node: Proto, values: MutableMapping[str, Outcome]
    ) -> Generator[tuple[str, Outcome], None, Sequence[Outcome]]:
        condition, options = _usable(values.get(node.input[0])), []
        for name, truth in (("then_branch", True), ("else_branch", False)):
            if isinstance(condition, Marked) or bool(condition.item()) == truth:
                graph, inner = attributes(node)[name], ChainMap[str, Outcome]({}, values)
                yield from self._graph(graph, inner)
                options.append(
                    [
                        inner.get(output.name, UnmeasurableError("a branch returns a constant"))
                        for output in graph.output
                    ]
                )
        if not isinstance(condition, Marked):
            return options[0]
        chosen = condition.reduced(range(len(condition.shape))).arranged([])
        pairs = [[each for each in map(_usable, pair) if isinstance(each, Marked)] for pair in zip(*options)]
        if any(len(pair) != 2 or pair[0].shape != pair[1].shape for pair in pairs):
            raise UnmeasurableError("the branches of If differ in shape")
        return [union([*pair, chosen], pair[0].shape) for pair in pairs]

    def _constant(self, tensor: Proto, name: str) -> Outcome:
        """Weights need no values: ones stand in for any that are large or absent."""
        shape, dtype = tuple(tensor.dims), DTYPES.get(tensor.data_type, np.dtype(np.float32))
        size = np.prod(shape, dtype=float)
        if size > MOST_ELEMENTS * 4:
            return UnmeasurableError("a constant is too large to hold")
        try:
            if size <= (MOST_ELEMENTS if name in self._not_weights or dtype == np.int64 else _WEIGHT):
                return self._store.array(tensor)
        except (UnavailableError, LimitError, ValueError):  # absent, too large to read, or shorter than its shape
            if dtype == np.int64:
                return UnmeasurableError(f"the positions in '{tensor.name}' cannot be read")
        return np.broadcast_to(np.ones((), dtype), shape)


def _usable(outcome: Outcome | None) -> Tensor:
    if outcome is None or isinstance(outcome, UnmeasurableError):
        raise UnmeasurableError(*(outcome.args if outcome else ["a sparse constant is not read"]))
    return outcome


def _makes_masked_constant(node: Proto, inputs: Sequence[Tensor | None], masked: set[str]) -> bool:
    constants = [each for each in inputs if isinstance(each, np.ndarray)]
    if len(constants) < len(inputs):
        return False
    if node.op_type in ("Where", "Trilu") or not masked.isdisjoint(node.input):
        return True
    return node.op_type == "Mul" and any(not each.all() and ((each == 0) | (each == 1)).all() for each in constants)
