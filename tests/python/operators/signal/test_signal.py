"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest

from support.helpers import assert_close, f32, floats, load, run_onnxruntime
from support.single_node import (
    check_node,
    check_refused,
    check_threads,
    node_model,
    run_node,
    run_reference,
)


@pytest.mark.parametrize("length", [1, 2, 20, 61, 67, 360, 1024, 2 * 1009, 100003])
def test_dft_of_any_length(rng, length):
    x = rng.standard_normal((5, length, 2))
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        y = transform(x[..., 0] + 1j * x[..., 1])
        assert_close(run_node("DFT", [x], inverse=inverse), [np.stack([y.real, y.imag], -1)], 1e-12)


@pytest.mark.parametrize("length", [None, 4, 7, 15])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 0), (2, 0, 0), (1, 0, 1), (2, 1, 0), (2, 1, 1)]
)
def test_dft_pads_and_truncates_any_axis(rng, length, parts, inverse, onesided):
    for axis in (0, 1, -2):
        inputs = [floats(rng, 3, 6, 5, parts), length, axis]
        check_node("DFT", inputs, run_reference, inverse=inverse, onesided=onesided)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft(rng, parts, onesided):
    x, window = floats(rng, 2, 333, parts), floats(rng, 20)
    for rest in ([window], [None, 67], [window, 20]):
        check_node("STFT", [x, 7, *rest], run_reference, onesided=onesided)


def test_stft_takes_a_signal_of_rank_2(rng):
    check_node("STFT", [floats(rng, 2, 100), 5, floats(rng, 16), 16])


@pytest.mark.parametrize("length", [16, 20, 400])
def test_a_negative_first_bin_has_the_phase_that_onnxruntime_gives(length):
    model, feeds = node_model("STFT", [np.full((1, length, 1), -1, np.float32), 1, None, length])
    (got,), (want,) = load(model).run(None, feeds), run_onnxruntime(model, feeds)
    assert (got[0, 0, 0, 1] > 0) == (want[0, 0, 0, 1] > 0)


def test_results_do_not_depend_on_threads(rng):
    check_threads("STFT", [floats(rng, 2, 20000, 1), 160, floats(rng, 400)])


@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(op, periodic):
    check_node(op, [np.int32(37)], narrow=None, periodic=periodic)
    check_node(op, [8], periodic=periodic, output_datatype=11)
    assert run_node(op, [0], periodic=periodic)[0].shape == (0,)


@pytest.mark.parametrize(("bands", "length", "low"), [(80, 400, 0), (8, 16, 0), (40, 511, 125)])
def test_mel_weight_matrix(bands, length, low):
    check_node("MelWeightMatrix", [bands, length, 16000, f32(low), f32(7600)], narrow=None)


REAL = np.ones((1, 8, 1), np.float32)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("last axis", "DFT", [REAL.repeat(3, 2)], {}),
        ("real signal", "DFT", [REAL.repeat(2, 2)], {"onesided": 1}),
        ("the length", "DFT", [REAL, 0], {}),
        ("one number", "DFT", [REAL, [4, 4]], {}),
        ("before the last", "DFT", [REAL, None, -1], {}),
        ("too short", "DFT", [REAL[:, :0]], {}),
        ("frame step", "STFT", [REAL, 0, None, 4], {}),
        ("does not fit", "STFT", [REAL, 1, None, 9], {}),
        ("window's length", "STFT", [REAL, 1, f32([1, 1]), 4], {}),
        ("sample rate", "MelWeightMatrix", [8, 16, 0, f32(0), f32(1)], {}),
        ("edges", "MelWeightMatrix", [8, 16, 8000, f32(0), f32(1e9)], {}),
        ("edges", "MelWeightMatrix", [8, 16, 8000, f32(np.nan), f32(1)], {}),
        ("-3", "HannWindow", [-3], {}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
