"""The algebra of reaches, held equal to the same operations on arrays with an entry for every unit."""

import random
from collections import defaultdict
from fractions import Fraction
from math import prod

import numpy as np
import pytest

from rfgraph.engine import hits, layout, merge, runs
from rfgraph.engine.digits import Digit, Kind
from rfgraph.engine.effects import Effects
from rfgraph.engine.lines import Line
from rfgraph.engine.reach import NOTHING, Reach
from rfgraph.engine.rules import carry
from rfgraph.engine.runs import Run
from rfgraph.graph import steps
from rfgraph.graph.constant import Budget
from rfgraph.graph.layers import Concat

SEEDS = range(150)


@pytest.fixture(autouse=True, params=[1, 4096], ids=["in runs", "listed"])
def longest_listed(request, monkeypatch):
    monkeypatch.setattr(runs, "LONGEST_LISTED", request.param)


def dense(reach, shape):
    """By the definitions of a digit, a piece and a run, one index at a time."""
    rows, shift = [], np.zeros(shape)
    for digit, count in zip(reach.digits, reach.table.shape[1:]):
        found = [row_and_shift(reach, digit, count, at // digit.inner % digit.size) for at in range(shape[digit.dim])]
        along = [-1 if dim == digit.dim else 1 for dim in range(len(shape))]
        rows.append(np.reshape([row for row, _ in found], along))
        shift = shift + np.reshape([more for _, more in found], along)
    return np.array([reach.table[0][tuple(rows)] - shift, reach.table[1][tuple(rows)] + shift])


def row_and_shift(reach, digit, count, value):
    if digit.kind is Kind.OPEN:
        return value % count, value // count * reach.step
    if not digit.pieces:
        return value, 0
    piece = next(each for each in digit.pieces if each.start <= value < each.stop)
    cell = (value - piece.start) // piece.repeats % piece.cells
    run = next(each for each in piece.runs if each.start <= cell < each.stop)
    return run.row + (cell - run.start) % run.period, (cell - run.start) // run.period * run.step


def factors(rng, number, count):
    found = []
    for _ in range(count - 1):
        found.append(rng.choice([each for each in range(1, number + 1) if number % each == 0]))
        number //= found[-1]
    return (*found, number)


def any_shape(rng):
    shape = [rng.choice((2, 3, 4, 6)), rng.choice((1, 2, 4)), rng.choice((12, 24, 30, 36))]
    rng.shuffle(shape)
    return tuple(shape)


def any_reach(rng, shape, kind=None):
    """Its long digit is of this kind, and lies somewhere in the longest dimension."""
    kind = rng.choice((Kind.OPEN, Kind.REAL)) if kind is None else kind
    digits, rows, step = [], [], 0
    for dim, length in enumerate(shape):
        if length == max(shape) and not any(each.kind is kind for each in digits):
            above, below = (each if length % 6 == 0 else 1 for each in (rng.choice((1, 1, 2)), rng.choice((1, 1, 3))))
            size, period, pace = length // above // below, rng.randint(1, 3), rng.choice((2, 2, 2, 1, -2))
            run = Run(rng.randint(0, 2), size - rng.randint(0, 2), period, pace * period)
            pieces = runs.in_order([run], size) if kind is Kind.REAL else ()
            step = run.step if kind is Kind.OPEN else 0
            digits.append(Digit(dim, below, size, kind, pieces))
            rows.append(period if step else runs.row_count(pieces) or size)
            if below > 1 and rng.random() < 0.5:
                digits.append(Digit(dim, 1, below, Kind.PART))
                rows.append(below)
        elif length > 1 and rng.random() < 0.5:
            digits.append(Digit(dim, 1, length, Kind.PLAIN))
            rows.append(length)
    numbers = np.random.default_rng(rng.getrandbits(32))
    first = numbers.integers(0, 9, rows)
    table = np.array([-first, first + numbers.integers(0, 5, rows)], float)
    table[:, numbers.random(rows) < rng.choice((0, 0.2))] = NOTHING
    table.reshape(2, -1)[:, -1] = 0, 3  # some unit reads something
    return Reach(table, tuple(digits), step)


def cases(kind=None):
    for seed in SEEDS:
        rng = random.Random(seed)
        shape = any_shape(rng)
        reach = any_reach(rng, shape, kind)
        yield rng, shape, reach, dense(reach, shape)


def assert_holds(reach, table):
    np.testing.assert_array_equal(dense(reach, table.shape[1:]), table)


def test_rewriting_changes_no_unit():
    for rng, shape, reach, table in cases():
        place, dim = rng.randrange(len(reach.digits)), rng.randrange(len(shape))
        size = reach.digits[place].size
        lower = rng.choice([each for each in range(1, size + 1) if size % each == 0])
        fused = reach.fused(dim, 1, shape[dim])
        assert len(fused.places([dim])) == (dim in reach.dims)
        rewritten = [
            fused,
            fused.closed().in_order(0),
            reach.closed(),
            reach.closed(as_a_run=True),
            reach.closed().settled(),
            reach.listed(),
            reach.sorted(),
            reach.cut(place, lower),
            layout.rejoined(reach.cut(place, lower)),
            reach.unrolled(reach.period * 3),
            reach if dim in reach.dims else reach.varying(dim, shape[dim]),
        ]
        for each in rewritten:
            assert_holds(each, table)
        np.testing.assert_array_equal(np.broadcast_to(reach.expanded(shape), table.shape), table)


def test_width_and_holes():
    for _, _, reach, table in cases(Kind.REAL):
        assert (reach.width, reach.has_holes) == ((table[0] + table[1]).max() + 1, (table == NOTHING).any())


def test_a_closed_axis_that_is_still_regular_opens_again():
    for _, _, reach, table in cases(Kind.OPEN):
        if not reach.has_holes and reach.open_digit.size >= 2 * reach.period:
            reopened = reach.closed().settled()
            assert reopened.pitch == reach.pitch
            assert_holds(reopened, table)


def test_settling_drops_a_digit_that_makes_no_difference():
    reach = Reach.endless(1, 9)
    assert reach.varying(0, 4).settled().digits == reach.digits


def test_resizing_keeps_the_first_units():
    for _, shape, reach, table in cases(Kind.OPEN):
        dim = reach.open_digit.dim
        if reach.runs_along(dim, shape[dim]):
            shorter = table.take(range(shape[dim] // 2), dim + 1)
            assert_holds(reach.resized(shorter.shape[1:]), shorter)


def test_unions_over_a_dimension():
    for rng, shape, reach, table in cases():
        for dim, length in enumerate(shape):
            assert_holds(reach.closed().without(reach.places([dim])), table.max(dim + 1, keepdims=True))
            start = rng.randrange(length)
            indices = range(start, rng.randint(start + 1, length), rng.choice((1, 1, 2)))
            assert_holds(reach.over(dim, length, indices), table.take(indices, dim + 1).max(dim + 1, keepdims=True))


def test_chains_of_rearrangements():
    for rng, shape, reach, table in cases():
        for _ in range(4):
            axis = rng.randrange(len(shape))
            how = rng.choice(("permute", "reshape", "split", "join"))
            if how == "permute":
                order = tuple(rng.sample(range(len(shape)), len(shape)))
                reach, table = layout.permute(reach, order), table.transpose(0, *(dim + 1 for dim in order))
            elif how == "reshape":
                after = factors(rng, prod(shape), rng.randint(1, 4))
                if any(digit.size == 1 for digit in reach.digits):  # where that goes is a guess
                    continue
                reach, table = layout.reshape(reach, shape, after)[0], table.reshape(2, *after)
            elif how == "split":
                sizes = factors(rng, shape[axis], 2)
                reach, table = (
                    layout.split(reach, axis, sizes),
                    table.reshape(2, *shape[:axis], *sizes, *shape[axis + 1 :]),
                )
            else:
                sizes = shape[axis : axis + 2]
                reach, table = layout.join(reach, axis, sizes), table.reshape(2, *shape[:axis], -1, *shape[axis + 2 :])
            shape = table.shape[1:]
            assert_holds(reach, table)


@pytest.mark.parametrize("kind", [Kind.OPEN, Kind.REAL])
def test_union(kind):
    for rng, shape, reach, table in cases(kind):
        other = any_reach(rng, shape, kind)
        assert_holds(merge.union([reach, other, reach]), np.maximum(table, dense(other, shape)))


def test_union_with_a_branch_that_stays_put():
    for _, _, reach, table in cases(Kind.REAL):
        assert_holds(merge.union([reach, Reach(np.array([-20.0, 21.0]), ())]), np.maximum(table.T, [-20, 21]).T)


def test_blanking():
    for rng, shape, reach, table in cases(Kind.REAL):
        other = any_reach(rng, shape, Kind.REAL)
        assert_holds(merge.blanked(reach, other), np.where(dense(other, shape) == NOTHING, NOTHING, table))


def test_a_gate_is_the_branch_that_does_not_run_along_the_axis():
    running, still = Reach.endless(2, 8), Reach(np.zeros(2), ())
    assert merge.gates([running, still], None) == {still}
    assert merge.gates([running, still], Concat(2, (8, 1))) == merge.gates([running, running], None) == set()


def concatenated(rng, kind, flattened):
    shape, parts, tables = any_shape(rng), {}, []
    axis = 0 if flattened else rng.randrange(len(shape))
    for at in range(rng.randint(2, 3)):
        own = any_shape(rng) if flattened else (*shape[:axis], shape[axis] * rng.randint(1, 2), *shape[axis + 1 :])
        reach = any_reach(rng, own, kind)
        table = dense(reach, own)
        if flattened:
            reach, table = layout.join(reach, 0, own), table.reshape(2, -1)
        if at and rng.random() < 0.2:  # a constant
            table = np.full_like(table, NOTHING)
        else:
            parts[at] = reach
        tables.append(table)
    concat = Concat(axis, tuple(table.shape[axis + 1] for table in tables))
    return merge.concatenate(parts, concat), np.concatenate(tables, axis + 1)


@pytest.mark.parametrize("flattened", [False, True])
@pytest.mark.parametrize("kind", [Kind.OPEN, Kind.REAL])
def test_concatenation_and_what_follows_it(kind, flattened):
    for rng in map(random.Random, SEEDS):
        reach, table = concatenated(rng, kind, flattened)
        assert_holds(reach, table)
        sizes = factors(rng, table.shape[1], 2)
        assert_holds(layout.split(reach, 0, sizes), table.reshape(2, *sizes, *table.shape[2:]))
        start = rng.randrange(table.shape[1])
        indices = range(start, rng.randint(start + 1, table.shape[1]))
        assert_holds(reach.over(0, table.shape[1], indices), table[:, indices].max(1, keepdims=True))


def test_no_unit_that_meets_a_span_is_passed_over():
    for rng in map(random.Random, SEEDS):
        reach, table = concatenated(rng, Kind.REAL, flattened=True)
        first = rng.randrange(40)
        meeting = np.flatnonzero((-table[0] <= first + 2) & (table[1] >= first))
        found = hits.candidates([(reach, (first, first + 2))], 0, table.shape[1])
        assert set(meeting) <= set(found) and (np.diff(found) > 0).all()


def any_map(rng, axis, length):
    kernel, stride, before, dilation = rng.randint(1, 3), rng.randint(1, 3), rng.randint(-1, 3), rng.randint(1, 2)
    spacing = rng.choice((Fraction(1, 2), Fraction(2, 3), Fraction(3, 2)))
    mode = rng.choice(("constant", "edge", "reflect", "symmetric", "wrap"))
    return rng.choice([
        steps.Window(axis, length, length // stride + 1, kernel, stride, before, dilation),
        steps.Slice(axis, length, max(1, length // stride // 2), 1, -stride, 1 - length, 1),
        steps.Transposed(axis, length, length * stride, kernel, stride, before, dilation),
        steps.Frames(axis, length, (length // stride + 1) * kernel, kernel, stride, before, dilation),
        steps.Pad(axis, length, length + 5, before, mode),
        steps.Resample(axis, length, int(length / spacing) + 1, spacing, Fraction(-1, 4), 1, Fraction(1), False, None),
    ])  # fmt: skip


def mapped(reach, step):
    return carry({0: reach}, (step,), defaultdict(Effects), bordered=True).get(0)


def test_chains_of_maps_with_their_borders():
    for rng, shape, reach, table in cases(Kind.REAL):
        axis = shape.index(max(shape))
        for _ in range(3):
            step = any_map(rng, axis, table.shape[axis + 1])
            taps = step.real_taps(np.arange(step.size))
            with_a_gap = np.insert(table, step.length, NOTHING, axis + 1)
            table = with_a_gap.take(np.where(taps == steps.NO_CELL, step.length, taps), axis + 1).max(axis + 1)
            if (reach := mapped(reach, step)) is None:
                assert (table == NOTHING).all()
                break
            assert_holds(reach, table)


def test_maps_with_borders_ignored():
    for rng in map(random.Random, SEEDS):
        reach, chain = Reach.endless(0, 60), []
        for _ in range(3):
            chain.append(any_map(rng, 0, chain[-1].size if chain else 60))
            reach = reach and mapped(reach, chain[-1])
        table = np.full((2, chain[-1].size), NOTHING) if reach is None else dense(reach, (chain[-1].size,))
        for unit in range(min(8, chain[-1].size)):
            cells = np.array([unit])
            for step in reversed(chain):
                taps = step.taps(cells)
                cells = taps[taps != steps.NO_CELL]
            assert list(table[:, unit]) == ([-cells.min(), cells.max()] if cells.size else [NOTHING] * 2)


def test_the_cells_that_nothing_reads():
    def read_by_a_chain(rng, length):
        chain = [any_map(rng, 0, length)]
        for _ in range(rng.randint(0, 2)):
            chain.append(any_map(rng, 0, chain[-1].size))
        line, cells = Line.all_read(chain[-1].size), np.arange(chain[-1].size)
        for step in reversed(chain):
            line, cells = line.read_through(step, Budget()), np.setdiff1d(step.real_taps(cells), [steps.NO_CELL])
        return line, np.isin(np.arange(length), cells)

    for rng in map(random.Random, range(500)):
        length = rng.randint(4, 200)
        (one, mask), (other, other_mask) = read_by_a_chain(rng, length), read_by_a_chain(rng, length)
        for line, read in (one, mask), (one.either(other), mask | other_mask), (one.part(2, length - 3), mask[2:-1]):
            edges = np.flatnonzero(np.diff(~read, prepend=False, append=False)).reshape(-1, 2)
            np.testing.assert_array_equal(line.at(np.arange(len(read))), read)
            assert line.count_unread() == (~read).sum()
            assert line.unread(5) == [(start, stop - 1) for start, stop in edges[:5]]
