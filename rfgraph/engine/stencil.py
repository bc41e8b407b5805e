"""Where the taps of a regular axis map fall, so that whole ranges of cells can be mapped without visiting them."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

import numpy as np

from rfgraph.engine.runs import Run
from rfgraph.graph.steps import NO_CELL, AxisMap


class Stencil(NamedTuple):
    """The outputs come in blocks of `outputs`. Block b reads among the cells `b * inputs + low` to `b * inputs + high`.

    A window of 3 every 2 cells, with padding 1, is Stencil(1, 2, -1, 1). A mirror has negative `inputs`.
    """

    outputs: int
    inputs: int
    low: int
    high: int

    @classmethod
    def of(cls, step: AxisMap) -> Stencil | None:
        """None unless the map is regular, and longer than its period."""
        period = step.period
        if period is None or not step.is_regular or period[0] >= step.size or not period[1]:
            return None
        taps = step.taps(np.arange(period[0], dtype=np.int64))
        taps = taps[taps != NO_CELL]
        return cls(*period, int(taps.min()), int(taps.max())) if taps.size else None

    def outputs_within(self, start: int, stop: int) -> range:
        """Those of the blocks whose taps all lie from `start` up to `stop`. They may lie outside the map."""
        return self._outputs_placed(start - self.low, stop - 1 - self.high)

    def outputs_touching(self, start: int, stop: int) -> range:
        """Those of the blocks that may have a tap there."""
        return self._outputs_placed(start - self.high, stop - 1 - self.low)

    def _outputs_placed(self, least: int, most: int) -> range:
        """Those of the blocks for which `b * inputs` lies between these."""
        if self.inputs < 0:
            least, most = most, least
        first, last = -(-least // self.inputs), most // self.inputs
        return range(first * self.outputs, (last + 1) * self.outputs)

    def forwards(self, run: Run) -> Run:
        """The outputs that read only this run of cells, which repeat once both it and the map do."""
        outputs = self.outputs_within(run.start, run.stop)
        blocks = run.period // gcd(run.period, self.inputs)
        return Run(outputs.start, outputs.stop, blocks * self.outputs, run.step * (blocks * self.inputs // run.period))

    def backwards(self, run: Run) -> Run:
        """The cells that only this run of outputs can read."""
        block_before, block_after = -(-run.start // self.outputs) - 1, run.stop // self.outputs
        lower, upper = sorted((block_before * self.inputs, block_after * self.inputs))
        blocks = run.period // gcd(run.period, self.outputs)
        return Run(lower + self.high + 1, upper + self.low, blocks * abs(self.inputs), 0)
