"""Real speech models: Silero's voice activity detector, and the Kokoro synthesiser."""

import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.derived import derive

Inputs = dict[str, NDArray[Any]]

SILERO = "silero-vad==6.3"
KOKORO = "hf://onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx"
# This is "Hello world, this is a test.", as phonemes in Kokoro's vocabulary.
PHONEMES = (50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 3, 16, 81, 102, 61, 16, 102)
PHONEMES += (68, 16, 70, 16, 62, 156, 86, 61, 62, 4)


def silero_path() -> Path:
    """Take the model out of Silero's wheel. Installing that wheel would bring in PyTorch."""

    def write(path: Path) -> None:
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", path.parent, SILERO]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))

    return derive("silero_vad", write)


def silero_inputs(chunk: NDArray[np.float32], rate: int = 16000) -> Inputs:
    """Return the inputs for a stream's first call.

    A chunk has 32 ms of audio, preceded by the last 4 ms of the chunk before it.
    """
    state = np.zeros((2, len(chunk), 128), np.float32)
    return {"input": chunk, "state": state, "sr": np.array(rate, np.int64)}


def kokoro_path() -> Path:
    from onward._hub import resolve_model

    return resolve_model(KOKORO)


def kokoro_inputs(speed: float = 1) -> Inputs:
    """Return inputs with a made-up voice, so that the model is the only file needed."""
    return {
        "input_ids": np.array([[0, *PHONEMES, 0]], np.int64),
        "style": np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10,
        "speed": np.array([speed], np.float32),
    }


def cases() -> dict[str, tuple[Path, Inputs]]:
    """Return each model's path, and inputs for one call."""
    noise = np.random.default_rng(0).standard_normal((1, 576), np.float32) / 10
    return {
        "silero-vad": (silero_path(), silero_inputs(noise)),
        "kokoro": (kokoro_path(), kokoro_inputs()),
    }
