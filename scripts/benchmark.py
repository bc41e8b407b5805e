"""Whole-process time and peak memory beside the peer, and in-process time, as Markdown tables.

    pip install ".[benchmark]"
    python scripts/benchmark.py [--only SECTION ...] [MODEL ...]

It builds its own full-size models in a temporary folder (about 2 GB at a time). Any MODEL is also timed, beside the
peer if it is ONNX. Each figure is the best of --runs.
"""

import argparse
import contextlib
import gc
import io
import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import architectures
import benchmark_torch
import numpy as np
import onnx
from models import Net

import rfgraph
from rfgraph.cli import main

HOUR = 3600 * 48_000
COMMAND = [sys.executable, "-m", "rfgraph"]
IMPORTS = [sys.executable, "-c", "import numpy, networkx, google.protobuf.text_format"]

# A child's peak memory starts at its parent's, so each run is started by a process that has loaded nothing.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, status)
"""


def measure(command, runs):
    """Seconds and megabytes; None if it fails."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    launch = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    results = [subprocess.check_output(launch, env=environment).split() for _ in range(runs)]
    if any(int(status) for *_, status in results):
        return None
    return min(float(seconds) for seconds, *_ in results), max(float(memory) for _, memory, _ in results)


def in_process(arguments, runs):
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            main(list(map(str, arguments)))
        times.append(time.perf_counter() - start)
    return min(times)


def figures(result):
    return ["fails", ""] if result is None else [f"{result[0]:.2f} s", f"{result[1]:.0f} MB"]


def table(titles, rows):
    print("\n| " + " | ".join(titles) + " |\n|" + "|".join(["---"] * len(titles)) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def timed(cases, runs):
    rows = (
        [label, *figures(measure([*COMMAND, *arguments], runs)), f"{in_process(arguments, runs):.3f} s"]
        for label, arguments in cases
    )
    table(["Case", "Command", "Peak memory", "In process"], rows)


def beside_peer(path, runs):
    ours = measure([*COMMAND, path], runs)
    peer = measure([sys.executable, "-c", f"import onnx_tool; onnx_tool.model_profile({str(path)!r})"], runs)
    ratio = f"{ours[0] / peer[0]:.2f}" if ours and peer else ""
    return [f"{Path(path).name} ({Path(path).stat().st_size / 1e6:.0f} MB)", *figures(ours), *figures(peer), ratio]


def peer(folder, options):
    if find_spec("onnx_tool") is None:
        sys.exit('the peer is missing: pip install ".[benchmark]"')
    own = [build().save(folder / f"{build.__name__}.onnx") for build in (architectures.resnet50, architectures.vgg16)]
    paths = own + [path for path in options.models if path.suffix == ".onnx"]
    table(
        ["Model", "rfgraph", "Peak memory", "onnx-tool", "Peak memory", "Time ratio"],
        (beside_peer(path, options.runs) for path in paths),
    )


def commands(folder, options):
    model, saved = architectures.resnet50().save(folder / "resnet50.onnx"), folder / "saved.json"
    subprocess.run([*COMMAND, model, "-o", saved], check=True)
    cases = [(name, [model, "--format", name]) for name in ("table", "json", "csv", "markdown", "html", "svg", "dot")]
    cases += [
        ("region", ["region", model, "features", "3,4"]),
        ("region --reverse", ["region", model, "features", "100,100", "--reverse"]),
        ("tile", ["tile", model]),
        ("explain", ["explain", model]),
        ("check", ["check", model, saved]),
        ("two models", [model, model]),
        ("verify", ["verify", model]),
    ]
    timed([(f"ResNet-50: {label}", arguments) for label, arguments in cases], options.runs)


def start(folder, options):
    cases = [
        ("import NumPy, networkx and protobuf", IMPORTS),
        *((flag, [*COMMAND, flag]) for flag in ("--help", "--version")),
    ]
    cases += [(path.name, [*COMMAND, path]) for path in options.models if path.suffix != ".onnx"]
    table(
        ["Case", "Time", "Peak memory"], ([label, *figures(measure(each, 2 * options.runs))] for label, each in cases)
    )


def heavy_model(path, storage):
    net = Net([1, 1024, 32, 32], weights="absent")
    x = net.x
    for _ in range(40):
        x = net.conv(x, 3, pad=1, channels=(1024, 1024))
    model = net.model()
    for tensor in model.graph.initializer:
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        tensor.raw_data = np.ones(tuple(tensor.dims), np.float32).tobytes()
    if storage == "Constant nodes":
        while model.graph.initializer:
            tensor = model.graph.initializer.pop()
            model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    onnx.save(model, path, save_as_external_data=storage == "a side file", location="weights.bin")
    return path


def weights(folder, options):
    cases = (
        (f"1.5 GB in {storage}", [heavy_model(folder / "heavy.onnx", storage)])
        for storage in ("initializers", "Constant nodes", "a side file")
    )
    timed(cases, options.runs)


def depth(folder, options):
    builders = {
        "chained": architectures.chain,
        "each adding the last four": architectures.braid,
        "in dense blocks of 50": partial(architectures.dense_blocks, block=50),
        "in one dense block": partial(architectures.dense_blocks, block=None),
    }
    cases = (
        (f"{count:,} layers, {label}", [build(count).save(folder / "deep.onnx")])
        for label, build in builders.items()
        for count in (5_000, 50_000)
    )
    timed(cases, min(options.runs, 2))


def size(folder, options):
    """Each command at a usual size and a vast one. A MODEL that is named below is taken at its two sizes too."""
    cases = [
        (architectures.unet(depth=4).save(folder / "unet.onnx"), 224, 100_000),
        (architectures.detector().save(folder / "detector.onnx"), 640, 100_000),
        (architectures.speech_encoder().save(folder / "speech.onnx"), 16_000, HOUR),
    ]
    sizes = {"yolov8n": (640, 100_000), "hifigan": (200, 300_000), "tcn_causal": (16_000, HOUR)}
    cases += [(path, *sizes[path.stem]) for path in options.models if path.stem in sizes]
    rows = (row for case in cases for row in at_two_sizes(*case, options.runs))
    table(["Case", "Usual size", "Peak memory", "Vast size", "Peak memory", "Time ratio"], rows)


def at_two_sizes(path, usual, vast, runs):
    report = rfgraph.analyze(path, size=usual)
    last = report.row(report.outputs[0])
    unit, point = ",".join(["0"] * len(last.shape)), ",".join(["100"] * len(report.input().axes))
    questions = {
        "table": [path],
        "json": [path, "--format", "json"],
        "page": [path, "--format", "html"],
        "tile": ["tile", path],
        "region": ["region", path, last.name, unit],
        "region --reverse": ["region", path, last.name, point, "--reverse"],
    }
    for label, arguments in questions.items():
        small, large = (measure([*COMMAND, *arguments, "--size", length], runs) for length in (usual, vast))
        ratio = f"{large[0] / small[0]:.2f}" if small and large else ""
        yield [f"{Path(path).stem}, {usual:,} and {vast:,}: {label}", *figures(small), *figures(large), ratio]


def heads(folder, options):
    paths = {count: folder / f"heads{count}.onnx" for count in (500, 2_000)}
    for count, path in paths.items():
        onnx.save(architectures.many_heads(count), path)
    cases = [
        (f"{count:,} heads: {format}", [path, "--format", format])
        for format in ("table", "json", "html")
        for count, path in paths.items()
    ]
    timed(cases, min(options.runs, 2))


def pytorch(folder, options):
    if benchmark_torch.is_installed():
        table(*benchmark_torch.comparison(options.runs))
    else:
        print(f"\nLive modules were not timed: pip install {' '.join(benchmark_torch.PACKAGES)}")


SECTIONS = {section.__name__: section for section in (peer, commands, start, weights, depth, size, heads, pytorch)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}")
    for name in options.only or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](Path(scratch), options)
