"""Holds an analysis against a function that runs the same layer: every unit, along every dimension of the input.

A case is any object with a `name`, and an array `x` of the input's shape and type.
"""

from collections.abc import Container
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from rfgraph.engine.fields import Fields
from rfgraph.graph.layers import facts_of, layers_of
from rfgraph.graph.steps import Status

MOST_ROUNDS = 24
ALL_AXES = range(12)


class Leeway(NamedTuple):
    """Where an analysis need not equal the measurement. It may never read less."""

    dynamic: Container = ()  # the axes along which it must be dynamic
    may_be_bound: bool = False
    loose: Container = ()  # the axes along which it may read more
    cancels: bool = False  # some units read nothing, for a reason that lies in the arithmetic


def shape_faults(name, graph, outputs, results):
    shapes = {layer.tensor: layer.shape for layer in layers_of(graph).values()}
    faults = [f"{name}: {warning}" for warning in facts_of(graph).warnings]
    for output, result in zip(outputs, results):
        if shapes.get(output) not in (None, np.shape(result)):
            faults.append(f"{name}: {output} has the shape {np.shape(result)}, not {shapes[output]}")
    return faults


def draw(like, rng, scale):
    if like.dtype.kind == "f":
        return (scale * rng.standard_normal(like.shape)).astype(like.dtype)
    return rng.integers(0, 2 if like.dtype == bool else 100, like.shape).astype(like.dtype)


def differs(new, old):
    if new.dtype.kind != "f":
        return new != old
    return ~np.isclose(new, old, rtol=1e-5, atol=0, equal_nan=True)


@cache
def measured(case, run, axis, rounds):
    """For each output, each unit's (-first, last) position along the axis that changed it; -inf if none did.

    Each round starts from another random input, as one input may hide a dependence.
    """
    rng = np.random.default_rng(rounds)
    x = draw(case.x, rng, (1, 0.3, 3)[rounds % 3])
    if rounds % 4 == 3 and x.dtype.kind == "f":
        x = abs(x)
    before = run(x)
    if rounds == 1:
        tables = [np.full((2, *np.shape(each)), -np.inf) for each in before]
    else:
        tables = [table.copy() for table in measured(case, run, axis, rounds - 1)]
    for position in range(x.shape[axis]):
        cells = (slice(None),) * axis + (slice(position, position + 1),)
        for scale in (0.5, 30):
            changed = x.copy()
            changed[cells] = draw(x[cells], rng, scale)
            for table, old, new in zip(tables, before, run(changed)):
                sides = np.reshape([-position, position], (2, *[1] * np.ndim(old)))
                np.maximum(table, sides, out=table, where=differs(new, old))
    return tables


class Claim(NamedTuple):
    """What the analysis says of one output along one axis of the input."""

    status: Status
    table: np.ndarray  # as `measured` gives it, for the paths that are not global
    endless: tuple[bool, bool]  # whether it reads all earlier positions, and all later ones


def claim_for(graph, output, axis):
    layers = layers_of(graph)
    end = next((layer for layer in reversed(layers.values()) if layer.tensor == output), None)
    if end is None:
        return Claim(Status.EXACT, np.full(2, -np.inf), (False, False))
    fields = Fields.trace(layers, facts_of(graph).inputs[0], [axis])
    status, course = fields.status(end.key), fields.course(end.key, axis)
    spans = fields.boxes(layers, end.key).of_every_unit(0) if status < Status.DYNAMIC else None
    table = np.array([-spans[0], spans[1]]) if spans else np.full(2, -np.inf)
    return Claim(status, table, (bool(course.before), bool(course.after)))


def is_reached(claim, found, length, ignored):
    """Whether the measurement shows all that is claimed, in every unit that is not ignored."""
    if all(claim.endless):
        return ((found[0] == 0) & (found[1] == length - 1)).any()
    for side, end in enumerate((0, length - 1)):
        if not (
            (found[side] == end).any() if claim.endless[side] else ((found[side] == claim.table[side]) | ignored).all()
        ):
            return False
    return True


def assert_fields_are_real(graph, outputs, case, run, leeway):
    """`run(x)` gives an array for each of `outputs`."""
    axes = [axis for axis, length in enumerate(case.x.shape) if length > 1]
    for position, output in enumerate(outputs):
        claims = {axis: claim_for(graph, output, axis) for axis in axes}
        exact = [claim for claim in claims.values() if claim.status is Status.EXACT]
        # A unit that reads nothing along one axis reads nothing at all.
        blank = reduce(np.logical_or, [each.table[0] == -np.inf for each in exact if not any(each.endless)], False)
        may_read_nothing = leeway.cancels or len(exact) < len(claims)
        for axis, claim in claims.items():
            place = f"{case.name}, output {position}, axis {axis}"
            if axis in leeway.dynamic:
                assert claim.status is Status.DYNAMIC, f"{place}: not dynamic"
                continue
            assert claim.status <= (Status.BOUND if leeway.may_be_bound else Status.EXACT), f"{place}: not exact"
            is_loose = claim.status is Status.BOUND or axis in leeway.loose
            for rounds in range(1, MOST_ROUNDS + 1):
                found = measured(case, run, axis, rounds)[position]
                for side in (0, 1):
                    assert claim.endless[side] or (found[side] <= claim.table[side]).all(), f"{place}: too narrow"
                ignored = blank | (may_read_nothing & (found[0] == -np.inf))
                if rounds > 1 and (is_loose or is_reached(claim, found, case.x.shape[axis], ignored)):
                    break
            else:
                raise AssertionError(f"{place}: too wide")
