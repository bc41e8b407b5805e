"""Which dimensions of each input are spatial, and which of them is time."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rfgraph import limits
from rfgraph.engine.fields import Fields
from rfgraph.errors import LimitError, RFGraphError, argument, no_such
from rfgraph.graph.layers import Facts, Layer, facts_of, layers_of, upstream
from rfgraph.graph.text import dims
from rfgraph.importers import refuse_too_small

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

_TIME_NAME = re.compile(r"time|frame|seq|sample|step|duration|^(t|.*_t)$", re.IGNORECASE)


def traced(
    graph: Graph,
    roots: Mapping[str, str],
    from_layer: bool,
    axes: Sequence[int] | None,
    time_axis: int | None,
    ends: Sequence[str] = (),
) -> dict[str, Fields]:
    """By key. `roots` holds the names to show, and the user's `axes` and `time_axis` are those of the first signal.

    With `ends`, later layers are looked at only if the earlier ones have no window to show the axes.
    """
    layers, facts = layers_of(graph), facts_of(graph)
    if ends:
        layers = upstream(layers, [*ends, *roots])
    found = {}
    try:
        limits.require(len(roots) * len(layers), 10 * limits.ROWS, "the number of inputs times that of layers")
        for key in roots:
            if key not in layers:
                refuse_too_small(graph)
                raise no_such("layer", roots[key], layers)
            found[key] = Fields.trace(layers, key)
            limits.require(sum(each.tensor_count for each in found.values()), limits.ROWS, "the number of rows")
        if not any(fields.axes for fields in found.values()):
            if ends:
                return traced(graph, roots, from_layer, axes, time_axis)
            key = next(iter(roots))
            if usual := _inherited_axes(layers, facts.inputs, key) if from_layer else _usual_axes(graph, found[key]):
                found[key] = Fields.trace(layers, key, usual)
        key = next((key for key, fields in found.items() if fields.axes), next(iter(found)))
        if (wanted := _wanted_axes(found[key], axes, time_axis)) != found[key].axes:
            found[key] = Fields.trace(layers, key, wanted)
    except LimitError as error:
        raise LimitError(f"{facts.title}: {error}") from None
    return found


def _inherited_axes(layers: dict[str, Layer], inputs: list[str], key: str) -> list[int]:
    """Nothing slides after this layer, so its spatial axes are where those of the inputs have come to lie."""
    before = upstream(layers, [key])
    earlier = [Fields.trace(before, root) for root in inputs if root in before]
    lying = {dim for each in earlier for axis in each.axes for dim in each.course(key, axis).dims}
    return sorted(lying or range(2, len(layers[key].shape or ())))


def _usual_axes(graph: Graph, fields: Fields) -> list[int]:
    """The windows are out of sight: behind a layer that cannot be followed or does not fit, or all global."""
    hidden = facts_of(graph).misfits or any(
        layer.status or layer.kind in ("Conv", "Pool", "Resample") for layer in fields.layers.values()
    )
    rank = len(fields.root.shape or ())
    return list(range(min(2, max(rank - 1, 0)), rank)) if hidden else []


def time_axis_of(fields: Fields, facts: Facts, named: int | None) -> int | None:
    """The one named; else the only axis, the one that a recurrent layer runs along, or the one that is called time."""
    if named is not None:
        return _dimension(fields.root, named, "time_axis")
    names = facts.dim_names.get(fields.root.key, {})
    called_time = [axis for axis in fields.axes if _TIME_NAME.search(names.get(axis, ""))]
    return next((axes[0] for axes in (fields.axes, fields.recurrent_axes, called_time) if len(axes) == 1), None)


def _wanted_axes(fields: Fields, axes: Sequence[int] | None, time_axis: int | None) -> list[int]:
    wanted = set(fields.axes)
    if axes is not None:
        wanted = {_dimension(fields.root, axis, "axes") for axis in (axes if isinstance(axes, Iterable) else [axes])}
        if not wanted:
            raise RFGraphError(f"{argument('axes')} should name at least one dimension")
    if time_axis is not None:
        time = _dimension(fields.root, time_axis, "time_axis")
        if axes is not None and time not in wanted:
            raise RFGraphError(f"{argument('time_axis', time_axis)} is not among those given by {argument('axes')}")
        wanted.add(time)  # a model that works frame by frame has no window along time
    return sorted(wanted)


def _dimension(root: Layer, axis: int, name: str) -> int:
    shape = root.shape or ()
    try:
        return range(len(shape))[operator.index(axis)]
    except (IndexError, TypeError):
        raise RFGraphError(
            f"{argument(name)} names {axis!r}, which is no dimension of '{root.name}' ({dims(shape)})"
        ) from None
