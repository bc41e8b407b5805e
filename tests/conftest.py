import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from rfgraph.cli import main

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def fails_with(self, *words):
        """Bad input: exit 2, nothing on standard output, and one line that holds these words."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        assert [word for word in words if word not in self.err] == [], self.err
        return True


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def prototxt(tmp_path):
    """Writes a net: an input called data, then layers made by `layer`."""

    def write(*layers, shape=(1, 3, 32, 32)):
        head = f'input: "data" input_shape {{ {" ".join(f"dim: {length}" for length in shape)} }}\n' if shape else ""
        path = tmp_path / "net.prototxt"
        path.write_text(head + "\n".join(layers), "utf-8")
        return path

    return write


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs anything, opens a dialog or asks for another file."""
    pages, problems, path = [], [], tmp_path / "report.html"

    def open_report(report, address="", window=(1300, 900), touch=False, **options):
        report.save(path, **options)
        page = browser.new_page(viewport={"width": window[0], "height": window[1]}, has_touch=touch)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or problems.append(request.url))
        page.goto(path.as_uri() + address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


def layer(name, kind, bottoms="data", params="", tops=None):
    wiring = [f'bottom: "{each}"' for each in bottoms.split()] + [f'top: "{each}"' for each in (tops or name).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wiring)} {params} }}'


def conv(name, bottom="data", fields="kernel_size: 3 pad: 1", kind="Convolution"):
    return layer(name, kind, bottom, f"convolution_param {{ num_output: 4 {fields} }}")


def pool(name, bottom="data", fields="kernel_size: 2 stride: 2", tops=None):
    return layer(name, "Pooling", bottom, f"pooling_param {{ {fields} }}", tops)
