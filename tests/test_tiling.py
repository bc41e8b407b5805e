import itertools

import architectures
import numpy as np
import pytest
from brute_force import runner
from models import Net
from random_graphs import RandomGraph

import rfgraph


def in_pieces(run, x, plan, core, less=(0, 0)):
    """What a user does with the printed figures: extend each core by the overlap, run it, crop, and join."""
    (output,) = plan.outputs

    def along(at, window):
        if at == len(plan.axes):
            return run(x[window])[0]
        parts, length, scale = [], x.shape[plan.axes[at]], output.scale[at]
        before, after = (amount - fewer * plan.multiple[at] for amount, fewer in zip(plan.overlap[at], less))
        crop = [amount - round(fewer * plan.multiple[at] * scale) for amount, fewer in zip(output.crop[at], less)]
        for start in range(0, length, core):
            first, ends = max(0, start - before), start + core + after >= length
            part = along(at + 1, (*window, slice(first, None if ends else start + core + after)))
            kept = range(
                crop[0] if first else round(start * scale),
                part.shape[output.dims[at]] - (0 if ends else max(crop[1], 0)),
            )
            parts.append(part.take(kept, output.dims[at]))
            if ends:
                break
        return np.concatenate(parts, output.dims[at])

    return along(0, (slice(None),) * plan.axes[0])


def matches(one, other):
    return one.shape == other.shape and np.allclose(one, other, atol=2e-6, rtol=0)


def strided():
    net = Net([1, 1, "height", "width"])
    net.conv(net.conv(net.conv("x", 5, 2, 2), 3, 2, 1), 3, 1, 1)
    return net


def same_padded():
    net = Net([1, 1, "samples"])
    net.conv(net.conv("x", 5, 2, auto_pad="SAME_UPPER"), 5, 2, auto_pad="SAME_UPPER")
    return net


@pytest.mark.parametrize(
    ("net", "size", "core"),
    [
        (architectures.unet(), (96, 112), 16),
        (architectures.unet(upsampling="half_pixel"), (96, 96), 32),
        (architectures.unet(padded=False), (124, 140), 16),
        (architectures.upscaler(), (30, 25), 7),
        (architectures.vocoder(), (60,), 9),
        (architectures.causal_net(), (200,), 25),
        (strided(), (61, 64), 8),
        (same_padded(), (101,), 12),
    ],
    ids=["unet", "bilinear unet", "unpadded unet", "upscaler", "vocoder", "causal", "strided", "same"],
)
def test_pieces_match_the_whole_and_need_all_the_overlap(net, size, core):
    report = rfgraph.analyze(net.model(), size=size)
    plan, run = report.tiling(), runner(net.model())
    x = np.random.default_rng(0).standard_normal(report.input().shape).astype(np.float32)
    assert plan.seamless
    assert matches(in_pieces(run, x, plan, core), run(x)[0])
    for side, less in enumerate([(1, 0), (0, 1)]):
        if plan.halo[0][side]:
            assert not matches(in_pieces(run, x, plan, core, less), run(x)[0])


@pytest.mark.parametrize("seed", range(60))
def test_pieces_of_random_graphs_match_the_whole(seed):
    graph = RandomGraph(seed, ("conv", "pool", "transposed", "shuffle", "branches", "channel_shuffle"))
    size = [length + (96, 48, 24)[graph.rank - 1] for length in graph.input_shape[2:]]
    report = rfgraph.analyze(graph.model, size=size)
    plan, run = report.tiling(), runner(graph.model)
    x = np.random.default_rng(seed).standard_normal(report.input().shape).astype(np.float32)
    whole = run(x)[0]
    joined, everything = np.full_like(whole, np.nan), (slice(None),) * 2
    assert plan.seamless
    for pieces in itertools.product(
        *(plan.pieces(step * -(-16 // step), axis) for axis, step in enumerate(plan.multiple))
    ):
        read, keep, place = zip(*pieces)
        joined[everything + place] = run(x[everything + read])[0][everything + keep]
    assert np.allclose(joined, whole, atol=1e-4, equal_nan=True)


def test_cells_that_are_cut_off_and_padded_back_need_overlap_too():
    net = Net([1, 1, "samples"])
    net.op("Pad", net.op("Slice", net.conv("x", 1), [0], [-3], [2]), [0, 0, 0, 0, 0, 3])
    plan = rfgraph.analyze(net.model(), size=40).tiling()
    assert (plan.halo, plan.overlap) == ([[0, 0]], [[0, 3]])


def test_the_share_wasted():
    plan = rfgraph.analyze(rfgraph.from_layers([[33, 1, 16]])).tiling(tile=128)
    assert (plan.halo, plan.core, plan.wasted) == ([[16, 16]] * 2, [96, 96], 1 - 96**2 / 128**2)
    with pytest.raises(rfgraph.RFGraphError, match="at least 33x33"):
        rfgraph.analyze(rfgraph.from_layers([[33, 1, 16]])).tiling(tile=32)


@pytest.mark.parametrize(
    "fault",
    [
        lambda net, x: net.op("InstanceNormalization", x, [1.0], [0.0], name="fault"),
        lambda net, x: net.op("Mul", x, net.op("GlobalAveragePool", x, name="fault")),
        lambda net, x: net.op(
            "Resize",
            x,
            None,
            [1.0, 1, 2, 2],
            mode="linear",
            coordinate_transformation_mode="align_corners",
            name="fault",
        ),
        lambda net, x: net.op("Resize", x, None, None, [1, 1, 64, 64], name="fault"),
        lambda net, x: net.op("Add", x, net.weight(1, 1, 32, 32), name="fault"),
    ],
    ids=["norm", "squeeze-excite", "corners", "fixed size", "positions"],
)
def test_the_layer_that_prevents_tiling_is_named(fault):
    net = Net([1, 1, "height", "width"])
    net.conv(fault(net, net.conv("x", 3, pad=1)), 3, pad=1)
    plan = rfgraph.analyze(net.model(), size=32).tiling()
    assert (plan.seamless, plan.fault) == (False, "fault")


@pytest.mark.parametrize(
    ("direction", "sides"),
    [("forward", (None, 0, True)), ("reverse", (2, None, False)), ("bidirectional", (None, None, False))],
)
def test_recurrent_layers(direction, sides):
    net, count = Net([1, 1, 50]), 1 + (direction == "bidirectional")
    steps = net.op("Transpose", net.conv("x", 3, pad=[2, 0]), perm=[2, 0, 1])
    net.op("LSTM", steps, net.weight(count, 8, 1), net.weight(count, 8, 2), hidden_size=2, direction=direction)
    plan = rfgraph.analyze(net.model()).tiling()
    assert (*plan.history, *plan.lookahead, *plan.causal) == sides
    assert not plan.seamless


def test_one_centred_layer_spoils_a_causal_model():
    net = architectures.causal_net()
    net.conv("output", 3, pad=1, channels=(2, 1))
    plan = rfgraph.analyze(net.model()).tiling()
    assert (plan.history, plan.lookahead, plan.causal) == ([29], [1], [False])
