"""Seeded mutations of the fixtures: each must end in a report or an RFGraphError, and soon.

python scripts/mutate.py [tflite] 100000 [FIRST_SEED]
"""

import contextlib
import pickle
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from functools import cache
from pathlib import Path

import onnx
from random_graphs import RandomGraph

import rfgraph
from rfgraph.importers.caffe.rules import RULES as CAFFE_RULES
from rfgraph.importers.onnx.node import RULES as ONNX_RULES

FIXTURES = Path(__file__).parent.parent / "fixtures"
NUMBERS = (0, 1, 1, 2, 3, -1, -2, 7, 255, 70_000, 2**31, -(2**31), 2**63 - 1)
SLOW = 10  # seconds of processor time


@cache
def samples():
    texts = [path.read_bytes() for path in sorted(FIXTURES.glob("*.prototxt"))]
    binaries = [path.read_bytes() for path in sorted(FIXTURES.glob("*.onnx"))]
    return texts, binaries + [RandomGraph(seed).model.SerializeToString() for seed in range(12)]


def bytes_changed(data, choose):
    data = bytearray(data)
    for _ in range(choose.randint(1, 3)):
        at, length = choose.randrange(len(data)), choose.choice((1, 1, 1, 2, 8, 60))
        other = choose.randrange(len(data))
        data[at : at + length * choose.randint(0, 1)] = choose.choice(
            (b"", choose.randbytes(length), data[other : other + length])
        )
    return bytes(data[: choose.randrange(len(data) + 1)] if choose.random() < 0.05 else data)


def words_changed(data, choose):
    """Keeps the syntax, so that the mutation reaches the rules."""
    text = data.decode()
    kinds = {
        r"-?\b\d+\b": NUMBERS,
        r'(?<=type: ")\w+': [rule.name for rule in CAFFE_RULES],
        r'(?<=bottom: ")\w+|(?<=top: ")\w+': re.findall(r'top: "(\w+)', text),
        r"\b(pad|stride|kernel_size)\b": ("axis", "group", "dilation", "pad_h", "stride", "kernel_size", "dim", "hole"),
    }
    for pattern in choose.choices(list(kinds), k=choose.randint(1, 3)):
        match = choose.choice(list(re.finditer(pattern, text)))
        text = text[: match.start()] + str(choose.choice(kinds[pattern])) + text[match.end() :]
    return text.encode()


def fields_changed(data, choose):
    model = onnx.load_from_string(data)
    graph = model.graph
    for _ in range(choose.randint(1, 3)):
        node, tensor, kind = choose.choice(graph.node), choose.choice(graph.initializer), choose.randrange(7)
        lists = [attribute.ints for attribute in node.attribute if attribute.ints] + [tensor.dims] * bool(tensor.dims)
        if kind == 0:
            node.domain, node.op_type = choose.choice(list(ONNX_RULES.entries))
        elif kind == 1:
            node.input.insert(
                choose.randint(0, len(node.input)), choose.choice((tensor.name, "", *choose.choice(graph.node).output))
            )
        elif kind == 2 and lists:
            numbers = choose.choice(lists)
            numbers[choose.randrange(len(numbers))] = choose.choice(NUMBERS)
        elif kind == 3:
            del choose.choice((node.input, node.attribute, node.output, *lists))[-1:]
        elif kind == 4:
            choose.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = choose.choice(NUMBERS)
        elif kind == 5 and tensor.data_type == onnx.TensorProto.INT64 and tensor.raw_data:
            at = 8 * choose.randrange(len(tensor.raw_data) // 8)
            tensor.raw_data = (
                tensor.raw_data[:at]
                + choose.choice(NUMBERS).to_bytes(8, "little", signed=True)
                + tensor.raw_data[at + 8 :]
            )
        else:
            model.opset_import[0].version = choose.randint(1, 25)
    return model.SerializeToString()


@cache
def tflite_samples():
    from tflite_models import examples, packed

    return [(pickle.dumps(net.model), packed(net.model)) for net in examples().values()]


def tflite_fields_changed(model, choose):
    from ai_edge_litert import schema_py_generated as schema

    from rfgraph.importers.tflite.walk import RULES

    numbers = [number for number in NUMBERS if abs(number) < 2**31] + [2**31 - 1]
    for _ in range(choose.randint(1, 3)):
        graph, kind = choose.choice(model.subgraphs[:1] * 2 + model.subgraphs), choose.randrange(8)
        operator, tensor = choose.choice(graph.operators), choose.choice(graph.tensors)
        options = operator.builtinOptions or operator.builtinOptions2
        wiring = choose.choice((operator.inputs, operator.inputs, operator.outputs, graph.inputs, graph.outputs))
        if kind == 0:
            code, rule = model.operatorCodes[operator.opcodeIndex], choose.choice(list(RULES))
            code.builtinCode = getattr(schema.BuiltinOperator, "CUSTOM" if rule.domain else rule.name)
            code.deprecatedBuiltinCode, code.customCode = min(code.builtinCode, 127), rule.name
        elif kind == 1:
            at = choose.randint(0, len(wiring))
            wiring[at : at + choose.randint(0, 1)] = [choose.randrange(-1, len(graph.tensors))]
        elif kind == 2:
            del choose.choice((wiring, tensor.shape))[-1:]
        elif kind == 3 and options and vars(options):
            field = choose.choice(list(vars(options)))
            if isinstance(getattr(options, field), int):
                setattr(options, field, choose.choice(numbers))
        elif kind == 4 and tensor.shape:
            tensor.shape[choose.randrange(len(tensor.shape))] = choose.choice(numbers)
        elif kind == 5:
            tensor.type, tensor.isVariable = choose.randrange(20), choose.random() < 0.2
        elif kind == 6 and graph.inputs:
            free = graph.tensors[graph.inputs[0]]
            free.shapeSignature = [choose.choice((-1, length)) for length in free.shape]
        elif lists := [each for each in graph.tensors if each.buffer and each.type == schema.TensorType.INT32]:
            buffer = model.buffers[choose.choice(lists).buffer]
            at = 4 * choose.randrange(len(buffer.data) // 4 or 1)
            stored = choose.choice(numbers).to_bytes(4, "little", signed=True)
            buffer.data = [*buffer.data[:at], *stored, *buffer.data[at + 4 :]]
    return model


def tflite_mutant(seed, choose):
    from tflite_models import packed

    pickled, data = choose.choice(tflite_samples())
    if seed % 4 == 0:
        return bytes_changed(data, choose)
    if seed % 4 >= 2:
        with contextlib.suppress(TypeError):  # the number is too large for its field
            return packed(tflite_fields_changed(pickle.loads(pickled), choose))
    data = bytearray(data)  # bytes that stay in place keep most offsets whole
    for _ in range(choose.randint(1, 4)):
        data[choose.randrange(len(data))] = choose.choice((0, 1, 4, 127, 255, choose.randrange(256)))
    return bytes(data)


def onnx_or_caffe_mutant(seed, choose):
    is_binary = seed % 2
    change = choose.choice((bytes_changed, fields_changed if is_binary else words_changed))
    return change(choose.choice(samples()[is_binary]), choose)


def attempt(seed, path, mutant=onnx_or_caffe_mutant):
    """True for a report and False for a refusal; anything else is raised."""
    choose = random.Random(seed)
    path.write_bytes(mutant(seed, choose))
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            report = rfgraph.analyze(path)
            report.render("json")
            report.render(choose.choice(("table", "csv", "markdown", "svg", "dot")))
            choose.choice((report.tiling, report.explain))()
    except rfgraph.RFGraphError:
        return False
    return True


if __name__ == "__main__":
    mutant = tflite_mutant if "tflite" in sys.argv else onnx_or_caffe_mutant
    count, first = (*(int(word) for word in sys.argv[1:] if word != "tflite"), 0)[:2]
    reports = failures = slowest = 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, first + count):
            start = time.process_time()
            try:
                reports += attempt(seed, Path(scratch) / "model", mutant)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {error!r} at {traceback.extract_tb(error.__traceback__)[-1]}", flush=True)
            slowest = max(slowest, seconds := time.process_time() - start)
            if seconds > SLOW:
                failures += 1
                print(f"seed {seed}: took {seconds:.0f} s", flush=True)
    print(
        f"{count} mutations: {reports} reports, {failures} failures, the rest refused; the slowest took {slowest:.1f} s"
    )
    sys.exit(bool(failures))
