"""Padding and rolls that an exporter wrote as a concatenation of pieces of one map."""

from collections.abc import Mapping
from typing import NamedTuple

from rfgraph.graph.layers import Concat, Layer, Link
from rfgraph.graph.steps import Broadcast, Slice, Step


class _Run(NamedTuple):
    """The cells of `origin` that a piece holds, at its two ends."""

    origin: str
    first: int
    last: int


def with_own_ends(
    concat: Concat, links: tuple[Link, ...], layers: Mapping[str, Layer]
) -> tuple[Concat, tuple[Link, ...]]:
    """If all pieces are runs of one map, say which is its interior and which of the others come from its far end.

    Circular padding of x is [x[-2:], x, x[:2]], with laps (1, 0, -1). Reflection is [x[2:0:-1], x], with laps (0, 0).
    """
    if len(links) < 2 or any(link.steps for link in links) or len({link.source for link in links}) == 1:
        return concat, links
    runs: dict[int, _Run] = {}
    for link in links:
        runs[link.piece] = _run_of(link.source, concat.axis, concat.sizes[link.piece], layers)
        if runs[link.piece].origin != runs[links[0].piece].origin:
            return concat, links
    middle = (len(concat.sizes) - 1) / 2
    interior = max(runs, key=lambda piece: (concat.sizes[piece], -abs(piece - middle)))
    # Two equal pieces are a swap of halves, in which neither is a mere border.
    if len(links) == 2 and 2 * concat.sizes[interior] <= sum(concat.sizes):
        return concat, links
    length = (layers[runs[interior].origin].shape or ())[concat.axis]
    laps = [0] * len(concat.sizes)
    for piece, run in runs.items():
        if piece < interior and 2 * abs(run.last - runs[interior].first) > length:
            laps[piece] = 1
        elif piece > interior and 2 * abs(run.first - runs[interior].last) > length:
            laps[piece] = -1
    cells = [cell for piece, run in runs.items() if piece != interior for cell in (run.first, run.last)]
    depth = max(min(cell + 1, length - cell) for cell in cells)
    direct = (_without_repeating(link, runs[link.piece], concat, layers) for link in links)
    return concat._replace(wrapped=interior, laps=tuple(laps), depth=depth, lap=length), tuple(direct)


def _without_repeating(link: Link, run: _Run, concat: Concat, layers: Mapping[str, Layer]) -> Link:
    """Read a repeated edge cell straight from the map. Repeating one cell is otherwise a gate, and so global."""
    size, shape = concat.sizes[link.piece], layers[run.origin].shape or ()
    if size == 1 or run.first != run.last:
        return link
    step = Slice(concat.axis, shape[concat.axis], size, 1, 0, -run.first, 1)
    step.takes, step.gives = shape, layers[link.source].shape or ()
    return Link(run.origin, (step,), link.piece)


def _run_of(key: str, axis: int, size: int, layers: Mapping[str, Layer]) -> _Run:
    first, last = 0, size - 1
    while len(layers[key].links) == 1 and not layers[key].concat:
        source, steps, _ = layers[key].links[0]
        if not steps or not all(_only_picks(step, axis) for step in steps):
            break
        for step in reversed(steps):
            if isinstance(step, Slice):
                first, last = first * step.stride - step.before, last * step.stride - step.before
            else:
                first = last = 0
        key = source
    return _Run(key, first, last)


def _only_picks(step: Step, axis: int) -> bool:
    if isinstance(step, Slice):
        return (step.axis, step.kernel, abs(step.stride)) == (axis, 1, 1)
    return isinstance(step, Broadcast) and step.axes == (axis,)
