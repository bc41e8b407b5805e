"""The part that each input and output plays: a signal that runs along the first input's axes, or carried state."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from rfgraph.engine.fields import Fields
from rfgraph.graph.layers import Facts, Layer
from rfgraph.graph.steps import Prefix, Shape

# Words that say which end of a call a state is at, and so differ between its two names.
_ENDS = frozenset(
    "in input out output new next prev previous old past present updated initial init final last n".split()  # noqa: SIM905
)


class Tie(NamedTuple):
    """A dimension of a signal that runs along one of the first input's axes."""

    dim: int
    rate: Fraction  # its positions for each of the first input's


@dataclass(eq=False, repr=False)
class Track:
    """A signal input."""

    fields: Fields
    ties: list[Tie | None]  # for each of the first input's axes

    @property
    def dims(self) -> list[int]:
        return [tie.dim for tie in self.ties if tie is not None]

    def shape_with(self, old: Sequence[int], new: Sequence[int]) -> Shape:
        """Its shape once the first input's lengths have gone from `old` to `new`."""
        grown = {
            tie.dim: self.fields.length(tie.dim) + ceil((now - was) * tie.rate)
            for tie, was, now in zip(self.ties, old, new)
            if tie is not None
        }
        return self.fields.root.with_lengths(list(grown), list(grown.values()))


@dataclass(eq=False, repr=False)
class Wiring:
    """Which of a model's inputs and outputs are signals, and which are states."""

    tracks: list[Track]  # the first input's comes first
    outputs: list[str]  # the keys of those that are signals
    states: dict[str, str] = field(default_factory=dict)  # by the input's key, the output's
    strays: list[str] = field(default_factory=list)  # inputs that may be signals, at a rate that is not known


def wiring(first: Fields, others: list[Fields], outputs: list[str], facts: Facts) -> Wiring:
    signals = [key for key in outputs if key not in facts.hidden_state.values()]
    found = Wiring([Track(first, [Tie(axis, Fraction(1)) for axis in first.axes])], signals)
    untied = []
    for other in others:
        if other.root.key in facts.hidden_state:
            if facts.hidden_state[other.root.key] in outputs:
                found.states[other.root.key] = facts.hidden_state[other.root.key]
        elif any(key in other for key in outputs):
            ties, is_past = _meeting(first, other)
            if any(ties) and _only_meets_an_end(first, other, ties, facts):
                untied.append((other, True))
            elif any(ties):
                found.tracks.append(Track(other, ties))
            else:
                untied.append((other, is_past))
    for other, is_past in untied:
        if (output := _carried_to(first, other, is_past, found.outputs)) is not None:
            found.states[other.root.key] = output
            found.outputs.remove(output)
        elif not is_past:
            _place_untied(found, first, other, facts)
    found.outputs = [key for key in found.outputs if any(key in track.fields for track in found.tracks)]
    return found


def _meeting(first: Fields, other: Fields) -> tuple[list[Tie | None], bool]:
    """How the other input lines up with the first; or else whether it enters as the past, before the first's start."""
    ties: list[Tie | None] = [None] * len(first.axes)
    has_met = False
    for key, layer in first.layers.items():
        if key not in first or key not in other:
            continue
        if not has_met and _enters_as_past(first, other, layer):
            return ties, True
        has_met = True
        ties = [tie or _tie(first, axis, other, key) for axis, tie in zip(first.axes, ties)]
        if all(ties):
            break
    return ties, False


def _only_meets_an_end(first: Fields, other: Fields, ties: list[Tie | None], facts: Facts) -> bool:
    """As the tail of the last call's overlap-add does: its length is fixed, and far short of the signal's."""
    fixed = facts.fixed.get(other.root.key, {})
    return any(
        tie is not None and tie.dim in fixed and 2 * other.length(tie.dim) < first.length(axis) * tie.rate
        for axis, tie in zip(first.axes, ties)
    )


def _enters_as_past(first: Fields, other: Fields, layer: Layer) -> bool:
    """As a cache that is put beside the signal, or as the state from which a recurrent layer starts."""
    along = {dim for axis in first.axes for dim in first.course(layer.key, axis).dims}
    if layer.concat is not None:
        return layer.concat.axis in along
    is_recurrent = any(isinstance(step, Prefix) for link in layer.links for step in link.steps)
    return is_recurrent and not any(_tie(first, axis, other, layer.key) for axis in first.axes)


def _tie(first: Fields, axis: int, other: Fields, key: str) -> Tie | None:
    own = first.course(key, axis).placing
    if own is None:
        return None
    for dim in other.followed:
        theirs = other.course(key, dim).placing
        if theirs is None or (theirs.cells == 1 and (own.cells > 1 or dim not in other.axes)):
            continue
        if (theirs.dim, theirs.inner * theirs.cells) == (
            own.dim,
            own.inner * own.cells,
        ) and theirs.pitch * own.pitch > 0:
            rate = Fraction(theirs.pitch * own.inner / (own.pitch * theirs.inner))
            return Tie(dim, rate.limit_denominator(1 << 16))
    return None


def _carried_to(first: Fields, other: Fields, is_past: bool, outputs: list[str]) -> str | None:
    """The output that is fed back to this input at the next call. An equal shape alone does not make one so."""
    layers, shape = first.layers, other.root.shape or ()
    runs_on = any(_runs_along(first, key) for key in outputs)
    by_name, by_shape = [], []
    if len(outputs) > 1:
        for key in outputs:
            own = layers[key].shape or ()
            named_alike = _stem(other.root.tensor) == _stem(layers[key].tensor) != ()
            # A cache of keys and values comes back longer.
            is_longer = is_past and len(own) == len(shape) and sum(map(int.__ne__, own, shape)) == 1
            # A cache need not depend on the last one: it may be just the end of the signal.
            comes_back = is_past or (key in other and not runs_on)
            if named_alike and (own == shape or is_longer):
                by_name.append(key)
            elif (own == shape and comes_back) or (is_longer and _is_joined(first, other, key)):
                by_shape.append(key)
    # By custom the signal is the first output.
    by_shape.sort(key=lambda key: (key == outputs[0], key not in other))
    return next(iter(by_name + by_shape), None)


def _runs_along(first: Fields, key: str) -> bool:
    placings = (first.course(key, axis).placing for axis in first.axes) if key in first else ()
    return any(placing is not None and placing.cells > 1 for placing in placings)


def _is_joined(first: Fields, other: Fields, key: str) -> bool:
    """Whether this tensor is just the other input with the signal put after it."""
    layer = first.layers[key]
    while len(layer.links) == 1 and not layer.links[0].steps and layer.concat is None:
        layer = first.layers[layer.links[0].source]
    return layer.concat is not None and layer.links[0].source == other.root.key


def _stem(name: str) -> tuple[str, ...]:
    """What `cache` and `cache_out` have in common, or `state` and `stateN`, or `h0` and `hn`."""
    name = re.sub(r"^([a-z])[0n]$", r"\1", name)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    kept = tuple(word for word in words if word not in _ENDS)
    return kept if any(word.isalpha() for word in kept) else ()


def _place_untied(found: Wiring, first: Fields, other: Fields, facts: Facts) -> None:
    """An input that never lines up with the first may still run beside it, and reach the outputs by a global path."""
    key, shape = other.root.key, other.root.shape or ()
    lengths = other.axes or [dim for dim in other.followed if key in facts.resizable and dim not in facts.fixed[key]]
    if shape == first.root.shape and not lengths:
        lengths = first.axes
    lengths = [dim for dim in lengths if shape[dim] > 1 and dim in other.followed]
    if [shape[dim] for dim in lengths] == [first.length(axis) for axis in first.axes]:
        found.tracks.append(Track(other, [Tie(dim, Fraction(1)) for dim in lengths]))
    elif any(_is_in_step(shape[dim], first.length(axis)) for dim in lengths for axis in first.axes) or any(
        _runs_along(other, output) for output in found.outputs
    ):
        found.strays.append(key)


def _is_in_step(one: int, other: int) -> bool:
    return max(one, other) % min(one, other) == 0
