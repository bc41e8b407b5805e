"""The result of a check, and the requirements on fields."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rfgraph.errors import LimitError, argument
from rfgraph.graph.shapes import ShapeLike, as_shape, for_each_axis
from rfgraph.graph.text import dims, listing, per_axis, plural
from rfgraph.report.answer import Answer
from rfgraph.report.comparing.changes import Change
from rfgraph.report.core import Analysis
from rfgraph.report.effective import effective_of, least_coverage, unit_weights
from rfgraph.report.heads import answered_fields, heads_in
from rfgraph.report.later import later_stages
from rfgraph.report.outcome import Outcome, has_positions, outcomes
from rfgraph.report.rows import Row

_NO_FIELD = "no output depends on the input's positions, so there is no field to test"


@dataclass(frozen=True, repr=False)
class Check(Answer):
    """True if nothing changed and every requirement holds."""

    ok: bool
    changes: list[Change]
    failures: list[str]
    warnings: list[str]
    max_lookahead: int | None = None  # the limit that was applied, in input positions
    rate: str | None = None  # what a rate was taken to mean

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self)  # so that a failed `assert` shows what differs


def lost_layers(report: Analysis) -> Iterator[str]:
    """What was left out of a report may be anything, so such a report passes nothing."""
    if report.misfits:
        yield (
            f"{listing(report.misfits)} and all later layers were left out, as they do not fit this input; "
            f"check at a size that suits the model, or stop before them with {argument('target')}"
        )


def uncompared_layers(report: Analysis) -> Iterator[str]:
    """Layers with no figures have the same none before and after any change."""
    first = next((row for row in report.layers if row.status == "unknown"), None)
    if first is not None:
        yield (
            f"{report.names.short[first.key]} and later layers are unknown, so a change in them would not show; "
            f"give it a rule with {argument('assume')}, or stop before it with {argument('target')}"
        )


def dynamic_warnings(report: Analysis) -> Iterator[str]:
    """No rule can give such layers figures, so they do not fail. A lone last one, as in a detector, hides nothing."""
    keys = list(dict.fromkeys(row.key for row in report.layers if row.status == "dynamic"))
    if set(keys) - set(report.output_keys):
        source = next((stage.source for stage in later_stages(report)), None)
        yield (
            f"{plural(len(keys), 'layer')} from {report.names.short[keys[0]]} on depend on the data, and were not "
            f"compared; check them with {argument('source', source)}"
        )


def field_failures(report: Analysis, least: ShapeLike | None, most: ShapeLike | None) -> Iterator[str]:
    """The fields that count are those of the answer: a detector's heads, or a classifier's last local one."""
    if least is None and most is None:
        return
    found = outcomes(report)
    failures: list[str] = []
    if not found:
        yield _NO_FIELD
    for outcome in found:
        output = outcome.output
        name, joined = report.names.short[output.key], heads_in(report, output)
        for head in joined:
            own = next((row for row in head.rows if row.global_via), head.row)
            problems = _problems(report, Outcome(own, own, None), least, most)
            failures += [f"head at {report.names.short[head.row.key]}: {problem}" for problem in problems]
        if not joined:
            failures += [f"{name}: {problem}" for problem in _problems(report, outcome, least, most)]
        elif most is not None and output.rf and output.global_via and not any(head.global_via for head in joined):
            failures.append(f"{name}: it sees further than its heads, through {report.label(output.global_via)}")
    yield from dict.fromkeys(failures)  # a detector's outputs share their heads


def weight_failures(report: Analysis, least: ShapeLike | None, no_holes: bool) -> Iterator[str]:
    """For the same fields as `field_failures`. `least` is an effective width."""
    if least is None and not no_holes:
        return
    if not outcomes(report):
        yield _NO_FIELD
    for name, outcome in answered_fields(report):
        yield from (f"{name}: {problem}" for problem in _weight_problems(report, outcome, least, no_holes))


def _weight_problems(report: Analysis, outcome: Outcome, least: ShapeLike | None, no_holes: bool) -> Iterator[str]:
    output, local, _ = outcome
    if local is None or local.rf is None or not output.is_known:
        yield _without_field(output)
        return
    limits = () if least is None else _limits(local, least)
    if local.status == "bound":
        yield f"rf {per_axis(local.rf)} is only an upper bound, so its weights are not known"
        return
    try:
        width, units = effective_of(report, local).width, unit_weights(report, local)
    except LimitError as error:
        yield f"its weights are not known: {error}"
        return
    if any(own is not None and own < limit for own, limit in zip(width, limits)):
        yield f"effective field {per_axis(width)} is below {per_axis(limits)}"
    coverage = [least_coverage(each) for each in units if each is not None]
    if no_holes and any(each.holes for each in coverage):
        read, span = zip(*coverage)
        yield f"its field has holes: a unit reads {dims(read)} of {dims(span)} positions"


def _without_field(output: Row) -> str:
    return f"its field is {'global' if output.is_known else output.status}"


def _problems(report: Analysis, outcome: Outcome, least: ShapeLike | None, most: ShapeLike | None) -> Iterator[str]:
    output, local, _ = outcome
    if local is None or local.rf is None or not output.is_known:
        yield _without_field(output)
        return
    if least is not None:
        yield from _too_small(local, least)
    if most is not None:
        yield from _too_large(report, outcome, local, most)


def _limits(local: Row, limit: ShapeLike) -> tuple[int, ...]:
    wanted, axes = as_shape(limit), len(local.rf or ())
    return for_each_axis(wanted, axes, f"the limit {dims(wanted)} should be one number, or one for each of {axes} axes")


def _too_small(local: Row, least: ShapeLike) -> Iterator[str]:
    limits = _limits(local, least)
    if any(own is not None and own < limit for own, limit in zip(local.rf or (), limits)):
        yield f"rf {per_axis(local.rf)} is below {per_axis(limits)}"
    elif local.status == "bound":
        yield f"rf {per_axis(local.rf)} is only an upper bound"


def _too_large(report: Analysis, outcome: Outcome, local: Row, most: ShapeLike) -> Iterator[str]:
    limits, output = _limits(local, most), outcome.output
    if any(own is not None and own > limit for own, limit in zip(local.rf or (), limits)):
        yield f"rf {per_axis(local.rf)} is above {per_axis(limits)}"
    elif local is output and output.global_via:
        yield f"rf is {per_axis(local.rf)}, but it also sees further through {report.label(output.global_via)}"
    elif output.global_via and has_positions(report, output):
        yield f"each of its positions sees a whole axis, through {report.label(output.global_via)}"
