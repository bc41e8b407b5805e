"""The readable form of a check."""

from rfgraph.graph.text import plural
from rfgraph.render.prose import Lines, describes, listed
from rfgraph.report.check import Check


@describes(Check)
def _check(check: Check, rate: float | None) -> Lines:
    if check.ok:
        yield "OK"
    for items, noun in ((check.changes, "change"), (check.failures, "unmet requirement")):
        if items:
            yield f"{plural(len(items), noun)}:"
            yield from listed(items)
    if check.rate is not None and check.max_lookahead is not None:
        yield f"The limit on look-ahead is {plural(check.max_lookahead, 'position')}, for {check.rate}."
