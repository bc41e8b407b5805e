"""Windows and resamplings. Their taps are found by running them on test patterns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from math import ceil, gcd
from typing import Any

import numpy as np

from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.nodes.marks import BLOCK, Marked, spans, union
from rfgraph.runtime.verify.nodes.operators import Array, UnmeasurableError
from rfgraph.runtime.verify.nodes.probes import linear_taps

_WINDOW_SETTINGS = (
    "auto_pad",
    "ceil_mode",
    "dilations",
    "kernel_shape",
    "output_padding",
    "output_shape",
    "pads",
    "strides",
)


def _taps(call: Call, x: Marked, op: str, kernel: Array) -> dict[int, Array]:
    """By dimension, the cells that each output reads. `kernel` is true at the taps that count."""
    operator, shape = call.runtime.operator(op, _window_settings(call)), (1, 1, *x.shape[2:])
    weights = [kernel.astype(np.float32)[None, None]] if op.startswith("Conv") else []
    dilations = call.settings.get("dilations") or [1] * kernel.ndim

    def probe(dim: int) -> Array:
        classes = next(size for size in count(kernel.shape[dim - 2]) if gcd(size, dilations[dim - 2]) == 1)
        return linear_taps(lambda pattern: operator(pattern, *weights)[0], shape, dim, classes)

    key = op, shape, kernel.shape, kernel.tobytes()
    taps: dict[int, Array] = call.remembered(key, lambda: {dim: probe(dim) for dim in range(2, len(shape))})
    return taps


def _window_settings(call: Call) -> dict[str, Any]:
    if call.settings.get("channels_last"):
        raise UnmeasurableError("channels-last operators are not measured")
    return {name: value for name, value in call.settings.items() if name in _WINDOW_SETTINGS and value not in ([], b"")}


@handles("Conv ConvInteger ConvTranspose FusedConv QLinearConv")
def convolution(call: Call) -> Sequence[Tensor]:
    op, x, groups = call.node.op_type, call.marked(0), call.settings.get("group", 1)
    added = [3] if op == "FusedConv" and call.inputs[3:] not in ([], [None]) else []
    call.constants([0, *added, *[2] * (op == "ConvInteger")])
    weight = call.marked(3 if op == "QLinearConv" else 1).shape
    channels = weight[1] * groups if op == "ConvTranspose" else weight[0]

    def mixed(mark: Array) -> Any:
        if groups == 1 or mark.shape[1] == 1:
            return mark.max(1, keepdims=True)
        return mark.reshape(mark.shape[0], groups, -1, *mark.shape[2:]).max(2).repeat(channels // groups, 1)

    # A few places among the channels are the cells of one block, as after a pixel unshuffle.
    if groups == 1 and any(spans(place, (1,)) and len(np.unique(place)) > BLOCK for place in x.places):
        x = x.cut()
    x = x.mapped(mixed, (x.shape[0], channels, *x.shape[2:]))
    kernel = np.ones(weight[2:], bool)
    if call.node.input[1] in call.masked_constants:
        kernel = np.any(np.asarray(call.inputs[1]) != 0, axis=(0, 1))
    result = x.windowed(_taps(call, x, op if op == "ConvTranspose" else "Conv", kernel))
    return [union([result, *map(call.marked, added)], result.shape)]


@handles("AveragePool LpPool MaxPool QLinearAveragePool")
def pool(call: Call) -> Sequence[Tensor]:
    x = call.marked(0)
    return [x.windowed(pool_taps(call))] * len(call.node.output)


def pool_taps(call: Call) -> dict[int, Array]:
    kernel = np.ones(call.settings["kernel_shape"], bool)
    return _taps(call, call.marked(0), call.node.op_type.removeprefix("QLinear"), kernel)


@handles("MaxUnpool")
def unpool(call: Call) -> Sequence[Tensor]:
    """A value may land on any cell of the window that its index was chosen from."""
    x, indices = call.marked(0), call.marked(1)
    size = call.constants([0, 1])[2:]
    blank = x.full(np.zeros((), np.float32))
    shape = call.runtime.copy_of(call.node)(blank, blank.astype(np.int64), *size)[0].shape
    pooled = call.notes(1).pooled
    if pooled is None:
        raise UnmeasurableError("the indices of this MaxUnpool do not come from a MaxPool")
    pooled_shape, taps = pooled
    if pooled_shape != shape:  # indices count cells row by row, so they would land in other rows and channels
        raise UnmeasurableError("this MaxUnpool gives another shape than its MaxPool took")
    landing = {dim: _inverted(cells, shape[dim]) for dim, cells in taps.items()}
    return [union([x, indices], x.shape).windowed(landing)]


def _inverted(taps: Array, length: int) -> Array:
    """From the cells that each output reads to the outputs that read each cell, in the same form."""
    readers: list[list[int]] = [[] for _ in range(length)]
    for tap, output in np.argwhere(taps >= 0):
        readers[taps[tap, output]].append(output)
    most = max(1, *map(len, readers))
    return np.array([each + [-1] * (most - len(each)) for each in readers]).T


@handles("STFT")
def short_time_fourier(call: Call) -> Sequence[Tensor]:
    x, (_, step, window, length) = call.marked(0), [*call.constants([0]), None, None][:4]
    frame = int(length.item()) if length is not None else x.shape[1] if window is None else len(window)
    operator, shape = call.runtime.copy_of(call.node), (1, x.shape[1], 1)
    spectra = operator(np.zeros(shape, np.float32), step, None, np.array(frame))[0].shape
    # The first bin of each frame is the plain sum of its samples.
    taps = linear_taps(lambda pattern: operator(pattern, step, None, np.array(frame))[0][:, :, 0, :1], shape, 1, frame)
    frames = (x.reduced([2]) if len(x.shape) == 3 else x).windowed({1: taps}).arranged([0, 1, None, None])
    return [replace(frames, shape=(x.shape[0], *spectra[1:]))]


@handles("Resize Upsample")
def resize(call: Call) -> Sequence[Tensor]:
    x, arguments = call.marked(0), call.constants([0])
    operator = call.runtime.copy_of(call.node, without=["extrapolation_value"])

    full = operator(x.full(np.zeros((), np.float32)), *arguments[1:])[0].shape
    # ONNX Runtime copies an input whose shape stays the same, even where the coordinates move.
    is_copied = full == x.shape and _moves_coordinates(call)
    if is_copied:
        call.runtime.departures.append(call.node.name or call.node.output[0])

    def run(pattern: Array) -> Array:
        return operator(pattern, *arguments[1:], by_reference=is_copied)[0]

    def probe() -> dict[int, Array]:
        shape = x.shape
        by_scales = len(arguments) < 4 or arguments[3] is None or not arguments[3].size
        stretches = call.settings.get("keep_aspect_ratio_policy", b"stretch") == b"stretch"
        crops = call.settings.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
        smooths = bool(call.settings.get("antialias"))
        if len(shape) > 2 and full[:2] == shape[:2] and (by_scales or stretches):  # one channel is enough to probe
            shape = (1, 1, *shape[2:])
            if not by_scales:
                axes = call.settings.get("axes") or range(len(shape))
                arguments[3] = np.array([1 if axis % len(shape) < 2 else full[axis] for axis in axes])
        dims = [
            dim
            for dim in range(len(shape))
            if shape[dim] == x.shape[dim] and (dim > 1 or crops or full[dim] != shape[dim])
        ]
        return {
            dim: linear_taps(run, shape, dim, 4 * ceil(shape[dim] / max(full[dim], 1)) + 6, smooths) for dim in dims
        }

    return [x.windowed(probe())]


def _moves_coordinates(call: Call) -> bool:
    if call.settings.get("coordinate_transformation_mode") in (b"tf_crop_and_resize", b"tf_half_pixel_for_nn"):
        return True
    scales = call.inputs[1:3][-1:]  # the second input up to opset 10, and then the third
    return any(isinstance(each, np.ndarray) and (each != 1).any() for each in scales)
