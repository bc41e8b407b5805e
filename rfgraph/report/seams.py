"""The layers that make running in pieces differ from running whole, however much the pieces overlap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rfgraph.engine.reach import Reach
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, facts_of, layers_of, rebuilt, upstream
from rfgraph.graph.steps import Pad, Status

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

READS_ALL_EARLIER = "reads all earlier positions"  # the one seam that leaves a model causal


@dataclass(frozen=True)
class Seam:
    layer: str
    reason: str
    axes: list[int]  # the input's axes on which it shows


def seams(report: Analysis, source: Input, outputs: list[str], multiple: list[int]) -> list[Seam]:
    """In graph order, the first layer for each reason."""
    found: dict[str, tuple[Layer, list[int]]] = {}
    nodes = {key: layer for key, layer in upstream(report.nodes, outputs).items() if key in source.fields}
    for axis in source.axes:
        for layer, reason in _faults(source, nodes, outputs, axis):
            first, axes = found.setdefault(reason, (layer, []))
            found[reason] = min(first, layer, key=lambda each: each.order), sorted({*axes, axis})
    for layer in () if found else _fixed_resizes(report, source, nodes, multiple)[:1]:
        found["resizes to a size that does not follow the input's"] = layer, list(source.axes)
    return [
        Seam(layer.name, reason, axes)
        for reason, (layer, axes) in sorted(found.items(), key=lambda item: item[1][0].order)
    ]


def _faults(source: Input, nodes: dict[str, Layer], outputs: list[str], axis: int) -> Iterator[tuple[Layer, str]]:
    trace = source.fields.separate
    unordered = None
    for key, layer in nodes.items():
        trail = trace.states[key].trails[axis]
        status = max(trace.states[key].status, trail.status)
        if status >= Status.DYNAMIC:
            yield layer, "has no rule" if status is Status.UNKNOWN else "takes its positions from the data"
        earlier, later = (cause is not None and cause.key == key for cause in (trail.before, trail.after))
        if earlier and later:
            yield layer, "reads the whole axis"
        elif earlier or later:
            yield layer, READS_ALL_EARLIER if earlier else "reads all later positions"
        if trail.reach is not None:
            yield from ((layer, reason) for reason in _local_faults(layer, trail.reach))
            unordered = None if trail.reach.open is not None else unordered or layer
    for key in outputs:
        reach = trace.states[key].trails[axis].reach
        if reach is not None and (reach.open is None or reach.step < 0):
            yield unordered or nodes[key], "leaves the positions out of order, so pieces cannot be joined side by side"


def _local_faults(layer: Layer, reach: Reach) -> Iterator[str]:
    steps, dims = [step for link in layer.links for step in link.steps], reach.whole_dims
    wraps = layer.concat is not None and layer.concat.wrapped is not None and layer.concat.axis in dims
    if wraps or any(isinstance(step, Pad) and step.mode == "wrap" and step.axis in dims for step in steps):
        yield "wraps around the borders"
    if reach.drifts:
        yield "resamples in a way that depends on the size, as a corner-aligned resize does"
    rank = len(layer.shape or ())
    if any(not each.is_even_along(dim - rank) for each in layer.constants for dim in dims if rank - dim <= each.rank):
        yield "mixes in a constant that differs from place to place"


def _fixed_resizes(report: Analysis, source: Input, nodes: dict[str, Layer], multiple: list[int]) -> list[Layer]:
    """In a model that takes any size, the resamplings whose ratio changes with it."""
    facts = facts_of(report.graph)
    resizes = {key: ratios for key, layer in nodes.items() if (ratios := _ratios(layer))}
    if not resizes or source.key not in facts.resizable:
        return []
    longer = nodes[source.key].with_lengths(source.axes, [length + step for length, step in zip(source.size, multiple)])
    try:
        larger = layers_of(rebuilt(report.graph, {source.key: longer}))
    except RFGraphError:
        return []
    return [nodes[key] for key, ratios in resizes.items() if key in larger and _ratios(larger[key]) != ratios]


def _ratios(layer: Layer) -> list[object]:
    return [step.spacing for step in layer.resamplings]
