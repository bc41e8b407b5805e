"""What a user may write on a node, checked."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from rfgraph.errors import RFGraphError, no_such
from rfgraph.graph.shapes import as_shape, is_one_number
from rfgraph.importers.model import Declared
from rfgraph.ops.windows import Kernel, Padding, round_down, round_up_within

Attributes = Mapping[str, Any]

WINDOW_FIELDS = {"kernel": "size", "stride": "stride", "pads": "padding", "dilation": "dilation"}  # those of `Kernel`
_OF_A_WINDOW = (*WINDOW_FIELDS, "rounding", "channel_axis")
KINDS = {
    "Input": ("shape",),
    "Conv": (*_OF_A_WINDOW, "channels"),
    "Pool": _OF_A_WINDOW,
    "Merge": ("channel_axis",),
}
_ROUNDINGS = {"down": round_down, "up": round_up_within}


def without_notes(attributes: Attributes) -> dict[str, Any]:
    """A name that begins with an underscore is a note of the user's own."""
    return {name: value for name, value in attributes.items() if not str(name).startswith("_")}


def require_known(attributes: Iterable[str], known: Iterable[str]) -> None:
    choices = list(known)
    for name in attributes:
        if name not in choices:
            raise RFGraphError(
                f"{no_such('attribute', name, choices)} It takes {', '.join(choices)}, "
                "and notes of your own whose names begin with _"
            )


def kind_of(attributes: Attributes) -> str:
    kind = attributes.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "it has no 'kind'" if kind is None else f"its kind is {kind!r}"
        raise RFGraphError(f"{problem}; a node of your own is one of {', '.join(KINDS)}")
    return kind


def whole_number(value: Any, name: str, least: int) -> int:
    if not is_one_number(value) or isinstance(value, bool) or operator.index(value) < least:
        raise RFGraphError(f"its {name} has {value!r}, where a whole number of at least {least} should be")
    return operator.index(value)


def _listed(value: Any) -> list[Any] | None:
    """None for one value."""
    return (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) and not is_one_number(value) else None
    )


def window_value(name: str, value: Any, axes: int) -> Any:
    """As `Geometry` has it, with an entry for each axis; or a padding rule."""
    if name == "pads" and isinstance(value, str):
        if value.lower() != "same":
            raise RFGraphError(f"its pads are {value!r}, but should be numbers or 'same'")
        return Padding.SAME
    listed = _listed(value)
    if listed is None:
        listed = [value] * axes
    if len(listed) != axes:
        pairs = "; an entry is a number or a (before, after) pair" if name == "pads" else ""
        raise RFGraphError(
            f"'{name}' is {value!r}, but should be one number, or have an entry for each axis: {axes}{pairs}"
        )
    if name == "pads":
        return tuple(_sides(entry) for entry in listed)
    return tuple(whole_number(entry, name, 1) for entry in listed)


def _sides(entry: Any) -> tuple[int, int]:
    sides = _listed(entry) or [entry, entry]
    if len(sides) != 2:
        raise RFGraphError(f"its pads have {entry!r}, where a number or a (before, after) pair should be")
    return whole_number(sides[0], "padding", 0), whole_number(sides[1], "padding", 0)


def stated_axes(attributes: Attributes) -> int | None:
    """The number of spatial axes, if some attribute is given for each."""
    lists = (_listed(attributes.get(name)) for name in WINDOW_FIELDS)
    return next((len(listed) for listed in lists if listed), None)


def kernel_of(attributes: Attributes) -> Kernel:
    """If all are single numbers they stay so, and suit a map with any number of axes."""
    if "kernel" not in attributes:
        raise RFGraphError("it has no 'kernel'")
    axes = stated_axes(attributes)
    fields = {}
    for name in WINDOW_FIELDS.keys() & attributes.keys():
        value = window_value(name, attributes[name], axes or 1)
        if axes is None and not isinstance(value, Padding):
            value = value[0][0] if name == "pads" else value[0]
        fields[WINDOW_FIELDS[name]] = value
    rounding = attributes.get("rounding", "down")
    if not isinstance(rounding, str) or rounding not in _ROUNDINGS:
        raise RFGraphError(f"its rounding is {rounding!r}, but should be 'down' or 'up'")
    return Kernel(**fields, rounding=_ROUNDINGS[rounding])


def channel_axis_of(attributes: Attributes) -> int | None:
    axis = attributes.get("channel_axis")
    if axis is not None and (not is_one_number(axis) or axis not in (1, -1)):
        raise RFGraphError(f"its channel_axis is {axis!r}, but should be 1, or -1 for channels last")
    return None if axis is None else int(axis)


def declared_shape(attributes: Attributes, axes: int) -> Declared:
    """Without a shape, the input has one channel and this many axes, of lengths that are left open."""
    if "shape" not in attributes:
        return (1, 1, *[""] * axes)
    shape = as_shape(attributes["shape"])
    if len(shape) < 3:
        raise RFGraphError(f"its shape is {shape}, but should be the batch, the channels, then the spatial lengths")
    return shape
