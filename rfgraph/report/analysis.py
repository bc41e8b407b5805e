"""From a model and the user's options to its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import networkx as nx

from rfgraph.engine.fields import Fields
from rfgraph.errors import MisfitError, RFGraphError, argument
from rfgraph.graph.layers import Layer, facts_of, layers_of, rebuilt, upstream
from rfgraph.graph.shapes import InputShapes, ShapeLike, as_shape, for_each_axis
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.importers import named_shapes, open_recipe, refuse_too_small
from rfgraph.importers.formats import is_live_module
from rfgraph.importers.graphs import followed
from rfgraph.ops.assume import Assumption
from rfgraph.ops.own_rules import RulesLike
from rfgraph.report.axes import time_axis_of, traced
from rfgraph.report.core import Analysis, Input
from rfgraph.report.larger_copy import on_a_larger_copy
from rfgraph.report.names import Names
from rfgraph.report.other_sizes import accepted_sizes, chunk_length
from rfgraph.report.rows import make_rows
from rfgraph.report.selection import Targets, each_of, matching, start_of
from rfgraph.report.signals import wiring

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.importers import ModelLike


def analyse(
    model: ModelLike | Graph,
    input_shape: InputShapes | None = None,
    source: str | None = None,
    *,
    target: Targets | None = None,
    size: ShapeLike | None = None,
    phase: str = "test",
    assume: Mapping[str, Assumption] | None = None,
    rules: RulesLike | None = None,
    signature: str | None = None,
    axes: Sequence[int] | None = None,
    time_axis: int | None = None,
) -> Analysis:
    """The arguments are those of `rfgraph.analyze`."""
    if is_live_module(model):
        graph, input_shape = open_recipe(model, phase, assume, rules, input_shape, signature).build({}), None  # type: ignore[arg-type]
    else:
        graph = _graph(model, None if source is not None else input_shape, phase, assume, rules, signature)
    roots = {key: key for key in facts_of(graph).inputs}
    if source is not None:
        graph, key = _from_source(graph, source, input_shape)
        roots = {key: source}
    request = _Request(roots, source, target, axes, time_axis)
    if size is not None:
        graph = rebuilt(graph, _sized(graph, request.traced(graph), as_shape(size), request.ends(graph)))
    own = _at_own_size(graph, request)
    if own is not None:
        from rfgraph.report.own_size import stretched  # with the verdicts' modules, which a plain report does not need

        if (report := stretched(own, layers_of(graph))) is not None:
            return report
    report = _with_chunk(request.analysed(graph), request)
    report.at_own_size = own
    if report.misfits and (advice := accepted_sizes(graph, report.input().key)) is not None:
        return replace(report, size_warnings=(f"this size does not suit the model: {advice}",))
    return report


@dataclass(eq=False, repr=False)
class _Request:
    """What the user asked, apart from the size."""

    roots: Mapping[str, str]  # by key, the name of each tensor to measure from
    source: str | None
    target: Targets | None
    axes: Sequence[int] | None
    time_axis: int | None

    def traced(self, graph: Graph) -> dict[str, Fields]:
        return traced(graph, self.roots, self.source is not None, self.axes, self.time_axis, self.ends(graph))

    def ends(self, graph: Graph) -> list[str]:
        """The layers at which to stop; none if there are none at this size, which `_part` explains."""
        if self.target is None:
            return []
        layers = layers_of(graph)
        names = Names(layers)
        try:
            return [layer.key for name in each_of(self.target) for layer in matching(layers, names, name)]
        except RFGraphError:
            return []

    def analysed(self, graph: Graph) -> Analysis:
        facts = facts_of(graph)
        try:
            found = self.traced(graph)
            layers, outputs = _part(graph, found, self.source, self.target)
        except MisfitError as error:
            advice = accepted_sizes(graph, facts.inputs[0])
            raise type(error)(f"{error}: {advice}" if advice else str(error)) from None
        _require_a_window(graph, found)
        first = next((key for key, fields in found.items() if fields.axes), None)
        inputs = [
            Input(
                name=self.roots[key],
                shape=layers[key].shape or (),
                axes=tuple(fields.axes),
                assumed=key in facts.assumed,
                is_usual=key in facts.usual,
                fields=fields,
                time_axis=time_axis_of(found[key], facts, self.time_axis if key == first else None),
            )
            for key, fields in on_a_larger_copy(graph, found).items()
            if key in layers
        ]
        rows = {each.name: make_rows(each.fields, layers, each.name) for each in inputs}
        return Analysis(
            graph, layers, inputs, rows, outputs, measured_from_layer=self.source is not None, target=self.target
        )


def _at_own_size(graph: Graph, request: _Request) -> Analysis | None:
    """If this is not a size at which the file runs."""
    facts = facts_of(graph)
    if facts.at_declared_size is None or request.source is not None or not any(facts.fixed.values()):
        return None
    try:
        own = request.analysed(facts.at_declared_size())
    except RFGraphError:  # what is wrong with it will show at the size asked about, if it matters there
        return None
    source, shape = own.input(), layers_of(graph)[own.input().key].shape or ()
    return own if not own.misfits and any(shape[axis] != source.shape[axis] for axis in source.axes) else None


def _with_chunk(report: Analysis, request: _Request) -> Analysis:
    """A model that carries state and gives one answer a call is fed chunks: assume one, not a whole recording."""
    if len(report.inputs) < 2 or len(report.input().axes) != 1:
        return report
    source = report.input()
    parts = report.wiring(source)
    courses = [source.fields.course(key, source.axes[0]) for key in parts.outputs if key in source.fields]
    if not parts.states or not courses or any(course.dims or not course.is_local for course in courses):
        return report
    if source.assumed:
        shape = source.fields.root.with_lengths(source.axes, [chunk_length(report.graph, source.fields)])
        graph = rebuilt(report.graph, {source.key: shape})
        facts_of(graph).assumed.add(source.key)
        report = request.analysed(graph)
    report.inputs = [replace(each, is_chunk=each.key == source.key) for each in report.inputs]
    return report


def _graph(
    model: ModelLike | Graph,
    shapes: InputShapes | None,
    phase: str,
    assume: Mapping[str, Assumption] | None,
    rules: RulesLike | None,
    signature: str | None,
) -> Graph:
    if not isinstance(model, nx.Graph):
        recipe = open_recipe(model, phase, assume, rules, shapes, signature)
        return recipe.build(named_shapes(shapes, recipe.model.inputs))
    if assume or rules or signature or phase != "test":
        raise RFGraphError("for a graph, give phase, assume, rules and signature to rfgraph.load")
    graph = followed(model)
    layers = layers_of(graph)
    return rebuilt(graph, named_shapes(shapes, {key: layers[key].shape for key in facts_of(graph).inputs}))


def _from_source(graph: Graph, source: str, input_shape: InputShapes | None) -> tuple[Graph, str]:
    with _looking_for(graph, source):
        layer = start_of(layers_of(graph), source)
    if isinstance(input_shape, Mapping):  # it may size the model's own inputs too
        inputs = {key: layers_of(graph)[key].shape for key in facts_of(graph).inputs}
        given = named_shapes(
            {layer.key if name == source else name or layer.key: shape for name, shape in input_shape.items()},
            inputs | {layer.key: layer.shape},
        )
    else:
        given = named_shapes(input_shape, {layer.key: layer.shape})
    unsized: dict[str, Shape | None] = {layer.key: None} if layer.shape is None else {}
    return rebuilt(graph, unsized | given), layer.key


@contextmanager
def _looking_for(graph: Graph, name: str) -> Iterator[None]:
    """A layer may be missing because an earlier one does not fit."""
    try:
        yield
    except RFGraphError:
        refuse_too_small(graph)
        for misfit, error in facts_of(graph).misfits[:1]:
            raise RFGraphError(
                f"no layer named '{name}' comes before '{misfit}', which does not fit: {error}"
            ) from None
        raise


def _require_a_window(graph: Graph, found: Mapping[str, Fields]) -> None:
    if not any(fields.axes or fields.root.kind != "Input" for fields in found.values()):
        raise RFGraphError(
            f"{facts_of(graph).title}: the model has no convolution, pooling or resampling, "
            "so it has no receptive field to measure; is this the right file?"
        )


def _sized(graph: Graph, found: Mapping[str, Fields], size: Shape, ends: list[str]) -> dict[str, Shape]:
    """The shapes with this spatial size: for the first input that has axes, and for those that go with it."""
    _require_a_window(graph, found)
    spatial = {key: [(fields.root.shape or ())[axis] for axis in fields.axes] for key, fields in found.items()}
    main = next((lengths for lengths in spatial.values() if lengths), [])
    resized = [key for key in found if spatial[key] == main]
    if len(size) not in (1, len(main)) and facts_of(graph).any_rank.issuperset(resized):
        return {key: (*(found[key].root.shape or ())[:2], *size) for key in resized}
    lengths = for_each_axis(
        size,
        len(main),
        f"the size {dims(size)} does not suit an input with {len(main)} spatial axes ({dims(main)}); "
        f"give a whole shape with {argument('input_shape')}",
    )
    shapes = {key: found[key].root.with_lengths(found[key].axes, lengths) for key in resized}
    return _at_their_rates(graph, found, resized[0], lengths, ends) | shapes


def _at_their_rates(
    graph: Graph, found: Mapping[str, Fields], key: str, lengths: Sequence[int], ends: list[str]
) -> dict[str, Shape]:
    """The other signal inputs, grown with this one. Those whose size was assumed will be fitted to it again."""
    facts, first = facts_of(graph), found[key]
    others = [fields for fields in found.values() if fields is not first]
    shapes = {}
    for track in wiring(first, others, ends or facts.outputs, facts).tracks[1:]:
        if track.fields.root.key not in facts.assumed:
            shapes[track.fields.root.key] = track.shape_with([first.length(axis) for axis in first.axes], lengths)
    return shapes


def _part(
    graph: Graph, found: Mapping[str, Fields], source: str | None, target: Targets | None
) -> tuple[dict[str, Layer], list[str]]:
    """The layers to report on, and the outputs among them."""
    layers = layers_of(graph)
    if target is None:
        refuse_too_small(graph)
        outputs = [key for key in facts_of(graph).outputs if any(key in fields for fields in found.values())]
        return layers, outputs or ([] if source is None else list(found))
    names = Names(layers)
    ends = [key for name in each_of(target) for key in _ends(graph, names, found, source, name)]
    return upstream(layers, ends), list(dict.fromkeys(ends))


def _ends(graph: Graph, names: Names, found: Mapping[str, Fields], source: str | None, target: str) -> list[str]:
    layers = layers_of(graph)
    with _looking_for(graph, target):
        chosen = matching(layers, names, target)
    reached = [layer.key for layer in chosen if any(layer.key in fields for fields in found.values())]
    if reached:
        return reached
    after = chosen[0].key in upstream(layers, list(found))
    problem = f"'{source}' comes after '{target}'; swap them" if after else f"'{target}' does not depend on '{source}'"
    raise RFGraphError(f"cannot measure from '{source}' to '{target}': {problem}")
