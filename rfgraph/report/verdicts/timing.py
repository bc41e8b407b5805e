"""History and look-ahead along one axis, and whether it is causal."""

from __future__ import annotations

from typing import NamedTuple

from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Broadcast, Status
from rfgraph.report.verdicts.copies import Copy, Strand
from rfgraph.report.verdicts.growth import departs_at
from rfgraph.report.verdicts.proof import Proof
from rfgraph.report.verdicts.seam import STOP_BEFORE, Fault
from rfgraph.report.verdicts.structure import is_certain, surely_wraps, wrapping


class Ahead(NamedTuple):
    """How far one output reads past its own place in one signal."""

    causal: bool | None
    most: int | None  # None if there is no limit, or it is not known; an upper bound if `causal` is None
    steady: int | None = None
    first_units: int = 0
    fault: Fault | None = None  # why it is not known to be causal


def ahead(proof: Proof, at: int, is_chunked: bool) -> Ahead:
    """Over all outputs and signals. A model that `is_chunked` gives one answer a call, which stands for its input."""
    base = proof.base
    found = [_ahead_of(proof, key, strand, at, is_chunked) for key in base.outputs for strand in base.strands(at, key)]
    unlimited = [each for each in found if each.most is None]
    proved = [each for each in found if each.causal is False]
    if unlimited:
        return next((each for each in unlimited if each.causal is False), unlimited[0])
    worst = max(found, key=lambda each: (each.most, each.causal is not True))
    steady = max(each.steady or 0 for each in found)
    return worst._replace(
        causal=False if proved else worst.causal,
        steady=steady,
        first_units=worst.first_units if steady < (worst.most or 0) else 0,
    )


def has_unlimited_history(copy: Copy, at: int) -> bool:
    for key in copy.outputs:
        for strand in copy.strands(at, key):
            course = strand.course(key)
            if course.before is not None or course.status >= Status.DYNAMIC:
                return True
            if course.is_local and (course.placing is None or course.placing.pitch < 0):
                return True
            if (wraps := wrapping(copy, key, strand)) is not None and wraps[1]:
                return True
    return False


def _ahead_of(proof: Proof, key: str, strand: Strand, at: int, is_chunked: bool) -> Ahead:
    base, course = proof.base, strand.course(key)
    output, is_exact = base.layers[key], course.status is Status.EXACT
    if course.after is not None and is_certain(course, course.after, strand):
        if _repeats_an_early_cell(course.after, strand):
            return Ahead(None, None, fault=Fault(course.after, at, "repeats a fixed position along the axis", False))
        return Ahead(False, None, fault=Fault(course.after, at, "reads all later positions", True))
    if course.status >= Status.DYNAMIC:
        return Ahead(None, None, fault=_first_doubt(proof, key, strand, at))
    if course.after is not None:
        return Ahead(None, None, fault=Fault(course.after, at, "may read all later positions", False))
    if (wraps := wrapping(base, key, strand)) is not None and wraps[2]:
        is_sure = surely_wraps(base, key, strand)
        return Ahead(False if is_sure else None, None, fault=Fault(wraps[0], at, "wraps around the borders", is_sure))
    if is_chunked and not course.dims:
        return Ahead(True, 0, 0)
    found = strand.fields.lookahead(key, strand.dim, 1 / strand.rate)
    if found is None:
        return Ahead(None, None, fault=Fault(output, at, "has no units in order along the axis", False, STOP_BEFORE))
    if found.to_the_end:
        return Ahead(False if is_exact else None, None, fault=Fault(output, at, "reads the input's end", is_exact))
    unsteady = _size_dependence(proof, key, strand, at)
    keeps_its_places = unsteady is None or course.depends_on_size or unsteady in _unproved(proof.constants.from_length)
    if unsteady is not None and not (found.most and keeps_its_places):
        return Ahead(None, None, fault=unsteady)
    if not found.most:
        return Ahead(True, 0, 0)
    if not is_exact:
        return Ahead(None, found.most, found.steady, found.first_units, _first_doubt(proof, key, strand, at))
    fault = Fault(_first_to_look_ahead(base, key, strand), at, "is the first layer to look ahead", True)
    return Ahead(False, found.most, found.steady, found.first_units, fault)


def _repeats_an_early_cell(layer: Layer, strand: Strand) -> bool:
    """As in x - x[:1]. That counts as global, yet it reads nothing of the input's end."""
    for source, steps, _ in layer.links:
        if source not in strand.fields or not any(isinstance(step, Broadcast) for step in steps):
            continue
        course = strand.course(source)
        is_one_cell = course.is_local and (not course.dims or (course.placing and course.placing.cells == 1))
        if is_one_cell and 2 * strand.fields.halo([source], strand.dim).after < strand.fields.length(strand.dim):
            return True
    return False


def _feeding(copy: Copy, key: str, strand: Strand) -> list[Layer]:
    return [layer for layer in upstream(copy.used, [key]).values() if layer.key in strand.fields]


def _first_doubt(proof: Proof, key: str, strand: Strand, at: int) -> Fault:
    status = strand.course(key).status
    layer = next(each for each in _feeding(proof.base, key, strand) if strand.course(each.key).status == status)
    known = next((fault for fault in proof.faults if fault.layer is layer and not fault.proved), None)
    return known or Fault(layer, at, "reads cells that are only known to a bound", False)


def _unproved(faults: list[Fault]) -> list[Fault]:
    return [fault._replace(proved=False, advice=STOP_BEFORE) for fault in faults]


def _size_dependence(proof: Proof, key: str, strand: Strand, at: int) -> Fault | None:
    """An output that changes with the input's length has in effect read the future, though none of its values."""
    feeding = _feeding(proof.base, key, strand)
    for each in feeding:
        if each.hides_reads:
            return Fault(each, at, each.unproved or "may read any position", False)
    for fault in _unproved(proof.constants.from_length):
        if fault.at == at and fault.layer in feeding:
            return fault
    layer = next((each for each in feeding if strand.course(each.key).depends_on_size), None)
    if layer is None and proof.grown is not None:
        layer = departs_at(proof.base, proof.grown, key, at)
    if layer is None:
        # An output that is out of order shows no departure of its own, so any on the way to it counts.
        copies = [copy for copy in (proof.base, proof.grown) if copy is not None]
        is_in_order = all(copy.placing(key, at) is not None for copy in copies)
        counted = [each for each in proof.growth if each.at == at and (each.proved or not is_in_order)]
        layer = next((each.layer for each in counted if each.layer in feeding), None)
    if layer is None:
        return None
    return Fault(layer, at, "depends on the input's length", False, STOP_BEFORE)


def _first_to_look_ahead(copy: Copy, key: str, strand: Strand) -> Layer:
    """Going back from the output, the earliest layer of those that look ahead without a break."""
    layer = copy.layers[key]
    while True:
        sources = [link.source for link in layer.links if link.source in strand.fields]
        earlier = next((source for source in sources if strand.fields.halo([source], strand.dim).after > 0), None)
        if earlier is None:
            return layer
        layer = copy.layers[earlier]
