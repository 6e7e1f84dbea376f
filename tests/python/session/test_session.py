"""The Python API."""

import json
import os
import re
import subprocess
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import onnxruntime
import onward
import pytest
from onward import _core
from onward.errors import InvalidArgument

import onnx
from support.helpers import assert_close, f32, floats, launched, load, parse, run_onnxruntime

TWO_OUTPUTS = parse("""(float[batch, 3] x, int64[?] n) => (float[batch, 3] y, int64[] m) {
    y = Neg(x)  m = Abs(n) }""")
INPUTS = {"x": f32([[1, 2, 3]]), "n": np.array([-4])}


def test_describes_a_model_as_onnxruntime_does():
    model = parse("""(float[batch, 3, ?] x, seq(int64[2]) s, double w = {2.0}) =>
        (float[batch, 3, ?] y) { y = Relu(x) }""")
    onnx.helper.set_model_props(model, {"labels": "a b"})
    ours, theirs = (e.InferenceSession(model.SerializeToString()) for e in (onward, onnxruntime))
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        ports = [getattr(session, method)() for session in (ours, theirs)]
        assert [(p.name, p.type) for p in ports[0]] == [(p.name, p.type) for p in ports[1]]
        assert ports[0][0].shape == ports[1][0].shape
    assert ours.get_modelmeta().custom_metadata_map == {"labels": "a b"}
    assert ours.get_providers() == onward.get_available_providers() == ["CPUExecutionProvider"]


def test_levels_and_defaults_are_onnxruntimes():
    for level in onward.GraphOptimizationLevel:
        assert level == int(getattr(onnxruntime.GraphOptimizationLevel, level.name))
    ours, theirs = onward.SessionOptions(), onnxruntime.SessionOptions()
    for name in ("intra_op_num_threads", "optimized_model_filepath", "profile_file_prefix"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_it_imports_without_training_and_generation():
    script = """
import sys
from onward import _core
del _core.Trainer, _core.Job, _core.launched_ranks, _core.check_training_settings
del _core.Generator, _core.Engine, _core.Request, _core.SearchRules
del _core.GenerationConfig, _core.SearchOptions
for name in [name for name in sys.modules if name.startswith("onward") and name != "onward._core"]:
    del sys.modules[name]
import onward._cli, onward.genai
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importing_it_loads_no_openssl():
    """That would add 4 MiB to each process."""
    script = "import sys, numpy; sys.modules.pop('_hashlib', 0); import onward; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"onward", "_hashlib", "_ssl"} & set(modules) == {"onward"}


def test_selects_and_orders_outputs():
    session = load(TWO_OUTPUTS)
    m, y = session.run(["m", "y"], INPUTS)
    assert (m.tolist(), y.tolist()) == ([4], [[-1, -2, -3]])
    assert len(session.run([], INPUTS)) == len(session.run(None, INPUTS)) == 2


@pytest.mark.parametrize(
    ("names", "inputs", "message"),
    [
        (None, {**INPUTS, "z": f32(1)}, "no input 'z'; expected 'x', 'n'"),
        (None, {}, r"missing: 'x' \(tensor\(float\), \[batch, 3\]\), 'n'"),
        (["z"], INPUTS, "no output 'z'; expected one of 'y', 'm'"),
        ("y", INPUTS, "a list of output names"),
        (None, [INPUTS], "expected a dict"),
        (None, {**INPUTS, 1: 2}, "expected a name to be a string, got 1"),
        (None, {**INPUTS, "x": np.ones((1, 3))}, "'x': expected element type float32, got float64"),
        (None, {**INPUTS, "x": f32([1, 2, 3])}, r"'x': expected rank 2.*got rank 1"),
        (None, {**INPUTS, "x": f32([[1, 2]])}, r"expected shape \[batch, 3\], got \[1, 2\]"),
        (None, {**INPUTS, "x": None}, "'x': expected a tensor, got nothing"),
        (None, {**INPUTS, "x": np.array([["a"] * 3])}, "expected element type float32"),
        (None, {**INPUTS, "x": [[1, 2, 3], [4]]}, "'x': expected nested lists of equal lengths"),
        (None, {**INPUTS, "n": [1.5]}, "'n': expected numbers of type int64, got 1.5"),
        (None, {**INPUTS, "n": [2**63]}, "'n': expected numbers of type int64"),
        (None, {**INPUTS, "n": np.array([1], "M8[s]")}, "got datetime64"),
    ],
)
def test_bad_inputs_are_named_and_leave_the_session_usable(names, inputs, message):
    session = load(TWO_OUTPUTS)
    with pytest.raises(InvalidArgument, match=message):
        session.run(names, inputs)
    assert session.run(["m"], INPUTS)[0] == [4]


def test_large_integers_in_a_list_are_not_rounded():
    session = load(parse("(uint64[n] x) => (uint64[n] y) { y = Identity(x) }"))
    numbers = [2**64 - 1, 2**63 + 1, 2**53 + 1, 1]
    assert session.run(None, {"x": numbers})[0].tolist() == numbers
    for wrong in (-1, 0.5, 2.0**64, np.nan):
        with pytest.raises(InvalidArgument, match="expected numbers of type uint64"):
            session.run(None, {"x": [*numbers, wrong]})


def test_faults_within_a_run_name_their_node():
    model = parse(
        "(int64[n] i, float[m] x) => (float[] y) { [look] g = Gather(t, i) [sum] y = Add(g, x) }",
        t=f32([1, 2]),
    )
    session = load(model)
    with pytest.raises(InvalidArgument, match=r"Gather node 'look': index 2 is out of range"):
        session.run(None, {"i": [2], "x": [0]})
    with pytest.raises(InvalidArgument, match=r"Add node 'sum': cannot broadcast shapes \[2\] and"):
        session.run(None, {"i": [0, 1], "x": [0, 0, 0]})
    assert session.run(None, {"i": [-1], "x": [1]})[0] == [3]


def test_reads_arrays_of_any_layout(rng):
    session = load(parse("(float[a, b] x) => (float[a, b] y) { y = Neg(x) }"))
    x = floats(rng, 4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    read_only = (
        np.frombuffer(x.tobytes(), np.float32).reshape(4, 6),
        np.broadcast_to(x[0], (3, 6)),
    )
    for variant in (x.T, x[::-1, ::2], x.astype(">f4"), unaligned, *read_only, x.tolist(), x[:0]):
        np.testing.assert_array_equal(session.run(None, {"x": variant})[0], -np.array(variant))


def test_does_not_copy_or_change_contiguous_inputs():
    session = load(parse("(float[n] x) => (float[] y) { t = Neg(x) y = ReduceSum(t) }"))
    x = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert y == -x.sum() == -x.size


def test_outputs_belong_to_the_caller():
    model = parse(
        "(float[2] x) => (float[] a, float[] b, float[] c, float[] d) "
        "{ a = Identity(x) b = Identity(w) c = Neg(x) d = Neg(x) }",
        w=f32([5, 6]),
    )
    session, x = load(model), f32([1, 2])
    first = session.run(None, {"x": x})
    for output in first[:3]:
        output[:] = 0
    assert first[3].tolist() == [-1, -2]
    assert [y.tolist() for y in session.run(None, {"x": x})[:2]] == [[1, 2], [5, 6]]


def test_passes_every_kind_of_value():
    model = parse("""(string[n] s, bfloat16[1] h, seq(float[]) q, map(int64, float) m) =>
        (string[n] s2, bfloat16[1] h2, seq(float[]) q2, map(int64, float) m2)
        { s2 = Identity(s) h2 = Identity(h) q2 = Identity(q) m2 = Identity(m) }""")
    half = np.array([1.5], ml_dtypes.bfloat16)
    inputs = {"s": np.array(["né", ""]), "h": half, "q": [f32([1]), f32(2)], "m": {3: 0.5}}
    s, h, q, m = load(model).run(None, inputs)
    assert (s.tolist(), h.dtype, h[0], m) == (["né", ""], half.dtype, 1.5, {3: 0.5})
    assert [item.tolist() for item in q] == [[1], 2]


def test_a_default_value_can_be_overridden():
    session = load(parse("(float[1] x, float[1] w = {2.0}) => (float[1] y) { y = Mul(x, w) }"))
    for inputs, expected in (({}, 6), ({"w": [10]}, 30), ({}, 6)):
        assert session.run(None, {"x": [3], **inputs})[0] == [expected]


def test_run_releases_the_gil():
    model = parse("""(int64 n) => (int64 y) { y = Loop(n, , n) <body = g (int64 i, bool c, int64 v)
        => (bool c2, int64 v2) { c2 = Identity(c) v2 = Add(v, i) }> }""")
    session, progress, stop = load(model), [0], threading.Event()

    def count():
        while not stop.wait(0.0005):
            progress[0] += 1

    # With no switching by the clock, the other thread moves only if this one lets go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    counter = threading.Thread(target=count)
    try:
        counter.start()
        before = progress[0]
        for _ in range(100):
            session.run(None, {"n": np.array(100_000)})
            if progress[0] > before:
                break
        assert progress[0] > before
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        counter.join()


def test_an_absent_provider_is_left_out_with_a_warning():
    source = TWO_OUTPUTS.SerializeToString()
    providers = [("TpuExecutionProvider", {"id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="'TpuExecutionProvider' is not available") as caught:
        session = onward.InferenceSession(source, providers=providers)
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_bad_options_are_refused():
    with pytest.raises(InvalidArgument, match="intra_op_num_threads"):
        load(TWO_OUTPUTS, intra_op_num_threads=-1)
    with pytest.raises(InvalidArgument, match="GraphOptimizationLevel"):
        load(TWO_OUTPUTS, level=7)
    with pytest.raises(AttributeError):
        onward.SessionOptions().intra_op_threads = 1
    with pytest.raises(TypeError, match="SerializeToString"):
        onward.InferenceSession(TWO_OUTPUTS)


def test_profiling_writes_a_chrome_trace(tmp_path):
    session = load(TWO_OUTPUTS, enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    session.run(None, INPUTS)
    with open(session.end_profiling()) as file:
        assert [event["args"]["op_name"] for event in json.load(file)] == ["Neg", "Abs"]
    assert session.end_profiling() == ""


def test_a_trace_keeps_any_name_and_survives_a_failure_to_write_it(tmp_path):
    name = 'a"}], \\ \n\0 ü 😀'
    model = parse("(float[1] x) => (float[1] y) { y = Neg(x) }")
    model.graph.node[0].name = name + "??"
    contents = model.SerializeToString().replace(b"??", b"\xff!")
    session = load(contents, enable_profiling=True, profile_file_prefix=str(tmp_path / "later/ü"))
    session.run(None, {"x": [1]})
    with pytest.raises(onward.errors.Fail, match="cannot write"):
        session.end_profiling()
    (tmp_path / "later").mkdir()
    path = session.end_profiling()
    assert re.fullmatch(r"ü_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d{9}\.json", os.path.basename(path))
    with open(path, encoding="utf-8") as file:
        (event,) = json.load(file)
    assert (event["name"], event["pid"]) == (name + "\ufffd!", os.getpid())
    assert event["args"]["output_shape"] == [1]


def test_saves_the_optimized_model(tmp_path):
    load(TWO_OUTPUTS, optimized_model_filepath=tmp_path / "out.onnx")
    expected = run_onnxruntime(TWO_OUTPUTS, INPUTS)
    assert_close(run_onnxruntime(tmp_path / "out.onnx", INPUTS), expected)


def test_a_rule_can_be_switched_off(monkeypatch):
    model = parse("(float[2] x) => (float[2] y) { s = Sigmoid(x) y = Mul(x, s) }")
    assert launched(load(model), {"x": [1, 2]}) == ["Swish"]
    monkeypatch.setenv("ONWARD_DISABLE_RULES", "find_swish,fuse_elementwise_chains")
    assert launched(load(model), {"x": [1, 2]}) == ["Sigmoid", "Mul"]


def test_onward_isa_forces_a_lower_instruction_set(monkeypatch):
    for isa in _core.available_isas():
        code = "from onward import _core; print(_core.isa())"
        environment = {**os.environ, "ONWARD_ISA": isa}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [
            isa.encode()
        ]
    monkeypatch.setenv("ONWARD_ISA", "mmx")
    with pytest.raises(InvalidArgument, match=r"ONWARD_ISA to be one of .*baseline, got 'mmx'"):
        load(TWO_OUTPUTS)
