"""What branches and loops have in common in every format."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Output, Result
from rfgraph.graph.steps import Slice, Status
from rfgraph.graph.value import MISSING, Value
from rfgraph.ops.builder import Builder

UNROLLED_NODES = 20_000  # a loop that would expand to more is not followed pass by pass


class Pick(NamedTuple):
    """A sequence of which a loop's body reads one step."""

    key: str
    axis: int
    length: int


def truth(condition: Value | None) -> bool | None:
    """None if the data decides. A condition that is left out holds."""
    if condition is None:
        return True
    known = condition.known()
    return None if known is None else bool(known.item())


def either(builder: Builder, condition: Value, branches: Sequence[Sequence[Value]], misfits: int) -> list[Result]:
    """The outputs of a branch that the data chooses. `misfits` is how many the builder had before the branches."""
    fitting = [outputs for outputs in branches if MISSING not in outputs]
    if 0 < len(fitting) < len(branches):  # the others cannot run at this size, so the data never chooses them
        del builder.misfits[misfits:]
    return [_one_of(condition, options) for options in zip(*(fitting or branches), strict=True)]


def _one_of(condition: Value, options: Sequence[Value]) -> Result:
    if MISSING in options:
        return MISSING
    if any(option.doubt or option.items is not None or option.shape != options[0].shape for option in options):
        status = max(Status.DYNAMIC, *(option.doubt or Status.EXACT for option in options))
        return Output(
            None, [condition, *(item for option in options for item in option.items or [option])], status=status
        )
    return Output(options[0].shape, [*options, condition.everywhere(options[0].shape)])


def _inner(builder: Builder, first: int) -> list[Layer]:
    """The layers that a body has added so far; `first` is how many there were before it."""
    return list(islice(reversed(builder.layers.values()), len(builder.layers) - first))


def slides(builder: Builder, first: int) -> bool:
    return any(layer.geometry or layer.kind == "Resample" for layer in _inner(builder, first))


def picked(builder: Builder, first: int, outer: Iterable[Value], step: int) -> set[Pick]:
    """The outer tensors of which the body has read this one step."""
    keys = {each.key for each in outer}
    cuts = (
        (link.source, link.steps[0])
        for layer in _inner(builder, first)
        for link in layer.links
        if link.source in keys and link.steps
    )
    return {
        Pick(key, cut.axis, cut.length)
        for key, cut in cuts
        if isinstance(cut, Slice) and (cut.size, cut.before) == (1, -step)
    }


def steps_first(outer: Iterable[Value], picks: set[Pick]) -> list[Value]:
    """The sequences that were picked from, as `as_recurrent` takes them."""
    return [each.moved(pick.axis, 0) for each in outer for pick in picks if pick.key == each.key]


def as_recurrent(
    builder: Builder,
    first: int,
    states: Sequence[Value],
    sequences: Sequence[Value],
    outer: Sequence[Value],
    outputs: Sequence[Value],
) -> tuple[Sequence[Result], Sequence[Result]]:
    """Replace the passes made so far by one dense recurrent layer, which is a bound on any axis but its own.

    `sequences` have their steps first. `outputs` are those of one pass: the next states, then any others.
    It returns the final states, and the other outputs stacked along their first axis.
    """
    if any(output.doubt for output in outputs):
        raise UnavailableError
    for layer in _inner(builder, first):
        del builder.layers[layer.key]
    count, stepped = len(states), {each.key for each in sequences}
    others = [each for each in (*states, *outer) if each.key not in (None, *stepped)]
    others = [each.doubted(range(each.rank), Status.BOUND) for each in others]
    steps = [
        each.doubted(range(1, each.rank), Status.BOUND).reduce(range(1, each.rank), keep=False) for each in sequences
    ]
    finals = [
        Output(state.shape, [each.everywhere(state.shape) for each in steps + others] if state.key else [])
        for state in outputs[:count]
    ]
    scanned = []
    for output in outputs[count:]:
        shape = (sequences[0].shape[0], *output.shape)
        own = [each.unsqueeze(range(1, len(shape))).broadcast(shape) for each in steps]
        earlier = [each.prefix(0, reverse=False) for each in own] if any(state.key for state in outputs[:count]) else []
        scanned.append(Output(shape, own + earlier + [each.everywhere(shape) for each in others]))
    return finals, scanned
