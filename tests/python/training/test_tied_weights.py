"""Weights that a file stores twice train as one."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from onward import training
from onward.errors import InvalidArgument

import onnx
from support.helpers import assert_close, floats, parse, run_onnxruntime
from support.training_models import assert_holds, assert_same

HEAD = "onnx::MatMul_9"
BATCH = {"ids": np.array([0, 1, 2, 1]), "labels": np.array([1, 2, 0, 0])}


def language_model(table, head=HEAD, producer="pytorch", is_folded=True):
    """Unless `is_folded`, it has the Transpose that an exporter would have made a constant of."""
    kind = {"float16": "float16", "float32": "float"}[table.dtype.name]
    transpose = "" if is_folded else f'"{head}" = Transpose("embed.weight")'
    graph = f"""(int64[n] ids) => ({kind}[n, {len(table)}] y) {{ {transpose}
        e = Gather("embed.weight", ids) h = Tanh(e) ["/head/MatMul"] y = MatMul(h, "{head}") }}"""
    model = parse(graph, **{"embed.weight": table}, **({head: table.T} if is_folded else {}))
    model.producer_name = producer
    return model


def weights_in(path):
    return {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(7, 4), (5, 5), (70, 33)])
@pytest.mark.parametrize(
    ("head", "producer"), [(HEAD, "pytorch"), ("val_3", "pytorch"), ("head.weight", "tf2onnx")]
)
def test_a_transposed_copy_trains_with_its_weight(head, producer, shape, dtype, rng, tmp_path):
    table = floats(rng, *shape).astype(dtype)
    trainer, twin = (
        training.Trainer(
            language_model(table, head, producer, is_folded),
            "cross_entropy",
            training.AdamW(0.05),
            max_grad_norm=0.1,
        )
        for is_folded in (True, False)
    )
    for _ in range(5):
        assert trainer.train_step(BATCH) == twin.train_step(BATCH)
    assert_same(trainer.parameters(), twin.parameters())
    trainer.export(tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx")
    trained = trainer.parameters()["embed.weight"].astype(dtype)
    assert_same(weights_in(tmp_path / "a.onnx"), {"embed.weight": trained, head: trained.T})
    inputs = {"ids": BATCH["ids"]}
    assert_close(run_onnxruntime(tmp_path / "a.onnx", inputs), [twin.predict(inputs)["y"]], 5e-3)


@pytest.mark.parametrize(
    "table",
    [
        np.zeros((6, 4)),
        np.full((6, 4), 0.3),
        np.eye(6, 4) / 2,
        np.eye(4) / 2,
        np.diag(np.arange(20.0)),
    ],
)
def test_weights_that_are_equal_by_accident_stay_apart(table):
    trainer = training.Trainer(language_model(table.astype("f")), "cross_entropy")
    assert list(trainer.parameters()) == ["embed.weight", HEAD]


def test_two_of_a_modules_parameters_stay_apart(rng):
    trainer = training.Trainer(language_model(floats(rng, 6, 4), "head.weight"), "cross_entropy")
    assert list(trainer.parameters()) == ["embed.weight", "head.weight"]


@pytest.mark.parametrize(
    ("second", "biases", "is_tied"),
    [
        ("fc_1", {"fc.bias": 1}, True),
        ("fc_1", {}, True),
        ("other", {"fc.bias": 1, "other.bias": 2}, True),
        ("clone", {"fc.bias": 1, "clone.bias": 1}, False),
        ("clone", {}, False),
    ],
)
def test_a_layer_that_is_used_twice_is_told_from_its_clone(second, biases, is_tied, rng):
    names = list(biases) or [None]
    add = [f'Add("{name}", ' if name else "Identity(" for name in (names[0], names[-1])]
    graph = f"""(float[n, 4] x) => (float[n, 4] y) {{
        [Identity_0] "onnx::MatMul_2" = Identity("onnx::MatMul_1")
        ["/fc/MatMul"] a = MatMul(x, "onnx::MatMul_1") b = {add[0]}a)
        ["/{second}/MatMul"] c = MatMul(b, "onnx::MatMul_2") y = {add[1]}c) }}"""
    weights = {name: np.full(4, value, "f") for name, value in biases.items()}
    model = parse(graph, **weights, **{"onnx::MatMul_1": floats(rng, 4, 4)})
    model.producer_name = "pytorch"
    assert ("onnx::MatMul_2" not in training.Trainer(model, "mse").parameters()) == is_tied


def test_a_pattern_may_name_either_of_the_two(rng):
    model = language_model(floats(rng, 6, 4))
    trainer = training.Trainer(model, "cross_entropy", trainable="head.*")
    assert list(trainer.parameters()) == ["embed.weight"]
    for frozen in ("embed.*", "head.*", HEAD):
        with pytest.raises(InvalidArgument, match="none of the 0 weights that train"):
            training.Trainer(model, "cross_entropy", frozen=frozen)


def small_trainer(head=HEAD):
    table = np.array([[0.5, -1], [0.25, 2], [-0.75, 1.5]], "f")
    return training.Trainer(language_model(table, head), "cross_entropy", training.AdamW(0.1))


def test_a_checkpoint_with_the_two_apart_resumes_as_it_was_trained(tmp_path):
    """The first release saved it after three steps. Under another name, the head is never tied."""
    stored = bytes.fromhex(Path(__file__).with_name("checkpoint_1_untied.hex").read_text())
    (tmp_path / "a.ckpt").write_bytes(stored)
    trainer, unbroken = small_trainer(), small_trainer("head.weight")
    tied = trainer.state_dict()
    trainer.load_checkpoint(tmp_path / "a.ckpt")
    assert_holds(trainer.state_dict(), safetensors.numpy.load(stored))
    for _ in range(3):
        unbroken.train_step(BATCH)
    for _ in range(3):
        assert trainer.train_step(BATCH) == pytest.approx(unbroken.train_step(BATCH), 1e-5)
    trainer.export(tmp_path / "a.onnx")
    assert_close(
        list(weights_in(tmp_path / "a.onnx").values()), list(unbroken.parameters().values())
    )
    trainer.load_state_dict(tied)
    assert_same(trainer.state_dict(), tied)


def test_a_copy_that_is_loaded_by_its_name_parts_from_its_weight():
    trainer = small_trainer()
    trainer.train_step(BATCH)
    before = trainer.state_dict()
    with pytest.raises(InvalidArgument, match="another model"):
        trainer.load_state_dict({HEAD: np.ones(5, "f")}, strict=False)
    assert_same(trainer.state_dict(), before)
    trainer.load_state_dict({HEAD: np.ones((2, 3), "f")}, strict=False)
    after = trainer.state_dict()
    assert_same({name: after[name] for name in before}, before)
    assert (after[HEAD] == 1).all()
