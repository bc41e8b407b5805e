"""The options, each declared once for the commands to share."""

import argparse
import re
from typing import Any, NamedTuple

OWN, RESULT = "", "the result"
MODEL = "the model (an ONNX, TFLite or Caffe file; - for stdin; PyTorch's MODULE:NAME)"


class Option(NamedTuple):
    flags: tuple[str, ...]
    group: str  # its heading in the help
    settings: dict[str, Any]  # for argparse

    @property
    def name(self) -> str:
        """Of its value, and of the library's argument that it stands for."""
        return str(self.settings.get("dest") or self.flags[-1].removeprefix("--").replace("-", "_"))


def option(flags: str, help: str, group: str = OWN, **settings: Any) -> Option:
    """One with no `metavar` is a switch."""
    if "metavar" not in settings:
        settings["action"] = "store_true"
    return Option(tuple(flags.split()), group, settings | {"help": help})


def _rate(text: str) -> float:
    match = re.fullmatch(r"(\d{1,12}\.?\d{0,20})\s*(k?)(hz)?", text.strip().lower())
    if match is None or not float(match[1]):
        raise argparse.ArgumentTypeError(f"'{text}' should be a number above 0, such as 16000")
    return float(match[1]) * (1000 if match[2] else 1)


def share(text: str) -> float:
    match = re.fullmatch(r"(\d{1,3}\.?\d{0,20}|\.\d{1,20})\s*(%?)", text.strip())
    value = 0 if match is None else float(match[1]) / (100 if match[2] else 1)
    if not 0 < value <= 1:
        raise argparse.ArgumentTypeError(f"'{text.strip()}' should be above 0 and at most 1, such as 0.9 or 90%")
    return value


def _depth(text: str) -> int | str:
    if not re.fullmatch(r"[1-9]\d{0,5}|all", text):
        raise argparse.ArgumentTypeError(f"'{text.strip()}' should be a whole number from 1, or all")
    return text if text == "all" else int(text)


def _dimension(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,3}", text.strip()):
        raise argparse.ArgumentTypeError(f"'{text.strip()}' should be the number of a dimension, counted from 0")
    return int(text)


def _dimensions(text: str) -> list[int]:
    return [_dimension(word) for word in re.split(r"[,\s]+", text.strip("[](), "))]


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"[,\s]+", text.strip("[](), "))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text.strip()}' should be a number, or one for each channel") from None


SHAPE = (
    option("--size", "the input's spatial size, such as 480x640; one number for all axes", MODEL, metavar="HxW"),
    option("--input-shape", "a whole shape, such as 1x3x224x224", MODEL, metavar="[NAME=]SHAPE", action="append"),
    option("--from", "measure from its output; before:LAYER for its input", MODEL, metavar="LAYER", dest="source"),
    option(
        "--to",
        "stop here; also a,b or a pattern",
        MODEL,
        metavar="LAYER",
        dest="target",
        action="append",
    ),
)
AXES = (
    option(
        "--axes", "the input's spatial dimensions, such as 2,3, counted from 0", MODEL, metavar="DIMS", type=_dimensions
    ),
    option("--time-axis", "the input's dimension that is time", MODEL, metavar="DIM", type=_dimension),
)
SIGNATURE = option("--signature", "which signature of a TFLite model", MODEL, metavar="NAME")
READING = (
    SIGNATURE,
    option(
        "--phase",
        "which layers of a Caffe net: test (the default) or train",
        MODEL,
        metavar="PHASE",
        type=str.lower,
        choices=("test", "train"),
    ),
    option(
        "--assume",
        "treat an operator or layer as pointwise, global, KERNEL,STRIDE,PAD[,DILATION], dilation:D, upsample:F, "
        "crop:N or transpose:KERNEL,STRIDE,PAD",
        MODEL,
        metavar="OP=WHAT",
        action="append",
    ),
    option(
        "--layers",
        "in place of MODEL: a chain of [name:]kernel,stride,pad[,dilation]",
        MODEL,
        metavar="SPEC",
        nargs="+",
    ),
)
RATES = (
    option("--rate", "the input's samples or frames a second, to give times", RESULT, metavar="RATE", type=_rate),
    option("--output-rate", "in its place the output's, such as a vocoder's 22050", RESULT, metavar="RATE", type=_rate),
)
FOLDING = (
    option("--depth", "fold the table to this depth of modules; all for every row", RESULT, metavar="N", type=_depth),
    option("--unfold", "show every row of a folded part, module or pattern", RESULT, metavar="PART", action="append"),
)
RULES = option("--rules", "your own rules: a Python file or a module", MODEL, metavar="FILE", action="append")
ANALYSIS = (*SHAPE, *AXES, *READING, RULES, *RATES)
SCALING = (
    option("--scale", "multiply a sample by this; a picture starts from 0..1, a sound -1..1", metavar="N", type=float),
    option("--mean", "then subtract this, such as 0.485,0.456,0.406", metavar="N[,N...]", type=_numbers),
    option("--std", "then divide by this, such as 0.229,0.224,0.225", metavar="N[,N...]", type=_numbers),
)
INPUT = option("--input", "which input, if the model has several", metavar="NAME")


def output_options(formats: tuple[str, ...]) -> tuple[Option, ...]:
    return (
        option("--format", ", ".join(formats), RESULT, metavar="FORMAT", type=str.lower, choices=formats),
        option("-o --output", "write to a file, whose extension picks the format", RESULT, metavar="FILE"),
    )
