"""Long and mixed use gives right answers, in memory that does not grow."""

import collections
import ctypes
import gc
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onward
import pytest
from conftest import SEED
from onward import errors

from support.helpers import assert_close, floats, load, parse, resident_mib, run_onnxruntime

THREADS = 8
ROUNDS = 10


def encoder(rng):
    model = parse(
        """(int64[b, n] x) => (y) { e = Gather(table, x) q = MatMul(e, w)
        k = Transpose<perm = [0, 2, 1]>(e) s = MatMul(q, k) p = Softmax(s) a = MatMul(p, e)
        r = Add(a, e) y = LayerNormalization(r, scale) }""",
        table=floats(rng, 50, 64),
        w=floats(rng, 64, 64) / 64,
        scale=floats(rng, 64),
    )
    return model, [rng.integers(0, 50, (b, n)) for b in (1, 2, 5) for n in range(1, 70)]


def images(rng):
    model = parse(
        """(float[1, 3, h, w] x) => (y) { a = Conv<pads = [1, 1, 1, 1]>(x, u) b = Relu(a)
        c = Conv(b, v) y = MaxPool<kernel_shape = [2, 2]>(c) }""",
        u=floats(rng, 16, 3, 3, 3),
        v=floats(rng, 16, 16, 3, 3),
    )
    return model, [floats(rng, 1, 3, h, w) for h in range(4, 32, 3) for w in range(4, 32, 3)]


def loop(rng):
    """Make a model whose shapes depend on the data."""
    model = parse(
        """(int64[n] x) => (y) { places = NonZero(x) e = Gather(table, x) trips = Size(places)
        y = Loop(trips, , e) <body = g (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c) w = Sin(v) }> }""",
        table=floats(rng, 3, 200),
    )
    return model, [rng.integers(0, 3, n) for n in range(1, 60)]


def make_services(seed):
    """Return each model with a session, and with inputs and the exact outputs that they give."""
    rng, made = np.random.default_rng(seed), []
    for make, limit in ((encoder, 0), (images, 0), (loop, 0), (encoder, 16 << 20)):
        model, inputs = make(rng)
        session = load(model, intra_op_num_threads=3, memory_limit=limit)
        answers = [session.run(None, {"x": x})[0] for x in inputs]
        for x, y in list(zip(inputs, answers, strict=True))[::7]:
            assert_close([y], run_onnxruntime(model, {"x": x}))
        made.append(
            (model, session, [(x, y.tobytes()) for x, y in zip(inputs, answers, strict=True)])
        )
    return made


def spoiled(x, choice):
    """Make an input invalid in one of several ways. The last way is found only within the run."""
    return (x.astype(np.float64), x[None], x + 1000 if x.dtype.kind == "i" else x[..., :1])[choice]


def serve(services, seed, runs, cancelled):
    rng, outcomes = np.random.default_rng(seed), collections.Counter()
    while outcomes["right"] < runs:
        _, session, cases = services[rng.integers(len(services))]
        (x, y), dice = cases[rng.integers(len(cases))], rng.integers(30)
        if dice < 3:
            with pytest.raises(errors.InvalidArgument):
                session.run(None, {"x": spoiled(x, dice)})
            outcomes["refused"] += 1
            continue
        try:
            (result,) = session.run(None, {"x": x}, cancelled if dice < 9 else None)
        except errors.Fail as error:
            outcomes[str(error).rsplit(": ", 1)[-1]] += 1
        else:
            assert result.tobytes() == y
            outcomes["right"] += 1
    return outcomes


def resident_mib_in_use():
    """Return the resident memory, less glibc's free pages, which can rise during a short soak."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
    return resident_mib()


def assert_flat(sizes, most):
    """The first rounds fill the caches, and the heap of each thread, which takes 15,000 runs."""
    print("resident MiB after each round:", *(f"{size:.1f}" for size in sizes))
    assert np.median(sizes[-3:]) - np.median(sizes[2:5]) < most


def in_new_process(soak, *arguments):
    """The heap that earlier tests leave moves the resident size, and has room to hide a leak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(soak, SEED, *arguments).result()


def share_sessions(seed, runs, measure):
    def flicker():
        while not done.wait(0.0002):
            cancelled.terminate = not cancelled.terminate

    services = make_services(seed)
    cancelled, done = onward.RunOptions(), threading.Event()
    outcomes, sizes = collections.Counter(), []
    with ThreadPoolExecutor(THREADS + 1) as pool:
        pool.submit(flicker)
        try:
            for i in range(ROUNDS):
                share = runs // ROUNDS // THREADS
                jobs = [
                    pool.submit(serve, services, [seed, i, k], share, cancelled)
                    for k in range(THREADS)
                ]
                outcomes += sum((job.result() for job in jobs), collections.Counter())
                gc.collect()
                sizes.append(measure())
        finally:
            done.set()
    return outcomes, sizes


@pytest.mark.parametrize(
    ("runs", "measure"),
    [(50_000, resident_mib_in_use), pytest.param(100_000, resident_mib, marks=pytest.mark.full)],
)
def test_threads_on_shared_sessions(runs, measure):
    outcomes, sizes = in_new_process(share_sessions, runs, measure)
    print(dict(outcomes))
    assert set(outcomes) == {
        "right",
        "refused",
        "the run was stopped, because its terminate flag is set",
    }
    assert outcomes["right"] == runs
    assert_flat(sizes, 6)


def make_and_drop_sessions(seed):
    def use(i):
        model, _, cases = services[i % len(services)]
        x, y = cases[i % len(cases)]
        assert load(model, intra_op_num_threads=3).run(None, {"x": x})[0].tobytes() == y

    services, sizes = make_services(seed), []
    with ThreadPoolExecutor(THREADS) as pool:
        for i in range(ROUNDS):
            list(pool.map(use, range(100 * i, 100 * (i + 1))))
            sizes.append(resident_mib())
    return sizes


def test_a_thousand_sessions_are_made_and_dropped():
    assert_flat(in_new_process(make_and_drop_sessions), 3)
