"""networkx graphs, made by hand or edited.

A graph is compared with the one that was built from its model. What differs is kept as edits, which are applied each
time that the model is built, so shapes follow them and they hold at every size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import networkx as nx

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Facts, assembled, attributes_of
from rfgraph.importers import Recipe
from rfgraph.importers.edited import EditedModel

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph


def followed(graph: nx.Graph[Any]) -> Graph:
    """The graph that the engine can walk, with every layer's shape and steps as this one's nodes and edges ask."""
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise RFGraphError(f"a model is a networkx.DiGraph, not a {type(graph).__name__}")
    facts = graph.graph.get("facts")
    if isinstance(facts, Facts) and _is_as_built(graph, facts):
        # A copy or a view could be changed later, under the report that holds it.
        is_fixed = nx.is_frozen(graph) and not hasattr(graph, "_graph")
        has_links = all("links" in edge for edges in graph.pred.values() for edge in edges.values())
        return graph if is_fixed and has_links else assembled(facts)
    from rfgraph.importers.graphs.comparison import Comparison
    from rfgraph.ops.edits import Edits

    if isinstance(facts, Facts):
        recipe, given = facts.source
    else:
        facts, given = Facts(str(graph.name or "graph"), []), {}
        recipe = Recipe(EditedModel(None, Edits(), {}), facts.title, {})
    try:
        model, shapes = Comparison(graph, facts, recipe.model).edited()
    except RFGraphError as error:
        raise type(error)(f"{facts.title}: {error}") from None
    given = {key: shape for key, shape in given.items() if key not in model.edits.removed}
    built: Graph = replace(recipe, model=model).build(given | shapes)
    return built


def _is_as_built(graph: nx.DiGraph[Any], facts: Facts) -> bool:
    if len(graph) != len(facts.built):
        return False
    for key, attributes in graph.nodes(data=True):
        layer = facts.built.get(key)
        try:
            if layer is None or attributes != attributes_of(layer):
                return False
        except ValueError:  # an array was put in
            return False
        edges = graph.pred[key]
        if edges.keys() != {link.source for link in layer.links}:
            return False
        if any(name != "links" for edge in edges.values() for name in edge):
            return False
    return True
