"""The main path through the page in headless Firefox, driven by Marionette."""

import io
import shutil
import socket

import architectures
import numpy as np
import pytest

import rfgraph


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    path = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)
    if path is None:
        pytest.skip("Firefox is not on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = str(tmp_path / "firefox.log")
    driver = marionette.Marionette(bin=path, port=port, headless=True, gecko_log=log, workspace=str(tmp_path))
    try:
        driver.start_session({"timeouts": {"implicit": 30_000}})
        driver.set_window_rect(width=1300, height=950)
        yield driver
    finally:
        driver.instance.close(clean=True)


def test_the_main_path(firefox, tmp_path):
    image = pytest.importorskip("PIL.Image")
    report = rfgraph.analyze(architectures.resnet50("absent").model())
    report.save(tmp_path / "report.html")

    def find(selector):
        return firefox.find_element("css selector", selector)

    def place():
        find("body[data-ready]")
        fields = firefox.find_elements("css selector", "#unit input")
        return find("#chosen").text, [int(field.get_property("value")) for field in fields]

    def click_input_at(row, column):
        edge, mouse = find("#canvas .edge"), firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        x, y = (round((at / 224 - 0.5) * edge.rect["width"]) for at in (column, row))
        mouse.pointer_move(x, y, origin=edge).click().perform()

    firefox.navigate((tmp_path / "report.html").as_uri())
    find("body[data-ready]")
    assert find("#answers").text == report.render().splitlines()[-1]
    assert find("#verdict summary").text == "Not seamless."

    find("#search").send_keys("layer2.1/conv2")
    click_input_at(80, 160)
    assert place() == ("layer2.1/conv2", [10, 20])
    rows, columns = report.region("layer2.1/conv2", (10, 20)).box
    assert find("#reading").text == "sees rows {} to {}, columns {} to {}".format(*rows, *columns)
    assert find("#canvas .seen").rect["width"] / find("#canvas .edge").rect["width"] == pytest.approx(
        59 / 224, abs=0.01
    )
    find("#canvas .weights image")

    firefox.refresh()
    assert place() == ("layer2.1/conv2", [10, 20])
    click_input_at(160, 80)
    assert place() == ("layer2.1/conv2", [20, 10])
    firefox.go_back()
    assert place() == ("layer2.1/conv2", [10, 20])

    stream = io.BytesIO()
    image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(stream, "JPEG")
    (tmp_path / "whole.jpg").write_bytes(stream.getvalue())
    (tmp_path / "half.jpg").write_bytes(stream.getvalue()[: stream.tell() // 2])
    find("#file").send_keys(str(tmp_path / "whole.jpg"))
    shown = find("#picture").get_attribute("href")
    find("#file").send_keys(str(tmp_path / "half.jpg"))
    assert find("#picture-problem:not(:empty)").text.startswith("Cannot show half.jpg")
    assert find("#picture").get_attribute("href") == shown
