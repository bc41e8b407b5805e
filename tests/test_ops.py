"""The vocabulary of operators, users' own rules, and assumptions."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from brute_force import assert_regions_are_real
from conftest import ROOT, conv, layer
from models import Net

import rfgraph
from rfgraph import ops


def ruled(function, **flags):
    rules = ops.Rules()
    rules.add("Custom", "", function, **flags)
    return rules


def analysed(model, rules):
    return rfgraph.analyze(model, rules=rules)


def custom(shape, *operands, **attributes):
    net = Net(shape)
    net.op("Custom", "x", *operands, domain="com.example", name="y", **attributes)
    return net.model()


def to_first(net, x):
    return net.op("Transpose", x, perm=[0, 3, 1, 2])


def channels_last(make):
    return lambda net: net.op("Transpose", make(net, to_first(net, "x")), perm=[0, 2, 3, 1], name="y")


def bins(length, count):
    """As PyTorch's adaptive pools lay them."""
    matrix = np.zeros((length, count), np.float32)
    for at in range(count):
        matrix[at * length // count : -(-(at + 1) * length // count), at] = 1
    return matrix


def unfolded(net):
    """Tap by tap: 2x2 taps, stride 2 down and dilation 2 across, on 8x6."""
    rows, columns = 2 * np.arange(4)[:, None] + np.arange(2)[:, None, None, None], np.arange(4)
    cells = (rows * 6 + columns + 2 * np.arange(2)[:, None, None]).reshape(4, 16)
    picked = net.op("Gather", net.op("Reshape", "x", [1, 2, 48]), cells, axis=2)
    return net.op("Reshape", picked, [1, 8, 16], name="y")


# What no built-in table uses yet: the input's shape, a rule, and an ONNX model that does the same.
TWINS = {
    "same padding, channels last": (
        (1, 7, 6, 2),
        lambda x: ops.convolve(x, ops.Kernel(2, 2, ops.Padding.SAME, 1), 3, channel_axis=-1),
        channels_last(lambda net, x: net.conv(x, 2, 2, auto_pad="SAME_UPPER", channels=(2, 3))),
    ),
    "transposed, channels last": (
        (1, 4, 3, 2),
        lambda x: ops.convolve_transposed(x, ops.Kernel(3, 2, ops.Padding.SAME), 1, channel_axis=-1),
        channels_last(lambda net, x: net.deconv(x, 3, 2, auto_pad="SAME_UPPER", channels=(2, 1))),
    ),
    "shuffle, channels last": (
        (1, 3, 2, 8),
        lambda x: ops.depth_to_space(x, (2, 2), -1, blocks_first=True),
        channels_last(lambda net, x: net.op("DepthToSpace", x, blocksize=2)),
    ),
    "unshuffle, channels last": (
        (1, 4, 6, 2),
        lambda x: ops.space_to_depth(x, (2, 2), -1, blocks_first=True),
        channels_last(lambda net, x: net.op("SpaceToDepth", x, blocksize=2)),
    ),
    "adaptive pool": ((1, 2, 11), lambda x: ops.adaptive_pool(x, [4]), lambda net: net.op("MatMul", "x", bins(11, 4))),
    "even bins": ((1, 2, 12), lambda x: ops.adaptive_pool(x, [4]), lambda net: net.op("MatMul", "x", bins(12, 4))),
    "frames": (
        (1, 2, 11),
        lambda x: ops.frames(x, 2, 3, 2, dilation=2),
        lambda net: net.op("Gather", "x", 2 * np.arange(4)[:, None] + 2 * np.arange(3), axis=2),
    ),
    "unfold": ((1, 2, 8, 6), lambda x: ops.unfold(x, ops.Kernel(2, (2, 1), 0, (1, 2))), unfolded),
    "strided view": (
        (1, 2, 9),
        lambda x: ops.strided_view(x, (1, 2, 3, 4), (18, 9, 2, 1), 1),
        lambda net: net.op("Gather", "x", 1 + 2 * np.arange(3)[:, None] + np.arange(4), axis=2),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_function_reads_what_its_twin_does(name):
    shape, function, twin = TWINS[name]
    net = Net(list(shape))
    twin(net)
    model = net.model()
    first = Net(list(shape))
    last = "channels last" in name
    axes = range(1, 3) if last else range(2, len(shape))
    first.op("Custom", "x", domain="com.example", name="y")

    def rule(call):
        """A convolution of one cell comes first, to tell which axes are spatial."""
        axis = -1 if last else 1
        return function(ops.convolve(call[0], ops.Kernel(1), shape[axis], channel_axis=axis).parts[0])

    report = analysed(first.model(), ruled(rule))
    assert report.input().axes == tuple(axes)
    assert_regions_are_real(report, model, "y")


def box_blur(call):
    radius = call.attr("radius", 1)
    return ops.pool(call[0], ops.Kernel(2 * radius + 1, padding=radius))


def test_one_rule_serves_every_format(prototxt):
    models = custom([1, 3, 32, 32], radius=2), prototxt(layer("y", "Custom", params="blur_param { radius: 2 }"))
    for model in models:
        report = analysed(model, ruled(box_blur))
        assert (report["y"].rf, report["y"].status, report.warnings) == ((5, 5), "exact", [])


def test_a_rule_for_another_domain_is_not_used():
    for name, status in (("com.example/Custom", "exact"), ("org.other/Custom", "unknown")):
        rules = ops.Rules()
        rules.rule(name)(box_blur)
        assert analysed(custom([1, 1, 9]), rules)["y"].status == status


@pytest.mark.parametrize(("complete", "via"), [(False, "y"), (True, None)])
def test_an_unused_operand_reaches_every_output(complete, via):
    assert analysed(custom([1, 1, 9], "x"), ruled(box_blur, complete=complete))["y"].global_via == via


def test_an_operand_that_went_through_a_step_is_used():
    rules = ruled(lambda call: ops.pool(call.step(ops.combine([call[0], call[1]])), ops.Kernel(3)))
    row = analysed(custom([1, 1, 9], "x"), rules).layers[-1]
    assert (row.rf, row.global_via) == ((3,), None)


@pytest.mark.parametrize(("rule", "cause"), [(lambda call: [][0], IndexError), (lambda call: None, TypeError)])
def test_a_bug_in_a_rule_is_no_fault_of_the_model(rule, cause):
    with pytest.raises(ops.RuleError, match="Custom failed at layer 'y'") as caught:
        rfgraph.load(custom([1, 1, 9]), rules=ruled(rule))
    assert isinstance(caught.value.__cause__, cause) and not isinstance(caught.value, rfgraph.RFGraphError)


def test_a_fault_of_the_model_gets_the_layers_name():
    with pytest.raises(rfgraph.RFGraphError, match=r"layer 'y'.*'radius' is missing"):
        rfgraph.load(custom([1, 1, 9]), rules=ruled(lambda call: call.attr("radius")))


RULES_FILE = """
from rfgraph import ops
rules = ops.Rules()
rules.add("Custom", "Window.", lambda call: ops.pool(call[0], ops.Kernel(7)))
"""


def test_rules_from_a_file_or_a_module(tmp_path, monkeypatch):
    (tmp_path / "my_own_rules.py").write_text(RULES_FILE)
    monkeypatch.syspath_prepend(tmp_path)
    for source in (tmp_path / "my_own_rules.py", "my_own_rules", [ruled(box_blur), "my_own_rules"]):
        assert analysed(custom([1, 1, 9]), source)["y"].rf == (7,)


def test_the_command_takes_rules_and_shows_their_bugs(cli, tmp_path, prototxt):
    model, path = prototxt(layer("y", "Custom")), tmp_path / "rules.py"
    path.write_text(RULES_FILE)
    assert "receptive field 7x7" in cli(model, "--rules", path).out
    path.write_text(RULES_FILE.replace("Kernel(7)", "Kernel(1 // 0)"))
    command = [sys.executable, "-m", "rfgraph", model, "--rules", path]
    error = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stderr
    assert 'rules.py", line 4' in error and "ZeroDivisionError" in error


@pytest.mark.parametrize(
    ("source", "words"), [("absent.py", "no such Python file"), ("absent.rules", "no module"), ("math", "no rules")]
)
def test_rules_that_are_not_there(source, words):
    with pytest.raises(rfgraph.RFGraphError, match=words):
        rfgraph.load(custom([1, 1, 9]), rules=source)


def test_a_rules_file_that_fails_shows_its_cause(tmp_path):
    (tmp_path / "broken.py").write_text("import absent_package")
    with pytest.raises(ops.RuleError) as caught:
        rfgraph.load(custom([1, 1, 9]), rules=tmp_path / "broken.py")
    assert isinstance(caught.value.__cause__, ModuleNotFoundError)


def nearest(net, x):
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return net.op("Resize", x, None, [1.0, 1, 3], name="y", **modes)


@pytest.mark.parametrize(
    ("assumption", "was", "meant"),
    [
        ("upsample:3", None, nearest),
        ("crop:2", None, lambda net, x: net.op("Slice", x, [2], [-2], [2], name="y")),
        ("crop:1,3", None, lambda net, x: net.op("Slice", x, [1], [-3], [2], name="y")),
        ("transpose:4,2,1", None, lambda net, x: net.deconv(x, 4, 2, 1, name="y")),
        ("3,1,2,2", None, lambda net, x: net.conv(x, 3, 1, 2, 2, name="y")),
        ("dilation:3", lambda net, x: net.conv(x, 3, 2, 1, name="y"), lambda net, x: net.conv(x, 3, 2, 3, 3, name="y")),
        ("dilation:2", lambda net, x: net.conv(x, 4, 3, name="y"), lambda net, x: net.conv(x, 4, 3, 0, 2, name="y")),
        (
            "dilation:1",
            lambda net, x: net.conv(x, 3, 1, [4, 0], 2, name="y"),
            lambda net, x: net.conv(x, 3, 1, [2, 0], name="y"),
        ),
        (
            "dilation:3",
            lambda net, x: net.deconv(x, 3, 2, name="y"),
            lambda net, x: net.deconv(x, 3, 2, dilation=3, name="y"),
        ),
    ],
)
def test_an_assumption_gives_the_model_that_it_describes(assumption, was, meant):
    given, wanted = Net([1, 1, 14]), Net([1, 1, 14])
    x = given.conv("x", 2)
    was(given, x) if was else given.op("Custom", x, domain="com.example", name="y")
    meant(wanted, wanted.conv("x", 2))
    assert_regions_are_real(rfgraph.analyze(given.model(), assume={"y": assumption}), wanted.model())


@pytest.mark.parametrize("assumption", ["upsample", "upsample:0", "crop:-1", "dilation:1,2", "transpose:3", "swirl"])
def test_a_malformed_assumption_is_refused(assumption):
    with pytest.raises(rfgraph.RFGraphError, match="assumption for 'y'"):
        rfgraph.analyze(custom([1, 1, 9]), assume={"y": assumption})


def test_a_dilation_needs_a_window(prototxt):
    path = prototxt(conv("a"), layer("b", "ReLU", "a"))
    assert rfgraph.analyze(path, assume={"a": "dilation:2"})["b"].rf == (5, 5)
    with pytest.raises(rfgraph.RFGraphError, match=r"layer 'b'.*no window"):
        rfgraph.analyze(path, assume={"b": "dilation:2"})


def test_a_plain_classifier_does_not_load_the_mask_pass():
    fixture = Path(__file__).parent.parent / "fixtures" / "alexnet.onnx"
    script = f"import sys, rfgraph; rfgraph.analyze({str(fixture)!r}); print('rfgraph.ops.masks.search' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
