"""Whether each layer follows the input: on a longer one it must read as it did, and only have more cells."""

from collections.abc import Iterator
from math import isclose

from rfgraph.engine.course import Course
from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Pad
from rfgraph.report.verdicts.copies import Copy
from rfgraph.report.verdicts.seam import Fault


def first_unlike(copy: Copy, other: Copy) -> Layer | None:
    """The first layer that the other copy lacks, or that is another layer there."""
    return next((layer for layer in copy.used.values() if not is_alike(layer, other)), None)


def is_alike(layer: Layer, other: Copy) -> bool:
    twin = other.layers.get(layer.key)
    if twin is None or twin.status != layer.status:
        return False
    return [link.source for link in twin.links] == [link.source for link in layer.links]


def departures(copy: Copy, other: Copy, at: int, whole_cells: bool = True) -> Iterator[tuple[Layer, str]]:
    """The layers that do not follow the input from one copy to the other, each with the reason.

    Without `whole_cells` the sizes may differ by less than a multiple, so the maps' lengths are not compared.
    """
    borders = copy.border_pieces(at)
    for key, layer in copy.used.items():
        if not is_alike(layer, other):
            return
        if key in borders:
            continue
        for strand, twin in zip(copy.strands(at, key), other.strands(at, key)):
            growth = twin.fields.length(twin.dim) - strand.fields.length(strand.dim)
            reason = _departure(strand.course(key), twin.course(key), growth if whole_cells else None)
            if _resamples_differently(layer, other.layers[key], strand.course(key)):
                reason = "resizes to a size that does not follow the input's"
            if reason is not None:
                yield layer, reason


def growth_faults(copy: Copy, other: Copy, at: int) -> Iterator[Fault]:
    """The first departure. It proves a seam if it shows at an output, or gives a window a border of its own."""
    found = list(departures(copy, other, at))
    if not found:
        return
    layer, reason = found[0]
    departing = {each.key for each, _ in found}
    # Beyond extra padding a window reads zeros, which is just what it may read at the map's own end.
    only_pads = any(isinstance(step, Pad) for each in (layer, other.layers[layer.key]) for step in each.steps)
    slides = any(_slides_along(copy, each, at) for each, _ in found)
    shows = not departing.isdisjoint(copy.outputs)
    yield Fault(layer, at, reason, shows or (slides and not only_pads))


def departs_at(copy: Copy, other: Copy, key: str, at: int) -> Layer | None:
    """If this tensor does not follow the input, the first layer on the way to it that does not."""
    if (other, at) not in copy.departing:  # it is asked for each output
        copy.departing[other, at] = {layer.key for layer, _ in departures(copy, other, at)}
    departing = copy.departing[other, at]
    if key not in departing:
        return None
    return next(layer for layer in upstream(copy.used, [key]).values() if layer.key in departing)


def _departure(course: Course, twin: Course, growth: int | None) -> str | None:
    own, theirs = course.placing, twin.placing
    if own is None or theirs is None or course.status != twin.status:
        return None
    if growth is not None and not isclose(theirs.cells, own.cells + growth / abs(own.pitch)):
        if theirs.cells == own.cells:
            return "keeps a fixed number of positions"
        return "has a length that does not follow the input's, as a fixed share of it has"
    moved = growth or 0 if own.pitch < 0 else 0  # a mirrored map starts at the input's end
    return None if course.reads_like(twin, moved) else "picks its positions by the input's length"


def _resamples_differently(layer: Layer, twin: Layer, course: Course) -> bool:
    def grids(each: Layer) -> list[object]:
        return [(step.spacing, step.origin) for step in each.resamplings if step.axis in course.dims]

    return grids(layer) != grids(twin)


def _slides_along(copy: Copy, layer: Layer, at: int) -> bool:
    dims = {dim for strand in copy.strands(at, layer.key) for dim in strand.course(layer.key).dims}
    return any(step.axis in dims and step.count > 1 for step in (*layer.windows, *layer.resamplings))
