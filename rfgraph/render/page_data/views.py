"""A view is one table of the report with its pictures. There is one for each input, and for each later stage."""

from __future__ import annotations

from typing import Any

from rfgraph.errors import RFGraphError
from rfgraph.graph.text import axis_names, printable
from rfgraph.render import cells, tiling, wording
from rfgraph.render.layout import SCREEN, Section, layout, section_of
from rfgraph.render.options import Options
from rfgraph.render.outline import Outline
from rfgraph.render.page_data.layers import Routes, layer_data
from rfgraph.render.page_data.lines import Lines
from rfgraph.render.page_data.tables import Tables
from rfgraph.render.page_data.units import all_units
from rfgraph.render.svg import Chart, Growth
from rfgraph.report.answer import describe
from rfgraph.report.core import Analysis
from rfgraph.report.later import later_stages
from rfgraph.report.outcome import outcomes
from rfgraph.report.rates import clock_of
from rfgraph.report.rows import Row
from rfgraph.report.tiling import tiling as plan_for

_CHART_SIZES = (340, 220), (660, 185)  # for a narrow and a wide window


def page_data(report: Analysis, options: Options) -> dict[str, Any]:
    # A stretched report has regions only at the file's own size.
    drawn = report.at_own_size if report.is_stretched and report.at_own_size is not None else report
    tables, sections = Tables(), _sections(drawn, options)
    lines = [Lines(each) for each in sections]
    views, main = [], _verdict(report, options, options.rate)
    for section, own in zip(sections, lines):
        is_later, name = section.report is not drawn, printable(section.source.name)
        verdict = _verdict(section.report, options, None) if is_later else main
        about = {"name": f"from {name}" if is_later else name, "isLater": is_later, "verdict": verdict}
        views.append(about | _view(section, own, options, tables))

    def answer(statement: wording.Statement) -> dict[str, Any]:
        return {
            "text": options.spell(statement.lines()[0]),
            "place": _place_of(statement.row, sections, lines),
            "details": list(map(answer, statement.details)),
        }

    return {
        "views": views,
        "answers": list(map(answer, wording.statements(drawn, options.rate))),
        "tables": tables.to_dict(),
    }


def _sections(report: Analysis, options: Options) -> list[Section]:
    """The terminal's tables, and one for each input that it leaves out. Those of carried state stay out."""
    found = {each.source: each for each in layout(report, options).sections}
    states = report.wiring(report.input()).states
    wanted = [(report, each, options.rate) for each in report.inputs if each in found or each.key not in states]
    wanted.sort(key=lambda each: each[1] is not report.input())
    wanted += [(each.report, each.report.input(), None) for each in later_stages(report)]
    for own, source, rate in wanted:
        if source not in found:
            section = section_of(own, source, options, rate)
            found[source] = section._replace(parts=section.tree().within(SCREEN)) if section.rows[SCREEN:] else section
    return [found[source] for _, source, _ in wanted]


def _place_of(row: Row | None, sections: list[Section], lines: list[Lines]) -> tuple[int, int] | None:
    """The view and the line that show a row."""
    for view, section in enumerate(sections):
        if row is not None and section.report.rows[section.source.name].get(row.key) is row:
            number = lines[view].number_of(row.key)
            return None if number is None else (view, number)
    return None


def _verdict(report: Analysis, options: Options, rate: float | None) -> dict[str, str] | None:
    """What `tile` prints: its verdicts, and the whole of it."""
    try:
        plan = plan_for(report, report.input(), None)
    except RFGraphError:  # there is no axis to cut along
        return None
    return {
        "summary": printable(options.spell(tiling.in_brief(plan, rate))),
        "text": options.spell(describe(plan, rate, None)),
    }


def _view(section: Section, lines: Lines, options: Options, tables: Tables) -> dict[str, Any]:
    report, source = section.report, section.source
    outline = Outline.of(report, source, options.all)
    places = {row.key: place for place, row in enumerate(outline.rows)}
    # A module's figures are those of its output, which may be an activation that has no line of its own.
    rows = {row.key: row for row in [*outline.rows, *(line.part.row for line in lines.all)]}
    layers = {key: layer_data(section, lines, row) for key, row in rows.items()}
    for key, units in all_units(section, rows, tables):
        layers[key] |= units
    growth = Growth(report, source, outline)
    routes = Routes(report, places, growth.at)
    for row in outline.rows:
        layers[row.key]["route"] = routes.add(row)
    clock = clock_of(report, source, section.rate)
    charts = [Chart(growth, *size) for size in _CHART_SIZES if source.axes]
    return {
        "heading": " ".join([cells.heading(report, source) + ".", *section.heading[1:]]),
        "clock": None if clock is None else clock._asdict(),
        "size": source.size,
        "axes": [f"{name}s" for name in axis_names(len(source.axes))],
        "columns": lines.columns(options.all),
        "lines": lines.to_list({key: number for number, key in enumerate(layers)}, places),
        "layers": list(layers.values()),
        "parents": outline.parents,
        "routes": routes.stages,
        "charts": [{"width": each.width, "svg": each.svg(), "points": each.points()} for each in charts],
        "first": _first_line(section, lines),
    }


def _first_line(section: Section, lines: Lines) -> int:
    """That of the answer; but if its field covers the input the picture says little, so the widest that fits."""
    source = section.source
    top = {number: line.part for number, line in enumerate(lines.all) if line.parent is None}
    ends = [each.local for each in outcomes(section.report) if each.output.input == source.name and each.local]
    last = next((number for number, part in top.items() if ends and ends[0] in part.rows), max(top))

    def fits(row: Row) -> bool:
        return row.rf is not None and all((own or 0) <= 0.9 * length for own, length in zip(row.rf, source.size))

    if fits(top[last].row):
        return last
    earlier = (number for number, part in top.items() if 0 < number < last and fits(part.row))
    return max(earlier, key=lambda number: top[number].row.longest_rf, default=last)
