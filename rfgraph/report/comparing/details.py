"""What the rows do not show: how each window treats the borders, and which sides are global.

It is written so that spellings of one network agree. A Pad counts as the next window's padding, and a slice that cuts
a window's end off again, as in a causal convolution, counts against that.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rfgraph.graph.layers import Layer, Link
from rfgraph.graph.moves import moved
from rfgraph.graph.steps import Pad, Slice, Spreading, Strided
from rfgraph.report.core import Analysis
from rfgraph.report.rows import Row

_SIDES = {(False, False): None, (True, False): "before", (False, True): "after", (True, True): "both"}


class _Padding(NamedTuple):
    """What has been added to a tensor since the last window."""

    amounts: Mapping[int, tuple[int, int]] = {}  # by dimension: before and after
    modes: frozenset[str] = frozenset()  # other than constant

    def plus(self, dim: int, before: int, after: int, mode: str) -> _Padding:
        earlier = self.amounts.get(dim, (0, 0))
        amounts = {**self.amounts, dim: (earlier[0] + before, earlier[1] + after)}
        return _Padding(amounts, self.modes | {mode} - {"constant"})


def details(report: Analysis) -> list[dict[str, Any]]:
    """An entry for each row of a window or an output, in the rows' order."""
    paddings, outputs = _paddings(report.nodes), set(report.output_keys)
    entries = []
    for row in report.layers:
        layer = report.nodes[row.key]
        is_window = layer.geometry is not None and row.rf is not None
        if not is_window and row.key not in outputs:
            continue
        cuts = _cuts_after(report, layer)
        entry = {
            "name": row.name,
            "tensor": row.tensor,
            "input": row.input,
            "length": _lengths(report, row, cuts),
            "global": _global_sides(report, row),
            "mode": "+".join(sorted(paddings[row.key].modes)) or "constant",
            "window": _window(layer, paddings[row.key], cuts) if is_window else None,
        }
        entries.append(entry)
    return entries


def _global_sides(report: Analysis, row: Row) -> list[str | None]:
    source = report.input(row.input)
    courses = (source.fields.course(row.key, axis) for axis in source.axes)
    return [_SIDES[course.before is not None, course.after is not None] for course in courses]


def _lengths(report: Analysis, row: Row, cuts: Mapping[int, int]) -> list[int] | None:
    """Along the spatial axes; None where they are mixed with each other or with the channels."""
    if row.shape is None or row.stride is None:
        return None
    dims = report.spatial_dims(row)
    if len(dims) != sum(stride is not None for stride in row.stride):
        return None
    return [row.shape[dim] - cuts.get(dim, 0) for dim in dims]


def _window(layer: Layer, padding: _Padding, cuts: Mapping[int, int]) -> dict[str, Any]:
    """Axes along which it does nothing are left out, so that a 1x3 convolution of a waveform is one of 3."""
    window: dict[str, Any] = {"kernel": [], "stride": [], "dilation": [], "before": [], "after": []}
    steps = [step for step in layer.links[0].steps if isinstance(step, Strided) and step.slides]
    pads = layer.geometry.pads if layer.geometry else ()
    for step, (_, after) in zip(steps, pads):
        added, cut = padding.amounts.get(step.axis, (0, 0)), cuts.get(step.axis, 0)
        if isinstance(step, Spreading):  # its padding is what it cuts off
            sides = step.before, (step.length - 1) * step.stride + step.extent - step.before - step.size + cut
        else:
            sides = step.before + added[0], after + added[1] - cut * step.stride
        if (step.kernel, step.stride, *sides) != (1, 1, 0, 0):
            dilation = step.dilation if step.kernel > 1 else 1
            for values, value in zip(window.values(), (step.kernel, step.stride, dilation, *sides)):
                values.append(value)
    return window | {"rounding": layer.rounding if max(window["stride"], default=1) > 1 else "down"}


def _paddings(layers: Mapping[str, Layer]) -> dict[str, _Padding]:
    """By key. A window's is the padding that it reads, and ends there."""
    found: dict[str, _Padding] = {}

    def through(link: Link) -> _Padding:
        padding = found[link.source] if layers[link.source].geometry is None else _Padding()
        for step in link.steps:
            if isinstance(step, Strided) and step.slides:
                break
            if isinstance(step, Pad):
                padding = padding.plus(step.axis, step.before, step.size - step.length - step.before, step.mode)
            elif padding.amounts:
                amounts = {new: sides for dim, sides in padding.amounts.items() for new in moved(step, dim)}
                padding = _Padding(amounts, padding.modes)
        return padding

    for key, layer in layers.items():
        arriving = [through(link) for link in layer.links]
        interior = _padded_piece(layer, layers)
        if interior is not None and layer.concat is not None:
            sizes, piece = layer.concat.sizes, interior.piece
            mode = _mode_of_pieces(layer, interior, layers)
            found[key] = through(interior).plus(layer.concat.axis, sum(sizes[:piece]), sum(sizes[piece + 1 :]), mode)
        elif len({link.source for link in layer.links}) == 1:
            found[key] = arriving[0]
        else:
            found[key] = _Padding(modes=frozenset().union(*(padding.modes for padding in arriving)))
    return found


def _padded_piece(layer: Layer, layers: Mapping[str, Layer]) -> Link | None:
    """Of a concatenation that pads: the map to which constants, or cuts of itself, are joined."""
    concat = layer.concat
    if concat is None:
        return None
    if len(layer.links) == 1:
        return layer.links[0]
    interior = next((link for link in layer.links if link.piece == concat.wrapped), None)
    if interior is None or _cut(layers[interior.source], concat.axis) is not None:  # a roll cuts every piece
        return None
    return interior


def _mode_of_pieces(layer: Layer, interior: Link, layers: Mapping[str, Layer]) -> str:
    side = next((link for link in layer.links if link is not interior), None)
    cut = None if side is None or layer.concat is None else _cut(layers[side.source], layer.concat.axis)
    if side is None or cut is None:
        return "constant"
    first, is_before = -cut.before, side.piece < interior.piece
    if cut.stride < 0 or (cut.size == 1 and first == (1 if is_before else cut.length - 2)):
        return "reflect"
    return "edge" if (first == 0) == is_before else "wrap"


def _cut(layer: Layer, dim: int) -> Slice | None:
    """The slice along this dimension that the layer is, if it is one."""
    steps = layer.links[0].steps if len(layer.links) == 1 else ()
    if not all(isinstance(step, Slice) and step.kernel == 1 for step in steps):
        return None
    return next((step for step in steps if isinstance(step, Slice) and step.axis == dim), None)


def _cuts_after(report: Analysis, layer: Layer) -> dict[int, int]:
    """By dimension, how many of the layer's last units are cut off before anything reads them."""
    cuts: dict[int, int] = {}
    while layer.key not in report.output_keys:
        readers = [report.nodes[key] for key in report.graph.successors(layer.key) if key in report.nodes]
        if len(readers) != 1 or len(readers[0].links) != 1 or readers[0].concat or readers[0].geometry:
            break
        layer = readers[0]
        for step in layer.links[0].steps:
            if not isinstance(step, Slice) or (step.kernel, step.stride, step.before) != (1, 1, 0):
                return cuts
            cuts[step.axis] = cuts.get(step.axis, 0) + step.length - step.size
    return cuts
