"""A report as a networkx graph of plain values, for other tools."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import networkx as nx

from rfgraph.graph.layers import Layer
from rfgraph.graph.text import printable
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.report.core import Analysis

_FIGURES = {"rf": "rf", "stride": "total_stride", "start": "start", "path_max": "path_max", "path_min": "path_min"}


def plain_graph(report: Analysis, input: str | None = None) -> Graph:
    """GraphML has neither lists nor None, so numbers are text such as "11x11", and what is absent is left out."""
    source = report.input(input)
    rows = report.rows[source.name]
    graph: Graph = nx.DiGraph(name=printable(report.title), input=printable(source.name), figures=True)
    nodes = _node_names(report.nodes)
    for key, layer in report.nodes.items():
        attributes = _of_layer(layer) | (_of_row(rows[key]) if key in rows else {})
        graph.add_node(nodes[key], **{name: printable(text) for name, text in attributes.items() if text is not None})
        if key in rows and rows[key].rf is not None:
            graph.nodes[nodes[key]]["longest_rf"] = rows[key].longest_rf  # a number, to colour or sort by
        graph.add_edges_from((nodes[link.source], nodes[key]) for link in layer.links)
    return graph


def _node_names(keys: Iterable[str]) -> dict[str, str]:
    """XML cannot hold control characters. Escaping them must not make two nodes one."""
    names = {key: printable(key) for key in keys}
    taken = {key for key, name in names.items() if key == name}
    for key in names:
        if key != names[key]:
            while names[key] in taken:
                names[key] += "'"
            taken.add(names[key])
    return names


def _of_layer(layer: Layer) -> dict[str, str | None]:
    attributes = {
        "name": layer.name, "op": layer.op, "kind": layer.kind, "tensor": layer.tensor, "shape": _text(layer.shape),
    }  # fmt: skip
    if layer.geometry is not None:
        kernel, stride, pads, dilation = layer.geometry
        sides = [f"{before},{after}" for before, after in pads]
        attributes |= {
            "kernel": _text(kernel),
            "stride": _text(stride),
            "pads": _text(sides),
            "dilation": _text(dilation),
        }
    return attributes


def _of_row(row: Row) -> dict[str, str | None]:
    figures = {name: _text(getattr(row, field)) for field, name in _FIGURES.items()}
    return figures | {"global_via": row.global_via, "status": row.status}


def _text(values: Iterable[Any] | None) -> str | None:
    return None if values is None else "x".join("-" if value is None else str(value) for value in values)
