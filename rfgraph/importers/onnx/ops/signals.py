"""Operators that run along time: recurrent layers and Fourier transforms."""

from functools import partial

from rfgraph import ops
from rfgraph.importers.onnx.node import Node, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.summaries import RECURS

_DIRECTIONS = {direction.name.lower(): direction for direction in ops.Direction}


def _recurrent(features_axis: int, node: Node) -> Results:
    """`features_axis` is where the weights hold the number of input features."""
    x, direction = node[0], node.choice("direction", _DIRECTIONS, "forward")
    ops.require_rank(x, 3)
    node.require_channels(x, 2, node[1].shape[features_axis])
    time, passes = (1, 2) if node.attr("layout", 0) else (0, 1)
    x = x.unsqueeze([passes]).tile(passes, len(direction.value))
    hidden = node.attr("hidden_size", None) or node[2].shape[features_axis]
    sequence, last = ops.recurrent([x], time, hidden, direction, states=node.site.operands[1:])
    return [sequence, *[ops.rearranged(last, lambda part: part.squeeze([time]))] * 2]


entry("RNN GRU LSTM", RECURS, partial(_recurrent, 2), complete=True)
entry("ms/DynamicQuantizeLSTM", RECURS, partial(_recurrent, 1), complete=True)


@rule("STFT")
def short_time_fourier(node: Node) -> Results:
    """Window."""
    signal = node[0].unsqueeze([2]) if node[0].rank == 2 else node[0]
    frame = node.ints(3) or [window.shape[0] for window in node.given(2)] or [signal.shape[1]]
    return ops.stft(signal, frame[0], node.integer(1), node.flag("onesided", True))


@rule("DFT")
def fourier(node: Node) -> Results:
    """Mixes its axis; global if that is a whole spatial axis."""
    x, onesided = node[0], node.attr("onesided", 0)
    axis = x.dim(node.integer(2, "axis", 1 if node.opset < 20 else -2))
    if onesided and node.attr("inverse", 0):  # from half a spectrum to a real signal
        length = node.integer(1, default=2 * (x.shape[axis] - 1))
        return ops.fourier(x, axis, length // 2 + 1, length).mix(-1, 1)
    length = node.integer(1, default=x.shape[axis])
    return ops.fourier(x, axis, length, length // 2 + 1 if onesided else length).mix(-1, 2)
