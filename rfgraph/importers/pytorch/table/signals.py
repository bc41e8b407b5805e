"""Operators that run along time: recurrent layers and Fourier transforms."""

from functools import partial

from rfgraph import ops
from rfgraph.graph.value import Made
from rfgraph.importers.pytorch.call import Aten, entry, rule
from rfgraph.ops import Direction, Kernel, Output, Results, Value


@rule("lstm gru rnn_tanh rnn_relu", complete=True)
def recurrent(call: Aten) -> Results:
    """Reads all earlier steps, all later ones, or both."""
    if call.stated("batch_sizes") is not None:  # packed sequences
        return [ops.data_driven(call.site.operands, each.layout.shape) for each in call.operation.results]
    x, time = call[0], int(call.attr("batch_first"))
    call.require_channels(x, 2, call.attr("params")[0].shape[1])
    direction = Direction.BIDIRECTIONAL if call.attr("bidirectional") else Direction.FORWARD
    states = [each for each in call.site.operands[1:] if each.key is not None]
    sequence, last = ops.recurrent([x], time, call.shape[2], direction, states)

    def as_state(shape: tuple[int, ...], part: Value) -> Value:
        return part.moved(time, 0).mix(0, shape[0]).mix(2, shape[2])

    finals = [ops.rearranged(last, partial(as_state, each.layout.shape)) for each in call.operation.results[1:]]
    return [sequence, *finals]


def _fourier(call: Aten) -> Results:
    """PyTorch has cut or padded the axes by now."""
    x = call[0]
    for axis in call.dims():
        x = ops.fourier(x, axis, x.shape[axis], call.shape[axis])
    return x


entry("_fft_c2c _fft_r2c _fft_c2r", "Mixes its axes; global if one is a whole spatial axis.", _fourier)


def _framing(call: Aten) -> tuple[int, int, int, int]:
    """The frame, the hop, and the length and first cell of the window, which lies in the middle of the frame."""
    frame = call.attr("n_fft")
    window = call.attr("win_length", frame)
    return frame, call.attr("hop_length", frame // 4), window, (frame - window) // 2


@rule("stft")
def short_time_fourier(call: Aten) -> Results:
    """Window."""
    x = call[0].unsqueeze(range(2 - call[0].rank))
    frame, hop, window, first = _framing(call)
    if call.stated("center"):
        x = ops.pad(
            x, [1], [(frame // 2, frame // 2)], {"replicate": "edge"}.get(call.attr("pad_mode"), call.attr("pad_mode"))
        )
    bins = call.shape[call[0].rank - 1]
    spectra = ops.convolve(x.unsqueeze([1]), Kernel(window, hop, [(-first, first + window - frame)]), bins)

    def shaped(part: Value) -> Value:
        part = part.squeeze(range(2 - call[0].rank))
        return part.unsqueeze([-1]).mix(-1, 2) if part.rank < len(call.shape) else part

    return ops.rearranged(spectra, shaped)


@rule("istft", complete=True)
def inverse_short_time_fourier(call: Aten) -> Results:
    """Transposed window."""
    frame, hop, window, first = _framing(call)
    kernel = Kernel(window, hop, [((frame // 2 if call.attr("center") else 0) - first, 0)])

    def overlapped(frames: Value) -> Output:
        added = ops.convolve_transposed(frames.unsqueeze(range(3 - frames.rank)), kernel, 1, sizes=call.shape[-1:])
        return ops.rearranged(added, lambda part: part.reshape(call.shape))

    # It divides by the sum of the windows, which is smaller near the ends.
    ones = call.constant(1).broadcast((1, call[0].shape[-1]))
    envelope = ops.convolve_transposed(ones.unsqueeze([0]), kernel, 1, sizes=call.shape[-1:]).parts[0].reshape([-1])
    envelope.made = Made.OF_LENGTHS
    signal = overlapped(call[0])
    signal.constants = [envelope]
    return signal
