"""Seeded random networks, each built twice: as an ONNX model, and in NumPy with every layer a mean of what it reads.

The NumPy twin carries a vector for each cell, in a first array axis. Fed one-hot positions, a cell comes to hold its
weights. Fed marks on a few positions, it is above 0 where it reads them.
"""

import random
from itertools import product
from typing import NamedTuple

import numpy as np
from models import Net


class Map(NamedTuple):
    name: str
    cells: np.ndarray  # [vector, channels, *lengths]

    @property
    def channels(self):
        return self.cells.shape[1]

    @property
    def lengths(self):
        return self.cells.shape[2:]


class MeanNetwork:
    """`border` is what lies outside a map: NaN to find the units that are clear of the borders, or 0."""

    STEPS = ("conv", "conv", "pool", "transposed", "nearest", "shuffle", "unshuffle", "add", "add", "concat", "concat")
    EXTRAS = ("some_channels", "channel_shuffle", "gate", "mirror", "blocks")

    def __init__(self, seed, size, vectors, border):
        """`vectors` has the shape [vector, *size]."""
        self.random, self.rank, self.border = random.Random(seed), len(size), border
        self.is_square = self.rank > 1 and self.random.random() < 0.5  # most layers then treat the axes alike
        self.net, self.size, self.maps = Net([1, 2, *size], weights="absent"), size, []
        x = self.conv(Map("x", np.stack([vectors, vectors], 1)))
        for _ in range(self.random.randint(2, 5)):
            x = getattr(self, self.random.choice(self.STEPS + self.EXTRAS))(x)
            self.maps.append(x)
        self.model = self.net.model(x.name)

    def mean(self, name, sums):
        """Taps that read nothing do not count, so each cell's weights are scaled to add up to 1."""
        totals = sums.sum(0)
        return Map(name, sums / np.where(totals == 0, 1, totals))

    def each(self, *choices):
        drawn = [self.random.choice(choices) for _ in range(self.rank)]
        return drawn[:1] * self.rank if self.is_square else drawn

    def strides(self, x):
        return [hop if 2 * own >= whole else 1 for hop, own, whole in zip(self.each(1, 1, 2), x.lengths, self.size)]

    def is_large(self, x):
        return any(own > whole for own, whole in zip(x.lengths, self.size))

    def padded(self, cells, before, after):
        return np.pad(cells, [(0, 0), (0, 0), *zip(before, after)], constant_values=self.border)

    def mixed(self, x, channels, groups):
        by_group = x.cells.reshape(len(x.cells), groups, -1, *x.lengths).sum(2)
        return self.mean("", by_group.repeat(channels // groups, 1)).cells

    def slid(self, cells, kernel, stride, dilation, before, after):
        cells = self.padded(cells, before, after)
        ends = [length - (size - 1) * gap for length, size, gap in zip(cells.shape[2:], kernel, dilation)]
        return sum(
            cells[
                (..., *(slice(at * gap, at * gap + end, hop) for at, gap, end, hop in zip(tap, dilation, ends, stride)))
            ]
            for tap in product(*map(range, kernel))
        )

    def conv(self, x, channels=None, stride=None):
        """With a stride of 1 it keeps the map's size."""
        kernel, dilation, stride = self.each(1, 2, 3, 3), self.each(1, 1, 2, 3), stride or self.strides(x)
        channels = channels or self.random.choice((2, 4, 6))
        groups = self.random.choice(
            [count for count in (1, 1, 2, channels) if x.channels % count == channels % count == 0]
        )
        before = [min(part, (size - 1) * gap) for part, size, gap in zip(self.each(*range(5)), kernel, dilation)]
        after = [(size - 1) * gap - part for size, gap, part in zip(kernel, dilation, before)]
        name = self.net.conv(x.name, kernel, stride, before + after, dilation, (x.channels, channels), group=groups)
        return self.mean(name, self.slid(self.mixed(x, channels, groups), kernel, stride, dilation, before, after))

    def pool(self, x):
        kernel, stride, none = self.each(2, 3), self.strides(x), [0] * self.rank
        name = self.net.op("MaxPool", x.name, kernel_shape=kernel, strides=stride)
        return self.mean(name, self.slid(x.cells, kernel, stride, [1] * self.rank, none, none))

    def transposed(self, x):
        """Gaps between the taps only with one axis, since with more the weights along one depend on the others."""
        if self.is_large(x):
            return self.conv(x)
        kernel, one = self.each(2, 3, 4, 1 if self.rank == 1 else 3), [1] * self.rank
        name = self.net.deconv(x.name, kernel, 2, channels=(x.channels, 2))
        cells = self.padded(self.mixed(x, 2, 1), one, one)
        sums = np.zeros((*cells.shape[:2], *(2 * length + 2 for length in cells.shape[2:])))
        for tap in product(*map(range, kernel)):
            sums[(..., *(slice(at, at + 2 * length, 2) for at, length in zip(tap, cells.shape[2:])))] += cells
        return self.mean(name, sums[(..., *(slice(2, 2 * length + size) for length, size in zip(x.lengths, kernel)))])

    def nearest(self, x):
        if self.is_large(x):
            return self.pool(x)
        cells = x.cells
        for axis in range(self.rank):
            cells = cells.repeat(2, 2 + axis)
        scales = [1.0, 1.0, *[2.0] * self.rank]
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return Map(self.net.op("Resize", x.name, None, scales, **settings), cells)

    def rearranged(self, x, split, order, joined):
        name = self.net.op("Reshape", x.name, [1, *split])
        name = self.net.op("Reshape", self.net.op("Transpose", name, perm=[0, *order]), [1, *joined])
        return Map(name, x.cells.reshape(-1, *split).transpose(0, *order).reshape(-1, *joined))

    def shuffle(self, x):
        """Along the last axis."""
        if self.is_large(x) or x.channels % 2:
            return self.conv(x)
        half, order = x.channels // 2, [1, *range(3, self.rank + 3), 2]
        return self.rearranged(x, [half, 2, *x.lengths], order, [half, *x.lengths[:-1], 2 * x.lengths[-1]])

    def unshuffle(self, x):
        *others, last = x.lengths
        if last % 2 or 2 * last < self.size[-1]:
            return self.conv(x)
        order = [1, self.rank + 2, *range(2, self.rank + 2)]
        return self.rearranged(x, [x.channels, *others, last // 2, 2], order, [2 * x.channels, *others, last // 2])

    def channel_shuffle(self, x):
        x = self.concat(x)
        if x.channels % 2:
            return x
        order = [2, 1, *range(3, self.rank + 3)]
        return self.rearranged(x, [2, x.channels // 2, *x.lengths], order, x.cells.shape[1:])

    def blocks(self, x):
        """A dense layer within each block of the last axis."""
        *others, last = x.lengths
        size = next((size for size in (3, 4, 2) if last % size == 0), 1)
        split = [x.channels, *others, last // size, size]
        name = self.net.op("MatMul", self.net.op("Reshape", x.name, [1, *split]), self.net.weight(size, size))
        sums = x.cells.reshape(-1, *split).sum(-1).repeat(size, -1)
        return self.mean(self.net.op("Reshape", name, [1, *x.cells.shape[1:]]), sums)

    def branch(self, x, channels):
        for _ in range(self.random.randint(1, 2)):
            x = self.conv(x, channels, [1] * self.rank)
        return x

    def add(self, x):
        operands = self.random.choice(([], [x], [x, x])) + [self.branch(x, x.channels) for _ in range(2)]
        return self.mean(self.net.op("Sum", *(each.name for each in operands)), sum(each.cells for each in operands))

    def concat(self, x):
        pieces = [x, *(self.branch(x, self.random.randint(1, 5)) for _ in range(self.random.randint(1, 2)))]
        name = self.net.op("Concat", *(each.name for each in pieces), axis=1)
        return Map(name, np.concatenate([each.cells for each in pieces], 1))

    def some_channels(self, x):
        x = self.concat(x)
        start = self.random.randrange(x.channels)
        return Map(self.net.op("Slice", x.name, [start], [start + 3], [1]), x.cells[:, start : start + 3])

    def mirror(self, x):
        return Map(self.net.op("Slice", x.name, [-1], [-(1 << 30)], [2], [-1]), x.cells[:, :, ::-1])

    def gate(self, x):
        """Its global path is left out, so the result has the weights of the map itself."""
        return Map(self.net.op("Mul", x.name, self.net.op("GlobalAveragePool", x.name)), x.cells)
