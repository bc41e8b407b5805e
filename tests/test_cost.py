"""Cost follows the field, not the input: vast inputs, many heads, and layers past the one asked about."""

import cProfile
import pstats
import tracemalloc

import architectures
import pytest
from brute_force import assert_regions_are_real
from models import Net

import rfgraph
from rfgraph.engine import runs

HOUR = 3600 * 48_000


def vocoder():
    net = Net([1, 1, "frames"])
    x = net.conv(net.op("Pad", "x", [0, 0, 3, 0, 0, 3], mode="reflect"), 7)
    for block in range(3):
        x = net.deconv(x, 8, 4, 2)
        x = net.op("Add", x, net.conv(x, 3, pad=3, dilation=3), name=f"block{block}")
    return net


def skipping():
    net = Net([1, 1, "time"])
    net.conv(net.conv("x", 2, 3), 3, 2, name="y")
    return net


@pytest.mark.parametrize(("build", "size"), [(architectures.detector, 1 << 20), (vocoder, 3_000_000), (skipping, HOUR)])
def test_no_question_holds_a_position_for_each_cell(build, size):
    def ask(size):
        report = rfgraph.analyze(build().model(), size=size)
        last = report.layers[-1]
        report.render(), report.render("json"), report.render("html"), report.tiling()
        report.region(last.name, [slice(None)] * len(last.shape))
        assert report.affected(last.name, [size // 2] * len(report.input().axes)).count

    ask(600)  # which imports all that it takes
    tracemalloc.start()
    try:
        ask(size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20


def test_flattened_heads_at_a_vast_size():
    side = 100_000
    report = rfgraph.analyze(architectures.detector().model(), size=side)
    cells = side // 4  # of the first head, whose 3 boxes a cell read 15 pixels about 4 times their place

    def box(row, column):
        return report.region("boxes", (0, (row * cells + column) * 3, 0)).box

    assert box(20_000, 5) == [[79_993, 80_007], [13, 27]]
    assert box(0, cells - 1) == [[0, 7], [side - 11, side - 1]]
    # The last head has a stride of 16 and reads 63 pixels.
    assert report.region("boxes", (0, -1, 0)).box == [[side - 47, side - 1]] * 2
    # The corner is in 2x2 cells of each head.
    assert report.affected("boxes", (0, 0)).count == 3 * 4 * 3


def test_flattened_heads_in_runs_are_as_measured(monkeypatch):
    monkeypatch.setattr(runs, "LONGEST_LISTED", 1)
    model = architectures.detector().model()
    assert rfgraph.verify(model, size=(120, 100)).differences == []


def test_unread_positions_in_an_hour():
    (finding,) = (
        each for each in rfgraph.analyze(skipping().model(), size=HOUR).findings if each.kind == "unread_input"
    )
    # Every third position, and both that only the first layer's last cell reads.
    assert finding.values["2"]["count"] == HOUR // 3 + 2
    assert finding.values["2"]["runs"][:2] == [[2, 2], [5, 5]]


def test_work_is_linear_in_the_number_of_heads():
    def calls(count):
        model, profile = architectures.many_heads(count), cProfile.Profile()
        with profile:
            report = rfgraph.analyze(model, size=64)
            report.render(), report.render("json"), report.render("html")
        assert len(report.outputs) == count
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(160) < 4.2 * calls(40)


def test_layers_past_the_target_are_not_followed():
    net = Net([1, 1, "time"])
    x = net.conv("x", 3, name="early")
    for _ in range(200):
        x = net.conv(x, 3, 2, 1)
    with pytest.raises(rfgraph.RFGraphError, match="limit"):
        rfgraph.analyze(net.model(), (1, 1, 64))
    report = rfgraph.analyze(net.model(), (1, 1, 64), target="early")
    assert (report["early"].rf, report.tiling().seamless) == ((3,), True)


def segmenter(length, mode="constant"):
    """Its resize has the length written into it."""
    net = Net([1, 1, length])
    small = net.conv(net.conv(net.op("Pad", "x", [0, 0, 2, 0, 0, 2], mode=mode), 5), 3, 2, 1, name="small")
    net.conv(net.op("Resize", small, None, None, [1, 1, length], mode="linear"), 3, pad=1, name="y")
    return net.model()


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("length", [40, 90])
def test_a_fixed_size_file_has_the_regions_of_its_twin_at_another_size(length, mode):
    stretched, twin = rfgraph.analyze(segmenter(64, mode), size=length), rfgraph.analyze(segmenter(length, mode))
    assert stretched.is_stretched
    assert_regions_are_real(twin, segmenter(length, mode))
    for layer in ("small", "y"):
        for unit in range(twin[layer].shape[2]):
            assert stretched.region(layer, unit) == twin.region(layer, unit)
            assert stretched.affected(layer, unit).units == twin.affected(layer, unit).units


@pytest.mark.parametrize(("own", "length", "mode"), [(8, 90, "constant"), (64, 8, "constant"), (64, 90, "wrap")])
def test_regions_that_do_not_follow_from_the_files_own_size(own, length, mode):
    with pytest.raises(rfgraph.RFGraphError, match=f"runs only at {own},"):
        rfgraph.analyze(segmenter(own, mode), size=length).region("y", 0)


def test_a_mirrored_map_traced_on_a_larger_copy_keeps_its_own_places():
    net = Net([1, 1, "time"])
    doubled = net.op(
        "Resize", net.conv("x", 9), None, [1.0, 1.0, 2.0], mode="linear", coordinate_transformation_mode="align_corners"
    )
    net.op("Slice", net.conv(doubled, 9, pad=4), [-1], [-(1 << 30)], [2], [-1], name="y")
    report = rfgraph.analyze(net.model(), size=11)
    assert report.input().fields.length(2) > 11
    region = report.region("y", 0)
    assert region.box[0][1] == 10 and region.unclipped[0][0] <= region.box[0][0]
