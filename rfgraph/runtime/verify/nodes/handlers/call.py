"""What a handler is given, and how handlers are registered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rfgraph.runtime.verify.nodes.marks import Marked, Notes
from rfgraph.runtime.verify.nodes.operators import Array, Proto, Runtime, UnmeasurableError, attributes

Tensor = Marked | Array  # a tensor that no input affects has its real value


@dataclass(eq=False)
class Call:
    node: Proto
    inputs: list[Tensor | None]
    runtime: Runtime
    mark_count: int
    memo: dict[object, Any]  # probes already made
    masked_constants: set[str]  # constants whose zeros come from a mask, and so hold for any weights

    @cached_property
    def settings(self) -> dict[str, Any]:
        return attributes(self.node)

    def marked(self, position: int) -> Marked:
        tensor = self.inputs[position]
        if tensor is None:
            raise UnmeasurableError(f"an input of {self.node.op_type} is missing")
        if isinstance(tensor, Marked):
            return replace(tensor, notes=None)
        return Marked.blank(tensor.shape, self.mark_count)

    def notes(self, position: int) -> Notes:
        tensor = self.inputs[position]
        if isinstance(tensor, Marked):
            return tensor.notes or Notes()
        return Notes(fixed=tensor)

    def constants(self, data: Sequence[int]) -> list[Array | None]:
        """The inputs, with None for those in `data`; no other may depend on the model's input."""
        if any(isinstance(tensor, Marked) for at, tensor in enumerate(self.inputs) if at not in data):
            raise UnmeasurableError(f"the data decides what {self.node.op_type} does")
        return [None if at in data or isinstance(tensor, Marked) else tensor for at, tensor in enumerate(self.inputs)]

    def remembered(self, key: object, compute: Callable[[], Any]) -> Any:
        key = self.node.op_type, tuple(attribute.SerializeToString() for attribute in self.node.attribute), key
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]


Handler = Callable[[Call], Sequence[Tensor]]
HANDLERS: dict[str, Handler] = {}


def handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register
