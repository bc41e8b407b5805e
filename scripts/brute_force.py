"""Dependence found the slow way: change part of the input, run the real model, and see what changes."""

import numpy as np
import onnxruntime


def runner(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x, **others: session.run(None, {session.get_inputs()[0].name: x, **others})


def extents(run, x, axis, output=0):
    """For each unit of an output, the first and last position along `axis` that changes it; inf and -inf for none."""
    before = run(x)[output]
    first, last = np.full(before.shape, np.inf), np.full(before.shape, -np.inf)
    rng = np.random.default_rng(0)
    for position in range(x.shape[axis]):
        for sign in (3, -3):
            changed = x.copy()
            part = changed[(slice(None),) * axis + (slice(position, position + 1),)]
            part += (sign * (1 + rng.random(part.shape))).astype(x.dtype)
            after = run(changed)[output]
            moved = (after != before) & ((after == after) | (before == before))
            first, last = np.where(moved, np.minimum(first, position), first), np.where(moved, position, last)
    return first, last


def assert_regions_are_real(report, model, layer=None):
    """Every unit of the model's first output has exactly the box that running the model shows."""
    source, layer = report.input(), layer or model.graph.output[0].name
    x = np.random.default_rng(1).standard_normal(source.shape).astype(np.float32)
    found = [extents(runner(model), x, axis) for axis in source.axes]
    assert report[layer].shape == found[0][0].shape
    for unit in np.ndindex(report[layer].shape):
        box = [[first[unit], last[unit]] for first, last in found]
        assert report.region(layer, unit).box == (box if np.isfinite(box).all() else None), unit
