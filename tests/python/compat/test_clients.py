"""Libraries that use onnxruntime give the same results under `onward exec`, unmodified.

They live in an environment of their own, which `./dev test full` makes.
"""

import os
import subprocess
import wave
from pathlib import Path

import numpy as np
import onward
import pytest

from models import real_quantized
from support.helpers import assert_close, cosine

pytestmark = pytest.mark.full

HOME = Path(os.environ.get("ONWARD_CLIENTS", "~/.cache/onward/clients-env")).expanduser()


def result_of(launcher, script, output, arguments):
    """Return a client's result, the runs that Onward logged, and whether onnxruntime was loaded."""
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(onward.__file__).parents[1]),
        "ONWARD_LOG_SEVERITY": "0",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    command = [
        HOME / "bin" / "python",
        *launcher,
        Path(__file__).with_name("clients") / script,
        output,
        *arguments,
    ]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, [
        line for line in done.stderr.splitlines() if "import time" not in line
    ][-30:]
    return (
        np.load(output),
        done.stderr.count("onward: verbose: running"),
        "onnxruntime.capi._ld_preload" in done.stderr,
    )


def both_results(script, arguments, tmp_path):
    """Return a client's result on Onward, and on onnxruntime."""
    expected, runs, is_real = result_of([], script, tmp_path / "theirs.npy", arguments)
    assert (runs, is_real) == (0, True)
    actual, runs, is_real = result_of(
        ["-m", "onward", "exec"], script, tmp_path / "ours.npy", arguments
    )
    assert runs >= 3
    assert not is_real
    return actual, expected


def check_client(script, arguments, tmp_path, tolerance=1e-4):
    actual, expected = both_results(script, arguments, tmp_path)
    assert_close([actual], [expected], tolerance)


@pytest.mark.parametrize("client", ["fastembed", "sentence_transformers"])
def test_embeddings(client, tmp_path):
    check_client(f"with_{client}.py", real_quantized.SENTENCES, tmp_path)


def test_optimums_optimizer(tmp_path):
    check_client("with_optimum_tools.py", ["optimizer", *real_quantized.SENTENCES], tmp_path)


@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_optimums_quantizer(kind, tmp_path):
    results = both_results("with_optimum_tools.py", [kind, *real_quantized.SENTENCES], tmp_path)
    # Two engines round a few activations to different steps, and each later layer spreads that.
    assert cosine(*results) > 0.99


def test_ultralytics_exports_in_float16(tmp_path):
    check_client("with_ultralytics.py", [], tmp_path, 1e-2)


def test_voice_activity(tmp_path):
    subprocess.check_call(["espeak-ng", "-w", tmp_path / "a.wav", real_quantized.SENTENCES[5]])
    with wave.open(str(tmp_path / "a.wav")) as file:
        speech = np.frombuffer(file.readframes(-1), np.int16) / 2**15
        moments = np.arange(0, len(speech), file.getframerate() / 16000)
    at_16_khz = np.interp(moments, np.arange(len(speech)), speech)
    np.save(tmp_path / "audio.npy", np.tile(np.pad(at_16_khz, 8000), 2).astype(np.float32))
    check_client("with_silero_vad.py", [tmp_path / "audio.npy"], tmp_path)
