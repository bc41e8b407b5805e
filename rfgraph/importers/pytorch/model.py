"""A live module as a `Model`: each size is a new run of its code."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from rfgraph.errors import RFGraphError
from rfgraph.graph.steps import Shape
from rfgraph.graph.value import Value
from rfgraph.importers.model import Declared
from rfgraph.importers.pytorch.evaluate import first_line
from rfgraph.importers.pytorch.inputs import Arguments, Port
from rfgraph.importers.pytorch.lowering import Failure, Lowering, Run
from rfgraph.importers.pytorch.modules import named_tensors, preserved, tensors_of, watch
from rfgraph.importers.pytorch.record import Layout, Version, Visit
from rfgraph.importers.pytorch.recorder import NeedsWholeNumbersError, Recorder, place_in_code
from rfgraph.importers.pytorch.stand_in import Slot, StandIn
from rfgraph.ops.assume import assumed_output, parse_assumption
from rfgraph.ops.builder import Builder

# What code raises when it dislikes a shape. Anything else would go wrong at every size.
_SIZE_ERRORS = (RuntimeError, ValueError, AssertionError, IndexError, ZeroDivisionError)


class TorchModel:
    fixes_size = False

    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        self.module, self.arguments = module, arguments
        self.inputs: dict[str, Declared] = {port.name: port.shape for port in arguments.ports}
        self.takes_tokens = not arguments.ports[0].dtype.is_floating_point

    def build(self, builder: Builder) -> Sequence[Value]:
        return self.lowered(builder)[1]

    def lowered(self, builder: Builder) -> tuple[Run, list[Value]]:
        inputs = {name: builder.input(name) for name in self.inputs}
        run = self._run(builder)
        return run, Lowering(run, builder, inputs).outputs()

    def _run(self, builder: Builder) -> Run:
        try:
            return self._recorded(builder)
        except NeedsWholeNumbersError as error:
            guessed = [port for port in self.arguments.ports if port.name in error.args and port.example is None]
            if not any(port.dtype.is_floating_point for port in guessed):
                raise RFGraphError("it looks up an embedding at numbers that are not whole; check its inputs") from None
            for port in guessed:
                port.dtype = torch.int64
            return self._run(builder)

    def _recorded(self, builder: Builder) -> Run:
        recorder = Recorder(tensors_of(self.module), lambda name: builder.rules.find(name) is not None)
        outputs, failure = {}, None
        with preserved(self.module), warnings.catch_warnings(action="ignore"):
            args, kwargs = self.arguments.filled(partial(_stand_in, builder.shapes))
            try:
                with recorder.running():
                    returned = self.call(recorder, builder, args, kwargs)
                    outputs = {name: recorder.version(tensor) for name, tensor in self.named_outputs(returned).items()}
            except (RFGraphError, NeedsWholeNumbersError):
                raise
            except Exception as error:
                failure = _failure(error, recorder)
        if failure is None and not outputs:
            raise RFGraphError("its forward returns no tensor")
        return Run(outputs, recorder.visits, self.module_paths(), recorder.peeks, recorder.evaluator, failure)

    def call(self, recorder: Recorder, builder: Builder, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self.module.eval()
        watch(self.module, recorder, partial(_sealed, builder))
        return self.module(*args, **kwargs)

    def module_paths(self) -> dict[str, int]:
        return {path: id(module) for path, module in self.module.named_modules()}

    @staticmethod
    def named_outputs(returned: Any) -> dict[str, torch.Tensor]:
        return {f"output.{name}" if name[:1].isdigit() else name: tensor for name, tensor in named_tensors(returned)}


def _stand_in(shapes: Mapping[str, Shape], port: Port) -> StandIn:
    shape = shapes[port.name]
    layout = Layout.of(torch.empty(shape, dtype=port.dtype, device="meta"))
    return StandIn(Slot(Version(layout, fetch=partial(port.content, shape), input=port.name, is_data=True)))


def _sealed(builder: Builder, visit: Visit) -> Callable[[list[Layout]], Layout] | None:
    """A module that the user has an assumption or a rule for is one layer. A dilation changes the layer's own rule."""
    for name in (visit.path, *visit.classes):
        if name in builder.assumptions:
            assumed = parse_assumption(builder.assumptions[name], name)
            return None if assumed.kind == "dilation" else partial(_assumed_layout, assumed)
    if builder.rules.entries and builder.rules.find(visit.classes[0]) is not None:
        return lambda layouts: layouts[0]
    return None


def _assumed_layout(assumed: Any, layouts: list[Layout]) -> Layout:
    output = assumed_output(assumed, [Value(layout.shape, "operand") for layout in layouts], None)
    return layouts[0]._replace(shape=output.shape or ())


def _failure(error: Exception, recorder: Recorder) -> Failure:
    """A run that stops at a shape still shows the layers before that."""
    frames = traceback.extract_tb(error.__traceback__)
    reason = f"{first_line(error)} ({place_in_code(frames)})"
    if not isinstance(error, _SIZE_ERRORS) or isinstance(error, NotImplementedError):
        raise RFGraphError(f"its forward raised {type(error).__name__}: {reason}") from error
    operation = recorder.failed[0] if recorder.failed and recorder.failed[1] is error else None
    return Failure(reason, operation, recorder.stopped_in or "", recorder.latest)
