"""Caffe net definitions: V0, V1, V2 and their forks."""

from collections.abc import Sequence
from functools import partial

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.steps import Status
from rfgraph.graph.value import MISSING, Value
from rfgraph.importers.caffe import inputs, layers, prototxt, windows  # noqa: F401  (layers and windows register rules)
from rfgraph.importers.caffe.net import Definition, definitions, kind_of
from rfgraph.importers.caffe.rules import RULES, Call
from rfgraph.importers.model import Declared
from rfgraph.ops.builder import Builder, Site

_LABEL = Value((), doubt=Status.DYNAMIC)  # a data layer's later top: no input's field, and of no known shape


class CaffeModel:
    fixes_size = takes_tokens = False

    def __init__(self, text: str, phase: str) -> None:
        try:
            net = prototxt.parse(text)
        except SyntaxError as error:
            seems_a_net = any(word in text for word in ("layer", "input", "name:"))
            cause = "syntax error" if seems_a_net else "this is neither an ONNX model nor a Caffe prototxt; it fails"
            raise RFGraphError(f"{cause} at {error.msg}") from None
        net = _net_in(net, phase)
        found = definitions(net, phase)
        self.layers = [layer for layer in found if layer.active]
        limits.require(len(self.layers), limits.NODES, "the number of layers")
        if not self.layers:
            raise RFGraphError(f"no layer takes part in the {phase} phase; try another {argument('phase')}")
        self.inputs: dict[str, Declared] = inputs.net_inputs(net)
        self._warnings: list[str] = []
        self._find_inputs([layer for layer in found if not layer.active])

    def _find_inputs(self, inactive: list[Definition]) -> None:
        written = set(self.inputs)
        writers = {top: layer for layer in reversed(self.layers) for top in layer.tops if top not in layer.bottoms}
        for layer in self.layers:
            if _is_source(layer):
                self.inputs |= _supplied_by(layer)
            for name in layer.bottoms:
                if name in writers and name not in written:
                    raise RFGraphError(
                        f"layer '{layer.name}' reads '{name}' before layer '{writers[name].name}' writes it: "
                        "the layers form a cycle or are out of order"
                    )
                if name not in written:
                    # A data layer of another phase knows the shape, or that this is only a label.
                    lender = next((each for each in inactive if name in each.tops), None)
                    supplied = {name: None} if lender is None else _supplied_by(lender)
                    if name not in supplied:
                        continue
                    self.inputs[name] = supplied[name]
                    self._warnings.append(
                        f"nothing produces '{name}', which layer '{layer.name}' reads; it is taken as an input"
                    )
                written.add(name)
            written.update(layer.tops)
        if not self.inputs:
            raise RFGraphError("the net has no input")

    def build(self, builder: Builder) -> Sequence[Value]:
        builder.warnings += self._warnings
        blobs = {name: builder.input(name) for name in self.inputs}
        unread: dict[str, None] = {}
        for layer in self.layers:
            if _is_source(layer):
                continue
            bottoms = [blobs.get(name, _LABEL) for name in layer.bottoms]
            op = layer.params("python_param").word("layer", layer.type) if layer.kind == "python" else layer.type
            known = RULES.get(kind_of(op))
            scores = known is not None and known.apply is layers.score
            tops = layer.tops or ([layer.name] if scores else [])
            if tops:
                operands = [bottom for bottom in bottoms if bottom.key or bottom is MISSING] if scores else bottoms
                site = Site(layer.name, op, tops, operands, family=layer.type)
                blobs.update(
                    zip(tops, builder.layer(site, known and partial(known.apply, Call(layer, operands, builder))))
                )
            for name in layer.bottoms:
                unread.pop(name, None)
            unread.update(dict.fromkeys(tops))
        return [blobs[name] for name in unread]


def _supplied_by(layer: Definition) -> dict[str, Declared]:
    try:
        return inputs.layer_inputs(layer)
    except RFGraphError as error:
        raise RFGraphError(f"layer '{layer.name}': {error}") from None


def _is_source(layer: Definition) -> bool:
    return not layer.bottoms and layer.kind != "parameter"


def _net_in(net: prototxt.Block, phase: str) -> prototxt.Block:
    """The file's net, which a solver may hold inline."""
    for candidate in (
        net,
        *net.blocks(f"{phase.lower()}_net_param"),
        *net.blocks("net_param"),
        *net.blocks("train_net_param"),
    ):
        if "layer" in candidate or "layers" in candidate:
            return candidate
    named = next((net.words(field)[0] for field in ("net", "train_net", "test_net") if net.words(field)), None)
    if named is not None:
        raise RFGraphError(f"this is a solver file; pass the net that it names, {named}")
    if "base_lr" in net:
        raise RFGraphError("this is a solver file; pass the prototxt that defines the net")
    raise RFGraphError("it defines no layers; pass an ONNX model or a Caffe net, such as deploy.prototxt")
