"""Which window of a baseline is which of the model, where something has changed and names may not help."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence

from rfgraph.graph.layers import Layer
from rfgraph.report.comparing.stages import Stage, View, settings

Twins = dict[str, Stage | None]  # by the key of each new window that may differ: the old one, or None if it was added


def match(
    old: Sequence[Stage], new: Mapping[str, Stage], layers: Mapping[str, Layer], view: View
) -> tuple[Twins, list[Stage]]:
    """The twins, and the old windows that were removed. `new` is by key."""
    names_hold = _names_hold(old, list(new.values()))
    left, first, later = _set_aside_unchanged(old, new, layers, view, names_hold)
    by_name = {stage.name: stage for stage in left} if names_hold else {}
    twins: Twins = {}
    keys = [key for key in new if key in first or key in later]
    for key in keys:
        if new[key].name in by_name:
            twins[key] = by_name.pop(new[key].name)
    taken = set(twins.values())
    left = [stage for stage in left if stage not in taken]
    unnamed = [key for key in keys if key not in twins]
    for done, key in enumerate(unnamed):
        surplus = len(unnamed) - done - len(left)
        twin = twins[key] = _likeliest(new[key], left, surplus, is_first=key in first)
        if twin is not None:
            left.remove(twin)
    return twins, left


def _kernel(stage: Stage) -> Hashable:
    return settings(stage).get("kernel")


def _names_hold(old: Sequence[Stage], new: Sequence[Stage]) -> bool:
    """Whether most names are kept, and by like windows. An exporter that numbers its nodes gives them to others."""
    by_name = {stage.name: stage for stage in old}
    pairs = [(by_name[stage.name], stage) for stage in new if stage.name in by_name]
    unlike = sum(_kernel(one) != _kernel(other) for one, other in pairs)
    return 2 * len(pairs) > min(len(old), len(new)) and unlike <= max(2, len(pairs) // 4)


def _set_aside_unchanged(
    old: Sequence[Stage], new: Mapping[str, Stage], layers: Mapping[str, Layer], view: View, names_hold: bool
) -> tuple[list[Stage], set[str], set[str]]:
    """Walk from the input, and cross off each window that the baseline has too, until a path meets one that it has not.

    Returns the old windows left, the new ones met first, and all layers behind those.
    Behind a change nothing is crossed off: in a chain of 3x3 windows, one may now have the figures of the next.
    """
    alike: dict[Hashable, deque[Stage]] = defaultdict(deque)
    for stage in old:
        alike[view.signature(stage), _kernel(stage)].append(stage)
    names = {stage.name for stage in old}
    first, later, unchanged = set[str](), set[str](), set[Stage]()
    for key, layer in layers.items():
        if any(link.source in first or link.source in later for link in layer.links):
            later.add(key)
        elif key in new:
            candidates = alike[view.signature(new[key]), _kernel(new[key])]
            twin = next((each for each in candidates if each.name == new[key].name), None)
            if twin is None and candidates and not (names_hold and new[key].name in names):
                twin = candidates[0]
            if twin is None:
                first.add(key)
            else:
                candidates.remove(twin)
                unchanged.add(twin)
    return [stage for stage in old if stage not in unchanged], first, later


def _likeliest(stage: Stage, left: Sequence[Stage], surplus: int, is_first: bool) -> Stage | None:
    """`surplus` is by how many the new windows still to match outnumber the old ones."""
    same = next((each for each in left if settings(each) == settings(stage)), None)
    if is_first and surplus > 0:
        return None
    if is_first and surplus == 0:
        return left[0]
    if same is not None or surplus > 0:
        return same
    return left[0]
