"""A live module as a `Model`: each size is a new run of its code."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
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
from rfgraph.importers.pytorch.modules import Sealer, named_tensors, preserved, watch
from rfgraph.importers.pytorch.record import Layout, Version, Visit, leaves
from rfgraph.importers.pytorch.recorder import NeedsWholeNumbersError, Recorder, place_in_code
from rfgraph.importers.pytorch.stand_in import Slot, StandIn
from rfgraph.ops.assume import Assumed, assumed_output, parse_assumption
from rfgraph.ops.builder import Builder

# What code raises when it dislikes a shape. Anything else would go wrong at every size.
_SIZE_ERRORS = (RuntimeError, ValueError, AssertionError, IndexError, ZeroDivisionError)


class TorchModel:
    fixes_size = False

    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        self.module, self.arguments = module, arguments
        self.inputs: dict[str, Declared] = {port.name: port.shape for port in arguments.ports}
        self.takes_tokens = not arguments.ports[0].dtype.is_floating_point

    @property
    def dtype(self) -> torch.dtype:
        return next((each.dtype for each in self.stored() if each.is_floating_point()), torch.float32)

    def build(self, builder: Builder) -> Sequence[Value]:
        return self.lowered(builder)[1]

    def lowered(self, builder: Builder) -> tuple[Run, list[Value]]:
        inputs = {name: builder.input(name) for name in self.inputs}
        run = self._run(builder, self._resized(builder))
        return run, Lowering(run, builder, inputs).outputs()

    def _resized(self, builder: Builder) -> dict[tuple[int, int], Shape]:
        """Where the user measures from a layer and gives it a shape, the code after it has to see that shape.

        Layers have names only once a run is over. So a first run finds which result that is.
        """
        if builder.shapes.keys() <= self.inputs.keys():
            return {}
        shapes = {name: builder.shapes[name] for name in self.inputs}
        run, _ = self.lowered(Builder(builder.title, shapes, builder.assumptions, builder.rules))
        first = {key: version for version, key in reversed(run.keys.items()) if key in builder.shapes}
        return {
            (version.operation.number, version.operation.results.index(version)): builder.shapes[key]
            for key, version in first.items()
            if version.operation is not None
        }

    def _run(self, builder: Builder, resized: Mapping[tuple[int, int], Shape]) -> Run:
        try:
            return self._recorded(builder, resized)
        except NeedsWholeNumbersError as error:
            guessed = [port for port in self.arguments.ports if port.name in error.args and port.example is None]
            if not any(port.dtype.is_floating_point for port in guessed):
                raise RFGraphError("it looks up an embedding at numbers that are not whole; check its inputs") from None
            for port in guessed:
                port.dtype = torch.int64
            return self._run(builder, resized)

    def _recorded(self, builder: Builder, resized: Mapping[tuple[int, int], Shape]) -> Run:
        recorder = Recorder(set(map(id, self.stored())), lambda name: builder.rules.find(name) is not None, resized)
        outputs, failure, keeps_state = {}, None, False
        # What the code prints is no part of a report.
        with preserved(self.module), warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            args, kwargs = self.arguments.filled(partial(_stand_in, builder.shapes))
            try:
                with _uncompiled(), recorder.running():
                    returned = self.call(args, kwargs, (recorder, partial(_sealed, builder)))
                    outputs = {name: recorder.version(tensor) for name, tensor in self.named_outputs(returned).items()}
                    keeps_state = recorder.keeps_state(self.stored())
            except (RFGraphError, NeedsWholeNumbersError):
                raise
            except Exception as error:
                failure = _failure(error, recorder)
        if failure is None and not outputs:
            raise RFGraphError("its forward returns no tensor")
        paths, writes = self.module_paths(), recorder.writes_stored
        return Run(outputs, recorder.visits, paths, recorder.peeks, recorder.evaluator, failure, writes, keeps_state)

    def call(self, args: list[Any], kwargs: dict[str, Any], watcher: tuple[Recorder, Sealer] | None = None) -> Any:
        """Only within `preserved`."""
        self.module.eval()
        if watcher is not None:
            watch(self.module, *watcher)
        return self.module(*args, **kwargs)

    def stored(self) -> list[torch.Tensor]:
        """The parameters, the buffers, and any other tensors that the modules hold."""
        held = [tensor for module in self.module.modules() for tensor in leaves(vars(module), torch.Tensor)]
        is_scripted = any(isinstance(module, torch.jit.ScriptModule) for module in self.module.modules())
        return [*self.module.parameters(), *self.module.buffers(), *held] if is_scripted else held

    def module_paths(self) -> dict[str, int | None]:
        return {path: id(module) for path, module in self.module.named_modules()}

    @staticmethod
    def named_outputs(returned: Any) -> dict[str, torch.Tensor]:
        return {f"output.{name}" if name[:1].isdigit() else name: tensor for name, tensor in named_tensors(returned)}


def _uncompiled() -> AbstractContextManager[Any]:
    """Parts that the user has compiled run as plain Python. Without any, the compiler is not even imported."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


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


def _assumed_layout(assumed: Assumed, layouts: list[Layout]) -> Layout:
    output = assumed_output(assumed, [Value(layout.shape, "operand") for layout in layouts], None)
    return layouts[0]._replace(shape=output.shape or ())


def _failure(error: Exception, recorder: Recorder) -> Failure:
    """A run that stops at a shape still shows the layers before that."""
    frames = traceback.extract_tb(error.__traceback__)
    reason = f"{first_line(error)} ({place_in_code(frames)})"
    is_compilers = type(error).__module__.startswith("torch._dynamo")
    if not isinstance(error, _SIZE_ERRORS) or isinstance(error, NotImplementedError) or is_compilers:
        raise RFGraphError(f"its forward raised {type(error).__name__}: {reason}") from error
    operation = recorder.failed[0] if recorder.failed and recorder.failed[1] is error else None
    return Failure(reason, operation, recorder.stopped_in or "", recorder.latest)
