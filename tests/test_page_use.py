"""Using the page in headless Chromium: its address, its controls, pictures, and windows of each size."""

import base64
import io

import architectures
import numpy as np
import pytest
from browsing import choose, drawn, frames, labels, pixel, point, row_of, type_unit, unit
from conftest import FIXTURES
from models import Net

import rfgraph

SIZE = (224, 224)


@pytest.fixture(scope="module")
def resnet():
    return rfgraph.analyze(architectures.resnet50("absent").model())


def place(page):
    page.wait_for_selector("body[data-ready]")
    return page.text_content("#chosen"), unit(page), page.get_attribute("#pin", "aria-pressed"), labels(page)


def test_the_address_keeps_the_place(show, resnet):
    page = show(resnet)
    row_of(page, "layer1.1").locator(".fold").click()
    choose(page, "layer2.0")
    page.mouse.click(*pixel(page, SIZE, (170, 40)))
    first, address = place(page), page.url[page.url.index("#") :]
    assert first[:3] == ("layer2.0", [21, 5], "true")
    page.reload()
    assert place(page) == first == place(show(resnet, address))

    choose(page, "layer3.1")
    second = place(page)
    page.go_back()
    assert place(page) == first != second
    page.go_forward()
    assert place(page) == second


def test_steps_of_one_gesture_are_one_entry_in_the_history(show, resnet):
    page = show(resnet)
    choose(page, "layer1.0")
    for _ in range(5):
        page.keyboard.press("ArrowDown")
    page.wait_for_url("**/*#layer=layer2.2")
    page.go_back()
    assert page.text_content("#chosen") == "layer1.0"


@pytest.mark.parametrize("address", ["#layer=gone&unit=1,1", "#input=%E0&open=999,0&plane=7", "#unit=-1,x"])
def test_an_address_that_does_not_fit_opens_the_usual_place(show, resnet, address):
    assert place(show(resnet, address)) == place(show(resnet))


@pytest.mark.parametrize(
    ("depth", "text", "found"),
    [(None, "layer4.2", "layer4.2"), (None, "layer4.2.conv2", "layer4.2/conv2"), ("all", "layer4.2", "layer4.2")],
)
def test_a_search_finds_a_module_before_its_layers(show, resnet, depth, text, found):
    page = show(resnet, depth=depth)
    page.type("#search", text)
    assert page.text_content("#chosen") == page.text_content("[aria-selected] .name") == found


def test_a_search_finds_a_module_that_ends_in_an_activation(show):
    net = Net([1, 1, 16, 16])
    x = net.conv(net.conv("x", 3, name="/block/first/Conv"), 3, name="/block/second/Conv")
    net.conv(net.op("Relu", x, name="/block/act/Relu"), 3, name="/head/Conv")
    page = show(rfgraph.analyze(net.model()))
    page.type("#search", "block")
    assert page.text_content("#chosen") == "block/second"


def test_a_search_finds_an_output_by_its_name(show):
    net = Net([1, 1, 16, 16])
    net.conv(net.conv(net.conv("x", 3, name="logits_in"), 3), 3, name="logits")
    net.nodes[-1].name = "last"
    page = show(rfgraph.analyze(net.model()), "#layer=x")
    page.type("#search", "logits")
    assert (page.text_content("#chosen"), page.text_content("#found")) == ("last", "1 of 2")


def test_a_typed_unit_stays_and_a_click_pins_another(show, resnet):
    page = show(resnet, "#layer=layer2.0")
    type_unit(page, 3, 4)
    assert point(page, SIZE, (200, 200)) == [3, 4]
    for at, index in (((80, 160), [10, 20]), ((160, 80), [20, 10])):
        page.mouse.click(*pixel(page, SIZE, at))
        assert point(page, SIZE, (8, 8)) == index
    page.keyboard.press("Escape")
    assert point(page, SIZE, (16, 16)) == [2, 2]


def test_scrolling_by_touch_leaves_the_unit_and_a_tap_pins_one(show, resnet):
    page = show(resnet, "#layer=layer2.0", window=(390, 700), touch=True)
    page.locator("#canvas").scroll_into_view_if_needed()
    session, before, top = page.context.new_cdp_session(page), unit(page), page.evaluate("scrollY")
    x, y = pixel(page, SIZE, (20, 200))
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y + 8 * step}]})
    page.wait_for_function("top => scrollY < top", arg=top)
    session.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    assert unit(page) == before
    page.locator("#canvas").scroll_into_view_if_needed()
    page.touchscreen.tap(*pixel(page, SIZE, (80, 160)))
    page.wait_for_url("**/*unit=10,20")


def test_typing_an_index(show, resnet):
    page = show(resnet, "#layer=layer4.2&unit=3,3")
    row, column = page.get_by_label("row", exact=True), page.get_by_label("column", exact=True)
    for text in ("20", "7,7", "1.5", "-8"):
        row.select_text()
        row.press_sequentially(text)
        assert page.inner_text("#unit-problem") == "The row is one whole number from 0 to 6, or -1 for the last."
        assert row.input_value() == text
        page.wait_for_url("**/*unit=3,3")
    row.fill("0")
    column.select_text()
    column.press_sequentially("-1")
    column.press("Enter")
    assert unit(page) == [0, 6] and not page.is_visible("#unit-problem")
    assert drawn(page, SIZE) == [resnet.region("layer4.2", (0, -1)).box]


def test_pointing_in_the_enlarged_strip(show):
    page = show(rfgraph.analyze(FIXTURES / "causal.onnx", size=16000))
    (start,), ((x, y, width, height),) = unit(page), frames(page, "#enlarged .seen")
    # The box has 29 positions, and ends on the unit's own.
    for back in (10, 20, 3):
        page.mouse.move(x + width * (28.5 - back) / 29, y + height / 2)
        assert unit(page) == [start - back]
    page.mouse.move(*pixel(page, [16000], [12000], "#whole"))
    assert unit(page) == [pytest.approx(12000, abs=30)]


def photo(kind, seed=0):
    image, stream = pytest.importorskip("PIL.Image"), io.BytesIO()
    image.fromarray(np.random.default_rng(seed).integers(0, 255, (64, 64, 3), np.uint8)).save(stream, kind)
    return stream.getvalue()


def drop(page, name, kind, data):
    script = """([name, type, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
        return transfer;
    }"""
    page.dispatch_event("#stage", "drop", {"dataTransfer": page.evaluate_handle(script, [name, kind, list(data)])})


def wait_for_picture(page, data):
    page.wait_for_selector(f'#picture[href$="{base64.b64encode(data).decode()}"]')


def test_a_picture_that_cannot_be_shown_leaves_the_old_one(show, resnet, tmp_path):
    (tmp_path / "old.png").write_bytes(old := photo("PNG"))
    page, jpeg = show(resnet, image=tmp_path / "old.png"), photo("JPEG")
    files = [
        ("a.heic", "image/heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64)),
        ("half.jpg", "image/jpeg", jpeg[: len(jpeg) // 2]),
        ("<b>notes.txt", "text/plain", b"hello"),
    ]
    for name, kind, data in files:
        drop(page, name, kind, data)
        page.get_by_text(f"Cannot show {name}").wait_for(timeout=10_000)
        wait_for_picture(page, old)
    drop(page, "whole.jpg", "image/jpeg", jpeg)
    wait_for_picture(page, jpeg)
    assert not page.is_visible("#picture-problem") and drawn(page, SIZE, "#picture") == [[[0, 223], [0, 223]]]
    with pytest.raises(rfgraph.RFGraphError, match="not a picture"):
        resnet.render("html", image=FIXTURES / "unet.onnx")


def test_choosing_the_same_picture_again(show, resnet, tmp_path):
    (tmp_path / "photo.png").write_bytes(chosen := photo("PNG"))
    page, dropped = show(resnet), photo("PNG", seed=1)
    for _ in range(2):
        page.set_input_files("#file", tmp_path / "photo.png")
        wait_for_picture(page, chosen)
        assert page.input_value("#file") == ""  # a browser reports only a choice that differs from this
        drop(page, "other.png", "image/png", dropped)
        wait_for_picture(page, dropped)


FAULTS = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.getClientRects().length);
    const box = (element) => element.getBoundingClientRect();
    const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
    for (const each of all("#unit input, td:not(.text), #scroller, #viewer")) {
        if (each.scrollWidth > each.clientWidth) faults.push(`cut off: ${each.id || each.value || each.textContent}`);
    }
    for (const holder of all("#canvas, #chart svg, #viewer")) {
        const inner = holder.id === "viewer" ? "h2, dt, dd, p, label, #tools button, #pin, #stage" : "text";
        const parts = all(inner).filter((each) => holder.contains(each));
        parts.forEach((part, at) => {
            const [own, frame] = [box(part), box(holder)];
            const isInside = own.left >= frame.left && own.right <= frame.right && own.bottom <= frame.bottom + 1;
            if (!isInside) faults.push(`outside: ${part.textContent}`);
            if (own.height < 11) faults.push(`too small: ${part.textContent}`);
            for (const other of parts.slice(at + 1)) {
                const { left, right, top, bottom } = box(other);
                const across = Math.min(right, own.right) - Math.max(left, own.left);
                const down = Math.min(bottom, own.bottom) - Math.max(top, own.top);
                if (across > 1 && down > 1) faults.push(`overlap: ${part.textContent} and ${other.textContent}`);
            }
        });
    }
    return faults;
}"""


@pytest.mark.parametrize("window", [(390, 800), (900, 700), (1366, 640)])
def test_figures_are_whole_and_labels_apart(show, resnet, window):
    net = Net([1, 1, 480_000])
    x = net.conv(net.conv("x", 400, 2, name="/encoder/feature_extractor/conv_layers.0/conv/Conv"), 9, dilation=500)
    net.op("Add", x, net.op("CumSum", x, 2, name="/encoder/feature_extractor/running_total/CumSum"), name="y")
    for report, address, options in (
        (resnet, "#layer=x&unit=191,191", {}),
        (resnet, "#layer=layer3.1/conv2&unit=0,13", {}),
        (rfgraph.analyze(net.model()), "#layer=y&unit=191191", {"rate": 16000}),
    ):
        page = show(report, address, window, **options)
        assert page.evaluate(FAULTS) == []
        assert page.is_visible("th.rf") and page.is_visible("th.stride")
