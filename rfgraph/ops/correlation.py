"""Cost volumes, as networks for optical flow and stereo have."""

from collections.abc import Sequence
from math import prod

from rfgraph.errors import MisfitError
from rfgraph.graph.outputs import Output, combine
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.ops.convolution import pool
from rfgraph.ops.movement import pad
from rfgraph.ops.windows import Kernel


def correlate(first: Value, second: Value, patch: Kernel, shifts: Sequence[range]) -> Output:
    """Compare each patch of `first` with those of `second` at these shifts, a range for each spatial axis.

    There is a channel for each shift, and each is taken to read them all. Negative padding crops.
    """
    if first.shape != second.shape:
        raise MisfitError(f"it compares {dims(first.shape)} with {dims(second.shape)}")
    axes, channels = patch.axes(first, 1), prod(map(len, shifts))
    size, stride, pads, dilation = patch.over(first.shape[2:])
    near = pool(pad(first.mix(1, channels), axes, pads), Kernel(size, stride, 0, dilation)).parts[0]
    widened = [(before - each[0], after + each[-1]) for (before, after), each in zip(pads, shifts, strict=True)]
    patches = pool(pad(second.mix(1, channels), axes, widened), Kernel(size, 1, 0, dilation)).parts[0]
    search = Kernel([len(each) for each in shifts], stride, 0, [each.step for each in shifts])
    return combine([near, pool(patches, search).parts[0]])
