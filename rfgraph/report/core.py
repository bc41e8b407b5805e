"""The result of an analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from operator import index
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

from rfgraph.engine.boxes import Boxes
from rfgraph.engine.fields import Fields
from rfgraph.errors import RFGraphError, argument, no_such
from rfgraph.graph.layers import Layer, facts_of, layers_of
from rfgraph.graph.text import dims, plural
from rfgraph.report.names import Names
from rfgraph.report.rows import Row
from rfgraph.report.selection import Targets
from rfgraph.report.signals import Wiring, wiring

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Input:
    """A tensor that fields are measured in."""

    name: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    assumed: bool  # the file gave no size, so rfgraph chose this one
    fields: Fields = field(repr=False)
    time_axis: int | None = None  # one of `axes`; None if there is none, or it is not known which
    is_usual: bool = False  # the assumed size is one that the file's metadata names
    is_chunk: bool = False  # the model gives one answer for all of it, and carries its state to the next call

    @property
    def key(self) -> str:
        return self.fields.root.key

    @property
    def is_guessed(self) -> bool:
        """Whether the size is rfgraph's own choice, so that what holds only at that size is of no interest."""
        return self.assumed and not self.is_usual

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes)


@dataclass(eq=False, repr=False)
class Analysis:
    """Every layer's row. Where a method takes `input`, the default is the first one with spatial axes."""

    graph: Graph
    nodes: dict[str, Layer]
    inputs: list[Input]
    rows: dict[str, dict[str, Row]]  # by input name, then by key
    output_keys: list[str]
    measured_from_layer: bool
    at_own_size: Analysis | None = None  # for a fixed-size file that was asked about another size
    is_stretched: bool = False  # the figures are those of `at_own_size`, and only the shapes follow this size
    target: Targets | None = None  # the layers at which the user asked to stop
    size_warnings: tuple[str, ...] = ()
    following: dict[str, Layer] = field(default_factory=dict)  # if stretched: the layers that can be built at this size

    def __post_init__(self) -> None:
        graph, nodes, inputs, rows = self.graph, self.nodes, self.inputs, self.rows
        self.title = facts_of(graph).title
        self.names = Names(layers_of(graph))
        self.outputs = [nodes[key].tensor for key in self.output_keys]
        self.layers = [
            rows[each.name][key]
            for key in nodes
            for each in inputs
            if key in rows[each.name] and (key != each.key or self.measured_from_layer)
        ]
        self.warnings = facts_of(graph).warnings + [_assumption(each) for each in inputs if each.assumed and each.axes]
        self.warnings += self.size_warnings
        self.answers: dict[str, Any] = {}  # kept by `once`, under the question's name
        self._boxes: dict[tuple[str, str], Boxes] = {}

    def __getstate__(self) -> dict[str, Any]:
        """What `once` has kept is worked out again."""
        return vars(self) | {"answers": {}}

    def __getitem__(self, layer: str | SupportsIndex) -> Row:
        """By name, or by place among `layers`."""
        if not isinstance(layer, SupportsIndex):
            return self.row(layer)
        if not -len(self) <= index(layer) < len(self):
            raise RFGraphError(f"there is no row {layer}: the report has {plural(len(self), 'row')}, counted from 0")
        return self.layers[layer]

    def __reversed__(self) -> Iterator[Row]:
        return reversed(self.layers)

    def __contains__(self, layer: str) -> bool:
        try:
            return bool(self.row(layer))
        except RFGraphError:
            return False

    def __iter__(self) -> Iterator[Row]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def row(self, layer: str, input: str | None = None) -> Row:
        """By layer name, else by tensor name, else by a short name from the table."""
        try:
            key = self.names.find(layer).key
        except RFGraphError as error:
            if not self.misfits:
                raise
            raise RFGraphError(
                f"'{self.misfits[0]}' and later layers do not fit this input, so there is {error}"
            ) from None
        candidates = [self.input(input)] if input is not None else sorted(self.inputs, key=lambda each: not each.axes)
        for each in candidates:
            if key in self.rows[each.name]:
                return self.rows[each.name][key]
        raise RFGraphError(f"layer '{layer}' is not among those measured from '{candidates[0].name}'")

    def spatial_dims(self, row: Row) -> list[int]:
        """The dimensions of a layer along which the input's spatial axes lie."""
        return self.input(row.input).fields.spatial_dims(row.key)

    def label(self, name: str) -> str:
        """What the table calls the layer of this name. One that was left out keeps its own."""
        try:
            return self.names.short[self.names.find(name).key]
        except RFGraphError:
            return name

    def input(self, name: str | None = None) -> Input:
        if name is None:
            return next((each for each in self.inputs if each.axes), self.inputs[0])
        for each in self.inputs:
            if each.name == name:
                return each
        raise no_such("input", name, self.rows)

    @property
    def spatial_inputs(self) -> list[Input]:
        """Those that have axes, apart from any that stand for the model's own variables."""
        variables = facts_of(self.graph).hidden_state
        return [each for each in self.inputs if each.axes and each.key not in variables]

    @property
    def misfits(self) -> list[str]:
        """The layers that do not fit this input; none if the report was asked to stop at one that does."""
        return [name for name, _ in facts_of(self.graph).misfits] if self.target is None else []

    def wiring(self, source: Input) -> Wiring:
        """Which other inputs run along this one's axes, and which carry state."""
        others = [each.fields for each in self.inputs if each is not source]
        return wiring(source.fields, others, self.output_keys, facts_of(self.graph))

    def boxes(self, row: Row) -> Boxes:
        """What each unit of a layer depends on, with the borders; the last layer asked for is remembered."""
        if (row.input, row.key) not in self._boxes:
            self._boxes = {(row.input, row.key): self._new_boxes(row)}
        return self._boxes[row.input, row.key]

    def _new_boxes(self, row: Row) -> Boxes:
        source, own = self.input(row.input), self.at_own_size
        if own is None or not self.is_stretched:
            return source.fields.boxes(self.nodes, row.key)
        if row.key in self.following:
            return source.fields.boxes(self.following, row.key)
        own_size = own.input(row.input).size
        growth = [new - old for new, old in zip(source.size, own_size)]
        boxes = row.shape and own.boxes(own.rows[row.input][row.key]).stretched(row.shape, growth)
        if not boxes:
            raise RFGraphError(
                f"the file runs only at {dims(own_size)}, and the regions of layer '{row.name}' at "
                f"{dims(source.size)} do not follow from those there; ask at the file's own size"
            )
        return boxes


def _assumption(source: Input) -> str:
    if source.is_usual:
        why = f"the size of '{source.name}' is free, so {dims(source.shape)} was assumed from the file's metadata"
    else:
        why = f"the file gives no size for '{source.name}', so {dims(source.shape)} was assumed"
    return f"{why}; set one with {argument('size')}"


def once(question: Callable[[Analysis], Found]) -> Callable[[Analysis], Found]:
    """Work the answer out once for each report. Callers share it, so they must not change it."""
    name = f"{question.__module__}.{question.__name__}"

    @wraps(question)
    def ask(report: Analysis) -> Found:
        if name not in report.answers:
            report.answers[name] = question(report)
        found: Found = report.answers[name]
        return found

    return ask
