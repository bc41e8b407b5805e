"""Which layers treat the spatial axes alike, so that the weights along one of them will do for all."""

from collections.abc import Sequence

from rfgraph.engine.trace import Trace
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import AxisMap, Broadcast, Reduce, Step


def even_handed(plain: Trace, axes: Sequence[int]) -> set[str]:
    """The tensors that would be the same if the axes changed places. Most of those of a network for pictures are.

    On every local path to them, each axis stays on its own dimension and passes the same maps as the others.
    """
    shape = plain.root.shape or ()
    if len(axes) < 2 or plain.jointly or len({shape[axis] for axis in axes}) > 1:
        return set()
    found = {plain.root.key}
    for key, state in plain.states.items():
        layer = plain.layers[key]
        if state.reaches.keys().isdisjoint(axes):  # it is on no local path
            found.add(key)
            continue
        sources = {link.source for link in layer.links if link.source in plain.states}
        if sources <= found and _is_even_handed(layer, axes):
            found.add(key)
    return found


def _is_even_handed(layer: Layer, axes: Sequence[int]) -> bool:
    if layer.concat is not None and layer.concat.axis in axes:
        return False
    return all(_treat_alike(link.steps, axes) for link in layer.links if link.steps)


def _treat_alike(steps: Sequence[Step], axes: Sequence[int]) -> bool:
    maps: dict[int, list[object]] = {axis: [] for axis in axes}
    for step in steps:
        if isinstance(step, (Reduce, Broadcast)):
            if len({axis in step.axes for axis in axes}) > 1:
                return False
        elif not isinstance(step, AxisMap) or (step.is_listed and step.axis in axes):
            return False
        elif step.axis in axes:
            settings = [getattr(step, name) for name in step.__match_args__ if name != "axis"]  # all its fields
            maps[step.axis].append((type(step), settings))
    return all(each == maps[axes[0]] for each in maps.values())
