"""The result of a check, and the requirements on fields."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rfgraph.graph.shapes import ShapeLike, as_shape, for_each_axis
from rfgraph.graph.text import dims, per_axis
from rfgraph.report.answer import Answer
from rfgraph.report.baseline import Change
from rfgraph.report.core import Analysis
from rfgraph.report.outcome import outcomes

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, repr=False)
class Check(Answer):
    """True if nothing changed and every requirement holds."""

    ok: bool
    changes: list[Change]
    failures: list[str]
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self)  # so that a failed `assert` shows what differs


def field_failures(report: Analysis, least: ShapeLike | None, most: ShapeLike | None) -> Iterator[str]:
    """The field that counts is the one in the table's last lines: for a classifier, the last local one."""
    for limit, breaks, side in ((least, operator.lt, "below"), (most, operator.gt, "above")):
        for output, local, _ in outcomes(report) if limit is not None else ():
            name, wanted = report.names.short[output.key], as_shape(0 if limit is None else limit)
            if local is None or local.rf is None or not output.is_known:
                yield f"{name}: its field is {output.status if output.status != 'exact' else 'global'}"
                continue
            axes = len(local.rf)
            wanted = for_each_axis(
                wanted, axes, f"the limit {dims(wanted)} should be one number, or one for each of {axes} axes"
            )
            if any(own is not None and breaks(own, each) for own, each in zip(local.rf, wanted)):
                yield f"{name}: rf {per_axis(local.rf)} is {side} {per_axis(wanted)}"
            elif side == "above" and local is output and output.global_via:
                yield f"{name}: rf is {per_axis(local.rf)}, but it also sees further through {output.global_via}"
            elif side == "below" and local.status == "bound":
                yield f"{name}: rf {per_axis(local.rf)} is only an upper bound"
