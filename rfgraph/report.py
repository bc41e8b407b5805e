"""The result of an analysis, and the questions that it answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from rfgraph.engine.fields import Fields
from rfgraph.engine.reach import Reaches
from rfgraph.errors import RFGraphError, no_such
from rfgraph.graph import Layer, facts_of, layers_of
from rfgraph.names import Names
from rfgraph.rows import Row
from rfgraph.text import dims

if TYPE_CHECKING:
    from rfgraph.graph import Graph
    from rfgraph.questions.explain import Explanation
    from rfgraph.questions.findings import Finding
    from rfgraph.questions.regions import Affected, Index, Region
    from rfgraph.questions.tiling import Tiling

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    assumed: bool  # the file gave no size, so rfgraph chose this one
    fields: Fields = field(repr=False)

    @property
    def key(self) -> str:
        return self.fields.root.key

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes)


class Report:
    """Every layer's receptive field. It prints as a table, and `report[name]` is one layer's `Row`.

    Where a method takes `input`, the default is the first input with spatial axes that the layer depends on.
    """

    def __init__(
        self,
        graph: Graph,
        nodes: dict[str, Layer],
        inputs: list[Input],
        rows: dict[str, dict[str, Row]],
        output_keys: list[str],
        measured_from_layer: bool,
    ) -> None:
        self.graph, self.nodes, self.inputs, self.output_keys = graph, nodes, inputs, output_keys
        self.rows = rows  # by input name, then by key
        self.title = facts_of(graph).title
        self.names = Names(layers_of(graph))
        self.outputs = [nodes[key].tensor for key in output_keys]
        self.layers = [
            rows[each.name][key]
            for key in nodes
            for each in inputs
            if key in rows[each.name] and (key != each.key or measured_from_layer)
        ]
        self.warnings = facts_of(graph).warnings + [
            f"the file gives no size for '{each.name}', so {dims(each.shape)} was assumed; set one with --size"
            for each in inputs
            if each.assumed and each.axes
        ]
        self._real: dict[tuple[str, str], Reaches] = {}

    def __getitem__(self, layer: str) -> Row:
        return self.row(layer)

    def __contains__(self, layer: str) -> bool:
        try:
            return bool(self.row(layer))
        except RFGraphError:
            return False

    def __iter__(self) -> Iterator[Row]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from rfgraph.render.notebook import notebook_table

        return notebook_table(self)

    def row(self, layer: str, input: str | None = None) -> Row:
        """By layer name, else by tensor name, else by a short name from the table."""
        key = self.names.find(layer).key
        candidates = [self.input(input)] if input is not None else sorted(self.inputs, key=lambda each: not each.axes)
        for each in candidates:
            if key in self.rows[each.name]:
                return self.rows[each.name][key]
        raise RFGraphError(f"layer '{layer}' is not among those measured from '{candidates[0].name}'")

    def input(self, name: str | None = None) -> Input:
        if name is None:
            return next((each for each in self.inputs if each.axes), self.inputs[0])
        for each in self.inputs:
            if each.name == name:
                return each
        raise no_such("input", name, self.rows)

    @property
    def misfits(self) -> list[str]:
        """The layers that do not fit this input; none if the report stops short of the model's outputs."""
        facts = facts_of(self.graph)
        return [name for name, _ in facts.misfits] if self.output_keys == facts.outputs else []

    def real_reaches(self, row: Row) -> Reaches:
        """What each unit of a layer depends on, with the borders; the last layer asked for is remembered."""
        if (row.input, row.key) not in self._real:
            self._real = {(row.input, row.key): self.input(row.input).fields.real(self.nodes, row.key)}
        return self._real[row.input, row.key]

    def region(self, layer: str, unit: Index, input: str | None = None) -> Region:
        """The input box that a unit depends on. `unit` is a full index or its spatial part, and may hold slices."""
        from rfgraph.questions.regions import region

        return region(self, self.row(layer, input), unit)

    def affected(self, layer: str, point: Index, input: str | None = None) -> Affected:
        """The units of a layer whose region meets an input point, or a box given as slices or (first, last) pairs."""
        from rfgraph.questions.regions import affected

        return affected(self, self.row(layer, input), point)

    def tiling(self, tile: int | Sequence[int] | None = None, input: str | None = None) -> Tiling:
        """How to run the model in pieces, with the same result as in one go. `tile` is the size of a piece."""
        from rfgraph.questions.tiling import tiling

        return tiling(self, self.input(input), tile)

    def explain(self, layer: str | None = None, input: str | None = None) -> Explanation:
        """The widest and narrowest path to a layer; by default to the last local one before the first output."""
        from rfgraph.questions.explain import explain

        return explain(self, layer, input)

    @cached_property
    def findings(self) -> list[Finding]:
        from rfgraph.questions.findings import findings

        return findings(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "schema": SCHEMA,
            "inputs": [
                {"name": each.name, "shape": list(each.shape), "axes": list(each.axes), "assumed": each.assumed}
                for each in self.inputs
            ],
            "outputs": list(self.outputs),
            "layers": [row.to_dict() for row in self.layers],
            "findings": [finding.to_dict() for finding in self.findings],
            "warnings": list(self.warnings),
        }

    def render(self, format: str = "table", **options: Any) -> str:
        """As table, json, csv, markdown, html, svg or dot. The options are those of `rfgraph.render.Options`."""
        from rfgraph.render import Options, render

        return render(self, format, Options(**options))

    def save(self, path: str | PathLike[str], format: str | None = None, **options: Any) -> None:
        """Write a file, whole or not at all. Its extension picks the format."""
        from rfgraph.saving import format_for, write_file

        write_file(path, self.render(format or format_for(path), **options), protected=[self.title])
