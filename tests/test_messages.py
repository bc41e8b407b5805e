"""The library's messages name Python arguments, and the command's name options."""

import ast
import re

import pytest
from conftest import FIXTURES, ROOT

import rfgraph
from rfgraph.cli.spelling import with_options
from rfgraph.errors import argument

LIBRARY = [path for path in (ROOT / "rfgraph").rglob("*.py") if path.parent.name != "cli"]


def library_nodes():
    return [(path, node) for path in LIBRARY for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def test_no_text_in_the_library_spells_an_option():
    nodes = library_nodes()
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    texts = [(path, node) for path, node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    option = re.compile(r"(?<![\w!-])(--[a-z]{2,}|-o\b)")
    assert [f"{path.name}:{node.lineno}" for path, node in texts if option.search(str(node.value))] == []


@pytest.mark.parametrize(
    ("named", "python", "command"),
    [
        (["input_shape"], "`input_shape=`", "--input-shape"),
        (["source", "pool4"], "`source='pool4'`", "--from pool4"),
        (["causal", True], "`causal=True`", "--causal"),
        (["time_axis", 0], "`time_axis=0`", "--time-axis 0"),
        (["axes", (2, 3)], "`axes=(2, 3)`", "--axes 2,3"),
        (["assume", {"Warp": "global"}], "`assume={'Warp': 'global'}`", "--assume Warp=global"),
    ],
)
def test_each_side_has_its_spelling(named, python, command):
    assert (argument(*named), with_options(f"try {argument(*named)}.")) == (python, f"try {command}.")


def test_one_fault_on_both_sides(cli):
    with pytest.raises(rfgraph.RFGraphError, match="pass a larger `size=`"):
        rfgraph.analyze(FIXTURES / "alexnet.onnx", size=20)
    assert cli(FIXTURES / "alexnet.onnx", "--size", 20).fails_with("pass a larger --size")
