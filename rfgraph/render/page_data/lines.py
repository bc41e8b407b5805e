"""The lines of the table: those that the terminal shows, each followed by all that it folds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from rfgraph.graph.text import printable
from rfgraph.render import cells
from rfgraph.render.layout import Section
from rfgraph.render.page_data.joins import head_names
from rfgraph.report.folding import Part
from rfgraph.report.outcome import field_maker
from rfgraph.report.rows import Row


class Line(NamedTuple):
    part: Part
    parent: int | None  # the number of the line that folds it


class Lines:
    def __init__(self, section: Section) -> None:
        self._section = section
        self._report, source = section.report, section.source
        self._rows = self._report.rows[source.name]
        self.all: list[Line] = []
        if all(row.key != source.key for row in section.rows):
            self._add(Part(self._rows[source.key], [self._rows[source.key]]), None)
        for part in section.parts:
            self._add(part, None)
        self._singles = {line.part.row.key: number for number, line in enumerate(self.all) if not line.part.children}

    def _add(self, part: Part, parent: int | None) -> None:
        number = len(self.all)
        self.all.append(Line(part, parent))
        for child in part.children:
            self._add(child, number)

    def number_of(self, key: str) -> int | None:
        """The layer's own line; for an activation or a reshape, that of the layer whose field it hands on."""
        if key in self._singles or key not in self._rows:
            return self._singles.get(key)
        return self._singles.get(field_maker(self._report, self._rows[key]).key)

    def stand_in(self, part: Part) -> Row:
        """The row in the drawing of the network at which a part ends."""
        number = self.number_of(part.row.key)
        return part.rows[-1] if number is None else self.all[number].part.row

    def columns(self, everything: bool) -> dict[str, list[str]]:
        return cells.folded_columns(self._report, [line.part for line in self.all], everything, self._section.rate)

    def to_list(self, layers: dict[str, int], places: dict[str, int]) -> list[dict[str, Any]]:
        """By key, `layers` has each row's number among the page's layers, and `places` its place in the outline."""
        aliases: dict[int | None, list[str]] = {}
        for name, key in self._aliases():
            aliases.setdefault(self.number_of(key), []).append(printable(name))
        tags = {self.number_of(key): name for key, name in head_names(self._report).items()}
        return [
            {
                "id": name,
                "parent": parent,
                "folds": bool(part.children),
                "layer": layers[part.row.key],
                "place": places[self.stand_in(part).key],
                "aliases": list(dict.fromkeys(aliases.get(number, ()))),
                "tag": tags.get(number),
            }
            for number, ((part, parent), name) in enumerate(zip(self.all, self._ids()))
        ]

    def _ids(self) -> Iterator[str]:
        """What the address calls each line. A layer with the name of the line that folds it gets a number."""
        used: Counter[str] = Counter()
        for part, _ in self.all:
            name = printable(part.label(self._report))
            used[name] += 1
            yield name if used[name] == 1 else f"{name} ({used[name]})"

    def _aliases(self) -> Iterator[tuple[str, str]]:
        """Further names by which a search finds a layer, with its key."""
        for key in self._singles:
            layer = self._report.nodes[key]
            if layer.tensor != layer.name:
                yield layer.tensor, key
        for module, layer in self._report.names.modules.items():
            yield module, layer.key
