"""Gives the nodes of an export the names of the Keras layers that they came from."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from onnx import helper

from rfgraph.importers.onnx.modules import Place
from rfgraph.importers.onnx.order import names_read
from rfgraph.importers.onnx.schema import Proto


def name_layers(graph: Proto, layers: Sequence[str], outputs: Sequence[int]) -> dict[str, Place]:
    """Each layer's output gets a node of that name. Only the model's own `outputs` stay outputs.

    The graph's first outputs are those of `layers`. What lies before one, and after the earlier ones, is part of it.
    """
    taps = [info.name for info in graph.output]
    nodes, paths = list(graph.node), _numbered(layers)
    names = _short(paths)
    for place, name in enumerate(names):
        nodes = _with_named_output(nodes, taps[place], name)
        taps[place:] = [name if tap == taps[place] else tap for tap in taps[place:]]
    for field in ("output", "value_info"):
        graph.ClearField(field)
    graph.output.extend(helper.make_empty_tensor_value_info(taps[place]) for place in dict.fromkeys(outputs))
    rewired = type(graph)(node=nodes)
    graph.ClearField("node")
    graph.node.extend(rewired.node)
    return _places(graph.node, names, paths)


def _numbered(layers: Sequence[str]) -> list[str]:
    """The second call of a layer `conv` is `conv#2`."""
    calls: Counter[str] = Counter()
    paths = []
    for layer in layers:
        calls[layer] += 1
        paths.append(f"{layer}#{calls[layer]}" if calls[layer] > 1 else layer)
    return paths


def _short(paths: Sequence[str]) -> list[str]:
    """A layer of an inner model goes by its own name, unless another has it too."""
    own = [path.rpartition(".")[2] for path in paths]
    counts = Counter(own)
    return [name if counts[name] == 1 else path for name, path in zip(own, paths)]


def _with_named_output(nodes: list[Proto], tap: str, name: str) -> list[Proto]:
    """With a node after `tap`, through which all that comes later goes.

    A converter may leave the tap on a side branch: a Transpose to channels-last, while the model goes on in
    channels-first. Then the way on is made to pass through it, so that measuring can start there.
    """
    at = next((at for at, node in enumerate(nodes) if tap in node.output), -1)
    added, renamed = [helper.make_node("Identity", [tap], [name], name)], {tap: name}
    if at >= 0 and nodes[at].op_type in ("Transpose", "Identity") and not any(tap in node.input for node in nodes):
        side = nodes[at]
        renamed[side.input[0]] = f"{name}/back"
        order = {each.name: np.argsort(each.ints).tolist() for each in side.attribute}
        added.append(helper.make_node(side.op_type, [name], [f"{name}/back"], f"{name}/back", **order))
        # It must come before the others that read its input.
        nodes = nodes[:at] + nodes[at + 1 :]
        at = 1 + next((at for at, node in enumerate(nodes) if side.input[0] in node.output), -1)
        nodes.insert(at, side)
    is_read = False
    for node in nodes[at + 1 :]:
        for position, tensor in enumerate(node.input):
            if tensor in renamed:
                node.input[position] = renamed[tensor]
                is_read = is_read or tensor != tap
    return [*nodes[: at + 1], *added[: 1 + is_read], *nodes[at + 1 :]]


def _places(nodes: Sequence[Proto], names: Sequence[str], paths: Sequence[str]) -> dict[str, Place]:
    makers = {output: node for node in nodes for output in node.output}
    places = {name: Place(path) for name, path in zip(names, paths)}
    for name, path in zip(names, paths):
        labels: Counter[str] = Counter()
        waiting = list(makers[name].input)
        while waiting:
            node = makers.get(waiting.pop())
            if node is not None and node.output[0] not in places:
                labels[node.op_type] += 1
                repeat = f"#{labels[node.op_type]}" if labels[node.op_type] > 1 else ""
                places[node.output[0]] = Place(path, f"{name}/{node.op_type}{repeat}")
                waiting += names_read(node)
    return places
