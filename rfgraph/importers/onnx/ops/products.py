"""Matrix products: each mixes the axis that it contracts."""

import re
from string import ascii_letters

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.outputs import combine
from rfgraph.graph.steps import Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import MICROSOFT, Node, rule
from rfgraph.importers.onnx.ops.masked_attention import masked_attention
from rfgraph.ops.builder import Results


def _product(node: Node, a: Value, b: Value) -> list[Value]:
    """Both operands, each with the axis it contracts turned into the other's free one."""
    a, b = (
        each.moved(-1, -2) if node.attr(f"trans{side}", 0) and each.rank > 1 else each
        for side, each in zip("AB", (a, b))
    )
    inner = b.shape[b.dim(-min(b.rank, 2))]
    if a.shape[a.dim(-1)] != inner and not node.scope.builder.assumptions:
        raise MisfitError(f"it multiplies {dims(a.shape)} by {dims(b.shape)}", inner)
    if b.rank == 1:
        return [a.reduce([-1], keep=False), b.everywhere(())]
    if a.rank == 1:
        return [a.everywhere(()), b.reduce([-2], keep=False)]
    return [a.mix(-1, b.shape[-1]), b.mix(-2, a.shape[-2])]


@rule("MatMul MatMulInteger QLinearMatMul", complete=True)
@rule(
    "DynamicQuantizeMatMul FusedMatMul MatMulInteger16 MatMulIntegerToFloat TransposeMatMul", MICROSOFT, complete=True
)
def matrix_product(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    op, second = node.site.op, 3 if node.site.op == "QLinearMatMul" else 1
    a, b = node[0], node[second]
    if op == "MatMul" and (attended := masked_attention(node)) is not None:
        return attended
    a, b = (each.moved(0, -2) if node.attr(f"transBatch{side}", 0) else each for side, each in zip("AB", (a, b)))
    scales = [each for at, each in enumerate(node.inputs) if each is not None and at not in (0, second)]
    scales += [a] if op == "DynamicQuantizeMatMul" else []
    return combine([*_product(node, a, b), *(each.everywhere(()) for each in scales)])


@rule("Gemm")
@rule("FusedGemm QGemm", MICROSOFT)
def gemm(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    quantised = node.site.op == "QGemm"
    a, b, added = node[0], node[3 if quantised else 1], node.optional(6 if quantised else 2)
    a = a.reshape((a.shape[0], -1)) if a.rank > 2 and node.opset < 7 else a  # early exporters flattened by implication
    return combine(_product(node, a, b) + ([] if added is None else [added]))


@rule("MatMulNBits MatMulBnb4", MICROSOFT)
def packed_product(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    return node[0].mix(-1, node.attr("N"))


@rule("GroupedMatMul")
def grouped_product(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    columns = node[1].shape[1 if node.attr("transB", 0) else 2]
    return combine([node[0].mix(1, columns).unsqueeze([1]), node[2].unsqueeze([2])])


@rule("Einsum")
def einsum(node: Node) -> Results:
    """Mixes the contracted axes; global if one is a whole spatial axis."""
    operands, equation = node.site.operands, re.sub(r"\s", "", node.attr("equation"))
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not set(left + right) <= set(ascii_letters + ",."):
        raise RFGraphError(f"its equation '{equation}' does not suit its {len(operands)} inputs")
    hidden = [operand.rank - len(term) + 3 if "..." in term else 0 for term, operand in zip(terms, operands)]
    batch = "".join(chr(0x100 + dim) for dim in range(max(hidden)))  # letters for the ellipsis
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in set(left) - set(",.") if left.count(letter) == 1))
    right = right.replace("...", batch)
    parts = []
    for term, operand, count in zip(terms, operands, hidden):
        term = term.replace("...", batch[len(batch) - count :])
        if len(term) != operand.rank:
            raise MisfitError(f"its equation '{equation}' does not suit a tensor of shape {dims(operand.shape)}")
        diagonal = [dim for dim, letter in enumerate(term) if term.index(letter) != dim]
        summed = [dim for dim, letter in enumerate(term) if letter not in right]
        reduced = operand.doubted(diagonal, Status.BOUND).reduce({*diagonal, *summed})
        parts.append(reduced.permute([term.index(letter) if letter in term else None for letter in right]))
    return combine(parts)
