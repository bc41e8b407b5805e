"""The tensors that a module's code handles during a run. They have a shape and a history, but no memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from rfgraph.importers.pytorch.evaluate import Evaluator, carry_out
from rfgraph.importers.pytorch.record import Operation, Operator, Version, Visit, leaves, mapped

_CPU = torch.device("cpu")


@dataclass(eq=False, slots=True, weakref_slot=True)
class Slot:
    """Holds a tensor's latest version, and keeps a view and its parent in step.

    After `row = x[0]; row += 1`, x's new version is the old one with the new row laid in. After `x += 1`, the row is
    cut again when it is next read.
    """

    version: Version
    parent: Slot | None = None
    cut: Version | None = None  # as it was last cut from the parent
    seen: Version | None = None  # the parent's version that `version` agrees with

    def read(self, visit: Visit | None) -> Version:
        if self.parent is not None and (latest := self.parent.read(visit)) is not self.seen:
            view, position = self._view()
            again = Operation(view.operator, (latest, *view.args[1:]), view.kwargs, visit)
            self.version = again.give(each.layout for each in view.results)[position]
            self.seen = latest
        return self.version

    def write(self, version: Version, visit: Visit | None) -> None:
        self.version = version
        if self.parent is not None:
            whole = self.parent.read(visit)
            laid_in = Operation(WRITE, (whole, version, *self._view()), {}, visit)
            self.seen = laid_in.give([whole.layout])[0]
            self.parent.write(self.seen, visit)

    def is_same_view(self, other: Slot) -> bool:
        if self.parent is None or other.parent is not self.parent:
            return False
        (own, _), (others, _) = self._view(), other._view()
        return own.operator is others.operator is GET_ITEM and own.args[1] == others.args[1]

    def _view(self) -> tuple[Operation, int]:
        assert self.cut is not None
        assert self.cut.operation is not None
        return self.cut.operation, self.cut.operation.results.index(self.cut)


def _write(whole: torch.Tensor, part: torch.Tensor, view: Operation, position: int) -> torch.Tensor:
    """The view of a tensor of positions shows where each cell of the part belongs."""
    positions = torch.arange(whole.numel()).view(whole.shape)
    viewed = carry_out(view, dict.fromkeys(view.operands, positions))
    targets = list(leaves(viewed, torch.Tensor))[position].flatten().long()
    return whole.flatten().index_put((targets,), part.flatten().to(whole.dtype)).view(whole.shape)


WRITE = Operator("write", _write, ("self", "part", "view", "position"), {})
# Indexing as one operation. PyTorch leaves out a slice that happens to keep everything, as it may at only some sizes.
GET_ITEM = Operator("getitem", lambda x, index: x[index], ("self", "index"), {}, is_view=True)


class StandIn(torch.Tensor):
    """One that outlives the run, in some cache of masks, works out its values when it is next used."""

    slot: Slot
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: type[StandIn], slot: Slot) -> StandIn:
        shape, strides, dtype = slot.version.layout
        made = torch.Tensor._make_wrapper_subclass(cls, shape, strides, dtype=dtype, device=_CPU)
        made.slot = slot
        return made

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = mapped((args, kwargs or {}), StandIn, lambda each: Evaluator().tensor(each.slot.read(None)))
        return func(*args, **kwargs)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype})"
