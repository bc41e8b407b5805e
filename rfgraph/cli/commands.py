"""The table of commands. To add one, write its handler and give it an entry."""

from collections.abc import Callable
from typing import NamedTuple

from rfgraph.cli import handlers
from rfgraph.cli.job import Job
from rfgraph.cli.options import (
    ANALYSIS,
    AXES,
    FOLDING,
    INPUT,
    RESULT,
    RULES,
    SCALING,
    SHAPE,
    SIGNATURE,
    Option,
    option,
    share,
)
from rfgraph.render.formats import FORMATS


class Command(NamedTuple):
    name: str  # empty for the one that runs when none is named
    operands: str  # as in the usage line; the handler gets each under its name in lower case
    description: str
    options: tuple[Option, ...]
    examples: dict[str, str]  # what follows the name, and what that does
    handler: Callable[[Job], int]  # returns the exit status
    formats: tuple[str, ...] = ("table", "json")


REPORT = Command(
    name="",
    operands="MODEL [MODEL ...]",
    description="Tell which part of the input each layer's units see: their receptive field.",
    options=(
        *ANALYSIS,
        *FOLDING,
        option("--all", "show every tensor, not only the layers that matter", RESULT),
        option("--image", "a picture to show under the field in the HTML page", RESULT, metavar="PICTURE"),
    ),
    examples={
        "model.onnx": "the field of each layer",
        "deploy.prototxt --size 480x640": "at another input size",
        "model.onnx --from pool4 --to pool5": "one layer relative to another",
        "model.onnx -o report.html": "an interactive page",
        "a.onnx b.prototxt": "one row a model",
        "--layers conv1:11,4,0 pool1:3,2,0": "layers as kernel,stride,pad",
    },
    handler=handlers.report,
    formats=tuple(FORMATS),
)

COMMANDS = (
    Command(
        name="region",
        operands="MODEL LAYER UNIT",
        description="The input box that a unit sees, or the units that a point affects.",
        options=(
            option("--reverse", "take UNIT as an input point or box, and give the units it affects"),
            INPUT,
            *ANALYSIS,
        ),
        examples={
            "model.onnx conv5 3,4": "one unit",
            "model.onnx conv5 3..5,4..6": "a range, both ends included",
            "model.onnx conv5 100,120 --reverse": "the units that a pixel affects",
        },
        handler=handlers.region,
    ),
    Command(
        name="tile",
        operands="MODEL",
        description="Overlap for running in pieces; history and look-ahead for streaming.",
        options=(
            option("--tile", "the size of a piece, to get its core and the share of work wasted", metavar="SIZE"),
            option("--sample", "try overlaps on this picture, sound or .npy file", metavar="FILE", action="append"),
            option("--tolerance", "find the least overlap whose largest error is within this", metavar="T", type=float),
            *SCALING,
            INPUT,
            *ANALYSIS,
        ),
        examples={
            "unet.onnx --tile 512": "the core and the waste of such a tile",
            "unet.onnx --sample photo.jpg --tolerance 0.01": "the overlap that is enough",
            "vocoder.onnx --output-rate 22050": "in milliseconds too",
            "denoiser.onnx --time-axis 3 --rate 100": "a spectrogram, 100 frames a second",
        },
        handler=handlers.tile,
    ),
    Command(
        name="explain",
        operands="MODEL [LAYER]",
        description="The widest and the narrowest path to a layer, step by step.",
        options=(INPUT, *ANALYSIS),
        examples={"model.onnx": "the first output", "model.onnx conv5": "one layer"},
        handler=handlers.explain,
    ),
    Command(
        name="effective",
        operands="MODEL [LAYER]",
        description="The part of each field that holds most of the weight, and any holes.",
        options=(
            option("--share", "of the weight, such as 0.5 or 99%%; 0.9 by default", metavar="SHARE", type=share),
            option(
                "--sample",
                "measure on these pictures, sounds or .npy files",
                metavar="FILE",
                nargs="+",
                action="extend",
            ),
            *SCALING,
            option("--all", "show every tensor, not only the layers that matter", RESULT),
            INPUT,
            *ANALYSIS,
        ),
        examples={
            "model.onnx": "a table of the layers",
            "model.onnx conv5 --share 0.5": "the width that holds half of one layer's weight",
            "model.onnx conv5 -o weights.svg": "a plot of its weights",
            "model.onnx --sample a.jpg b.jpg": "measured on the trained weights",
        },
        handler=handlers.effective,
        formats=("table", "json", "svg"),
    ),
    Command(
        name="check",
        operands="MODEL [BASELINE]",
        description="Exit 1 if the model differs from a baseline, or misses a requirement.",
        options=(
            option("--min-rf", "require at least this field at every output", metavar="SIZE"),
            option("--max-rf", "require at most this field", metavar="SIZE"),
            option("--min-effective", "require at least this effective field", metavar="SIZE"),
            option("--no-holes", "require that a unit reads every row and column of its field"),
            option("--causal", "require no look-ahead"),
            option("--max-lookahead", "require at most this: input positions, or 20ms with a rate", metavar="AMOUNT"),
            option("--seamless", "require that tiling can be exact"),
            *ANALYSIS,
        ),
        examples={
            "model.onnx baseline.json": "saved by: rfgraph model.onnx -o baseline.json",
            "model.onnx deploy.prototxt": "against a second model",
            "model.onnx --min-rf 400 --causal": "requirements",
            "model.onnx --max-lookahead 20ms --rate 16000": "",
        },
        handler=handlers.check,
    ),
    Command(
        name="verify",
        operands="MODEL",
        description="Run the model to test the analysis; exit 1 unless it is confirmed.",
        options=(*SHAPE, *AXES, SIGNATURE, RULES),
        examples={"model.onnx": "", "model.onnx --size 256": ""},
        handler=handlers.verify,
    ),
)
