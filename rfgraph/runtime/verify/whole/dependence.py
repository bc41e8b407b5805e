"""Disturbs one slice of an input at a time, along each of its dimensions, and holds the outputs to their fields."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import ceil

import numpy as np

from rfgraph.runtime.runner import Array, RunError
from rfgraph.runtime.verify.claims import Field, ModelClaims
from rfgraph.runtime.verify.whole.experiment import Change, Experiment
from rfgraph.runtime.verify.whole.findings import Findings

Changes = dict[int, Change]  # of one output, by the position that was disturbed

_MOST_POSITIONS = 48


def check_dependence(
    experiment: Experiment,
    claims: ModelClaims,
    source: str,
    outputs: Sequence[str],
    findings: Findings,
    look_for_axes: bool,
) -> None:
    shape, axes = experiment.shapes[source] or (1,), claims.axes[source]
    dims = [dim for dim, length in enumerate(shape) if length > 1 or dim in axes] or [0]
    # A mask has no window, and so no axes, but the plan knows which of its dimensions run beside the first input's.
    tied = {
        dim for signal in (claims.plan.inputs if claims.plan else ()) if signal.name == source for dim in signal.dims
    }
    shown: dict[str, set[int]] = {name: set() for name in outputs}
    as_far_as_claimed: set[str] = set()  # a global output must reach past its region, along one axis at least
    problems: dict[str, str] = {}
    if min(shape):
        for dim in dims:
            is_thorough = experiment.is_quick and dim in axes
            changes = _changes(experiment, source, dim, _positions(shape[dim], is_thorough), outputs)
            for name in outputs:
                field, problem = claims.outputs[name].fields.get(source), None
                if field is None:
                    if any(change.at_all.any() for change in changes[name].values()):
                        problem = f"it is said not to depend on '{source}', but changes with it"
                elif dim in axes:
                    problem = _outside_region(field, source, dim, changes[name])
                    if _shows_field(field, dim, changes[name]):
                        shown[name].add(dim)
                    if not field.is_global or _reaches_past_region(field, dim, changes[name]):
                        as_far_as_claimed.add(name)
                elif look_for_axes and dim not in tied and _slides(experiment, source, dim, name, changes[name]):
                    problem = f"a window moves along dimension {dim} of '{source}', which is not among its axes"
                if problem:
                    problems.setdefault(name, problem)
    for name, problem in problems.items():
        findings.refute(name, problem)
    findings.confirmed |= {(name, source) for name in as_far_as_claimed - problems.keys() if shown[name] == set(axes)}


def _positions(length: int, is_thorough: bool) -> list[int]:
    """Both ends and the middle, where borders and periods show."""
    if is_thorough and length <= _MOST_POSITIONS:
        return list(range(length))
    run = _MOST_POSITIONS // 3 if is_thorough else 1
    return sorted({start + step for start in (0, length // 2, length - run) for step in range(run)} & {*range(length)})


def _changes(
    experiment: Experiment, source: str, dim: int, positions: Iterable[int], outputs: Sequence[str]
) -> dict[str, Changes]:
    changes: dict[str, Changes] = {name: {} for name in outputs}
    for position in positions:
        with suppress(RunError):  # another index or length need not be a valid one
            found = experiment.disturbed({source: (dim, slice(position, position + 1))})
            for name in found.keys() & changes.keys():
                changes[name][position] = found[name]
    return changes


def _readers(field: Field, axis: int, position: int) -> Array:
    """The units whose region holds this position."""
    if axis not in field.regions:
        return np.array(False)
    readers: Array = (field.regions[axis].first <= position) & (position <= field.regions[axis].last)
    for span in field.regions.values():  # a unit that lies wholly in padding along one axis reads nothing
        readers = readers & np.isfinite(span.first)
    return readers


def _outside_region(field: Field, source: str, axis: int, changes: Changes) -> str | None:
    if field.is_global:
        return None
    for position, change in changes.items():
        outside = change.clearly & ~_readers(field, axis, position)
        if outside.any():
            unit = [int(index) for index in np.unravel_index(outside.argmax(), outside.shape)]
            return f"unit {unit} changes with position {position} on axis {axis} of '{source}', outside its region"
    return None


def _reaches_past_region(field: Field, axis: int, changes: Changes) -> bool:
    return any((change.at_all & ~_readers(field, axis, position)).any() for position, change in changes.items())


def _shows_field(field: Field, axis: int, changes: Changes) -> bool:
    """Weights can hide a dependence, so its absence refutes nothing. But it takes its presence to confirm a field."""
    seen = {position: change.at_all for position, change in changes.items() if change.at_all.any()}
    if field.is_global or field.status != "exact":
        return bool(seen)
    # At the borders a region that is too wide is clipped to the right one.
    inner = [position for position in seen if min(changes) < position < max(changes)] or list(seen)
    return any(_fills(seen[position], _readers(field, axis, position)) for position in inner)


def _fills(changed: Array, readers: Array) -> bool:
    """Whether the changed units reach both ends of the readers, along each dimension on which those differ."""
    readers = np.broadcast_to(readers, changed.shape)
    for dim in range(changed.ndim):
        claimed = _cells(readers, dim)
        if len(claimed) < changed.shape[dim] and _ends(claimed) != _ends(_cells(changed, dim)):
            return False
    return bool(readers.any())


def _slides(experiment: Experiment, source: str, dim: int, output: str, changes: Changes) -> bool:
    """Whether slices one step apart change runs of units that overlap, and are shifted.

    Slices of a batch change separate runs, and those of channels either separate ones or the same.
    """
    length, shape = np.atleast_1d(experiment.feed[source]).shape[dim], experiment.outputs[output].shape
    middle = length // 2
    if length < 5 or not {0, middle, length - 1} <= changes.keys():
        return False
    for along, units in enumerate(shape):
        first, here, last = (_cells(changes[position].clearly, along) for position in (0, middle, length - 1))
        if not (_is_shifted(first, here) and _is_shifted(here, last)):
            continue
        step = ceil(length / units)
        for next_door in _changes(experiment, source, dim, [min(middle + step, length - 1)], [output])[output].values():
            there = _cells(next_door.clearly, along)
            if np.intersect1d(here, there).size and here[0] < there[0] and here[-1] < there[-1]:
                return True
    return False


def _cells(units: Array, dim: int) -> Array:
    return np.flatnonzero(units.any(tuple(other for other in range(units.ndim) if other != dim)))


def _ends(cells: Array) -> list[int]:
    return [*cells[:1], *cells[-1:]]


def _is_shifted(one: Array, other: Array) -> bool:
    """Whether the second run of cells lies further on: at one end at least, and no further back at the other."""
    return bool(one.size and other.size and one[0] <= other[0] and one[-1] <= other[-1] and _ends(one) != _ends(other))
