"""Matrix products that are fused with a transpose, a scale or an activation."""

import numpy as np
import pytest

from support.helpers import (
    assert_close,
    check,
    floats,
    load,
    one_node,
    parse,
)


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_matmul(rng, flag):
    check(
        *one_node(
            "FusedMatMul", [floats(rng, 3, 3, 3), floats(rng, 3, 3, 3)], alpha=0.5, **{flag: 1}
        )
    )


def test_fused_gemm(rng):
    inputs = [floats(rng, 2, 4), floats(rng, 3, 4), floats(rng, 3)]
    check(*one_node("FusedGemm", inputs, transB=1, activation="LeakyRelu", activation_alpha=0.3))


def test_fused_gemm_keeps_the_default_of_a_parameter_that_is_left_out(rng):
    a, b = floats(rng, 2, 4), floats(rng, 4, 3)
    model, fed = one_node("FusedGemm", [a, b], activation="HardSigmoid", activation_beta=0.4)
    assert_close(load(model).run(None, fed), [np.clip(a @ b / 5 + np.float32(0.4), 0, 1)])


def test_float16_runs_on_the_fused_kernels(rng):
    model = parse(
        """(float16[n, 8] x) => (float16[] y) { p = MatMul(x, w) q = Add(p, b) a = Div(q, root2)
        e = Erf(a) s = Add(e, one) m = Mul(q, s) g = Mul(m, half) t = Reshape(g, shape)
        y = LayerNormalization(t, b) }""",
        w=floats(rng, 8, 8).astype(np.float16),
        b=floats(rng, 8).astype(np.float16),
        root2=np.float16(2**0.5),
        one=np.float16(1),
        half=np.float16(0.5),
        shape=[1, -1, 8],
    )
    launched = check(model, {"x": floats(rng, 3, 8).astype(np.float16)}, 4e-3)
    assert launched == "Cast Linear LayerNormalization Cast"
