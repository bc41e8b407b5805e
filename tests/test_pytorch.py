"""Live modules: what they are called with, their names, their state, their verdicts, and the command."""

import copy
import json
import pickle
import random
import re
import subprocess
import sys
from collections import OrderedDict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import rfgraph
from rfgraph import RFGraphError
from rfgraph.cli import main

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn, F = torch.nn, torch.nn.functional

SHAPE = (1, 3, 32, 32)


def conv(inputs=3, outputs=3, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, **options)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.norm, self.conv2, self.relu = conv(), nn.BatchNorm2d(3), conv(), nn.ReLU(inplace=True)
        nn.init.zeros_(self.conv2.weight)

    def forward(self, x):
        out = self.conv2(self.relu(self.norm(self.conv1(x))))
        out += x
        return self.relu(out)


def residual():
    torch.manual_seed(0)
    stages = {"stem": conv(stride=2), "pool": nn.MaxPool2d(3, 1, 1), "stage": nn.Sequential(Block(), Block())}
    return nn.Sequential(OrderedDict(stages | {"drop": nn.Dropout()}))


class Around(nn.Module):
    """`function` is called with the module itself, and its inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.conv, self.function = conv(), function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def gradient_box(function, unit, shape=SHAPE):
    x = torch.randn(shape, requires_grad=True)
    function(x)[unit].backward()
    return [[int(each.min()), int(each.max())] for each in x.grad.nonzero().T[2:]]


def test_rows_are_found_by_path_and_by_module():
    model = residual()
    report = rfgraph.analyze(model, SHAPE)
    # 3, then five windows of 3 at a stride of 2.
    assert (report["stage"].rf, report["stage.0"].rf, report["stage.0.conv1"].rf) == ((23, 23), (15, 15), (11, 11))
    assert report[model.stage] is report["stage"] is report["stage.1.relu#2"] is report["drop"] is report[model]
    assert report[model.stage[0].relu] is report["stage.0.relu"]
    assert report["stage.0.add"].op == "add"
    assert rfgraph.analyze(model, SHAPE, target=model.pool).layers[-1].name == "pool"
    with pytest.raises(RFGraphError, match="not among the modules"):
        report[conv()]


def test_a_module_called_twice_and_a_list_of_modules():
    model = Around(
        lambda self, x: self.many[1](self.many[0](self.conv(self.conv(x)))), many=nn.ModuleList([conv(), conv()])
    )
    report = rfgraph.analyze(model, SHAPE)
    assert [report[name].rf[0] for name in ("conv", "conv#2", "many.0", model.many)] == [3, 5, 7, 9]


@dataclass
class Result:
    logits: torch.Tensor
    features: list
    note: str = ""


class Several(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow = conv(kernel=5), conv(1)

    def forward(self, image, depth, *, deep=False):
        out = self.wide(image) + self.narrow(depth)
        return Result(self.wide(out) if deep else out, [self.narrow(depth).clone()])


@pytest.mark.parametrize(
    "given",
    [
        (SHAPE, (1, 1, 32, 32)),
        [torch.zeros(SHAPE), np.zeros((1, 1, 32, 32), np.float32)],
        {"depth": "1x1x32x32", "image": torch.empty(SHAPE, device="meta")},
    ],
)
def test_several_inputs_and_outputs(given):
    report = rfgraph.analyze(Several(), given)
    assert report.outputs == ["logits", "features.0"]
    assert (report.row("logits", "image").rf, report.row("logits", "depth").rf) == ((5, 5), (3, 3))


def test_other_keywords_are_passed_on():
    report = rfgraph.analyze(Several(), {"image": SHAPE, "depth": (1, 1, 32, 32), "deep": True}, size=64)
    assert (report["logits"].rf, report["logits"].shape) == ((9, 9), (1, 3, 64, 64))


@pytest.mark.parametrize(
    ("given", "words"),
    [(SHAPE, "also takes 'depth'"), ({"imag": SHAPE}, "did you mean image"), ([SHAPE] * 3, r"takes \(image, depth\)")],
)
def test_wrong_inputs(given, words):
    with pytest.raises(RFGraphError, match=words):
        rfgraph.analyze(Several(), given)


def test_a_shape_is_found_if_none_is_given():
    report = rfgraph.analyze(nn.Sequential(nn.Conv1d(80, 4, 5), nn.Conv1d(4, 4, 3)))
    assert (report.input().shape[:2], report.input().assumed, report[-1].rf) == ((1, 80), True, (7,))


def test_tokens_given_as_a_shape():
    model = Around(lambda self, x: self.text(self.table(x).mT), table=nn.Embedding(9, 4), text=nn.Conv1d(4, 4, 5))
    assert rfgraph.analyze(model, (1, 20))["text"].rf == (5,)


def test_sizes_that_do_not_fit():
    with pytest.raises(RFGraphError, match="too small for layer '1'"):
        rfgraph.analyze(nn.Sequential(conv(), nn.Conv2d(3, 3, 9)), (1, 3, 8, 8))
    report = rfgraph.analyze(nn.Sequential(conv(), nn.Flatten(), nn.Linear(10, 2)), SHAPE)
    assert (report.misfits, report["0"].rf) == (["2"], (3, 3))


def test_a_fault_in_the_code_names_its_line():
    with pytest.raises(RFGraphError, match=r"AttributeError.*test_pytorch.py, line \d+"):
        rfgraph.analyze(Around(lambda self, x: self.missing(x)), SHAPE)


class Restless(nn.Module):
    """Changes all that it can reach."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.seen = conv(), nn.BatchNorm2d(3), {}
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("mask", torch.tensor([1.0, 1, 0]))

    def forward(self, x):
        self.calls += 1
        self.conv.weight.data *= self.mask
        self.conv.bias.data = self.conv.bias.data + 1
        self.seen[x.shape] = self.last = x
        torch.manual_seed(random.randrange(9) + np.random.randint(9))
        x.mul_(2)
        return F.batch_norm(self.norm(self.conv(x)), self.norm.running_mean, self.norm.running_var)


@pytest.mark.parametrize("use", [rfgraph.analyze, rfgraph.verify])
def test_the_model_is_left_as_it_was(use):
    model, example = Restless().train(), torch.ones(SHAPE)
    model.norm.eval()
    hook = model.conv.register_forward_hook(lambda *_: None)

    def state():
        tensors = {name: (each.data_ptr(), each.tolist()) for name, each in model.state_dict().items()}
        modules = [(each.training, sorted(vars(each)), list(each._forward_hooks)) for each in model.modules()]
        return tensors, modules, torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    before = state()
    assert use(model, example)
    assert state() == before
    assert (model.seen, list(model.conv._forward_hooks), model.conv.weight.grad) == ({}, [hook.id], None)
    assert example.eq(1).all()


def test_a_mask_written_into_the_weights():
    model = Restless()
    box = gradient_box(lambda x: copy.deepcopy(model).eval()(x.clone()), (0, 0, 9, 9))
    assert rfgraph.analyze(model, SHAPE).region(model, (9, 9)).box == box == [[8, 10], [8, 9]]


def test_a_cache_outside_the_model_still_works_afterwards():
    ramp = cache(lambda length: torch.arange(length) * 2.0)
    model = Around(lambda self, x: self.conv(x) + ramp(x.shape[-1]))
    rfgraph.analyze(model, SHAPE)
    x = torch.zeros(SHAPE)
    assert torch.equal(model(x), model.conv(x) + torch.arange(32) * 2.0)


def test_on_the_meta_device_at_a_huge_size():
    with torch.device("meta"):
        model = residual()
    assert rfgraph.analyze(model, (1, 3, 1 << 17, 1 << 17))["stage"].rf == (23, 23)
    result = rfgraph.verify(model, SHAPE)
    assert (result.ok, result.weights) == (True, "filled")


def test_a_branch_on_the_data_is_said_and_proves_nothing():
    model = Around(lambda self, x: self.conv(self.conv(x)) if x.mean() > 0 else self.conv(x))
    positive, negative = (rfgraph.analyze(model, torch.full(SHAPE, value)) for value in (1.0, -1.0))
    assert (positive[model].rf, negative[model].rf) == ((5, 5), (3, 3))
    assert "real tensors" in positive.warnings[0]
    assert "test_pytorch.py, line" in positive.warnings[0]
    assert positive.tiling().seamless is None
    with pytest.raises(RFGraphError, match=r"values .*meta device"):
        rfgraph.analyze(Around(lambda self, x: x if self.conv(x).sum() > 0 else -x).to("meta"), SHAPE)


def test_a_number_taken_from_the_data_is_not_called_causal():
    def causal(scale):
        model = Around(lambda self, x: F.max_pool1d(F.pad(x / scale(x), (2, 0)), 3, 1) * 2)
        return [rfgraph.analyze(model, (1, 1, 40), target=target).tiling().causal for target in (None, "max_pool1d")]

    assert causal(lambda x: 2.0) == [[True], [True]]
    assert causal(lambda x: x.max().item()) == [[None], [None]]


def test_state_between_calls_is_said():
    def streaming(self, x):
        joined = torch.cat([self.past, x], -1)
        self.past = joined[..., -2:]
        return self.conv(joined)

    report = rfgraph.analyze(Around(streaming, past=torch.zeros(1, 3, 32, 2)), SHAPE)
    assert ("keeps state" in report.warnings[0], report.tiling().seamless) == (True, None)


def test_a_branch_on_a_constant_is_no_matter():
    model = Around(lambda self, x: self.conv(x) if (self.flag * 2).item() else x, flag=torch.tensor(1))
    report = rfgraph.analyze(model, SHAPE)
    assert (report.warnings, report.tiling().seamless) == ([], True)


def test_positions_chosen_by_the_data():
    report = rfgraph.analyze(Around(lambda self, x: self.conv(x)[x > 0] * 2), SHAPE)
    assert (report["conv"].status, report[-1].status) == ("exact", "dynamic")


@torch.library.custom_op("rfgraph_tests::blur", mutates_args=())
def blur(x: torch.Tensor) -> torch.Tensor:
    return F.avg_pool2d(x, 5, 1, 2)


class Blur(nn.Module):
    def forward(self, x):
        return blur(x) * 2


class Native(nn.Module):
    def forward(self, x):
        raise ImportError("the extension is not built")


def test_custom_operators_are_unknown_until_assumed():
    model = nn.Sequential(conv(), Blur(), conv())
    report = rfgraph.analyze(model, SHAPE)
    assert (report["0"].status, report["2"].status) == ("exact", "unknown")
    assert "rfgraph_tests::blur" in report.warnings[0]
    for name in (Blur, "Blur", "1", "rfgraph_tests::blur"):
        assumed = rfgraph.analyze(model, SHAPE, assume={name: (5, 1, 2)})
        assert assumed.region("2", (9, 9)).box == [[5, 13], [5, 13]]


def test_an_assumed_module_need_not_run():
    report = rfgraph.analyze(nn.Sequential(Native(), conv()), SHAPE, assume={Native: (2, 2, 0)})
    assert (report["1"].rf, report["1"].shape) == ((6, 6), (1, 3, 16, 16))


def padded_to_four(self, x):
    height, width = x.shape[2:]
    padded = F.pad(x, (0, -width % 4, 0, -height % 4))
    return F.interpolate(F.avg_pool2d(self.conv(padded), 4), scale_factor=4)[..., :height, :width]


def centred(self, x):
    self.mean = torch.full((3, 1, 1), 0.5).type_as(x).to(x)
    return self.conv(x - self.mean.expand_as(x)) if self.mean.sum() > 0 else x


VERDICTS = {
    "only the input's type": (centred, True),
    "scaled": (lambda self, x: self.conv(x) * 0.5 + torch.ones_like(x), True),
    "padded to a multiple": (padded_to_four, True),
    "in place": (lambda self, x: self.conv(x).add_(x, alpha=2).clamp_(0, 6), True),
    "divided by the length": (lambda self, x: self.conv(x) / x.shape[-1], False),
    "length as a factor": (lambda self, x: torch.add(x, self.conv(x), alpha=x.shape[-1]), False),
    "length in a tensor": (lambda self, x: self.conv(x) * torch.tensor(float(x.shape[-1])), False),
    "filled with the length": (lambda self, x: self.conv(x) + x.new_full((1,), x.shape[-1]), False),
    "padded with the length": (lambda self, x: F.avg_pool2d(F.pad(x, [1] * 4, value=x.shape[-1]), 3, 1), False),
    "picked by the length": (lambda self, x: self.conv(x) * torch.arange(999.0)[x.shape[-1] % 999], False),
    "positions": (lambda self, x: self.conv(x) + torch.arange(x.shape[-1]), False),
    "statistics": (lambda self, x: F.instance_norm(self.conv(x)), False),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_seams(name):
    function, seamless = VERDICTS[name]
    torch.manual_seed(0)
    model, x = Around(function), torch.randn(SHAPE)
    whole, piece = model(x)[..., 16:], model(x[..., 8:])[..., 8:]
    assert torch.allclose(whole, piece, atol=1e-5) is seamless
    assert rfgraph.analyze(model, SHAPE).tiling().seamless is seamless


@pytest.mark.parametrize("closed", [float("-inf"), False])
def test_a_large_mask_written_in_place(closed):
    def in_blocks(self, x):
        steps = x.shape[-1]
        mask = torch.full((steps // 8, 8, steps // 8, 8), closed)
        for block in range(steps // 8):
            mask[block, :, block] = 0 if closed else True
        y = F.avg_pool1d(x, 3, 1, 1).mT[:, None]
        return F.scaled_dot_product_attention(y, y, y, mask.view(steps, steps))

    model, shape, unit = Around(in_blocks), (1, 4, 160), (0, 0, 50, 0)
    assert rfgraph.analyze(model, shape).region(model, unit).box == gradient_box(model, unit, shape) == [[47, 56]]


def test_noise_proves_nothing():
    model = Around(lambda self, x: F.dropout(self.conv(x), training=True))
    assert rfgraph.analyze(model, SHAPE).tiling().seamless is None


def test_from_a_layer_at_a_size_of_its_own():
    model = Around(lambda self, x: self.last((y := self.conv(x)).view(y.shape)), last=conv())
    report = rfgraph.analyze(model, SHAPE, "conv", size=50)
    assert (report["last"].rf, report["last"].shape, report.tiling().seamless) == ((3, 3), (1, 3, 50, 50), True)
    assert rfgraph.verify(model, SHAPE, "conv", size=20).ok


def test_verify_sees_through_relu_pooling_and_zero_weights():
    result = rfgraph.verify(residual(), (1, 3, 48, 48))
    assert (result.ok, result.unmeasured, result.regions) == (True, {}, result.tensors)
    assert [verdict.holds for verdict in result.verdicts if verdict.claim == "seamless"] == [True]
    assert "By autograd" in str(result)


def test_verify_through_an_operator_that_was_broken_up():
    result = rfgraph.verify(Around(lambda self, x: F.mse_loss(self.conv(x), x, reduction="none")), SHAPE)
    assert (result.ok, result.unmeasured) == (True, {})


def test_verify_finds_a_wrong_rule():
    rules = rfgraph.ops.Rules()
    rules.add("max_pool2d", "Too narrow.", lambda call: rfgraph.ops.pointwise(call[0]))
    result = rfgraph.verify(residual(), SHAPE, rules=rules)
    assert result.differences[0].startswith(
        "pool: unit [0, 1, 8, 8] has the region 15..17 x 15..17, but autograd finds 13..19"
    )


def test_check_the_page_and_a_pickle():
    report = rfgraph.analyze(residual(), SHAPE)
    assert rfgraph.check(residual(), report.to_dict(), input_shape=SHAPE, seamless=True)
    assert not rfgraph.check(residual()[:2], report, input_shape=SHAPE)
    assert "stage.1.conv2" in report.render("html")
    assert pickle.loads(pickle.dumps(report))["stage"].rf == (23, 23)


@pytest.mark.filterwarnings("ignore")
def test_exported_scripted_and_compiled():
    model = residual().eval()
    free = {2: torch.export.Dim("height", min=16), 3: torch.export.Dim("width", min=16)}
    example = (torch.zeros(SHAPE),)
    for program in (torch.export.export(model, example), torch.export.export(model, example, dynamic_shapes=[free])):
        report = rfgraph.analyze(program, SHAPE)
        assert (report["stage.0"].rf, report["stage.0.conv1"].rf, report["stage"].rf) == ((15, 15), (11, 11), (23, 23))
    assert report.tiling().seamless
    assert rfgraph.verify(program, SHAPE).ok
    for other in (program.run_decompositions(), torch.jit.script(model), torch.compile(model)):
        assert rfgraph.analyze(other, SHAPE)[-1].rf == (23, 23)


@pytest.mark.filterwarnings("ignore")
def test_a_branch_in_an_exported_program():
    model = Around(lambda self, x: torch.cond(x.sum() > 0, self.conv, self.conv, (x,)))
    report = rfgraph.analyze(torch.export.export(model, (torch.zeros(SHAPE),)))
    assert (report[-1].rf, "real tensors" in report.warnings[0]) == ((3, 3), True)


def test_pytorch_files_are_not_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Trap(), tmp_path / "new.pt")
    torch.save(Trap(), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    torch.export.save(torch.export.export(conv(), (torch.zeros(SHAPE),)), tmp_path / "program.pt2")
    for name, line in (("new.pt", "torch.load("), ("old.pth", "torch.load("), ("program.pt2", "torch.export.load(")):
        with pytest.raises(RFGraphError, match="does not unpickle") as caught:
            rfgraph.analyze(tmp_path / name)
        assert line in str(caught.value).splitlines()[1]
    assert not (tmp_path / "ran").exists()


NET = """
from torch import nn
print("loading")
def build():
    return nn.Sequential(nn.Conv2d(3, 3, 3), nn.Conv2d(3, 3, 5))
ready = build()
"""


@pytest.mark.parametrize("spelled", ["small_net.py:build", "small_net:build", "small_net:ready"])
def test_from_the_shell(spelled, tmp_path, monkeypatch, capsys):
    (tmp_path / "small_net.py").write_text(NET)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert main([spelled, "--input-shape", "1x3x32x32", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["layers"][-1]["rf"] == [7, 7]
    assert main(["check", spelled, spelled]) == 0
    assert main([spelled, "-o", "small_net.py", "--format", "json"]) == 2
    assert main([spelled + "x"]) == 2
    assert "did you mean" in capsys.readouterr().err
    with pytest.raises(RFGraphError, match="cannot read it"):
        rfgraph.analyze(spelled)
    del sys.modules["small_net"]


def test_a_first_call_imports_neither_the_compiler_nor_sympy():
    code = (
        "import sys, rfgraph; from torch import nn; "
        "net = nn.Sequential(nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.SiLU(), "
        "nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2)); "
        "rfgraph.analyze(net, (1, 3, 9, 9)); print({'sympy', 'torch._dynamo'} & sys.modules.keys())"
    )
    root = Path(rfgraph.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root).stdout == "set()\n"


def test_the_examples_in_the_docs():
    root = Path(__file__).parents[1]
    text = "".join((root / page).read_text("utf-8") for page in ("README.md", "docs/pytorch.md"))
    examples = re.findall(r"```py\n(.*?)```", text, re.DOTALL)
    assert len(examples) == 3
    exec("\n".join(examples), {})
