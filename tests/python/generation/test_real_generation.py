"""Real language models, against transformers and onnxruntime-genai."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime_genai
import pytest
from onward import genai

from models import derived, language_models
from models.language_models import SMOLLM2
from support.helpers import cosine
from support.paths import TESTS
from support.small_language_models import engine, run, set_accuracy_level

pytestmark = pytest.mark.full

PROMPTS = [
    "Hi",
    "The capital of France is",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):",
    "Translate to German: The house is small.",
    "What is 12 times 12?",
    "List three fruits:",
    "Water boils at",
    "Summarize: The meeting was moved to Friday because two people were ill.",
    "Why is the sky blue?",
    "Dear neighbour,",
    "Is this review good or bad? The food was cold and nobody smiled.",
    "In 1969, the first people",
    "¿Dónde está la biblioteca? 😀",
    "A haiku about winter:",
    "1, 1, 2, 3, 5, 8,",
    "Name the largest planet.",
    "To make bread, you need",
    "Say goodbye.",
    "Question: Who wrote Hamlet? Answer:",
]
SEARCHES = [
    {"max_new_tokens": 24},
    {"max_new_tokens": 16, "num_beams": 4, "early_stopping": False},
    {
        "max_new_tokens": 12,
        "num_beams": 2,
        "early_stopping": True,
        "length_penalty": 0.7,
        "min_new_tokens": 3,
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 2,
    },
]


def prompts_for(folder):
    """A model that can chat gets every other prompt as a message, so that some sequences end."""
    tokenizer = genai.Tokenizer(folder)
    tokenizer.update_options(add_special_tokens=True)
    texts = list(PROMPTS)
    if (folder / "chat_template.jinja").exists():
        texts[::2] = (
            tokenizer.apply_chat_template([{"role": "user", "content": x}]) for x in texts[::2]
        )
    return [tokenizer.encode(text).tolist() for text in texts]


def by_transformers(name, prompts):
    """Return what transformers generates. That takes minutes, so the result is cached."""
    request = json.dumps([prompts, SEARCHES])
    python = Path(os.environ["ONWARD_TORCH"]) / "bin" / "python"
    command = [python, TESTS / "with_pytorch/generate.py", name]

    def write(path):
        path.write_text(subprocess.check_output(command, input=request, text=True))

    key = hashlib.sha256((name + request).encode()).hexdigest()[:16]
    return json.loads(derived.derive(f"transformers-{key}", write, ".json").read_text())


@pytest.mark.parametrize(
    ("name", "maker"),
    [
        (SMOLLM2, "builder"),
        *((x, "optimum") for x in (SMOLLM2, "distilbert/distilgpt2", "google/flan-t5-small")),
    ],
)
def test_token_for_token_alone_and_in_a_batch(name, maker):
    folder = language_models.built("fp32") if maker == "builder" else language_models.exported(name)
    model, prompts = genai.Model(folder), prompts_for(folder)
    for search, expected in zip(SEARCHES, by_transformers(name, prompts), strict=True):
        assert [run(engine(model, **search), [prompt])[0] for prompt in prompts] == expected
        assert run(engine(model, **search), prompts) == expected


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_int4_logits_are_onnxruntimes(accuracy_level, tmp_path):
    folder = shutil.copytree(language_models.built("int4"), tmp_path / "model")
    set_accuracy_level(folder, accuracy_level)
    models = {api: api.Model(str(folder)) for api in (genai, onnxruntime_genai)}
    own, theirs = [], []
    for prompt in prompts_for(folder):
        generators = [api.Generator(x, api.GeneratorParams(x)) for api, x in models.items()]
        for _ in range(4):
            for generator, logits in zip(generators, (own, theirs), strict=True):
                generator.append_tokens(np.int32(prompt))
                logits.append(generator.get_logits())
            prompt = [theirs[-1].argmax()]
    whole, least = cosine(np.array(own), np.array(theirs)), min(map(cosine, own, theirs))
    print(f"the cosine is {whole:.6f}, and that of the worst token {least:.6f}")
    assert whole >= 0.999
    # Rounding to 8 bits magnifies last bits. Even onnxruntime's own logits for one token have a
    # cosine of only 0.994 between a prompt read at once and the same read token by token.
    assert least >= (0.999999 if accuracy_level == 0 else 0.98)


def test_optimums_exports_of_many_families_are_paged():
    script = TESTS / "with_pytorch/export_families.py"
    python = Path(os.environ["ONWARD_CLIENTS"]) / "bin" / "python"
    key = hashlib.sha256(script.read_bytes()).hexdigest()[:16]
    root = derived.derive(
        f"families-{key}", lambda x: subprocess.check_call([python, script, x]), ""
    )
    unpaged = []
    for path in sorted(root.glob("*/expected.npz")):
        model, expected = genai.Model(path.parent), np.load(path)
        generator = engine(model)
        generator.append([expected["tokens"][:50].tolist()])
        generator.append([expected["tokens"][50:].tolist()])
        error = np.abs(generator.logits(20)[0] - expected["logits"][50:]).max()
        limit = 2e-2 if "float16" in path.parent.name else 1e-4
        assert error < limit * np.abs(expected["logits"]).max(), path
        unpaged += [] if model._engine.is_paged else [path.parent.name]
    assert unpaged == ["bloom"]


def test_text_from_each_kind_of_model():
    assert "Paris" in genai.load(language_models.built("int4")).chat(
        "What is the capital of France?"
    )
    translator = genai.load(language_models.exported("google/flan-t5-small"))
    assert translator.generate("Translate to German: The house is small.").startswith(
        "Das Haus ist"
    )
