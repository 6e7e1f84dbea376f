"""Where a model is cut, and what each stage holds."""

import json
from pathlib import Path

import numpy as np
import onward
import pytest
from onward import errors, training
from together import RANKS, assert_near, follow, from_all, pair

import onnx
from support.helpers import floats, parse, run_onnxruntime
from support.training_models import VOCABULARY, WIDTH, bert, gpt2, mlp, rows, sentences


def test_a_stage_holds_its_own_weights_and_few_micro_batches(rng):
    layout = {"pipeline_stages": RANKS, "micro_batches": 12}
    spread, alone = trainers = pair(layout, gpt2(rng), "cross_entropy")
    follow(trainers, [sentences(rng, 12)])
    usage, whole = from_all(spread.usage()), alone.usage()["weight_bytes"]
    assert [each["micro_batches_held"] for each in usage] == list(range(RANKS, 0, -1))
    assert sum(each["weight_bytes"] for each in usage) == whole + 4 * VOCABULARY * WIDTH
    assert max(each["weight_bytes"] for each in usage) < 1.5 * whole / RANKS
    assert all(0 < each["idle_share"] < 1 for each in usage)


def skipping(rng):
    """Make a model whose values cross a cut side by side, skip stages, or have no gradient."""
    graph = """(float[n, 4] x) => (float[n, 3] y, float[n, 4] a) {
        a = MatMul(x, w0) up = Greater(a, x) b = MatMul(x, w1)
        p = Mul(a, b) c = MatMul(p, w2) t = Tanh(c) d = MatMul(t, w1)
        e = Where(up, d, a) f = Add(e, b) y = MatMul(f, w3) }"""
    weights = {f"w{i}": floats(rng, 4, 4 if i < 3 else 3) / 2 for i in range(4)}
    return parse(graph, **weights)


CUTS = {2: [["a", "b", "up"]], 4: [["a", "b", "up"], ["c"], ["d"]]}[RANKS]


@pytest.mark.parametrize("frozen", [[], ["w0", "w1"]])
def test_named_cuts(frozen, rng):
    settings = {"output": "y", "frozen": frozen}
    spread, alone = trainers = pair(
        {"cuts": CUTS, "micro_batches": 2},
        skipping(rng),
        "cross_entropy",
        training.SGD(0.1),
        **settings,
    )
    follow(trainers, [rows(rng) for _ in range(5)])
    assert spread.cuts == CUTS
    assert_near(spread.parameters(), alone.parameters())
    batch = rows(rng)
    assert_near(spread.predict(batch), alone.predict(batch))


@pytest.mark.parametrize("name", ["skipping", "bert", "gpt2"])
def test_the_stages_files_chain_up_to_the_model(name, rng, tmp_path):
    if name == "skipping":
        layout, model, output, values = {"cuts": CUTS}, skipping(rng), "y", rows(rng)
    else:
        layout, model = {"pipeline_stages": RANKS}, {"bert": bert, "gpt2": gpt2}[name](rng)
        output, values = "logits", sentences(rng)
    spread, _ = pair(layout, model, "cross_entropy", output=output)
    spread.train_step(values)
    expected = spread.predict(values)
    folder = Path(from_all(str(tmp_path))[0]) / "stages"
    spread.export_stages(folder)
    for i in range(RANKS):
        stage = onnx.load(folder / f"stage_{i}.onnx")
        onnx.checker.check_model(stage)
        results = run_onnxruntime(
            stage, {port.name: values[port.name] for port in stage.graph.input}
        )
        given = dict(zip((port.name for port in stage.graph.output), results, strict=True))
        values |= given
    assert_near(given, expected, 1e-4)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"cuts": ["h9"]}, "no node .* has an output 'h9'"),
        ({"pipeline_stages": 3}, f"multiple of that many ranks, but there are {RANKS}"),
        *[({"cuts": ["h3", "h2", "h4"]}, "'h2' leaves its stage nothing")] * (RANKS == 4),
    ],
)
def test_bad_cuts(layout, message, rng):
    with pytest.raises(errors.InvalidArgument, match=message):
        pair(layout, mlp(rng), "mse")


def test_stages_must_have_the_same_batch(rng):
    spread, _ = trainers = pair({"pipeline_stages": 2}, mlp(rng), "cross_entropy")
    with pytest.raises(errors.InvalidArgument, match="split the data by replica"):
        spread.train_step(rows(np.random.default_rng(spread.parallel.rank)))
    follow(trainers, [rows(rng)])


def test_the_profile_has_all_ranks(rng, tmp_path):
    options = onward.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    layout = {"pipeline_stages": RANKS, "micro_batches": 6}
    spread, _ = pair(layout, mlp(rng), "cross_entropy", options=options)
    spread.train_step(rows(rng))
    trace = json.loads(Path(spread.end_profiling()).read_text())
    assert spread.end_profiling() == ""
    assert [event["args"]["name"] for event in trace if event["ph"] == "M"] == [
        f"rank {i} (replica 0, stage {i})" for i in range(RANKS)
    ]
    passes = [
        e for e in trace if e["pid"] == RANKS - 2 and e["args"].get("op_name") == "MicroBatch"
    ]
    order = " ".join(e["name"][0] + e["name"][-1] for e in sorted(passes, key=lambda e: e["ts"]))
    assert order == "f0 f1 b0 f2 b1 f3 b2 f4 b3 f5 b4 b5"
    assert {e["pid"] for e in trace if e["args"].get("op_name") == "Wait"} == set(range(RANKS))
