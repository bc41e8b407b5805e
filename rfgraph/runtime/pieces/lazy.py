"""The same pieces as tasks of a Dask array. Imported only when such an array is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np

from rfgraph.report.plan import Signal
from rfgraph.runtime.pieces.arrays import AnyArray, as_numpy
from rfgraph.runtime.pieces.cutter import Cutter, Part, Results

_dask: Any = dask  # few of its functions have annotations


def joined_lazily(cutter: Cutter, signals: Mapping[str, AnyArray]) -> Any:
    inputs, counts = cutter.blueprint.plan.inputs, cutter.grid.counts
    axes = [f"axis {at}" for at in range(len(counts))]
    operands: list[Any] = []
    for axis, count in zip(axes, counts):
        operands += [_dask.array.arange(count, chunks=1), [axis]]
    for signal in inputs:
        blocks = _as_blocks(cutter, signal, _dask.array.asarray(signals[signal.name]))
        by_dim = dict(zip(signal.dims, axes))
        operands += [blocks, [by_dim.get(dim, f"{signal.name} {dim}") for dim in range(blocks.ndim)]]
    # The cutter is a task of its own, so that a model's weights travel to each worker once.
    shared = _dask.delayed(cutter, name=f"cutter-{uuid4().hex}", traverse=False)
    meta = np.empty((0,) * len(axes), object)
    pieces = _dask.array.blockwise(
        _run_piece, axes, shared, None, *operands, token="piece", concatenate=True, align_arrays=False, meta=meta
    )
    example = _on_zeros(cutter, signals)
    return example.packed([_output(cutter, pieces, number, part) for number, part in enumerate(example.parts)])


def _as_blocks(cutter: Cutter, signal: Signal, array: AnyArray) -> AnyArray:
    """The pieces side by side, overlap and all, each as one block."""
    array = array.rechunk({dim: -1 for dim in range(array.ndim) if dim not in signal.dims})
    for at, dim in enumerate(signal.dims):
        if dim is not None:
            reads = (cutter.read(signal, at, number) for number in range(cutter.grid.counts[at]))
            cuts = [array[(slice(None),) * dim + (read,)].rechunk({dim: -1}) for read in reads]
            array = _dask.array.concatenate(cuts, axis=dim)
    return array


def _on_zeros(cutter: Cutter, signals: Mapping[str, AnyArray]) -> Results:
    """Only the function knows how many results it gives, and of which type. This reads none of the data."""
    cuts = {}
    for signal in cutter.blueprint.plan.inputs:
        array = signals[signal.name]
        zeros = np.broadcast_to(np.zeros((), array.dtype), array.shape)
        cuts[signal.name] = zeros[cutter.slices(signal, cutter.last)]
    return cutter.run(cutter.last, cuts)


def _run_piece(cutter: Cutter, *blocks: AnyArray) -> AnyArray:
    """The blocks are the piece's number on each axis, then each signal. The result is a block of one cell."""
    plan = cutter.blueprint.plan
    index = tuple(int(block[0]) for block in blocks[: len(plan.axes)])
    results = cutter.run(index, {signal.name: block for signal, block in zip(plan.inputs, blocks[len(index) :])})
    cell = np.empty((1,) * len(index), object)
    cell[(0,) * len(index)] = [np.array(as_numpy(part.values)) for part in results.parts]
    return cell


def _output(cutter: Cutter, pieces: AnyArray, number: int, example: Part) -> AnyArray:
    """One of the function's results. Along an axis that it lacks, it is taken from the last piece."""
    places = example.output.axes
    pieces = pieces[tuple(slice(-1, None) if along is None else slice(None) for along in places)]
    axes = [f"axis {at}" for at in range(len(places))]
    dims = [f"dimension {dim}" for dim in range(len(example.end))]
    chunks = {}
    for at, along in enumerate(places):
        if along is not None:
            dims[along.dim] = axes[at]
            cells = (cutter.place(along, at, span) for span in cutter.grid.spans[at])
            chunks[axes[at]] = tuple(each.stop - each.start for each in cells)
    return _dask.array.blockwise(
        _result,
        dims,
        pieces,
        axes,
        number,
        None,
        new_axes={dim: length for dim, length in zip(dims, example.end) if dim not in chunks},
        adjust_chunks=chunks,
        concatenate=True,
        token="joined",
        meta=np.empty((0,) * len(dims), as_numpy(example.values).dtype),
    )


def _result(cell: AnyArray, number: int) -> AnyArray:
    return cell.flat[0][number]
