"""The proof that a model is seamless: every step on the way has to be shown harmless.

A piece is the same model on a shorter input. So the model is built again at other sizes, a whole number of multiples
apart, and each layer must read in the same way and mix in the same values at all of them. Whatever is made from a
length, by whichever operators, then shows as a difference.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from math import gcd, lcm, prod

from rfgraph.errors import argument
from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import AxisMap, Reshape, Status, Step
from rfgraph.report.verdicts.constants import Judgement, judge_constants
from rfgraph.report.verdicts.copies import Copies, Copy
from rfgraph.report.verdicts.growth import departures, first_unlike, growth_faults
from rfgraph.report.verdicts.seam import Fault
from rfgraph.report.verdicts.structure import shares_a_dimension, structural_faults

# By the number of axes: a copy need be no longer than the first, and the second is longer than a model is written for.
_SUFFICIENT = (1024, 256, 64)
_FAR = (1 << 19, 1 << 14, 1 << 11)
_SHORTEST_COPY = 32
_FACTORS = (2,) * 8 + (3, 3, 5, 7, 7)  # of the multiples to which models pad their input
_USUAL_FACTORS = (2, 3, 4, 5, 6, 8, 16, 32, 64)
_ROUNDS = 3


@dataclass(eq=False)
class Proof:
    base: Copy  # long enough to show every pattern, and a whole number of multiples from the size asked about
    multiple: list[int]
    faults: list[Fault] = field(default_factory=list)
    grown: Copy | None = None  # a longer one, if the model has a free length and runs at it
    growth: list[Fault] = field(default_factory=list)  # the faults of layers that do not follow the input's length
    constants: Judgement = field(default_factory=Judgement)


def prove(copies: Copies, multiple: list[int], spread: list[int]) -> Proof:
    """`spread` is the halo on both sides together."""
    given, axes = copies.given, range(len(multiple))
    if one_window := _one_window_faults(copies):
        return Proof(given, multiple, one_window)
    if all(_is_settled(given, at) for at in axes):
        return Proof(given, multiple, [fault for at in axes for fault in structural_faults(given, at)])
    proof = _attempt(copies, multiple, spread)
    for _ in range(_ROUNDS):
        wanted = _wanted_multiple(copies, proof)
        if wanted == proof.multiple:
            return proof
        proof = _attempt(copies, wanted, spread)
    first = next(iter(proof.base.used.values()))
    proof.faults += [Fault(first, at, "feeds layers that repeat at no one multiple", False) for at in proof.base.judged]
    return proof


def _one_window_faults(copies: Copies) -> list[Fault]:
    """Attention in windows of 8 reads all of a map of 8, yet is no seam. On a longer input it shows as local."""
    given = copies.given
    causes = {at: cause for at in given.judged if given.free[at] and (cause := _reads_all_later(given, at))}
    if not causes or not any(_may_cut_one_block(step) for layer in given.used.values() for step in layer.steps):
        return []
    longer = copies.at(_grown(given, given.lengths))
    if longer is None or not all(key in longer.layers for key in given.outputs):
        return []
    if any(_reads_all_later(longer, at) for at in causes):
        return []
    reason = "reads the whole axis at this size, but not at a larger one"
    return [Fault(cause, at, reason, False, f"ask at a larger {argument('size')}") for at, cause in causes.items()]


def _reads_all_later(copy: Copy, at: int) -> Layer | None:
    causes = (strand.course(key).after for key in copy.outputs for strand in copy.strands(at, key))
    return next((cause for cause in causes if cause is not None), None)


def _may_cut_one_block(step: Step) -> bool:
    """As [1, 8, 8, C] to [1, 1, 8, 1, 8, C] does."""
    return isinstance(step, Reshape) and step.gives.count(1) > step.takes.count(1) and max(step.gives) > 1


def _attempt(copies: Copies, multiple: list[int], spread: list[int]) -> Proof:
    given, free = copies.given, copies.given.free
    axes = range(len(free))
    base = _usable(given, copies.at([_base_length(given, at, multiple[at], spread[at]) for at in axes]))
    proof = Proof(base or given, multiple)
    proof.faults = [fault for at in axes for fault in structural_faults(proof.base, at)]
    others = _compare_sizes(copies, proof, spread) if any(free) else []
    proof.constants = judge_constants(proof.base, others)
    proof.faults += proof.constants.faults
    return proof


def _is_settled(copy: Copy, at: int) -> bool:
    """Whether other sizes can change neither verdict, so that nothing need be built again."""
    for key in copy.outputs:
        courses = [strand.course(key) for strand in copy.strands(at, key)]
        if any(course.after is not None or course.status >= Status.DYNAMIC for course in courses):
            return True
        if shares_a_dimension(copy, key, at):
            return True
    return False


def _usable(copy: Copy, other: Copy | None) -> Copy | None:
    return other if other is not None and first_unlike(copy, other) is None else None


def _base_length(given: Copy, at: int, multiple: int, spread: int) -> int:
    length, sufficient = given.lengths[at], _SUFFICIENT[min(len(given.free), 3) - 1]
    least = max(2 * spread + 4 * multiple, _SHORTEST_COPY)
    if not given.free[at] or least <= length <= max(2 * least, sufficient):
        return length
    return _congruent(length, multiple, least if length < least else max(least, sufficient))


def _congruent(length: int, multiple: int, least: int) -> int:
    return least + (length - least) % multiple


def _grown(base: Copy, growth: list[int]) -> list[int]:
    return [length + more if is_free else length for length, more, is_free in zip(base.lengths, growth, base.free)]


def _compare_sizes(copies: Copies, proof: Proof, spread: list[int]) -> list[Copy]:
    """Add the faults that other sizes show, and return the copies at those sizes."""
    base, multiple = proof.base, proof.multiple
    moving = base.judged
    growth = [_odd_count(length // step // 2) * step for length, step in zip(base.lengths, multiple)]
    longer = copies.at(_grown(base, growth))
    proof.grown = _usable(base, longer) or _usable(base, copies.at(_grown(base, multiple)))
    if proof.grown is None:
        layer = (longer and first_unlike(base, longer)) or next(iter(base.used.values()))
        proof.faults += [Fault(layer, at, "does not fit, or is another layer, at other sizes", False) for at in moving]
        return []
    found = [fault for at in moving for fault in growth_faults(base, proof.grown, at)]
    others = [proof.grown]
    for lengths in () if found else _further_lengths(copies.given, base, multiple, spread):
        other = copies.at(lengths)
        if other is not None and other is not base:
            others.append(other)
            # The size asked about is a fact. A piece need not be so short, nor an input so long, as the others are.
            faults = (fault for at in moving for fault in growth_faults(base, other, at))
            found += [fault if other is copies.given else _at_length(fault, lengths) for fault in faults]
    proof.growth = found
    proof.faults += found
    return others


def _odd_count(least: int) -> int:
    """A number of multiples that is not, by chance, a whole number of some longer period."""
    return next(number for number in count(max(least, 1)) if gcd(number, 2 * 3 * 5 * 7) == 1)


def _at_length(fault: Fault, lengths: list[int]) -> Fault:
    return fault._replace(reason=f"{fault.reason} when that is {lengths[fault.at]:,}", proved=False)


def _further_lengths(given: Copy, base: Copy, multiple: list[int], spread: list[int]) -> list[list[int]]:
    """The size asked about, that of a short piece, and a very long one: a cap such as x[:5000] shows only there."""

    def near(targets: list[int]) -> list[int]:
        sides = zip(base.lengths, multiple, targets, base.free)
        return [_congruent(length, step, target) if is_free else length for length, step, target, is_free in sides]

    short = [min(length, around + 3 * step) for length, around, step in zip(base.lengths, spread, multiple)]
    far = [4 * length for length in base.lengths]
    if not _holds_lists(base):
        far = [max(length, _FAR[min(len(far), 3) - 1]) for length in far]
    return [given.lengths, near(short), near(far)]


def _holds_lists(copy: Copy) -> bool:
    """Whether building a copy takes time in proportion to its size."""
    for key, layer in copy.used.items():
        courses = [strand.course(key) for at in range(len(copy.lengths)) for strand in copy.strands(at, key)]
        if any(course.dims and course.placing is None for course in courses):
            return True
        if any(isinstance(step, AxisMap) and step.is_listed for step in layer.steps):
            return True
    return False


def _wanted_multiple(copies: Copies, proof: Proof) -> list[int]:
    """The multiple with the periods of the constants, and with any to which the model pads."""
    base = proof.base
    if proof.grown is None and any(base.free):
        return _fitting_multiple(copies, proof)
    departing = [at for at in base.judged if _departs(base, proof.grown, at)]
    if departing:
        return _padding_multiple(copies, proof, departing)
    # A pattern that is counted from the end is another one at other sizes, until its period has joined the multiple.
    lasting = [fault for fault in proof.faults if fault not in proof.constants.from_length]
    if any(fault.proved and fault.at in base.judged for fault in lasting):
        return proof.multiple
    return [
        lcm(step, base.multiple(at, list(base.used)), proof.constants.periods.get(at, 1))
        for at, step in enumerate(proof.multiple)
    ]


def _fitting_multiple(copies: Copies, proof: Proof) -> list[int]:
    """A model that cuts its input into thirds fits only every third length, and can only be compared at those."""
    base = proof.base

    def fits(growth: list[int]) -> bool:
        return _usable(base, copies.at(_grown(base, growth))) is not None

    wanted = list(proof.multiple)
    if not fits(base.lengths):  # not even at twice the size, so there is no use in searching
        return wanted
    for at in base.judged:
        alone = [step * (axis == at) for axis, step in enumerate(proof.multiple)]
        fitting = (factor for factor in (1, *_USUAL_FACTORS) if fits([step * factor for step in alone]))
        wanted[at] *= next(fitting, 1)
    return wanted


def _departs(base: Copy, other: Copy | None, at: int) -> bool:
    return other is not None and next(departures(base, other, at), None) is not None


def _padding_multiple(copies: Copies, proof: Proof, departing: list[int]) -> list[int]:
    """A model that pads its input to a multiple of 16 follows it only in steps of 16. Find the least such step."""

    def grown_by(at: int, step: int) -> Copy | None:
        growth = [step * (axis == at) for axis in range(len(proof.multiple))]
        return _usable(proof.base, copies.at(_grown(proof.base, growth)))

    def follows(at: int, step: int) -> bool:
        other = grown_by(at, step)
        return other is not None and not _departs(proof.base, other, at)

    wanted = list(proof.multiple)
    for at in departing:
        step = wanted[at] * prod(_FACTORS)
        # A long copy is slow if it holds lists, and cannot be made if it has a mask, so try the usual steps in turn.
        if _holds_lists(proof.base) or grown_by(at, step) is None:
            wanted[at] *= next((factor for factor in _USUAL_FACTORS if follows(at, wanted[at] * factor)), 1)
        elif follows(at, step):
            for factor in reversed(_FACTORS):
                step //= factor if follows(at, step // factor) else 1
            wanted[at] = step
    return wanted
