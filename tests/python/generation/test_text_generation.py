"""Text in and out: the tokenizer, `genai.load`, the commands, and users of onnxruntime-genai."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onward import genai
from onward._cli import main
from onward.errors import InvalidArgument, NoSuchFile

from models import language_models
from support import small_language_models as small

TEXT = "é😀 ab,cd\x1b."


@pytest.fixture
def folder(tmp_path):
    return small.reciter(tmp_path / "modèle 1", TEXT)


@pytest.fixture
def talker(tmp_path, rng):
    return small.talker(tmp_path, rng)


def test_streams_never_split_a_character(folder):
    stream = genai.load(folder).stream("^")
    assert list(stream) == list(TEXT)
    assert (stream.text, stream.finish_reason, stream.tokens) == (
        TEXT,
        "eos",
        small.tokens_of(TEXT),
    )
    tokenizer = genai.Tokenizer(folder)
    pieces = tokenizer.create_stream()
    assert [pieces.decode(x) for x in tokenizer.encode("é</s>😀")] == [
        "",
        "é",
        "",
        "",
        "",
        "",
        "😀",
    ]

    cut = genai.load(folder).stream("^", max_new_tokens=4)
    assert (list(cut), cut.finish_reason) == (["é", "\N{REPLACEMENT CHARACTER}"], "length")


def test_a_stream_decodes_few_tokens_again_whatever_the_model_says(tmp_path, rng, monkeypatch):
    tokenizer = genai.Tokenizer(
        small.add_tokenizer(small.bigram(tmp_path, np.eye(small.VOCABULARY)))
    )
    emoji = small.tokens_of("😀")
    tokens = [small.EOS] * 300
    for length in [300, *rng.integers(55, 70, 30)]:
        tokens += [emoji[-1]] * length + emoji[:2] + [small.EOS] + emoji[2:]
    expected = tokenizer.decode(tokens)
    assert expected.count("😀") == 31

    lengths, decode = [], tokenizer._vocabulary.decode

    def count(tokens, *, special):
        lengths.append(len(tokens))
        return decode(tokens, special=special)

    monkeypatch.setattr(tokenizer._vocabulary, "decode", count)
    assert "".join(map(tokenizer.create_stream().decode, tokens)) == expected
    assert max(lengths) <= 128


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("b,c", "é😀 a"),
        (["cd", "ab,cd"], "é😀 "),
        ("😀", "é"),
        ("ab,x", TEXT),
        (".!", TEXT),
        ("^", TEXT),
    ],
)
def test_stop_strings(stop, expected, folder):
    model = genai.load(folder)
    stream = model.stream("^", stop=stop)
    assert "".join(stream) == model.generate("^", stop=stop, num_beams=2) == expected
    assert stream.finish_reason == ("eos" if expected == TEXT else "stop")


def test_lists_of_prompts_and_of_results(folder):
    model = genai.load(folder)
    assert model.generate(["^", "x c"], stop="\x1b") == ["é😀 ab,cd", "d"]
    assert model.generate([]) == []
    assert model.generate("") == TEXT
    assert model.generate(["c"], temperature=0.5, seed=1, num_return_sequences=2) == [
        ["d\x1b."] * 2
    ]


def test_a_chat_reads_only_what_is_new(talker):
    model, messages = genai.load(talker), [{"role": "user", "content": "Hello"}]
    first = model.chat(messages, stream=True, max_new_tokens=9)
    messages += [
        {"role": "assistant", "content": "".join(first)},
        {"role": "user", "content": "And?"},
    ]
    second = model.chat(messages, stream=True, max_new_tokens=9)
    assert (first.cached_tokens, second.cached_tokens) == (0, first.prompt_tokens + 8)
    assert model.chat("Meanwhile", max_new_tokens=3) == genai.load(talker).chat(
        "Meanwhile", max_new_tokens=3
    )
    assert "".join(second) == genai.load(talker).chat(messages, max_new_tokens=9)


def test_chat_templates(folder):
    tokenizer, messages = genai.Tokenizer(folder), [{"role": "user", "content": "{{ 1 }} é"}]
    assert (
        tokenizer.apply_chat_template(json.dumps(messages)) == "<s>user: {{ 1 }} é\n<s>assistant: "
    )
    own = "{% generation %}{{ tools | tojson }}{% endgeneration %}"
    assert (
        tokenizer.apply_chat_template(messages, template_str=own, tools='[{"b": "<é>", "a": 1}]')
        == '[{"b": "<é>", "a": 1}]'
    )
    for template, message in {
        "{{ messages.__class__.__mro__ }}": "unsafe",
        "{{ messages.append(1) }}": "unsafe",
        "{{ raise_exception('no system role') }}": "no system role",
        "{% if %}": "template failed",
    }.items():
        with pytest.raises(InvalidArgument, match=message):
            tokenizer.apply_chat_template(messages, template_str=template)


def test_what_is_wrong_is_named(folder):
    model = genai.load(folder)
    for call, message in (
        (lambda: model.stream("x" * 401), "401 tokens are more than the model's context length"),
        (lambda: model.generate("\ud800"), "valid Unicode"),
        (lambda: model.generate(3), "expected a prompt"),
        (lambda: model.generate("^", stop=""), "stop strings"),
        (lambda: model.generate("^", top_p=2), "'top_p'"),
        (lambda: model.chat(["Hello"]), "list of messages"),
    ):
        with pytest.raises(InvalidArgument, match=message):
            call()
    (folder / "tokenizer_config.json").write_bytes(b"\xef\xbb\xbf{\r\n}")
    with pytest.raises(InvalidArgument, match="no chat template"):
        genai.load(folder).chat("Hello")
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(InvalidArgument, match=r"tokenizer\.json' to be a tokenizer"):
        genai.load(folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(NoSuchFile, match=r"no tokenizer\.json; copy it"):
        genai.load(folder)


def test_the_generate_command(folder, capsys, monkeypatch):
    assert main(["generate", str(folder), "^", "--stop", ","]) == 0
    printed = capsys.readouterr()
    assert printed.out == "é😀 ab\n"
    assert printed.err.endswith(" tokens/s\n")
    monkeypatch.setattr(sys, "stdin", io.StringIO("c"))
    assert main(["generate", str(folder), "-", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["text"] == "d\x1b."
    assert main(["generate", str(folder), "^", "--top-p", "3"]) == 1
    assert "'top_p'" in capsys.readouterr().err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["generate", str(folder), "c"])
    assert capsys.readouterr().out == "d\\x1b.\n"


def test_text_that_the_terminal_cannot_encode_is_escaped(folder, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["generate", str(folder), "^", "--stop", " "]) == 0
    assert sys.stdout.buffer.getvalue() == b"\xe9\\U0001f600\n"


def test_the_chat_command(talker, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\n\nAnd?\n"))
    assert (
        main(["chat", str(talker), "--system", "Be brief", "--max-new-tokens", "5", "--json"]) == 0
    )
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
    assert first["text"] == genai.load(talker).chat(messages, max_new_tokens=5)
    assert second["cached_tokens"] > first["prompt_tokens"]


def assert_programs_print_the_same(folder):
    program = [Path(__file__).with_name("genai_programs.py"), folder]
    theirs = subprocess.check_output([sys.executable, *program], text=True)
    check = (
        "import runpy, sys; del sys.argv[0]; assert runpy.run_path(sys.argv[0])['og'].__onward__"
    )
    own = subprocess.check_output(
        [sys.executable, "-m", "onward", "exec", "-c", check, *program], text=True
    )
    assert own == theirs


def test_programs_for_onnxruntime_genai(talker):
    assert_programs_print_the_same(talker)


@pytest.mark.full
def test_programs_for_onnxruntime_genai_on_a_real_model():
    assert_programs_print_the_same(language_models.built("fp32"))


def test_the_engine_serves_several_conversations(talker):
    model = genai.Model(talker)
    engine, tokenizer, whole = genai.Engine(model), genai.Tokenizer(model), genai.load(talker)
    expected = {x: whole.generate(x, max_new_tokens=20) for x in ("one", "two", "three")}
    stop = expected["two"][3:6]
    requests, texts, ends = {}, dict.fromkeys(expected, ""), {}
    for text in expected:
        request = engine.create_request()
        turn = genai.TurnOptions(request)
        turn.set_max_generated_tokens(20)
        turn.set_stop_strings(["xyz", stop] if text == "two" else [])
        request.begin_turn(tokenizer.encode(text), turn)
        requests[request] = text
    with pytest.raises(InvalidArgument, match="turn is not over"):
        request.begin_turn([5])
    events = engine.create_event_buffer(2)
    while engine.has_pending_requests():
        for event in engine.run(events):
            texts[requests[event.request]] += tokenizer.decode([event.token])
            ends[requests[event.request]] = event.finish_reason, event.matched_stop_string_index
    assert texts["one"] == expected["one"]
    assert ends["three"] == (genai.FinishReason.MAX_GENERATED_TOKENS, None)
    assert ends["two"] == (genai.FinishReason.STOP_STRING, 1)
    assert texts["two"].endswith(stop)
    turn.set_temperature(0.5)
    with pytest.raises(InvalidArgument, match="temperature needs sampling"):
        request.begin_turn([5], turn)
    request.close()
    with pytest.raises(InvalidArgument, match="closed"):
        request.begin_turn([5])
