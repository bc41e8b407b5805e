"""What a rule is given, whatever the format, and what is done around every rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, Self

import numpy as np

from rfgraph import limits
from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.constant import Array, Constant, UnavailableError
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Output, Result, combine
from rfgraph.graph.steps import Shape, Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import MISSING, Value, derive
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.registry import Results, Rule

REQUIRED: Any = object()


class RuleError(Exception):
    """A bug in a user's rule. It is no `RFGraphError`, so that nothing takes it for a fault of the model."""


class Call:
    """One layer of a model. An importer's subclass says where its attributes are."""

    __slots__ = ("builder", "inputs", "site")

    def __init__(self, builder: Builder, site: Site, inputs: Sequence[Value | None]) -> None:
        self.builder, self.site = builder, site
        self.inputs = inputs  # None stands for an optional one that is left out

    def __getitem__(self, position: int) -> Value:
        value = self.optional(position)
        if value is None:
            raise RFGraphError(f"its input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def given(self, *positions: int) -> list[Value]:
        """The inputs at these positions, without those that are left out."""
        return [value for position in positions if (value := self.optional(position)) is not None]

    def attr(self, name: str, default: Any = REQUIRED) -> Any:
        value = self.stated(name)
        if value is None and default is REQUIRED:
            raise RFGraphError(f"its attribute '{name}' is missing")
        return default if value is None else value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.attr(name, default))

    def stated(self, name: str) -> Any:
        """An attribute as a number, a text or a list of them; None if the file does not state it."""
        return None

    def numbers(self, position: int, attribute: str = "") -> list[Any] | None:
        """A list that is given as a constant input, or else as an attribute."""
        value = self.optional(position)
        if value is not None:
            size = value.size
            limits.require(size, limits.NODES, f"the length of its input {position}")
            return list(value.array().ravel().tolist()) if size else []
        listed = self.stated(attribute)
        return listed if listed is None or isinstance(listed, list) else [listed]

    def ints(self, position: int, attribute: str = "") -> list[int]:
        return list(map(int, self.numbers(position, attribute) or ()))

    def integer(self, position: int, attribute: str = "", default: int | None = None) -> int:
        """One number, given in either of those ways."""
        listed = self.ints(position, attribute)
        if listed:
            return listed[0]
        if default is None:
            raise RFGraphError(f"its input {position} is missing or empty")
        return default

    def for_each_output(self, result: Result) -> list[Result]:
        return [result] * len(self.site.tensors)

    def warn(self, remark: str) -> None:
        self.builder.warnings.append(f"layer '{self.site.name}' {remark}")

    def constant(self, array: Array | list[int] | int) -> Value:
        known = np.asarray(array, None if isinstance(array, np.ndarray) else np.int64)
        return Value(known.shape, constant=Constant(partial(np.asarray, known), known.size, self.builder.budget))

    def step(self, result: Result) -> Value:
        """Make a node of an intermediate result, so that further steps can follow a merge."""
        if isinstance(result, Value) and not result.steps:
            return result
        site = Site(f"{self.site.name}/part", self.site.op, (), (), module=self.site.module)
        return self.builder.emit(site, site.name, result)

    @property
    def knows_channels(self) -> bool:
        return self.builder.knows_channels

    def require_channels(self, x: Value, axis: int, wanted: int) -> None:
        if x.shape[x.dim(axis)] != wanted and self.knows_channels:
            raise MisfitError(f"it takes {wanted} channels, but gets {dims(x.shape)}", wanted)

    def pool_behind(self, indices: Value) -> Layer | None:
        """The pool that chose these indices, with only cell-by-cell layers between."""
        layer = self.builder.layers.get(indices.key or "")
        while layer is not None and not (layer.kind == "Pool" and layer.geometry):
            unmoved = [link.source for link in layer.links if not link.steps]
            if layer.concat or len(unmoved) != 1:
                return None
            layer = self.builder.layers[unmoved[0]]
        return layer

    def merge_unsized(self) -> Output:
        """A cell-by-cell merge in which some operand's shape is not known.

        Behind a layer whose shape the user gave, a mask from the data-driven part before it must fit that shape.
        """
        operands, replaced = self.site.operands, self.builder.replaced
        sized = [operand for operand in operands if not operand.doubt]
        unsized = [operand for operand in operands if operand.doubt]
        if any(each.key in replaced for each in sized) and not any(each.key in replaced for each in unsized):
            output = combine(sized)
            output.parts, output.formula = [*output.parts, *unsized], None
            return output
        return Output(None, operands, status=max(operand.doubt or Status.EXACT for operand in unsized))

    def evaluate(self, position: int, shape: Shape, *operands: Array) -> Array:
        """Really compute an output of a `foldable` operator, if the importer has a way to."""
        raise UnavailableError(f"the result of '{self.site.name}' ({self.site.op}), which cannot be computed")

    def swap(self, swapped: Mapping[Value, Value]) -> None:
        """Read other tensors, as the user's graph says. A subclass that keeps operands elsewhere swaps those too."""
        self.inputs = [None if value is None else swapped.get(value, value) for value in self.inputs]
        self.site.operands = [swapped.get(value, value) for value in self.site.operands]

    def run(self, rule: Rule[Self] | None) -> list[Value]:
        """Add the layer to the graph, and return its outputs. A user's rule goes before the importer's."""
        own = self.builder.own_rule(self.site)
        rule = own or rule
        if rule is None:
            return self.builder.layer(self.site, None, self.swap)
        self.site.tolerant = rule.tolerant
        return self.builder.layer(self.site, partial(self._results, rule, own is not None), self.swap)

    def _results(self, rule: Rule[Self], is_users: bool) -> Sequence[Result]:
        first_new = len(self.builder.layers)
        results = self._from_users(rule) if is_users else _listed(rule.apply(self))
        operands = self.site.operands
        data = [operand for operand in operands if operand.key is not None]
        if not data:
            if rule.foldable:
                self._fill_constants(results)
            return results
        if rule.complete or (len(data) == 1 and operands[0] is data[0] and not is_users):
            return results
        return [self._reading_all(result, data, first_new) for result in results]

    def _from_users(self, rule: Rule[Self]) -> Sequence[Result]:
        try:
            results = _listed(rule.apply(self))
            if not isinstance(results, Sequence) or not all(isinstance(each, Value | Output) for each in results):
                raise TypeError(f"a rule returns a tensor or a list of tensors, not {results!r}")
        except (RFGraphError, UnavailableError):
            raise
        except Exception as error:
            raise RuleError(f"your rule for {rule.name} failed at layer '{self.site.name}': {error!r}") from error
        return results

    def _fill_constants(self, results: Sequence[Result]) -> None:
        for position, result in enumerate(results):
            if result.constant is None and result.shape is not None and result is not MISSING:
                compute = partial(self.evaluate, position, result.shape)
                result.constant = derive(compute, result.shape, self.site.operands)

    def _reading_all(self, result: Result, data: list[Value], first_new: int) -> Result:
        """The safety net: an operand that the rule left unused, such as a computed weight, reaches every cell.

        Uses are counted, as one tensor may be two operands: in Conv(x, x) the window uses only the first.
        """
        shape = result.shape
        if shape is None or not prod(shape):
            return result
        output = result if isinstance(result, Output) else Output(shape, [result])
        if [part.key for part in output.parts] == [operand.key for operand in data]:
            return result
        uses = Counter(key for part in output.parts for key in self._sources(part.key, first_new))
        unused = []
        for operand in data:
            if uses[operand.key]:
                uses[operand.key] -= 1
            else:
                unused.append(operand.everywhere(shape))
        if not unused:
            return result
        if output.concat:
            output = Output(shape, [self.step(output)])
        return replace(output, parts=[*output.parts, *unused], formula=None)

    def _sources(self, key: str | None, first_new: int) -> Iterator[str | None]:
        """The operands behind a part, which may have gone through nodes that the rule made with `step`."""
        layer = self.builder.layers.get(key or "")
        if layer is None or layer.order < first_new:
            yield key
            return
        for link in layer.links:
            yield from self._sources(link.source, first_new)


def _listed(results: Results) -> Sequence[Result]:
    return [results] if isinstance(results, Result) else results
