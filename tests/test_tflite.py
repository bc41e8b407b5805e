"""TFLite files, held to what LiteRT computes from them."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from conftest import FIXTURES

import rfgraph
from rfgraph import limits
from rfgraph.importers.tflite import tensors

Interpreter = pytest.importorskip("ai_edge_litert.interpreter", reason="needs the tflite extra").Interpreter

import mutate  # noqa: E402
from ai_edge_litert.interpreter import OpResolverType  # noqa: E402
from tflite_models import (  # noqa: E402
    ON_A_MAP,
    VALID,
    Lite,
    after_a_window,
    body,
    counted,
    examples,
    packed,
    stepping_loop,
    streaming,
    table,
)

EXAMPLES = examples()
NEED_THE_DELEGATE = {"transposed with bias", "wider transposed with bias", "pool and unpool"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def run(content, x, delegate=False):
    kernels = OpResolverType.AUTO if delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def measured(content, shape, axis, delegate):
    """For each position along an axis, the units that change with it."""
    x = np.random.default_rng(0).uniform(0, 0.2, shape).astype("f4")
    base, changed = run(content, x, delegate), []
    for position in range(shape[axis]):
        step = np.zeros(shape, "f4")
        np.moveaxis(step, axis, 0)[position] = 2
        changed.append(np.any([run(content, x + sign * step, delegate) != base for sign in (1, -1)], axis=0))
    return np.array(changed)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_unit_reads_what_it_does_on_litert(path, name):
    content = packed(EXAMPLES[name].model)
    report = rfgraph.analyze(EXAMPLES[name].saved(path))
    source, row = report.input(), report[report.outputs[0]]
    assert source.axes == ((1, 2) if name in ON_A_MAP else (1,))
    assert report.warnings == [] and row.status == "exact"
    for at, axis in enumerate(source.axes):
        changed = measured(content, source.shape, axis, name in NEED_THE_DELEGATE)
        assert changed.shape[1:] == row.shape and changed.any()
        units = list(np.ndindex(row.shape))
        for unit in units[:: len(units) // 60 * 2 + 1]:
            read, region = np.flatnonzero(changed[(slice(None), *unit)]), report.region(row.tensor, unit)
            box = region.box and region.box[at]
            if name in GLOBAL and at in GLOBAL[name]:
                assert region.global_via
                assert box is None or set(range(box[0], box[1] + 1)) <= set(read)
            elif name == "spectrogram":  # its window begins with a zero
                assert box == [read[0] - 1, read[-1]]
            elif name == "pool and unpool":  # only the cell that held the greatest value is set
                assert box[1] - box[0] == 1 and set(read) <= set(box)
            else:
                assert box == ([read[0], read[-1]] if read.size else None), unit
        if name in GLOBAL and at in GLOBAL[name]:
            assert changed.sum(0).max() == source.shape[axis]


# By example, the places among the axes of those that some unit reads whole.
GLOBAL = {"sum": [0], "running sum": [0], "dense on rows": [1]}
GLOBAL |= {name: [0] for name in ("lstm", "forward half", "backward half", "rnn", "rnn both ways", "stepping loop")}


@pytest.mark.parametrize("name", ["lstm", "forward half", "backward half", "rnn", "stepping loop", "masked attention"])
def test_causality_is_that_of_the_running_model(path, name):
    net = EXAMPLES[name]
    changed = measured(packed(net.model), (1, 8, 1, 2), 1, False)
    steps = np.moveaxis(changed, 1 + changed.shape[1:].index(8), 1).reshape(8, 8, -1).any(2)  # by position and step
    assert rfgraph.analyze(net.saved(path)).tiling().causal == [not np.tril(steps, -1).any()]


def test_space_to_batch_is_a_dilation(path):
    report = rfgraph.analyze(EXAMPLES["dilated by batches"].saved(path))
    assert (report[-1].rf, report[-1].stride) == ((5, 7), (1, 1))
    assert rfgraph.verify(path).ok


def test_a_long_loop_is_one_layer(path):
    net = after_a_window(lambda net, x: stepping_loop(net, x, 50_000), (1, 50_000, 1, 2))
    report = rfgraph.analyze(net.saved(path))
    assert len(report) < 10 and report.tiling().causal == [True] and report.tiling().history == [None]


def test_a_branch_that_the_data_chooses_reads_both(path):
    def make(net, x):
        total = net.op("SUM", x, [0, 1, 2, 3], options=table("ReducerOptions"))
        options = table("IfOptions", thenSubgraphIndex=body(net, (3, 1)), elseSubgraphIndex=body(net, (1, 5)))
        return net.op("IF", net.op("LESS", total, net.const(0, "f4"), kinds=["b1"]), x, options=options)

    row = rfgraph.analyze(after_a_window(make).saved(path))[-1]
    assert row.rf == (3, 5) and row.global_via


def test_weights_quantised_alone_make_the_input_scale_global(path):
    def make(net, x):
        scales = table("QuantizationParameters", scale=[0.01], zeroPoint=[0])
        return net.conv(x, weights=net.const(np.full((2, 3, 3, 2), 9), "i1", quantization=scales))

    net = after_a_window(make)
    report = rfgraph.analyze(net.saved(path))
    assert measured(packed(net.model), (1, 8, 10, 2), 1, False).sum(0).max() == 8
    assert report[-1].rf == (3, 3) and report[-1].global_via and report.tiling().seamless is False


def test_free_lengths_are_tiled_and_verified(path):
    net = Lite((None, None, None, 2))
    net.gives(ON_A_MAP["computed size"](net, net.conv(0, (3, 3), (2, 2)))).saved(path)
    assert rfgraph.analyze(path).input().assumed
    result = rfgraph.verify(path, size=40)
    assert result.ok and [(each.claim, each.holds) for each in result.verdicts] == [("seamless", True)]


def test_verify_catches_a_wrong_rule_and_runs_a_part(path):
    net = Lite((1, 24, 24, 2))
    net.gives(net.conv(net.conv(net.conv(0, (3, 3), name="a"), (3, 3), name="b"), name="c")).saved(path)
    assert rfgraph.verify(path, source="a", target="b").ok
    rules = rfgraph.ops.Rules()
    rules.add("CONV_2D", "", lambda call: rfgraph.ops.pool(call[0], rfgraph.ops.Kernel(1), -1))
    assert "outside its region" in rfgraph.verify(path, rules=rules).differences[0]


def test_verify_sees_past_a_saturated_output(path):
    net = Lite((1, 12, 12, 2))
    score = net.op("ADD", net.conv(0, (3, 3)), net.const(500, "f4"), options=table("AddOptions"))
    assert rfgraph.verify(net.gives(net.op("LOGISTIC", score)).saved(path)).ok


def test_verify_sees_past_coarse_rounding(path):
    net = after_a_window(ON_A_MAP["quantised"])
    net.graph.tensors[-2].quantization.scale = [1000]
    assert not measured(packed(net.model), (1, 8, 10, 2), 1, False).any()
    assert rfgraph.verify(net.saved(path)).ok


def test_a_variable_is_carried_state(path, cli):
    report = rfgraph.analyze(streaming().saved(path))
    plan = report.tiling()
    assert (report["y"].rf, plan.causal, plan.history, plan.seamless) == ((5,), [True], [4], None)
    assert [(each.input, each.output) for each in plan.states] == [("past", "past_out")]
    assert "past: state, kept in the model" in cli(path).out and "variables of its own" in cli("tile", path).out
    assert rfgraph.verify(path).differences == []


@pytest.mark.parametrize("is_inside_a_branch", [False, True])
def test_a_counter_withholds_the_yes_and_a_variable_of_weights_does_not(path, is_inside_a_branch):
    def model(counts):
        net = Lite((1, 16, 16, 2))
        start = Lite(parent=net).gives()
        start.op("ASSIGN_VARIABLE", start.variable("gain"), start.const(1, "f4"), kinds=[])
        net.op("CALL_ONCE", options=table("CallOnceOptions", initSubgraphIndex=start.index), kinds=[])
        gain = net.op("READ_VARIABLE", net.variable("gain"))
        if counts:
            owner = Lite((), parent=net).gives(0) if is_inside_a_branch else net
            more = owner.op("ADD", 0 if is_inside_a_branch else gain, owner.const(1, "f4"), options=table("AddOptions"))
            owner.op("ASSIGN_VARIABLE", owner.variable("gain"), more, kinds=[])
            if is_inside_a_branch:
                options = table("IfOptions", thenSubgraphIndex=owner.index, elseSubgraphIndex=owner.index)
                net.op("IF", net.const([True], "b1"), gain, options=options)
        return net.gives(net.op("MUL", net.conv(0, (3, 3)), gain, options=table("MulOptions")))

    for counts in (False, True):
        interpreter = Interpreter(model_content=packed(model(counts).model))
        interpreter.allocate_tensors()
        results = []
        for _ in range(2):
            interpreter.set_tensor(0, np.ones((1, 16, 16, 2), "f4"))
            interpreter.invoke()
            results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        is_repeatable = np.array_equal(*results)
        assert is_repeatable is not counts
        assert rfgraph.analyze(model(counts).saved(path)).tiling().seamless is (True if is_repeatable else None)


def test_signatures(path, cli):
    net = Lite((1, 12, 12, 2))
    other = Lite((1, 12, 12, 2), parent=net)
    net.gives(net.conv(0, (3, 3))).signed("encode", "picture", "code")
    other.gives(other.conv(0, (5, 5))).signed("decode", "code", "picture").saved(path)
    report = rfgraph.analyze(path)
    assert (report.input().name, report["code"].rf) == ("picture", (3, 3)) and "(decode)" in report.warnings[0]
    assert "picture: receptive field 5x5" in cli(path, "--signature", "decode").out
    assert rfgraph.verify(path, signature="decode").ok
    assert cli(path, "--signature", "decoder").fails_with("did you mean decode")
    assert cli(FIXTURES / "alexnet.onnx", "--signature", "decode").fails_with("only a TFLite model")


def test_a_custom_operator_is_unknown_until_it_is_assumed_or_has_a_rule(path):
    from flatbuffers import flexbuffers

    options = flexbuffers.Dumps({"size": [3, 5], "mode": "x"})
    after_a_window(lambda net, x: net.op("Blur", x, custom=options)).saved(path)
    assert rfgraph.analyze(path)[-1].status == "unknown"
    assert rfgraph.analyze(path, assume={"Blur": "pointwise"})[-1].rf == (1, 1)
    rules = rfgraph.ops.Rules()
    rules.add("Blur", "", lambda call: rfgraph.ops.pool(call[0], rfgraph.ops.Kernel(call.attr("size")), -1))
    assert rfgraph.analyze(path, rules=rules)[-1].rf == (3, 5)


def test_weights_are_never_read_nor_pickled(path, monkeypatch):
    net = Lite((1, 16, 16, 64))
    half = net.op("DEQUANTIZE", net.const(np.ones((64, 3, 3, 64)), "f2"))
    net.gives(net.conv(net.conv(0, (3, 3), channels=(64, 64)), channels=(64, 64), weights=half)).saved(path)
    monkeypatch.setattr(tensors.Store, "read", lambda *_: pytest.fail("it read a tensor"))
    report = rfgraph.analyze(path)
    saved = pickle.dumps(report)
    assert len(saved) < path.stat().st_size / 10
    assert pickle.loads(saved).tiling().seamless is report.tiling().seamless is True


def test_weights_after_the_flatbuffer(path):
    net = EXAMPLES["slice"]
    model = pickle.loads(pickle.dumps(net.model))
    tail = b""
    for buffer in model.buffers[1:]:
        data, buffer.data = buffer.data.tobytes(), None
        buffer.offset, buffer.size, tail = 4096 + len(tail), len(data), tail + data
    path.write_bytes(packed(model).ljust(4096, b"\0") + tail)
    assert rfgraph.analyze(path)[-1].shape == (1, 6, 5, 2) and rfgraph.verify(path).ok
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(rfgraph.RFGraphError, match="truncated"):
        rfgraph.analyze(path)


def test_a_pipe(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed(EXAMPLES["dilated by batches"].model))))
    assert "receptive field 5x7" in cli("-").out


def test_it_loads_neither_onnx_nor_the_interpreter(path):
    code = f"import rfgraph, sys; rfgraph.analyze({str(streaming().saved(path))!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "rfgraph.importers.tflite.walk" in loaded
    assert not {"onnx", "google.protobuf", "ai_edge_litert.interpreter"} & set(loaded)


def test_without_the_extra(path, cli, monkeypatch):
    monkeypatch.setattr("rfgraph.importers.tflite.find_spec", lambda name: None)
    assert cli(streaming().saved(path)).fails_with("pip install ai-edge-litert")


def changed(change):
    net = after_a_window(lambda net, x: net.conv(x, (3, 3), padding=VALID, name="last"))
    change(net)
    return packed(net.model)


def calls_itself(net):
    net.gives(net.op("CALL", 0, options=table("CallOptions", subgraph=0)))


BAD = {
    "header alone": (b"\x1c\0\0\0TFL3", "truncated"),
    "cut short": (changed(lambda net: None)[:300], "truncated"),
    "old schema": (changed(lambda net: setattr(net.model, "version", 2)), "version 2"),
    "no operators": (changed(lambda net: net.graph.operators.clear()), "no layers"),
    "no inputs": (changed(lambda net: net.graph.inputs.clear()), "no inputs"),
    "no such tensor": (changed(lambda net: net.graph.operators[1].inputs.append(99)), "operator 1 (CONV_2D)"),
    "out of order": (changed(lambda net: net.graph.operators.reverse()), "nothing produces"),
    "zero stride": (changed(lambda net: setattr(net.graph.operators[1].builtinOptions, "strideW", 0)), "'last'"),
    "huge stride": (changed(lambda net: setattr(net.graph.operators[1].builtinOptions, "strideW", 2**30)), "limit"),
    "huge input": (changed(lambda net: setattr(net.graph.tensors[0], "shape", [1, 2**30, 8, 2])), "limit"),
    "too small": (changed(lambda net: setattr(net.graph.tensors[0], "shape", [1, 2, 8, 2])), "too small"),
    "one operand": (changed(lambda net: net.gives(net.op("DIV", 0))), "takes 2 inputs"),
    "endless calls": (changed(calls_itself), "nesting"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_one_line(path, cli, name):
    path.write_bytes(BAD[name][0])
    assert cli(path).fails_with(str(path), BAD[name][1])


@pytest.mark.parametrize("limit", ["NODES", "STRUCTURE_BYTES"])
def test_limits_hold_while_reading(path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(rfgraph.RFGraphError, match="limit"):
        rfgraph.analyze(streaming().saved(path))


def test_an_endless_loop_is_dynamic(path):
    net = after_a_window(lambda net, x: counted(net, 2**31 - 1, [(1, 8, 10, 2)], lambda inner: [1], [x])[0])
    report = rfgraph.analyze(net.saved(path))
    assert report[report.outputs[0]].status == "dynamic"


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_mutated_files_end_in_a_report_or_a_refusal(path, first):
    assert {mutate.attempt(seed, path, mutate.tflite_mutant) for seed in range(first, first + 250)} == {True, False}
