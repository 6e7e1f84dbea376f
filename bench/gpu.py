"""Time Onward's CUDA provider beside PyTorch, on the models of random_models.py.

The argument is "inference", "compiled", "training" or "generation". The peer is eager, except in
the second. Neither engine rounds float32 to TF32. Each kind gives its figure and its target,
and then the kernels that took the most time.
"""

import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import export_models
import numpy as np
import onward
import random_models
import torch

from harness import report, timing
from harness.rows import Row
from models import language_models, suite
from workers import training_worker
from workers.generation_engine import PREFILL, STEPS, Engine

CUDA = "CUDAExecutionProvider"
DEVICE = "cpu" if suite.IS_TINY and not torch.cuda.is_available() else "cuda"
"""PyTorch runs on this device. It cannot use an emulated GPU."""
ROUNDS, SECONDS = (1, 0.0) if suite.IS_TINY else (3, 1.0)
WARM_UPS = 3
"""Both engines compile in their first call, and Onward then records a graph."""
PROFILED_CALLS, MOST_KERNELS = 3, 25

INFERENCE = [
    suite.Case(model, batch, length)
    for batch in (64, 1)
    for model, length in (("resnet50", None), ("bert", 128), ("vit", None))
]
TRAINING = {"bert": 32, "resnet50": 64}
"""Each model trains with this batch size."""
LEAST_COSINE = {"float32": 0.99999, "float16": 0.99}
"""A case fails if the cosine between the two engines' outputs is below this."""

Measure = Callable[[], Iterator[str | float]]
"""A measure yields lines to print, and a number if it counts towards its kind's figure."""

raced: dict[str, Callable[[], object]] = {}
"""These calls are profiled after all are timed, since a profiler slows all later launches."""


@dataclass
class Kind:
    measures: list[Measure]
    figure: str
    """This has a place for what `combine` makes of the measures' numbers."""
    combine: Callable[[list[float]], str]


def as_ratio(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def milliseconds(own: Callable[[], object], peer: Callable[[], object]) -> list[float]:
    """Time Onward's call and the peer's. Each call must wait for the GPU to finish."""
    for _ in range(WARM_UPS):
        own(), peer()
    seconds = timing.interleave({"onward": own, "peer": peer}, ROUNDS, lambda: None, SECONDS)
    return [1000 * each for each in seconds.values()]


def race(title: str, own: Callable[[], object], peer: Callable[[], object]) -> list[float]:
    """Time both calls, and keep them for a profile."""
    raced.update({f"Onward, {title}": own, f"PyTorch, {title}": peer})
    return milliseconds(own, peer)


def busiest_kernels(title: str, call: Callable[[], object]) -> Iterator[str]:
    """List where the GPU spends a call's time. PyTorch's profiler sees Onward's kernels too."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            call()
    kernels = [
        (each.self_device_time_total / PROFILED_CALLS, each.count / PROFILED_CALLS, each.key)
        for each in profile.key_averages()
        if each.device_type == torch.autograd.DeviceType.CUDA
    ]
    time, launches = (sum(each[i] for each in kernels) for i in (0, 1))
    yield f"{title}: {time:.0f} us in {launches:.0f} launches"
    for time, launches, name in sorted(kernels, reverse=True)[:MOST_KERNELS]:
        yield f"  {time:8.0f} us {launches:5.0f}  {name[:110]}"


def inference(case: suite.Case, dtype: str, *, compiles: bool = False) -> Iterator[str | float]:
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
    if compiles:
        torch.compiler.reset()
        module = torch.compile(module)
    tensors = [
        placed(x) if x.ndim == 4 else x.to(DEVICE) for x in map(torch.tensor, inputs.values())
    ]

    @torch.inference_mode()
    def peer() -> Any:
        output = module(*tensors)
        getattr(torch, DEVICE).synchronize()
        return output

    name = str(case) if case.length else f"{case} {case.batch}"
    times = race(f"{name}, {dtype}", partial(session.run_with_iobinding, binding), peer)
    outputs = binding.copy_outputs_to_cpu()[0], peer().cpu().numpy()
    a, b = (x.astype(float).ravel() for x in outputs)
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    yield report.line(Row(dtype, name, 0, *times, cosine=cosine))
    if not cosine >= LEAST_COSINE[dtype]:
        raise ArithmeticError(f"the outputs' cosine is only {cosine}")
    if dtype == "float16":
        yield times[1] / times[0]


def training(model: str) -> Iterator[str | float]:
    """Time one AdamW step in bf16, beside autocast, starting from a batch on the host."""
    size = 2 if suite.IS_TINY else TRAINING[model]
    random_models.for_training(model)
    own, own_loss = training_worker.with_onward(model, size, 0, CUDA, "bf16")
    peer, loss = training_worker.with_pytorch(
        model, size, torch.get_num_threads(), compiles=False, device=DEVICE, precision="bf16"
    )
    times = race(model, own, peer)
    yield report.line(Row("bf16 training", f"{model} {size}", 0, *times))
    if not abs(own_loss - loss) <= 2e-2 * loss:
        raise ArithmeticError(f"the first losses differ: {own_loss} and {loss}")
    yield times[1] / times[0]


def bandwidth() -> float:
    """Return the bytes that PyTorch reads in a second, summing far more than the caches hold."""
    numbers = torch.ones(1 << (20 if suite.IS_TINY else 30), device=DEVICE)

    def read() -> None:
        numbers.sum().item()

    return 1000 * numbers.nbytes / min(milliseconds(read, read))


def generation() -> Iterator[str | float]:
    """Time prefill and decoding.

    Onward has 4-bit weights and computes in float16. transformers runs a model of the same shapes
    in bfloat16.
    """
    length, shape = 12 if suite.IS_TINY else PREFILL, language_models.EIGHT_BILLION
    own = Engine("onward", language_models.eight_billion(), 0, "cuda")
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
        model = export_models.transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16
        ).eval()
        prompt = torch.tensor(own.prompt[None, :length], dtype=torch.int64)

    @torch.inference_mode()
    def forward(tokens: Any, cache: Any = None) -> tuple[Any, Any]:
        output = model(tokens, past_key_values=cache, logits_to_keep=1)
        token = output.logits.argmax(-1)
        token.item()  # A program that streams its text reads each token.
        return token, output.past_key_values

    times = race("prefill", partial(own.prefill, length), partial(forward, prompt))
    speeds = (1000 * length / each for each in times)
    yield report.line(Row("prefill", f"llama-8b, {length} tokens", 0, *speeds, unit="/s"))
    first, cache = forward(prompt)

    def decode() -> None:
        token = first
        for _ in range(STEPS):
            token = forward(token, cache)[0]
        cache.crop(-STEPS)

    rates = [1000 * STEPS / each for each in race("decoding", own.decoding(length), decode)]
    yield report.line(Row("decoding", f"llama-8b, after {length}", 0, *rates, unit="/s"))
    yield rates[0] * shape.bytes_for_token("int4", length, cache_bytes=2) / bandwidth()


KINDS = {
    "inference": Kind(
        [partial(inference, case, "float16") for case in INFERENCE]
        + [partial(inference, case, "float32") for case in INFERENCE[:2]],
        "float16, geometric mean against eager: {}; it must be 1.3",
        lambda ratios: as_ratio(statistics.geometric_mean(ratios)),
    ),
    "compiled": Kind(
        [partial(inference, case, "float16", compiles=True) for case in INFERENCE],
        "float16, geometric mean against torch.compile: {}; the aim is 1.2",
        lambda ratios: as_ratio(statistics.geometric_mean(ratios)),
    ),
    "generation": Kind(
        [generation],
        "int4 decoding, of the memory's bandwidth: {}; it must be 60%, and the aim is 85%",
        lambda shares: f"{min(shares):.0%}",
    ),
    "training": Kind(
        [partial(training, model) for model in TRAINING],
        "bf16 step, worst against autocast: {}; it must be 1.0, and the aim is 1.3",
        lambda ratios: as_ratio(min(ratios)),
    ),
}


def main(kind: str) -> int:
    """A measure that fails does not stop the others."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(report.header("PyTorch", f"{kind}; PyTorch {torch.__version__} on {DEVICE}"))
    status, numbers = 0, []
    for measure in KINDS[kind].measures:
        try:
            for line in measure():
                print(line, flush=True) if isinstance(line, str) else numbers.append(line)
        except Exception:
            print(f"FAIL {kind}{getattr(measure, 'args', '')}:\n{traceback.format_exc()}")
            status = 1
    if status == 0:
        print(KINDS[kind].figure.format(KINDS[kind].combine(numbers)), flush=True)
    for title, call in raced.items() if DEVICE == "cuda" else ():
        print(*busiest_kernels(title, call), sep="\n", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
