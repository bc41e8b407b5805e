"""The command line. Nothing heavy is imported here, so that --help is instant."""

import argparse
import re
from typing import NoReturn

from rfgraph import __version__
from rfgraph.errors import RFGraphError

_EXAMPLES = {
    "": """examples:
  rfgraph model.onnx                          the field of each layer
  rfgraph deploy.prototxt --size 480x640      at another input size
  rfgraph model.onnx --from pool4 --to pool5  one layer relative to another
  rfgraph model.onnx -o report.html           an interactive page
  rfgraph a.onnx b.prototxt                   one row a model
  rfgraph --layers conv1:11,4,0 pool1:3,2,0   layers as kernel,stride,pad

commands (see rfgraph COMMAND --help):
  region   the input box that a unit sees, or the units that a point affects
  tile     overlap for tiling; history and look-ahead for streaming
  explain  the widest and the narrowest path, step by step
  check    compare with a baseline, or test requirements; for CI
  verify   measure real dependence on ONNX Runtime, and compare

exit status: 0 a result; 1 check or verify found a difference; 2 bad input""",
    "region": """examples:
  rfgraph region model.onnx conv5 3,4              one unit
  rfgraph region model.onnx conv5 3..5,4..6        a range, both ends included
  rfgraph region model.onnx conv5 100,120 --reverse  the units that a pixel affects""",
    "tile": """examples:
  rfgraph tile unet.onnx --tile 512
  rfgraph tile vocoder.onnx --rate 86.13""",
    "explain": """examples:
  rfgraph explain model.onnx
  rfgraph explain model.onnx conv5""",
    "check": """examples:
  rfgraph check model.onnx baseline.json      saved by: rfgraph model.onnx -o baseline.json
  rfgraph check model.onnx deploy.prototxt
  rfgraph check model.onnx --min-rf 400 --causal""",
    "verify": """examples:
  rfgraph verify model.onnx
  rfgraph verify model.onnx --size 256""",
}
_DESCRIPTIONS = {
    "": "Tell which part of the input each layer's units see: their receptive field.",
    "region": "The exact input box of a unit or a range of units; or the reverse.",
    "tile": "How to run the model in pieces with the same result as in one go.",
    "explain": "How a layer's field comes about.",
    "check": "Exit 1 if the fields differ from a baseline's, or a requirement is not met.",
    "verify": "Run the graph to measure what each unit depends on, and exit 1 if the analysis differs.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RFGraphError(f"{message}; see '{self.prog} --help'")


def _rate(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)\s*(k?)(hz)?", text.strip().lower())
    if match is None or not float(match[1]):
        raise argparse.ArgumentTypeError(f"'{text}' should be a number above 0, such as 16000")
    return float(match[1]) * (1000 if match[2] else 1)


def parse(argv: list[str]) -> argparse.Namespace:
    command = argv[0] if argv and argv[0] in _DESCRIPTIONS else ""
    parser = _Parser(
        f"rfgraph {command}".strip(),
        description=_DESCRIPTIONS[command],
        epilog=_EXAMPLES[command],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        usage=f"%(prog)s {_OPERANDS[command]} [options]",
    )
    parser.add_argument("operands", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"rfgraph {__version__}")
    _add_own_options(parser, command)
    _add_model_options(parser, command)
    _add_output_options(parser, command)
    arguments = parser.parse_intermixed_args(_rejoined(argv[bool(command) :]))
    arguments.command = command or "report"
    _name_operands(parser, command, arguments)
    return arguments


_OPERANDS = {
    "": "MODEL [MODEL ...]",
    "region": "MODEL LAYER UNIT",
    "tile": "MODEL",
    "explain": "MODEL [LAYER]",
    "check": "MODEL [BASELINE]",
    "verify": "MODEL",
}


def _rejoined(argv: list[str]) -> list[str]:
    """Rejoin a shape typed as [1, 3, 224, 224] without quotes, and keep "-1,-1" from passing for an option."""
    words: list[str] = []
    for word in argv:
        if words and re.fullmatch(r"(.*=)?[\[(]?[-\d., ]+,", words[-1]) and re.fullmatch(r"[-\d.,]+[\])]?", word):
            words[-1] += word
        else:
            words.append(word)
    return [f" {word}" if re.fullmatch(r"-\d[-\d.,:]*", word) else word for word in words]


def _name_operands(parser: _Parser, command: str, arguments: argparse.Namespace) -> None:
    names, given = _OPERANDS[command].split(), list(arguments.operands)
    if arguments.layers:
        given.insert(0, None)
    required = [name for name in names if name.isalpha()]
    if len(given) < len(required):
        parser.error(f"{' and '.join(required[len(given) :])} must be given")
    if (len(given) > len(names) and command) or (arguments.layers and not command and len(given) > 1):
        parser.error(f"'{given[-1]}' is one argument too many")
    arguments.models = given
    for name, value in zip(names if command else (), [*given, None]):
        setattr(arguments, name.strip("[]").lower(), value)


def _add_own_options(parser: _Parser, command: str) -> None:
    add = parser.add_argument
    if command == "region":
        add("--reverse", action="store_true", help="take UNIT as an input point or box, and give the units it affects")
    if command == "tile":
        add("--tile", metavar="SIZE", help="the size of a piece, to get its core and the share of work wasted")
    if command in ("region", "tile", "explain"):
        add("--input", metavar="NAME", help="which input, if the model has several")
    if command == "check":
        add("--min-rf", metavar="SIZE", help="require at least this field at every output")
        add("--max-rf", metavar="SIZE", help="require at most this field")
        add("--causal", action="store_true", help="require no look-ahead")
        add("--seamless", action="store_true", help="require that tiling can be exact")


def _add_model_options(parser: _Parser, command: str) -> None:
    add = parser.add_argument_group("the model (an ONNX file, a Caffe prototxt, or - for standard input)").add_argument
    add("--size", metavar="HxW", help="the input's spatial size, such as 480x640; one number for all axes")
    add("--input-shape", metavar="[NAME=]SHAPE", action="append", help="a whole shape, such as 1x3x224x224")
    add("--from", dest="source", metavar="LAYER", help="measure from this layer instead of the input")
    add("--to", dest="target", metavar="LAYER", help="stop at this layer")
    parser.set_defaults(layers=None, phase="test", assume=None)
    if command != "verify":
        add("--phase", type=str.lower, choices=("test", "train"), help="which layers of a Caffe net (default: test)")
        add(
            "--assume",
            metavar="OP=WHAT",
            action="append",
            help="treat an operator or layer as pointwise, global or KERNEL,STRIDE,PAD",
        )
        add(
            "--layers",
            metavar="SPEC",
            nargs="+",
            help="in place of MODEL: a chain of [name:]kernel,stride,pad[,dilation]",
        )


def _add_output_options(parser: _Parser, command: str) -> None:
    add = parser.add_argument_group("the result").add_argument
    formats = ("table", "json") if command else ("table", "json", "csv", "markdown", "html", "svg", "dot")
    add("--format", type=str.lower, choices=formats, metavar="FORMAT", help=", ".join(formats))
    add("-o", "--output", metavar="FILE", help="write to a file, whose extension picks the format")
    parser.set_defaults(rate=None, all=False, image=None)
    if command not in ("check", "verify"):
        add("--rate", type=_rate, help="input positions a second, to add times to 1-D figures")
    if not command:
        add("--all", action="store_true", help="show every tensor, not only the layers that matter")
        add("--image", metavar="PICTURE", help="a picture to show under the field in the HTML page")
