"""Sampling an image on a grid or in regions, and choosing among boxes."""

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


def exact_grid(rng, *shape):
    """Return points whose positions float32 holds exactly, so float64 finds the same nearest pixel.

    Some lie just halfway between two pixels.
    """
    return np.round(128 * floats(rng, *shape)) / 64


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(rng, mode, padding, aligned):
    options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    x = floats(rng, 2, 6, 5, 4)
    check_node("GridSample", [x, exact_grid(rng, 2, 6, 7, 2)], **options)
    if mode != "cubic":
        volume = floats(rng, 1, 2, 3, 2, 4)
        check_node("GridSample", [volume, exact_grid(rng, 1, 4, 3, 5, 3) / 2], **options)
    for image in (x, x[:, :, :1], x[:, :, :0]):
        wild = run_node("GridSample", [image, rng.choice(WILD, (2, 9, 9, 2))], **options)
        assert np.isfinite(wild).all()


@pytest.mark.parametrize("size", [[2, 3, 4, 5], [2, 1, 3, 2, 4]])
@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grid(rng, size, aligned):
    theta = floats(rng, 2, len(size) - 2, len(size) - 1)
    check_node("AffineGrid", [theta, size], align_corners=aligned)


REGIONS = f32([[1, 2, 13.3, 9.1], [-70.3, -9.2, 90.1, 41.7], [4.2, 4.1, 4.4, 4.9], [30, 1, 44, 9]])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("alignment", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(rng, mode, alignment, ratio):
    options = {"mode": mode, "coordinate_transformation_mode": alignment, "sampling_ratio": ratio}
    options |= {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    x = floats(rng, 2, 5, 6, 8)
    check_node("RoiAlign", [x, REGIONS, [1, 0, 1, 0]], run_reference, **options)
    wild = run_node("RoiAlign", [x, rng.choice(WILD, (300, 4)), [0] * 300], **options)
    assert np.isfinite(wild).all()


def test_max_roi_pool(rng):
    x, regions = floats(rng, 2, 3, 6, 8), np.hstack([f32([[1], [0], [1], [0]]), REGIONS])
    check_node("MaxRoiPool", [x, regions], opset=21, pooled_shape=[2, 4], spatial_scale=0.5)
    wild = rng.choice(WILD, (300, 5))
    wild[:, 0] = 0
    assert np.isfinite(run_node("MaxRoiPool", [x, wild], pooled_shape=[2, 3])).all()


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(rng, centred):
    boxes, scores = rng.random((2, 60, 4), np.float32), floats(rng, 2, 3, 60).round(1)
    for limits in ([], [[7], f32([0.3])], [[2**40], f32([0.5]), f32([0.1])]):
        check_node("NonMaxSuppression", [boxes, scores, *limits], center_point_box=centred)
    wild = [rng.choice(WILD, boxes.shape), rng.choice(WILD, scores.shape), [9]]
    assert run_node("NonMaxSuppression", wild)[0].shape[1] == 3


def test_results_do_not_depend_on_threads(rng):
    x = floats(rng, 2, 16, 61, 67)
    check_threads("GridSample", [x, floats(rng, 2, 99, 99, 2)])


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("coordinates", "GridSample", [IMAGE, ones(1, 2, 2, 3)], {}),
        ("'wrap'", "GridSample", [IMAGE, ones(1, 2, 2, 2)], {"padding_mode": "wrap"}),
        ("theta", "AffineGrid", [ones(1, 2, 3), [2, 1, 4, 4]], {}),
        ("batch index", "RoiAlign", [IMAGE, ones(1, 4), [1]], {}),
        ("batch index", "MaxRoiPool", [IMAGE, WILD[None, :5]], {"pooled_shape": [1, 1]}),
        ("boxes", "NonMaxSuppression", [ones(1, 3, 4), ones(1, 1, 4)], {}),
        ("IoU", "NonMaxSuppression", [ones(1, 3, 4), ones(1, 1, 3), [1], f32([2])], {}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
