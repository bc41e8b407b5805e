"""Every Caffe layer's rule, against a few lines of NumPy that read the same cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from conftest import layer
from dependence import ALL_AXES, Leeway, assert_fields_are_real, shape_faults
from numpy.lib.stride_tricks import sliding_window_view

import rfgraph
from rfgraph.importers.caffe import RULES

IMAGE, CLIP, STEPS = (2, 4, 5, 6), (2, 2, 5, 4, 4), (5, 2, 3)
# Further bottoms, each made from the data.
FEEDS = {
    "mirror": layer("mirror", "Flip"),
    "gate": layer("gate", "Pooling", params="pooling_param { global_pooling: true }"),
    "plane": layer("plane", "ChannelNorm"),
    "half": layer("half", "Pooling", params="pooling_param { kernel_size: 2 stride: 2 }", tops="half places"),
    "inner": layer("inner", "Pooling", params="pooling_param { kernel_size: 3 }"),
    "fixed": layer("fixed", "Parameter", "", "parameter_param { shape { dim: 2 } }"),
    "flat": layer("flat", "Reshape", params="reshape_param { shape { dim: [1, 2, -1] } }"),
}


@dataclass(eq=False)
class Case:
    name: str
    layers: list[str]
    x: np.ndarray
    twin: Callable
    leeway: Leeway

    def run(self, x):
        return [np.asarray(self.twin(x))]


CASES = {}


def case(types, twin, params="", bottoms="data", shape=IMAGE, then=None, **leeway):
    """`then` is the type, bottoms and fields of a layer that reads the top, `made`."""
    for name in types.split():
        feeds = [text for top, text in FEEDS.items() if top in f"{bottoms} {then and then[1]}".split()]
        own = [layer("made", name, bottoms, params), layer("y", *then)] if then else [layer("y", name, bottoms, params)]
        CASES[name] = Case(name, feeds + own, np.zeros(shape), twin, Leeway(**leeway))


def mirror(x):
    return x[..., ::-1]


def summed(x, *axes):
    """Each cell reads all along these axes."""
    return np.broadcast_to(x.sum(axes, keepdims=True), x.shape)


def mixed(x, channels):
    return np.repeat(x.sum(1, keepdims=True), channels, 1)


def windows(x, size, stride=1, pads=(0, 0)):
    axes = tuple(range(2, x.ndim))
    views = sliding_window_view(np.pad(x, [(0, 0)] * 2 + [pads] * len(axes)), [size] * len(axes), axes)
    return views.sum(tuple(range(x.ndim, views.ndim)))[(..., *[slice(None, None, stride)] * len(axes))]


def enlarged(x, factor):
    for axis in range(2, x.ndim):
        x = x.repeat(factor, axis)
    return x


def bilinear(x, positions, width=1.0):
    """`positions(length)` says where the outputs lie along an axis of that length."""
    for axis in (2, 3):
        distances = abs(positions(x.shape[axis])[:, None] - np.arange(x.shape[axis]))
        x = np.moveaxis(np.tensordot(np.maximum(1 - distances / width, 0), x, (1, axis)), 0, axis)
    return x


def shuffled(x):
    batch, channels, height, width = x.shape
    return (
        x.reshape(batch, -1, 2, 2, height, width)
        .transpose(0, 1, 4, 2, 5, 3)
        .reshape(batch, channels // 4, 2 * height, -1)
    )


def darknet(x):
    batch, channels, height, width = x.shape
    k, j, i = np.indices(x.shape[1:])
    offset, fewer = np.divmod(k, channels // 4)
    source = 2 * i + offset % 2 + 2 * width * (2 * j + offset // 2 + 2 * height * fewer)
    return x.reshape(batch, -1)[:, source].reshape(batch, 4 * channels, height // 2, width // 2)


def dense_block(x):
    for _ in range(2):
        x = np.concatenate([x, windows(mixed(x, 2), 3, pads=(1, 1))], 1)
    return x


def compared(x, rows):
    """Each channel stands for one shift, and is taken to read them all."""
    padded = np.pad(mixed(x, 3 * rows), [(0, 0), (0, 0), (rows // 2,) * 2, (1, 1)])
    return sliding_window_view(padded, (rows, 3), (2, 3)).sum((4, 5))


case(
    """
    AbsVal Arccos BNLL Clip Cosine ELU Exp HardSigmoid HardSwish LeakyReLU Log Mish NegReLU Power ReLU ReLU6 SeLu
    Sigmoid SoftTruncation Swish TanH Threshold Truncation Split Dropout DropoutChannel Insanity SeLuDropout
    SpatialDropout SpatialDropoutLayer PReLU EltwiseAffine Mean Scale Bias BatchNorm SyncBN Gather Scatter
    BiasChannel LabelSpecificAdd LabelSpecificMargin LabelSpecificRescale
    """,
    np.copy,
)
case("BN", np.copy, "bn_param { bn_mode: INFERENCE }")
case("Eltwise EltwiseProduct", lambda x: x * mirror(x), bottoms="data mirror")
case("Axpy", lambda x: summed(x, 2, 3) * x + mirror(x), bottoms="gate data mirror")
case("MaskPooling ChannelScale", lambda x: x * summed(x, 1), bottoms="data plane")
case("AssistedExcitation", lambda x: x + summed(x, 1), bottoms="data fixed plane")
case("ChannelNorm", lambda x: mixed(x, 1))
case("MVN InstanceNorm", lambda x: x - summed(x, 2, 3))
case("GroupNorm", lambda x: x - summed(x, 1, 2, 3), "group_norm_param { group_num: 1 }")
case("Normalize", lambda x: x / summed(x * x, 1), "norm_param { across_spatial: false }")
case("Softmax VoxelSoftmax", lambda x: x / summed(x * x, 1))
case("LRN", lambda x: windows(x, 3, pads=(1, 1)), "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }")
case("Embed", lambda x: x[..., None].repeat(2, -1), "embed_param { num_output: 2 }")
case("Reduction", lambda x: x.sum((2, 3)), "reduction_param { axis: 2 }")
case("BatchReduction", lambda x: x.sum(1), "batch_reduction_param { reduction_param { axis: 1 } }")
case("ArgMax", lambda x: x.argmax(1, keepdims=True), "argmax_param { axis: 1 }")
case("SPP", lambda x: x.sum((2, 3), keepdims=True), "spp_param { pyramid_height: 1 }")
case("BatchReindex", lambda x: summed(x, 0), bottoms="data fixed")
case("Filter", lambda x: summed(x, 0), bottoms="data fixed")
case("DenseCRF MultiStageMeanfield", lambda x: x + x.sum(), shape=(1, 4, 5, 6))
case(
    "RNN LSTM GRU",
    lambda x: x.sum(2, keepdims=True).cumsum(0).repeat(2, 2),
    "recurrent_param { num_output: 2 }",
    shape=STEPS,
)
case(
    "InnerProduct InnerDistance LargeMarginInnerProduct MarginInnerProduct",
    lambda x: mixed(x, 3).sum((2, 3)),
    "inner_product_param { num_output: 3 }",
)

WINDOW = "kernel_size: 3 stride: 2 pad: 1"
IN_TIME = "kernel_depth: 3 temporal_stride: 2 temporal_pad: 1"
DOUBLING = "num_output: 2 kernel_size: 2 stride: 2"
case(
    "Convolution NdConvolution Local",
    lambda x: windows(mixed(x, 2), 3, 2, (1, 1)),
    f"convolution_param {{ num_output: 2 {WINDOW} }}",
)
case(
    "ConvolutionDepthwise DepthwiseConvolution",
    lambda x: windows(x, 3, 2, (1, 1)),
    f"convolution_param {{ num_output: 4 group: 4 {WINDOW} }}",
)
case(
    "Convolution3D",
    lambda x: windows(mixed(x, 2), 3, 2, (1, 1)),
    f"convolution3d_param {{ num_output: 2 {WINDOW} {IN_TIME} }}",
    shape=CLIP,
)
case("Im2col", lambda x: windows(x, 3, 2, (1, 1)).repeat(9, 1), f"convolution_param {{ {WINDOW} }}")
case("Deconvolution", lambda x: enlarged(mixed(x, 2), 2), f"convolution_param {{ {DOUBLING} }}")
case(
    "Deconvolution3D",
    lambda x: enlarged(mixed(x, 2), 2),
    f"convolution3d_param {{ {DOUBLING} kernel_depth: 2 temporal_stride: 2 }}",
    shape=CLIP,
)
case("Pooling", lambda x: windows(x, 3, 2, (1, 2)), f"pooling_param {{ {WINDOW} }}")
case("NdPooling", lambda x: windows(x, 3, 2, (1, 1)), f"pooling_param {{ {WINDOW} }}")
case("Pooling3D", lambda x: windows(x, 3, 2, (1, 2)), f"pooling3d_param {{ {WINDOW} {IN_TIME} }}", shape=CLIP)
case("DenseBlock", dense_block, "denseblock_param { numTransition: 2 growthRate: 2 }")
SEARCH = "correlation_param { kernel_size: 1 pad: 1 max_displacement: 1 }"
case("Correlation", lambda x: compared(x, 3), SEARCH, "data data")
case("Correlation1D", lambda x: compared(x, 1), SEARCH, "data data")

EVEN = (2, 4, 4, 6)
case(
    "Unpooling Upsample",
    lambda x: enlarged(windows(x, 2, 2), 2),
    "unpooling_param { kernel_size: 2 stride: 2 }",
    "half places",
    EVEN,
)
case("Interp", lambda x: bilinear(x, lambda n: np.arange(2 * n - 1) / 2), "interp_param { zoom_factor: 2 }")
case(
    "MaskResize",
    lambda x: bilinear(x, lambda n: np.arange(4) * n / 4),
    "mask_resize_param { output_height: 4 output_width: 4 }",
)
case(
    "Resample",
    lambda x: bilinear(x, lambda n: 2 * np.arange(n // 2) + 0.5, 2),
    "resample_param { height: 2 width: 3 }",
    shape=EVEN,
)
case(
    "Downsample",
    lambda x: bilinear(x, lambda n: np.arange(0, n, 2), 2),
    "downsample_param { top_height: 3 top_width: 4 }",
    shape=(2, 2, 5, 7),
)

case("Concat", lambda x: np.concatenate([x, mirror(x)], 1), bottoms="data mirror")
case("Slice", np.copy)
case("Crop", lambda x: x[..., 2:, :-2], "crop_param { offset: [2, 0] }", "data inner")
case("AutoCrop", lambda x: x[..., 1:-1, 1:-1], bottoms="data inner")
case("CropCenter", lambda x: x[..., 1:-1, 2:-2], "crop_center_param { crop_size: [0, 0, 1, 2] }")
case("Padding", lambda x: windows(x, 1, pads=(1, 2)), "padding_param { pad_beg: 1 pad_end: 2 }")
case("Reshape", lambda x: x.reshape(2, 2, 2, 5, 6), "reshape_param { shape { dim: [0, 2, -1, 5, 6] } }")
case("Flatten", lambda x: x.reshape(2, -1))
case("Permute", lambda x: x.transpose(0, 2, 3, 1), "permute_param { order: [0, 2, 3] }")
case("Transpose", lambda x: x.transpose(3, 0, 2, 1), "transpose_param { dim: [3, 0, 2, 1] }")
case("ShuffleChannel", lambda x: x[:, [0, 2, 1, 3]], "shuffle_channel_param { group: 2 }")
case("Reverse", lambda x: x[:, :, ::-1], "reverse_param { axis: 2 }")
case("Flip", mirror)
case("Tile", lambda x: np.tile(x, (1, 2, 1, 1)), "tile_param { tiles: 2 }")
case("Tiling", shuffled, "tiling_param { tile_dim: 2 }")
case("PixelShuffle", shuffled, "pixel_shuffle_param { upscale_factor: 2 }")
case("Reorg", darknet, "reorg_param { stride: 2 }", shape=EVEN)

case("Parameter", np.copy, "parameter_param { shape { dim: [2, 4, 5, 6] } }", "", then=("Eltwise", "data made"))
case(
    "PriorBox",
    lambda x: np.pad(x.reshape(1, 2, -1), [(0, 0), (0, 0), (0, 4 * 5 * 6)]),
    "prior_box_param { min_size: 2 }",
    shape=(1, 2, 5, 6),
    then=("Concat", "flat made", "concat_param { axis: 2 }"),
)
case(
    """
    Accuracy BboxAccuracy DetectionAccuracy DetectionEvaluate EltwiseAccuracy SegAccuracy SegmentationEvaluate
    ContrastiveLoss CTCLoss DetectionLoss DiceLoss EuclideanLoss FocalLoss GaussianYolov3 HingeLoss InfogainLoss L1Loss
    MultiBoxLoss MultinomialLogisticLoss RegionLoss SigmoidCrossEntropyLoss SmoothL1Loss SmoothL1LossOHEM TripletLoss
    CenterLoss VoxelCustomLoss VoxelSoftmaxLoss WarpCTCLoss YoloSeg Yolov3 SoftmaxWithLoss SoftmaxWithLossOHEM
    """,
    np.sum,
)
case(
    """
    BoxAnnotatorOHEM BoxOutput CTCGreedyDecoder DecodeBBox DetectionOutput Proposal ProposalTarget YoloDetectionOutput
    Yolov3DetectionOutput AnchorTargetLayer MaskLayer ProposalLayer ProposalTargetLayer StageBridgeLayer FlowWarp
    """,
    np.copy,
    dynamic=ALL_AXES,
)
case(
    "ROIPooling ROIAlign ROIWarping PSROIPooling",
    lambda x: x[..., :2, :3],
    "roi_pooling_param { pooled_h: 2 pooled_w: 3 }",
    "data fixed",
    dynamic=ALL_AXES,
)
case(
    "DeformableConvolution",
    lambda x: windows(mixed(x, 2), 3, 2, (1, 1)),
    f"deformable_convolution_param {{ num_output: 2 {WINDOW} }}",
    "data mirror",
    dynamic=ALL_AXES,
)


@pytest.mark.parametrize("name", [rule.name for rule in RULES if rule.name != "Silence"])
def test_a_rule_agrees_with_its_twin(prototxt, name):
    tested = CASES[name]
    graph = rfgraph.load(prototxt(*tested.layers, shape=tested.x.shape))
    assert shape_faults(name, graph, ["y"], tested.run(tested.x + 1)) == []
    assert_fields_are_real(graph, ["y"], tested, tested.run, tested.leeway)
