"""How to run a model in pieces and get the same result as in one go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rfgraph.engine.fields import Fields
from rfgraph.engine.reach import Reach
from rfgraph.engine.trace import Trace
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, layers_of, rebuilt, upstream
from rfgraph.graph.shapes import as_shape, for_each_axis
from rfgraph.graph.steps import Status
from rfgraph.graph.text import dims
from rfgraph.report.answer import Answer
from rfgraph.report.outcome import outcome_of
from rfgraph.report.rows import whole_if_near
from rfgraph.report.seams import Seam, seams

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

Sides = list[list[int]]  # [before, after] on each spatial axis


@dataclass(frozen=True)
class Crop:
    """What to cut from one output of a piece that has its whole overlap."""

    output: str
    dims: list[int | None]  # the output's dimension for each spatial axis; None for one that it no longer has
    scale: list[float | None]  # output units for each input position
    crop: list[list[int] | None]
    shortfall: list[int]  # input positions by which the whole output is shorter than the input, for want of padding


class Piece(NamedTuple):
    """Along one axis: `whole[place] = model(x[read])[keep]`."""

    read: slice
    keep: slice
    place: slice


@dataclass(frozen=True)
class Tiling(Answer):
    input: str
    axes: list[int]
    size: list[int]
    multiple: list[int]  # cut the input only at multiples of this
    halo: Sides  # what the outputs of a core read beyond it, by local paths
    overlap: Sides  # what to add to a core: the halo, rounded up so that pieces start on the multiple
    seamless: bool
    seams: list[Seam]  # why it is not
    outputs: list[Crop]
    history: list[int | None]  # the halo before, or None if there is no limit or it is not known
    lookahead: list[int | None]
    causal: list[bool | None]  # None if it cannot be known
    tile: list[int] | None  # the piece's size, after rounding down to a usable one
    core: list[int] | None
    wasted: float | None  # the share of each piece's work that is cropped away

    @property
    def fault(self) -> str | None:
        """The first layer that prevents seamless tiling."""
        return self.seams[0].layer if self.seams else None

    def pieces(self, core: int, axis: int = 0, output: int = 0) -> list[Piece]:
        """The slices that cover the input along its `axis`-th spatial axis, with cores of this length."""
        scale = self.outputs[output].scale[axis] if self.outputs else None
        if scale is None:
            raise RFGraphError("the model has no output that can be joined from pieces along that axis")
        if core < 1 or core % self.multiple[axis]:
            raise RFGraphError(f"a core of {core} is not a multiple of {self.multiple[axis]}")
        (before, after), length = self.overlap[axis], self.size[axis]
        pieces = []
        for start in range(0, length, core):
            first, is_last = max(0, start - before), start + core + after >= length
            skipped, placed, kept = round((start - first) * scale), round(start * scale), round(core * scale)
            pieces.append(
                Piece(
                    slice(first, length if is_last else start + core + after),
                    slice(skipped, None if is_last else skipped + kept),
                    slice(placed, None if is_last else placed + kept),
                )
            )
            if is_last:
                break
        return pieces


def tiling(report: Analysis, source: Input, tile: int | Sequence[int] | None) -> Tiling:
    fields, rows = source.fields, report.rows[source.name]
    outputs = [key for key in report.output_keys if key in rows]
    if not source.axes or not outputs:
        raise RFGraphError(
            f"input '{source.name}' has no spatial axis that reaches an output, so there is nothing to tile"
        )
    # An output with no local field is taken at the last layer that has one.
    ends = [(outcome_of(report, rows[key]).local or rows[source.key]).key for key in outputs]
    used = [key for key in upstream(report.nodes, ends) if key in fields]
    multiple = [fields.multiple(axis, used) for axis in source.axes]
    halo = [_halo(fields.separate, fields.layers, [*ends, *outputs], axis) for axis in source.axes]
    found = seams(report, source, outputs, multiple)
    found += [Seam(name, "does not fit this input", list(source.axes)) for name in report.misfits]
    # `sized` is the model at a size that the pieces' own is congruent to.
    sized, traced = (report.nodes, fields) if found else _congruent(report, source, outputs, multiple)
    size = [(sized[source.key].shape or ())[axis] for axis in source.axes]
    needed = halo
    if not found:
        anchored = Trace(traced.root, source.axes, anchored=True).run(traced.layers)
        needed = [_halo(anchored, traced.layers, outputs, axis) for axis in source.axes]
    overlap = [
        [before + -before % step, after + ((0 if found else length) - after) % step]
        for (before, after), step, length in zip(needed, multiple, size)
    ]
    crops = [crop for key in outputs if (crop := _crop(report, source, sized[key], overlap, size))]
    history, lookahead, causal = zip(
        *(_time_sides(fields, outputs, axis, sides) for axis, sides in zip(source.axes, halo))
    )
    return Tiling(
        source.name, list(source.axes), list(source.size), multiple, halo, overlap, not found, found, crops,
        list(history), list(lookahead), list(causal), *_cost(tile, multiple, overlap),
    )  # fmt: skip


def _open_reach(fields: Fields, key: str, axis: int) -> Reach | None:
    reach = fields.separate.states[key].trails[axis].reach
    return reach if reach is not None and reach.open is not None else None


def _halo(trace: Trace, layers: Mapping[str, Layer], keys: list[str], axis: int) -> list[int]:
    before = after = 0.0
    for key in _ordered_ends(trace, layers, keys, axis):
        reach = trace.states[key].reaches.get(axis)
        if reach is not None and reach.open is not None and reach.step > 0:
            table, core = reach.table, reach.step
            if reach.drifts:  # no period to speak of: take each unit as a core of its own
                shift = np.arange(reach.period).reshape(-1, *[1] * (len(reach.digits) - reach.open - 1)) * reach.pitch
                table, core = np.array([table[0] + shift, table[1] - shift]), max(reach.pitch, 1)
            before, after = max(before, table[0].max()), max(after, table[1].max() + 1 - core)
    return [ceil(before - 1e-6), ceil(after - 1e-6)]


def _ordered_ends(trace: Trace, layers: Mapping[str, Layer], keys: list[str], axis: int) -> set[str]:
    """These layers or, where one has lost the axis's order as a detector's flattened heads do, those that feed it."""
    waiting, seen = list(keys), set(keys)
    while waiting:
        reach = trace.states[key := waiting.pop()].reaches.get(axis)
        if reach is not None and reach.open is None:
            sources = {link.source for link in layers[key].links if link.source in trace.states} - seen
            seen |= sources
            waiting += sources
    return seen


def _congruent(
    report: Analysis, source: Input, outputs: list[str], multiple: list[int]
) -> tuple[Mapping[str, Layer], Fields]:
    """The model at the next size that is a multiple, if it places things there as it does at its own size.

    Rounding, centre crops and SAME padding may not. Pieces then need the same remainder as the input's length has.
    """
    rounded = [length + -length % step for length, step in zip(source.size, multiple)]
    if rounded != list(source.size):
        layers = layers_of(
            rebuilt(report.graph, {source.key: report.nodes[source.key].with_lengths(source.axes, rounded)})
        )
        if layers.keys() >= report.nodes.keys():
            fields = Fields.trace(layers, source.key, source.axes)
            if _placed_alike(source.fields, fields, outputs):
                return layers, fields
    return report.nodes, source.fields


def _placed_alike(one: Fields, other: Fields, keys: list[str]) -> bool:
    """Whether every layer reads the same cells in both; an equal field at the end could hide an inner shift."""
    pairs = (
        (_open_reach(one, key, axis), _open_reach(other, key, axis))
        for key in upstream(one.layers, keys)
        if key in one
        for axis in one.axes
    )
    return all(
        a is b or (a is not None and b is not None and a.step == b.step and np.array_equal(a.table, b.table))
        for a, b in pairs
    )


def _crop(report: Analysis, source: Input, output: Layer, overlap: Sides, size: list[int]) -> Crop | None:
    key, shape, stride = output.key, output.shape, report.rows[source.name][output.key].stride
    if shape is None or stride is None:
        return None
    reaches = [_open_reach(source.fields, key, axis) for axis in source.axes]
    places = [
        reach.digits[reach.open].dim if reach and reach.open is not None and reach.step > 0 else None
        for reach in reaches
    ]
    count = len(places)
    crop = Crop(output.tensor, [None] * count, [None] * count, [None] * count, [0] * count)
    for at, ((before, after), spacing, length, dim) in enumerate(zip(overlap, stride, size, places)):
        if dim is None or not spacing or places.count(dim) > 1:
            continue
        spare = after - length + shape[dim] * spacing
        crop.dims[at], crop.scale[at] = dim, whole_if_near(1 / spacing)
        crop.crop[at] = [round(before / spacing), max(0, round(spare / spacing))]
        crop.shortfall[at] = max(0, round(after - spare))
    return crop if any(crop.scale) else None


def _time_sides(
    fields: Fields, outputs: list[str], axis: int, halo: list[int]
) -> tuple[int | None, int | None, bool | None]:
    if any(fields.status(key) >= Status.DYNAMIC for key in outputs):
        return None, None, None
    trails = [fields.separate.states[key].trails[axis] for key in outputs]
    scrambled = any(trail.reach is not None and (trail.reach.open is None or trail.reach.step < 0) for trail in trails)
    if scrambled:
        return None, None, None
    history = None if any(trail.before for trail in trails) else halo[0]
    lookahead = None if any(trail.after for trail in trails) else halo[1]
    return history, lookahead, lookahead == 0


def _cost(
    tile: int | Sequence[int] | None, multiple: list[int], overlap: Sides
) -> tuple[list[int] | None, list[int] | None, float | None]:
    if tile is None:
        return None, None, None
    given, axes = as_shape(tile), len(multiple)
    asked = for_each_axis(
        given, axes, f"the tile {dims(given)} should have one length, or one for each of {axes} spatial axes"
    )
    core = [(length - sum(sides)) // step * step for length, sides, step in zip(asked, overlap, multiple)]
    if min(core) < 1:
        least = dims(sum(sides) + step for sides, step in zip(overlap, multiple))
        raise RFGraphError(f"a tile of {dims(asked)} is all overlap; it must be at least {least}")
    used = [length + sum(sides) for length, sides in zip(core, overlap)]
    return used, core, 1 - prod(core) / prod(used)
