"""Really carries out recorded operations: for a mask whose values matter, or for code that looks at a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import prod
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from rfgraph import limits
from rfgraph.graph.constant import Array, UnavailableError
from rfgraph.importers.pytorch.record import READ_NO_VALUES, Operation, Version, history, leaves, mapped

_KEPT_ELEMENTS = 1 << 22  # a larger result is worked out again if it is wanted again


class Evaluator:
    """It changes no tensor that exists, and not the random state."""

    def __init__(self) -> None:
        self._known: dict[Version, torch.Tensor] = {}
        # Those that the running code still holds are kept, or each look at a value would start from the input again.
        self.in_use: Callable[[], set[Version]] = set

    def finish_run(self) -> None:
        self.in_use = set
        self._known = {version: tensor for version, tensor in self._known.items() if not version.is_data}

    def tensor(self, version: Version) -> torch.Tensor:
        return self._tensors([version])[version]

    def array(self, version: Version) -> Array:
        return as_array(self.tensor(version))

    def outcome(self, operation: Operation) -> Any:
        """What an operation returns, which need not be a tensor."""
        operands = self._tensors(operation.operands)
        with for_real():
            return carry_out(operation, operands)

    def _tensors(self, wanted: list[Version]) -> dict[Version, torch.Tensor]:
        def is_at_hand(version: Version) -> bool:
            return version in self._known or _reads_nothing(version.operation)

        operations = history(wanted, is_at_hand)
        uses = Counter([*wanted, *(operand for each in operations for operand in each.operands)])
        largest = max([prod(version.layout.shape) for version in uses if version.operation or version.input] or [0])
        if largest > limits.REAL_TENSOR:
            raise UnavailableError(f"a tensor of {largest:,} elements, past the limit of {limits.REAL_TENSOR:,}")
        in_use = self.in_use()
        with for_real():
            held = {version: self._at_hand(version) for version in uses if not version.operation or is_at_hand(version)}
            for operation in operations:
                held.update(zip(operation.results, leaves(carry_out(operation, held), torch.Tensor)))
                uses.subtract(operation.operands)
                for operand in operation.operands:
                    if not uses[operand] and operand not in in_use:
                        held.pop(operand, None)
        self._known = {each: tensor for each, tensor in self._known.items() if not each.is_data or each in in_use}
        self._known |= {each: held[each] for each in wanted if held[each].numel() <= _KEPT_ELEMENTS}
        self._known |= {each: held[each] for each in in_use & held.keys()}
        return held

    def _at_hand(self, version: Version) -> torch.Tensor:
        if version in self._known:
            return self._known[version]
        if version.operation is not None:
            operands = {each: each.layout.empty("cpu") for each in version.operation.operands}
            made: torch.Tensor = carry_out(version.operation, operands)
            return made
        return content_of(version)


def _reads_nothing(operation: Operation | None) -> bool:
    return operation is not None and operation.operator.name in READ_NO_VALUES


def content_of(version: Version) -> torch.Tensor:
    """Of an input, or of a tensor that exists."""
    assert version.fetch is not None
    tensor = version.fetch()
    if tensor.is_meta:
        raise UnavailableError("the values of a tensor on the meta device")
    return tensor.detach().cpu()


def carry_out(operation: Operation, contents: dict[Version, torch.Tensor]) -> Any:
    """What it would write to is copied first, and returned. So are vectors: norms update their statistics unasked."""
    operator = operation.operator
    arguments = operator.bound(operation.args, operation.kwargs)
    written: list[torch.Tensor] = []

    def copy_to_write(version: Version) -> torch.Tensor:
        written.append(contents[version].clone())
        return written[-1]

    def to_read(version: Version) -> torch.Tensor:
        return contents[version].clone() if version.is_stored and len(version.layout.shape) == 1 else contents[version]

    for name, given in arguments.items():
        arguments[name] = mapped(given, Version, copy_to_write if name in operator.written else to_read)
    if "device" in operator.parameters:
        arguments["device"] = torch.device("cpu")
    by_position = [arguments.pop(name) for name in operator.parameters[: len(operation.args)]]
    function = getattr(operator.function, "impl_aten", operator.function)  # a primitive itself has no gradient
    try:
        returned = function(*by_position, **arguments)
    except (RuntimeError, IndexError, ValueError) as error:
        raise UnavailableError(f"the result of {operator.name}, which fails: {first_line(error)}") from None
    if operator.name.startswith(("empty", "new_empty")):  # memory as it was found would differ from run to run
        returned.zero_()
    return written or returned


def as_array(tensor: torch.Tensor) -> Array:
    if tensor.is_complex():
        return tensor.resolve_conj().numpy(force=True).astype(object)  # no step may take it for real numbers
    is_usual = not tensor.is_floating_point() or tensor.dtype in (torch.float32, torch.float64)
    return (tensor if is_usual else tensor.float()).numpy(force=True)


@cache
def array_type(dtype: torch.dtype) -> np.dtype[Any]:
    return as_array(torch.empty(0, dtype=dtype, device="cpu")).dtype


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


@contextmanager
def for_real() -> Iterator[None]:
    """Out of reach of any recording that is under way."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield
