"""A 3x3 convolution's outputs depend on their own windows alone, as in a direct product."""

import numpy as np
import pytest

from support.helpers import assert_close, floats, load, parse, run_onnxruntime

CONV = "y = Conv<pads = [1, 1, 1, 1]>(x, w, b)"
SHAPES = [(64, 48, 48), (256, 13, 14), (17, 23, 21)]
"""Each is channels, height and width.

They take the large tile, the small one, and a ragged panel.
"""


def convolution(rng, shape, body=CONV, weights=None):
    w = floats(rng, shape[0], shape[0], 3, 3) / 20 if weights is None else weights
    graph = f"(float[1, {shape[0]}, {shape[1]}, {shape[2]}] x) => (float[] y) {{ {body} }}"
    return parse(graph, w=w, b=floats(rng, shape[0]) / 100)


def marked(rng, shape, marker, channels):
    """Return an image with the marker at one pixel, and the outputs whose windows include it."""
    x = rng.random((1, *shape), np.float32)
    row, column = (rng.integers(1, size - 1) for size in shape[1:])
    x[0, channels, row, column] = marker
    reached = np.zeros(shape[1:], bool)
    reached[row - 1 : row + 2, column - 1 : column + 2] = True
    return x, reached


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("marker", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_reaches_nine_pixels(rng, shape, marker):
    model = convolution(rng, shape)
    x, reached = marked(rng, shape, marker, 5)
    (y,) = load(model).run(None, {"x": x})
    np.testing.assert_array_equal(~np.isfinite(y[0]).all(0), reached)
    assert_close([y], run_onnxruntime(model, {"x": x}), 1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("channels", [5, slice(None)], ids=["one channel", "all channels"])
def test_a_no_data_marker_of_any_size_leaves_other_windows_alone(rng, shape, channels):
    model = convolution(rng, shape)
    session = load(model)
    for marker in [-3.4e37, 1e20, 65535, -9999, *np.geomspace(30, 1e5, 12)]:
        x, reached = marked(rng, shape, marker, channels)
        (y,), (expected,) = session.run(None, {"x": x}), run_onnxruntime(model, {"x": x})
        assert_close([y[..., ~reached]], [expected[..., ~reached]], 1e-3)
        assert_close([y], [expected], 1e-4)


def test_a_marker_is_found_among_channels_of_other_scales(rng):
    shape = SHAPES[0]
    w = floats(rng, 64, 64, 3, 3)
    w[:, 0] /= 1e5
    model = convolution(rng, shape, weights=w)
    x, reached = marked(rng, shape, -9999, 5)
    x[0, 0] += 5000
    x[0, 1:] = np.where(x[0, 1:] < 0, x[0, 1:], x[0, 1:] / 1000)
    (y,), (expected,) = load(model).run(None, {"x": x}), run_onnxruntime(model, {"x": x})
    assert_close([y[..., ~reached]], [expected[..., ~reached]], 1e-3)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_a_weight_of_zero_hides_the_marker(rng, shape):
    w = floats(rng, shape[0], shape[0], 3, 3)
    w[:, :, 1, 1] = 0
    model = convolution(rng, shape, weights=w)
    x, _ = marked(rng, shape, -3.4e36, 5)
    (y,), (expected,) = load(model).run(None, {"x": x}), run_onnxruntime(model, {"x": x})
    centre = x[0, 5] < 0
    assert_close([y[..., centre]], [expected[..., centre]], 1e-4)


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_a_fused_residual_is_added_once_on_any_number_of_threads(rng, activation):
    body = f"r = Conv(x, w, b) s = Conv(x, w) a = Add(r, s) y = {activation}(a)"
    model = convolution(rng, SHAPES[0], body)
    x, _ = marked(rng, SHAPES[0], np.nan, 5)
    alone, shared = (load(model, intra_op_num_threads=n).run(None, {"x": x}) for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    (expected,) = run_onnxruntime(model, {"x": x})
    assert np.isnan(alone[0][0, 0]).sum() <= 9
    is_clean = ~np.isnan(alone[0])
    assert_close([alone[0][is_clean]], [expected[is_clean]], 1e-4)
