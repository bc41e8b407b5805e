"""PyTorch modules are run whole, and their layers are measured by autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from rfgraph.importers.pytorch.model import TorchModel
from rfgraph.report.rows import Row
from rfgraph.runtime.pytorch.gradients import Gradients
from rfgraph.runtime.pytorch.runner import TorchRunner
from rfgraph.runtime.runner import Array, RunError
from rfgraph.runtime.verify.benches import Bench
from rfgraph.runtime.verify.claims import Claims, Regions

_MOST_LAYERS = 24  # each takes a backward pass for each unit
_LARGEST_RUN = 1 << 29  # elements in all layers, which autograd holds together

ONLY_GLOBAL = "autograd shows that it is global, but cannot tell its local paths apart"
NOT_LOCAL = "it has no local field for autograd to measure"
_ONLY_PART = "autograd finds only part of its region"

Box = dict[int, tuple[int, int]]  # by axis, the first and last position


class TorchBench(Bench):
    def __init__(self, model: TorchModel) -> None:
        self._model, self.outputs = model, []

    def runner(self, source: str | None, outputs: Sequence[str]) -> TorchRunner:
        return TorchRunner(self._model, source, outputs)

    def by_gradients(self, claims: Claims, advance: Callable[[], object]) -> GradientCheck:
        check = GradientCheck(claims)
        check.run(self._model, advance)
        return check


class GradientCheck:
    """Holds the regions of a few units in a sample of the layers to what autograd finds."""

    def __init__(self, claims: Claims, most_layers: int = _MOST_LAYERS) -> None:
        self.claims, self._most_layers = claims, most_layers
        self.regions: set[Row] = set()  # the rows that agree
        self.unmeasured: dict[str, str] = {}  # by key, the reason
        self.differences: list[str] = []
        self.read_as_channels: dict[int, str] = {}
        self._fields: set[Row] = set()

    def has_field(self, row: Row) -> bool:
        return row in self._fields

    def run(self, model: TorchModel, advance: Callable[[], object]) -> None:
        claims, nodes = self.claims, self.claims.report.nodes
        known = [row for row in claims.rows.values() if row.is_known and row.shape is not None]
        sample = self._sample([row for row in known if row.rf is not None])
        try:
            if sum(prod(row.shape or ()) for row in known) > _LARGEST_RUN:
                raise RunError("the layers are too large to hold")
            wholly_global = [row.tensor for row in known if row.rf is None]
            names = [nodes[row.key].tensor for row in sample]
            gradients = Gradients(model, claims.input_shapes, claims.tensor, names, wholly_global)
            for row in sample:
                if row.tensor in gradients.names:  # a step within an operator has no tensor of its own
                    self._compare(row, gradients)
                advance()
        except RunError as error:
            self.unmeasured |= {row.key: str(error) for row in sample if row not in self.regions}
        for key in claims.report.output_keys:
            if key in claims.rows and claims.rows[key] not in sample:
                self.unmeasured[key] = NOT_LOCAL

    def _sample(self, rows: list[Row]) -> list[Row]:
        """Evenly spread, with the outputs and the last local one. A fault in one layer shows in those after it."""
        count = min(len(rows), self._most_layers)
        spread = {rows[-1 - at * len(rows) // count] for at in range(count)}
        spread.update([row for row in rows if row.global_via is None][-1:])
        return [row for row in rows if row in spread or row.key in self.claims.report.output_keys]

    def _compare(self, row: Row, gradients: Gradients) -> None:
        shape, regions = row.shape or (), self.claims.regions(row)
        elsewhere = np.random.default_rng(len(self.regions)).integers(0, shape)
        for unit in (tuple(length // 2 for length in shape), tuple(map(int, elsewhere))):
            claimed, measured = _claimed(regions, shape, unit), _measured(gradients.reads(row.tensor, unit), regions)
            if not _is_within(measured, claimed):
                if row.global_via is not None:
                    is_wider = _is_within(claimed, measured) or row.status != "exact"
                    self.unmeasured[row.key] = ONLY_GLOBAL if is_wider else _ONLY_PART
                else:
                    found = f"the region {_text(claimed)}, but autograd finds {_text(measured)}"
                    self.differences.append(f"{row.name}: unit {list(unit)} has {found}")
                return
            if measured != claimed and row.status == "exact":
                self.unmeasured[row.key] = _ONLY_PART
                return
            if tuple(last - first + 1 for first, last in measured.values()) == row.rf:
                self._fields.add(row)
        self.regions.add(row)


def _claimed(regions: Regions, shape: tuple[int, ...], unit: tuple[int, ...]) -> Box:
    ends = {axis: [np.broadcast_to(side, shape)[unit] for side in span] for axis, span in regions.items()}
    if not np.isfinite(list(ends.values())).all():  # it lies wholly in padding
        return {}
    return {axis: (int(first), int(last)) for axis, (first, last) in ends.items()}


def _measured(reads: Array, regions: Regions) -> Box:
    positions = np.nonzero(reads)
    return {axis: (int(positions[axis].min()), int(positions[axis].max())) for axis in regions} if reads.any() else {}


def _is_within(inner: Box, outer: Box) -> bool:
    return all(
        axis in outer and outer[axis][0] <= first <= last <= outer[axis][1] for axis, (first, last) in inner.items()
    )


def _text(box: Box) -> str:
    return " x ".join(f"{first}..{last}" for first, last in box.values()) or "none"
