"""Matrix products, written as in Einsum: a letter for each dimension."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor, handles
from rfgraph.runtime.verify.nodes.marks import Marked, union
from rfgraph.runtime.verify.nodes.operators import UnmeasurableError

_BATCH = "ABCDEFGHIJKL"


class Product(NamedTuple):
    terms: dict[int, str]  # by the position of each factor among the node's inputs
    result: str


@handles("Einsum MatMul MatMulInteger QLinearMatMul Gemm QGemm FusedGemm")
def product(call: Call) -> Sequence[Tensor]:
    parts = summed_factors(call)
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    added = call.inputs[2] if call.node.op_type in ("Gemm", "FusedGemm") and call.inputs[2:] else None
    return [union([*parts, call.marked(2)] if isinstance(added, Marked) else parts, shape)]


def summed_factors(call: Call) -> list[Marked]:
    """Each factor, summed over and laid out as the result is."""
    terms, result = product_of(call)
    parts = []
    for at, term in terms.items():
        summed = call.marked(at).reduced(dim for dim, letter in enumerate(term) if letter not in result)
        parts.append(laid_out(summed, term, result))
    return parts


def laid_out(factor: Marked, term: str, letters: str) -> Marked:
    return factor.arranged([term.index(letter) if letter in term else None for letter in letters])


def product_of(call: Call) -> Product:
    found = _einsum(call) if call.node.op_type == "Einsum" else _matrix_product(call)
    if any(len(set(term)) != len(call.marked(at).shape) for at, term in found.terms.items()):
        raise UnmeasurableError("this product is not measured")
    return found


def _matrix_product(call: Call) -> Product:
    second = 3 if call.node.op_type.startswith("Q") else 1
    left_rank, right_rank = len(call.marked(0).shape), len(call.marked(second).shape)
    left = (_BATCH + ("km" if call.settings.get("transA") else "mk"))[-left_rank:]
    right = "k" if right_rank == 1 else (_BATCH + ("nk" if call.settings.get("transB") else "kn"))[-right_rank:]
    return Product({0: left, second: right}, "".join(letter for letter in _BATCH + "mn" if letter in left + right))


def _einsum(call: Call) -> Product:
    left, arrow, right = call.settings["equation"].decode().replace(" ", "").partition("->")
    if not arrow:
        raise UnmeasurableError("this product is not measured")
    digits = "0123456789"  # letters for the dimensions that "..." stands for
    terms = {}
    for at, term in enumerate(left.split(",")):
        hidden = len(call.marked(at).shape) - len(term.replace("...", ""))
        terms[at] = term.replace("...", digits[len(digits) - hidden :])
    return Product(terms, right.replace("...", "".join(digit for digit in digits if digit in "".join(terms.values()))))
