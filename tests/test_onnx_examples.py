"""Every ONNX operator's rule, against the running model: equal where it is exact, and with evidence where global."""

import re
import warnings
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from brute_force import runner
from dependence import ALL_AXES, Leeway, assert_fields_are_real, shape_faults
from onnx import numpy_helper
from operator_cases import OPERATORS, cases_of, examples
from packaging.version import Version

import rfgraph
from rfgraph.importers.onnx.node import RULES

LARGEST_INPUT = 1000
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


def outputs_of(case):
    return [info.name for info in case.model.graph.output]


def test_output_shapes_are_those_of_the_examples():
    assert len(examples()) > 1000
    assert [
        each for case in examples() for each in shape_faults(case.name, load(case), outputs_of(case), case.results)
    ] == []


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


def leeway(operator, case):
    dynamic = DYNAMIC.get(operator, ())
    return Leeway(
        dynamic=ALL_AXES if dynamic is None else dynamic,
        may_be_bound=operator in BOUND,
        loose=ALL_AXES if BLUNT.search(case.name) else [MIXED.get(operator, {}).get(case.x.ndim)],
        cancels=operator in CANCELLING,
    )


@pytest.mark.skipif(
    Version(onnx.__version__) < Version("1.24") or Version(onnxruntime.__version__) < Version("1.32"),
    reason="earlier releases lack some operators' examples, and that ONNX Runtime crashes on others",
)
@pytest.mark.parametrize("operator", OPERATORS)
def test_a_rule_agrees_with_the_running_model(operator):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        assert runnable(operator)
        for case, run in runnable(operator):
            graph = load(case)
            assert shape_faults(case.name, graph, outputs_of(case), case.results or run(case.x)) == []
            assert_fields_are_real(graph, outputs_of(case), case, run, leeway(operator, case))
