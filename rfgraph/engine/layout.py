"""Steps that rearrange a tensor. They move digits, and touch the table only where one must be cut."""

from math import gcd, lcm, prod

from rfgraph.engine.reach import Digit, Kind, Reach, covering_range
from rfgraph.graph.steps import Shape

_SHUFFLE_RANK = 6
_AXES = (Kind.OPEN, Kind.REAL)


def permute(reach: Reach, sources: tuple[int | None, ...]) -> Reach:
    for place in reversed(range(len(reach.digits))):
        if reach.digits[place].dim not in sources:
            reach = reach.closed().without([place]) if place == reach.open else reach.without([place])
    digits = tuple(Digit(sources.index(digit.dim), *digit[1:]) for digit in reach.digits)
    return reach if digits == reach.digits else reach.like(reach.table, digits).sorted()


def join(reach: Reach, axis: int, sizes: Shape) -> Reach:
    end = axis + len(sizes)

    def moved(digit: Digit) -> Digit:
        if digit.dim < axis:
            return digit
        if digit.dim >= end:
            return digit._replace(dim=digit.dim - len(sizes) + 1)
        return digit._replace(dim=axis, inner=digit.inner * prod(sizes[digit.dim - axis + 1 :]))

    return reach.like(reach.table, map(moved, reach.digits))


def split(reach: Reach, axis: int, sizes: Shape) -> Reach:
    """The outermost part of an open axis stays open, even if it has length 1."""
    edges = _edges(sizes)
    whole = Digit(axis, 1, prod(sizes), Kind.OPEN)
    if sizes[0] == 1 < whole.size and whole in reach.digits:
        reach = reach.cut(reach.digits.index(whole), whole.size)
    return _distribute(reach, axis, sizes, edges)


def reshape(reach: Reach, before: Shape, after: Shape) -> tuple[Reach, bool]:
    """The new reach, and whether it had to guess where an axis of one cell went."""
    if not after:
        return permute(reach, ()), False
    edges = _edges(after)
    moved = _distribute(join(reach, 0, before), 0, after, edges)
    guessed = False
    old, new = (
        [at for at, digit in enumerate(each.digits) if digit.size == 1 and digit.kind in _AXES]
        for each in (reach, moved)
    )
    if len(old) == len(new) == 1:
        moved, guessed = _rehouse(moved, new[0], reach.digits[old[0]], before, after)
    return rejoined(moved), guessed


def rejoined(reach: Reach) -> Reach:
    """Put an open axis back together once its blocks lie directly within it again."""
    while reach.open is not None and reach.open + 1 < len(reach.digits):
        upper, lower = reach.digits[reach.open : reach.open + 2]
        if lower.kind is not Kind.PART or lower.dim != upper.dim or lower.top != upper.inner:
            break
        reach = reach.fused(upper.dim, lower.inner, upper.top)
    return reach


def _edges(sizes: Shape) -> list[int]:
    """The row-major stride of each dimension."""
    return [prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


def _distribute(reach: Reach, axis: int, sizes: Shape, edges: list[int]) -> Reach:
    """Share out the digits of one dimension among the dimensions that replace it."""
    was_cut = False
    inner_edges = sorted({edge for edge in edges if edge > 1})
    while misaligned := [
        (digit, edge)
        for digit in reach.digits
        for edge in inner_edges
        if digit.dim == axis and edge % digit.top and digit.inner % edge and (edge % digit.inner or digit.top % edge)
    ]:
        digit, edge = misaligned[0]
        on_axis = [other for other in reach.digits if other.dim == axis]
        reach = reach.fused(axis, *covering_range(on_axis, gcd(digit.inner, edge), lcm(digit.top, edge)))
    for edge in reversed(inner_edges):
        for place, digit in enumerate(reach.digits):
            if digit.dim == axis and digit.inner < edge < digit.top:
                reach, was_cut = reach.cut(place, edge // digit.inner), True
                break

    def moved(digit: Digit) -> Digit:
        if digit.dim != axis:
            return digit if digit.dim < axis else digit._replace(dim=digit.dim + len(sizes) - 1)
        part = next(part for part, edge in enumerate(edges) if edge <= digit.inner)
        return Digit(axis + part, digit.inner // edges[part], digit.size, digit.kind)

    reach = reach.like(reach.table, map(moved, reach.digits))
    return reach.settled() if was_cut else reach


def _rehouse(reach: Reach, place: int, old: Digit, before: Shape, after: Shape) -> tuple[Reach, bool]:
    """Choose among the dimensions of length 1 where an axis of one cell could equally have gone."""
    stride = old.inner * _edges(before)[old.dim]
    sources, targets = (
        [dim for dim, edge in enumerate(_edges(shape)) if shape[dim] == 1 and edge == stride]
        for shape in (before, after)
    )
    home = old.dim - len(before) if old.dim in sources else reach.home
    certain = old.dim in sources and len(sources) == len(targets)
    if certain:
        targets = [targets[sources.index(old.dim)]]
    # In a pixel shuffle, the blocks come to lie within the axis.
    shuffled = not certain and len(before) >= _SHUFFLE_RANK > len(after) and stride > 1 and stride in _edges(after)
    if shuffled:
        dim = next(dim for dim, edge in enumerate(_edges(after)) if edge < stride)
        place_now = Digit(dim, after[dim], 1, old.kind)
    elif targets:
        place_now = Digit(
            next((dim for dim in (home + len(after), old.dim) if dim in targets), targets[-1]), 1, 1, old.kind
        )
    elif stride == 1 or len(after) <= 2:  # flattened with the channels
        place_now = reach.digits[place]
    else:  # squeezed away
        return reach.closed().without([place]), True
    reach = reach.like(
        reach.table, [place_now if at == place else digit for at, digit in enumerate(reach.digits)]
    ).sorted()
    reach.home = home
    return reach, not certain and len(after) > 2
