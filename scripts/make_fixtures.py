"""Writes fixtures/: each network as ONNX and as a Caffe prototxt, with its expected values.

    python scripts/make_fixtures.py [FOLDER]

No value comes from rfgraph. Those of the classic chains are the known figures for these networks; the others are
measured here, by running the ONNX model on changed inputs.
"""

import json
import sys
from pathlib import Path

import architectures
import numpy as np
import onnx
from brute_force import extents, runner
from models import Net

CHANNELS = 2


class Twins:
    """One description, kept in both formats. Sizes round down in both."""

    def __init__(self, title, size):
        self.net, self.size, self.channels = Net([1, 3, size, size]), size, {"data": 3}
        self.net.inputs[0].name = "data"
        shape = " ".join(f"dim: {length}" for length in (1, 3, size, size))
        self.lines = [
            f'name: "{title}"',
            f'layer {{ name: "data" type: "Input" top: "data" input_param {{ shape {{ {shape} }} }} }}',
        ]

    def _layer(self, name, kind, bottoms, channels, params=""):
        wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.lines.append(
            f'layer {{\n  name: "{name}" type: "{kind}" {wiring} top: "{name}"' + f"\n  {params}" * bool(params) + "\n}"
        )
        self.channels[name] = channels
        return name

    def conv(self, name, x, kernel, stride=1, pad=0, op="Conv"):
        self.net.conv(x, kernel, stride, pad, channels=(self.channels[x], CHANNELS), op=op, name=name)
        params = f"convolution_param {{ num_output: {CHANNELS} kernel_size: {kernel} stride: {stride} pad: {pad} }}"
        return self._layer(name, "Convolution" if op == "Conv" else "Deconvolution", [x], CHANNELS, params)

    def pool(self, name, x, kernel, stride, pad=0):
        self.net.pool(x, kernel, stride, pad, op="AveragePool", name=name)
        params = f"pooling_param {{ pool: AVE kernel_size: {kernel} stride: {stride} pad: {pad} round_mode: FLOOR }}"
        return self._layer(name, "Pooling", [x], self.channels[x], params)

    def add(self, name, *bottoms):
        self.net.op("Add", *bottoms, name=name)
        return self._layer(name, "Eltwise", bottoms, CHANNELS)

    def concat(self, name, *bottoms):
        self.net.op("Concat", *bottoms, axis=1, name=name)
        return self._layer(name, "Concat", bottoms, sum(self.channels[bottom] for bottom in bottoms))


def chain(title, layers, **figures):
    """`figures` holds a list for each field, or a single value for the last layer."""
    twins, x = Twins(title, 224), "data"
    for name, numbers in layers.items():
        x = (twins.pool if name.startswith("pool") else twins.conv)(name, x, *numbers)
    expected = {name: {} for name in layers}
    for field, values in figures.items():
        for name, value in zip(layers, values, strict=True) if isinstance(values, list) else [(x, values)]:
            expected[name][field] = value
    return twins, expected


def alexnet():
    layers = {"conv1": (11, 4, 0), "pool1": (3, 2, 0), "conv2": (5, 1, 2), "pool2": (3, 2, 0)}
    layers |= {f"conv{number}": (3, 1, 1) for number in (3, 4, 5)} | {"pool5": (3, 2, 0)}
    sizes, strides = [54, 26, 26, 12, 12, 12, 12, 5], [4, 8, 8, 16, 16, 16, 16, 32]
    return chain("AlexNet", layers, size=sizes, stride=strides, rf=[11, 19, 51, 67, 99, 131, 163, 195], start=-64)


def zf5():
    layers = {"conv1": (7, 2, 3), "pool1": (3, 2, 1), "conv2": (5, 2, 2), "pool2": (3, 2, 1)}
    layers |= {f"conv{number}": (3, 1, 1) for number in (3, 4, 5)}
    sizes, strides = [112, 56, 28, 14, 14, 14, 14], [2, 4, 8, 16, 16, 16, 16]
    return chain("ZF-5", layers, size=sizes, stride=strides, rf=[7, 11, 27, 43, 75, 107, 139], start=-69)


def vgg16():
    layers = {}
    for stage, count in enumerate((2, 2, 3, 3, 3), 1):
        layers |= {f"conv{stage}_{number}": (3, 1, 1) for number in range(1, count + 1)} | {f"pool{stage}": (2, 2, 0)}
    fields = [3, 5, 6, 10, 14, 16, 24, 32, 40, 44, 60, 76, 92, 100, 132, 164, 196, 212]
    return chain("VGG-16", layers, rf=fields, size=7, stride=32, start=-90)


def residual():
    twins = Twins("Residual net", 64)
    x = twins.conv("stem", "data", 3, 1, 1)
    for block, stride in enumerate((1, 2, 1), 1):
        y = twins.conv(f"block{block}_b", twins.conv(f"block{block}_a", x, 3, stride, 1), 3, 1, 1)
        x = twins.add(f"block{block}", y, x if stride == 1 else twins.conv(f"block{block}_shortcut", x, 1, stride))
    return twins, measured(twins)


def inception():
    twins = Twins("Inception block", 64)
    x = twins.conv("stem", "data", 3, 2, 1)
    branches = [twins.conv("narrow", x, 1), twins.conv("pool_projection", twins.pool("pool", x, 3, 1, 1), 1)]
    branches += [twins.conv(f"wide{size}", twins.conv(f"reduce{size}", x, 1), size, 1, size // 2) for size in (3, 5)]
    twins.conv("head", twins.concat("mixed", *branches), 3, 1, 1)
    return twins, measured(twins)


def unet():
    twins, x, skips = Twins("U-Net", 128), "data", {}
    for level in (1, 2):
        skips[level] = twins.conv(f"down{level}_b", twins.conv(f"down{level}_a", x, 3, 1, 1), 3, 1, 1)
        x = twins.pool(f"pool{level}", skips[level], 2, 2)
    x = twins.conv("middle_b", twins.conv("middle_a", x, 3, 1, 1), 3, 1, 1)
    for level in (2, 1):
        x = twins.concat(f"join{level}", skips[level], twins.conv(f"up{level}", x, 2, 2, op="ConvTranspose"))
        x = twins.conv(f"up{level}_b", twins.conv(f"up{level}_a", x, 3, 1, 1), 3, 1, 1)
    twins.conv("mask", x, 1)
    return twins, measured(twins)


def measured(twins):
    """From the units in the middle of the input, which no border affects."""
    x = np.zeros((1, 3, twins.size, twins.size), np.float32)
    expected = {}
    for node in twins.net.nodes:
        first, last = extents(runner(twins.net.model(node.name)), x, 2)
        size = first.shape[2]
        middle, line = size // 2, first.min((0, 1, 3))
        stride = int(line[middle + 4] - line[middle]) // 4
        field = int((last - first + 1)[:, :, middle : middle + 4].max())
        expected[node.name] = {
            "size": size,
            "stride": stride,
            "rf": field,
            "start": int(line[middle]) - middle * stride,
        }
    return expected


def write(folder):
    for build in (alexnet, zf5, vgg16, residual, inception, unet):
        twins, expected = build()
        stem = folder / build.__name__
        onnx.save(twins.net.checked_model(), stem.with_suffix(".onnx"))
        stem.with_suffix(".prototxt").write_text("\n".join(twins.lines) + "\n", newline="\n")
        rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
        stem.with_suffix(".expected.json").write_text(f"{{\n{rows}\n}}\n", newline="\n")
    # Two convolutions a block each add (3 - 1) * dilation, for dilations 1, 2 and 4: 1 + 2 * 2 * 7.
    onnx.save(architectures.causal_net().checked_model(), folder / "causal.onnx")
    (folder / "causal.expected.json").write_text(
        '{\n  "output": {"stride": 1, "rf": 29, "start": -28}\n}\n', newline="\n"
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "fixtures")
