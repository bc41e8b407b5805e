"""`analyze`, and the report that it returns.

Most of a run is imports, so each question's modules are imported when it is asked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from rfgraph.graph.layers import facts_of
from rfgraph.graph.shapes import InputShapes, ShapeLike
from rfgraph.ops.assume import Assumption
from rfgraph.ops.own_rules import RulesLike
from rfgraph.render.formats import format_for, render
from rfgraph.render.options import Options
from rfgraph.report.analysis import analyse
from rfgraph.report.core import Analysis
from rfgraph.report.effective import SHARE, Effective
from rfgraph.report.findings import Finding, findings
from rfgraph.report.heads import Head, heads

if TYPE_CHECKING:
    from rfgraph.api.tiling import Tiling
    from rfgraph.graph.layers import Graph
    from rfgraph.importers import ModelLike
    from rfgraph.render.notebook import Page
    from rfgraph.report.blueprint import Reanalyse
    from rfgraph.report.explain import Explanation
    from rfgraph.report.regions import Affected, Index, Region
    from rfgraph.runtime.measured.result import Measured
    from rfgraph.runtime.overlaps import Overlaps
    from rfgraph.runtime.samples.feed import Sample


def analyze(
    model: ModelLike | Graph,
    input_shape: InputShapes | None = None,
    source: str | None = None,
    *,
    target: str | Sequence[str] | None = None,
    size: ShapeLike | None = None,
    phase: str = "test",
    assume: Mapping[str, Assumption] | None = None,
    rules: RulesLike | None = None,
    signature: str | None = None,
    axes: Sequence[int] | None = None,
    time_axis: int | None = None,
) -> Report:
    """The receptive field of every layer.

    model: a path; ONNX as a `ModelProto`, bytes or a stream; a PyTorch module or program; a Keras model;
        or a networkx graph as docs/graph.md describes.
    input_shape: a whole shape, or a dict of them by input name. `size` sets only the spatial axes.
        For a live PyTorch module, the shapes or tensors that it is called with; see docs/pytorch.md.
    source: measure from this layer's output, which becomes the only input; with "before:" in front, from its input.
    target: stop at this layer; or at several, given as a list or a pattern.
    phase: which layers of a Caffe net to use, "test" or "train".
    assume: by operator or layer name, "pointwise", "global", (kernel, stride, pad) or another form that
        docs/usage.md lists, in place of a rule.
    rules: rules of your own for operators, as docs/rules.md describes.
    signature: which of a TFLite model's signatures to use.
    axes: the first input's spatial dimensions, in place of those inferred. `time_axis`: the one that is time.
    """
    found = analyse(
        model,
        input_shape,
        source,
        target=target,
        size=size,
        phase=phase,
        assume=assume,
        rules=rules,
        signature=signature,
        axes=axes,
        time_axis=time_axis,
    )
    report = Report(*(getattr(found, each.name) for each in fields(found)))
    report._reanalyse = partial(analyse, found.graph, source=source, target=target, axes=axes, time_axis=time_axis)
    return report


class Report(Analysis):
    """Every layer's receptive field. It prints as a table, and `report[name]` is one layer's `Row`.

    Where a method takes `input`, the default is the first input with spatial axes that the layer depends on.
    """

    _reanalyse: Reanalyse  # the same question at other input shapes

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from rfgraph.render.notebook import notebook_table

        return notebook_table(self)

    def region(self, layer: str, unit: Index, input: str | None = None) -> Region:
        """The input box that a unit depends on. `unit` is a full index or its spatial part, and may hold slices."""
        from rfgraph.api.questions import region

        return region(self, self.row(layer, input), unit)

    def affected(self, layer: str, point: Index, input: str | None = None) -> Affected:
        """The units of a layer that read an input point, or any of a box given as slices or (first, last) pairs."""
        from rfgraph.api.questions import affected

        return affected(self, self.row(layer, input), point)

    def tiling(self, tile: int | Sequence[int] | None = None, input: str | None = None) -> Tiling:
        """How to run the model in pieces, with the same result as in one go. `tile` is the size of a piece."""
        from rfgraph.api.tiling import tiling

        return tiling(self, self._reanalyse, self.input(input), tile)

    def overlaps(
        self,
        sample: Sample,
        tolerance: float | None = None,
        *,
        tile: int | Sequence[int] | None = None,
        input: str | None = None,
        progress: bool = False,
        **scaling: Any,
    ) -> Overlaps:
        """Tile a sample with one overlap after another, on the trained weights, and list the error and the waste.

        docs/measuring.md describes samples, and the `scaling` options: scale, mean, std and rate.
        """
        from rfgraph.api.samples import Scaling, try_overlaps

        source = self.input(input)
        return try_overlaps(self, self._reanalyse, source, sample, Scaling(**scaling), tolerance, tile, progress)

    def measured(
        self,
        samples: Sample | list[Sample],
        layer: str | None = None,
        share: float = SHARE,
        *,
        input: str | None = None,
        progress: bool = False,
        **scaling: Any,
    ) -> Measured:
        """The effective field of the trained model on one sample or a list of them, beside the predicted one.

        docs/measuring.md describes samples, and the `scaling` options: scale, mean, std and rate.
        """
        from rfgraph.api.samples import Scaling, measure

        listed = list(samples) if isinstance(samples, list | tuple) else [samples]
        return measure(self, self._reanalyse, listed, layer, input, share, Scaling(**scaling), progress)

    def explain(self, layer: str | None = None, input: str | None = None) -> Explanation:
        """The widest and narrowest path to a layer; by default to the last local one before the first output."""
        from rfgraph.api.questions import explain

        return explain(self, layer, input)

    def effective(self, layer: str | None = None, share: float = SHARE, input: str | None = None) -> Effective:
        """How a unit's weight is spread over its field, and the width that holds `share` of it.

        By default for the last local layer before the first output.
        """
        from rfgraph.api.questions import effective

        return effective(self, layer, share, input)

    @cached_property
    def findings(self) -> list[Finding]:
        return list(findings(self))

    @property
    def heads(self) -> list[Head]:
        """A detector's heads, from the finest to the coarsest; empty for other models."""
        return list(heads(self))

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        from rfgraph.report.document import document

        return document(self)

    def to_networkx(self, input: str | None = None) -> Graph:
        """The layers and their figures as plain attributes, which write as GraphML and as node-link JSON."""
        from rfgraph.report.export import plain_graph

        return plain_graph(self, input)

    def render(self, format: str = "table", **options: Any) -> str:
        """As table, json, csv, markdown, html, svg, dot or graphml. `render.options.Options` has the options."""
        return render(self, format, Options(**options))

    def page(self, height: int = 760, **options: Any) -> Page:
        """The interactive page, to end a notebook's cell with. `height` is in pixels; the options are `render`'s."""
        from rfgraph.render.notebook import Page

        return Page(self.render("html", **options), height)

    def save(self, path: str | PathLike[str], format: str | None = None, **options: Any) -> None:
        """Write a file, whole or not at all, and never over a model or its files. The extension picks the format."""
        from rfgraph.render.saving import write_file

        protected: list[str | PathLike[str]] = [*facts_of(self.graph).files()]
        if options.get("image"):
            protected.append(options["image"])
        write_file(path, self.render(format or format_for(path), **options), protected)
