"""Reading a saved JSON report."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.importers.files import PathLike, read_report_text, title_of
from rfgraph.report.comparing.stages import FIGURES, Data
from rfgraph.report.document import SCHEMA

_LARGEST = 1 << 63


def read_report(path: PathLike) -> Data | None:
    """The report in a file; None if the file is something else, such as a model."""
    try:
        text = read_report_text(path)
        data = None if text is None else json.loads(text)
    except RFGraphError as error:
        raise type(error)(f"{title_of(path)}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise RFGraphError(f"{title_of(path)}: it is not valid JSON: {error}") from None
    return None if text is None else validated(data, title_of(path))


def validated(data: Any, title: str) -> Data:
    """`details` and `verdicts` may be absent, as they are from a report of rfgraph 0.1."""
    if not isinstance(data, Mapping) or not isinstance(data.get("schema"), int):
        raise RFGraphError(f"{title}: it is not an rfgraph report; save a model's report as JSON to get one")
    if data["schema"] > SCHEMA:
        raise RFGraphError(f"{title}: it has schema {data['schema']}, from a later rfgraph; upgrade to read it")
    try:
        whole = (
            all(map(_is_input, data["inputs"]))
            and _are(data["outputs"], str)
            and all(map(_is_row, data["layers"]))
            and all(map(_is_detail, data.get("details", ())))
            and (data.get("verdicts") is None or _is_verdicts(data["verdicts"]))
        )
    except (KeyError, TypeError, IndexError):
        whole = False
    if not whole:
        raise RFGraphError(f"{title}: the report is damaged, with parts missing or of the wrong type; save it again")
    return data


def _are(values: Any, kind: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, kind) for value in values)


def _are_numbers(values: Any) -> bool:
    """Or None, for all or for one. NaN and infinity, which Python's JSON allows, are not."""
    return values is None or (_are(values, int | float | None) and all(abs(each or 0) < _LARGEST for each in values))


def _is_input(entry: Any) -> bool:
    return isinstance(entry["name"], str) and _are([entry["shape"][axis] for axis in entry["axes"]], int)


def _is_row(row: Any) -> bool:
    return (
        _are([row[name] for name in ("name", "op", "tensor", "input", "status")], str)
        and isinstance(row["global_via"], str | None)
        and all(_are_numbers(row[name]) for name in FIGURES)
    )


def _is_detail(entry: Any) -> bool:
    window = entry["window"]
    if window is not None:
        numbers = [window[name] for name in ("kernel", "stride", "dilation", "before", "after")]
        if not isinstance(window["rounding"], str) or not all(
            _are(each, int) and _are_numbers(each) for each in numbers
        ):
            return False
    return (
        _are([entry[name] for name in ("name", "tensor", "input", "mode")], str)
        and _are_numbers(entry["length"])
        and _are(entry["global"], str | None)
    )


def _is_verdicts(verdicts: Any) -> bool:
    return (
        _are([verdicts["seamless"], *verdicts["causal"]], bool | None)
        and _are_numbers(verdicts["lookahead"])
        and len(verdicts["lookahead"]) == len(verdicts["causal"])
        and isinstance(verdicts["time_place"], int | None)
    )
