"""What each command does. Each imports its part of the library itself, so that --help is instant."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from rfgraph.cli import console
from rfgraph.cli.job import Job
from rfgraph.errors import RFGraphError
from rfgraph.render.formats import render

if TYPE_CHECKING:
    from rfgraph.report.regions import Part


def report(job: Job) -> int:
    if job.arguments.image and job.format != "html":
        raise RFGraphError("--image is for the page; add -o report.html")
    if len(job.models) > 1:
        return _summaries(job)
    job.deliver(render(job.analysed(), job.format, job.display()))
    return 0


def _summaries(job: Job) -> int:
    from rfgraph.render.summary import summary_text
    from rfgraph.report.summary import summarize

    summaries = summarize(job.models, **job.given("rate", "output_rate"), **job.analysis_options())
    text = summary_text(summaries, job.format, job.display())
    for summary in summaries:
        if summary.warnings:
            console.complain("warning", f"{summary.model}: {summary.warnings}")
        if summary.error:
            is_placed = summary.error.startswith(summary.model)
            console.complain("error", summary.error if is_placed else f"{summary.model}: {summary.error}")
    failed = any(summary.error for summary in summaries)
    if failed and job.output is not None:
        console.complain("warning", f"{job.output} was not written; the result follows")
        job.output = None
    job.deliver(text)
    return 2 if failed else 0


def region(job: Job) -> int:
    index, analysed = _index(job.arguments.unit), job.analysed()
    ask = analysed.affected if job.arguments.reverse else analysed.region
    answer = ask(job.arguments.layer, index, job.arguments.input)
    return job.answer(answer, analysed, answer.input)


def _index(text: str) -> list[Part]:
    parts: list[Part] = []
    for word in re.split(r"\s*[,x]\s*", text.strip(" []()")):
        match = re.fullmatch(r"(-?\d{1,18})(?:(?:\.\.|-)(-?\d{1,18}))?|[:*]", word)
        if match is None:
            raise RFGraphError(
                f"'{text.strip()}' is not a position; write 3,4 for one, or 3..5,4..6 for a range with both ends"
            )
        parts.append(slice(None) if match[1] is None else (int(match[1]), int(match[2] or match[1])))
    return parts


def tile(job: Job) -> int:
    if job.has_samples():
        return _overlaps(job)
    analysed = job.analysed()
    plan = analysed.tiling(job.arguments.tile, job.arguments.input)
    return job.answer(plan, analysed, plan.input)


def _overlaps(job: Job) -> int:
    if len(job.arguments.sample) > 1:
        raise RFGraphError("tile takes one --sample; choose the hardest")
    analysed = job.analysed()
    options = job.given("tolerance", "tile", "input", "scale", "mean", "std")
    return job.answer(analysed.overlaps(job.arguments.sample[0], **options, rate=job.rate, progress=True))


def explain(job: Job) -> int:
    analysed = job.analysed()
    explanation = analysed.explain(job.arguments.layer, job.arguments.input)
    return job.answer(explanation, analysed, explanation.input)


def effective(job: Job) -> int:
    from rfgraph.api.questions import effective_table
    from rfgraph.render.cells import shown_rows
    from rfgraph.report.effective import SHARE

    if job.has_samples():
        return _measured(job)
    arguments, analysed = job.arguments, job.analysed()
    share = arguments.share or SHARE
    if arguments.layer is None and job.format != "svg":
        source = analysed.input(arguments.input)
        table = effective_table(analysed, shown_rows(analysed, source, bool(arguments.all)), share, source.name)
        return job.answer(table, analysed, source.name)
    field = analysed.effective(arguments.layer, share, arguments.input)
    if job.format == "svg":
        from rfgraph.render.effective_plot import plot

        job.deliver(plot(field))
        return 0
    return job.answer(field, analysed, field.input)


def _measured(job: Job) -> int:
    analysed, options = job.analysed(), job.given("layer", "share", "input", "scale", "mean", "std")
    field = analysed.measured(job.arguments.sample, **options, rate=job.rate, progress=True)
    if job.format == "svg":
        from rfgraph.render.measured import plot

        job.deliver(plot(field))
        return 0
    return job.answer(field, analysed, field.input)


def check(job: Job) -> int:
    from rfgraph.api.check import check

    requirements = job.given("min_rf", "max_rf", "min_effective", "no_holes")
    requirements |= job.given("causal", "max_lookahead", "seamless", "rate", "output_rate")
    result = check(job.model(), job.baseline, **requirements, **job.analysis_options())
    console.warn(result.warnings)
    return job.answer(result)


def verify(job: Job) -> int:
    from rfgraph.api.verify import verify

    return job.answer(verify(job.models[0], **job.analysis_options(), progress=True))
