"""ONNX operators whose meaning depends on how their operands were made, or on a rare attribute."""

import tracemalloc

import numpy as np
import onnx
import pytest
from brute_force import assert_regions_are_real, extents, runner
from models import Net
from onnx import TensorProto, helper
from test_onnx import MICROSOFT, body

import rfgraph


def assert_exact(net, axes=None):
    report = rfgraph.analyze(net.model())
    row = report.layers[-1]
    assert (row.status, row.global_via) == ("exact", None)
    assert axes is None or report.input().axes == axes
    assert_regions_are_real(report, net.model())
    return row


def floats(values):
    return np.array(values, np.float32)


PAST = floats([1, 1, 1, 0, 0])
MASKED = {
    "weights first": lambda net, w: net.op("Mul", w, PAST),
    "mask first, as large": lambda net, w: net.op("Mul", np.tile(PAST, (2, 2, 1)), w),
    "cast": lambda net, w: net.op("Mul", w, net.op("Cast", PAST > 0, to=TensorProto.FLOAT)),
    "where": lambda net, w: net.op("Where", PAST > 0, w, 0.0),
    "where not": lambda net, w: net.op("Where", PAST == 0, np.zeros((2, 2, 5), np.float32), w),
    "computed": lambda net, w: net.op("Where", net.op("Less", net.op("Range", 0, 5, 1), 3), w, 0.0),
    "then scaled": lambda net, w: net.op("Mul", net.weight(2, 1, 1), net.op("Div", net.op("Mul", w, PAST), 2.0)),
    "then moved": lambda net, w: net.op("Transpose", net.op("Mul", net.weight(5, 2, 2), PAST[:, None, None])),
    "then mirrored": lambda net, w: net.op("Slice", net.op("Mul", w, PAST), [-1], [-9], [2], [-1]),
    "every other tap": lambda net, w: net.op("Mul", w, floats([0, 1, 0, 1, 0])),
}


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("name", MASKED)
def test_a_mask_on_a_kernel(name, op):
    net = Net([1, 2, 12])
    net.op(op, "x", MASKED[name](net, net.weight(2, 2, 5)), pads=[2, 2], strides=[2])
    assert_exact(net)


def test_a_mask_that_is_no_box_gives_a_bound():
    net = Net([1, 2, 8, 8])
    net.op("Conv", "x", net.op("Mul", net.weight(2, 2, 3, 3), floats([[1, 1, 1], [1, 0, 0], [0, 0, 0]])), pads=[1] * 4)
    row = rfgraph.analyze(net.model()).layers[-1]
    assert (row.rf, row.start, row.status) == ((2, 3), (-1, -1), "bound")


@pytest.mark.parametrize("scaled", [False, True])
def test_weights_that_happen_to_be_zero_are_no_mask(scaled):
    net, weights = Net([1, 2, 12]), np.tile(PAST, (2, 2, 1))
    net.op("Conv", "x", net.op("Mul", weights, net.weight(2, 1, 1)) if scaled else weights)
    assert rfgraph.analyze(net.model()).layers[-1].rf == (5,)


def test_a_mask_in_a_missing_file_gives_a_bound_and_a_gain_does_not():
    for shape, status in (((8, 8, 5), "bound"), ((8, 1, 1), "exact")):
        net = Net([1, 8, 12], weights="absent")
        net.op("Conv", "x", net.op("Mul", net.weight(8, 8, 5), net.weight(*shape)))
        assert rfgraph.analyze(net.model()).layers[-1].status == status


def test_weights_are_not_read_in_search_of_a_mask(tmp_path):
    net = Net([1, 256, 12])
    net.op("Conv", "x", net.op("Mul", net.weight(256, 256, 5), net.weight(256, 256, 5)))
    path = net.save(tmp_path / "net.onnx")
    assert rfgraph.analyze(path).layers[-1].rf == (5,)
    tracemalloc.start()
    rfgraph.analyze(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize("frames", [1, 6])
def test_overlap_add_runs_along_time(order, frames):
    net = Net([1, 2, frames])
    spectra = net.conv("x", 3, pad=1, channels=(2, 8))
    net.op("Col2Im", spectra, [1, 2 * frames + 6][order], [1, 8][order], strides=[1, 2][order])
    row = assert_exact(net, (2,))
    assert (row.rf, row.stride) == ((6,), (0.5,))


@pytest.mark.parametrize("between", [None, "Identity"])
def test_unpooling_follows_the_pool_that_chose_the_indices(between):
    net = Net([1, 1, 12])
    values, indices = net.pool("x", 3, 2, 1, outputs=2)
    net.op("MaxUnpool", values, net.op(between, indices) if between else indices, kernel_shape=[2], strides=[2])
    report, run = rfgraph.analyze(net.model()), runner(net.model())
    found = [extents(run, np.random.default_rng(seed).standard_normal((1, 1, 12), "f"), 2) for seed in range(40)]
    first, last = np.min(found, axis=0)[0, 0, 0], np.max(found, axis=0)[1, 0, 0]
    assert [report.region(net.nodes[-1].name, unit).box for unit in range(12)] == [[[*box]] for box in zip(first, last)]


def test_unpooling_by_indices_from_no_pool_is_dynamic():
    net = Net([1, 1, 6])
    indices = net.op("Cast", "x", to=TensorProto.INT64)
    net.op("MaxUnpool", net.conv("x", 3, pad=1), indices, kernel_shape=[2], strides=[2])
    assert rfgraph.analyze(net.model()).layers[-1].status == "dynamic"


@pytest.mark.parametrize("by", ["GatherElements", "TopK"])
def test_a_choice_among_channels_leaves_positions_exact(by):
    net = Net([1, 1, 16])
    both = net.op("Concat", net.conv("x", 3, pad=1), net.conv("x", 5, pad=2), axis=1)
    if by == "TopK":
        net.op("TopK", both, [1], axis=1, outputs=2, name="y")
    else:
        net.op("GatherElements", both, net.op("ArgMax", both, axis=1), axis=1, name="y")
    row = rfgraph.analyze(net.model())["y"]
    assert (row.rf, row.status, row.global_via) == ((5,), "exact", None)


def stepping(net, how):
    """A running sum along axis 0, with nothing else in the model."""
    if how == "LSTM":
        return net.op("LSTM", "x", net.weight(1, 8, 2), net.weight(1, 8, 2), hidden_size=2)
    total = net.op("Add", "state", "step" if how == "Scan" else net.op("Gather", "x", "i", axis=0))
    state, zeros = ("state", TensorProto.FLOAT, [1, 2]), np.zeros((1, 2), np.float32)
    if how == "Scan":
        graph = body(net, 0, [state, ("step", TensorProto.FLOAT, [1, 2])], [total, net.op("Identity", total)])
        return net.op("Scan", zeros, "x", body=graph, num_scan_inputs=1, outputs=2)[1]
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), state]
    graph = body(net, 0, inputs, [net.op("Identity", "go"), total, net.op("Identity", total)])
    return net.op("Loop", 12, True, zeros, body=graph, outputs=2)[1]


@pytest.mark.parametrize("how", ["LSTM", "Scan", "Loop"])
def test_a_recurrent_layer_alone_has_a_field(how):
    net = Net([12, 1, 2])
    output = stepping(net, how)
    report = rfgraph.analyze(net.model(output))
    assert (report.input().axes, report[output].rf, report.tiling().lookahead) == ((0,), (1,), [0])


def test_a_tensor_convolved_with_itself_is_global():
    net = Net([1, 1, 8])
    net.op("Conv", "x", "x", pads=[3, 3], name="y")
    assert rfgraph.analyze(net.model())["y"].global_via == "y"


@pytest.mark.parametrize("block", [0, 2])
def test_quantising_with_a_scale_for_each_position(block):
    net = Net([1, 1, 8], opset=21)
    x = net.conv("x", 3, pad=1)
    scale = net.op("Abs", net.pool(x, 2, 2, op="AveragePool") if block else net.op("Reshape", x, [8]))
    options = {"axis": 2, "block_size": block}
    net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, **options), scale, name="y", **options)
    report = rfgraph.analyze(net.model())
    assert (report["y"].global_via, report.region("y", 3).box) == (None, [[1, 4]] if block else [[2, 4]])


@pytest.mark.parametrize(
    ("length", "size", "options"),
    [
        (6, 12, {"cubic_coeff_a": 0.0}),
        (7, 3, {"antialias": 1, "exclude_outside": 1, "coordinate_transformation_mode": "asymmetric"}),
    ],
)
def test_cubic_taps_that_have_no_weight(length, size, options):
    from onnx.reference import ReferenceEvaluator

    net = Net([1, 1, length])
    net.op("Resize", "x", None, None, [1, 1, size], mode="cubic", name="y", **options)
    evaluator, report = ReferenceEvaluator(net.model()), rfgraph.analyze(net.model())
    impulses = np.eye(length, dtype=np.float32)[:, None, None]
    weights = np.array([evaluator.run(None, {"x": impulse})[0][0, 0] for impulse in impulses])
    for unit in range(size):
        (read,) = np.nonzero(abs(weights[:, unit]) > 1e-6)
        assert report.region("y", unit).box == [[read[0], read[-1]]]


def test_quantised_softmax_takes_the_last_axis():
    net, zero = Net([1, 9, 4]), np.array(0, np.uint8)
    x = net.op("Transpose", net.conv(net.op("Transpose", "x", perm=[0, 2, 1]), 3, channels=(4, 4)), perm=[0, 2, 1])
    net.op("QLinearSoftmax", net.op("QuantizeLinear", x, 0.1), 0.1, zero, 0.004, zero, opset=11, domain=MICROSOFT)
    row = rfgraph.analyze(net.model()).layers[-1]
    assert (row.rf, row.global_via) == ((3,), None)


def test_a_group_norm_with_time_on_axis_1_is_local_to_its_group():
    net = Net([1, 2, 12], opset=21)
    steps = net.op("Transpose", net.conv("x", 3, pad=1, channels=(2, 2)), perm=[0, 2, 1])
    net.op("GroupNormalization", steps, net.weight(12), net.weight(12), num_groups=3)
    assert_exact(net)


@pytest.mark.parametrize(("shape", "seamless"), [((2, 1), True), ((32,), False)])
def test_a_slope_for_each_position_makes_a_seam(shape, seamless):
    net = Net([1, 2, 32])
    net.op("PRelu", net.conv("x", 3, pad=1, channels=(2, 2)), net.weight(*shape))
    assert rfgraph.analyze(net.model()).tiling().seamless is seamless


def test_an_omitted_input_of_a_function_inside_a_branch():
    net = Net([1, 1, 8])
    clipped = [helper.make_node("Clip", ["a", "low"], ["c"])]
    branch = helper.make_graph(clipped, "branch", [], [helper.make_empty_tensor_value_info("c")])
    choice = helper.make_node("If", ["flag"], ["b"], then_branch=branch, else_branch=branch)
    opsets = [helper.make_opsetid("", 19)]
    net.functions.append(helper.make_function("local", "Block", ["a", "flag", "low"], ["b"], [choice], opsets))
    net.op("Block", net.conv("x", 3), True, domain="local", name="y")
    assert rfgraph.analyze(net.model())["y"].rf == (3,)


def test_an_unknown_group_on_the_wire(tmp_path):
    net = Net([1, 1, 8])
    net.conv("x", 3, name="y")
    inside = b"\x3a\x80\x10" + b"\xff" * 2048  # field 7, which outside the group would be the graph
    data = net.model().SerializeToString() + b"\xa3\x06" + inside + b"\xa4\x06"
    assert onnx.load_from_string(data).graph.node
    (tmp_path / "net.onnx").write_bytes(data)
    assert rfgraph.analyze(tmp_path / "net.onnx")["y"].rf == (3,)


def test_a_model_and_its_side_file_as_links_into_a_cache(tmp_path):
    net = Net([1, 1, 8])
    net.conv(net.op("Slice", "x", [0], [99], [2], [2]), 2, name="y")
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir()
    onnx.save(net.model(), blobs / "net.onnx", save_as_external_data=True, location="side.bin", size_threshold=0)
    for name, blob in (("net.onnx", "1a"), ("side.bin", "2b")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    assert rfgraph.analyze(snapshot / "net.onnx")["y"].rf == (3,)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(("taps", "kernel"), [(5, 3), (3, 5)])
def test_paths_through_a_sum_over_unfolded_taps(taps, kernel, moved):
    net = Net([1, 1, 12, 12])
    cells, half = np.arange(12)[:, None] + np.arange(taps), taps // 2
    padded = net.op("Pad", "x", [0, 0, half, half] * 2)
    unfolded = net.op("Gather", net.op("Gather", padded, cells, axis=3), cells, axis=2)
    product = net.op("Mul", unfolded, net.op("Unsqueeze", net.conv("x", kernel, pad=kernel // 2), [3, 5]))
    if moved:
        product = net.op("Reshape", net.op("Transpose", product, perm=[0, 1, 3, 5, 2, 4]), [1, taps * taps, 12, 12])
    net.op("ReduceSum", product, [1] if moved else [3, 5], keepdims=0, name="y")
    row = rfgraph.analyze(net.model())["y"]
    assert (row.rf, row.path_max, row.path_min) == ((5, 5), (5, 5), (3, 3))


def test_stored_values_that_do_not_fit_their_shape():
    net = Net([1, 1, 8])
    net.op("Add", net.conv("x", 3, pad=1), net.weight(8))
    net.stored[-1].raw_data = bytes(12)
    with pytest.raises(rfgraph.RFGraphError, match="do not fit its shape"):
        rfgraph.analyze(net.model()).tiling()
