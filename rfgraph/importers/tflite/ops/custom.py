"""Custom operators that are in wide use: MediaPipe's, TensorFlow's audio front end, and some of TensorFlow's own."""

import struct

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.importers.tflite.call import CUSTOM, Op, entry, rule
from rfgraph.ops import Kernel, Padding, Results
from rfgraph.ops.summaries import DYNAMIC

_SAME = 1  # in the runtime's TfLitePadding, which differs from the schema's


def _fields(op: Op, count: int) -> tuple[int, ...]:
    """MediaPipe's options are the bytes of a C struct: the padding, then strides and sizes, each width first."""
    options = op.operator.custom_options
    if len(options) < 4 * count:
        raise RFGraphError(f"its options have {len(options)} bytes, but need {4 * count}")
    return struct.unpack_from(f"<{count}i", options)


def _pool_kernel(op: Op) -> Kernel:
    padding, stride_w, stride_h, width, height = _fields(op, 5)
    return Kernel((height, width), (stride_h, stride_w), Padding.SAME if padding == _SAME else 0)


@rule("Convolution2DTransposeBias", CUSTOM)
def transposed_convolution(op: Op) -> Results:
    """Transposed window."""
    x, (padding, stride_w, stride_h) = op[0], _fields(op, 3)
    channels, height, width, reads = op[1].shape
    ops.require_rank(x, 4)
    op.require_channels(x, -1, reads)
    kernel = Kernel((height, width), (stride_h, stride_w), Padding.SAME if padding == _SAME else 0)
    # MediaPipe's kernels differ over the padding, so the output's shape in the file decides where it is known.
    stated = op.site.declared(op.site.tensors[0]) if op.site.declared else None
    return ops.convolve_transposed(x, kernel, channels, 1, -1, sizes=stated[1:3] if stated else ())


@rule("MaxPoolingWithArgmax2D", CUSTOM)
def pool_with_indices(op: Op) -> Results:
    """Window."""
    return [ops.pool(op[0], _pool_kernel(op), -1) for _ in range(2)]


@rule("MaxUnpooling2D", CUSTOM)
def unpool(op: Op) -> Results:
    """Each cell goes somewhere in its window."""
    x, (_, _, _, width, height) = op[0], _fields(op, 5)
    ops.require_rank(x, 4)
    sizes = x.shape[1] * height, x.shape[2] * width
    kernel = _pool_kernel(op)._replace(padding=0)
    spare = [full - size for full, size in zip(ops.unpooled_sizes(x, kernel, -1), sizes)]
    return ops.unpool(x, op[1], kernel._replace(padding=[Padding.SAME.shared(each) for each in spare]), sizes, -1)


entry("custom/Resampler", DYNAMIC, lambda op: ops.data_driven(op.inputs, (*op[1].shape[:-1], op[0].shape[-1])))
entry("custom/TransformLandmarks", "Mixes the last axis.", lambda op: op[0].spread([-1]))


@rule(
    "Landmarks2TransformMatrix Landmarks2TransformMatrixV2 TransformTensor TransformTensorBilinear",
    CUSTOM,
)
def transform(op: Op) -> Results:
    """Dynamic."""
    return ops.data_driven(op.inputs, op.site.declared(op.site.tensors[0]) if op.site.declared else None)


@rule("AudioSpectrogram", CUSTOM)
def spectrogram(op: Op) -> Results:
    """Window."""
    ops.require_rank(op[0], 2)
    frame = op.attr("window_size")
    bins = (1 << (frame - 1).bit_length()) // 2 + 1  # each frame is padded to a power of two
    return ops.convolve(op[0].transpose((1, 0)).unsqueeze([2]), Kernel(frame, op.attr("stride")), bins, 1, -1)


entry("custom/Mfcc", "Mixes the last axis.", lambda op: op[0].mix(-1, op.attr("dct_coefficient_count")))


@rule(
    """
    FlexAcos FlexAcosh FlexAngle FlexAsin FlexAsinh FlexAtan FlexAtanh FlexConj FlexCosh FlexElu FlexErf FlexErfc
    FlexExpm1 FlexIsFinite FlexIsInf FlexIsNan FlexLog1p FlexReciprocal FlexRelu FlexSelu FlexSigmoid FlexSinh
    FlexSoftplus FlexSoftsign FlexTan FlexAddV2 FlexComplex FlexDivNoNan FlexMul FlexRealDiv FlexSub
    """,
    CUSTOM,
    foldable=True,
)
def tensorflow_cellwise(op: Op) -> Results:
    """Pointwise, with broadcasting."""
    return ops.combine(op.site.operands)
