"""Operators that rearrange cells by a fixed rule."""

from collections.abc import Callable
from functools import partial

from rfgraph import ops
from rfgraph.errors import MisfitError
from rfgraph.graph.text import dims
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.ops import Results, Value
from rfgraph.ops.summaries import CUTS, JOINS, REARRANGES, REPEATS


def _pairs(op: Op, position: int) -> list[tuple[int, int]]:
    amounts = op.ints(position)
    return list(zip(amounts[::2], amounts[1::2], strict=True))


def _shuffle(shuffle: Callable[..., Results], op: Op) -> Results:
    return shuffle(op[0], [op.attr("block_size")] * 2, -1, blocks_first=True)


def _pad(op: Op, mode: str) -> Results:
    x, amounts = op[0], _pairs(op, 1)
    ops.require_rank(x, len(amounts))
    return ops.pad(x, range(x.rank), amounts, mode, op.optional(2) or 0)


entry("TRANSPOSE", REARRANGES, lambda op: ops.transpose(op[0], op.ints(1)))
entry("SQUEEZE", REARRANGES, lambda op: ops.squeeze(op[0], op.attr("squeeze_dims", ())))
entry("EXPAND_DIMS", REARRANGES, lambda op: op[0].unsqueeze(op.ints(1)))
entry("REVERSE_V2", "Mirrors.", lambda op: ops.flip(op[0], op.ints(1)))
entry("TILE", REPEATS, lambda op: ops.tile(op[0], op.ints(1)))
entry("BROADCAST_TO", REPEATS, lambda op: op[0].broadcast(tuple(op.ints(1))))
entry("PACK", "Joins.", lambda op: ops.stack(op.site.operands, op.attr("axis", 0)))
entry(
    "CONCATENATION",
    JOINS,
    lambda op: ops.concatenate(op.site.operands, op.attr("axis", 0)),
)
entry("SPLIT", CUTS, lambda op: ops.chunks(op[1], op.integer(0), len(op.site.tensors)))
entry("DEPTH_TO_SPACE", "Pixel shuffle.", partial(_shuffle, ops.depth_to_space))
entry("SPACE_TO_DEPTH", "Pixel unshuffle.", partial(_shuffle, ops.space_to_depth))
entry("SPACE_TO_BATCH_ND", REARRANGES, lambda op: ops.space_to_batch(op[0], op.ints(1), _pairs(op, 2)))
entry("BATCH_TO_SPACE_ND", REARRANGES, lambda op: ops.batch_to_space(op[0], op.ints(1), _pairs(op, 2)))
entry("PAD PADV2", "Pads.", lambda op: _pad(op, "constant"))
entry("MIRROR_PAD", "Pads.", lambda op: _pad(op, op.choice("mode", {0: "reflect", 1: "symmetric"})))


@rule("STABLEHLO_PAD")
def pad_between(op: Op) -> Results:
    """Pads."""
    x = ops.spaced(op[0], [gap + 1 for gap in op.attr("interior_padding")])
    return ops.pad(x, range(x.rank), zip(op.attr("edge_padding_low"), op.attr("edge_padding_high")), fill=op[1])


@rule("RESHAPE")
def reshape(op: Op) -> Results:
    """Rearranges."""
    stated = op.optional(1)
    if stated is not None and stated.rank == 1:
        return op[0].reshape(op.ints(1))
    target = op.attr("new_shape", [])
    return op[0].reshape([] if target == [0] else target)  # old files write a scalar's shape so


@rule("SPLIT_V")
def split(op: Op) -> Results:
    """Cuts."""
    x, sizes, axis = op[0], op.ints(1), op[0].dim(op.integer(2))
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return x.pieces(axis, [rest if size == -1 else size for size in sizes])


@rule("UNPACK")
def unpack(op: Op) -> Results:
    """Cuts."""
    axis = op[0].dim(op.attr("axis", 0))
    return [piece.squeeze([axis]) for piece in op[0].pieces(axis, [1] * len(op.site.tensors))]


@rule("SLICE")
def slice_(op: Op) -> Results:
    """Cuts; dynamic if its limits come from the data."""
    x, starts = op[0], op.ints(1)
    ops.require_rank(x, len(starts))
    sizes = [length - start if size == -1 else size for length, start, size in zip(x.shape, starts, op.ints(2))]
    return ops.crop(x, range(x.rank), starts, sizes)


@rule("STRIDED_SLICE")
def strided_slice(op: Op) -> Results:
    """Cuts; dynamic if its limits come from the data."""
    x, entries = op[0], list(zip(op.ints(1), op.ints(2), op.ints(3), strict=True))

    def marked(mask: str, place: int) -> bool:
        return bool(op.attr(f"{mask}_mask", 0) >> place & 1)

    axis = 0
    for place, (start, end, step) in enumerate(entries):
        if marked("ellipsis", place):
            axis = x.rank - sum(not marked("new_axis", later) for later in range(place + 1, len(entries)))
        elif marked("new_axis", place):
            x, axis = x.unsqueeze([axis]), axis + 1
        elif marked("shrink_axis", place):
            x = _one_cell(x, x.dim(axis), 0 if marked("begin", place) else start)
        else:
            end += start if op.flag("offset") else 0
            cut = slice(None if marked("begin", place) else start, None if marked("end", place) else end, step)
            x, axis = x.slice(x.dim(axis), range(x.shape[axis])[cut]), axis + 1
    return x


def _one_cell(x: Value, axis: int, index: int) -> Value:
    if not -x.shape[axis] <= index < x.shape[axis]:
        raise MisfitError(f"it takes cell {index} of axis {axis} of {dims(x.shape)}")
    return ops.crop(x, [axis], [index % x.shape[axis]], [1]).squeeze([axis])
