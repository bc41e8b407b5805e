"""Makes docs/page.png, with Chromium from PATH.

python scripts/screenshot.py
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import architectures
from playwright.sync_api import sync_playwright

import rfgraph

SCENE = """<body style="margin:0"><svg viewBox="0 0 100 100" style="display:block">
<linearGradient id="sky" x2="0" y2="1">
<stop stop-color="#cfe6f7"/><stop offset="1" stop-color="#fdf1dc"/></linearGradient>
<rect width="100" height="100" fill="url(#sky)"/><circle cx="76" cy="22" r="8" fill="#ffd877"/>
<path d="M0 62 24 30l17 20 13-12 46 32v30H0z" fill="#aab8cc"/><path d="M24 30l-7 9 6-2 4 4 4-3z" fill="#fff"/>
<path d="M0 74q26-14 52-2t48-4v32H0z" fill="#a5c9a0"/><path d="M0 90q40-12 100-2v12H0z" fill="#86b384"/>
<path d="M22 82V70h16v12z" fill="#fbf3e4"/><path d="M19 71l11-9 11 9z" fill="#c9735c"/>
<path d="M28 82v-7h4v7zM75 85v-8h2v8z" fill="#80614b"/><path d="M68 79l8-22 8 22z" fill="#4f8a62"/></svg>"""

if __name__ == "__main__":
    target = Path(__file__).resolve().parent.parent / "docs" / "page.png"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 448, "height": 448})
        page.set_content(SCENE)
        page.screenshot(path="scene.png")
        rfgraph.analyze(architectures.resnet50("absent").save("resnet50.onnx")).save("report.html", image="scene.png")
        page.set_viewport_size({"width": 1400, "height": 880})
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector("#picture")
        page.fill("#search", "layer3.1/conv2")
        page.fill("#search", "")
        for field, index in zip(page.locator("#unit input").all(), (8, 3)):
            field.fill(str(index))
        page.locator("h1").click()
        page.screenshot(path=target)
