"""Why a model does not meet a requirement on its verdicts. Only a proved yes does."""

from collections.abc import Iterator

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import listing
from rfgraph.report.core import Analysis
from rfgraph.report.plan import Tiling
from rfgraph.report.tiling import tiling


def verdict_failures(report: Analysis, seamless: bool, max_lookahead: int | None) -> Iterator[str]:
    """A `max_lookahead` of 0 requires that it is causal."""
    plan = tiling(report, report.input(), None)
    if seamless:
        yield from (f"not {'' if seam.proved else 'known to be '}seamless: {seam}" for seam in plan.seams)
    if max_lookahead is not None:
        yield from _lookahead_failures(plan, max_lookahead)


def _lookahead_failures(plan: Tiling, limit: int) -> Iterator[str]:
    candidates = [at for at, axis in enumerate(plan.axes) if plan.time_axis in (None, axis)]
    failures = [_lookahead_failure(plan, at, limit) for at in candidates]
    if any(failures) and not all(failures):
        meeting = [str(plan.axes[at]) for at, failure in zip(candidates, failures) if failure is None]
        raise RFGraphError(
            f"the answer depends on which axis of '{plan.input}' is time: only {listing(meeting)} of "
            f"{listing(list(map(str, plan.axes)))} would pass; name it with {argument('time_axis')}"
        )
    if failures[0] is not None:
        yield failures[0]


def _lookahead_failure(plan: Tiling, at: int, limit: int) -> str | None:
    ahead, cause = plan.lookahead[at], plan.lookahead_causes[at]
    if ahead is not None and ahead <= limit:  # an upper bound will do
        return None
    wanted = "causal" if limit == 0 else f"within a look-ahead of {limit}"
    if plan.causal[at] is None:
        return f"not known to be {wanted}: {cause}"
    if ahead is None:
        return f"not {wanted}: {cause}"
    if plan.first_units[at]:
        return f"not {wanted}: it looks {ahead} ahead, though only in its first {plan.first_units[at]} units"
    return f"not {wanted}: it looks {ahead} ahead" + (f"; {cause}" if cause else "")
