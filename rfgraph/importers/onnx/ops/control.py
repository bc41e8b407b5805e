"""If, Loop and Scan."""

from collections.abc import Sequence

import numpy as np

from rfgraph.graph.outputs import Result
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import Results, Value, control, flip, loops


@rule("If", complete=True, tolerant=True, nests=True)
def branch(node: Node) -> Results:
    """The branch that a known condition chooses, else the union of both."""
    truth, misfits = control.truth(node[0]), len(node.builder.misfits)
    if truth is not None:
        return node.scope.subgraph(node.attr("then_branch" if truth else "else_branch"), [])
    branches = [node.scope.subgraph(node.attr(name), []) for name in ("then_branch", "else_branch")]
    return control.either(node.builder, node[0], branches, misfits)


@rule("Loop", complete=True, nests=True)
def loop(node: Node) -> Results:
    """Its body, pass by pass, or a recurrent layer if it steps along a sequence; dynamic if the data ends it."""

    def one_pass(number: int, states: Sequence[Value]) -> list[Value]:
        return node.run_body(number, [node.constant(number), node.constant(np.array(True)), *states])

    body, limit = loops.Body(one_pass, node.scope.captured(node.proto)), next(iter(node.ints(0)), None)
    return loops.loop(node, body, [node[at] for at in range(2, len(node.inputs))], limit, node.optional(1))


@rule("Scan", complete=True, nests=True)
def scan(node: Node) -> Results:
    """Its body at each step, and through its state all earlier steps."""
    if node.opset >= 9:
        return _scan(node, [node[at] for at in range(len(node.inputs))], "scan_input_directions")
    # The early form has a batch. Every entry of it is treated alike, so the first stands for all.
    inputs = [node[at].reduce([0], keep=False) for at in range(1, len(node.inputs))]
    results = map(node.step, _scan(node, inputs, "directions"))
    return [each if each.doubt else each.unsqueeze([0]).mix(0, node[1].shape[0]) for each in results]


def _scan(node: Node, inputs: list[Value], directions: str) -> list[Result]:
    def listed(name: str, tensors: Sequence[object]) -> list[int]:
        return list(node.stated(name) or [0] * len(tensors))

    count = len(inputs) - node.attr("num_scan_inputs")
    states, sequences = inputs[:count], inputs[count:]
    sequences = [x.moved(axis, 0) for x, axis in zip(sequences, listed("scan_input_axes", sequences), strict=True)]
    sequences = [flip(x, [0]) if back else x for x, back in zip(sequences, listed(directions, sequences))]
    finals, stacks = loops.scan(node, loops.Body(node.run_body, node.scope.captured(node.proto)), states, sequences)
    results = [*finals]
    for output, axis, back in zip(stacks, listed("scan_output_axes", stacks), listed("scan_output_directions", stacks)):
        if (axis or back) and not (stack := node.step(output)).doubt:
            output = (flip(stack, [0]) if back else stack).moved(0, axis)
        results.append(output)
    return results
