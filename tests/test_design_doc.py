"""docs/design.md shows the engine's real tables, and the boundary that it describes holds."""

import ast
import re

from conftest import ROOT
from models import Net

import rfgraph
from rfgraph.engine.borders import real_reaches
from rfgraph.engine.reach import Reach
from rfgraph.engine.trace import Trace

TEXT = (ROOT / "docs/design.md").read_text("utf-8")


def example():
    net = Net([1, 1, 24])
    a = net.conv("x", 3, pad=1, name="a")
    up = net.deconv(net.pool(a, 2, 2, name="pool"), 2, 2, name="up")
    blocks = net.op("Reshape", net.op("Add", a, net.conv(up, 3, pad=1, name="b"), name="sum"), [1, 6, 4], name="blocks")
    net.op("ReduceMean", net.op("ReduceMax", blocks, [2], name="max"), [1], name="mean")
    return rfgraph.analyze(net.model())


def shown_under(heading):
    section = TEXT.split(f"### {heading}\n")[1].split("\n#")[0]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in re.findall(r"^\|.*", section, re.M)[2:]]


def spans(table):
    return " ".join(f"[{-int(before)}, {int(last)}]" for before, last in table.reshape(2, -1).T)


def test_the_reaches():
    report = example()
    states = Trace(report.nodes, report.nodes["x"], [2]).states
    shown = shown_under("One network, followed through")
    assert [row[0] for row in shown] == list(report.nodes)
    for name, _, shape, digits, table, step, rf in shown:
        assert shape == "x".join(map(str, report.nodes[name].shape))
        if (reach := states[name].reaches.get(2)) is None:
            assert (digits, report[name].global_via) == ("cut", name)
            continue
        assert digits == ", ".join(f"{each.size} {each.kind.name.lower()} on {each.dim}" for each in reach.digits)
        assert (table, int(step), (int(rf),)) == (spans(reach.table), reach.step, report[name].rf)


def test_the_runs():
    report = example()
    reach = dict(real_reaches(report.nodes, report.nodes["x"], {2: Reach.bordered(2, 24)}, set()))["sum"][2]
    real = [
        [f"{run.start} to {run.stop - 1}", spans(reach.table[:, run.row : run.row + run.period]), f"{run.step or ''}"]
        for run in reach.digits[0].pieces[0].runs
    ]
    assert shown_under("Real borders") == real


def test_the_table_of_packages_names_them_all():
    packages = {path.parent.name for path in (ROOT / "rfgraph").glob("*/__init__.py")}
    assert set(re.findall(r"^\| `(\w+)/` \|", TEXT, re.M)) == packages


def test_no_question_reads_a_private_attribute_of_the_engine():
    def attributes(path):
        return [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Attribute)]

    engine = ROOT / "rfgraph/engine"
    names = {node.attr for path in engine.glob("*.py") for node in attributes(path)}
    private = {name for name in names if re.match("_[a-z]", name)} - {"_replace", "_asdict", "_fields", "_make"}
    assert {"_separate", "_reach", "_route"} <= private
    for path in (
        path
        for each in ("report", "runtime", "render", "api", "cli")
        for path in (ROOT / "rfgraph" / each).rglob("*.py")
    ):
        reads = {node.attr for node in attributes(path) if ast.unparse(node.value) != "self"}
        assert not reads & private, path
