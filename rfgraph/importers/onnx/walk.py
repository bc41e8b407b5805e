"""Walks an ONNX graph, with its subgraphs and functions, and hands each node to its rule."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import Value
from rfgraph.importers.model import Declared
from rfgraph.importers.onnx import ops  # noqa: F401  (registers the rules)
from rfgraph.importers.onnx.metadata import with_usual_size
from rfgraph.importers.onnx.modules import Place, places
from rfgraph.importers.onnx.node import RULES, Node
from rfgraph.importers.onnx.order import in_order, names_read
from rfgraph.importers.onnx.portable import unpacked, without_weights
from rfgraph.importers.onnx.schema import Proto, as_text, pb
from rfgraph.importers.onnx.tensors import Store
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.registry import Results, Rule

_WITH_SUBGRAPHS = frozenset(rule.name for rule in RULES if rule.nests)
_NOWHERE = Place()


class OnnxModel:
    fixes_size = is_portable = True

    def __init__(self, proto: Proto, store: Store) -> None:
        graph = proto.graph
        if not graph.node:
            raise RFGraphError("the ONNX file has no layers; it may be truncated, so download or export it again")
        if not proto.opset_import and proto.ir_version >= 3:
            raise RFGraphError("the ONNX file names no operator set; it may be truncated, so download it again")
        limits.require(len(graph.node), limits.NODES, "the number of layers")
        self.proto, self.store = proto, store
        self.functions = {(_domain(each.domain), each.name, each.overload): each for each in proto.functions}
        stored = {tensor.name for tensor in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
        fed = [info for info in graph.input if info.name not in stored]
        if not fed:
            raise RFGraphError("the model has no inputs")
        self.inputs = {as_text(info.name): _declared(info) for info in fed}
        self.inputs[as_text(fed[0].name)] = with_usual_size(_declared(fed[0]), proto)
        self.takes_tokens = fed[0].type.tensor_type.elem_type in (pb.TensorProto.INT32, pb.TensorProto.INT64)

    def __getstate__(self) -> bytes:
        return without_weights(self.proto, self.store)

    def __setstate__(self, data: bytes) -> None:
        OnnxModel.__init__(self, unpacked(data), Store())

    @cached_property
    def declared(self) -> dict[str, Declared]:
        graph = self.proto.graph
        return {as_text(info.name): _declared(info) for info in (*graph.value_info, *graph.output)}

    @cached_property
    def places(self) -> dict[str, Place]:
        return places(self.proto.graph)

    def build(self, builder: Builder) -> Sequence[Value]:
        values: dict[str, Value | None] = {name: builder.input(name) for name in self.inputs}
        return Scope(self, self.store, builder, values, _opsets(self.proto)).run(self.proto.graph)


@dataclass(eq=False, repr=False)
class Scope:
    """The tensors that one graph, branch or function body can name."""

    model: OnnxModel
    store: Store
    builder: Builder
    values: MutableMapping[str, Value | None]  # None for an optional input of a function that its caller left out
    opsets: dict[str, int]
    prefix: str = ""  # keeps apart the layers of a body that is used more than once
    arguments: dict[str, Proto] = field(default_factory=dict)  # the attributes of the calling node
    callers: tuple[object, ...] = ()
    place: Place = _NOWHERE  # of the outermost node that is being run

    def run(self, graph: Proto) -> list[Value]:
        store, budget = self.store, self.builder.budget
        for tensor in graph.initializer:
            self.values.setdefault(as_text(tensor.name), store.value(tensor, budget))
        for sparse in graph.sparse_initializer:
            self.values.setdefault(as_text(sparse.values.name), store.sparse_value(sparse, budget))
        self._run_nodes(graph.node)
        return self._outputs([info.name for info in graph.output], "the graph")

    def subgraph(self, graph: Proto, inputs: Sequence[Value], prefix: str = "") -> list[Value]:
        limits.require(len(self.callers) + 1, limits.NESTING, "the nesting of subgraphs")
        own = {as_text(info.name): value for info, value in zip(graph.input, inputs)}
        shadowed = {as_text(tensor.name): self.store.value(tensor, self.builder.budget) for tensor in graph.initializer}
        values = ChainMap[str, Value | None]({**shadowed, **own}, self.values)
        return replace(self, values=values, prefix=self.prefix + prefix, callers=(*self.callers, None)).run(graph)

    def attributes_of(self, proto: Proto) -> dict[str, Proto]:
        attributes = {attribute.name: attribute for attribute in proto.attribute[:]}
        if self.callers:
            for name, attribute in list(attributes.items()):
                if attribute.ref_attr_name:
                    del attributes[name]
                    if attribute.ref_attr_name in self.arguments:
                        attributes[name] = self.arguments[attribute.ref_attr_name]
        return attributes

    def captured(self, proto: Proto) -> list[Value]:
        """The outer tensors that a node's subgraphs read."""
        names = dict.fromkeys(names_read(proto, inner_only=True))
        return [value for name in names if (value := self.values.get(name)) is not None]

    def _named(self, name: str | bytes, reader: str) -> Value | None:
        if as_text(name) not in self.values:
            raise RFGraphError(f"{reader} reads the tensor '{as_text(name)}', which nothing produces")
        return self.values[as_text(name)]

    def _outputs(self, names: Sequence[str], reader: str) -> list[Value]:
        """One that passes on an omitted input is empty."""
        return [self._named(name, reader) or Value((0,)) for name in names]

    def _run_nodes(self, nodes: Sequence[Proto]) -> None:
        values = self.values
        short_lists: dict[bytes, Value] = {}
        for position, proto in enumerate(nodes):
            if not self.callers and (tensor := _tensor_held_by(proto)) is not None:
                values[as_text(proto.output[0])] = self._held_value(tensor, short_lists)
                continue
            try:
                inputs = [values[name] if name else None for name in proto.input[:]]
            except KeyError:
                inputs = None
            if inputs is None or proto.op_type in _WITH_SUBGRAPHS:
                for later in in_order(nodes[position:]):
                    reader = f"layer '{as_text(later.name or later.op_type)}'"
                    self._run_node(later, [self._named(name, reader) if name else None for name in later.input])
                return
            self._run_node(proto, inputs)

    def _held_value(self, tensor: Proto, short_lists: dict[bytes, Value]) -> Value:
        """An export repeats a few axes and lengths thousands of times. Equal ones are read only once."""
        shape = tensor.dims[:]
        if shape and (len(shape) > 1 or shape[0] > limits.RANK):
            return self.store.value(tensor, self.builder.budget)
        written = tensor.SerializeToString()
        first = short_lists.get(written)
        if first is None:
            first = short_lists[written] = self.store.value(tensor, self.builder.budget)
        return Value(first.shape, constant=first.constant)

    def _run_node(self, proto: Proto, inputs: list[Value | None]) -> None:
        op, domain = as_text(proto.op_type), _domain(proto.domain)
        outputs = list(map(as_text, proto.output[:]))
        name = self.prefix + (as_text(proto.name) or next(filter(None, outputs), op))
        tensors = [self.prefix + output if output else "" for output in outputs] if self.prefix else outputs
        operands = [value for value in inputs if value is not None]
        site = Site(name, op, tensors, operands, domain=domain, declared=self._declared_shape)
        if not self.callers and outputs:
            self.place = self.model.places.get(outputs[0], _NOWHERE)
            site.label = self.place.label
        site.module = self.place.module
        node, rule = Node(proto, site, inputs, self), RULES.find(op, domain)
        function = self.model.functions.get((domain, op, proto.overload)) if self.model.functions else None
        if function is not None:
            rule = Rule(op, domain, "Its body.", partial(self._call, function), complete=True, tolerant=True)
        elif rule is None or op in _WITH_SUBGRAPHS:
            operands += self.captured(proto)
        self.values.update(zip(outputs, node.run(rule)))

    def _call(self, function: Proto, node: Node) -> Results:
        if any(function is caller for caller in self.callers):
            raise RFGraphError(f"the function {as_text(function.name)} calls itself")
        limits.require(len(self.callers) + 1, limits.NESTING, "the nesting of functions")
        body = replace(
            self,
            values={as_text(name): node.optional(position) for position, name in enumerate(function.input)},
            opsets=self.opsets | _opsets(function),
            prefix=f"{node.site.name}/",
            arguments={attribute.name: attribute for attribute in function.attribute_proto} | node.attributes,
            callers=(*self.callers, function),
        )
        body._run_nodes(function.node)
        return body._outputs(function.output, "its function")

    def _declared_shape(self, tensor: str) -> Shape | None:
        """Only as far as it can be trusted: wholly fixed, and with the inputs at their own size."""
        declared = self.model.declared.get(tensor)
        resized = any(
            isinstance(own, int) and own != length
            for name, shape in self.model.inputs.items()
            for own, length in zip(shape or (), self.builder.shapes[name])
        )
        if declared is None or resized or not all(isinstance(length, int) for length in declared):
            return None
        return tuple(map(int, declared))


def _tensor_held_by(proto: Proto) -> Proto | None:
    """A plain Constant is a stored tensor like an initializer. They are half the nodes of many exports."""
    if proto.op_type != "Constant" or proto.domain:
        return None
    attributes = proto.attribute
    if len(attributes) != 1 or len(proto.output) != 1:
        return None
    attribute = attributes[0]
    return attribute.t if attribute.name == "value" and attribute.HasField("t") else None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: Proto) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _declared(info: Proto) -> Declared:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else as_text(dim.dim_param).strip("?") for dim in tensor.shape.dim)
