"""Matrix products."""

from rfgraph import ops
from rfgraph.importers.onnx.node import Node, entry, rule
from rfgraph.ops import Results, Value
from rfgraph.ops.summaries import CONTRACTS


def _product(node: Node, a: Value, b: Value, added: list[Value]) -> Results:
    return ops.matmul(_transposed(node, a, "A"), _transposed(node, b, "B"), added, check=node.knows_channels)


def _transposed(node: Node, operand: Value, side: str) -> Value:
    if node.attr(f"transBatch{side}", 0):
        operand = operand.moved(0, -2)
    return operand.moved(-1, -2) if node.attr(f"trans{side}", 0) and operand.rank > 1 else operand


def _by_row(node: Node, *positions: int) -> list[Value]:
    """The first operand's scales and zero points, where it has one for each row."""
    return [each.unsqueeze([1]) if each.rank == 1 else each for each in node.given(*positions) if each.size > 1]


entry(
    "MatMul ms/FusedMatMul ms/MatMulInteger16 ms/MatMulIntegerToFloat ms/TransposeMatMul",
    CONTRACTS,
    lambda node: _product(node, node[0], node[1], []),
)
entry("MatMulInteger", CONTRACTS, lambda node: _product(node, node[0], node[1], _by_row(node, 2)))
entry("QLinearMatMul", CONTRACTS, lambda node: _product(node, node[0], node[3], _by_row(node, 1, 2)))
entry("ms/DynamicQuantizeMatMul", CONTRACTS, lambda node: _product(node, node[0], node[1], [node[0].everywhere(())]))
entry("ms/QGemm", CONTRACTS, lambda node: _product(node, node[0], node[3], node.given(6)))
entry("ms/MatMulNBits ms/MatMulBnb4", CONTRACTS, lambda node: ops.dense(node[0], node.attr("N")))
entry("Einsum", CONTRACTS, lambda node: ops.einsum(node.attr("equation"), node.site.operands))


@rule("Gemm ms/FusedGemm")
def gemm(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    a = node[0]
    if a.rank > 2 and node.opset < 7:  # early exporters flattened by implication
        a = ops.flatten(a, 1, a.rank)
    return _product(node, a, node[1], node.given(2))


@rule("GroupedMatMul")
def grouped_product(node: Node) -> Results:
    """Mixes the contracted axis; global if that is a whole spatial axis."""
    columns = node[1].shape[1 if node.attr("transB", 0) else 2]
    return ops.combine([node[0].mix(1, columns).unsqueeze([1]), node[2].unsqueeze([2])])
