"""The page in headless Chromium, and the other pictures."""

import base64
import shutil
import subprocess
from xml.etree import ElementTree

import architectures
import pytest
from conftest import FIXTURES
from models import Net

import rfgraph

NAMES = ["<script>alert(1)</script><!--", "say \"hi\" & 'bye' \\N &lt; {{data}}", "\u5377\u79ef\u5c42"]
GIF = base64.b64decode("R0lGODlhAQABAIAAAP8AAAAAACH5BAAAAAAALAAAAAABAAEAAAICRAEAOw==")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs anything, opens a dialog or asks for another file."""
    page, problems, path = browser.new_page(viewport={"width": 1300, "height": 900}), [], tmp_path / "report.html"
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def open_report(report, **options):
        report.save(path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    page.close()
    assert problems == []


def choose(page, name):
    page.locator("#layers tbody tr").filter(has=page.get_by_text(name, exact=True)).first.click()


def point(page, x, y):
    on_screen = (
        "([x, y]) => { const at = new DOMPoint(x, y).matrixTransform(canvas.getScreenCTM()); return [at.x, at.y]; }"
    )
    page.mouse.move(*page.evaluate(on_screen, [x, y]))
    return unit(page)


def unit(page):
    return [int(field.input_value()) for field in page.locator("#unit input").all()]


def drawn(page, name="box"):
    x, y, width, height = (int(page.get_attribute(f"#{name}", side)) for side in ("x", "y", "width", "height"))
    return [[y, y + height - 1], [x, x + width - 1]]


@pytest.mark.parametrize(("model", "layer"), [("alexnet", "conv3"), ("unet", "up1_a"), ("inception", "mixed")])
def test_the_drawn_box_is_the_region(show, model, layer):
    report = rfgraph.analyze(FIXTURES / f"{model}.onnx")
    page, size, units = show(report), report.input().size[0], []
    choose(page, layer)
    for x, y in ((0.02, 0.5), (0.4, 0.3), (0.97, 0.99)):
        units.append(point(page, x * size, y * size))
        region = report.region(layer, units[-1])
        assert (drawn(page), drawn(page, "unclipped")) == (region.box, region.unclipped)
    assert [each[1] for each in units] == sorted({each[1] for each in units})


def test_pointing_picks_the_unit_centred_there(show):
    page = show(rfgraph.analyze(FIXTURES / "alexnet.onnx"))
    choose(page, "conv5")
    assert point(page, 97, 65) == [3, 5]


def test_flattened_maps(show):
    net = Net([1, 1, 16, 16])
    net.op(
        "Concat",
        *(net.op("Reshape", net.conv("x", 3, stride, 1), [1, 1, -1]) for stride in (2, 4)),
        axis=2,
        name="anchors",
    )
    report = rfgraph.analyze(net.model())
    page = show(report)
    choose(page, "anchors")
    assert (point(page, 6.5, 2.5), drawn(page)) == ([11], report.region("anchors", 11).box)


def test_choosing_a_layer_highlights_its_widest_path(show):
    page = show(rfgraph.analyze(FIXTURES / "inception.onnx"))
    choose(page, "head")
    assert page.locator("tr.on-route td.layer").all_inner_texts() == [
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
    page.fill("#unit input", "120")
    assert [[int(page.get_attribute("#box", f"data-{end}")) for end in ("first", "last")]] == report.region(
        "output", 120
    ).box
    assert "past: 28 (28 ms)" in page.text_content("#canvas") and "future: 0" in page.text_content("#canvas")


def test_a_choice_of_plane(show):
    net = Net([1, 1, 12, 20, 30])
    net.conv("x", [3, 5, 7], name="y")
    report = rfgraph.analyze(net.model())
    page = show(report)
    for label, axes in {"slices x rows": (0, 1), "slices x columns": (0, 2), "rows x columns": (1, 2)}.items():
        page.select_option("#planes", label=label.replace(" x ", " \u00d7 "))
        assert drawn(page) == [report.region("y", unit(page)).box[axis] for axis in axes]


def test_pictures(show, tmp_path):
    (tmp_path / "photo.gif").write_bytes(GIF)
    report = rfgraph.analyze(FIXTURES / "unet.onnx")
    assert (
        show(report, image=tmp_path / "photo.gif")
        .get_attribute("#canvas image", "href")
        .endswith(base64.b64encode(GIF).decode())
    )
    page = show(report)
    transfer = """bytes => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "a.gif", { type: "image/gif" }));
        return data;
    }"""
    page.dispatch_event("#stage", "drop", {"dataTransfer": page.evaluate_handle(transfer, list(GIF))})
    assert page.get_attribute("#canvas image", "href").startswith("data:image/gif")
    with pytest.raises(rfgraph.RFGraphError, match="not a picture"):
        report.render("html", image=FIXTURES / "unet.onnx")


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
    assert show(odd_names).locator("td.layer").all_text_contents()[1:] == NAMES


def test_names_stay_text_in_svg_and_in_a_notebook(odd_names):
    for markup in (odd_names.render("svg"), odd_names._repr_html_()):
        assert set(NAMES) <= {element.text for element in ElementTree.fromstring(markup).iter()}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not on PATH")
def test_names_stay_text_in_graphviz(odd_names):
    drawing = subprocess.run(["dot", "-Tsvg"], input=odd_names.render("dot").encode(), capture_output=True, check=True)
    elements = list(ElementTree.fromstring(drawing.stdout).iter())
    assert set(NAMES) <= {element.text for element in elements}
    assert len({element.get("fill") for element in elements if element.tag.endswith("path")} - {"none"}) == 4
