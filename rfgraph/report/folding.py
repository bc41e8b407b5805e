"""A long table's rows as a tree of parts: modules where names have them, and stages where they have none."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, groupby, islice
from math import ceil

from rfgraph.errors import RFGraphError
from rfgraph.report.core import Analysis
from rfgraph.report.rows import Row

_MOST_AT_TOP, _MOST_CHILDREN = 40, 24  # more parts than this are gathered into stages
_MOST_LEVELS = 16  # of a name
# Where a prefix ends: before a separator, and after the number in "res4b" or "Mixed_5c".
_BOUNDARY = re.compile(r"(?<=[^/._:])(?=[/._:])|(?<=\d)(?=[a-z]\d*(?:_|/|$))")


@dataclass(eq=False, repr=False)
class Part:
    """One row, or several that can be shown as one."""

    row: Row  # the one whose figures stand for the part: what it hands on
    rows: list[Row]
    children: list[Part] = field(default_factory=list)  # none for a single row
    module: str = ""  # its name, if it is a module; a stage goes by the name of `row`

    @property
    def has_field(self) -> bool:
        return any(row.rf for row in self.rows)

    def label(self, report: Analysis) -> str:
        """A name that `report.row` takes, and that gives `row`."""
        return self.module or report.names.short[self.row.key]


def at_depth(parts: list[Part], depth: int) -> list[Part]:
    """Depth 1 is these parts themselves, depth 2 their children."""
    while depth > 1 and any(part.children for part in parts):
        parts, depth = [child for part in parts for child in part.children or [part]], depth - 1
    return parts


def _one_deeper(parts: list[Part]) -> list[Part]:
    """Rows with no field all say the same, so they stay folded."""
    return [child for part in parts for child in (part.children if part.children and part.has_field else [part])]


def opened(parts: list[Part], keys: Collection[str]) -> list[Part]:
    """With each part opened as far as it takes to show these layers."""
    shown = []
    for part in parts:
        is_wanted = part.children and any(row.key in keys for row in part.rows)
        shown += opened(part.children, keys) if is_wanted else [part]
    return shown


class Tree:
    """Of rows of one input, given in the order in which they are computed."""

    def __init__(self, report: Analysis, rows: Sequence[Row]) -> None:
        self._report = report
        self._prefixes = {row.key: _prefixes(report, row) for row in rows}
        self._readers: dict[str, list[str]] = {row.key: [] for row in rows}
        for key, parents in _nearest(report, rows).items():
            for parent in parents:
                self._readers[parent].append(key)
        self.top = self._gathered(self._without_fields(self._split(list(rows), 0)), _MOST_AT_TOP)

    def within(self, room: int) -> list[Part]:
        """At most this many parts: the first level that fills half the room, or else the last that fits."""
        parts = self._gathered(self.top, room)
        while len(parts) < room // 2 and len(parts) < len(deeper := _one_deeper(parts)) <= room:
            parts = deeper
        for part in sorted(parts, key=lambda part: -len(part.rows)):  # if that is bare, open the largest
            if len(parts) < room // 2 and part.children and part.has_field:
                at = parts.index(part)
                parts = [*parts[:at], *self._gathered(part.children, room - len(parts) + 1), *parts[at + 1 :]]
        return parts

    def _split(self, rows: list[Row], level: int) -> list[Part]:
        """By the prefix of the names at this level. Each part stands where its last row does."""
        groups: dict[str, list[Row]] = {}
        for row in rows:
            prefixes = self._prefixes[row.key]
            groups.setdefault(prefixes[level] if level < len(prefixes) else prefixes[-1], []).append(row)
        parts: list[Part] = []
        for prefix, group in groups.items():
            is_deeper = len(group) > 1 and any(len(self._prefixes[row.key]) > level + 1 for row in group)
            inner = self._split(group, level + 1) if is_deeper else [Part(row, [row]) for row in group]
            if len(inner) > 1 and len(groups) > 1 and self._is_in_one_piece(group):
                parts.append(self._part(self._gathered(inner, _MOST_CHILDREN), prefix))
            else:
                parts += inner
        return sorted(parts, key=lambda part: self._order(part.rows[-1].key))

    def _without_fields(self, parts: list[Part]) -> list[Part]:
        """With each long run of global or dynamic parts as one."""
        merged: list[Part] = []
        for has_field, found in groupby(parts, key=lambda part: part.has_field):
            run = list(found)
            merged += run if has_field or len(run) <= 3 else [self._part(self._gathered(run, _MOST_CHILDREN))]
        return merged

    def _order(self, key: str) -> int:
        return self._report.nodes[key].order

    def _is_in_one_piece(self, group: list[Row]) -> bool:
        """A module has finished before anything else reads it. The layers called Conv_1, Conv_2, ... have not."""
        keys, end = {row.key for row in group}, self._order(group[-1].key)
        return all(self._order(reader) > end for key in keys for reader in self._readers[key] if reader not in keys)

    def _gathered(self, parts: list[Part], most: int) -> list[Part]:
        """In at most `most` parts: runs at one stride, and failing that, runs of equal length."""
        if len(parts) <= most:
            return parts
        runs = list(self._stages(parts))
        if not 1 < len(runs) < len(parts):
            length = ceil(len(parts) / min(most, _MOST_CHILDREN // 2))
            runs = [parts[start : start + length] for start in range(0, len(parts), length)]
        elif len(runs) > most:  # the stride goes up and down, so stages tell little
            length = ceil(len(runs) / most)
            runs = [list(chain(*runs[start : start + length])) for start in range(0, len(runs), length)]
        return [self._part(self._gathered(run, _MOST_CHILDREN)) if len(run) > 1 else run[0] for run in runs]

    def _part(self, children: list[Part], prefix: str = "") -> Part:
        rows = sorted((row for child in children for row in child.rows), key=lambda row: self._order(row.key))
        keys = {row.key for row in rows}
        exits = [row for row in rows if not self._readers[row.key] or not keys.issuperset(self._readers[row.key])]
        widest = exits[0]
        if len(exits) > 1:
            widest = max(reversed(exits), key=lambda row: (self._is_map(row), row.longest_rf))
        own = self._module_output(prefix, rows)
        if own is not None and (own.longest_rf >= widest.longest_rf or not self._is_map(widest)):
            return Part(own, rows, children, prefix)
        return Part(widest, rows, children)  # also for a list of branches, whose last says nothing of the others

    def _module_output(self, prefix: str, rows: list[Row]) -> Row | None:
        if not prefix or not all(self._report.nodes[row.key].module for row in rows):
            return None
        try:
            return self._report.row(prefix, rows[0].input)
        except RFGraphError:  # it ends beyond the part that is reported on
            return None

    def _is_map(self, row: Row) -> bool:
        """Not so a gate, which is pooled down to one cell."""
        size = self._report.input(row.input).size
        return any(step is not None and abs(step) < length for step, length in zip(row.stride or (), size))

    def _stages(self, parts: list[Part]) -> Iterator[list[Part]]:
        """Runs at one stride. A gate stays in its run; what follows the last map is a run of its own."""
        maps = {at: part.row.stride for at, part in enumerate(parts) if self._is_map(part.row)}
        last, stride, strides = max(maps, default=-1), None, []
        for at in range(len(parts)):
            stride = maps.get(at, stride if at < last else None)
            strides.append(stride)
        for _, run in groupby(zip(strides, parts), key=lambda pair: pair[0]):
            yield [part for _, part in run]


def _prefixes(report: Analysis, row: Row) -> list[str]:
    """ "res4", "res4b" and "res4b_branch2a" for the last of these; for a module, the paths of those around it."""
    module = report.nodes[row.key].module
    if module:
        return [*accumulate(module.split(".", _MOST_LEVELS), "{}.{}".format)]
    name = report.names.short[row.key]
    return [*(name[: each.start()] for each in islice(_BOUNDARY.finditer(name), _MOST_LEVELS)), name]


def _nearest(report: Analysis, rows: Sequence[Row]) -> dict[str, set[str]]:
    """For each of the rows, those among them that it reads, directly or through layers that are not."""
    shown = {row.key for row in rows}
    parents: dict[str, set[str]] = {}
    stands_for: dict[str, set[str]] = {}
    for key, layer in report.nodes.items():
        found = [stands_for[link.source] for link in layer.links]
        stands_for[key] = found[0] if len(found) == 1 else set().union(*found)
        if key in shown:
            parents[key], stands_for[key] = stands_for[key], {key}
    return parents
