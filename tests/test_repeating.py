"""Large constants held without their copies, against the same operations on plain arrays."""

import numpy as np
import pytest
from models import Net

import rfgraph
from rfgraph.graph.repeating import Repeating, assigned, cell_by_cell, concatenated

SHAPES = [(6, 4, 6), (24, 6), (2, 3, 4, 6), (4, 36), (3, 1, 8, 2, 3), (144,), (9, 16)]


def with_copies(rng, shape):
    core = rng.integers(0, 3, [rng.choice([1, 2, length]) for length in shape])
    array = core[np.ix_(*(np.sort(rng.integers(0, own, length)) for own, length in zip(core.shape, shape)))]
    return array, Repeating.of(array).condensed() if rng.random() < 0.8 else Repeating.of(array)


def changed(rng, array, cells):
    dim = int(rng.integers(array.ndim))
    other, others = with_copies(rng, array.shape)
    match rng.integers(6):
        case 0:
            shape = SHAPES[rng.integers(len(SHAPES))]
            return array.reshape(shape), cells.reshape(shape)
        case 1:
            order = rng.permutation(array.ndim).tolist()
            return array.transpose(order), cells.permute(order)
        case 2:
            picked = rng.integers(0, 2 * array.shape[dim], array.shape[dim])
            return np.concatenate([array, other], dim).take(picked, dim), concatenated(dim, cells, others).take(
                dim, picked
            )
        case 3:
            return array + other, cell_by_cell(np.add, cells, others)
        case 4:
            return array - array.max(dim, keepdims=True), cell_by_cell(np.subtract, cells, cells.reduced(np.max, [dim]))
    places = [rng.permutation(length)[: rng.integers(1, length + 1)] for length in array.shape]
    updates, held = with_copies(rng, [len(each) for each in places])
    array = array.copy()
    array[np.ix_(*places)] = updates
    return array, assigned(cells, places, held)


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_of_operations_gives_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    array, cells = with_copies(rng, SHAPES[0])
    for _ in range(20):
        array, cells = changed(rng, array, cells)
        np.testing.assert_array_equal(cells.whole(), array, strict=True)
        assert set(cells.core.ravel()) == set(array.ravel())


def shifted_windows(side):
    """Attention in shifted windows of 8x8, whose mask is built by assigning to slices, as exporters write it."""
    net = Net([1, side, side, 1])
    zones = net.op("ConstantOfShape", [side, side])
    for label, (rows, columns) in enumerate([(side - 3, 0), (0, side - 3), (side - 3, side - 3)], 1):
        shape = [side - rows, side - columns]
        ranges = np.arange(rows, side)[:, None, None], np.arange(columns, side)[:, None]
        places = net.op("Concat", *(net.op("Expand", each, [*shape, 1]) for each in ranges), axis=-1)
        zones = net.op("ScatterND", zones, places, net.op("Expand", float(label), shape))

    def regrouped(x, first, last):
        return net.op("Reshape", net.op("Transpose", net.op("Reshape", x, first), perm=[0, 2, 1, 3]), last)

    def rolled(x, shift):
        for axis in (1, 2):
            x = net.op(
                "Concat",
                net.op("Slice", x, [shift], [side], [axis]),
                net.op("Slice", x, [0], [shift], [axis]),
                axis=axis,
            )
        return x

    count = side // 8
    zones, x = (regrouped(each, [count, 8, count, 8], [-1, 64, 1]) for each in (zones, rolled("x", 3)))
    same = net.op("Equal", zones, net.op("Transpose", zones, perm=[0, 2, 1]))
    scores = net.op("Where", same, net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1])), -np.inf)
    x = regrouped(net.op("MatMul", net.op("Softmax", scores), x), [count, count, 8, 8], [1, side, side, 1])
    net.op("Identity", rolled(x, side - 3), name="y")
    return net.model()


@pytest.mark.parametrize("side", [32, 1024])
def test_a_window_mask_is_followed_past_the_limit_on_constants(side):
    report = rfgraph.analyze(shifted_windows(side))
    assert (report["y"].rf, report["y"].status) == ((8, 8), "exact")
    # Windows start at 3, 11, ...; the mask keeps the first three rows from the last five.
    assert report.region("y", (0, 1, 12, 0)).box == [[0, 2], [11, 18]]
    assert report.region("y", (0, side - 1, 0, 0)).box == [[side - 5, side - 1], [0, 2]]
    assert report.tiling().seamless is True


def test_no_wrap_is_proved_behind_a_mask_that_cannot_be_read():
    model = shifted_windows(32)
    choice = next(node for node in model.graph.node if node.op_type == "Where")
    absent = Net([1], weights="absent")
    choice.op_type, choice.input[:] = "Add", [choice.input[1], absent.weight(16, 64, 64)]
    model.graph.initializer.extend(absent.stored)
    assert rfgraph.analyze(model).tiling().seamless is None


def test_an_assignment_to_an_empty_slice_changes_no_mask():
    """Windows that are not shifted come with such a mask."""
    net, band = Net([1, 12, 1]), abs(np.arange(12) - np.arange(12)[:, None]) < 2
    places = net.op("Concat", *[np.zeros((12, 0, 1), np.int64)] * 2, axis=-1)
    mask = net.op("ScatterND", band, places, np.zeros((12, 0), bool))
    scores = net.op("Where", mask, net.op("MatMul", "x", net.op("Transpose", "x", perm=[0, 2, 1])), -np.inf)
    net.op("MatMul", net.op("Softmax", scores), "x", name="y")
    assert rfgraph.analyze(net.model())["y"].rf == (3,)
