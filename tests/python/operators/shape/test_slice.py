"""DynamicSlice, which ONNX dropped after opset 9, against onnxruntime."""

import pytest

from support.helpers import (
    floats,
)
from support.single_node import check_node


@pytest.mark.parametrize("bounds", [[[1, 0], [2, -1]], [[1], [100], [-1]]])
def test_dynamic_slice(rng, bounds):
    check_node("DynamicSlice", [floats(rng, 3, 4), *bounds], opset=9)
