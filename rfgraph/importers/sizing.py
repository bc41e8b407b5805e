"""Choosing the input shapes: the user's, else the file's, else ones that the model accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.importers.model import Declared, FirstOfSeveral, Suggested

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

Partial = tuple[int | str, ...]  # a shape with free dimensions
Build = Callable[[Mapping[str, Shape]], "Graph"]

_IMAGES = (224, 256, 512, 299, 227, 32, 28, 64, 96, 112, 128, 384, 640, 513, 572, 1024, 2048)
_VOLUMES = (64, 128, 32, 96, 112, 16, 256)
_WAVEFORMS = (16000, 16384, 65536, 1 << 20)
_SEQUENCES = (128, 256, 4096, 16000, 65536)
_RANKS = (4, 3, 5, 2)
_LAYERS_TRIED = 150_000  # over all attempts, so that a model that accepts no size is given up on soon
_TIME_NAMES = ("seq", "time", "frame", "len", "sample", "height", "width")


def is_free(declared: Declared) -> bool:
    """Whether the file leaves more than the batch size open."""
    if isinstance(declared, Suggested):
        return isinstance(declared, FirstOfSeveral) or "" in declared[2:]
    return declared is None or any(
        not _is_batch(declared, dim) for dim, size in enumerate(declared) if isinstance(size, str)
    )


def check_shape(name: str, shape: Shape) -> None:
    if min(shape, default=0) < 0:
        raise RFGraphError(f"the shape {dims(shape)} of '{name}' has a negative length")
    limits.require(len(shape), limits.RANK, f"the number of dimensions of '{name}'")
    limits.require(max(shape, default=0), limits.INPUT_LENGTH, f"a length in the shape {dims(shape)} of '{name}'")


def build_fitting(build: Build, fixed: Mapping[str, Shape], free: Mapping[str, Declared], tokens: bool) -> Graph:
    """The graph at the first choice of the free shapes that every layer accepts, or else that most do."""
    attempts: list[Graph] = []
    tried: list[dict[str, Shape]] = []

    def fits(shapes: dict[str, Shape]) -> bool:
        if shapes in tried:
            return False
        tried.append(shapes)
        attempts.append(build({**fixed, **shapes}))
        return not facts_of(attempts[-1]).misfits

    ranks = _RANKS if None in free.values() else _RANKS[:1]
    # The free lengths of a second input may be positions, like the first's, or a batch size in another place.
    for attempt, rank, others_small in product(range(len(_IMAGES)), ranks, (None not in free.values(), False)):
        known = {name: ("",) * rank if declared is None else declared for name, declared in free.items()}
        if fits(_filled(known, attempt, tokens, others_small)):
            return attempts[-1]
        misfit, reached = facts_of(attempts[-1]).misfits[0][1], len(attempts[-1])
        if misfit.rank and (reranked := _with_rank(known, misfit.rank)) != known:
            if fits(_filled(reranked, attempt, tokens, others_small)):
                return attempts[-1]
            if len(attempts[-1]) > reached:
                known, misfit, reached = reranked, facts_of(attempts[-1]).misfits[0][1], len(attempts[-1])
        for guess in _with_channels(known, misfit.channels):
            if fits(_filled(guess, attempt, tokens, others_small)):
                return attempts[-1]
            if len(attempts[-1]) > reached:
                break
        if sum(facts_of(each).walked for each in attempts) > _LAYERS_TRIED:
            break
    return max(attempts, key=len)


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


def _filled(free: Mapping[str, Partial], attempt: int, tokens: bool, others_small: bool) -> dict[str, Shape]:
    by_name: dict[int | str, int] = {}
    shapes = {}
    main = next((declared for declared in free.values() if is_free(declared)), ())
    for name, declared in free.items():
        if isinstance(declared, Suggested):
            declared = (declared[0], declared[1] or 3, *declared[2:])
        open_dims = [dim for dim, size in enumerate(declared) if isinstance(size, str) and not _is_batch(declared, dim)]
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
        size = 1 if others_small and len(declared) != len(main) else sizes[min(attempt, len(sizes) - 1)]
        shape = []
        for dim, length in enumerate(declared):
            if isinstance(length, str):
                chosen = size if dim in open_dims else 1
                length = by_name.setdefault(length, chosen) if length and dim in open_dims else chosen
            shape.append(length)
        shapes[name] = tuple(shape)
    return shapes
