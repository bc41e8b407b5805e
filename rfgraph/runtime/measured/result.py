"""The measured field, beside the predicted one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfgraph.errors import RFGraphError
from rfgraph.report.answer import Answer
from rfgraph.report.blueprint import Reanalyse
from rfgraph.report.core import Analysis
from rfgraph.report.effective import Effective, checked_share, effective_of, width_of
from rfgraph.report.subject import local_row
from rfgraph.runtime.measured.differences import Differences
from rfgraph.runtime.measured.field import sensitivity
from rfgraph.runtime.runner import Array
from rfgraph.runtime.samples.feed import Sample, Scaling


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measured(Answer):
    """Tuples have an entry for each spatial axis. Offsets count from the centre of a unit's `rf`."""

    layer: str
    input: str
    share: float
    samples: int
    size: tuple[int, ...]  # at which they were run
    method: str  # "finite differences" or "autograd"
    is_rough: bool  # the model's own rounding disturbed the differences
    width: tuple[int, ...]  # of the middle part that holds `share` of the squared sensitivity
    outside: tuple[float, ...]  # the share of it that lies outside `rf`, by global paths
    first: tuple[int, ...]  # the offset of each axis's first weight
    weights: tuple[Array, ...]  # the squared sensitivity to each position; they add up to 1
    heat_map: Array | None  # the same for all axes at once, from `heat_map_first` on; only by autograd
    heat_map_first: tuple[int, ...] | None
    predicted: Effective

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        data = {name: _plain(value) for name, value in vars(self).items()}
        return data | {"predicted": self.predicted.to_dict()}


def measure(
    report: Analysis,
    reanalyse: Reanalyse,
    samples: Sequence[Sample],
    layer: str | None,
    input: str | None,
    share: float,
    scaling: Scaling,
    progress: bool,
) -> Measured:
    share, row = checked_share(share), local_row(report, layer, input)
    if not samples:
        raise RFGraphError("give at least one sample")
    sized, tallies, method = sensitivity(report, reanalyse, row, samples, scaling, progress)
    curves = [_trimmed(tally.weights, [tally.first]) for tally in tallies]
    heat_map, corner = None, None
    if not isinstance(method, Differences):
        heat_map, corner = curves[0] if len(curves) == 1 else _trimmed(method.heat_map, method.first)
    return Measured(
        layer=row.name,
        input=row.input,
        share=share,
        samples=len(samples),
        size=sized.input(row.input).size,
        method="finite differences" if isinstance(method, Differences) else "autograd",
        is_rough=isinstance(method, Differences) and method.is_rough,
        width=tuple(width_of(weights, share) for weights, _ in curves),
        outside=tuple(float(tally.outside / tally.weights.sum()) for tally in tallies),
        first=tuple(first for _, (first,) in curves),
        weights=tuple(weights for weights, _ in curves),
        heat_map=heat_map,
        heat_map_first=corner,
        predicted=effective_of(sized, sized.rows[row.input][row.key], share),
    )


def _trimmed(weights: Array, first: Sequence[int]) -> tuple[Array, tuple[int, ...]]:
    """As shares of their sum and without the zeros around them; and the offsets at which they then start."""
    if not weights.any():
        return weights, tuple(first)
    box = tuple(slice(int(cells.min()), int(cells.max()) + 1) for cells in np.nonzero(weights))
    return weights[box] / weights.sum(), tuple(offset + cells.start for offset, cells in zip(first, box))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
