"""Weights that are stored behind DequantizeLinear and meet float activations."""

import ml_dtypes
import numpy as np
import onward
import pytest

from support.helpers import assert_close, check, cosine, floats, load, parse, run_onnxruntime

DEPTH, COLUMNS = 288, 250
RANGES = {
    ml_dtypes.int4: (-8, 8),
    ml_dtypes.uint4: (0, 16),
    np.int8: (-128, 128),
    np.uint8: (0, 256),
}


def stored(
    rng, use, dtype=np.int8, scales=(COLUMNS,), form="axis = 1", shape=(DEPTH, COLUMNS), x=None
):
    """Return a model in which `use` makes y from x and the dequantized w."""
    return parse(
        f"({x or f'float[n, {DEPTH}]'} x) => (float[] y) "
        f"{{ w = DequantizeLinear<{form}>(codes, scales, zeros) {use} }}",
        21,
        codes=rng.integers(*RANGES[dtype], shape).astype(dtype),
        scales=rng.uniform(0.01, 0.02, scales).astype("f"),
        zeros=rng.integers(*RANGES[dtype], scales).astype(dtype),
    )


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize(
    ("scales", "form"),
    [((), "axis = 1"), ((COLUMNS,), "axis = 1"), ((5, COLUMNS), "axis = 0, block_size = 64")],
)
def test_a_product_reads_the_codes(rng, dtype, scales, form):
    model = stored(rng, "y = MatMul(x, w)", dtype, scales, form)
    assert check(model, {"x": floats(rng, 5, DEPTH)}) == "BlockLinear"


@pytest.mark.parametrize("use", ["y = Gemm<transB = 1>(x, w)", "t = Transpose(w) y = MatMul(x, t)"])
def test_the_codes_may_have_a_row_for_each_column(rng, use):
    form = "axis = 1, block_size = 32"
    model = stored(rng, use, ml_dtypes.int4, (COLUMNS, 9), form, (COLUMNS, DEPTH))
    assert check(model, {"x": floats(rng, 2, DEPTH)}) == "BlockLinear"


def test_other_weights_are_dequantized_once(rng):
    model = stored(rng, "y = MatMul(x, w)", scales=(DEPTH,), form="axis = 0")
    assert check(model, {"x": floats(rng, 5, DEPTH)}) == "Linear"


@pytest.mark.parametrize(
    ("scales", "form"),
    [((), "axis = 0"), ((DEPTH,), "axis = 0"), ((DEPTH, 8), "axis = 1, block_size = 32")],
)
def test_only_the_rows_that_are_looked_up_are_dequantized(rng, scales, form):
    model = stored(rng, "y = Gather(w, x)", scales=scales, form=form, x="int64[2, n]")
    assert check(model, {"x": rng.integers(-DEPTH, DEPTH, (2, 3))}).startswith("Gather")


def test_the_input_is_rounded_only_if_that_is_asked_for(rng):
    model, inputs = stored(rng, "y = MatMul(x, w)"), {"x": floats(rng, 5, DEPTH)}
    options = onward.SessionOptions()
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "4")
    (rounded,) = onward.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    (exact,) = load(model).run(None, inputs)
    assert not np.allclose(rounded, exact, rtol=1e-4)
    assert cosine(rounded, exact) > 0.9999


def test_an_optimized_file_keeps_its_codes(rng, tmp_path):
    form = "axis = 0, block_size = 32"
    model = stored(rng, "y = MatMul(x, w)", ml_dtypes.int4, (9, COLUMNS), form)
    path, inputs = tmp_path / "optimized.onnx", {"x": floats(rng, 5, DEPTH)}
    load(model, optimized_model_filepath=str(path))
    assert path.stat().st_size < 1.05 * model.ByteSize()
    assert_close(run_onnxruntime(path, inputs), run_onnxruntime(model, inputs))
