"""The little that differs between NumPy arrays, tensors, and arrays on disk. No library is imported to find out."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

AnyArray = Any  # has a shape, and takes a tuple of slices
Slices = tuple[slice, ...]


def is_tensor(array: AnyArray) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_lazy(array: AnyArray) -> bool:
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def as_numpy(array: AnyArray) -> AnyArray:
    return array.detach().cpu().numpy() if is_tensor(array) else np.asarray(array)


def detached(array: AnyArray) -> AnyArray:
    """A tensor's gradient graph would keep every piece alive."""
    return array.detach() if is_tensor(array) else np.asarray(array)


def copied(part: AnyArray, shape: Sequence[int]) -> AnyArray:
    """A contiguous copy that a function may write to, with zeros after its end up to this shape."""
    part = detached(part)
    copy = part.new_zeros(shape) if is_tensor(part) else np.zeros(shape, part.dtype)
    copy[tuple(slice(length) for length in part.shape)] = part
    return copy


def empty_like(array: AnyArray, shape: Sequence[int]) -> AnyArray:
    return array.new_empty(shape) if is_tensor(array) else np.empty(shape, array.dtype)


def write(target: AnyArray, place: Slices, values: AnyArray) -> None:
    if not is_tensor(target):
        values = as_numpy(values)
    elif not is_tensor(values):
        values = sys.modules["torch"].tensor(np.ascontiguousarray(values))
    target[place] = values


def may_share_cells(one: AnyArray, other: AnyArray) -> bool:
    if one is other:
        return True
    if isinstance(one, np.memmap) and isinstance(other, np.memmap) and one.filename == other.filename is not None:
        return one.offset < other.offset + other.nbytes and other.offset < one.offset + one.nbytes
    if is_tensor(one) and is_tensor(other):
        return bool(one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr())
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return np.shares_memory(one, other)
    place = getattr(one, "store_path", None)  # of a Zarr array
    return place is not None and place == getattr(other, "store_path", None)
