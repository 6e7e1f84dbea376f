"""Convolutions and pools whose attributes are vast together, so that the output stays small.

Mutation seldom gets there, since most vast attributes are refused alone.
"""

import numpy as np

from support.helpers import one_node

SIZES = (1, 2, 3, 1290, 46340, 2**30, 2**31 - 1)
"""1,290 and 46,340 are the sides of the largest cube and square of fewer than 2³¹ taps."""
POOLS = ("AveragePool", "LpPool", "MaxPool")
CONVOLUTIONS = ("Conv", "ConvInteger", "ConvTranspose", "DeformConv")


def window_attributes(rng, op, kernel):
    rank = len(kernel)
    attributes = {}
    for name, count in (("strides", rank), ("dilations", rank), ("pads", 2 * rank)):
        if rng.random() < 0.7:
            attributes[name] = np.resize(rng.choice(SIZES, rng.choice([1, rank])), count).tolist()
    if op != "Col2Im":
        attributes["kernel_shape"] = kernel
    if op not in ("Col2Im", "DeformConv") and rng.random() < 0.5:
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER"]))
        attributes.pop("pads", None)
    if op in POOLS:
        attributes["ceil_mode"] = int(rng.integers(2))
    if op == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    return attributes


def vast_window(rng):
    op = str(rng.choice([*POOLS, *CONVOLUTIONS, "Col2Im"]))
    rank, channels = int(rng.integers(1, 4)), int(rng.choice([1, 8, 17]))
    image = rng.integers(1, 6, rank).tolist()
    kernel = rng.choice(SIZES if op in POOLS else SIZES[:3], rank).tolist()
    has_codes = op == "ConvInteger" or (op == "MaxPool" and rng.random() < 0.3)
    dtype = np.uint8 if has_codes else np.float32
    attributes = window_attributes(rng, op, kernel)
    inputs = [np.ones([2, channels, *image], dtype)]
    if op in CONVOLUTIONS:
        attributes["group"] = int(rng.choice([1, channels]))
        inputs.append(np.ones([channels, channels // attributes["group"], *kernel], dtype))
    if op == "DeformConv":
        inputs.append(np.ones([2, rank * np.prod(kernel), *rng.integers(1, 4, rank)], dtype))
    if op == "Col2Im":
        columns = np.ones([2, channels * np.prod(kernel), rng.integers(1, 4)], dtype)
        inputs = [columns, np.array(image), np.array(kernel)]
    outputs = int(rng.integers(1, 3)) if op == "MaxPool" else 1
    model, _ = one_node(op, inputs, outputs, range(1, len(inputs)), domain="", **attributes)
    for dim, size in zip(
        model.graph.input[0].type.tensor_type.shape.dim, inputs[0].shape, strict=True
    ):
        dim.dim_value = size
    model.opset_import[0].version = 22
    return model
