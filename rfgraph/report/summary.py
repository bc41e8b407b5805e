"""Several models side by side."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from math import prod
from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.report.analysis import analyse
from rfgraph.report.outcome import outcomes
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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def summarize(models: Iterable[str | os.PathLike[str]], **options: Any) -> list[Summary]:
    """One summary a model. A bad file gets one too, with its `error`. `options` go to `analyze`."""
    return [_summary(os.fspath(model), options) for model in models]


def _summary(path: str, options: dict[str, Any]) -> Summary:
    try:
        report = analyse(path, **options)
    except RFGraphError as error:
        return Summary(path, error=str(error))
    source, warnings = report.input(), "; ".join(report.warnings) or None
    ends = [(output, local) for output, local, _ in outcomes(report) if output.input == source.name and local]
    if not ends:
        return Summary(path, source.size, source.assumed, status="unknown", warnings=warnings)
    output, row = max(ends, key=lambda end: prod(size or 1 for size in end[1].rf or ()))
    figures = row.rf, row.stride, row.path_max, row.path_min
    return Summary(path, source.size, source.assumed, row.name, *figures, output.global_via, output.status, warnings)
