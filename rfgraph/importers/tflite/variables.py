"""The state that a model keeps between calls: in variables, or in tensors that a recurrent layer writes to."""

from collections.abc import Mapping, Sequence

from rfgraph import limits
from rfgraph.importers.tflite.structure import Operator, Subgraph, Tensor

# By operator: the options that name its subgraphs, and the first of its inputs that they are given.
_BODIES = {
    "IF": (("then_subgraph_index", "else_subgraph_index"), 1),
    "WHILE": (("cond_subgraph_index", "body_subgraph_index"), 0),
    "CALL": (("subgraph",), 0),
    "STABLEHLO_COMPOSITE": (("decomposition_subgraph_index",), 0),
    "STABLEHLO_WHILE": (("cond_subgraph_index", "body_subgraph_index"), 0),
    "STABLEHLO_CASE": (("branch_subgraph_indices",), 1),
}


def bodies_of(operator: Operator) -> list[int]:
    """The subgraphs that it runs at each call."""
    options, _ = _BODIES.get(operator.name, ((), 0))
    stated = [operator.options.get(name, []) for name in options]
    return [index for each in stated for index in (each if isinstance(each, list) else [each])]


def variable_name(handle: Operator) -> str:
    """Handles with the same container and name stand for the same variable."""
    parts = handle.options.get("container"), handle.options.get("shared_name")
    return "/".join(filter(None, parts)) or "variable"


def carried_state(subgraphs: Sequence[Subgraph], entry: int) -> dict[str, Tensor]:
    """By name, each variable that a call both reads and changes, with a tensor of its shape.

    One that a call only reads holds weights.
    """
    read: dict[str, Tensor] = {}
    written: set[str] = set()
    seen: set[object] = set()
    walked = 0

    def visit(index: int, arguments: Mapping[int, str], depth: int) -> None:
        nonlocal walked
        if not 0 <= index < len(subgraphs) or (index, *arguments.items()) in seen:
            return
        seen.add((index, *arguments.items()))
        limits.require(depth, limits.NESTING, "the nesting of subgraphs")
        graph = subgraphs[index]
        walked += 1 + len(graph.operators)
        limits.require(walked, 2 * limits.NODES, "the number of layers")
        handles = {tensor: arguments[place] for place, tensor in enumerate(graph.inputs) if place in arguments}
        for operator in graph.operators:
            inputs = [each for each in operator.inputs if each != -1]
            for tensor in (graph.tensors[each] for each in inputs if graph.tensors[each].is_variable):
                read[tensor.name] = tensor
                written.add(tensor.name)
            variable = handles.get(inputs[0]) if inputs else None
            if operator.name == "VAR_HANDLE":
                handles |= dict.fromkeys(operator.outputs, variable_name(operator))
            elif operator.name == "READ_VARIABLE" and variable and operator.outputs:
                read.setdefault(variable, graph.tensors[operator.outputs[0]])
            elif operator.name == "ASSIGN_VARIABLE" and variable:
                written.add(variable)
            elif operator.name in _BODIES:
                passed = inputs[_BODIES[operator.name][1] :]
                given = {place: handles[tensor] for place, tensor in enumerate(passed) if tensor in handles}
                for body in bodies_of(operator):
                    visit(body, given, depth + 1)
                if operator.name.endswith("WHILE"):  # a loop hands its handles on
                    handles |= {tensor: given[place] for place, tensor in enumerate(operator.outputs) if place in given}

    visit(entry, {}, 0)
    return {name: tensor for name, tensor in read.items() if name in written}
