"""Recurrent layers. Each keeps its state in tensors of its own, from one call to the next."""

from collections.abc import Sequence
from functools import partial

from rfgraph import ops
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.ops import Direction, Output, Results, Status, Value
from rfgraph.ops.summaries import RECURS


def _states(op: Op) -> list[int]:
    """The positions of the inputs that hold its state. In each direction the first has the output's width."""
    return [at for at, value in enumerate(op.inputs) if value is not None and op.input_tensor(at).is_variable]


def _update(op: Op, states: Sequence[int], last: Sequence[Value]) -> None:
    """`last` are what the next state is made of."""
    for at in states:
        shape = op[at].shape
        op.assign(op.input_tensor(at).name, Output(shape, [each.everywhere(shape) for each in last]))


def _sweep(op: Op, sequences: Sequence[Value], states: Sequence[int], direction: Direction) -> Output:
    ops.require_rank(op[0], 3)
    op.require_channels(op[0], 2, next(each for each in op.site.operands[1:] if each.rank == 2).shape[1])
    held = [each for each in op.site.operands[1:] if each.key is not None and each not in sequences]
    time = 0 if op.flag("time_major") else 1
    output, last = ops.recurrent(sequences, time, op[states[0]].shape[-1], direction, held)
    _update(op, states, last.parts)
    return output


def _both_ways(auxiliary: int, op: Op) -> Results:
    """`auxiliary` is the position of a second sequence, which one direction or both may read."""
    states, sequences = _states(op), op.given(0, auxiliary)
    half = len(states) // 2
    sweeps = [
        _sweep(op, sequences, states[:half], Direction.FORWARD),
        _sweep(op, sequences, states[half:], Direction.REVERSE),
    ]
    if len(sequences) > 1:
        for each in sweeps:
            each.status = Status.BOUND
    return ops.concatenate([op.step(each) for each in sweeps], -1) if op.flag("merge_outputs") else sweeps


entry(
    "UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN",
    RECURS,
    lambda op: _sweep(op, [op[0]], _states(op), Direction.FORWARD),
    complete=True,
)
entry("BIDIRECTIONAL_SEQUENCE_LSTM", RECURS, partial(_both_ways, 39), complete=True)
entry("BIDIRECTIONAL_SEQUENCE_RNN", RECURS, partial(_both_ways, 9), complete=True)


@rule("LSTM RNN SVDF", complete=True)
def one_step(op: Op) -> Results:
    """Mixes the last axis, and carries state."""
    others = [each for each in op.site.operands[1:] if each.key is not None]
    outputs = []
    for position in range(len(op.site.tensors)):
        mixed = op[0].mix(-1, op.output_tensor(position).shape[-1])
        outputs.append(Output(mixed.shape, [mixed, *(each.everywhere(mixed.shape) for each in others)]))
    _update(op, _states(op), [op[0], *others])
    return outputs
