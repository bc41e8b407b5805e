"""Holds the PyTorch importer to autograd, on one model from each family of several libraries. It is not part of CI.

    pip install torchvision timm segmentation-models-pytorch spandrel monai diffusers transformers
    python scripts/compare_torch.py [--export] [WORD ...]

Each model is built with random weights. It passes if no layer is unknown or left out, and the regions of a sample of
its layers are those that autograd finds; or, behind global attention, lie within them.
Where autograd cannot settle that, and for every model with --export, the
fields must be those of its ONNX export. Words choose the models whose names hold one of them.
The largest models need about 10 GB of memory.
"""

import argparse
import io
import re
import sys
import time
import warnings
from collections import Counter
from functools import partial
from importlib import import_module

import torch

import rfgraph
from rfgraph.graph.layers import facts_of
from rfgraph.runtime.verify.claims import Claims
from rfgraph.runtime.verify.torch_bench import NOT_LOCAL, ONLY_GLOBAL, GradientCheck

LAYERS_MEASURED = 3
SMALL = (
    "zepto atto femto pico nano xxs xxt _xs tiny _ti _t_ _t$ _t\\d micro mini _s0 _b0 _n0 small _s$ _s\\d 18 26 50 base"
)


def image(size, channels=3):
    return torch.randn(1, channels, size, size)


def torchvision_cases():
    from torchvision import models

    classifiers = """
        alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3 maxvit_t mnasnet0_5
        mobilenet_v2 mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_0 swin_t
        swin_v2_t vgg11 vit_b_32 wide_resnet50_2
    """
    for name in classifiers.split():
        options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
        yield name, lambda name=name, options=options: (models.get_model(name, **options), image(224))
    bare = partial(models.get_model, weights_backbone=None)
    for name in ("fcn_resnet50", "deeplabv3_mobilenet_v3_large", "lraspp_mobilenet_v3_large"):
        yield name, lambda name=name: (bare(name), image(96))
    for name in ("r3d_18", "mc3_18", "r2plus1d_18", "swin3d_t"):
        yield name, lambda name=name: (models.get_model(name), torch.randn(1, 3, 8, 64, 64))
    for name in ("s3d", "mvit_v1_b"):
        yield name, lambda name=name: (models.get_model(name), torch.randn(1, 3, 16, 224, 224))

    def small_mvit():
        """At its own size, its export needs more memory than most machines have."""
        model = models.get_model("mvit_v2_s")
        model.pos_encoding.spatial_size, model.pos_encoding.temporal_size = (16, 16), 4
        return model, torch.randn(1, 3, 8, 64, 64)

    yield "mvit_v2_s", small_mvit
    detectors = """
        fasterrcnn_resnet50_fpn fasterrcnn_mobilenet_v3_large_fpn fcos_resnet50_fpn keypointrcnn_resnet50_fpn
        maskrcnn_resnet50_fpn_v2 retinanet_resnet50_fpn ssd300_vgg16 ssdlite320_mobilenet_v3_large
    """
    for name in detectors.split():
        yield f"{name}.backbone", lambda name=name: (bare(name).backbone, image(300 if "ssd" in name else 128))


def timm_cases():
    import timm

    def smallness(name):
        return next((at for at, word in enumerate(SMALL.split()) if re.search(word, name)), 99), len(name), name

    def build(name):
        model = timm.create_model(name)
        size = model.pretrained_cfg["input_size"]
        is_free = not model.pretrained_cfg.get("fixed_input_size") and size[-1] > 320
        return model, image(224) if is_free else torch.randn(1, *size)

    for family in timm.list_modules():
        if names := timm.list_models(module=family):
            name = min(names, key=smallness)
            yield f"{family}/{name}", partial(build, name)


def smp_cases():
    import segmentation_models_pytorch as smp

    def build(name, encoder):
        return smp.create_model(name, encoder, encoder_weights=None), image(128)

    for name in [
        "unet",
        "unetplusplus",
        "manet",
        "linknet",
        "fpn",
        "pspnet",
        "deeplabv3",
        "deeplabv3plus",
        "pan",
        "upernet",
    ]:
        yield name, partial(build, name, "resnet18")
    yield "segformer", partial(build, "segformer", "mit_b0")


def spandrel_cases():
    def build(name, options):
        return getattr(import_module(f"spandrel.architectures.{name}"), name)(**options), image(64)

    two = {"depths": [2], "num_heads": [2], "embed_dim": 24, "upscale": 2}
    architectures = {
        "Compact": {"num_conv": 4},
        "ESRGAN": {"num_blocks": 1},
        "SPAN": {"num_in_ch": 3, "num_out_ch": 3},
        "SwinIR": {**two, "window_size": 8, "upsampler": "pixelshuffledirect"},
        "Swin2SR": {**two, "window_size": 8, "upsampler": "pixelshuffledirect"},
        "HAT": {**two, "window_size": 8, "upsampler": "pixelshuffle", "squeeze_factor": 6},
        "DAT": {"depth": [3], "num_heads": [2], "embed_dim": 32},
        "SCUNet": {"config": [2, 1, 1, 1, 1, 1, 1]},
        "NAFNet": {"enc_blk_nums": [1, 1], "dec_blk_nums": [1, 1]},
        "OmniSR": {"window_size": 8},
        "SAFMN": {"dim": 16, "n_blocks": 2},
        "PLKSR": {"n_blocks": 2},
        "DnCNN": {"in_nc": 3, "out_nc": 3},
        "FBCNN": {"nb": 1},
    }
    for name, options in architectures.items():
        yield name, partial(build, name, options)


def monai_cases():
    from monai.networks import nets

    volume = torch.randn(1, 1, 32, 32, 32)
    yield "UNet", lambda: (nets.UNet(3, 1, 2, (4, 8, 16), (2, 2), num_res_units=2, norm="batch"), volume)
    yield "BasicUNet", lambda: (nets.BasicUNet(3, 1, 2, (4, 4, 8, 8, 16, 4)), volume)
    yield "SegResNet", lambda: (nets.SegResNet(3, 8), volume)
    yield "VNet", lambda: (nets.VNet(3), volume)
    yield "AttentionUnet", lambda: (nets.AttentionUnet(3, 1, 2, (4, 8, 16), (2, 2)), volume)
    yield "DynUNet", lambda: (nets.DynUNet(3, 1, 2, [3, 3, 3], [1, 2, 2], [2, 2], [4, 8, 16]), volume)
    yield "HighResNet", lambda: (nets.HighResNet(2), image(96, 1))
    yield "UNETR", lambda: (nets.UNETR(1, 2, 32, 4, 48, 48, 4), volume)
    yield "SwinUNETR", lambda: (nets.SwinUNETR(1, 2, feature_size=12, spatial_dims=2), image(96, 1))


def diffusers_cases():
    import diffusers

    step, text = torch.tensor([5]), torch.randn(1, 4, 16)
    blocks = {"block_out_channels": (32, 32), "layers_per_block": 1}
    plain = {"down_block_types": ("DownBlock2D", "AttnDownBlock2D"), "up_block_types": ("AttnUpBlock2D", "UpBlock2D")}
    crossed = {
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        "cross_attention_dim": 16,
    }
    coder = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    yield "UNet2DModel", lambda: (diffusers.UNet2DModel(**blocks, **plain), (image(48), step))
    yield (
        "UNet2DConditionModel",
        lambda: (diffusers.UNet2DConditionModel(**blocks, **crossed), (image(48, 4), step, text)),
    )
    yield "AutoencoderKL", lambda: (diffusers.AutoencoderKL(**blocks, **coder), image(64))
    yield "AutoencoderTiny", lambda: (diffusers.AutoencoderTiny().decoder, image(24, 4))
    yield "VQModel", lambda: (diffusers.VQModel(**blocks, **coder), image(64))
    yield (
        "AutoencoderOobleck",
        lambda: (
            diffusers.AutoencoderOobleck(decoder_channels=8, encoder_hidden_size=8).decoder,
            torch.randn(1, 64, 24),
        ),
    )


def transformers_cases():
    import transformers

    def build(name, inputs, **options):
        return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **options)), inputs

    small = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    pixels, sound = {"pixel_values": image(224)}, {"input_values": torch.randn(1, 8000)}
    for name in ("resnet", "convnextv2", "mobilevit", "segformer", "swin", "poolformer"):
        yield name, partial(build, name, pixels)
    for name in ("vit", "dinov2", "beit"):
        yield name, partial(build, name, pixels, **small)
    for name in ("wav2vec2", "hubert", "wavlm"):
        yield name, partial(build, name, sound, **small, feat_extract_norm="layer", conv_dim=[16] * 7)
    yield "encodec", lambda: (build("encodec", None)[0].encoder, torch.randn(1, 1, 6400))
    yield "dac", lambda: (build("dac", None, decoder_hidden_size=64)[0].decoder, torch.randn(1, 1024, 24))
    yield "whisper", lambda: (build("whisper", None, max_source_positions=100)[0].encoder, torch.randn(1, 80, 200))
    tokens = {"inputs_embeds": torch.randn(1, 48, 32), "use_cache": False}
    yield "mistral", partial(build, "mistral", tokens, **small, num_key_value_heads=1, sliding_window=8)


LIBRARIES = {
    "torchvision": torchvision_cases,
    "timm": timm_cases,
    "smp": smp_cases,
    "spandrel": spandrel_cases,
    "monai": monai_cases,
    "diffusers": diffusers_cases,
    "transformers": transformers_cases,
}


def fields(report):
    """What does not depend on how layers are cut up and named: the outputs' fields, and the widest ones anywhere."""
    source = report.input().name
    rows = [row for row in report if row.input == source]
    ends = [(row.rf, row.stride, row.status, bool(row.global_via)) for row in rows if row.key in report.output_keys]
    return set(ends), max((row.rf for row in rows if row.rf and None not in row.rf), default=None)


@torch.no_grad()
def exported(model, inputs):
    stream = io.BytesIO()
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else (inputs, None)
    torch.onnx.export(model.eval(), args, stream, kwargs=kwargs, dynamo=False, opset_version=18)
    return stream


def judge(model, inputs, always_export):
    """The outcome, and a remark."""
    report = rfgraph.analyze(model, inputs)
    if report.misfits or any(row.status == "unknown" for row in report):
        return "UNKNOWN", report.warnings[0]
    check = GradientCheck(Claims(report, report.input()), LAYERS_MEASURED)
    check.run(facts_of(report.graph).source[0].model, lambda: None)
    if check.differences:
        return "DIFFERENT", check.differences[0]
    unsettled = {key: reason for key, reason in check.unmeasured.items() if reason not in (NOT_LOCAL, ONLY_GLOBAL)}
    remark = "; ".join([f"{fields(report)[1]}", *sorted({row.status for row in report} - {"exact"}), *report.warnings])
    if check.regions and not unsettled and not always_export:
        return "autograd", remark
    remark += "".join(f"; {key}: {reason}" for key, reason in list(unsettled.items())[:1])
    twin = rfgraph.analyze(exported(model, inputs))
    if fields(twin) != fields(report):
        return "DIFFERENT", f"{fields(report)}, but its export has {fields(twin)}; {remark}"
    return "export" if unsettled or not check.regions else "both", remark


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--export", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # Any random weights will do, and a truncated normal distribution takes longer to draw than all else here.
    torch.nn.init.trunc_normal_ = lambda tensor, *_, **__: torch.nn.init.uniform_(tensor, -0.02, 0.02)
    torch.Tensor.erfinv_ = lambda tensor: tensor
    outcomes = Counter()
    for library, cases in LIBRARIES.items():
        if arguments.words and all(word.partition("/")[0] in LIBRARIES.keys() - {library} for word in arguments.words):
            continue
        for name, build in cases():
            if arguments.words and not any(word in f"{library}/{name}" for word in arguments.words):
                continue
            torch.manual_seed(0)
            started = time.process_time()
            try:
                outcome, remark = judge(*build(), arguments.export)
            except Exception as error:
                outcome, remark = "ERROR", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            outcomes[outcome] += 1
            print(f"{outcome:9} {library}/{name} ({time.process_time() - started:.0f} s): {remark}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return any(outcome.isupper() for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
