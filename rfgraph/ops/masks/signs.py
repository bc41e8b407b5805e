"""Where scores begin. A graph with no such place, as most CNNs are, needs neither the pass nor its import."""

from collections.abc import Mapping

from rfgraph.graph import steps
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Formula, Role


def may_hold_scores(layers: Mapping[str, Layer], formulas: Mapping[str, Formula]) -> bool:
    """A softmax counts only if a layer reads it."""
    if any(formula.role is Role.ATTENTION for formula in formulas.values()):
        return True
    softmaxes = {key for key, formula in formulas.items() if formula.role is Role.SOFTMAX}
    if softmaxes and any(link.source in softmaxes for layer in layers.values() for link in layer.links):
        return True
    return any(map(pairs_up, layers.values()))


def pairs_up(layer: Layer) -> bool:
    """Whether two of its operands are each repeated along some dimension, as queries and keys are."""
    chains = [link.steps for link in layer.links if link.steps]
    if len(chains) < 2:
        return False
    repeated = [any(isinstance(step, steps.Reduce | steps.Broadcast) for step in chain) for chain in chains]
    return sum(repeated) > 1
