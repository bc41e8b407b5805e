"""What the analysis says, as plain data. This is the only part of `verify` that reads it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from rfgraph.engine.boxes import Boxes
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of, layers_of
from rfgraph.report.core import Analysis, Input
from rfgraph.report.plan import Tiling
from rfgraph.report.rows import Row
from rfgraph.report.tiling import tiling
from rfgraph.runtime.runner import Array

Shape = tuple[int, ...]


class Span(NamedTuple):
    """Along one axis, the first and last input position of each unit; inf and -inf for none.

    The arrays broadcast to the layer's shape.
    """

    first: Array
    last: Array


Regions = dict[int, Span]  # by axis; an axis with no local path is left out


class Field(NamedTuple):
    """How one output depends on one input."""

    status: str
    is_global: bool
    regions: Regions

    @property
    def is_known(self) -> bool:
        return self.status not in ("dynamic", "unknown")


class Place(NamedTuple):
    """Where one of the input's spatial axes lies in an output."""

    dim: int
    stride: float


class Output(NamedTuple):
    shape: Shape | None
    fields: dict[str, Field]  # by input; it is said not to depend on any other
    places: list[Place | None]  # for each spatial axis of the first signal


@dataclass(frozen=True)
class ModelClaims:
    """About the model as a whole. Inputs and outputs go by the names of their tensors, in the plan too."""

    shapes: dict[str, Shape]  # of all that it takes to run it
    axes: dict[str, tuple[int, ...]]  # of each input that was analysed
    outputs: dict[str, Output]
    plan: Tiling | None  # None if there is nothing to tile
    largest_tensor: int  # in elements


@dataclass(eq=False)
class Claims:
    """About the layers that depend on one input."""

    report: Analysis
    source: Input

    @property
    def tensor(self) -> str:
        return self.report.nodes[self.source.key].tensor

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By key, without the input itself."""
        return {key: row for key, row in self.report.rows[self.source.name].items() if key != self.source.key}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        """By tensor name: of this input and of the model's own."""
        layers = layers_of(self.report.graph)
        keys = (*facts_of(self.report.graph).inputs, self.source.key)
        return {layers[key].tensor: layers[key].shape or () for key in keys}

    def all_regions(self) -> dict[str, Regions]:
        rows = self.rows
        found = self.source.fields.all_boxes(self.report.nodes)
        return {key: self._as_regions(boxes, rows[key]) for key, boxes in found if key in rows}

    def regions(self, row: Row) -> Regions:
        return self._as_regions(self.report.boxes(row), row)

    def _as_regions(self, boxes: Boxes, row: Row) -> Regions:
        if row.shape is None or not row.is_known:
            return {}
        spans = {axis: boxes.of_every_unit(at) for at, axis in enumerate(self.source.axes)}
        return {axis: Span(*span) for axis, span in spans.items() if span is not None}

    def multiple(self, axis: int) -> int:
        return self.source.fields.multiple(axis)

    def is_global_along_some_axes(self, row: Row) -> bool:
        """While the others keep a field."""
        return bool(row.rf) and self.source.fields.is_global_along_some_axes(row.key)

    def changes_with_size(self, row: Row, at: int) -> bool:
        """Whether the pattern along the `at`-th spatial axis does, as after a corner-aligned resize."""
        return self.source.fields.courses(row.key)[at].depends_on_size

    def keeps_axes_apart(self, row: Row) -> bool:
        return len(self.report.spatial_dims(row)) >= len(self.source.axes)

    def place(self, row: Row, at: int) -> Place | None:
        """None unless the axis keeps its order, and has a dimension to itself."""
        dims = [course.placing.dim if course.placing else None for course in self.source.fields.courses(row.key)]
        dim, stride = dims[at], row.stride[at] if row.stride else None
        if dim is None or dims.count(dim) > 1 or stride is None or stride <= 0:
            return None
        return Place(dim, stride)


def model_claims(report: Analysis, plan: Tiling | None, other_outputs: Iterable[str]) -> ModelClaims:
    """`other_outputs` are the model's own; those that the report lacks are said to depend on no input."""
    every = [Claims(report, source) for source in report.inputs]
    first = Claims(report, report.input())
    outputs = {}
    for key in report.output_keys:
        fields = {}
        for claims in every:
            if (row := claims.rows.get(key)) is not None:
                is_placed = row.is_known and row.shape is not None and bool(claims.source.axes)
                regions = claims.regions(row) if is_placed else {}
                fields[claims.tensor] = Field(row.status, bool(row.global_via), regions)
        row = first.rows.get(key)
        places = [row and first.place(row, at) for at in range(len(first.source.axes))]
        if fields:
            outputs[report.nodes[key].tensor] = Output(report.nodes[key].shape, fields, places)
    for name in other_outputs:
        if name not in report.outputs:
            outputs[name] = Output(None, {}, [None] * len(first.source.axes))

    if plan is not None:
        tensors = {claims.source.name: claims.tensor for claims in every}
        signals = [replace(signal, name=tensors[signal.name]) for signal in plan.inputs]
        plan = replace(plan, input=first.tensor, size=list(first.source.size), inputs=signals)
    return ModelClaims(
        shapes=first.input_shapes,
        axes={claims.tensor: claims.source.axes for claims in every},
        outputs=outputs,
        plan=plan,
        largest_tensor=max(prod(layer.shape or ()) for layer in report.nodes.values()),
    )


def plan_of(report: Analysis) -> Tiling | None:
    try:
        return tiling(report, report.input(), None)
    except RFGraphError:  # no axis reaches an output
        return None
