"""Seeded random models of the kinds that verdicts turn on, each held against the running model by `verify`.

python scripts/random_verdicts.py 10000 [FIRST_SEED]
"""

import random
import sys
from collections import Counter

import numpy as np
from models import Net
from onnx import TensorProto

import rfgraph

END = 1 << 62


class RandomModel:
    """A chain of steps over [1, 2, *lengths]. Each keeps the channels, and knows by how much it changes the lengths."""

    HARMLESS = (
        "conv", "conv", "border", "down", "up", "down_and_up", "second_input", "mask_input", "cache", "shuffle_skip",
        "through_concat", "uniform", "periodic", "envelope", "pad_to_multiple", "masked_attention",
    )  # fmt: skip
    HARMFUL = (
        "norm", "recurrent", "coordinates", "by_length", "shares", "fixed_part", "fixed_resize", "roll", "global_input",
    )  # fmt: skip

    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        self.rank, self.is_fixed = choose.choice((1, 1, 2)), choose.random() < 0.2
        self.is_causal = choose.random() < 0.5
        self.length = choose.choice((48, 72, 96) if self.rank == 1 else (24, 48))
        self.scale, self.shapes, self.states, self.steps = 1, {"x": self.shape(self.length)}, [], []
        self.net = Net(self.declared(self.length, "x"), seed=seed)
        x = self.shuffle_skip("x") if choose.random() < 0.1 else self.conv("x")
        for _ in range(choose.randint(1, 4)):
            name = choose.choice(self.HARMFUL if choose.random() < 0.15 else self.HARMLESS)
            if (y := getattr(self, name)(x)) is not None:
                x = y
                self.steps.append(name)
        self.model = self.net.model(self.net.op("Identity", x, name="y"), *self.states)

    def shape(self, length):
        return (1, 2, *[length] * self.rank)

    def declared(self, length, name):
        return self.shape(length) if self.is_fixed else (1, 2, *(f"{name}_{axis}" for axis in range(self.rank)))

    @property
    def cells(self):
        return int(self.length * self.scale)

    def new_input(self, length):
        name = f"z{len(self.shapes)}"
        self.shapes[name] = self.shape(length)
        return self.net.input(name, self.declared(length, name))

    def last_length(self, x):
        return [self.cells] if self.is_fixed else self.net.op("Shape", x, start=-1)

    def shape_of(self, x):
        return list(self.shape(self.cells)) if self.is_fixed else self.net.op("Shape", x)

    def positions(self, x):
        return self.net.op("Range", 0, self.net.op("Squeeze", self.last_length(x)), 1)

    def as_float(self, x):
        return self.net.op("Cast", x, to=TensorProto.FLOAT)

    def cut(self, x, start, end, step=1):
        return self.net.op("Slice", x, *([each] if isinstance(each, int) else each for each in (start, end, -1, step)))

    def pads(self, total):
        before = total if self.is_causal else self.random.randint(0, total)
        return [before] * self.rank + [total - before] * self.rank

    def conv(self, x, channels=(2, 2)):
        kernel, dilation = self.random.randint(2, 4), self.random.randint(1, 2)
        return self.net.conv(x, kernel, 1, self.pads((kernel - 1) * dilation), dilation, channels)

    def border(self, x):
        """Reflected, repeated or circular padding: by Pad, by Concat or by Gather."""
        count, mode = self.random.randint(1, 3), self.random.choice(("reflect", "reflect", "edge", "edge", "wrap"))
        spelling = self.random.choice(("Pad", "Concat", "Gather"))
        if spelling == "Pad":
            padded = self.net.op("Pad", x, [count, 0], None, [-1], mode=mode)
        elif spelling == "Concat":
            first = [self.cut(x, 0, 1)] * count
            ends = {"reflect": [self.cut(x, count, 0, -1)], "edge": first, "wrap": [self.cut(x, -count, END)]}[mode]
            padded = self.net.op("Concat", *ends, x, axis=-1)
        else:
            ends = {"reflect": range(count, 0, -1), "edge": [0] * count, "wrap": range(-count, 0)}[mode]
            padded = self.net.op("Gather", x, self.net.op("Concat", list(ends), self.positions(x), axis=0), axis=-1)
        return self.net.conv(padded, [1] * (self.rank - 1) + [count + 1], channels=(2, 2))

    def down(self, x):
        if self.cells % 2 or self.cells < 24:
            return None
        self.scale /= 2
        return self.net.conv(x, 4, 2, self.pads(2), channels=(2, 2))

    def up(self, x):
        if self.scale > 1:
            return None
        self.scale *= 2
        if self.random.random() < 0.5:
            return self.net.deconv(x, 4, 2, self.pads(2)[::-1], channels=(2, 2))
        mode = self.random.choice(("nearest", "linear"))
        if self.is_fixed:
            return self.net.op("Resize", x, None, None, list(self.shape(self.cells)), mode=mode)
        return self.net.op("Resize", x, None, [1.0, 1.0] + [2.0] * self.rank, mode=mode)

    def down_and_up(self, x):
        small = self.down(x) if self.scale <= 1 else None
        return small and self.net.op("Add", x, self.up(self.conv(small)))

    def second_input(self, x):
        rate = self.random.choice((1, 2, 3, 0.5) if self.cells % 2 == 0 else (1, 2, 3))
        z = self.new_input(int(self.cells * rate))
        if rate < 1:
            return self.net.op("Add", x, self.net.deconv(z, 2, 2, channels=(2, 2)))
        return self.net.op("Add", x, self.net.conv(z, rate + 2, rate, self.pads(2), channels=(2, 2)))

    def mask_input(self, x):
        return self.net.op("Mul", x, self.new_input(self.cells))

    def global_input(self, x):
        z = self.net.op("InstanceNormalization", self.new_input(self.cells), [1.0, 1.0], [0.0, 0.0])
        return self.net.op("Add", x, z)

    def state(self, shape):
        name = f"in{len(self.shapes)}"
        self.shapes[name] = shape
        return self.net.input(name, shape)

    def cache(self, x):
        if self.rank > 1:
            return None
        count = self.random.randint(1, 4)
        joined = self.net.op("Concat", self.state((1, 2, count)), x, axis=2)
        self.states.append(self.cut(joined, -count, END))
        return self.net.conv(joined, count + 1, channels=(2, 2))

    def recurrent(self, x):
        if self.rank > 1:
            return None
        steps, direction = (
            self.net.op("Transpose", x, perm=[2, 0, 1]),
            self.random.choice(("forward",) * 3 + ("reverse",)),
        )
        weights = self.net.weight(1, 6, 2), self.net.weight(1, 6, 2)
        start = self.state((1, 1, 2)) if direction == "forward" else None
        y, last = self.net.op("GRU", steps, *weights, None, None, start, hidden_size=2, direction=direction, outputs=2)
        self.states += [last] * (start is not None)
        return self.net.op("Transpose", self.net.op("Squeeze", y, [1]), perm=[1, 2, 0])

    def shuffle_skip(self, x):
        if self.rank != 2 or self.scale > 1:
            return self.conv(x)
        summed = self.net.op("Add", self.conv(x, (2, 8)), self.net.op("Concat", x, x, x, x, axis=1))
        self.scale *= 2
        return self.net.op("DepthToSpace", summed, blocksize=2, mode=self.random.choice(("DCR", "CRD")))

    def through_concat(self, x):
        joined = self.net.op("Concat", self.conv(x), x, axis=1)
        features, raw = self.net.op("Split", joined, [2, 2], axis=1, outputs=2)
        return self.net.op("Add", self.conv(features), raw)

    def uniform(self, x):
        return self.net.op("Add", x, self.net.op("Expand", self.net.weight(1, 2, *[1] * self.rank), self.shape_of(x)))

    def periodic(self, x):
        return self.net.op("Add", x, self.as_float(self.net.op("Mod", self.positions(x), self.random.choice((2, 3)))))

    def envelope(self, x):
        ones = self.net.op("Expand", 1.0, self.shape_of(x))
        return self.net.op("Div", self.conv(x), self.net.op("Exp", self.conv(ones)))

    def pad_to_multiple(self, x):
        if self.is_fixed:
            return None
        length = self.last_length(x)
        lack = self.net.op("Mod", self.net.op("Neg", length), [self.random.choice((4, 5))])
        padded = self.net.op("Pad", x, self.net.op("Concat", [0], lack, axis=0), None, [-1])
        return self.cut(self.conv(self.conv(padded)), 0, length)

    def masked_attention(self, x):
        if self.rank > 1:
            return None
        op, keys = self.net.op, self.positions(x)
        queries = op("Unsqueeze", keys, [1])
        kind, size = self.random.choice(("causal", "band", "band", "chunks", "strided")), self.random.choice((2, 3, 4))
        if kind == "chunks":
            queries, keys = op("Div", queries, size), op("Div", keys, size)
        back = op("Sub", queries, keys)
        is_open = op("GreaterOrEqual", back, 0 if self.is_causal or kind != "band" else -size)
        if kind != "causal":
            is_open = op("And", is_open, op("LessOrEqual", back, 1 if kind == "chunks" else 2 * size))
        if kind == "strided":
            is_open = op("And", is_open, op("Equal", op("Mod", back, size), 0))
        steps = op("Transpose", op("Tanh", x), perm=[0, 2, 1])
        scores = op("MatMul", steps, op("Tanh", x))
        if self.random.random() < 0.5:
            scores = op("Where", is_open, scores, -np.inf)
        else:
            scores = op("Add", scores, op("Where", is_open, 0.0, -1e9))
        return op("Transpose", op("MatMul", op("Softmax", scores, axis=-1), steps), perm=[0, 2, 1])

    def norm(self, x):
        return self.net.op("Sub", x, self.net.op("GlobalAveragePool", x))

    def coordinates(self, x):
        return self.net.op("Add", x, self.net.op("Sin", self.as_float(self.positions(x))))

    def by_length(self, x):
        return self.net.op("Div", x, self.net.op("Sqrt", self.as_float(self.last_length(x))))

    def shares(self, x):
        halves = self.net.op("Split", x, axis=-1, num_outputs=2, outputs=2)
        return self.net.op("Concat", *map(self.conv, halves), axis=-1) if self.cells % 2 == 0 else None

    def fixed_part(self, x):
        """It is the same as the whole at this size, so that later steps still fit."""
        return self.cut(x, 0, self.cells) if self.random.random() < 0.5 else self.cut(x, -self.cells, END)

    def fixed_resize(self, x):
        return self.net.op("Resize", x, None, None, list(self.shape(self.cells)), mode="linear")

    def roll(self, x):
        shift = self.random.choice((-2, -1, 1, 2))
        return self.net.op("Concat", self.cut(x, shift, END), self.cut(x, 0, shift), axis=-1)


def check(seed):
    """The plan, and what running the model says of it."""
    made = RandomModel(seed)
    return rfgraph.analyze(made.model, made.shapes).tiling(), rfgraph.verify(made.model, made.shapes)


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    tally = Counter()
    for seed in range(first, first + count):
        try:
            plan, result = check(seed)
        except Exception as error:
            tally["wrong"] += 1
            print(f"seed {seed}: {error!r}", flush=True)
            continue
        for verdict in result.verdicts:
            tally[{True: "confirmed", False: "refuted", None: "untested"}[verdict.holds]] += 1
        tally.update(map(str, (plan.seamless, *plan.causal)))
        if result.differences:
            tally["wrong"] += 1
            print(f"seed {seed}: {result.differences[0]}", flush=True)
    withheld = tally["None"] / (tally["True"] + tally["False"] + tally["None"])
    print(f"{count} models, {tally['wrong']} with differences")
    print(f"Verdicts: {tally['True']} yes, {tally['False']} no, {tally['None']} cannot tell ({withheld:.1%})")
    print(f"By running: {tally['confirmed']} confirmed, {tally['refuted']} refuted, {tally['untested']} neither")
    sys.exit(bool(tally["wrong"]) or withheld > 0.05)
