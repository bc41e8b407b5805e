"""A TFLite file as plain data: all of it but the weights."""

from typing import Any, NamedTuple

from rfgraph.graph.steps import Shape


class Tensor(NamedTuple):
    name: str  # unique in the file
    shape: Shape
    free_dims: tuple[int, ...]  # their lengths in `shape` are only placeholders
    type: str  # as the schema spells it: FLOAT32
    data: range | None  # where in the file its values lie; empty if they are not stored plainly, as sparse ones are
    scale: tuple[float, int] | None  # and zero point, if it is a quantised constant with just one of each
    is_variable: bool  # an operator keeps its state in it


class Operator(NamedTuple):
    name: str  # CONV_2D, or a custom operator's own
    is_custom: bool
    inputs: list[int]  # places among the subgraph's tensors; -1 for one that is left out
    outputs: list[int]
    options: dict[str, Any]  # by the schema's names, such as stride_w
    custom_options: bytes


class Subgraph(NamedTuple):
    tensors: list[Tensor]
    inputs: list[int]
    outputs: list[int]
    operators: list[Operator]


class Signature(NamedTuple):
    """One way to call the model."""

    subgraph: int
    inputs: dict[int, str]  # by tensor, the name that callers know it by
    outputs: dict[int, str]


class Structure(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, Signature]
