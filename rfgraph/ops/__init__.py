"""What operators mean, free of any file format. Importers, and users' own rules, are written with these."""

from rfgraph.graph.outputs import Output, combine, concatenate, data_driven
from rfgraph.graph.steps import Status
from rfgraph.graph.value import Value
from rfgraph.ops.blocks import batch_to_space, pool_each_dim, space_to_batch, spaced
from rfgraph.ops.call import Call, RuleError
from rfgraph.ops.cellwise import (
    arithmetic,
    cast,
    choose,
    learned,
    lined_up,
    noise,
    noisy,
    number_range,
    one_hot,
    pointwise,
    quantise,
    rotate,
    triangle,
)
from rfgraph.ops.convolution import (
    adaptive_pool,
    convolve,
    convolve_transposed,
    convolve_with_state,
    deformed,
    fold,
    frames,
    global_pool,
    pool,
    pyramid_pool,
    unfold,
    unpool,
    unpooled_sizes,
)
from rfgraph.ops.correlation import correlate
from rfgraph.ops.indexing import (
    GridSampling,
    affine_grid,
    gather,
    gather_elements,
    gather_nd,
    grid_sample,
    scatter_elements,
    scatter_nd,
    strided_view,
    top_k,
)
from rfgraph.ops.kernel_masks import kernel_mask
from rfgraph.ops.movement import (
    centre,
    chunks,
    crop,
    darknet_reorg,
    depth_to_space,
    flatten,
    flip,
    pad,
    rearranged,
    repeat_each,
    reshape,
    reverse_sequence,
    shuffle_channels,
    space_to_depth,
    squeeze,
    stack,
    tile,
    transpose,
)
from rfgraph.ops.norms import (
    batch_axes,
    batch_norm,
    class_loss,
    group_norm,
    instance_norm,
    normalise,
    normalise_sum,
    reduce,
    softmax,
)
from rfgraph.ops.own_rules import Rules
from rfgraph.ops.products import dense, einsum, matmul
from rfgraph.ops.registry import Results
from rfgraph.ops.resizing import Coordinates, Filter, Nearest, Sampling, by_scales, resize, to_sizes
from rfgraph.ops.signals import Direction, cumulate, fourier, recurrent, stft
from rfgraph.ops.windows import (
    Kernel,
    Padding,
    across_channels,
    require_rank,
    round_down,
    round_toward_zero,
    round_up,
    round_up_within,
    spatial_axes,
)

__all__ = [
    "Call", "Coordinates", "Direction", "Filter", "GridSampling", "Kernel", "Nearest", "Output", "Padding", "Results",
    "RuleError", "Rules", "Sampling", "Status", "Value", "across_channels", "adaptive_pool", "affine_grid",
    "arithmetic", "batch_axes", "batch_norm", "batch_to_space", "by_scales", "cast", "centre", "choose", "chunks",
    "class_loss", "combine", "concatenate", "convolve", "convolve_transposed", "convolve_with_state", "correlate",
    "crop", "cumulate", "darknet_reorg", "data_driven", "deformed", "dense", "depth_to_space", "einsum", "flatten",
    "flip", "fold", "fourier", "frames", "gather", "gather_elements", "gather_nd", "global_pool", "grid_sample",
    "group_norm", "instance_norm", "kernel_mask", "learned", "lined_up", "matmul", "noise", "noisy", "normalise",
    "normalise_sum", "number_range", "one_hot", "pad", "pointwise", "pool", "pool_each_dim", "pyramid_pool", "quantise",
    "rearranged", "recurrent", "reduce", "repeat_each", "require_rank", "reshape", "resize", "reverse_sequence",
    "rotate", "round_down", "round_toward_zero", "round_up", "round_up_within", "scatter_elements", "scatter_nd",
    "shuffle_channels", "softmax", "space_to_batch", "space_to_depth", "spaced", "spatial_axes", "squeeze", "stack",
    "stft", "strided_view", "tile", "to_sizes", "top_k", "transpose", "triangle", "unfold", "unpool", "unpooled_sizes",
]  # fmt: skip
