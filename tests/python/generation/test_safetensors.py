"""Loading and converting safetensors. with_pytorch/check_families.py compares their results."""

import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import onward
import pytest
import safetensors.numpy
from onward import errors, genai
from onward._cli import main
from onward.genai import _progress

from support import small_safetensors as saved
from support.helpers import cosine
from support.small_language_models import engine

PROMPT = list(range(10, 110))


@pytest.fixture
def folder(tmp_path, rng):
    return saved.llama(tmp_path / "model", rng)


def logits(model, **options):
    generator = engine(model if isinstance(model, genai.Model) else genai.Model(model, **options))
    generator.append([PROMPT])
    return generator.logits(1)


def edit_tensors(folder, edit):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    safetensors.numpy.save_file(edit(tensors), folder / "model.safetensors")


def shard(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    places = {name: f"part-{'layers.1' in name:d}.safetensors" for name in tensors}
    for place in set(places.values()):
        own = {name: x for name, x in tensors.items() if places[name] == place}
        safetensors.numpy.save_file(own, folder / place)
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "'mamba'.*gemma2, .*qwen3"),
        ({"hidden_act": "relu2"}, "'hidden_act' to \"relu2\""),
        ({"rope_scaling": {"rope_type": "proportional"}}, "'rope_type' to \"proportional\""),
        ({"partial_rotary_factor": 0.5}, "'partial_rotary_factor' to 0.5"),
        ({"quantization_config": {"quant_method": "awq"}}, "'quantization_config'.*awq"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "'architectures'"),
        ({"model_type": "qwen2", "layer_types": ["chunked_attention"] * 2}, "'layer_types'"),
        ({"model_type": "gemma2", "use_bidirectional_attention": True}, "'use_bidirectional_att"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "'add_cross_attention'"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(changes, message, tmp_path, rng):
    with pytest.raises(errors.NotImplemented, match=message):
        genai.Config(saved.llama(tmp_path, rng, **changes))


@pytest.mark.parametrize("key", sorted(saved.LLAMA.keys() | saved.EXPERTS.keys()))
@pytest.mark.parametrize("value", [0, -1, 3, 2**24, 2**62, 0.5, "a", [], {}])
def test_a_wrong_setting_is_an_error_or_harmless(key, value, tmp_path, rng):
    saved.llama(tmp_path, rng, **saved.EXPERTS)
    (tmp_path / "config.json").write_text(json.dumps(saved.LLAMA | saved.EXPERTS | {key: value}))
    try:
        outcome = np.isfinite(logits(tmp_path)).all()
    except errors.Error as error:
        outcome = "expected" in str(error) or "'" in str(error)
    assert outcome


def test_a_missing_or_misshapen_tensor_is_named(folder):
    name = "model.layers.1.mlp.up_proj.weight"
    edit_tensors(folder, lambda tensors: tensors | {name: tensors[name][1:]})
    with pytest.raises(errors.InvalidGraph, match=rf"'{name}' to have shape \[96, 64\], got \[95"):
        genai.load(folder)
    edit_tensors(folder, lambda tensors: {key: x for key, x in tensors.items() if key != name})
    with pytest.raises(errors.InvalidGraph, match=f"lack the tensor '{name}'"):
        genai.load(folder)


@pytest.mark.parametrize("kept", [0, 7, 100, -1])
def test_a_truncated_shard_is_named(folder, kept):
    shard(folder)
    path = folder / "part-1.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(errors.Error, match=r"'part-1.safetensors'.*(cut short|not a safetensors)"):
        genai.load(folder)
    path.unlink()
    with pytest.raises(errors.NoSuchFile, match=r"part-1\.safetensors"):
        genai.load(folder)


def test_a_shard_cannot_lie_outside_the_folder(folder):
    (folder / "model.safetensors").rename(folder.parent / "outside")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../outside"}}')
    with pytest.raises(errors.InvalidArgument, match="a file beside it"):
        genai.load(folder)


def misalign(folder):
    contents = (folder / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    longer = (end - 7).to_bytes(8, "little") + contents[8:end] + b" " + contents[end:]
    (folder / "model.safetensors").write_bytes(longer)


TABLE = "model.embed_tokens.weight"
SAME_WEIGHTS = {
    "widened": lambda tensors: {name: x.astype(np.float32) for name, x in tensors.items()},
    "no prefix": lambda tensors: {name.removeprefix("model."): x for name, x in tensors.items()},
    "both tied": lambda tensors: tensors | {"lm_head.weight": tensors[TABLE]},
    "head alone": lambda tensors: {"lm_head.weight": tensors.pop(TABLE)} | tensors,
    "unused": lambda tensors: tensors | {"mask": np.ones(3, bool)},
}


@pytest.mark.parametrize("form", [shard, misalign, *SAME_WEIGHTS])
def test_each_way_of_saving_gives_the_same_bits(folder, form):
    expected = logits(folder)
    form(folder) if callable(form) else edit_tensors(folder, SAME_WEIGHTS[form])
    np.testing.assert_array_equal(logits(folder), expected)


def test_options_of_the_session_apply(folder):
    expected = logits(folder)
    level = onward.GraphOptimizationLevel.ORT_DISABLE_ALL
    for settings in ({"precision": "bf16"}, {"graph_optimization_level": level}):
        assert cosine(logits(folder, options=onward.SessionOptions(**settings)), expected) > 0.999


def test_quantizing_takes_the_16_bit_cache(folder):
    def cache_bytes(**options):
        generator = engine(genai.load(folder, **options)._model)
        generator.append([PROMPT])
        return generator.cache_bytes()

    assert cache_bytes() == cache_bytes(quantize="int8", cache_type="fp32")
    assert cache_bytes() == 2 * cache_bytes(quantize="int4")


def test_onnx_files_come_first_unless_quantizing(folder, tmp_path):
    for path in genai.convert(folder, tmp_path / "onnx", quantize="int4").glob("*"):
        (folder / path.name).write_bytes(path.read_bytes())
    choices = ({}, {"quantize": "int8"}, {"variant": "safetensors"})
    assert [genai.Config(folder, **x)._parsed.has_safetensors for x in choices] == [0, 1, 1]
    with pytest.raises(errors.InvalidArgument, match="only safetensors"):
        genai.load(tmp_path / "onnx", quantize="int4")
    with pytest.raises(errors.InvalidArgument, match="int8 or int4"):
        genai.load(folder, quantize="q4")


def test_a_long_load_shows_progress_on_a_terminal(folder, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(_progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    genai.load(folder)
    assert "Loading" in terminal.getvalue()
    assert re.search(r"\b9\d%", terminal.getvalue())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_converting_replaces_a_conversion_whole_or_not_at_all(
    folder, tmp_path, capsys, monkeypatch
):
    target = tmp_path / "new" / "onnx"
    command = ["convert", str(folder), "-o", str(target), "--json"]
    assert main(command) == main([*command, "--quantize", "int4"]) == 0
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["files"] == second["files"]
    assert first["bytes"] > 1.5 * second["bytes"]
    assert genai.load(target).chat("Hi", max_new_tokens=3) is not None

    before, rename = contents(tmp_path), Path.rename

    def fail_on_draft(path, other):
        if path.suffix == ".tmp":
            raise OSError(28, "No space left on device")
        return rename(path, other)

    monkeypatch.setattr(Path, "rename", fail_on_draft)
    with pytest.raises(errors.Fail, match="No space left"):
        genai.convert(folder, target)
    assert contents(tmp_path) == before
    edit_tensors(folder, lambda tensors: {TABLE: tensors[TABLE]})
    before = contents(tmp_path)
    assert main(command) == 1
    assert contents(tmp_path) == before


def test_converting_loses_no_other_file(folder, tmp_path):
    target = genai.convert(folder, tmp_path / "onnx")
    (target / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for output in (target, folder, tmp_path, folder / "config.json"):
        with pytest.raises(errors.InvalidArgument, match=r"would lose|is a file"):
            genai.convert(folder, output)
    assert contents(tmp_path) == before


@pytest.fixture
def recurrent(tmp_path, rng):
    return saved.lfm2(tmp_path, rng)


def test_a_recurrent_state_is_reused_from_its_snapshots(recurrent):
    model, options = genai.load(recurrent), {"max_new_tokens": 40, "min_new_tokens": 40}
    expected = genai.load(recurrent).generate("a" * 70 + "b", **options)
    streams = []
    for prompt in ("a" * 70, "a" * 70 + "b", "a" * 40 + "c" * 30):
        streams.append(model.stream(prompt, **options))
        list(streams[-1])
    assert [stream.cached_tokens for stream in streams] == [0, 64, 0]
    assert streams[1].text == expected


def test_preemption_changes_no_token_of_a_recurrent_model(recurrent):
    texts = ["".join(map(chr, range(35, 35 + length))) for length in (90, 5, 64, 33, 80, 71)]
    options = {"max_new_tokens": 40, "min_new_tokens": 40}
    cramped, roomy = genai.load(recurrent, cache_size=100_000), genai.load(recurrent)
    assert cramped.generate(texts, **options) == [roomy.generate(x, **options) for x in texts]
    assert cramped._model._engine.statistics()["preemptions"] > 0
    assert cramped._model._engine.statistics()["used_bytes"] == 0


def test_a_recurrent_model_rewinds(recurrent):
    generator = engine(genai.Model(recurrent))
    generator.append([PROMPT[:70] + [7] * 40])
    generator.rewind(70)
    generator.append([PROMPT[70:]])
    np.testing.assert_array_equal(generator.logits(1), logits(recurrent))
