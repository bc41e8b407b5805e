"""`affected` counts the units that really read a point."""

import random

import numpy as np
import pytest
from brute_force import runner
from mean_network import MeanNetwork
from models import Net
from random_graphs import RandomGraph

import rfgraph
from rfgraph import limits


def assert_same(found, reads):
    """`reads` has the layer's spatial dimensions."""
    indices = np.argwhere(reads)
    assert found.count == len(indices)
    assert found.units == (np.transpose([indices.min(0), indices.max(0)]).tolist() if len(indices) else None)


def some_box(choose, size):
    if choose.random() < 0.3:
        return [sorted(choose.choices(range(length), k=2)) for length in size]
    return [[choose.choice((0, 1, length - 1, choose.randrange(length)))] * 2 for length in size]


def slices(box):
    return tuple(slice(first, last + 1) for first, last in box)


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_carry_a_mark_to_the_same_units(seed):
    size, choose = [(96,), (48, 36), (48, 48)][seed % 3], random.Random(seed)
    boxes = [some_box(choose, size) for _ in range(4)]
    marks = np.zeros((len(boxes), *size))
    for mark, box in zip(marks, boxes):
        mark[slices(box)] = 1
    twin = MeanNetwork(seed, size, marks, border=0)
    report, last = rfgraph.analyze(twin.model), twin.maps[-1]
    for box, cells in zip(boxes, last.cells):
        assert_same(report.affected(last.name, box), cells.any(0))


@pytest.mark.parametrize("seed", range(40))
def test_a_change_reaches_the_same_units_on_onnx_runtime(seed):
    """All these steps are linear, so whatever is not 0 comes from the box."""
    steps = ("conv", "transposed", "pad", "slice", "shuffle", "unshuffle", "roll", "tokens", "branches", "branches")
    graph, choose = RandomGraph(seed, steps), random.Random(seed)
    report, run = rfgraph.analyze(graph.model, graph.input_shape, axes=range(2, graph.rank + 2)), runner(graph.model)
    for _ in range(4):
        box, x = some_box(choose, graph.input_shape[2:]), np.zeros(graph.input_shape, np.float32)
        x[(..., *slices(box))] = np.random.default_rng(seed).uniform(1, 2, x[(..., *slices(box))].shape)
        changed = run(x)[0] != run(np.zeros_like(x))[0]
        found = report.affected(graph.output, box)
        assert_same(found, changed.any(tuple(set(range(changed.ndim)) - set(found.dims))))


def test_a_dilated_kernel_steps_over_a_point_at_any_size():
    for length in (64, 1 << 27):
        net = Net([1, 1, length])
        net.conv(net.conv("x", 3, pad=2, dilation=2), 3, pad=2, dilation=2, name="y")
        report = rfgraph.analyze(net.model())
        assert (report.affected("y", 30).count, report.affected("y", 30).units) == (5, [[26, 34]])
        assert (report.affected("y", 1).count, report.affected("y", 1).units) == (3, [[1, 5]])


def cross():
    net = Net([1, 1, 32, 32])
    net.op("Add", net.conv("x", [1, 7], pad=[0, 3, 0, 3]), net.conv("x", [7, 1], pad=[3, 0, 3, 0]), name="y")
    return rfgraph.analyze(net.model())


def test_a_cross_has_no_corners():
    found = cross().affected("y", (16, 16))
    assert (found.count, found.status) == (13, "exact")


def test_past_the_limit_the_answer_is_a_bound(monkeypatch):
    monkeypatch.setattr(limits, "JOINT_TABLE", 10)
    found = cross().affected("y", (16, 16))
    assert (found.count, found.status) == (49, "bound")
