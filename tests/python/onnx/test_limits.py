"""Files that ask for too much, graphs that are merely large, and `memory_limit`."""

import pickle
import re
import subprocess
import sys

import numpy as np
import onward
import pytest
from onward import errors, training

from models import extreme_models
from models.extreme_models import ATTENTION, GROWING, LARGE, PAST_A_LIMIT, serialized
from support.helpers import LEVELS, assert_close, f32, floats, load, parse, run_onnxruntime

MIB = 1 << 20
CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import numpy as np, onward
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
def attempt(work):
    try:
        print(work())
    except onward.errors.Error as error:
        print(type(error).__name__, error)
def load(**options):
    return onward.InferenceSession(model, onward.SessionOptions(intra_op_num_threads=2, **options))
model = sys.stdin.buffer.read()
"""
GROW = parse(
    "(float[1] x, int64[1] n) => (float y) { a = Expand(x, n) b = CumSum(a, z) y = ReduceMax(b) }",
    z=np.array(0),
)


def under_a_gibibyte(code, model):
    command = [sys.executable, "-c", CAPPED + code]
    return (
        subprocess.check_output(command, input=serialized(model), timeout=300).decode().splitlines()
    )


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_in_little_memory(name):
    make, message = PAST_A_LIMIT[name]
    refusal, peak = under_a_gibibyte("attempt(load); print(peak())", make())
    assert re.match(f"InvalidGraph .*{message}", refusal)
    assert int(peak) < 200


@pytest.mark.parametrize("name", GROWING)
def test_folding_stops_before_constants_fill_the_memory(name):
    code = "session = load(); print(peak()); attempt(lambda: session.run(None, {'x': [[0] * 16]}))"
    peak, refusal = under_a_gibibyte(code, GROWING[name]())
    assert int(peak) < 500
    assert re.match("Fail .*out of memory", refusal)


def test_what_is_not_folded_is_still_right():
    model = extreme_models.doubling("Concat", f32([1, 2]), 26)
    model.graph.node.append(parse("() => () { y = ReduceMax(c26) }").graph.node[0])
    model.graph.output[0].name = "y"
    assert load(model).run(None, {"x": np.ones((1, 16), "f")})[0] == 2


def test_files_at_the_limits_run():
    assert load(extreme_models.calls(63, times=1)).run(None, {"x": [1]})[0] == -1
    assert load(extreme_models.calls(12)).run(None, {"x": [1]})[0] == 1
    nested = "Neg(x)"
    for i in range(30):  # The parser of the text goes no deeper.
        other = f"else_branch = e () => (float[1] q{i}) {{ q{i} = Abs(x) }}"
        nested = f"If(c) <then_branch = t () => (float[1] p{i}) {{ p{i} = {nested} }}, {other}>"
    model = parse(f"(float[1] x, bool c) => (float[1] y) {{ y = {nested} }}")
    assert load(model).run(None, {"x": [1], "c": True})[0] == -1


@pytest.mark.parametrize("size", [1000, pytest.param(100_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", LARGE)
def test_large_graphs(name, size, rng):
    model, inputs = LARGE[name](size), {"x": floats(rng, 2, extreme_models.WIDTH)}
    plain, optimized = (load(model, level).run(None, inputs) for level in LEVELS)
    expected = run_onnxruntime(model, inputs) if size <= 1000 else plain
    assert_close([np.stack(optimized)], [np.stack(expected)], 1e-4)


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_takes_memory_in_step_with_its_tokens(name, rng):
    """The scores alone would take 256 MiB."""
    inputs = {"x": floats(rng, 1, 4, 4096, 64)}
    model = ATTENTION[name]()
    session = load(model, memory_limit=24 * MIB, intra_op_num_threads=2)
    assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))


def count_to(session, n):
    return session.run(None, {"x": [1], "n": [n]})[0]


def test_a_run_past_the_memory_limit_leaves_the_session_usable():
    session = pickle.loads(pickle.dumps(load(GROW, memory_limit=10 * MIB)))
    for _ in range(3):
        for too_many in (2 * MIB, 1 << 50):
            with pytest.raises(
                errors.Fail, match=r"out of memory.*memory_limit is 10485760; raise"
            ):
                count_to(session, too_many)
        assert [count_to(session, n) for n in (MIB, 5, MIB + 9999)] == [MIB, 5, MIB + 9999]


def test_so_does_a_run_past_what_the_system_gives():
    code = """session = load()
for n in (1 << 28, 5, 1 << 50, 6):
    attempt(lambda: session.run(None, {"x": [1], "n": [n]})[0].item())"""
    lines = under_a_gibibyte(code, GROW)
    assert lines[1::2] == ["5.0", "6.0"]
    assert all(re.match("Fail .*out of memory", line) for line in lines[::2])


@pytest.mark.parametrize(
    "body",
    [
        "a = Expand(x, n) y = NonZero(a)",
        'y = Resize<mode = "cubic">(x, , , n)',
        "s = Cast<to = 8>(x) y = Tile(s, n)",
        "a = Expand(x, n) y = SplitToSequence(a)",
        "y = Loop(n, , ) <body = g (int64 i, bool c) => (bool d, float[] v) "
        "{ d = Identity(c) v = Neg(x) }>",
    ],
)
def test_the_limit_bounds_the_process(body):
    model = parse(f"(float[1] x, int64[1] n) => (y) {{ {body} }}", 19)
    code = """session = load(memory_limit=20 << 20)
before = peak()
for n in (4 << 20, 1 << 28):
    attempt(lambda: len(session.run(None, {"x": [1], "n": [n]})))
print(peak() - before)"""
    _, refusal, growth = under_a_gibibyte(code, model)
    assert "memory_limit is 20971520" in refusal
    assert int(growth) < 40


def test_weights_count_and_outputs_do_not(rng):
    model = parse("(float[n, 1024] x) => (y) { y = MatMul(x, w) }", w=floats(rng, 1024, 1024))
    with pytest.raises(errors.Fail, match="memory_limit is 3145728"):
        load(model, memory_limit=3 * MIB)
    options = onward.SessionOptions(memory_limit=6 * MIB, intra_op_num_threads=2)
    sessions = [onward.InferenceSession(model.SerializeToString(), options) for _ in range(3)]
    inputs = {"x": floats(rng, 256, 1024)}
    kept = [session.run(None, inputs)[0] for session in 5 * sessions]
    assert_close(kept, 15 * run_onnxruntime(model, inputs))
    with pytest.raises(errors.Fail, match="memory_limit is 6291456"):
        sessions[0].run(None, {"x": floats(rng, 1024, 1024)})


def test_a_trainer_keeps_within_the_limit(rng):
    def step(rows):
        return trainer.train_step(
            {"x": np.ones((rows, 512), "f"), "labels": np.ones((rows, 512), "f")}
        )

    def make(limit):
        options = onward.SessionOptions(memory_limit=limit, intra_op_num_threads=2)
        return training.Trainer(model.SerializeToString(), "mse", options=options)

    model = parse("(float[n, 512] x) => (y) { y = MatMul(x, w) }", w=floats(rng, 512, 512))
    trainer = make(12 * MIB)
    first = step(4)
    with pytest.raises(errors.Fail, match="memory_limit"):
        step(8192)
    assert step(4) < first
    assert trainer.steps == 2
    with pytest.raises(errors.Fail, match="memory_limit"):
        make(2 * MIB)


@pytest.mark.parametrize("limit", [-1, 1.5, "1GB", 1 << 70])
def test_a_limit_is_a_number_of_bytes(limit):
    with pytest.raises(errors.InvalidArgument, match="memory_limit to be a number of bytes"):
        load(GROW, memory_limit=limit)
