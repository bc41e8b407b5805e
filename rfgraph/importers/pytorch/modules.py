"""Follows which module is running, and leaves every module as it was found."""

from __future__ import annotations

import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

import torch
from torch import nn

from rfgraph.importers.pytorch.record import Layout, Operation, Operator, Visit
from rfgraph.importers.pytorch.recorder import Recorder
from rfgraph.importers.pytorch.stand_in import Slot, StandIn

# Given a module's visit and the layouts of its operands: None to look inside it. Otherwise it is one layer, and this
# guesses the layout of its output, in case its own code cannot be run.
Sealer = Callable[[Visit], Callable[[list[Layout]], Layout] | None]

_DEEPEST_OUTPUT = 8


@contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """Puts back every attribute of every module, what its lists and dicts held, and the random state."""
    holders: list[Any] = []
    for module in model.modules():
        holders += [
            vars(module),
            *(each for each in vars(module).values() if isinstance(each, dict | list | set | deque)),
        ]
    contents = [list(each.items()) if isinstance(each, dict) else list(each) for each in holders]
    modes = [(module, module.training) for module in model.modules() if isinstance(module, torch.jit.ScriptModule)]
    numpy_random = sys.modules.get("numpy.random")
    states = random.getstate(), numpy_random and numpy_random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        for holder, content in zip(holders, contents):
            if holder or content:
                _refill(holder, content)
        for module, mode in modes:  # TorchScript keeps attributes outside Python
            module.training = mode
        random.setstate(states[0])
        if numpy_random and states[1]:
            numpy_random.set_state(states[1])


def _refill(holder: Any, content: list[Any]) -> None:
    if isinstance(holder, dict):
        if len(holder) == len(content) and all(key in holder and holder[key] is value for key, value in content):
            return
    elif len(holder) == len(content) and all(now is before for now, before in zip(holder, content)):
        return
    holder.clear()
    (holder.extend if isinstance(holder, list | deque) else holder.update)(content)


def named_tensors(thing: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in what a module takes or returns, each with its path, such as "out" or "hidden_states.2"."""
    if isinstance(thing, torch.Tensor):
        yield name, thing
    elif depth < _DEEPEST_OUTPUT:
        for key, part in _parts(thing):
            yield from named_tensors(part, f"{name}.{key}" if name else str(key), depth + 1)


def _parts(thing: Any) -> list[tuple[Any, Any]]:
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(zip(getattr(thing, "_fields", range(len(thing))), thing))
    if is_dataclass(thing) and not isinstance(thing, type):
        return [(each.name, getattr(thing, each.name, None)) for each in fields(thing)]
    if isinstance(thing, nn.Module | type) or callable(thing):
        return []
    return [(key, each) for key, each in getattr(thing, "__dict__", {}).items() if isinstance(each, torch.Tensor)]


def watch(model: nn.Module, recorder: Recorder, sealer: Sealer) -> None:
    """Wrap each `forward`, within `preserved`. Unlike a hook, that also sees code which calls `forward` itself."""
    for path, module in model.named_modules():
        if not isinstance(module, torch.jit.ScriptModule) and type(module).forward is not nn.Module.forward:
            vars(module)["forward"] = _watched(module, path, recorder, sealer)
            vars(module)["_compiled_call_impl"] = None


def _watched(module: nn.Module, path: str, recorder: Recorder, sealer: Sealer) -> Callable[..., Any]:
    forward = module.forward
    classes = tuple(each.__name__ for each in type(module).__mro__[:-2])

    @wraps(forward)
    def watched(*args: Any, **kwargs: Any) -> Any:
        visit = recorder.visit = Visit(path, classes, id(module), recorder.visit)
        recorder.stopped_in = None
        try:
            guess = sealer(visit)
            returned = forward(*args, **kwargs) if guess is None else _as_one(forward, args, kwargs, recorder, guess)
            visit.outputs = [recorder.version(tensor) for _, tensor in named_tensors(returned)]
            recorder.visits.append(visit)
            return returned
        except Exception:
            recorder.stopped_in = recorder.stopped_in or path
            raise
        finally:
            recorder.visit = visit.caller

    return watched


def _as_one(
    forward: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    recorder: Recorder,
    guess: Callable[[list[Layout]], Layout],
) -> Any:
    """The module's code is run only for the shapes of its outputs."""
    visit = recorder.visit
    assert visit is not None
    operands = tuple(recorder.version(tensor) for _, tensor in named_tensors([args, kwargs]))
    if not any(operand.is_data for operand in operands):
        return forward(*args, **kwargs)
    visits, peeks = len(recorder.visits), len(recorder.peeks)
    try:
        returned = forward(*args, **kwargs)
        outputs = [tensor for _, tensor in named_tensors(returned)]
    except Exception:  # native code, say, which needs real memory
        layout = guess([operand.layout for operand in operands if operand.is_data])
        returned = torch.empty(layout.shape, dtype=layout.dtype)
        outputs = [returned]
    del recorder.visits[visits:], recorder.peeks[peeks:]
    parameters = tuple(f"input{position}" for position in range(len(operands)))
    whole = Operation(Operator(visit.classes[0], _refuse, parameters, {}), operands, {}, visit)
    versions = whole.give([recorder.version(tensor).layout for tensor in outputs])
    if isinstance(returned, torch.Tensor):  # it may be the operand itself, which others still hold
        return StandIn(Slot(versions[0]))
    for tensor, version in zip(outputs, versions):
        recorder.replace(tensor, Slot(version))
    return returned


def _refuse(*_: torch.Tensor) -> None:
    raise RuntimeError("what it does is only assumed")
