"""The readable form of a tiling plan."""

import operator

from rfgraph.graph.text import axis_names, dims, duration, per_axis
from rfgraph.render.cells import stride_text
from rfgraph.render.prose import Lines, describes, indented
from rfgraph.report.tiling import Tiling


@describes(Tiling)
def _tiling(plan: Tiling, rate: float | None) -> Lines:
    rate = rate if len(plan.axes) == 1 else None

    def amount(value: int | None) -> str:
        return "unlimited" if value is None else f"{value} ({duration(value, rate)})" if rate else str(value)

    if plan.seamless:
        yield f"Seamless: pieces of {plan.input} cut as below give the same result as the whole."
    else:
        yield "Not seamless: no overlap makes pieces give the same result as the whole."
        yield from (f"- {seam.layer} {seam.reason}." for seam in plan.seams)
        yield "The figures below cover its local paths only."
    sides: dict[str, list[str]] = {
        "cut at multiples of": [amount(step) for step in plan.multiple],
        "halo (before, after)": [", ".join(map(amount, pair)) for pair in plan.halo],
        "overlap to use": [", ".join(map(amount, pair)) for pair in plan.overlap],
    }
    for output in plan.outputs:
        sides[f"crop from {output.output}"] = [", ".join(map(str, pair or "-")) for pair in output.crop]
        if set(output.scale) != {1}:
            sides[f"scale of {output.output}"] = [stride_text([factor]) for factor in output.scale]
    yield ""
    yield from indented(
        {"": list(sides)}
        | {f"{name}s": [row[at] for row in sides.values()] for at, name in enumerate(axis_names(len(plan.axes)))}
    )
    yield ""
    if plan.outputs:
        yield "Extend each core by the overlap, run it and crop the result; at the input's own borders, do neither."
    if plan.outputs and any(map(operator.ge, plan.outputs[0].shortfall, plan.multiple)):
        yield (
            f"The model is unpadded: its output is {per_axis(plan.outputs[0].shortfall)} input positions short. "
            "Unit 0 counts as lying at position 0, so that context shows as halo after the core."
        )
    if plan.tile and plan.core and plan.wasted is not None:
        yield f"A tile of {dims(plan.tile)} has a core of {dims(plan.core)}: {plan.wasted:.0%} of the work is wasted."
    for at, axis in enumerate(plan.axes):
        if plan.causal[at] is None and len(plan.axes) == 1:
            yield "Whether it is causal cannot be known."
        elif _may_be_time(plan, at):
            subject = "In time" if len(plan.axes) == 1 else f"If axis {axis} is time"
            verdict = "causal" if plan.causal[at] else "not causal"
            history, lookahead = amount(plan.history[at]), amount(plan.lookahead[at])
            yield f"{subject}: history {history}, look-ahead {lookahead}; it is {verdict}."


def _may_be_time(plan: Tiling, at: int) -> bool:
    """The only axis, the first of a video, or one that the model treats unlike an image's."""
    if plan.causal[at] is None or len(plan.axes) == 1:
        return plan.causal[at] is not None
    one_sided = (plan.history[at] is None) != (plan.lookahead[at] is None) or (plan.causal[at] and plan.history[at])
    alone = any(sum(map(bool, output.scale)) == 1 and output.scale[at] for output in plan.outputs)
    return bool(one_sided or alone or (len(plan.axes) == 3 and at == 0))
