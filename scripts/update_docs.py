"""Rewrites what the docs take from the code: the operator list, and the output of each command shown.

python scripts/update_docs.py
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

from rfgraph.cli import main
from rfgraph.importers.caffe import RULES as CAFFE_RULES
from rfgraph.importers.onnx.walk import RULES as ONNX_RULES
from rfgraph.importers.tflite.walk import RULES as TFLITE_RULES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def operator_page():
    sections = defaultdict(lambda: defaultdict(list))
    for (domain, name), rule in sorted(ONNX_RULES.entries.items()):
        sections[f"ONNX: {domain or 'the default domain'}"][rule.summary].append(name)
    for rule in CAFFE_RULES:
        sections["Caffe and its forks"][rule.summary].append(rule.name)
    for rule in TFLITE_RULES:
        sections["TFLite: custom operators" if rule.domain else "TFLite"][rule.summary].append(rule.name)
    lines = [
        "# Operators",
        "",
        "`scripts/update_docs.py` writes this page from the rules. Any other operator makes its layer `unknown`,",
        "until you [assume](usage.md#custom-operators) or [write](rules.md) a rule.",
        "The default domain includes a few early operators that only ONNX Runtime knows. Caffe types match whatever",
        "their case and underscores, and a Caffe layer with no bottom is an input.",
    ]
    for title, groups in sections.items():
        lines += ["", f"## {title}", "", "| Operators | Treated as |", "|---|---|"]
        lines += sorted(f"| {', '.join(sorted(names))} | {summary} |" for summary, names in groups.items())
    return "\n".join(lines) + "\n"


@contextlib.contextmanager
def scratch_clone():
    """A folder with the fixtures in it, so that commands can write files."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "fixtures", "fixtures")
        yield Path(folder)


def output_of(command):
    shown = io.StringIO()
    with mock.patch.dict(os.environ, COLUMNS="88"), contextlib.redirect_stdout(shown):
        status = main(shlex.split(command)[1:])
    if status == 2:
        raise SystemExit(f"this command in the docs fails: {command}")
    return shown.getvalue()


def refreshed(page):
    def console(block):
        commands = re.findall(r"^\$ (.*)", block[0], re.MULTILINE)
        return "```console\n" + "".join(f"$ {command}\n{output_of(command)}" for command in commands) + "```"

    if page.name == "operators.md":
        return operator_page()
    text = re.sub(r"```console\n.*?```", console, page.read_text("utf-8"), flags=re.DOTALL)
    quoted = r"(<!-- (rfgraph .*?) -->\n```text\n).*?```"
    return re.sub(quoted, lambda block: f"{block[1]}{output_of(block[2])}```", text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in PAGES:
        with scratch_clone():
            page.write_text(refreshed(page), "utf-8", newline="\n")
