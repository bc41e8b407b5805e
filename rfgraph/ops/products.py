"""Matrix products: each mixes the axes that it contracts."""

import re
from collections.abc import Sequence
from string import ascii_letters

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.outputs import Formula, Output, Role, combine
from rfgraph.graph.steps import Reduction, Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value


def dense(x: Value, outputs: int, start: int = -1) -> Value:
    """A fully connected layer over all dimensions from `start` on."""
    start = x.dim(start)
    return x.reduce(range(start + 1, x.rank), keep=False, kind=Reduction.WEIGHTED).mix(start, outputs)


def matmul(a: Value, b: Value, added: Sequence[Value] = (), check: bool = True) -> Output:
    """As NumPy's. `added` are combined with the result. Without `check` the contracted lengths may differ."""
    inner = b.shape[b.dim(-min(b.rank, 2))]
    if check and a.shape[a.dim(-1)] != inner:
        raise MisfitError(f"it multiplies {dims(a.shape)} by {dims(b.shape)}", inner)
    if b.rank == 1:
        parts = [a.mix(-1, 1).squeeze([-1]), b.everywhere(())]
    elif a.rank == 1:
        parts = [a.everywhere(()), b.mix(-2, 1).squeeze([-2])]
    else:
        parts = [a.mix(-1, b.shape[-1]), b.mix(-2, a.shape[-2])]
    output = combine([*parts, *added])
    output.formula = None if added else Formula(Role.PRODUCT)
    return output


def einsum(equation: str, operands: Sequence[Value]) -> Output:
    terms, result = einsum_terms(equation, operands)
    parts = []
    for term, operand in zip(terms, operands):
        diagonal = [dim for dim, letter in enumerate(term) if term.index(letter) != dim]
        summed = [dim for dim, letter in enumerate(term) if letter not in result]
        if diagonal:
            operand = operand.doubted(diagonal, Status.BOUND)
        reduced = operand.reduce({*diagonal, *summed}, kind=Reduction.WEIGHTED)
        parts.append(reduced.permute([term.index(letter) if letter in term else None for letter in result]))
    output = combine(parts)
    output.formula = Formula(Role.PRODUCT)
    return output


def einsum_terms(equation: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """A letter for each dimension of each operand and of the result, those of an ellipsis too."""
    equation = re.sub(r"\s", "", equation)
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not set(left + result) <= set(ascii_letters + ",."):
        raise RFGraphError(f"its equation '{equation}' does not suit its {len(operands)} inputs")
    hidden = [operand.rank - len(term) + 3 if "..." in term else 0 for term, operand in zip(terms, operands)]
    batch = "".join(chr(0x100 + dim) for dim in range(max(hidden)))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in set(left) - set(",.") if left.count(letter) == 1))
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, hidden)]
    for term, operand in zip(terms, operands):
        if len(term) != operand.rank:
            raise MisfitError(f"its equation '{equation}' does not suit a tensor of shape {dims(operand.shape)}")
    return terms, result.replace("...", batch)
