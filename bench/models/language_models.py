"""The language models that tests and benchmarks use. Each is made once, and kept."""

import os
import subprocess
from pathlib import Path

import numpy as np

from models import llama, suite
from models.derived import derive

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_BILLION = llama.Llama(64, 2, 4, 2, 96, 260) if suite.IS_TINY else llama.ONE_BILLION
EIGHT_BILLION = ONE_BILLION if suite.IS_TINY else llama.EIGHT_BILLION

# PyTorch comes first, since it needs its own environment's C++ runtime.
_BUILD = "import torch, runpy; runpy.run_module('onnxruntime_genai.models.builder', {}, '__main__')"
_EXPORT = """
import sys, torch
from optimum.exporters.onnx import main_export
main_export(*sys.argv[1:3], task=sys.argv[3], do_validation=False)
"""


def _run(environment: str, *arguments: object) -> None:
    command = [f"{os.environ[environment]}/bin/python", "-W", "ignore", "-c", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr)


def built(precision: str, name: str = SMOLLM2, *, pruned: bool = False) -> Path:
    """Return the folder of a model from the Hub, as onnxruntime-genai's model builder writes it.

    If it is `pruned`, it computes the logits of the last token alone.
    """

    def write(path: Path) -> None:
        flags = [
            "-m",
            name,
            "-o",
            path,
            "-p",
            precision,
            "-e",
            "cpu",
            "-c",
            path.parent / "cache",
        ]
        options = ["hf_token=false", *pruned * ["prune_lm_head=true"]]
        _run("ONWARD_TORCH", _BUILD, *flags, "--extra_options", *options)

    short = "smollm2" if name == SMOLLM2 else name.partition("/")[2]
    return derive(f"{short}-{precision}{pruned * '-pruned'}", write, "")


def exported(name: str, task: str = "") -> Path:
    """Return the folder of a model from the Hub, as optimum exports it."""
    task = task or f"text{'2text' * ('t5' in name or 'bart' in name)}-generation-with-past"
    folder = f"{name.partition('/')[2].lower()}-optimum"
    return derive(folder, lambda path: _run("ONWARD_CLIENTS", _EXPORT, name, path, task), "")


def one_billion(*, pruned: bool = False) -> Path:
    def write(folder: Path) -> None:
        llama.write_onnx(ONE_BILLION, "int4", folder, np.random.default_rng(0), pruned=pruned)
        llama.write_tokenizer(ONE_BILLION, folder)

    return derive("llama-1b-q4" + pruned * "-pruned", write, "")


def eight_billion() -> Path:
    """Return a model with 4-bit weights that computes in float16, as exports for GPUs do."""

    def write(folder: Path) -> None:
        llama.write_onnx(EIGHT_BILLION, "int4", folder, np.random.default_rng(0), np.float16)
        llama.write_tokenizer(EIGHT_BILLION, folder)

    return derive("llama-8b-q4-fp16", write, "")


def as_gguf(name: str, shape: llama.Llama) -> Path:
    rng = np.random.default_rng(0)
    return derive(f"{name}-q4_0", lambda x: llama.write_gguf(shape, x, rng), ".gguf")
