"""The answer and the findings in words. Every readable format takes them from here."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from rfgraph.errors import argument
from rfgraph.graph.layers import facts_of
from rfgraph.graph.text import brief_listing, duration, number, per_axis, plural, printable
from rfgraph.render import cells
from rfgraph.report.core import Analysis
from rfgraph.report.effective import quick_width
from rfgraph.report.findings import findings
from rfgraph.report.heads import heads_in
from rfgraph.report.later import LaterStage, later_stages
from rfgraph.report.outcome import Outcome, first_unknown, frames_of, outcomes
from rfgraph.report.rates import clock_of
from rfgraph.report.rows import Row

INDENT = "  "


class Statement(NamedTuple):
    """One line of the answer. Its text may name arguments, so it goes through `Options.spell`."""

    subject: str
    text: str
    row: Row | None = None  # whose figures it gives
    details: tuple[Statement, ...] = ()  # a line for each head, or for each output of a later stage

    def lines(self) -> list[str]:
        own = printable(f"{self.subject}: {self.text}".rstrip())
        return [own, *(INDENT + line for detail in self.details for line in detail.lines())]


def answer_lines(report: Analysis, rate: float | None) -> list[str]:
    return [line for statement in statements(report, rate) for line in statement.lines()]


def statements(report: Analysis, rate: float | None) -> list[Statement]:
    """The state, the outputs, and then what follows a data-dependent layer."""
    return [*_states(report), *_outputs(report, rate), *map(_later, later_stages(report))]


def finding_lines(report: Analysis) -> list[str]:
    """All the findings but one that would only repeat the answer."""
    named = {each.output.global_via for each in outcomes(report)}
    fresh = [each for each in findings(report) if each.kind != "global" or not named.issuperset(each.layers)]
    return [printable(each.message) for each in fresh]


def _states(report: Analysis) -> Iterator[Statement]:
    states, variables = report.wiring(report.input()).states, facts_of(report.graph).hidden_state
    nodes = report.nodes
    kept = [nodes[key].tensor for key in states if key in variables]
    fed = {nodes[one].tensor: nodes[other].tensor for one, other in states.items() if one not in variables}
    if kept:
        yield Statement(brief_listing(kept), "state, kept in the model between calls")
    if fed:
        yield Statement(brief_listing(list(fed.values())), f"state, fed back to {brief_listing(list(fed))}")


def _outputs(report: Analysis, rate: float | None) -> Iterator[Statement]:
    """Outputs with the same answer share a line, and so do the inputs from which an output has the same."""
    inputs: dict[tuple[str, tuple[Statement, ...], str], list[Outcome]] = {}
    for each in outcomes(report):
        details = _heads(report, each.output, rate)
        text = _joining(report, each.output, len(details)) if details else answer(report, each, rate)
        inputs.setdefault((text, details, each.output.key), []).append(each)
    alike: dict[tuple[str, tuple[Statement, ...], tuple[str, ...]], list[Outcome]] = {}
    for (text, details, _), group in inputs.items():
        alike.setdefault((text, details, tuple(each.output.input for each in group)), []).append(group[0])
    several = len({each.output.input for each in outcomes(report)}) > 1
    for (text, details, sources), group in alike.items():
        subject = brief_listing([_subject(report, each.output) for each in group])
        subject += f" from {brief_listing(sources)}" if several else ""
        yield Statement(subject, text, None if details else group[0].local, details)


def _subject(report: Analysis, output: Row) -> str:
    """The model's own outputs are known by their tensors, and a layer that the user stopped at by its name."""
    return output.tensor if report.target is None else report.names.short[output.key]


def _heads(report: Analysis, output: Row, rate: float | None) -> tuple[Statement, ...]:
    rows = [head.row for head in heads_in(report, output)]
    return tuple(
        Statement(f"head {count}", f"{figures(report, row, rate)}, at {report.names.short[row.key]}", row)
        for count, row in enumerate(rows, 1)
    )


def _joining(report: Analysis, output: Row, count: int) -> str:
    how = "chosen by the data from" if output.status == "dynamic" else "made of"
    return "; ".join([*_global(report, output, "via"), f"{how} {plural(count, 'head')}"])


def figures(report: Analysis, row: Row, rate: float | None) -> str:
    """What is said of any layer with a local field, be it an output, a head or a classifier's last local layer."""
    clock = clock_of(report, report.input(row.input), rate)
    parts = [f"receptive field {cells.sized_field(row, clock)}"]
    if width := quick_width(report, row):
        parts.append(f"effective {cells.sized_width(row, width, clock)}")
    if row.stride:
        parts.append(cells.with_time(f"stride {cells.stride_text(row.stride)}", row.stride, clock))
    if row.path_max != row.rf:
        parts.append(f"widest path {per_axis(row.path_max)}")
    return ", ".join(parts)


def answer(report: Analysis, outcome: Outcome, rate: float | None) -> str:
    """For one output. What takes it beyond its local field comes first."""
    output, local, end = outcome
    if local is output:
        field = ("local " if output.global_via else "") + figures(report, output, rate)
        return "; ".join([*_global(report, output, "via"), field, *_pace(report, output, rate)])
    if not output.is_known:
        causes = [f"{output.status} from {report.names.short[first_unknown(report, output).key]}"]
        causes += _global(report, local or output, "via")
    elif output.global_via:
        causes = _global(report, output, "from")
    else:
        causes = ["no dependence" + (f" from {report.names.short[end.key]} on" if end else "")]
    if local is None:
        return "; ".join(causes)
    return "; ".join([*causes, f"last local {figures(report, local, rate)}, at {report.names.short[local.key]}"])


def _global(report: Analysis, row: Row, word: str) -> list[str]:
    return [f"global {word} {report.label(row.global_via)}"] if row.global_via else []


def _pace(report: Analysis, output: Row, rate: float | None) -> list[str]:
    source = report.input(output.input)
    clock = clock_of(report, source, rate)
    if source.is_chunk:
        return [f"one answer a call, for a chunk of {cells.with_time(per_axis(source.size), source.size, clock)}"]
    frames = frames_of(report, output)
    if frames is None:
        return []
    sign, offset = "-" if frames.centre < 0 else "+", abs(frames.centre)
    text = f"frame i is centred at {frames.hop} i" + (f" {sign} {number(offset)}" if offset else "")
    return [text + (f" (frame 0 at {duration(frames.centre, clock.rate)})" if clock and offset else "")]


def _later(stage: LaterStage) -> Statement:
    details = tuple(_with_overlap(stage.report, each) for each in _outputs(stage.report, None))
    return Statement(
        f"Behind that, the last convolutional part ({argument('source', stage.source)})", "", None, details
    )


def _with_overlap(report: Analysis, statement: Statement) -> Statement:
    """Pieces need the halo at the least. Whether that is enough is for `tiling` to prove."""
    row = statement.row
    is_output = any(each.output is row for each in outcomes(report))
    if row is None or not is_output or row.global_via or row.status != "exact":
        return statement
    source = report.input(row.input)
    if any(source.fields.course(row.key, axis).placing is None for axis in source.axes):
        return statement
    halos = [ceil(max(source.fields.halo([row.key], axis))) for axis in source.axes]
    return statement._replace(text=f"{statement.text}, overlap {per_axis(halos)} or more")
