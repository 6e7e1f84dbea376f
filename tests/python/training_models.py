"""Small models to train, with batches for them."""

import numpy as np
from helpers import f32, floats, parse


def linear(rng, dtype=np.float32):
    name = {np.float16: "float16", np.float32: "float", np.float64: "double"}[dtype]
    graph = f"({name}[n, 4] x) => ({name}[n, 3] y) {{ y = Gemm(x, w, b) }}"
    return parse(graph, w=floats(rng, 4, 3).astype(dtype), b=floats(rng, 3).astype(dtype))


def rows(rng, count=6):
    return {"x": floats(rng, count, 4), "labels": rng.integers(0, 3, count)}


def stack(rng, layers=1, width=8):
    """Residual layers with BatchNorm and Dropout."""
    lines, weights = ["h0 = MatMul(x, stem)"], {"stem": floats(rng, 4, width), "ratio": f32(0.2)}
    for i in range(layers):
        lines.append(f"""m{i} = MatMul(h{i}, w{i})
            n{i} = BatchNormalization<momentum = 0.75>(m{i}, scale{i}, shift{i}, mean{i}, var{i})
            t{i} = Tanh(n{i}) d{i} = Dropout(t{i}, ratio) h{i + 1} = Add(d{i}, h{i})""")
        weights[f"w{i}"] = floats(rng, width, width) / f32(width**0.5)
        weights |= dict.fromkeys((f"scale{i}", f"var{i}"), np.ones(width, np.float32))
        weights |= dict.fromkeys((f"shift{i}", f"mean{i}"), np.zeros(width, np.float32))
    lines.append(f"y = MatMul(h{layers}, last)")
    graph = f"(float[n, 4] x) => (float[n, 3] y) {{ {' '.join(lines)} }}"
    return parse(graph, **weights, last=floats(rng, width, 3) / f32(width))


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, name, strict=True)
