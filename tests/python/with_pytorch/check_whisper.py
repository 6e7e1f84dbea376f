"""A tiny Whisper with random weights, against transformers and onnxruntime-genai."""

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from onward import _core, genai
from onward.genai._spectrogram import log_mel

from support import small_safetensors as saved

SAMPLES = saved.tones(7) + np.random.default_rng(0).standard_normal(112_000, np.float32) / 50
IDS = saved.WHISPER_TOKENS


def features(samples, bins=80):
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
    return extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved.whisper(tmp_path_factory.mktemp("whisper"), np.random.default_rng(0))


@pytest.fixture(scope="module")
def reference(folder):
    return transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize(
    ("bins", "samples"), [(80, SAMPLES), (128, np.resize(SAMPLES, 480_000)), (80, SAMPLES[:99])]
)
def test_the_spectrogram(bins, samples):
    np.testing.assert_allclose(log_mel(samples, bins, 3000), features(samples, bins)[0], atol=1e-4)


@pytest.mark.parametrize("form", ["safetensors", "converted", "built"])
def test_the_logits(folder, reference, form, tmp_path):
    if form != "safetensors":
        folder = (genai.convert if form == "converted" else tiny_models.build)(folder, tmp_path)
    model, prompt = genai.Model(folder), [IDS["startoftranscript"], IDS["de"], 5, 6, 7]
    engine, heard = model._engine, features(SAMPLES)
    search = '{"max_new_tokens": 9, "logprobs": 5, "suppress_tokens": []}'
    rules = engine.rules(model._config.original_search.updated(search))
    request = _core.Request(engine, prompt, rules, engine.encode(heard.numpy()))
    while engine.run_for(1):
        pass
    choices = request.take()
    tokens = torch.tensor([prompt + [choice[1] for choice in choices]])
    with torch.no_grad():
        expected = (
            reference(heard, decoder_input_ids=tokens).logits[0, 4:-1].log_softmax(-1).topk(5)
        )
    actual = np.array([choice[4] for choice in choices])
    assert actual[..., 0].tolist() == expected.indices.tolist()
    np.testing.assert_allclose(actual[..., 1], expected.values, atol=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("has_times", [False, True])
def test_the_language_and_the_rules_of_timestamps(folder, reference, has_times, beams):
    whisper, heard = genai.load(folder)._whisper, features(SAMPLES)
    memories = whisper._engine.encode(heard.numpy())
    language, _ = whisper._first_impression(memories)
    assert IDS[language] == reference.detect_language(heard)
    expected = reference.generate(
        heard,
        task="transcribe",
        return_timestamps=has_times,
        num_beams=beams,
        force_unique_generate_call=True,
    )[0].tolist()
    prompt = expected[: 3 if has_times else 4]
    search = {"first_timestamp_token_id": IDS["notimestamps"] + 1 if has_times else -1}
    choices = whisper._decode(memories, prompt, search | {"num_beams": beams})
    assert prompt + [choice[1] for choice in choices if choice[1] >= 0] == expected
