"""Windows and resamplings. Their taps are found by running them on test patterns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from math import ceil, gcd
from typing import Any

import numpy as np

from rfgraph.runtime.verify.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.marks import BLOCK, Marked, spans, union
from rfgraph.runtime.verify.probes import linear_taps
from rfgraph.runtime.verify.runtime import Array, UnmeasurableError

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


def _slid(call: Call, x: Marked, op: str, kernel: Sequence[int], settings: dict[str, Any]) -> Marked:
    operator, shape = call.runtime.operator(op, settings), (1, 1, *x.shape[2:])
    weights = [np.ones((1, 1, *kernel), np.float32)] if op.startswith("Conv") else []
    dilations = settings.get("dilations") or [1] * len(kernel)

    def probe(dim: int) -> Array:
        classes = next(size for size in count(kernel[dim - 2]) if gcd(size, dilations[dim - 2]) == 1)
        return linear_taps(lambda pattern: operator(pattern, *weights)[0], shape, dim, classes)

    return x.windowed(
        call.remembered((shape, tuple(kernel)), lambda: {dim: probe(dim) for dim in range(2, len(shape))})
    )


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
    result = _slid(call, x, op if op == "ConvTranspose" else "Conv", weight[2:], _window_settings(call))
    return [union([result, *map(call.marked, added)], result.shape)]


@handles("AveragePool LpPool MaxPool QLinearAveragePool")
def pool(call: Call) -> Sequence[Tensor]:
    op = call.node.op_type.removeprefix("QLinear")
    return [_slid(call, call.marked(0), op, call.settings["kernel_shape"], _window_settings(call))] * len(
        call.node.output
    )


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

    def run(pattern: Array) -> Array:
        return operator(pattern, *arguments[1:])[0]

    def probe() -> dict[int, Array]:
        full, shape = run(x.full(np.zeros((), np.float32))).shape, x.shape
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
