"""Choosing the input shapes: the user's, else the file's, else ones that the model accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.importers.model import Declared, FirstOfSeveral, Model, Suggested, Usual

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

Partial = tuple[int | str, ...]  # a shape with free dimensions
Build = Callable[[Mapping[str, Shape]], "Graph"]

_IMAGES = (224, 256, 512, 299, 227, 32, 28, 64, 96, 112, 128, 384, 640, 513, 572, 1024, 2048)
_VOLUMES = (64, 128, 32, 96, 112, 16, 256)
_WAVEFORMS = (16000, 16384, 65536, 1 << 20, 512, 256)
_SEQUENCES = (128, 256, 4096, 16000, 65536)
_RANKS = (4, 3, 5, 2)
_RATES_TRIED = 4
_LAYERS_TRIED = 150_000  # over all attempts, so that a model that accepts no size is given up on soon
_TIME_NAMES = ("seq", "time", "frame", "len", "sample", "height", "width")


def is_free(declared: Declared) -> bool:
    """Whether the file leaves more than the batch size open."""
    if isinstance(declared, Suggested):
        return isinstance(declared, FirstOfSeveral) or "" in declared[2:]
    return declared is None or any(
        not _is_batch(declared, dim) for dim, size in enumerate(declared) if isinstance(size, str)
    )


def usual_lengths(declared: Declared) -> dict[int, int]:
    return {dim: name.length for dim, name in enumerate(declared or ()) if isinstance(name, Usual)}


def is_usual(shape: Shape | None, declared: Declared) -> bool:
    """Whether this shape has the lengths that the file's metadata names."""
    lengths = usual_lengths(declared)
    return bool(lengths) and shape is not None and all(shape[dim] == length for dim, length in lengths.items())


def as_declared(shape: Shape, declared: Declared) -> Shape:
    """With the lengths that the file states in place of the given ones."""
    if declared is None or len(declared) != len(shape):
        return shape
    return tuple(own if isinstance(own, int) else length for own, length in zip(declared, shape))


def check_shape(name: str, shape: Shape) -> None:
    if min(shape, default=0) < 0:
        raise RFGraphError(f"the shape {dims(shape)} of '{name}' has a negative length")
    limits.require(len(shape), limits.RANK, f"the number of dimensions of '{name}'")
    limits.require(max(shape, default=0), limits.INPUT_LENGTH, f"a length in the shape {dims(shape)} of '{name}'")


def build_fitting(build: Build, fixed: Mapping[str, Shape], free: Mapping[str, Declared], model: Model) -> Graph:
    """The graph at the first choice of the free shapes that every layer accepts, or else that most do."""
    attempts: list[Graph] = []
    tried: list[dict[str, Shape]] = []

    lead = _lead(fixed, model.inputs)
    # The first input with a free length sets the pace, unless the user has given one.
    followers = [name for name, declared in free.items() if declared and is_free(declared)][lead is None :]

    def fits(shapes: dict[str, Shape]) -> bool:
        return fits_as_it_is(shapes) or (bool(followers) and fits_at_other_rates(shapes, _RATES_TRIED))

    def fits_at_other_rates(shapes: dict[str, Shape], rounds: int) -> bool:
        """Scale a second input by the ratio of the lengths that do not match; with an offset, more than once."""
        failed = attempts[tried.index(shapes)]
        for scaled in _rescaled(shapes, {name: free[name] or () for name in followers}, _mismatches(failed)):
            if fits_as_it_is(scaled):
                return True
            if rounds > 1 and _is_nearer(attempts[tried.index(scaled)], failed):
                return fits_at_other_rates(scaled, rounds - 1)
        return False

    def fits_as_it_is(shapes: dict[str, Shape]) -> bool:
        if shapes in tried:
            return False
        tried.append(shapes)
        attempts.append(build({**fixed, **shapes}))
        return not facts_of(attempts[-1]).misfits

    ranks = _RANKS if None in free.values() else _RANKS[:1]
    # The free lengths of a second input may be positions, like the first's, or a batch size in another place.
    for attempt, rank, others_small in product(range(len(_IMAGES)), ranks, (None not in free.values(), False)):
        known = {name: ("",) * rank if declared is None else declared for name, declared in free.items()}
        if fits(_filled(known, attempt, model.takes_tokens, others_small, lead)):
            return attempts[-1]
        misfit, reached = facts_of(attempts[-1]).misfits[0][1], len(attempts[-1])
        if misfit.rank and (reranked := _with_rank(known, misfit.rank)) != known:
            if fits(_filled(reranked, attempt, model.takes_tokens, others_small, lead)):
                return attempts[-1]
            if len(attempts[-1]) > reached:
                known, misfit, reached = reranked, facts_of(attempts[-1]).misfits[0][1], len(attempts[-1])
        for guess in _with_channels(known, misfit.channels):
            if fits(_filled(guess, attempt, model.takes_tokens, others_small, lead)):
                return attempts[-1]
            if len(attempts[-1]) > reached:
                break
        if sum(facts_of(each).walked for each in attempts) > _LAYERS_TRIED:
            break
    return max(attempts, key=len)


class _Lead(NamedTuple):
    """The free lengths of the inputs that the user gave, from which those of the others follow."""

    declared: Partial
    lengths: list[int]
    by_name: dict[int | str, int]


def _lead(given: Mapping[str, Shape], inputs: Mapping[str, Declared]) -> _Lead | None:
    leads = []
    for name, declared in inputs.items():
        if name in given and declared and is_free(declared) and len(declared) == len(given[name]):
            open_dims = _open_dims(declared)
            by_name = {declared[dim]: given[name][dim] for dim in open_dims if declared[dim]}
            leads.append(_Lead(declared, [given[name][dim] for dim in open_dims], by_name))
    names = {name: length for lead in reversed(leads) for name, length in lead.by_name.items()}
    return leads[0]._replace(by_name=names) if leads else None


def _open_dims(declared: Partial) -> list[int]:
    return [dim for dim, size in enumerate(declared) if isinstance(size, str) and not _is_batch(declared, dim)]


def _runs_along_last(declared: Partial) -> bool:
    """As pitch, [1, frames], does beside a spectrogram. A length of 1 there would fit too, by broadcasting."""
    return len(declared) > 1 and isinstance(declared[-1], str)


def _mismatches(graph: Graph) -> list[tuple[int, int]]:
    """The pairs of lengths in which the operands of the first layer that does not fit differ."""
    shapes = facts_of(graph).misfits[0][1].shapes
    pairs = [pair for other in shapes[1:] for pair in zip(reversed(shapes[0]), reversed(other))]
    return list(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1] and min(pair) > 0))[:4]


def _rescaled(
    shapes: dict[str, Shape], followers: Mapping[str, Partial], mismatches: list[tuple[int, int]]
) -> Iterator[dict[str, Shape]]:
    for (one, other), (name, declared) in product(mismatches, followers.items()):
        if len(declared) == len(shapes[name]):
            for ratio in (one / other, other / one):
                open_dims = _open_dims(declared)
                scaled = tuple(
                    max(1, round(n * ratio)) if dim in open_dims else n for dim, n in enumerate(shapes[name])
                )
                if max(scaled) <= limits.INPUT_LENGTH:
                    yield {**shapes, name: scaled}


def _is_nearer(graph: Graph, failed: Graph) -> bool:
    def gap(each: Graph) -> float:
        return sum(max(pair) / min(pair) - 1 for pair in _mismatches(each))

    return len(graph) > len(failed) or (len(graph) == len(failed) and 0 < gap(graph) < gap(failed))


def _is_batch(declared: Partial, dim: int) -> bool:
    name = str(declared[dim]).lower()
    return "batch" in name or (dim == 0 and len(declared) > 1 and not any(word in name for word in _TIME_NAMES))


def _with_rank(free: Mapping[str, Partial], rank: int) -> dict[str, Partial]:
    return {name: shape.with_rank(rank) if isinstance(shape, Suggested) else shape for name, shape in free.items()}


def _with_channels(free: Mapping[str, Partial], channels: int | None) -> Iterator[dict[str, Partial]]:
    """Each way to give one input this many channels, first or last. A data set that is not in colour may be grey."""
    for name, declared in free.items():
        if isinstance(declared, Suggested):
            if declared[1] == "":
                yield {**free, name: (declared[0], channels or 1, *declared[2:])}
            continue
        if not channels:
            continue
        for dim in dict.fromkeys((1, len(declared) - 1)):
            if 0 < dim < len(declared) and isinstance(declared[dim], str):
                yield {**free, name: (*declared[:dim], channels, *declared[dim + 1 :])}


def _filled(
    free: Mapping[str, Partial], attempt: int, tokens: bool, others_small: bool, lead: _Lead | None
) -> dict[str, Shape]:
    by_name: dict[int | str, int] = dict(lead.by_name) if lead else {}
    shapes: dict[str, Shape] = {}
    first_length = 0
    main = lead.declared if lead else next((declared for declared in free.values() if is_free(declared)), ())
    for name, declared in free.items():
        if isinstance(declared, Suggested):
            declared = (declared[0], declared[1] or 3, *declared[2:])
        open_dims = _open_dims(declared)
        if len(declared) > 2 and len(open_dims) == len(declared) - 1 and 1 in open_dims:
            declared = (declared[0], 3 if len(declared) == 4 else 1, *declared[2:])
            open_dims.remove(1)
        waveform = not tokens and all(size == 1 for dim, size in enumerate(declared) if dim and dim not in open_dims)
        sizes = (
            _VOLUMES
            if len(open_dims) > 2
            else _IMAGES
            if len(open_dims) == 2
            else _WAVEFORMS
            if waveform
            else _SEQUENCES
        )
        chosen = dict.fromkeys(open_dims, sizes[min(attempt, len(sizes) - 1)])
        if others_small and len(declared) != len(main) and not _runs_along_last(declared):
            chosen = dict.fromkeys(open_dims, 1)
        elif lead and not attempt:
            chosen |= dict(zip(reversed(open_dims), reversed(lead.lengths)))
        elif shapes and not attempt and len(open_dims) == 1 and first_length:
            chosen = dict.fromkeys(open_dims, first_length)
        if not attempt and not lead:
            chosen |= usual_lengths(declared)
        first_length = first_length or max(chosen.values(), default=0)
        shape = []
        for dim, length in enumerate(declared):
            if isinstance(length, str):
                length = by_name.setdefault(length, chosen[dim]) if length and dim in chosen else chosen.get(dim, 1)
            shape.append(length)
        shapes[name] = tuple(shape)
    return shapes
