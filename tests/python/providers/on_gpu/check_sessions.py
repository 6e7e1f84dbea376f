"""Sessions on a GPU provider: placement, errors, limits, threads."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onward
import pytest
from on_device import copies, load_on_device
from onward import errors

from operators.attention.test_causal_attention import CASES, causal_case
from support.gpus import CPU, PROVIDER, build_plug_in, run_python
from support.helpers import assert_close, floats, launched, load, parse, run_onnxruntime

LOOKUP = "(float[n] x, int64[m] i) => (float[m] y) { g = Gather(x, i) y = Neg(g) }"
SCALE = "(float[n] x) => (float[n] y) { a = Mul(x, x) y = Add(a, x) }"


def test_it_is_listed_first():
    assert onward.get_available_providers() == [PROVIDER, CPU]
    assert onward.get_device() == "GPU"
    assert load(parse(SCALE)).get_providers() == [CPU]


@pytest.mark.parametrize(("lengths", "settings"), CASES)
def test_causal_attention(lengths, settings, rng):
    model, inputs, expected = causal_case(rng, lengths, settings)
    assert_close(load_on_device(model).run(None, inputs), expected)


def test_a_chain_is_one_kernel_and_only_shape_arithmetic_is_the_hosts(rng):
    model = parse(
        """(float[n, 6] x) => (float[m] y) {
            a = Add(x, bias) b = Sigmoid(a) c = Mul(a, b) s = Shape(x) count = ReduceProd(s)
            half = Div(count, two) flat = Reshape(c, count) y = Slice(flat, zero, half) }""",
        bias=floats(rng, 6),
        two=[2],
        zero=[0],
    )
    session = load_on_device(model)
    for rows in (1, 50, 0, 3):
        inputs = {"x": floats(rng, rows, 6)}
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
    assert launched(session, inputs) == ["Copy", "FusedChain", "Slice", "Copy"]
    on_cpu = [each for each in session.get_node_placements() if each.provider == CPU]
    assert [each.op for each in on_cpu] == ["ReduceProd", "Div"]
    assert all("shape arithmetic" in each.reason for each in on_cpu)


def test_a_model_split_three_ways(rng, tmp_path):
    onward.register_execution_provider_library("example", build_plug_in(tmp_path / "example.so"))
    model = parse(
        """(float[n, 40] x) => (float[n, 10] y) {
            a = Softmax(x) b = Sub(a, x) c = LeakyRelu<alpha = 0.3>(b) d = Tanh(c)
            e = Add(d, b) square = Reshape(e, sizes) volume = Det(square) y = Atan(volume) }""",
        sizes=[-1, 10, 2, 2],
    )
    order = ["ExampleExecutionProvider", PROVIDER, CPU]
    session = onward.InferenceSession(model.SerializeToString(), providers=order)
    inputs = {"x": floats(rng, 5, 40)}
    assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
    assert session.get_providers() == order
    where = {each.op: each for each in session.get_node_placements()}
    assert [where[op].provider for op in ("LeakyRelu", "Softmax", "Det")] == order
    assert f"{PROVIDER} has no kernel for Det" in where["Det"].reason
    # The input and output are copied; b and d each cross the host; the squares go down, and their
    # volumes up.
    assert len(copies(session, inputs)) == 2 + 4 + 2

    reversed_order = onward.InferenceSession(model.SerializeToString(), providers=order[1::-1])
    assert order[0] not in {each.provider for each in reversed_order.get_node_placements()}
    with pytest.raises(errors.NotImplemented, match=r"run on the CPU:\n  Det node"):
        load_on_device(model)


def test_loops_and_data_dependent_shapes(rng):
    model = parse(
        """(float[n] x) => (float[m] y) {
            z = Loop(trips, "", x) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w) {
                d = Identity(c) w = Sin(v) }>
            kept = Greater(z, zero) picked = Compress(z, kept) y = Sqrt(picked) }""",
        trips=np.int64(3),
        zero=np.float32(0),
    )
    inputs = {"x": floats(rng, 30)}
    assert_close(
        load_on_device(model, strict=False).run(None, inputs), load(model).run(None, inputs)
    )


def test_the_values_of_a_loop_and_a_branch_stay_on_the_device(rng):
    model = parse(
        """(float[n] x, int64 trips) => (float[n] y, float[t, n] all) {
            z, all = Loop(trips, "", x) <
                body = b (int64 i, bool c, float[n] v) => (bool d, float[n] w, float[n] each) {
                    d = Identity(c) s = Sin(v) w = Add(s, x) each = Neg(w) }>
            is_long = Greater(trips, two)
            y = If(is_long) <then_branch = t () => (float[n] a) { a = Exp(z) },
                else_branch = e () => (float[n] b) { b = Mul(z, x) }> }""",
        two=np.int64(2),
    )
    session = load_on_device(model, strict=False)
    for trips in (1, 5):
        inputs = {"x": floats(rng, 30), "trips": np.array(trips)}
        assert_close(session.run(None, inputs), run_onnxruntime(model, inputs))
        assert sorted(filter(len, copies(session, inputs))) == [[trips, 30], [30], [30]]


@pytest.mark.parametrize(
    ("graph", "bad", "message"),
    [
        (LOOKUP, [0, 9], "Gather node.*index 9 is out of range for an axis of size 3"),
        (LOOKUP, [-(2**40), 1], f"index {-(2**40)} is out of range"),
        ("(float[n] x, int64[m] i) => (int64[m] y) { y = Div(i, i) }", [1, 0], "divided by zero"),
    ],
)
def test_bad_data_is_an_error_that_leaves_the_session_usable(graph, bad, message):
    session, good = load_on_device(parse(graph)), {"x": np.float32([4, 5, 6]), "i": [2, -3]}
    with pytest.raises(errors.InvalidArgument, match=message):
        session.run(None, good | {"i": bad})
    assert_close(session.run(None, good), load(parse(graph)).run(None, good))


def test_the_memory_limit(rng):
    session = load_on_device(parse(SCALE), gpu_mem_limit=1 << 20)
    with pytest.raises(errors.Fail, match=r"out of memory on .*gpu_mem_limit is 1048576; raise"):
        session.run(None, {"x": floats(rng, 200_000)})
    # Idle blocks make way, and no block is rounded up past the limit.
    for size in (1000, 1 << 17, 70_000, 3):
        x = floats(rng, size)
        assert_close(session.run(None, {"x": x}), [x * x + x])
    weights = parse("(float[n] x) => (float[n] y) { y = Add(x, w) }", w=floats(rng, 5000))
    with pytest.raises(errors.Fail, match="gpu_mem_limit"):
        load_on_device(weights, gpu_mem_limit=10_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device_id": 7}, "device_id to be below"),
        ({"device_id": -1}, "device_id to be a whole number"),
        ({"gpu_mem_limit": "2GB"}, "gpu_mem_limit to be a whole number"),
        ({"gpu_mem_limt": 1}, "no option 'gpu_mem_limt'; expected one of device_id, gpu_mem_limit"),
    ],
)
def test_a_wrong_option(settings, message):
    with pytest.raises(errors.InvalidArgument, match=f"{PROVIDER}: .*{message}"):
        load_on_device(parse(SCALE), **settings)


def test_threads_share_a_session_and_keep_their_own_errors(rng):
    session, x = load_on_device(parse(LOOKUP)), floats(rng, 500)

    def work(size):
        indices = np.arange(size)
        if size > len(x):
            with pytest.raises(errors.InvalidArgument, match="out of range"):
                session.run(None, {"x": x, "i": indices})
        else:
            assert_close(session.run(None, {"x": x, "i": indices}), [-x[:size]], 0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, rng.integers(1, 600, 200)))


def test_a_child_forked_after_a_listing_can_use_it():
    script = f"""import os, onward, onward.backend, onward.genai
assert (onward.get_available_providers()[0], onward.get_device()) == ("{PROVIDER}", "GPU")
onward.get_provider_status(), onward.genai.is_cuda_available()
onward.backend.supports_device("CUDA")
if os.fork() == 0:
    session = onward.InferenceSession({parse(SCALE).SerializeToString()}, providers=["{PROVIDER}"])
    print(session.get_providers()[0], session.run(None, {{"x": [3]}})[0], flush=True)
    os._exit(0)
os.wait()"""
    assert run_python("-c", script) == (0, f"{PROVIDER} [12.]\n")


def test_a_forked_child_is_told_not_to_use_it():
    session = load_on_device(parse(SCALE))
    session.run(None, {"x": [1]})
    if (child := os.fork()) == 0:
        refusals = 0
        for use in (lambda: session.run(None, {"x": [1]}), lambda: load_on_device(parse(SCALE))):
            try:
                use()
            except errors.Fail as error:
                refusals += "start processes with 'spawn'" in str(error)
        del session
        os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
