"""From a model and the user's options to its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import networkx as nx

from rfgraph import limits
from rfgraph.engine.fields import Fields
from rfgraph.errors import LimitError, RFGraphError, argument, no_such
from rfgraph.graph.layers import Layer, facts_of, layers_of, rebuilt, upstream
from rfgraph.graph.shapes import InputShapes, ShapeLike, as_shape, for_each_axis
from rfgraph.graph.steps import Shape
from rfgraph.graph.text import dims
from rfgraph.importers import named_shapes, open_recipe, refuse_too_small
from rfgraph.ops.assume import Assumption
from rfgraph.report.ample import at_ample_size
from rfgraph.report.core import Analysis, Input
from rfgraph.report.names import Names
from rfgraph.report.rows import make_rows

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph
    from rfgraph.importers import ModelLike


def analyse(
    model: ModelLike | Graph,
    input_shape: InputShapes | None = None,
    source: str | None = None,
    *,
    target: str | None = None,
    size: ShapeLike | None = None,
    phase: str = "test",
    assume: Mapping[str, Assumption] | None = None,
    axes: Sequence[int] | None = None,
    time_axis: int | None = None,
) -> Analysis:
    """The arguments are those of `rfgraph.analyze`."""
    graph = _graph(model, None if source is not None else input_shape, phase, assume)
    roots = {key: key for key in facts_of(graph).inputs}
    if source is not None:
        graph, key = _from_source(graph, source, input_shape)
        roots = {key: source}
    found = _trace(graph, roots, source is not None)
    if size is not None:
        graph = rebuilt(graph, _sized(graph, found, as_shape(size)))
        found = _trace(graph, roots, source is not None)
    layers, outputs = _part(graph, found, source, target)
    _require_a_window(graph, found)
    found = at_ample_size(graph, found)
    inputs = [
        Input(
            roots[key],
            layers[key].shape or (),
            tuple(fields.axes),
            key in facts_of(graph).assumed,
            fields,
            fields.axes[0] if len(fields.axes) == 1 else time_axis,
        )
        for key, fields in found.items()
        if key in layers
    ]
    rows = {each.name: make_rows(each.fields, layers, each.name) for each in inputs}
    return Analysis(graph, layers, inputs, rows, outputs, measured_from_layer=source is not None)


def _graph(
    model: ModelLike | Graph, shapes: InputShapes | None, phase: str, assume: Mapping[str, Assumption] | None
) -> Graph:
    if not isinstance(model, nx.DiGraph):
        recipe = open_recipe(model, phase, assume)
        return recipe.build(named_shapes(shapes, recipe.model.inputs))
    if "facts" not in model.graph:
        raise RFGraphError("the graph must come from rfgraph.load or rfgraph.from_layers")
    if assume or phase != "test":
        raise RFGraphError("for a graph, give phase and assume to rfgraph.load")
    layers = layers_of(model)
    return rebuilt(model, named_shapes(shapes, {key: layers[key].shape for key in facts_of(model).inputs}))


def _from_source(graph: Graph, source: str, input_shape: InputShapes | None) -> tuple[Graph, str]:
    layer = _find(graph, source)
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


def _find(graph: Graph, name: str) -> Layer:
    try:
        return Names(layers_of(graph)).find(name)
    except RFGraphError:
        refuse_too_small(graph)
        for misfit, error in facts_of(graph).misfits[:1]:
            raise RFGraphError(
                f"no layer named '{name}' comes before '{misfit}', which does not fit: {error}"
            ) from None
        raise


def _trace(graph: Graph, roots: Mapping[str, str], from_layer: bool) -> dict[str, Fields]:
    layers, facts = layers_of(graph), facts_of(graph)
    found = {}
    try:
        limits.require(len(roots) * len(layers), 10 * limits.ROWS, "the number of inputs times that of layers")
        for key in roots:
            if key not in layers:
                refuse_too_small(graph)
                raise no_such("layer", roots[key], layers)
            found[key] = Fields.trace(layers, key)
            limits.require(sum(len(each.separate.states) for each in found.values()), limits.ROWS, "the number of rows")
        if not any(fields.axes for fields in found.values()):
            key = next(iter(roots))
            if axes := _inherited_axes(layers, facts.inputs, key) if from_layer else _usual_axes(graph, found[key]):
                found[key] = Fields.trace(layers, key, axes)
    except LimitError as error:
        raise LimitError(f"{facts.title}: {error}") from None
    return found


def _inherited_axes(layers: dict[str, Layer], inputs: list[str], key: str) -> list[int]:
    """Nothing slides after this layer, so its spatial axes are where those of the inputs have come to lie."""
    before = upstream(layers, [key])
    traced = [Fields.trace(before, root) for root in inputs if root in before]
    lying = {dim for each in traced for trail in each.trails(key) if trail.reach for dim in trail.reach.whole_dims}
    return sorted(lying or range(2, len(layers[key].shape or ())))


def _usual_axes(graph: Graph, fields: Fields) -> list[int]:
    """The windows are out of sight: behind a layer that cannot be followed or does not fit, or all global."""
    hidden = facts_of(graph).misfits or any(
        layer.status or layer.kind in ("Conv", "Pool", "Resample") for layer in fields.layers.values()
    )
    rank = len(fields.root.shape or ())
    return list(range(min(2, max(rank - 1, 0)), rank)) if hidden else []


def _require_a_window(graph: Graph, found: Mapping[str, Fields]) -> None:
    if not any(fields.axes or fields.root.kind != "Input" for fields in found.values()):
        raise RFGraphError(
            f"{facts_of(graph).title}: the model has no convolution, pooling or resampling, "
            "so it has no receptive field to measure; is this the right file?"
        )


def _sized(graph: Graph, found: Mapping[str, Fields], size: Shape) -> dict[str, Shape]:
    """The shapes with this spatial size: for the first input that has axes, and for any that is as large."""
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
    return {key: found[key].root.with_lengths(found[key].axes, lengths) for key in resized}


def _part(
    graph: Graph, found: Mapping[str, Fields], source: str | None, target: str | None
) -> tuple[dict[str, Layer], list[str]]:
    """The layers to report on, and the outputs among them."""
    layers = layers_of(graph)
    if target is None:
        refuse_too_small(graph)
        outputs = [key for key in facts_of(graph).outputs if any(key in fields for fields in found.values())]
        return layers, outputs or ([] if source is None else list(found))
    last = _find(graph, target)
    if not any(last.key in fields for fields in found.values()):
        after = last.key in upstream(layers, list(found))
        problem = (
            f"'{source}' comes after '{target}'; swap them" if after else f"'{target}' does not depend on '{source}'"
        )
        raise RFGraphError(f"cannot measure from '{source}' to '{target}': {problem}")
    return upstream(layers, [last.key]), [last.key]
