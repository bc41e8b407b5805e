"""`verify`: measure real dependence on ONNX Runtime, and compare the analysis with it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rfgraph.errors import RFGraphError
from rfgraph.graph.shapes import InputShapes, ShapeLike
from rfgraph.importers import open_recipe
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
    if not all(map(find_spec, ("onnxruntime", "tqdm"))):
        raise RFGraphError("verify needs two more packages: pip install onnxruntime tqdm")
    from rfgraph.importers.onnx.walk import OnnxModel
    from rfgraph.runtime.verify.stages import Stages
    from rfgraph.runtime.verify.subject import Subject

    recipe = open_recipe(model, "test", None, rules, signature=signature)
    if not isinstance(recipe.model, OnnxModel):
        raise RFGraphError(f"{recipe.title}: verify runs ONNX models, and this is a Caffe net")
    subject = Subject(recipe, input_shape, source, target, size, axes, time_axis)
    return Stages(recipe.model, subject, progress).run()
