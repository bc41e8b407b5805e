"""The interactive page: one file with its style, its script and its data."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rfgraph import limits
from rfgraph.errors import RFGraphError
from rfgraph.graph.text import printable
from rfgraph.render.options import Options
from rfgraph.render.page_data.views import page_data
from rfgraph.render.wording import finding_lines

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis

_FOLDER = Path(__file__).with_name("page")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_PICTURES = {
    rb"\x89PNG": "png",
    rb"\xff\xd8\xff": "jpeg",
    rb"GIF8": "gif",
    rb"RIFF....WEBP": "webp",
    rb"BM": "bmp",
    rb"....ftypavif": "avif",
}


def page(report: Analysis, options: Options) -> str:
    data = page_data(report, options) | {"image": _picture(options.image)}
    notes = [("warning", text) for text in report.warnings] + [("finding", text) for text in finding_lines(report)]
    parts = {
        "title": escape(printable(Path(report.title).name)),
        "notes": "".join(f'<li class="{kind}">{escape(printable(options.spell(text)))}</li>' for kind, text in notes),
        "style": (_FOLDER / "page.css").read_text("utf-8"),
        "script": _script("main.js", set()),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], (_FOLDER / "page.html").read_text("utf-8"))


def _script(name: str, included: set[str]) -> str:
    """A module with those that it imports in place of its imports. They then share one scope."""
    if name in included:
        return ""
    included.add(name)
    text = re.sub(r"^export ", "", (_FOLDER / name).read_text("utf-8"), flags=re.MULTILINE)
    return _IMPORT.sub(lambda match: _script(match[1], included), text)


def _picture(path: str | PathLike[str] | None) -> dict[str, str] | None:
    if path is None:
        return None
    try:
        with open(path, "rb") as stream:
            data = stream.read(limits.IMAGE_BYTES + 1)
    except OSError as error:
        raise RFGraphError(f"cannot read the picture {path}: {error.strerror}") from None
    limits.require(len(data), limits.IMAGE_BYTES, f"the size of the picture {path}")
    kind = next((kind for start, kind in _PICTURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None:
        raise RFGraphError(f"{path} is not a picture that browsers show; use PNG, JPEG, GIF, WebP, AVIF or BMP")
    return {"name": printable(Path(path).name), "type": f"image/{kind}", "base64": b64encode(data).decode()}
