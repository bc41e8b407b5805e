"""Checks the arrays, and runs the pieces one after another."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.shapes import ShapeLike
from rfgraph.graph.text import dims, listing, plural
from rfgraph.report.blueprint import Blueprint, Reanalyse, blueprint_for
from rfgraph.runtime.pieces.arrays import AnyArray, empty_like, is_lazy, may_share_cells, write
from rfgraph.runtime.pieces.cutter import Cutter, Function, Index, Part, Results
from rfgraph.runtime.pieces.grid import OverlapLike, grid_for


def run_in_pieces(
    known: Blueprint,
    reanalyse: Reanalyse | None,
    function: Function,
    x: Any,
    core: ShapeLike | None = None,
    overlap: OverlapLike | None = None,
    tile: ShapeLike | None = None,
    out: Any = None,
) -> Any:
    arrays = dict(x) if isinstance(x, Mapping) else {known.plan.input: x}
    blueprint = fitted(known, reanalyse, arrays)
    plan = blueprint.plan
    signals = {signal.name: arrays.pop(signal.name) for signal in plan.inputs}
    grid = grid_for(blueprint, [signals[plan.input].shape[dim] for dim in plan.axes], core, overlap, tile)
    cutter = Cutter(function, blueprint, grid, arrays if isinstance(x, Mapping) else None)
    if not any(map(is_lazy, signals.values())):
        return joined(cutter, signals, out)
    if out is not None:
        raise RFGraphError(f"the result for a Dask array is lazy, so it takes no {argument('out')}; store the result")
    from rfgraph.runtime.pieces.lazy import joined_lazily

    return joined_lazily(cutter, signals)


def fitted(known: Blueprint, reanalyse: Reanalyse | None, arrays: Mapping[str, AnyArray]) -> Blueprint:
    """The blueprint for these arrays."""
    blueprint = blueprint_for(_signal_shapes(known, arrays), known, reanalyse)
    shapes, plan = _signal_shapes(blueprint, arrays), blueprint.plan
    if not blueprint.fits:
        raise RFGraphError(f"the model does not run on an input of {dims(plan.size)}: {plan.seams[0]}")
    lengths = [shapes[plan.input][dim] for dim in plan.axes]
    for signal in plan.inputs[1:]:
        for dim, rate, size, was, now in zip(signal.dims, signal.rate, signal.size, plan.size, lengths):
            if dim is None or rate is None or size is None:
                continue
            wanted = size + (now - was) * rate
            if abs(shapes[signal.name][dim] - wanted) > 1 - 1e-6:
                raise RFGraphError(
                    f"'{signal.name}' has {shapes[signal.name][dim]} positions in dimension {dim}, "
                    f"but beside {now} of '{plan.input}' it should have {round(wanted)}"
                )
    return blueprint


def _signal_shapes(blueprint: Blueprint, arrays: Mapping[str, AnyArray]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for name, analysed in blueprint.shapes.items():
        if not hasattr(arrays.get(name), "shape"):
            names = listing([f"'{each}'" for each in blueprint.shapes], most=10)
            raise RFGraphError(f"no array is given for input '{name}'; give a dict by name that holds {names}")
        shape = tuple(arrays[name].shape)
        if not all(length > 0 for length in shape):  # Dask has NaN for a length that it does not know
            raise RFGraphError(f"the array for '{name}' has the shape {shape}; every length must be known, and not 0")
        if len(shape) != len(analysed):
            raise RFGraphError(
                f"input '{name}' has {plural(len(analysed), 'dimension')}, as in {dims(analysed)}, "
                f"but the array is {dims(shape)}"
            )
        shapes[name] = shape
    return shapes


def joined(cutter: Cutter, signals: Mapping[str, AnyArray], out: Any = None) -> Any:
    def run(index: Index) -> Results:
        inputs = cutter.blueprint.plan.inputs
        return cutter.run(index, {each.name: signals[each.name][cutter.slices(each, index)] for each in inputs})

    # The last piece goes first: it shows the shape of each whole output, before anything is written.
    results = run(cutter.last)
    targets = _targets(results, out, signals)
    for target, part in zip(targets, results.parts):
        write(target, part.place, part.values)
    whole = results.packed(targets)
    for index in product(*map(range, cutter.grid.counts)):
        if index != cutter.last:
            results = run(index)
            for target, part in zip(targets, results.parts, strict=True):
                if _is_needed(part, index, cutter.last):
                    write(target, part.place, part.values)
    return whole


def _is_needed(part: Part, index: Index, last: Index) -> bool:
    """Along an axis that an output lacks, it is taken from the last piece."""
    return all(along is not None or number == end for along, number, end in zip(part.output.axes, index, last))


def _targets(results: Results, out: Any, signals: Mapping[str, AnyArray]) -> list[AnyArray]:
    """The array that each output is written to."""
    names = [part.output.name for part in results.parts]
    if out is None:
        given: list[AnyArray] = [None] * len(names)
    elif isinstance(out, Mapping):
        given = [out.get(name) for name in names] if out.keys() <= set(names) else []
    else:
        given = list(out) if isinstance(out, list | tuple) else [out]
    if len(given) != len(names):
        raise RFGraphError(f"{argument('out')} should hold an array, or None, for each result: {listing(names)}")
    for target, part in zip(given, results.parts):
        if target is not None:
            _check_target(target, part, signals)
    return [empty_like(part.values, part.end) if each is None else each for each, part in zip(given, results.parts)]


def _check_target(target: AnyArray, part: Part, signals: Mapping[str, AnyArray]) -> None:
    shape = tuple(getattr(target, "shape", ()))
    if shape != part.end:
        raise RFGraphError(f"{argument('out')} is {dims(shape)}, but '{part.output.name}' is {dims(part.end)}")
    for name, array in signals.items():
        if may_share_cells(target, array):
            raise RFGraphError(f"{argument('out')} must not be input '{name}': later pieces still have to read that")
