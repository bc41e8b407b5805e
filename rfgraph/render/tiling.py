"""The readable form of a tiling plan. Only a proved yes comes with a recipe."""

from rfgraph.errors import argument
from rfgraph.graph.text import axis_names, dims, duration, per_axis, plural
from rfgraph.render.cells import stride_text
from rfgraph.render.prose import Lines, Table, describes, indented
from rfgraph.report.plan import Sides, Tiling

_CANNOT_TELL = "Cannot tell whether pieces give the same result as the whole."


@describes(Tiling)
def _tiling(plan: Tiling, rate: float | None) -> Lines:
    yield from seam_lines(plan)
    if plan.overlap is not None:
        yield ""
        yield from _figures(plan, plan.overlap, rate)
        yield ""
        yield from _recipe(plan)
    yield from state_lines(plan, rate)
    yield from time_lines(plan, rate)


def in_brief(plan: Tiling, rate: float | None) -> str:
    """The verdicts, without their reasons or the recipe."""
    sentences = [{True: "Seamless.", False: "Not seamless.", None: _CANNOT_TELL}[plan.seamless]]
    if plan.seamless and plan.overlap is not None:
        sentences.append(f"Pieces need an overlap of up to {per_axis([max(sides) for sides in plan.overlap])}.")
    if plan.chunk is not None:
        sentences.append(_chunk_line(plan.chunk, rate))
    if plan.time_axis is not None:
        sentences += map(str, time_lines(plan, rate))
    return " ".join(sentences)


def _chunk_line(chunk: int, rate: float | None) -> str:
    return f"It gives one answer a call: feed it chunks of {_amount(chunk, rate)}."


def seam_lines(plan: Tiling) -> Lines:
    if plan.seamless:
        names = " and ".join(signal.name for signal in plan.inputs)
        yield f"Seamless: pieces of {names} cut as below give the same result as the whole."
    elif plan.seamless is None:
        yield _CANNOT_TELL
    else:
        yield "Not seamless: no overlap makes pieces give the same result as the whole."
    yield from (f"- {seam}." for seam in plan.seams if seam.proved or plan.seamless is None)


def state_lines(plan: Tiling, rate: float | None) -> Lines:
    if plan.keeps_state:
        yield "It carries state in variables of its own. History goes on through that, and is not judged here."
    elif plan.states:
        pairs = ", ".join(f"{state.output} to {state.input}" for state in plan.states)
        yield f"It carries state: feed {pairs} at the next call. History goes on through that, and is not judged here."
    if plan.chunk is not None:
        yield _chunk_line(plan.chunk, rate)
    if None in plan.fixed:
        for axis, length in zip(plan.axes, plan.fixed):
            if length is not None:
                yield f"It takes exactly {length} positions along axis {axis}."


def time_lines(plan: Tiling, rate: float | None) -> Lines:
    if plan.time_axis is None:
        if True in plan.causal and any(plan.history[at] != 0 for at, causal in enumerate(plan.causal) if causal):
            yield f"If one of its axes is time, name it with {argument('time_axis')}."
        return
    at = plan.axes.index(plan.time_axis)
    subject = "In time" if len(plan.axes) == 1 else f"In time (axis {plan.time_axis})"
    ahead, cause = plan.lookahead[at], plan.lookahead_causes[at]
    if plan.causal[at] is None:
        bound = "" if ahead is None else f" Its look-ahead is at most {_amount(ahead, rate)}."
        yield f"Cannot tell whether it is causal: {cause}.{bound}"
        return
    verdict = "causal" if plan.causal[at] else "not causal"
    if plan.chunk is not None:
        yield f"{subject}: it is {verdict}, chunk by chunk."
        return
    yield f"{subject}: history {_amount(plan.history[at], rate)}, look-ahead {_amount(ahead, rate)}; it is {verdict}."
    if plan.first_units[at]:
        yield (
            f"Only its first {plural(plan.first_units[at], 'unit')} look so far ahead, at the border; "
            f"after them the look-ahead is {_amount(plan.steady_lookahead[at], rate)}."
        )


def _amount(value: int | None, rate: float | None) -> str:
    if value is None:
        return "unlimited"
    return f"{value} ({duration(value, rate)})" if rate else str(value)


def _figures(plan: Tiling, overlap: Sides, rate: float | None) -> list[Table]:
    rates = [rate if axis == plan.time_axis else None for axis in plan.axes]

    def pairs(sides: Sides) -> list[str]:
        return [", ".join(_amount(side, each) for side in pair) for pair, each in zip(sides, rates)]

    rows = {
        "cut at multiples of": list(map(_amount, plan.multiple, rates)),
        "halo (before, after)": pairs(plan.halo),
        "overlap to use": pairs(overlap),
    }
    for signal in plan.inputs[1:]:
        rows[f"rate of {signal.name}"] = [stride_text([factor]) for factor in signal.rate]
    for output in plan.outputs:
        rows[f"crop from {output.output}"] = [", ".join(map(str, pair or "-")) for pair in output.crop]
        if set(output.scale) - {1, None}:
            rows[f"scale of {output.output}"] = [stride_text([factor]) for factor in output.scale]
    names = axis_names(len(plan.axes))
    return indented(
        {"": list(rows)} | {f"{name}s": [row[at] for row in rows.values()] for at, name in enumerate(names)}
    )


def _recipe(plan: Tiling) -> Lines:
    if None in plan.fixed:
        yield "Extend each core by the overlap, run it and crop the result; at the input's own borders, do neither."
        if plan.shortest and plan.overlap and any(map(_may_fall_short, plan.shortest, plan.overlap, plan.multiple)):
            yield f"No piece may be shorter than {dims(plan.shortest)}: extend the first and last ones inwards."
    else:
        yield from _fixed_size_recipe(plan)
    shortfall = plan.outputs[0].shortfall
    if any(lack >= step for lack, step in zip(shortfall, plan.multiple)):
        yield (
            f"Its windows lose more than its padding adds, so its output is {per_axis(shortfall)} input positions "
            "short. Unit 0 counts as lying at position 0, so that context shows as halo after the core."
        )
    if plan.tile and plan.core and plan.wasted is not None:
        yield f"A tile of {dims(plan.tile)} has a core of {dims(plan.core)}: {plan.wasted:.0%} of the work is wasted."


def _may_fall_short(shortest: int, overlap: list[int], multiple: int) -> bool:
    """The first piece has no overlap before it, and the last may have a core of one position."""
    return shortest > min(multiple + overlap[1], sum(overlap) + 1)


def _fixed_size_recipe(plan: Tiling) -> Lines:
    own = dims(plan.fixed)
    if plan.tile is None:
        yield f"The file runs only at {own}, which is all overlap: export it at a larger or a free size."
        return
    yield "Extend each core by the overlap, run it and crop the result; at a border, move the tile inwards."
    if plan.tile != plan.fixed:
        yield f"The file runs only at {own}: for this tile, export it again."
        return
    padded = [plan.padded_size(at) for at in range(len(plan.axes))]
    yield f"The file runs only at {own}, so that is its tile." + (
        f" Pad the input to {dims(padded)}." if padded != plan.size else ""
    )
