"""Findings about how evenly the positions of a field are read."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, prod
from typing import Any

from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Transposed
from rfgraph.graph.text import brief_listing, dims
from rfgraph.report.core import Analysis, Input
from rfgraph.report.effective import Coverage, least_coverage, quick_weights
from rfgraph.report.heads import answered_fields
from rfgraph.report.rows import Row

Found = tuple[str, str, list[Row], dict[str, Any]]  # a finding's kind, message, layers and values
Sought = Iterator[Found]

_NEARLY_ALL = 0.95  # with more read than this, the holes are a few at the field's rim


def gridding(report: Analysis, source: Input) -> Sought:
    """Only holes that last to an output count, since a later layer may well fill them."""
    rows = report.rows[source.name]
    if not any(_is_dilated(report.nodes[key]) for key in rows):
        return
    ends = [each.local for _, each in answered_fields(report) if each.local and each.local.input == source.name]
    holed = {row: coverage for row in ends if _is_gridded(row, coverage := _coverage(report, row))}
    for row in sorted(holed, key=lambda row: _share(holed[row])):
        if at_fault := _at_fault(report, row):
            yield _gridding(report, row, holed[row], at_fault)
            return


def _gridding(report: Analysis, row: Row, coverage: list[Coverage], at_fault: list[Row]) -> Found:
    read, span, share = [each.read for each in coverage], [each.span for each in coverage], _share(coverage)
    # Not every pair of a row and a column that are read need be read itself.
    amount = ("at most " if len(read) > 1 else "") + f"{max(share, 0.01):.0%}"
    names = brief_listing([report.names.short[each.key] for each in at_fault])
    message = (
        f"Gridding: a unit of {report.names.short[row.key]} reads {dims(read)} of {dims(span)} positions "
        f"({amount}), through the dilation in {names}."
    )
    return "gridding", message, at_fault, {"at": row.name, "read": read, "span": span, "share": share}


def _is_dilated(layer: Layer) -> bool:
    return layer.geometry is not None and any(each.dilation > 1 and each.kernel > 1 for each in layer.windows)


def _coverage(report: Analysis, row: Row) -> list[Coverage]:
    """For each axis that has a local field; none if the weights are not at hand."""
    return [least_coverage(units) for units in quick_weights(report, row) or () if units is not None]


def _is_gridded(row: Row, coverage: list[Coverage]) -> bool:
    return row.status == "exact" and any(each.read < _NEARLY_ALL * each.span for each in coverage)


def _share(coverage: list[Coverage]) -> float:
    return prod(each.read / each.span for each in coverage)


def _at_fault(report: Analysis, end: Row) -> list[Row]:
    """The dilated layers that add holes, as far back as there are any."""
    rows, layers = report.rows[end.input], upstream(report.nodes, [end.key])
    found, holed = [], {end.key}
    for layer in reversed(layers.values()):
        if layer.key not in holed:
            continue
        sources = {link.source: _holes(report, rows[link.source]) for link in layer.links if link.source in rows}
        holed.update(key for key, holes in sources.items() if holes)
        if _is_dilated(layer) and _holes(report, rows[layer.key]) > max(sources.values(), default=0):
            found.append(rows[layer.key])
    return found[::-1]


def _holes(report: Analysis, row: Row) -> int:
    return sum(int((each.spans - each.read).max()) for each in quick_weights(report, row) or () if each is not None)


def checkerboard(report: Analysis, source: Input) -> Sought:
    """A transposed convolution whose outputs get different numbers of taps, as with a kernel of 3 and a stride of 2."""
    uneven: dict[Row, Transposed] = {}
    for key, row in report.rows[source.name].items():
        step = _uneven_window(report.nodes[key])
        if step is not None:
            uneven[row] = step
    if uneven:
        used = upstream(report.nodes, report.output_keys)
        uneven = {row: step for row, step in uneven.items() if row.key in used}
    if not uneven:
        return
    step = next(iter(uneven.values()))
    fewest, most = _tap_counts(step)
    names = brief_listing([report.names.short[row.key] for row in uneven])
    window = f"kernel {step.kernel}, stride {step.stride}" + (f", dilation {step.dilation}" * (step.dilation > 1))
    message = (
        f"Uneven overlap in {names} tends to make a checkerboard: with {window}, "
        f"neighbouring outputs get {fewest} and {most} taps along an axis."
    )
    values = {"kernel": step.kernel, "stride": step.stride, "dilation": step.dilation, "taps": [fewest, most]}
    yield "checkerboard", message, list(uneven), values


def _uneven_window(layer: Layer) -> Transposed | None:
    if layer.kind == "Conv":
        for step in layer.steps:
            if isinstance(step, Transposed) and step.length > 1 and len(set(_tap_counts(step))) > 1:
                return step
    return None


def _tap_counts(step: Transposed) -> tuple[int, int]:
    """The fewest and the most taps that land on an output clear of the borders."""
    skips_outputs = gcd(step.stride, step.dilation) > 1
    return 0 if skips_outputs else step.kernel // step.stride, step.count
