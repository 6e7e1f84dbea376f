"""Export the named models of models/architectures.py, each with an example of its inputs.

Their weights are random, and their shapes are fixed. `./dev bench` runs this when it needs them.
"""

import sys
from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from export_models import FirstOutput, Recipe, export_with_inputs

from models import networks, suite


class Picked(torch.nn.Module):
    """Runs `pick(model, x)`, which chooses one tensor of what the model can give."""

    def __init__(self, model: torch.nn.Module, pick: Callable[[Any, torch.Tensor], Any]) -> None:
        super().__init__()
        self.model = model
        self.pick = pick

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.pick(self.model, x)


def fed(module: torch.nn.Module, *shape: int) -> Recipe:
    """Fit a module's BatchNorm statistics to random inputs, so that activations stay in scale."""
    norms = [m for m in module.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    module.eval()
    for norm in norms:
        norm.momentum = 1
        norm.train()
        # Some libraries start a block's last scale at 0, which leaves the block without effect.
        torch.nn.init.ones_(norm.weight)
    if norms:
        with torch.no_grad():
            module(torch.randn(2, *shape[1:]))
    return Recipe(module, {"x": torch.randn(shape)}, {})


def configured(auto_class: Any, kind: str, **settings: Any) -> torch.nn.Module:
    return auto_class.from_config(transformers.AutoConfig.for_model(kind, **settings))


def reader(kind: str, **settings: Any) -> Recipe:
    ids = torch.randint(1000, 30000, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": (torch.arange(128) < 120)[None].long()}
    model = configured(transformers.AutoModel, kind, **settings)
    return Recipe(FirstOutput(model, list(inputs)), inputs, {})


def first_of(model: torch.nn.Module) -> torch.nn.Module:
    return Picked(model, lambda model, x: model(x)[0])


def detector(model: torch.nn.Module) -> torch.nn.Module:
    """Return a torchvision detector as far as its scores and boxes, before their suppression."""

    def predict(model: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.cat(list(model.head(list(model.backbone(x).values())).values()), -1)

    return Picked(model, predict)


def whisper_encoder() -> Recipe:
    model = configured(transformers.AutoModel, "whisper")
    return fed(first_of(model.encoder), 1, 80, 3000)


def conformer() -> Recipe:
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4}
    model = configured(transformers.AutoModel, "wav2vec2-conformer", conv_dim=7 * [256], **sizes)
    return fed(first_of(model), 1, 48000)


def rt_detr() -> Recipe:
    backbone = transformers.RTDetrResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=4 * [2], layer_type="basic", out_indices=[2, 3, 4]
    )
    model = configured(
        transformers.AutoModelForObjectDetection,
        "rt_detr",
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        freeze_backbone_batch_norms=False,
    )
    # Near ties among its proposals would order the boxes by rounding errors, so they are averaged.
    return fed(Picked(model, lambda model, x: model(x).pred_boxes.mean(1)), 1, 3, 384, 384)


def deeplab() -> Recipe:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return fed(Picked(model, lambda model, x: model(x)["out"]), 1, 3, 512, 512)


def deep_and_cross() -> Recipe:
    inputs = {"numbers": torch.randn(256, 13), "categories": torch.randint(5000, (256, 26))}
    return Recipe(networks.DeepAndCross(), inputs, {})


DETECTORS = torchvision.models.detection
RECIPES: dict[str, Callable[[], Recipe]] = {
    "regnet-y": lambda: fed(timm.create_model("regnety_016"), 1, 3, 224, 224),
    "mobilevit": lambda: fed(timm.create_model("mobilevit_s"), 1, 3, 256, 256),
    "inception-v3": lambda: fed(timm.create_model("inception_v3"), 1, 3, 299, 299),
    "distilbert": lambda: reader("distilbert"),
    "deberta": lambda: reader(
        "deberta-v2",
        vocab_size=32000,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=12,
        num_attention_heads=6,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    ),
    "modernbert": lambda: reader(
        "modernbert", hidden_size=512, intermediate_size=768, num_attention_heads=8
    ),
    "whisper-encoder": whisper_encoder,
    "conformer": conformer,
    "hifi-gan": lambda: fed(
        transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig()), 1, 64, 80
    ),
    "deeplab-v3": deeplab,
    "segformer": lambda: fed(
        first_of(configured(transformers.AutoModelForSemanticSegmentation, "segformer")),
        *(1, 3, 512, 512),
    ),
    "u-net": lambda: fed(networks.u_net(), 1, 3, 256, 256),
    "ssdlite": lambda: fed(
        detector(DETECTORS.ssdlite320_mobilenet_v3_large(weights_backbone=None)), 1, 3, 320, 320
    ),
    "rt-detr": rt_detr,
    "fcos": lambda: fed(
        detector(DETECTORS.fcos_resnet50_fpn(weights_backbone=None)), 1, 3, 256, 256
    ),
    "vae-decoder": lambda: fed(networks.vae_decoder(), 1, 4, 24, 24),
    "style-transfer": lambda: fed(networks.style_transfer(), 1, 3, 256, 256),
    "super-resolution": lambda: fed(networks.super_resolution(), 1, 3, 128, 128),
    "u-net-3d": lambda: fed(networks.u_net_3d(), 1, 1, 48, 48, 48),
    "r2plus1d": lambda: fed(torchvision.models.video.r2plus1d_18(), 1, 3, 8, 80, 80),
    "pointnet": lambda: fed(networks.PointNet(), 8, 3, 1024),
    "lstm-tagger": lambda: Recipe(networks.lstm_tagger(), {"x": torch.randint(20000, (8, 64))}, {}),
    "gru-forecaster": lambda: fed(networks.gru_forecaster(), 32, 96, 8),
    "deep-and-cross": deep_and_cross,
}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        export_with_inputs(RECIPES[name], suite.model_path(name))
