"""What an axis map does to a reach: each output takes the union over the cells that it reads."""

from collections import defaultdict
from math import gcd

import numpy as np

from rfgraph import limits
from rfgraph.engine import runs
from rfgraph.engine.digits import Kind
from rfgraph.engine.effects import Effects
from rfgraph.engine.reach import LONGEST_PERIOD, NOTHING, Reach, Reaches, Regularity, Table
from rfgraph.engine.stencil import Stencil
from rfgraph.graph.steps import NO_CELL, AxisMap, Cells, Strided, Window

_CHUNK = 1 << 20  # table entries gathered at a time


def map_axes(reaches: Reaches, step: AxisMap, effects: defaultdict[int, Effects], bordered: bool) -> Reaches:
    lying = [axis for axis, reach in reaches.items() if step.axis in reach.dims]
    # Padded channels depend on nothing; and so may a window over one cell, whose digit a reshape can have swallowed.
    if not lying and (step.leaves_gaps or (bordered and step.length == 1)):
        reaches = {axis: reach.varying(step.axis, step.length) for axis, reach in reaches.items()}
        lying = list(reaches)
    # A flattened map has no borders to ignore: what is put beside it, such as a class token, is no position.
    flattened = len(lying) > 1 and sum(step.axis in reaches[axis].long_dims for axis in lying) > 1
    results = dict(reaches)
    for axis in lying:
        mapped = _map_axis(reaches[axis], step, effects[axis], flattened)
        if mapped is not None:
            results[axis] = mapped
        elif effects[axis].partly_global:  # it still reads what came by the paths that this axis has lost
            del results[axis]
        else:  # nothing is read along one axis, so nothing is read at all
            return {}
    return results


def _map_axis(reach: Reach, step: AxisMap, effects: Effects, flattened: bool) -> Reach | None:
    effects.flattened |= flattened
    if _slides_along(reach, step):
        effects.under_window = True
        effects.widened |= step.count > 1 or step.period != (1, 1)
    if _only_copies(step):
        return reach
    reach, place = reach.along(step.axis, step.length)
    period = None if flattened else step.period
    if place == reach.open and period is not None:
        effects.context += step.context * abs(reach.pitch)
        effects.upsampled |= period[0] > 1
        result = _map_open(reach, place, step, period)
    else:
        finite = reach.closed() if place == reach.open else reach
        result = _map_finite(finite, place, step)
        if finite.digits[place].kind in (Kind.PART, Kind.LOOSE):
            effects.context += max(0, result.width - finite.width)
    effects.work += result.table.size * step.count
    return None if result.width == NOTHING else result


def _slides_along(reach: Reach, step: AxisMap) -> bool:
    """A window moves along the outermost axis of its dimension.

    It does not move along channels that a pixel shuffle has put within it, nor along one cell that a reshape has merely
    put beside it.
    """
    digit = reach.open_digit
    if digit is None or not step.slides or not reach.runs_along(step.axis, step.length):
        return False
    return digit.size > 1 or step.length == 1


def _only_copies(step: AxisMap) -> bool:
    if not isinstance(step, Strided):
        return False
    return step.kernel == 1 and step.stride == 1 and step.before == 0 and step.size == step.length


def _map_open(reach: Reach, place: int, step: AxisMap, period: tuple[int, int]) -> Reach:
    """The result repeats once both the reach and the map do: a stride of 2 over a period of 3 gives 3 again."""
    outputs, inputs = period
    length, regularity = outputs * (reach.period // gcd(reach.period, inputs)), reach.regularity
    if step.depends_on_size:
        has_whole_ratio = outputs % inputs == 0 or inputs % outputs == 0
        regularity = max(regularity, Regularity.SIZE_BOUND if has_whole_ratio else Regularity.UNEVEN)
    if length > step.size and (regularity or length > LONGEST_PERIOD):
        length, regularity = step.size, max(regularity, Regularity.SIZE_BOUND)
    shift = reach.step * inputs * length / (outputs * reach.period)
    limits.require(abs(shift), limits.FIELD, "a layer's stride")
    limits.require(length, limits.TABLE, "a layer's table")
    digits = reach.digits
    if step.size != step.length:
        digits = (*digits[:place], digits[place]._replace(size=step.size), *digits[place + 1 :])
    if reach.table.size == 2 and isinstance(step, Window):
        table = _through_window(reach, step)
    else:
        table = gather(reach, place, step, np.arange(length, dtype=np.int64))
    return Reach(table, digits, shift, regularity, profiles=reach.profiles)


def _through_window(reach: Reach, window: Window) -> Table:
    """For a table of one entry, which most are: the field's ends are those of the first tap and the last."""
    limits.require(2 * window.count, limits.TAPS, "the number of cells that a layer reads")
    shifts = [tap * float(reach.step) for tap in (-window.before, window.extent - 1 - window.before)]
    before, last = reach.table.item(0) - min(shifts), reach.table.item(1) + max(shifts)
    return np.array([before, last]).reshape(reach.table.shape)


def _map_finite(reach: Reach, place: int, step: AxisMap) -> Reach:
    """With the map's borders. Outputs that read only within a run make a run again, and the rest are listed."""
    digit = reach.digits[place]
    stencil = Stencil.of(step) if digit.pieces else None
    pieces = runs.in_order(map(stencil.forwards, runs.periodic_runs(digit.pieces)), step.size) if stencil else ()
    outputs = runs.tabled(pieces or runs.listed(step.size))
    table = gather(reach, place, step, outputs)
    return reach.with_digit(place, digit._replace(size=step.size, pieces=pieces), table).settled()


def gather(reach: Reach, place: int, step: AxisMap, outputs: Cells) -> Table:
    """For each of these outputs, the union over the cells that it reads."""
    others = reach.table.size // reach.table.shape[place + 1]
    limits.require(others * len(outputs), limits.TABLE, "a layer's table")
    most = limits.REAL_TAPS if reach.digits[place].kind is Kind.REAL else limits.TAPS
    limits.require(others * len(outputs) * step.count, most, "the number of cells that a layer reads")
    chunk = max(1, _CHUNK // (others * step.count))
    parts = []
    for start in range(0, len(outputs), chunk):
        some = outputs[start : start + chunk]
        taps = step.taps(some) if place == reach.open else step.real_taps(some)
        if place == reach.open and isinstance(step, Window):  # the common case has no gaps to look for
            read = reach.at(place, taps)
        else:
            missing = taps == NO_CELL
            read = reach.at(place, np.where(missing, 0, taps))
            read[(slice(None),) * (place + 1) + (missing,)] = NOTHING
        parts.append(reach.united(read, (place + 1,)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=place + 1)
