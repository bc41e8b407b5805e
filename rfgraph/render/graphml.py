"""The network and its figures as GraphML, for graph editors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import networkx as nx

from rfgraph.report.export import plain_graph

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis


def graphml(report: Analysis) -> str:
    """It is ASCII, with entities for any other characters."""
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *nx.generate_graphml(plain_graph(report)), ""])
