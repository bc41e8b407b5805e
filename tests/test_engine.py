"""The definitions, on networks small enough to work out by hand."""

import random

import architectures
import networkx as nx
import pytest
from brute_force import assert_regions_are_real
from conftest import FIXTURES
from models import Net

import rfgraph


def last(net, **options):
    return rfgraph.analyze(net.model(), **options).layers[-1]


@pytest.mark.parametrize(
    ("layers", "rf"),
    [([(3, 1)], 3), ([(3, 2)], 3), ([(3, 1), (3, 2)], 5), ([(3, 1), (2, 2)], 4)],
)
@pytest.mark.parametrize("pad", [0, 1, 7])
def test_padding_changes_no_field(layers, rf, pad):
    graph = rfgraph.from_layers([[kernel, stride, pad] for kernel, stride in layers])
    assert rfgraph.analyze(graph).layers[-1].rf == (rf, rf)


@pytest.mark.parametrize("layers", [["a:3,1,2,2"], {"a": (3, 1, 2, 2)}, [("a", 3, 1, 2, 2)]])
def test_dilation(layers):
    row = rfgraph.analyze(rfgraph.from_layers(layers))["a"]
    assert (row.rf, row.start) == ((5, 5), (-2, -2))


def test_two_convolutions_beside_one():
    net = Net([1, 1, 32])
    net.op("Add", net.conv(net.conv("x", 3, pad=1), 3, pad=1), net.conv("x", 3, pad=1))
    assert (last(net).rf, last(net).path_max, last(net).path_min) == ((5,), (5,), (3,))


def test_offset_branches_are_wider_than_any_path():
    net = Net([1, 1, 32])
    net.op("Add", net.conv("x", 3, pad=[2, 0]), net.conv("x", 3, pad=[0, 2]))
    assert (last(net).rf, last(net).path_max) == ((5,), (3,))


def test_resnet50():
    report = rfgraph.analyze(architectures.resnet50("absent").model())
    row = report["features"]
    assert (row.rf, row.start, row.path_min, row.global_via) == ((427, 427), (-213, -213), (11, 11), None)
    assert (report["fc"].rf, report["fc"].global_via) == (None, "avgpool")
    assert report.explain().paths == 2**16


def test_a_transposed_convolution_between_windows():
    net = Net([1, 1, 32])
    net.conv(net.deconv(net.conv(net.pool(net.conv("x", 3, pad=1), 2, 2), 3, pad=1), 2, 2), 3, pad=1)
    assert last(net).rf == (10,)


def test_same_padding():
    net = Net([1, 1, 384, 384])
    x = "x"
    for _ in range(2):
        x = net.pool(net.conv(x, 7, 2, auto_pad="SAME_UPPER"), 2, 2, auto_pad="SAME_UPPER")
    assert (last(net).rf, last(net).stride, last(net).start) == ((41, 41), (16, 16), (-10, -10))


def test_dilated_stacks():
    assert rfgraph.analyze(rfgraph.from_layers([[3, 1, 0, gap] for gap in (1, 2, 3)], [64])).layers[-1].rf == (13,)
    assert last(architectures.causal_net(8, (1, 2, 4, 8), 3)).rf == (631,)


@pytest.mark.parametrize("seed", range(40))
def test_path_figures_are_those_of_listing_every_path(seed):
    choose, net = random.Random(seed), Net([1, 1, 4096])
    windows, graph, stage = {}, nx.DiGraph(), ["x"]
    for _ in range(choose.randint(3, 14)):
        sources = choose.sample(stage, min(len(stage), choose.randint(1, 3)))
        kernel, dilation, stride = choose.randint(1, 5), choose.randint(1, 3), choose.choice((1, 1, 1, 2))
        extent = (kernel - 1) * dilation + 1
        before = choose.randrange(extent)
        name = net.conv(net.op("Sum", *sources), kernel, stride, [before, extent - 1 - before], dilation)
        windows[name] = extent, stride
        graph.add_edges_from((source, name) for source in sources)
        stage = [*stage, name] if stride == 1 else [name]
    report = rfgraph.analyze(net.model())
    for name in windows:
        fields = []
        for path in nx.all_simple_paths(graph, "x", name):
            field = 1
            for extent, stride in (windows[each] for each in reversed(path[1:])):
                field = (field - 1) * stride + extent
            fields.append(field)
        assert (report[name].path_max, report[name].path_min) == ((max(fields),), (min(fields),))
        assert report.explain(name).paths == len(fields)


def test_a_narrower_upsampled_path_can_overtake_a_wider_one():
    """Blocks of 8 beside a window of 9; three neighbours then span two blocks, 16, but only 11 through the window."""
    net = Net([1, 1, 64])
    net.conv(net.op("Add", net.deconv(net.conv("x", 8, 8), 8, 8), net.conv("x", 9, pad=4)), 3, pad=1)
    assert (last(net).path_max, last(net).path_min) == ((16,), (11,))


def test_from_and_to():
    vgg = FIXTURES / "vgg16.onnx"
    assert rfgraph.analyze(vgg, source="pool4", target="pool5").layers[-1].rf == (8, 8)
    for name in ("conv3_1", "pool5"):
        assert [row.rf for row in rfgraph.analyze(vgg, source=name, target=name)] == [(1, 1)]
    resized = rfgraph.analyze(vgg, input_shape=(1, 2, 40, 60), source="pool4")
    assert (resized.to_dict()["inputs"][0]["name"], resized["pool5"].shape) == ("pool4", (1, 2, 20, 30))
    with pytest.raises(rfgraph.RFGraphError, match="'pool5' comes after 'pool4'"):
        rfgraph.analyze(vgg, source="pool5", target="pool4")
    with pytest.raises(rfgraph.RFGraphError, match="'wide5' does not depend on 'wide3'"):
        rfgraph.analyze(FIXTURES / "inception.onnx", source="wide3", target="wide5")


@pytest.mark.parametrize(
    ("net", "sizes"),
    [
        (architectures.unet(3), (8, 512)),
        (architectures.unet(2, upsampling="half_pixel"), (4, 256)),
        (architectures.unet(2, upsampling="align_corners"), (4, 8, 256)),
        (architectures.upscaler(), (1, 64)),
        (architectures.vocoder(), (1, 300)),
    ],
)
def test_a_tiny_input_gives_the_same_fields(net, sizes):
    reports = [rfgraph.analyze(net.model(), size=size) for size in sizes]
    assert len({tuple((row.rf, row.stride, row.status) for row in report) for report in reports}) == 1
    assert rfgraph.verify(net.model(), size=sizes[-1]).fields == len(reports[-1])


def test_a_pixel_shuffle_by_reshapes_on_a_map_of_one_cell():
    net = Net([1, 1, 1, 1])
    blocks = net.op("Reshape", net.conv("x", 3, pad=1, channels=(1, 8)), [1, 2, 2, 2, 1, 1])
    net.conv(
        net.op("Reshape", net.op("Transpose", blocks, perm=[0, 1, 4, 2, 5, 3]), [1, 2, 2, 2]), 3, pad=1, channels=(2, 1)
    )
    assert (last(net).rf, last(net).stride, last(net).global_via) == ((4, 4), (0.5, 0.5), None)


def test_axes_are_inferred():
    channels_last = Net([1, 20, 30, 3])
    channels_last.conv(channels_last.op("Transpose", "x", perm=[0, 3, 1, 2]), [3, 5], channels=(3, 2))
    assert (rfgraph.analyze(channels_last.model()).inputs[0].axes, last(channels_last).rf) == ((1, 2), (3, 5))
    assert rfgraph.analyze(architectures.speech_encoder().model()).inputs[0].axes == (1,)


def test_a_gate_is_left_out_and_named():
    net = Net([1, 1, 16, 16])
    x = net.conv("x", 3, pad=1)
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x, name="squeeze"), 1))
    net.conv(net.op("Mul", x, gate), 3, pad=1)
    assert (last(net).rf, last(net).global_via) == ((5, 5), "squeeze")


def test_a_window_that_covers_the_map_is_local_until_it_is_broadcast():
    net = Net([1, 1, 8])
    net.op("Mul", net.conv("x", 3, pad=1), net.pool("x", 8, 8, name="cover"), name="gate")
    report = rfgraph.analyze(net.model())
    assert (report["cover"].rf, report["cover"].global_via) == ((8,), None)
    assert (report["gate"].rf, report["gate"].global_via) == ((3,), "gate")


def test_an_axis_that_is_pooled_away_leaves_the_other_its_field():
    net = Net([1, 1, 16, 40])
    net.conv(net.op("ReduceMean", net.conv("x", 3, pad=1), [2], keepdims=0), 5, rank=1)
    assert last(net).rf == (None, 7)


def test_a_path_that_is_global_along_one_axis_is_left_out_of_both():
    net = Net([1, 1, 16, 16])
    x = net.conv("x", 3, pad=1)
    net.op("Mul", x, net.conv(net.op("ReduceMean", x, [3], name="strip"), [7, 1], pad=[3, 0, 3, 0]))
    assert (last(net).rf, last(net).global_via) == ((3, 3), "strip")


@pytest.mark.parametrize("written_as", ["pad", "slices", "roll"])
def test_wrap_around_is_a_border_effect(written_as):
    net = Net([1, 1, 12])
    head, tail = net.op("Slice", "x", [0], [1], [2]), net.op("Slice", "x", [-1], [12], [2])
    if written_as == "pad":
        padded = net.op("Pad", "x", [0, 0, 1, 0, 0, 1], mode="wrap")
    else:
        padded = net.op(
            "Concat", tail, *(["x", head] if written_as == "slices" else [net.op("Slice", "x", [0], [-1], [2])]), axis=2
        )
    net.conv(padded, 3, name="out")
    report = rfgraph.analyze(net.model())
    assert (report["out"].rf, report.region("out", 0).box) == ((3,), [[0, 11]])
    assert_regions_are_real(report, net.model())
    assert "wraps" in report.tiling().seams[0].reason


def test_a_branch_in_one_axis_padding_adds_nothing_along_the_other():
    net = Net([1, 1, 7, 7])
    net.op("Add", net.op("Pad", net.conv("x", [5, 1], pad=[2, 0, 2, 0]), [0, 0, 0, 2, 0, 0, 0, -2]), "x")
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


def test_padded_channels_depend_on_nothing():
    net = Net([1, 1, 9])
    net.op("Add", net.op("Pad", net.conv("x", 5, pad=2), [0, 0, 0, 0, 1, 0]), net.conv("x", 1, channels=(1, 2)))
    assert_regions_are_real(rfgraph.analyze(net.model()), net.model())


def test_a_class_token_is_no_position():
    net = Net([1, 1, 8, 8])
    tokens = net.op("Reshape", net.conv("x", 2, 2), [1, 1, 16])
    net.op("Slice", net.op("Pad", tokens, [0, 0, 1, 0, 0, 0], name="tokens"), [0], [1], [2])
    assert last(net).rf is None
    assert_regions_are_real(rfgraph.analyze(net.model("tokens")), net.model("tokens"))


@pytest.mark.parametrize(
    ("net", "rf"), [(architectures.chain(3000), 6001), (architectures.dense_blocks(3000, None), 3001)]
)
def test_deep_networks(net, rf):
    report = rfgraph.analyze(net.model())
    assert report.layers[-1].rf == (rf, rf)
    assert report.explain().axes[0].widest[-1].field == rf


def test_channels_that_a_pool_passes_with_a_kernel_of_one_are_no_axis():
    net = Net([1, 16, 16, 3])
    lifted = net.op("Reshape", "x", [1, 1, 16, 16, 3])
    pooled = net.op("Conv", lifted, net.weight(1, 1, 2, 2, 1), strides=[2, 2, 1])
    net.conv(net.op("Transpose", net.op("Reshape", pooled, [1, 8, 8, 3]), perm=[0, 3, 1, 2]), 1, channels=(3, 2))
    assert rfgraph.analyze(net.model()).input().axes == (1, 2)
