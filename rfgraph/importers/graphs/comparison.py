"""Finds the edits that lead from the graph that was built to the one that the user has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import networkx as nx
import numpy as np

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.layers import Facts, Layer, attributes_of
from rfgraph.graph.shapes import as_shape
from rfgraph.graph.steps import Shape
from rfgraph.importers.edited import EditedModel
from rfgraph.importers.graphs import attributes as read
from rfgraph.importers.graphs import wiring
from rfgraph.importers.model import Model
from rfgraph.ops.edits import Added, Edits, Promise, Remerged
from rfgraph.ops.window_edits import WindowEdit


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except RFGraphError as error:
        raise type(error)(f"node '{label}': {error}") from None


class Comparison:
    """The built graph may have been edited before, so its edits are added to.

    A node has a label, in the user's graph, and a key, in the builder. All here is by key.
    """

    def __init__(self, graph: nx.DiGraph[Any], facts: Facts, model: Model) -> None:
        earlier = model if isinstance(model, EditedModel) else EditedModel(model, Edits(), {})
        self._base, self._edits = earlier.base, deepcopy(earlier.edits)
        self._added_inputs = dict(earlier.added_inputs)
        self._shapes: dict[str, Shape] = {}

        self._key_of = dict(zip(facts.built, earlier.keys_of(facts.built)))  # by label in the built graph
        self._built = {self._key_of[label]: layer for label, layer in facts.built.items()}
        self._before = {
            key: list(dict.fromkeys(self._key_of[link.source] for link in layer.links))
            for key, layer in self._built.items()
        }
        self._facts = facts

        nodes = _in_order(graph)
        keys = self._keys(graph, nodes)
        self._labels = {keys[node]: str(node) for node in nodes}
        self._attributes = {keys[node]: read.without_notes(graph.nodes[node]) for node in nodes}
        self._after = {keys[node]: [keys[source] for source in graph.pred[node]] for node in nodes}

    def _keys(self, graph: nx.DiGraph[Any], nodes: list[Any]) -> dict[Any, str]:
        """A node that holds a built layer, and still has its kind, is that layer. Any other is new."""
        by_layer = {id(layer): key for key, layer in self._built.items()}
        keys: dict[Any, str] = {}
        for node in sorted(nodes, key=lambda node: node not in self._facts.built):  # an original before its copies
            layer = graph.nodes[node].get("layer")
            if layer is not None and id(layer) in by_layer and _same(graph.nodes[node].get("kind"), layer.kind):
                keys[node] = by_layer.pop(id(layer))
        taken = {*self._built, *self._edits.removed, *self._edits.added, *self._added_inputs}
        for node in nodes:
            if node not in keys:
                keys[node] = str(node)
                while keys[node] in taken:
                    keys[node] += "'"
                taken.add(keys[node])
        return keys

    def edited(self) -> tuple[EditedModel, dict[str, Shape]]:
        """The model, and the shapes that its inputs were given."""
        edits = self._edits
        if not any(_same(attributes.get("kind"), "Input") for attributes in self._attributes.values()):
            raise RFGraphError(
                "the graph has no node of kind 'Input'; add one, "
                f"or pass the whole graph with {argument('source')} to measure from a layer"
            )
        if not edits.shown_calls:
            edits.earlier_misfits = {name for name, _ in self._facts.misfits}
        edits.shown_calls |= {layer.call for layer in self._built.values()}
        for key, layer in self._built.items():
            edits.keys.setdefault((layer.call, layer.tensor), key)
        self._note_removals()
        replacements: dict[str, dict[str, str]] = {}
        for key, label in self._labels.items():
            with _naming(label):
                self._require_sources(key)
                if key in self._built:
                    self._compare_attributes(key)
                    replacements[key] = self._compare_edges(key)
                else:
                    self._add(key)
                self._note_name(key)
        self._hold_siblings()
        self._note_stand_ins(replacements)
        self._note_outputs()
        edits.added = {key: edits.added[key] for key in self._labels if key in edits.added}
        edits.labels = {key: label for key, label in self._labels.items() if key != label}
        return EditedModel(self._base, edits, self._added_inputs), self._shapes

    def _note_removals(self) -> None:
        edits = self._edits
        kept_calls = {layer.call for key, layer in self._built.items() if key in self._labels}
        for key, layer in self._built.items():
            if key in self._labels:
                continue
            edits.removed.add(key)
            edits.promises.pop(key, None)
            self._added_inputs.pop(key, None)
            if layer.call not in kept_calls:
                edits.removed_calls.add(layer.call)
                for table in (edits.swaps, edits.remerged, edits.windows):
                    table.pop(layer.call, None)

    def _require_sources(self, key: str) -> None:
        is_input, sources = _same(self._attributes[key].get("kind"), "Input"), self._after[key]
        if is_input and sources:
            raise RFGraphError(f"it is an Input, but has an edge from '{self._labels[sources[0]]}'")
        if not is_input and not sources and "kind" in self._attributes[key]:
            raise RFGraphError("it reads nothing; give it an edge from another node, or remove it too")

    def _note_name(self, key: str) -> None:
        """A node that was relabelled is named by its new label."""
        layer, name = self._attributes[key].get("layer"), self._attributes[key].get("name")
        if name is not None and not (isinstance(layer, Layer) and _same(name, layer.name)):
            self._edits.names[key] = str(name)
        elif self._labels[key] != (self._built[key].key if key in self._built else key):
            self._edits.names[key] = self._labels[key]

    def _compare_attributes(self, key: str) -> None:
        layer, now = self._built[key], self._attributes[key]
        was = attributes_of(layer)
        if layer.geometry is None and (name := next((name for name in read.WINDOW_FIELDS if name in now), None)):
            raise RFGraphError(f"it is a {layer.op} with no window, so it takes no '{name}'; insert a Conv or a Pool")
        read.require_known(now, was)
        window = {}
        for name, value in was.items():
            if name not in now:
                raise RFGraphError(f"its '{name}' was deleted; give it a value")
            if name in ("layer", "name") or _same(now[name], value):
                continue
            if name in read.WINDOW_FIELDS and layer.geometry is not None:
                window[read.WINDOW_FIELDS[name]] = read.window_value(name, now[name], len(layer.geometry.kernel))
            elif name == "shape" and layer.kind == "Input":
                self._reshape_input(key, as_shape(now[name]))
            elif name == "shape":
                raise RFGraphError("its 'shape' follows from what it reads; change that of an Input")
            else:
                raise RFGraphError(
                    f"its '{name}' cannot be changed; to replace the layer, give the node another 'kind'"
                )
        if window:
            self._change_window(key, window)

    def _reshape_input(self, key: str, shape: Shape) -> None:
        if key in self._added_inputs:
            self._added_inputs[key] = read.declared_shape({"shape": shape}, 0)
        elif len(shape) != len(self._built[key].shape or ()) and self._built[key].key not in self._facts.any_rank:
            raise RFGraphError(f"its shape is {shape}, but must have as many lengths as {self._built[key].shape}")
        self._shapes[key] = shape

    def _change_window(self, key: str, window: WindowEdit) -> None:
        edits, call = self._edits, self._built[key].call
        if (added := edits.added.get(key)) and added.kernel is not None:
            edits.added[key] = added._replace(kernel=added.kernel._replace(**window))
            return
        edits.windows[call] = {**edits.windows.get(call, {}), **window}
        self._promise(key, window)

    def _promise(self, key: str, window: WindowEdit) -> None:
        earlier = self._edits.promises.get(key)
        window = {**(earlier.window if earlier else {}), **window}
        self._edits.promises[key] = Promise(self._labels[key], frozenset(self._after[key]), window)

    def _hold_siblings(self) -> None:
        """One operator may make several nodes, as a Split does. Rewiring one of them must not move the others."""
        for key, layer in self._built.items():
            if key in self._labels and (layer.call in self._edits.swaps or layer.call in self._edits.remerged):
                self._promise(key, {})

    def _compare_edges(self, key: str) -> dict[str, str]:
        """Returns what it reads in place of each source that it has lost."""
        layer, before, after = self._built[key], self._before[key], self._after[key]
        lost, gained = [old for old in before if old not in after], [new for new in after if new not in before]
        if not lost and not gained:
            return {}
        pairs = wiring.paired(lost, gained, self._before, self._after)
        dropped = [old for old in lost if old not in pairs]
        extra = [new for new in gained if new not in pairs.values()]
        is_sum = wiring.is_plain_merge(layer) and layer.concat is None  # so the order of its branches is of no account
        if dropped and extra and not is_sum and key not in self._edits.added:
            raise RFGraphError(
                f"it is not clear which of its new edges replaces that from '{dropped[0]}'; "
                "change one edge, analyse that, and go on with a copy of the report's graph"
            )
        operands = [self._key_of[link.source] for link in layer.links]
        sources = (*(pairs.get(old, old) for old in operands if old not in dropped), *extra)
        edits = self._edits
        if key in edits.added:
            edits.added[key] = edits.added[key]._replace(sources=sources)
            self._require_one_source(key)
        elif layer.call in edits.remerged:
            edits.remerged[layer.call] = edits.remerged[layer.call]._replace(sources=sources)
        elif not dropped and not extra:
            # An earlier swap goes on to the new source. It comes last, since the model knows only its own operands.
            earlier = {old: pairs.get(new, new) for old, new in edits.swaps.get(layer.call, {}).items()}
            own = {old: new for old, new in pairs.items() if old not in edits.swaps.get(layer.call, {}).values()}
            edits.swaps[layer.call] = own | earlier
        elif wiring.is_plain_merge(layer):
            edits.swaps.pop(layer.call, None)
            edits.remerged[layer.call] = Remerged(sources, layer.concat.axis if layer.concat else None)
        elif extra:
            raise RFGraphError(
                f"it is a {layer.op}, which cannot also read '{self._labels[extra[0]]}'; "
                "remove the edge that this one replaces, or join the two in a Merge node"
            )
        else:
            raise RFGraphError(f"it is a {layer.op}, which needs an edge in place of that from '{dropped[0]}'")
        return pairs

    def _require_one_source(self, key: str) -> None:
        added = self._edits.added[key]
        if added.kernel is not None and len(added.sources) > 1:
            names = ", ".join(self._labels[source] for source in added.sources)
            raise RFGraphError(f"a {added.kind} reads one node, but it reads {names}; join them in a Merge node")

    def _add(self, key: str) -> None:
        attributes = self._own_attributes(key)
        kind = read.kind_of(attributes)
        read.require_known(attributes, ("kind", "name", *read.KINDS[kind]))
        if kind == "Input":
            axes = next(filter(None, map(read.stated_axes, self._attributes.values())), 2)
            self._added_inputs[key] = read.declared_shape(attributes, axes)
            return
        self._edits.added[key] = Added(
            self._labels[key],
            kind,
            tuple(self._after[key]),
            None if kind == "Merge" else read.kernel_of(attributes),
            read.whole_number(attributes["channels"], "channels", 1) if "channels" in attributes else None,
            read.channel_axis_of(attributes) or self._channel_axis(key),
        )
        self._require_one_source(key)

    def _own_attributes(self, key: str) -> dict[str, Any]:
        """Of a built node that was copied or given another kind, what only described its layer is dropped."""
        attributes = dict(self._attributes[key])
        layer, kind = attributes.pop("layer", None), read.kind_of(attributes)
        if not isinstance(layer, Layer):
            return attributes
        is_plain = layer.kind == "Input" or wiring.is_plain_window(layer) or wiring.is_plain_merge(layer)
        if kind == layer.kind and not (is_plain and (layer.concat is None or layer.concat.axis == 1)):
            raise RFGraphError(f"it is a copy of a {layer.op}, which its attributes do not describe in full")
        for name, value in attributes_of(layer).items():
            if name not in ("kind", *read.KINDS[kind]) and _same(attributes.get(name), value):
                del attributes[name]
        if layer.windows and kind != "Input":
            attributes.setdefault("channel_axis", wiring.channel_axis_of(layer))
        if layer.rounding == "up" and kind in ("Conv", "Pool"):
            attributes.setdefault("rounding", "up")
        return attributes

    def _channel_axis(self, key: str) -> int:
        """As in the layers around it."""
        sources = self._after[key]
        if added := next((self._edits.added[source] for source in sources if source in self._edits.added), None):
            return added.channel_axis
        loaded = [self._built[source].key for source in sources if source in self._built]
        if self._base is None or not loaded:
            return 1
        axis = wiring.channel_axis_near(loaded, self._facts.built)
        if axis is None and not _same(self._attributes[key]["kind"], "Merge"):
            raise RFGraphError("no window near it shows where the channels are; give it a 'channel_axis' of 1 or -1")
        return axis or 1

    def _note_stand_ins(self, replacements: dict[str, dict[str, str]]) -> None:
        """For a node that was bypassed, or that now has a new one after it.

        The last layer comes first, so that a removed reader passes on its own stand-in.
        """
        choices: dict[str, set[str]] = {}
        stand_ins: dict[str, str] = {}
        for key in reversed(self._built):
            if len(choices.get(key, ())) == 1 and key not in choices[key]:
                (choice,) = choices[key]
                if key not in self._labels or choice not in self._built:
                    stand_ins[key] = choice
            for source in self._before[key]:
                if key in self._labels:
                    choices.setdefault(source, set()).add(replacements[key].get(source, source))
                elif key in stand_ins and source not in self._labels:
                    choices.setdefault(source, set()).add(stand_ins[key])
        earlier = {old: stand_ins.get(new, new) for old, new in self._edits.stand_ins.items()}
        self._edits.stand_ins = earlier | stand_ins

    def _note_outputs(self) -> None:
        """A node that has lost its last reader becomes an output, and one that has gained its first ceases to be."""
        edits = self._edits
        read_before = {source for sources in self._before.values() for source in sources}
        read_now = {source for sources in self._after.values() for source in sources}
        edits.former_outputs |= read_now - read_before
        edits.new_outputs = [key for key in edits.new_outputs if key in self._labels and key not in read_now]
        for key in self._labels:
            if key not in read_now and (key in read_before or key not in self._built) and self._after[key]:
                edits.new_outputs.append(key)


def _in_order(graph: nx.DiGraph[Any]) -> list[Any]:
    """Each node after those that it reads, and otherwise in the graph's own order."""
    limits.require(len(graph), limits.NODES, "the number of layers")
    if graph.graph.get("figures"):
        raise RFGraphError(
            "this graph holds a report's figures, and not all that they follow from; edit a copy of report.graph"
        )
    if len({str(node) for node in graph}) < len(graph):
        raise RFGraphError("two nodes have labels that read the same; give each a name of its own")
    for source, node, attributes in graph.edges(data=True):
        if name := next((name for name in read.without_notes(attributes) if name != "links"), None):
            raise RFGraphError(f"the edge from '{source}' to '{node}' has a '{name}', but only nodes take attributes")
    places = {node: place for place, node in enumerate(graph)}
    try:
        return list(nx.lexicographical_topological_sort(graph, places.__getitem__))
    except nx.NetworkXUnfeasible:
        cycle = [f"'{source}'" for source, *_ in nx.find_cycle(graph)]
        raise RFGraphError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}") from None


def _same(given: Any, value: Any) -> bool:
    """A list or an array may stand for a tuple."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(value, tuple) and isinstance(given, list | tuple):
        return len(given) == len(value) and all(map(_same, given, value))
    return bool(given == value)
