"""Which tensors a node reads, and so the order in which nodes can run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import networkx as nx

from rfgraph.errors import RFGraphError
from rfgraph.importers.onnx.schema import Proto, as_text


def names_read(proto: Proto, inner_only: bool = False) -> Iterator[str]:
    if not inner_only:
        yield from map(as_text, proto.input)
    for attribute in proto.attribute:
        if attribute.HasField("g"):
            graph = attribute.g
            own = {as_text(each.name) for each in (*graph.input, *graph.initializer)}
            own.update(as_text(name) for node in graph.node for name in node.output)
            read = [name for node in graph.node for name in names_read(node)]
            read += [as_text(each.name) for each in graph.output]
            yield from (name for name in read if name not in own)


def in_order(nodes: Sequence[Proto]) -> Iterable[Proto]:
    """Producers before readers, and otherwise as in the file."""
    producers = {as_text(name): at for at, proto in enumerate(nodes) for name in proto.output if name}
    order: nx.DiGraph[int] = nx.DiGraph()
    order.add_nodes_from(range(len(nodes)))
    order.add_edges_from(
        (producers[name], at) for at, proto in enumerate(nodes) for name in names_read(proto) if name in producers
    )
    try:
        return [nodes[at] for at in nx.lexicographical_topological_sort(order)]
    except nx.NetworkXUnfeasible:
        names = [as_text(nodes[at].name or nodes[at].output[0]) for at, _ in nx.find_cycle(order)[:6]]
        cycle = " -> ".join([*names, names[0]])
        raise RFGraphError(f"the layers form a cycle ({cycle}); export the model again") from None
