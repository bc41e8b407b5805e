"""Steps that rearrange a tensor. They move digits, and touch the table only where one must be cut."""

from math import gcd, lcm, prod

from rfgraph.engine.digits import Digit, Kind, covering_range
from rfgraph.engine.reach import Reach
from rfgraph.graph.steps import Shape

_SHUFFLE_RANK = 6  # batch, channels, and a block and a length for each of two axes


def permute(reach: Reach, sources: tuple[int | None, ...]) -> Reach:
    if not reach.dims.issubset(sources):
        for place in reversed(range(len(reach.digits))):
            if reach.digits[place].dim not in sources:
                reach = _dropped(reach, place)
    digits = tuple([digit.moved(sources.index(digit.dim), digit.inner) for digit in reach.digits])
    return reach if digits == reach.digits else reach.like(reach.table, digits).sorted()


def join(reach: Reach, axis: int, sizes: Shape) -> Reach:
    end = axis + len(sizes)

    def moved(digit: Digit) -> Digit:
        if digit.dim < axis:
            return digit
        if digit.dim >= end:
            return digit.moved(digit.dim - len(sizes) + 1, digit.inner)
        return digit.moved(axis, digit.inner * prod(sizes[digit.dim - axis + 1 :]))

    return reach.like(reach.table, map(moved, reach.digits))


def split(reach: Reach, axis: int, sizes: Shape) -> Reach:
    """The outermost part of an open axis stays open, even if it has length 1."""
    whole = Digit(axis, 1, prod(sizes), Kind.OPEN)
    if sizes[0] == 1 < whole.size and whole in reach.digits:
        reach = reach.cut(reach.digits.index(whole), whole.size)
    return _distribute(reach, axis, sizes)


def reshape(reach: Reach, before: Shape, after: Shape) -> tuple[Reach, bool]:
    """The new reach, and whether it had to guess where an axis of one cell went."""
    if not after:
        return permute(reach, ()), False
    if 0 not in after and (digits := _moved_whole(reach.digits, before, after)) is not None:
        return rejoined(reach.like(reach.table, digits)), False
    moved, guessed = _distribute(join(reach, 0, before), 0, after), False
    old, new = _axes_of_one_cell(reach), _axes_of_one_cell(moved)
    if len(old) == len(new) == 1:
        moved, guessed = _rehouse(moved, new[0], reach.digits[old[0]], before, after)
    return rejoined(moved), guessed


def _moved_whole(digits: tuple[Digit, ...], before: Shape, after: Shape) -> list[Digit] | None:
    """The digits after a reshape, as most are: None unless each has several values and fits within one dimension."""
    moved = []
    for digit in digits:
        inner, dim = digit.inner * prod(before[digit.dim + 1 :]), len(after) - 1
        while dim > 0 and inner % after[dim] == 0:  # it lies above the whole of this dimension
            inner, dim = inner // after[dim], dim - 1
        if digit.size == 1 or after[dim] % (inner * digit.size):
            return None
        moved.append(digit.moved(dim, inner))
    return moved


def rejoined(reach: Reach) -> Reach:
    """Put an open axis back together once its blocks lie directly within it again."""
    while reach.open is not None and reach.open + 1 < len(reach.digits):
        upper, lower = reach.digits[reach.open : reach.open + 2]
        if lower.kind is not Kind.PART or lower.dim != upper.dim or lower.top != upper.inner:
            break
        reach = reach.fused(upper.dim, lower.inner, upper.top)
    return reach


def _dropped(reach: Reach, place: int) -> Reach:
    return (reach.closed() if place == reach.open else reach).without([place])


def _edges(sizes: Shape) -> list[int]:
    """The row-major stride of each dimension: [12, 4, 1] for (2, 3, 4)."""
    return [prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


def _distribute(reach: Reach, axis: int, sizes: Shape) -> Reach:
    """Share out the digits of one dimension among the dimensions that replace it."""
    edges = _edges(sizes)
    inner_edges = sorted({edge for edge in edges if edge > 1})
    reach, was_cut = _splittable(reach, axis, inner_edges), False
    for edge in reversed(inner_edges):
        for place, digit in enumerate(reach.digits):
            if digit.dim == axis and digit.inner < edge < digit.top:
                reach, was_cut = reach.cut(place, edge // digit.inner), True
                break

    def moved(digit: Digit) -> Digit:
        if digit.dim < axis:
            return digit
        if digit.dim > axis:
            return digit.moved(digit.dim + len(sizes) - 1, digit.inner)
        part = next(part for part, edge in enumerate(edges) if edge <= digit.inner)
        return digit.moved(axis + part, digit.inner // edges[part])

    reach = reach.like(reach.table, map(moved, reach.digits))
    return reach.settled() if was_cut else reach


def _splittable(reach: Reach, axis: int, edges: list[int]) -> Reach:
    """Fuse digits until each splits at these edges. Read as 6x4, the digits of a 4x6 map become one of 24 first."""
    on_axis = [digit for digit in reach.digits if digit.dim == axis]
    for digit in on_axis:
        for edge in edges:
            if digit.straddles(edge) and not digit.splits_at(edge):
                inner, top = covering_range(on_axis, gcd(digit.inner, edge), lcm(digit.top, edge))
                return _splittable(reach.fused(axis, inner, top), axis, edges)
    return reach


def _axes_of_one_cell(reach: Reach) -> list[int]:
    return [at for at, digit in enumerate(reach.digits) if digit.size == 1 and digit.kind in (Kind.OPEN, Kind.REAL)]


def _rehouse(reach: Reach, place: int, old: Digit, before: Shape, after: Shape) -> tuple[Reach, bool]:
    """Choose among the dimensions of length 1 where an axis of one cell could equally have gone.

    From (1, 8, 1, 1) to (1, 2, 4, 1, 1) the rows surely stay ahead of the columns. To (1, 8, 1) it is a guess.
    """
    stride = old.inner * _edges(before)[old.dim]
    sources, targets = _dims_of_one_cell(before, stride), _dims_of_one_cell(after, stride)
    home = old.dim - len(before) if old.dim in sources else reach.home
    is_certain = old.dim in sources and len(sources) == len(targets)
    if is_certain:
        digit = Digit(targets[sources.index(old.dim)], 1, 1, old.kind)
    elif _looks_like_pixel_shuffle(before, after, stride):
        dim = next(dim for dim, edge in enumerate(_edges(after)) if edge < stride)
        digit = Digit(dim, after[dim], 1, old.kind)
    elif targets:
        likeliest = [dim for dim in (home + len(after), old.dim, targets[-1]) if dim in targets]
        digit = Digit(likeliest[0], 1, 1, old.kind)
    elif stride == 1 or len(after) <= 2:  # flattened with the channels
        digit = reach.digits[place]
    else:  # squeezed away
        return reach.closed().without([place]), True
    reach = reach.with_digit(place, digit, reach.table).sorted()
    reach.home = home
    return reach, not is_certain and len(after) > 2


def _dims_of_one_cell(shape: Shape, stride: int) -> list[int]:
    return [dim for dim, edge in enumerate(_edges(shape)) if shape[dim] == 1 and edge == stride]


def _looks_like_pixel_shuffle(before: Shape, after: Shape, stride: int) -> bool:
    """As from (1, 3, 1, 2, 1, 2) to (1, 3, 2, 2): the block of 2 comes to lie within the axis of one cell."""
    return len(before) >= _SHUFFLE_RANK > len(after) and stride > 1 and stride in _edges(after)
