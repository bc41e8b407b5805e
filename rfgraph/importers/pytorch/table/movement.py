"""Operators that rearrange cells by a fixed rule."""

from collections.abc import Callable
from typing import Any

from rfgraph import ops
from rfgraph.graph.constant import UnavailableError
from rfgraph.importers.pytorch.call import RULES, Aten, entry, rule
from rfgraph.importers.pytorch.record import Version, mapped
from rfgraph.ops import Results, Value
from rfgraph.ops.writing import written_through

REARRANGES, CUTS, REPEATS = "Rearranges.", "Cuts.", "Repeats; global if it repeats a one-cell spatial axis."
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _swapped(x: Value, one: int, other: int) -> Value:
    if x.rank < 2:
        return x
    order = list(range(x.rank))
    order[one], order[other] = order[other], order[one]
    return x.transpose(order)


def _sliced(x: Value, dim: int, cells: slice) -> Value:
    return x.slice(x.dim(dim), range(x.shape[dim])[cells])


def _selected(x: Value, dim: int, index: int) -> Value:
    return ops.crop(x, [dim], [index % x.shape[dim] if index < 0 else index], [1]).squeeze([dim])


def _slice(call: Aten, x: Value) -> Value:
    return _sliced(x, call.attr("dim"), slice(call.stated("start"), call.stated("end"), call.attr("step")))


def _with_rank(x: Value, rank: int) -> Value:
    return x.unsqueeze(range(rank - x.rank))


def _shuffle(shuffle: Callable[..., Results], call: Aten) -> Results:
    return shuffle(call[0], [call.at(1)] * 2, call[0].rank - 3)


entry(
    """
    _reshape_alias unflatten ravel prims::reshape prims::collapse_view prims::split_dim
    prims::squeeze
    """,
    REARRANGES,
    lambda call: call[0].reshape(call.shape),
    complete=True,
)
entry("permute prims::transpose", REARRANGES, lambda call: ops.transpose(call[0], call.at(1)))
entry("transpose", REARRANGES, lambda call: _swapped(call[0], call.at(1), call.at(2)))
entry("t", REARRANGES, lambda call: _swapped(call[0], 0, -1))
entry("unsqueeze", REARRANGES, lambda call: call[0].unsqueeze([call.attr("dim")]))
entry("squeeze", REARRANGES, lambda call: call[0].squeeze(dim for dim in call.dims() if call[0].shape[dim] == 1))
entry("flip prims::rev", "Mirrors.", lambda call: ops.flip(call[0], call.attr("dims")))
entry("expand broadcast_to", REPEATS, lambda call: call[0].broadcast(call.shape), complete=True)
entry("repeat", REPEATS, lambda call: ops.tile(_with_rank(call[0], len(call.at(1))), call.at(1)))
entry("slice", CUTS, lambda call: _slice(call, call[0]))
entry("select", CUTS, lambda call: _selected(call[0], call.attr("dim"), call.attr("index")))
entry("unbind", CUTS, lambda call: [_selected(call[0], call.attr("dim"), at) for at in range(len(call.site.tensors))])
entry(
    "cat concat concatenate prims::cat", "Joins.", lambda call: ops.concatenate(call.attr("tensors"), call.attr("dim"))
)
entry("stack", "Joins.", lambda call: ops.stack(call.attr("tensors"), call.attr("dim")))
entry("pixel_shuffle", "Pixel shuffle.", lambda call: _shuffle(ops.depth_to_space, call))
entry("pixel_unshuffle", "Pixel unshuffle.", lambda call: _shuffle(ops.space_to_depth, call))
entry("channel_shuffle native_channel_shuffle", REARRANGES, lambda call: ops.shuffle_channels(call[0], call.at(1)))
entry("unfold", "Cuts frames.", lambda call: _frames(call[0], call[0].dim(call.at(1)), call.at(2), call.at(3)))
entry(
    "slice_scatter",
    "Writes to a slice.",
    lambda call: written_through(call, call[0], lambda x: _slice(call, x), call[1]),
    complete=True,
)
entry(
    "select_scatter",
    "Writes to a slice.",
    lambda call: written_through(call, call[0], lambda x: _selected(x, call.attr("dim"), call.attr("index")), call[1]),
    complete=True,
)


def _frames(x: Value, axis: int, size: int, hop: int) -> Results:
    framed = ops.frames(x, axis, size, hop).moved(axis + 1, -1)
    return ops.Output(framed.shape, [framed], "Resample")


@rule("view reshape _unsafe_view _reshape")
def view(call: Aten) -> Results:
    """Rearranges."""
    if call.stated("dtype") is None:
        return call[0].reshape(call.at(1))
    if call[0].shape == call.shape:
        return ops.pointwise(call[0])
    return call[0].doubted([-1], ops.Status.BOUND).mix(-1, call.shape[-1])  # its bytes are cut into other numbers


@rule("flatten")
def flatten(call: Aten) -> Results:
    """Rearranges."""
    x = _with_rank(call[0], 1)
    return ops.flatten(x, x.dim(call.attr("start_dim")), x.dim(call.attr("end_dim")) + 1)


@rule("prims::broadcast_in_dim")
def broadcast_in_dim(call: Aten) -> Results:
    """Repeats; global if it repeats a one-cell spatial axis."""
    return call[0].unsqueeze([dim for dim in range(len(call.shape)) if dim not in call.at(2)]).broadcast(call.shape)


@rule("getitem")
def get_item(call: Aten) -> Results:
    """Cuts."""
    x, index, dim = call[0], call.attr("index"), 0
    unnamed = x.rank - sum(part is not None and part is not Ellipsis for part in index)
    for part in index:
        if part is Ellipsis:
            dim += unnamed
        elif isinstance(part, int):
            x = _selected(x, dim, part)
        else:
            x = x.unsqueeze([dim]) if part is None else _sliced(x, dim, part)
            dim += 1
    return x


@rule("split split_with_sizes unsafe_split unsafe_split_with_sizes chunk unsafe_chunk")
def split(call: Aten) -> Results:
    """Cuts."""
    axis = call[0].dim(call.attr("dim"))
    return call[0].pieces(axis, [each.layout.shape[axis] for each in call.operation.results] or [-1])


@rule("roll")
def roll(call: Aten) -> Results:
    """Joins the end of an axis to its start."""
    x, dims = call[0], call.stated("dims")
    rolled = x if dims else x.reshape([-1])
    for shift, dim in zip(call.attr("shifts"), dims or [0]):
        kept = -shift % rolled.shape[dim]
        start, end = rolled.pieces(rolled.dim(dim), [kept, rolled.shape[dim] - kept])
        rolled = call.step(ops.concatenate([call.step(end), call.step(start)], dim))
    return rolled.reshape(x.shape)


@rule("repeat_interleave", complete=True)
def repeat_each(call: Aten) -> Results:
    """Repeats each cell; dynamic if the counts come from the data."""
    if call.stated("self") is None:
        return ops.data_driven(call.inputs)
    x = call[0] if call.stated("dim") is not None else call[0].reshape([-1])
    axis, repeats = x.dim(call.attr("dim", 0)), call.attr("repeats")
    counts = [repeats] if isinstance(repeats, int) else repeats.array().ravel().tolist()
    return ops.repeat_each(x, axis, counts)


def _pad(call: Aten, mode: str) -> Results:
    """The amounts come in pairs, for the last dimension first."""
    amounts = call.at(1)
    pairs = list(zip(amounts[::2], amounts[1::2]))
    return ops.pad(call[0], range(-1, -1 - len(pairs), -1), pairs, mode, call.attr("value", 0))


PADS = "Pads, in constant, edge, reflect or wrap mode."
entry("pad", PADS, lambda call: _pad(call, _PAD_MODES[call.attr("mode")]))
entry("constant_pad_nd", PADS, lambda call: _pad(call, "constant"))
entry("reflection_pad1d reflection_pad2d reflection_pad3d", PADS, lambda call: _pad(call, "reflect"))
entry("replication_pad1d replication_pad2d replication_pad3d", PADS, lambda call: _pad(call, "edge"))


@rule("write", complete=True)
def write(call: Aten) -> Results:
    """Lays what was written to a view into the tensor that it is a view of."""
    view, position = call.attr("view"), call.attr("position")
    view_rule = RULES.find(view.operator.name)

    def cut(x: Value) -> Value:
        arguments: dict[str, Any] = mapped(view.operator.bound(view.args, view.kwargs), Version, lambda _: x)
        if view_rule is None or view.results[position].layout.dtype != view.operands[0].layout.dtype:
            if view.results[position].layout.shape == x.shape:  # a copy of some kind
                return x
            raise UnavailableError(f"a rule for writing through {view.operator.name}")
        site = type(call.site)(call.site.name, view.operator.name, [""] * len(view.results), [x])
        results = view_rule.apply(Aten(call.builder, site, view, arguments))
        result = results if isinstance(results, Value | ops.Output) else results[position]
        return result if isinstance(result, Value) else result.parts[0]

    return written_through(call, call[0], cut, call[1])
