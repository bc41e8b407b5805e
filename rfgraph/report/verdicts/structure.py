"""The seams that show in the model at a single size."""

from collections.abc import Iterator
from itertools import pairwise

from rfgraph.engine.course import Course
from rfgraph.errors import argument
from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import AxisMap, Join, Status, Strided, Take
from rfgraph.report.verdicts.copies import Copy, Strand
from rfgraph.report.verdicts.seam import STOP_BEFORE, Fault


def structural_faults(copy: Copy, at: int) -> Iterator[Fault]:
    for strand in copy.strands(at):
        layers = [layer for key, layer in copy.used.items() if key in strand.fields]
        yield from _unfollowed(layers, strand, at)
        for key in copy.outputs:
            if key in strand.fields:
                yield from _whole_axis(strand.course(key), strand, at)
                yield from _disorder(copy, key, strand, at)


def wrapping(copy: Copy, key: str, strand: Strand) -> tuple[Layer, bool, bool] | None:
    """The layer by which this output's last units read the start, or its first units the end; and which they do."""
    layers = (layer for layer in upstream(copy.used, [key]).values() if layer.key in strand.fields)
    first = next((layer for layer in layers if _moves_round(layer, strand.course(layer.key))), None)
    sides = strand.fields.wraps(key, strand.dim) if first is not None else (False, False)
    return (first, *sides) if first is not None and any(sides) else None


def surely_wraps(copy: Copy, key: str, strand: Strand) -> bool:
    """A mask that could not be read may keep the two ends apart."""
    is_followed = all(layer.unproved is None for layer in upstream(copy.used, [key]).values())
    return is_followed and strand.course(key).status is Status.EXACT


def _moves_round(layer: Layer, course: Course) -> bool:
    if layer.concat is not None and any(layer.concat.laps) and layer.concat.axis in course.dims:
        return True
    return course.is_local and any(isinstance(step, AxisMap) and step.wraps for step in layer.steps)


def _unfollowed(layers: list[Layer], strand: Strand, at: int) -> Iterator[Fault]:
    for layer in layers:
        course = strand.course(layer.key)
        if course.status is Status.UNKNOWN:
            yield Fault(
                layer, at, "cannot be followed", False, f"if you know what it does, say so with {argument('assume')}"
            )
        elif course.status is Status.DYNAMIC:
            yield Fault(layer, at, "takes its positions from the data", False, f"{argument('source')} starts after it")
        elif layer.unproved is not None:
            yield Fault(layer, at, layer.unproved, False)
        elif _may_read_unevenly(layer, course):
            yield Fault(layer, at, "reads cells that are only known to a bound", False)
        elif _takes_the_axis_as_channels(layer, course):
            yield Fault(layer, at, "takes the positions as channels, each of which has weights of its own", False)
        elif course.depends_on_size:
            yield Fault(layer, at, "resamples in a way that depends on the size, as a corner-aligned resize does", True)
        elif course.placing is not None and _picks_unevenly(layer, strand):
            yield Fault(layer, at, "picks from a list that may differ from place to place", False)
        elif course.dims and course.placing is None and any(window.axis in course.dims for window in layer.windows):
            yield Fault(layer, at, "slides over a map whose positions are out of order", False)


def _may_read_unevenly(layer: Layer, course: Course) -> bool:
    if layer.constants:  # the doubt is only about which of them apply where, and they are judged themselves
        return False
    # Whichever taps of a masked kernel are open, they are the same ones at every position.
    return layer.status is Status.BOUND or (course.is_uncertain and layer.kind != "Conv")


def _takes_the_axis_as_channels(layer: Layer, course: Course) -> bool:
    """A grouped convolution keeps them apart, so that its field is local."""
    if layer.kind != "Conv" or layer.geometry is None or len(layer.links) != 1:
        return False
    steps = layer.links[0].steps[-len(layer.geometry.kernel) :]
    slid_along = {step.axis for step in steps if isinstance(step, Strided)}
    others = [dim for dim in range(len(layer.shape or ())) if dim not in slid_along]
    # The batch comes before the channels.
    return len(slid_along) == len(layer.geometry.kernel) and len(others) == 2 and others[1] in _long_dims(course)


def _picks_unevenly(layer: Layer, strand: Strand) -> bool:
    """From a flattened map, by a list with no pattern. The positions may stay in order while the channel changes."""
    for link in layer.links:
        if link.source not in strand.fields:
            continue
        for joining, picking in pairwise(link.steps):
            if isinstance(joining, Join) and isinstance(picking, Take) and picking.pattern is None:
                joined = range(joining.axis, joining.axis + len(joining.sizes))
                if picking.axis == joining.axis and not strand.course(link.source).dims.isdisjoint(joined):
                    return True
    return False


def _whole_axis(output: Course, strand: Strand, at: int) -> Iterator[Fault]:
    sides = {"reads all earlier positions": output.before, "reads all later positions": output.after}
    if output.before is not None and output.after is output.before:
        sides = {"reads the whole axis": output.before}
    for reason, layer in sides.items():
        if layer is not None:
            yield Fault(layer, at, reason, True) if is_certain(output, layer, strand) else _perhaps(layer, at, reason)


def is_certain(output: Course, cause: Layer, strand: Strand) -> bool:
    """Whether what a layer reads surely shows in the output: a bound or an unknown layer on the way may hide it."""
    return output.status in (Status.EXACT, Status.DYNAMIC) and strand.course(cause.key).status is Status.EXACT


def _perhaps(layer: Layer, at: int, reason: str) -> Fault:
    return Fault(layer, at, reason.replace("reads", "may read"), False)


def _disorder(copy: Copy, key: str, strand: Strand, at: int) -> Iterator[Fault]:
    course = strand.course(key)
    if not course.is_local or course.depends_on_size:
        return
    if not _is_in_order(copy, key, strand, at):
        layer = _where_order_is_lost(copy, key, strand, at)
        if not course.dims:
            yield Fault(layer, at, "keeps a fixed number of positions", True, STOP_BEFORE)
        else:
            # An irregular list of positions may yet follow a pattern that is too long to show.
            is_plain = course.placing is not None or shares_a_dimension(copy, key, at) or layer.concat is not None
            reason = "leaves the positions out of order, so pieces cannot be joined side by side"
            yield Fault(layer, at, reason, is_plain and course.status is Status.EXACT, STOP_BEFORE)
    elif (wraps := wrapping(copy, key, strand)) is not None:
        yield Fault(wraps[0], at, "wraps around the borders", surely_wraps(copy, key, strand))


def _is_in_order(copy: Copy, key: str, strand: Strand, at: int) -> bool:
    """Whether the axis runs forwards along a dimension of its own."""
    placing, shape = strand.course(key).placing, copy.layers[key].shape or ()
    if placing is None or placing.pitch < 0 or shares_a_dimension(copy, key, at):
        return False
    return placing.inner * placing.cells == shape[placing.dim]


def shares_a_dimension(copy: Copy, key: str, at: int) -> bool:
    """With another axis, as in a flattened map."""
    lying = [
        {dim for strand in copy.strands(axis, key) for dim in _long_dims(strand.course(key))}
        for axis in range(len(copy.lengths))
    ]
    return any(lying[at] & dims for axis, dims in enumerate(lying) if axis != at)


def _long_dims(course: Course) -> set[int]:
    return set() if course.placing is not None and course.placing.cells == 1 else course.dims


def _where_order_is_lost(copy: Copy, key: str, strand: Strand, at: int) -> Layer:
    layer = copy.layers[key]
    while True:
        sources = (link.source for link in layer.links if link.source in strand.fields)
        local = (source for source in sources if strand.course(source).is_local)
        earlier = next((source for source in local if not _is_in_order(copy, source, strand, at)), None)
        if earlier is None or earlier == strand.fields.root.key:
            return layer
        layer = copy.layers[earlier]
