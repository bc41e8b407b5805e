"""`verify`: measure real dependence on ONNX Runtime, and compare the analysis with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rfgraph.errors import RFGraphError
from rfgraph.graph.shapes import InputShapes, ShapeLike
from rfgraph.graph.steps import Shape
from rfgraph.importers import named_shapes, open_recipe
from rfgraph.report.analysis import analyse
from rfgraph.report.answer import Answer
from rfgraph.report.core import Analysis, Input

if TYPE_CHECKING:
    from rfgraph.importers import ModelLike


@dataclass(frozen=True)
class Verification(Answer):
    """True if nothing that was measured differs from the analysis."""

    ok: bool
    differences: list[str]
    regions: int  # tensors in which every unit's region was measured and agrees
    fields: int  # those among them whose `rf` was measured too
    unmeasured: dict[str, list[str]]  # by reason, the layers

    def __bool__(self) -> bool:
        return self.ok


def verify(
    model: ModelLike,
    input_shape: InputShapes | None = None,
    source: str | None = None,
    *,
    target: str | None = None,
    size: ShapeLike | None = None,
    progress: bool = False,
) -> Verification:
    """Needs the `verify` extra, and no weights. The arguments are those of `analyze`; `progress` shows a bar."""
    if not all(map(find_spec, ("onnxruntime", "tqdm"))):
        raise RFGraphError("verify needs two more packages: pip install onnxruntime tqdm")
    from tqdm import tqdm

    from rfgraph.importers.onnx.walk import OnnxModel
    from rfgraph.runtime.verify.compare import Comparison
    from rfgraph.runtime.verify.measure import Measurement

    recipe = open_recipe(model, "test", None)
    if not isinstance(recipe.model, OnnxModel):
        raise RFGraphError(f"{recipe.title}: verify runs ONNX models, and this is a Caffe net")
    graph = recipe.build(named_shapes(None if source else input_shape, recipe.model.inputs))
    report = analyse(graph, input_shape if source else None, source, target=target, size=size)
    measurement = Measurement(recipe.model.proto, recipe.model.store)

    def reanalyse(changed: Input, shape: Shape) -> Analysis:
        return analyse(
            report.graph,
            {each.name: shape for each in report.inputs if each.shape == changed.shape},
            source,
            target=target,
        )

    sources = [each for each in report.inputs if each.axes]
    tensors = sum(len(node.output) for node in recipe.model.proto.graph.node)
    total = tensors * sum(1 + len(each.axes) for each in sources)
    with tqdm(total=total, desc="measuring", unit=" tensors", leave=False, disable=None if progress else True) as bar:
        comparisons = [Comparison(report, each, measurement, partial(reanalyse, each), bar.update) for each in sources]
        for comparison in comparisons:
            comparison.run()
    unmeasured: dict[str, list[str]] = {}
    for key, reason in (item for each in comparisons for item in each.unmeasured.items()):
        unmeasured.setdefault(reason, []).append(report.nodes[key].name)
    differences = [text for each in comparisons for text in each.differences]
    regions = sum(len(each.regions) for each in comparisons)
    if not regions and not differences:
        raise RFGraphError(f"{recipe.title}: no layer could be measured: {next(iter(unmeasured), 'it has none')}")
    fields = sum(each.has_field(row) for each in comparisons for row in each.regions)
    return Verification(not differences, differences, regions, fields, unmeasured)
