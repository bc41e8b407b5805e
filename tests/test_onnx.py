"""The ONNX importer: operators that need more than the specification's examples, and the container."""

import numpy as np
import onnx
import pytest
from brute_force import assert_regions_are_real, extents, runner
from models import Net
from onnx import TensorProto, helper

import rfgraph

MICROSOFT = "com.microsoft"


def body(net, first_node, inputs, outputs):
    """Take the nodes from `first_node` on out of the net, as a subgraph."""
    nodes, net.nodes = net.nodes[first_node:], net.nodes[:first_node]
    infos = [helper.make_tensor_value_info(name, kind, shape) for name, kind, shape in inputs]
    return helper.make_graph(nodes, "body", infos, [helper.make_empty_tensor_value_info(name) for name in outputs])


def function(net, name, gaps):
    weight = helper.make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(np.ones((1, 1, 3), np.float32)))
    node = helper.make_node("Conv", ["a", "w"], ["b"])
    node.attribute.add(name="dilations", ref_attr_name="gaps", type=onnx.AttributeProto.INTS)
    defaults = [helper.make_attribute("gaps", gaps)]
    net.functions.append(
        helper.make_function("local", name, ["a"], ["b"], [weight, node], [helper.make_opsetid("", 19)], [], defaults)
    )


def unfold(net, x):
    return net.op("Gather", x, np.arange(3)[:, None] + 2 * np.arange(4), axis=2)


def assigned(net, x):
    rows = np.stack(np.meshgrid([0], [0, 1], range(2, 6), indexing="ij"), -1)
    return net.op("ScatterND", x, rows, net.op("Slice", x, [5], [9], [2]))


def window_attention(net, x):
    windows = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 1]), [3, 3, 2])
    weights = net.op("Softmax", net.op("Einsum", windows, windows, equation="bic,bjc->bij"))
    return net.op("Reshape", net.op("MatMul", weights, windows), [1, 9, 2])


def masked_attention(net, x, allowed, by="Add"):
    steps = net.op("Transpose", x, perm=[0, 2, 1])
    scores = net.op("Div", net.op("MatMul", steps, x), 30.0)
    if by == "Add":
        masked = net.op("Add", scores, np.where(allowed, 0, -np.inf).astype(np.float32))
    else:
        masked = net.op("Where", ~allowed, -1e9, scores)
    return net.op("MatMul", net.op("Softmax", masked), steps)


OFFSETS = np.arange(9) - np.arange(9)[:, None]
GRID = np.random.default_rng(0).uniform(-1.2, 1.2, (1, 3, 4, 2)).astype(np.float32)


def looped(net, x):
    first = len(net.nodes)
    carried, goes_on = net.conv("state", 2, pad=[1, 0], channels=(2, 2)), net.op("Identity", "go")
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("state", TensorProto.FLOAT, None)]
    return net.op("Loop", 3, True, x, body=body(net, first, inputs, [goes_on, carried]))


def through_a_sequence(net, x):
    pieces = net.op("SplitToSequence", x, 3, axis=2)
    return net.op("ConcatFromSequence", net.op("SequenceErase", pieces, 1), axis=1)


ONE_AXIS = {
    "unfold": unfold,
    "assignment to a slice": assigned,
    "window attention": window_attention,
    "sliding mask": lambda net, x: masked_attention(net, x, (OFFSETS >= -2) & (OFFSETS <= 1)),
    "sliding mask by Where": lambda net, x: masked_attention(net, x, abs(OFFSETS) <= 1, "Where"),
    "loop": looped,
    "sequence": through_a_sequence,
    "stft": lambda net, x: net.op(
        "STFT", net.op("Reshape", net.conv(x, 1, channels=(2, 1)), [1, 9, 1]), 2, None, 3, onesided=0
    ),
    "reversed slice": lambda net, x: net.op("Slice", x, [-1], [-(2**62)], [2], [-2]),
    "tile": lambda net, x: net.op("Tile", x, [1, 1, 2]),
    "centre crop": lambda net, x: net.op("CenterCropPad", x, [4], axes=[2]),
    "gather elements": lambda net, x: net.op("GatherElements", x, np.array([[[3, 1], [0, 8]]]), axis=2),
    "fused convolution": lambda net, x: net.op(
        "FusedConv", x, net.weight(2, 2, 2), None, x, pads=[1, 0], activation="Tanh", domain=MICROSOFT
    ),
    "output_shape": lambda net, x: net.op("ConvTranspose", x, net.weight(2, 1, 4), strides=[2], output_shape=[17]),
    "transposed SAME": lambda net, x: net.deconv(x, 3, 2, auto_pad="SAME_LOWER", channels=(2, 1)),
    "computed weights": lambda net, x: net.op(
        "Conv", x, net.op("ConstantOfShape", [1, 2, 3], value=helper.make_tensor("", 1, [1], [1.0]))
    ),
    "rare shape arithmetic": lambda net, x: net.op(
        "Slice", x, net.op("CumSum", [2], 0), net.op("Shape", x, start=2), [2]
    ),
}
TWO_AXES = {
    "fixed grid": lambda net, x: net.op("GridSample", x, GRID),
    "fixed grid, nearest": lambda net, x: net.op(
        "GridSample", x, GRID, mode="nearest", padding_mode="border", align_corners=1
    ),
    "fixed grid, reflected": lambda net, x: net.op("GridSample", x, GRID, padding_mode="reflection"),
    "crop and resize": lambda net, x: net.op(
        "Resize",
        x,
        [0.0, 0, -0.2, 0.3, 1, 1, 0.7, 0.9],
        None,
        [1, 2, 4, 4],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
    ),
    "aspect ratio": lambda net, x: net.op(
        "Resize", x, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger", mode="linear"
    ),
    "gather nd": lambda net, x: net.op(
        "GatherND", net.op("Transpose", x, perm=[2, 3, 0, 1]), np.array([[0, 1], [4, 2]])
    ),
}


@pytest.mark.parametrize("name", [*ONE_AXIS, *TWO_AXES])
def test_regions_are_those_of_the_running_model(name):
    net = Net([1, 2, 9] if name in ONE_AXIS else [1, 2, 5, 6])
    (ONE_AXIS | TWO_AXES)[name](
        net, net.conv("x", 2, pad=[1, 0] if name in ONE_AXIS else [1, 1, 0, 0], channels=(2, 2))
    )
    report = rfgraph.analyze(net.model())
    assert (report.layers[-1].status, report.layers[-1].global_via) == ("exact", None)
    assert_regions_are_real(report, net.model())


def test_col2im():
    net = Net([1, 2, 4, 3])
    net.op(
        "Col2Im",
        net.op("Reshape", net.conv("x", 1, channels=(2, 6)), [1, 6, 12]),
        [7, 4],
        [3, 2],
        strides=[2, 1],
        pads=[1, 0, 1, 0],
    )
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


@pytest.mark.parametrize("opset", [7, 9, 10])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_upsampling(opset, mode):
    net, scales = Net([1, 1, 5, 4], opset), [1.0, 1.0, 2.0, 3.0]
    x = net.op("Pad", net.conv("x", 2), pads=[0, 0, 1, 0, 0, 0, 0, 1], mode="reflect")
    net.op("Upsample", x, mode=mode, scales=scales) if opset == 7 else net.op(
        "Resize" if opset == 10 else "Upsample", x, scales, mode=mode
    )
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


@pytest.mark.parametrize(("opset", "is_global"), [(11, True), (13, False)])
def test_softmax_changed_with_the_opset(opset, is_global):
    net = Net([1, 2, 8, 8], opset)
    net.op("Softmax", net.conv("x", 3, channels=(2, 2)), axis=1)
    assert bool(rfgraph.analyze(net.model()).layers[-1].global_via) == is_global


def test_full_attention_is_global_and_a_causal_mask_has_no_lookahead():
    for allowed, sides in ((OFFSETS < 99, (None, None)), (OFFSETS <= 0, (None, 0))):
        net = Net([1, 2, 9])
        masked_attention(net, net.conv("x", 2, pad=[1, 0], channels=(2, 2)), allowed)
        plan = rfgraph.analyze(net.model()).tiling()
        assert (*plan.history, *plan.lookahead) == sides


def test_the_attention_operator():
    def attended(**attributes):
        net = Net([1, 2, 9], opset=25)
        steps = net.op("Transpose", net.conv("x", 1, channels=(2, 2)), perm=[0, 2, 1])
        net.op("Attention", steps, steps, steps, q_num_heads=1, kv_num_heads=1, name="y", **attributes)
        return rfgraph.analyze(net.model())

    assert attended()["y"].global_via == "y"
    assert attended(is_causal=1).tiling().causal == [True]
    assert attended(left_window_size=2, right_window_size=1).region("y", 4).box == [[2, 5]]


def test_channels_last_and_quantised_windows():
    net, scale, zero = Net([1, 12, 10, 2]), 0.1, np.array(0, np.uint8)
    x = net.op("QuantizeLinear", "x", scale, zero)
    weights = np.ones((4, 2, 3, 1), np.uint8)
    x = net.op("QLinearConv", x, scale, zero, weights, scale, zero, scale, zero, channels_last=1, domain=MICROSOFT)
    net.op("NhwcMaxPool", x, kernel_shape=[2, 2], strides=[2, 2], domain=MICROSOFT)
    report = rfgraph.analyze(net.model())
    (result,) = runner(net.model())(np.zeros((1, 12, 10, 2), np.float32))
    assert (report.inputs[0].axes, report.layers[-1].shape, report.layers[-1].rf) == ((1, 2), result.shape, (4, 2))


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_what_onnx_runtime_saves_after_optimising(level, tmp_path):
    import onnxruntime

    net = Net([1, 3, 32, 32])
    x = net.op("Relu", net.conv("x", 3, pad=1, channels=(3, 20)))
    x = net.pool(net.op("Relu", net.op("Add", x, net.conv(x, 3, pad=1, channels=(20, 20)))), 2, 2)
    net.conv(
        net.op(
            "Resize",
            net.conv(x, 3, pad=1, channels=(20, 20), group=20),
            None,
            [1.0, 1, 2, 2],
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        ),
        1,
        channels=(20, 5),
        name="y",
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = getattr(onnxruntime.GraphOptimizationLevel, level), 4
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(net.model().SerializeToString(), options)
    row = rfgraph.analyze(tmp_path / "optimised.onnx").layers[-1]
    assert (row.shape, row.rf, row.status) == ((1, 5, 32, 32), (10, 10), "exact")


@pytest.mark.parametrize(("attributes", "rf"), [({}, 5), ({"gaps": [3]}, 7)])
def test_functions_take_attributes_and_defaults(attributes, rf):
    net = Net([1, 1, 20])
    function(net, "Block", [2])
    net.op("Block", "x", domain="local", name="y", **attributes)
    assert rfgraph.analyze(net.model())["y"].rf == (rf,)


@pytest.mark.parametrize(("condition", "rf"), [(True, 3), (False, 7), (None, 7)])
def test_if(condition, rf):
    net = Net([1, 1, 20])
    chooser = net.input("flag", [], TensorProto.BOOL) if condition is None else condition
    branches = {
        name: body(net, 0, [], [net.conv("x", size, pad=size // 2)])
        for name, size in (("then_branch", 3), ("else_branch", 7))
    }
    net.op("If", chooser, name="y", **branches)
    row = rfgraph.analyze(net.model()).row("y", "x")
    assert (row.rf, row.path_min) == ((rf,), (3 if condition is None else rf,))


def test_a_loop_that_the_data_ends_is_dynamic():
    net = Net([1, 2, 9])
    looped(net, net.conv("x", 2, channels=(2, 2)))
    net.nodes[-1].input[0] = net.input("count", [], TensorProto.INT64)
    assert rfgraph.analyze(net.model()).row(net.nodes[-1].name, "x").status == "dynamic"


def test_a_loop_that_steps_along_a_sequence_is_a_recurrent_layer():
    net = Net([1, 1, 12])
    x = net.conv("x", 3, pad=1)
    total = net.op("Add", "state", net.op("Gather", x, "i", axis=2))
    inputs = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("state", TensorProto.FLOAT, None)]
    graph = body(net, 1, inputs, [net.op("Identity", "go"), total, net.op("Identity", total)])
    _, sums = net.op("Loop", 12, True, [[0.0]], body=graph, outputs=2)
    report = rfgraph.analyze(net.model(sums))
    first, last = extents(runner(net.model(sums)), np.zeros((1, 1, 12), np.float32), 2)
    assert (first[6].item(), last[6].item() - 6, report[sums].shape) == (0, 1, first.shape)
    assert (report[sums].rf, report.tiling().history, report.tiling().lookahead) == ((3,), [None], [1])


@pytest.mark.parametrize("direction", [0, 1])
def test_scan(direction):
    net = Net([1, 1, 12])
    x = net.conv("x", 3, pad=1)
    total = net.op("Add", "state", "step")
    inputs = [(name, TensorProto.FLOAT, [1, 1]) for name in ("state", "step")]
    graph = body(net, 1, inputs, [total, net.op("Identity", total)])
    directions = {"scan_input_directions": [direction], "scan_output_directions": [direction]}
    _, sums = net.op(
        "Scan",
        [[0.0]],
        x,
        body=graph,
        num_scan_inputs=1,
        scan_input_axes=[2],
        scan_output_axes=[2],
        outputs=2,
        **directions,
    )
    plan = rfgraph.analyze(net.model(sums)).tiling()
    first, last = (side[0, 0, 6] for side in extents(runner(net.model(sums)), np.zeros((1, 1, 12), np.float32), 2))
    assert (*plan.history, *plan.lookahead) == ((6 - first, None) if direction else (None, last - 6))


@pytest.mark.parametrize(
    "make",
    [
        lambda net, x: net.op("NonZero", x),
        lambda net, x: net.op("TopK", x, [2], outputs=2)[0],
        lambda net, x: net.op("GridSample", x, net.op("Transpose", x, perm=[0, 2, 3, 1])),
        lambda net, x: net.op("DeformConv", x, net.weight(1, 2, 1, 1), x),
        lambda net, x: net.op("RoiAlign", x, [[0.0, 0, 3, 3]], [0]),
        lambda net, x: net.op("Gather", x, net.op("ArgMax", net.op("Reshape", x, [-1])), axis=2),
    ],
)
def test_positions_from_the_data_are_dynamic(make):
    net = Net([1, 2, 8, 8])
    net.op("Identity", make(net, net.conv("x", 3, channels=(2, 2), name="before")), name="after")
    report = rfgraph.analyze(net.model())
    assert (report["before"].status, report["after"].status, report["after"].rf, report.warnings) == (
        "exact",
        "dynamic",
        None,
        [],
    )


@pytest.mark.parametrize("shape", [None, (1, 2, 50)])
def test_from_works_behind_sizes_that_depend_on_data(shape):
    net = Net([1, 2, 16])
    kept = net.op(
        "Compress", "x", net.op("Greater", net.op("ReduceMax", "x", [0, 1], keepdims=0), 0.0), axis=2, name="kept"
    )
    mask = net.op("ConstantOfShape", net.op("Shape", net.op("NonZero", "x")))
    net.deconv(net.op("Mul", net.conv(kept, 3, pad=1, channels=(2, 1)), mask), 4, 4, name="wave")
    row = rfgraph.analyze(net.model(), shape, "kept")["wave"]
    assert (row.rf, row.stride, row.status) == ((3,), (0.25,), "exact")


def test_several_inputs_and_outputs():
    net = Net([1, 1, 16])
    net.input("other", [1, 1, 32])
    wide = net.conv("other", 4, 2, 1, name="wide")
    report = rfgraph.analyze(
        net.model(net.op("Add", net.conv("x", 3, pad=1), wide, name="sum"), wide), {"x": (1, 1, 8), "other": (1, 1, 16)}
    )
    assert report.outputs == ["sum", "wide"]
    assert [(row.input, row.rf, row.shape) for row in report if row.name == "sum"] == [
        ("x", (3,), (1, 1, 8)),
        ("other", (4,), (1, 1, 8)),
    ]


def test_a_cache_joined_in_front_is_history():
    net = Net([1, 1, 1])
    net.conv(net.op("Concat", net.input("cache", [1, 1, 4]), "x", axis=2), 5, name="y")
    assert rfgraph.analyze(net.model()).tiling(input="x").halo == [[4, 0]]


def custom_net():
    net = Net([1, 1, 16, 16])
    net.conv(
        net.op("Swirl", net.conv("x", 3, pad=1, name="before"), domain="custom", name="swirl"), 3, pad=1, name="after"
    )
    return net.model("after", net.conv("x", 5, name="beside"))


def test_an_operator_with_no_rule():
    report = rfgraph.analyze(custom_net())
    assert [(row.status, row.rf) for row in report] == [
        ("exact", (3, 3)),
        ("unknown", None),
        ("unknown", None),
        ("exact", (5, 5)),
    ]
    (warning,) = report.warnings
    assert "Swirl" in warning and "assume={'Swirl': 'pointwise'}" in warning


def test_a_standard_name_in_another_domain_has_no_rule():
    net = Net([1, 1, 8])
    net.op("Relu", net.conv("x", 3), domain="custom")
    assert rfgraph.analyze(net.model()).layers[-1].status == "unknown"


@pytest.mark.parametrize(
    ("assume", "rf", "via"),
    [
        ({"Swirl": "pointwise"}, (5, 5), None),
        ({"swirl": (3, 2, 1)}, (9, 9), None),
        ({"Swirl": "global"}, None, "swirl"),
    ],
)
def test_assumptions(assume, rf, via):
    row = rfgraph.analyze(custom_net(), assume=assume)["after"]
    assert (row.rf, row.global_via, row.status) == (rf, via, "exact")


def test_a_mistyped_assumption_is_refused():
    with pytest.raises(rfgraph.RFGraphError, match="did you mean"):
        rfgraph.analyze(custom_net(), assume={"Swril": "global"})


def test_a_size_is_found_that_the_model_accepts():
    net = Net(["batch", "channels", "height", "width"])
    net.op("Gemm", net.op("Flatten", net.conv("x", 5, channels=(7, 1))), net.weight(28 * 28, 2))
    report = rfgraph.analyze(net.model())
    assert report.inputs[0].shape == (1, 7, 32, 32)
    assert "1x7x32x32 was assumed" in report.warnings[0]


@pytest.mark.parametrize(("size", "misfit"), [(24, "dense"), (8, "head")])
def test_another_size_reports_all_that_still_fits(size, misfit):
    net = Net([1, 1, 16, 16])
    head = net.pool(net.conv("x", 3, name="features"), 14, 1, name="head")
    net.op("Gemm", net.op("Flatten", head), net.weight(1, 2), name="dense")
    report = rfgraph.analyze(net.model(), size=size)
    assert (report["features"].shape, report["features"].rf) == ((1, 1, size - 2, size - 2), (3, 3))
    assert f"'{misfit}' does not fit" in report.warnings[0]
    assert not rfgraph.check(report, max_rf=100)


@pytest.fixture
def with_side_file(tmp_path):
    net = Net([1, 1, 8])
    net.conv(net.op("Slice", net.conv("x", 3, name="before"), [0], [99], [2], [2]), 2, name="after")
    (tmp_path / "model").mkdir()
    onnx.save(
        net.model(), tmp_path / "model/net.onnx", save_as_external_data=True, location="side.bin", size_threshold=0
    )
    return tmp_path / "model/net.onnx"


def test_constants_in_a_side_file(with_side_file):
    assert rfgraph.analyze(with_side_file)["after"].rf == (5,)
    with_side_file.with_name("side.bin").unlink()
    report = rfgraph.analyze(with_side_file)
    assert (report["before"].rf, report["after"].status) == ((3,), "unknown")
    assert "side.bin" in report.warnings[0]


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_side_files_outside_the_folder_are_not_read(with_side_file, way):
    outside = with_side_file.with_name("side.bin").rename(with_side_file.parent.parent / "outside.bin")
    with_side_file.with_name("link.bin").symlink_to(outside)
    model = onnx.load(with_side_file, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = {"relative": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[
            way
        ]
    with_side_file.write_bytes(model.SerializeToString())
    with pytest.raises(rfgraph.RFGraphError, match="outside the model's folder"):
        rfgraph.analyze(with_side_file)


@pytest.mark.parametrize("stored_as", ["initializer", "Constant"])
def test_weights_are_stepped_over_but_large_positions_are_read(tmp_path, stored_as):
    import tracemalloc

    net = Net([1, 512, 600])
    net.op("Gather", net.conv("x", 9, channels=(512, 512)), np.arange(0, 590, 2), axis=2, name="y")
    if stored_as == "Constant":
        net.nodes[:0] = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in net.stored]
        net.stored.clear()
    path = net.save(tmp_path / "net.onnx")
    assert rfgraph.analyze(path)["y"].stride == (2,)
    tracemalloc.start()
    rfgraph.analyze(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10
