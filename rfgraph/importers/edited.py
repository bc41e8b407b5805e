"""A model with a user's edits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import Layer, assembled, facts_of
from rfgraph.graph.value import Value
from rfgraph.importers.model import Declared, Model
from rfgraph.ops.builder import Builder

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.ops.edits import Edits


@dataclass(eq=False, repr=False)
class EditedModel:
    """It is built with an `EditingBuilder`. `base` is None for a graph that was made by hand."""

    base: Model | None
    edits: Edits
    added_inputs: dict[str, Declared]

    def __post_init__(self) -> None:
        base = self.base
        self.inputs = (base.inputs if base else {}) | self.added_inputs
        self.fixes_size = base is not None and base.fixes_size
        self.takes_tokens = base is not None and base.takes_tokens
        self.is_portable = base is None or getattr(base, "is_portable", False)

    def build(self, builder: Builder) -> Sequence[Value]:
        for name in self.added_inputs:
            builder.input(name)
        return self.base.build(builder) if self.base else []

    def keys_of(self, labelled: Mapping[str, object]) -> list[str]:
        """The builder's keys for the nodes with these labels."""
        by_label = {label: key for key, label in self.edits.labels.items()}
        return [by_label.get(label, label) for label in labelled]

    def presented(self, graph: Graph) -> Graph:
        """Without the removed nodes, and under the user's labels."""
        edits, facts = self.edits, facts_of(graph)
        if not (edits.removed or edits.labels or edits.names):
            return graph
        kept = self._kept(facts.built)
        labels = {key: edits.labels.get(key, key) for key in kept}
        layers = {
            labels[key]: replace(
                layer,
                key=labels[key],
                name=edits.names.get(key, layer.name),
                label=self._shown_name(key, layer),
                order=order,
                links=tuple(link._replace(source=labels[link.source]) for link in layer.links),
            )
            for order, (key, layer) in enumerate(kept.items())
        }
        relabelled = replace(
            facts,
            inputs=[labels[key] for key in facts.inputs if key in kept],
            outputs=[labels[key] for key in facts.outputs if key in kept],
            assumed={labels[key] for key in facts.assumed if key in kept},
            usual={labels[key] for key in facts.usual if key in kept},
            any_rank={labels[key] for key in facts.any_rank if key in kept},
            resizable={labels[key] for key in facts.resizable if key in kept},
            fixed={labels[key]: lengths for key, lengths in facts.fixed.items() if key in kept},
            dim_names={labels[key]: names for key, names in facts.dim_names.items() if key in kept},
            hidden_state={
                labels[old]: labels[new] for old, new in facts.hidden_state.items() if {old, new} <= kept.keys()
            },
            built=layers,
        )
        return assembled(relabelled)

    def _shown_name(self, key: str, layer: Layer) -> str:
        """Empty where the node's label is its name."""
        name = self.edits.names.get(key)
        if name is None:
            return layer.label
        return "" if name == self.edits.labels.get(key, key) else name

    def _kept(self, layers: Mapping[str, Layer]) -> dict[str, Layer]:
        """A layer that did not fit when the graph was edited had no node to remove. It goes with what it reads."""
        kept: dict[str, Layer] = {}
        for key, layer in layers.items():
            gone = next((link.source for link in layer.links if link.source not in kept), None)
            if key in self.edits.removed:
                continue
            if gone is None:
                kept[key] = layer
            elif layer.call in self.edits.shown_calls:
                raise RFGraphError(f"node '{layer.name}' ({layer.op}) cannot do without '{gone}', which was removed")
        return kept
