"""Users' own operators in Python, and their own rewrites."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onward
import pytest
from onward.errors import Fail, InvalidArgument, InvalidGraph

import onnx
from support.helpers import assert_close, f32, floats, launched, parse, run_onnxruntime, with_domain

X = f32([[1, -2, 3]])


def session_of(body, *, operators=(), rewrites=(), outputs="float y", options=None, **weights):
    options = options or onward.SessionOptions()
    for name, function, *settings in operators:
        options.register_operator("com.example", name, function, **dict(*settings))
    for rewrite in rewrites:
        options.register_rewrite(*rewrite)
    model = with_domain(parse(f"(float[n, 3] x) => ({outputs}) {{ {body} }}", **weights))
    return onward.InferenceSession(model.SerializeToString(), options)


def scale(x, factor=2.0):
    return x * np.float32(factor)


def test_a_function_gets_inputs_and_attributes():
    seen = []

    def inspect(*inputs, **attributes):
        seen.extend([inputs, attributes])
        return inputs[0].argmax(1), np.array(["a", "ü"])

    body = """y, words = com.example.Inspect<
        n = 2, xs = [0.5], s = "é", ss = ["a"], t = int32[1] {4}>(x, "", w)"""
    operator = ("Inspect", inspect, {"output_types": [np.int64, str]})
    session = session_of(body, operators=[operator], outputs="int64 y, string words", w=f32(7))
    x = X.copy()
    y, words = session.run(None, {"x": x})
    x[:] = 0  # The function's view of it must not depend on the caller's array.
    (given, absent, w), attributes = seen
    assert (y.tolist(), words.tolist()) == ([2], ["a", "ü"])
    assert (given.tolist(), absent, w, w.flags.writeable) == (X.tolist(), None, 7, False)
    assert attributes == {"n": 2, "xs": [0.5], "s": "é", "ss": ["a"], "t": np.int32(4)}
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_an_operator_belongs_to_its_session():
    sessions = [
        session_of("y = com.example.F(x)", operators=[("F", f)]) for f in (np.abs, np.negative)
    ]
    assert_close([session.run(None, {"x": X})[0] for session in sessions], [abs(X), -X])
    with pytest.raises(onward.errors.NotImplemented, match=r"com\.example\.F"):
        session_of("y = com.example.F(x)")


def test_calls_are_neither_folded_nor_merged():
    calls = []
    body = "a = com.example.F(w) b = com.example.F(w) y = Add(a, b)"
    session = session_of(body, operators=[("F", lambda w: calls.append(1) or w)], w=f32(1))
    for _ in range(2):
        session.run(None, {"x": X})
    assert len(calls) == 4


def test_it_runs_in_a_loop_from_many_threads_and_after_pickling():
    body = """y = Loop(trips, "", x) <body = g (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c) w = com.example.Scale<factor = 3.0>(v) }>"""
    session = session_of(body, operators=[("Scale", scale)], trips=np.int64(3))
    session = pickle.loads(pickle.dumps(session))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: session.run(None, {"x": X * i})[0], range(40)))
    assert_close(results, [27 * X * i for i in range(40)])


def test_keeping_the_shape_lets_later_nodes_fuse():
    body = "a = com.example.Scale(x) b = Exp(a) y = Add(a, b)"
    session = session_of(body, operators=[("Scale", scale, {"keeps_shape": True})])
    assert launched(session, {"x": X}) == ["Scale", "FusedChain"]


def test_the_optimized_file_keeps_it(tmp_path):
    options = onward.SessionOptions(optimized_model_filepath=tmp_path / "a.onnx")
    session_of(
        "y = com.example.Scale<factor = 5.0>(x)", operators=[("Scale", scale)], options=options
    )
    options.optimized_model_filepath = ""
    assert_close(onward.InferenceSession(tmp_path / "a.onnx", options).run(None, {"x": X}), [5 * X])
    assert {o.domain: o.version for o in onnx.load(tmp_path / "a.onnx").opset_import}[
        "com.example"
    ] == 3


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.astype(float), Fail, "output 0 to be float32, got float64"),
        (lambda x: x[0], Fail, r"keep the shape \[1, 3\]"),
        (lambda x: (x, x), Fail, "1 outputs, got 2"),
        (lambda x: None, Fail, "did not make output 0"),
        (lambda x: x.fill(0), ValueError, "read-only"),
        (lambda x: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_function_is_an_error(function, error, message):
    session = session_of("y = com.example.F(x)", operators=[("F", function, {"keeps_shape": True})])
    with pytest.raises(error, match=message):
        session.run(None, {"x": X})


@pytest.mark.parametrize(
    ("domain", "name", "message"),
    [
        ("", "Relu", "exists already"),
        ("", "Constant", "exists already"),
        ("onward.cpu", "F", "Onward's own"),
        ("a", "b.F", "no dot"),
    ],
)
def test_some_names_are_refused(domain, name, message):
    with pytest.raises(InvalidArgument, match=message):
        onward.SessionOptions().register_operator(domain, name, scale)


def test_the_number_of_outputs_is_checked_at_load():
    with pytest.raises(InvalidGraph, match="the 2 outputs that it was registered with"):
        session_of("y = com.example.F(x)", operators=[("F", scale, {"output_types": [None, None]})])


MARK = ("Mark", lambda x, *rest, **attributes: np.full_like(x, 9))


@pytest.mark.parametrize(
    ("body", "pattern", "matches"),
    [
        ("s = Sigmoid(x) y = Mul(s, x)", "Mul(x, Sigmoid(x))", True),
        ("s = Sigmoid(x) y = Sub(s, x)", "Sub(x, Sigmoid(x))", False),
        ("n = Neg(x) s = Sigmoid(n) y = Mul(x, s)", "Mul(x, Sigmoid(x))", False),
        ("a = Add(x, half) y = Mul(half, a)", "Mul(Add(k, x), k)", True),
        ("y = Mul(half, x)", "Mul(x, 0.5)", True),
        ("c = Constant<value = float {1.41421}>() y = Div(x, c)", "Div(x, 1.4142135623)", True),
        ("y = Mul(x, half)", "Mul(x, 0.51)", False),
        ("y = Mul(x, row)", "Mul(x, 0.5)", False),
        ("y = LeakyRelu<alpha = 0.2>(x)", "LeakyRelu(x, alpha=0.2)", True),
        ("y = LeakyRelu<alpha = 0.2>(x)", "LeakyRelu(x)", False),
        ("y = LeakyRelu(x)", "LeakyRelu(x, alpha=a)", True),
        ("a = Elu<alpha = 2.0>(x) y = Elu<alpha = 3.0>(a)", "Elu(Elu(x, alpha=a), alpha=a)", False),
        ("y = Transpose<perm = [0, 1]>(x)", "Transpose(x, perm=[0, 1])", True),
    ],
)
def test_what_a_pattern_matches(body, pattern, matches):
    session = session_of(
        body,
        operators=[MARK],
        rewrites=[(pattern, "com.example.Mark(x)")],
        half=f32(0.5),
        row=f32([0.5]),
    )
    assert (session.run(None, {"x": X})[0] == 9).all() == matches


def test_a_rewrite_replaces_operators_that_onward_lacks(rng):
    rewrites = [
        (
            "com.example.Outer(com.example.Inner(x, slope=a))",
            "Sub(1, Mul(LeakyRelu(x, alpha=a), 0.25))",
        ),
        ("com.example.Debug(x)", "x"),
    ]
    body = "a = com.example.Inner<slope = 0.5>(x) b = com.example.Outer(a) y = com.example.Debug(b)"
    x = floats(rng, 4, 3)
    assert_close(
        session_of(body, rewrites=rewrites).run(None, {"x": x}), [1 - np.maximum(x, x / 2) / 4]
    )


def test_values_that_others_read_stay():
    session = session_of(
        "s = Exp(x) y = Log(s)", rewrites=[("Log(Exp(x))", "x")], outputs="float y, float s"
    )
    assert launched(session, {"x": X}) == ["Exp"]
    assert_close(session.run(None, {"x": X}), [X, np.exp(X)])


def test_it_reaches_subgraphs_and_functions_and_goes_through_once():
    def model(op):
        return parse(
            f"""(float[n, 3] x, bool c) => (float y) {{
            y = If(c) <then_branch = a () => (float t) {{ t = {op}(x, two) }},
                       else_branch = b () => (float e) {{ e = local.F(x) }}> }}
            <domain: "local", opset_import: ["" : 17]>
            F (u) => (v) {{ k = Constant<value = float {{2}}>() v = {op}(u, k) }}""",
            two=f32(2),
        )

    options = onward.SessionOptions()
    options.register_rewrite("Add(x, 2)", "Add(Sub(x, 4), 2)")
    session = onward.InferenceSession(model("Add").SerializeToString(), options)
    for c in (True, False):
        inputs = {"x": X, "c": np.array(c)}
        assert_close(session.run(None, inputs), run_onnxruntime(model("Sub"), inputs))


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("Relu(x", "x", r"expected ',' or '\)' at character 7"),
        ("Relu(x) y", "x", "expected the end"),
        ("Relu(x, s='a)", "x", "a string that ends"),
        ("", "x", "a name or a number"),
        ("x", "x", "pattern to be a call"),
        ("Relu(x)", "0", "a call or a variable"),
        ("Relu(x)", "Neg(y)", "uses 'y' as an input"),
        ("Relu(x)", "Elu(x, alpha=x)", "uses 'x' as an attribute"),
        ("Relu(x)", "Add(x, Neg(1))", "need another input"),
        ("Neg(" * 1000, "x", "at most 64 levels"),
    ],
)
def test_a_wrong_rewrite_is_refused_at_once(pattern, replacement, message):
    with pytest.raises(InvalidArgument, match=message):
        onward.SessionOptions().register_rewrite(pattern, replacement)
