"""How far units read beyond their own places: the halo of a core, and the look-ahead of a stream."""

from collections.abc import Iterable
from fractions import Fraction
from math import ceil

import numpy as np

from rfgraph.engine import runs
from rfgraph.engine.reach import HAIR, NOTHING, Reach, Table
from rfgraph.engine.results import Lookahead, Sides
from rfgraph.engine.trace import Trace
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Cells


def halo(trace: Trace, keys: Iterable[str], axis: int) -> Sides:
    """What the units that belong to a core read beyond it, for the tensors among `keys` that are in order."""
    before = after = 0.0
    for key in keys:
        reach = trace.states[key].reaches.get(axis)
        if reach is None or reach.open is None or reach.step <= 0:
            continue
        table, core = reach.table, reach.step
        if reach.regularity:  # no period to speak of: take each unit as a core of its own
            shift = np.arange(reach.period).reshape(-1, *[1] * (len(reach.digits) - reach.open - 1)) * reach.pitch
            table, core = np.array([table[0] + shift, table[1] - shift]), max(reach.pitch, 1)
        before, after = max(before, table[0].max()), max(after, table[1].max() + 1 - core)
    return Sides(ceil(before - HAIR), ceil(after - HAIR))


def lookahead(
    free: Reach, real: Reach | None, layer: Layer, length: int, span: Fraction, remembers: bool
) -> Lookahead | None:
    """From a tensor's reach without the borders and with them. The figures count a position as `span` long.

    If it `remembers`, as a recurrent layer does, each unit also reads what the earlier ones have read.
    """
    (dim,) = free.whole_dims
    units = (layer.shape or ())[dim]
    digit = free.open_digit
    in_order = free.step > 0 and free.runs_along(dim, units)
    if in_order and digit is not None:
        stride = free.pitch / digit.inner
        steady = max(0, int(_excess(*_lasts(_line(free, dim, units)), stride, span).max()))
    elif length % units == 0 or units % length == 0:  # irregular, but there is no doubt about each unit's place
        stride, steady = length / units, 0
    else:
        return None
    if real is None:
        return Lookahead(steady, steady, 0, False)
    # What the first units read is remembered for no more units than the field is long.
    margin = runs.LONGEST_LISTED + (ceil(max(real.width, 0) / stride) if in_order else 0)
    # Out of order, a cell that comes round again looks furthest ahead the first time, so the others can be left out.
    line = _line(real, dim, units)
    cells, lasts = _lasts(line.in_order(0) if in_order else line, margin)
    excess = _excess(cells, np.maximum.accumulate(lasts) if remembers else lasts, stride, span)
    further = np.flatnonzero(excess > steady)
    if not further.size:
        return Lookahead(steady, steady, 0, False)
    most = int(excess.max())
    if in_order:
        return Lookahead(most, steady, first_units=int(cells[further[-1]]) + 1, to_the_end=False)
    is_early = 2 * cells[further[0]] < units
    return Lookahead(most, most, first_units=0, to_the_end=bool(is_early and lasts[further[0]] == length - 1))


def _line(reach: Reach, dim: int, units: int) -> Reach:
    """With one digit, which is the whole of this dimension."""
    line = reach.without(reach.places(reach.dims - {dim}))
    return line.fused(dim, 1, units) if dim in line.dims else line.varying(dim, units)


def _lasts(line: Reach, margin: int = 0) -> tuple[Cells, Table]:
    """Units in ascending order, and the last position that each reads.

    Of an open line they are one period. Of any other they are all, but for what lies `margin` deep within a run.
    """
    (digit,) = line.digits
    cells = runs.extremes(digit.pieces, 0, digit.size, margin) if digit.pieces else np.arange(line.table.shape[1])
    return cells, line.at(0, cells)[1]


def _excess(cells: Cells, lasts: Table, stride: float, span: Fraction) -> Table:
    """Unit i stands for the input up to ceil((i + 1) * stride) - 1."""
    own = np.ceil((cells + 1) * stride * float(span) - HAIR) - 1
    read = np.floor(lasts * float(span) + HAIR)
    return np.where(lasts == NOTHING, 0, read - own)
