"""The shapes and values that the commands make up for a model's inputs."""

import json

import pytest
from onward._cli import main

import onnx
from support.helpers import parse

DECODER = """int64[batch_size, sequence_length] input_ids, int64[batch_size, total] attention_mask,
    float[batch_size, 2, past_sequence_length, 8] past_key"""


@pytest.fixture
def command(tmp_path, capsys):
    def call(name, inputs, *flags):
        model = parse(f"({inputs}) => () {{}}")
        for port in model.graph.input:
            model.graph.node.append(
                onnx.helper.make_node("Identity", [port.name], [port.name + "_"])
            )
            model.graph.output.append(onnx.helper.make_empty_tensor_value_info(port.name + "_"))
        onnx.save(model, tmp_path / "m.onnx")
        assert main([name, str(tmp_path / "m.onnx"), "--json", *flags]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err

    return call


@pytest.mark.parametrize(
    ("inputs", "flags", "expected"),
    [
        (
            "float[batch, num_channels, height, width] pixel_values, int64[?, ?, ?] pixel_mask",
            [],
            [[1, 3, 224, 224], [1, 224, 224]],
        ),
        ("float[?, 3, ?, ?] x, bool[?, ?, ?] mask", ["x=2x3x8x6"], [[2, 3, 8, 6], [2, 8, 6]]),
        ("uint8[?, ?, ?, 3] x", [], [[1, 224, 224, 3]]),
        ("uint8[?, ?, 3] image", [], [[224, 224, 3]]),
        ("float[None, 3, None, None] x", [], [[1, 3, 224, 224]]),
        ("float[N, 3, H, W] x", ["H=32"], [[1, 3, 32, 224]]),
        ("int64[?, ?] input_ids, int64[?, ?] attention_mask", [], [[1, 64], [1, 64]]),
        ("int64[a, b] ids, int64[c, d] mask, int64[e, f] types", ["ids=2x5"], [[2, 5]] * 3),
        ("float[seq, batch, 4] x", [], [[64, 1, 4]]),
        ("float[?, ?, 4] x, float[?, 80, ?] y", [], [[1, 64, 4], [1, 80, 64]]),
        ("float[b, sequence_length] input_values, int64[?, ?] mask", [], [[1, 16000]] * 2),
        ("float[b, feature_size, nb_max_frames] input_features", [], [[1, 80, 3000]]),
        ("float[n_samples, 4] x, float[?, ?] y", [], [[1, 4], [1, 1]]),
        (DECODER, [], [[1, 64], [1, 64], [1, 2, 0, 8]]),
        (DECODER, ["past_sequence_length=9"], [[1, 64], [1, 73], [1, 2, 9, 8]]),
        (DECODER, ["input_ids=3x1"], [[3, 1], [3, 65], [3, 2, 64, 8]]),
        (DECODER, ["total=7", "sequence_length=2"], [[1, 2], [1, 7], [1, 2, 5, 8]]),
    ],
)
def test_dynamic_sizes_are_likely_and_consistent(inputs, flags, expected, command):
    result, _ = command("run", inputs, *(f"--shape={flag}" for flag in flags))
    assert [output["shape"] for output in result["outputs"].values()] == expected


def test_lengths_and_switches_suit_the_shapes(command):
    result, _ = command("run", "int64[b, phonemes] input, int64[b] input_lengths, int64 sr")
    assert [x["data"] for x in result["outputs"].values()][1:] == [[64], 16000]
    for flags, expected in (([], False), (["--shape=sequence_length=1"], True)):
        result, _ = command("run", DECODER + ", bool[1] use_cache_branch", *flags)
        assert result["outputs"]["use_cache_branch_"]["data"] == [expected]


def test_bench_says_what_it_chose(command):
    result, notes = command("bench", "float[n, 3, h, w] x", "--runs", "1")
    assert result["shapes"] == {"x": [1, 3, 224, 224]}
    assert "batch 1, height 224, width 224; set others with --shape" in notes
