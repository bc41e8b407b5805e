"""Operators that run along time: recurrent layers, running sums and Fourier transforms."""

from collections.abc import Sequence
from enum import Enum

from rfgraph.graph.outputs import Output
from rfgraph.graph.value import Value, common_shape
from rfgraph.ops import windows
from rfgraph.ops.windows import Kernel


class Direction(Enum):
    """The value says, for each pass, whether it runs backwards."""

    FORWARD = (False,)
    REVERSE = (True,)
    BIDIRECTIONAL = (False, True)


def recurrent(
    sequences: Sequence[Value],
    time_axis: int,
    features: int,
    direction: Direction = Direction.FORWARD,
    states: Sequence[Value] = (),
) -> tuple[Output, Output]:
    """The output at every step, and the last state, whose time axis has length 1.

    The last dimension of each sequence holds its features. `states` reach every output.
    """
    steps = [sequence.mix(-1, features) for sequence in sequences]
    shape = common_shape([each.shape for each in steps])
    steps = [each.broadcast(shape) for each in steps]
    earlier = [each.prefix(time_axis, backwards) for each in steps for backwards in direction.value]
    last = [each.mix(time_axis, 1) for each in steps]
    end = last[0].shape
    # A stored starting state may differ along the batch, where a spatial axis can lie.
    stored = [state.reshape(end) for state in states if state.key is None and state.size == last[0].size]
    return (
        Output(shape, [*steps, *earlier, *(state.everywhere(shape) for state in states)], constants=stored),
        Output(end, [*last, *(state.everywhere(end) for state in states)], constants=stored),
    )


def cumulate(x: Value, axis: int, reverse: bool = False, exclusive: bool = False) -> Output:
    """A running sum or product. If `exclusive`, a cell does not read itself."""
    axis = x.dim(axis)
    if exclusive:
        x = x.pad(axis, -1, 1) if reverse else x.pad(axis, 1, -1)
    return Output(x.shape, [x, x.prefix(axis, reverse)])


def stft(signal: Value, frame: int, hop: int, onesided: bool = True) -> Output:
    """From [batch, samples, 1 or 2] to [batch, frames, bins, 2]."""
    windows.require_rank(signal, 3)
    spectra = signal.mix(2, 2).unsqueeze([2]).mix(2, frame // 2 + 1 if onesided else frame)
    return windows.slide(spectra, Kernel(frame, hop).over(signal.shape[1:2]), "Conv", first=1)


def fourier(x: Value, axis: int, reads: int, gives: int) -> Value:
    """Each of `gives` outputs reads the first `reads` cells along the axis."""
    axis = x.dim(axis)
    return x.slice(axis, range(min(x.shape[axis], reads))).mix(axis, gives)
