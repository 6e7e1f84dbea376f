"""ConvTranspose and Col2Im, against onnxruntime."""

import pytest

from support.helpers import (
    floats,
)
from support.single_node import IMAGE, check_node, check_refused, check_threads, ones

FILTERS = ones(2, 2, 3, 3)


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


def test_results_do_not_depend_on_threads(rng):
    x = floats(rng, 2, 16, 61, 67)
    check_threads("ConvTranspose", [x, floats(rng, 16, 9, 4, 5)], strides=[2, 2])


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("suit", "ConvTranspose", [IMAGE, ones(3, 2, 3, 3)], {}),
        ("groups", "ConvTranspose", [IMAGE, FILTERS], {"group": 3}),
        ("bias", "ConvTranspose", [IMAGE, FILTERS, ones(3)], {}),
        ("strides", "ConvTranspose", [IMAGE, FILTERS], {"strides": [0, 1]}),
        ("leave nothing", "ConvTranspose", [IMAGE, FILTERS], {"pads": [4, 4, 4, 4]}),
        ("the input", "Col2Im", [ones(1, 4, 8), [4, 4], [2, 2]], {}),
        ("positive", "Col2Im", [ones(1, 4, 9), [4, 4], [0, 2]], {}),
    ],
)
def test_refuses(message, op, inputs, attributes):
    check_refused(message, op, inputs, **attributes)
