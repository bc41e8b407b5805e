"""Operators that run along time: recurrent layers and Fourier transforms."""

from rfgraph.errors import MisfitError
from rfgraph.graph.layers import Geometry
from rfgraph.graph.outputs import Output
from rfgraph.graph.text import dims
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.ops import windows
from rfgraph.ops.builder import Results


@rule("RNN GRU LSTM")
@rule("DynamicQuantizeLSTM", MICROSOFT)
def recurrent(node: Node) -> Results:
    """Reads all earlier steps, all later ones, or both."""
    x, batch_first, direction = node[0], node.attr("layout", 0), node.attr("direction", "forward")
    windows.require_rank(x, 3)
    features = node[1].shape[1 if node.proto.domain == MICROSOFT else 2]
    if x.shape[2] != features and not node.scope.builder.assumptions:
        raise MisfitError(f"it takes {features} features a step, but gets {dims(x.shape)}", features)
    hidden = node.attr("hidden_size", None) or node[2].shape[2]
    time, directions = (1, 2) if batch_first else (0, 1)
    steps = x.mix(2, hidden).unsqueeze([directions])
    reverses = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    shape = steps.with_length(directions, len(reverses))
    sequence = Output(
        shape, [part.broadcast(shape) for part in (steps, *(steps.prefix(time, back) for back in reverses))]
    )
    last = steps.broadcast(shape).reduce([time], keep=False)
    return [sequence, last, last]


@rule("STFT")
def short_time_fourier(node: Node) -> Results:
    """Window."""
    signal, window = node[0], node.optional(2)
    signal = signal.unsqueeze([2]) if signal.rank == 2 else signal
    windows.require_rank(signal, 3)
    frame = (node.ints(3) or [signal.shape[1] if window is None else window.shape[0]])[0]
    bins = frame // 2 + 1 if node.attr("onesided", 1) else frame
    spectra = signal.mix(2, 2).unsqueeze([2]).mix(2, bins)
    return windows.slide(spectra, Geometry((frame,), (node.ints(1)[0],), ((0, 0),), (1,)), "Conv", first=1)


@rule("DFT")
def fourier(node: Node) -> Results:
    """Mixes its axis; global if that is a whole spatial axis."""
    x = node[0]
    axis = x.dim((node.ints(2, "axis") or [1 if node.opset < 20 else -2])[0])
    onesided, to_real = node.attr("onesided", 0), node.attr("onesided", 0) and node.attr("inverse", 0)
    length = (node.ints(1) or [2 * (x.shape[axis] - 1) if to_real else x.shape[axis]])[0]
    used = x.slice(axis, range(min(x.shape[axis], length // 2 + 1 if to_real else length)))
    return used.mix(axis, length // 2 + 1 if onesided and not to_real else length).mix(-1, 1 if to_real else 2)
