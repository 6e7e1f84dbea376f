"""Whole models' gradients and loss curves, against PyTorch's."""

import copy
import io

import numpy as np
import pytest
import timm
import torch
import transformers
from onward import InferenceSession, training

import onnx

VOCABULARY = 50


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def text_batch(rng, size=4, length=20):
    mask = np.arange(length) < rng.integers(length // 2, length + 1, (size, 1))
    mask[0, -1] = False
    return {
        "input_ids": rng.integers(1, VOCABULARY, mask.shape) * mask,
        "attention_mask": mask.astype(np.int64),
    }


def bert(dropout=0.0, attention="eager"):
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=96,
        num_labels=3,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        attn_implementation=attention,
        initializer_range=0.1,
    )
    return Logits(transformers.BertForSequenceClassification(config))


def gpt2(dropout=0.0, attention="eager"):
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=48,
        n_layer=2,
        n_head=4,
        n_positions=64,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
        resid_pdrop=dropout,
        embd_pdrop=dropout,
        attn_pdrop=dropout,
        attn_implementation=attention,
        initializer_range=0.1,
    )
    return Logits(transformers.GPT2LMHeadModel(config))


def resnet(dropout=0.0, attention=None):
    return timm.create_model("resnet18", num_classes=3, drop_rate=dropout, zero_init_last=False)


def batch_for(make, rng):
    if make is resnet:
        return {
            "x": rng.standard_normal((4, 3, 40, 40), np.float32),
            "labels": rng.integers(0, 3, 4),
        }
    batch = text_batch(rng)
    if make is bert:
        return batch | {"labels": rng.integers(0, 3, 4)}
    following = np.roll(batch["input_ids"], -1, axis=1)
    return batch | {"labels": np.where(following == 0, -100, following)}


def inputs_of(batch):
    return {name: torch.from_numpy(x) for name, x in batch.items() if name != "labels"}


def loss_of(module, batch):
    logits = module(*inputs_of(batch).values())
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, -2), torch.from_numpy(batch["labels"]).flatten()
    )


def exported(module, batch, **options):
    inputs, file = inputs_of(batch), io.BytesIO()
    axes = {name: [0] if x.is_floating_point() else [0, 1] for name, x in inputs.items()}
    mode = torch.onnx.TrainingMode.PRESERVE
    torch.onnx.export(
        copy.deepcopy(module),
        tuple(inputs.values()),
        file,
        dynamo=False,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_axes=axes,
        training=mode,
        do_constant_folding=False,
        **options,
    )
    return onnx.load_from_string(file.getvalue())


def assert_gradients(actual, module, batch):
    """Assert that the gradients are PyTorch's, and return PyTorch's loss."""
    loss = loss_of(module, batch)
    loss.backward()
    expected = {name: p.grad.numpy() for name, p in module.named_parameters()}
    assert actual.keys() == expected.keys()
    largest = max(np.abs(x).max() for x in expected.values())
    shares = []
    for name, want in expected.items():
        shares.append(
            np.abs(actual[name] - want).max() / (1e-4 * np.abs(want).max() + 1e-6 * largest)
        )
        assert shares[-1] <= 1, name
    print(f"\nThe worst of {len(shares)} tensors uses {max(shares):.1%} of its tolerance")
    return loss.item()


@pytest.fixture(autouse=True)
def seeded(rng):
    torch.manual_seed(rng.integers(2**31))


def keep_from_corners(module, batch):
    """Rounding can flip a Relu or a maximum, which changes gradients by far more than rounding.

    So this moves the weights until no such choice is a close one.
    """
    latest, moved = [], []

    def nudge(weights, is_close):
        channels = is_close.transpose(0, 1).flatten(1).any(dim=1)
        if channels.any() and not moved:
            moved.append(weights)
            weights.data[channels] += 1e-3 * torch.randn_like(weights[channels])

    def check_pool(_, inputs):
        padded = torch.nn.functional.pad(inputs[0], (1, 1, 1, 1))
        top = padded.unfold(2, 3, 2).unfold(3, 3, 2).flatten(4).topk(2).values
        nudge(module.conv1.weight, (top[..., 0] > 0) & (top[..., 0] - top[..., 1] < 1e-5))

    hooks = []
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            hooks.append(part.register_forward_hook(lambda norm, *_: latest.append(norm)))
        if isinstance(part, torch.nn.ReLU):
            hooks.append(
                part.register_forward_pre_hook(
                    lambda _, x: nudge(latest[-1].bias, x[0].abs() < 2e-4)
                )
            )
        if isinstance(part, torch.nn.MaxPool2d):
            hooks.append(part.register_forward_pre_hook(check_pool))
    with torch.no_grad():
        loss_of(module, batch)
        while moved:
            moved.clear()
            loss_of(module, batch)
    for hook in hooks:
        hook.remove()


def prepared(make, rng, **settings):
    module, batch = make(**settings).train(), batch_for(make, rng)
    keep_from_corners(module, batch)
    return module, batch


MODELS = [(resnet, None), (bert, "eager"), (bert, "sdpa"), (gpt2, "eager"), (gpt2, "sdpa")]


@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize(("make", "attention"), MODELS)
def test_gradients(make, attention, opset, rng):
    module, batch = prepared(make, rng, attention=attention)
    trainer = training.Trainer(
        exported(module, batch_for(make, rng), opset_version=opset), "cross_entropy"
    )
    loss = assert_gradients(trainer.gradients(batch), module, batch)
    assert trainer.train_step(batch) == pytest.approx(loss, 1e-5)


@pytest.mark.parametrize("make", [resnet, bert, gpt2])
def test_gradients_with_live_dropout(make, rng, monkeypatch):
    """PyTorch is handed the masks that Onward drew."""
    module, batch = prepared(make, rng, dropout=0.2)
    model = exported(module, batch, opset_version=17)
    names = [node.output[1] for node in model.graph.node if node.op_type == "Dropout"]
    model.graph.output.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.BOOL, None) for name in names
    )
    trainer = training.Trainer(
        model, "cross_entropy", output="logits", extra_outputs=names, recompute=make is gpt2
    )
    gradients = trainer.gradients(batch)
    loss, *masks = trainer.train_step(batch)
    assert masks
    assert not any(mask.all() for mask in masks)
    monkeypatch.setattr(
        torch.nn.functional, "dropout", lambda x, *_, **__: x * torch.from_numpy(masks.pop(0)) / 0.8
    )
    assert assert_gradients(gradients, module, batch) == pytest.approx(loss, 1e-5)
    assert not masks


@pytest.mark.parametrize("make", [resnet, bert, gpt2])
def test_gradient_model(make, rng):
    module, batch = prepared(make, rng)
    model = exported(module, batch, opset_version=17)
    shape = [None] * batch["labels"].ndim
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("labels", onnx.TensorProto.INT64, shape)
    )
    order = [0, 1] if len(shape) == 1 else [0, 2, 1]
    ending = f"""g () => () {{ by_class = Transpose<perm = {order}>(logits)
        loss = SoftmaxCrossEntropyLoss<ignore_index = -100>(by_class, labels) }}"""
    model.graph.node.extend(onnx.parser.parse_graph(ending).node)
    names = [name for name, _ in module.named_parameters()]
    result = training.gradient_model(model, "loss", names)
    onnx.checker.check_model(result)
    gradients = InferenceSession(result.SerializeToString()).run(None, batch)[1:]
    assert_gradients(dict(zip(names, gradients, strict=True)), module, batch)


def test_a_small_berts_loss_curve(rng):
    """The class is the first word's remainder by 3."""
    module, batches = bert().train(), [text_batch(rng, 16) for _ in range(200)]
    batches = [batch | {"labels": batch["input_ids"][:, 1] % 3} for batch in batches]
    model, curves = exported(module, batches[0], opset_version=17), {}
    for precision in ("fp32", "bf16", "fp16"):
        trainer = training.Trainer(
            model, "cross_entropy", training.AdamW(1e-3, weight_decay=0.01), precision=precision
        )
        curves[precision] = np.array([trainer.train_step(batch) for batch in batches])
    optimizer, expected = torch.optim.AdamW(module.parameters(), 1e-3, weight_decay=0.01), []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(module, batch)
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    gaps = {name: np.abs(curve - expected).max() for name, curve in curves.items()}
    first, last = np.mean(expected[:10]), np.mean(expected[-10:])
    print(f"\nFrom {first:.3f} to {last:.3f}; largest gaps: {gaps}")
    assert last < first / 2
    assert gaps["fp32"] < 1e-3
    assert gaps["fp32"] < min(gaps["bf16"], gaps["fp16"])
    assert max(gaps["bf16"], gaps["fp16"]) < 0.1
