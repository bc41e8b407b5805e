"""The fields that `Tiling` is about to gain, for a model with one signal and no state."""

from dataclasses import dataclass, fields
from typing import Any

from rfgraph.report import tiling as current
from rfgraph.report.core import Analysis, Input


@dataclass(frozen=True)
class Signal:
    name: str
    dims: list[int]
    rate: list[float]


@dataclass(frozen=True)
class Tiling(current.Tiling):
    inputs: list[Signal]
    states: list[Any]
    time_axis: int | None
    fixed: list[int | None]


def tiling(report: Analysis, source: Input, tile: None) -> Tiling:
    from rfgraph.graph.layers import facts_of, layers_of

    plan, count = current.tiling(report, source, tile), len(source.axes)
    signals = [Signal(each.name, list(each.axes), [1] * count) for each in report.inputs if each.size == source.size]
    is_free = report.measured_from_layer or source.key in facts_of(report.graph).resizable
    at_own_size = facts_of(report.graph).at_declared_size
    own = layers_of(at_own_size() if at_own_size else report.graph)[source.key]
    fixed = [None if is_free else length for length in ((own.shape or ())[axis] for axis in source.axes)]
    given = {each.name: getattr(plan, each.name) for each in fields(plan)}
    return Tiling(**given, inputs=signals, states=[], time_axis=source.time_axis, fixed=fixed)
