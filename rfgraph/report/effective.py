"""The effective field: how a unit's weight is spread over the positions that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine.results import UnitWeights, Weights
from rfgraph.errors import LimitError, RFGraphError, argument
from rfgraph.graph.steps import Cells
from rfgraph.report.answer import Answer
from rfgraph.report.core import Analysis
from rfgraph.report.rates import time_place
from rfgraph.report.rows import Lengths, Row
from rfgraph.report.subject import local_row

SHARE = 0.9

_ROUNDING = 1e-9  # a running sum that is this near a share has reached it

PerAxis = tuple[int | None, ...]  # None for an axis with no local path


@dataclass(frozen=True, eq=False, repr=False)
class Effective(Answer):
    """Where a layer's units differ, each axis has the figures of the unit with the greatest width along it."""

    layer: str
    input: str
    label: str  # the layer's name in the table
    share: float
    rf: PerAxis
    width: PerAxis  # of the middle part of the field that holds `share` of the weight
    read: PerAxis  # how many positions have any weight
    span: PerAxis  # out of these, from the unit's first to its last
    global_via: str | None
    status: str
    time_place: int | None  # of the time axis among the spatial ones
    weights: tuple[Weights | None, ...]  # of each position of the span; they add up to 1

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        weights = [None if each is None else each.tolist() for each in self.weights]
        return self.figures() | {"weights": weights}

    def figures(self) -> dict[str, Any]:
        """All but the weights."""
        kept = {name: value for name, value in vars(self).items() if name != "weights"}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}


@dataclass(frozen=True, eq=False)
class EffectiveTable(Answer):
    """The effective fields of one input's layers."""

    input: str
    share: float
    layers: list[Effective]
    left_out: list[str]  # the labels of those past the limit

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self), layers=[each.figures() for each in self.layers])


class Coverage(NamedTuple):
    """A unit reads this many of the positions from its first to its last."""

    read: int
    span: int

    @property
    def holes(self) -> int:
        return self.span - self.read


def central_range(weights: Weights, share: float = SHARE) -> tuple[Cells, Cells]:
    """Along the last axis, the first and last place of the middle part that holds this share of the weight.

    For 0.9, that is where the running sum first reaches 5%, and where it first reaches 95%.
    """
    tail = weights.sum(-1, keepdims=True) * ((1 - share) / 2)
    running = weights.cumsum(-1)
    first = ((running < tail * (1 - _ROUNDING)) | (running == 0)).sum(-1)
    # Summed from the far end, since a faint weight is lost when it is added to nearly 1.
    last = (weights[..., ::-1].cumsum(-1) > tail * (1 + _ROUNDING)).sum(-1) - 1
    return first, np.maximum(first, last)


def width_of(weights: Weights, share: float = SHARE) -> int:
    first, last = central_range(weights, share)
    return int(last - first) + 1


def checked_share(share: float) -> float:
    if not isinstance(share, Real) or not 0 < float(share) <= 1:
        raise RFGraphError(f"{argument('share')} should be above 0 and at most 1, such as 0.9, but is {share!r}")
    return float(share)


def effective(report: Analysis, layer: str | None, share: float, input: str | None) -> Effective:
    share = checked_share(share)
    return effective_of(report, local_row(report, layer, input), share)


def effective_table(report: Analysis, rows: Sequence[Row], share: float, input: str) -> EffectiveTable:
    """For those of these layers that have a local field."""
    share = checked_share(share)
    found, left_out = [], []
    for row in rows:
        try:
            found += [effective_of(report, row, share)] if row.rf else []
        except LimitError:
            left_out.append(report.names.short[row.key])
    return EffectiveTable(input, share, found, left_out)


def effective_of(report: Analysis, row: Row, share: float = SHARE) -> Effective:
    axes = [None if units is None else _widest(units, share) for units in unit_weights(report, row)]
    return Effective(
        layer=row.name,
        input=row.input,
        label=report.names.short[row.key],
        share=share,
        rf=row.rf or (),
        width=tuple(None if each is None else width_of(each, share) for each in axes),
        read=tuple(None if each is None else int(np.count_nonzero(each)) for each in axes),
        span=tuple(None if each is None else len(each) for each in axes),
        global_via=row.global_via and report.label(row.global_via),
        status=row.status,
        time_place=time_place(report.input(row.input)),
        weights=tuple(axes),
    )


def _widest(units: UnitWeights, share: float) -> Weights:
    """Of equals, the one that reads most."""
    first, last = central_range(units.weights, share)
    chosen = np.lexsort((units.read, last - first))[-1]
    return units.weights[chosen, : units.spans[chosen]].copy()


def unit_weights(report: Analysis, row: Row, budget: int = limits.WEIGHTS) -> list[UnitWeights | None]:
    """By spatial axis, the weights of all the layer's units."""
    return report.input(row.input).fields.weights(row.key, budget)


def quick_weights(report: Analysis, row: Row) -> list[UnitWeights | None] | None:
    """For what a report says unasked. None if the layer has no local field, or if its weights would take long."""
    try:
        return unit_weights(report, row, limits.QUICK_WEIGHTS) if row.rf else None
    except LimitError:
        return None


def quick_width(report: Analysis, row: Row) -> Lengths:
    """The width that holds `SHARE` of the weight, where `quick_weights` has any."""
    found = quick_weights(report, row)
    if found is None:
        return None
    ranges = [None if units is None else central_range(units.weights) for units in found]
    return tuple(None if ends is None else int((ends[1] - ends[0]).max()) + 1 for ends in ranges)


def least_coverage(units: UnitWeights) -> Coverage:
    """Of the unit that reads the smallest share of its span."""
    read, spans = units.read, units.spans
    chosen = np.lexsort((-spans, read / spans))[0]
    return Coverage(int(read[chosen]), int(spans[chosen]))
