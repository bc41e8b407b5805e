"""From the words on the command line to a command and its arguments."""

import argparse
import re
from typing import NoReturn

from rfgraph import __version__
from rfgraph.cli.commands import COMMANDS, REPORT, Command
from rfgraph.cli.options import MODEL, OWN, RESULT, output_options
from rfgraph.errors import RFGraphError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RFGraphError(f"{message}; see '{self.prog} --help'")


def parse(argv: list[str]) -> tuple[Command, argparse.Namespace]:
    command = next((each for each in COMMANDS if argv[:1] == [each.name]), REPORT)
    parser = _parser(command)
    arguments = parser.parse_intermixed_args(_rejoined(argv[1:] if command.name else argv))
    _name_operands(parser, command, arguments)
    return command, arguments


def _parser(command: Command) -> _Parser:
    program = f"rfgraph {command.name}".strip()
    parser = _Parser(
        program,
        description=command.description,
        epilog=_epilog(program, command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        usage=f"%(prog)s {command.operands} [options]",
    )
    # Every option has a value under every command, so that shared code need not ask which one runs.
    parser.set_defaults(**{option.name: None for each in (REPORT, *COMMANDS) for option in each.options})
    parser.add_argument("operands", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"rfgraph {__version__}")
    adders = {OWN: parser.add_argument} | {
        each: parser.add_argument_group(each).add_argument for each in (MODEL, RESULT)
    }
    for option in (*output_options(command.formats), *command.options):
        adders[option.group](*option.flags, **option.settings)
    return parser


def _epilog(program: str, command: Command) -> str:
    examples = {f"{program} {words}": meaning for words, meaning in command.examples.items()}
    width = max((len(example) for example, meaning in examples.items() if meaning), default=0)
    lines = ["examples:", *(f"  {example:{width}}  {meaning}".rstrip() for example, meaning in examples.items())]
    if command is REPORT:
        lines += ["", "commands (see rfgraph COMMAND --help):"]
        lines += [f"  {each.name:9} {each.description}" for each in COMMANDS]
        lines += ["", "exit status: 0 a result; 1 check or verify did not pass; 2 bad input"]
    return "\n".join(lines)


def _rejoined(argv: list[str]) -> list[str]:
    """Rejoin a shape typed as [1, 3, 224, 224] without quotes, and keep "-1,-1" from passing for an option."""
    words: list[str] = []
    for word in argv:
        if words and re.fullmatch(r"(.*=)?[\[(]?[-\d., ]+,", words[-1]) and re.fullmatch(r"[-\d.,]+[\])]?", word):
            words[-1] += word
        else:
            words.append(word)
    return [f" {word}" if re.fullmatch(r"-\d[-\d.,:]*", word) else word for word in words]


def _name_operands(parser: _Parser, command: Command, arguments: argparse.Namespace) -> None:
    """Sets `models` to a list of paths, and each other operand under its own name."""
    names, given = command.operands.split(), list(arguments.operands)
    takes_several = "..." in command.operands and not arguments.layers
    if "..." in command.operands:
        names = names[:1]
    if arguments.layers:
        names.remove("MODEL")
    required = [name for name in names if name.isalpha()]
    if len(given) < len(required):
        parser.error(f"{' and '.join(required[len(given) :])} must be given")
    if len(given) > len(names) and not takes_several:
        parser.error(f"'{given[-1]}' is one argument too many")
    arguments.models, arguments.baseline = [], None
    for name in names:
        if name == "MODEL":
            arguments.models = given if takes_several else [given.pop(0)]
        else:
            setattr(arguments, name.strip("[]").lower(), given.pop(0) if given else None)
