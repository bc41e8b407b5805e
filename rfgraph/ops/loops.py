"""Loops whose outputs are stacked pass by pass. Each is followed pass by pass, or else stands as a recurrent layer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.outputs import Result, data_driven
from rfgraph.graph.value import MISSING, Value
from rfgraph.ops import control
from rfgraph.ops.call import Call
from rfgraph.ops.movement import stack


class Body(NamedTuple):
    run: Callable[[int, Sequence[Value]], list[Value]]  # adds the layers of the pass with this number
    outer: Sequence[Value]  # the tensors that it reads besides its arguments


def loop(call: Call, body: Body, states: Sequence[Value], limit: int | None, condition: Value | None) -> list[Result]:
    """It runs `limit` times, or while a condition holds. It gives the last states, then the other outputs, stacked.

    The body takes the states. It gives the next condition, the next states, and any other outputs.
    """
    builder, count, carried = call.builder, len(states), states
    first, started = len(builder.layers), builder.count
    passes: list[list[Value]] = []
    picks = []
    while limit is None or len(passes) < limit:
        truth = control.truth(condition)
        if truth is None or builder.count - started + len(passes) > control.UNROLLED_NODES:
            raise UnavailableError
        if not truth:
            break
        goes_on, *outputs = body.run(len(passes), carried)
        condition = None if condition is None else goes_on
        carried = outputs[:count]
        passes.append(outputs[count:])
        if len(passes) <= 2 and limit is not None:
            found = control.picked(builder, first, body.outer, len(passes) - 1)
            picks.append({pick for pick in found if pick.length == limit})
            if len(picks) == 2 and picks[0] and picks[0] == picks[1] and not control.slides(builder, first):
                # A recurrent layer, as tf2onnx writes one: pass i reads step i of a sequence.
                sequences = control.steps_first(body.outer, picks[0])
                finals, scanned = control.as_recurrent(builder, first, states, sequences, body.outer, outputs)
                return [*finals, *scanned]
    return [*carried, *(_stacked([each[at] for each in passes]) for at in range(len(call.site.tensors) - count))]


def scan(
    call: Call, body: Body, states: Sequence[Value], sequences: Sequence[Value]
) -> tuple[Sequence[Result], Sequence[Result]]:
    """It runs once for each step of `sequences`, whose steps are first. It gives the last states, and the stacks.

    The body takes the states, then a step of each sequence. It gives the next states, and any other outputs.
    """
    builder, length, count = call.builder, sequences[0].shape[0], len(states)

    def one_pass(step: int, carried: Sequence[Value]) -> list[Value]:
        slices = [call.step(each.slice(0, range(step, step + 1)).squeeze([0])) for each in sequences]
        return body.run(step, [*map(call.step, carried), *slices])

    first = len(builder.layers)
    outputs = one_pass(0, states)
    if control.slides(builder, first) and length * (len(builder.layers) - first) <= control.UNROLLED_NODES:
        passes = [outputs]
        for step in range(1, length):
            passes.append(one_pass(step, passes[-1][:count]))
        stacks = [_stacked([each[at] for each in passes]) for at in range(count, len(outputs))]
        return passes[-1][:count], stacks
    return control.as_recurrent(builder, first, states, sequences, body.outer, outputs)


def _stacked(items: Sequence[Value]) -> Result:
    if any(item.doubt for item in items):
        return MISSING if MISSING in items else data_driven(items)
    return stack(items, 0) if items else Value((0,))
