"""Opens the model behind a report on its own runtime, with its trained weights."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.layers import facts_of
from rfgraph.graph.text import listing
from rfgraph.report.core import Analysis
from rfgraph.runtime.runner import RunError, Runner
from rfgraph.runtime.verify.benches import bench_for, has_bench

if TYPE_CHECKING:
    from tqdm import tqdm


def trained_runner(report: Analysis, outputs: Sequence[str]) -> Runner:
    """From the report's inputs to these tensors."""
    recipe, _ = facts_of(report.graph).source
    if not has_bench(recipe.model):
        raise RFGraphError(
            f"{report.title}: samples need a model that rfgraph can run with its trained weights: "
            "ONNX, TFLite or a PyTorch module, as it was loaded"
        )
    start = report.nodes[report.input().key].tensor if report.measured_from_layer else None
    try:
        runner = bench_for(recipe.model, report.title, "measuring on samples").quick_runner(start, outputs)
    except RunError as error:
        raise RunError(f"{report.title}: {str(error).removeprefix(f'{report.title}: ')}") from None
    if runner.filled:
        raise RFGraphError(
            f"{report.title}: samples need the trained weights, and the values of {listing(runner.filled)} cannot "
            "be read; pass the path of a model that has them, with its side files beside it"
        )
    return runner


def progress_bar(title: str, unit: str, total: int | None, is_shown: bool) -> tqdm[Any]:
    """It shows only on a terminal."""
    if find_spec("tqdm") is None:
        raise RFGraphError("running a model on samples needs one more package: pip install tqdm")
    from tqdm import tqdm

    return tqdm(total=total, desc=title, unit=unit, leave=False, disable=None if is_shown else True)
