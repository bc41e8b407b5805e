"""Each ATen rule against autograd: every unit's region must be the box of the positions that it has a gradient for."""

import numpy as np
import pytest

import rfgraph

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
nn, F = torch.nn, torch.nn.functional

IMAGE, SIGNAL, VOLUME = (1, 4, 10, 12), (1, 4, 24), (1, 2, 5, 6, 7)


class After(nn.Module):
    """A convolution, so that the input has axes, and then the function under test."""

    def __init__(self, function, shape):
        super().__init__()
        self.conv = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(shape) - 3](shape[1], shape[1], 3, padding=1)
        self.function = function

    def forward(self, x):
        return self.function(self.conv(x))


def weights(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 0.1


def measured_boxes(model, shape, draws):
    """For each unit, (first, last) on each axis, or None. Several inputs find what a maximum hides in one."""
    reads = False
    for seed in range(draws):
        x = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        reads = reads | (torch.func.jacrev(model)(x).abs() > 1e-13).flatten(-len(shape), -len(shape) + 1).any(
            1 - len(shape)
        )
    reads, axes = reads.numpy(), len(shape) - 2
    boxes = {}
    for unit in np.ndindex(reads.shape[:-axes]):
        positions = np.nonzero(reads[unit])
        boxes[unit] = [[int(each.min()), int(each.max())] for each in positions] if positions[0].size else None
    return boxes


def assert_as_autograd(function, shape, draws=1, status="exact"):
    torch.manual_seed(0)
    model = After(function, shape).double().eval()
    report = rfgraph.analyze(model, shape)
    row = report[model]
    assert (row.status, row.global_via, report.warnings) == (status, None, [])
    boxes = measured_boxes(model, shape, draws)
    assert row.shape == tuple(np.max(list(boxes), 0) + 1)
    for unit in list(boxes)[:: max(1, len(boxes) // 151) | 1]:
        box = report.region(model, unit).box
        assert (box if box and all(box) else None) == boxes[unit], unit


def assigned(index, source=lambda x: x, into=torch.zeros_like):
    def function(x):
        out = into(x)
        out[index] = source(x)
        return out

    return function


def through_views(x):
    x = x.clone()
    last = x.permute(0, 2, 3, 1)
    left, right = last.narrow(2, 0, 6), last[:, :, 6:]
    left += right.flip(1)
    return x


def added_to_a_slice(x):
    out = x.clone()
    out[..., 2:] += x[..., :-2]
    return out


def view_after_write(x):
    x = x.clone()
    view = x[:, :2].transpose(2, 3)
    x += x.roll(1, 2)
    return view * 2


def unpooled(x):
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    return F.max_unpool2d(pooled, indices, 2)


def banded(x):
    steps = torch.arange(x.shape[-1])
    return (steps[:, None] - steps).abs() <= 2


def attended(x, **options):
    x = x.mT[:, None]
    return F.scaled_dot_product_attention(x, x, x, **options)


def attended_by_hand(x):
    scores = (x.mT @ x / 2).masked_fill(~banded(x), float("-inf"))
    return torch.einsum("bqk,bck->bcq", scores.softmax(-1), x)


GRID = torch.stack(torch.meshgrid(torch.linspace(-0.9, 0.8, 5), torch.linspace(-0.7, 0.9, 4), indexing="xy"), -1)
ON_IMAGES = {
    "conv": lambda x: F.conv2d(x, weights(2, 2, 3, 2), None, (2, 1), (1, 2), (1, 3), 2),
    "conv same": lambda x: F.conv2d(x, weights(1, 4, 4, 2), padding="same"),
    "conv unbatched": lambda x: F.conv2d(x[0], weights(1, 4, 3, 3)),
    "conv masked": lambda x: F.conv2d(x, weights(1, 4, 3, 3) * torch.tensor([1.0, 1, 0]), padding=1),
    "transposed": lambda x: F.conv_transpose2d(x, weights(4, 1, 3, 4), None, 2, 1, (1, 0)),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "lp pool": lambda x: F.lp_pool2d(x, 2, 2),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (4, 5)),
    "nearest": lambda x: F.interpolate(x, scale_factor=1.5),
    "nearest exact": lambda x: F.interpolate(x, (7, 17), mode="nearest-exact"),
    "bilinear": lambda x: F.interpolate(x, scale_factor=(0.75, 1.3), mode="bilinear"),
    "bilinear aligned": lambda x: F.interpolate(x, (19, 23), mode="bilinear", align_corners=True),
    "bicubic": lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    "antialiased": lambda x: F.interpolate(x, (5, 4), mode="bilinear", antialias=True),
    "shuffle": lambda x: F.pixel_shuffle(x, 2),
    "unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "channels": lambda x: F.channel_shuffle(x, 2),
    "unfold": lambda x: F.unfold(x, (2, 3), 2, 1, 2),
    "fold": lambda x: F.fold(F.unfold(x, 3) * weights(36, 1), (10, 12), 3),
    "reflect": lambda x: F.pad(x, (2, 1, 0, 3), "reflect"),
    "replicate": lambda x: F.pad(x, (2, 1, 1, 0), "replicate"),
    "circular": lambda x: F.pad(x, (2, 1, 1, 0), "circular"),
    "pad and crop": lambda x: F.pad(x, (-2, 1, 3, -1), value=1.0),
    "roll": lambda x: torch.roll(x, (2, -3), (2, 3)),
    "rot90": lambda x: torch.rot90(x, 1, (2, 3)),
    "indexed": lambda x: x[0, ..., None, 1:-2:2, -3],
    "listed": lambda x: x[:, :, torch.tensor([[1], [4]]), torch.tensor([7, 0, 2])],
    "listed apart": lambda x: x[:, [0, 1], :, [3, 5]],
    "fixed mask": lambda x: x[..., torch.arange(12) % 3 == 0],
    "gather": lambda x: x.gather(3, (torch.arange(6) * 2).expand(1, 4, 10, 6)),
    "index select": lambda x: x.index_select(2, torch.tensor([5, 1, 1])),
    "diagonal": lambda x: x.diagonal(1, 2, 3),
    "as strided": lambda x: x.as_strided((4, 5, 2), (120, 24, 3)),
    "grid": lambda x: F.grid_sample(x, GRID[None].double(), align_corners=False),
    "split": lambda x: torch.cat(x.split([3, 9], -1)[::-1], -1),
    "stack": lambda x: torch.stack(x.unbind(1)[1:], -1),
    "repeat each": lambda x: x.repeat_interleave(2, 2),
    "difference": lambda x: x.diff(dim=2),
    "slice written": assigned(np.s_[:, :, 2:, :-3], lambda x: x[:, :, :-2, 3:]),
    "phase written": assigned(np.s_[..., 1::2], lambda x: x[..., :6], torch.clone),
    "steps written": assigned(np.s_[..., 2:9:3], lambda x: x[..., :3], torch.clone),
    "row written": assigned(np.s_[0, :, 4], lambda x: x[0, :, 8], torch.clone),
    "list written": assigned(np.s_[:, :, [1, 5]], lambda x: x[:, :, 7:9], torch.clone),
    "index add": lambda x: x.index_add(3, torch.tensor([0, 4]), x[..., 9:11]),
    "added to a slice": added_to_a_slice,
    "through views": through_views,
    "view after write": view_after_write,
    "shape in place": lambda x: x.clone().transpose_(2, 3).unsqueeze_(1)[:, :, :, 1:],
    "linear": lambda x: F.linear(x.permute(0, 2, 3, 1), weights(3, 4), weights(3)),
    "layer norm": lambda x: F.layer_norm(x.movedim(1, -1), (4,)),
    "local response": lambda x: F.local_response_norm(x, 3),
    "normalise": lambda x: F.normalize(x) * x.var(1, keepdim=True),
    "glu": lambda x: F.glu(x, 1),
    "tagged pointwise": lambda x: torch.atan2(x.sinc(), x.flip(3).erf()),
    "by decomposition": lambda x: F.mse_loss(x, x.flip(2), reduction="none"),
    "einsum": lambda x: torch.einsum("bchw,oc->bwoh", x, weights(2, 4)),
    "blocks": lambda x: x.unflatten(3, (4, 3)).softmax(-1).flatten(3),
}
# Their widest unit grows with the input, so `rf` is a bound. The regions are still exact.
IRREGULAR = ("steps written", "through views", "tagged pointwise", "by decomposition")
ON_SIGNALS = {
    "transposed": lambda x: F.conv_transpose1d(x, weights(4, 1, 5), stride=3, dilation=2),
    "linear resize": lambda x: F.interpolate(x, scale_factor=2.5, mode="linear"),
    "frames": lambda x: x.unfold(2, 5, 3),
    "stft": lambda x: torch.stft(x[0], 8, 2, 4, weights(4), return_complex=True).abs(),
    "istft": lambda x: torch.istft(torch.polar(x, x.flip(1)), 6, 2, window=weights(6)),
    "framed fft": lambda x: torch.fft.rfft(x.unfold(2, 6, 3) * weights(6)).abs(),
    "band": lambda x: attended(x, attn_mask=banded(x)),
    "band by hand": attended_by_hand,
}
WITH_MAXIMA = {
    "max": lambda x: F.max_pool2d(x, (2, 3), dilation=(2, 1), ceil_mode=True),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, (5, 6)),
    "masked write": lambda x: x.clone().index_put_((x < 0,), torch.tensor(0.0, dtype=x.dtype)),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_on_images(name):
    assert_as_autograd(ON_IMAGES[name], IMAGE, status="bound" if name in IRREGULAR else "exact")


@pytest.mark.parametrize("name", ON_SIGNALS)
def test_on_signals(name):
    assert_as_autograd(ON_SIGNALS[name], SIGNAL)


@pytest.mark.parametrize("name", WITH_MAXIMA)
def test_with_maxima(name):
    assert_as_autograd(WITH_MAXIMA[name], IMAGE, draws=40)


def test_on_volumes():
    assert_as_autograd(lambda x: F.interpolate(F.avg_pool3d(x, (1, 2, 3)), scale_factor=2, mode="trilinear"), VOLUME)


def test_unpooling_reads_the_window_that_was_pooled():
    model = After(unpooled, IMAGE)
    # Cell (5, 5) competes with rows and columns 4 to 5, and the convolution adds one on each side.
    assert rfgraph.analyze(model, IMAGE).region(model, (5, 5)).box == [[3, 6], [3, 6]]


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = kind(4, 3, 2, batch_first=True, **options)

    def forward(self, x):
        return self.rnn(x.mT)[0]


ALONG_TIME = {
    "lstm": lambda: Recurrent(nn.LSTM, proj_size=2),
    "gru both ways": lambda: Recurrent(nn.GRU, bidirectional=True),
    "cumsum": lambda: lambda x: x.cumsum(2).mT,
    "causal attention": lambda: lambda x: attended(x, is_causal=True)[:, 0],
    "attention": lambda: lambda x: attended(x)[:, 0],
    "instance norm": lambda: lambda x: F.instance_norm(x).mT,
    "group norm": lambda: lambda x: F.group_norm(x, 2).mT,
}


@pytest.mark.parametrize("name", ALONG_TIME)
def test_reading_ahead(name):
    torch.manual_seed(0)
    model = After(ALONG_TIME[name](), SIGNAL).double().eval()
    x = torch.randn(SIGNAL, dtype=torch.float64, requires_grad=True)
    model(x)[0, 10, 0].backward()
    read = x.grad[0].any(0).nonzero().ravel()
    report = rfgraph.analyze(model, SIGNAL)
    assert read[0] == 0
    assert report[model].global_via is not None
    assert report.tiling().lookahead == [None if read[-1] == 23 else read[-1] - 10]
