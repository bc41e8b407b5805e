"""Streams real speech models in pieces, and holds rfgraph's verdicts against what happens.

    python scripts/stream_models.py FOLDER [CASE ...]

The models are fetched or exported into FOLDER once. That needs huggingface_hub, torch, transformers and onnxscript.
It exits 1 if a verdict is wrong.
"""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rfgraph
from rfgraph.importers import open_recipe
from rfgraph.runtime.onnx.runner import OnnxRunner

TOLERANCE = 1e-4  # of the loudest sample


def download(repository, file, path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def export(modules, channels, path):
    """A chain of modules from `[1, channels, frames]` to a waveform, with the number of frames left free."""
    import torch

    frames = torch.export.Dim("frames", min=8, max=4096)
    program = torch.onnx.export(
        modules.eval(),
        (torch.randn(1, channels, 40),),
        input_names=["latent"],
        output_names=["audio"],
        dynamic_shapes=({2: frames},),
        verbose=False,
    )
    program.save(path, external_data=False)


def export_encodec(path):
    import torch
    from transformers import EncodecConfig, EncodecModel

    torch.manual_seed(0)
    config = EncodecConfig()
    # The default exporter unrolls an LSTM at the example's length.
    torch.onnx.export(
        EncodecModel(config).decoder.eval(),
        (torch.randn(1, config.hidden_size, 40),),
        path,
        input_names=["latent"],
        output_names=["audio"],
        dynamic_axes={"latent": {2: "frames"}},
        dynamo=False,
    )


def export_mimi(path):
    import torch
    from transformers import MimiConfig, MimiModel

    class Decoder(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.upsample, self.transformer, self.decoder = model.upsample, model.decoder_transformer, model.decoder

        def forward(self, latent):
            steps = self.transformer(self.upsample(latent).transpose(1, 2), use_cache=False)[0]
            return self.decoder(steps.transpose(1, 2))

    torch.manual_seed(0)
    config = MimiConfig(sliding_window=16)  # with the usual 250, an input that holds the field takes 6 GB to run
    export(Decoder(MimiModel(config)), config.hidden_size, path)


FILES = {
    "piper": lambda path: download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", path),
    "kokoro": lambda path: download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", path),
    "encodec_decoder": export_encodec,
    "mimi_short_window": export_mimi,
}


class Case(NamedTuple):
    file: str
    shapes: dict[str, tuple[int, ...]]  # the first input is cut, along its last dimension
    source: str | None = None


PIPER_LATENT = "/Mul_7_output_0"
KOKORO_ALIGNMENT = "/encoder/Cast_4_output_0"  # tokens by frames: what the duration predictor hands on
KOKORO_OTHERS = {"style": (1, 256), "speed": (1,)}
CASES = {
    "piper_decoder": Case("piper", {PIPER_LATENT: (1, 192, 120)}, PIPER_LATENT),
    "piper": Case("piper", {"input": (1, 60), "input_lengths": (1,), "scales": (3,)}),
    "kokoro_decoder": Case(
        "kokoro", {KOKORO_ALIGNMENT: (1, 20, 60), "input_ids": (1, 20), **KOKORO_OTHERS}, KOKORO_ALIGNMENT
    ),
    "kokoro": Case("kokoro", {"input_ids": (1, 24), **KOKORO_OTHERS}),
    "encodec_decoder": Case("encodec_decoder", {"latent": (1, 128, 120)}),
    "mimi_decoder": Case("mimi_short_window", {"latent": (1, 512, 240)}),  # longer than its field
}


def sample(name, shape, random):
    if name in ("input", "input_ids"):
        return random.integers(1, 100, shape)
    if name == KOKORO_ALIGNMENT:  # each token lasts three frames
        return np.eye(shape[1], dtype=np.float32).repeat(3, 1)[None]
    settings = {"input_lengths": [0], "scales": [0, 1, 0], "speed": [1]}  # Piper's scales switch its noise off
    if name in settings:
        return np.array(settings[name])
    return random.standard_normal(shape, np.float32) * (0.1 if name == "style" else 1)


def as_function(path, case):
    """The model from its first input to its samples, and a value for that input."""
    runner = OnnxRunner(open_recipe(path, "test", None).model, case.source)
    random, first = np.random.default_rng(0), next(iter(case.shapes))
    feed = {name: sample(name, shape, random) for name, shape in case.shapes.items()}

    def model(x):
        return runner({**feed, first: x, "input_lengths": np.array([x.shape[-1]])})[runner.outputs[0]].ravel()

    return model, feed[first]


def streamed(model, x, plan):
    """In four chunks: by the plan if there is one, and else with the halo of the local paths as the overlap."""
    length = x.shape[-1]
    if plan.seamless:
        core = length // 4 // plan.multiple[0] * plan.multiple[0]
        return np.concatenate([model(x[..., piece.read])[piece.keep] for piece in plan.pieces(core)])
    core, chunks = length // 4, []
    before, after = plan.halo[-1]
    if before >= length - core:
        sys.exit(f"a length of {length} is too short: with a halo of {before}, every chunk starts at 0")
    for start in range(0, length, core):
        first, stop = max(0, start - before), min(length, start + core + after)
        samples = model(x[..., first:stop])
        scale = len(samples) / (stop - first)
        chunks.append(samples[round((start - first) * scale) : round((start + core - first) * scale)])
    return np.concatenate(chunks)


def lookahead_seen(model, x, whole):
    """The most by which a changed position lies past that of the first sample to follow it."""
    length, seen = x.shape[-1], 0
    for position in (1, 3, 6, length // 2, length - 1):
        changed = x.copy()
        changed[..., position:] = np.roll(x, 1, 1)[..., position:]
        samples = model(changed)
        moved = np.flatnonzero(samples != whole) if len(samples) == len(whole) else [0]
        if len(moved):
            seen = max(seen, position - int(moved[0]) * length // len(whole))
    return seen


def judged(said, is_borne_out):
    return "withheld" if said is None else "right" if is_borne_out else "WRONG"


def check(path, case):
    plan = rfgraph.analyze(path, case.shapes, case.source).tiling()
    model, x = as_function(path, case)
    whole, joined = model(x), streamed(model, x, plan)
    error = np.abs(joined - whole).max() / np.abs(whole).max() if joined.shape == whole.shape else np.inf
    seams = judged(plan.seamless, plan.seamless == (error < TOLERANCE))
    reason = f"{plan.seams[0].layer} {plan.seams[0].reason}" if plan.seams else f"overlap {plan.overlap[0]}"
    found = f"differs by {error:.1e} of the peak" if error < np.inf else "has another length"
    print(f"  {seams}: seamless {plan.seamless} ({reason}); the streamed result {found}")

    # Rounding hides the faint end of a long field, so less may be seen than is claimed, but never more.
    seen, claimed, causal = lookahead_seen(model, x, whole), plan.lookahead[-1], plan.causal[-1]
    timing = judged(causal, causal == (seen == 0) and (claimed is None or seen <= claimed))
    print(f"  {timing}: causal {causal}, look-ahead {claimed}; seen {seen}")
    return "WRONG" not in (seams, timing)


def main(folder, *names):
    results = []
    for name in names or CASES:
        case = CASES[name]
        path = Path(folder) / f"{case.file}.onnx"
        if not path.exists():
            FILES[case.file](path)
        print(name, flush=True)
        results.append(check(path, case))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
