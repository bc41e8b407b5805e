"""Walks one signature of a TFLite model, with the subgraphs that it calls, and hands each operator to its rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument, no_such
from rfgraph.graph.outputs import Output
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import MISSING, Value
from rfgraph.importers.model import Declared
from rfgraph.importers.tflite import ops  # noqa: F401  (registers the rules)
from rfgraph.importers.tflite.call import CUSTOM, RULES, Op
from rfgraph.importers.tflite.structure import Operator, Signature, Structure, Subgraph, Tensor
from rfgraph.importers.tflite.tensors import Store
from rfgraph.importers.tflite.variables import carried_state
from rfgraph.ops.builder import Builder, Site

_USUAL_SIGNATURE = "serving_default"


class TfliteModel:
    """Each variable that carries state appears as an input, and its next value as the output `NAME_out`."""

    fixes_size = True
    is_portable = True

    def __init__(self, structure: Structure, store: Store, signature: str | None) -> None:
        self.subgraphs, self.store = structure.subgraphs, store
        self.signature, self._note = _chosen(structure.signatures, signature)
        graph = self.subgraphs[self.signature.subgraph]
        if not graph.operators:
            raise RFGraphError("the TFLite file has no layers; it may be truncated, so download or convert it again")
        if not graph.inputs:
            raise RFGraphError("the model has no inputs")
        self.names = _names(graph, self.signature)
        self.state = carried_state(self.subgraphs, self.signature.subgraph)
        self.inputs = {self.names[index]: _declared(graph.tensors[index]) for index in graph.inputs}
        for name, tensor in self.state.items():
            if name in self.inputs:
                raise RFGraphError(f"'{name}' is both an input and a variable")
            self.inputs[name] = tuple(max(length, 1) for length in tensor.shape)
        self.takes_tokens = graph.tensors[graph.inputs[0]].type in ("INT32", "INT64")

    def build(self, builder: Builder) -> Sequence[Value]:
        graph = self.subgraphs[self.signature.subgraph]
        builder.warnings += filter(None, [self._note])
        inputs = {index: builder.input(self.names[index]) for index in dict.fromkeys(graph.inputs)}
        before = {name: builder.input(name, "Variable") for name in self.state}
        scope = Scope(self, builder, graph, self.names, dict(before))
        outputs = scope.run(inputs)
        return [*outputs, *(_next_state(builder, name, before[name], scope.variables[name]) for name in self.state)]

    def is_resized(self, builder: Builder) -> bool:
        """Whether an input differs from its shape in the file, so that the other shapes there do not hold."""
        graph = self.subgraphs[self.signature.subgraph]
        return any(builder.shapes[self.names[index]] != graph.tensors[index].shape for index in graph.inputs)


@dataclass(eq=False, repr=False)
class Scope:
    """One run of one subgraph."""

    model: TfliteModel
    builder: Builder
    graph: Subgraph
    names: Sequence[str]  # of its tensors
    variables: dict[str, Value]
    handles: dict[Value, str] = field(default_factory=dict)
    prefix: str = ""  # keeps apart the layers of a subgraph that runs more than once
    depth: int = 0

    def run(self, inputs: Mapping[int, Value]) -> list[Value]:
        values = dict(inputs)
        for operator in self.graph.operators:
            self._run_operator(operator, values)
        return [self._value(index, values, "the graph") for index in self.graph.outputs]

    def call(self, index: int, inputs: Sequence[Value], prefix: str) -> list[Value]:
        limits.require(self.depth + 1, limits.NESTING, "the nesting of subgraphs")
        if not 0 <= index < len(self.model.subgraphs):
            raise RFGraphError(f"it calls subgraph {index}, which the file does not have")
        graph = self.model.subgraphs[index]
        if len(inputs) != len(graph.inputs):
            raise RFGraphError(f"it passes {len(inputs)} tensors to a subgraph that takes {len(graph.inputs)}")
        self.builder.count += 1  # so that calls of empty subgraphs meet the limit too
        limits.require(self.builder.count, limits.NODES, "the number of layers")
        inner = replace(self, graph=graph, names=(), prefix=prefix, depth=self.depth + 1)
        return inner.run(dict(zip(graph.inputs, inputs)))

    def _value(self, index: int, values: dict[int, Value], reader: str) -> Value:
        tensor = self.graph.tensors[index]
        if tensor.is_variable and tensor.name in self.variables:
            return self.variables[tensor.name]
        if index not in values:
            if tensor.data is None and 0 not in tensor.shape:
                raise RFGraphError(f"{reader} reads the tensor '{tensor.name}', which nothing produces")
            values[index] = self.model.store.value(tensor, self.builder.budget)
        return values[index]

    def _run_operator(self, operator: Operator, values: dict[int, Value]) -> None:
        """An operator has no name, so it goes by that of its first output."""
        outputs = [self.graph.tensors[index] for index in operator.outputs]
        name = self.prefix + (outputs[0].name if outputs else operator.name)
        reader = f"layer '{name}'"
        inputs = [None if index == -1 else self._value(index, values, reader) for index in operator.inputs]
        tensors = (
            [self.names[index] for index in operator.outputs]
            if self.names
            else [self.prefix + each.name for each in outputs]
        )
        operands = [value for value in inputs if value is not None]
        domain = CUSTOM if operator.is_custom else ""

        def declared(tensor: str) -> Shape | None:
            stated = outputs[tensors.index(tensor)]
            is_sure = not any(each.key for each in operands) or not self.model.is_resized(self.builder)
            return stated.shape if is_sure and not stated.free_dims else None

        site = Site(name, operator.name, tensors, operands, domain=domain, declared=declared)
        if tensors and tensors[0] != name:
            site.label = tensors[0]
        results = Op(operator, site, inputs, self).run(RULES.find(operator.name, domain))
        values.update(zip(operator.outputs, results))


def _chosen(signatures: Mapping[str, Signature], asked: str | None) -> tuple[Signature, str | None]:
    """The signature to analyse, and a warning if that was a choice."""
    if asked is not None:
        if asked not in signatures:
            raise no_such("signature", asked, signatures)
        return signatures[asked], None
    if not signatures:
        return Signature(0, {}, {}), None
    name = _USUAL_SIGNATURE if _USUAL_SIGNATURE in signatures else min(signatures, key=lambda n: signatures[n].subgraph)
    others = ", ".join(other for other in signatures if other != name)
    note = f"this is the signature '{name}'; choose another ({others}) with {argument('signature')}"
    return signatures[name], note if others else None


def _names(graph: Subgraph, signature: Signature) -> list[str]:
    """Inputs and outputs go by their names in the signature, unless another tensor has that name."""
    names = [tensor.name for tensor in graph.tensors]
    taken = {names[index] for operator in graph.operators for index in operator.outputs}
    taken |= {names[index] for index in graph.inputs}
    for index, name in (signature.outputs | signature.inputs).items():
        if name and name not in taken and index < len(names):
            names[index] = name
            taken.add(name)
    return names


def _declared(tensor: Tensor) -> Declared:
    return tuple("" if dim in tensor.free_dims or not length else length for dim, length in enumerate(tensor.shape))


def _next_state(builder: Builder, name: str, before: Value, after: Value) -> Value:
    output = f"{name}_out"
    if after is MISSING or after.key is None or after.doubt:  # it is state all the same, so it needs a node
        result: Value | Output = Output(before.shape, [before])
    else:
        result = after
    value = builder.emit(Site(output, "Variable", [output], [after]), output, result)
    if value.key is not None:
        builder.hidden_state[name] = value.key
    return value
