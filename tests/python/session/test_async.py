"""What `run_async` does when things are dropped, fail, fork or exit."""

import gc
import queue
import subprocess
import sys
import threading
import weakref

import numpy as np
import onward
import pytest

import onnx
from support.helpers import f32, load, parse

NEG = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")


def with_operator(function):
    options = onward.SessionOptions()
    options.register_operator("local", "Mine", function)
    model = parse("(float[n] x) => (float[n] y) { a = local.Mine(x) y = Add(a, x) }")
    return onward.InferenceSession(model.SerializeToString(), options)


def outcome(session, names, inputs, options=None):
    results = queue.Queue()
    session.run_async(
        names,
        inputs,
        lambda outputs, _, error: results.put((outputs, error, threading.get_ident())),
        None,
        options,
    )
    outputs, error, thread = results.get(timeout=60)
    assert thread != threading.get_ident()
    return outputs, error


def test_a_pending_run_keeps_what_it_needs_and_then_lets_go():
    go, results, freed = threading.Event(), queue.Queue(), threading.Event()
    session, x = with_operator(lambda x: x * go.wait(60)), np.ones(1 << 20, np.float32)
    weakref.finalize(x, freed.set)
    session.run_async(None, {"x": x}, lambda *given: results.put(given), 7, onward.RunOptions())
    del session, x
    gc.collect()
    assert not freed.is_set()
    go.set()
    (y,), data, error = results.get(timeout=60)
    assert ((y == 2).all(), data, error) == (True, 7, "")
    assert freed.wait(60)


def test_many_runs_each_get_their_own_answer():
    session, results = load(NEG), queue.Queue()
    for i in range(200):
        session.run_async(None, {"x": [i]}, lambda y, i, _: results.put((i, -y[0][0])), i)
    assert sorted(results.get(timeout=60) for _ in range(200)) == [(i, i) for i in range(200)]


def test_each_failure_goes_to_the_callback():
    def broken(_):
        raise LookupError

    stopped, x = onward.RunOptions(), {"x": f32([1])}
    stopped.terminate = True
    for arguments, message in [
        ((load(NEG), ["z"], x), "no output 'z'"),
        ((load(NEG), None, {"x": ["a"]}), "input 'x'"),
        ((load(NEG), 3, x), "not iterable"),
        ((load(NEG), None, x, stopped), "terminate flag"),
        ((with_operator(broken), None, x), "LookupError"),
    ]:
        outputs, error = outcome(*arguments)
        assert outputs == []
        assert message in error


def python(code, tmp_path):
    """Runs a process, in which `session` negates `x`."""
    onnx.save(NEG, tmp_path / "m.onnx")
    start = "import os, queue, time, onward\nsession = onward.InferenceSession('m.onnx')\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=True
    )


def test_the_interpreter_waits_for_pending_runs_before_its_exit_handlers(tmp_path):
    code = """
import atexit
done = []
def callback(outputs, i, error):
    time.sleep(0.01)
    done.append(i)
    if i == 3:
        raise KeyError("from the callback")
for i in range(20):
    session.run_async(None, {"x": [i]}, callback, i)
atexit.register(lambda: print(len(done)))
"""
    result = python(code, tmp_path)
    assert result.stdout == "20\n"
    assert "KeyError: 'from the callback'" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_the_child_of_a_fork_has_its_own_runs_and_not_its_parents(tmp_path):
    code = """
import signal, threading
go, results = threading.Event(), queue.Queue()
for i in range(100):
    session.run_async(None, {"x": [1]}, lambda *_: results.put(go.wait(60)), None)
if (child := os.fork()) == 0:
    signal.alarm(60)
    session.run_async(None, {"x": [5]}, lambda y, *_: results.put(y[0][0]), None)
    print(results.get(), results.empty())
else:
    status = os.waitpid(child, 0)[1]
    go.set()
    print(status, sum(results.get() for _ in range(100)))
"""
    assert python(code, tmp_path).stdout == "-5.0 True\n0 100\n"
