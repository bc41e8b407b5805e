"""The network with only the layers that are shown, for the pictures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rfgraph.render.cells import shown_rows
from rfgraph.report.rows import Row

if TYPE_CHECKING:
    from rfgraph.report.core import Analysis, Input


@dataclass(eq=False, repr=False)
class Outline:
    rows: list[Row]  # the input first
    parents: list[list[int]]  # for each row, the nearest shown layers that it reads
    depths: list[int]  # the most windows and other changes of field on a path to it

    @classmethod
    def of(cls, report: Analysis, source: Input, everything: bool) -> Outline:
        by_key = report.rows[source.name]
        rows = [by_key[source.key], *(row for row in shown_rows(report, source, everything) if row.key != source.key)]
        places = {row.key: place for place, row in enumerate(rows)}
        outline = cls(rows, [], [])
        nearest: dict[str, list[int]] = {}
        for key, row in by_key.items():
            layer = report.nodes[key]
            parents = list(dict.fromkeys(place for link in layer.links for place in nearest.get(link.source, ())))
            nearest[key] = [places[key]] if key in places else parents
            if key in places:
                deepens = layer.geometry is not None or all(rows[place].rf != row.rf for place in parents)
                outline.parents.append(parents)
                outline.depths.append(max((outline.depths[place] + deepens for place in parents), default=0))
        return outline
