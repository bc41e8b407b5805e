"""The readable form of a verification."""

from rfgraph.graph.text import plural
from rfgraph.render.prose import Lines, describes, listed
from rfgraph.runtime.verify import Verification


@describes(Verification)
def _verification(result: Verification, rate: float | None) -> Lines:
    if result.differences:
        yield f"The analysis and the measurement differ in {plural(len(result.differences), 'place')}:"
        yield from listed(result.differences)
    else:
        yield "The analysis agrees with the measurement."
    yield f"Measured: every unit's region in {plural(result.regions, 'tensor')}, and rf in {result.fields:,} of them."
    for reason, names in result.unmeasured.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"Not measured: {names[0]}{more}: {reason}."
