"""What the page draws and says, in headless Chromium; and the other pictures."""

import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import architectures
import numpy as np
import pytest
from browsing import choose, drawn, frames, labels, pixel, point, row_of, type_unit, unit
from brute_force import runner
from conftest import FIXTURES
from models import Net

import rfgraph

NAMES = ["<script>alert(1)</script><!--", "say \"hi\" & 'bye' \\N &lt; {{data}}", "\u5377\u79ef\u5c42"]


@pytest.mark.parametrize(("model", "layer"), [("alexnet", "conv3"), ("unet", "up1_a"), ("inception", "mixed")])
def test_the_drawn_box_is_the_region(show, model, layer):
    report = rfgraph.analyze(FIXTURES / f"{model}.onnx")
    page, size, units = show(report), report.input().size, []
    choose(page, layer)
    for x, y in ((0.02, 0.5), (0.4, 0.3), (0.97, 0.99)):
        units.append(point(page, size, (y * size[0], x * size[1])))
        region = report.region(layer, units[-1])
        assert drawn(page, size) == [region.box]
        assert drawn(page, size, ".padded") == ([] if region.box == region.unclipped else [region.unclipped])
    assert [each[1] for each in units] == sorted({each[1] for each in units})


def test_pointing_picks_the_unit_centred_there(show):
    report = rfgraph.analyze(FIXTURES / "alexnet.onnx")
    page = show(report)
    choose(page, "conv5")
    assert point(page, report.input().size, (65, 97)) == [3, 5]


def test_choosing_a_layer_highlights_its_widest_path(show):
    page = show(rfgraph.analyze(FIXTURES / "inception.onnx"))
    choose(page, "head")
    assert page.locator("tr.on-route .name").all_inner_texts() == [
        "data",
        "stem",
        "reduce5",
        "wide5",
        "mixed",
        "head",
    ]


def test_search_and_keyboard(show):
    page = show(rfgraph.analyze(FIXTURES / "vgg16.onnx"))
    page.keyboard.press("/")
    page.keyboard.type("CONV3")
    page.keyboard.press("Enter")
    assert (page.inner_text("#chosen"), page.inner_text("#found")) == ("conv3_2", "2 of 3")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#chosen") == "conv3_3"
    row, column = unit(page)
    page.press("#canvas", "ArrowRight")
    assert unit(page) == [row, column + 1]


def test_a_timeline(show):
    report = rfgraph.analyze(FIXTURES / "causal.onnx", size=200)
    page = show(report, rate=1000)
    type_unit(page, 120)
    assert drawn(page, [200], strip="#whole") == [report.region("output", 120).box]
    assert "past: 28 (28 ms)" in page.text_content("#canvas") and "future: 0" in page.text_content("#canvas")
    assert page.text_content("#reading") == "sees positions 92 to 120 (92 ms to 121 ms)"


def test_a_choice_of_plane(show):
    net = Net([1, 1, 12, 20, 30])
    net.conv("x", [3, 5, 7], name="y")
    report = rfgraph.analyze(net.model())
    page = show(report)
    for label, axes in {"slices x rows": (0, 1), "slices x columns": (0, 2), "rows x columns": (1, 2)}.items():
        page.select_option("#planes", label=label.replace(" x ", " \u00d7 "))
        size = [report.input().size[axis] for axis in axes]
        assert drawn(page, size) == [[report.region("y", unit(page)).box[axis] for axis in axes]]


def normalised(shape):
    net = Net(shape)
    net.conv(net.op("InstanceNormalization", net.conv("x", 5, 2), [1.0], [0.0], name="norm"), 3, name="y")
    return rfgraph.analyze(net.model())


def test_a_global_path_on_a_timeline(show):
    page = show(normalised([1, 1, 200]))
    assert drawn(page, [200], ".everything", "#whole") == [[[0, 199]]]
    assert "past: unlimited" in page.text_content("#canvas") and "future: unlimited" in page.text_content("#canvas")
    assert page.text_content("#why") == "Unlimited: each unit also reaches all positions, through norm."
    choose(page, "conv0")
    assert frames(page, ".everything") == [] and "unlimited" not in page.inner_text("#viewer").lower()


def test_a_global_path_on_a_plane(show):
    page = show(normalised([1, 1, 40, 40]))
    assert drawn(page, [40, 40], ".everything") == [[[0, 39], [0, 39]]] and len(frames(page, ".seen")) == 1
    page.click("#why button")
    assert page.text_content("#chosen") == "norm"


def test_a_path_that_is_unlimited_only_in_the_past(show):
    net = Net([1, 1, 100])
    x = net.conv("x", 3, 1, 1)
    net.op("Add", x, net.op("CumSum", x, 2, name="total"), name="y")
    page = show(rfgraph.analyze(net.model()))
    type_unit(page, 50)
    assert drawn(page, [100], ".everything", "#whole") == [[[0, 51]]]
    assert "past: unlimited" in page.text_content("#canvas") and "future: 1 " in page.text_content("#canvas")
    assert "all earlier positions, through total" in page.text_content("#why")


def test_a_model_that_answers_once_for_each_chunk(show):
    net = Net([1, 2, "samples"])
    x = net.conv(net.conv("x", 32, 16, channels=(2, 2)), 3, 4, 1, channels=(2, 2), name="last")
    state = net.op("Add", net.op("Gather", x, 0, axis=2), net.input("state", [1, 2]), name="stateN")
    net.op("Sigmoid", state, name="y")
    report = rfgraph.analyze(net.model("y", "stateN"))
    page = show(report, "#layer=last")
    assert page.text_content("#verdict pre") == str(report.tiling())
    assert "It gives one answer a call: feed it chunks of 80." in page.inner_text("#verdict")
    assert page.text_content("#reading") == "sees positions 0 to 47"
    assert not re.search("now|past|future", page.text_content("#canvas"))


def shifted_windows(is_masked):
    """Attention in windows of 4x4 patches, which are rolled by 1 first and back afterwards."""
    net = Net([1, 1, 24, 24])

    def rolled(x, shift):
        for axis in (1, 2):
            pieces = [net.op("Slice", x, [begin], [end], [axis]) for begin, end in ((shift, 12), (0, shift))]
            x = net.op("Concat", *pieces, axis=axis)
        return x

    def regrouped(x, first, last):
        return net.op("Reshape", net.op("Transpose", net.op("Reshape", x, first), perm=[0, 2, 1, 3]), last)

    x = regrouped(rolled(net.op("Reshape", net.conv("x", 2, 2), [1, 12, 12, 1]), 1), [3, 4, 3, 4], [9, 16, 1])
    scores = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
    if is_masked:
        is_moved = np.arange(12) == 11
        zones = (2 * is_moved[:, None] + is_moved).reshape(3, 4, 3, 4).transpose(0, 2, 1, 3).reshape(9, 16)
        scores = net.op("Where", zones[:, None] == zones[:, :, None], scores, -np.inf)
    x = regrouped(net.op("MatMul", net.op("Softmax", scores), x), [3, 3, 4, 4], [1, 12, 12, 1])
    net.op("Identity", rolled(x, 11), name="y")
    return net.model()


def circular(stride):
    net = Net([1, 1, 25, 25])
    x = net.op("Pad", net.conv("x", 3, stride, 1), [0, 0, 2, 2] * 2, mode="wrap")
    net.op("Transpose", net.conv(x, 5), perm=[0, 2, 3, 1], name="y")
    return net.model()


def pixels_read(model, size, index):
    """By changing one pixel at a time. The output is 1 x rows x columns x 1."""
    run, x = runner(model), np.random.default_rng(0).uniform(0.2, 1, (1, 1, size, size)).astype(np.float32)
    nudges = np.eye(size * size, dtype=np.float32).reshape(-1, *x.shape)
    outputs = np.array([run(each)[0][0, *index, 0] for each in (x, *(x + nudges))])
    return (outputs[1:] != outputs[0]).reshape(size, size)


@pytest.mark.parametrize(
    ("model", "size", "count", "remark"),
    [
        (shifted_windows(False), 24, 4, "it wraps around"),
        (shifted_windows(True), 24, 1, "a mask closes the rest"),
        (circular(1), 25, 4, "it wraps around"),
        (circular(2), 25, 4, "it wraps around"),
    ],
    ids=["rolled", "masked", "circular", "circular after a stride that leaves a rest"],
)
def test_a_corner_unit_shows_the_pieces_that_it_reads(show, model, size, count, remark):
    report = rfgraph.analyze(model)
    page = show(report, "#layer=y")
    for index in ((0, 0), (-1, 0), (5, 5)):
        type_unit(page, *index)
        covered, pieces = np.zeros((size, size), bool), drawn(page, [size, size])
        for (top, bottom), (left, right) in pieces:
            covered[top : bottom + 1, left : right + 1] = True
        np.testing.assert_array_equal(covered, pixels_read(model, size, index))
        assert frames(page, ".padded") == []
        is_corner = index != (5, 5)
        assert len(pieces) == (count if is_corner else 1)
        assert (remark in page.text_content("#reading")) == is_corner
        assert bool(frames(page, ".masked")) == (is_corner and count == 1)


def test_the_chart_marks_where_the_field_turns_global(show):
    net = Net([1, 1, 32, 32])
    x = net.op("Reshape", net.conv("x", 8, 8), [1, 1, 16])
    scores = net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 1]), x, name="scores")
    net.op("MatMul", x, net.op("Softmax", scores), name="y")
    report = rfgraph.analyze(net.model())
    words = f"global from {report['y'].global_via}"
    page = show(report)
    assert page.text_content("#chart text.turn") == words and words in report.render("svg")
    mark, curve = (page.locator(f"#chart {each}").bounding_box() for each in ("path.turn", "polyline.widest"))
    assert mark["x"] > curve["x"] + curve["width"]


def test_the_chart_has_the_effective_curve(show):
    report = rfgraph.analyze(FIXTURES / "vgg16.onnx")
    legend = f"effective {report.effective().width[0]}"
    page = show(report)
    assert legend in page.text_content("#chart") and f">{legend}<" in report.render("svg")
    widest, effective = (page.locator(f"#chart polyline.{each}").bounding_box() for each in ("widest", "effective"))
    assert effective["height"] / widest["height"] == pytest.approx(report.effective().width[0] / 212, abs=0.05)


def test_the_box_is_shaded_by_weight_so_that_holes_show(show):
    image = pytest.importorskip("PIL.Image")
    net = Net([1, 1, 21, 21])
    net.conv(net.conv(net.conv("x", 3, 1, 2, 2), 3, 1, 2, 2), 3, 1, 2, 2, name="y")
    page = show(rfgraph.analyze(net.model()), "#layer=y&unit=10,10")
    screen = image.open(io.BytesIO(page.screenshot())).convert("L")
    blank, *row = (screen.getpixel(pixel(page, (21, 21), (10.25, at + 0.25))) for at in (1, *range(4, 17)))
    darkness = [blank - each for each in row]
    assert darkness[1::2] == [0] * 6
    # Three windows of three taps give the weights 1, 3, 6, 7, 6, 3, 1.
    assert 0 < darkness[0] < darkness[2] < darkness[4] < darkness[6] and darkness == darkness[::-1]


def test_a_dynamic_layer_names_its_cause(show):
    net = Net([1, 1, 16, 16])
    x = net.conv("x", 3, 1, 1)
    for name in ("first", "second"):
        flow = net.op("Transpose", net.conv(x, 3, 1, 1, channels=(1, 2)), perm=[0, 2, 3, 1])
        net.conv(net.op("GridSample", x, flow, name=f"{name}_warp"), 3, name=name)
    page = show(rfgraph.analyze(net.model("first", "second")))
    for name in ("first", "second"):
        choose(page, name)
        assert page.text_content("#why").endswith(f"the data decides which positions are read, at {name}_warp.")
    page.click("#why button")
    assert page.text_content("#chosen") == "second_warp"


def test_a_choice_of_input(show):
    net = Net([1, 1, 64])
    net.input("pitch", [1, 1, 32])
    net.input("speaker", [1, 1, 1])
    net.conv(net.op("Sum", net.conv("x", 4, 2, 1), net.conv("pitch", 7, 1, 3), "speaker"), 3, 1, 1, name="y")
    report = rfgraph.analyze(net.model())
    page = show(report)
    assert page.locator("#inputs option").all_text_contents() == ["x", "pitch", "speaker"]
    for name, length in (("pitch", 32), ("x", 64)):
        page.select_option("#inputs", name)
        assert page.text_content("#chosen") == "y"
        assert drawn(page, [length], strip="#whole") == [report.region("y", unit(page), name).box]
    page.select_option("#inputs", "speaker")
    assert "no spatial axes" in page.text_content("#why") and not page.is_visible("#canvas")


def test_the_part_behind_a_dynamic_layer_has_a_view_and_a_verdict_of_its_own(show):
    net = Net([1, 1, "length"])
    x = net.conv("x", 3, 1, 1)
    chosen = net.op("GatherElements", x, net.op("Cast", x, to=7), axis=2, name="chosen")
    net.conv(net.conv(chosen, 3, 1, 1), 5, 1, 2, name="y")
    page = show(rfgraph.analyze(net.model()))
    assert page.inner_text("#verdict summary").startswith("Cannot tell")
    page.locator("#answers li li [role=link]").click()
    assert (page.input_value("#inputs"), page.text_content("#chosen")) == ("from chosen", "y")
    assert page.inner_text("#verdict summary").startswith("The part from chosen: Seamless.")
    assert "past: 3" in page.text_content("#canvas")


def detector(size):
    """Two anchors for each cell, on maps with the strides 2 and 4."""
    net = Net([1, 1, size, size])
    fine = net.conv("x", 3, 2, 1)
    maps = [
        net.conv(x, 1, channels=(1, 6), name=name) for x, name in ((fine, "fine"), (net.conv(fine, 3, 2, 1), "coarse"))
    ]
    flat = [net.op("Reshape", net.op("Transpose", each, perm=[0, 2, 3, 1]), [1, -1]) for each in maps]
    net.op("Sigmoid", net.op("Reshape", net.op("Concat", *flat, axis=1), [1, -1, 3]), name="boxes")
    return rfgraph.analyze(net.model())


@pytest.mark.parametrize("size", [32, 800])
def test_a_joined_output_shows_the_head_of_each_unit(show, size):
    report, shape, fine = detector(size), (size, size), 2 * (size // 2) ** 2
    page = show(report, "#layer=boxes")
    assert page.locator("#heads button").all_text_contents() == ["head 1: 3", "head 2: 7"]
    assert [row_of(page, name).locator(".tag").text_content() for name in ("fine", "coarse")] == ["head 1", "head 2"]
    assert "field" not in page.text_content("#facts")
    for head, stride, first in ((1, 2, 0), (2, 4, fine)):
        page.get_by_role("button", name=f"head {head}").click()
        page.keyboard.press("Escape")
        for row, column in ((size // 4, size // 2), (size - 8, 4)):
            (index,) = point(page, shape, (row + 0.5, column + 0.5))
            cell = divmod((index - first) // 2, size // stride)
            assert cell == pytest.approx((row / stride, column / stride), abs=size // 800)
            assert drawn(page, shape) == [report.region("boxes", index).box]
            assert page.text_content("#head").startswith(f"In head {head}, units {first} to")
    type_unit(page, fine - 1)
    assert page.text_content("#heads [aria-pressed=true]") == "head 1: 3"


def test_the_page_says_what_the_terminal_does(show):
    for report in (detector(32), rfgraph.analyze(FIXTURES / "causal.onnx"), rfgraph.analyze(FIXTURES / "unet.onnx")):
        page, answers = show(report), report.render().split("\n\n")[-1].splitlines()
        assert page.locator("#answers span").all_text_contents() == [line.strip() for line in answers]
        assert page.text_content("#verdict pre") == str(report.tiling())
    assert page.inner_text("#verdict summary") == "Seamless. Pieces need an overlap of up to 24."


def test_the_table_folds_as_in_the_terminal(show):
    report = rfgraph.analyze(architectures.resnet50("absent").model())
    folded = [line.split()[0] for line in report.render().split("\n\n")[1].splitlines()[1:]]
    page = show(report)
    assert labels(page) == ["x", *folded]
    row_of(page, "layer3.1").locator(".fold").click()
    inner = [name for name in labels(page) if name not in ("x", *folded)]
    assert inner[:3] == [f"layer3.1/conv{count}" for count in (1, 2, 3)]
    choose(page, "layer3.1/conv2")
    page.keyboard.press("ArrowLeft")
    assert labels(page) == ["x", *folded] and page.text_content("#chosen") == "layer3.1"
    assert len(labels(show(report, depth="all"))) > 70


def test_the_page_in_a_notebook(show, odd_names, tmp_path):
    page = show(odd_names)
    notebook = tmp_path / "report.html.notebook.html"
    notebook.write_text(f"<meta charset=utf-8>{odd_names.page(height=700)._repr_html_()}", "utf-8")
    page.goto(notebook.as_uri())
    frame, entries = page.frame_locator("iframe"), page.evaluate("history.length")
    frame.locator("#layers tbody tr").nth(1).click()
    assert frame.locator("#chosen").text_content() == NAMES[0]
    assert page.evaluate("history.length") == entries and page.locator("iframe").bounding_box()["height"] == 700


@pytest.mark.parametrize(
    ("model", "usual", "huge"), [("vocoder", 100, 300_000), ("causal_net", 16_000, 172_800_000), ("unet", 256, 100_000)]
)
def test_the_page_does_not_grow_with_the_input(show, model, usual, huge):
    small, large = (rfgraph.analyze(getattr(architectures, model)().model(), size=size) for size in (usual, huge))
    assert len(large.render("html")) < 1.1 * len(small.render("html"))
    page = show(large)
    name = page.get_attribute("#chosen", "title")
    for index in (0, 12_345, -1):
        type_unit(page, *[index] * len(unit(page)))
        spans = re.findall(r"(\d+) to (\d+)", page.text_content("#reading"))
        assert [list(map(int, span)) for span in spans] == large.region(name, unit(page)).box


def test_enlarging_a_small_box(show):
    page = show(rfgraph.analyze(FIXTURES / "unet.onnx", size=2048))
    ((*_, small),) = frames(page, ".seen")
    page.click("#zoom")
    ((x, y, width, height),), before = frames(page, ".seen"), unit(page)
    assert height > 20 * small
    page.mouse.move(x + 0.9 * width, y + height / 2)
    assert 10 < unit(page)[1] - before[1] < 22


def test_themes_and_a_narrow_window(show):
    page = show(rfgraph.analyze(architectures.dense_blocks(1000, 50).model()))
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.click("#theme")
    assert page.evaluate(colour) == light
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.fixture
def odd_names():
    net = Net([1, 1, 16, 16])
    x = "x"
    for name in NAMES:
        x = net.conv(x, 3, name=name)
    return rfgraph.analyze(net.model())


def test_names_stay_text_in_the_page(show, odd_names):
    page = show(odd_names)
    assert labels(page)[1:] == NAMES
    for name in NAMES:
        choose(page, name)
        page.reload()
        page.wait_for_selector("body[data-ready]")
        assert page.text_content("#chosen") == name


def test_names_stay_text_in_svg_and_in_a_notebook(odd_names):
    for markup in (odd_names.render("svg"), odd_names._repr_html_()):
        assert set(NAMES) <= {element.text for element in ElementTree.fromstring(markup).iter()}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not on PATH")
def test_names_stay_text_in_graphviz(odd_names):
    drawing = subprocess.run(["dot", "-Tsvg"], input=odd_names.render("dot").encode(), capture_output=True, check=True)
    elements = list(ElementTree.fromstring(drawing.stdout).iter())
    assert set(NAMES) <= {element.text for element in elements}
    assert len({element.get("fill") for element in elements if element.tag.endswith("path")} - {"none"}) == 4
