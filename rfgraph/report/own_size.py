"""A fixed-size file, asked about another size.

An exporter writes the size into resizes, reshapes and crops. Built at another size, such a file is another network: a
segmenter that resizes to 64 would get a stride of 8 at 512. So its figures are taken at its own size.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rfgraph.graph.layers import Layer, facts_of
from rfgraph.graph.steps import Broadcast, Reduce, Reduction, Shape
from rfgraph.graph.text import dims
from rfgraph.report.core import Analysis
from rfgraph.report.rows import make_rows
from rfgraph.report.verdicts.copies import Copies, Copy
from rfgraph.report.verdicts.growth import departures, is_alike


def stretched(own: Analysis, asked: Mapping[str, Layer]) -> Analysis | None:
    """The file's own figures with the shapes that follow from the size of `asked`; None if no size is written in it."""
    source = own.input()
    lengths = [(asked[source.key].shape or ())[axis] for axis in source.axes]
    wiring = own.wiring(source)
    if lengths == list(source.size) or not wiring.outputs:
        return None
    given = Copy.of(wiring, facts_of(own.graph))
    multiple = [given.multiple(at, list(given.used)) for at in range(len(lengths))]
    tied = _tied_to_size(
        Copies(own.graph, given), [_other_length(*each) for each in zip(lengths, given.lengths, multiple)]
    )
    if not any(_is_a_map(given, key) for key in tied):
        return None
    growth = [new - old for new, old in zip(lengths, source.size)]
    nodes = _stretched_layers(own.nodes, asked, given, tied, growth)
    inputs = [replace(each, shape=nodes[each.key].shape or each.shape) for each in own.inputs]
    rows = {each.name: make_rows(each.fields, nodes, each.name) for each in inputs}
    warning = _warning(own, given.layers[next(iter(tied))], lengths, multiple)
    following = {key: asked[key] for key in given.used if key not in tied and key in asked and asked[key].shape}
    return replace(
        own,
        nodes=nodes,
        inputs=inputs,
        rows=rows,
        at_own_size=own,
        is_stretched=True,
        size_warnings=(warning,),
        following=following,
    )


def _other_length(asked: int, own: int, multiple: int) -> int:
    """A whole number of multiples past the file's own length, and no less than the one asked about."""
    return max(asked + (own - asked) % multiple, own + multiple)


def _tied_to_size(copies: Copies, lengths: list[int]) -> dict[str, None]:
    """In order, the layers that do not follow the input to this size, and all that read them."""
    given, other = copies.given, copies.at(lengths)
    if other is None:
        return {}
    departing = {layer.key for at in range(len(lengths)) for layer, _ in departures(given, other, at)}
    tied: dict[str, None] = {}
    for key, layer in given.used.items():
        if key in departing or not is_alike(layer, other) or any(link.source in tied for link in layer.links):
            tied[key] = None
    return tied


def _is_a_map(copy: Copy, key: str) -> bool:
    """Whether the layer has figures worth giving. A classifier's flattened head has none, and is simply left out."""
    layer = copy.layers[key]
    if key not in copy.outputs and layer.kind not in ("Conv", "Pool", "Resample", "Merge"):
        return False
    courses = (strand.course(key) for at in range(len(copy.lengths)) for strand in copy.strands(at, key))
    return any(course.dims and (course.placing is None or course.placing.cells > 1) for course in courses)


def _stretched_layers(
    own: Mapping[str, Layer], asked: Mapping[str, Layer], copy: Copy, tied: Mapping[str, None], growth: Sequence[int]
) -> dict[str, Layer]:
    borders = [copy.border_pieces(at) for at in range(len(growth))]
    first = copy.tracks[0].fields
    surplus = [first.length(axis) - (own[first.root.key].shape or ())[axis] for axis in first.axes]
    nodes: dict[str, Layer] = {}
    for key, layer in own.items():
        if key not in tied and key in asked and asked[key].shape is not None:
            shape = asked[key].shape
        elif any(copy.placing(key, at) for at in range(len(growth))):
            shape = _grown_shape(
                layer, copy, [0 if key in ends else more for more, ends in zip(growth, borders)], surplus
            )
        else:
            shape = layer.shape if _keeps_its_shape(layer, own, nodes) else None
        nodes[key] = replace(layer, shape=shape)
    return nodes


def _grown_shape(layer: Layer, copy: Copy, growth: Sequence[int], surplus: Sequence[int]) -> Shape | None:
    """`surplus` is the length by which the copy is longer than the file's own input."""
    shape = list(layer.shape or ())
    for at, more in enumerate(growth):
        placing = copy.placing(layer.key, at)
        if not more or not copy.strands(at, layer.key):
            continue
        if placing is None:
            return None
        added = more / abs(placing.pitch)
        cells = placing.cells - surplus[at] / abs(placing.pitch)
        if abs(added - round(added)) > 1e-6 or cells + added < 1:
            return None
        shape[placing.dim] = round(shape[placing.dim] * (cells + added) / cells)
    return tuple(shape)


def _keeps_its_shape(layer: Layer, own: Mapping[str, Layer], nodes: Mapping[str, Layer]) -> bool:
    """For a layer along which no axis runs: it pools a map away, or reads only layers that have done so."""
    if layer.resamplings or any(isinstance(step, Broadcast) for step in layer.steps):
        return False
    for source, steps, _ in layer.links:
        pools = any(isinstance(step, Reduce) and step.kind is Reduction.POOLED for step in steps)
        if not pools and nodes[source].shape != own[source].shape:
            return False
    return True


def _warning(own: Analysis, layer: Layer, lengths: list[int], multiple: list[int]) -> str:
    size = own.input().size
    text = (
        f"the file runs only at {dims(size)}, which is written into layer '{layer.name}'; "
        f"the figures are its own, and shapes are those that would follow from {dims(lengths)}"
    )
    larger = [length + (was - length) % step for length, was, step in zip(lengths, size, multiple)]
    return text if larger == lengths else f"{text}. All of them follow at {dims(larger)}"
