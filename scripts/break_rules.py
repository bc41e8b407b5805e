"""Breaks each operator's rule in turn, too wide and too narrow, and lists the breaks that no test catches.

python scripts/break_rules.py [OPERATOR ...]

The tests run once, to see which of them reach each rule. A break then reruns only those, the quickest first.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from _pytest.runner import runtestprotocol

from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.outputs import Output, data_driven
from rfgraph.graph.steps import AxisMap, Prefix, Reduce, Slice, Status, Strided, Take
from rfgraph.graph.value import Value
from rfgraph.importers.caffe import RULES as CAFFE_RULES
from rfgraph.importers.onnx.node import Node
from rfgraph.importers.onnx.walk import RULES as ONNX_RULES
from rfgraph.ops import Call

TESTS = Path(__file__).parent.parent / "tests"
TABLES = {"ONNX": ONNX_RULES, "Caffe": CAFFE_RULES}
WITHOUT_OUTPUTS = {"Caffe Silence"}  # so there is nothing to break
RUN = Call.run


def everywhere(call, output):
    """Too wide: each cell also reads all of every operand."""
    data = [item for operand in call.site.operands for item in operand.items or [operand] if item.key]
    return replace(output, parts=[*output.parts, *(each.everywhere(output.shape) for each in data)], formula=None)


def wider(call, output):
    """Too wide: each cell also reads what the next one does, along every dimension."""

    def widened(part):
        for axis, length in enumerate(part.shape):
            part = part.mapped(Slice(axis, length, length, 2, 1, 0, 1)) if length > 1 else part
        return part

    parts = [widened(part) if part.key else part for part in output.parts]
    return replace(output, parts=parts, formula=None) if max(output.shape, default=1) > 1 else everywhere(call, output)


def narrower(call, output):
    """Too narrow: each step reads less. If none can, the last cell along each dimension reads nothing."""
    parts = [Value(part.shape, part.key, _thinned(part.steps)) if part.key else part for part in output.parts]
    if all(new.steps == old.steps for new, old in zip(parts, output.parts)):
        for axis in range(len(output.shape)):
            parts = [part.pad(axis, 0, -1).pad(axis, 0, 1) if part.shape[axis] > 1 else part for part in parts]
    if all(new.steps == old.steps for new, old in zip(parts, output.parts)):
        parts = []
    return replace(output, parts=parts, formula=None)


def _thinned(steps):
    thinned = []
    for step in steps:
        x = Value(step.takes, "any")
        if isinstance(step, Reduce) and any(step.takes[axis] > 1 for axis in step.axes):
            if step.takes == step.gives:
                continue  # each cell reads only itself; otherwise only the first
            for axis in step.axes:
                x = x.mapped(Take(axis, x.shape[axis], 1, np.zeros((1, 1), np.int64)))
            thinned += [*x.steps, step]
        elif isinstance(step, Strided) and step.count > 1:
            thinned += x.mapped(replace(step, kernel=step.kernel - 1)).steps
        elif isinstance(step, AxisMap) and step.count > 1:
            half = step.length // 2
            thinned += [*x.pad(step.axis, 0, -half).pad(step.axis, 0, half).steps, step]
        elif not isinstance(step, Prefix):
            thinned.append(step)
    return tuple(thinned)


BREAKS = (everywhere, wider, narrower)


def broken_result(how, call, result):
    if isinstance(result, Value):
        if result.items is not None:  # a sequence loses a tensor, or gains one
            items = result.items[:-1] if how is narrower and result.items else [*result.items, call.constant([0])]
            return Value((len(items),), items=items)
        if result.doubt:
            return result
        result = Output(result.shape, [result], constant=result.constant)
    if result.shape is None or result.status is Status.DYNAMIC:  # it claims to know, or knows nothing
        return replace(result, shape=result.shape or (1,), status=Status.EXACT if how is narrower else Status.UNKNOWN)
    if not any(part.key for part in result.parts):  # a constant can be wrong only in its size
        *leading, last = result.shape or (1,)
        return Value((*leading, last - 1 if how is narrower and last > 1 else last + 1))
    if result.concat:
        result = Output(result.shape, [call.step(result)])
    if how is not narrower and any(map(_reads_everything, result.parts)):  # it can only be vaguer
        return replace(result, status=Status.BOUND)
    return how(call, result)


def _reads_everything(part):
    return any(isinstance(step, Reduce) and len(step.axes) == len(step.takes) > 1 for step in part.steps)


def broken_rule(how, apply, call):
    try:
        results = apply(call)
    except UnavailableError:  # so it is dynamic
        results = [data_driven(call.site.operands)] * len(call.site.tensors)
    return [broken_result(how, call, each) for each in ([results] if isinstance(results, Value | Output) else results)]


def label(table, rule):
    return " ".join(filter(None, (table, rule.domain, rule.name)))


class Breaker:
    """A pytest plugin that takes over the running of the tests."""

    def __init__(self, wanted):
        self.rules = [
            label(table, rule)
            for table, rules in TABLES.items()
            for rule in rules
            if not wanted or rule.name in wanted or table in wanted
        ]
        self.broken = {}  # by label, how
        self.reached = set()
        self.uncaught = []

    def run(self, call, rule):
        """Stands in for `Call.run`."""
        if rule is not None:
            name = label("ONNX" if isinstance(call, Node) else "Caffe", rule)
            self.reached.add(name)
            if name in self.broken:
                rule = replace(rule, apply=partial(broken_rule, self.broken[name], rule.apply))
        return RUN(call, rule)

    def pytest_runtestloop(self, session):
        with mock.patch.object(Call, "run", lambda call, rule: self.run(call, rule)):
            tests_of = self.survey(session.items)
            for name, how in product(self.rules, BREAKS):
                self.broken = {name: how}
                if name not in WITHOUT_OUTPUTS and all(map(passes, tests_of[name])):
                    self.uncaught.append(f"{name}: {how.__name__}")
        return True

    def survey(self, tests):
        """By rule, the tests that reach it."""
        tests_of, seconds = defaultdict(list), {}
        for test in tests:
            self.reached.clear()
            started = time.process_time()
            if not passes(test):
                raise pytest.UsageError(f"{test.nodeid} fails with no rule broken")
            seconds[test] = time.process_time() - started
            for name in self.reached:
                tests_of[name].append(test)
        for reaching in tests_of.values():
            reaching.sort(key=seconds.get)
        return tests_of


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


if __name__ == "__main__":
    breaker = Breaker(sys.argv[1:])
    files = [path for pattern in ("test_onnx*.py", "test_caffe*.py") for path in sorted(TESTS.glob(pattern))]
    status = pytest.main([*map(str, files), "-qq", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"], [breaker])
    if status != pytest.ExitCode.OK:
        sys.exit(2)
    tried = len(set(breaker.rules) - WITHOUT_OUTPUTS) * len(BREAKS)
    print(
        *breaker.uncaught, f"{len(breaker.rules)} rules, {len(breaker.uncaught)} of {tried} breaks uncaught", sep="\n"
    )
    sys.exit(bool(breaker.uncaught))
