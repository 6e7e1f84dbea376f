"""Export the benchmark's models from PyTorch to ONNX.

Run it through `./dev models`, which provides PyTorch. Batch and sequence length are dynamic.
Each model is written by the TorchScript exporter as NAME.onnx, and by the `torch.export` one as
NAME-dynamo.onnx.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers

from models import suite

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it takes a long nap."
BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VIT = "google/vit-base-patch16-224"
CONFIGS = {
    BERT: transformers.BertConfig,
    MINILM: partial(
        transformers.BertConfig, hidden_size=384, intermediate_size=1536, num_hidden_layers=6
    ),
    VIT: partial(transformers.ViTConfig, image_size=suite.IMAGE_SIDE, num_labels=1000),
}
"""These configs give the text models their shapes when their weights are random."""


@dataclass
class Recipe:
    """A module, with example inputs by name and the names of their dynamic axes."""

    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    axes: dict[int, str]


class FirstOutput(torch.nn.Module):
    """Gives a transformers model positional inputs and a single output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def image_recipe(module: torch.nn.Module, batch: int = 2) -> Recipe:
    images = torch.randn(batch, 3, suite.IMAGE_SIDE, suite.IMAGE_SIDE)
    return Recipe(module, {"pixel_values": images}, {0: "batch"})


def from_hub(auto_class: Any, name: str) -> torch.nn.Module:
    if suite.WEIGHTS == "pretrained":
        return auto_class.from_pretrained(name)
    narrow = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    model = auto_class.from_config(CONFIGS[name](**narrow if suite.IS_TINY else {}))
    # New biases are 0 and new scales 1, and Onward would leave out the work of applying those.
    with torch.no_grad():
        for vector in (each for each in model.parameters() if each.ndim == 1):
            vector += 0.02 * torch.randn_like(vector)
    return model


def resnet(name: str) -> torch.nn.Module:
    if suite.WEIGHTS == "pretrained":
        return timm.create_model(f"{name}.a1_in1k", pretrained=True)
    narrow = {"channels": (8, 8, 8, 8)} if suite.IS_TINY else {}
    # By default each block's last scale is 0, which would leave its convolutions without effect.
    return with_random_weights(name, zero_init_last=False, **narrow)


def with_random_weights(name: str, **settings: Any) -> torch.nn.Module:
    """Make a timm model, with BatchNorm statistics fitted so that activations keep their scale."""
    model = timm.create_model(name, pretrained=False, **settings).train()
    with torch.no_grad():
        for _ in range(30 if any("running_mean" in key for key in model.state_dict()) else 0):
            model(torch.randn(4, 3, 96, 96))
    return model


def untrained(name: str, batch: int = 1) -> Recipe:
    return image_recipe(with_random_weights(name), batch)


def vit() -> Recipe:
    model = from_hub(transformers.AutoModelForImageClassification, VIT)
    return image_recipe(FirstOutput(model, ["pixel_values"]))


def text_encoder(name: str) -> Recipe:
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[1, 8:] = 0  # An example without padding would let the mask be traced away.
    inputs = {
        "input_ids": torch.randint(1000, 2000, (2, 12)),
        "attention_mask": mask,
        "token_type_ids": torch.zeros(2, 12, dtype=torch.int64),
    }
    model = from_hub(transformers.AutoModel, name)
    return Recipe(FirstOutput(model, list(inputs)), inputs, {0: "batch", 1: "sequence"})


def vowel() -> torch.Tensor:
    """Synthesize three seconds of a gliding vowel at 16 kHz, from its harmonics."""
    seconds = torch.arange(48000) / 16000
    phase = 2 * torch.pi * (110 * seconds + 15 * seconds**2)
    return sum(torch.sin(k * phase) / (1 + (k - 6) ** 2) for k in range(1, 20)) / 4


def wav2vec2() -> Recipe:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    inputs = {"input_values": vowel()[None]}
    return Recipe(FirstOutput(model, list(inputs)), inputs, {0: "batch", 1: "samples"})


def distilgpt2() -> Recipe:
    name = "distilbert/distilgpt2"
    text = transformers.AutoTokenizer.from_pretrained(name)(7 * SENTENCE, return_tensors="pt")
    inputs = {"input_ids": text.input_ids, "attention_mask": text.attention_mask}
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    model.config.use_cache = False
    return Recipe(FirstOutput(model, list(inputs)), inputs, {0: "batch", 1: "sequence"})


def whisper() -> Recipe:
    """Return Whisper, with its encoder and decoder in one graph."""
    name = "openai/whisper-tiny"
    features = transformers.AutoFeatureExtractor.from_pretrained(name)(
        vowel().numpy(), sampling_rate=16000, return_tensors="pt"
    )
    text = transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt")
    inputs = {
        "input_features": features.input_features,
        "decoder_input_ids": text.input_ids,
        "decoder_attention_mask": text.attention_mask,
    }
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    model.config.use_cache = False
    return Recipe(FirstOutput(model, list(inputs)), inputs, {0: "batch"})


def t5() -> Recipe:
    name = "google-t5/t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [
        f"translate English to German: {SENTENCE}",
        "translate English to German: Thank you.",
    ]
    source = tokenizer(prompts, return_tensors="pt", padding=True)
    target = tokenizer(
        ["<pad> Der schnelle braune Fuchs", "<pad> Danke."], return_tensors="pt", padding=True
    )
    inputs = {
        "input_ids": source.input_ids,
        "attention_mask": source.attention_mask,
        "decoder_input_ids": target.input_ids,
    }
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    model.config.use_cache = False
    return Recipe(FirstOutput(model, list(inputs)), inputs, {0: "batch", 1: "sequence"})


RECIPES: dict[str, Callable[[], Recipe]] = {
    "resnet18": lambda: image_recipe(resnet("resnet18")),
    "resnet50": lambda: image_recipe(resnet("resnet50")),
    "mobilenetv2": lambda: untrained("mobilenetv2_100", batch=2),
    "bert": lambda: text_encoder(BERT),
    "vit": vit,
}
WITH_INPUTS: dict[str, Callable[[], Recipe]] = {
    "whisper-tiny": whisper,
    "t5-small": t5,
    "efficientnet-b0": lambda: untrained("efficientnet_b0"),
    "densenet121": lambda: untrained("densenet121"),
    "convnext-tiny": lambda: untrained("convnext_tiny"),
    "swin-tiny": lambda: untrained("swin_tiny_patch4_window7_224"),
    "wav2vec2": wav2vec2,
    "distilgpt2": distilgpt2,
}
"""These are written once, by the TorchScript exporter, with their example inputs as NAME.npz."""


def axes_of(recipe: Recipe, name: str) -> dict[int, str]:
    """Name an input's dynamic axes.

    A decoder's length needs a name of its own, since onnxruntime assumes that dimensions with the
    same name are equal.
    """
    prefix = "decoder_" if name.startswith("decoder_") else ""
    return {axis: prefix * (axis > 0) + label for axis, label in recipe.axes.items()}


def export(recipe: Recipe, path: Path, *, dynamo: bool) -> None:
    if dynamo:
        axes = dict.fromkeys(recipe.axes, torch.export.Dim.DYNAMIC)
        shapes = tuple(axes for _ in recipe.inputs)
        variadic = isinstance(recipe.module, FirstOutput)
        options = {"dynamic_shapes": (shapes,) if variadic else shapes, "external_data": False}
    else:
        named = {name: axes_of(recipe, name) for name in recipe.inputs}
        options = {"dynamic_axes": named, "opset_version": 17}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        torch.onnx.export(
            recipe.module.eval(),
            tuple(recipe.inputs.values()),
            draft,
            input_names=list(recipe.inputs),
            output_names=["output"],
            dynamo=dynamo,
            **options,
        )
        os.replace(draft, path)


def export_with_inputs(make: Callable[[], Recipe], path: Path) -> None:
    """Write a model, and beside it its example inputs, unless it is there already."""
    if path.exists():
        return
    print(f"Exporting {path.name}", flush=True)
    torch.manual_seed(0)
    recipe = make()
    np.savez(path.with_suffix(".npz"), **{k: v.numpy() for k, v in recipe.inputs.items()})
    export(recipe, path, dynamo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go; those present are kept")
    parser.add_argument("names", nargs="*", default=[*RECIPES, *WITH_INPUTS], help="default: all")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        if name in WITH_INPUTS:
            export_with_inputs(WITH_INPUTS[name], arguments.folder / f"{name}.onnx")
            continue
        for file, dynamo in ((f"{name}.onnx", False), (f"{name}-dynamo.onnx", True)):
            if not (arguments.folder / file).exists():
                print(f"Exporting {file}", flush=True)
                torch.manual_seed(0)
                export(RECIPES[name](), arguments.folder / file, dynamo=dynamo)


if __name__ == "__main__":
    main()
