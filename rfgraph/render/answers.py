"""The readable form of regions and explanations."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import log10

from rfgraph.graph.text import axis_names, dims, duration, number, plural, printable
from rfgraph.render.cells import stride_text
from rfgraph.render.prose import Lines, Table, describes, indented
from rfgraph.report.explain import AxisPaths, Explanation, PathStep
from rfgraph.report.regions import Affected, Region, Span


def _span_text(span: Span | None) -> str:
    return "-" if span is None else str(span[0]) if span[0] == span[1] else f"{span[0]} to {span[1]}"


def _spans_text(spans: Sequence[Span]) -> str:
    return ",".join(str(first) if first == last else f"{first}..{last}" for first, last in spans)


def _time_span(span: Span, rate: float) -> str:
    return f"{duration(span[0], rate)} to {duration(span[1] + 1, rate)}"


def _caveats(answer: Region | Affected | Explanation, global_label: str | None = None) -> Lines:
    if answer.global_via:
        yield f"Paths through {global_label or answer.global_via}, which reads a whole axis, are left out."
    if answer.status == "bound":
        yield "This is an upper bound."


@describes(Region)
def _region(region: Region, rate: float | None) -> Lines:
    index = (
        ":" if 0 < span[1] - span[0] == length - 1 else _spans_text([span])
        for span, length in zip(region.unit, region.shape)
    )
    subject = f"{region.layer}[{','.join(index)}]"
    if region.box is None:
        yield f"{subject} has no local dependence on {region.input}" + (
            "." if region.global_via else ": it lies in padding."
        )
    else:
        yield f"{subject} sees this part of {region.input}:"
        box, wide = region.box, region.unclipped or region.box
        yield from indented(
            {
                "": [f"{name}s" for name in axis_names(len(box))],
                "box": [_span_text(span) for span in box],
                "size": [str(span[1] - span[0] + 1) if span else "-" for span in box],
                "centre": [number(centre) for centre in region.centre or ()],
                "time": [
                    _time_span(span, rate) if rate and span and at == region.time_place else ""
                    for at, span in enumerate(box)
                ],
                "with padding": [_span_text(whole) if whole != span else "" for whole, span in zip(wide, box)],
            }
        )
    yield from _caveats(region)


@describes(Affected)
def _affected(affected: Affected, rate: float | None) -> Lines:
    at = affected.time_place
    time = f" ({_time_span(affected.box[at], rate)})" if rate and at is not None else ""
    subject = f"{affected.input}[{_spans_text(affected.box)}]{time}"
    if affected.units is None:
        yield f"{subject} is read by no unit of {affected.layer}."
    else:
        count = plural(affected.count, "position")
        yield f"{subject} affects {affected.layer}[{_spans_text(affected.units)}]: {count}."
    yield from _caveats(affected)


@describes(Explanation)
def _explanation(explanation: Explanation, rate: float | None) -> Lines:
    count = explanation.paths
    ways = plural(count, "path") if count < 10**15 else f"about 10^{log10(count):.0f} paths"
    field = dims(paths.rf for paths in explanation.axes)
    yield f"{explanation.label}: rf {field}, over {ways} from {explanation.input}."
    is_timed = bool(rate) and len(explanation.axes) > 1  # the time axis then gets a table of its own
    alike = not is_timed and all(
        (each.rf, each.widest, each.narrowest)
        == (explanation.axes[0].rf, explanation.axes[0].widest, explanation.axes[0].narrowest)
        for each in explanation.axes
    )
    for paths in explanation.axes[:1] if alike else explanation.axes:
        yield from _axis_paths(
            paths, "" if alike else f" along axis {paths.axis}", rate if paths.axis == explanation.time_axis else None
        )
    yield ""
    yield "A window adds (kernel - 1) x spacing, the product of the strides before it."
    spacings = [step.spacing for step in explanation.axes[0].widest if step.spacing]
    if any(later < earlier for earlier, later in pairwise(spacings)):
        yield "After upsampling the field grows by whole cells of the coarser map: by more, or by nothing."
    yield from _caveats(explanation, explanation.global_label)


def _axis_paths(paths: AxisPaths, along: str, rate: float | None) -> Lines:
    widest, narrowest = (steps[-1].field if steps else 1 for steps in (paths.widest, paths.narrowest))
    yield ""
    yield f"Widest path{along}: {widest}"
    yield from _steps(paths.widest, rate)
    if paths.rf > widest:
        yield f"The field is {paths.rf - widest} wider than this path, because branches lie side by side."
    yield ""
    yield f"Narrowest path{along}: {narrowest}{', the same' if paths.narrowest == paths.widest else ''}"
    if paths.narrowest != paths.widest:
        yield from _steps(paths.narrowest, rate)


def _steps(steps: list[PathStep], rate: float | None) -> list[Table]:
    columns = {
        "layer": [printable(step.label) for step in steps],
        "kernel": [number(step.kernel) for step in steps],
        "stride": [number(step.stride) for step in steps],
        "spacing": [stride_text([step.spacing]) for step in steps],
        "adds": [f"{step.adds:+}" for step in steps],
        "field": [str(step.field) for step in steps],
        "time": [duration(step.field, rate) if rate else "" for step in steps],
    }
    return indented(columns, ("layer",)) if steps else []
