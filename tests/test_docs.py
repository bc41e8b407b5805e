"""Every command and every piece of Python in the docs runs, and shows what the docs say."""

import re
import subprocess
import sys

import pytest
import update_docs


@pytest.mark.parametrize("page", update_docs.PAGES, ids=lambda page: page.name)
def test_a_page_is_true(page):
    text = page.read_text("utf-8")
    with update_docs.scratch_clone() as folder:
        assert update_docs.refreshed(page) == text, "run scripts/update_docs.py"
        for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            (folder / "example.py").write_text(code)
            runner = ["-m", "pytest"] if "def test_" in code else []
            result = subprocess.run([sys.executable, *runner, "example.py"], capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
    for target in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / target).exists()
