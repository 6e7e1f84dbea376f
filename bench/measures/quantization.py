"""`onward quantize` with its default flags, beside NNCF, onnxruntime's tools and plain rounding."""

import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onward import genai
from onward.genai._vocabulary import Vocabulary

import workers
from harness import timing
from harness.engines import open_session
from harness.rows import Row, Settings
from models import real_examples, suite
from models.derived import derive
from models.real_examples import CHECKED

MODELS = ("minilm", "bert", "resnet18", "resnet50", "vit")
PEERS = ("nncf", "onnxruntime")
EXAMPLES = 256
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LENGTH, SEQUENCES = 256, 24
OTHER_TEXT = Path("/usr/share/games/fortunes/people")

Array = NDArray[Any]


@dataclass
class Outcome:
    path: Path
    seconds: float
    peak_mib: float


def run_tool(tool: str, model: str, folder: Path, count: int = EXAMPLES) -> Outcome:
    data, path = folder / "examples", folder / f"{tool}-{count}.onnx"
    with data.open("wb") as file:
        for feeds in real_examples.examples(model, CHECKED, count):
            pickle.dump(feeds, file)
    python = f"{os.environ['ONWARD_NNCF']}/bin/python" if tool == "nncf" else sys.executable
    script = [*workers.script("quantization_worker"), tool, suite.model_path(model), path, data]
    # NNCF_CI keeps NNCF from sending telemetry.
    done = subprocess.run(
        [python, *map(str, script), str(count)],
        capture_output=True,
        text=True,
        env=os.environ | {"NNCF_CI": "1"},
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return Outcome(path, *map(float, done.stdout.split()))


def vectors(engine: str, path: Path, model: str, threads: int) -> Array:
    """Return the logits, or the mean of the tokens' states, for the examples that no tool saw."""
    session = open_session(engine, path, threads)
    outputs = (session.run(None, x)[0][0] for x in real_examples.examples(model, 0, CHECKED))
    return np.array([x.mean(0) if x.ndim == 2 else x for x in outputs], np.float64)


def mean_cosine(a: Array, b: Array) -> float:
    return float(np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def speed_row(model: str, path: Path, settings: Settings, length: int | None) -> Row:
    if length is None:
        feeds = list(real_examples.examples(model, 0, 8))
    else:
        feeds = [suite.Case(model, 1, length).inputs(np.random.default_rng(0))]

    def run_all(session: Any) -> None:
        for each in feeds:
            session.run(None, each)

    files = {"int8": path, "float32": suite.model_path(model)}
    calls = {
        name: partial(run_all, open_session("onward", file, settings.threads))
        for name, file in files.items()
    }
    seconds = timing.interleave(calls, settings.rounds)
    own, theirs = (seconds[name] * 1000 / len(feeds) for name in files)
    case = model if length is None else f"{model} 1x{length}"
    return Row("quantized speed", case, settings.threads, own, theirs)


def measure_int8(model: str, folder: Path, settings: Settings) -> Iterator[Row]:
    threads, source, is_text = settings.threads, suite.model_path(model), model in MODELS[:2]
    outcomes = {tool: run_tool(tool, model, folder) for tool in ("onward", *PEERS)}
    own = outcomes["onward"]
    expected = vectors("onnxruntime", source, model, threads)
    actual = vectors("onward", own.path, model, threads)
    results = {
        tool: vectors("onnxruntime", each.path, model, threads) for tool, each in outcomes.items()
    }

    def row(measure: str, ours: float, theirs: float, unit: str, peer: str = "") -> Row:
        case = f"{model}, {peer}" if peer else model
        return Row(measure, case, threads, float(ours), float(theirs), unit)

    cosine = partial(mean_cosine, expected)
    for peer in PEERS:
        yield row("quantized cosine", cosine(actual), cosine(results[peer]), "cosine", peer)
        if not is_text:
            same = [np.mean(x.argmax(1) == expected.argmax(1)) for x in (actual, results[peer])]
            yield row("top-1", 100 * same[0], 100 * same[1], "% alike", peer)
    yield row("on onnxruntime", cosine(actual), cosine(results["onward"]), "cosine")
    yield row("quantized size", own.path.stat().st_size / 1e6, source.stat().st_size / 1e6, "MB")
    yield row("quantizing time", own.seconds, outcomes["nncf"].seconds, "s")
    for length, count in itertools.product((None, 128)[: 1 + is_text], sorted({1, threads})):
        yield speed_row(model, own.path, replace(settings, threads=count), length)
    few = run_tool("onward", model, folder, EXAMPLES // 10)
    yield row("quantizing memory", own.peak_mib, few.peak_mib, "MiB")


def log_probabilities(session: Any, tokens: Array) -> Array:
    feeds = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    feeds |= {"input_ids": tokens[None], "attention_mask": np.ones_like(tokens)[None]}
    logits = session.run(["logits"], feeds | {"position_ids": np.arange(len(tokens))[None]})[0][0]
    logits -= logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def divergences(original: Any, sessions: list[Any], tokens: list[int]) -> list[float]:
    """Return each session's mean KL divergence, on sequences from all over the tokens."""
    totals = np.zeros(len(sessions))
    for start in np.linspace(0, len(tokens) - LENGTH, SEQUENCES, dtype=int):
        sequence = np.array(tokens[start : start + LENGTH])
        p = log_probabilities(original, sequence)
        totals += [
            (np.exp(p) * (p - log_probabilities(x, sequence))).sum(1).mean() for x in sessions
        ]
    return list(map(float, totals / SEQUENCES))


def measure_int4(folder: Path, threads: int) -> Iterator[Row]:
    seen, unseen = real_examples.prose()
    (folder / "text.txt").write_text(seen, "utf-8")
    flags = ["--to", "int4", "--data", folder / "text.txt", "-o", folder / "int4"]
    command = [sys.executable, "-m", "onward", "quantize", LANGUAGE_MODEL, *map(str, flags)]
    subprocess.run(command, check=True, capture_output=True)
    original = derive("smollm2-360m", partial(genai.convert, LANGUAGE_MODEL), "")
    plain = derive("smollm2-360m-int4", partial(genai.convert, LANGUAGE_MODEL, quantize="int4"), "")

    def opened(engine: str, home: Path) -> Any:
        return open_session(engine, home / "model.onnx", threads)

    reference, vocabulary = opened("onnxruntime", original), Vocabulary(original)
    sessions = [opened("onward", folder / "int4"), opened("onward", plain)]
    sessions.append(opened("onnxruntime", folder / "int4"))
    own, theirs, elsewhere = divergences(
        reference, sessions, vocabulary.encode(unseen, special=False)
    )
    yield Row("divergence", "smollm2-360m, like text", threads, own, theirs, "nats")
    yield Row("on onnxruntime", "smollm2-360m", threads, own, elsewhere, "nats")
    other = vocabulary.encode(OTHER_TEXT.read_text("utf-8"), special=False)
    own, theirs = divergences(reference, sessions[:2], other)
    yield Row("divergence", "smollm2-360m, other text", threads, own, theirs, "nats")
    sizes = [
        sum(x.stat().st_size for x in each.glob("model.onnx*")) / 1e6
        for each in (folder / "int4", plain)
    ]
    yield Row("int4 size", "smollm2-360m", threads, *sizes, "MB")


def quantization(settings: Settings) -> Iterator[Row]:
    """The tools use all the cores, so this runs for the last number of threads alone.

    Their results are also timed on one thread.
    """
    for model in (x for x in (*MODELS, "smollm2-360m") if settings.is_last and settings.wants(x)):
        with tempfile.TemporaryDirectory() as folder:
            if model in MODELS:
                yield from measure_int8(model, Path(folder), settings)
            else:
                yield from measure_int4(Path(folder), settings.threads)
