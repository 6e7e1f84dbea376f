"""Crop and ImageScaler, which ONNX dropped after opset 9, against onnxruntime."""

import pytest

from support.helpers import (
    floats,
)
from support.single_node import check_node, check_refused


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [2, 3]}),
        ("ImageScaler", {"scale": 0.25, "bias": [1.0, -2.0, 3.0]}),
    ],
)
def test_on_images(rng, op, attributes):
    check_node(op, [floats(rng, 2, 3, 5, 6)], opset=8, **attributes)


@pytest.mark.parametrize(
    ("message", "op", "attributes"),
    [
        ("cannot reshape", "Crop", {"border": [4, 0, 4, 0]}),
        ("cannot reshape", "Crop", {"border": [1, 1, 0, 0], "scale": [5, 2]}),
        ("four sizes", "Crop", {"border": [1, 1]}),
        ("cannot reshape", "ImageScaler", {"bias": [1.0, 2.0]}),
    ],
)
def test_misfits_are_refused(rng, message, op, attributes):
    check_refused(message, op, [floats(rng, 2, 3, 5, 6)], opset=8, **attributes)
