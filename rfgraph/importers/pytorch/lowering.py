"""Hands each recorded operation to its rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from rfgraph.errors import MisfitError, RFGraphError
from rfgraph.graph.constant import Array, Constant, Stored, UnavailableError
from rfgraph.graph.layers import Layer
from rfgraph.graph.outputs import Output
from rfgraph.graph.repeating import cell_by_cell
from rfgraph.graph.text import dims
from rfgraph.graph.value import Made, Value, derive
from rfgraph.importers.pytorch import naming
from rfgraph.importers.pytorch.call import Aten
from rfgraph.importers.pytorch.evaluate import Evaluator, array_type, as_array, content_of, for_real
from rfgraph.importers.pytorch.record import Operation, Version, Visit, history, leaves, mapped
from rfgraph.importers.pytorch.recorder import Peek
from rfgraph.importers.pytorch.table import is_copy, is_random, may_hold_lengths, rule_for
from rfgraph.ops.builder import Builder, Site
from rfgraph.ops.registry import Results, Rule

_LARGEST_WRITTEN_OUT = 1 << 14


@dataclass(eq=False)
class Failure:
    """Where a run stopped, and why."""

    reason: str
    operation: Operation | None  # None if it was the module's own code that raised
    path: str
    latest: list[Version]


@dataclass(eq=False)
class Run:
    outputs: dict[str, Version]  # by their place in what the module returns; "" if that is one tensor
    visits: list[Visit]
    modules: Mapping[str, int | None]  # by path, the `id` of each, if it is a live one
    peeks: list[Peek]
    evaluator: Evaluator
    failure: Failure | None
    writes_stored: bool  # as in `Recorder`
    keeps_state: bool
    keys: dict[Version, str] = field(default_factory=dict)  # the layer that each became, once it is lowered


class Lowering:
    def __init__(self, run: Run, builder: Builder, inputs: Mapping[str, Value]) -> None:
        self._run, self._builder, self._inputs = run, builder, inputs
        self._values: dict[Version, Value] = {}
        failure = run.failure
        wanted = [*run.outputs.values(), *(each for visit in run.visits for each in visit.outputs if each.is_data)]
        if failure is not None:
            wanted += failure.latest if failure.operation is None else failure.operation.operands
        self._operations = history(wanted)
        self._used = {*wanted, *(operand for operation in self._operations for operand in operation.operands)}
        self._visits = naming.visit_names(run.visits)
        rows = [each for each in self._operations if each.results[0].is_data and not is_copy(each)]
        self._names = naming.layer_names(rows, self._visits, {*run.modules, *inputs})
        self._output_names = {_uncopied(version): name for name, version in reversed(run.outputs.items())}

    def outputs(self) -> list[Value]:
        run, builder = self._run, self._builder
        before_peek = len(builder.layers)
        for operation in self._operations:
            self._lower(operation)
            if run.peeks and 0 < operation.number <= run.peeks[0].after:
                before_peek = len(builder.layers)
        if run.failure is not None:
            self._misfit(run.failure)
        outputs = [self._value(version) for version in run.outputs.values()]
        run.keys = {version: value.key for version, value in self._values.items() if value.key is not None}
        top = [visit for visit in run.visits if not visit.path]
        for key, names in naming.aliases(self._visits, top, run.modules, run.keys).items():
            builder.layers[key].aliases = tuple(names)
        if run.peeks:
            self._note_peeks(outputs, before_peek)
        if run.keeps_state:
            builder.warnings.append("the model keeps state from call to call; history through that is not shown")
            for layer in self._ways_past(len(self._inputs), outputs):
                layer.unproved = "may depend on state that earlier calls have left"
        return outputs

    def _value(self, version: Version) -> Value:
        if version not in self._values:
            shape, budget = version.layout.shape, self._builder.budget
            if version.input is not None:
                self._values[version] = self._inputs[version.input]
            else:  # one that the code made during the run, as with torch.tensor(x.shape), may hold lengths
                made = Made.OF_STORED if version.is_stored else Made.OF_LENGTHS
                constant = Stored(partial(_read, version), prod(shape), budget)
                self._values[version] = Value(shape, constant=constant, made=made)
        return self._values[version]

    def _number(self, number: complex) -> Value:
        """Python's numbers leave no trace of where they came from, so any may be made from a length."""
        array = np.asarray(number, object if isinstance(number, complex) else None)
        return Value((), constant=Constant(partial(np.asarray, array), 1, self._builder.budget), made=Made.OF_LENGTHS)

    def _call(self, operation: Operation, name: str) -> Aten:
        operator = operation.operator
        arguments = mapped(operator.bound(operation.args, operation.kwargs), Version, self._value)
        settings = []
        for parameter, given in arguments.items():
            if parameter in operator.numeric and isinstance(given, int | float | complex):
                arguments[parameter] = self._number(given)
            elif isinstance(given, float):
                settings.append(self._number(given))
        read = {name: given for name, given in arguments.items() if name == "self" or name not in operator.written}
        tensors = [self._tensor_name(each, name, at) for at, each in enumerate(operation.results)] or [name]
        shapes = dict(zip(tensors, [each.layout.shape for each in operation.results]))
        site = Site(name, operator.name, tensors, [*leaves(read, Value), *settings], declared=shapes.get)
        visit = operation.visit
        site.module = "" if visit is None else visit.path
        if visit is not None and (self._visits.get(visit) == name or operator.name == visit.classes[0]):
            assumed = (each for each in (visit.path, *visit.classes) if each in self._builder.assumptions)
            site.family = next(assumed, visit.classes[0])  # it is all that its module does
        return Aten(self._builder, site, operation, arguments)

    def _tensor_name(self, version: Version, layer: str, position: int) -> str:
        if version not in self._used:
            return ""
        return self._output_names.get(version) or (f"{layer}:{position}" if position else layer)

    def _lower(self, operation: Operation) -> None:
        if is_copy(operation):
            self._values[operation.results[0]] = self._value(operation.operands[0])
            return
        call = self._call(operation, self._names.get(operation) or naming.own_name(operation))
        rule = rule_for(operation.operator)
        operands = call.site.operands
        if not operation.results[0].is_data and not any(operand.doubt for operand in operands):
            values = self._constants(call, rule)
        else:
            values = call.run(rule and replace(rule, apply=partial(self._checked, rule)))
        self._values.update(zip(operation.results, values))

    def _checked(self, rule: Rule[Aten], call: Aten) -> Results:
        """A rule that does not arrive at PyTorch's own shapes has met a case that it does not know."""
        results = rule.apply(call)
        listed = [results] if isinstance(results, Value | Output) else results
        operation = call.operation
        is_as_recorded = all(self._value(each).shape == each.layout.shape for each in operation.operands)
        if is_as_recorded and not {call.site.name, *call.site.tensors} & self._builder.shapes.keys():
            for result, version in zip(listed, operation.results):
                if version in self._used and result.shape not in (None, version.layout.shape):
                    raise UnavailableError(f"a rule that gives the shape {dims(version.layout.shape)}")
        return results

    def _constants(self, call: Aten, rule: Rule[Aten] | None) -> list[Value]:
        """The rule shows how they are made, and PyTorch computes their values if those are ever wanted."""
        operation, builder = call.operation, self._builder
        made = max([Made.OF_LENGTHS if each.key else each.made for each in call.site.operands], default=Made.OF_STORED)
        if is_random(operation):
            made = Made.OF_NOISE
        elif may_hold_lengths(operation):
            made = max(made, Made.OF_LENGTHS)
        described: Sequence[Any] = ()
        if rule is not None:
            try:
                results = rule.apply(call)
                described = [results] if isinstance(results, Value | Output) else results
            except (UnavailableError, RFGraphError):
                pass  # then nothing is known of it but its values
        values = []
        for position, version in enumerate(operation.results):
            shape = version.layout.shape
            known = Value(shape)
            if position < len(described) and described[position].shape == shape:
                known = builder.emit(call.site, "", described[position])
            constant = None if made is Made.OF_NOISE else self._content(version, known)
            values.append(Value(shape, constant=constant, made=made, origin=known.origin))
        return values

    def _content(self, version: Version, known: Value) -> Constant | None:
        """A large mask is mostly repeats, which a rule's own arithmetic need not write out."""
        shape, _, dtype = version.layout
        if known.constant is None or prod(shape) <= _LARGEST_WRITTEN_OUT or dtype.is_complex:
            return Constant(partial(self._run.evaluator.array, version), prod(shape), self._builder.budget)
        cast = partial(np.asarray, dtype=array_type(dtype))
        return derive(cast, shape, [known], partial(cell_by_cell, cast))

    def _misfit(self, failure: Failure) -> None:
        """The operator's rule, if it objects too, says more exactly what it needs."""
        operation = failure.operation
        if operation is None:
            site = Site(failure.path or "forward", "forward", [""], [self._value(each) for each in failure.latest])
            site.tolerant = True
            self._builder.layer(site, partial(_refuse, failure.reason, None, None))
            return
        is_whole_module = operation.visit and not any(each.visit is operation.visit for each in self._names)
        call = self._call(operation, (is_whole_module and failure.path) or naming.own_name(operation))
        call.site.tolerant = True
        self._builder.layer(call.site, partial(_refuse, failure.reason, rule_for(operation.operator), call))

    def _note_peeks(self, outputs: Sequence[Value], layers_before: int) -> None:
        """The layers are those of one path. Another input may take another, so no verdict can be proved."""
        first, *others = dict.fromkeys(peek.place for peek in self._run.peeks)
        where = first + (f", and {len(others)} more" if others else "")
        self._builder.warnings.append(
            f"the model's code reads values that come from its input ({where}), so it was run that far on real "
            "tensors. The figures are for the path that it took, and leave out what it did with those values"
        )
        for layer in self._ways_past(layers_before, outputs):
            layer.unproved, layer.hides_reads = f"follows code that reads the data ({first})", True

    def _ways_past(self, count: int, outputs: Sequence[Value]) -> list[Layer]:
        """The layers that lead from the first so many to any later one, or out of the model."""
        layers, ends = self._builder.layers, {output.key for output in outputs}
        beyond = [layer for layer in layers.values() if layer.order >= count or layer.key in ends]
        return [layer for layer in beyond if any(layers[link.source].order < count for link in layer.links)]


def _uncopied(version: Version) -> Version:
    while version.operation is not None and is_copy(version.operation):
        version = version.operation.operands[0]
    return version


def _read(version: Version, count: int | None = None) -> Array:
    with for_real():
        content = content_of(version)
        return as_array(content if count is None else content.flatten()[:count])


def _refuse(reason: str, rule: Rule[Aten] | None, call: Aten | None) -> Results:
    if rule is not None and call is not None and not any(operand.doubt for operand in call.site.operands):
        try:
            rule.apply(call)
        except MisfitError:
            raise
        except (RFGraphError, UnavailableError, IndexError, ValueError):
            pass  # PyTorch's own words say more
    raise MisfitError(reason)
