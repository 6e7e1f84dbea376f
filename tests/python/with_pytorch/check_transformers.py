"""Training the models of transformers as they load: in 16 bits, with SDPA and their own loss."""

import numpy as np
import onward
import pytest
import tiny_models
import torch
import transformers
from onward import training


@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma3_text", "gpt2"])
def test_it_trains_and_then_needs_no_labels(kind, dtype, has_mask, rng, tmp_path):
    config = transformers.AutoConfig.for_model(kind, **tiny_models.SIZES, head_dim=16)
    module = transformers.AutoModelForCausalLM.from_config(config).to(dtype).eval()

    def inputs(*shape):
        ids = rng.integers(3, tiny_models.VOCABULARY, shape)
        return {"input_ids": ids} | ({"attention_mask": np.ones_like(ids)} if has_mask else {})

    def labelled(batch):
        return batch | {"labels": batch["input_ids"]}

    batch, trainer = inputs(2, 9), training.Trainer(module, "loss")
    untraced = trainer.predict(batch)["logits"]
    expected = module(**{name: torch.from_numpy(x) for name, x in labelled(batch).items()})
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    assert trainer.eval_step(labelled(batch)) == pytest.approx(expected.loss.item(), abs=tolerance)
    np.testing.assert_allclose(np.float32(trainer.predict(batch)["logits"]), untraced, 0, tolerance)
    trainer.train_step(labelled(inputs(3, 7)))
    trainer.export(tmp_path / "a.onnx")
    (logits,) = onward.InferenceSession(tmp_path / "a.onnx").run(None, batch)
    actual = trainer.predict(batch)["logits"]
    np.testing.assert_allclose(np.float32(logits), np.float32(actual), 0, tolerance)
