"""A training step stays on the device, and does what it does on the CPU."""

import numpy as np
import onward
import pytest
from on_device import STRICT, only_on_cuda, trace_of
from onward import errors, training

from support import small_language_models as small
from support import small_safetensors
from support.helpers import assert_close, cosine, floats, parse
from support.training_models import assert_same, rows, stack


def trainers(*arguments, **keywords):
    made = []
    for where in (STRICT, {}):
        onward.set_seed(5)
        made.append(training.Trainer(*arguments, **keywords, **where))
    return made


def assert_steps_agree(pair, batches):
    for batch in batches:
        own, expected = (trainer.train_step(batch) for trainer in pair)
        assert own == pytest.approx(expected, rel=1e-4)
    assert_close(*([*trainer.parameters().values()] for trainer in pair), 1e-3)


def test_batch_norm_dropout_and_a_checkpoint(rng, tmp_path):
    pair = trainers(stack(rng), "cross_entropy", training.AdamW(1e-2, eps=1e-3), max_grad_norm=1.0)
    assert_steps_agree(pair, [rows(rng) for _ in range(3)])
    pair[0].save_checkpoint(tmp_path / "run.ckpt")
    pair[1].load_checkpoint(tmp_path / "run.ckpt")
    assert_same(pair[1].state_dict(), pair[0].state_dict())


def test_a_transformer(rng):
    model = small.decoder(small.weights(rng), past=False, positions=False)
    ids = rng.integers(3, small.VOCABULARY, (2, 9))
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids), "labels": np.roll(ids, 1)}
    assert_steps_agree(
        trainers(model, "cross_entropy", training.SGD(0.05), output="logits"), [batch] * 2
    )


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_an_adapter_of_a_model_with_a_large_vocabulary(quantize, rng, tmp_path):
    folder = small_safetensors.llama(tmp_path, rng, vocab_size=4100, num_hidden_layers=1)
    pair = trainers(folder, optimizer=training.SGD(0.05), lora=2, quantize=quantize)
    batch = {"input_ids": rng.integers(3, 4100, (2, 5))}
    for _ in range(3):
        own, expected = (trainer.train_step(batch) for trainer in pair)
        assert own == pytest.approx(expected, rel=0.02)  # Only the CPU rounds the activations.


def image_task(rng):
    graph = """(float[n, 8, 8, 8] x) => (float[n, 8] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first) b = BatchNormalization(a, scale, shift, mean, var)
        r = Relu(b) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        c = Conv<pads = [1, 1, 1, 1]>(p, second, bias) s = Add(c, p) t = Relu(s)
        g = GlobalAveragePool(t) f = Flatten(g) y = Gemm(f, last) }"""
    weights = {"first": floats(rng, 16, 8, 3, 3) / 8, "second": floats(rng, 16, 16, 3, 3) / 12}
    weights |= {name: floats(rng, 16) / 4 for name in ("shift", "mean", "bias")}
    weights |= {name: np.ones(16, np.float32) for name in ("scale", "var")}
    batch = {"x": floats(rng, 8, 8, 8, 8), "labels": rng.integers(0, 8, 8)}
    return parse(graph, **weights, last=floats(rng, 16, 8) / 4), batch


def text_task(rng):
    graph = """(float[n, s, 32] x, float[n, 1, 1, s] mask) => (float[n, s, 8] y) {
        pq = MatMul(x, wq) bq = Add(pq, bias) hq = Reshape(bq, split)
        pk = MatMul(x, wk) hk = Reshape(pk, split) pv = MatMul(x, wv) hv = Reshape(pv, split)
        q = Transpose<perm = [0, 2, 1, 3]>(hq) k = Transpose<perm = [0, 2, 3, 1]>(hk)
        v = Transpose<perm = [0, 2, 1, 3]>(hv)
        raw = MatMul(q, k) scaled = Mul(raw, quarter) scores = Add(scaled, mask)
        weights = Softmax(scores) kept = Dropout(weights, ratio) mixed = MatMul(kept, v)
        back = Transpose<perm = [0, 2, 1, 3]>(mixed) a = Reshape(back, joined)
        r = Add(a, x) n = LayerNormalization(r, scale, shift)
        m = MatMul(n, inner) g = Gelu(m) y = MatMul(g, last) }"""
    weights = {name: floats(rng, 32, 32) / 5 for name in ("wq", "wk", "wv", "inner")}
    weights |= {name: floats(rng, 32) for name in ("bias", "scale", "shift")}
    weights |= {"quarter": np.float32(0.25), "ratio": np.float32(0.1)}
    model = parse(
        graph, 20, **weights, last=floats(rng, 32, 8) / 5, split=[0, 0, 2, 16], joined=[0, 0, 32]
    )
    mask = np.where(np.arange(12) < [[[[12]]], [[[7]]]], 0, np.finfo(np.float32).min)
    labels = rng.integers(0, 8, (2, 12))
    return model, {"x": floats(rng, 2, 12, 32), "mask": np.float32(mask), "labels": labels}


@only_on_cuda
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("task", [image_task, text_task])
def test_mixed_precision_gives_the_gradients_of_float32(task, precision):
    # Where two pixels under a MaxPool round to one number, the gradient may go to either. That
    # moves a filter's gradient by more than rounding does, so the data is fixed.
    model, batch = task(np.random.default_rng(2))
    gradients = []
    for keywords in (STRICT | {"precision": precision, "loss_scale": 128.0}, {}):
        onward.set_seed(5)
        gradients.append(training.Trainer(model, "cross_entropy", **keywords).gradients(batch))
    for name, expected in gradients[1].items():
        assert cosine(gradients[0][name], expected) > (0.98 if precision == "bf16" else 0.998), name
        assert np.linalg.norm(gradients[0][name]) == pytest.approx(np.linalg.norm(expected), 0.05)


@only_on_cuda
@pytest.mark.parametrize(
    ("task", "by_cudnn"),
    [
        (image_task, ["Conv"] * 2 + ["ConvTranspose"] + ["ConvWeightGradient"] * 2),
        (text_task, []),
    ],
)
def test_a_mixed_step_is_the_libraries_work_and_one_update(task, by_cudnn, rng, tmp_path):
    model, batch = task(rng)
    options = onward.SessionOptions(
        enable_profiling=True, profile_file_prefix=str(tmp_path / "step"), strict_providers=True
    )
    trainer = training.Trainer(
        model,
        "cross_entropy",
        training.AdamW(1e-2),
        precision="bf16",
        **STRICT | {"options": options},
    )
    first = trainer.train_step(batch)
    nodes = trace_of(trainer)
    assert [node for node in nodes if "refusal" in node] == []
    assert sorted(x["op_name"] for x in nodes if "cuDNN" in x.get("kernels", "")) == by_cudnn
    updates = [x["kernels"] for x in nodes if x["op_name"] in ("EachTensor", "AdamUpdate")]
    assert updates == ["onward_each_tensor"]
    assert [trainer.train_step(batch) for _ in range(4)][-1] < first
    assert {each.dtype.name for each in trainer.parameters().values()} == {"float32"}


def test_a_bad_batch_leaves_the_weights_alone(rng):
    table = rng.standard_normal((5, 3), np.float32)
    model = parse("(int64[n] i) => (float[n, 3] y) { y = Gather(table, i) }", table=table)
    trainer = training.Trainer(model, "cross_entropy", training.SGD(0.1), **STRICT)
    trainer.train_step({"i": [0, 1], "labels": [0, 2]})
    before = trainer.state_dict()
    for batch, message in (({"i": [0, 5]}, "index 5"), ({"labels": [0, 3]}, "label")):
        with pytest.raises(errors.InvalidArgument, match=message):
            trainer.train_step({"i": [0, 1], "labels": [0, 2]} | batch)
        assert_same(trainer.state_dict(), before)
