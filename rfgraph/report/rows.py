"""The figures of one layer, read off the engine's traces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rfgraph import limits
from rfgraph.engine.fields import Fields
from rfgraph.engine.reach import NOTHING, Kind, Reach
from rfgraph.engine.trace import Trail
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Status

Lengths = tuple[int | None, ...] | None  # one for each spatial axis; None for an axis, or for all, with no local path


class Row(NamedTuple):
    """One tensor, relative to one input. docs/design.md defines the fields."""

    name: str
    op: str
    tensor: str
    input: str
    shape: tuple[int, ...] | None
    rf: Lengths
    stride: tuple[float | None, ...] | None
    start: Lengths
    path_max: Lengths
    path_min: Lengths
    global_via: str | None
    status: str
    key: str  # the layer's node in the graph

    @property
    def is_known(self) -> bool:
        return self.status not in ("dynamic", "unknown")

    @property
    def longest_rf(self) -> int:
        """Over the axes; 0 with no local field."""
        return max((size or 0 for size in self.rf or ()), default=0)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in zip(self._fields[:-1], self)
        }


class _Axis(NamedTuple):
    rf: int | None = None
    stride: float | None = None
    start: int | None = None
    path_max: int | None = None
    path_min: int | None = None


def make_rows(fields: Fields, layers: dict[str, Layer], input_name: str) -> dict[str, Row]:
    """By key, a row for each of `layers` that depends on the input."""
    rows = {}
    known: dict[tuple[int, int], tuple[Any, ...]] = {}  # pointwise layers share their source's state, and its figures
    for key, layer in layers.items():
        if key in fields:
            identity = id(fields.separate.states[key]), id(fields.joint.states[key])
            if identity not in known:
                known[identity] = _figures(fields, key)
            rows[key] = Row._make((layer.name, layer.op, layer.tensor, input_name, layer.shape, *known[identity], key))
    return rows


def _figures(fields: Fields, key: str) -> tuple[Any, ...]:
    status, via, trails = fields.status(key), fields.global_via(key), fields.trails(key)
    axes = []
    for axis, trail in zip(fields.axes, trails) if status < Status.DYNAMIC else ():
        if trail.reach is None:
            axes.append(_Axis())
            continue
        width, certain = widest_unit(trail.reach, (fields.root.shape or ())[axis])
        limits.require(width, limits.FIELD, f"the field of layer '{fields.layers[key].name}'")
        status = status if certain else max(status, Status.BOUND)
        axes.append(_axis(trail, trail.reach, int(width), trails))
    columns = [column if any(value is not None for value in column) else None for column in zip(*axes)]
    return *(columns or [None] * len(_Axis._fields)), via and via.name, status.name.lower()


def widest_unit(reach: Reach, length: int) -> tuple[float, bool]:
    """The field's size, and whether it is certain.

    A pattern that depends on the map's size is a guess past the borders, so a unit clear of them must be as wide.
    """
    if not reach.drifts:
        return reach.width, True
    table = reach.closed().table
    inside = (table[0] <= 0) & (table[1] < length)
    return reach.width, bool((table[0] + table[1] + 1 == reach.width)[inside].any())


def _axis(trail: Trail, reach: Reach, rf: int, trails: Sequence[Trail]) -> _Axis:
    # The recurrence takes the worst alignment at each resampling, which a real path may never meet.
    widest, narrowest = (max(1, min(rf, round(routes[0].field))) for routes in (trail.widest, trail.narrowest))
    if trail.widest is trail.narrowest:
        widest = narrowest = rf
    others = [other.reach for other in trails if other is not trail and other.reach is not None]
    return _Axis(rf, spacing(reach, others), _start(reach), widest, narrowest)


def spacing(reach: Reach, others: Sequence[Reach]) -> float | None:
    if reach.open is None or reach.drifts > 1:
        return None
    digit = reach.digits[reach.open]
    beside = [each for other in others for each in other.digits if each.dim == digit.dim and each.kind >= Kind.LOOSE]
    # Indices below the axis's own are repeats of a unit. In a flattened map they may be another axis, or channels.
    below = max((each.top for each in beside if each.top <= digit.inner), default=1)
    if any(each.kind is Kind.LOOSE for each in beside) or (beside and below == 1 < digit.inner):
        return None
    return whole_if_near(reach.pitch * below / digit.inner)


def whole_if_near(value: float) -> float:
    return round(value) if abs(value - round(value)) < 1e-9 * abs(value) else value


def _start(reach: Reach) -> int | None:
    if reach.table.size == 2:
        return -int(reach.table.flat[0])
    whole = reach.whole_dims
    first = np.max(reach.table[0][tuple(0 if digit.dim in whole else slice(None) for digit in reach.digits)])
    return None if first == NOTHING else -int(first)
