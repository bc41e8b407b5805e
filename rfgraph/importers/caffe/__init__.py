"""Caffe net definitions: V0, V1, V2 and their forks."""

from collections.abc import Sequence
from dataclasses import replace

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.steps import Status
from rfgraph.graph.value import Value
from rfgraph.importers.caffe import heads, layers, moves, prototxt, windows  # noqa: F401  (they fill RULES)
from rfgraph.importers.caffe.inputs import find_inputs
from rfgraph.importers.caffe.net import Definition, definitions, net_in
from rfgraph.importers.caffe.rules import RULES, Call
from rfgraph.importers.formats import ModelFile, Request
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.registry import Rule

__all__ = ["RULES", "CaffeModel"]


class CaffeModel:
    fixes_size = takes_tokens = False
    is_portable = True

    def __init__(self, text: str, phase: str) -> None:
        try:
            file = prototxt.parse(text)
        except SyntaxError as error:
            seems_a_net = any(word in text for word in ("layer", "input", "name:"))
            cause = (
                "syntax error"
                if seems_a_net
                else "this is neither an ONNX or TFLite model nor a Caffe prototxt; it fails"
            )
            raise RFGraphError(f"{cause} at {error.msg}") from None
        net = net_in(file, phase)
        found = definitions(file, net, phase)
        self.layers = [layer for layer in found if layer.active]
        limits.require(len(self.layers), limits.NODES, "the number of layers")
        if not self.layers:
            raise RFGraphError(f"no layer takes part in the {phase} phase; try another {argument('phase')}")
        self._warnings: list[str] = []
        self._read = {name for layer in self.layers for name in layer.bottoms}
        self.inputs = find_inputs(net, found, self._warnings)

    def build(self, builder: Builder) -> Sequence[Value]:
        builder.warnings += self._warnings
        blobs = {name: builder.input(name) for name in self.inputs}
        outputs: dict[str, None] = {}  # the tops that no layer has read yet, in order
        for layer in self.layers:
            if layer.is_source:
                continue
            rule = self._rule(layer)
            tops = layer.tops or ([layer.name] if heads.is_score(rule) else [])
            # A layer with no top saves its bottoms, so they stay outputs, unless it is there to discard them.
            if tops or (rule and rule.apply is heads.discard):
                for name in layer.bottoms:
                    outputs.pop(name, None)
            if tops:
                # What is not among the blobs is a label: no input's field, and of no known shape.
                bottoms = [blobs.get(name) or Value((), doubt=Status.DYNAMIC) for name in layer.bottoms]
                site = Site(layer.name, layer.op, tops, bottoms, family=layer.type)
                blobs.update(zip(tops, Call(builder, site, layer).run(rule)))
                outputs.update(dict.fromkeys(tops))
        return [blobs[name] for name in outputs] or list(blobs.values())[-1:]

    def _rule(self, layer: Definition) -> Rule[Call] | None:
        rule = RULES.find(layer.op)
        if rule is None:
            return heads.unlisted_score(layer.op) if self._read.isdisjoint(layer.tops) else None
        if len(layer.tops) > 1:
            return replace(rule, apply=lambda call: call.with_every_top(rule.apply(call)))
        return rule


def read_file(file: ModelFile, request: Request) -> CaffeModel:
    return CaffeModel(file.text or "", request.phase)
