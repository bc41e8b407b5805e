"""What pieces of a seamless model need: their overlap, and their least length."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from rfgraph.engine.results import Margins
from rfgraph.graph.layers import Layer
from rfgraph.graph.shapes import round_up
from rfgraph.graph.steps import AxisMap, Pad
from rfgraph.report.verdicts.copies import Copies, Copy
from rfgraph.report.verdicts.growth import departures, first_unlike
from rfgraph.report.verdicts.proof import Proof


class Overlap(NamedTuple):
    copy: Copy  # the model at a size that a piece with its whole overlap is a whole number of multiples from
    sides: list[list[int]]  # [before, after] on each axis
    shortest: list[int]


def overlap(copies: Copies, proof: Proof, whole: set[int]) -> Overlap | None:
    """`whole` holds the axes that are not cut. None if what an output needs cannot be worked out."""
    copy = _on_the_multiple(copies, proof) or proof.base
    sides, shortest = [], []
    for at, (length, multiple) in enumerate(zip(copy.lengths, proof.multiple)):
        if at in whole:
            sides.append([0, 0])
            shortest.append(length)
            continue
        needs = _Needs(copy, at, _margins(proof, at))
        if not all(map(needs.knows, copy.outputs)):
            return None
        before, after = (max(side) for side in zip((0, 0), *map(needs.around, copy.outputs)))
        sides.append([round_up(before, multiple), after + (length - after) % multiple])
        least = max(1, *needs.least_lengths())
        shortest.append(least + (length - least) % multiple)
    return Overlap(copy, sides, shortest)


def least_length(copy: Copy, at: int) -> int:
    """The shortest input along an axis that the model runs on, whether or not it is seamless."""
    return max(1, *_Needs(copy, at, {}).least_lengths())


def _on_the_multiple(copies: Copies, proof: Proof) -> Copy | None:
    """The model at the next size that is a multiple, if it places things there as it does at its own size.

    Rounding, centre crops and SAME padding may not. Pieces then need the same remainder as the input's length has.
    """
    base = proof.base
    if proof.constants.follows_size or len(base.tracks) > 1:
        return None
    sides = zip(base.lengths, proof.multiple, base.free)
    rounded = copies.at([round_up(length, step) if is_free else length for length, step, is_free in sides])
    if rounded is None or first_unlike(base, rounded) is not None:
        return None
    for at in range(len(base.free)):
        if any(departures(base, rounded, at, whole_cells=False)):
            return None
    return rounded


def _margins(proof: Proof, at: int) -> dict[str, Margins]:
    """By key, the cells at each end that a constant, a mask or a list of positions treats unlike the rest."""
    base = proof.base
    found = {key: margins for (key, axis), margins in proof.constants.margins.items() if axis == at}
    for key, layer in base.used.items():
        for step in layer.steps:
            placing = base.placing(key, at)
            if isinstance(step, AxisMap) and step.is_listed and step.margins and placing is not None:
                in_cells = (ceil(count * placing.cells / step.size) for count in step.margins)
                found[key] = Margins(*map(max, found.get(key, Margins()), in_cells))
    return found


class _Needs:
    """Along one axis, over all signals, in positions of the first input."""

    def __init__(self, copy: Copy, at: int, margins: dict[str, Margins]) -> None:
        self._copy, self._at, self._margins = copy, at, margins
        self._by_strand = []
        for strand in copy.strands(at):
            track = next(each for each in copy.tracks if each.fields is strand.fields)
            self._by_strand.append((strand, strand.fields.needs(strand.dim, track.dims, margins)))

    def knows(self, key: str) -> bool:
        local = [needs for strand, needs in self._by_strand if key in strand.fields and strand.course(key).is_local]
        return all(needs(key) is not None for needs in local)

    def around(self, key: str) -> tuple[int, int]:
        before = after = 0
        for strand, needs in self._by_strand:
            if key in strand.fields and (sides := needs(key)) is not None:
                # A signal may be a little longer or shorter than its rate says; so is each of its pieces.
                surplus = strand.fields.length(strand.dim) - self._copy.lengths[self._at] * strand.rate
                before = max(before, ceil(sides.before / strand.rate))
                after = max(after, ceil((sides.after - surplus) / strand.rate))
        return before, after

    def least_lengths(self) -> Iterator[int]:
        """Every map must have a cell, and those from which a border is made must be there and be right."""
        borders = self._copy.border_pieces(self._at)
        for key, layer in self._copy.used.items():
            if key not in borders:
                yield self._length_for(key, 1 + sum(self._margins.get(key, ())))
            for source, share in _border_shares(layer):
                if (placing := self._copy.placing(source, self._at)) is not None and key not in borders:
                    yield self._length_for(source, ceil(share * placing.cells)) + sum(self.around(source))

    def _length_for(self, key: str, cells: int) -> int:
        placing = self._copy.placing(key, self._at)
        if placing is None:
            return 1
        return ceil(self._copy.lengths[self._at] - (placing.cells - cells) * abs(placing.pitch) - 1e-6)


def _border_shares(layer: Layer) -> Iterator[tuple[str, float]]:
    """Each tensor from whose own cells this layer makes a border, with the share of it that goes into one."""
    concat = layer.concat
    for link in layer.links:
        if concat is not None and concat.wrapped == link.piece:
            yield link.source, concat.depth / concat.sizes[link.piece]
        for step in link.steps:
            if isinstance(step, Pad) and step.mode in ("reflect", "symmetric", "wrap"):
                yield link.source, (max(step.before, step.size - step.length - step.before) + 1) / step.length
            elif isinstance(step, AxisMap) and step.is_listed and any(step.margins or ()):
                yield link.source, (2 * max(step.margins or ()) + 1) / step.size
