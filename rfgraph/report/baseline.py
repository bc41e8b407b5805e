"""Saved JSON reports, and comparing two reports without regard to their layers' names."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.text import per_axis
from rfgraph.importers.files import PathLike, read_report_text, title_of
from rfgraph.report.document import SCHEMA

Data = Mapping[str, Any]

_FIGURES = ("rf", "stride", "start", "path_max", "path_min")
_WINDOWS = re.compile("conv|pool|stft", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    layer: str
    what: str  # a field of the row, or "added", "removed" or "inputs"
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.what in ("added", "removed"):
            return f"{self.layer}: {self.what} (rf {per_axis(self.before or self.after)})"
        before, after = (
            per_axis(value) if isinstance(value, list) else str(value) for value in (self.before, self.after)
        )
        return f"{self.layer}: {self.what} was {before}, is {after}"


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
    if not isinstance(data, Mapping) or not isinstance(data.get("schema"), int):
        raise RFGraphError(f"{title}: it is not an rfgraph report; save a model's report as JSON to get one")
    if data["schema"] > SCHEMA:
        raise RFGraphError(f"{title}: it has schema {data['schema']}, from a later rfgraph; upgrade to read it")

    def is_row(row: Any) -> bool:
        texts = (
            all(isinstance(row[name], str) for name in ("name", "op", "tensor", "input", "status"))
            and "global_via" in row
        )
        return texts and all(
            each is None or isinstance(each, int | float) for name in _FIGURES for each in row[name] or ()
        )

    try:
        whole = all(map(is_row, data["layers"])) and all(isinstance(name, str) for name in data["outputs"])
        whole &= all(
            isinstance(each["name"], str) and isinstance(each["shape"][axis], int)
            for each in data["inputs"]
            for axis in [*each["axes"], 0][: len(each["shape"])]
        )
    except (KeyError, TypeError, IndexError):
        whole = False
    if not whole:
        raise RFGraphError(f"{title}: the report is damaged, with parts missing or of the wrong type; save it again")
    return data


def changes(before: Data, after: Data) -> list[Change]:
    """Inputs and outputs are paired by name where the names are the same, and otherwise by position."""
    old, new = ([each for each in data["inputs"] if each["axes"]] for data in (before, after))
    found: list[Change] = []
    if [len(each["axes"]) for each in old] != [len(each["axes"]) for each in new]:
        return [Change("inputs", "spatial axes", *(str([len(each["axes"]) for each in side]) for side in (old, new)))]
    for old_name, new_name in _paired([each["name"] for each in old], [each["name"] for each in new]):
        rows = [
            [row for row in data["layers"] if row["input"] == name]
            for data, name in ((before, old_name), (after, new_name))
        ]
        ends = [
            {row["tensor"]: row for row in side if row["tensor"] in data["outputs"]}
            for side, data in zip(rows, (before, after))
        ]
        found += _stage_changes(*map(_stages, rows))
        for one, other in _paired(
            *([name for name in data["outputs"] if name in side] for data, side in zip((before, after), ends))
        ):
            found += _row_changes(ends[0].get(one or ""), ends[1].get(other or ""))
    return list({(change.layer, change.what): change for change in found}.values())


def _paired(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    common = set(old) & set(new)
    rest = zip_longest([name for name in old if name not in common], [name for name in new if name not in common])
    return [*((name, name) for name in new if name in common), *rest]


def _signature(row: Data) -> tuple[Any, ...]:
    return (
        *(tuple(None if each is None else round(each, 9) for each in row[name] or ()) for name in _FIGURES),
        bool(row["global_via"]),
        row["status"],
    )


def _stages(rows: list[Data]) -> dict[tuple[Any, ...], Data]:
    """The first window with each set of figures.

    Exporters differ in how they order branches and write activations, padding and reshapes; none of that is a change.
    A change in between shows at the next window, or at an output.
    """
    stages: dict[tuple[Any, ...], Data] = {}
    for row in rows:
        if row["rf"] and row["stride"] and _WINDOWS.search(row["op"]):
            stages.setdefault(_signature(row), row)
    # Window attention widens the field too, and a classifier's output would not show it.
    widest = max(rows, key=lambda row: sum(filter(None, row["rf"] or ())), default=None)
    if widest is not None and widest["rf"]:
        stages[tuple(widest["rf"]),] = widest
    return stages


def _stage_changes(old: dict[tuple[Any, ...], Data], new: dict[tuple[Any, ...], Data]) -> Iterator[Change]:
    gone, come = ([row for stage, row in one.items() if stage not in other] for one, other in ((old, new), (new, old)))
    by_name = {row["name"]: row for row in gone}
    named = {row["name"] for row in come} & by_name.keys()
    unnamed = iter([row for row in gone if row["name"] not in named])
    for row in come:
        yield from _row_changes(by_name[row["name"]] if row["name"] in named else next(unnamed, None), row)
    for row in unnamed:
        yield from _row_changes(row, None)


def _row_changes(old: Data | None, new: Data | None) -> Iterator[Change]:
    if old is not None and new is not None:
        for name, one, other in zip((*_FIGURES, "global", "status"), _signature(old), _signature(new)):
            if one != other:
                yield Change(new["name"], name, old.get(name, one), new.get(name, other))
    elif old is not None:
        yield Change(old["name"], "removed", old["rf"], None)
    elif new is not None:
        yield Change(new["name"], "added", None, new["rf"])
