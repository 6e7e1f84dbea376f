"""Resize, the variants of convolution, sampling, regions and boxes."""

import numpy as np
import pytest

from support.helpers import check, f32, floats, parse
from support.single_node import check_node, check_refused, check_threads, run_node, run_reference

ALIGNMENTS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
WILD = f32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e18, -1e10, 0.5])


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


def test_layers_of_a_decoder_stay_channels_last(rng):
    model = parse(
        """(float[1, 8, 5, 6] x) => (float[] y) {
            a = Conv(x, w)
            b = Resize <mode = "linear"> (a, , scales)
            c = ConvTranspose <strides = [2, 2]> (b, w)
            d = Relu(c)
            y = Conv(d, w)
        }""",
        w=floats(rng, 8, 8, 3, 3),
        scales=f32([1, 1, 2, 3]),
    )
    assert check(model, {"x": floats(rng, 1, 8, 5, 6)}).count("Transpose") == 2


def test_one_dimensional_layers_stay_channels_last(rng):
    """At rank 3 a Transpose is its own inverse, so a rule could undo its own work for ever."""
    model = parse(
        """(float[1, 8, n] x, float[1, 8, n] other, float[1, 8, 1] gain) => (float[] y) {
            a = Conv(x, narrow)
            b = Add(a, other)
            c = Conv(b, narrow)
            d = Concat <axis = 1> (c, other)
            e = Conv(d, wide)
            f = Mul(e, gain)
            y = Conv(f, narrow)
        }""",
        narrow=floats(rng, 8, 8, 1),
        wide=floats(rng, 8, 16, 3),
    )
    inputs = {
        "x": floats(rng, 1, 8, 9),
        "other": floats(rng, 1, 8, 9),
        "gain": floats(rng, 1, 8, 1),
    }
    # The one between them is the gain's.
    assert check(model, inputs).endswith("Conv Transpose FusedChain Conv Transpose")


@pytest.mark.parametrize(("channels", "filters", "group"), [(5, 19, 1), (6, 2, 3), (40, 1, 40)])
@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ([300], [20], {"strides": [10], "pads": [5, 5]}),
        ([6], [3], {"strides": [2], "pads": [1, 1], "output_padding": [1]}),
        ([4, 5], [2, 2], {"strides": [3, 4]}),
        ([4, 5], [3, 2], {"strides": [2, 3], "dilations": [2, 4], "pads": [0, 3, 2, 1]}),
        ([4, 5], [3, 4], {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ([4, 5], [3, 2], {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ([4, 5], [3, 3], {"strides": [2, 2], "output_shape": [8, 12]}),
        ([2, 3, 4], [2, 3, 1], {"strides": [2, 1, 2], "auto_pad": "VALID"}),
    ],
)
def test_conv_transpose(rng, channels, filters, group, image, kernel, attributes):
    x, w = floats(rng, 2, channels, *image), floats(rng, channels, filters, *kernel)
    check_node("ConvTranspose", [x, w, floats(rng, filters * group)], group=group, **attributes)


def test_col2im(rng):
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    check_node("Col2Im", [floats(rng, 2, 18, 21), [5, 7], [3, 2]], **attributes)


@pytest.mark.parametrize("masked", [False, True])
def test_deform_conv(rng, masked):
    inputs = [floats(rng, 2, 4, 5, 6), floats(rng, 6, 2, 3, 2), 2 * floats(rng, 2, 24, 3, 4)]
    inputs += [floats(rng, 6), floats(rng, 2, 12, 3, 4)] if masked else []
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 0]}
    check_node("DeformConv", inputs, group=2, offset_group=2, **attributes)
    inputs[2] = rng.choice(WILD[:-1], inputs[2].shape)
    assert np.isfinite(run_node("DeformConv", inputs, group=2, offset_group=2, **attributes)).all()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(rng, mode, padding, aligned):
    options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    x = floats(rng, 2, 6, 5, 4)
    check_node("GridSample", [x, 2 * floats(rng, 2, 6, 7, 2)], **options)
    if mode != "cubic":
        volume = floats(rng, 1, 2, 3, 2, 4)
        check_node("GridSample", [volume, floats(rng, 1, 4, 3, 5, 3)], **options)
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


def test_max_unpool(rng):
    inputs = [floats(rng, 2, 2, 3), rng.integers(0, 24, (2, 2, 3))]
    check_node("MaxUnpool", inputs, run_reference, kernel_shape=[2], strides=[2])


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("ceil", [0, 1])
def test_lp_pools(rng, p, ceil):
    x = floats(rng, 2, 3, 8, 7)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
    check_node("LpPool", [x], p=p, ceil_mode=ceil, **window)
    check_node("GlobalLpPool", [x], opset=21, p=p)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(rng, centred):
    boxes, scores = rng.random((2, 60, 4), np.float32), floats(rng, 2, 3, 60).round(1)
    for limits in ([], [[7], f32([0.3])], [[2**40], f32([0.5]), f32([0.1])]):
        check_node("NonMaxSuppression", [boxes, scores, *limits], center_point_box=centred)
    wild = [rng.choice(WILD, boxes.shape), rng.choice(WILD, scores.shape), [9]]
    assert run_node("NonMaxSuppression", wild)[0].shape[1] == 3


def test_results_do_not_depend_on_threads(rng):
    x = floats(rng, 2, 16, 61, 67)
    check_threads("Resize", [x, None, f32([1, 1, 2.5, 1.7])], mode="cubic")
    check_threads("ConvTranspose", [x, floats(rng, 16, 9, 4, 5)], strides=[2, 2])
    check_threads("GridSample", [x, floats(rng, 2, 99, 99, 2)])


def ones(*shape):
    return np.ones(shape, np.float32)


IMAGE = ones(1, 2, 4, 4)
FILTERS = ones(2, 2, 3, 3)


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
        ("suit", "ConvTranspose", [IMAGE, ones(3, 2, 3, 3)], {}),
        ("groups", "ConvTranspose", [IMAGE, FILTERS], {"group": 3}),
        ("bias", "ConvTranspose", [IMAGE, FILTERS, ones(3)], {}),
        ("strides", "ConvTranspose", [IMAGE, FILTERS], {"strides": [0, 1]}),
        ("leave nothing", "ConvTranspose", [IMAGE, FILTERS], {"pads": [4, 4, 4, 4]}),
        ("the input", "Col2Im", [ones(1, 4, 8), [4, 4], [2, 2]], {}),
        ("positive", "Col2Im", [ones(1, 4, 9), [4, 4], [0, 2]], {}),
        ("offsets", "DeformConv", [IMAGE, FILTERS, ones(1, 18, 2, 3)], {}),
        ("coordinates", "GridSample", [IMAGE, ones(1, 2, 2, 3)], {}),
        ("'wrap'", "GridSample", [IMAGE, ones(1, 2, 2, 2)], {"padding_mode": "wrap"}),
        ("theta", "AffineGrid", [ones(1, 2, 3), [2, 1, 4, 4]], {}),
        ("batch index", "RoiAlign", [IMAGE, ones(1, 4), [1]], {}),
        ("batch index", "MaxRoiPool", [IMAGE, WILD[None, :5]], {"pooled_shape": [1, 1]}),
        ("each index", "MaxUnpool", [ones(1, 1, 1), [[[2]]]], {"kernel_shape": [2]}),
        ("'p'", "GlobalLpPool", [IMAGE], {"p": 0}),
        ("boxes", "NonMaxSuppression", [ones(1, 3, 4), ones(1, 1, 4)], {}),
        ("IoU", "NonMaxSuppression", [ones(1, 3, 4), ones(1, 1, 3), [1], f32([2])], {}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
