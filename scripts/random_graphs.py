"""Seeded random graphs, held against measurement on ONNX Runtime.

python scripts/random_graphs.py 10000 [FIRST_SEED]
"""

import random
import sys
from contextlib import suppress
from math import prod

import numpy as np
from brute_force import runner
from models import Net

import rfgraph


class RandomGraph:
    """Shapes come from running each step, so they owe nothing to the rules under test."""

    STEPS = (
        "conv",
        "conv",
        "pool",
        "transposed",
        "resize",
        "pad",
        "slice",
        "shuffle",
        "unshuffle",
        "branches",
        "branches",
    )
    EXTRAS = ("channel_shuffle", "channels_last", "gate", "norm", "roll", "tokens", "gather")

    def __init__(self, seed, steps=STEPS + STEPS + EXTRAS):
        self.random, self.steps = random.Random(seed), steps
        self.rank = self.random.choice((1, 1, 2, 2, 3))
        longest = (60, 24, 10)[self.rank - 1]
        self.input_shape = (1, 2, *(self.random.randint(longest // 3, longest) for _ in range(self.rank)))
        self.net = Net([1, 2, *(f"size{axis}" for axis in range(self.rank))], seed=seed)
        x = self.net.conv("x", self.each(1, 3), channels=(2, 2))
        self.shapes = {x: self.shape_of(x)}
        for _ in range(self.random.randint(1, 6)):
            x = self.attempt(getattr(self, self.random.choice(steps)), x)
        self.output = x
        self.model = self.net.model(x)

    def shape_of(self, name):
        return runner(self.net.model(name))(np.ones(self.input_shape, np.float32))[0].shape

    def attempt(self, step, x):
        """Leave the step out if it does not fit."""
        before = len(self.net.nodes)
        with suppress(Exception):
            y = step(x)
            self.shapes[y] = self.shape_of(y)
            if 0 < prod(self.shapes[y]) < 40_000:
                return y
        del self.net.nodes[before:]
        return x

    def each(self, low, high):
        return [self.random.randint(low, high) for _ in range(self.rank)]

    def channels(self, x):
        channels = self.shapes[x][1]
        group = self.random.choice([size for size in (1, 1, 2, channels) if channels % size == 0])
        return {"channels": (channels, group * self.random.randint(1, 2)), "group": group}

    def window(self, x):
        """Only what ONNX Runtime and the specification agree on: no SAME with dilation or with gaps, no overhang."""
        kernel, stride, dilation = self.each(1, 4), self.each(1, 3), self.each(1, 2)
        if self.random.random() < 0.25:
            mode = self.random.choice(("SAME_UPPER", "SAME_LOWER"))
            return kernel, list(map(min, kernel, stride)), [1] * self.rank, {"auto_pad": mode}
        pads = [self.random.randrange(size) for size in kernel * 2]
        for axis, length in enumerate(self.shapes[x][2:]):
            assert length + pads[axis] + pads[axis + self.rank] > (kernel[axis] - 1) * dilation[axis]
        return kernel, stride, dilation, {"pads": pads}

    def conv(self, x):
        kernel, stride, dilation, padding = self.window(x)
        return self.net.conv(x, kernel, stride, padding.pop("pads", 0), dilation, **self.channels(x), **padding)

    def pool(self, x):
        kernel, stride, dilation, padding = self.window(x)
        op, rounding = self.random.choice(("MaxPool", "AveragePool")), self.random.randint(0, "pads" in padding)
        return self.net.op(
            op, x, kernel_shape=kernel, strides=stride, dilations=dilation, ceil_mode=rounding, **padding
        )

    def transposed(self, x):
        kernel, stride = self.each(1, 4), self.each(1, 3)
        pads, extra = [self.random.randrange(size) for size in kernel * 2], list(map(self.random.randrange, stride))
        return self.net.deconv(
            x, kernel, stride, pads, dilation=self.each(1, 2), output_padding=extra, **self.channels(x)
        )

    def resize(self, x, sizes=None):
        mode = self.random.choice(("nearest", "linear", "cubic") if self.rank == 2 else ("nearest", "linear"))
        coordinates = ["half_pixel", "asymmetric", "pytorch_half_pixel"]
        # Rounding errors decide which cell is nearest, unless the ratio is exact in binary.
        coordinates += ["align_corners", "half_pixel_symmetric"] * (mode != "nearest")
        settings = {"mode": mode, "coordinate_transformation_mode": self.random.choice(coordinates)}
        if sizes is not None:
            return self.net.op("Resize", x, None, None, sizes, **settings | {"mode": "linear"})
        if mode == "nearest":
            settings["nearest_mode"] = self.random.choice(("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"))
        elif self.rank == 2:
            settings["antialias"] = self.random.randint(0, 1)
        ratios = (0.5, 1.0, 2.0, 2.0, 4.0) if mode == "nearest" else (0.5, 0.75, 1.0, 1.5, 2.0, 2.0, 3.0)
        scales = [self.random.choice(ratios) for _ in range(self.rank)]
        assert all(int(length * scale) != length or scale == 1 for length, scale in zip(self.shapes[x][2:], scales))
        return self.net.op("Resize", x, None, [1.0, 1.0, *scales], **settings)

    def pad(self, x):
        mode = self.random.choice(("constant", "constant", "edge", "reflect", "wrap"))
        low = -1 if mode == "constant" else 0
        assert min(self.shapes[x][2:]) > 3
        return self.net.op("Pad", x, [0, 0, *self.each(low, 3), 0, 0, *self.each(low, 3)], mode=mode)

    def slice(self, x):
        axis, step = self.random.randint(2, self.rank + 1), self.random.choice((1, 1, 2, 3, -1, -2))
        ends = [self.random.randint(0, 3), -self.random.randint(1, 3)]
        return self.net.op("Slice", x, *([end] for end in ends[:: 1 if step > 0 else -1]), [axis], [step])

    def shuffle(self, x):
        block, rank = self.random.randint(2, 3), self.rank
        if self.shapes[x][1] % block**rank:
            x = self.net.conv(x, 1, channels=(self.shapes[x][1], block**rank))
        if rank == 2 and self.random.random() < 0.5:
            return self.net.op("DepthToSpace", x, blocksize=block, mode=self.random.choice(("DCR", "CRD")))
        sizes = self.net.op("Shape", x, start=2)
        x = self.net.op("Reshape", x, self.net.op("Concat", [1, -1, *[block] * rank], sizes, axis=0))
        x = self.net.op(
            "Transpose", x, perm=[0, 1, *(dim for axis in range(rank) for dim in (2 + rank + axis, 2 + axis))]
        )
        return self.net.op("Reshape", x, self.net.op("Concat", [1, -1], self.net.op("Mul", sizes, block), axis=0))

    def unshuffle(self, x):
        if self.rank == 2:
            return self.net.op("SpaceToDepth", x, blocksize=2)
        halves = [self.net.op("Slice", x, [start], [start - 1 or 1 << 30], [2], [2]) for start in (0, 1)]
        return self.net.op("Concat", *halves, axis=1)

    def branches(self, x):
        ends = []
        for _ in range(self.random.randint(2, 3)):
            y = x
            for _ in range(self.random.randint(0, 2)):
                y = self.attempt(getattr(self, self.random.choice(("same", "same", "down_and_up", "shift"))), y)
            ends.append(y)
        return self.net.op("Sum", *ends) if self.random.random() < 0.5 else self.net.op("Concat", *ends, axis=1)

    def same(self, x):
        kernel, dilation, channels = self.each(1, 4), self.each(1, 2), self.shapes[x][1]
        totals = [(size - 1) * gap for size, gap in zip(kernel, dilation)]
        before = [self.random.randint(0, total) for total in totals]
        pads = before + [total - part for total, part in zip(totals, before)]
        return self.net.conv(
            x, kernel, 1, pads, dilation, (channels, channels), group=self.random.choice((1, channels))
        )

    def down_and_up(self, x):
        channels, sizes = (self.shapes[x][1],) * 2, self.net.op("Shape", x)
        small = self.net.conv(x, 3, 2, 1, channels=channels)
        if "resize" in self.steps and self.random.random() < 0.3:
            return self.resize(small, sizes)
        large = self.net.deconv(small, self.random.randint(2, 4), 2, channels=channels)
        return self.net.op("Slice", large, [0] * (self.rank + 2), sizes)

    def shift(self, x):
        amounts = self.each(-2, 2)
        return self.net.op("Pad", x, [0, 0, *amounts, 0, 0, *(-amount for amount in amounts)])

    def channel_shuffle(self, x):
        shape = self.net.op("Shape", x)
        x = self.net.op("Reshape", x, self.net.op("Concat", [1, 2, -1], self.net.op("Shape", x, start=2), axis=0))
        return self.net.op("Reshape", self.net.op("Transpose", x, perm=[0, 2, 1, *range(3, self.rank + 3)]), shape)

    def channels_last(self, x):
        last = self.net.op("Transpose", x, perm=[0, *range(2, self.rank + 2), 1])
        mixed = self.net.op("MatMul", last, self.net.weight(self.shapes[x][1], 2))
        return self.net.op("Transpose", mixed, perm=[0, self.rank + 1, *range(1, self.rank + 1)])

    def gate(self, x):
        return self.net.op("Mul", x, self.net.op("Sigmoid", self.net.op("GlobalAveragePool", x)))

    def norm(self, x):
        flat = self.net.op("InstanceNormalization", self.net.op("Reshape", x, [0, 1, -1]), [1.0], [0.0])
        return self.net.op("Reshape", flat, self.net.op("Shape", x))

    def roll(self, x):
        axis, shift = self.random.randint(2, self.rank + 1), self.random.choice((-2, -1, 1, 2))
        assert self.shapes[x][axis] > 4
        pieces = (self.net.op("Slice", x, [start], [end], [axis]) for start, end in ((shift, 1 << 30), (0, shift)))
        return self.net.op("Concat", *pieces, axis=axis)

    def tokens(self, x):
        """Flatten, put a class token in front, and take it off again."""
        flat = self.net.op(
            "Concat", self.net.weight(1, self.shapes[x][1], 1), self.net.op("Reshape", x, [0, 0, -1]), axis=2
        )
        return self.net.op("Reshape", self.net.op("Slice", flat, [1], [1 << 30], [2]), self.net.op("Shape", x))

    def gather(self, x):
        """Nearest upsampling, written as a lookup."""
        doubled = self.net.op("Mul", self.net.op("Gather", self.net.op("Shape", x), 2), 2)
        return self.net.op("Gather", x, self.net.op("Div", self.net.op("Range", 0, doubled, 1), 2), axis=2)


def check(seed):
    graph = RandomGraph(seed)
    return rfgraph.verify(graph.model, graph.input_shape)


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    regions = fields = failures = 0
    for seed in range(first, first + count):
        try:
            result = check(seed)
            regions, fields, problems = regions + result.regions, fields + result.fields, result.differences
        except Exception as error:
            problems = [repr(error)]
        if problems:
            failures += 1
            print(f"seed {seed}: {problems[0]}", flush=True)
    print(f"{count} graphs, {failures} with differences; regions of {regions} tensors and rf of {fields} agree")
    sys.exit(bool(failures))
