"""What each step does to a reach."""

from collections import defaultdict

import numpy as np

from rfgraph.engine import layout, masks
from rfgraph.engine.effects import Effects
from rfgraph.engine.maps import gather, map_axes
from rfgraph.engine.reach import NOTHING, Kind, Reach, Reaches
from rfgraph.graph.steps import (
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
    Uncertain,
    Window,
)


def carry(
    reaches: Reaches, steps: tuple[Step, ...], effects: defaultdict[int, Effects], bordered: bool = False
) -> Reaches:
    """The reaches after these steps, without the axes that they read whole or leave nothing of."""
    for step in steps:
        if isinstance(step, AxisMap):
            reaches = map_axes(reaches, step, effects, bordered)
        else:
            reaches = {
                axis: result
                for axis, reach in reaches.items()
                if (result := _apply(reach, step, effects, axis)) is not None
            }
    return reaches


def _apply(reach: Reach, step: Rearrangement, all_effects: defaultdict[int, Effects], axis: int) -> Reach | None:
    if isinstance(step, (Reduce, Broadcast)):
        if reach.dims.isdisjoint(step.axes):
            return reach
        if isinstance(step, Reduce) and _weights_one_whole_dim(step, reach):
            all_effects[axis].mixed_whole = True
            all_effects[axis].as_channels |= axis in step.axes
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


def _weights_one_whole_dim(step: Reduce, reach: Reach) -> bool:
    return step.kind is Reduction.WEIGHTED and len(set(step.axes)) == 1 and reach.whole_dims == set(step.axes)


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
        _read_one_side(reach, step, effects)
        return None
    reach, place = reach.along(step.axis, step.length)
    reach = reach.listed([place])
    if reach.profiles is not None:  # a mean cannot be taken on from one cell to the next, as a maximum can
        length = step.length
        window = Window(
            step.axis, length, length, kernel=length, stride=1, before=0 if step.reverse else length - 1, dilation=1
        )
        return reach.like(gather(reach, place, window, np.arange(length, dtype=np.int64)), reach.digits)
    flipped = (place + 1,) if step.reverse else ()
    table = np.flip(np.maximum.accumulate(np.flip(reach.table, flipped), place + 1), flipped)
    result = reach.like(table, reach.digits)
    effects.context += result.width - reach.width
    return result


def _read_one_side(reach: Reach, step: Prefix, effects: Effects) -> None:
    """Earlier cells are earlier positions if the axis is in order, and later ones if it is mirrored."""
    is_ordered = reach.runs_along(step.axis, step.length)
    looks_back = step.reverse == (reach.step < 0)
    effects.before = looks_back or not is_ordered
    effects.after = not looks_back or not is_ordered
    effects.under_window = effects.widened = effects.recurrent = is_ordered and step.length > 1
