"""A change that the user made to the window of the layer that is being built.

It takes effect where a window is laid on its map, so the layer's own padding rule and rounding still hold, and a window
that would no longer fit is never tried. An importer's rules know nothing of it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from rfgraph.ops.windows import Kernel

WindowEdit = Mapping[str, Any]  # new values for fields of `Kernel`

_CURRENT: ContextVar[WindowEdit | None] = ContextVar("window_edit", default=None)


@contextmanager
def applying(edit: WindowEdit | None) -> Iterator[None]:
    token = _CURRENT.set(edit)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def is_edited() -> bool:
    return bool(_CURRENT.get())


def edited(kernel: Kernel) -> Kernel:
    edit = _CURRENT.get()
    return kernel._replace(**edit) if edit else kernel
