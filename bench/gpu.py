"""Time Onward's CUDA provider beside eager PyTorch, on the models of random_models.py.

The argument is "inference", "training" or "generation". Neither engine rounds float32 to TF32.
"""

import collections
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import export_models
import numpy as np
import onward
import random_models
import torch
from onward import _core

from harness import report, timing
from harness.rows import Row
from models import language_models, suite
from workers import training_worker
from workers.generation_engine import PREFILL, STEPS, Engine

CUDA = "CUDAExecutionProvider"
DEVICE = "cpu" if suite.IS_TINY and not torch.cuda.is_available() else "cuda"
"""PyTorch runs on this device. It cannot use an emulated GPU."""
ROUNDS, SECONDS = (1, 0.0) if suite.IS_TINY else (3, 1.0)

INFERENCE = (
    suite.Case("bert", 32, 128),
    suite.Case("resnet50", 64),
    suite.Case("minilm", 1, 16),
    suite.Case("resnet50", 1),
    suite.Case("vit", 32),
    suite.Case("bert", 8, 512),
    suite.Case("mobilenetv2", 64),
    suite.Case("minilm", 64, 128),
    suite.Case("bert", 1, 128),
)
"""The most informative cases come first, in case the time runs out."""
TRAINING = {"minilm": 32, "resnet18": 64, "bert": 32}
"""Each model trains with this batch size."""
LEAST_COSINE = {"float32": 0.99999, "float16": 0.99}
"""A case fails if the cosine between the two engines' outputs is below this."""

Measure = Callable[[], Iterator[str]]


def milliseconds(own: Callable[[], object], peer: Callable[[], object]) -> list[float]:
    """Time Onward's call and the peer's. Each call must wait for the GPU to finish."""
    seconds = timing.interleave({"onward": own, "peer": peer}, ROUNDS, lambda: None, SECONDS)
    return [1000 * each for each in seconds.values()]


def slowest_operators(profile: _core.Profile) -> str:
    """Name the slowest operators.

    A profile waits for each node, so it overstates the small ones.
    """
    totals: collections.Counter[str] = collections.Counter()
    for event in profile.events():
        totals[event["op"]] += event["duration_us"]
    shares = (f"{op} {time / totals.total():.0%}" for op, time in totals.most_common(5))
    return f"    {len(profile.events())} nodes: {', '.join(shares)}"


def inference(case: suite.Case, dtype: str) -> Iterator[str]:
    """Time a run whose inputs and outputs stay on the GPU."""
    if suite.IS_TINY:
        case = suite.Case(case.model, min(case.batch, 2), case.length and 8)
    inputs = case.inputs(np.random.default_rng(0))
    make = random_models.exported if dtype == "float32" else random_models.in_float16
    session = onward.InferenceSession(make(case.model), providers=[CUDA], strict_providers=True)
    values = {name: onward.OrtValue.ortvalue_from_numpy(x, "cuda") for name, x in inputs.items()}
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("output", "cuda")

    def placed(x: Any) -> Any:
        """Move a module or a tensor to the GPU. Tensor cores want the channels last."""
        layout = torch.channels_last if dtype == "float16" else torch.contiguous_format
        return x.to(DEVICE, getattr(torch, dtype), memory_format=layout)

    module = placed(random_models.recipe(case.model).module.eval())
    tensors = [
        placed(x) if x.ndim == 4 else x.to(DEVICE) for x in map(torch.tensor, inputs.values())
    ]

    @torch.inference_mode()
    def peer() -> Any:
        output = module(*tensors)
        getattr(torch, DEVICE).synchronize()
        return output

    times = milliseconds(partial(session.run_with_iobinding, binding), peer)
    outputs = binding.copy_outputs_to_cpu()[0], peer().cpu().numpy()
    a, b = (x.astype(float).ravel() for x in outputs)
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    name = str(case) if case.length else f"{case} {case.batch}"
    yield report.line(Row(dtype, name, 0, *times, cosine=cosine))
    profile = _core.Profile()
    session._session.run(None, inputs, profile)
    yield slowest_operators(profile)
    if not cosine >= LEAST_COSINE[dtype]:
        raise ArithmeticError(f"the outputs' cosine is only {cosine}")


def training(model: str) -> Iterator[str]:
    """Time one AdamW step in float32, starting from a batch on the host."""
    size = 2 if suite.IS_TINY else TRAINING[model]
    random_models.for_training(model)
    own, own_loss = training_worker.with_onward(model, size, 0, CUDA)
    threads = torch.get_num_threads()
    peer, loss = training_worker.with_pytorch(model, size, threads, compiles=False, device=DEVICE)
    yield report.line(Row("training", f"{model} {size}", 0, *milliseconds(own, peer)))
    if not abs(own_loss - loss) <= 1e-3 * loss:
        raise ArithmeticError(f"the first losses differ: {own_loss} and {loss}")


def generation() -> Iterator[str]:
    """Time prefill and decoding.

    Onward has 4-bit weights and computes in float32. transformers runs a model of the same shapes
    in bfloat16.
    """
    length, shape = 12 if suite.IS_TINY else PREFILL, language_models.ONE_BILLION
    own = Engine("onward", language_models.one_billion(), 0, "cuda")
    if own.model.device_type != "CUDA":
        raise RuntimeError("the model is not on the GPU")
    config = export_models.transformers.LlamaConfig(
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        intermediate_size=shape.inner,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=True,
    )
    with torch.device(DEVICE):
        model = export_models.transformers.LlamaForCausalLM(config).bfloat16().eval()
        prompt = torch.tensor(own.prompt[None, :length], dtype=torch.int64)

    @torch.inference_mode()
    def forward(tokens: Any, cache: Any = None) -> tuple[Any, Any]:
        output = model(tokens, past_key_values=cache, logits_to_keep=1)
        token = output.logits.argmax(-1)
        token.item()  # A program that streams its text reads each token.
        return token, output.past_key_values

    times = milliseconds(partial(own.prefill, length), partial(forward, prompt))
    speeds = (1000 * length / each for each in times)
    yield report.line(Row("prefill", f"llama-1b, {length} tokens", 0, *speeds, unit="/s"))
    first, cache = forward(prompt)

    def decode() -> None:
        token = first
        for _ in range(STEPS):
            token = forward(token, cache)[0]
        cache.crop(-STEPS)

    speeds = (1000 * STEPS / each for each in milliseconds(own.decoding(length), decode))
    yield report.line(Row("decoding", f"llama-1b, after {length}", 0, *speeds, unit="/s"))


MEASURES: dict[str, list[Measure]] = {
    "inference": [partial(inference, case, dtype) for case in INFERENCE for dtype in LEAST_COSINE],
    "training": [partial(training, model) for model in TRAINING],
    "generation": [generation],
}


def main(kind: str) -> int:
    """A measure that fails does not stop the others."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(report.header("PyTorch", f"{kind}; PyTorch {torch.__version__} on {DEVICE}"))
    status = 0
    for measure in MEASURES[kind]:
        try:
            for line in measure():
                print(line, flush=True)
        except Exception:
            print(f"FAIL {kind}{getattr(measure, 'args', '')}:\n{traceback.format_exc()}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
