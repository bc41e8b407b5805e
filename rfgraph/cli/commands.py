"""What each command does."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rfgraph.api.report import Report, analyze
from rfgraph.cli import console
from rfgraph.cli.spelling import with_options
from rfgraph.errors import RFGraphError
from rfgraph.graph.shapes import as_shape
from rfgraph.importers import layer_recipe
from rfgraph.render.formats import json_text, render
from rfgraph.render.options import Options
from rfgraph.render.saving import format_for, refuse_to_overwrite, write_file
from rfgraph.report.answer import Answer, describe

if TYPE_CHECKING:
    from rfgraph.report.regions import Part


def execute(arguments: Namespace) -> int:
    if arguments.output == "-":
        arguments.output = None
    if arguments.output is not None:
        refuse_to_overwrite(arguments.output, _files_read(arguments))
        arguments.format = arguments.format or format_for(arguments.output)
    arguments.format = arguments.format or "table"
    if arguments.image and arguments.format != "html":
        raise RFGraphError("--image is for the page; add -o report.html")
    if arguments.command == "report":
        return _report(arguments) if len(arguments.models) == 1 else _summaries(arguments)
    if arguments.format not in ("table", "json"):
        raise RFGraphError(f"'{arguments.command}' writes text or JSON, not {arguments.format}")
    answer = _QUESTIONS[arguments.command](arguments)
    if arguments.format == "json":
        sys.set_int_max_str_digits(0)  # the number of paths can have thousands of digits
        _deliver(arguments, json_text(answer.to_dict()))
    else:
        _deliver(arguments, with_options(describe(answer, arguments.rate, _display(arguments).width)) + "\n")
    return 0 if answer else 1


def _files_read(arguments: Namespace) -> list[str]:
    return [path for path in (*arguments.models, arguments.image) if path]


def _deliver(arguments: Namespace, text: str) -> None:
    if arguments.output is None:
        console.show(text)
    else:
        write_file(arguments.output, text, _files_read(arguments))


def _display(arguments: Namespace) -> Options:
    on_screen = arguments.output is None
    width = console.terminal_width() if on_screen else None
    return Options(arguments.all, width, arguments.rate, arguments.image, on_screen and console.wants_colour())


def _pairs(given: list[str] | None) -> dict[str, str]:
    """NAME=VALUE options; a name may itself hold an equals sign."""
    return {name: value for name, _, value in (item.rpartition("=") for item in given or ())}


def _options(arguments: Namespace) -> dict[str, Any]:
    assume = {name: what.strip().lower() for name, what in _pairs(arguments.assume).items()}
    if "" in assume:
        raise RFGraphError("--assume takes OP=pointwise, OP=global or OP=KERNEL,STRIDE,PAD")
    shapes = _pairs(arguments.input_shape) or None
    return {
        "input_shape": shapes,
        "source": arguments.source,
        "target": arguments.target,
        "size": arguments.size,
        "phase": arguments.phase,
        "assume": assume,
    }


def _model(arguments: Namespace, options: dict[str, Any]) -> Any:
    if not arguments.layers:
        return arguments.models[0]
    size = as_shape(arguments.size or 224)
    if arguments.input_shape and not arguments.source:
        size = as_shape(_pairs(arguments.input_shape).popitem()[1])[2:] or size
    elif len(size) == 1 and not arguments.rate:
        size *= 2
    options["size"] = None
    return layer_recipe(arguments.layers, size).build({})


def _analysed(arguments: Namespace) -> Report:
    options = _options(arguments)
    report = analyze(_model(arguments, options), **options)
    for warning in report.warnings:
        console.complain("warning", warning)
    if arguments.rate and all(len(source.axes) != 1 for source in report.inputs):
        console.complain("warning", "--rate adds times only where an input has one spatial axis")
    return report


def _report(arguments: Namespace) -> int:
    _deliver(arguments, render(_analysed(arguments), arguments.format, _display(arguments)))
    return 0


def _summaries(arguments: Namespace) -> int:
    from rfgraph.render.summary import summary_text
    from rfgraph.report.summary import summarize

    summaries = summarize(arguments.models, **_options(arguments))
    text = summary_text(summaries, arguments.format, _display(arguments))
    for summary in summaries:
        if summary.warnings:
            console.complain("warning", f"{summary.model}: {summary.warnings}")
        if summary.error:
            console.complain(
                "error",
                summary.error if summary.error.startswith(summary.model) else f"{summary.model}: {summary.error}",
            )
    failed = any(summary.error for summary in summaries)
    if failed and arguments.output is not None:
        console.complain("warning", f"{arguments.output} was not written; the result follows")
        arguments.output = None
    _deliver(arguments, text)
    return 2 if failed else 0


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


def _region(arguments: Namespace) -> Answer:
    index, report = _index(arguments.unit), _analysed(arguments)
    return (report.affected if arguments.reverse else report.region)(arguments.layer, index, arguments.input)


def _check(arguments: Namespace) -> Answer:
    from rfgraph.api.check import check

    options = _options(arguments)
    requirements = {name: getattr(arguments, name) for name in ("min_rf", "max_rf", "causal", "seamless")}
    result = check(_model(arguments, options), arguments.baseline, **requirements, **options)
    for warning in result.warnings:
        console.complain("warning", warning)
    return result


def _verify(arguments: Namespace) -> Answer:
    from rfgraph.api.verify import verify

    options = _options(arguments)
    return verify(
        arguments.model,
        options["input_shape"],
        arguments.source,
        target=arguments.target,
        size=arguments.size,
        progress=True,
    )


_QUESTIONS: dict[str, Callable[[Namespace], Answer]] = {
    "region": _region,
    "tile": lambda arguments: _analysed(arguments).tiling(arguments.tile, arguments.input),
    "explain": lambda arguments: _analysed(arguments).explain(arguments.layer, arguments.input),
    "check": _check,
    "verify": _verify,
}
