"""The figures that Onward is held to."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.rows import Row

SWEEP_RATIO = 0.9
SWEEP_MICROSECONDS = 50


def mean_ratio(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.ratio for row in rows)


def least_ratio(rows: list[Row]) -> float:
    return min(row.ratio for row in rows)


def against_faster(rows: list[Row]) -> list[float]:
    """Return each case's ratio against whichever peer is faster."""
    return [min(r.ratio for r in rows if r.case == case) for case in {row.case for row in rows}]


def judged(rows: list[Row]) -> list[Row]:
    """Return the sweep's cases that have a peer, and take either engine long enough to matter."""
    return [row for row in rows if row.peer > 0 and max(row.onward, row.peer) > SWEEP_MICROSECONDS]


def share_at_speed(rows: list[Row]) -> float:
    return statistics.mean(row.ratio >= SWEEP_RATIO for row in judged(rows))


def mean_against_faster(rows: list[Row]) -> float:
    return statistics.geometric_mean(against_faster(rows))


def mean_share_of_peak(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.share_of_peak or 0 for row in rows)


def least_cosine(rows: list[Row]) -> float:
    return min(row.cosine or 0 for row in rows)


def least_own(rows: list[Row]) -> float:
    return min(row.onward for row in rows)


def largest_share(rows: list[Row]) -> float:
    return 1 / least_ratio(rows)


@dataclass(frozen=True)
class Target:
    label: str
    measure: str | tuple[str, ...]
    figure: Callable[[list[Row]], float]
    goal: float
    cases: tuple[str, ...] = ("",)
    """The target covers the cases whose names start with one of these."""
    form: str = "{:.2f}\N{MULTIPLICATION SIGN}"

    def reached(self, rows: Iterable[Row], threads: int) -> float | None:
        measures = (self.measure,) if isinstance(self.measure, str) else self.measure
        own = [r for r in rows if r.measure in measures and r.threads == threads]
        own = [r for r in own if r.case.startswith(self.cases)]
        return self.figure(own) if own else None

    def is_met_by(self, figure: float) -> bool:
        return figure <= self.goal if self.figure is largest_share else figure >= self.goal


FLOAT32 = ("fp32", "openvino")
ARCHITECTURES = ("architectures", "held out")
PYTORCH = ("eager", "compiled")
TUNED = ("minilm", "resnet18", "vit", "smollm2")
TEXT, IMAGE = ("minilm", "bert"), ("resnet", "vit")
TARGETS = (
    Target(
        "float32 suite against the faster peer, geometric mean", FLOAT32, mean_against_faster, 1.25
    ),
    Target("float32 suite against the faster peer, worst case", FLOAT32, least_ratio, 1),
    Target("float32 suite against onnxruntime, geometric mean", "fp32", mean_ratio, 1.25),
    Target("float32 suite against OpenVINO, geometric mean", "openvino", mean_ratio, 1.35),
    Target(
        "Held to AVX2: ResNet-50, of the peak", "avx2", least_ratio, 0.7, ("resnet50",), "{:.0%}"
    ),
    Target("Held to AVX2: BERT, of the peak", "avx2", least_ratio, 0.7, ("bert",), "{:.0%}"),
    Target("int8 MiniLM, dynamic", "int8", least_ratio, 1.7, ("minilm",)),
    Target("int8 BERT, dynamic", "int8", least_ratio, 1.6, ("bert",)),
    Target("int8 ResNet-50, QDQ", "int8", least_ratio, 1.25, ("resnet50",)),
    Target("int8 without VNNI, worst case", "int8 by pairs", least_ratio, 1),
    Target(
        "Weights behind DequantizeLinear, worst of time and memory",
        ("dequantized", "dequantized memory"),
        least_ratio,
        0.95,
    ),
    Target("bf16 suite against float32, geometric mean", "bf16", mean_ratio, 1.9),
    Target("bf16 suite, worst cosine", "bf16", least_cosine, 0.999, form="{:.4f}"),
    Target("500 MiniLM calls, each of another shape", "shapes", least_ratio, 1.2),
    Target("File to first answer, worse of MiniLM and BERT", "startup", least_ratio, 2),
    Target("Peak memory as a share, worse of MiniLM and BERT", "memory", largest_share, 0.9),
    Target("One node, called from Python", "overhead", least_ratio, 1.5),
    Target(
        "From C#, of the lead from Python, worst case", "lead", least_ratio, 0.95, form="{:.0%}"
    ),
    Target("All 24, geometric mean", ARCHITECTURES, mean_ratio, 1.3),
    Target("All 24, worst case", ARCHITECTURES, least_ratio, 0.97),
    Target("The six that were held out, geometric mean", "held out", mean_ratio, 1.3),
    Target(
        "Cases at 0.9\N{MULTIPLICATION SIGN} or more",
        "operators",
        share_at_speed,
        0.95,
        form="{:.1%}",
    ),
    Target(
        "Modelled speed-up, worst case",
        "many cores",
        least_ratio,
        11,
        form="{:.1f}\N{MULTIPLICATION SIGN}",
    ),
    Target("Geometric mean", "operators", lambda rows: mean_ratio(judged(rows)), 1.2),
    Target("Worst case", "operators", lambda rows: least_ratio(judged(rows)), 0.7),
    Target("A step, geometric mean but for the MLP", PYTORCH, mean_against_faster, 1.5, TUNED),
    Target("The same, as a share of the peak", "eager", mean_share_of_peak, 0.8, TUNED, "{:.0%}"),
    Target("A step, worst case", PYTORCH, least_ratio, 1.15),
    Target("A step in bf16, geometric mean", "autocast", mean_ratio, 1.5),
    Target("Peak memory as a share, worst case", "step memory", largest_share, 1),
    Target("LoRA's, as a share of PEFT's", "step memory", largest_share, 0.7, ("smollm2",)),
    Target("The same over int4", "step memory", largest_share, 0.4, ("int4",)),
    Target("From the command to the first step, worst case", "first step", least_ratio, 3),
    Target("Largest batch, worst case", "capacity", least_ratio, 1),
    Target(
        "Two ranks, of two independent processes", "scaling", least_ratio, 0.85, ("data",), "{:.0%}"
    ),
    Target(
        "int4 decoding against onnxruntime-genai, worst case",
        "genai",
        least_ratio,
        1.2,
        ("int4 decoding",),
    ),
    Target(
        "int4 prefill against onnxruntime-genai, worst case",
        "genai",
        least_ratio,
        1.5,
        ("int4 prefill",),
    ),
    Target("int4 against llama.cpp, worst case", "llama.cpp", least_ratio, 1),
    Target("16-bit decoding, worst case", "by name", least_ratio, 1, ("16-bit decoding",)),
    Target("16-bit prefill, worst case", "by name", least_ratio, 1.2, ("16-bit prefill",)),
    Target("int4 decoding, worst case", "by name", least_ratio, 1.4, ("int4 decoding",)),
    Target("int4 prefill, worst case", "by name", least_ratio, 2, ("int4 prefill",)),
    Target("Experts in int4, decoding", "by name", least_ratio, 1.2, ("experts int4 decoding",)),
    Target("Peak memory over the weights, worst case", "loading memory", largest_share, 1.15),
    Target("Whisper, worst case", "speech", least_ratio, 1.2),
    Target("8 clients' tokens a second, worst case", "throughput", least_ratio, 2),
    Target("Their time to the first token, worst case", "first token", least_ratio, 1.5),
    Target(
        "Decoding after 2,000 and 8,000 tokens, worst case",
        "long context",
        least_ratio,
        1.3,
        ("float16",),
    ),
    Target("32 prompts together, as a share of their time apart", "together", largest_share, 1.1),
    Target("One client, of the library's speed", "one client", least_ratio, 0.95, form="{:.0%}"),
    Target(
        "32 clients that embed, of one batch's speed", "embedding", least_ratio, 0.75, form="{:.0%}"
    ),
    Target("Prompt lookup, on a task that quotes", "lookup", least_ratio, 1.5, ("quoting",)),
    Target("Prompt lookup, on one that does not", "lookup", least_ratio, 0.97, ("inventing",)),
    Target("Text models' cosine, worst case", "quantized cosine", least_own, 0.995, TEXT, "{:.4f}"),
    Target(
        "Image models' cosine, worst case", "quantized cosine", least_own, 0.99, IMAGE, "{:.4f}"
    ),
    Target("Speed with VNNI, worst case", "quantized speed", least_ratio, 2.2, (*TEXT, "resnet50")),
    Target("Size, worst case", "quantized size", largest_share, 0.35, form="{:.0%}"),
    Target("Time to quantize, worst case", "quantizing time", least_ratio, 3),
    Target("Memory with ten times the data, worst case", "quantizing memory", largest_share, 1.1),
    Target("int4's KL divergence", "divergence", largest_share, 0.65, ("smollm2-360m, like",)),
)
