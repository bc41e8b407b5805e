"""The rules for ATen operators. One that has none here is broken up by PyTorch's own definition, if there is one."""

from __future__ import annotations

import torch

from rfgraph.importers.pytorch.call import RULES, Aten
from rfgraph.importers.pytorch.record import Operation, Operator
from rfgraph.importers.pytorch.table import (  # noqa: F401  (each registers its rules)
    cellwise,
    constants,
    indexing,
    movement,
    products,
    reductions,
    signals,
    windows,
)
from rfgraph.ops.registry import Rule

_COPIES = frozenset((
    "alias", "clone", "contiguous", "detach", "detach_copy", "lift",
    "lift_fresh", "lift_fresh_copy", "positive", "resolve_conj",
    "resolve_neg", "prims::clone", "prims::view_of",
))  # fmt: skip
_KEEP_CELLS = frozenset(("view", "reshape", "_unsafe_view", "unflatten", "flatten", "permute", "transpose"))


def rule_for(operator: Operator) -> Rule[Aten] | None:
    name = operator.name
    if name in _COPIES:
        return cellwise.COPY
    if name in ("max", "min") and "other" in operator.parameters:
        name += "imum"
    if name == "where" and len(operator.parameters) == 1:  # it lists positions
        return None
    if name == "to" and "other" in operator.parameters:  # once it is broken up, that tensor is plainly not read
        return None
    found = RULES.find(name) or RULES.find(name.removesuffix("_copy"))
    return cellwise.POINTWISE if found is None and "pointwise" in _tags(operator) else found


def _tags(operator: Operator) -> frozenset[str]:
    """PyTorch's definitions end in primitives, which have no tags. Those of their namesakes hold for them."""
    namespace, _, name = operator.name.partition("::")
    namesake = getattr(torch.ops.aten, name, None) if namespace == "prims" else None
    if namesake is None:
        return operator.tags
    return frozenset(tag.name for overload in namesake.overloads() for tag in getattr(namesake, overload).tags)


def is_pointwise(operator: Operator) -> bool:
    found = rule_for(operator)
    return found is not None and found.summary == cellwise.POINTWISE.summary


def is_copy(operation: Operation) -> bool:
    """Whether it leaves the values as they are. Such calls come and go with strides and devices, so they get no row."""
    name = operation.operator.name
    if name in cellwise.CASTS.split():
        before, after = operation.operands[0].layout.dtype, operation.results[0].layout.dtype
        is_rounding = before.is_floating_point and after.is_floating_point and operation.results[0].is_data
        return before == after or is_rounding
    return name in _COPIES or (name in cellwise.DROPOUTS.split() and not is_random(operation))


def is_random(operation: Operation) -> bool:
    operator = operation.operator
    arguments = {**operator.defaults, **operator.bound(operation.args, operation.kwargs)}
    is_off = any(arguments.get(name, 1) == 0 for name in ("train", "training", "dropout_p"))
    if operator.name in cellwise.DROPOUTS.split():
        return not is_off and arguments["p"] > 0
    return "nondeterministic_seeded" in operator.tags and not is_off


def may_hold_lengths(operation: Operation) -> bool:
    """Whether a constant may differ with the input's size though its operands do not, as `table[:n]` does."""
    if operation.operator.name in _KEEP_CELLS:
        return False
    arguments = operation.operator.bound(operation.args, operation.kwargs)
    numbers = [given for name, given in arguments.items() if "dim" not in name and not isinstance(given, bool)]
    return not operation.operands or any(_holds_numbers(given) for given in numbers)


def _holds_numbers(given: object) -> bool:
    if isinstance(given, list | tuple):
        return any(map(_holds_numbers, given))
    return isinstance(given, int | float) or (isinstance(given, slice) and given != slice(None))
