"""A builder that applies a user's edits while an importer goes through its model as usual."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, facts_of
from rfgraph.graph.steps import Status
from rfgraph.graph.value import MISSING, Value
from rfgraph.ops import window_edits
from rfgraph.ops.builder import Builder, Site, Swap
from rfgraph.ops.edits import Edits, Promise
from rfgraph.ops.registry import Results
from rfgraph.ops.windows import Padding

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

Apply = Callable[[], Results] | None

_SHOWN_AS = {"size": "kernel", "stride": "stride", "padding": "pads", "dilation": "dilation"}


class _Waiting(NamedTuple):
    """A layer whose sources are not all there: it now reads one that comes later in the model, or that does not fit."""

    site: Site
    rule: Apply
    swap: Swap | None
    outputs: list[Value]


@dataclass(eq=False, repr=False)
class EditingBuilder(Builder):
    """A removed layer is still built, since the importer asks for it; `importers.edited` leaves it out afterwards."""

    edits: Edits = field(default_factory=Edits)
    _waiting: list[_Waiting] = field(default_factory=list)
    # The outputs of layers that wait or do not fit, with their keys: a reader may have been given another source.
    _absent: dict[Value, str | None] = field(default_factory=dict)
    _checked: int = 0  # how many layers there were when the waiting ones were last looked at
    _tried: set[str] = field(default_factory=set)  # added layers, whether they fitted or not
    _adding: str | None = None

    @property
    def knows_channels(self) -> bool:
        """A layer that reads another tensor is taken to have the weights for it."""
        return super().knows_channels and not self.edits.rewires

    def value_of(self, key: str) -> Value:
        layer = self.layers[key]
        return Value(layer.shape or (), key, doubt=layer.status if layer.shape is None else None)

    def layer(self, site: Site, rule: Apply, swap: Swap | None = None) -> list[Value]:
        self.number(site)
        self._catch_up()
        if self._is_ready(site):
            outputs = self._edited_layer(site, rule, swap)
            return [
                self._absent_one(site, tensor) if out is MISSING else out for tensor, out in zip(site.tensors, outputs)
            ]
        outputs = [self._absent_one(site, tensor) for tensor in site.tensors]
        # In the body of a function there is no waiting, as the function's own outputs are due at once.
        if self.current is None:
            self._waiting.append(_Waiting(site, rule, swap, outputs))
        return outputs

    def _absent_one(self, site: Site, tensor: str) -> Value:
        value = Value((), doubt=Status.UNKNOWN)
        self._absent[value] = self.edits.keys.get((site.call, tensor))
        return value

    def _key_of(self, operand: Value) -> str | None:
        return self._absent.get(operand, operand.key)

    def _catch_up(self) -> None:
        """Build the added and the waiting layers whose sources are now there."""
        self._add_ready()
        while self.current is None and self._checked < len(self.layers):
            self._checked = len(self.layers)
            waiting, self._waiting = self._waiting, []
            for each in waiting:
                if self._is_ready(each.site):
                    self._fill_in(each)
                    self._add_ready()
                else:
                    self._waiting.append(each)

    def _fill_in(self, waiting: _Waiting) -> None:
        """The importer holds on to the outputs that it was given, so they become the real ones."""
        for absent, value in zip(waiting.outputs, self._edited_layer(waiting.site, waiting.rule, waiting.swap)):
            if value is not MISSING:
                for slot in Value.__slots__:
                    setattr(absent, slot, getattr(value, slot))
                del self._absent[absent]

    def _add_ready(self) -> None:
        if len(self._tried) == len(self.edits.added):
            return
        for key, added in self.edits.added.items():
            if key not in self._tried and self._has(added.sources):
                self._tried.add(key)
                operands = [self.value_of(source) for source in added.sources]
                # Its number is below those of the model's own layers, which stay as they were.
                site = Site(added.name, added.kind, [added.name], operands, call=(key, -1))
                self._adding = key
                with window_edits.applying(None):
                    super().layer(site, partial(added.result, operands))
                self._adding = None
                if key in self.layers:
                    self.layers[key].kind = added.kind

    def _new_key(self, name: str, tensor: str) -> str:
        if self._adding is not None:
            return self._adding
        known = self.edits.keys.get((self.current, tensor)) if self.current else None
        if known is not None and known not in self.layers:
            return known
        key = super()._new_key(name, tensor)
        return f"{key}#0" if key in self.edits.added else key

    def _has(self, keys: Iterable[str]) -> bool:
        return all(key in self.layers for key in keys)

    def _is_ready(self, site: Site) -> bool:
        absent = [operand for operand in site.operands if operand in self._absent]
        if remerged := self.edits.remerged.get(site.call):
            return self._has(remerged.sources) and all(self._key_of(operand) is not None for operand in absent)
        swapped = self._swapped(site)
        return self._has(self.edits.swaps.get(site.call, {}).values()) and all(each in swapped for each in absent)

    def _edited_layer(self, site: Site, rule: Apply, swap: Swap | None) -> list[Value]:
        edits = self.edits
        if edits.changes_shapes and any(self._key_of(operand) is not None for operand in site.operands):
            site.declared = None  # the shapes that the file states are those from before the edits
        if remerged := edits.remerged.get(site.call):
            branches = [self.value_of(source) for source in remerged.sources]
            constants = [each for each in site.operands if self._key_of(each) is None]
            site.operands, site.tolerant = [*branches, *constants], False
            rule = partial(remerged.result, branches, constants)
        elif swap is not None and (swapped := self._swapped(site)):
            swap(swapped)
        misfits = len(self.misfits)
        with window_edits.applying(edits.windows.get(site.call)):
            outputs = super().layer(site, rule)
        if site.call in edits.removed_calls or any(operand.key in edits.removed for operand in site.operands):
            del self.misfits[misfits:]
        return [MISSING if output in self._absent else output for output in outputs]

    def _swapped(self, site: Site) -> dict[Value, Value]:
        """A layer with no node, such as one that takes a tensor's shape, goes the way of that tensor's readers."""
        is_shown = site.call in self.edits.shown_calls
        swaps = self.edits.swaps.get(site.call, {}) if is_shown else self.edits.stand_ins
        targets = {operand: swaps.get(self._key_of(operand) or "") for operand in site.operands}
        return {
            operand: self.value_of(key) for operand, key in targets.items() if key in self.layers and key is not None
        }

    def _note_unruled(self, site: Site) -> None:
        if site.call not in self.edits.removed_calls:
            super()._note_unruled(site)

    def finish(self, outputs: Sequence[Value]) -> Graph:
        self._catch_up()
        edits = self.edits
        kept = [item for output in outputs for item in output.items or [output] if item.key not in edits.former_outputs]
        graph = super().finish([*kept, *(self.value_of(key) for key in edits.new_outputs if key in self.layers)])
        for key, promise in edits.promises.items():
            if key in self.layers:
                _require_kept(promise, self.layers[key])
        facts_of(graph).unfollowed = self._unfollowed()
        return graph

    def _unfollowed(self) -> str | None:
        """A head made for another size is left out with a warning, as at any size. An edit or a merge must fit."""
        edits = self.edits
        lost = [promise.name for key, promise in edits.promises.items() if key not in self.layers]
        lost += [added.name for key, added in edits.added.items() if key not in self.layers]
        for name, error in self.misfits:
            is_broken_merge = edits.changes_shapes and len(error.shapes) > 1 and name not in edits.earlier_misfits
            if lost or is_broken_merge:
                return f"node '{name}' does not fit what it now reads: {error}"
        if not self.misfits:
            stuck = edits.shown_calls - edits.removed_calls
            lost += [each.site.name for each in self._waiting if each.site.call in stuck]
        if lost:
            return (
                f"node '{lost[0]}' cannot be followed: what it now reads is empty, or takes its shape from it or from "
                "a removed node, or comes after the function that it is part of"
            )
        return None


def _require_kept(promise: Promise, layer: Layer) -> None:
    """The last guard against an edit that took no effect, or another one than the graph shows."""
    if {link.source for link in layer.links} != promise.sources:
        raise RFGraphError(
            f"node '{promise.name}' ({layer.op}) cannot be given these edges: it is a part of a larger operation. "
            "If its operator has several outputs, rewire them all alike; else put a node of your own in its place"
        )
    if layer.shape is None:
        return
    for name, wanted in promise.window.items():
        shown = _SHOWN_AS[name]
        if layer.geometry is None or not (isinstance(wanted, Padding) or getattr(layer.geometry, shown) == wanted):
            raise RFGraphError(
                f"node '{promise.name}' ({layer.op}) cannot take another '{shown}', which follows from its operator "
                "or from another node; put a node of your own in its place"
            )
