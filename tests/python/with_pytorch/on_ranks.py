"""Transformers' own BERT and GPT-2, as exports and as modules. It runs on every rank at once."""

import numpy as np
import pytest
import torch
from check_models import batch_for, bert, exported, gpt2
from onward import training

from training.on_ranks.together import assert_near, each_layout, follow, pair, with_ignored_labels


def batches(make, rng):
    def batch():
        parts = [batch_for(make, rng) for _ in range(3)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    return [with_ignored_labels(batch(), rng) for _ in range(20)]


@each_layout
@pytest.mark.parametrize("make", [bert, gpt2])
def test_an_export(make, layout, rng):
    torch.manual_seed(0)
    data = batches(make, rng)
    model = exported(make().eval(), data[0])
    spread, alone = trainers = pair(layout, model, "cross_entropy", training.SGD(0.01))
    follow(trainers, data)
    assert_near(spread.parameters(), alone.parameters())
    follow(pair(layout, model, "cross_entropy", training.AdamW(1e-4)), data)


@each_layout
def test_a_module_with_pytorchs_loss(layout, rng):
    def loss(logits, labels):
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())

    torch.manual_seed(0)
    module = gpt2()
    spread, alone = trainers = pair(layout, module, loss, training.SGD(0.01))
    follow(trainers, batches(gpt2, rng)[:5])
    assert_near(spread.parameters(), alone.parameters())
    spread.write_back()
    assert_near(
        {name: x.detach().numpy() for name, x in module.named_parameters()}, alone.parameters()
    )
