"""All that it takes to cut a model's inputs and join its outputs, whether or not the result is seamless."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import NamedTuple

from rfgraph.engine.results import whole_if_near
from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of
from rfgraph.graph.steps import Shape
from rfgraph.report.core import Analysis
from rfgraph.report.plan import Tiling
from rfgraph.report.tiling import tiling
from rfgraph.report.verdicts.copies import Copies, Copy
from rfgraph.report.verdicts.overlap import least_length

Reanalyse = Callable[[Mapping[str, Shape]], Analysis]  # the same model and options, with these inputs at other shapes


class Along(NamedTuple):
    """Where one of the first input's axes lies in an output."""

    dim: int
    scale: float  # units for each input position
    units: int  # at the plan's size


class Join(NamedTuple):
    """One output of the model."""

    name: str
    is_signal: bool
    axes: list[Along | None]  # None for an axis that does not run along it in order


@dataclass(frozen=True)
class Blueprint:
    """Plain data, at a size that the model runs at: that of a fixed-size file is its own."""

    plan: Tiling
    shapes: dict[str, Shape]  # of the signal inputs
    outputs: list[Join]
    fits: bool  # every layer does, at this size
    shortest: list[int]
    density: float  # elements of the largest tensor for each position of the first input

    @property
    def signal_outputs(self) -> list[Join]:
        return [output for output in self.outputs if output.is_signal]

    def shortfall(self, at: int) -> int:
        """What a piece must hold after its core just to give the core's units, for want of padding."""
        if self.plan.seamless:
            return max(crop.shortfall[at] for crop in self.plan.outputs)
        found = (output.axes[at] for output in self.signal_outputs)
        return max([0, *(ceil(self.plan.size[at] - each.units / each.scale - 1e-6) for each in found if each)])

    def shapes_at(self, lengths: Sequence[int]) -> dict[str, Shape]:
        """Of the signal inputs, when the first has these lengths."""
        shapes = {}
        for signal in self.plan.inputs:
            shape = list(self.shapes[signal.name])
            for dim, rate, was, now in zip(signal.dims, signal.rate, self.plan.size, lengths):
                if dim is not None and rate is not None:
                    shape[dim] += round((now - was) * rate)
            shapes[signal.name] = tuple(shape)
        return shapes


def blueprint(report: Analysis, input: str, plan: Tiling | None = None) -> Blueprint:
    """`plan` is the report's own, if that is at hand."""
    if report.at_own_size is not None:
        report, plan = report.at_own_size, None
    source = report.input(input)
    plan = plan or tiling(report, source, None)
    given = Copy.of(report.wiring(source), facts_of(report.graph))
    copies, axes = Copies(report.graph, given), range(len(plan.axes))
    outputs = []
    for key in report.output_keys:
        is_signal = key in given.outputs
        places = [_along(report, plan, copies, key, at) if is_signal else None for at in axes]
        outputs.append(Join(report.nodes[key].tensor, is_signal, _without_shared_dims(places)))
    return Blueprint(
        plan=plan,
        shapes={signal.name: report.input(signal.name).shape for signal in plan.inputs},
        outputs=outputs,
        fits=not report.misfits,
        shortest=plan.shortest or [plan.fixed[at] or least_length(given, at) for at in axes],
        density=max(prod(layer.shape or ()) for layer in report.nodes.values()) / prod(plan.size),
    )


def blueprint_for(shapes: Mapping[str, Shape], known: Blueprint, reanalyse: Reanalyse | None) -> Blueprint:
    """For signal inputs of these shapes. A plan holds for one size, since padding may go by its remainder.

    If the model does not run at that size, this is the blueprint for the next one at which it does.
    """
    plan = known.plan
    wanted = {name: list(shape) for name, shape in known.shapes.items()}
    for signal in plan.inputs:
        for dim, fixed in zip(signal.dims, plan.fixed):
            if dim is not None and fixed is None:
                wanted[signal.name][dim] = shapes[signal.name][dim]
    asked = {name: tuple(shape) for name, shape in wanted.items()}
    if asked == known.shapes:
        return known
    if reanalyse is None:
        raise RFGraphError(
            "a plan that was pickled holds no model, so it runs only at the size that it was made for; "
            "analyse the model at the size of this array"
        )
    report = reanalyse(asked)
    if report.misfits and known.fits:
        lengths = [asked[plan.input][dim] for dim in plan.axes]
        padded = [now + (was - now) % step for now, was, step in zip(lengths, plan.size, plan.multiple)]
        report = reanalyse(known.shapes_at(padded))
    return blueprint(report, plan.input)


def _along(report: Analysis, plan: Tiling, copies: Copies, key: str, at: int) -> Along | None:
    shape = report.nodes[key].shape
    if shape is None:
        return None
    for crop in plan.outputs:
        if crop.output == report.nodes[key].tensor:
            dim, scale = crop.dims[at], crop.scale[at]
            return None if dim is None or scale is None else Along(dim, scale, shape[dim])
    given = copies.given
    if given.free[at]:
        return _by_growth(copies, key, at, plan.multiple[at], shape)
    placing = given.placing(key, at)
    if placing is None:  # as behind a recurrent layer; only an output as large as the input can then be placed
        dim, rank = plan.axes[at], len(report.input(plan.input).shape)
        is_alike = len(shape) == rank and [shape[axis] for axis in plan.axes] == plan.size
        is_global = not any(strand.course(key).is_local for strand in given.strands(at, key))
        return Along(dim, 1, shape[dim]) if is_alike and is_global else None
    if placing.pitch <= 0 or placing.cells == 1 or (given.layers[key].shape or ())[placing.dim] != placing.cells:
        return None
    return Along(placing.dim, whole_if_near(1 / placing.pitch), shape[placing.dim])


def _by_growth(copies: Copies, key: str, at: int, multiple: int, shape: Shape) -> Along | None:
    """The one dimension that grows with the input. This needs no local path, which attention may not leave."""
    given = copies.given
    placing = given.placing(key, at)
    if any(strand.course(key).dims for strand in given.strands(at, key)) and (placing is None or placing.pitch <= 0):
        return None  # out of order, or mirrored
    longer = copies.at([length + multiple * (axis == at) for axis, length in enumerate(given.lengths)])
    before = given.layers[key].shape or ()
    after = longer.layers[key].shape if longer is not None and key in longer.layers else None
    if after is None or len(after) != len(before):
        return None
    grown = [dim for dim in range(len(after)) if after[dim] > before[dim]]
    if len(grown) != 1:
        return None
    (dim,) = grown
    return Along(dim, whole_if_near((after[dim] - before[dim]) / multiple), shape[dim])


def _without_shared_dims(places: list[Along | None]) -> list[Along | None]:
    """Rows and columns that are flattened into one dimension cannot be joined by slices."""
    dims = [place.dim for place in places if place is not None]
    return [place if place is not None and dims.count(place.dim) == 1 else None for place in places]
