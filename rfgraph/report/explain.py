"""How a field comes about, path by path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rfgraph.engine.results import Path
from rfgraph.report.answer import Answer
from rfgraph.report.rows import Row
from rfgraph.report.subject import local_row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


@dataclass(frozen=True)
class PathStep:
    layer: str
    label: str  # its short name
    op: str
    kernel: int | None  # dilated
    stride: int | None
    spacing: float | None  # input positions between the units that it reads
    adds: int
    field: int  # of one of its units, along this path


@dataclass(frozen=True)
class AxisPaths:
    axis: int
    rf: int
    widest: list[PathStep]
    narrowest: list[PathStep]


@dataclass(frozen=True)
class Explanation(Answer):
    layer: str
    input: str
    paths: int  # from the input to the layer, global ones left out; x * sigmoid(x) is one
    axes: list[AxisPaths]
    global_via: str | None
    status: str
    time_axis: int | None = None
    label: str = ""  # the short name of `layer`
    global_label: str | None = None  # and of `global_via`


def explain(report: Analysis, layer: str | None, input: str | None) -> Explanation:
    row = local_row(report, layer, input)
    source = report.input(row.input)
    axes = []
    for at, axis in enumerate(source.axes):
        wide, narrow = source.fields.path(row.key, at), source.fields.path(row.key, at, widest=False)
        if wide is not None and narrow is not None:
            widest = _steps(report, row, at, wide, (row.path_max or ())[at] or 1)
            narrowest = _steps(report, row, at, narrow, (row.path_min or ())[at] or 1)
            axes.append(AxisPaths(axis, (row.rf or ())[at] or 1, widest, narrowest))
    return Explanation(
        layer=row.name,
        input=row.input,
        paths=source.fields.count_paths(row.key),
        axes=axes,
        global_via=row.global_via,
        status=row.status,
        time_axis=source.time_axis,
        label=report.names.short[row.key],
        global_label=row.global_via and report.label(row.global_via),
    )


def _steps(report: Analysis, row: Row, at: int, path: Path, total: int) -> list[PathStep]:
    rows, source = report.rows[row.input], report.input(row.input)
    steps: list[PathStep] = []
    field = 1
    for stage in path.stages()[1:]:
        layer, own = report.nodes[stage.layer], rows[stage.layer]
        reached = min(round(stage.field), total, (own.rf and own.rf[at]) or total)
        reached = total if stage == path else max(reached, 1)
        if reached == field and layer.geometry is None and layer.kind != "Resample":
            continue
        kernel = stride = None
        dims = source.fields.courses(stage.layer)[at].dims
        window = next((step for step in layer.windows if step.axis in dims), None)
        if window is not None:
            kernel, stride = window.extent, window.stride
        read = next((rows[link.source].stride for link in layer.links if link.source in rows), None)
        steps.append(
            PathStep(
                layer.name,
                report.names.short[layer.key],
                layer.op,
                kernel,
                stride,
                read[at] if read else None,
                reached - field,
                reached,
            )
        )
        field = reached
    return steps
