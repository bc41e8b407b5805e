"""Operators that read or write cells at listed positions, and those whose positions or sizes come from the data."""

from functools import partial

import numpy as np
import torch

from rfgraph import ops
from rfgraph.graph.constant import Array, UnavailableError
from rfgraph.graph.value import common_shape, derive
from rfgraph.importers.pytorch.call import Aten, entry, rule
from rfgraph.ops import Filter, Results, Status, Value

PICKS = "Picks fixed positions; dynamic if the data chooses along a spatial axis."
WRITES = "Writes at fixed positions; dynamic if the data chooses along a spatial axis."
DYNAMIC = "Dynamic."


def _data_driven(call: Aten) -> Results:
    return [ops.data_driven(call.site.operands, each.layout.shape) for each in call.operation.results]


def _reordered(call: Aten) -> Results:
    axis = call.attr("dim", -1)
    return [call[0].doubted([axis], Status.DYNAMIC).mix(axis, call.shape[axis]) for _ in call.site.tensors]


entry("embedding", PICKS, lambda call: ops.gather(call[0], call[1], 0))
entry("embedding_renorm", "Scales rows of a table.", lambda call: Value(call.shape), complete=True)
entry("index_select", PICKS, lambda call: ops.gather(call[0], call[2].reshape([-1]), call.attr("dim")))
entry("gather", PICKS, lambda call: ops.gather_elements(call[0], call[2], call.attr("dim")))
entry("take", PICKS, lambda call: ops.gather(call[0].reshape([-1]), call[1], 0))
entry("sort argsort topk", "Mixes its axis; dynamic if that is spatial.", _reordered)
entry(
    """
    _pack_padded_sequence _pad_packed_sequence _grouped_mm fractional_max_pool2d fractional_max_pool3d put
    nonzero_static histc searchsorted multinomial masked_scatter embedding_bag torchvision::deform_conv2d
    torchvision::roi_align torchvision::roi_pool torchvision::ps_roi_align torchvision::ps_roi_pool
    """,
    DYNAMIC,
    _data_driven,
)
entry(
    "nonzero _unique2 unique_dim unique_consecutive bincount torchvision::nms",
    "Dynamic, and so is its size.",
    lambda call: [ops.data_driven(call.site.operands) for _ in call.site.tensors],
)


@rule("masked_select", complete=True)
def masked_select(call: Aten) -> Results:
    """Picks fixed positions; dynamic if the mask comes from the data."""
    shape = common_shape([call[0].shape, call[1].shape])
    return call[0].broadcast(shape).reshape([-1]).take(0, np.flatnonzero(np.broadcast_to(call[1].array(), shape)))


def _index_lists(call: Aten) -> dict[int, Value]:
    """By dimension, the positions that `x[:, rows, columns]` lists. A fixed mask lists those that it marks."""
    lists: dict[int, Value] = {}
    dim = 0
    for index, recorded in zip(call.attr("indices"), call.operation.args[1]):
        if index is not None and recorded.layout.dtype in (torch.bool, torch.uint8):
            lists |= {at: call.constant(cells) for at, cells in enumerate(np.nonzero(index.array()), dim)}
            dim += index.rank
            continue
        if index is not None:
            lists[dim] = index
        dim += 1
    return lists


def _coordinates(call: Aten, lists: list[Value]) -> Value:
    shape = common_shape([each.shape for each in lists])
    if any(each.key is not None for each in lists):
        return call.step(ops.stack([each.broadcast(shape) for each in lists], -1))
    stacked = (*shape, len(lists))
    return Value(stacked, constant=derive(_stacked, stacked, lists))


def _stacked(*arrays: Array) -> Array:
    return np.stack(np.broadcast_arrays(*arrays), -1)


def _are_adjacent(dims: list[int]) -> bool:
    return dims == list(range(dims[0], dims[-1] + 1))


def _in_front(x: Value, dims: list[int]) -> tuple[Value, list[int]]:
    order = [*dims, *(dim for dim in range(x.rank) if dim not in dims)]
    return x.transpose(order), order


@rule("index _unsafe_index", complete=True)
def index(call: Aten) -> Results:
    """Picks fixed positions; dynamic if the data chooses along a spatial axis."""
    x, lists = call[0], _index_lists(call)
    dims = list(lists)
    if len(dims) == 1:
        return ops.gather(x, lists[dims[0]], dims[0])
    coordinates = _coordinates(call, list(lists.values()))
    picked = call.step(ops.gather_nd(_in_front(x, dims)[0], coordinates))
    if not _are_adjacent(dims):  # as in NumPy, the listed dimensions then stay in front
        return picked
    count = coordinates.rank - 1
    return picked.transpose([*range(count, count + dims[0]), *range(count), *range(count + dims[0], picked.rank)])


def _put(call: Aten, lists: dict[int, Value], new: Value, replaces: bool) -> Results:
    dims, coordinates = list(lists), _coordinates(call, list(lists.values()))
    x, order = _in_front(call[0], dims)
    listed, rest = coordinates.shape[:-1], x.shape[len(dims) :]
    before = dims[0] if _are_adjacent(dims) else 0
    shape = (*rest[:before], *listed, *rest[before:])
    new = new.reshape(new.shape[-len(shape) :] if shape else ()).broadcast(shape)
    new, _ = _in_front(new, list(range(before, before + len(listed))))
    return call.step(ops.scatter_nd(x, coordinates, new, replaces)).transpose(np.argsort(order).tolist())


@rule("index_put _index_put_impl _unsafe_index_put", complete=True)
def index_put(call: Aten) -> Results:
    """Writes at fixed positions; dynamic if the data chooses along a spatial axis."""
    x, new, (first, *others) = call[0], call[2], call.attr("indices")
    is_masked = not others and call.operation.args[1][0].layout.dtype is torch.bool
    if is_masked and new.size == 1 and not call.attr("accumulate"):  # x[x < 0] = 0
        return ops.choose(ops.lined_up(first, x, 0), new.reshape(()), x)
    return _put(call, _index_lists(call), new, not call.attr("accumulate"))


def _put_along(replaces: bool, call: Aten) -> Results:
    return _put(call, {call[0].dim(call.attr("dim")): call[2].reshape([-1])}, call[3], replaces)


entry("index_copy index_fill", WRITES, partial(_put_along, True), complete=True)
entry("index_add index_reduce", WRITES, partial(_put_along, False), complete=True)


@rule("scatter scatter_add scatter_reduce", complete=True)
def scatter(call: Aten) -> Results:
    """Writes at fixed positions; dynamic if the data chooses along a spatial axis."""
    indices, new = call[2], call[3]
    new = ops.crop(new, range(new.rank), [0] * new.rank, indices.shape) if new.rank else new.broadcast(indices.shape)
    replaces = call.site.op == "scatter" and call.stated("reduce") is None
    return ops.scatter_elements(call[0], indices, new, call.attr("dim"), replaces)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(call: Aten) -> Results:
    """Resamples on a fixed grid; dynamic if the grid comes from the data."""
    shape = (Filter.LINEAR, Filter.NEAREST, Filter.CUBIC)[call.attr("interpolation_mode")]
    outside = ("zeros", "border", "reflection")[call.attr("padding_mode")]
    return ops.grid_sample(call[0], call[1], ops.GridSampling(shape, outside, call.attr("align_corners")))


@rule("affine_grid_generator")
def affine_grid(call: Aten) -> Results:
    """Every cell reads the whole matrix."""
    batch, *lengths, _ = call.shape
    return ops.combine([call[0].mix(2, 1).reshape([batch, *[1] * len(lengths), -1]), Value(call.shape)])


@rule("as_strided")
def as_strided(call: Aten) -> Results:
    """Picks fixed positions."""
    x, layout = call[0], call.operation.operands[0].layout
    order = sorted(range(x.rank), key=lambda dim: -layout.strides[dim])
    span = 1 + sum((length - 1) * stride for length, stride in zip(layout.shape, layout.strides))
    if span != x.size:  # part of a larger tensor, whose other cells it may reach
        raise UnavailableError("an operand without gaps in memory")
    return ops.strided_view(x.transpose(order), call.shape, call.attr("stride"), call.attr("storage_offset", 0))


@rule("diagonal")
def diagonal(call: Aten) -> Results:
    """Picks fixed positions."""
    x, offset = call[0], call.attr("offset")
    x, _ = _in_front(x, [x.dim(call.attr("dim1")), x.dim(call.attr("dim2"))])
    cells = np.arange(call.shape[-1])[:, None] + [max(-offset, 0), max(offset, 0)]
    return call.step(ops.gather_nd(x, call.constant(cells))).moved(0, -1)
