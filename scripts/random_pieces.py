"""`Tiling.run` on the seamless ones among the random models, at their own size and at others, against the whole.

python scripts/random_pieces.py 2000 [FIRST_SEED]
"""

import random
import sys
from collections import Counter

import numpy as np
import onnxruntime
from random_verdicts import RandomModel

import rfgraph


class Longer(RandomModel):
    """The same model written for a longer input. It is the whole that a fixed-size file's pieces must match."""

    def __init__(self, seed, more):
        self.more = more
        super().__init__(seed)

    @property
    def length(self):
        return self.own_length + self.more

    @length.setter
    def length(self, value):
        self.own_length = value


def function_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda feed: session.run(None, feed)


def outcomes(seed):
    """For each size and core that is tried: "same", "refused", or what is wrong."""
    made, choose = RandomModel(seed), random.Random(seed)
    plan = rfgraph.analyze(made.model, made.shapes).tiling()
    if not plan.seamless:
        return
    function, multiple = function_of(made.model), plan.multiple[-1]
    for more in (0, choose.randint(1, 40) * (multiple if made.is_fixed else 1), 24 * multiple):
        longer = Longer(seed, more)
        # A fixed-size file holds its length as a plain number, so the longer one would divide by another.
        if longer.steps != made.steps or (more and made.is_fixed and "by_length" in made.steps):
            continue
        numbers = np.random.default_rng(seed)
        feed = {name: numbers.standard_normal(shape, np.float32) for name, shape in longer.shapes.items()}
        try:
            whole = (function_of(longer.model) if made.is_fixed else function)(feed)
        except Exception:  # the model does not take this size, so there is no whole
            continue
        for core in (made.rank**3 * multiple, choose.randint(8, 40), None):
            try:
                joined = plan.run(function, feed, core)
            except rfgraph.RFGraphError:
                yield "refused"
                continue
            is_same = all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-4) for a, b in zip(joined, whole))
            yield "same" if is_same else f"differs, with {more} more positions and a core of {core}: {made.steps}"


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    tally = Counter()
    for seed in range(first, first + count):
        try:
            found = list(outcomes(seed))
        except Exception as error:
            found = [repr(error)]
        faults = [each for each in found if each not in ("same", "refused")]
        tally.update(each if each not in faults else "wrong" for each in found)
        if faults:
            print(f"seed {seed}: {faults[0]}", flush=True)
    print(f"{tally['same']} runs the same as the whole, {tally['refused']} refused, {tally['wrong']} wrong")
    sys.exit(bool(tally["wrong"]))
