"""Runs a module's own Python code on stand-ins, and notes each ATen operator that it calls.

Autograd is switched off below the level at which PyTorch breaks `conv2d`, `lstm` or `einsum` into smaller operators. So
an operator with a rule is noted whole, and any other is broken up here, by PyTorch's own definition of it.
"""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rfgraph import limits
from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.steps import Shape
from rfgraph.importers.pytorch.evaluate import Evaluator
from rfgraph.importers.pytorch.layouts import Outcome, layouts_in, outcome_of
from rfgraph.importers.pytorch.record import (
    Layout,
    Operation,
    Operator,
    Version,
    Visit,
    history,
    leaves,
    mapped,
    operator_of,
)
from rfgraph.importers.pytorch.stand_in import GET_ITEM, Slot, StandIn
from rfgraph.importers.pytorch.table import is_pointwise, rule_for

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_READ_VALUES = frozenset(("item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"))
_TO_PYTHON = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__)
_FRAMEWORK = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


class Peek(NamedTuple):
    """The module's code looked at a value that comes from an input, and may have chosen its path by it."""

    place: str
    after: int  # so many calls


class NeedsWholeNumbersError(Exception):
    """An input that was given only as a shape is used as indices."""


class Recorder:
    def __init__(
        self, stored: set[int], has_own_rule: Callable[[str], bool], resized: Mapping[tuple[int, int], Shape]
    ) -> None:
        """`stored` holds the `id` of each tensor that the module has.

        `resized` has shapes to give to results in place of their own, by the number of the call and of the result.
        """
        self._resized = resized
        self.visit: Visit | None = None
        self.visits: list[Visit] = []  # in the order in which they ended
        self.peeks: list[Peek] = []
        self.failed: tuple[Operation, Exception] | None = None
        self.latest: list[Version] = []  # the last results that come from an input
        self.stopped_in: str | None = None  # the innermost module that the last exception came through
        self.evaluator = Evaluator()
        self._stored, self._has_own_rule = stored, has_own_rule
        self._slots: dict[int, tuple[torch.Tensor, Slot]] = {}  # of real tensors, which are kept so that ids stay apart
        self._breaking: list[Any] = []
        self._count = 0
        self._updates_statistics = False
        self._operators = _Operators(self)
        self._made: WeakSet[Slot] = WeakSet()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.evaluator.in_use = lambda: {slot.version for slot in self._made}
        try:
            with torch.no_grad(), torch._C._AutoDispatchBelowADInplaceOrView(), _Methods(self), self._operators:
                yield
        finally:
            self.evaluator.finish_run()

    def slot(self, tensor: torch.Tensor) -> Slot:
        """A write to a real tensor, such as a buffer, changes only its slot."""
        if isinstance(tensor, StandIn):
            return tensor.slot
        if id(tensor) not in self._slots:
            with torch._C.DisableTorchFunction():
                dense = tensor if tensor.layout is torch.strided else torch.empty(tensor.shape, device="meta")
                version = Version(
                    Layout.of(dense), fetch=partial(_itself, tensor), is_stored=id(tensor) in self._stored
                )
            self._slots[id(tensor)] = tensor, Slot(version)
        return self._slots[id(tensor)][1]

    @property
    def writes_stored(self) -> bool:
        """Whether a real run would change a tensor that exists."""
        return self._updates_statistics or any(
            slot.version.operation is not None or slot.version.fetch is None or slot.version.fetch() is not tensor
            for tensor, slot in self._slots.values()
            if id(tensor) in self._stored
        )

    def keeps_state(self, stored: list[torch.Tensor]) -> bool:
        """Whether a tensor that the module read now holds, or has given way to, something from this call's input."""
        read = self._stored & self._slots.keys()
        if any(self._slots[each][1].version.is_data for each in read):
            return True
        return not read <= set(map(id, stored)) and any(self.slot(each).version.is_data for each in stored)

    def version(self, tensor: torch.Tensor) -> Version:
        return self.slot(tensor).read(self.visit)

    def replace(self, tensor: torch.Tensor, slot: Slot) -> None:
        """Make it another tensor, as `x.data = y` and `x.unsqueeze_(0)` do."""
        if not isinstance(tensor, StandIn):
            self._slots[id(tensor)] = tensor, slot
            return
        tensor.slot = slot
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            tensor.data = StandIn(slot)

    def dispatch(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operator = operator_of(function)
        if operator.name in _READ_VALUES:
            return self._for_real(self._operation(operator, args, kwargs))
        if operator.name.startswith("profiler::"):
            return function(*args, **kwargs)
        if "inplace_view" in operator.tags and hasattr(torch.ops.aten, operator.name):
            before = StandIn(self.slot(args[0]))
            with self._operators:
                self.replace(args[0], self.slot(getattr(torch.ops.aten, operator.name)(before, *args[1:], **kwargs)))
            return args[0]
        if rule_for(operator) is None and not self._has_own_rule(operator.name):
            broken_up = self._broken_up(function, args, kwargs)
            if broken_up is not NotImplemented:
                return broken_up
        return self.note(operator, args, kwargs)

    def _broken_up(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), _COMPOSITE):
            with self._operators:
                return function._op_dk(_COMPOSITE, *args, **kwargs)
        from torch._decomp import decomposition_table

        is_data = any(self.version(tensor).is_data for tensor in leaves((args, kwargs), torch.Tensor))
        if not is_data or function in self._breaking or function not in decomposition_table:
            return NotImplemented
        self._breaking.append(function)
        try:
            with self._operators:
                return decomposition_table[function](*args, **kwargs)
        finally:
            self._breaking.pop()

    def note(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Record an operation, and return stand-ins for its results."""
        operation = self._operation(operator, args, kwargs)
        if operator.name == "embedding" and operation.args[1].layout.dtype.is_floating_point:
            raise NeedsWholeNumbersError(*_inputs_of(operation.args[1]))
        if "running_mean" in operator.parameters:  # a norm does not declare that it writes to these
            arguments = operator.bound(args, kwargs)
            is_training = arguments.get("training") or arguments.get("use_input_stats")
            self._updates_statistics |= bool(is_training) and arguments["running_mean"] is not None
        if operator.written:
            return self._note_write(operation, operator.bound(args, kwargs))
        returned, is_view = self._outcome(operation)
        results = iter(self._give(operation, list(leaves(returned, Layout))))
        parent = self.slot(args[0]) if is_view and isinstance(args[0], torch.Tensor) else None

        def stand_in(_: Layout) -> StandIn:
            version = next(results)
            slot = Slot(version) if parent is None else Slot(version, parent, version, operation.args[0])
            self._made.add(slot)
            return StandIn(slot)

        return mapped(returned, Layout, stand_in)

    def _note_write(self, operation: Operation, arguments: Mapping[str, Any]) -> Any:
        operator = operation.operator
        targets = list(leaves([arguments.get(name) for name in operator.written], torch.Tensor))
        layouts = [self.version(target).layout for target in targets]
        if "self" not in operator.written and any(0 in layout.shape for layout in layouts):  # `out=` is resized
            layouts = list(leaves(self._outcome(operation).returned, Layout))
        for target, version in zip(targets, self._give(operation, layouts)):
            if version.layout.shape == self.version(target).layout.shape:
                self.slot(target).write(version, self.visit)
            else:
                self.replace(target, Slot(version))
        if not operator.function._schema.returns:
            return None
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _operation(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Operation:
        self._count += 1
        limits.require(self._count, limits.NODES, "the number of operators that it calls")
        args, kwargs = mapped((args, kwargs), torch.Tensor, self.version)
        return Operation(operator, args, kwargs, self.visit, number=self._count)

    def _give(self, operation: Operation, layouts: list[Layout]) -> list[Version]:
        for at, layout in enumerate(layouts if self._resized else ()):
            if (shape := self._resized.get((operation.number, at), layout.shape)) != layout.shape:
                layouts[at] = Layout.of(torch.empty(shape, dtype=layout.dtype, device="meta"))
        results = operation.give(layouts)
        if results and results[0].is_data:
            self.latest = results
        return results

    def _outcome(self, operation: Operation) -> Outcome:
        operator = operation.operator
        try:
            return outcome_of(operation, is_pointwise(operator))
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            if not _needs_values(operation, error):
                self.failed = operation, error
                raise
        return Outcome(layouts_in(self._for_real(operation, is_peek=False)))

    def _for_real(self, operation: Operation, is_peek: bool = True) -> Any:
        if is_peek:
            self._note_peek(operation.operands)
        with self._real_values():
            return self.evaluator.outcome(operation)

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        version = self.version(tensor)
        self._note_peek([version])
        with self._real_values():
            return self.evaluator.tensor(version).clone() if version.input else self.evaluator.tensor(version)

    def _note_peek(self, versions: list[Version]) -> None:
        if any(version.is_data for version in versions):
            self.peeks.append(Peek(place_in_code(traceback.extract_stack()), self._count))

    @contextmanager
    def _real_values(self) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            name = f"'{self.visit.path}'" if self.visit and self.visit.path else "its code"
            raise RFGraphError(
                f"{name} depends on a tensor's values ({place_in_code(traceback.extract_stack())}), and finding them "
                f"needs {error}; use real weights and a smaller input, or say what the module does with "
                f"{argument('assume')}"
            ) from None


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def _needs_values(operation: Operation, error: Exception) -> bool:
    """Whether a meta kernel failed for want of values, or for want of a meta kernel, and not at a wrong shape."""
    is_custom = "::" in operation.operator.name
    if is_custom or isinstance(error, NotImplementedError) or re.search("(?i)meta|not allocated", str(error)):
        return True
    return "dynamic_output_shape" in operation.operator.tags and not isinstance(error, IndexError)


def _inputs_of(version: Version) -> set[str]:
    sources = [version, *(operand for operation in history([version]) for operand in operation.operands)]
    return {each.input for each in sources if each.input is not None}


def place_in_code(frames: traceback.StackSummary) -> str:
    """The last line that is the model's own."""
    own = [each for each in frames if not each.filename.startswith(_FRAMEWORK) and "contextlib" not in each.filename]
    return f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else "in PyTorch"


def higher_order(name: str, args: tuple[Any, ...]) -> Any:
    """Call an operator that takes code, as plain Python would."""
    if name == "cond":
        condition, if_true, if_false, operands = args
        return (if_true if condition else if_false)(*operands)
    if name not in ("wrap_with_set_grad_enabled", "wrap_with_autocast"):
        raise RFGraphError(f"rfgraph cannot follow PyTorch's {name}; describe its module with {argument('assume')}")
    body = next(at for at, each in enumerate(args) if isinstance(each, torch.nn.Module))
    return args[body](*args[body + 1 :])


class _Operators(TorchDispatchMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first call imports the compiler."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._recorder.dispatch(func, args, kwargs or {})


class _Methods(TorchFunctionMode):
    """The few methods of a tensor that reach no operator, or not the same ones at every size."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = self._recorder
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return higher_order(func.__name__, args)
        if func is torch.Tensor.__getitem__ and _is_plain(args[1]):
            return self._get_item(*args)
        if func is torch.Tensor.__setitem__ and _is_plain(args[1]):
            return _set_item(self._get_item(*args[:2]), args[2])
        if func in _TO_PYTHON:
            real = recorder.real(args[0])
            with torch._C._DisableTorchDispatch():
                return func(real, *args[1:], **kwargs or {})
        if getattr(func, "__self__", None) is torch.Tensor.data:
            if func.__name__ == "__get__":
                return StandIn(recorder.slot(args[0]))
            return recorder.replace(args[0], recorder.slot(args[1]))
        return func(*args, **kwargs or {})

    def _get_item(self, x: torch.Tensor, index: Any) -> Any:
        with torch._C._DisableTorchDispatch():
            return self._recorder.note(GET_ITEM, (x, index if isinstance(index, tuple) else (index,)), {})


def _set_item(part: StandIn, new: Any) -> None:
    if isinstance(new, StandIn) and new.slot.is_same_view(part.slot):  # as `x[1:] += y` ends
        return
    if not isinstance(new, torch.Tensor):
        part.fill_(new)
        return
    while new.dim() > part.dim() and new.shape[0] == 1:
        new = new.squeeze(0)
    part.copy_(new)


def _is_plain(index: Any) -> bool:
    """Whether an index is made only of numbers, slices of numbers, None and an ellipsis."""
    parts = index if type(index) is tuple else (index,)
    ends = [end for part in parts for end in ((part.start, part.stop, part.step) if type(part) is slice else (part,))]
    return all(end is None or end is Ellipsis or type(end) is int for end in ends)
