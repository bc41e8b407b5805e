"""One run of a command: what all handlers need to read the model and to hand over a result."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from rfgraph.cli import console
from rfgraph.cli.spelling import data_with_options, with_options
from rfgraph.errors import RFGraphError
from rfgraph.graph.shapes import as_shape
from rfgraph.render.formats import format_for, json_text
from rfgraph.render.options import Options

if TYPE_CHECKING:
    from rfgraph.api.report import Report
    from rfgraph.graph.layers import Graph
    from rfgraph.importers.files import PathLike
    from rfgraph.report.answer import Answer


class Job:
    """The library is imported by the methods that use it, so that --help is instant."""

    def __init__(self, arguments: Namespace, formats: tuple[str, ...]) -> None:
        from rfgraph.importers.code import path_or_code
        from rfgraph.importers.files import rereadable

        self.arguments = arguments
        self.output: str | None = None if arguments.output == "-" else arguments.output
        self.rate: float | None = None  # of the first input; known once the model is analysed
        if [*arguments.models, arguments.baseline].count("-") > 1:
            raise RFGraphError("standard input can be read only once; give a path for the other file")
        self.models = [rereadable(path_or_code(path)) for path in arguments.models]
        self.baseline = None if arguments.baseline is None else rereadable(path_or_code(arguments.baseline))
        self._protected = self._protect()
        self.format: str = arguments.format or (format_for(self.output) if self.output else "table")
        if self.format not in formats:
            raise RFGraphError(f"this command writes {' or '.join(formats)}, not {self.format}")

    def _protect(self) -> list[PathLike]:
        """The files that the output must not replace. A bad output is refused before any long work."""
        if self.output is None:
            return []
        from rfgraph.importers.files import files_of
        from rfgraph.render.saving import refuse_to_overwrite

        inputs = self.models if self.baseline is None else [*self.models, self.baseline]
        protected: list[PathLike] = [file for path in inputs for file in files_of(path)]
        protected += [path for path in (self.arguments.image, *(self.arguments.rules or ())) if path]
        protected += self.arguments.sample or ()
        refuse_to_overwrite(self.output, protected)
        return protected

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these options that the user gave, as keywords for the library."""
        values = {name: getattr(self.arguments, name) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    def has_samples(self) -> bool:
        for name in self.given("tolerance", "scale", "mean", "std"):
            if not self.arguments.sample:
                raise RFGraphError(f"--{name} is for a sample; add --sample FILE")
        return bool(self.arguments.sample)

    def analysis_options(self) -> dict[str, Any]:
        """The keywords for `analyze`."""
        options = self.given("source", "target", "size", "phase", "signature", "rules", "axes", "time_axis")
        if self.arguments.input_shape:
            options["input_shape"] = _pairs(self.arguments.input_shape)
        if self.arguments.assume:
            options["assume"] = {name: what.strip().lower() for name, what in _pairs(self.arguments.assume).items()}
            if "" in options["assume"]:
                raise RFGraphError("--assume takes OP=WHAT, such as OP=pointwise, OP=global or OP=KERNEL,STRIDE,PAD")
        if self.arguments.layers:
            options.pop("size", None)  # the chain is built at that size
        return options

    def model(self) -> PathLike | Graph:
        arguments = self.arguments
        if not arguments.layers:
            return self.models[0]
        from rfgraph.importers import layer_recipe

        size = as_shape(arguments.size or 224)
        is_signal = self.given("rate", "output_rate") and arguments.time_axis is None
        if arguments.input_shape and not arguments.source:
            size = as_shape(_pairs(arguments.input_shape).popitem()[1])[2:] or size
        elif len(size) == 1 and not is_signal:
            size *= 2
        return layer_recipe(arguments.layers, size).build({})

    def analysed(self) -> Report:
        """Also settles the rate, and prints the warnings."""
        from rfgraph.api.report import analyze
        from rfgraph.graph.layers import facts_of
        from rfgraph.report.rates import input_rate, rate_warnings

        arguments = self.arguments
        report = analyze(self.model(), **self.analysis_options())
        # Samples bring their own size, so an assumed one is no matter.
        console.warn(facts_of(report.graph).warnings if arguments.sample else report.warnings)
        if self.given("rate", "output_rate"):
            self.rate = input_rate(report, arguments.rate, arguments.output_rate, arguments.input)
            console.warn(rate_warnings(report, self.rate, arguments.output_rate is not None))
        return report

    def display(self) -> Options:
        on_screen = self.output is None
        return Options(
            all=bool(self.arguments.all),
            width=console.terminal_width() if on_screen else None,
            rate=self.rate,
            image=self.arguments.image,
            colour=on_screen and console.wants_colour(),
            spell=with_options,
            depth=self.arguments.depth,
            unfold=self.arguments.unfold or (),
        )

    def deliver(self, text: str) -> None:
        if self.output is None:
            console.show(text)
        else:
            from rfgraph.render.saving import write_file

            write_file(self.output, text, self._protected)

    def answer(self, answer: Answer, report: Report | None = None, input: str | None = None) -> int:
        """Deliver an answer, and return its exit status. With a report, it gets times in terms of that input."""
        from rfgraph.render.cells import rate_lines
        from rfgraph.render.grid import wrapped
        from rfgraph.report.answer import describe
        from rfgraph.report.rates import clock_of

        if self.format == "json":
            sys.set_int_max_str_digits(0)  # the number of paths can have thousands of digits
            self.deliver(json_text(data_with_options(answer.to_dict())))
        else:
            width = self.display().width
            clock = None if report is None else clock_of(report, report.input(input), self.rate)
            lines = [with_options(describe(answer, None if clock is None else clock.rate, width))]
            if report is not None:
                lines += [wrapped(line, width) for line in rate_lines(report, report.input(input), self.rate)]
            self.deliver("\n".join(lines) + "\n")
        return 0 if answer else 1


def _pairs(given: list[str]) -> dict[str, str]:
    """NAME=VALUE options; a name may itself hold an equals sign."""
    return {name: value for name, _, value in (item.rpartition("=") for item in given)}
