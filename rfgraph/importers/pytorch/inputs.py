"""A module declares no inputs, so they come from the user: shapes or example tensors, by position or by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from rfgraph.errors import RFGraphError, argument, no_such
from rfgraph.graph.shapes import as_shape, is_one_number
from rfgraph.graph.steps import Shape
from rfgraph.importers.pytorch.record import leaves, mapped

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(eq=False)
class Port:
    """One tensor that the module is called with."""

    name: str
    shape: Shape | None  # None if rfgraph has to find one
    dtype: torch.dtype
    example: torch.Tensor | None = None

    def content(self, shape: Shape) -> torch.Tensor:
        """For code that looks at values: the example, repeated to fit; else noise, or ones if they must be whole."""
        if self.example is not None and not self.example.is_meta and self.example.dim() == len(shape):
            content = self.example.detach().cpu()
            for dim, length in enumerate(shape):
                content = content.index_select(dim, torch.arange(length) % content.shape[dim])
            return content
        if self.dtype.is_floating_point or self.dtype.is_complex:
            return torch.randn(shape, dtype=self.dtype, generator=torch.Generator().manual_seed(0))
        return torch.ones(shape, dtype=self.dtype)


@dataclass(eq=False)
class Arguments:
    """What the module is called with, and a `Port` in place of each tensor."""

    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def ports(self) -> list[Port]:
        return list(leaves((self.args, self.kwargs), Port))

    def filled(self, tensor_for: Callable[[Port], torch.Tensor]) -> tuple[list[Any], dict[str, Any]]:
        return mapped(self.args, Port, tensor_for), mapped(self.kwargs, Port, tensor_for)


def arguments_for(model: nn.Module, given: Any) -> Arguments:
    """`given` is one input, a tuple of them, or a dict of them by name. A tuple of numbers is one input's shape."""
    parameters = _parameters(model)
    names = [each.name for each in parameters if each.kind in _BY_POSITION]
    if isinstance(given, Mapping):
        named = dict(given)
        listed = [named.pop("")] if "" in named else []
    else:
        named = {}
        listed = list(given) if isinstance(given, list | tuple) and not _is_shape(given) else [given]
    if len(listed) > len(names) and all(each.kind is not each.VAR_POSITIONAL for each in parameters):
        raise RFGraphError(f"its forward takes ({', '.join(names)}), but {argument('input_shape')} has {len(listed)}")
    names += [f"input{position or ''}" for position in range(len(names), len(listed))]
    if all(each.kind is not each.VAR_KEYWORD for each in parameters):
        for name in named.keys() - {each.name for each in parameters}:
            raise no_such("input", name, [each.name for each in parameters])

    dtype = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    if given is None:
        listed = [Port(names[0], None, dtype)]
    arguments = Arguments(
        [_with_ports(each, name, dtype) for name, each in zip(names, listed)],
        {name: _with_ports(each, name, dtype) for name, each in named.items()},
    )
    needed = [each.name for each in parameters if each.default is each.empty and each.kind in _BY_POSITION]
    missing = [name for name in needed[len(listed) :] if name not in named]
    if missing:
        raise RFGraphError(f"its forward also takes '{missing[0]}'; give every input with {argument('input_shape')}")
    if not arguments.ports:
        raise RFGraphError(f"{argument('input_shape')} holds neither a shape nor a tensor")
    return arguments


def _parameters(model: nn.Module) -> list[inspect.Parameter]:
    if isinstance(model, torch.jit.ScriptModule):
        names = [each.name for each in model.forward.schema.arguments[1:]]  # type: ignore[attr-defined]
        return [inspect.Parameter(name.replace(".", "_"), _BY_POSITION[1], default=None) for name in names]
    if type(model).forward is nn.Module.forward and "forward" not in vars(model):
        raise RFGraphError("it has no forward; pass one of the modules that it holds")
    return list(inspect.signature(model.forward).parameters.values())


def _is_shape(given: Any) -> bool:
    if isinstance(given, str):
        return given.lstrip("([ ")[:1].isdigit()
    if isinstance(given, np.ndarray):
        return given.ndim == 1 and given.dtype.kind in "iu"
    is_listed = isinstance(given, list | tuple) and len(given) > 0
    return is_listed and all(is_one_number(each) and not isinstance(each, bool | torch.Tensor) for each in given)


def _with_ports(given: Any, name: str, dtype: torch.dtype) -> Any:
    """Anything that is neither a shape nor a tensor, such as a flag, is passed as it is."""
    if _is_shape(given):
        return Port(name, as_shape(given), dtype)
    if isinstance(given, np.ndarray):
        given = torch.tensor(given)
    if isinstance(given, torch.Tensor):
        return Port(name, tuple(given.shape), given.dtype, given)
    if type(given) is dict:
        return {key: _with_ports(each, f"{name}.{key}", dtype) for key, each in given.items()}
    if type(given) in (list, tuple):
        return type(given)(_with_ports(each, f"{name}.{at}", dtype) for at, each in enumerate(given))
    return given
