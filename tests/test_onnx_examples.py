"""Every operator, against the worked examples that the onnx package generates from its own specification."""

import warnings

import numpy as np
import onnx
import pytest
from brute_force import extents, runner
from onnx import numpy_helper

import rfgraph
from rfgraph.engine.fields import Fields
from rfgraph.graph.layers import facts_of, layers_of
from rfgraph.importers.onnx.node import RULES


def test_every_operator_of_the_default_domain_has_a_rule():
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""}
    assert len(names) > 190
    assert sorted(name for name in names if RULES.find(name) is None) == []


def with_one_input(case):
    """The example's model, with all inputs but the first as constants."""
    model, values = onnx.ModelProto(), case.data_sets[0][0]
    model.CopyFrom(case.model)
    for info, value in list(zip(model.graph.input, values))[1:]:
        tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
        model.graph.initializer.append(tensor)
        model.graph.initializer[-1].name = info.name
    del model.graph.input[1:]
    return model


@pytest.fixture(scope="module")
def examples():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    tensors = (np.ndarray, np.generic)
    return [
        case
        for case in cases
        if case.data_sets[0][0]
        and all(isinstance(value, tensors) and value.size for side in case.data_sets[0] for value in side)
        and all(node.domain == "" for node in case.model.graph.node)
    ]


def test_output_shapes_are_those_of_the_examples(examples):
    wrong, compared = [], 0
    for case in examples:
        try:
            graph = rfgraph.load(with_one_input(case), {case.model.graph.input[0].name: case.data_sets[0][0][0].shape})
        except rfgraph.RFGraphError as error:
            wrong.append((case.name, str(error)))
            continue
        shapes = {layer.tensor: layer.shape for layer in layers_of(graph).values()}
        wrong += [(case.name, warning) for warning in facts_of(graph).warnings]
        for info, value in zip(case.model.graph.output, case.data_sets[0][1]):
            if shapes.get(info.name) is not None:
                compared += 1
                if shapes[info.name] != value.shape:
                    wrong.append((case.name, info.name, shapes[info.name], value.shape))
    assert wrong == []
    assert compared > 1000


def test_no_unit_depends_on_more_than_its_region(examples):
    wrong, compared = [], 0
    for case in examples:
        x, model = np.asarray(case.data_sets[0][0][0]), with_one_input(case)
        if (
            x.dtype != np.float32
            or x.size > 1000
            or any("Dropout" in node.op_type or "Random" in node.op_type for node in model.graph.node)
        ):
            continue
        try:
            run = runner(model)
            if not np.allclose(run(x)[0], case.data_sets[0][1][0], 1e-3, 1e-4, equal_nan=True):
                continue
        except Exception:  # ONNX Runtime lacks the operator, or its opset
            continue
        layers = layers_of(rfgraph.load(model, {model.graph.input[0].name: x.shape}))
        ends = {layer.tensor: layer for layer in layers.values()}
        for axis in range(x.ndim):
            fields = Fields.trace(layers, model.graph.input[0].name, [axis])
            for position, info in enumerate(model.graph.output):
                end = ends.get(info.name)
                if end and (fields.global_via(end.key) or fields.status(end.key).name == "DYNAMIC"):
                    continue
                reach = end and fields.real(layers, end.key).get(axis)
                claimed = reach.expanded(end.shape) if reach else np.full(2, -np.inf)
                first, last = extents(run, x, axis, position)
                compared += 1
                if (-first > claimed[0]).any() or (last > claimed[1]).any():
                    wrong.append((case.name, info.name, axis))
    assert wrong == []
    assert compared > 1000
