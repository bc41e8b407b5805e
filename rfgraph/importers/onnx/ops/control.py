"""If, Loop and Scan."""

from collections.abc import Sequence

import numpy as np

from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.outputs import Result, concatenate, data_driven
from rfgraph.graph.value import MISSING, Value
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import Results, control


def _truth(condition: Value | None) -> bool | None:
    known = np.array(True) if condition is None else condition.known()
    return None if known is None else bool(known.item())


@rule("If", complete=True, tolerant=True)
def branch(node: Node) -> Results:
    """The branch that a known condition chooses, else the union of both."""
    condition, builder = node[0], node.builder
    truth = _truth(condition)
    if truth is not None:
        return node.scope.subgraph(node.attr("then_branch" if truth else "else_branch"), [])
    misfits = len(builder.misfits)
    branches = [node.scope.subgraph(node.attr(name), []) for name in ("then_branch", "else_branch")]
    return control.either(builder, condition, branches, misfits)


def _stacked(items: Sequence[Value], axis: int = 0) -> Result:
    if any(item.doubt for item in items):
        return MISSING if MISSING in items else data_driven(items)
    return concatenate([item.unsqueeze([axis]) for item in items], axis) if items else Value((0,))


@rule("Loop", complete=True)
def loop(node: Node) -> Results:
    """Its body, pass by pass, or a recurrent layer if it steps along a sequence; dynamic if the data ends it."""
    body, limit, condition = node.attr("body"), node.ints(0), node.optional(1)
    carried = [node[position] for position in range(2, len(node.inputs))]
    count, started = len(carried), node.builder.count
    passes: list[list[Value]] = []
    first, picks = len(node.builder.layers), []
    while not limit or len(passes) < limit[0]:
        truth = _truth(condition)
        if truth is None or node.builder.count - started + len(passes) > control.UNROLLED_NODES:
            raise UnavailableError
        if not truth:
            break
        arguments = [node.constant(len(passes)), node.constant(np.array(True)), *carried]
        goes_on, *outputs = node.scope.subgraph(body, arguments, f"{node.site.name}/{len(passes)}/")
        condition = None if node.optional(1) is None else goes_on
        carried = outputs[:count]
        passes.append(outputs[count:])
        if len(passes) <= 2 and limit:
            outer = node.scope.captured(node.proto)
            found = control.picked(node.builder, first, outer, len(passes) - 1)
            picks.append({pick for pick in found if pick.length == limit[0]})
            if len(picks) == 2 and picks[0] and picks[0] == picks[1] and not control.slides(node.builder, first):
                # A recurrent layer, as tf2onnx writes one: pass i reads step i of a sequence.
                sequences = [each.moved(pick.axis, 0) for each in outer for pick in picks[0] if pick.key == each.key]
                states = [node[at + 2] for at in range(count)]
                finals, scanned = control.as_recurrent(node.builder, first, states, sequences, outer, outputs)
                return [*finals, *scanned]
    return [*carried, *(_stacked([each[at] for each in passes]) for at in range(len(node.site.tensors) - count))]


@rule("Scan", complete=True)
def scan(node: Node) -> Results:
    """Its body at each step, and through its state all earlier steps."""
    batched = node.opset < 9
    inputs = [node[position] for position in range(int(batched), len(node.inputs))]
    count = len(inputs) - node.attr("num_scan_inputs")
    extra = len(node.site.tensors) - count

    def listed(name: str, length: int) -> list[int]:
        return list(node.attr(name, None) or [0] * length)

    if batched:  # every entry of the batch is treated alike, so the first stands for all
        batch = inputs[0].shape[0]
        inputs = [each.reduce([0], keep=False) for each in inputs]
    sequences = [
        each.moved(axis, 0)
        for each, axis in zip(inputs[count:], listed("scan_input_axes", len(inputs) - count), strict=True)
    ]
    backwards = listed("directions" if batched else "scan_input_directions", len(sequences))
    sequences = [
        each.slice(0, range(each.shape[0])[::-1]) if back else each for each, back in zip(sequences, backwards)
    ]
    finals, scanned = _scan(node, inputs[:count], sequences)
    results = [*finals]
    for output, axis, back in zip(scanned, listed("scan_output_axes", extra), listed("scan_output_directions", extra)):
        if (axis or back) and not (stack := node.step(output)).doubt:
            output = (stack.slice(0, range(stack.shape[0])[::-1]) if back else stack).moved(0, axis)
        results.append(output)
    if batched:
        return [each if each.doubt else each.unsqueeze([0]).mix(0, batch) for each in map(node.step, results)]
    return results


def _scan(node: Node, states: list[Value], sequences: list[Value]) -> tuple[Sequence[Result], Sequence[Result]]:
    """The final states, and the outputs stacked along their first axis."""
    body, builder, length, count = node.attr("body"), node.builder, sequences[0].shape[0], len(states)

    def one_pass(step: int, carried: list[Value]) -> list[Value]:
        slices = [node.step(each.slice(0, range(step, step + 1)).squeeze([0])) for each in sequences]
        return node.scope.subgraph(body, [*map(node.step, carried), *slices], f"{node.site.name}/{step}/")

    first = len(builder.layers)
    outputs = one_pass(0, states)
    if control.slides(node.builder, first) and length * (len(builder.layers) - first) <= control.UNROLLED_NODES:
        passes = [outputs]
        for step in range(1, length):
            passes.append(one_pass(step, passes[-1][:count]))
        stacks = [_stacked([each[at] for each in passes]) for at in range(count, len(outputs))]
        return passes[-1][:count], stacks
    return control.as_recurrent(builder, first, states, sequences, node.scope.captured(node.proto), outputs)
