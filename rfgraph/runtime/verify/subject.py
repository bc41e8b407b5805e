"""The analysis that is to be verified, at a size at which the model runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rfgraph.graph.shapes import InputShapes, ShapeLike
from rfgraph.graph.text import dims
from rfgraph.importers import Recipe, named_shapes
from rfgraph.report.analysis import analyse
from rfgraph.report.core import Analysis, Input
from rfgraph.runtime.verify.claims import Claims, Shape, plan_of


class Subject:
    """A file that fixes its size runs only at that size, and its figures are said to be those of that size."""

    def __init__(
        self,
        recipe: Recipe,
        input_shape: InputShapes | None,
        source: str | None,
        target: str | None,
        size: ShapeLike | None,
        axes: Sequence[int] | None,
        time_axis: int | None,
    ) -> None:
        self.source, self.target, self.axes, self._time_axis = source, target, axes, time_axis
        self._declared = recipe.model.inputs
        graph = recipe.build(named_shapes(None if source else input_shape, recipe.model.inputs))
        self.asked = analyse(
            graph, input_shape if source else None, source, target=target, size=size, axes=axes, time_axis=time_axis
        )
        self.plan = plan_of(self.asked)
        own = {each.name: self._own_shape(each) for each in self.asked.inputs}
        is_own_size = all(own[each.name] == each.shape for each in self.asked.inputs)
        self.report = self.asked if is_own_size else self._analysed(self.asked, own)

    def claims_at(self, changed: Input, shape: Shape) -> Claims:
        """With this input, and any that is as large, at another shape."""
        report = self._analysed(
            self.report, {each.name: shape for each in self.report.inputs if each.shape == changed.shape}
        )
        return Claims(report, report.input(changed.name))

    def size_notes(self) -> list[str]:
        if self.report is self.asked:
            return []
        return [f"The file runs only at {dims(self.report.input().shape)}, so it was measured at that size."]

    def size_differences(self) -> list[str]:
        """Where the figures at the size asked about are not those that were measured."""
        differences = []
        for asked in self.asked.layers:
            own = self.report.rows.get(asked.input, {}).get(asked.key)
            if own and own.status == asked.status == "exact" and (own.rf, own.stride) != (asked.rf, asked.stride):
                differences.append(
                    f"{asked.name}: rf {asked.rf} and stride {asked.stride}, "
                    f"but {own.rf} and {own.stride} at the file's own size"
                )
        return differences

    def _analysed(self, report: Analysis, shapes: Mapping[str, Shape]) -> Analysis:
        return analyse(report.graph, shapes, self.source, target=self.target, axes=self.axes, time_axis=self._time_axis)

    def _own_shape(self, each: Input) -> Shape:
        shape = list(each.shape)
        fixed: list[tuple[int, object]] = list(enumerate(self._declared.get(each.name) or ()))
        if self.plan is not None and self.plan.input == each.name:
            fixed += zip(self.plan.axes, self.plan.fixed)
        for dim, length in fixed:
            if isinstance(length, int) and length > 0:
                shape[dim] = length
        return tuple(shape)
