"""The words and figures that every readable format shows."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import isclose
from typing import TYPE_CHECKING

from rfgraph.graph.layers import facts_of
from rfgraph.graph.steps import Spreading
from rfgraph.graph.text import dims, duration, joined, number, per_axis, printable
from rfgraph.report.folding import Part
from rfgraph.report.maps import map_size
from rfgraph.report.outcome import shapes_the_field
from rfgraph.report.rates import Clock, clock_of, rate_meaning
from rfgraph.report.rows import Lengths, Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

TEXT_COLUMNS = ("layer", "op", "note")  # the others hold figures


def shown_rows(report: Analysis, source: Input, everything: bool) -> list[Row]:
    outputs = set(report.output_keys)
    rows = [row for row in report.layers if row.input == source.name]
    if everything:
        return rows
    variables = set(facts_of(report.graph).hidden_state.values())
    return [row for row in rows if row.key not in variables and (row.key in outputs or shapes_the_field(report, row))]


def shown_inputs(report: Analysis, everything: bool) -> list[Input]:
    return (report.inputs if everything else report.spatial_inputs) or report.inputs[:1]


def heading(report: Analysis, source: Input) -> str:
    axes = (
        f"spatial {'axis' if len(source.axes) == 1 else 'axes'} {', '.join(map(str, source.axes))}"
        if source.axes
        else "no spatial axes"
    )
    return printable(f"{source.name} {dims(source.shape)}{' (size assumed)' if source.assumed else ''}, {axes}")


def stride_text(stride: Sequence[float | None] | None) -> str:
    def one(value: float | None) -> str:
        if value is None or value == int(value):
            return number(value)
        simple = Fraction(value).limit_denominator(max(16, round(1 / abs(value))))
        return str(simple) if isclose(simple, value) and abs(value) < 2 else number(value)

    return "-" if not stride else one(stride[0]) if len(set(stride)) == 1 else joined(map(one, stride))


def state_of(row: Row) -> str:
    """One of local, global, dynamic, unknown or none."""
    if row.rf:
        return "local"
    if not row.is_known:
        return row.status
    return "global" if row.global_via else "none"


def _every_length(rf: Lengths) -> str:
    return joined("all" if size is None else str(size) for size in rf or ())


def time_text(lengths: Sequence[float | None] | None, clock: Clock | None) -> str:
    """The length along the time axis, as a time; empty if there is none."""
    if clock is None or not lengths or (length := lengths[clock.at]) is None:
        return ""
    return duration(length, clock.rate)


def with_time(text: str, lengths: Sequence[float | None] | None, clock: Clock | None) -> str:
    time = time_text(lengths, clock)
    return f"{text} ({time})" if time else text


def rate_lines(report: Analysis, source: Input, rate: float | None) -> list[str]:
    """What the rate was taken to mean, if there is one."""
    meaning = rate_meaning(report, source, rate)
    return [] if meaning is None else [printable(f"Times are for {meaning}.")]


def shape_text(row: Row) -> str:
    return "?" if row.shape is None else dims(row.shape)


def field_text(row: Row) -> str:
    if row.rf is None:
        state = state_of(row)
        return "-" if state == "none" else state
    text = _every_length(row.rf) if None in row.rf else per_axis(row.rf)
    return f"<={text}" if row.status == "bound" else text


def kernel_text(report: Analysis, row: Row) -> str:
    layer = report.nodes[row.key]
    if layer.geometry is None:
        return ""
    kernel, stride, _, dilation = layer.geometry
    step = " up" if any(isinstance(window, Spreading) for window in layer.windows) else "/"
    return (
        dims(kernel)
        + (f"{step}{per_axis(stride)}" if max(stride) > 1 else "")
        + (f" d{per_axis(dilation)}" if max(dilation) > 1 else "")
    )


def size_text(report: Analysis, row: Row) -> str:
    """The lengths along the spatial axes; with none left, all but the batch's."""
    if row.shape is None:
        return "?"
    return dims(map_size(report, row) or row.shape[1:] or row.shape)


def columns(report: Analysis, rows: list[Row], everything: bool, rate: float | None) -> dict[str, list[str]]:
    """By title, for rows of one input. Columns with nothing in them are left out."""
    clock = clock_of(report, report.input(rows[0].input), rate) if rows else None
    found = {
        "layer": [report.names.short[row.key] for row in rows],
        "op": [printable(row.op) for row in rows],
        "kernel": [kernel_text(report, row) for row in rows],
        "output": [shape_text(row) if everything else size_text(report, row) for row in rows],
        "stride": [stride_text(row.stride) for row in rows],
        "rf": [field_text(row) for row in rows],
        "time": [time_text(row.rf, clock) for row in rows],
        "widest path": [per_axis(row.path_max) if row.path_max != row.rf else "" for row in rows],
        "note": ["+global" if row.rf and row.global_via else "" for row in rows],
    }
    return {title: cells for title, cells in found.items() if any(cells) or title == "layer"}


def folded_columns(report: Analysis, parts: list[Part], everything: bool, rate: float | None) -> dict[str, list[str]]:
    """A folded part has its own name, and in place of an operator and a kernel, how many rows it stands for."""
    found = columns(report, [part.row for part in parts], everything, rate)
    for at, part in enumerate(parts):
        if part.children:
            found["layer"][at], found["op"][at] = printable(part.label(report)), f"({len(part.rows)} layers)"
            if "kernel" in found:
                found["kernel"][at] = ""
    return {title: cells for title, cells in found.items() if any(cells) or title == "layer"}


def sized_field(row: Row, clock: Clock | None) -> str:
    return with_time(f"{'at most ' if row.status == 'bound' else ''}{_every_length(row.rf)}", row.rf, clock)


def sized_width(row: Row, width: Lengths, clock: Clock | None) -> str:
    """An effective width. Weights over a field that is only a bound are an estimate."""
    return with_time(f"{'about ' if row.status == 'bound' else ''}{_every_length(width)}", width, clock)


def short_name(report: Analysis, name: str) -> str:
    return report.label(name)
