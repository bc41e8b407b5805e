"""Caffe's layers and its forks', against the sizes and positions that their sources define."""

import pytest
from conftest import conv, layer, pool

import rfgraph


def last(path, **options):
    return rfgraph.analyze(path, **options).layers[-1]


@pytest.mark.parametrize(
    ("length", "fields", "size"),
    [
        (8, "kernel_size: 3 stride: 2", 4),
        (8, "kernel_size: 3 stride: 2 round_mode: FLOOR", 3),
        (8, "kernel_size: 3 stride: 2 ceil_mode: false", 3),
        (8, "kernel_size: 3 stride: 2 torch_pooling: true", 3),
        (8, "kernel_size: 3", 6),
        (6, "kernel_size: 1 stride: 2", 4),  # unpadded, an empty last window survives
        (5, "kernel_size: 2 stride: 2 pad: 1", 3),
        (6, "kernel_h: 1 kernel_w: 3 stride: 2 pad_w: 1", 3),  # padding one axis clips both
    ],
)
def test_pooling_rounds_as_caffe_does(prototxt, length, fields, size):
    assert last(prototxt(pool("p", fields=fields), shape=(1, 1, length, length))).shape[2] == size


def test_an_empty_window_reads_nothing(prototxt):
    report = rfgraph.analyze(prototxt(pool("p", fields="kernel_size: 1 stride: 2"), shape=(1, 1, 6, 6)))
    assert (report.region("p", (2, 2)).box, report.region("p", (3, 2)).box) == ([[4, 4], [4, 4]], None)


@pytest.mark.parametrize(
    ("fields", "shape", "rf"),
    [
        ("kernel_size: 3 kernel_size: 5", (30, 28), (3, 5)),
        ("kernel_size: [3, 5] stride: [1, 2]", (30, 14), (3, 5)),
        ("kernel_h: 1 kernel_w: 7 pad_w: 3", (32, 32), (1, 7)),
        ("kernel_size: 3 dilation: 2", (28, 28), (5, 5)),
        ("kernel_size: 3 hole: 4", (24, 24), (9, 9)),
        ("kernel_size: 3 filter_stride_h: 2", (28, 30), (5, 3)),
        ("kernel_size: 010, stride: 0x2; from_a_fork { x: [1, 2] }", (13, 13), (8, 8)),
        ("kernel_size: 33 stride: 2", (1, 1), (33, 33)),  # the division rounds toward zero
    ],
)
def test_convolution_fields(prototxt, fields, shape, rf):
    row = last(prototxt(conv("c", fields=fields)))
    assert (row.shape[2:], row.rf) == (shape, rf)


def test_three_generations_in_one_file(prototxt):
    report = rfgraph.analyze(
        prototxt(
            'layers { layer { name: "pad" type: "padding" pad: 2 } bottom: "data" top: "padded" }',
            'layers { layer { name: "v0" type: "conv" num_output: 2 kernelsize: 5 pad: 9 }'
            ' bottom: "padded" top: "v0" }',
            "layers < name: 'v' '1' type: POOLING bottom: 'v0' top: 'v1' pooling_param: < kernel_size: 2 stride: 2 > >",
            "layers { name: 'by number' type: 18 bottom: 'v1' top: 'v1' }",
            conv("v2", "v1"),
        )
    )
    assert [(row.name, row.shape[2], row.rf[0]) for row in report] == [
        ("v0", 32, 5),
        ("v1", 16, 6),
        ("by number", 16, 6),
        ("v2", 16, 10),
    ]


@pytest.mark.parametrize(
    ("declaration", "shape"),
    [
        ('input: "data" input_dim: 2 input_dim: 3 input_dim: 20 input_dim: 30 input_dim: 7', (2, 3, 20, 30)),
        (layer("in", "Input", "", "input_param { shape { dim: [1, 1, 20, 30] } }", "data"), (1, 1, 20, 30)),
        (
            layer("in", "DummyData", "", "dummy_data_param { num: 1 channels: 2 height: 20 width: 30 }", "data"),
            (1, 2, 20, 30),
        ),
        (
            layer("in", "Data", "", "transform_param { crop_size: 27 } data_param { batch_size: 8 }", "data label"),
            (8, 3, 27, 27),
        ),
        (
            layer("in", "ImageData", "", "image_data_param { new_height: 20 new_width: 30 is_color: false }", "data"),
            (1, 1, 20, 30),
        ),
        (
            layer(
                "in", "MemoryData", "", "memory_data_param { batch_size: 2 channels: 5 height: 20 width: 30 }", "data"
            ),
            (2, 5, 20, 30),
        ),
        (
            layer("in", "AnnotatedData", "", "transform_param { resize_param { height: 30 width: 40 } }", "data"),
            (1, 3, 30, 40),
        ),
        ('layers { name: "in" type: DATA top: "data" data_param { crop_size: 21 } }', (1, 3, 21, 21)),
    ],
)
def test_ways_to_declare_an_input(prototxt, declaration, shape):
    report = rfgraph.analyze(prototxt(declaration, conv("c"), shape=None))
    assert ([each.shape for each in report.inputs], report.warnings) == ([shape], [])


def test_a_bottom_that_nothing_produces_is_an_input(prototxt):
    report = rfgraph.analyze(prototxt(conv("c", "image"), shape=None))
    assert (report.inputs[0].name, report["c"].rf) == ("image", (3, 3))
    assert "nothing produces 'image'" in report.warnings[0]


@pytest.mark.parametrize(("phase", "rf"), [("test", 3), ("TRAIN", 5)])
def test_phases(prototxt, phase, rf):
    twins = [("include { phase: TRAIN }", 5), ("exclude { phase: TRAIN }", 3), ('include { stage: "other" }', 7)]
    layers = [
        layer("c", "Convolution", "data", f"{rule} convolution_param {{ num_output: 1 kernel_size: {size} }}")
        for rule, size in twins
    ]
    assert [row.rf for row in rfgraph.analyze(prototxt(*layers), phase=phase)] == [(rf, rf)]


def test_in_place_layers_and_repeated_names(prototxt):
    report = rfgraph.analyze(
        prototxt(
            conv("c"), pool("p", "c", "kernel_size: 3 pad: 1", tops="c"), pool("p", "c", "kernel_size: 3", tops="d")
        )
    )
    assert [report[name].rf[0] for name in ("c", "p", "d")] == [3, 5, 7]


@pytest.mark.parametrize(
    ("kind", "params", "shape", "rf", "is_global"),
    [
        ("LRN", "", (1, 4, 32, 32), 3, False),
        ("LRN", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 }", (1, 4, 32, 32), 5, False),
        ("BatchNorm", "", (1, 4, 32, 32), 3, False),
        ("BatchNorm", "batch_norm_param { use_global_stats: false }", (1, 4, 32, 32), 3, True),
        ("BN", "bn_param { bn_mode: INFERENCE }", (1, 4, 32, 32), 3, False),
        ("MVN", "", (1, 4, 32, 32), 3, True),
        ("Normalize", "", (1, 4, 32, 32), 3, True),
        ("Normalize", "norm_param { across_spatial: false }", (1, 4, 32, 32), 3, False),
        ("Softmax", "", (1, 4, 32, 32), 3, False),
        ("Softmax", "softmax_param { axis: 2 }", (1, 4, 32, 32), 3, True),
        (
            "Deconvolution",
            "convolution_param { num_output: 1 kernel_size: 4 stride: 2 pad: 1 }",
            (1, 1, 64, 64),
            4,
            False,
        ),
        ("Im2col", "convolution_param { kernel_size: 3 }", (1, 36, 30, 30), 5, False),
        ("ConvolutionDepthwise", "convolution_param { num_output: 9 kernel_size: 3 }", (1, 4, 30, 30), 5, False),
        ("Interp", "interp_param { zoom_factor: 2 }", (1, 4, 63, 63), 4, False),
        ("Interp", "interp_param { shrink_factor: 4 pad_end: -3 }", (1, 4, 8, 8), 3, False),
        ("Upsample", "upsample_param { scale: 2 }", (1, 4, 64, 64), 3, False),
        ("Permute", "permute_param { order: [0, 2] }", (1, 32, 4, 32), 3, False),
        ("Flatten", "flatten_param { axis: 2 }", (1, 4, 1024), 3, False),
        ("Reshape", "reshape_param { shape { dim: [0, 2, -1, 0] } }", (1, 2, 64, 32), 3, False),
        ("Tile", "tile_param { tiles: 3 }", (1, 12, 32, 32), 3, False),
        ("ShuffleChannel", "shuffle_channel_param { group: 2 }", (1, 4, 32, 32), 3, False),
        ("ArgMax", "argmax_param { axis: 1 }", (1, 1, 32, 32), 3, False),
        ("ArgMax", "argmax_param { top_k: 5 out_max_val: true }", (1, 2, 5, 1), None, True),
        ("InnerProduct", "inner_product_param { num_output: 7 }", (1, 7), None, True),
        ("Pooling", "pooling_param { global_pooling: true }", (1, 4, 1, 1), None, True),
        ("SPP", "spp_param { pyramid_height: 3 }", (1, 84), None, True),
        ("Reduction", "reduction_param { axis: 1 }", (1,), None, True),
        ("SoftmaxWithLoss", "", (), None, True),
    ],
)
def test_layers_after_a_3x3_convolution(prototxt, kind, params, shape, rf, is_global):
    row = last(prototxt(conv("c"), layer("y", kind, "c", params)))
    assert (row.shape, row.rf and row.rf[-1], bool(row.global_via), row.status) == (shape, rf, is_global, "exact")


@pytest.mark.parametrize(
    "gated", [layer("y", "Scale", "c gate", "scale_param { axis: 0 }"), layer("y", "Axpy", "gate c c")]
)
def test_squeeze_excite(prototxt, gated):
    gate = layer("gate", "InnerProduct", "c", "inner_product_param { num_output: 4 }")
    row = last(prototxt(conv("c"), gate, gated))
    assert (row.shape, row.rf, row.global_via) == ((1, 4, 32, 32), (3, 3), "gate")


def test_crop_reads_only_the_shape_of_its_second_bottom(prototxt):
    report = rfgraph.analyze(
        prototxt(conv("small", fields="kernel_size: 9"), layer("y", "Crop", "data small", "crop_param { offset: 2 }"))
    )
    assert report.region("y", (0, 0)).box == [[2, 2], [2, 2]]


def test_old_fcn_crop_lines_up_centres(prototxt):
    """FCN-32s: the offset that later versions of the net write out is 19."""
    layers, x = [conv("c0", fields="kernel_size: 3 pad: 100")], "c0"
    for stage in range(5):
        layers.append(pool(f"p{stage}", x))
        x = f"p{stage}"
    layers += [conv("fc6", x, "kernel_size: 7"), conv("up", "fc6", "kernel_size: 64 stride: 32", "Deconvolution")]
    old = rfgraph.analyze(
        prototxt(
            *layers, 'layers { name: "y" type: CROP bottom: "up" bottom: "data" top: "y" }', shape=(1, 3, 100, 100)
        )
    )
    new = rfgraph.analyze(
        prototxt(*layers, layer("y", "Crop", "up data", "crop_param { offset: 19 }"), shape=(1, 3, 100, 100))
    )
    assert [old.region("y", (at, at)) for at in range(33)] == [new.region("y", (at, at)) for at in range(33)]


def test_slice_and_concat_on_a_spatial_axis(prototxt):
    cut = layer("cut", "Slice", "c", "slice_param { axis: 3 slice_point: 10 }", "left right")
    report = rfgraph.analyze(prototxt(conv("c"), cut, layer("y", "Concat", "right left", "concat_param { axis: 3 }")))
    assert [report.region("y", (5, column)).box[1] for column in (0, 23)] == [[9, 11], [0, 2]]


def test_unet_fork_crops_the_skip(prototxt):
    report = rfgraph.analyze(prototxt(conv("c"), conv("small", "c", "kernel_size: 5"), layer("y", "Concat", "small c")))
    assert (report.region("y", (0, 7, 0, 0)).box, len(report.warnings)) == ([[1, 3], [1, 3]], 1)


def test_any_other_mismatch_in_a_concat_does_not_fit(prototxt):
    report = rfgraph.analyze(
        prototxt(conv("c"), conv("small", fields="kernel_size: 5"), layer("y", "Concat", "small c"))
    )
    assert "'y' does not fit" in report.warnings[0]


def test_a_data_layer_of_another_phase_lends_its_shape(prototxt):
    data = layer("in", "Data", "", "include { phase: TRAIN } transform_param { crop_size: 33 }", "data label")
    report = rfgraph.analyze(prototxt(data, conv("c"), layer("loss", "SoftmaxWithLoss", "c label"), shape=None))
    assert ([each.shape for each in report.inputs], report["loss"].status) == ([(1, 3, 33, 33)], "exact")


def test_segnet_unpooling_reads_the_mask(prototxt):
    layers = [conv("c"), pool("p", "c", tops="p mask"), conv("thin", "data", "kernel_size: 1 stride: 2")]
    report = rfgraph.analyze(prototxt(*layers, layer("y", "Upsample", "thin mask", "upsample_param { scale: 2 }")))
    assert (report["y"].shape, report.region("y", (5, 4)).box) == ((1, 4, 32, 32), [[3, 6], [3, 6]])


def test_reorg_keeps_darknets_indexing(prototxt):
    layers = [
        pool("p", fields="kernel_size: 1"),
        layer("y", "Reorg", "p", "reorg_param { stride: 2 }"),
        conv("c", "y", "kernel_size: 1"),
    ]
    report = rfgraph.analyze(prototxt(*layers, shape=(1, 64, 26, 26)))
    assert report["y"].shape == (1, 256, 13, 13)
    assert report.region("c", (0, 0, 3, 3)).box == [[5, 8], [6, 7]]


def test_c3d(prototxt):
    fields = "kernel_size: 3 kernel_depth: 5 temporal_stride: 2 pad: 1"
    row = last(prototxt(conv("c", fields=fields, kind="CONVOLUTION3D"), shape=(1, 3, 16, 8, 8)))
    assert (row.shape, row.rf, row.stride) == ((1, 4, 6, 8, 8), (5, 3, 3), (2, 1, 1))


def test_detectors(prototxt):
    report = rfgraph.analyze(
        prototxt(
            conv("c"),
            layer("priors", "PriorBox", "c data", "prior_box_param { min_size: 30 aspect_ratio: 2 }"),
            layer("rois", "Python", "c", "python_param { module: 'rpn.proposal_layer' layer: 'ProposalLayer' }"),
            layer("pooled", "ROIPooling", "c rois", "roi_pooling_param { pooled_h: 7 pooled_w: 7 }"),
            layer("own", "Python", "c", "python_param { module: 'mine' layer: 'Mine' }"),
        )
    )
    assert {row.name: row.status for row in report} == {
        "c": "exact",
        "rois": "dynamic",
        "pooled": "dynamic",
        "own": "unknown",
    }


def test_recurrent_time_is_axis_0(prototxt):
    plan = rfgraph.analyze(
        prototxt(layer("y", "LSTM", "data", "recurrent_param { num_output: 4 }"), shape=(20, 1, 8))
    ).tiling()
    assert (plan.axes, plan.causal, plan.history) == ([0], [True], [None])
