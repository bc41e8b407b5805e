"""What each step does to a reach."""

from collections import defaultdict
from math import gcd

import numpy as np

from rfgraph import limits
from rfgraph.engine import layout, masks
from rfgraph.engine.effects import Effects
from rfgraph.engine.reach import LONGEST_PERIOD, NOTHING, Kind, Reach, Reaches, Regularity, Table
from rfgraph.graph.steps import (
    NO_CELL,
    AxisMap,
    Broadcast,
    Join,
    Masked,
    Permute,
    Prefix,
    Rearrangement,
    Reduce,
    Reduction,
    Reshape,
    Split,
    Status,
    Step,
    Strided,
    Uncertain,
    Window,
)

_CHUNK = 1 << 20  # table entries gathered at a time


def carry(
    reaches: Reaches, steps: tuple[Step, ...], effects: defaultdict[int, Effects], bordered: bool = False
) -> Reaches:
    """The reaches after these steps, without the axes that they read whole or leave nothing of."""
    for step in steps:
        if isinstance(step, AxisMap):
            reaches = _map_axes(reaches, step, effects, bordered)
        else:
            results = ((axis, _apply(reach, step, effects, axis)) for axis, reach in reaches.items())
            reaches = {axis: reach for axis, reach in results if reach is not None}
    return reaches


def _map_axes(reaches: Reaches, step: AxisMap, effects: defaultdict[int, Effects], bordered: bool) -> Reaches:
    lying = [axis for axis, reach in reaches.items() if step.axis in reach.dims]
    # Padded channels depend on nothing; and so may a window over one cell, whose digit a reshape can have swallowed.
    if not lying and (step.leaves_gaps or (bordered and step.length == 1)):
        reaches, lying = {axis: reach.varying(step.axis, step.length) for axis, reach in reaches.items()}, list(reaches)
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


def _apply(reach: Reach, step: Rearrangement, all_effects: defaultdict[int, Effects], axis: int) -> Reach | None:
    if isinstance(step, Reduce | Broadcast):
        if reach.dims.isdisjoint(step.axes):
            return reach
        if isinstance(step, Reduce) and step.kind is Reduction.WEIGHTED and reach.whole_dims == {axis} == {*step.axes}:
            all_effects[axis].as_channels = True
        return _reduce(reach, reach.places(step.axes), all_effects[axis])
    if isinstance(step, Permute):
        return layout.permute(reach, step.sources)
    effects = all_effects[axis]
    if isinstance(step, Reshape):
        reach, guessed = layout.reshape(reach, step.before, step.after)
        effects.guessed |= guessed
        return reach
    if isinstance(step, Join):
        return layout.rejoined(layout.join(reach, step.axis, step.sizes))
    if isinstance(step, Split):
        return layout.split(reach, step.axis, step.sizes)
    if isinstance(step, Masked):
        return _masked(reach, step, effects)
    if isinstance(step, Uncertain):
        # A choice by the data among channels, or within a block, is among fixed positions: it may read any of them.
        among_fixed = (step.whole or step.status is Status.DYNAMIC) and reach.whole_dims.isdisjoint(step.axes)
        if reach.places(step.axes) and not among_fixed:
            effects.status = max(effects.status, step.status)
        return reach
    return _prefix(reach, step, effects) if reach.places((step.axis,)) else reach


def _reduce(reach: Reach, places: list[int], effects: Effects) -> Reach | None:
    kinds = [reach.digits[place].kind for place in places]
    if max(kinds) >= Kind.LOOSE:
        effects.before = effects.after = True
        return None
    reduced = reach.without(places)
    if Kind.PART in kinds:
        effects.context += reduced.width - reach.width
        effects.pooled_in_blocks = True
    return reduced.settled()


def _masked(reach: Reach, step: Masked, effects: Effects) -> Reach | None:
    result = masks.through_mask(reach, step)
    if step.axis in reach.whole_dims and step.query is not None:
        effects.under_window = effects.widened = True
        # Keys from a flattened map may be the only window of a small input. A larger input would show that.
        effects.guessed |= masks.may_be_one_window(reach, step)
    elif any(reach.digits[place].kind is Kind.PART for place in reach.places((step.axis,))):
        effects.pooled_in_blocks = True
    if isinstance(result, masks.Endless):
        effects.before, effects.after = result
        return None
    effects.context += max(0, result.width - reach.width)
    return None if result.width == NOTHING else result


def _prefix(reach: Reach, step: Prefix, effects: Effects) -> Reach | None:
    if step.axis in reach.whole_dims:
        ordered = reach.open is not None and reach.digits[reach.open].top == step.length
        looks_back = step.reverse == (reach.step < 0)
        effects.before, effects.after = looks_back or not ordered, not (looks_back and ordered)
        effects.under_window = effects.widened = effects.recurrent = ordered and step.length > 1
        return None
    reach = reach.fused(step.axis, 1, step.length)
    axis = reach.places((step.axis,))[0] + 1
    if reach.profiles is not None:  # a mean cannot be taken on from one cell to the next, as a maximum can
        length, before = step.length, 0 if step.reverse else step.length - 1
        return reach.like(
            _gather(reach, axis - 1, Window(step.axis, length, length, length, 1, before, 1), length), reach.digits
        )
    flipped = (axis,) if step.reverse else ()
    result = reach.like(np.flip(np.maximum.accumulate(np.flip(reach.table, flipped), axis), flipped), reach.digits)
    effects.context += result.width - reach.width
    return result


def _map_axis(reach: Reach, step: AxisMap, effects: Effects, flattened: bool) -> Reach | None:
    period = None if flattened else step.period
    copies = isinstance(step, Strided) and (step.kernel, step.stride, step.before, step.size) == (1, 1, 0, step.length)
    effects.flattened |= flattened
    if step.slides and reach.open is not None:
        digit = reach.digits[reach.open]
        # A window moves along the outermost axis of its dimension: not along channels that a pixel shuffle has put
        # within it, nor along one cell that a reshape has merely put beside it.
        if digit.dim == step.axis and digit.top == step.length and (digit.size > 1 or step.length == 1):
            effects.under_window = True
            effects.widened |= step.count > 1 or step.period != (1, 1)
    if copies:
        return reach
    reach = reach.fused(step.axis, 1, step.length)
    place = reach.places((step.axis,))[0]
    if place == reach.open and period is not None:
        effects.context += step.context * abs(reach.pitch)
        effects.upsampled |= period[0] > 1
        result = _map_open(reach, place, step, period)
    else:
        finite = reach.closed() if place == reach.open else reach
        digits = [digit._replace(size=step.size) if at == place else digit for at, digit in enumerate(finite.digits)]
        result = finite.like(_gather(finite, place, step, step.size), digits).settled()
        if finite.digits[place].kind in (Kind.PART, Kind.LOOSE):
            effects.context += max(0, result.width - finite.width)
    effects.work += result.table.size * step.count
    return None if result.width == NOTHING else result


def _map_open(reach: Reach, place: int, step: AxisMap, period: tuple[int, int]) -> Reach:
    outputs, inputs = period
    cycles = reach.period // gcd(reach.period, inputs)
    length, regularity = outputs * cycles, max(reach.regularity, Regularity(step.depends_on_size))
    if step.depends_on_size and outputs % inputs and inputs % outputs:
        regularity = Regularity.UNEVEN
    if length > step.size and (regularity or length > LONGEST_PERIOD):
        length, regularity = step.size, max(regularity, Regularity.SIZE_BOUND)
    shift = reach.step * inputs * length / (outputs * reach.period)
    limits.require(abs(shift), limits.FIELD, "a layer's stride")
    digits = reach.digits
    if step.size != step.length:
        digits = (*digits[:place], digits[place]._replace(size=step.size), *digits[place + 1 :])
    return Reach(_gather(reach, place, step, length), digits, shift, regularity, profiles=reach.profiles)


def _gather(reach: Reach, place: int, step: AxisMap, length: int) -> Table:
    """For each of the first `length` outputs, the union over the cells that it reads."""
    others = reach.table.size // reach.table.shape[place + 1]
    limits.require(others * length, limits.TABLE, "a layer's table")
    most = limits.REAL_TAPS if reach.digits[place].kind is Kind.REAL else limits.TAPS
    limits.require(others * length * step.count, most, "the number of cells that a layer reads")
    chunk = max(1, _CHUNK // (others * step.count))
    parts = []
    for start in range(0, length, chunk):
        outputs = np.arange(start, min(start + chunk, length), dtype=np.int64)
        taps = step.taps(outputs) if place == reach.open else step.real_taps(outputs)
        if place == reach.open and isinstance(step, Window):  # the common case has no gaps to look for
            read = reach.at(place, taps)
        else:
            missing = taps == NO_CELL
            read = reach.at(place, np.where(missing, 0, taps))
            read[(slice(None),) * (place + 1) + (missing,)] = NOTHING
        parts.append(reach.united(read, (place + 1,)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=place + 1)
