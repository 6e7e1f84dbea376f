"""Resize, in each mode and alignment."""

import numpy as np
import pytest

from support.helpers import (
    f32,
    floats,
)
from support.single_node import (
    IMAGE,
    WILD,
    check_node,
    check_refused,
    check_threads,
    ones,
    run_node,
    run_reference,
)

ALIGNMENTS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("alignment", ALIGNMENTS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("antialias", "exclude"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_resize_interpolates(rng, mode, alignment, antialias, exclude):
    x = floats(rng, 2, 3, 11, 7)
    options = {"coordinate_transformation_mode": alignment, "exclude_outside": exclude}
    for target in ([f32([1, 1, 0.4, 2.3])], [None, [2, 5, 1, 4]]):
        inputs = [x, None, *target]
        check_node(
            "Resize", inputs, run_reference, narrow=[2], mode=mode, antialias=antialias, **options
        )


@pytest.mark.parametrize("alignment", ["half_pixel", "asymmetric", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize_picks_the_nearest(rng, alignment, rounding):
    options = {"coordinate_transformation_mode": alignment, "nearest_mode": rounding, "opset": 11}
    x, empty = floats(rng, 1, 2, 10, 8), f32([])
    for target in ([f32([1, 1, 0.7, 3])], [f32([1, 1, 0.6, 1.5])], [empty, [1, 2, 5, 32]]):
        check_node("Resize", [x, empty, *target], narrow=[2], **options)


def test_resize_is_exact_at_ties():
    inputs = [np.arange(20), None, None, [6]]
    (y,) = run_node("Resize", inputs, nearest_mode="round_prefer_ceil")
    assert y.tolist() == [1, 5, 8, 11, 15, 18]


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_keeps_the_aspect_ratio(rng, policy):
    inputs = [floats(rng, 2, 9, 6), None, None, [4, 13]]
    options = {"axes": [2, 1], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    check_node("Resize", inputs, run_reference, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_crops(rng, mode):
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    x, sizes = floats(rng, 7, 6), [5, 8]
    roi = f32([-0.21, 0.33, 0.87, 1.4])
    check_node("Resize", [x, roi, None, sizes], run_reference, mode=mode, **options)
    assert (run_node("Resize", [x, WILD[:4], None, sizes], mode=mode, **options)[0] == 9).all()


def test_resize_takes_other_types(rng):
    pixels = rng.choice([0, 255], (5, 6))
    (exact,) = run_node("Resize", [f32(pixels), None, None, [7, 11]], mode="cubic")
    for dtype, top in ((np.uint8, 255), (np.uint32, None)):
        (y,) = run_node("Resize", [pixels.astype(dtype), None, None, [7, 11]], mode="cubic")
        assert y.dtype == dtype
        np.testing.assert_allclose(y, exact.clip(0, top), rtol=0, atol=0.501)
    words = np.array([["a", "b" * 40]], object)
    assert (run_node("Resize", [words, None, None, [2, 4]])[0] == words.repeat(2, 1)).all()


def test_results_do_not_depend_on_threads(rng):
    x = floats(rng, 2, 16, 61, 67)
    check_threads("Resize", [x, None, f32([1, 1, 2.5, 1.7])], mode="cubic")


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("neither", "Resize", [IMAGE], {}),
        ("both", "Resize", [IMAGE, None, ones(4), [1, 2, 4, 4]], {}),
        ("scales", "Resize", [IMAGE, None, ones(3)], {}),
        ("positive", "Resize", [IMAGE, None, f32([1, 1, np.nan, 1])], {}),
        ("too many", "Resize", [IMAGE, None, f32([1, 1, 1e15, 1e15])], {}),
        ("negative", "Resize", [IMAGE, None, None, [1, 2, -4, 4]], {}),
        ("empty", "Resize", [ones(0), None, None, [3]], {}),
        ("'area'", "Resize", [IMAGE, None, ones(4)], {"mode": "area"}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
