"""What a trace of a module does not record gives PyTorch's result, or is refused by its place."""

import copy
import inspect
import random

import numpy as np
import onward
import pytest
import timm
import torch
import transformers
from check_modules import assert_same_state
from onward import errors, training
from onward.training._tracer import Tracer
from torch import nn
from torch.nn.functional import mse_loss


@pytest.fixture(autouse=True)
def seeded(rng):
    torch.manual_seed(rng.integers(2**31))


class Custom(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.function = nn.Linear(4, 4), nn.Linear(4, 4), function

    def forward(self, x):
        return self.function(self, x)


def batches():
    """Return batches whose signs and sizes vary."""
    return [
        {"x": (torch.rand(size, 4) + 0.1) * sign, "labels": torch.randn(size, 4) + 5 * sign}
        for size, sign in ((6, 1), (6, 1), (6, -1), (3, -1), (8, 1))
    ]


def follow(module, loss=mse_loss, change=lambda module, step: None):
    twin = copy.deepcopy(module)
    trainer = training.Trainer(module, loss, training.Adam(0.05))
    optimizer = torch.optim.Adam(twin.parameters(), 0.05)
    for step, batch in enumerate(batches()):
        for each in (module, twin):
            change(each, step)
        optimizer.zero_grad()
        expected = loss(twin(batch["x"]), batch["labels"])
        expected.backward()
        optimizer.step()
        assert trainer.train_step(batch) == pytest.approx(expected.item(), 1e-4)
    trainer.write_back()
    assert_same_state(module, twin, 1e-4)
    return trainer


def line_of(function):
    return f"line {inspect.getsourcelines(function)[1]} of '.*check_tracing.py'"


BRANCHES = {
    "if": lambda m, x: m.first(x).tanh() if x.sum() > 0 else m.first(x) * 2,
    "item": lambda m, x: m.first(x) / x.abs().max().item(),
    "weights": lambda m, x: m.first(x) * float(m.first.weight.detach().norm()),
    "tolist": lambda m, x: m.first(x) * sum(x[:, 0].tolist()),
    "numpy": lambda m, x: m.first(x) * float(np.median(x.numpy())),
    "equal": lambda m, x: m.first(x) * (1 if torch.equal(x, x.abs()) else 3),
    "len": lambda m, x: m.first(x) / len(x),
    "shape": lambda m, x: m.first(x).relu() if x.shape[0] > 4 else m.first(x),
    "range": lambda m, x: torch.stack([m.first(x[i]) * i for i in range(x.shape[0])]),
    "iteration": lambda m, x: torch.stack([m.first(row) for row in x]),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_batch_that_takes_another_path_gets_pytorchs_result(name, tmp_path):
    trainer = follow(Custom(BRANCHES[name]))
    with pytest.raises(errors.NotImplemented, match="several paths"):
        trainer.export(tmp_path / "a.onnx")


def test_a_loss_that_branches_and_a_value_that_is_only_noted(tmp_path):
    def noting(module, x):
        module.noted = x.mean().item()
        return module.first(x)

    def loss(y, labels):
        return mse_loss(y, labels) if labels.mean() > 0 else (y - labels).abs().sum() / len(y)

    module, x = Custom(noting), torch.randn(2, 4)
    trainer = follow(module, loss)
    trainer.export(tmp_path / "a.onnx")
    assert b"ai.onward" not in (tmp_path / "a.onnx").read_bytes()
    (exported,) = onward.InferenceSession(tmp_path / "a.onnx").run(None, {"x": x.numpy()})
    for y in (exported, trainer.predict({"x": x})["output"]):
        np.testing.assert_allclose(y, module(x).detach(), atol=1e-5)


UNFOLLOWABLE = {
    "other weights": lambda m, x: m.first(x) if x.sum() > 0 else m.second(x),
    "random": lambda m, x: m.first(x) * torch.rand(()).item(),
}


@pytest.mark.parametrize("name", UNFOLLOWABLE)
def test_a_path_that_no_trace_can_follow_is_named(name):
    trainer, data = training.Trainer(Custom(UNFOLLOWABLE[name]), mse_loss), batches()
    with pytest.raises(errors.NotImplemented, match=f"{line_of(UNFOLLOWABLE[name])}.*{name}"):
        [trainer.train_step(batch) for batch in data]
    assert trainer.steps == (0 if name == "random" else 2)


def test_micro_batches_name_the_place():
    parallel = training.Parallel(micro_batches=2)
    trainer = training.Trainer(Custom(BRANCHES["len"]), mse_loss, parallel=parallel)
    with pytest.raises(errors.InvalidArgument, match=line_of(BRANCHES["len"])):
        trainer.train_step(batches()[0])


def test_forward_hooks_apply_whenever_they_come_or_go():
    def change(module, step):
        if step == 0:
            module.first.register_forward_pre_hook(lambda _, inputs: inputs[0] * 3)
        if step == 1:
            module.handle = module.register_forward_hook(lambda _, inputs, y: y.tanh() + inputs[0])
        if step == 3:
            module.handle.remove()

    follow(Custom(lambda m, x: m.first(x)), change=change)


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("register", "place"),
    [
        (lambda m: m.first.register_full_backward_hook, r"module 'first' \(Linear\)"),
        (lambda m: m.first.register_backward_hook, r"module 'first' \(Linear\)"),
        (lambda m: m.register_full_backward_pre_hook, "module Custom"),
        (lambda m: m.first.bias.register_hook, "parameter 'first.bias'"),
        (lambda m: m.first.bias.register_post_accumulate_grad_hook, "parameter 'first.bias'"),
        (lambda m: nn.modules.module.register_module_full_backward_pre_hook, "every module"),
    ],
)
def test_a_backward_hook_is_named(register, place, is_late):
    module = Custom(lambda m, x: m.first(x))
    trainer = training.Trainer(module, mse_loss)
    if is_late:
        trainer.train_step(batches()[0])
    with register(module)(print), pytest.raises(errors.NotImplemented, match=place):
        trainer.train_step(batches()[0])


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, dy: -dy)
    symbolic = staticmethod(lambda graph, x: graph.op("Identity", x))


def hooked(module, x):
    y = module.first(x)
    y.register_hook(torch.neg)
    return y


def clamped(module, x):
    module.first.weight.data.clamp_(-0.1, 0.1)
    return module.first(x)


def averaged(module, x):
    module.average = 0.9 * module.average + 0.1 * x.mean()
    return module.first(x - module.average)


def with_average():
    module = Custom(averaged)
    module.register_buffer("average", torch.zeros(()))
    return module


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Custom(hooked), "in hooked, registers a hook"),
        (lambda: Custom(lambda m, x: Reversed.apply(m.first(x))), "backward method of Reversed"),
        (lambda: Custom(clamped), "in clamped, changes the parameter 'first.weight'"),
        (with_average, "changes its buffer 'average'"),
        (lambda: nn.utils.spectral_norm(nn.Linear(4, 4)), "changes its buffer 'weight_u'"),
        (lambda: nn.BatchNorm1d(4, momentum=None), "give it a momentum"),
    ],
)
def test_what_a_trace_would_leave_out_is_named(make, message):
    module = make()
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(errors.Error, match=message):
        training.Trainer(module, mse_loss).train_step(batches()[0])
    torch.testing.assert_close(module.state_dict(), before, atol=0, rtol=0)


def test_what_acts_only_in_training_is_off_in_evaluation(tmp_path):
    noisy = Custom(lambda m, x: m.first(x) + (torch.randn_like(x) if m.training else 0))
    module = nn.Sequential(noisy, nn.BatchNorm1d(4), timm.layers.DropPath(0.5), nn.Linear(4, 4))
    trainer = training.Trainer(module, mse_loss, training.SGD(0.1))
    for batch in batches():
        trainer.train_step(batch)
        trainer.write_back()
        y = module.eval()(batch["x"]).detach()
        assert trainer.eval_step(batch) == pytest.approx(mse_loss(y, batch["labels"]).item(), 1e-4)
    trainer.export(tmp_path / "a.onnx")
    inputs = {"x": batch["x"].numpy()}
    (exported,) = onward.InferenceSession(tmp_path / "a.onnx").run(None, inputs)
    for actual in (exported, trainer.predict(inputs)["output"]):
        np.testing.assert_allclose(actual, y, atol=1e-4)


def test_a_summed_loss_on_micro_batches():
    module, batch, loss = nn.Linear(4, 4), batches()[0], nn.MSELoss(reduction="sum")
    trainer = training.Trainer(module, loss, parallel=training.Parallel(micro_batches=4))
    loss(module(batch["x"]), batch["labels"]).backward()
    np.testing.assert_allclose(trainer.gradients(batch)["weight"], module.weight.grad, 1e-4)


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_export_with_tied_weights(dynamo, tmp_path):
    table, shared, head = nn.Embedding(11, 6), nn.Linear(6, 6), nn.Linear(6, 11, bias=False)
    head.weight = table.weight
    module = nn.Sequential(table, shared, nn.Tanh(), shared, head).eval()
    ids, labels = torch.randint(11, (2, 3, 5))
    torch.onnx.export(module, (ids,), tmp_path / "a.onnx", dynamo=dynamo, input_names=["ids"])
    trainer = training.Trainer(tmp_path / "a.onnx", "cross_entropy", training.SGD(0.3))
    optimizer = torch.optim.SGD(module.parameters(), 0.3)
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(ids).transpose(1, 2), labels)
        loss.backward()
        optimizer.step()
        assert trainer.train_step({"ids": ids, "labels": labels}) == pytest.approx(
            loss.item(), 1e-4
        )


def language_model(kind):
    sizes = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    more = {
        "bert": {"intermediate_size": 16},
        "llama": {"intermediate_size": 16, "use_cache": False},
        "opt": {"ffn_dim": 16, "word_embed_proj_dim": 16, "use_cache": False},
    }[kind]
    config = transformers.AutoConfig.for_model(kind, **sizes, **more, pad_token_id=0)
    return transformers.AutoModelForSequenceClassification.from_config(config)


@pytest.mark.parametrize("kind", ["bert", "llama", "opt", "resnet10t", "test_vit"])
def test_ordinary_models_are_traced_once(kind, monkeypatch):
    monkeypatch.setattr(Tracer, "_next_engine", lambda *_: pytest.fail("it was traced again"))
    is_text = kind in ("bert", "llama", "opt")
    module = language_model(kind) if is_text else timm.create_model(kind, num_classes=2)
    trainer = training.Trainer(module, "cross_entropy", output="logits" if is_text else None)
    for size, length in ((3, 6), (2, 9), (4, 4)):
        ids = torch.randint(1, 30, (size, length))
        text = {"input_ids": ids, "attention_mask": (ids > 3 * (size - 2)).long()}
        inputs = text if is_text else {"x": torch.randn(size, 3, 160, 160)}
        assert np.isfinite(trainer.train_step(inputs | {"labels": torch.randint(2, (size,))}))
    assert not trainer._evaluator.is_needed(trainer._engine)


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_pythons_random_numbers_are_refused_if_they_matter(draw):
    follow(Custom(lambda m, x: m.second(m.first(x) if draw() < 2 else x)))
    scaled = Custom(lambda m, x: m.second(m.first(x) * draw()))
    with pytest.raises(errors.NotImplemented, match=r"'second' \(Linear\) depends on random"):
        training.Trainer(scaled, mse_loss).train_step(batches()[0])


def test_micro_batches_do_not_evaluate_in_training_mode():
    module = Custom(lambda m, x: m.second(m.first(x) * (2 if m.training else 1)))
    trainer = training.Trainer(module, mse_loss, parallel=training.Parallel(micro_batches=2))
    trainer.train_step(batches()[0])
    with pytest.raises(errors.NotImplemented, match="act only in training"):
        trainer.eval_step(batches()[0])
