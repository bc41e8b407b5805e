"""Collects an importer's layers into the graph, and deals with those that have no rule or do not fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any

from rfgraph import limits
from rfgraph.errors import MALFORMED, MisfitError, RFGraphError, argument, no_such
from rfgraph.graph.constant import Budget, UnavailableError
from rfgraph.graph.layers import CallId, Facts, Layer, Link, assembled
from rfgraph.graph.outputs import Formula, Output, Result, Role
from rfgraph.graph.own_ends import with_own_ends
from rfgraph.graph.steps import Shape, Status
from rfgraph.graph.text import dims
from rfgraph.graph.value import MISSING, Made, Origin, Value
from rfgraph.ops.assume import Assumption, assumed_output, dilated, parse_assumption
from rfgraph.ops.masks.signs import may_hold_scores
from rfgraph.ops.registry import Registry, Results, Rule

if TYPE_CHECKING:
    from rfgraph.graph.layers import Graph


_UNNUMBERED = ("", -1)

Swap = Callable[[Mapping[Value, Value]], None]  # makes a rule read other operands


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """A layer as the file states it."""

    name: str
    op: str
    tensors: Sequence[str]  # its outputs; an empty name is one that is left out
    operands: Sequence[Value]
    family: str = ""  # a wider name for `op`, as Python is for the class of a Python layer
    domain: str = ""  # the set of operators that `op` is from, in formats that have several
    tolerant: bool = False  # its rule copes with operands of unknown shape
    has_body: bool = False  # its rule added layers of its own, which answer for the operands that they read
    declared: Callable[[str], Shape | None] | None = None  # the shape that the file gives an output
    module: str = ""  # as in `Layer`
    label: str = ""  # as in `Layer`
    call: CallId = _UNNUMBERED  # as in `Layer`; the builder sets it


@dataclass(eq=False, repr=False)
class Builder:
    """The graph so far, for one size of the inputs."""

    title: str
    shapes: Mapping[str, Shape]  # by key: the inputs' shapes, and those that replace a layer's own
    assumptions: Mapping[str, Assumption]
    rules: Registry[Any] = field(default_factory=Registry)  # the user's own
    layers: dict[str, Layer] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    misfits: list[tuple[str, MisfitError]] = field(default_factory=list)  # by layer name
    budget: Budget = field(default_factory=Budget)
    replaced: set[str] = field(default_factory=set)  # layers given a shape, and all that read them
    hidden_state: dict[str, str] = field(default_factory=dict)  # as in `Facts`
    count: int = 0  # layers seen, constant ones too
    current: CallId | None = None  # the layer whose rule is running
    _calls: dict[str, int] = field(default_factory=dict)  # by name, how many layers have had it
    _formulas: dict[str, Formula] = field(default_factory=dict)  # by key
    _repeats: Counter[str] = field(default_factory=Counter)
    _unruled: dict[str, list[str]] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)
    _stranded: dict[MisfitError, list[str]] = field(default_factory=dict)  # what each misfit read

    def input(self, name: str, op: str = "Input") -> Value:
        shape = self.shapes[name]
        self.layers[name] = Layer(name, name, op, name, "Input", shape, len(self.layers))
        return Value(shape, name)

    @property
    def knows_channels(self) -> bool:
        """An assumed operator may have changed the number of channels unseen."""
        return not self.assumptions

    def number(self, site: Site) -> None:
        """Tell a layer from any others of its name, so that an edit finds it again at another size."""
        if site.call is _UNNUMBERED:
            site.call = site.name, self._calls.get(site.name, 0)
            self._calls[site.name] = site.call[1] + 1

    def own_rule(self, site: Site) -> Rule[Any] | None:
        """The user's rule for this operator. One that names no domain is for any."""
        if not self.rules.entries:
            return None
        return self.rules.find(site.op, site.domain) or self.rules.find(site.op) or self.rules.find(site.family)

    def layer(self, site: Site, rule: Callable[[], Results] | None, swap: Swap | None = None) -> list[Value]:
        """Add a layer, and return its outputs. Without `swap`, a user cannot rewire it."""
        self.count += 1
        limits.require(self.count, limits.NODES, "the number of layers")
        self.number(site)
        outer, self.current = self.current, site.call
        try:
            for operand in site.operands:
                operand.consulted = False
            started = self.count
            results = self._results(site, rule)
            site.has_body = self.count > started
            if isinstance(results, Result):
                results = [results]
            if len(results) < len(site.tensors) and any(site.tensors[len(results) :]):
                raise RFGraphError(f"it names {len(site.tensors)} outputs but has {len(results)}")
            return [
                self.emit(site, tensor, result) if tensor else MISSING for tensor, result in zip(site.tensors, results)
            ]
        except MisfitError as error:
            self.misfits.append((site.name, error))
            error.shapes = [operand.shape for operand in site.operands if operand.key is not None]
            self._stranded[error] = [operand.key for operand in site.operands if operand.key is not None]
            return [MISSING] * len(site.tensors)
        except RFGraphError as error:
            placed = str(error).startswith("layer '")
            raise error if placed else type(error)(f"layer '{site.name}' ({site.op}): {error}") from None
        except MALFORMED as error:
            raise RFGraphError(f"layer '{site.name}' ({site.op}) has malformed inputs or attributes: {error}") from None
        finally:
            self.current = outer

    def _results(self, site: Site, rule: Callable[[], Results] | None) -> Results:
        doubts = [operand.doubt for operand in site.operands if operand.doubt is not None]
        if doubts and any(operand is MISSING for operand in site.operands):
            return [MISSING] * len(site.tensors)
        assumption = None
        if self.assumptions:
            names = site.name, site.op, site.family or site.op
            self._seen.update(names)
            assumption = next(
                (parse_assumption(self.assumptions[name], name) for name in names if name in self.assumptions), None
            )
        if rule is None and assumption is None:
            return self._without_rule(site)
        if doubts and not (site.tolerant and assumption is None):
            return self._unsized(site, max(doubts))
        if assumption is not None and assumption.kind != "dilation":
            declared = site.declared or (lambda _: None)
            return [assumed_output(assumption, site.operands, declared(tensor)) for tensor in site.tensors]
        if rule is None:
            raise RFGraphError("a dilation is assumed for it, but it has no rule; assume its whole window")
        try:
            results = rule()
            if assumption is None:
                return results
            listed = [results] if isinstance(results, Result) else results
            return [dilated(result, assumption.numbers[0]) for result in listed]
        except UnavailableError as error:
            if error.args:
                self.warnings.append(f"layer '{site.name}' ({site.op}) needs {error}; it and later layers are unknown")
            return self._unsized(site, Status.UNKNOWN if error.args else Status.DYNAMIC)

    def _without_rule(self, site: Site) -> Results:
        if site.declared is not None and all(operand.key is None for operand in site.operands):
            # A custom weight decoder, say: only the shape of its output matters.
            shapes = [shape for tensor in site.tensors if (shape := site.declared(tensor)) is not None]
            if len(shapes) == len(site.tensors):
                return [Value(shape) for shape in shapes]
        self._note_unruled(site)
        return self._unsized(site, Status.UNKNOWN)

    def _note_unruled(self, site: Site) -> None:
        self._unruled.setdefault(site.op, []).append(site.name)

    def _unsized(self, site: Site, status: Status) -> Results:
        operands = [item for operand in site.operands for item in operand.items or [operand]]
        return [Output(None, operands, status=status)] * len(site.tensors)

    def emit(self, site: Site, tensor: str, result: Result) -> Value:
        """Make a node of a result, unless it depends on no input."""
        if isinstance(result, Value):
            if result.key is None or result.items is not None:
                _check_shape(result.shape)
                if result is not MISSING:
                    result.made = max(result.made, _made_of(site))
                return result
            formula = Formula(Role.COPY, [result]) if result in site.operands else None
            status = result.doubt or Status.EXACT
            result = Output(None if result.doubt else result.shape, [result], status=status, formula=formula)
        shape = result.shape
        if shape is not None:
            _check_shape(shape)
        links = tuple([Link(part.key, part.steps, at) for at, part in enumerate(result.parts) if part.key is not None])
        if not links or (shape is not None and 0 in shape):
            doubt = result.status if shape is None else None
            origin = result.origin or (Origin(tuple(result.parts)) if result.parts and not doubt else None)
            return Value(shape or (), constant=result.constant, doubt=doubt, made=_made_of(site), origin=origin)
        key = self._new_key(site.name, tensor)
        if key in self.shapes or (self.replaced and any(link.source in self.replaced for link in links)):
            self.replaced.add(key)
        shape = self.shapes.get(key, shape)
        kind = "Merge" if result.kind == "Other" and len({link.source for link in links}) > 1 else result.kind
        concat = result.concat
        if concat is not None:
            concat, links = with_own_ends(concat, links, self.layers)
        constants = (*result.constants, *[part for part in result.parts if part.key is None and not part.doubt])
        self.layers[key] = Layer(
            key, site.name, site.op, tensor, kind, shape, len(self.layers),
            links, concat, result.geometry, result.status, constants, _settings(site, constants), result.unproved,
            rounding=result.rounding, module=site.module, label=site.label, call=self.current or site.call,
        )  # fmt: skip
        if result.formula is not None:
            self._formulas[key] = result.formula
        return Value(shape or (), key, doubt=result.status if shape is None else None)

    def _new_key(self, name: str, tensor: str) -> str:
        key = name if name not in self.layers else tensor
        while key in self.layers:
            self._repeats[name] += 1
            key = f"{name}#{self._repeats[name] + 1}"
        return key

    def finish(self, outputs: Sequence[Value]) -> Graph:
        for name in self.assumptions:
            if name not in self._seen and not self.misfits:
                raise no_such("operator or layer", name, sorted(self._seen))
        for op, names in self._unruled.items():
            where = f"layer '{names[0]}'" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            self.warnings.append(
                f"no rule for operator {op} ({where}); it and later layers are unknown. If you know what it does, "
                f"pass {argument('assume', {op: 'pointwise'})}, or in place of pointwise, global or KERNEL,STRIDE,PAD"
            )
        for name, error in self.misfits[:3]:
            self.warnings.append(f"layer '{name}' does not fit this input: {error}. It and later layers are left out")
        if may_hold_scores(self.layers, self._formulas):
            from rfgraph.ops.masks.search import apply_masks

            self.layers |= apply_masks(self.layers, self._formulas)
        keys = [item.key for output in outputs for item in output.items or [output] if item.key is not None]
        # A misfit in a branch that is not taken has been forgiven, and strands nothing.
        keys += [key for _, error in self.misfits for key in self._stranded.get(error, ())]
        facts = Facts(
            self.title,
            [key for key, layer in self.layers.items() if layer.kind == "Input"],
            list(dict.fromkeys(keys)),
            self.warnings,
            self.misfits,
            self.count,
            built=self.layers,
            hidden_state=self.hidden_state,
        )
        return assembled(facts)


def _made_of(site: Site) -> Made:
    """An output that depends on no input has used only the shapes of the operands that do."""
    made = Made.OF_STORED
    for operand in site.operands:
        own = operand.made if operand.key is None else Made.OF_LENGTHS
        if own > made:
            made = own
    return made


def _settings(site: Site, constants: Sequence[Value]) -> tuple[Value, ...]:
    """The operands that may change with the size, and that neither the steps nor the constants account for."""
    changing = [each for each in site.operands if each.made and each.key is None and not each.consulted]
    if not changing or site.has_body:
        return ()
    accounted: list[Value] = []
    for constant in constants:
        accounted.append(constant)
        while accounted[-1] not in site.operands and accounted[-1].origin is not None:
            accounted.append(accounted[-1].origin.operands[0])
    return tuple(each for each in changing if each not in accounted and not each.doubt)


def _check_shape(shape: Shape) -> None:
    if len(shape) > limits.RANK or prod(shape) > limits.ELEMENTS or (shape and min(shape) < 0):
        limits.require(len(shape), limits.RANK, "a tensor's number of dimensions")
        limits.require(prod(shape), limits.ELEMENTS, f"the size of a {dims(shape)} tensor")
        raise MisfitError(f"its output would have the shape {dims(shape)}")
