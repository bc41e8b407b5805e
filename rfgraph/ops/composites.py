"""Operators that need their call: to make nodes on the way, or to look at the layers before them."""

from collections.abc import Sequence

from rfgraph import limits
from rfgraph.graph.outputs import Result, concatenate, data_driven
from rfgraph.graph.value import Value
from rfgraph.ops.call import Call
from rfgraph.ops.convolution import convolve, unpool
from rfgraph.ops.indexing import scatter_elements
from rfgraph.ops.norms import batch_norm
from rfgraph.ops.windows import Kernel


def dense_block(call: Call, x: Value, kernel: Kernel, count: int, growth: int, training: bool) -> Result:
    """DenseNet's: `count` times, a normalised convolution gives `growth` channels, which are joined to its input."""
    limits.require(len(call.builder.layers) + 3 * count, limits.NODES, "the number of layers")
    joined: Result = x
    for _ in range(count):
        x = call.step(joined)
        normalised = call.step(batch_norm(x, training=True)) if training else x
        joined = concatenate([x, call.step(convolve(normalised, kernel, growth))], 1)
    return joined


def unpool_at(call: Call, x: Value, indices: Value, kernel: Kernel, sizes: Sequence[int]) -> Result:
    """Each cell goes to the place in the flattened result that its index says. `kernel` is the one that is stated."""
    shape, pool = (*x.shape[:2], *sizes), call.pool_behind(indices)
    if indices.key is None:
        empty = call.constant(0).broadcast(shape).reshape([-1])
        return call.step(scatter_elements(empty, indices.reshape([-1]), x.reshape([-1]), 0)).reshape(shape)
    # The indices count cells of the pool's input, so they keep their meaning only on a map of that size.
    if pool is None or pool.geometry is None or pool.shape != x.shape:
        return data_driven(call.inputs, shape)
    if [window.length for window in pool.windows] != list(sizes) and pool.geometry != kernel.over(sizes):
        return data_driven(call.inputs, shape)
    return unpool(x, indices, Kernel(*pool.geometry), sizes)
