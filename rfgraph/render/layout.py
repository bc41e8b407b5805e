"""Which rows a readable report shows: all that matter if they fit on a screen, and otherwise folded parts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rfgraph.errors import RFGraphError, argument
from rfgraph.graph.text import listing, plural, printable
from rfgraph.render import cells, wording
from rfgraph.render.grid import wrapped
from rfgraph.render.options import Options
from rfgraph.report import folding
from rfgraph.report.core import Analysis, Input
from rfgraph.report.folding import Part, Tree
from rfgraph.report.later import later_stages
from rfgraph.report.roles import may_convolve
from rfgraph.report.rows import Row
from rfgraph.report.selection import BEFORE, in_module, matching

SCREEN = 50  # lines
_NARROWEST, _WIDEST = 80, 100  # text is counted at the terminal's width, within these
_MOST_TABLES = 3
_MOST_FINDINGS = 6  # lines of text, like the next
_MOST_ANSWERS = 16
_FEWEST_ROWS = 6
_HINT = 3  # the hint on folding takes two lines at most, and a blank one
_FRAME = 3  # a table has a line of titles, and a blank line on each side


class Section(NamedTuple):
    """One table."""

    report: Analysis  # the one asked about, or that of a later stage
    source: Input
    heading: list[str]
    rows: list[Row]  # all that matter
    parts: list[Part]  # one for each line of the table
    rate: float | None
    folded_from: Tree | None = None

    def tree(self) -> Tree:
        return self.folded_from or Tree(self.report, self.rows)

    def within(self, room: int) -> Section:
        tree = self.tree()
        return self._replace(parts=tree.within(room), folded_from=tree)

    def columns(self, everything: bool = False) -> dict[str, list[str]]:
        return cells.folded_columns(self.report, self.parts, everything, self.rate)


class Layout(NamedTuple):
    """All that a readable report says, in order. Arguments are spelt as the options ask."""

    sections: list[Section]
    hints: list[str]  # how to see what is folded or left out
    findings: list[str]
    answers: list[str]


def layout(report: Analysis, options: Options, lines: int = SCREEN) -> Layout:
    """Unless the options ask for more, it takes at most this many lines, the warnings included."""
    _check_depth(options.depth)
    sections = [section_of(report, source, options, options.rate) for source in cells.shown_inputs(report, options.all)]
    sections += [section_of(each.report, each.report.input(), options, None) for each in later_stages(report)]
    findings = [options.spell(line) for line in wording.finding_lines(report)]
    answers = [options.spell(line) for line in wording.answer_lines(report, options.rate)]
    whole = Layout(sections, [], findings, answers)
    width = min(max(options.width or _WIDEST, _NARROWEST), _WIDEST)
    room = lines - _height((f"rfgraph: warning: {options.spell(each)}" for each in report.warnings), width)
    if options.all or options.depth == "all":
        return whole
    if options.depth is not None:
        folded = [each._replace(parts=folding.at_depth(each.tree().top, int(options.depth))) for each in sections]
        return _unfolded(whole._replace(sections=folded), options)
    if _text_height(whole, width) + sum(len(each.parts) for each in sections) <= room:
        return _unfolded(whole, options)
    for tables in range(_MOST_TABLES, 0, -1):
        brief = _abridged(whole, tables, options, width)
        if _text_height(brief, width) + _HINT + _FEWEST_ROWS * len(brief.sections) <= room:
            break
    folded = _folded(brief.sections, room - _text_height(brief, width) - _HINT)
    return _unfolded(brief._replace(sections=folded), options)


def _check_depth(depth: object) -> None:
    if depth not in (None, "all") and not (isinstance(depth, int) and depth > 0):
        raise RFGraphError(f"{argument('depth')} should be a whole number from 1, or all; not {depth!r}")


def section_of(report: Analysis, source: Input, options: Options, rate: float | None) -> Section:
    heading = [f"{printable(report.title)}: {cells.heading(report, source)}", *cells.rate_lines(report, source, rate)]
    root = report.nodes[source.key]
    if report.measured_from_layer and not source.name.startswith(BEFORE) and may_convolve(report, root):
        name = report.names.short[root.key]
        whole = argument("source", BEFORE + name)
        heading.append(options.spell(f"Measured from the output of {name}; {whole} starts at its input."))
    rows = cells.shown_rows(report, source, options.all)
    return Section(report, source, heading, rows, [Part(row, [row]) for row in rows], rate)


def _height(lines: Iterable[str], width: int) -> int:
    return sum(wrapped(line, width).count("\n") + 1 for line in lines)


def _text_height(found: Layout, width: int) -> int:
    """All but the rows of the tables."""
    headings = sum(_height(each.heading, width) + _FRAME for each in found.sections)
    notes = _height((f"- {line}" for line in found.findings), width) + bool(found.findings)
    return headings + _height(found.hints, width) + notes + _height(found.answers, width)


def _abridged(whole: Layout, tables: int, options: Options, width: int) -> Layout:
    """For a model with so many inputs or outputs that folding its tables would not be enough."""
    main = whole.sections[0].report
    states = main.wiring(main.input()).states
    sections = [each for each in whole.sections if each.source.key not in states][:tables]
    findings = _first(whole.findings, _MOST_FINDINGS + 2 * (len(sections) == 1), width - 2)
    answers = _first(whole.answers, _MOST_ANSWERS, width)
    counts = {
        "table": len(whole.sections) - len(sections),
        "finding": len(whole.findings) - len(findings),
        "answer": len(whole.answers) - len(answers),
    }
    lost = [plural(count, f"more {noun}") for noun, count in counts.items() if count]
    hints = [options.spell(f"{argument('depth', 'all')} shows {listing(lost)}.")] if lost else []
    return Layout(sections, hints, findings, answers)


def _first(lines: list[str], room: int, width: int) -> list[str]:
    kept = lines[:room]
    while len(kept) > 1 and (_height(kept, width) > room or kept[-1].endswith(":")):  # a lead with nothing after it
        kept.pop()
    return kept


def _folded(sections: list[Section], room: int) -> list[Section]:
    """Share the room out. What a short table leaves goes to the longer ones."""
    folded = list(sections)
    waiting = sorted(range(len(sections)), key=lambda at: -len(sections[at].rows))
    while waiting:
        share = max(room // len(waiting), _FEWEST_ROWS)
        at = waiting.pop()
        if len(sections[at].rows) > share:
            folded[at] = sections[at].within(share)
        room -= len(folded[at].parts)
    return folded


def _unfolded(found: Layout, options: Options) -> Layout:
    """With the parts that the user named opened, and a line on how to open the others."""
    sections = found.sections
    for name in [options.unfold] if isinstance(options.unfold, str) else options.unfold:
        keys = _keys_in(found.sections, name)
        sections = [each._replace(parts=folding.opened(each.parts, keys)) for each in sections]
    closed = [(each, part) for each in sections for part in each.parts if part.children]
    if not closed:
        return found._replace(sections=sections)
    section, largest = max(closed, key=lambda pair: len(pair[1].rows))
    one, more = argument("unfold", largest.label(section.report)), argument("depth", _next_depth(section))
    hint = f"Folded. To see more: {one}, {more} or {argument('depth', 'all')}."
    return found._replace(sections=sections, hints=[options.spell(hint), *found.hints])


def _next_depth(section: Section) -> int:
    """The least that shows more rows."""
    parts, depth = section.tree().top, 1
    while len(parts) <= len(section.parts) and any(part.children for part in parts):
        parts, depth = folding.at_depth(parts, 2), depth + 1
    return depth


def _keys_in(sections: list[Section], name: str) -> set[str]:
    """The layers of a folded row, of a module, or of a name or pattern."""
    report = sections[0].report
    layers = in_module(report.nodes, name) or matching(report.nodes, report.names, name)
    named = [part for each in sections for part in each.parts if part.label(each.report) == name]
    return {layer.key for layer in layers} | {row.key for part in named for row in part.rows}
