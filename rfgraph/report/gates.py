"""Why a model does not meet a requirement on its verdicts."""

from collections.abc import Iterator

from rfgraph.graph.text import per_axis
from rfgraph.report.core import Analysis
from rfgraph.report.seams import READS_ALL_EARLIER
from rfgraph.report.tiling import tiling


def verdict_failures(report: Analysis, seamless: bool, max_lookahead: int | None) -> Iterator[str]:
    plan, causal = tiling(report, report.input(), None), max_lookahead is not None
    if seamless:
        yield from (f"not seamless: {seam.layer} {seam.reason}" for seam in plan.seams)
    # Time is the first spatial axis of a video, but may be either axis of a spectrogram.
    if causal and not any(plan.causal if len(plan.axes) == 2 else plan.causal[:1]):
        ahead = [each for each in plan.lookahead[: 2 if len(plan.axes) == 2 else 1] if each is not None]
        culprit = next((seam for seam in plan.seams if seam.reason != READS_ALL_EARLIER), None)
        if ahead or culprit is None:
            yield f"not causal: it looks {per_axis(ahead)} ahead"
        else:
            yield f"not {'known to be ' if plan.causal[0] is None else ''}causal: {culprit.layer} {culprit.reason}"
