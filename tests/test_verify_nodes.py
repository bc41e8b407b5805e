"""The node-by-node stage, held against brute force, and on models that once drew a false alarm."""

import numpy as np
import pytest
from brute_force import extents, runner
from models import Net
from onnx import AttributeProto, TensorProto, helper

import rfgraph
from rfgraph.importers.onnx.tensors import Store
from rfgraph.runtime.verify.nodes.measure import Measurement

STEPS = 24
OFFSET = np.arange(STEPS) - np.arange(STEPS)[:, None]
CHUNK = np.arange(STEPS) // 4
MASKS = {
    "band": abs(OFFSET) <= 2,
    "blocks": CHUNK[:, None] == CHUNK,
    "chunks": (CHUNK[:, None] >= CHUNK) & (CHUNK[:, None] - CHUNK <= 1),
    "strided": (OFFSET <= 0) & (OFFSET >= -6) & (OFFSET % 3 == 0),
}


def measured(model, shape, axis):
    """The first and last position of each unit of the output, and whether it is global."""
    found = dict(Measurement(model, Store()).run({"x": shape}, "x", [axis]))[model.graph.output[0].name]
    return found.full(shape[axis] - found.marks[0]), found.full(found.marks[1] - 1), found.is_global


def assert_measured_as_by_brute_force(model, shape, axis):
    first, last, is_global = measured(model, shape, axis)
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    assert not is_global
    np.testing.assert_array_equal([first, last], extents(runner(model), x, axis))


def attention(mask, form, steps=STEPS):
    net = Net([1, steps, 4], opset=23)
    if form == "fused":
        heads = net.op("Unsqueeze", net.op("Mul", "x", 0.3), [1])
        net.op("Squeeze", net.op("Attention", heads, heads, heads, mask), [1])
        return net
    scores = net.op("Mul", net.op("Einsum", "x", "x", equation="bqd,bkd->bqk"), 0.05)
    if form == "where":
        scores = net.op("Where", mask, scores, -np.inf)
    else:
        scores = net.op("Add", scores, np.where(mask, 0, -100).astype(np.float32))
    if form == "reshaped":
        scores = net.op("Reshape", scores, [steps, steps])
    weights = net.op("Softmax", scores, axis=-1)
    if form == "transposed":
        flipped = [net.op("Transpose", each, perm=[0, 2, 1]) for each in ("x", weights)]
        net.op("Transpose", net.op("MatMul", *flipped), perm=[0, 2, 1])
    else:
        net.op("MatMul", weights, "x")
    return net


@pytest.mark.parametrize("form", ["where", "added", "reshaped", "transposed", "fused"])
@pytest.mark.parametrize("mask", MASKS)
def test_masked_attention(mask, form):
    assert_measured_as_by_brute_force(attention(MASKS[mask], form).model(), (1, STEPS, 4), 1)


@pytest.mark.parametrize("form", ["where", "fused"])
def test_a_causal_mask_is_global_and_reads_nothing_later(form):
    _, last, is_global = measured(attention(OFFSET <= 0, form).model(), (1, STEPS, 4), 1)
    assert (is_global, last[0, :, 0].tolist()) == (True, list(range(STEPS)))


def test_a_constant_added_to_the_weights_undoes_the_mask():
    net = attention(MASKS["band"], "where")
    net.op("MatMul", net.op("Add", net.nodes.pop().input[0], 0.1), "x")
    first, last, is_global = measured(net.model(), (1, STEPS, 4), 1)
    assert (is_global, first[0, 10, 0], last[0, 10, 0]) == (True, 8, 12)


def test_a_float_mask_of_over_a_million_cells_is_read():
    steps = np.arange(1100)
    first, last, _ = measured(attention(abs(steps - steps[:, None]) <= 2, "added", 1100).model(), (1, 1100, 4), 1)
    assert (first[0, 500, 0], last[0, 500, 0]) == (498, 502)


@pytest.mark.parametrize(("kernel", "pad", "spans"), [(2, 0, [(8, 9), (8, 9)]), (3, 1, [(7, 9), (7, 11)])])
def test_unpooling_reads_every_window_that_holds_the_cell(kernel, pad, spans):
    net = Net([1, 2, 16])
    values, indices = net.pool("x", kernel, 2, pad, outputs=2)
    net.op("MaxUnpool", values, indices, kernel_shape=[2], strides=[2])
    first, last, _ = measured(net.model(), (1, 2, 16), 2)
    assert [(first[0, 0, cell], last[0, 0, cell]) for cell in (8, 9)] == spans


def test_a_mask_on_a_kernel():
    net = Net([1, 1, 16])
    net.op("Conv", "x", net.op("Mul", net.weight(1, 1, 5), [1.0, 1.0, 1.0, 0.0, 0.0]), pads=[2, 2])
    assert_measured_as_by_brute_force(net.model(), (1, 1, 16), 2)


def with_default_attribute():
    net = Net([1, 1, 16])
    pool = helper.make_node("AveragePool", ["a"], ["b"], kernel_shape=[2])
    pool.attribute.append(helper.make_attribute_ref("strides", AttributeProto.INTS))
    pool.attribute[-1].ref_attr_name = "strides"
    defaults, opsets = [helper.make_attribute("strides", [2])], [helper.make_opsetid("", 19)]
    net.functions.append(
        helper.make_function("local", "Halve", ["a"], ["b"], [pool], opsets, attribute_protos=defaults)
    )
    net.conv(net.op("Halve", "x", domain="local"), 3)
    return net


def with_old_broadcast():
    net = Net([1, 4, 10, 10], opset=6)
    net.op("Add", net.conv("x", 3, channels=(4, 8)), net.weight(8), broadcast=1, axis=1)
    net.op(
        "Mul",
        net.nodes[-1].output[0],
        net.op("ReduceMean", net.nodes[-1].output[0], axes=[2, 3], keepdims=0),
        broadcast=1,
        axis=0,
    )
    return net


def with_resize_to_the_same_shape():
    net = Net([1, 1, 8])
    net.op("Resize", net.conv("x", 3, pad=1), None, [1.0, 1.0, 1.12], mode="linear")
    return net


def with_padding_mid_way():
    net = Net([1, 1, 64])
    halves = net.op("Split", "x", axis=2, num_outputs=2, outputs=2)
    net.op("Concat", *(net.conv(half, 3, pad=[2, 0]) for half in halves), axis=2)
    return net


@pytest.mark.parametrize(
    "make", [with_padding_mid_way, with_default_attribute, with_old_broadcast, with_resize_to_the_same_shape]
)
def test_no_false_alarm(make):
    result = rfgraph.verify(make().model())
    assert (result.differences, result.unconfirmed) == ([], {})
    assert all("nodes" in stages for stages in result.outputs.values())


def test_a_model_that_onnx_runtime_laid_out_in_blocks(tmp_path):
    import onnxruntime

    net = Net([1, 16, 12, 12])
    stem = net.op("Relu", net.conv("x", 1, channels=(16, 16)))
    net.pool(net.op("Add", net.conv(stem, 1, channels=(16, 16)), net.conv(stem, 3, pad=1, channels=(16, 16))), 2, 2)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fast.onnx"), 4
    onnxruntime.InferenceSession(net.model().SerializeToString(), options)
    result = rfgraph.verify(tmp_path / "fast.onnx")
    assert (result.differences, result.unconfirmed) == ([], {})


def test_too_new_an_opset_is_named(cli, tmp_path):
    net = Net([1, 1, 16], opset=99)
    net.conv("x", 3)
    assert cli("verify", net.save(tmp_path / "net.onnx")).fails_with("opset 99", "onnxruntime")


def test_an_operator_that_neither_stage_runs_confirms_nothing():
    net = Net([1, 1, 16])
    net.op("Cast", net.op("Mystery", net.conv("x", 3), domain="own"), to=TensorProto.FLOAT, name="y")
    result = rfgraph.verify(net.model())
    assert (result.ok, result.differences, list(result.unconfirmed)) == (False, [], ["y"])


def test_a_choice_among_channels():
    net = Net([1, 1, 16])
    both = net.op("Concat", net.conv("x", 3, pad=1), net.conv("x", 5, pad=2), axis=1)
    net.op("GatherElements", both, net.op("ArgMax", both, axis=1), axis=1)
    first, last, is_global = measured(net.model(), (1, 1, 16), 2)
    assert (first[0, 0, 8], last[0, 0, 8], is_global) == (6, 10, False)


def test_an_output_that_is_global_along_one_axis_only():
    net = Net([1, 1, 12, 16])
    net.op("ReduceMean", net.conv("x", 3), [2], name="y")
    result = rfgraph.verify(net.model())
    assert (result.ok, result.outputs) == (True, {"y": ["nodes", "whole"]})


def test_a_recurrent_layer_is_not_global_for_an_input_that_passes_it_by():
    net = Net([1, 2, 16])
    steps = net.op("Transpose", net.conv("x", 3, pad=1, channels=(2, 2)), perm=[2, 0, 1])
    states = net.op("RNN", steps, net.weight(1, 2, 2), net.weight(1, 2, 2), hidden_size=2)
    beside = net.conv(net.input("z", [1, 2, 16]), 3, pad=1, channels=(2, 2))
    net.op("Add", net.op("Transpose", net.op("Squeeze", states, [1]), perm=[1, 2, 0]), beside)
    assert rfgraph.verify(net.model()).differences == []
