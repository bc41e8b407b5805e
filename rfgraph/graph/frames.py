"""Axis maps that only a few operators need."""

import numpy as np

from rfgraph.graph.steps import NO_CELL, AxisMap, Cells, Resample, Window


class Frames(Window):
    """A window that keeps its taps apart: output `frame * kernel + tap` is that one tap of that frame."""

    @property
    def count(self) -> int:
        return 1

    @property
    def period(self) -> tuple[int, int]:
        return self.kernel, self.stride

    @property
    def context(self) -> float:
        return 0

    @property
    def reads_all(self) -> bool:
        return False

    def taps(self, outputs: Cells) -> Cells:
        frame, tap = np.divmod(outputs, self.kernel)
        cells: Cells = frame * self.stride + tap * self.dilation - self.before
        return cells[None]


class TruncatedResample(Resample):
    """A resampling whose taps outside the map are left out, where otherwise they read the edge."""

    def real_taps(self, outputs: Cells) -> Cells:
        within = AxisMap.real_taps(self, outputs) != NO_CELL
        return np.where(within, super().real_taps(outputs), NO_CELL)
