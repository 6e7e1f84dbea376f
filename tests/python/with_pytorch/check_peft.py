"""LoRA beside PEFT, on tiny models of each family."""

import numpy as np
import peft
import pytest
import tiny_models
import torch
import transformers
from check_families import FAMILIES, expected_logits, logits_of

# isort: split
from onward import genai, training


def batches(count):
    rng = np.random.default_rng(0)
    for i in range(count):
        ids = rng.integers(3, tiny_models.VOCABULARY, (2, 30 + i % 3))
        yield {"input_ids": ids, "labels": np.where(rng.random(ids.shape) < 0.3, -100, ids)}


def losses_in_pytorch(module, given, rate):
    optimizer = torch.optim.AdamW(module.parameters(), rate, weight_decay=0)
    for batch in given:
        optimizer.zero_grad()
        loss = module(**{name: torch.from_numpy(x) for name, x in batch.items()}).loss
        loss.backward()
        optimizer.step()
        yield loss.item()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_losses_are_pefts_and_each_reads_the_others_adapter(name, tmp_path):
    folder = tmp_path / "model"
    reference = tiny_models.make(name.split()[0], folder, **FAMILIES[name])
    trainer = training.Trainer(folder, optimizer=training.AdamW(1e-3), lora=4)
    trainer.save_adapter(tmp_path / "ours")
    module = peft.PeftModel.from_pretrained(reference, tmp_path / "ours", is_trainable=True).eval()
    sizes = [x.numel() for x in module.parameters() if x.requires_grad]
    assert sum(sizes) == sum(x.size for x in trainer.parameters().values())
    expected = list(losses_in_pytorch(module, batches(20), 1e-3))
    assert [trainer.train_step(batch) for batch in batches(20)] == pytest.approx(expected, abs=1e-3)

    module.save_pretrained(tmp_path / "theirs")
    adapted = genai.load(folder, adapter=tmp_path / "theirs")._model
    np.testing.assert_allclose(logits_of(adapted), expected_logits(module), 0, 2e-3)


def test_pefts_scales_and_patterns_are_followed(tmp_path):
    config = peft.LoraConfig(
        r=4,
        use_rslora=True,
        init_lora_weights=False,
        target_modules=["q_proj", "v_proj", "down_proj"],
        rank_pattern={"v_proj": 2},
        alpha_pattern={"layers.1.mlp.down_proj": 3},
    )
    module = peft.get_peft_model(tiny_models.make("llama", tmp_path / "model"), config).eval()
    module.save_pretrained(tmp_path / "adapter")
    adapted = genai.load(tmp_path / "model", adapter=tmp_path / "adapter")._model
    np.testing.assert_allclose(logits_of(adapted), expected_logits(module), 0, 2e-3)


def test_a_modules_adapter_loads_in_peft(tmp_path):
    module = transformers.BertForSequenceClassification(
        transformers.BertConfig(**tiny_models.SIZES)
    )
    batch = {"input_ids": next(batches(1))["input_ids"], "labels": np.array([0, 1])}
    trainer = training.Trainer(module, "loss", training.AdamW(0.01), lora=2)
    for _ in range(3):
        trainer.train_step(batch)
    trainer.save_adapter(tmp_path)
    expected = trainer.predict(batch)["logits"]
    adapted = peft.PeftModel.from_pretrained(module, tmp_path).eval()
    actual = adapted(input_ids=torch.from_numpy(batch["input_ids"])).logits
    np.testing.assert_allclose(actual.detach(), expected, 0, 1e-5)
