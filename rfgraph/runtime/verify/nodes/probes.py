"""Finds out which cells an operator reads by running it on test patterns."""

from collections.abc import Callable

import numpy as np

from rfgraph.runtime.verify.nodes.marks import Shape, along
from rfgraph.runtime.verify.nodes.operators import Array

Run = Callable[[Array], Array]


def linear_taps(run: Run, shape: Shape, dim: int, classes: int, smooths: bool = False) -> Array:
    """For an operator that scales with its input: the cells that each output reads along `dim`, as rows; -1 is none.

    Cells are lit one residue class at a time, once with 1 and once with their number. If no output reads two cells
    of a class, the ratio of the two results names the cell.
    """
    cells, classes = np.arange(shape[dim]), min(classes, shape[dim])

    def response(pattern: Array) -> Array:
        output = run(np.broadcast_to(along(pattern.astype(np.float32), dim, len(shape)), shape))
        sound = np.where(np.abs(output) < 1e30, np.abs(output), 0)  # an empty window of a pool gives -inf or NaN
        line: Array = sound.max(tuple(other for other in range(len(shape)) if other != dim))
        return line

    weights = np.array([response(cells % classes == each) for each in range(classes)])
    numbers = np.array([response((cells % classes == each) * (cells // classes + 1)) for each in range(classes)])
    # Rounding gives a faint weight to a tap that falls on a zero of the filter. Unless the filter `smooths`, that
    # happens only where the coordinate lands on a cell.
    faint = weights < min(4e-7 * max(shape[dim], 8), 1e-3) * weights.max(0)
    read = (weights > 0) & ~(faint & (smooths | ((~faint).sum(0) == 1)))
    found = (np.rint(numbers / np.where(read, weights, 1)).astype(np.int64) - 1) * classes + np.arange(classes)[:, None]
    return np.where(read, found, -1)


class Disturbance:
    """For an operator that keeps its input's shape: which slices of the output change when one of the input does."""

    def __init__(self, run: Run, shape: Shape) -> None:
        self._run = run
        self._input = np.random.default_rng(0).random(shape, np.float32) / 2 + 0.25
        self.output = run(self._input)

    def reaches(self, dim: int, cell: int) -> Array:
        disturbed = self._input.copy()
        disturbed[(slice(None),) * dim + (cell,)] *= 40
        output = self._run(disturbed)
        changed: Array = ((output != self.output) & (output == output)).any(tuple(set(range(output.ndim)) - {dim}))
        changed[cell] = False
        return changed

    def mixes(self, dim: int) -> bool:
        length = self._input.shape[dim]
        return length > 1 and bool(self.reaches(dim, 0).any() or self.reaches(dim, length - 1).any())

    def taps(self, dim: int) -> Array:
        cells = np.arange(self._input.shape[dim])
        return np.array([np.where(self.reaches(dim, cell) | (cells == cell), cell, -1) for cell in range(len(cells))])
