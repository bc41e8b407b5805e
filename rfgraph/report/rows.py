"""The figures of one layer, as the engine gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

from rfgraph.engine.fields import Fields
from rfgraph.engine.results import AxisFigures, Figures
from rfgraph.graph.layers import Layer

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
        return max([size or 0 for size in self.rf]) if self.rf else 0

    def to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in zip(self._fields[:-1], self)
        }


def make_rows(fields: Fields, layers: dict[str, Layer], input_name: str) -> dict[str, Row]:
    """By key, a row for each of `layers` that depends on the input."""
    rows = {}
    known: dict[Figures, tuple[Any, ...]] = {}  # most layers have the figures of another
    for key, figures in fields.figures(layers):
        columns = known.get(figures)
        if columns is None:
            columns = known[figures] = _columns(figures)
        layer = layers[key]
        rows[key] = Row._make((layer.name, layer.op, layer.tensor, input_name, layer.shape, *columns, key))
    return rows


def _columns(figures: Figures) -> tuple[Any, ...]:
    """A row's, from `rf` to `status`."""
    by_figure = [_or_none(column) for column in zip(*figures.axes or [AxisFigures()])]
    via = None if figures.global_via is None else figures.global_via.name
    return *by_figure, via, figures.status.name.lower()


def _or_none(column: tuple[float | None, ...]) -> tuple[float | None, ...] | None:
    return None if column.count(None) == len(column) else column
