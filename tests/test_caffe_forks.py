"""The layers of Caffe's forks, against the index arithmetic of their sources."""

from math import ceil

import pytest
from conftest import conv, layer, pool

import rfgraph

CELLS = pool("cells", fields="kernel_size: 1")  # marks the spatial axes, and reads one cell


def after_cells(prototxt, kind, params="", bottoms="cells", shape=(1, 4, 12, 16)):
    return rfgraph.analyze(prototxt(CELLS, layer("y", kind, bottoms, params), shape=shape))


def span(cells, length):
    inside = [cell for cell in cells if 0 <= cell < length]
    return [min(inside), max(inside)] if inside else None


@pytest.mark.parametrize(
    ("kind", "params", "shape", "unit", "cell"),
    [
        ("Flip", "", (1, 4, 12, 16), (0, 0, 2, 3), (2, 12)),
        ("Flip", "flip_param { flip_width: false flip_height: true }", (1, 4, 12, 16), (0, 0, 2, 3), (9, 3)),
        ("Reverse", "reverse_param { axis: 3 }", (1, 4, 12, 16), (0, 0, 2, 3), (2, 12)),
        ("Transpose", "transpose_param { dim: [3, 2, 0, 1] }", (16, 12, 1, 4), (3, 2, 0, 0), (2, 3)),
        ("CropCenter", "crop_center_param { crop_size: [0, 0, 2, 3] }", (1, 4, 8, 10), (0, 0, 1, 1), (3, 4)),
        ("PADDING", "padding_param { pad_beg: -2 pad_end: -3 }", (1, 4, 7, 11), (0, 0, 1, 0), (3, 2)),
        ("Padding", "padding_param { pad_beg: 2 pad_end: 1 }", (1, 4, 15, 19), (0, 0, 2, 5), (0, 3)),
        ("Tiling", "tiling_param { tile_dim: 2 }", (1, 1, 24, 32), (0, 0, 5, 6), (2, 3)),
        ("Unpooling", "unpooling_param { kernel_size: 2 stride: 2 }", (1, 4, 24, 32), (0, 0, 4, 6), (2, 3)),
        ("Unpooling", "unpooling_param { kernel_size: 2 stride: 2 }", (1, 4, 24, 32), (0, 0, 5, 6), None),
        (
            "Unpooling",
            "unpooling_param { unpool: AVE kernel_size: 2 stride: 2 unpool_h: 23 unpool_w: 31 }",
            (1, 4, 23, 31),
            (0, 0, 5, 7),
            (2, 3),
        ),
        ("Resample", "resample_param { type: NEAREST height: 6 width: 8 }", (1, 4, 6, 8), (0, 0, 1, 2), (3, 5)),
        ("MaskResize", "mask_resize_param { output_height: 6 output_width: 4 }", (1, 4, 6, 4), (0, 0, 1, 2), (2, 8)),
        ("Insanity", "", (1, 4, 12, 16), (0, 0, 2, 3), (2, 3)),
        ("Mean", "mean_param { operation: SUBTRACT value: 0.4 }", (1, 4, 12, 16), (0, 0, 2, 3), (2, 3)),
        ("ChannelNorm", "", (1, 1, 12, 16), (0, 0, 2, 3), (2, 3)),
        ("BatchReduction", "batch_reduction_param { reduction_param { axis: 1 } }", (1, 12, 16), (0, 2, 3), (2, 3)),
    ],
)
def test_layers_that_read_one_cell(prototxt, kind, params, shape, unit, cell):
    report = after_cells(prototxt, kind, params)
    box = cell and [[at, at] for at in cell]
    assert (report["y"].shape, report["y"].status, report.region("y", unit).box) == (shape, "exact", box)


def test_unpooling_reads_the_window_that_chose_the_mask(prototxt):
    report = rfgraph.analyze(
        prototxt(
            conv("c"),
            pool("p", "c", tops="p mask"),
            layer("up", "Unpooling", "p mask", "unpooling_param { unpool: MAX kernel_size: 2 stride: 2 }"),
            conv("y", "up"),
        )
    )
    assert (report["y"].shape, report["y"].stride) == ((1, 4, 32, 32), (1, 1))
    assert report.region("up", (5, 4)).box == [[3, 6], [3, 6]]


@pytest.mark.parametrize(
    ("kernel", "pad", "farthest", "stride", "step"), [(1, 4, 4, 1, 2), (3, 1, 5, 2, 2), (3, 6, 3, 3, 1)]
)
@pytest.mark.parametrize(("kind", "way"), [("Correlation", 0), *(("Correlation1D", way) for way in (-1, 0, 1))])
def test_correlation(prototxt, kind, way, kernel, pad, farthest, stride, step):
    fields = f"kernel_size: {kernel} pad: {pad} max_displacement: {farthest} stride_1: {stride} stride_2: {step}"
    net = prototxt(
        'input: "other" input_shape { dim: [1, 3, 32, 32] }',
        layer("y", kind, "data other", f"correlation_param {{ {fields} single_direction: {way} }}"),
    )
    report, radius = rfgraph.analyze(net), farthest // step
    steps = {-1: range(-radius - 1, 0), 0: range(-radius, radius + 1), 1: range(radius + 1)}[way]
    across = (farthest - pad, [each * step for each in steps])
    axes = [across if kind == "Correlation" else (0, [0]), across]
    sizes = [ceil((32 - 2 * start - kernel + 1) / stride) for start, _ in axes]
    assert report["y"].shape == (1, len(axes[0][1]) * len(steps), *sizes)
    for unit in (3, 5, min(sizes) - 4):
        patches = [range(unit * stride + start, unit * stride + start + kernel) for start, _ in axes]
        shifted = [[cell + shift for cell in patch for shift in shifts] for patch, (_, shifts) in zip(patches, axes)]
        assert report.region("y", (unit, unit), input="data").box == [span(patch, 32) for patch in patches]
        assert report.region("y", (unit, unit), input="other").box == [span(cells, 32) for cells in shifted]


@pytest.mark.parametrize(
    ("kind", "params", "size", "centres", "radii"),
    [
        ("Resample", "resample_param { height: 3 width: 4 }", (3, 4), (5.5, 9.5), (4, 4)),
        ("Resample", "resample_param { height: 3 width: 4 antialias: false }", (3, 4), (5.5, 9.5), (1, 1)),
        ("Resample", "resample_param { height: 6 width: 4 }", (6, 4), (3.5, 8.5), (2, 4)),  # centred by the other axis
        ("Downsample", "downsample_param { top_height: 3 top_width: 6 }", (3, 6), (5.5, 6), (5.5, 3)),
    ],
)
def test_flownets_resamplings(prototxt, kind, params, size, centres, radii):
    report = after_cells(prototxt, kind, params)
    read = [
        span([cell for cell in range(length) if abs(cell - centre) < radius], length)
        for length, centre, radius in zip((12, 16), centres, radii)
    ]
    assert (report["y"].shape[2:], report.region("y", (1, 2)).box) == (size, read)


@pytest.mark.parametrize("phase", ["test", "train"])
def test_a_dense_block_is_its_layers_written_out(prototxt, phase):
    fields = "denseblock_param { numTransition: 3 initChannel: 4 growthRate: 4 }"
    block = rfgraph.analyze(prototxt(conv("x0"), layer("x3", "DenseBlock", "x0", fields)), phase=phase)["x3"]
    layers = [conv("x0")]
    for at in range(3):
        layers += [layer(f"n{at}", "BatchNorm", f"x{at}"), conv(f"c{at}", f"n{at}")]
        layers.append(layer(f"x{at + 1}", "Concat", f"x{at} c{at}"))
    plain = rfgraph.analyze(prototxt(*layers), phase=phase)["x3"]
    assert (block.shape, block.rf, block.path_min) == (plain.shape, (9, 9), plain.path_min)
    assert bool(block.global_via) == (phase == "train")


def test_auto_crop_lines_up_centres(prototxt):
    report = rfgraph.analyze(prototxt(conv("c", fields="kernel_size: 3 pad: 5"), layer("y", "AutoCrop", "c data")))
    assert report.region("y", (10, 20)).box == [[9, 11], [19, 21]]


def test_c3d_keeps_a_last_window_in_the_padding(prototxt):
    fields = "pooling3d_param { pool: AVE kernel_size: 2 stride: 2 pad: 1 kernel_depth: 1 temporal_stride: 2 }"
    report = rfgraph.analyze(prototxt(layer("y", "Pooling3D", params=fields), shape=(1, 3, 4, 5, 5)))
    assert report["y"].shape[2:] == (3, 4, 4)


def test_windows_given_as_shapes(prototxt):
    window = "kernel_shape { dim: [3, 3, 5] } stride_shape { dim: [1, 2, 2] }"
    report = rfgraph.analyze(
        prototxt(
            conv("c", fields=f"{window} pad_shape {{ dim: [1, 1, 2] }}", kind="NdConvolution"),
            layer("p", "NdPooling", "c", f"pooling_param {{ {window} }}"),
            shape=(1, 3, 8, 16, 16),
        )
    )
    assert [(row.shape[2:], row.rf) for row in report] == [((8, 8, 8), (3, 3, 5)), ((6, 3, 2), (5, 7, 13))]


@pytest.mark.parametrize(
    ("fields", "shape", "gives", "unit", "last"),
    [("", (20, 2, 3, 4), (20, 2, 8), (5, 0, 0), 5), ("batch_size: 2", (20, 3), (20, 8), (5, 0), 5)],
)
def test_lstm_with_a_block_of_its_own(prototxt, fields, shape, gives, unit, last):
    net = prototxt(layer("y", "Lstm", params=f"lstm_param {{ num_output: 8 {fields} }}"), shape=shape)
    report = rfgraph.analyze(net)
    assert (report["y"].shape, report["y"].status) == (gives, "exact")
    assert report.region("y", unit).box[0][1] == last


@pytest.mark.parametrize(
    ("kind", "params", "phase", "seamless"),
    [
        ("Scale", "", "test", True),
        ("Scale", "scale_param { num_axes: 0 }", "test", True),
        ("Bias", "bias_param { axis: 0 num_axes: 2 }", "test", True),
        ("Bias", "bias_param { axis: 2 num_axes: 2 }", "test", False),
        ("Scale", "scale_param { axis: -1 }", "test", False),
        ("Scale", "scale_param { num_axes: -1 }", "test", False),
        ("PReLU", "", "test", True),
        ("BatchNorm", "", "test", True),
        ("Mean", 'mean_param { file: "mean.binaryproto" }', "test", False),
        ("Local", "local_param { num_output: 2 kernel_size: 3 pad: 1 }", "test", False),
        ("Dropout", "", "test", True),
        ("Dropout", "", "train", False),
    ],
)
def test_parameters_for_each_position_withhold_the_yes(prototxt, kind, params, phase, seamless):
    plan = rfgraph.analyze(prototxt(conv("c"), layer("y", kind, "c", params)), phase=phase).tiling()
    assert (plan.seamless is True) == seamless


@pytest.mark.parametrize("kind", ["PReLU", "BatchNorm", "Scale"])
def test_parameters_for_each_channel_are_for_each_position_if_the_map_is_turned(prototxt, kind):
    turned = layer("t", "Permute", "c", "permute_param { order: [0, 2, 1, 3] }")
    assert rfgraph.analyze(prototxt(conv("c"), turned, layer("y", kind, "t"))).tiling().seamless is not True


@pytest.mark.parametrize(
    ("kind", "params", "status", "is_global"),
    [
        ("Yolov3", "", "exact", True),
        ("Python", "python_param { layer: 'DiceLoss' }", "exact", True),
        ("NeverSeenLoss", "", "bound", True),
        ("MarginInnerProduct", "margin_inner_product_param { num_output: 5 }", "exact", True),
        ("MultiStageMeanfield", "", "exact", True),
        ("LabelSpecificAdd", "", "exact", False),
        ("Gather", "", "exact", False),
        ("BoxOutput", "", "dynamic", False),
    ],
)
def test_layers_that_read_labels(prototxt, kind, params, status, is_global):
    feed = layer("feed", "Data", "", "transform_param { crop_size: 32 }", "data label")
    row = rfgraph.analyze(prototxt(feed, conv("c"), layer("y", kind, "c label", params), shape=None))["y"]
    assert (row.status, bool(row.global_via)) == (status, is_global)


def test_an_unlisted_loss_whose_top_is_read_is_unknown(prototxt):
    report = rfgraph.analyze(prototxt(conv("c"), layer("map", "NeverSeenLoss", "c"), conv("y", "map")))
    assert report["y"].status == "unknown"


def test_a_loss_after_an_unknown_layer_is_unknown(prototxt):
    report = rfgraph.analyze(prototxt(conv("c"), layer("odd", "NeverSeen", "c"), layer("y", "L1Loss", "odd")))
    assert report["y"].status == "unknown"


@pytest.mark.parametrize(
    ("fused", "rf"),
    [(conv("y", "narrow wide"), 7), (pool("y", "narrow wide", "kernel_size: 3 fused_eltwise: true"), 9)],
)
def test_a_sum_that_is_fused_into_a_window(prototxt, fused, rf):
    row = rfgraph.analyze(prototxt(conv("narrow"), conv("wide", fields="kernel_size: 7 pad: 3"), fused))["y"]
    assert (row.rf, row.global_via) == ((rf, rf), None)


def test_a_pool_inside_a_convolution_is_named_as_a_doubt(prototxt):
    fields = "convolution_param { num_output: 4 kernel_size: 3 } pooling_param { kernel_size: 2 stride: 2 }"
    report = rfgraph.analyze(prototxt(layer("y", "Convolution", params=fields)))
    assert report["y"].stride == (1, 1)
    assert "pooling_param" in report.warnings[0]
