"""Each gradient rule, against finite differences in float64.

The cases are in each family's `gradient_cases.py`.
"""

import numpy as np
import pytest
from onward import _core, training

from onnx import numpy_helper
from support.gradients import all_cases, assert_near, exact_gradients, inputs_of
from support.helpers import LEVELS, assert_close, load, parse, run_onnxruntime, with_domain

each_case = pytest.mark.parametrize(
    "case", all_cases(), ids=lambda case: " ".join(case.body.split())[:70]
)


def differences(loss, inputs, name, step=1e-6):
    result = np.zeros_like(inputs[name])
    for i in np.ndindex(result.shape):
        for sign in (1, -1):
            moved = inputs[name].copy()
            moved[i] += sign * step
            result[i] += sign * loss(inputs | {name: moved}) / (2 * step)
    return result


@each_case
def test_finite_differences(case, rng):
    inputs = inputs_of(case, rng)
    session = load(case.model(np.float64), LEVELS[0])
    expected = [
        differences(lambda x: session.run(["loss"], x)[0], inputs, name) for name in case.floats
    ]
    assert_near(exact_gradients(case, inputs), expected, 1e-6)
    assert_near(exact_gradients(case, inputs, "open", LEVELS[0]), expected, 1e-6)


@each_case
def test_a_trainer_finds_the_same_in_float32(case, rng):
    """The fused kernels run only in float32."""
    if case.body.startswith(("Dropout", "Floor", "Ceil", "Round", "Sign")):
        pytest.skip("a trainer switches Dropout on, and refuses a loss that no weight can change")
    inputs = inputs_of(case, rng, np.float32)
    model = case.model(np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(inputs[n], n) for n in case.floats)
    trainer = training.Trainer(model, "loss", trainable=list(case.floats))
    found = trainer.gradients({"probe": inputs["probe"]})
    actual = [found.get(name, np.zeros_like(inputs[name])) for name in case.floats]
    assert_near(actual, exact_gradients(case, inputs), 2e-5)


@each_case
def test_onnxruntime_runs_the_gradient_model(case, rng):
    inputs = inputs_of(case, rng, np.float32)
    original = case.model(np.float32, "open")
    try:
        run_onnxruntime(original, inputs)
    except Exception as error:
        pytest.skip(f"onnxruntime cannot run the model itself: {error}")
    model = training.gradient_model(original, "loss", list(case.floats))
    assert {each.domain for each in model.opset_import} == {""}
    assert_near(run_onnxruntime(model, inputs)[2:], exact_gradients(case, inputs), 2e-5)


def test_every_rule_has_a_case():
    covered = {node.op_type for case in all_cases() for node in case.model(np.float32).graph.node}
    # Operators that no file names are reached through Attention and the recurrent operators. The
    # others have tests below.
    elsewhere = {"ScaledAttention", "Recurrence", "KeyedDropout", "ExpectShape", "StopGradient"}
    elsewhere |= {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
    elsewhere |= {"RandomNormalLike", "RandomUniformLike"}
    # These are in language models, which test_lora.py trains.
    elsewhere |= {"KnownGradient", "Project", "Rotate"}
    assert {op.rpartition(".")[2] for op in _core.gradient_operators()} - covered == elsewhere


def test_dropout_with_the_trainers_own_mask(rng):
    """The gradient also passes through attention, and through the check of the labels' shape."""
    graph = """(double[n, 2, 5, 4] x) => (double[n, 2, 5, 4] y) {
        q = MatMul(x, w) k = Transpose<perm = [0, 1, 3, 2]>(q) s = MatMul(q, k) p = Softmax(s)
        d = Dropout(p) a = MatMul(d, x) e = Dropout(a) y = Tanh(e) }"""
    w = rng.standard_normal((4, 4)) / 2
    trainer = training.Trainer(parse(graph, w=w), "mse")
    batch = {name: rng.standard_normal((3, 2, 5, 4)) for name in ("x", "labels")}
    start = trainer.state_dict()
    gradients = trainer.gradients(batch)

    def loss(weights):
        trainer.load_state_dict(start | weights)
        return trainer.train_step(batch)

    assert_near([gradients["w"]], [differences(loss, {"w": w}, "w")], 1e-7)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_of_an_image_in_a_trainer(mode, rng):
    """Only a trainer has the gradient of the maximum, which standard operators do not express."""
    graph = f"""(double[n, 4] r, int64[n] i) => (double[n, 2, 2, 3] y) {{
        y = RoiAlign<mode = "{mode}", output_height = 2, output_width = 3>(w, r, i) }}"""
    w = rng.standard_normal((2, 2, 5, 6))
    trainer = training.Trainer(parse(graph, 22, w=w), "mse")
    regions = np.array([[0.5, 1, 4.25, 3.5], [-3, 0.25, 8.5, 6.5]])
    batch = {"r": regions, "i": np.array([1, 0]), "labels": rng.standard_normal((2, 2, 2, 3))}
    gradients = trainer.gradients(batch)

    def loss(weights):
        trainer.load_state_dict(weights, strict=False)
        return trainer.eval_step(batch)

    assert_near([gradients["w"]], [differences(loss, {"w": w}, "w")], 1e-7)


def gradient_of_sum(model, x):
    return load(training.gradient_model(model, "y", "x")).run(["x_grad"], {"x": np.float32(x)})[0]


def test_corners_are_as_in_pytorch():
    def at(body, *x):
        model = parse(f"(float[n] x) => (float[n] y) {{ {body} }}", 18, one=np.float32(1))
        return gradient_of_sum(model, x).tolist()

    assert at("y = Relu(x)", 0) == at("y = Abs(x)", 0) == at("y = ReduceL2(x)", 0) == [0]
    assert at("y = Max(x, one)", 1) == at("y = Softplus(x)", 0) == [0.5]
    assert at("y = Clip(x, , one)", 1) == [1]
    assert at("y = ReduceMax(x)", 3, 3, 1) == [0.5, 0.5, 0]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("batch", ["0", "n"])
def test_an_empty_batch_of_large_images_gives_the_weights_no_gradient(op, batch):
    """Each image has more pixels than the window of empty weights is allowed to have."""
    graph = f"""(float[{batch}, 2, 600, 600] x, float[2, 1, 3, 3] w) => (float[n, 2, p, q] y) {{
        y = {op}<group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 2, 1]>(x, w) }}"""
    feeds = {"x": np.zeros((0, 2, 600, 600), np.float32), "w": np.ones((2, 1, 3, 3), np.float32)}
    (gradient,) = load(training.gradient_model(parse(graph), "y", "w")).run(["w_grad"], feeds)
    np.testing.assert_array_equal(gradient, np.zeros_like(feeds["w"]), strict=True)


def test_quantization_passes_gradients_straight_through_its_range():
    graph = (
        "(float[n] x) => (float[n] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    )
    model = parse(graph, s=np.float32(0.1), z=np.uint8(10))
    assert gradient_of_sum(model, [-1.2, -0.97, 0.05, 24.5, 24.7]).tolist() == [0, 1, 1, 1, 0]


def test_fake_quantization_does_so_too():
    graph = "(float[n] x) => (float[n] y) { y = com.microsoft.FakeQuant(x, s, z) }"
    model = with_domain(parse(graph, s=np.float32(0.1), z=np.float32(10)), "com.microsoft")
    x = np.float32([-1.2, -0.97, 0.04, 24.5, 24.7])
    assert_close(load(model).run(None, {"x": x}), [np.float32([-1, -1, 0, 24.5, 24.5])])
    assert gradient_of_sum(model, x).tolist() == [0, 1, 1, 1, 0]


def test_random_numbers_and_stopped_values_have_no_gradient():
    graph = """(float[n] x) => (float[n] y) { a = RandomNormalLike(x) b = RandomUniformLike(x)
        c = ai.onward.StopGradient(x) d = Mul(c, x) y = Sum(a, b, d) }"""
    assert gradient_of_sum(with_domain(parse(graph), "ai.onward"), [2, 3]).tolist() == [2, 3]
