"""Every ONNX operator's rule, against the running model: equal where it is exact, and with evidence where global."""

import re
import warnings
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from brute_force import runner
from onnx import numpy_helper
from operator_cases import OPERATORS, cases_of, examples

import rfgraph
from rfgraph.engine.fields import Fields
from rfgraph.graph.layers import facts_of, layers_of
from rfgraph.graph.steps import Status
from rfgraph.importers.onnx.node import RULES

LARGEST_INPUT = 1000
MOST_ROUNDS = 24
MOST_BY_REFERENCE = 3  # cases of one operator that are run by onnx's own implementation, which is slow
# Their float operands are positions, which must stay as they are.
PLACED_BY_FLOATS = {"Resize", "Upsample", "GridSample", "RoiAlign", "Range"}
# Positions come from the data along these axes of the input, or along all.
DYNAMIC = dict.fromkeys(
    """
    DeformConv ImageDecoder MaxRoiPool NonMaxSuppression NonZero RoiAlign StringNormalizer StringSplit
    TensorScatter TfIdfVectorizer Unique ms/CropAndResize ms/Unique
    """.split()  # noqa: SIM905
) | {"TopK": [2]}
# The only operators that may give a bound.
BOUND = {
    "Einsum", "NegativeLogLikelihoodLoss", "Pack", "ReverseSequence", "RotaryEmbedding", "SoftmaxCrossEntropyLoss",
    "Attention", "Trilu", "Unpack", "ms/Trilu",
}  # fmt: skip
# A softmax over one cell is 1 whatever it is given, so some of their units read nothing.
CANCELLING = {"Attention"}
# In these examples constant labels are ignored, a loss cannot change, or a mask leaves a query one key or none.
BLUNT = re.compile(r"_ii|small_loss|single_class|nan_robustness")
# They mix all features or heads, of which each output truly reads a few. By rank, the axes that hold those.
MIXED = {"Attention": {3: 2, 4: 1}, "LinearAttention": {3: 2}, "ms/BiasSplitGelu": {3: 2}}


def test_every_operator_of_the_default_domain_has_a_rule():
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""}
    assert len(names) > 190
    assert sorted(name for name in names if RULES.find(name) is None) == []


def load(case):
    return rfgraph.load(case.model, {case.model.graph.input[0].name: case.x.shape})


def shape_faults(case, graph, results):
    shapes = {layer.tensor: layer.shape for layer in layers_of(graph).values()}
    faults = [f"{case.name}: {warning}" for warning in facts_of(graph).warnings]
    for info, result in zip(case.model.graph.output, results):
        if shapes.get(info.name) not in (None, np.shape(result)):
            faults.append(f"{case.name}: {info.name} has the shape {np.shape(result)}, not {shapes[info.name]}")
    return faults


def test_output_shapes_are_those_of_the_examples():
    assert len(examples()) > 1000
    assert [fault for case in examples() for fault in shape_faults(case, load(case), case.results)] == []


def reference_runner(model):
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return lambda x: evaluator.run(None, {model.graph.input[0].name: x})


def with_random_weights(model):
    """The examples have zeros and equal rows among their weights, which hide a dependence."""
    copy, rng = onnx.ModelProto(), np.random.default_rng(0)
    copy.CopyFrom(model)
    for tensor in copy.graph.initializer if model.graph.node[0].op_type not in PLACED_BY_FLOATS else ():
        array = numpy_helper.to_array(tensor)
        if array.dtype.kind == "f" and array.size > 1:
            tensor.CopyFrom(
                numpy_helper.from_array(rng.uniform(0.1, 0.5, array.shape).astype(array.dtype), tensor.name)
            )
    return copy


def as_specified(found, results):
    numbers = [(one, other) for one, other in zip(found, results) if other.dtype.kind in "fiub"]
    return all(one.shape == other.shape and np.allclose(one, other, 1e-3, 1e-4, True) for one, other in numbers)


@cache
def runnable(operator):
    """Each case with a function that runs it: on ONNX Runtime, if that has the operator and follows the example."""
    found, by_reference = [], 0
    for case in cases_of(operator):
        if case.results is None:
            found.append((case, runner(case.twin or case.model)))
        elif case.x.size <= LARGEST_INPUT and (
            case.x.dtype.kind in "iub" or case.x.dtype in (np.float32, np.float64, object)
        ):
            try:
                if as_specified(runner(case.model)(case.x), case.results):
                    found.append((case, runner(with_random_weights(case.model))))
            except Exception:  # it raises classes of its own, for an operator or an opset that it lacks
                by_reference += 1
                if by_reference <= MOST_BY_REFERENCE:
                    found.append((case, reference_runner(with_random_weights(case.model))))
    return found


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


def claim_for(case, layers, output, axis):
    end = next((layer for layer in reversed(layers.values()) if layer.tensor == output), None)
    if end is None:
        return Claim(Status.EXACT, np.full(2, -np.inf), (False, False))
    fields = Fields.trace(layers, case.model.graph.input[0].name, [axis])
    status, (trail,) = fields.status(end.key), fields.trails(end.key)
    reach = fields.real(layers, end.key).get(axis) if status < Status.DYNAMIC else None
    table = reach.expanded(end.shape) if reach else np.full(2, -np.inf)
    return Claim(status, table, (bool(trail.before), bool(trail.after)))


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


def check_output(operator, case, run, layers, position):
    axes = [axis for axis, length in enumerate(case.x.shape) if length > 1]
    claims = {axis: claim_for(case, layers, case.model.graph.output[position].name, axis) for axis in axes}
    exact = [claim for claim in claims.values() if claim.status is Status.EXACT]
    # A unit that reads nothing along one axis reads nothing at all.
    blank = reduce(np.logical_or, [claim.table[0] == -np.inf for claim in exact if not any(claim.endless)], False)
    may_read_nothing = operator in CANCELLING or len(exact) < len(claims)
    for axis, claim in claims.items():
        place = f"{case.name}, output {position}, axis {axis}"
        if operator in DYNAMIC and (DYNAMIC[operator] is None or axis in DYNAMIC[operator]):
            assert claim.status is Status.DYNAMIC, place
            continue
        assert claim.status <= (Status.BOUND if operator in BOUND else Status.EXACT), place
        is_loose = claim.status is Status.BOUND or MIXED.get(operator, {}).get(case.x.ndim) == axis
        is_loose = is_loose or BLUNT.search(case.name)
        for rounds in range(1, MOST_ROUNDS + 1):
            found = measured(case, run, axis, rounds)[position]
            for side in (0, 1):
                assert claim.endless[side] or (found[side] <= claim.table[side]).all(), f"{place}: too narrow"
            ignored = blank | (may_read_nothing & (found[0] == -np.inf))
            if rounds > 1 and (is_loose or is_reached(claim, found, case.x.shape[axis], ignored)):
                break
        else:
            pytest.fail(f"{place}: too wide")


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_rule_agrees_with_the_running_model(operator):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        assert runnable(operator)
        for case, run in runnable(operator):
            graph = load(case)
            assert shape_faults(case, graph, case.results or run(case.x)) == []
            for position in range(len(case.model.graph.output)):
                check_output(operator, case, run, layers_of(graph), position)
