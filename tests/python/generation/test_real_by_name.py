"""Real models, straight from their names, against transformers."""

import difflib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai
import pytest
import safetensors.numpy
import soundfile
from onward import genai

from models import language_models, recordings
from models.language_models import SMOLLM2
from support.paths import ROOT
from with_pytorch.test_pytorch import HOME as TORCH

pytestmark = pytest.mark.full

QUESTIONS = ["What is the capital of France?", "Why is the sky blue?", "Write a haiku about rain."]
CHAT = """
import json, sys, torch, transformers as t
model = t.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
tokenizer, messages = t.AutoTokenizer.from_pretrained(sys.argv[1]), []
for question in sys.argv[2:]:
    messages.append({"role": "user", "content": question})
    given = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    tokens = model.generate(**given, max_new_tokens=64)[0, given["input_ids"].shape[1] :]
    reply = tokenizer.decode(tokens, skip_special_tokens=True)
    messages.append({"role": "assistant", "content": reply})
print(json.dumps([message["content"] for message in messages[1::2]]))
"""
TRANSCRIBE = """
import json, sys, torch, soundfile, transformers as t
model = t.WhisperForConditionalGeneration.from_pretrained(sys.argv[1])
processor = t.WhisperProcessor.from_pretrained(sys.argv[1])
def hear(path):
    heard = processor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt")
    return processor.decode(model.generate(heard.input_features)[0], skip_special_tokens=True)
print(json.dumps([hear(path).strip() for path in sys.argv[2:]]))
"""
WITHOUT_PEERS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "onnx", "onnxruntime", "safetensors"]))
from onward._cli import main
sys.exit(main())
"""


def by_transformers(program, *arguments):
    return json.loads(subprocess.check_output([TORCH / "bin/python", "-c", program, *arguments]))


@pytest.mark.parametrize("name", [SMOLLM2, SMOLLM2.replace("135M", "360M")])
def test_chat_gives_the_text_of_transformers(name):
    command = [sys.executable, "-c", WITHOUT_PEERS, "chat", name, "--max-new-tokens=64", "--json"]
    printed = subprocess.check_output(command, input="\n".join(QUESTIONS), text=True)
    replies = [json.loads(line)["text"] for line in printed.splitlines()]
    assert replies == by_transformers(CHAT, name, *QUESTIONS)


def test_gpt2_gives_the_text_of_its_export():
    models = (
        genai.load("distilbert/distilgpt2", variant="safetensors"),
        genai.load(language_models.exported("distilbert/distilgpt2")),
    )
    own, expected = (model.generate(QUESTIONS, max_new_tokens=40) for model in models)
    assert own == expected


def as_q4_0(source, folder):
    """Round the weights as llama-quantize does, which gives this model's embeddings 8 bits."""
    import gguf

    def rounded(name, tensor):
        kind = gguf.GGMLQuantizationType["Q8_0" if "embed" in name else "Q4_0"]
        return gguf.dequantize(gguf.quantize(tensor, kind), kind) if tensor.ndim == 2 else tensor

    shutil.copy(source / "config.json", folder)
    tensors = safetensors.numpy.load_file(source / "model.safetensors")
    tensors = {name: rounded(name, x.astype(np.float32)) for name, x in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


def test_int4_diverges_no_more_than_q4_0(tmp_path):
    folder = genai.Config(SMOLLM2, variant="safetensors")._parsed.folder
    paths = (ROOT / "LICENSE", ROOT / "docs/architecture.md", Path(os.__file__))
    texts = [genai.Tokenizer(folder).encode(path.read_text())[:512] for path in paths]

    def logprobs(config):
        model = genai.Model(config)
        for tokens in texts:
            generator = genai.Generator(model, genai.GeneratorParams(model))
            generator.append_tokens(tokens)
            scores = generator.get_output("logits")[0].astype(float)
            yield scores - np.log(np.exp(scores).sum(1, keepdims=True))

    exact = list(logprobs(genai.Config(folder, variant="safetensors")))
    configs = [genai.Config(folder, quantize=x) for x in ("int8", "int4")] + [
        as_q4_0(folder, tmp_path)
    ]
    int8, int4, q4_0 = (
        np.mean([(np.exp(p) * (p - q)).sum(1) for p, q in zip(exact, logprobs(x), strict=True)])
        for x in configs
    )
    print(f"KL divergence: int8 {int8:.4f}, int4 {int4:.4f}, Q4_0 {q4_0:.4f}")
    assert 10 * int8 < int4 <= q4_0


CLIPS = sorted(recordings.DATA.glob("*/*.wav"))


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "openai/whisper-base"])
def test_whisper_gives_the_words_of_transformers(name):
    model = genai.load(name, variant="safetensors")
    assert len(CLIPS) == 10
    assert [model.transcribe(x).text for x in CLIPS] == by_transformers(TRANSCRIBE, name, *CLIPS)


def test_each_export_of_whisper_hears_the_same(tmp_path):
    name = "openai/whisper-tiny"
    exports = [
        genai.convert(name, tmp_path),
        language_models.built("fp32", name),
        language_models.exported(name, "automatic-speech-recognition-with-past"),
    ]
    expected = genai.load(name).transcribe(CLIPS[-2], timestamps=True).segments
    for folder in exports:
        assert genai.load(folder).transcribe(CLIPS[-2], timestamps=True).segments == expected

    model = onnxruntime_genai.Model(str(tmp_path))
    processor = model.create_multimodal_processor()
    prompt = ["<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"]
    generator = onnxruntime_genai.Generator(model, onnxruntime_genai.GeneratorParams(model))
    generator.set_inputs(processor(prompt, audios=onnxruntime_genai.Audios.open(str(CLIPS[-2]))))
    while not generator.is_done():
        generator.generate_next_token()
    assert "more respectable than he was" in processor.decode(generator.get_sequence(0))


def test_a_telephone_or_a_studio_recording_has_the_same_words(tmp_path):
    import soxr

    model, samples = genai.load("openai/whisper-base"), recordings.sentence("leisure")
    for name, rate in (("a.mp3", 44_100), ("a.ogg", 48_000), ("a.wav", 8000)):
        soundfile.write(
            tmp_path / name, np.tile(soxr.resample(samples, 16_000, rate)[:, None], 2), rate
        )
        result = model.transcribe(tmp_path / name)
        assert (result.language, "leisure to consider" in result.text) == ("en", True)


@pytest.mark.parametrize("longest_gap", [0.5, 3])
@pytest.mark.parametrize("name", ["openai/whisper-tiny", "openai/whisper-base"])
def test_ten_minutes_lose_no_sentence(name, longest_gap, tmp_path):
    said = recordings.join(tmp_path / "long.flac", 600, longest_gap)
    text = genai.load(name).transcribe(tmp_path / "long.flac").text.lower()
    heard = re.findall("|".join(recordings.SENTENCES), text)
    assert list(difflib.unified_diff(said, heard)) == []
