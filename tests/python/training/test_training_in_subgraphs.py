"""Dropout, BatchNorm and initializers within If, Loop and Scan train as they do outside."""

import numpy as np
import pytest
from onward import training

import onnx
from support.helpers import assert_close, f32, floats, parse, run_onnxruntime
from support.training_models import assert_same

WIDTH = 4
NORM = {"g": np.ones(WIDTH, "f"), "b": np.zeros(WIDTH, "f")}
NORM |= {"m": np.zeros(WIDTH, "f"), "v": np.ones(WIDTH, "f")}


def layer(x, y):
    return f"""{y}_p = MatMul({x}, w) {y}_n = BatchNormalization<momentum = 0.75>({y}_p, g, b, m, v)
        {y} = Tanh({y}_n)"""


def branch(x, y, body=layer):
    return f"""{y} = If(c) <then_branch = t () => (float[] {y}_t) {{ {body(x, f"{y}_t")} }},
        else_branch = e () => (float[] {y}_e) {{ {y}_e = Mul({x}, gain) }}>"""


def loop(x, y, body=layer):
    return f"""{y} = Loop(two, , {x}) <body = l (int64 {y}_i, bool {y}_c, float[] {y}_x)
        => (bool {y}_d, float[] {y}_y) {{ {y}_d = Identity({y}_c) {body(f"{y}_x", f"{y}_y")} }}>"""


def scan(x, y, body=layer):
    return f"""{y} = Scan({x}, pair) <num_scan_inputs = 1, body = s (float[] {y}_x, int64 {y}_i)
        => (float[] {y}_y) {{ {body(f"{y}_x", f"{y}_y")} }}>"""


def repeated(count):
    return " ".join(layer(f"h{i}", f"h{i + 1}") for i in range(count)) + f" y = Identity(h{count})"


def model_of(nodes, width=WIDTH, **weights):
    graph = f"(float[n, {width}] h0, bool c) => (float[n, {width}] y) {{ {nodes} }}"
    return parse(graph, two=2, pair=[0, 1], gain=np.full(width, 2, "f"), **weights)


def batch_of(rng, is_taken=True):
    x, labels = floats(rng, 2, 64, WIDTH)
    return {"h0": x, "c": np.array(is_taken), "labels": labels}


@pytest.mark.parametrize("parallel", [None, training.Parallel(micro_batches=2)])
@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        (branch("h0", "y"), 1),
        (loop("h0", "y"), 2),
        (scan("h0", "y"), 2),
        (loop("h0", "y", branch), 2),
        (branch("h0", "y", lambda x, y: loop(x, y, scan)), 4),
        (layer("h0", "a") + " " + loop("a", "z") + " " + layer("z", "y"), 4),
    ],
    ids=["if", "loop", "scan", "if in loop", "scan in loop in if", "around a loop"],
)
def test_batch_norm_is_that_of_the_unrolled_graph(nodes, count, parallel, rng):
    weights = NORM | {"w": floats(rng, WIDTH, WIDTH)}
    nested, flat = (
        training.Trainer(model_of(each, **weights), "mse", training.SGD(0.1), parallel=parallel)
        for each in (nodes, repeated(count))
    )
    for batch in (batch_of(rng) for _ in range(3)):
        assert nested.train_step(batch) == pytest.approx(flat.train_step(batch), 1e-4)
    assert_close(*([each.state_dict()[name] for name in weights] for each in (nested, flat)), 1e-4)
    assert nested.eval_step(batch) == pytest.approx(flat.eval_step(batch), 1e-4)


def test_statistics_stay_if_their_branch_is_not_taken_or_is_frozen(rng):
    model = model_of(branch("h0", "y"), **NORM, w=floats(rng, WIDTH, WIDTH))
    for frozen, is_taken in (((), False), ("g", True)):
        trainer = training.Trainer(model, "mse", frozen=frozen)
        trainer.train_step(batch_of(rng, is_taken))
        assert_same({name: trainer.state_dict()[name] for name in "mv"}, {k: NORM[k] for k in "mv"})


def dropout(x, y):
    return f"{y} = Dropout({x}, half)"


@pytest.mark.parametrize(
    ("wrap", "count"),
    [
        (branch, 1),
        (loop, 2),
        (scan, 2),
        (lambda x, y, body: loop(x, y, lambda *p: loop(*p, body)), 4),
    ],
)
def test_each_dropout_draws_its_own_mask_and_the_gradient_has_it(wrap, count):
    model = model_of(
        "s = Mul(h0, w) " + wrap("s", "y", dropout), 256, w=np.ones(256, "f"), half=f32(0.5)
    )
    trainer = training.Trainer(model, "y", training.SGD(0), extra_outputs=["y"])
    batch = {"h0": np.ones((256, 256), "f"), "c": np.array(True)}
    gradient = trainer.gradients(batch)["w"]
    (_, y), (_, later) = trainer.train_step(batch), trainer.train_step(batch)
    assert set(np.unique(y)) == {0, 2**count}
    assert (y > 0).mean() == pytest.approx(0.5**count, abs=0.012)
    assert abs(np.corrcoef(y.ravel(), later.ravel())[0, 1]) < 0.024
    assert_close([gradient], [y.sum(axis=0) / y.size])
    assert (trainer.eval_step(batch)[1] == 1).all()


def subgraphs(model):
    return [each.g for each in model.graph.node[-1].attribute if each.HasField("g")]


def with_own_weights(model, *tables):
    for graph, table in zip(subgraphs(model), tables, strict=False):
        graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in table.items())
    return model


@pytest.mark.parametrize(("wrap", "count"), [(branch, 1), (loop, 2), (scan, 2)])
def test_a_subgraphs_own_initializers_train_and_are_exported_there(wrap, count, rng, tmp_path):
    weights = NORM | {"w": floats(rng, WIDTH, WIDTH)}
    models = (
        with_own_weights(model_of(wrap("h0", "y")), weights),
        model_of(repeated(count), **weights),
    )
    nested, flat = (training.Trainer(each, "mse", training.SGD(0.1)) for each in models)
    batch = batch_of(rng)
    for _ in range(3):
        assert nested.train_step(batch) == pytest.approx(flat.train_step(batch), 1e-4)
    nested.export(tmp_path / "a.onnx")
    assert [x.name for x in subgraphs(onnx.load(tmp_path / "a.onnx"))[0].initializer] == [*weights]
    del batch["labels"]
    assert_close(run_onnxruntime(tmp_path / "a.onnx", batch), [flat.predict(batch)["y"]], 1e-4)


def two_branches(rng):
    nodes = """[choice] y = If(c) <then_branch = t () => (float[] p) { p = MatMul(s, w) },
        else_branch = e () => (float[] q) { q = MatMul(s, w) }>"""
    tables = [{"w": floats(rng, WIDTH, WIDTH)} for _ in range(2)]
    return with_own_weights(model_of(f"s = Mul(h0, gain) {nodes}"), *tables)


def test_branches_may_give_their_weights_one_name(rng):
    trainer = training.Trainer(two_branches(rng), "mse", training.SGD(0.1))
    before = trainer.parameters()
    trainer.train_step(batch_of(rng, False))
    changed = [name for name, x in trainer.parameters().items() if (x != before[name]).any()]
    assert (len(before), changed) == (3, ["gain", "choice/else_branch/w"])


def test_a_state_without_the_subgraphs_weights_goes_on_without_them(rng):
    model, batch = two_branches(rng), batch_of(rng)
    trainer, frozen = (training.Trainer(model, "mse", frozen=each) for each in ((), "choice/*"))
    for each in (trainer, frozen):
        each.train_step(batch)
    trainer.load_state_dict({k: x for k, x in frozen.state_dict().items() if "choice" not in k})
    for _ in range(2):
        assert trainer.train_step(batch) == pytest.approx(frozen.train_step(batch), 1e-5)
