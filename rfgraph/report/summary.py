"""Several models side by side."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.importers.files import PathLike
from rfgraph.ops.own_rules import load_rules
from rfgraph.report.analysis import analyse
from rfgraph.report.outcome import outcomes
from rfgraph.report.rates import clock_of, input_rate, rate_warnings
from rfgraph.report.rows import Lengths


@dataclass(frozen=True)
class Summary:
    """A model's widest output; for a classifier, its last local layer."""

    model: str
    size: tuple[int, ...] | None = None
    assumed: bool = False
    layer: str | None = None
    rf: Lengths = None
    stride: tuple[float | None, ...] | None = None
    path_max: Lengths = None
    path_min: Lengths = None
    global_via: str | None = None
    status: str | None = None
    warnings: str | None = None
    error: str | None = None  # why the model could not be analysed
    rate: float | None = None  # input positions a second, if a rate was given and time is known
    seconds: float | None = None  # `rf` along the time axis

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def summarize(
    models: Iterable[PathLike] | PathLike,
    *,
    rate: float | None = None,
    output_rate: float | None = None,
    **options: Any,
) -> list[Summary]:
    """One summary for each path. A bad file gets one too, with its `error`. `options` go to `analyze`.

    With the inputs' `rate`, or their outputs', each field is given in seconds too.
    """
    paths = list(models) if isinstance(models, Iterable) and not isinstance(models, str | bytes) else [models]
    if options.get("rules") is not None:
        options["rules"] = load_rules(options["rules"])  # once for all models
    summaries = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise RFGraphError(f"summarize takes paths, not a {type(path).__name__}")
        try:
            summaries.append(_summary(path, rate, output_rate, options))
        except RFGraphError as error:
            summaries.append(Summary(os.fspath(path), error=str(error)))
    return summaries


def _summary(path: PathLike, rate: float | None, output_rate: float | None, options: dict[str, Any]) -> Summary:
    report = analyse(path, **options)
    source, warnings = report.input(), list(report.warnings)
    if rate is not None or output_rate is not None:
        rate = input_rate(report, rate, output_rate)
        warnings += rate_warnings(report, rate, output_rate is not None)
    summary = Summary(os.fspath(path), source.size, source.assumed, warnings="; ".join(warnings) or None, rate=rate)
    ends = [(output, local) for output, local, _ in outcomes(report) if output.input == source.name and local]
    if not ends:
        return replace(summary, status="unknown")
    output, row = max(ends, key=lambda end: prod(size or 1 for size in end[1].rf or ()))
    clock = clock_of(report, source, rate)
    length = row.rf[clock.at] if clock and row.rf else None
    return replace(
        summary,
        layer=row.name,
        rf=row.rf,
        stride=row.stride,
        path_max=row.path_max,
        path_min=row.path_min,
        global_via=output.global_via,
        status=output.status,
        seconds=length / clock.rate if clock and length else None,
    )
