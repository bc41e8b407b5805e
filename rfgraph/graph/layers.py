"""The model as a networkx DAG: a node for each tensor that depends on an input, in the order they are computed."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import networkx as nx

from rfgraph.errors import MisfitError
from rfgraph.graph.steps import Resample, Shape, Status, Step, Strided

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path

    from rfgraph.graph.value import Value

    Graph = nx.DiGraph[str]

CallId = tuple[str, int]  # a layer's name in the model, and how many layers before it have that name


class Geometry(NamedTuple):
    """A window, per spatial axis. `pads` holds (before, after) pairs."""

    kernel: Shape
    stride: Shape
    pads: tuple[tuple[int, int], ...]
    dilation: Shape


class Link(NamedTuple):
    """How a layer reads one earlier tensor."""

    source: str
    steps: tuple[Step, ...]
    piece: int  # which piece of a concatenation it is


class Concat(NamedTuple):
    axis: int
    sizes: Shape
    wrapped: int | None = None  # where the other pieces are ends cut from the same map: the piece that is its interior
    laps: Shape = ()  # and for each piece, 1 if it stands before the interior but is from the map's end; -1 the reverse
    depth: int = 0  # and how many cells into the map those ends go
    lap: int = 0  # and the length of that map


@dataclass(slots=True, eq=False)
class Layer:
    """One tensor and the layer that computes it: the union of its links, or their concatenation."""

    key: str  # unique, and the node's key in the graph
    name: str
    op: str
    tensor: str
    kind: str  # Input, Conv, Pool, Resample, Merge or Other
    shape: Shape | None
    order: int
    links: tuple[Link, ...] = ()
    concat: Concat | None = None
    geometry: Geometry | None = None
    status: Status = Status.EXACT
    constants: tuple[Value, ...] = ()  # mixed with the data cell by cell; their last dimensions line up with its own
    settings: tuple[Value, ...] = ()  # other operands that may change with the size, such as a computed fill value
    unproved: str | None = None  # why it is not known to treat all positions alike, as a phrase after its name
    rounding: str = "down"  # how a window finds its output's length: down, up, or same if it pads to suit
    module: str = ""  # the dotted path of the module that computes it; in a second call of `block`, "block#2.conv"
    label: str = ""  # what to show in place of a name that an exporter made up
    call: CallId = ("", 0)  # the model's layer that made this node, and perhaps others
    hides_reads: bool = False  # code that looked at the data chose it, so any position may matter unseen
    aliases: tuple[str, ...] = ()  # the live modules whose output it is, by path and by `alias_of_object`

    def __deepcopy__(self, memo: object) -> Self:
        """Edits are made to a node's attributes, never to this, so copies of a graph share it."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Where the shape is not known, the constants are all its other operands, weights too. Nothing reads them."""
        kept = replace(self, constants=()) if self.shape is None else self
        return Layer, tuple(getattr(kept, each.name) for each in fields(self))

    @property
    def steps(self) -> list[Step]:
        return [step for link in self.links for step in link.steps]

    @property
    def windows(self) -> list[Strided]:
        return [step for step in self.steps if isinstance(step, Strided) and step.slides]

    @property
    def resamplings(self) -> list[Resample]:
        return [step for step in self.steps if isinstance(step, Resample)]

    def with_lengths(self, dims: Sequence[int], lengths: Sequence[int]) -> Shape:
        changed = dict(zip(dims, lengths))
        return tuple(changed.get(dim, length) for dim, length in enumerate(self.shape or ()))


@dataclass(eq=False)
class Facts:
    """What holds for the graph as a whole; `graph.graph["facts"]`."""

    title: str
    inputs: list[str]
    outputs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    misfits: list[tuple[str, MisfitError]] = field(default_factory=list)  # layers that do not fit this size
    walked: int = 0  # layers that the importer went through, constant ones too
    built: dict[str, Layer] = field(default_factory=dict, repr=False)  # against which a user's edits show
    source: Any = field(default=None, repr=False)  # the importer's recipe and the shapes given, to apply them to
    files: Callable[[], Sequence[str | Path]] = list  # the model's own and those that it names; never overwritten
    assumed: set[str] = field(default_factory=set)  # inputs whose size rfgraph chose
    usual: set[str] = field(default_factory=set)  # those of them whose size is the one in the file's metadata
    any_rank: set[str] = field(default_factory=set)  # inputs that may have any number of spatial axes
    fixed: dict[str, dict[int, int]] = field(default_factory=dict)  # by input and dimension, the lengths it must have
    resizable: set[str] = field(default_factory=set)  # inputs and layers whose size is free, or was given by the user
    dim_names: dict[str, dict[int, str]] = field(default_factory=dict)  # by input, the free dimensions that are named
    hidden_state: dict[str, str] = field(default_factory=dict)  # input and output keys that stand for a variable
    rebuild: Callable[[Mapping[str, Shape | None]], Graph] | None = None  # with these tensors given other shapes
    unsized: Callable[[], Graph] | None = None  # as if no shape had been given; None if none was
    at_declared_size: Callable[[], Graph] | None = None  # set if a size that the file fixes was overridden
    unfollowed: str | None = None  # why an edit leaves the graph broken at this size

    def __deepcopy__(self, memo: object) -> Self:
        return self


def alias_of_object(identity: int) -> str:
    """Stands for the live module with this `id`, so that a graph can name it without holding it."""
    return f"<object {identity:#x}>"


def facts_of(graph: Graph) -> Facts:
    facts: Facts = graph.graph["facts"]
    return facts


def attributes_of(layer: Layer) -> dict[str, Any]:
    attributes = {
        "layer": layer, "name": layer.name, "op": layer.op, "kind": layer.kind,
        "tensor": layer.tensor, "shape": layer.shape,
    }  # fmt: skip
    return attributes if layer.geometry is None else attributes | layer.geometry._asdict()


def assembled(facts: Facts) -> Graph:
    """A frozen graph of the layers that were built. An edge holds the links by which one reads another."""
    graph: Graph = nx.DiGraph(facts=facts)
    graph.add_nodes_from((key, attributes_of(layer)) for key, layer in facts.built.items())
    edges: dict[tuple[str, str], tuple[Link, ...]] = {}
    for key, layer in facts.built.items():
        for link in layer.links:
            edges[link.source, key] = (*edges.get((link.source, key), ()), link)
    graph.add_edges_from((source, key, {"links": links}) for (source, key), links in edges.items())
    frozen: Graph = nx.freeze(graph)
    return frozen


_WALKED: WeakKeyDictionary[Graph, dict[str, Layer]] = WeakKeyDictionary()


def layers_of(graph: Graph) -> dict[str, Layer]:
    """What the engine walks: the nodes of an assembled graph, in order, each with the links of the edges into it."""
    if graph not in _WALKED:
        layers = _WALKED[graph] = {}
        for key, edges in graph.pred.items():
            links = [link for edge in edges.values() for link in edge["links"]]
            layers[key] = _with_links(graph.nodes[key]["layer"], links)
    return dict(_WALKED[graph])


def _with_links(layer: Layer, links: list[Link]) -> Layer:
    in_order = tuple(sorted(links, key=lambda link: link.piece) if len(links) > 1 else links)
    return layer if in_order == layer.links else replace(layer, links=in_order)


def upstream(layers: Mapping[str, Layer], keys: list[str]) -> dict[str, Layer]:
    """These layers and all that they read, in order."""
    found: dict[str, Layer] = {}
    waiting = list(keys)
    while waiting:  # its cost follows what it finds, since it is asked once for each of a model's heads
        key = waiting.pop()
        if key not in found and key in layers:
            found[key] = layers[key]
            waiting += [link.source for link in found[key].links]
    return {layer.key: layer for layer in sorted(found.values(), key=attrgetter("order"))}


def rebuilt(graph: Graph, shapes: Mapping[str, Shape | None]) -> Graph:
    """The same model with these tensors given other shapes; None asks for one to be found."""
    rebuild = facts_of(graph).rebuild
    return rebuild(shapes) if shapes and rebuild else graph
