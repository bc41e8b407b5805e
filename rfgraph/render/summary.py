"""One row for each of several models."""

from __future__ import annotations

from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.text import dims, duration, per_axis, printable, rate_text
from rfgraph.render.cells import stride_text
from rfgraph.render.delimited import csv_rows, markdown_table
from rfgraph.render.formats import json_text
from rfgraph.render.grid import grid
from rfgraph.render.options import Options
from rfgraph.report.summary import Summary

_TEXT_COLUMNS = ("model", "note")


def summary_text(summaries: list[Summary], format: str, options: Options) -> str:
    records: list[dict[str, Any]] = [summary.to_dict() for summary in summaries]
    for record in records:
        record |= {name: options.spell(record[name]) for name in ("warnings", "error") if record[name]}
    if format == "json":
        return json_text(records)
    if format == "csv":
        return csv_rows(list(records[0]), (list(record.values()) for record in records))
    if format not in ("table", "markdown"):
        raise RFGraphError(f"the {format} format shows one model; for several use table, json, csv or markdown")
    columns = {
        "model": [printable(each.model) for each in summaries],
        "input": [dims(each.size) if each.size else "-" for each in summaries],
        "rf": [per_axis(each.rf) for each in summaries],
        "time": [duration(each.seconds, 1) if each.seconds else "" for each in summaries],
        "input rate": [rate_text(each.rate) if each.rate else "" for each in summaries],
        "stride": [stride_text(each.stride) for each in summaries],
        "narrowest": [per_axis(each.path_min) for each in summaries],
        "note": [_note(each) for each in summaries],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    return "\n".join((markdown_table if format == "markdown" else grid)(columns, _TEXT_COLUMNS)) + "\n"


def _note(summary: Summary) -> str:
    if summary.error is not None:
        return "could not be read"
    notes = {
        "global": summary.global_via,
        str(summary.status): summary.status != "exact",
        "size assumed": summary.assumed,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
