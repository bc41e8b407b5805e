"""Caffe net definitions: V0, V1, V2 and their forks."""

from collections.abc import Sequence
from functools import partial

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.steps import Status
from rfgraph.graph.value import MISSING, Value
from rfgraph.importers.caffe import inputs, layers, prototxt, windows  # noqa: F401  (layers and windows register rules)
from rfgraph.importers.caffe.net import definitions, kind_of, net_in
from rfgraph.importers.caffe.rules import RULES, Call
from rfgraph.importers.model import Declared
from rfgraph.ops.builder import Builder, Site

_LABEL = Value((), doubt=Status.DYNAMIC)  # a data layer's later top: no input's field, and of no known shape


class CaffeModel:
    fixes_size = takes_tokens = False

    def __init__(self, text: str, phase: str) -> None:
        try:
            file = prototxt.parse(text)
        except SyntaxError as error:
            seems_a_net = any(word in text for word in ("layer", "input", "name:"))
            cause = "syntax error" if seems_a_net else "this is neither an ONNX model nor a Caffe prototxt; it fails"
            raise RFGraphError(f"{cause} at {error.msg}") from None
        net = net_in(file, phase)
        found = definitions(file, net, phase)
        self.layers = [layer for layer in found if layer.active]
        limits.require(len(self.layers), limits.NODES, "the number of layers")
        if not self.layers:
            raise RFGraphError(f"no layer takes part in the {phase} phase; try another {argument('phase')}")
        self._warnings: list[str] = []
        self.inputs: dict[str, Declared] = inputs.find_inputs(net, found, self._warnings)

    def build(self, builder: Builder) -> Sequence[Value]:
        builder.warnings += self._warnings
        blobs = {name: builder.input(name) for name in self.inputs}
        unread: dict[str, None] = {}
        for layer in self.layers:
            if layer.is_source:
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
