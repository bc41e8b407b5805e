"""Properties of seeded random graphs. scripts/random_graphs.py runs many more."""

import random

import numpy as np
import pytest
from random_graphs import RandomGraph, check

import rfgraph


@pytest.mark.parametrize("seed", [*range(150), 1873, 3042, 3412, 6399, 9095, 9295])
def test_the_analysis_equals_the_measurement(seed):
    """The later seeds have maps of one cell, or resize with aligned corners."""
    result = check(seed)
    assert result.differences == []
    assert result.regions > 0


@pytest.mark.parametrize("seed", range(60))
def test_the_reverse_region_lies_within_the_forward_one(seed):
    """test_effective_readers.py holds it to the units that really read the box."""
    graph, choose = RandomGraph(seed), random.Random(seed)
    report = rfgraph.analyze(graph.model, graph.input_shape)
    row = choose.choice([row for row in report if row.rf and np.prod(row.shape) < 1500])
    boxes = {unit: report.region(row.name, unit).box for unit in np.ndindex(row.shape)}
    for _ in range(5):
        asked = [
            sorted(choose.choices(range(length), k=2)) if choose.random() < 0.5 else [choose.randrange(length)] * 2
            for length in graph.input_shape[2:]
        ]
        found = report.affected(row.name, asked)
        hits = {
            tuple(unit[dim] for dim in found.dims)
            for unit, box in boxes.items()
            if box and all(span[0] <= last and first <= span[1] for span, (first, last) in zip(box, asked))
        }
        assert found.count <= len(hits)
        for (first, last), indices in zip(found.units or (), zip(*hits)):
            assert min(indices) <= first <= last <= max(indices)
