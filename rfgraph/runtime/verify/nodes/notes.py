"""Carries `Notes` from node to node, beside the marks.

Exporters write masked attention as `softmax(queries @ keys + mask) @ values`. Taken one at a time, these operators
are global. So the scores keep a note of which cells the mask has fixed, the softmax turns blocked cells into weights
fixed at 0, and the last product skips the values that those weights belong to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rfgraph.runtime.verify.nodes.handlers import handler_for
from rfgraph.runtime.verify.nodes.handlers.attention import BLOCKED, over_open_keys
from rfgraph.runtime.verify.nodes.handlers.call import Call, Tensor
from rfgraph.runtime.verify.nodes.handlers.mixing import elementwise, unchanged
from rfgraph.runtime.verify.nodes.handlers.moving import movement
from rfgraph.runtime.verify.nodes.handlers.products import laid_out, product, product_of, summed_factors
from rfgraph.runtime.verify.nodes.handlers.sliding import pool_taps
from rfgraph.runtime.verify.nodes.marks import Marked, Notes, compact, overlaid
from rfgraph.runtime.verify.nodes.operators import Array

_FREE = np.array(np.nan, np.float32)  # the data decides


def results_with_notes(call: Call) -> Sequence[Tensor]:
    op, handler = call.node.op_type, handler_for(call.node.op_type)
    if handler is product and (attended := _weighted_sum(call)) is not None:
        return [attended]
    results = list(handler(call))
    at = 1 if op == "MaxPool" else 0  # only a pool's indices need a note
    if at >= len(results) or not isinstance(result := results[at], Marked):
        return results

    if op == "MaxPool":
        notes = Notes(pooled=(call.marked(0).shape, pool_taps(call)))
    elif op == "Softmax":
        notes = _after_softmax(call)
    elif handler is product:
        notes = _after_product(call, result)
    elif handler in (elementwise, unchanged) or op == "IsNaN":
        notes = _after_elementwise(call, result)
    elif handler is movement:
        notes = _after_movement(call)
    else:
        return results
    results[at] = replace(result, notes=notes)
    return results


def _pairs(call: Call, position: int) -> Marked:
    pairs = call.notes(position).pairs
    return pairs() if pairs else call.marked(position)


def _after_product(call: Call, result: Marked) -> Notes:
    parts = summed_factors(call)
    if sum(part.depends for part in parts) < 2:
        return Notes()
    return Notes(pairs=cache(lambda: overlaid(parts, result.shape)))


def _after_elementwise(call: Call, result: Marked) -> Notes:
    given = [at for at, each in enumerate(call.inputs) if each is not None]
    if handler_for(call.node.op_type) is unchanged or call.node.op_type.endswith("uantizeLinear"):
        given = [0]
    notes = [call.notes(at) for at in given]
    rule = _FIXED_VALUES.get(call.node.op_type)
    fixed = None
    if rule and not call.settings.get("broadcast") and any(each.fixed is not None for each in notes):
        with np.errstate(all="ignore"):
            fixed = _unless_free(rule(*(_FREE if each.fixed is None else each.fixed.astype("f4") for each in notes)))

    def pairs() -> Marked:
        return overlaid([_pairs(call, at) for at in given], result.shape)

    return Notes(
        fixed,
        _if_scores(notes, pairs),
        any(each.is_weights for each in notes),
        next((each.pooled for each in notes if each.pooled), None),  # exporters shift indices by a constant and back
    )


def _after_movement(call: Call) -> Notes:
    if not isinstance(call.inputs[0], Marked) or any(isinstance(each, Marked) for each in call.inputs[1:]):
        return Notes()
    x, notes, others = call.marked(0), call.notes(0), call.inputs[1:]
    fixed = None
    if notes.fixed is not None and call.node.op_type != "QLinearConcat":
        constants = [
            each.astype("f4") if each is not None and each.dtype.kind in "fb" else each
            for each in call.constants([0])[1:]
        ]
        fixed = _unless_free(call.runtime.copy_of(call.node)(x.full(notes.fixed), *constants)[0])

    def pairs() -> Marked:
        moved = movement(replace(call, inputs=[_pairs(call, 0), *others]))[0]
        return moved if isinstance(moved, Marked) else Marked.blank(moved.shape, call.mark_count)

    return Notes(fixed, _if_scores([notes], pairs), notes.is_weights)


def _if_scores(operands: Sequence[Notes], pairs: Callable[[], Marked]) -> Callable[[], Marked] | None:
    """The marks of all pairs are large, so they are worked out only if a mask turns up."""
    return cache(pairs) if any(each.pairs for each in operands) else None


def _unless_free(fixed: Array) -> Array | None:
    return None if np.isnan(fixed).all() else fixed


def _after_softmax(call: Call) -> Notes:
    x, fixed = call.marked(0), call.notes(0).fixed
    rank = len(x.shape)
    is_flattened = call.runtime.opsets[""] < 13  # up to then it ran over all dimensions from `axis` on
    key_dim = call.settings.get("axis", 1 if is_flattened else -1) % rank
    if fixed is None or rank < 2 or (is_flattened and key_dim != rank - 1):
        return Notes()
    blocked = compact(x.full(fixed <= BLOCKED))
    is_open = ~blocked | blocked.all(key_dim, keepdims=True)  # if all of a row is blocked, its keys weigh the same
    if is_open.all():
        return Notes()
    scores, query_dim = _pairs(call, 0), rank - 1 if key_dim != rank - 1 else rank - 2
    # Scores that pair all positions were cut as a whole; those within a window were not.
    spans_axis = x.runs_along([key_dim]) or (x.is_global and scores.runs_along([key_dim, query_dim]))
    rows = replace(over_open_keys(scores, is_open, key_dim, query_dim, spans_axis), shape=x.shape)
    return Notes(np.where(is_open, _FREE, np.float32(0)), lambda: rows, is_weights=True)


def _weighted_sum(call: Call) -> Marked | None:
    """The product of weights under a mask with values; None for any other."""
    terms, result = product_of(call)
    masked = [at for at in terms if call.notes(at).is_weights]
    summed = set("".join(terms.values())) - set(result)
    if len(terms) != 2 or len(masked) != 1 or len(summed) != 1 or len(call.inputs) != 2:
        return None
    weights_at, values_at, key = masked[0], 1 - masked[0], summed.pop()
    weights_term, letters = terms[weights_at], result + key
    queries = [letter for letter in weights_term if letter not in terms[values_at]]
    weights = _pairs(call, weights_at)
    fixed = call.notes(weights_at).fixed
    is_open = compact(weights.full((_FREE if fixed is None else fixed) != 0))
    if not queries or key not in weights_term or key not in terms[values_at]:
        return None

    is_open = laid_out(Marked(weights.shape, (is_open,)), weights_term, letters).marks[0]
    values = laid_out(call.marked(values_at), terms[values_at], letters)
    key_dim, query_dim = len(result), letters.index(queries[-1])
    parts = [over_open_keys(laid_out(weights, weights_term, letters), is_open, key_dim, query_dim, False)]
    if is_open.all():  # something was added to the weights, which are still local themselves
        parts.append(values.reduced([key_dim]))
    else:
        parts.append(over_open_keys(values, is_open, key_dim, query_dim, values.runs_along([key_dim])))
    return overlaid(parts, np.broadcast_shapes(*(part.shape for part in parts))).arranged(range(key_dim))


# What each operator makes of fixed values. False is 0 and true is 1.


def _sum(*operands: Array) -> Array:
    """Whatever the data adds to a blocked score, it stays blocked."""
    total: Array = sum(operands[1:], operands[0])
    constant_part = sum(np.where(np.isnan(each), 0, each) for each in operands)
    return np.where(constant_part <= BLOCKED, constant_part, total)


def _times(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0, a * b)


def _chosen(condition: Array, if_true: Array, if_false: Array) -> Array:
    higher = np.maximum(if_true, if_false)
    either = np.where((if_true == if_false) | (higher <= BLOCKED), higher, _FREE)
    return np.where(np.isnan(condition), either, np.where(condition != 0, if_true, if_false))


def _least(*operands: Array) -> Array:
    lowest: Array = np.fmin.reduce(np.broadcast_arrays(*operands))
    return np.where(lowest <= BLOCKED, lowest, _FREE)


_FIXED_VALUES: dict[str, Callable[..., Array]] = {
    "Add": _sum,
    "Sum": _sum,
    "Sub": lambda a, b: _sum(a, -b),
    "Mul": _times,
    "Div": lambda a, b: _times(a, 1 / b),
    "Min": _least,
    "And": _times,
    "Or": lambda a, b: 1 - _times(1 - a, 1 - b),
    "Not": lambda a: 1 - a,
    "Equal": lambda a, b: np.where(np.isnan(a) | np.isnan(b), _FREE, a == b),
    "Where": _chosen,
    **dict.fromkeys(("Identity", "Cast", "CastLike", "Dropout"), lambda a: a),
}
