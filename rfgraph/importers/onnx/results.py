"""Applies a rule, and fills in what rules need not spell out: unused inputs, and rare constants."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from rfgraph.graph.constant import Array, UnavailableError
from rfgraph.graph.outputs import Output, Result
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import MISSING, Value, derive
from rfgraph.importers.onnx.node import Node, Rule
from rfgraph.importers.onnx.ops import constants, data_driven, elementwise, indexing, movement, reductions
from rfgraph.ops.builder import Results

# The reference implementation is slow Python, so it only gets small tensors and operators whose work their size bounds.
_EVALUATED = {family.__name__ for family in (constants, data_driven, elementwise, indexing, movement, reductions)}
_LARGEST_EVALUATED = 1 << 18


def apply_rule(known: Rule, node: Node) -> Results:
    results = known.apply(node)
    listed = [results] if isinstance(results, Value | Output) else results
    operands = node.site.operands
    keyed = [operand for operand in operands if operand.key is not None]
    if not keyed:
        for position, result in enumerate(listed if known.apply.__module__ in _EVALUATED else ()):
            if result.constant is None and result.shape is not None and result is not MISSING:
                result.constant = derive(partial(_evaluate, node, position, result.shape), result.shape, operands)
        return listed
    if known.complete or (len(keyed) == 1 and operands[0] is keyed[0]):
        return listed
    return [result if result.shape is None else _reading_all(result, result.shape, keyed) for result in listed]


def _reading_all(result: Result, shape: Shape, operands: list[Value]) -> Output:
    output = result if isinstance(result, Output) else Output(shape, [result])
    used = {part.key for part in output.parts}
    output.parts = [*output.parts, *(operand.everywhere(shape) for operand in operands if operand.key not in used)]
    return output


def _evaluate(node: Node, position: int, shape: Shape, *arrays: Array) -> Array:
    """A constant from an operator that shape arithmetic seldom uses, by onnx's own implementation."""
    from onnx.reference import ReferenceEvaluator

    unavailable = UnavailableError(f"the result of '{node.site.name}' ({node.site.op}), which cannot be computed")
    if max(prod(shape), *(array.size for array in arrays)) > _LARGEST_EVALUATED or any(
        array.dtype == object for array in arrays
    ):
        raise unavailable
    proto = type(node.proto)()
    proto.CopyFrom(node.proto)
    del proto.attribute[:]
    for name, attribute in node.attributes.items():  # inside a function, they may be the caller's
        proto.attribute.append(attribute)
        proto.attribute[-1].name = name
    try:
        evaluator: Any = ReferenceEvaluator(proto, opsets=node.scope.opsets)
        return np.reshape(evaluator.run(None, dict(zip(filter(None, proto.input), arrays)))[position], shape)
    except Exception:  # it raises every kind, for operators and opsets that it lacks
        raise unavailable from None
