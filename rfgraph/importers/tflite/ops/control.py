"""Variables, branches, loops and calls."""

from collections.abc import Sequence

import numpy as np

from rfgraph import ops
from rfgraph.errors import RFGraphError
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.value import MISSING
from rfgraph.importers.tflite.call import Op, entry, rule
from rfgraph.importers.tflite.variables import bodies_of, variable_name
from rfgraph.ops import Results, Value, control

_SHORTEST_SEQUENCE = 3  # two passes over a shorter one do not show a pattern

entry("CALL_ONCE HASHTABLE_IMPORT", "Sets first values, which no field depends on.", lambda op: [], complete=True)


def _variable(op: Op) -> str:
    if op[0] not in op.scope.handles:
        raise RFGraphError("its first input is not known to be a variable")
    return op.scope.handles[op[0]]


@rule("VAR_HANDLE")
def handle(op: Op) -> Results:
    """A variable: carried state if a call changes it, else weights."""
    value = Value(())
    op.scope.handles[value] = variable_name(op.operator)
    return value


@rule("READ_VARIABLE")
def read(op: Op) -> Results:
    """A variable: carried state if a call changes it, else weights."""
    return op.scope.variables.get(_variable(op)) or Value(op.output_tensor().shape)


@rule("ASSIGN_VARIABLE", complete=True, tolerant=True)
def assign(op: Op) -> Results:
    """A variable: carried state if a call changes it, else weights."""
    op.scope.variables[_variable(op)] = op[1]
    return []


@rule("CALL STABLEHLO_COMPOSITE", complete=True, tolerant=True)
def call(op: Op) -> Results:
    """Its body."""
    return op.scope.call(bodies_of(op.operator)[0], op.site.operands, f"{op.site.name}/")


@rule("IF STABLEHLO_CASE", complete=True, tolerant=True)
def branch(op: Op) -> Results:
    """The branch that a known condition chooses, else the union of all."""
    (condition, *arguments), bodies = op.site.operands, bodies_of(op.operator)
    known = condition.known()
    if known is not None:
        place = int(not known.item()) if op.site.op == "IF" else int(known.item())
        return op.scope.call(bodies[place if 0 <= place < len(bodies) else -1], arguments, f"{op.site.name}/")
    variables, misfits = op.scope.variables, len(op.builder.misfits)
    before, branches = dict(variables), []
    for place, body in enumerate(bodies):
        outputs = op.scope.call(body, arguments, f"{op.site.name}/{place}/")
        branches.append([*outputs, *(variables[name] for name in before)])
        variables.update(before)
    merged = control.either(op.builder, condition, branches, misfits)
    count = len(merged) - len(before)
    for place, name in enumerate(before, count):
        if any(each[place] is not before[name] for each in branches):
            op.assign(name, merged[place])
    return merged[:count]


@rule("WHILE STABLEHLO_WHILE", complete=True)
def loop(op: Op) -> Results:
    """Its body, pass by pass, or a recurrent layer if it steps along a sequence; dynamic if the data ends it."""
    builder, (_, body) = op.builder, bodies_of(op.operator)
    first, started, variables = len(builder.layers), builder.count, dict(op.scope.variables)
    passes, picks = [list(op.site.operands)], []
    try:
        while _goes_on(op, passes[-1]):
            if builder.count - started > control.UNROLLED_NODES:
                raise UnavailableError
            passes.append(op.scope.call(body, passes[-1], f"{op.site.name}/{len(passes) - 1}/"))
            if any(each is MISSING for each in passes[-1]):
                return [MISSING] * len(passes[-1])
            if len(passes) <= 3:
                picks.append(control.picked(builder, first, passes[0], len(passes) - 2))
            is_plain = len(passes) == 3 and picks[0] == picks[1] and variables == op.scope.variables
            if is_plain and (results := _as_recurrent(op, first, passes, picks[0])) is not None:
                return results
    except UnavailableError:  # any number of passes may have changed the variables
        for name, value in op.scope.variables.items():
            op.assign(name, ops.data_driven([value, *op.inputs], value.shape))
        raise
    return passes[-1]


def _goes_on(op: Op, carried: Sequence[Value]) -> bool:
    (condition,) = op.scope.call(bodies_of(op.operator)[0], carried, f"{op.site.name}/while/")
    return bool(condition.array().item())


def _as_recurrent(op: Op, first: int, passes: list[list[Value]], picks: set[control.Pick]) -> Results | None:
    """A recurrent layer, as TensorFlow writes one: pass i reads step i of a sequence, and writes step i of another.

    `passes` holds what the loop carries at its start, and after each of two passes.
    """
    start, once, twice = passes
    lengths = {pick.length for pick in picks}
    if len(lengths) != 1 or min(lengths) < _SHORTEST_SEQUENCE or control.slides(op.builder, first):
        return None
    (length,) = lengths
    changing = [at for at in range(len(start)) if twice[at] is not start[at]]
    counters = [at for at in changing if _counts(start[at], once[at], twice[at])]
    stacks = [at for at in changing if _writes_second_step(op, twice[at], length)]
    states = [at for at in changing if at not in counters + stacks]
    if any(twice[at].key is None or twice[at].shape != start[at].shape for at in states):
        return None

    def after(count: int) -> list[Value]:
        return [
            op.constant(np.asarray(each.array() + count)) if at in counters else each for at, each in enumerate(start)
        ]

    sequences = control.steps_first(start, picks)
    if any(start[at].key == pick.key for at in changing for pick in picks):
        return None
    if not _goes_on(op, after(length - 1)) or _goes_on(op, after(length)):
        return None
    others = [each for at, each in enumerate(start) if at not in changing]
    outputs = [twice[at] for at in states] + [Value(twice[at].shape[1:]) for at in stacks]
    finals, scanned = control.as_recurrent(op.builder, first, [start[at] for at in states], sequences, others, outputs)
    replaced = dict(zip(states + stacks, [*finals, *scanned]))
    return [replaced.get(at, each) for at, each in enumerate(after(length))]


def _counts(*values: Value) -> bool:
    numbers = [each.known() if each.size == 1 else None for each in values]
    return [None if each is None else each.item() for each in numbers] == [0, 1, 2]


def _writes_second_step(op: Op, stack: Value, length: int) -> bool:
    layer = op.builder.layers.get(stack.key or "")
    return layer is not None and layer.concat is not None and layer.concat[:2] == (0, (1, 1, length - 2))
