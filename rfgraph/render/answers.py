"""The readable form of each question's answer."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import log10
from typing import Any

from rfgraph.questions.explain import AxisPaths, Explanation, PathStep
from rfgraph.questions.regions import Affected, Region, Span
from rfgraph.questions.tiling import Tiling
from rfgraph.render.cells import stride_text
from rfgraph.render.grid import grid, wrapped
from rfgraph.text import axis_names, dims, duration, number, per_axis, plural, printable

Lines = Iterator[str]

_MOST_LISTED = 40


def describe(answer: object, rate: float | None = None, width: int | None = None) -> str:
    lines = _DESCRIBERS[type(answer).__name__](answer, rate)
    return "\n".join(printable(line) if line.startswith("  ") else wrapped(printable(line), width) for line in lines)


def _indented(columns: dict[str, list[str]], left: Sequence[str] = ("",)) -> list[str]:
    return ["  " + line for line in grid({title: cells for title, cells in columns.items() if any(cells)}, left)]


def _span_text(span: Span | None) -> str:
    return "-" if span is None else str(span[0]) if span[0] == span[1] else f"{span[0]} to {span[1]}"


def _spans_text(spans: Sequence[Span]) -> str:
    return ",".join(str(first) if first == last else f"{first}..{last}" for first, last in spans)


def _time_span(span: Span, rate: float) -> str:
    return f"{duration(span[0], rate)} to {duration(span[1] + 1, rate)}"


def _caveats(answer: Region | Affected | Explanation) -> Lines:
    if answer.global_via:
        yield f"Paths through {answer.global_via}, which reads a whole axis, are left out."
    if answer.status == "bound":
        yield "This is an upper bound."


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
        yield from _indented(
            {
                "": [f"{name}s" for name in axis_names(len(box))],
                "box": [_span_text(span) for span in box],
                "size": [str(span[1] - span[0] + 1) if span else "-" for span in box],
                "centre": [number(centre) for centre in region.centre or ()],
                "time": [_time_span(span, rate) if rate and span and len(box) == 1 else "" for span in box],
                "with padding": [_span_text(whole) if whole != span else "" for whole, span in zip(wide, box)],
            }
        )
    yield from _caveats(region)


def _affected(affected: Affected, rate: float | None) -> Lines:
    time = f" ({_time_span(affected.box[0], rate)})" if rate and len(affected.box) == 1 else ""
    subject = f"{affected.input}[{_spans_text(affected.box)}]{time}"
    if affected.units is None:
        yield f"{subject} is in the region of no unit of {affected.layer}."
    else:
        count = plural(affected.count, "position")
        yield f"{subject} affects {affected.layer}[{_spans_text(affected.units)}]: {count}."
    yield from _caveats(affected)


def _tiling(plan: Tiling, rate: float | None) -> Lines:
    rate = rate if len(plan.axes) == 1 else None

    def amount(value: int | None) -> str:
        return "unlimited" if value is None else f"{value} ({duration(value, rate)})" if rate else str(value)

    if plan.seamless:
        yield f"Seamless: pieces of {plan.input} cut as below give the same result as the whole."
    else:
        yield "Not seamless: no overlap makes pieces give the same result as the whole."
        yield from (f"- {seam.layer} {seam.reason}." for seam in plan.seams)
        yield "The figures below cover its local paths only."
    sides: dict[str, list[str]] = {
        "cut at multiples of": [amount(step) for step in plan.multiple],
        "halo (before, after)": [", ".join(map(amount, pair)) for pair in plan.halo],
        "overlap to use": [", ".join(map(amount, pair)) for pair in plan.overlap],
    }
    for output in plan.outputs:
        sides[f"crop from {output.output}"] = [", ".join(map(str, pair or "-")) for pair in output.crop]
        if set(output.scale) != {1}:
            sides[f"scale of {output.output}"] = [stride_text([factor]) for factor in output.scale]
    yield ""
    yield from _indented(
        {"": list(sides)}
        | {f"{name}s": [row[at] for row in sides.values()] for at, name in enumerate(axis_names(len(plan.axes)))}
    )
    yield ""
    if plan.outputs:
        yield "Extend each core by the overlap, run it and crop the result; at the input's own borders, do neither."
    if plan.outputs and any(map(operator.ge, plan.outputs[0].shortfall, plan.multiple)):
        yield (
            f"The model is unpadded: its output is {per_axis(plan.outputs[0].shortfall)} input positions short. "
            "Unit 0 counts as lying at position 0, so that context shows as halo after the core."
        )
    if plan.tile and plan.core and plan.wasted is not None:
        yield f"A tile of {dims(plan.tile)} has a core of {dims(plan.core)}: {plan.wasted:.0%} of the work is wasted."
    for at, axis in enumerate(plan.axes):
        if plan.causal[at] is None and len(plan.axes) == 1:
            yield "Whether it is causal cannot be known."
        elif _may_be_time(plan, at):
            subject = "In time" if len(plan.axes) == 1 else f"If axis {axis} is time"
            verdict = "causal" if plan.causal[at] else "not causal"
            history, lookahead = amount(plan.history[at]), amount(plan.lookahead[at])
            yield f"{subject}: history {history}, look-ahead {lookahead}; it is {verdict}."


def _may_be_time(plan: Tiling, at: int) -> bool:
    """The only axis, the first of a video, or one that the model treats unlike an image's."""
    if plan.causal[at] is None or len(plan.axes) == 1:
        return plan.causal[at] is not None
    one_sided = (plan.history[at] is None) != (plan.lookahead[at] is None) or (plan.causal[at] and plan.history[at])
    alone = any(sum(map(bool, output.scale)) == 1 and output.scale[at] for output in plan.outputs)
    return bool(one_sided or alone or (len(plan.axes) == 3 and at == 0))


def _explanation(explanation: Explanation, rate: float | None) -> Lines:
    count = explanation.paths
    ways = plural(count, "path") if count < 10**15 else f"about 10^{log10(count):.0f} paths"
    field = dims(paths.rf for paths in explanation.axes)
    yield f"{explanation.layer}: rf {field}, over {ways} from {explanation.input}."
    alike = all(
        (each.rf, each.widest, each.narrowest)
        == (explanation.axes[0].rf, explanation.axes[0].widest, explanation.axes[0].narrowest)
        for each in explanation.axes
    )
    for paths in explanation.axes[:1] if alike else explanation.axes:
        yield from _axis_paths(
            paths, "" if alike else f" along axis {paths.axis}", rate if len(explanation.axes) == 1 else None
        )
    yield ""
    yield "A window adds (kernel - 1) x spacing, the product of the strides before it."
    spacings = [step.spacing for step in explanation.axes[0].widest if step.spacing]
    if any(later < earlier for earlier, later in pairwise(spacings)):
        yield "After upsampling the field grows by whole cells of the coarser map: by more, or by nothing."
    yield from _caveats(explanation)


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


def _steps(steps: list[PathStep], rate: float | None) -> list[str]:
    columns = {
        "layer": [printable(step.label) for step in steps],
        "kernel": [number(step.kernel) for step in steps],
        "stride": [number(step.stride) for step in steps],
        "spacing": [stride_text([step.spacing]) for step in steps],
        "adds": [f"{step.adds:+}" for step in steps],
        "field": [str(step.field) for step in steps],
        "time": [duration(step.field, rate) if rate else "" for step in steps],
    }
    return _indented(columns, ("layer",)) if steps else []


def _listed(items: Sequence[object]) -> Lines:
    yield from (f"- {item}" for item in items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        yield f"... and {len(items) - _MOST_LISTED} more; --format json lists them all."


def _check(check: Any, rate: float | None) -> Lines:
    if check.ok:
        yield "OK"
    for items, noun in ((check.changes, "change"), (check.failures, "unmet requirement")):
        if items:
            yield f"{plural(len(items), noun)}:"
            yield from _listed(items)


def _verification(result: Any, rate: float | None) -> Lines:
    if result.differences:
        yield f"The analysis and the measurement differ in {plural(len(result.differences), 'place')}:"
        yield from _listed(result.differences)
    else:
        yield "The analysis agrees with the measurement."
    yield f"Measured: every unit's region in {plural(result.regions, 'tensor')}, and rf in {result.fields:,} of them."
    for reason, names in result.unmeasured.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"Not measured: {names[0]}{more}: {reason}."


_DESCRIBERS: dict[str, Callable[[Any, float | None], Lines]] = {
    "Region": _region, "Affected": _affected, "Tiling": _tiling, "Explanation": _explanation,
    "Check": _check, "Verification": _verification,
}  # fmt: skip
