"""The figures along one axis, read off a trail."""

from collections.abc import Iterable

from rfgraph.engine.reach import NOTHING, Kind, Reach, Regularity
from rfgraph.engine.results import AxisFigures, whole_if_near
from rfgraph.engine.states import Trail


def axis_figures(trail: Trail, reach: Reach, others: Iterable[Reach]) -> AxisFigures:
    """`others` are the tensor's reaches along the other axes."""
    rf = int(reach.width)
    if trail.widest is trail.narrowest:  # there is one path
        path_max = path_min = rf
    else:
        # The recurrence takes the worst alignment at each resampling, which a real path may never meet.
        path_max = max(1, min(rf, round(trail.widest[0].field)))
        path_min = max(1, min(rf, round(trail.narrowest[0].field)))
    return AxisFigures(rf, _stride(reach, others), _start(reach), path_max, path_min)


def is_width_certain(reach: Reach, length: int) -> bool:
    """A pattern that depends on the size is a guess past the borders, so a unit clear of them must be as wide."""
    if not reach.regularity:
        return True
    before, last = reach.closed().listed().table[:2]
    is_inside = (before <= 0) & (last < length)
    return bool((before + last + 1 == reach.width)[is_inside].any())


def repeats(reach: Reach, others: Iterable[Reach]) -> float | None:
    """How many neighbouring units share each cell of an open axis; None if that cannot be told.

    Indices below the axis's own digit are repeats, as after nearest upsampling, unless the map is flattened. In a
    flattened 4x6 map the rows' digit has the 6 columns below it, and no repeats. Below the columns' may be channels.
    """
    digit = reach.open_digit
    if digit is None:
        return None
    is_flattened, below = False, 1
    for other in others:
        for each in other.digits:
            if each.dim != digit.dim or not each.is_whole:
                continue
            if each.kind is Kind.LOOSE:
                return None
            is_flattened = True
            if below < each.top <= digit.inner:
                below = each.top
    if not is_flattened:
        return digit.inner
    return None if below == 1 < digit.inner else digit.inner / below


def _stride(reach: Reach, others: Iterable[Reach]) -> float | None:
    count = repeats(reach, others)
    if count is None or reach.regularity is Regularity.UNEVEN:
        return None
    return whole_if_near(reach.pitch / count)


def _start(reach: Reach) -> int | None:
    if reach.table.size == 2:
        return -int(reach.table.flat[0])
    if len(reach.digits) == 1 and reach.open is not None:
        before = reach.table.item(0)
    else:
        whole = reach.whole_dims
        unit_zero = tuple([0 if digit.dim in whole else slice(None) for digit in reach.digits])
        before = reach.table[0][unit_zero].max()
    return None if before == NOTHING else -int(before)
