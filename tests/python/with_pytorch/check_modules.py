"""Training a torch.nn.Module, beside PyTorch itself."""

import copy

import numpy as np
import onward
import pytest
import torch
import transformers
from onward import training
from torch import nn
from torch.nn.functional import cross_entropy


@pytest.fixture(autouse=True)
def seeded(rng):
    torch.manual_seed(rng.integers(2**31))


def network():
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.BatchNorm1d(16), nn.Linear(16, 3))


def batches(count):
    return [
        {"x": torch.randn(8 + i % 3, 4), "labels": torch.randint(3, (8 + i % 3,))}
        for i in range(count)
    ]


def assert_same_state(module, twin, tolerance=1e-5):
    for name, expected in twin.state_dict().items():
        if expected.is_floating_point():
            torch.testing.assert_close(module.state_dict()[name], expected, atol=tolerance, rtol=0)


def assert_same_gradients(trainer, batch, module, loss):
    actual = trainer.gradients(batch)
    loss.backward()
    expected = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
    torch.testing.assert_close({k: torch.from_numpy(x) for k, x in actual.items()}, expected)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("SGD", {"lr": 0.05}),
        ("SGD", {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.01}),
        ("SGD", {"lr": 0.02, "momentum": 0.8, "nesterov": True}),
        ("Adam", {"lr": 0.01, "weight_decay": 0.05}),
        ("AdamW", {"lr": 0.01, "weight_decay": 0.1, "betas": (0.8, 0.99), "eps": 1e-6}),
    ],
)
@pytest.mark.parametrize("limit", [None, 0.3])
def test_fifty_steps_follow_pytorch(name, numbers, limit):
    module = network()
    twin = copy.deepcopy(module)
    trainer = training.Trainer(
        module, nn.CrossEntropyLoss(), getattr(training, name)(**numbers), max_grad_norm=limit
    )
    optimizer = getattr(torch.optim, name)(twin.parameters(), **numbers)
    for batch in batches(50):
        optimizer.zero_grad()
        loss = cross_entropy(twin(batch["x"]), batch["labels"])
        loss.backward()
        if limit:
            nn.utils.clip_grad_norm_(twin.parameters(), limit)
        optimizer.step()
        assert trainer.train_step(batch) == pytest.approx(loss.item(), abs=1e-4)
    trainer.write_back()
    assert_same_state(module, twin, 1e-4)


def test_the_module_is_exported_late_and_left_alone(tmp_path):
    module = network().eval()
    module[0].bias.requires_grad = False
    twin, (first, second) = copy.deepcopy(module), batches(2)
    trainer = training.Trainer(module, "cross_entropy", frozen="3.bias")
    with pytest.raises(onward.errors.Fail, match="not been exported yet"):
        trainer.export(tmp_path / "a.onnx")
    expected = cross_entropy(module(first["x"]), first["labels"]).item()
    assert trainer.eval_step(first) == pytest.approx(expected, 1e-5)
    trainer.train_step(first)
    assert set(trainer.parameters()) == {"0.weight", "2.weight", "2.bias", "3.weight"}
    assert not module.training
    assert_same_state(module, twin, 0)

    trainer.save_checkpoint(tmp_path / "a.ckpt")
    resumed = training.Trainer(twin, "cross_entropy", frozen="3.bias")
    resumed.load_checkpoint(tmp_path / "a.ckpt")
    assert resumed.steps == 1
    assert resumed.train_step(second) == trainer.train_step(second)
    trainer.export(tmp_path / "a.onnx")
    trainer.write_back()
    (y,) = onward.InferenceSession(tmp_path / "a.onnx").run(None, {"x": first["x"].numpy()})
    np.testing.assert_allclose(y, module(first["x"]).detach(), atol=1e-5)


def test_a_refused_state_does_not_take_an_earlier_one_with_it():
    (batch,) = batches(1)
    trainer = training.Trainer(network(), "cross_entropy")
    trainer.train_step(batch)
    resumed = training.Trainer(network(), "cross_entropy")
    resumed.load_state_dict(trainer.state_dict())
    resumed.load_state_dict({"0.bias": np.zeros(1, np.float32)}, strict=False)
    with pytest.raises(onward.errors.InvalidArgument, match="another model"):
        resumed.train_step(batch)
    assert resumed.train_step(batch) == trainer.train_step(batch)


class Stopping(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.cell = nn.Embedding(5, 4, padding_idx=0), nn.LSTM(4, 4, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True)
        self.gain, self.unused = nn.Parameter(torch.tensor(2.0)), nn.Linear(2, 2)

    def forward(self, ids):
        h = self.attention(self.cell(self.table(ids))[0])
        with torch.no_grad():
            size = h.abs().mean()
        return h * h.detach() * self.gain / size, h.mean()


def test_gradients_stop_where_pytorch_stops_them(tmp_path):
    def loss(outputs, labels):
        return (outputs[0] - labels).square().mean() + outputs[1]

    module = Stopping()
    trainer = training.Trainer(module, loss)
    for size, length in ((3, 6), (2, 6)):
        batch = {
            "ids": torch.arange(size * length).view(size, length) % 5,
            "labels": torch.randn(size, length, 4),
        }
        module.zero_grad()
        assert_same_gradients(trainer, batch, module, loss(module(batch["ids"]), batch["labels"]))
    trainer.export(tmp_path / "a.onnx")
    assert b"ai.onward" not in (tmp_path / "a.onnx").read_bytes()


@pytest.mark.parametrize("own_loss", [True, False])
def test_a_transformers_model_with_tied_weights(own_loss):
    config = transformers.GPT2Config(
        vocab_size=20,
        n_embd=16,
        n_layer=1,
        n_head=2,
        resid_pdrop=0,
        embd_pdrop=0,
        attn_pdrop=0,
        bos_token_id=0,
        eos_token_id=0,
    )
    module = transformers.GPT2LMHeadModel(config)

    def loss(outputs, labels):
        return cross_entropy(outputs.logits.transpose(1, 2), labels)

    trainer = training.Trainer(module, "loss" if own_loss else loss)
    for shape in ((2, 7), (3, 5)):
        ids = torch.randint(20, shape)
        module.zero_grad()
        expected = module(ids, labels=ids).loss if own_loss else loss(module(ids), ids)
        assert_same_gradients(trainer, {"input_ids": ids, "labels": ids}, module, expected)


def test_what_cannot_be_exported_is_named():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, dy: -dy)

    class Adversary(nn.Linear):
        def forward(self, x):
            return Reversed.apply(super().forward(x))

    with pytest.raises(onward.errors.Fail, match="cannot export the module"):
        training.Trainer(Adversary(4, 3), "cross_entropy").train_step(batches(1)[0])
