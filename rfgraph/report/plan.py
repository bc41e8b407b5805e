"""The answer of `tiling`: the verdicts, and how to cut and join. docs/tiling.md defines the figures."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.report.answer import Answer
from rfgraph.report.verdicts.seam import Seam

Sides = list[list[int]]  # [before, after] on each spatial axis


@dataclass(frozen=True)
class Signal:
    """An input that is cut along with the first. An entry is None on an axis along which it does not run."""

    name: str
    dims: list[int | None]
    rate: list[float | None]  # its positions for each of the first input's
    size: list[int | None]


@dataclass(frozen=True)
class State:
    """An output that is fed back to an input at the next call."""

    input: str
    output: str


@dataclass(frozen=True)
class Crop:
    """What to cut from one output of a piece that has its whole overlap."""

    output: str
    dims: list[int | None]  # the output's dimension for each spatial axis; None for one that is not cut
    scale: list[float | None]  # output units for each input position
    crop: list[list[int] | None]
    shortfall: list[int]  # input positions by which the whole output is shorter than the input, for want of padding


class Piece(NamedTuple):
    """Along one axis: `whole[place] = model(x[read])[keep]`."""

    read: slice
    keep: slice
    place: slice


class Span(NamedTuple):
    """Along one axis, in positions of the first input: what a piece reads, and the core that it is run for."""

    read: slice
    start: int
    stop: int | None  # None for the last piece, which gives all that is left

    def piece(self, scale: float) -> Piece:
        """For an output with this many units for each position."""
        skipped, placed = round((self.start - self.read.start) * scale), round(self.start * scale)
        if self.stop is None:
            return Piece(self.read, slice(skipped, None), slice(placed, None))
        kept = round((self.stop - self.start) * scale)
        return Piece(self.read, slice(skipped, skipped + kept), slice(placed, placed + kept))


@dataclass(frozen=True, kw_only=True)
class Tiling(Answer):
    """Lists have an entry for each spatial axis, in positions of the first input."""

    input: str
    axes: list[int]
    size: list[int]
    fixed: list[int | None]  # the only length at which the file runs
    inputs: list[Signal]  # the first among them; any other input is given whole to each piece
    states: list[State]
    keeps_state: bool = False  # the states are variables inside the model, which the caller does not feed
    chunk: int | None  # the length to feed a model that gives one answer a call, and carries its state
    multiple: list[int]  # cut the input only at multiples of this
    halo: Sides  # what the outputs of a core read beyond it, by local paths
    seamless: bool | None = None  # None if it cannot be told
    seams: list[Seam] = field(default_factory=list)  # why it is not True

    # Only if it is seamless:
    overlap: Sides | None = None  # what to add to a core
    shortest: list[int] | None = None  # no piece may be shorter
    outputs: list[Crop] = field(default_factory=list)
    tile: list[int] | None = None  # the piece's size, after rounding down to a usable one
    core: list[int] | None = None
    wasted: float | None = None  # the share of each piece's work that is cropped away

    time_axis: int | None
    history: list[int | None] = field(default_factory=list)  # None if there is no limit, or it is not known
    lookahead: list[int | None] = field(default_factory=list)  # likewise; an upper bound if `causal` is None
    causal: list[bool | None] = field(default_factory=list)  # None if it cannot be told
    steady_lookahead: list[int | None] = field(default_factory=list)  # that of all but the first units
    first_units: list[int] = field(default_factory=list)  # how many look further ahead than that
    lookahead_causes: list[Seam | None] = field(default_factory=list)  # why `causal` is not True

    @property
    def fault(self) -> str | None:
        """The first layer that prevents seamless tiling, or that is not known not to."""
        return self.seams[0].layer if self.seams else None

    def pieces(self, core: int, axis: int = 0, output: int = 0) -> list[Piece]:
        """The slices that cover the input along its `axis`-th spatial axis, with cores of this length."""
        if self.overlap is None or self.shortest is None:
            verdict = "is not seamless" if self.seamless is False else "is not known to be seamless"
            raise RFGraphError(f"the model {verdict}: {self.seams[0]}")
        scale, length, multiple = self.outputs[output].scale[axis], self.size[axis], self.multiple[axis]
        if scale is None:
            return [Piece(slice(0, length), slice(0, None), slice(0, None))]
        if core < 1 or core % multiple:
            raise RFGraphError(f"a core of {core} is not a multiple of {multiple}")
        self._require_a_fit(axis)
        return [span.piece(scale) for span in spans(length, core, self.overlap[axis], self.shortest[axis], multiple)]

    def read_of(self, signal: Signal, read: slice, axis: int = 0) -> slice:
        """The part of another signal input that goes with this part of the first."""
        rate, size = signal.rate[axis], signal.size[axis]
        if rate is None or size is None:
            return slice(None)
        return slice(round(read.start * rate), size - round((self.size[axis] - read.stop) * rate))

    def padded_size(self, axis: int) -> int:
        """The least length from the input's own that pieces of a fixed-size file can cover."""
        own, length = self.fixed[axis], self.size[axis]
        return length if own is None else max(own, length + (own - length) % self.multiple[axis])

    def _require_a_fit(self, axis: int) -> None:
        if self.padded_size(axis) != self.size[axis]:
            raise RFGraphError(
                f"pieces of the file's own length, {self.fixed[axis]}, cannot cover {self.size[axis]} positions; "
                f"pad the input to {self.padded_size(axis)}"
            )


def spans(length: int, core: int, overlap: list[int], shortest: int, multiple: int) -> list[Span]:
    """The pieces that cover an axis. Near a border several cores may lie in the same piece, which is then run once."""
    found: list[Span] = []
    for start in range(0, length, core):
        read = _lengthened(start, core, overlap, shortest, multiple, length)
        is_last = read.stop == length
        first = found.pop().start if found and found[-1].read == read else start
        found.append(Span(read, first, None if is_last else start + core))
        if is_last:
            break
    return found


def _lengthened(start: int, core: int, overlap: list[int], shortest: int, multiple: int, length: int) -> slice:
    """A core with its overlap. At the input's borders that is cut short, so it may need more on its other side."""
    first, end = max(0, start - overlap[0]), start + core + overlap[1]
    if end < length:
        end += _round_up(shortest - (end - first), multiple)
    end = min(end, length)
    return slice(max(0, first - _round_up(shortest - (end - first), multiple)), end)


def _round_up(lack: int, multiple: int) -> int:
    return max(0, lack + -lack % multiple)
