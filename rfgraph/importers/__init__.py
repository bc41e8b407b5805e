"""From a file, a model in memory or a list of layers to the graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

import networkx as nx
import numpy as np

from rfgraph.errors import MisfitError, RFGraphError, TooSmallError, argument, no_such
from rfgraph.graph.layers import facts_of, layers_of
from rfgraph.graph.shapes import InputShapes, ShapeLike, as_shape, is_one_number
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.importers import sizing
from rfgraph.importers.code import Code
from rfgraph.importers.edited import EditedModel
from rfgraph.importers.files import Piped, files_of, read_model, rereadable, title_of
from rfgraph.importers.formats import Opened, Request, is_live_module, read_object
from rfgraph.importers.model import LeftOut, Model, Suggested
from rfgraph.ops.assume import Assumption, parse_assumption
from rfgraph.ops.builder import Builder
from rfgraph.ops.own_rules import Rules, RulesLike, load_rules

if TYPE_CHECKING:
    from onnx import ModelProto

    from rfgraph.graph.layers import Graph
    from rfgraph.importers.layer_list import LayerSpecs

    class Live(Protocol):
        """A PyTorch module or exported program."""

        @property
        def state_dict(self) -> Any: ...

    ModelLike = str | os.PathLike[str] | ModelProto | bytes | IO[bytes] | Live


def load(
    model: ModelLike,
    input_shape: InputShapes | None = None,
    *,
    phase: str = "test",
    assume: Mapping[str, Assumption] | None = None,
    rules: RulesLike | None = None,
    signature: str | None = None,
) -> Graph:
    """Read a model into a frozen networkx DAG, with a node for each tensor that an input affects.

    Nodes carry `name`, `op`, `kind`, `tensor` and `shape`; windows also `kernel`, `stride`, `pads` and `dilation`.
    """
    recipe = open_recipe(model, phase, assume, rules, input_shape, signature)
    graph = recipe.build(named_shapes(None if is_live_module(model) else input_shape, recipe.model.inputs))
    refuse_too_small(graph)
    return graph


def from_layers(layers: LayerSpecs, size: ShapeLike = (224, 224)) -> Graph:
    """The graph of a chain of `[kernel, stride, pad]` layers, each with an optional dilation last and name first.

    They may also be given as "name:3,1,1" or in a dict by name. One number for `size` means a square.
    """
    graph = layer_recipe(layers, as_shape(size) * (2 if is_one_number(size) else 1)).build({})
    refuse_too_small(graph)
    return graph


def layer_recipe(layers: LayerSpecs, size: Shape) -> Recipe:
    from rfgraph.importers.layer_list import chain

    return Recipe(chain(layers, size), "layers", {})


def open_recipe(
    model: ModelLike,
    phase: str,
    assume: Mapping[str, Assumption] | None,
    rules: RulesLike | None = None,
    input_shape: InputShapes | None = None,
    signature: str | None = None,
) -> Recipe:
    if phase.lower() not in ("test", "train"):
        raise RFGraphError(f"the phase is '{phase}', but should be test or train")
    assume = {getattr(name, "__name__", name): each for name, each in (assume or {}).items()}  # a class, by its name
    for name, assumption in assume.items():
        parse_assumption(assumption, name)
    own = load_rules(rules)
    opened = _open(model, Request(phase.upper(), input_shape, signature=signature))
    if signature is not None and not hasattr(opened.model, "signature"):
        raise RFGraphError(f"{opened.title}: only a TFLite model has signatures; leave out {argument('signature')}")
    return Recipe(opened.model, opened.title, assume, own, opened.files)


def _open(model: ModelLike, request: Request) -> Opened:
    if isinstance(model, nx.Graph):
        raise RFGraphError(
            "this needs the model itself, not its graph; a graph is for rfgraph.analyze and rfgraph.check"
        )
    if isinstance(model, Code):
        built = model.model
        try:
            return read_object(built, request)._replace(title=os.fspath(model), files=model.files)
        except RFGraphError as error:
            raise type(error)(f"{os.fspath(model)}: {error}") from None
    if not isinstance(model, str | os.PathLike):
        return read_object(model, request)
    path, title = rereadable(model), title_of(model)
    files = partial(files_of, path if isinstance(path, Piped) else Path(path).absolute())
    try:
        return Opened(read_model(path, request), title, files)
    except RFGraphError as error:
        raise type(error)(f"{title}: {error}") from None


def named_shapes(input_shape: InputShapes | None, inputs: Mapping[str, Sequence[object] | None]) -> dict[str, Shape]:
    """A shape with no name is for the first input with that many dimensions."""
    if input_shape is None:
        return {}
    shapes = {}
    for name, given in input_shape.items() if isinstance(input_shape, Mapping) else [("", input_shape)]:
        shape = as_shape(given)
        fitting = (name for name, declared in inputs.items() if declared is None or len(declared) == len(shape))
        name = name or next(fitting, next(iter(inputs)))
        if name not in inputs:
            raise no_such("input", name, inputs)
        declared = inputs[name]
        if declared is not None and len(declared) != len(shape) and not isinstance(declared, Suggested):
            pattern = "x".join(str(length) if isinstance(length, int) else "?" for length in declared)
            raise RFGraphError(
                f"input '{name}' has {len(declared)} dimensions ({pattern}), but {dims(shape)} has {len(shape)}; "
                f"give them all, or only the spatial ones with {argument('size')}"
            )
        shapes[name] = shape
    return shapes


@dataclass(eq=False, repr=False)
class Recipe:
    """A parsed model, and all else that it takes to build its graph at any size."""

    model: Model
    title: str
    assumptions: Mapping[str, Assumption]
    rules: Rules = field(default_factory=Rules)
    files: Callable[[], Sequence[str | Path]] = list  # as in `Facts`

    def build(self, given: Mapping[str, Shape | None]) -> Graph:
        """`given` holds shapes for inputs or for layers, by key; None asks for one to be found."""
        fixed = {key: shape for key, shape in given.items() if shape is not None}
        free = {name: declared for name, declared in self.model.inputs.items() if name not in fixed}
        free |= {key: None for key, shape in given.items() if shape is None}
        graph = sizing.build_fitting(self._build_at, fixed, free, self.model)
        facts = facts_of(graph)
        facts.files = self._listed_files
        facts.assumed = {key for key, declared in free.items() if sizing.is_free(declared)}
        facts.usual = {key for key in facts.inputs if sizing.is_usual(graph.nodes[key]["shape"], free.get(key))}
        facts.resizable = {name for name, declared in self.model.inputs.items() if sizing.is_free(declared)}
        facts.any_rank = {name for name, declared in self.model.inputs.items() if isinstance(declared, Suggested)}
        for name in facts.any_rank & free.keys():
            if len(layers_of(graph)[name].shape or ()) > len(free[name] or ()):  # it got an axis of a guessed length
                facts.assumed.add(name)
        facts.source, facts.rebuild = (self, given), partial(self._rebuild, given)
        facts.resizable |= given.keys() - self.model.inputs.keys()
        for name, declared in self.model.inputs.items():
            by_dim = dict(enumerate(declared or ()))
            facts.fixed[name] = {dim: n for dim, n in by_dim.items() if isinstance(n, int) and self.model.fixes_size}
            facts.dim_names[name] = {dim: n for dim, n in by_dim.items() if isinstance(n, str) and n}
        own = {name: sizing.as_declared(shape, self.model.inputs.get(name)) for name, shape in fixed.items()}
        facts.at_declared_size = partial(self.build, {**given, **own}) if own != fixed else None
        facts.unsized = partial(self.build, {}) if given else None
        return self.model.presented(graph) if isinstance(self.model, EditedModel) else graph

    def __getstate__(self) -> dict[str, Any]:
        import pickle

        state: dict[str, Any] = vars(self) | {"files": partial(list, self.files())}
        if not getattr(self.model, "is_portable", False):
            return state | {"model": LeftOut(self.model.inputs, "its model"), "rules": Rules()}
        try:
            pickle.dumps(self.rules)
        except (pickle.PicklingError, AttributeError, TypeError):
            return state | {"model": LeftOut(self.model.inputs, "your rules"), "rules": Rules()}
        return state

    def _listed_files(self) -> Sequence[str | Path]:
        return self.files()

    def _rebuild(self, given: Mapping[str, Shape | None], shapes: Mapping[str, Shape | None]) -> Graph:
        """`shapes` goes by the labels of the graph that was built."""
        keys = self.model.keys_of(shapes) if isinstance(self.model, EditedModel) else shapes
        return self.build({**given, **dict(zip(keys, shapes.values()))})

    def _builder(self, shapes: Mapping[str, Shape]) -> Builder:
        if isinstance(self.model, EditedModel):
            from rfgraph.ops.editing import EditingBuilder

            return EditingBuilder(self.title, shapes, self.assumptions, self.rules, edits=self.model.edits)
        return Builder(self.title, shapes, self.assumptions, self.rules)

    def _build_at(self, shapes: Mapping[str, Shape]) -> Graph:
        builder = self._builder(shapes)
        try:
            for name, shape in shapes.items():
                sizing.check_shape(name, shape)
            with np.errstate(all="ignore"):  # a model's own arithmetic may overflow
                return builder.finish(self.model.build(builder))
        except RFGraphError as error:
            raise type(error)(f"{self.title}: {error}") from None


def refuse_too_small(graph: Graph) -> None:
    """An input too small for a window is an error, unless that window is a head made for the file's own size."""
    facts, layers = facts_of(graph), layers_of(graph)
    for name, error in facts.misfits:
        if not isinstance(error, TooSmallError):
            continue
        usual = layers_of(facts.at_declared_size()).get(name) if facts.at_declared_size else None
        if usual is None or usual.shape is None or set(usual.shape[2:]) != {1}:
            shapes = ", ".join(dims(layers[key].shape or ()) for key in facts.inputs)
            raise TooSmallError(
                f"{facts.title}: the input ({shapes}) is too small for layer '{name}': {error}; "
                f"pass a larger {argument('size')}"
            )
    if facts.unfollowed is not None:
        raise MisfitError(f"{facts.title}: {facts.unfollowed}")
