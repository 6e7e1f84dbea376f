"""Models straight from safetensors, beside llama.cpp and faster-whisper."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from onward import _core, genai

import workers
from harness import timing
from harness.rows import Row, Settings
from measures.generation import llama_cpp_speed
from models import recordings, safetensors_models
from models.derived import derive
from workers.generation_engine import PREFILL, Engine

CASES = {
    "16-bit": (None, ("smollm2", "llama-1b")),
    "int4": ("int4", ("smollm2", "llama-1b")),
    "experts int4": ("int4", ("moe-1b",)),
}
CONTEXT = STEPS = 32
TURNS = 3
WHISPER = "openai/whisper-base"
_CONVERT = """
import sys, torch
from ctranslate2.converters import TransformersConverter
TransformersConverter(sys.argv[1], copy_files=["tokenizer.json"]).convert(sys.argv[2])
"""


def own_speeds(engine: Engine) -> tuple[float, float]:
    """Return the tokens a second of prefill and of decoding."""
    timing.wait_until_idle()
    start = time.perf_counter()
    engine.prefill(PREFILL)
    prefill = PREFILL / (time.perf_counter() - start)
    generator = engine.prefill(CONTEXT)
    generator.generate_next_token()
    start = time.perf_counter()
    for _ in range(STEPS):
        generator.generate_next_token()
    return prefill, STEPS / (time.perf_counter() - start)


def measure_text(kind: str, name: str, quantize: str | None, threads: int) -> Iterator[Row]:
    folder, gguf = safetensors_models.folder_of(name), safetensors_models.as_gguf(name, quantize)
    engine = Engine("onward", folder, threads, quantize=quantize)
    own_speeds(engine)
    theirs = partial(llama_cpp_speed, gguf, threads)
    turns = [
        (
            *own_speeds(engine),
            theirs("-p", PREFILL, "-n", 0, "-r", 1, "--no-warmup"),
            theirs("-p", 0, "-n", STEPS, "-d", CONTEXT, "-r", 1),
            _core.read_bandwidth(threads),
        )
        for _ in range(TURNS)
    ]
    prefill, decoding, their_prefill, their_decoding, bandwidth = map(
        statistics.median, zip(*turns, strict=True)
    )
    config = safetensors_models.config_of(folder)
    held = safetensors_models.held_bytes(config, quantize)
    share = None if "num_experts" in config else decoding * held / bandwidth
    yield Row("by name", f"{kind} prefill, {name}", threads, prefill, their_prefill, "/s")
    yield Row("by name", f"{kind} decoding, {name}", threads, decoding, their_decoding, "/s", share)
    script = [*workers.script("generation_engine"), "onward", folder, threads, quantize or "none"]
    grown = float(subprocess.check_output([sys.executable, *map(str, script)]))
    yield Row("loading memory", f"{kind}, {name}", threads, grown, held / 2**20, "MiB")


def measure_speech(precision: str, threads: int) -> Row:
    python = f"{os.environ['ONWARD_TORCH']}/bin/python"
    folder = genai.Config(WHISPER, variant="safetensors")._parsed.folder

    def convert(path: Path) -> None:
        subprocess.run([python, "-c", _CONVERT, WHISPER, path], check=True, capture_output=True)

    recording = derive("speech", partial(recordings.join, seconds=120, longest_gap=0.5), ".wav")
    engines = {
        "onward": (sys.executable, folder),
        "peer": (python, derive("whisper-base-ctranslate2", convert, "")),
    }

    def run(engine: str) -> list[float]:
        interpreter, model = engines[engine]
        script = [*workers.script("transcription"), engine, model, precision, threads, recording]
        return list(map(float, subprocess.check_output([interpreter, *map(str, script)]).split()))

    turns = [(*run("onward"), *run("peer")) for _ in range(TURNS)]
    own, words, theirs, their_words = map(statistics.median, zip(*turns, strict=True))
    if abs(words - their_words) > 0.1 * words:
        raise SystemExit(f"Onward heard {words:.0f} words, and faster-whisper {their_words:.0f}")
    return Row("speech", f"{precision}, whisper-base", threads, own * 1000, theirs * 1000)


def safetensors(settings: Settings) -> Iterator[Row]:
    for kind, (quantize, names) in CASES.items():
        for name in (x for x in names if settings.wants(f"{kind} {x}")):
            yield from measure_text(kind, name, quantize, settings.threads)
    for precision in (x for x in ("float32", "int8") if settings.wants(f"{x} whisper")):
        yield measure_speech(precision, settings.threads)
