"""If, Loop and Scan."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Output, Result, concatenate, data_driven
from rfgraph.graph.steps import Slice, Status
from rfgraph.graph.value import MISSING, Value
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import Results

_UNROLLED_NODES = 20_000  # a loop that would expand to more is not followed pass by pass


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
    fitting = [outputs for outputs in branches if MISSING not in outputs]
    if len(fitting) == 1:  # the other cannot run at this size, so the data never chooses it
        del builder.misfits[misfits:]
    return [_either(condition, options) for options in zip(*(fitting or branches), strict=True)]


def _either(condition: Value, options: Sequence[Value]) -> Result:
    if MISSING in options:
        return MISSING
    if any(option.doubt or option.items is not None or option.shape != options[0].shape for option in options):
        status = max(Status.DYNAMIC, *(option.doubt or Status.EXACT for option in options))
        return Output(
            None, [condition, *(item for option in options for item in option.items or [option])], status=status
        )
    return Output(options[0].shape, [*options, condition.everywhere(options[0].shape)])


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
        if truth is None or node.builder.count - started + len(passes) > _UNROLLED_NODES:
            raise UnavailableError
        if not truth:
            break
        arguments = [node.constant(len(passes)), node.constant(np.array(True)), *carried]
        goes_on, *outputs = node.scope.subgraph(body, arguments, f"{node.site.name}/{len(passes)}/")
        condition = None if node.optional(1) is None else goes_on
        carried = outputs[:count]
        passes.append(outputs[count:])
        if len(passes) <= 2 and limit:
            picks.append(_picked(node, first, len(passes) - 1, limit[0]))
            if len(picks) == 2 and picks[0] and picks[0] == picks[1] and not _slides(node, first):
                # A recurrent layer, as tf2onnx writes one: pass i reads step i of a sequence.
                sequences = [
                    each.moved(axis, 0)
                    for each in node.scope.captured(node.proto)
                    for key, axis in picks[0]
                    if key == each.key
                ]
                finals, scanned = _as_recurrent(node, first, [node[at + 2] for at in range(count)], sequences, outputs)
                return [*finals, *scanned]
    return [*carried, *(_stacked([each[at] for each in passes]) for at in range(len(node.site.tensors) - count))]


def _inner(node: Node, first: int) -> list[Layer]:
    """The layers that a body has added so far."""
    layers = node.builder.layers
    return list(islice(reversed(layers.values()), len(layers) - first))


def _slides(node: Node, first: int) -> bool:
    return any(layer.geometry or layer.kind == "Resample" for layer in _inner(node, first))


def _picked(node: Node, first: int, step: int, length: int) -> set[tuple[str, int]]:
    """The outer tensors, with the axis, of which the body has read this one step."""
    outer = {each.key for each in node.scope.captured(node.proto)}
    cuts = (
        (link.source, link.steps[0])
        for layer in _inner(node, first)
        for link in layer.links
        if link.source in outer and link.steps
    )
    return {
        (key, cut.axis)
        for key, cut in cuts
        if isinstance(cut, Slice) and (cut.length, cut.size, cut.before) == (length, 1, -step)
    }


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
    if _slides(node, first) and length * (len(builder.layers) - first) <= _UNROLLED_NODES:
        passes = [outputs]
        for step in range(1, length):
            passes.append(one_pass(step, passes[-1][:count]))
        stacks = [_stacked([each[at] for each in passes]) for at in range(count, len(outputs))]
        return passes[-1][:count], stacks
    return _as_recurrent(node, first, states, sequences, outputs)


def _as_recurrent(
    node: Node, first: int, states: list[Value], sequences: list[Value], outputs: list[Value]
) -> tuple[Sequence[Result], Sequence[Result]]:
    """Replace the passes made so far, which gave `outputs`, by one dense recurrent layer: a bound on any other axis."""
    if any(output.doubt for output in outputs):
        raise UnavailableError
    for layer in _inner(node, first):
        del node.builder.layers[layer.key]
    count, stepped = len(states), {each.key for each in sequences}
    others = [each for each in (*states, *node.scope.captured(node.proto)) if each.key not in (None, *stepped)]
    others = [each.doubted(range(each.rank), Status.BOUND) for each in others]
    steps = [
        each.doubted(range(1, each.rank), Status.BOUND).reduce(range(1, each.rank), keep=False) for each in sequences
    ]
    finals = [
        Output(state.shape, [each.everywhere(state.shape) for each in steps + others] if state.key else [])
        for state in outputs[:count]
    ]
    scanned = []
    for output in outputs[count:]:
        shape = (sequences[0].shape[0], *output.shape)
        own = [each.unsqueeze(range(1, len(shape))).broadcast(shape) for each in steps]
        earlier = [each.prefix(0, reverse=False) for each in own] if any(state.key for state in outputs[:count]) else []
        scanned.append(Output(shape, own + earlier + [each.everywhere(shape) for each in others]))
    return finals, scanned
