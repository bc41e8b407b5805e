"""Positions as time: how many of each input, and of the output, pass in a second."""

from __future__ import annotations

import re
from math import floor, isfinite
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import rate_text

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input

_FASTEST_AUDIO = 400_000  # studio recordings stop at 384 kHz
_FASTEST_FRAMES = 4_000  # of a spectrogram or video; a faster rate is the waveform's
_SECONDS = {"ms": 1e-3, "s": 1}


class Clock(NamedTuple):
    """One input's time."""

    at: int  # the time axis's place among the spatial axes
    rate: float  # positions a second


class Pace(NamedTuple):
    """An output that runs in time with an input."""

    output: str
    stride: float  # input positions for each of its own


def time_place(source: Input) -> int | None:
    return None if source.time_axis is None else source.axes.index(source.time_axis)


def pace(report: Analysis, source: Input) -> Pace | None:
    """The output with the most positions a second; None if none has a stride in time."""
    strides = _strides(report, source)
    if not strides:
        return None
    key = min(strides, key=lambda each: strides[each])
    return Pace(report.nodes[key].tensor, strides[key])


def _strides(report: Analysis, source: Input, keys: list[str] | None = None) -> dict[str, float]:
    """Along the time axis, of these layers or of the outputs."""
    at, rows = time_place(source), report.rows[source.name]
    strides = {}
    for key in report.output_keys if keys is None else keys:
        own = rows[key].stride if key in rows else None
        if at is not None and own is not None and (stride := own[at]):
            strides[key] = abs(stride)
    return strides


def clock_of(report: Analysis, source: Input, rate: float | None) -> Clock | None:
    """`rate` is the first input's. Another's follows from a layer that reads both.

    If that layer steps by 1 frame of the first and by 4 samples of the second, the second runs 4 times as fast.
    """
    at, first = time_place(source), report.input()
    if not rate or at is None:
        return None
    if source is first:
        return Clock(at, rate)
    shared = [key for key in report.rows[source.name] if key in report.rows[first.name]]
    own, firsts = _strides(report, source, shared), _strides(report, first, shared)
    return next((Clock(at, rate * own[key] / firsts[key]) for key in own if key in firsts), None)


def rate_meaning(report: Analysis, source: Input, rate: float | None) -> str | None:
    """As in "86.13 positions of mel a second, which is 22,050 of audio"."""
    clock = clock_of(report, source, rate)
    if clock is None:
        return None
    text = f"{rate_text(clock.rate)} positions of {source.name} a second"
    if len(source.axes) > 1:
        text += f" along axis {source.time_axis}"
    found = pace(report, source)
    if found is not None and found.stride != 1:
        text += f", which is {rate_text(clock.rate / found.stride)} of {found.output}"
    return text


def input_rate(
    report: Analysis, rate: float | None, output_rate: float | None, input: str | None = None
) -> float | None:
    """The first input's positions a second, from the output's, or from those of the input with this name."""
    if rate is not None and output_rate is not None:
        raise RFGraphError(f"give {argument('rate')} or {argument('output_rate')}, not both")
    given = output_rate if rate is None else rate
    if given is None:
        return None
    if not isinstance(given, Real) or not isfinite(given) or given <= 0:
        raise RFGraphError(f"a rate is a number above 0, such as 16000, not {given!r}")
    source = report.input(None if rate is None else input)
    if source.time_axis is None:
        return None
    if rate is not None:
        relative = clock_of(report, source, 1)
        if relative is None:
            raise RFGraphError(f"'{source.name}' does not run in time with '{report.input().name}', so it has no rate")
        return rate / relative.rate
    found = pace(report, source)
    if found is None:
        raise RFGraphError(
            f"no output moves in step with '{source.name}', so {argument('output_rate')} says nothing of it; "
            f"give the input's with {argument('rate')}"
        )
    return given * found.stride


def rate_warnings(report: Analysis, rate: float | None, is_outputs: bool) -> list[str]:
    """For a rate that the user gave, as `input_rate` returned it: is it of use, and can it be meant?"""
    source = report.input()
    if rate is None:
        return [f"no times are given: {_no_time_axis(source)}"]
    found = pace(report, source)
    if is_outputs:
        if 1 <= rate <= _FASTEST_AUDIO:
            return []
        return [
            f"that output rate makes {rate_text(rate)} positions of '{source.name}' a second; "
            f"if it is the input's, give it as {argument('rate')}"
        ]
    if found is not None and found.stride < 1 and rate / found.stride > _FASTEST_AUDIO:
        return [
            f"{rate_text(rate)} positions of '{source.name}' a second make {rate_text(rate / found.stride)} of "
            f"'{found.output}', far more than audio has; if that rate is the output's, give it as "
            f"{argument('output_rate')}"
        ]
    if rate > _FASTEST_FRAMES and sum(length > 1 for length in source.size) > 1:
        return [
            f"{rate_text(rate)} is taken as frames of '{source.name}' a second; "
            "if it is the waveform's rate, divide it by the hop"
        ]
    return []


def _no_time_axis(source: Input) -> str:
    if not source.axes:
        return f"'{source.name}' has no spatial axis"
    choices = " or ".join(map(str, source.axes))
    return f"it is not known which axis of '{source.name}' is time; name it ({choices}) with {argument('time_axis')}"


def whole_positions(report: Analysis, amount: int | str, rate: float | None) -> int:
    """From 160, "160", "20ms" or "0.5 s". A time is rounded down, so that a limit is never loosened."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(ms|s)?", str(amount).strip().lower())
    if match is None or (match[2] is None and not match[1].isdecimal()):
        raise RFGraphError(f"'{amount}' is neither a whole number of positions, such as 160, nor a time, such as 20ms")
    if match[2] is None:
        return int(match[1])
    if report.input().time_axis is None:
        raise RFGraphError(f"cannot turn {amount} into positions: {_no_time_axis(report.input())}")
    if rate is None:
        raise RFGraphError(f"a time such as {amount} needs {argument('rate')} or {argument('output_rate')}")
    return floor(round(float(match[1]) * _SECONDS[match[2]] * rate, 6))
