"""`verify`: measure real dependence by running the model, and compare the analysis with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rfgraph.graph.shapes import InputShapes, ShapeLike
from rfgraph.importers import open_recipe
from rfgraph.importers.formats import is_live_module
from rfgraph.runtime.verify.benches import bench_for
from rfgraph.runtime.verify.result import Verification as Verification

if TYPE_CHECKING:
    from rfgraph.importers import ModelLike
    from rfgraph.ops.own_rules import RulesLike


def verify(
    model: ModelLike,
    input_shape: InputShapes | None = None,
    source: str | None = None,
    *,
    target: str | None = None,
    size: ShapeLike | None = None,
    axes: Sequence[int] | None = None,
    time_axis: int | None = None,
    rules: RulesLike | None = None,
    signature: str | None = None,
    progress: bool = False,
) -> Verification:
    """Needs the `verify` extra, and no weights. The arguments are those of `analyze`; `progress` shows a bar."""
    is_live = is_live_module(model)
    recipe = open_recipe(model, "test", None, rules, None if source and not is_live else input_shape, signature)
    input_shape = None if is_live else input_shape
    bench = bench_for(recipe.model, recipe.title)
    from rfgraph.runtime.verify.stages import Stages
    from rfgraph.runtime.verify.subject import Subject

    return Stages(bench, Subject(recipe, input_shape, source, target, size, axes, time_axis), progress).run()
