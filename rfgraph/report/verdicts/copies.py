"""The model at several input sizes, with all its signal inputs grown together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import lcm
from typing import TYPE_CHECKING, NamedTuple

from rfgraph.engine.course import Course, Placing
from rfgraph.engine.fields import Fields
from rfgraph.errors import LeftOutError, RFGraphError
from rfgraph.graph.layers import Facts, Layer, facts_of, layers_of, rebuilt, upstream
from rfgraph.graph.value import Value
from rfgraph.report.signals import Tie, Track, Wiring
from rfgraph.report.verdicts.side_inputs import as_constants, read_by

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph


class Strand(NamedTuple):
    """One signal input along one axis."""

    fields: Fields
    dim: int
    rate: Fraction

    def course(self, key: str) -> Course:
        return self.fields.course(key, self.dim)


@dataclass(eq=False)
class Copy:
    """The model at one size. An axis is given by `at`, its place among the first input's spatial axes."""

    tracks: list[Track]
    outputs: list[str]
    free: list[bool]  # whether the model takes any length along each axis
    is_given: bool = False  # it has the size that was asked about

    @classmethod
    def of(cls, wiring: Wiring, facts: Facts) -> Copy:
        def is_free(track: Track, tie: Tie | None) -> bool:
            key = track.fields.root.key
            if key in facts.fixed:
                return tie is None or tie.dim not in facts.fixed[key]
            return key in facts.resizable or any(
                each in facts.resizable or not facts.fixed[each] for each in facts.inputs
            )

        axes = range(len(wiring.tracks[0].ties))
        free = [all(is_free(each, each.ties[at]) for each in wiring.tracks) for at in axes]
        return cls(wiring.tracks, wiring.outputs, free, is_given=True)

    @property
    def judged(self) -> list[int]:
        """The axes along which it has to be seamless: the free ones, if there are any."""
        return [at for at, is_free in enumerate(self.free) if is_free or not any(self.free)]

    @property
    def layers(self) -> Mapping[str, Layer]:
        return self.tracks[0].fields.layers

    @cached_property
    def departing(self) -> dict[tuple[Copy, int], set[str]]:
        """By another copy and an axis, the layers found not to follow the input to it."""
        return {}

    @cached_property
    def lengths(self) -> list[int]:
        return [self.tracks[0].fields.length(dim) for dim in self.tracks[0].dims]

    @cached_property
    def used(self) -> dict[str, Layer]:
        """The layers on the way from a signal input to a signal output."""
        feeding = upstream(self.layers, self.outputs)
        return {key: layer for key, layer in feeding.items() if any(key in track.fields for track in self.tracks)}

    @cached_property
    def side_layers(self) -> dict[str, Layer]:
        """The layers that feed a signal output, but depend on no signal."""
        return {key: layer for key, layer in upstream(self.layers, self.outputs).items() if key not in self.used}

    @cached_property
    def _side_values(self) -> dict[str, Value]:
        return as_constants(self.side_layers)

    def mixed_in(self, layer: Layer) -> tuple[Value, ...]:
        """All that a layer takes beside the signals."""
        if any(layer.key == track.fields.root.key for track in self.tracks):
            return ()  # what went into the layer that is measured from is part of the signal
        sides = (read_by(link, self._side_values) for link in layer.links if link.source in self._side_values)
        return (*layer.constants, *layer.settings, *sides)

    def strands(self, at: int, key: str | None = None) -> list[Strand]:
        """The signals that run along an axis; with `key`, those of them that this tensor depends on."""
        return [
            Strand(track.fields, *tie)
            for track in self.tracks
            if (tie := track.ties[at]) and (key is None or key in track.fields)
        ]

    def placing(self, key: str, at: int) -> Placing | None:
        """In positions of the first input, by whichever signal is still in order there."""
        for strand in self.strands(at, key):
            if (placing := strand.course(key).placing) is not None:
                return placing._replace(pitch=placing.pitch / strand.rate)
        return None

    def multiple(self, at: int, keys: Sequence[str]) -> int:
        """The least shift of the first input that shifts every signal, and these layers, by whole cells."""
        shifts = (
            strand.fields.multiple(strand.dim, [key for key in keys if key in strand.fields]) / strand.rate
            for strand in self.strands(at)
        )
        return lcm(*(shift.numerator for shift in shifts))

    def border_pieces(self, at: int) -> set[str]:
        """The tensors that only serve as padding, such as x[:2] in [x, x[:2]]. They need not grow with the input."""
        interior = set(self.outputs)
        for layer in reversed(self.used.values()):
            if layer.key in interior:
                interior.update(link.source for link in layer.links if not self._pads(layer, link.piece, at))
        return self.used.keys() - interior

    def _pads(self, layer: Layer, piece: int, at: int) -> bool:
        concat = layer.concat
        if concat is None or concat.wrapped in (None, piece):
            return False
        return any(concat.axis in strand.course(layer.key).dims for strand in self.strands(at, layer.key))


class Copies:
    def __init__(self, graph: Graph, given: Copy) -> None:
        self._graph, self.given = graph, given
        self._known: dict[tuple[int, ...], Copy | None] = {tuple(given.lengths): given}

    def at(self, lengths: Sequence[int]) -> Copy | None:
        """With the first input this long. The copy lacks the layers that do not fit; None if none can be made."""
        if tuple(lengths) not in self._known:
            try:
                self._known[tuple(lengths)] = self._made(lengths)
            except LeftOutError:
                raise
            except RFGraphError:
                self._known[tuple(lengths)] = None
        return self._known[tuple(lengths)]

    def _made(self, lengths: Sequence[int]) -> Copy | None:
        given = self.given
        shapes = {key: given.layers[key].shape for key in facts_of(self._graph).inputs if key in given.layers}
        shapes |= {track.fields.root.key: track.shape_with(given.lengths, lengths) for track in given.tracks}
        layers = layers_of(rebuilt(self._graph, shapes))
        if len(given.layers) < len(self._graph):  # the user asked to stop early
            layers = {key: layer for key, layer in layers.items() if key in given.layers or key not in self._graph}
        if not all(track.fields.root.key in layers for track in given.tracks):
            return None
        tracks = [Track(track.fields.on(layers, track.dims), track.ties) for track in given.tracks]
        return Copy(tracks, given.outputs, given.free)
