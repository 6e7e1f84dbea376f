"""LoRA, frozen weights and the next-token loss. with_pytorch/check_peft.py compares with PEFT."""

import json

import numpy as np
import pytest
import safetensors.numpy
from onward import genai, training
from onward.errors import InvalidArgument

import onnx
from models import llama
from support import small_language_models as small
from support import small_safetensors
from support.helpers import assert_close, f32, floats, parse, resident_mib, run_onnxruntime
from support.training_models import assert_same, bert, gpt2, mlp, rows, sentences


def tokens(rng, shape=(3, 9), vocabulary=small.VOCABULARY):
    ids = rng.integers(3, vocabulary, shape)
    return {"input_ids": ids, "labels": np.where(rng.random(shape) < 0.3, -100, ids)}


def exported(precision):
    def write(folder, rng):
        llama.write_onnx(small.LLAMA, precision, folder, rng)
        return small.set_accuracy_level(folder, 0)

    return write


def merged(folder, rng):
    numbers = small.weights(rng)
    both = small.merged(small.decoder(numbers, past=False), small.decoder(numbers))
    return small.save(folder, both)


LANGUAGE_MODELS = {
    "bfloat16": (small_safetensors.llama, {}),
    "rounded to int4": (small_safetensors.llama, {"quantize": "int4"}),
    "rounded to int8": (small_safetensors.llama, {"quantize": "int8"}),
    "experts": (lambda *x: small_safetensors.llama(*x, **small_safetensors.EXPERTS), {}),
    "convolutions": (small_safetensors.lfm2, {}),
    "genai's float32": (exported("fp32"), {}),
    "genai's int4": (exported("int4"), {}),
    "optimum's": (lambda folder, rng: small.save(folder, small.decoder(small.weights(rng))), {}),
    "optimum's merged": (merged, {}),
}


def logits_of(model, ids, **search):
    generator = small.engine(model._model, max_length=len(ids) + 1, **search)
    generator.append([list(ids)])
    return np.array(generator.logits(1)).reshape(-1)


def assert_gradients_hold(trainer, batch):
    """A small step along the gradient changes the loss by as much as the gradient says."""
    weights, gradients = trainer.parameters(), trainer.gradients(batch)
    size = 0.005 / sum(np.sum(g * g) for g in gradients.values())

    def loss(sign):
        moved = {name: np.float32(x + sign * size * gradients[name]) for name, x in weights.items()}
        trainer.load_state_dict(moved, strict=False)
        return trainer.eval_step(batch)

    assert loss(1) - loss(-1) == pytest.approx(0.01, rel=0.05)
    loss(0)


@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
def test_an_adapter_trains_and_generation_computes_the_same_with_it(kind, tmp_path):
    rng = np.random.default_rng(0)
    write, rounding = LANGUAGE_MODELS[kind]
    folder = small.add_tokenizer(write(tmp_path / "model", rng))
    trainer = training.Trainer(folder, None, training.AdamW(0.003), lora=4, **rounding)
    assert all(".lora_" in name for name in trainer.parameters())
    batch = tokens(rng)
    losses = [trainer.train_step(batch) for _ in range(8)]
    assert losses[-1] < losses[0] - 0.1
    # Rounded activations and the choice of experts make the loss jump.
    if not rounding and kind != "experts":
        assert_gradients_hold(trainer, batch)

    trainer.save_adapter(tmp_path / "adapter")
    trainer.export(tmp_path / "merged")
    ids = batch["input_ids"][0]
    expected = trainer.predict(batch)["logits"][0, -1]
    adapted = genai.load(folder, adapter=tmp_path / "adapter", **rounding)
    change = np.abs(logits_of(adapted, ids, adapter="") - expected).max()
    for model in (adapted, genai.load(tmp_path / "merged")):
        assert np.abs(logits_of(model, ids) - expected).max() < change / (2 if rounding else 20)

    again = training.Trainer(folder, lora=training.Lora(path=tmp_path / "adapter"), **rounding)
    assert again.eval_step(batch) == trainer.eval_step(batch)


@pytest.mark.parametrize(
    ("make", "batches"),
    [(mlp, rows), (bert, sentences), (gpt2, sentences)],
    ids=lambda x: x.__name__,
)
def test_any_models_products_take_an_adapter_that_merges_on_export(make, batches, rng, tmp_path):
    model, batch = make(rng), batches(rng)
    trainer = training.Trainer(model, "cross_entropy", training.AdamW(0.01), lora=2)
    first = trainer.train_step(batch)
    assert first == pytest.approx(training.Trainer(model, "cross_entropy").eval_step(batch), 1e-5)
    assert trainer.train_step(batch) < first
    trainer.export(tmp_path / "a.onnx")
    del batch["labels"]
    actual = run_onnxruntime(tmp_path / "a.onnx", batch)
    assert_close(actual, list(trainer.predict(batch).values()), 1e-4)
    if make is not gpt2:  # A tied weight cannot take the adapter in.
        assert len(onnx.load(tmp_path / "a.onnx").graph.node) == len(model.graph.node)


def test_targets_choose_the_modules(rng, tmp_path):
    folder = small_safetensors.llama(tmp_path, rng)
    lora = training.Lora(2, alpha=6, targets=["q_proj", "layers.1.*.up_proj"])
    training.Trainer(folder, lora=lora).save_adapter(tmp_path / "a")
    config = json.loads((tmp_path / "a/adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["task_type"]) == (2, 6, "CAUSAL_LM")
    names = ("0.self_attn.q_proj", "1.mlp.up_proj", "1.self_attn.q_proj")
    assert config["target_modules"] == [f"model.layers.{name}" for name in names]
    with pytest.raises(InvalidArgument, match=r"'query' .* matches none of the modules"):
        training.Trainer(folder, lora=training.Lora(targets="query"))


def test_frozen_weights_are_held_once_and_are_in_no_checkpoint(rng, tmp_path):
    folder, batch = small_safetensors.llama(tmp_path / "a", rng), tokens(rng)
    trainer, resumed = (training.Trainer(folder, lora=2) for _ in range(2))
    trainer.train_step(batch)
    trained = sum(x.nbytes for x in trainer.parameters().values())
    stored = (folder / "model.safetensors").stat().st_size
    assert trainer.usage()["weight_bytes"] < trained + 1.1 * stored
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    saved = safetensors.numpy.load_file(tmp_path / "a.ckpt")
    assert sum(x.nbytes for x in saved.values() if x.ndim) == 3 * trained
    resumed.load_checkpoint(tmp_path / "a.ckpt")
    assert resumed.train_step(batch) == trainer.train_step(batch)
    assert_same(resumed.state_dict(), trainer.state_dict())

    other = training.Trainer(small_safetensors.llama(tmp_path / "b", rng), lora=2)
    with pytest.raises(InvalidArgument, match="frozen"):
        other.load_checkpoint(tmp_path / "a.ckpt")


def test_rounded_embeddings_that_are_tied_are_held_once(rng, tmp_path):
    folder = small_safetensors.llama(tmp_path, rng, vocab_size=20_000)
    trainer = training.Trainer(folder, lora=2, quantize="int4")
    assert trainer.usage()["weight_bytes"] < 1.5 * 20_000 * 64


def test_a_frozen_weight_that_was_loaded_is_not_lost_with_the_checkpoint(rng, tmp_path):
    model, batch = mlp(rng), rows(rng)
    trainer, resumed = (training.Trainer(model, "cross_entropy", frozen="w1") for _ in range(2))
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert "w1" not in safetensors.numpy.load_file(tmp_path / "a.ckpt")
    trainer.load_state_dict({"w1": floats(rng, 24, 17)}, strict=False)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    resumed.load_checkpoint(tmp_path / "a.ckpt")
    assert resumed.train_step(batch) == trainer.train_step(batch)


def test_training_what_quantization_left_must_be_asked_for(rng, tmp_path):
    folder = exported("int4")(tmp_path, rng)
    with pytest.raises(InvalidArgument, match=r"quantized.*lora.*trainable"):
        training.Trainer(folder)
    weights = training.Trainer(folder, trainable="*").parameters()
    assert {x.ndim for x in weights.values()} == {1}

    graph = """(int64[n] i) => (float[n, 4] y) {
        x = Gather(table, i) w = DequantizeLinear(codes, scale) y = MatMul(x, w) }"""
    stored = {"table": floats(rng, 900, 8), "codes": np.ones((8, 4), np.int8), "scale": f32(1)}
    with pytest.raises(InvalidArgument, match="32 quantized weights"):
        training.Trainer(parse(graph, **stored), "mse")


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("frozen", [(), "head"])
def test_a_large_vocabulary_has_the_loss_and_gradients_of_its_whole_logits(smoothing, frozen, rng):
    graph = """(int64[b, s] input_ids) => (float[b, s, 5000] logits) {
        x = Gather(table, input_ids) logits = MatMul(x, head) }"""
    table, head = floats(rng, 5000, 8), floats(rng, 8, 5000)
    loss = training.NextToken(label_smoothing=smoothing)
    trainer = training.Trainer(parse(graph, table=table, head=head), loss, frozen=frozen)
    batch = tokens(rng, (3, 1500), 5000)

    is_learnt = batch["labels"][:, 1:] >= 0
    ids, labels = batch["input_ids"][:, :-1][is_learnt], batch["labels"][:, 1:][is_learnt]
    logs = table[ids].astype(np.float64) @ head
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    targets = np.full_like(logs, smoothing / 5000)
    targets[np.arange(len(labels)), labels] += 1 - smoothing
    slopes = (np.exp(logs) - targets) / len(labels)
    expected = {"table": np.zeros(table.shape), "head": table[ids].T @ slopes}
    np.add.at(expected["table"], ids, slopes @ head.T)
    for name, gradient in trainer.gradients(batch).items():
        np.testing.assert_allclose(gradient, expected[name], 0, 1e-6)
    assert trainer.train_step(batch) == pytest.approx(-(targets * logs).sum() / len(labels), 1e-5)
    assert trainer.train_step(batch | {"labels": np.full((3, 1500), -100)}) == 0


def test_the_logits_of_a_long_batch_never_exist_whole(rng):
    graph = """(int64[b, s] input_ids) => (float[b, s, 30000] logits) {
        x = Gather(table, input_ids) logits = MatMul(x, head) }"""
    model = parse(graph, table=floats(rng, 30_000, 4), head=floats(rng, 4, 30_000))
    trainer, before = training.Trainer(model, "next_token"), resident_mib()
    trainer.train_step(tokens(rng, (4, 2000), 30_000))
    assert resident_mib() - before < 4 * 2000 * 30_000 * 4 / 2**20 / 4
