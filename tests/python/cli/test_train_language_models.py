"""`onward train` on conversations and text, and the commands that take its adapter."""

import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from onward import genai
from onward._cli import main
from onward._data import language
from onward._data.columns import Columns
from onward._data.labelled import Wishes

from support import datasets, small_safetensors
from support import small_language_models as small
from support.ranks import run_job

TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}\n"
    "{% endfor %}{% if add_generation_prompt %}{{ bos_token }}a:{% endif %}"
)
LORA = ["train", "llama", "chats.jsonl", "--lora=8", "--seed=1", "--validation=0"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = small_safetensors.llama(tmp_path / "llama", np.random.default_rng(0))
    small.add_tokenizer(folder, template=TEMPLATE)
    datasets.write_lines("chats.jsonl", [datasets.chat(f"Hi{'!' * i}", "Ahoy") for i in range(8)])


def batch_of(path):
    columns = Columns()
    reader = language.Reader(genai.Config("llama")._parsed, Wishes(columns, None, None, 64))
    path = Path(path)
    task = reader.of_path(path)
    return task.examples.batch(np.arange(len(task.examples)))


def test_only_the_assistants_turns_are_learnt():
    chats = [datasets.chat("a", "b", "c</s>", "d", "e"), datasets.chat("f", "g")]
    datasets.write_lines("a.jsonl", chats)
    batch = batch_of("a.jsonl")
    learnt = [row[row >= 0].tolist() for row in batch["labels"]]
    b, d, g = ([*small.tokens_of(x), small.EOS] for x in "bdg")
    assert learnt == [b + d, g]
    assert (batch["input_ids"][0] == small.EOS).sum() == 4, "a user's text stays text"
    assert batch["labels"][0, -1] == small.EOS, "rows are padded to the longest alone"

    turns = [{"from": "human", "value": "f"}, {"from": "gpt", "value": "g"}]
    datasets.write_lines("shared.jsonl", [{"conversations": turns}])
    datasets.write_sheet("pairs.csv", [("Prompt", "Completion"), ("f", "g")])
    for name in ("shared.jsonl", "pairs.csv"):
        (row,) = batch_of(name)["labels"]
        np.testing.assert_array_equal(row, batch["labels"][1, : len(row)])


def test_every_token_of_plain_text_is_learnt_once():
    text = "A line of words.\n" * 20
    Path("a.txt").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    labels = batch_of("a.txt")["labels"][:, 1:]
    assert labels[labels >= 0].tolist() == [*small.tokens_of(text)[1:], small.EOS]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (datasets.chat("a"), "has no reply"),
        (datasets.chat(None, "b"), "the user's without any text"),
        (datasets.chat("a", " "), "without any text"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "the role 'robot'"),
        ({"messages": "Hello"}, "no list"),
        (datasets.chat("a" * 500, "b"), "before its first reply"),
    ],
)
def test_a_bad_conversation_is_named(record, message, capsys):
    datasets.write_lines("chats.jsonl", [datasets.chat("a", "b"), record])
    assert main(LORA) != 0
    error = " ".join(capsys.readouterr().err.split())
    assert re.search(f"line 2 of 'chats.jsonl'.*{message}", error)


@pytest.mark.parametrize("flags", [[], ["--quantize=int4"]])
def test_the_chat_shows_what_the_adapter_learnt(flags, capsys, monkeypatch):
    assert main([*LORA, "--lr=0.01", "--epochs=25", *flags]) == 0
    assert sorted(x.name for x in Path("chats.lora").iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]
    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hi!!\n"))
    assert main(["chat", "llama", "--adapter", "chats.lora", "--temperature=0", *flags]) == 0
    assert capsys.readouterr().out.strip() == "Ahoy"


@pytest.mark.parametrize("flags", [["--lora=8", "--merge"], []])
def test_a_whole_model_is_written_as_a_folder_that_chats(flags):
    assert main(["train", "llama", "chats.jsonl", "--lr=0.01", "--epochs=25", *flags]) == 0
    assert genai.load("llama.tuned").chat([{"role": "user", "content": "Hi!"}]) == "Ahoy"


def test_an_adapter_is_the_same_on_two_ranks_and_after_resuming():
    command = [*LORA, "--optimizer=sgd", "--lr=0.1", "--schedule=constant", "--json"]
    assert main([*command, "--epochs=2", "-o", "alone.lora"]) == 0
    assert main([*command, "--epochs=1"]) == 0
    onward = [sys.executable, "-m", "onward"]
    status, output = run_job("-n", 2, *onward, *command, "--epochs=2", "--resume")
    assert status == 0, output
    assert json.loads(output)["steps"] == 4
    actual, expected = (
        safetensors.numpy.load_file(f"{name}.lora/adapter_model.safetensors")
        for name in ("chats", "alone")
    )
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, 0, 1e-5)
