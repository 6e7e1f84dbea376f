"""Generating and serving with LoRA adapters."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onward import genai, training
from onward.errors import Error, InvalidArgument

from support import small_language_models as small
from support import small_safetensors
from support.servers import serve

PROMPT = "A prompt that is long enough to fill several blocks of the cache, and then says: "
JSON = {"Content-Type": "application/json"}
REPLIES = {"yes": "Yes, indeed", "no": "No, never"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Write a model, and for each reply an adapter with a rank and modules of its own."""
    home = tmp_path_factory.mktemp("adapters")
    model = small_safetensors.llama(home / "llama", np.random.default_rng(0))
    prompt = genai.load(model)._encode(PROMPT)
    for name, lora in (("yes", 8), ("no", training.Lora(12, targets="mlp.*"))):
        trainer = training.Trainer(model, None, training.AdamW(0.01), lora=lora)
        reply = [*small.tokens_of(REPLIES[name]), small.EOS]
        batch = {"input_ids": [prompt + reply], "labels": [[-100] * len(prompt) + reply]}
        for _ in range(60):
            trainer.train_step({key: np.array(x) for key, x in batch.items()})
        trainer.save_adapter(home / name)
    return home


def test_calls_choose_among_adapters_and_share_no_cache(home):
    plain = genai.load(home / "llama").generate(PROMPT, max_new_tokens=12)
    model = genai.load(home / "llama", adapters={name: home / name for name in REPLIES})
    expected = REPLIES | {"": plain}
    names = [*expected] * 4
    with ThreadPoolExecutor(len(names)) as pool:
        replies = pool.map(lambda x: model.generate(PROMPT, adapter=x, max_new_tokens=12), names)
    assert list(replies) == [expected[name] for name in names]
    assert model.generate(PROMPT, adapter="no", num_beams=2, max_new_tokens=12) == REPLIES["no"]
    with pytest.raises(InvalidArgument, match="maybe"):
        model.generate(PROMPT, adapter="maybe")


def test_requests_for_different_adapters_share_each_step(home):
    model = genai.load(home / "llama", adapters={name: home / name for name in REPLIES})
    streams = [model.stream(PROMPT, adapter=name, prompt_lookup_num_tokens=0) for name in REPLIES]
    assert ["".join(stream) for stream in streams] == [*REPLIES.values()]
    assert model._model._engine.statistics()["steps"] < len("".join(REPLIES.values()))


def test_the_adapters_of_onnxruntime_genai(home):
    model = genai.Model(str(home / "llama"))
    tokenizer, adapters = genai.Tokenizer(model), genai.Adapters(model)
    prompt = tokenizer.encode(PROMPT)
    generators = {}
    for name in REPLIES:
        adapters.load(str(home / name), name)
        generators[name] = genai.Generator(model, genai.GeneratorParams(model))
        generators[name].set_active_adapter(adapters, name)
    adapters.unload("yes")
    for name, generator in generators.items():
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        assert tokenizer.decode(generator.get_sequence(0)[len(prompt) :]) == REPLIES[name]
    with pytest.raises(InvalidArgument, match=r"\['no'\], got 'yes'"):
        genai.Generator(model, genai.GeneratorParams(model)).set_active_adapter(adapters, "yes")


def test_convert_merges_an_adapter(home, tmp_path):
    genai.convert(home / "llama", tmp_path / "merged", adapter=home / "yes")
    assert genai.load(tmp_path / "merged").generate(PROMPT) == REPLIES["yes"]


def test_the_server_has_each_adapter_as_a_model(home):
    flags = ["--adapter", home / "yes", "--adapter", f"no={home / 'no'}"]
    with serve(home / "llama", *flags) as server, server.client() as client:
        assert {each.id for each in client.models.list()} == {"llama", "yes", "no"}

        def reply(name):
            asked = {"model": name, "prompt": PROMPT, "temperature": 0, "max_tokens": 12}
            return server.ask("/v1/completions", asked, JSON)[1]["choices"][0]["text"]

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(reply, [*REPLIES] * 4)) == [*REPLIES.values()] * 4
        assert reply("llama") not in REPLIES.values()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"use_dora": True}, "use_dora"), ({"peft_type": "IA3"}, "plain LoRA alone")],
)
def test_another_kind_of_adapter_is_refused(change, message, home, tmp_path):
    config = shutil.copytree(home / "yes", tmp_path / "a") / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(Error, match=message):
        genai.load(home / "llama", adapter=config.parent)


@pytest.mark.parametrize("change", [{"num_hidden_layers": 1}, {"intermediate_size": 32}])
def test_another_models_adapter_is_refused(change, home, rng, tmp_path):
    with pytest.raises(InvalidArgument, match=r"cannot use the adapter .*model\.layers"):
        genai.load(small_safetensors.llama(tmp_path, rng, **change), adapter=home / "yes")
