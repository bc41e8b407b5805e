"""Random edits of random nets, against the same net written out anew."""

import random

import networkx as nx
import pytest
from conftest import conv, layer, pool
from test_graph import bypass, figures, insert

import rfgraph


def window(pick):
    size = pick.choice([1, 3, 5])
    return {"kernel": size, "stride": 1, "pads": size // 2}


def random_net(pick):
    net = nx.DiGraph()
    net.add_node("data", kind="Input", shape=(1, 4, 40, 40))
    for name in map("n{}".format, range(8)):
        kind = pick.choice(["Conv", "Pool", "Merge"]) if len(net) > 1 else "Conv"
        sources = pick.sample(list(net)[-3:], 2 if kind == "Merge" else 1)
        net.add_node(name, kind=kind, **({} if kind == "Merge" else window(pick)))
        net.add_edges_from((source, name) for source in sources)
    return net


def written(net):
    for name in nx.topological_sort(net):
        node, bottoms = net.nodes[name], " ".join(net.predecessors(name))
        if node["kind"] == "Merge":
            yield layer(name, "Eltwise" if " " in bottoms else "ReLU", bottoms)
        elif node["kind"] != "Input":
            fields = f"kernel_size: {node['kernel']} pad: {node['pads']}"
            yield (conv if node["kind"] == "Conv" else pool)(name, bottoms, fields)


def random_edit(pick, net, name):
    """A function that makes the same edit to any copy of the net."""
    node, numbers = pick.choice([each for each in net if each != "data"]), window(pick)
    source = pick.choice(list(net.predecessors(node)))
    edits = [lambda graph: insert(graph, source, name, kind="Pool", **numbers)]
    if net.nodes[node]["kind"] != "Merge":
        edits += [lambda graph: graph.nodes[node].update(numbers), lambda graph: bypass(graph, node)]
    elif net.in_degree(node) > 1:
        edits.append(lambda graph: graph.remove_edge(source, node))
    if others := sorted(set(net) - {node, *nx.descendants(net, node), *net.predecessors(node)}):
        other = pick.choice(others)
        edits.append(lambda graph: (graph.remove_edge(source, node), graph.add_edge(other, node)))
        if net.nodes[node]["kind"] == "Merge":
            edits.append(lambda graph: graph.add_edge(other, node))
    return pick.choice(edits)


def summary(model):
    report = rfgraph.analyze(model, size=61)
    return {row.name: figures(row) for row in report}, sorted(report.outputs), report.tiling().halo


@pytest.mark.parametrize("seed", [*range(25), 142, 260, 381, 412])
def test_an_edited_net_equals_the_net_written_anew(seed, prototxt):
    pick = random.Random(seed)
    net = random_net(pick)
    graph = rfgraph.load(prototxt(*written(net), shape=(1, 4, 40, 40))).copy()
    for step in range(5):
        edit = random_edit(pick, net, f"new{step}")
        edit(net)
        edit(graph)
        if pick.random() < 0.4:
            graph = rfgraph.analyze(graph).graph.copy()
    assert summary(graph) == summary(net) == summary(prototxt(*written(net), shape=(1, 4, 40, 40)))
