"""Whether the constants that a layer mixes in are the same wherever a piece is cut.

Along an axis a constant may repeat, and its two ends may differ from the rest, as an inverse STFT's envelope does:

    1 3 | 4 5 4 5 4 5 4 5 | 2        head 2, period 2, tail 1

On a longer input it must have more periods and be otherwise the same. The period joins the multiple, and the overlap
has to cover the ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil, lcm
from operator import ge
from typing import NamedTuple

import numpy as np

from rfgraph.engine.course import Placing
from rfgraph.engine.results import Margins
from rfgraph.graph.layers import Layer
from rfgraph.graph.likeness import Codes, likeness, line_codes
from rfgraph.graph.value import Made, Value
from rfgraph.report.verdicts.cancelling import may_cancel
from rfgraph.report.verdicts.copies import Copy
from rfgraph.report.verdicts.growth import is_alike
from rfgraph.report.verdicts.seam import Fault
from rfgraph.report.verdicts.side_inputs import following_the_size

_LONGEST_PERIOD = 1 << 12

_VARIES = "mixes in a constant that differs from place to place"
_MAY_CANCEL = "mixes in a constant that differs from place to place, but may cancel in attention, as a rotation does"
_FROM_LENGTH = "mixes in a value that is made from the input's length"


class _Pattern(NamedTuple):
    period: int
    margins: Margins


class _Layout(NamedTuple):
    """A constant as it lies along the axes."""

    codes: Codes  # with the repeats left out
    certain: bool
    patterns: dict[int, _Pattern | None]  # by the place of each axis along which it varies; None if it has none


@dataclass
class Judgement:
    faults: list[Fault] = field(default_factory=list)
    from_length: list[Fault] = field(default_factory=list)  # those by which early units change with the input's end
    periods: dict[int, int] = field(default_factory=dict)  # by the axis's place, in positions of the first input
    margins: dict[tuple[str, int], Margins] = field(default_factory=dict)  # by key and the axis's place
    follows_size: bool = False  # some constant that is laid along an axis is made for the input's size


def judge_constants(copy: Copy, others: list[Copy]) -> Judgement:
    """`others` are the same model at other sizes; the first of them has to be comparable."""
    found = Judgement()
    resized = following_the_size(copy.side_layers, others[0].layers) if others else set()
    for layer in copy.used.values():
        reads_resized = any(link.source in resized for link in layer.links)
        for number, constant in enumerate(_constants_of(copy, layer)):
            may_change = bool(constant.made) or reads_resized
            if may_change or _varying_axes(copy, layer, constant):
                _judge(found, copy, others, layer, number, may_change)
    varying = [fault.layer for fault in found.faults if fault.reason == _VARIES]
    if may_cancel(copy, varying):
        found.faults = [
            fault._replace(reason=_MAY_CANCEL, proved=False) if fault.reason == _VARIES else fault
            for fault in found.faults
        ]
    return found


def _constants_of(copy: Copy, layer: Layer) -> tuple[Value, ...]:
    constants = copy.mixed_in(layer)
    if not constants or layer.shape is None:
        return ()
    # Behind a layer that reads a whole axis the verdicts are settled, and there is no telling where the axis lies.
    courses = [strand.course(layer.key) for at in copy.judged for strand in copy.strands(at, layer.key)]
    return constants if all(course.is_local for course in courses) else ()


def _judge(found: Judgement, copy: Copy, others: list[Copy], layer: Layer, number: int, may_change: bool) -> None:
    constant = _constants_of(copy, layer)[number]
    layout = _layout(copy, layer, constant)
    if layout is None:
        is_noise = constant.made is Made.OF_NOISE
        reason = "mixes in random noise" if is_noise else "mixes in a constant that cannot be worked out"
        found.faults += [Fault(layer, at, reason, False) for at in copy.judged]
        return
    for at, pattern in layout.patterns.items():
        if pattern is None:
            reason = _VARIES if layout.certain else "mixes in a constant along the axis, whose values cannot be read"
            found.faults.append(Fault(layer, at, reason, layout.certain))
        elif (placing := copy.placing(layer.key, at)) is not None:
            _note_pattern(found, layer, at, pattern, placing)
    found.follows_size |= may_change and bool(layout.patterns)
    if may_change:
        for other, certain in _differing(copy, others, layer, number, layout):
            reason = _FROM_LENGTH if certain else "mixes in a value that may depend on the input's length"
            faults = [Fault(layer, at, reason, certain) for at in copy.judged if other.lengths[at] != copy.lengths[at]]
            found.faults += [] if None in layout.patterns.values() else faults  # one seam is enough for a constant
            found.from_length += faults


def _note_pattern(found: Judgement, layer: Layer, at: int, pattern: _Pattern, placing: Placing) -> None:
    found.periods[at] = lcm(found.periods.get(at, 1), placing.shift_for(pattern.period))
    if any(pattern.margins):
        known = found.margins.get((layer.key, at), Margins())
        found.margins[layer.key, at] = Margins(*map(max, known, pattern.margins))


def _differing(
    copy: Copy, others: list[Copy], layer: Layer, number: int, layout: _Layout
) -> Iterator[tuple[Copy, bool]]:
    """The first other size at which the constant is another one, and whether that is certain."""
    courses = (strand.course(layer.key) for at in copy.judged for strand in copy.strands(at, layer.key))
    has_a_seam = None in layout.patterns.values() or any(course.before is not None for course in courses)
    for other in others:
        twins = _constants_of(other, other.layers[layer.key]) if is_alike(layer, other) else ()
        if len(twins) != len(_constants_of(copy, layer)):
            continue
        is_main = other is others[0]
        can_prove = is_main or (other.is_given and all(map(ge, other.lengths, copy.lengths)))
        # A pattern may not show on a short copy, and on a very long one its values are past working out.
        if layout.patterns and not can_prove:
            continue
        twin = _layout(other, other.layers[layer.key], twins[number])
        if twin is None and not is_main:
            continue
        if twin is None or not _agree(layout, twin, has_a_seam):
            yield other, can_prove and twin is not None and layout.certain and twin.certain
            return


def _agree(one: _Layout, other: _Layout, has_a_seam: bool) -> bool:
    if None in (*one.patterns.values(), *other.patterns.values()) or (has_a_seam and one.patterns == other.patterns):
        # There is a seam in any case. What is left to ask is whether the constant starts in the same way.
        start = tuple(slice(min(lengths)) for lengths in zip(one.codes.shape, other.codes.shape))
        return one.codes.ndim == other.codes.ndim and np.array_equal(one.codes[start], other.codes[start])
    return one.patterns == other.patterns and np.array_equal(one.codes, other.codes)


def _varying_axes(copy: Copy, layer: Layer, constant: Value) -> dict[int, int]:
    """By the axis's place, the dimension of the constant, counted from its end, that may vary along it."""
    shape, varying = layer.shape or (), {}
    for at in range(len(copy.free)):
        for dim in {
            dim - len(shape) for strand in copy.strands(at, layer.key) for dim in strand.course(layer.key).dims
        }:
            if constant.rank >= -dim and constant.shape[dim] == shape[dim] and not constant.is_even_along(dim):
                varying[at] = dim
    return varying


def _layout(copy: Copy, layer: Layer, constant: Value) -> _Layout | None:
    like = likeness(constant)
    if like is None:
        return None
    codes, patterns = like.codes, dict[int, _Pattern | None]()
    varying = {at: dim for at, dim in _varying_axes(copy, layer, constant).items() if codes.shape[dim] > 1}
    placings = {at: copy.placing(layer.key, at) for at in varying}
    # Axes that share a dimension are taken from the outermost, so that shortening one leaves the others in place.
    for at in sorted(varying, key=lambda at: -(placing.inner if (placing := placings[at]) else 0)):
        placing = placings[at]
        if placing is None:
            patterns[at] = None
        else:
            codes, patterns[at] = _without_repeats(codes, codes.ndim + varying[at], placing)
    return _Layout(codes, like.certain, patterns)


def _without_repeats(codes: Codes, dim: int, placing: Placing) -> tuple[Codes, _Pattern | None]:
    before, after = codes.shape[:dim], codes.shape[dim + 1 :]
    by_cell = codes.reshape(*before, -1, placing.cells, placing.inner, *after)
    pattern = _pattern(line_codes(by_cell, dim + 1))
    if pattern is None:
        return codes, None
    period, (head, tail) = pattern
    kept = np.r_[: head + period, placing.cells - tail : placing.cells]
    return by_cell.take(kept, dim + 1).reshape(*before, -1, *after), pattern


def _pattern(cells: Codes) -> _Pattern | None:
    """The shortest period that holds, at least twice, over more than half of the cells."""
    count = len(cells)
    if count == 1:
        return _Pattern(1, Margins())
    for period in range(1, min(count // 2, _LONGEST_PERIOD) + 1):
        middle = ceil((count - period) / 2) - 1
        if cells[middle] != cells[middle + period]:
            continue
        breaks = np.flatnonzero(cells[:-period] != cells[period:])
        head = int(breaks[breaks < middle].max(initial=-1)) + 1
        end = int(breaks[breaks > middle].min(initial=count - period)) + period
        if end - head >= 2 * period and 2 * (end - head) > count:
            return _Pattern(period, Margins(head, count - end))
    return None
