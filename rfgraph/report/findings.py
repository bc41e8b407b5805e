"""Things about a model's field that its author may not intend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rfgraph.graph.layers import upstream
from rfgraph.graph.text import axis_names, brief_listing, dims, listing, number, per_axis
from rfgraph.report.core import Analysis, Input, once
from rfgraph.report.heads import heads
from rfgraph.report.outcome import field_maker, outcomes
from rfgraph.report.roles import is_attention
from rfgraph.report.rows import Lengths, Row
from rfgraph.report.weight_findings import Sought, checkerboard, gridding

_RUNS_KEPT = 100
_TINY_INPUT = 16  # a range that starts at or below this is set by the shortcuts, and says nothing of the design


@dataclass(frozen=True)
class Finding:
    """Something about the model that deserves a look."""

    kind: str  # such as exceeds_input or gridding; docs/explain.md lists them
    input: str
    message: str
    layers: list[str]
    values: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        return self.message


@once
def findings(report: Analysis) -> list[Finding]:
    found = []
    states = report.wiring(report.input()).states
    sources = [source for source in report.spatial_inputs if source.key not in states]
    for source in sources:
        prefix = f"{source.name}: " if len(sources) > 1 else ""
        for seek in (_size_findings, gridding, checkerboard, _off_centre, _unread, _global):
            for kind, message, rows, values in seek(report, source):
                found.append(Finding(kind, source.name, prefix + message, [row.name for row in rows], values))
    return found


def _names(report: Analysis, rows: list[Row]) -> str:
    return brief_listing([report.names.short[row.key] for row in rows])


def _covers(field: Lengths, size: tuple[int, ...]) -> bool:
    return field is not None and all(own is not None and own >= length for own, length in zip(field, size))


def _size_findings(report: Analysis, source: Input) -> Sought:
    if report.wiring(report.input()).states:  # its input is one call's worth, and not the signal
        return
    rows, size = report.rows[source.name], source.size
    local = [row for row in rows.values() if row.rf is not None and row.status == "exact"]
    past = next((row for row in local if any((own or 0) > length for own, length in zip(row.rf or (), size))), None)
    incoming = {
        row.key: rows[layer.links[0].source].path_min
        for row in local
        if (layer := report.nodes[row.key]).kind == "Conv" and layer.geometry and max(layer.geometry.kernel) > 1
        if layer.links[0].source in rows
    }
    idle = [rows[key] for key, narrowest in incoming.items() if _covers(narrowest, size)]
    if past is not None and not source.is_guessed:
        message = f"The field first exceeds the {dims(size)} input at {_names(report, [past])} ({per_axis(past.rf)})."
        yield "exceeds_input", message, [past], {}
    if idle and not source.is_guessed:
        verb = "adds" if len(idle) == 1 else "add"
        message = f"{_names(report, idle)} {verb} no context: even the narrowest path in already covers the input."
        yield "no_added_context", message, idle, {}

    narrowest = [field for field in incoming.values() if field is not None]
    if not narrowest or not _has_one_scale(report, source):
        return
    least = [1 + max(field[at] or 0 for field in narrowest) for at in range(len(size))]
    most = [max((row.rf or ())[at] or 0 for row in local) for at in range(len(size))]
    is_range = min(least) > _TINY_INPUT and all(low <= high for low, high in zip(least, most))
    classifies = any(each.output.input == source.name and each.output.rf is None for each in outcomes(report))
    is_too_large = classifies and any(length > high for length, high in zip(size, most))
    is_too_small = (past or idle) and (classifies or not source.is_guessed)
    if is_range and (is_too_small or is_too_large):
        message = (
            f"Inputs from {dims(least)} to {dims(most)} use the whole network: "
            "every convolution adds context, and some unit sees it all."
        )
        yield "input_range", message, [], {"least": least, "most": most}


def _has_one_scale(report: Analysis, source: Input) -> bool:
    """Whether the convolutions tell what size suits the model: all layers are known, and no others bring context."""
    is_known = not report.misfits and all(row.is_known for row in report.rows[source.name].values())
    sees_all = any(each.output.rf and each.output.global_via for each in outcomes(report))
    return is_known and not sees_all and not heads(report) and not _has_attention(report, source)


def _has_attention(report: Analysis, source: Input) -> bool:
    return any(is_attention(report.nodes[key]) for key in report.rows[source.name])


def _off_centre(report: Analysis, source: Input) -> Sought:
    rows = report.rows[source.name]
    offsets = source.fields.centre_offsets(key for key in rows if report.nodes[key].kind == "Merge" and rows[key].rf)
    merges = [rows[key] for key, offset in offsets.items() if offset >= 0.5]
    merges = [row for row in merges if not _is_offset_on_purpose(report, source, row)]
    if merges and not _looks_only_back(report, source):
        most = round(max(offsets[row.key] for row in merges), 2)
        amount = f"{number(most)} input position{'' if most == 1 else 's'}"
        yield (
            "off_centre",
            f"Branches merge off-centre at {_names(report, merges)}, by up to {amount}.",
            merges,
            {"offset": most},
        )


def _is_offset_on_purpose(report: Analysis, source: Input, merge: Row) -> bool:
    rows, layer = report.rows[source.name], report.nodes[merge.key]
    branches = [rows[link.source] for link in layer.links if link.source in rows and rows[link.source].rf]
    if layer.concat is not None and all(row.longest_rf == 1 for row in branches):  # neighbours, stacked as channels
        return True
    if is_attention(layer) or any(_follows_attention(report, row) for row in branches):
        return True
    if source.time_axis is None:
        return False
    at = source.axes.index(source.time_axis)  # in a streaming model, branches end together
    return len({((row.start or ())[at] or 0) + ((row.rf or ())[at] or 0) for row in branches if row.start}) == 1


def _follows_attention(report: Analysis, row: Row) -> bool:
    """Whether attention made this field. A window of it is not centred on each of its queries."""
    return is_attention(report.nodes[field_maker(report, row).key])


def _looks_only_back(report: Analysis, source: Input) -> bool:
    """A causal model centres nothing. This is no verdict: it ignores the borders and the global paths."""
    ends = [each.local.key for each in outcomes(report) if each.local and each.local.input == source.name]
    for axis in source.axes if source.time_axis is None else [source.time_axis]:
        halo = source.fields.halo([key for key in ends if source.fields.course(key, axis).placing], axis)
        if halo.after <= 0 < halo.before:
            return True
    return False


def _unread(report: Analysis, source: Input) -> Sought:
    if report.is_stretched or source.is_guessed:
        return
    unread = source.fields.unread(report.nodes, report.output_keys, _RUNS_KEPT)
    parts, values = [], {}
    for axis, name in zip(source.axes, axis_names(len(source.axes))):
        if axis in unread:
            count, runs = unread[axis].total, [list(span) for span in unread[axis].spans]
            spans = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:3]]
            where = listing(spans) if len(runs) <= 3 else f"{', '.join(spans)}, ... ({count:,} in all)"
            parts.append(f"{name}{'s' if count > 1 else ''} {where}")
            values[str(axis)] = {"count": count, "runs": runs}
    if parts:
        yield "unread_input", f"At this size nothing reads input {' or '.join(parts)}.", [], values


def _global(report: Analysis, source: Input) -> Sought:
    rows = report.rows[source.name]
    keys = source.fields.global_layers() & upstream(report.nodes, report.output_keys).keys()
    causes = list({row.name: row for key, row in reversed(rows.items()) if key in keys}.values())[::-1]
    if causes:
        verb = "reads" if len(causes) == 1 else "read"
        message = f"{_names(report, causes)} {verb} a whole axis, which makes what follows global."
        yield "global", message, causes, {}
