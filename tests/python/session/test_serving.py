"""Onward within a server's process. Each wait is for an event, with a generous limit."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onward
import pytest

import onnx
from support.helpers import floats, load, parse, resident_mib

ENDLESS = parse(
    """(float x) => (float y) { y = Loop("", go, x)
        <body = g (int64 i, bool c, float v) => (bool d, float w) {
            d = Identity(c) w = Neg(v) }> }""",
    go=np.array(True),
)
ONE_LONG_NODE = parse(
    """(float x) => (float y) { a = Expand(x, image) w = Expand(x, kernel) y = Conv(a, w) }""",
    image=np.array([1, 1, 3000, 3000]),
    kernel=np.array([1, 1, 1000, 1000]),
)
"""Its Conv takes many minutes."""


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def python(code, model, tmp_path):
    """Start a process in which `session` is a session of the model."""
    onnx.save(model, tmp_path / "m.onnx")
    start = "import os, sys, threading, numpy as np, onward\n"
    start += "options = onward.SessionOptions(intra_op_num_threads=3)\n"
    start += "session = onward.InferenceSession('m.onnx', options)\n"
    return subprocess.Popen(
        [sys.executable, "-c", start + code],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stdin=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        return process.communicate(timeout=120)[0].strip(), process.returncode
    finally:
        process.kill()


@pytest.fixture
def layer(rng):
    return parse(
        "(float[n, 256] x) => (float[n, 256] y) { a = MatMul(x, w) y = Tanh(a) }",
        w=floats(rng, 256, 256),
    )


def test_many_threads_run_one_session(layer, rng):
    session = load(layer, intra_op_num_threads=3)
    inputs = [{"x": floats(rng, rows, 256)} for rows in range(1, 80)]
    expected = [session.run(None, each)[0].tobytes() for each in inputs]
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda each: session.run(None, each)[0].tobytes(), 5 * inputs))
            == 5 * expected
        )


def test_idle_threads_sleep(layer, tmp_path):
    process = python(
        "session.run(None, {'x': np.ones((500, 256), 'f')}); print(flush=True); input()",
        layer,
        tmp_path,
    )
    process.stdout.readline()

    def activity():
        tasks = Path(f"/proc/{process.pid}/task").glob("*/status")
        return [re.findall(r"(?:State|switches):\s+(\w+)", task.read_text()) for task in tasks]

    def all_stay_asleep():
        before = activity()
        time.sleep(0.2)
        return len(before) >= 3 and before == activity() and all(task[0] == "S" for task in before)

    try:
        assert any(all_stay_asleep() for _ in range(100))
    finally:
        process.kill()
        process.communicate()


def test_a_session_made_before_fork_works_with_threads_in_the_child(layer, tmp_path):
    code = """
import signal, warnings
warnings.simplefilter("ignore")
x = {"x": np.ones((200, 256), "f")}
expected = session.run(None, x)[0].tobytes()

def keep_busy():
    while True:
        for rows in range(1, 50):
            session.run(None, {"x": x["x"][:rows]})

for _ in range(3):
    threading.Thread(target=keep_busy, daemon=True).start()
statuses = set()
for _ in range(40):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        is_right = session.run(None, x)[0].tobytes() == expected
        os._exit(len(os.listdir("/proc/self/task")) if is_right else 0)
    statuses.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(statuses)
"""
    # The busy threads are still in their runs when the process exits, which must be clean too.
    assert finish(python(code, layer, tmp_path)) == ("{3}", 0)


def test_the_default_thread_count_follows_affinity(layer, tmp_path):
    """tests/cpp/base/guest_test.cpp has the cgroup's quota."""
    code = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"
    code += "print(onward.InferenceSession('m.onnx')._session.threads())"
    assert finish(python(code, layer, tmp_path)) == ("1", 0)


@pytest.mark.parametrize("stays_busy", [False, True])
def test_the_memory_of_one_huge_request_is_given_back(stays_busy):
    def is_back():
        if stays_busy:
            session.run(None, {"x": [1], "n": [10]})
        return resident_mib() < peak - 350

    session = load(
        parse("(float[1] x, int64[1] n) => (float y) { a = Expand(x, n) y = ReduceMax(a) }")
    )
    session.run(None, {"x": [1], "n": [100 << 20]})
    peak = resident_mib()
    assert wait_for(is_back)


def test_the_plan_for_one_huge_image_keeps_little(rng):
    layers = " ".join(f"x{i + 1} = Conv(x{i}, w)" for i in range(8))
    graph = f"(float[1, 1, h, w] x0) => (float y) {{ {layers} y = ReduceMax(x8) }}"
    session = load(parse(graph, w=floats(rng, 1, 1, 2, 2)))
    before = resident_mib()
    session.run(None, {"x0": np.ones((1, 1, 3000, 3000), np.float32)})
    assert wait_for(lambda: resident_mib() < before + 100)


@pytest.mark.parametrize("model", [ENDLESS, ONE_LONG_NODE], ids=["many nodes", "one node"])
def test_ctrl_c_interrupts_a_long_run(model, tmp_path):
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, print, kwargs={"flush": True}).start()
try:
    session.run(None, {"x": 1.0})
except KeyboardInterrupt:
    print("interrupted")
"""
    process = python(code, model, tmp_path)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process) == ("interrupted", 0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("model", [ENDLESS, ONE_LONG_NODE], ids=["many nodes", "one node"])
def test_terminate_stops_a_run_in_flight(model, threads):
    options = onward.RunOptions()
    threading.Timer(0.5, setattr, (options, "terminate", True)).start()
    with pytest.raises(onward.errors.Fail, match="terminate flag"):
        load(model, intra_op_num_threads=threads).run(None, {"x": 1.0}, options)


def test_a_session_works_again_once_terminate_is_cleared(layer):
    session, options, inputs = load(layer), onward.RunOptions(), {"x": np.zeros((1, 256), "f")}
    options.terminate = True
    with pytest.raises(onward.errors.Fail, match="terminate flag"):
        session.run(None, inputs, options)
    options.terminate = False
    assert not session.run(None, inputs, options)[0].any()
