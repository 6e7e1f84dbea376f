"""Small models to train, with batches for them."""

import itertools

import numpy as np

from support.helpers import f32, floats, parse


def linear(rng, dtype=np.float32):
    name = {np.float16: "float16", np.float32: "float", np.float64: "double"}[dtype]
    graph = f"({name}[n, 4] x) => ({name}[n, 3] y) {{ y = Gemm(x, w, b) }}"
    return parse(graph, w=floats(rng, 4, 3).astype(dtype), b=floats(rng, 3).astype(dtype))


def rows(rng, count=6):
    return {"x": floats(rng, count, 4), "labels": rng.integers(0, 3, count)}


def stack(rng, layers=1, width=8):
    """Make a model of residual layers with BatchNorm and Dropout."""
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


def convolutional(rng):
    graph = """(float[n, 3, 8, 8] x) => (float[n, 4, 5] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = LeakyRelu<alpha = 0.3>(c) d = Conv(r, v)
        s = Add(d, r) a = Relu(s) f = Reshape(a, rows) t = Transpose<perm = [0, 2, 1]>(f)
        m = MatMul(t, u) z = Add(m, bias) y = Sigmoid(z) }"""
    shapes = {"w": (4, 3, 3, 3), "b": (4,), "v": (4, 4, 1, 1), "u": (64, 5), "bias": (5,)}
    return parse(graph, rows=[0, 64, 4], **{k: floats(rng, *s) / 4 for k, s in shapes.items()})


def mlp(rng, dtype=np.float32):
    sizes, lines, weights = [4, 24, 17, 20, 9, 3], ["h0 = Identity(x)"], {}
    for i, shape in enumerate(itertools.pairwise(sizes)):
        lines.append(f"z{i} = Gemm(h{i}, w{i}, b{i}) h{i + 1} = Tanh(z{i})")
        weights |= {f"w{i}": floats(rng, *shape) / shape[0] ** 0.5, f"b{i}": floats(rng, shape[1])}
    name = {np.float32: "float", np.float64: "double"}[dtype]
    graph = (
        f"({name}[n, 4] x) => ({name}[n, 3] z4) {{ {' '.join(lines[:-1])} z4 = Gemm(h4, w4, b4) }}"
    )
    return parse(graph, **{key: value.astype(dtype) for key, value in weights.items()})


VOCABULARY, WIDTH, LAYERS = 37, 16, 4


class _Transformer:
    """A builder of transformers out of separate nodes, as exporters write them."""

    def __init__(self, rng, causal):
        self.rng = rng
        self.weights = {
            "tokens": floats(rng, VOCABULARY, WIDTH) / 2,
            "places": floats(rng, 32, WIDTH) / 2,
        }
        self.weights |= {
            "zero": 0,
            "one": 1,
            "middle": [1, 2],
            "heads": [0, 0, 2, -1],
            "flat": [0, 0, -1],
        }
        self.weights |= {"unit": f32(1), "half": f32(0.5), "root": f32(2**0.5), "low": f32(-1e4)}
        self.lines = [
            """size = Shape(input_ids) length = Gather(size, one)
            steps = Range(zero, length, one) words = Gather(tokens, input_ids)
            where = Gather(places, steps) h0 = Add(words, where)
            seen = Cast<to = 1>(attention_mask) wide = Unsqueeze(seen, middle)"""
        ]
        if causal:
            self.weights["last"] = [1]
            self.lines.append("""column = Unsqueeze(steps, last) before = LessOrEqual(steps, column)
                past = Cast<to = 1>(before) open = Mul(wide, past)""")
        self.lines.append(f"shut = Sub(unit, {'open' if causal else 'wide'}) bias = Mul(shut, low)")

    def dense(self, y, x, inputs=WIDTH, outputs=WIDTH):
        self.weights[f"{y}_w"] = floats(self.rng, inputs, outputs) / f32(inputs**0.5)
        self.weights[f"{y}_b"] = floats(self.rng, outputs) / 10
        self.lines.append(f"{y}_m = MatMul({x}, {y}_w) {y} = Add({y}_m, {y}_b)")
        return y

    def norm(self, y, x):
        self.weights |= {
            f"{y}_w": 1 + floats(self.rng, WIDTH) / 10,
            f"{y}_b": floats(self.rng, WIDTH) / 10,
        }
        self.lines.append(f"{y} = LayerNormalization({x}, {y}_w, {y}_b)")
        return y

    def add(self, y, a, b):
        self.lines.append(f"{y} = Add({a}, {b})")
        return y

    def attention(self, y, x):
        for part, order in (("q", "0, 2, 1, 3"), ("k", "0, 2, 3, 1"), ("v", "0, 2, 1, 3")):
            z = self.dense(f"{y}_{part}", x)
            self.lines.append(
                f"{z}r = Reshape({z}, heads) {z}t = Transpose<perm = [{order}]>({z}r)"
            )
        self.lines.append(f"""{y}_s = MatMul({y}_qt, {y}_kt) {y}_d = Mul({y}_s, half)
            {y}_e = Add({y}_d, bias) {y}_p = Softmax({y}_e) {y}_c = MatMul({y}_p, {y}_vt)
            {y}_t = Transpose<perm = [0, 2, 1, 3]>({y}_c) {y}_f = Reshape({y}_t, flat)""")
        return self.dense(y, f"{y}_f")

    def feed_forward(self, y, x):
        z = self.dense(f"{y}_in", x, outputs=2 * WIDTH)
        self.lines.append(f"""{z}1 = Div({z}, root) {z}2 = Erf({z}1) {z}3 = Add({z}2, unit)
            {z}4 = Mul({z}, {z}3) {z}5 = Mul({z}4, half)""")
        return self.dense(y, f"{z}5", inputs=2 * WIDTH)

    def model(self):
        ports = "(int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, t, v] logits)"
        return parse(f"{ports} {{ {' '.join(self.lines)} }}", **self.weights)


def bert(rng):
    """Make a small BERT with a classifier for each token."""
    t = _Transformer(rng, causal=False)
    for i in range(LAYERS):
        x = t.norm(f"n{i}", t.add(f"r{i}", f"h{i}", t.attention(f"a{i}", f"h{i}")))
        t.norm(f"h{i + 1}", t.add(f"s{i}", x, t.feed_forward(f"f{i}", x)))
    t.dense("logits", f"h{LAYERS}", outputs=VOCABULARY)
    return t.model()


def gpt2(rng):
    """Make a small GPT-2, whose head is tied to its embedding."""
    t = _Transformer(rng, causal=True)
    for i in range(LAYERS):
        x = t.add(f"r{i}", f"h{i}", t.attention(f"a{i}", t.norm(f"n{i}", f"h{i}")))
        t.add(f"h{i + 1}", x, t.feed_forward(f"f{i}", t.norm(f"m{i}", x)))
    t.norm("final", f"h{LAYERS}")
    t.lines.append("head = Transpose(tokens) logits = MatMul(final, head)")
    return t.model()


def sentences(rng, count=6):
    mask = np.arange(7) < rng.integers(3, 8, (count, 1))
    ids = rng.integers(0, VOCABULARY, (2, *mask.shape))
    return {"input_ids": ids[0], "attention_mask": mask.astype(np.int64), "labels": ids[1]}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, name, strict=True)


def assert_holds(state, stored):
    """Check that a state has all of a checkpoint of an earlier format, but for its version."""
    names = stored.keys() - {"onward/version"}
    assert_same({name: state[name] for name in names}, {name: stored[name] for name in names})
