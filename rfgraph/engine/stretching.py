"""A reach with real borders, carried over to an input of another length by changing only its number of periods."""

from rfgraph.engine import runs
from rfgraph.engine.reach import NOTHING, Reach
from rfgraph.graph.steps import Shape


def stretched_real(reach: Reach, own: Shape, shape: Shape, growth: int) -> Reach | None:
    """For a tensor of `shape`, once the input is `growth` longer. None if that does not follow from its `own` shape.

    It follows if some units lie clear of both borders, and the growth is a whole number of their periods.
    """
    changed = [dim for dim in reach.dims if own[dim] != shape[dim]]
    if not growth and not changed:
        return reach
    if len(changed) != 1:
        return None
    (dim,) = changed
    reach, place = reach.along(dim, own[dim])
    reach = reach.in_order(place)
    digit, added = reach.digits[place], shape[dim] - own[dim]
    periodic = [run for piece in digit.pieces for run in piece.runs if run.is_periodic]
    if len(periodic) != 1:
        return None
    (run,) = periodic
    if run.step <= 0 or added % run.period or added // run.period * run.step != growth:
        return None
    if not _borders_keep_apart(reach, place, run):
        return None
    pieces = runs.in_order([run._replace(stop=run.stop + added)], shape[dim])
    if not pieces:  # so much shorter that the borders meet
        return None
    table = reach.table.copy()
    tail = table[(slice(None),) * (place + 1) + (slice(run.row + run.period, None),)]
    tail[0] -= growth
    tail[1] += growth
    return reach.with_digit(place, digit._replace(size=shape[dim], pieces=pieces), table)


def stretched_free(reach: Reach, own: Shape, shape: Shape) -> Reach | None:
    """With borders ignored only the number of cells changes."""
    changed = [digit for digit in reach.digits if own[digit.dim] != shape[digit.dim]]
    if not changed:
        return reach
    digit = changed[0]
    if reach.open is None or len(changed) > 1 or not reach.runs_along(digit.dim, own[digit.dim]):
        return None
    size, rest = divmod(shape[digit.dim], digit.inner)
    return None if rest else reach.with_digit(reach.open, digit._replace(size=size), reach.table)


def _borders_keep_apart(reach: Reach, place: int, run: runs.Run) -> bool:
    """Not so if the first units read the far end, as with circular padding, or the last ones the start."""
    dim, length = reach.digits[place].dim, reach.digits[place].size

    def reads(side: int, start: int, stop: int) -> float:
        return float(reach.over(dim, length, range(start, stop)).table[side].max()) if start < stop else NOTHING

    head_stays = reads(1, 0, run.start) <= reads(1, run.start, run.start + run.period)
    return head_stays and reads(0, run.stop, length) <= reads(0, run.stop - run.period, run.stop)
