"""The predicted and the measured field of pretrained models, and a plain autograd loop as a check on the latter.

python scripts/compare_measured.py [--sound SPEECH.wav] [MODEL ...]

It downloads the models, so CI does not run it. It needs timm, transformers, scikit-image and the `samples` extra.
The pictures are four of scikit-image's photographs; the speech model is left out unless a 16 kHz sound is given.
Exit 1 if finite differences on an ONNX export are more than 10% from autograd.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import skimage.data
import soundfile
import timm
import torch
import transformers
from PIL import Image, ImageOps

import rfgraph

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
SIDE = 512
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SPEECH_MODEL = "facebook/wav2vec2-base-960h"
MODELS = (
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/convnext_atto.d2_in1k",
    SPEECH_MODEL,
)


class Features(torch.nn.Module):
    """A model up to its last map, with the channels first."""

    def __init__(self, name):
        super().__init__()
        if name.startswith("timm/"):
            self.model = timm.create_model(f"hf_hub:{name}", pretrained=True)
        else:
            self.model = transformers.AutoModel.from_pretrained(name).feature_extractor

    def forward(self, x):
        return getattr(self.model, "forward_features", self.model)(x)


def pictures():
    fitted = (ImageOps.fit(Image.fromarray(getattr(skimage.data, name)()), (SIDE, SIDE)) for name in PHOTOGRAPHS)
    return [((np.asarray(each) / 255 - MEAN) / STD).astype(np.float32).transpose(2, 0, 1)[None] for each in fitted]


def seconds_of(path):
    sound, rate = soundfile.read(path, dtype="float32")
    sound = (sound - sound.mean()) / sound.std()
    return [sound[None, start : start + rate] for start in range(0, len(sound) - rate, rate)][:4]


def width(weights):
    running = np.cumsum(weights) / weights.sum()
    return int(np.searchsorted(running, 0.95) - np.searchsorted(running, 0.05)) + 1


def by_autograd(model, samples, stride):
    """For each axis, over the middle third of the rows, or columns, of units. It uses nothing of rfgraph's."""
    axes, totals = range(-(samples[0].ndim // 2), 0), {}
    for sample in samples:
        x = torch.tensor(np.ascontiguousarray(sample), requires_grad=True)
        y = model(x)
        for axis in axes:
            count, curve = y.shape[axis], np.zeros(2 * x.shape[axis])
            for unit in range(count // 3, count - count // 3):
                line = y.select(axis, unit)
                (gradient,) = torch.autograd.grad(line, x, torch.randn_like(line).sign(), retain_graph=True)
                start = x.shape[axis] - unit * stride
                curve[start : start + x.shape[axis]] += gradient.square().movedim(axis, 0).flatten(1).sum(1).numpy()
            totals[axis] = totals.get(axis, 0) + curve / curve.sum()
    return [width(totals[axis]) for axis in axes]


def compare(name, samples, folder):
    model, path = Features(name).eval().requires_grad_(False), folder / "model.onnx"
    torch.onnx.export(model, (torch.tensor(samples[0]),), path, output_names=["features"], dynamo=False)
    start = time.perf_counter()
    report = rfgraph.analyze(path)
    found = report.measured(samples, "features")
    seconds = time.perf_counter() - start
    checked = by_autograd(model, samples, report["features"].stride[0])
    cells = ["x".join(map(str, each)) for each in (found.predicted.rf, found.predicted.width, found.width, checked)]
    print(f"| {name} | {' | '.join(cells)} | {max(found.outside):.1%} | {seconds:.0f} |", flush=True)
    return all(abs(one / other - 1) <= 0.1 for one, other in zip(found.width, checked))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--sound")
    arguments, agreed = parser.parse_args(), []
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print("| Model | rf | predicted | measured | autograd | outside rf | seconds |\n" + "|---" * 7 + "|")
    for name in arguments.models:
        if name != SPEECH_MODEL or arguments.sound:
            with tempfile.TemporaryDirectory() as scratch:
                given = seconds_of(arguments.sound) if name == SPEECH_MODEL else pictures()
                agreed.append(compare(name, given, Path(scratch)))
    sys.exit(not all(agreed))
