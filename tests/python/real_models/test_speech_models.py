"""Real speech models agree with onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import onnx
from models import real_speech
from onnx import helper
from support.helpers import LEVELS, assert_close, load, run_onnxruntime

pytestmark = pytest.mark.full

KOKORO_RATE = 24000


def synthesise(speed):
    return run_onnxruntime(real_speech.kokoro_path(), real_speech.kokoro_inputs(speed))[0][0]


@pytest.fixture(scope="module")
def speech():
    return synthesise(1)


def decibels(wave):
    frames = np.lib.stride_tricks.sliding_window_view(wave, 1024)[::256]
    return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(1024))) + 1e-3)


@pytest.mark.parametrize("speed", [1, 1.4])
def test_kokoro_says_the_same(speech, speed):
    """It reads the phases of an STFT, which rounding flips by whole turns, so waves differ."""
    expected = speech if speed == 1 else synthesise(speed)
    (wave,) = load(real_speech.kokoro_path()).run(None, real_speech.kokoro_inputs(speed))
    assert wave.shape == (1, len(expected))
    # onnxruntime differs from itself by 1 to 2.4 dB when 1e-7 is added to the style.
    assert np.median(np.abs(decibels(wave[0]) - decibels(expected))) < 3.5


@pytest.mark.parametrize("level", LEVELS)
def test_kokoro_agrees_closely_on_each_side_of_its_stft(speech, level):
    model, inputs = onnx.load(real_speech.kokoro_path()), real_speech.kokoro_inputs()
    stft = next(node for node in model.graph.node if node.op_type == "STFT")
    given, stft.output[0] = stft.output[0], "spectrum"
    shape = (1, len(speech) // 5 + 1, 11, 2)
    model.graph.input.append(helper.make_tensor_value_info(given, onnx.TensorProto.FLOAT, shape))
    model.graph.output.append(helper.make_empty_tensor_value_info("spectrum"))
    inputs[given] = np.ones(shape, np.float32)
    inputs[given] = run_onnxruntime(model, inputs)[1]
    wave, spectrum = load(model, level).run(None, inputs)
    assert_close([wave], run_onnxruntime(model, inputs)[:1], 1e-3)
    # The tolerance is loose because the model takes sines of up to 12000 radians.
    assert_close([spectrum], [inputs[given]], 1e-2)


def stream(session, audio, rate):
    """Return the probability of speech in each chunk, and the last state."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    inputs = real_speech.silero_inputs(audio, rate)
    probabilities = []
    for start in range(0, audio.shape[1] - step - context, step):
        inputs["input"] = audio[:, start : start + context + step]
        probability, inputs["state"] = session.run(None, inputs)
        probabilities.append(probability)
    return np.hstack(probabilities), inputs["state"]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("rate", [8000, 16000])
def test_silero_hears_the_same(speech, level, rate):
    times = np.arange(0, len(speech), KOKORO_RATE / rate)
    voice = np.interp(times, np.arange(len(speech)), speech)
    hiss = np.random.default_rng(0).standard_normal(len(voice)) / 1000
    audio = np.stack([voice + hiss, hiss]).astype(np.float32)
    path = real_speech.silero_path()
    probabilities, state = stream(load(path, level), audio, rate)
    expected, expected_state = stream(onnxruntime.InferenceSession(path), audio, rate)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    np.testing.assert_allclose(state, expected_state, rtol=1e-3, atol=1e-3)
    assert probabilities[0].max() > 0.5
    assert probabilities[1].max() < 0.5
