"""One engine's trainer, in a process of its own, so that its memory can be measured.

Arguments: ENGINE MODEL BATCH THREADS PRECISION. The engine "export" writes the model for Onward,
and "count" prints the operations of a step. The others print a line of JSON once they have taken a
step, and another for each line that they read.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import timing
from models import suite
from models.language_models import SMOLLM2

CLASSES = {"minilm": 2, "bert": 2, "resnet18": 1000, "resnet50": 1000, "vit": 1000, "mlp": 10}
TEXT_MODELS = ("minilm", "bert")
TOKENS = 12 if suite.IS_TINY else 128
LORA = "smollm2 lora"
RANK = 16
ADAMW = {"lr": 1e-5, "weight_decay": 0.01}

Step = Callable[[], float]


def batch_of(model: str, size: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    if model == LORA:
        tokens = rng.integers(1000, 30000, (size, TOKENS))
        return {"input_ids": tokens, "labels": tokens}
    if model == "mlp":
        inputs = {"x": rng.standard_normal((size, 784), np.float32)}
    else:
        inputs = suite.Case(model, size, TOKENS if model in TEXT_MODELS else None).inputs(rng)
    return inputs | {"labels": rng.integers(0, CLASSES[model], size)}


def path_of(model: str) -> Path:
    return suite.model_path(f"{model}-training")


def torch_module(model: str) -> Any:
    """Return the model as a PyTorch module, with its Dropout and BatchNorm, and a classifier."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    if model == "mlp":
        return nn.Sequential(
            nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
        )
    from export_models import BERT, MINILM, FirstOutput, from_hub, resnet, transformers, vit

    if model.startswith("resnet"):
        return resnet(model)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if model == "vit":
        return vit().module
    if model == LORA:
        import peft

        base = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
        config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
        return peft.get_peft_model(base, config)
    name = MINILM if model == "minilm" else BERT
    module = from_hub(transformers.AutoModelForSequenceClassification, name)
    return FirstOutput(module, ["input_ids", "attention_mask", "token_type_ids"])


def export(model: str) -> None:
    import torch

    import onnx

    inputs = {
        name: torch.from_numpy(x) for name, x in batch_of(model, 2).items() if name != "labels"
    }
    if "attention_mask" in inputs:
        inputs["attention_mask"][1, 8:] = 0  # Without padding, the mask could be traced away.
    module = torch_module(model).train()
    axes = {0: "batch", 1: "sequence"} if model in TEXT_MODELS else {0: "batch"}
    with tempfile.TemporaryDirectory(dir=path_of(model).parent) as folder:
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            Path(folder) / "model.onnx",
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_axes=dict.fromkeys(inputs, axes),
            opset_version=17,
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )
        # The export ran the module, which moved BatchNorm's statistics.
        stored, original = onnx.load(Path(folder) / "model.onnx"), torch_module(model).state_dict()
        for tensor in stored.graph.initializer:
            if "running_" in tensor.name:
                tensor.raw_data = original[tensor.name].numpy().tobytes()
        onnx.save(stored, Path(folder) / "model.onnx")
        os.replace(Path(folder) / "model.onnx", path_of(model))


def with_onward(
    model: str,
    size: int,
    threads: int,
    provider: str = "CPUExecutionProvider",
    precision: str = "fp32",
    quantize: str | None = None,
) -> tuple[Step, float]:
    """Return a function that takes a step, and the evaluation loss before any step."""
    import onward
    from onward import training

    options = onward.SessionOptions(intra_op_num_threads=threads, strict_providers=True)
    trainer = training.Trainer(
        SMOLLM2 if model == LORA else path_of(model),
        "next_token" if model == LORA else "cross_entropy",
        training.AdamW(**ADAMW),
        lora=RANK if model == LORA else None,
        quantize=quantize,
        options=options,
        providers=[provider],
        precision=precision,
    )
    batch = batch_of(model, size)
    return lambda: trainer.train_step(batch), trainer.eval_step(batch_of(model, 2))


def with_pytorch(
    model: str,
    size: int,
    threads: int,
    *,
    compiles: bool,
    device: str = "cpu",
    precision: str = "fp32",
) -> tuple[Step, float]:
    """Do as `with_onward`, in PyTorch.

    It uses the fastest settings: the fused optimizer, and channels-last images on a CPU or in
    bf16. Like Onward's, its step starts with a batch on the host.
    """
    import torch

    is_mixed = precision == "bf16"
    layout = torch.channels_last if device == "cpu" or is_mixed else torch.contiguous_format

    def tensors(count: int) -> list[Any]:
        given = map(torch.from_numpy, batch_of(model, count).values())
        return [x.to(memory_format=layout) if x.ndim == 4 else x for x in given]

    def loss_of(*batch: Any) -> Any:
        *inputs, labels = (x.to(device) for x in batch)
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            if model == LORA:
                return module(input_ids=inputs[0], labels=labels, use_cache=False).loss
            return torch.nn.functional.cross_entropy(module(*inputs), labels)

    torch.set_num_threads(threads)
    module = torch_module(model).to(device, memory_format=layout)
    with torch.no_grad():
        module.eval()
        first = loss_of(*tensors(2)).item()
    module.train()
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, **ADAMW, fused=True)
    forward = torch.compile(loss_of, dynamic=model == "bert") if compiles else loss_of

    def step(forward: Any = forward, batch: list[Any] = tensors(size)) -> float:  # noqa: B008
        optimizer.zero_grad()
        loss = forward(*batch)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    step(loss_of, tensors(2))  # The optimizer's state exists only after a step.
    return step, first


def count_operations(model: str, size: int) -> int:
    """Return the floating-point operations of a step's products, as PyTorch counts them."""
    from torch.utils.flop_counter import FlopCounterMode

    step, _ = with_pytorch(model, size, os.cpu_count() or 1, compiles=False)
    with FlopCounterMode(display=False) as counter:
        step()
    return int(counter.get_total_flops())


def main(engine: str, model: str, size: str, threads: str, precision: str) -> None:
    if engine == "export":
        return export(model)
    if engine == "count":
        return print(count_operations(model, int(size)))
    # The memory that the libraries take before there is a model is not counted.
    if engine.startswith("onward"):
        import onward.genai  # noqa: F401
    else:
        import export_models  # noqa: F401
        import peft  # noqa: F401
    before = timing.resident_mib("VmRSS")
    given = (model, int(size), int(threads))
    if engine.startswith("onward"):
        quantize = engine.partition(" ")[2] or None
        step, loss = with_onward(*given, precision=precision, quantize=quantize)
    else:
        step, loss = with_pytorch(*given, compiles=engine == "compiled", precision=precision)
    step()
    times: list[float] = []
    while True:
        report = {"loss": loss, "mib": timing.resident_mib("VmHWM") - before, "seconds": times}
        timing.wait_until_idle()
        print(json.dumps(report), flush=True)
        if not sys.stdin.readline():
            return None
        times = timing.take_turn(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
