"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from support.helpers import assert_close, check, floats, launched, load, parse, run_onnxruntime
from support.single_node import check_node, check_refused, check_threads, node_model, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(rng, op, direction="forward", steps=5, batch=3, hidden=19, **attributes):
    """Every input but the sequence lengths, and the options for `node_model`."""
    directions, rows = 1 + (direction == "bidirectional"), GATES[op] * hidden
    inputs = [
        floats(rng, steps, batch, 7),
        floats(rng, directions, rows, 7) / 4,
        floats(rng, directions, rows, hidden) / hidden,
        floats(rng, directions, 2 * rows) / 4,
        None,
        floats(rng, directions, batch, hidden),
    ]
    if op == "LSTM":
        inputs += [floats(rng, directions, batch, hidden), floats(rng, directions, 3 * hidden) / 4]
    outputs = 3 if op == "LSTM" else 2
    return inputs, {"direction": direction, "hidden_size": hidden, "outputs": outputs, **attributes}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.5}),
        ("GRU", {"clip": 0.5}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_agrees_with_onnxruntime(rng, op, direction, attributes):
    inputs, options = layer(rng, op, direction, **attributes)
    check_node(op, inputs, **options)
    check_node(op, inputs[:3], **options)
    inputs[4] = np.array([2, 0, 5], np.int32)
    check_node(op, inputs, **options)


@pytest.mark.parametrize(
    ("names", "alphas", "betas"),
    [
        (["HardSigmoid", "LeakyRelu", "Softsign"], [0.3, 0.1], [0.4]),
        (["Sigmoid", "ScaledTanh", "Affine"], [0.9, 0.5], [0.7, 0.1]),
        (["Softsign", "Elu", "Relu"], [0.8], [0.0]),
        (["Sigmoid", "Softplus", "ThresholdedRelu"], [0.0], [0.0]),
    ],
)
def test_activations(rng, names, alphas, betas):
    inputs, options = layer(rng, "LSTM", activation_alpha=alphas, activation_beta=betas)
    check_node("LSTM", inputs, activations=names, **options)


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(rng, op):
    inputs, options = layer(rng, op, "bidirectional")
    y, *states = run_onnxruntime(*node_model(op, inputs, **options))
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    check_node(op, swapped, lambda *_: expected, layout=1, **options)


def test_no_steps_leave_the_state_alone(rng):
    inputs, options = layer(rng, "LSTM", steps=0)
    assert_close(run_node("LSTM", inputs, **options)[1:], inputs[5:7], 0)


def test_inside_a_branch_that_hides_the_rank(rng):
    (x, w, r, *_), _ = layer(rng, "LSTM", batch=1)
    model = parse(
        """(float[5, n, 7] x, bool flag) => (float[] y) {
            hidden = If(flag) <
                then_branch = a () => (float[] same) { same = Identity(x) },
                else_branch = b () => (float[] flat) { flat = Flatten(x) }>
            y = If(flag) <
                then_branch = c () => (float[] z) { z = LSTM <hidden_size = 19> (hidden, w, r) },
                else_branch = d () => (float[] v) { v = Neg(hidden) }>
        }""",
        w=w,
        r=r,
    )
    assert "Linear" in check(model, {"x": x, "flag": np.array(True)})


def test_constant_weights_leave_two_launches(rng):
    inputs, options = layer(rng, "LSTM", "bidirectional")
    model, feeds = node_model("LSTM", inputs, known="weights", **options)
    assert launched(load(model), feeds) == ["Linear", "Recurrence"]


@pytest.mark.parametrize(("direction", "batch"), [("forward", 1), ("bidirectional", 15)])
def test_results_do_not_depend_on_threads(rng, direction, batch):
    inputs, options = layer(rng, "GRU", direction, batch=batch, hidden=500)
    check_threads("GRU", inputs, **options)


@pytest.mark.parametrize("columns", [(), (76,)])
def test_quantized_lstm(rng, columns):
    inputs, options = layer(rng, "LSTM", "bidirectional")
    plain = list(inputs)
    for i in (1, 2):
        codes = rng.integers(64, 192, inputs[i].swapaxes(1, 2).shape, np.uint8)
        scale = rng.random((2, *columns), np.float32) / 300
        inputs[i] = codes
        inputs += [scale, np.full(scale.shape, 128, np.uint8)]
        plain[i] = ((codes - np.float32(128)) * scale.reshape(2, 1, -1)).swapaxes(1, 2)
    op = "com.microsoft.DynamicQuantizeLSTM"
    # Both engines round X and the hidden state to 8 bits, each in its own way.
    check_node(op, inputs, tolerance=0.05, narrow=None, **options)
    assert_close(run_node(op, inputs, **options), run_node("LSTM", plain, **options), 0.03)


@pytest.mark.parametrize(
    ("message", "changes", "attributes"),
    [
        ("sequence length", {4: np.array([1, 6, 1], np.int32)}, {}),
        ("sequence length", {4: np.array([1, -1, 1], np.int32)}, {}),
        ("sequence lengths", {4: np.array([1], np.int32)}, {}),
        ("initial hidden", {5: np.ones((1, 2, 19), np.float32)}, {}),
        ("peepholes", {7: np.ones((1, 19), np.float32)}, {}),
        ("expected R", {2: np.ones((1, 76, 18), np.float32)}, {}),
        ("expected R", {}, {"hidden_size": 20}),
        ("hidden size", {}, {"hidden_size": -1}),
        ("'sideways'", {}, {"direction": "sideways"}),
        ("'Swish'", {}, {"activations": ["Swish"] * 3}),
        ("3 'activations'", {}, {"activations": ["Tanh"]}),
        ("'layout'", {}, {"layout": 2}),
    ],
)
def test_refuses(rng, message, changes, attributes):
    inputs, options = layer(rng, "LSTM")
    inputs = [changes.get(i, x) for i, x in enumerate(inputs)]
    check_refused(message, "LSTM", inputs, **options | attributes)
