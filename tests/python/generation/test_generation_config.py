"""The settings that a model's files hold. with_pytorch/check_generation.py mixes them at random."""

import json

import numpy as np
import onward
import pytest
from onward import genai
from onward._cli import main
from onward.errors import InvalidArgument

from support import small_language_models as small
from support.small_language_models import engine, run

# After any token, 0 is the likeliest, and so on down to the EOS, which is 5.
RANKED = [[5, 4, 3, 2, 1, 0.5]] * 6


def configure(folder, **settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture
def ranked(tmp_path):
    return small.bigram(tmp_path, RANKED, eos_token_id=5)


def after(folder, prompt, **search):
    return run(engine(genai.Model(folder), **search), [prompt])[0][len(prompt) :]


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
@pytest.mark.parametrize(
    ("settings", "prompt", "expected"),
    [
        ({"suppress_tokens": [0, 1, 99]}, [3], [2, 2, 2, 2]),
        ({"begin_suppress_tokens": [0]}, [3, 3], [1, 0, 0, 0]),
        ({"begin_suppress_tokens": [0], "forced_bos_token_id": 4}, [3], [4, 1, 0, 0]),
        ({"bad_words_ids": [[0, 0], [1, 0, 1]]}, [3], [0, 1, 0, 2]),
        ({"bad_words_ids": [[0], [1], [2], [3], [4], [5]]}, [3], []),
        ({"sequence_bias": [[[0, 4], 9.0], [[1], 0.5], [[4, 1], 0.6]]}, [3], [0, 4, 1, 0]),
        ({"sequence_bias": [[[0], -np.inf]]}, [3], [1, 1, 1, 1]),
        ({"sequence_bias": [[[0], {"__float__": "-Infinity"}]]}, [3], [1, 1, 1, 1]),
        # The bias comes first: (2 + 7) / 2 is below 5, and 2 / 2 + 7 would be above it.
        ({"sequence_bias": [[[3], 7.0]], "repetition_penalty": 2.0}, [3], [0, 3, 3, 3]),
        ({"encoder_repetition_penalty": 3.0}, [3], [3, 3, 3, 3]),
        ({"encoder_no_repeat_ngram_size": 2}, [0, 0, 3], [0, 1, 0, 1]),
        ({"exponential_decay_length_penalty": [0, 4.0]}, [3], [0, 0]),
        ({"forced_eos_token_id": 5}, [3], [0, 0, 0]),
        ({"max_time": 0}, [3], [0]),
        ({"sequence_bias": [[[5], 9.0]], "min_new_tokens": 2, "min_length": 9}, [3], [0, 0]),
        ({"do_sample": True, "min_p": 0.4}, [3], [0, 0, 0, 0]),
        ({"do_sample": True, "top_p": 0}, [3], [0, 0, 0, 0]),
        ({"do_sample": True, "top_h": 0.3}, [3], [0, 0, 0, 0]),
        ({"do_sample": True, "epsilon_cutoff": 0.3}, [3], [0, 0, 0, 0]),
        ({"do_sample": True, "eta_cutoff": 0.9}, [3], [0, 0, 0, 0]),
        ({"do_sample": True, "typical_p": 0.1}, [3], [1, 1, 1, 1]),
        ({"num_beams": 2, "suppress_tokens": [0]}, [3], [1, 1, 1, 1]),
    ],
    ids=str,
)
def test_each_setting_has_its_effect(file, settings, prompt, expected, ranked):
    (ranked / file).write_text(json.dumps({"eos_token_id": 5, **settings}))
    assert after(ranked, prompt, max_new_tokens=4, random_seed=0) == expected


def test_renormalizing_changes_which_beam_wins(tmp_path):
    """After 1, nearly all of the probability is the suppressed token's."""
    table = np.log([[1e-9, 0.6, 0.4, 1e-9], [1e-9, 1e-9, 0.1, 0.9], [0.1, 0.5, 0.4, 1e-9], [1] * 4])
    folder = small.bigram(tmp_path, table, eos_token_id=[])
    for renormalizes, expected in ((False, [2, 1]), (True, [1, 2])):
        configure(folder, num_beams=2, suppress_tokens=[3], renormalize_logits=renormalizes)
        assert after(folder, [0], max_new_tokens=2) == expected


def test_invalid_values_can_be_removed(tmp_path):
    folder = small.bigram(tmp_path, [[-1, np.nan, -2]] * 3)
    assert after(configure(folder, remove_invalid_values=True), [0], max_new_tokens=1) == [1]


def test_the_models_lengths_give_way_to_the_callers(ranked):
    assert len(after(configure(ranked, max_length=6), [3, 3])) == 4
    assert len(after(ranked, [3, 3], max_new_tokens=9)) == 9
    assert len(after(configure(ranked, max_length=4, max_new_tokens=6), [3, 3])) == 6
    assert len(after(ranked, [3, 3], max_length=12)) == 10
    assert len(after(configure(ranked, min_new_tokens=8), [3, 3], max_new_tokens=2)) == 2


def test_text_has_256_tokens_unless_the_model_names_a_limit(tmp_path):
    table = np.eye(small.VOCABULARY)
    folder = small.add_tokenizer(small.bigram(tmp_path, table, max_length=20))
    assert genai.load(folder).generate("a") == "a" * 256
    assert genai.load(configure(folder, max_new_tokens=300)).generate("a") == "a" * 300


def test_config_json_has_no_say_beside_a_generation_config(tmp_path):
    folder = small.bigram(tmp_path, RANKED, suppress_tokens=[0], chunk_size=-7)
    assert after(folder, [3], max_new_tokens=1) == [1]
    assert after(configure(folder, temperature=1), [3], max_new_tokens=1) == [0]


def test_a_builders_folder_takes_what_its_own_config_leaves_open(tmp_path, rng):
    folder = small.talker(tmp_path, rng)
    config = json.loads((folder / "genai_config.json").read_text())
    config["search"] |= {"no_repeat_ngram_size": 0, "do_sample": False, "max_length": 400}
    (folder / "genai_config.json").write_text(json.dumps(config))
    suppressed = small.tokens_of("abcde")
    own = {"suppress_tokens": suppressed, "no_repeat_ngram_size": 2, "max_new_tokens": 12}
    expected = genai.load(folder).generate("x", **own)
    theirs = after(folder, [9], max_length=30, suppress_tokens=suppressed)
    configure(folder, do_sample=True, **own)
    assert genai.load(folder).generate("x") == expected
    assert after(folder, [9], max_length=30) == theirs


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(
    ("stops", "text", "written"),
    [(["b,", "z"], "é😀 a", "é😀 ab,"), ("😀", "é", "é😀"), ("^é", "é", "é")],
)
def test_stop_strings_end_the_sequence(stops, text, written, beams, tmp_path):
    folder = configure(small.reciter(tmp_path, "é😀 ab,cd"), stop_strings=stops, num_beams=beams)
    stream = genai.load(folder).stream("^", length_penalty=0)
    assert ("".join(stream), stream.finish_reason) == (text, "stop")
    assert stream.tokens == small.tokens_of(written)
    assert genai.load(folder).generate("^", stop_strings=[]) == "é😀 ab,cd"

    model = genai.Model(folder)
    generator = genai.Generator(model, genai.GeneratorParams(model))
    generator.append_tokens(small.tokens_of("^"))
    while not generator.is_done():
        generator.generate_next_token()
    assert generator.get_sequence(0).tolist() == small.tokens_of("^" + written)


def test_a_stop_string_may_be_a_special_token(tmp_path):
    folder = small.add_tokenizer(small.bigram(tmp_path, np.eye(small.VOCABULARY)[[1] * 260]))
    stream = genai.load(configure(folder, stop_strings="<s><s>")).stream("a")
    assert ("".join(stream), stream.tokens, stream.finish_reason) == ("", [1, 1], "stop")


def test_stop_strings_are_refused_where_there_is_no_tokenizer(ranked):
    """The C API makes its generators in this way."""
    with pytest.raises(onward.errors.NotImplemented, match="'stop_strings' needs a tokenizer"):
        after(configure(ranked, stop_strings="x"), [3])
    assert after(ranked, [3], stop_strings=[], max_new_tokens=1) == [0]


@pytest.mark.parametrize(
    "settings",
    [
        {"guidance_scale": 1.5},
        {"penalty_alpha": 0.6},
        {"dola_layers": "high"},
        {"num_beam_groups": 2, "num_beams": 4},
        {"force_words_ids": [[3]]},
        {"forced_decoder_ids": [[1, 3]]},
        {"token_healing": True},
        {"watermarking_config": {"bias": 2.0}},
    ],
    ids=str,
)
def test_what_is_lacking_is_refused_by_name_until_it_is_switched_off(settings, tmp_path, capsys):
    folder, name = configure(small.reciter(tmp_path, "ab"), **settings), next(iter(settings))
    with pytest.raises(onward.errors.NotImplemented, match=f"'{name}' to false"):
        genai.load(folder).generate("^")
    assert genai.load(folder).generate("^", **{name: False}) == "ab"
    assert main(["generate", str(folder), "^", "--search", f"{name}=false"]) == 0
    assert capsys.readouterr().out == "ab\n"


def test_what_cannot_change_the_output_is_accepted(ranked):
    neutral = {"guidance_scale": 1.0, "token_healing": False, "forced_decoder_ids": None}
    unused = {"num_beam_groups": 2, "diversity_penalty": 1, "penalty_alpha": 0.6, "top_k": 1}
    other = {"use_cache": False, "num_assistant_tokens": 3, "output_scores": True, "new": 1}
    configure(ranked, **neutral, **unused, **other, min_p=0.9, bad_words_ids=[], max_length=np.inf)
    assert after(ranked, [3], max_new_tokens=2) == [0, 0]


@pytest.mark.parametrize(
    "settings",
    [
        {"suppress_tokens": "1,2"},
        {"bad_words_ids": [1, 2]},
        {"bad_words_ids": [[]]},
        {"bad_words_ids": [[6]]},
        {"sequence_bias": {"(1, 2)": 1.0}},
        {"sequence_bias": [[[1], np.nan]]},
        {"sequence_bias": [[[], 1.0]]},
        {"stop_strings": [""]},
        {"exponential_decay_length_penalty": [1]},
        {"early_stopping": "sometimes"},
        {"min_p": 2},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(settings, ranked):
    with pytest.raises(InvalidArgument, match=f"'{next(iter(settings))}'"):
        after(configure(ranked, **settings), [3])


def test_numbers_that_json_lacks_are_read_as_python_writes_them(tmp_path):
    odd = {"time_step_limit": [0, np.inf], "a": -np.inf, "b": np.nan, "n_positions": np.inf}
    model = genai.Model(small.bigram(tmp_path, RANKED, model_type='NaN \\" Infinity', **odd))
    assert model.type == 'NaN \\" Infinity'
    assert run(engine(model, max_length=3), [[3]]) == [[3, 0, 0]]


def test_relative_positions_have_no_limit(tmp_path, rng):
    numbers = small.weights(rng) | {"places": np.zeros((600, 32), np.float32)}
    t5 = {"n_positions": 512, "relative_attention_num_buckets": 32, "eos_token_id": []}
    first = small.decoder(numbers, past=False, positions=False, cross="states")
    later = small.decoder(numbers, positions=False, cross="past")
    small.save(tmp_path, small.encoder(numbers), "encoder_model.onnx")
    small.save(tmp_path, small.merged(first, later), "decoder_model_merged.onnx", **t5)
    model, source = genai.Model(tmp_path), rng.integers(3, small.VOCABULARY, 700).tolist()
    (sequence,) = run(engine(model, max_new_tokens=3), [source])
    assert (
        sequence[1:] == small.reference_logits(numbers, sequence, source).argmax(-1)[:-1].tolist()
    )
    assert len(run(engine(model), [[3]])[0]) == 512
    assert len(run(engine(model, max_new_tokens=520), [[3]])[0]) == 521
