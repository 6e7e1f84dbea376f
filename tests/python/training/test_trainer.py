"""What trains, on what loss, and what becomes of mistakes."""

import os
import signal
import threading

import numpy as np
import onward
import pytest
from onward import _core, training
from onward.errors import Fail, InvalidArgument

import onnx
from support.helpers import assert_close, f32, floats, load, parse, run_onnxruntime, with_domain
from support.training_models import assert_same, linear, rows, stack


def launched(trainer, batch):
    profile = _core.Profile()
    trainer._engine.train_step(batch, None, profile)
    return [event["op"] for event in profile.events()]


def test_it_learns_and_exports_the_original_graph(rng, tmp_path):
    model = stack(rng)
    model.metadata_props.add(key="licence", value="MIT")
    onnx.save(model, tmp_path / "a.onnx", save_as_external_data=True, size_threshold=0)
    trainer = training.Trainer(tmp_path / "a.onnx", "cross_entropy", training.AdamW(0.03))
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    x = floats(rng, 200, 4)
    batch = {"x": x, "labels": x[:, :3].argmax(axis=1)}
    for _ in range(100):
        trainer.train_step(batch)
    assert trainer.eval_step(batch) < 0.3
    trainer.export(tmp_path / "b.onnx")
    tuned = onnx.load(tmp_path / "b.onnx")
    onnx.checker.check_model(tuned, full_check=True)
    assert [n.op_type for n in tuned.graph.node] == [n.op_type for n in model.graph.node]
    assert (tuned.opset_import[0].version, tuned.metadata_props) == (17, model.metadata_props)
    assert_close(run_onnxruntime(tuned, {"x": x}), [trainer.predict({"x": x})["y"]])


def test_export_keeps_functions_and_subgraphs(rng, tmp_path):
    graph = """(float[n, 4] x, bool c) => (float[n, 4] y) { h = local.Layer<slope = 0.3>(x, w)
        y = If(c) <then_branch = t () => (float[] p) { p = Mul(h, v) },
                   else_branch = e () => (float[] q) { q = Neg(h) }> }
        <domain: "local", opset_import: ["" : 17]>
        Layer <slope> (a, b) => (r) { m = MatMul(a, b) r = LeakyRelu<alpha: float = @slope>(m) }"""
    trainer = training.Trainer(parse(graph, w=floats(rng, 4, 4), v=floats(rng, 4)), "mse")
    inputs = {"x": floats(rng, 2, 4), "c": np.array(True)}
    trainer.train_step(inputs | {"labels": floats(rng, 2, 4)})
    trainer.export(tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx")
    assert list(trainer.parameters()) == ["w", "v"]
    assert_close(run_onnxruntime(tmp_path / "a.onnx", inputs), [trainer.predict(inputs)["y"]])


def test_only_weights_train_by_default(rng):
    graph = """(float[n, 3, 2, 2] x) => (float[n, 3, 1] y) {
        a = Sub(x, colours) b = Resize(a, , scales) c = Reshape(b, shape) d = Add(c, position)
        e = MatMul(d, w) f = Mul(e, half) g = Add(f, mask) h = Mul(g, triangle) i = Mul(h, gain)
        j = BatchNormalization(i, scale, shift, mean, var) k = MatMul(j, last) y = Add(k, bias)
        unread = MatMul(j, spare) }"""
    weights = {
        "position": np.zeros((1, 3, 4), "f"),
        "w": np.eye(4, dtype="f"),
        "last": floats(rng, 4, 1),
    }
    weights |= {"scale": np.ones(3, "f"), "shift": np.zeros(3, "f"), "bias": np.zeros(1, "f")}
    others = {"colours": floats(rng, 1, 3, 1, 1), "scales": np.ones(4, "f"), "shape": [0, 3, 4]}
    others |= {"half": f32(0.5), "gain": f32([2]), "mask": np.triu(np.full((3, 4), -1e4, "f"), 2)}
    others |= {"triangle": np.tri(3, 4, dtype="f"), "mean": floats(rng, 3), "var": np.ones(3, "f")}
    model = parse(graph, **weights, **others, spare=floats(rng, 4, 1))

    def trained(**settings):
        return set(training.Trainer(model, "mse", **settings).parameters())

    assert trained() == trained(trainable="*") == set(weights)
    assert trained(frozen=["s*", "?ast", "mask"]) == {"position", "w", "bias"}
    assert trained(trainable=["half", "s*"], frozen="shift") == {"half", "scale"}


def test_an_exporters_renamed_and_merged_weights(rng):
    graph = """(float[n, 4] x) => (float[n, 4] y) {
        [Identity_0] "second.bias" = Identity("first.bias")
        a = MatMul(x, "onnx::MatMul_7") b = Add("first.bias", a)
        c = MatMul(b, "onnx::MatMul_8") d = Add(c, "second.bias")
        ["/third/inner/MatMul"] y = MatMul(d, "onnx::MatMul_9") }"""
    weights = {f"onnx::MatMul_{i}": floats(rng, 4, 4) for i in (7, 8, 9)}
    model = parse(graph, **weights, **{"first.bias": np.zeros(4, "f")})
    model.producer_name = "pytorch"
    trainer = training.Trainer(model, "mse", frozen=["first.*", "third.inner.weight"])
    assert set(trainer.parameters()) == {"onnx::MatMul_8", "second.bias"}


@pytest.mark.parametrize(("producer", "ddof"), [("", 0), ("pytorch", 1)])
def test_batch_norm_follows_batches_unless_it_is_frozen(producer, ddof, rng):
    model, batch = stack(rng), rows(rng)
    model.producer_name = producer
    trainer = training.Trainer(model, "cross_entropy")
    state = trainer.state_dict()
    trainer.eval_step(batch)
    assert_same(trainer.state_dict(), state)
    trainer.train_step(batch)
    seen = batch["x"] @ state["stem"] @ state["w0"]
    expected = [seen.mean(axis=0) / 4, 0.75 + seen.var(axis=0, ddof=ddof) / 4]
    assert_close([trainer.state_dict()[name] for name in ("mean0", "var0")], expected)
    frozen = training.Trainer(model, "cross_entropy", frozen="s*0")
    frozen.train_step(batch)
    assert not frozen.state_dict()["mean0"].any()


def test_a_training_export_is_switched_off_for_evaluation(rng, tmp_path):
    graph = """(float[n, 4] x, bool live) => (float[n, 4] y) {
        n, m2, v2 = BatchNormalization<training_mode = 1>(x, g, b, m, v)
        y = Dropout(n, r, live) }"""
    model = parse(
        graph,
        g=np.ones(4, "f"),
        b=np.zeros(4, "f"),
        m=np.ones(4, "f"),
        v=np.ones(4, "f"),
        r=f32(0.5),
    )
    trainer, x = training.Trainer(model, "mse", extra_outputs=["y"]), floats(rng, 50, 4)
    assert_close([trainer.eval_step({"x": x, "labels": x})[1]], [x - 1], 1e-4)
    trainer.export(tmp_path / "a.onnx")
    assert_close(
        run_onnxruntime(tmp_path / "a.onnx", {"x": x, "live": np.array(True)}), [x - 1], 1e-4
    )
    assert (trainer.train_step({"x": x, "labels": x})[1] == 0).mean() > 0.25


def test_dropout_draws_fairly_and_afresh():
    graph = """(float[n, 512] x) => (float[n, 512] y, float[n, 512] other, bool[n, 512] mask) {
        h = Mul(x, w) y, mask = Dropout(h, r) other = Dropout(h, r) }"""
    model = parse(graph, w=np.ones(512, "f"), r=f32(0.25))
    trainer = training.Trainer(
        model, None, training.SGD(0), output="y", extra_outputs=["y", "other", "mask"]
    )
    x = {"x": np.ones((512, 512), np.float32)}
    (_, y, other, mask), (_, later, _, _) = trainer.train_step(x), trainer.train_step(x)
    np.testing.assert_array_equal(y, mask * f32(4 / 3))
    error = 6 / 512  # The bound is six standard deviations.
    assert abs(mask.mean() - 0.75) < error / 2
    shifted = [np.roll(y, shift) for shift in (1, 2, 8, 512, 4096)]
    for twin in (other, later, *shifted):
        assert abs(np.corrcoef(y.ravel(), twin.ravel())[0, 1]) < error


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def scaled(shape, ending="Identity"):
    """Make a model that computes y = ending(x * w), where w is all ones."""
    sizes = ", ".join(["n", *map(str, shape[1:])])
    graph = f"(float[{sizes}] x) => (float[{sizes}] y) {{ h = Mul(x, w) y = {ending}(h) }}"
    return parse(graph, w=np.ones((1, *shape[1:]), "f"))


@pytest.mark.parametrize(
    ("shape", "axis", "given"),
    [((6, 3), 1, None), ((2, 4, 3), 2, None), ((2, 3, 4), 1, 1), ((2, 3, 2, 2), 1, None)],
)
def test_cross_entropy(shape, axis, given, rng):
    x, weights = floats(rng, *shape), np.array([1, 2, 0.5])
    labels = rng.integers(0, 3, np.delete(shape, axis)).astype(np.uint8)
    labels.flat[1] = 9
    kept = labels != 9
    picked = np.take_along_axis(log_softmax(x, axis), np.expand_dims(labels * kept, axis), axis)
    expected = np.average(-picked.squeeze(axis)[kept], weights=weights[labels[kept]])
    loss = training.CrossEntropy(class_weights=weights, ignore_index=9, axis=given)
    for ending in ("Identity", f"Softmax<axis = {axis}>"):
        trainer = training.Trainer(scaled(shape, ending), loss)
        assert trainer.train_step({"x": x, "labels": labels}) == pytest.approx(expected, 1e-5)
    assert trainer.train_step({"x": x, "labels": np.full_like(labels, 9)}) == 0


def test_the_other_losses(rng):
    x, labels = 30 * floats(rng, 6, 1), rng.random(6)
    error = x[:, 0] - labels
    bce = np.mean(np.logaddexp(0, x[:, 0]) - x[:, 0] * labels)
    for loss, ending, expected in [
        ("mse", "Identity", np.mean(error**2)),
        ("l1", "Identity", np.mean(abs(error))),
        ("bce_with_logits", "Identity", bce),
        ("bce_with_logits", "Sigmoid", bce),
        ("y", "Abs", np.mean(abs(x))),
    ]:
        trainer = training.Trainer(scaled((6, 1), ending), loss, trainable="w")
        batch = {"x": x} if loss == "y" else {"x": x, "labels": labels}
        assert trainer.train_step(batch) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("label", "shown"), [(255, 255), (-1, -1), (1.5, 2)])
def test_bce_takes_labels_from_0_to_1(label, shown, rng):
    trainer = training.Trainer(scaled((3, 2)), "bce_with_logits")
    with pytest.raises(InvalidArgument, match=f"from 0 to 1, got {shown} "):
        trainer.train_step({"x": floats(rng, 3, 2), "labels": [[0, 1], [1, label], [0, 0]]})
    assert trainer.steps == 0


def test_a_loss_that_is_a_graph(rng, tmp_path):
    x, target = floats(rng, 6, 3), floats(rng, 6, 3)
    for first in ("y", "anything"):
        graph = f"""(float[n, 3] {first}, float[n, 3] goal) => (float[n, 3] e) {{
            p = Mul({first}, goal) e = Mul(p, k) }}"""
        onnx.save(parse(graph, 13, k=f32([1, 2, 3])), tmp_path / "loss.onnx")
        trainer = training.Trainer(scaled((6, 3)), tmp_path / "loss.onnx")
        assert [each.name for each in trainer.get_inputs()] == ["x", "goal"]
        expected = (x * target * f32([1, 2, 3])).sum(axis=0, keepdims=True) / 18
        assert_close(list(trainer.gradients({"x": x, "goal": target}).values()), [expected])


@pytest.mark.parametrize("opset", [9, 21])
@pytest.mark.parametrize(
    ("pooling", "shape"),
    [
        ("mean", (2, 5, 3)),
        ("masked", (2, 5, 3)),
        ("first", (2, 5, 3)),
        ("none", (2, 5, 3)),
        ("mean", (2, 3)),
        ("mean", (2, 3, 4, 4)),
    ],
)
def test_heads(pooling, shape, opset, rng, tmp_path):
    model, inputs = scaled(shape), {"x": floats(rng, *shape)}
    model.opset_import[0].version = opset
    model.graph.output.append(model.graph.input[0])
    x = inputs["x"]
    if pooling == "masked":
        inputs["attention_mask"] = np.array([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0]])
        model.graph.input.append(onnx.helper.make_tensor_value_info("attention_mask", 7, ["n", 5]))
    pooled = {
        "mean": lambda: x.mean(axis={2: (), 3: 1, 4: (2, 3)}[x.ndim]),
        "masked": lambda: x[:, :2].mean(axis=1) * f32([[1], [0]]),
        "first": lambda: x[:, 0],
        "none": lambda: x,
    }[pooling]()
    head = training.Head(4, pooling=pooling.replace("masked", "mean"))
    trainer = training.Trainer(model, "cross_entropy", output="y", head=head, trainable="head.*")
    trainer.train_step(inputs | {"labels": np.zeros(pooled.shape[:-1], int)})
    weights = trainer.parameters()
    trainer.export(tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    expected = [pooled @ weights["head.weight"] + weights["head.bias"]]
    assert_close(run_onnxruntime(tmp_path / "a.onnx", inputs), expected)
    assert_close([trainer.predict(inputs)["logits"]], expected)


def test_float16_weights_have_float32_masters(rng, tmp_path):
    trainer = training.Trainer(linear(rng, np.float16), "cross_entropy", training.SGD(1e-5))
    batch, before = rows(rng), trainer.parameters()["w"]
    batch["x"] = batch["x"].astype(np.float16)
    trainer.train_step(batch)
    after = trainer.parameters()["w"]
    assert after.dtype == np.float32
    assert 0 < np.abs(after - before).max() < 1e-4
    trainer.export(tmp_path / "a.onnx")
    assert load(tmp_path / "a.onnx").run(None, {"x": batch["x"]})[0].dtype == np.float16


def test_recomputation_and_threads_change_no_bit(rng):
    model, batch, states, counts = stack(rng, 9, 96), rows(rng, 300), [], []
    for threads, recompute in ((1, False), (3, True)):
        onward.set_seed(1)
        options = onward.SessionOptions(intra_op_num_threads=threads)
        trainer = training.Trainer(model, "cross_entropy", recompute=recompute, options=options)
        trainer.train_step(batch)
        counts.append(launched(trainer, batch).count("Linear"))
        states.append(trainer.state_dict())
    assert counts[0] + 4 < counts[1] <= counts[0] + 9
    assert_same(*states)


def snake_trainer(rng, gradient):
    options = onward.SessionOptions()
    options.register_operator("com.example", "Snake", lambda x, k, f: x + k * np.sin(f * x))
    options.register_rewrite("Tanh(x)", "com.example.Snake(x, 2.0, f=3.0)")
    graph = "(float[n, 4] x) => (float[n, 3] y) { h = MatMul(x, w) s = Tanh(h) y = MatMul(s, v) }"
    model = with_domain(parse(graph, w=floats(rng, 4, 4), v=floats(rng, 4, 3)))
    gradients = gradient and {"com.example.Snake": gradient}
    return training.Trainer(model, "cross_entropy", options=options, gradients=gradients)


def test_a_users_operator_gradient_and_rewrite(rng):
    trainer = snake_trainer(rng, lambda dy, x, k, f: (dy * (1 + k * f * np.cos(f * x)), None))
    graph = """(float[n, 4] x) => (float[n, 3] y) { h = MatMul(x, w) a = Mul(h, f) b = Sin(a)
        c = Mul(b, k) s = Add(h, c) y = MatMul(s, v) }"""
    twin = training.Trainer(
        parse(graph, **trainer.parameters(), f=f32(3), k=f32(2)), "cross_entropy"
    )
    batch = rows(rng)
    assert_close(*(list(each.gradients(batch).values()) for each in (trainer, twin)), 1e-4)


def test_a_users_gradient_replaces_onwards(rng):
    trainer = training.Trainer(scaled((2, 3), "Round"), "y", gradients={"Round": lambda dy, x: dy})
    assert_close([trainer.gradients({"x": np.full((2, 3), 3, "f")})["w"]], [np.ones((1, 3), "f")])


@pytest.mark.parametrize(
    ("gradient", "error", "message"),
    [
        (lambda dy, x, k, f: 1 / 0, ZeroDivisionError, "division"),
        (lambda dy, x, k, f: dy, Fail, "each of 2 inputs"),
        (lambda dy, x, k, f: (dy.T, None), InvalidArgument, "gradient of input 0 to have shape"),
        (lambda dy, x, k, f: (dy * np.nan, None), Fail, "a gradient is not finite"),
        (lambda dy, x, k, f: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, None),
    ],
)
def test_a_backward_pass_that_fails_changes_nothing(gradient, error, message, rng):
    trainer = snake_trainer(rng, gradient)
    before = trainer.state_dict()
    with pytest.raises(error, match=message):
        trainer.train_step(rows(rng))
    assert_same(trainer.state_dict(), before)


def test_a_gradient_is_needed_and_must_not_call_back(rng):
    with pytest.raises(onward.errors.NotImplemented, match=r"no gradient:\n  com.example.Snake"):
        snake_trainer(rng, None)
    trainer = snake_trainer(rng, lambda *_, f: trainer.parameters())
    with pytest.raises(Fail, match="in the middle of a step"):
        trainer.train_step(rows(rng))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.full((6, 4), np.inf, "f")}, Fail, "the loss is not finite"),
        ({"labels": [0, 1, 2, 3, 0, 0]}, InvalidArgument, "each label to be a class.*got 3"),
        ({"labels": [0, 1, 2, -1, 0, 0]}, InvalidArgument, "each label to be a class.*got -1"),
        ({"labels": [0, 1]}, InvalidArgument, r"the labels to have shape \[6\], got \[2\]"),
        ({"labels": np.zeros(6)}, InvalidArgument, "input 'labels': expected element type int64"),
        ({"labels": np.zeros((6, 1), int)}, InvalidArgument, "input 'labels': expected rank 1"),
        ({"label": 0}, InvalidArgument, "input 'label'; expected 'x', 'labels'"),
        ({"labels": None}, InvalidArgument, "labels"),
    ],
)
def test_a_bad_batch_changes_nothing(change, error, message, rng):
    trainer = training.Trainer(stack(rng), "cross_entropy")
    trainer.train_step(rows(rng))
    before = trainer.state_dict()
    with pytest.raises(error, match=message):
        trainer.train_step(rows(rng) | change)
    assert_same(trainer.state_dict(), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frozen": ["w", "embeddings.*"]}, r"'embeddings.\*' in 'frozen' matches none.*'w', 'b'"),
        ({"trainable": "q"}, "'q' in 'trainable' matches none"),
        ({"frozen": "*"}, "none of the 0 weights that train"),
        ({"loss": "crossentropy"}, "'crossentropy' is neither a loss nor.*cross_entropy, mse"),
        ({"loss": None}, "there is no loss, and the output 'y' is not one number"),
        ({"loss": len}, "needs a torch.nn.Module"),
        ({"output": "z"}, "no output 'z'; expected one of 'y'"),
        ({"extra_outputs": ["z"]}, "no output 'z'"),
        (
            {"loss": training.CrossEntropy(class_weights=[1, 2])},
            r"'class_weights' to have shape \[3\]",
        ),
        ({"loss": training.CrossEntropy(axis=2)}, "axis"),
        ({"optimizer": training.SGD(float("nan"))}, "'lr' of the optimizer to be a number of 0"),
        ({"optimizer": training.Adam(betas=(0.9, 1))}, "'betas' of the optimizer"),
        ({"optimizer": training.AdamW(rule="torch")}, "one of pytorch, huggingface"),
        ({"optimizer": training.Adam(groups=[training.Group("q")])}, "'q' in a parameter group"),
        ({"optimizer": training.Adam(groups=[training.Group("w", momentum=1)])}, "no 'momentum'"),
        ({"optimizer": training.AdamW}, "settings of onward.training"),
        ({"schedule": training.LinearSchedule(0)}, "'total_steps' of the schedule"),
        ({"accumulation_steps": 1.5}, "a whole number above 0, got 1.5"),
        ({"max_grad_norm": 0}, "above 0"),
        ({"precision": "fp8"}, "one of fp32, bf16, fp16"),
        ({"loss_scale": 128}, "is for mixed precision"),
        ({"head": training.Head(0)}, "'outputs' of the head"),
        ({"gradients": {"Snake": len}}, "gradient for Snake, but no such operator"),
    ],
)
def test_bad_settings_are_named(settings, message, rng):
    with pytest.raises(onward.errors.Error, match=message):
        training.Trainer(linear(rng), **{"loss": "cross_entropy", **settings})


def in_a_child(work):
    """Gives what `work` returns or raises there, as text. A child that hangs gives none."""
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os.write(theirs, str(work()).encode())
        except Fail as error:
            os.write(theirs, str(error).encode())
        finally:
            os._exit(0)
    os.close(theirs)
    os.waitpid(child, 0)
    with open(ours) as pipe:
        return pipe.read()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_step_is_told_so(rng):
    has_begun, may_end = threading.Event(), threading.Event()

    def gradient(dy, x, k, f):
        has_begun.set()
        may_end.wait()
        return dy, None

    trainer, batch = snake_trainer(rng, gradient), rows(rng)
    thread = threading.Thread(target=trainer.train_step, args=[batch])
    thread.start()
    has_begun.wait()
    during = in_a_child(lambda: trainer.eval_step(batch))
    fresh = in_a_child(lambda: training.Trainer(linear(rng), "cross_entropy").train_step(batch) > 0)
    may_end.set()
    thread.join()
    assert "forked while another thread was in a trainer's call" in during
    assert fresh == "True"
    assert in_a_child(lambda: trainer.train_step(batch)) == str(trainer.train_step(batch))


def test_threads_take_turns(rng):
    model, batch = linear(rng), rows(rng)
    shared, alone = (training.Trainer(model, "cross_entropy") for _ in range(2))
    threads = [
        threading.Thread(target=lambda: [shared.train_step(batch) for _ in range(50)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for _ in range(200):
        alone.train_step(batch)
    for thread in threads:
        thread.join()
    assert_same(shared.parameters(), alone.parameters())
