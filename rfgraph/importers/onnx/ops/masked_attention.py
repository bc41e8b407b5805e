"""Attention that an exporter wrote out as softmax(mask(queries @ keys)) @ values.

Operator by operator the scores are global. A fixed causal or sliding mask gives most of them a weight of zero,
which only shows when the pattern is taken whole.
"""

from rfgraph.graph.outputs import Output, combine
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node
from rfgraph.importers.onnx.ops.attention import BLOCKED, attend, band_of

_PASSING = ("Cast", "Identity", "Dropout", "Mul", "Div", "Add")
_LONGEST_DETOUR = 8


def masked_attention(node: Node) -> Output | None:
    """For the last product of the pattern; None for any other."""
    softmax = _skip(node, node[0], [])
    if softmax is None or softmax.site.op != "Softmax" or node[1].rank < 2:
        return None
    scores = softmax[0]
    if scores.dim(softmax.attr("axis", 1 if softmax.opset < 13 else -1)) != scores.rank - 1:
        return None
    masks: list[Value] = []
    product = _skip(node, scores, masks)
    if product is None or product.site.op != "MatMul" or min(product[0].rank, product[1].rank) < 2:
        return None
    band = next(filter(None, (band_of(mask, scores.shape) for mask in masks)), None)
    if band is None:
        return None
    keyed, offset = [product[1].moved(-1, -2), node[1]], scores.shape[-1] - scores.shape[-2]
    return combine(attend(product[0], keyed, band, node[1].shape[-1], offset))


def _skip(node: Node, value: Value, masks: list[Value]) -> Node | None:
    """Go back past scaling and masking, collecting the masks, to the layer that did the real work."""
    for _ in range(_LONGEST_DETOUR):
        producer = node.scope.producers.get(value.key or "")
        if producer is None:
            return None
        op, data = producer.site.op, [operand for operand in producer.site.operands if operand.key is not None]
        if op == "Where" and _clears_nans(producer):
            value = producer[2]
            continue
        if len(data) != 1 or data[0].shape != value.shape or op not in (*_PASSING, "Where"):
            return producer
        if op == "Add":
            masks += [operand for operand in producer.site.operands if operand.key is None]
        elif op == "Where":
            kept_if_true = data[0] is producer[1]
            if data[0] is producer[0] or not _blocks(producer[2 if kept_if_true else 1]):
                return None
            masks.append(producer[0] if kept_if_true else producer[0].then(None, producer[0].shape, lambda x: ~x))
        value = data[0]
    return None


def _clears_nans(where: Node) -> bool:
    """PyTorch follows the softmax with where(isnan(weights), 0, weights)."""
    test = where.scope.producers.get(where[0].key or "")
    return test is not None and test.site.op == "IsNaN" and test[0].key == where[2].key and where[1].key is None


def _blocks(fill: Value) -> bool:
    known = fill.known()
    return known is not None and bool((known <= BLOCKED).all())
