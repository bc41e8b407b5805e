"""The layers at the end of a net: losses, scores, boxes and sinks."""

import re
from math import prod

from rfgraph import ops
from rfgraph.importers.caffe.rules import Call, entry, rule
from rfgraph.ops import Results
from rfgraph.ops.registry import Rule
from rfgraph.ops.summaries import DYNAMIC


@rule("Silence")
def discard(call: Call) -> Results:
    """Has no output, and its bottoms are not the net's."""
    return []


@rule(
    """
    Accuracy BboxAccuracy DetectionAccuracy DetectionEvaluate EltwiseAccuracy SegAccuracy SegmentationEvaluate
    CenterLoss ContrastiveLoss CTCLoss DetectionLoss DiceLoss EuclideanLoss FocalLoss GaussianYolov3 HingeLoss
    InfogainLoss L1Loss MultiBoxLoss MultinomialLogisticLoss RegionLoss SigmoidCrossEntropyLoss SmoothL1Loss
    SmoothL1LossOHEM TripletLoss VoxelCustomLoss VoxelSoftmaxLoss WarpCTCLoss YoloSeg Yolov3
    """,
    tolerant=True,
)
def score(call: Call) -> Results:
    """Global. Another type named like a loss or an accuracy, whose tops nothing reads, is global as a `bound`."""
    return call.for_each_output(_scalar(call))


@rule("SoftmaxWithLoss SoftmaxWithLossOHEM", tolerant=True)
def softmax_loss(call: Call) -> Results:
    """Global; a second top is the softmax."""
    if len(call.site.tensors) == 1:
        return _scalar(call)
    return [_scalar(call), ops.normalise(call[0], [call.params_in("softmax_param").int("axis", 1)])]


def _scalar(call: Call, status: ops.Status = ops.Status.EXACT) -> ops.Output:
    return ops.Output((), [bottom.everywhere(()) for bottom in call.data()], status=status)


def _bounded_score(call: Call) -> Results:
    return call.for_each_output(_scalar(call, ops.Status.BOUND))


def unlisted_score(op: str) -> Rule[Call] | None:
    """Every fork has losses of its own. None can read more than everything, so that is a bound."""
    is_named_so = re.search(r"(?i)(loss|accuracy)(layer)?$", op)
    return Rule(op, "", "", _bounded_score, tolerant=True) if is_named_so else None


def is_score(found: Rule[Call] | None) -> bool:
    """Caffe gives these a top if the file names none."""
    return found is not None and found.apply in (score, softmax_loss, _bounded_score)


@rule("PriorBox", complete=True)
def prior_boxes(call: Call) -> Results:
    """Reads only shapes."""
    params = call.params
    ratios = [1, *params.floats("aspect_ratio")]
    if params.flag("flip", True):
        ratios += [1 / ratio for ratio in ratios]
    boxes = len({round(ratio, 5) for ratio in ratios}) * len(params.words("min_size")) + len(params.words("max_size"))
    return ops.Value((1, 2, 4 * prod(call.image().shape[2:]) * boxes))


@rule("ROIPooling ROIAlign ROIWarping PSROIPooling")
def roi_pooling(call: Call) -> Results:
    """Dynamic."""
    params = call.params_in("roi_pooling_param", "roi_align_param", "roi_warping_param", "psroi_pooling_param")
    size = params.sides("pooled", params.int("group_size", 1))
    return ops.data_driven(call.bottoms, (call[1].shape[0], params.int("output_dim", call.image().shape[1]), *size))


entry(
    """
    BoxAnnotatorOHEM BoxOutput CTCGreedyDecoder DecodeBBox DetectionOutput Proposal ProposalTarget YoloDetectionOutput
    Yolov3DetectionOutput AnchorTargetLayer MaskLayer ProposalLayer ProposalTargetLayer StageBridgeLayer
    """,
    "Dynamic, and so is its size. Names ending in Layer are the `python_param` of a Python layer.",
    lambda call: call.for_each_output(ops.data_driven(call.bottoms)),
)
entry("FlowWarp", DYNAMIC, lambda call: ops.data_driven(call.bottoms, call[0].shape))


@rule("MultiStageMeanfield DenseCRF", tolerant=True)
def dense_random_field(call: Call) -> Results:
    """Pointwise, and global: every pair of positions is joined."""
    return ops.Output(call[0].shape, [call[0]]).also_reading([call[0]])
