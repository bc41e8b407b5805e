"""The table of Caffe's layer types, and what a rule in it is given."""

from collections.abc import Sequence
from typing import Any

from rfgraph import ops
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.caffe.net import Definition, kind_of
from rfgraph.importers.caffe.prototxt import Block
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.registry import Registry


class Call(ops.Call):
    """Labels have no known shape, so a layer that reads them has a `tolerant` rule, and asks only for other bottoms."""

    __slots__ = ("layer",)

    def __init__(self, builder: Builder, site: Site, layer: Definition) -> None:
        super().__init__(builder, site, site.operands)
        self.layer = layer

    def __getitem__(self, position: int) -> ops.Value:
        if position >= len(self.bottoms):
            raise UnavailableError(f"{position + 1} bottoms")
        if self.bottoms[position].doubt is not None:
            raise UnavailableError
        return self.bottoms[position]

    @property
    def bottoms(self) -> Sequence[ops.Value]:
        return self.site.operands

    @property
    def training(self) -> bool:
        return self.layer.phase == "TRAIN"

    def data(self, start: int = 0, stop: int | None = None) -> list[ops.Value]:
        """The bottoms in this range that an input affects."""
        return [self[at] for at in range(len(self.bottoms))[start:stop] if self.bottoms[at].key is not None]

    def image(self, position: int = 0) -> ops.Value:
        """A bottom as N, C, H and W, of which Caffe takes those that are missing as 1."""
        x = self[position]
        x = x.unsqueeze(range(x.rank, 4))
        ops.require_rank(x, 4)
        return x

    @property
    def params(self) -> Block:
        """The block that is named after its type, as `crop_center_param` is after CropCenter."""
        wanted = kind_of(self.layer.op) + "param"
        return self.layer.params(*(field for field in self.layer.block.fields if kind_of(field) == wanted), wanted)

    def params_in(self, *names: str) -> Block:
        """The first of these blocks that it has."""
        return self.layer.params(*names)

    def stated(self, name: str) -> Any:
        block = self.layer.block
        holders = [inner for field, inner in block.order if field.endswith("_param")]
        return next((holder.plain(name) for holder in (*holders, block) if name in holder), None)

    def with_every_top(self, results: ops.Results) -> ops.Results:
        """A fork may give a layer more tops than its rule knows of. Those are unknown."""
        known = list(results) if isinstance(results, Sequence) else [results]
        for top in self.site.tensors[len(known) :]:
            self.warn(f"has a top '{top}' that no rule describes; it and the layers that read it are unknown")
            known.append(ops.Output(None, self.bottoms, status=ops.Status.UNKNOWN))
        return known


RULES = Registry[Call](spelling=kind_of)
rule, entry = RULES.rule, RULES.add
