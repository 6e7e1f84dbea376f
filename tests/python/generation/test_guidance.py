"""Holding text to a schema, a pattern or a grammar, and the scores' other options."""

import json
import re

import numpy as np
import pytest
from onward import genai
from onward._cli import main
from onward.errors import InvalidArgument

from models import llama
from support import small_language_models as small

SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Köln"]}, "warm": {"type": "boolean"}},
    "required": ["city", "warm"],
    "additionalProperties": False,
}
ANSWERS = [{"city": x, "warm": y} for x in ("Oslo", "Köln") for y in (True, False)]


@pytest.fixture
def folder(tmp_path, rng):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    return small.add_tokenizer(tmp_path)


@pytest.mark.parametrize(
    "search",
    [{}, {"temperature": 2, "seed": 1}, {"num_beams": 3}, {"min_new_tokens": 200}],
    ids=str,
)
def test_each_kind_of_guidance(search, folder):
    model = genai.load(folder)
    assert json.loads(model.chat("Hello", json_schema=SCHEMA, **search)) in ANSWERS
    assert re.fullmatch(
        r"[0-9]{3}-[a-c]{2}", model.generate("x", regex="[0-9]{3}-[a-c]{2}", **search)
    )
    for grammar in ('start: "a" ("b" | "c") "!"', 'root ::= "a" ("b" | "c") "!"'):
        assert "".join(model.stream("x", grammar=grammar, **search)) in ("ab!", "ac!")


def test_each_sample_follows_the_schema_by_itself(folder):
    texts = genai.load(folder).generate(
        ["a", "b"], json_schema=json.dumps(SCHEMA), temperature=9, num_return_sequences=8, seed=1
    )
    answers = [json.loads(text) for group in texts for text in group]
    assert all(answer in ANSWERS for answer in answers)
    assert len(set(map(str, answers))) > 1


@pytest.mark.parametrize(
    ("guidance", "message"),
    [
        ({"json_schema": "{"}, "cannot use the JSON schema"),
        ({"json_schema": {"type": "colour"}}, "cannot use the JSON schema.*colour"),
        ({"json_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"json_schema": {"$ref": "schema.json"}}, "cannot use the JSON schema"),
        ({"json_schema": {1j}}, "cannot use the JSON schema"),
        ({"json_schema": {"$ref": "#"}}, "allows no token"),
        ({"regex": "(a"}, "cannot use the regular expression"),
        ({"regex": 5}, "expected text"),
        ({"grammar": "start: other"}, "cannot use the grammar.*other"),
        ({"regex": "a", "grammar": 'start: "a"'}, "at most one of"),
    ],
)
def test_bad_guidance_is_named(guidance, message, folder):
    with pytest.raises(InvalidArgument, match=message):
        genai.load(folder).generate("x", **guidance)


def test_a_long_chain_of_definitions_does_not_overflow_the_stack(folder):
    chain = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(5000)} | {"5000": {"const": 1}}
    schema = {"$ref": "#/$defs/0", "$defs": chain}
    assert genai.load(folder).generate("x", json_schema=schema) == "1"


def test_set_guidance_follows_batches_and_rewinding(folder):
    model = genai.Model(folder)
    params, tokenizer = genai.GeneratorParams(model), genai.Tokenizer(model)
    params.set_guidance("regex", "[0-9]{4}")
    generator = genai.Generator(model, params)

    def texts(count):
        while not generator.is_done():
            generator.generate_next_token()
        return [tokenizer.decode(generator.get_sequence(i))[:6] for i in range(count)]

    generator.append_tokens(tokenizer.encode("ab"))
    first = texts(1)
    generator.rewind_to(1)
    generator.append_tokens(tokenizer.encode("b"))
    assert texts(1) == first
    generator.rewind_to(0)
    generator.append_tokens(tokenizer.encode_batch(["ab", "cd"]))
    both = texts(2)
    assert both[:1] == first
    assert all(re.fullmatch("[a-d]{2}[0-9]{4}", text) for text in both)
    with pytest.raises(InvalidArgument, match="json_schema, regex or lark_grammar"):
        params.set_guidance("ebnf", "")


def test_the_commands_take_guidance(folder, capsys):
    def output(*flags):
        assert main(["generate", str(folder), "x", *map(str, flags)]) == 0
        return capsys.readouterr().out.strip()

    schema, grammar = folder / "schema.json", folder / "grammar.lark"
    saved = json.dumps(SCHEMA, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    schema.write_bytes(b"\xef\xbb\xbf" + saved.encode())
    grammar.write_bytes(b'\xef\xbb\xbfstart: word "."\r\nword: "yes"\r\n')
    assert output("--json-schema", schema) == output("--json-schema", json.dumps(SCHEMA))
    assert json.loads(output("--json-schema", schema)) in ANSWERS
    assert output("--grammar", grammar) == "yes."
    assert output("--regex", "no", "--cache-type", "fp16", "--cache-size", "1M") == "no"
    schema.write_text(saved, "utf-16")
    with pytest.raises(SystemExit):
        output("--json-schema", schema)
    assert "save it as UTF-8" in capsys.readouterr().err


def test_presence_and_frequency_penalties_and_biases(tmp_path):
    model = genai.Model(small.bigram(tmp_path, [[4, 3, 1.5, -9]] * 4, eos_token_id=3))

    def after(**search):
        return small.run(small.engine(model, max_new_tokens=6, **search), [[0, 0]])[0][2:]

    # The prompt's tokens do not count.
    assert after(presence_penalty=2) == [0, 1, 0, 0, 0, 0]
    assert after(frequency_penalty=1.2) == [0, 1, 0, 1, 0, 2]
    assert after(logit_bias={2: 2.6}) == [2] * 6
    assert after(logit_bias=[[0, -100], [3, 100]]) == []
    with pytest.raises(InvalidArgument, match="'logit_bias' to be from 0 to 3, got 4"):
        after(logit_bias={4: 1})


def test_log_probabilities_are_the_models_own(tmp_path, rng):
    numbers = small.weights(rng)
    model = genai.load(small.add_tokenizer(small.save(tmp_path, small.decoder(numbers))))
    search = {"max_new_tokens": 9, "min_new_tokens": 9, "temperature": 3, "presence_penalty": 1}
    stream = model.stream("ab", logprobs=3, **search)
    list(stream)
    logits = small.reference_logits(numbers, small.tokens_of("ab") + stream.tokens)[1:-1]
    expected = logits - np.log(np.exp(logits.astype(float)).sum(-1, keepdims=True))
    assert [x.token for x in stream.logprobs] == stream.tokens
    for (token, logprob, likeliest), row in zip(stream.logprobs, expected, strict=True):
        assert logprob == pytest.approx(row[token], abs=1e-4)
        assert [x for _, x in likeliest] == pytest.approx(np.sort(row)[:-4:-1], abs=1e-4)
        assert [row[x] for x, _ in likeliest] == pytest.approx(np.sort(row)[:-4:-1], abs=1e-4)
    with pytest.raises(InvalidArgument, match="beam search gives no 'logprobs'"):
        model.stream("ab", logprobs=0, num_beams=2)
