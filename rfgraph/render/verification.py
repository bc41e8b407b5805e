"""The readable form of a verification."""

from rfgraph.graph.text import plural
from rfgraph.render.prose import Lines, describes, listed
from rfgraph.runtime.verify import Verification

_WEIGHTS = {"own": "its own weights", "filled": "random weights in place of those that cannot be read"}
_OUTCOMES = {True: "Confirmed", None: "Not confirmed"}


@describes(Verification)
def _verification(result: Verification, rate: float | None) -> Lines:
    if result.differences:
        yield f"The analysis and the measurement differ in {plural(len(result.differences), 'place')}:"
        yield from listed(result.differences)
    if result.unconfirmed:
        yield "The measurement could not confirm:"
        yield from listed([f"{name}: {reason}" for name, reason in result.unconfirmed.items()])
    if result.ok:
        yield "The analysis agrees with the measurement."
    yield from result.notes

    if result.tensors:
        how = "By autograd: the regions of two units" if result.by_gradients else "Node by node: every unit's region"
        yield (
            f"{how} in {result.regions:,} of {plural(result.tensors, 'tensor')}, and rf in {result.fields:,} of them."
        )
    for reason, names in result.unmeasured.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"Not measured: {names[0]}{more}: {reason}."

    if result.weights is not None:
        outputs = sum("whole" in stages for stages in result.outputs.values())
        verdicts = sum(verdict.holds is True for verdict in result.verdicts)
        yield (
            f"Run whole, on {_WEIGHTS[result.weights]}: confirmed {outputs} of {plural(len(result.outputs), 'output')} "
            f"and {verdicts} of {plural(len(result.verdicts), 'verdict')}."
        )
    for verdict in result.verdicts:
        if verdict.holds is not False:  # those are among the differences
            yield f"{_OUTCOMES[verdict.holds]}: {verdict.claim}: {verdict.evidence}."
