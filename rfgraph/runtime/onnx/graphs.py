"""Rewrites of an ONNX graph that leave its meaning as it is."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

from onnx import helper, inliner

from rfgraph.runtime.onnx.session import Proto
from rfgraph.runtime.runner import RunError


def all_nodes(nodes: Sequence[Proto]) -> Iterator[Proto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def names_read(node: Proto) -> Iterator[str]:
    for each in all_nodes([node]):
        yield from filter(None, each.input)
        for attribute in each.attribute:
            yield from (output.name for output in attribute.g.output)


def without_functions(model: Proto) -> Proto:
    """A copy in which each call of a local function is replaced by its body."""
    model = deepcopy(model)
    if not model.functions:
        return model
    # The inliner drops an attribute that a call leaves to its default, so each call is given the defaults first.
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for body in (model.graph, *model.functions):
        for node in all_nodes(body.node):
            given = {attribute.name for attribute in node.attribute}
            left_out = defaults.get((node.domain, node.op_type, node.overload), ())
            node.attribute.extend(attribute for attribute in left_out if attribute.name not in given)
    return inliner.inline_local_functions(model)


def keep_part(graph: Proto, source: Proto | None, outputs: Sequence[str]) -> None:
    """Keep only what these outputs need. `source` describes an inner tensor that becomes an input."""
    if source is not None:
        graph.input.append(source)
        for node in graph.node:
            node.output[:] = [f"{name} (replaced)" if name == source.name else name for name in node.output]
    producers = {name: at for at, node in enumerate(graph.node) for name in node.output}
    given = {each.name for each in (*graph.input, *graph.initializer)}
    for name in outputs:
        if name not in producers and name not in given:
            raise RunError(f"'{name}' lies inside a function, a loop or a branch")

    needed, waiting = set(outputs), list(outputs)
    while waiting:
        name = waiting.pop()
        if name in producers:
            fresh = set(names_read(graph.node[producers[name]])) - needed
            needed |= fresh
            waiting += fresh

    _keep(graph.node, [not needed.isdisjoint(node.output) for node in graph.node])
    _keep(graph.initializer, [tensor.name in needed for tensor in graph.initializer])
    _keep(graph.input, [info.name in needed for info in graph.input])
    del graph.value_info[:], graph.output[:]
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)


def _keep(items: Proto, wanted: Sequence[bool]) -> None:
    for at in reversed(range(len(items))):
        if not wanted[at]:
            del items[at]
