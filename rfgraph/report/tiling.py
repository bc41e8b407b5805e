"""How to run a model in pieces and get the same result as in one go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, prod

from rfgraph.engine.results import whole_if_near
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.layers import facts_of, layers_of, upstream
from rfgraph.graph.shapes import as_shape, for_each_axis
from rfgraph.graph.text import dims
from rfgraph.report.core import Analysis, Input
from rfgraph.report.outcome import outcome_of
from rfgraph.report.plan import Crop, Sides, Signal, State, Tiling
from rfgraph.report.signals import Track, Wiring
from rfgraph.report.verdicts.copies import Copies, Copy
from rfgraph.report.verdicts.overlap import Overlap, overlap
from rfgraph.report.verdicts.proof import Proof, prove
from rfgraph.report.verdicts.seam import Fault, Seam, as_seams
from rfgraph.report.verdicts.timing import Ahead, ahead, has_unlimited_history


def tiling(report: Analysis, source: Input, tile: int | Sequence[int] | None) -> Tiling:
    # A file that runs at one size is judged there. The size asked about is then that of the whole picture.
    judged = report.at_own_size or report
    plan = _labelled(_plan(judged, judged.input(source.name), report.misfits), judged)
    plan = replace(plan, size=list(source.size), inputs=[_grown(each, plan.size, source.size) for each in plan.inputs])
    if tile is None and None not in plan.fixed:
        return _with_tile(plan, [length or 0 for length in plan.fixed]) or plan
    return plan if tile is None else _with_asked_tile(plan, tile)


def _labelled(plan: Tiling, report: Analysis) -> Tiling:
    def labelled(seam: Seam) -> Seam:
        return replace(seam, label=report.label(seam.layer))

    causes = [cause and labelled(cause) for cause in plan.lookahead_causes]
    return replace(plan, seams=list(map(labelled, plan.seams)), lookahead_causes=causes)


def _plan(report: Analysis, source: Input, misfits: list[str]) -> Tiling:
    wiring = report.wiring(source)
    if not source.axes or not wiring.outputs:
        raise RFGraphError(
            f"input '{source.name}' has no spatial axis that reaches an output, so there is nothing to tile"
        )
    given = Copy.of(wiring, facts_of(report.graph))
    copies, axes = Copies(report.graph, given), range(len(source.axes))
    ends = _local_ends(report, wiring)
    multiple = [given.multiple(at, list(upstream(given.layers, ends))) for at in axes]
    halo = [_halo(given, ends, at) for at in axes]
    plan = Tiling(
        input=source.name,
        axes=list(source.axes),
        size=list(source.size),
        fixed=[None if given.free[at] else source.size[at] for at in axes],
        inputs=[_signal(report, track) for track in wiring.tracks],
        states=[State(report.nodes[one].tensor, report.nodes[other].tensor) for one, other in wiring.states.items()],
        multiple=multiple,
        halo=halo,
        keeps_state=bool(facts_of(report.graph).hidden_state),
        time_axis=source.time_axis,
        chunk=source.size[0] if source.is_chunk else None,
    )
    if misfits:
        advice = f"ask at a size that it accepts, with {argument('size')}"
        return _undecided(plan, Seam(misfits[0], "does not fit this input", plan.axes, False, advice))
    proof = prove(copies, multiple, [sum(sides) for sides in halo])
    if proof.base is not given and not proof.faults:  # a longer copy may show a pattern that was not plain before
        halo = [_halo(proof.base, ends, at) for at in axes]
    strays = [
        Fault(report.nodes[key], at, "is an input that may run along the same axis, at a rate that is not known", False)
        for key in wiring.strays
        for at in axes
    ]
    plan = _with_time(replace(plan, multiple=proof.multiple, halo=halo), proof, strays)
    return _with_verdict(plan, copies, proof, strays + _hidden_state(report, wiring, axes))


def _hidden_state(report: Analysis, wiring: Wiring, axes: range) -> list[Fault]:
    """A caller cannot give each piece the same state, as it can where the state is an input."""
    variables = facts_of(report.graph).hidden_state
    read = upstream(layers_of(report.graph), wiring.outputs) if variables else {}
    reason = "is a variable that each call changes, so a piece may depend on those that were run before it"
    return [Fault(read[key], at, reason, False) for key in variables if key in read for at in axes]


def _local_ends(report: Analysis, wiring: Wiring) -> list[str]:
    """The outputs; and for one with no local field, the last layer that has one."""
    ends = list(wiring.outputs)
    for source in report.inputs:
        if any(source.fields is track.fields for track in wiring.tracks) and source.axes:
            rows = report.rows[source.name]
            found = (outcome_of(report, rows[key]).local for key in wiring.outputs if key in rows)
            ends += [row.key for row in found if row is not None]
    return ends


def _halo(copy: Copy, ends: list[str], at: int) -> list[int]:
    before = after = 0
    for strand in copy.strands(at):
        # Where a layer has lost the axis's order, as a detector's flattened heads do, those that feed it count.
        keys = {key for key in ends if key in strand.fields}
        for key, layer in reversed(copy.used.items()):
            if key in keys and strand.course(key).is_local and strand.course(key).placing is None:
                keys.update(link.source for link in layer.links if link.source in strand.fields)
        sides = strand.fields.halo(keys, strand.dim)
        before, after = max(before, ceil(sides.before / strand.rate)), max(after, ceil(sides.after / strand.rate))
    return [before, after]


def _signal(report: Analysis, track: Track) -> Signal:
    source = next(each for each in report.inputs if each.fields is track.fields)
    return Signal(
        source.name,
        dims=[tie and tie.dim for tie in track.ties],
        rate=[tie and whole_if_near(float(tie.rate)) for tie in track.ties],
        size=[tie and source.shape[tie.dim] for tie in track.ties],
    )


def _grown(signal: Signal, old: Sequence[int], new: Sequence[int]) -> Signal:
    sides = zip(signal.size, signal.rate, old, new)
    return replace(signal, size=[size and size + round((now - was) * (rate or 0)) for size, rate, was, now in sides])


def _undecided(plan: Tiling, seam: Seam) -> Tiling:
    unknown = [None] * len(plan.axes)
    return replace(
        plan,
        seams=[seam],
        history=list(unknown),
        lookahead=list(unknown),
        causal=list(unknown),
        steady_lookahead=list(unknown),
        first_units=[0] * len(unknown),
        lookahead_causes=[seam] * len(unknown),
    )


def _with_time(plan: Tiling, proof: Proof, strays: list[Fault]) -> Tiling:
    axes = range(len(plan.axes))
    found = [ahead(proof, at, is_chunked=plan.chunk is not None) for at in axes]
    if strays:
        found = [each if each.causal is False else Ahead(None, None, fault=strays[at]) for at, each in enumerate(found)]
    return replace(
        plan,
        history=[None if has_unlimited_history(proof.base, at) else plan.halo[at][0] for at in axes],
        lookahead=[each.most for each in found],
        causal=[each.causal for each in found],
        steady_lookahead=[each.steady for each in found],
        first_units=[each.first_units for each in found],
        lookahead_causes=[each.fault and as_seams([each.fault], plan.axes)[0] for each in found],
    )


def _with_verdict(plan: Tiling, copies: Copies, proof: Proof, strays: list[Fault]) -> Tiling:
    """Beside an axis of free length a fixed one need not be cut: each piece of a spectrogram has all its bins."""
    seams = as_seams([fault for fault in (*proof.faults, *strays) if fault.at in proof.base.judged], plan.axes)
    if seams:
        return replace(plan, seamless=False if seams[0].proved else None, seams=seams)
    whole = {fault.at for fault in proof.faults}
    needed = overlap(copies, proof, whole)
    if needed is None:
        output = proof.base.layers[proof.base.outputs[0]]
        faults = [Fault(output, at, "needs an overlap that cannot be worked out", False) for at in proof.base.judged]
        return replace(plan, seams=as_seams(faults, plan.axes))
    return replace(
        plan,
        seamless=True,
        multiple=[plan.size[at] if at in whole else step for at, step in enumerate(plan.multiple)],
        overlap=needed.sides,
        shortest=[length or least for length, least in zip(plan.fixed, needed.shortest)],
        outputs=[_crop(needed, key, whole) for key in needed.copy.outputs],
    )


def _crop(needed: Overlap, key: str, whole: set[int]) -> Crop:
    copy, count = needed.copy, len(needed.sides)
    output = copy.layers[key]
    crop = Crop(output.tensor, [None] * count, [None] * count, [None] * count, [0] * count)
    for at, (before, after) in enumerate(needed.sides):
        placing = copy.placing(key, at)
        if placing is None or at in whole:
            continue
        spacing = placing.pitch / placing.inner
        spare = after - copy.lengths[at] + placing.cells * placing.pitch
        crop.dims[at], crop.scale[at] = placing.dim, whole_if_near(1 / spacing)
        crop.crop[at] = [round(before / spacing), max(0, round(spare / spacing))]
        crop.shortfall[at] = max(0, round(after - spare))
    return crop


def _with_asked_tile(plan: Tiling, tile: int | Sequence[int]) -> Tiling:
    given, axes = as_shape(tile), len(plan.axes)
    asked = for_each_axis(
        given, axes, f"the tile {dims(given)} should have one length, or one for each of {axes} spatial axes"
    )
    tiled = _with_tile(plan, asked)
    if tiled is None and plan.overlap is not None:
        least = dims(sum(sides) + step for sides, step in zip(plan.overlap, plan.multiple))
        raise RFGraphError(f"a tile of {dims(asked)} is all overlap; it must be at least {least}")
    return tiled or plan


def _with_tile(plan: Tiling, tile: Sequence[int]) -> Tiling | None:
    """None if there is no overlap to use, or it leaves no core."""
    overlap: Sides = plan.overlap or []
    core = [(length - sum(sides)) // step * step for length, sides, step in zip(tile, overlap, plan.multiple)]
    if min(core, default=0) < 1:
        return None
    used = [length + sum(sides) for length, sides in zip(core, overlap)]
    return replace(plan, tile=used, core=core, wasted=1 - prod(core) / prod(used))
