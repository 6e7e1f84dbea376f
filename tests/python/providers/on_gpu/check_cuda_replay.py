"""What the host does for a steady run, by the counts of the double of CUDA."""

import dataclasses
import time

import numpy as np
import pytest
from on_device import STRICT, load_on_device
from on_double import count, counting, inject
from onward import OrtValue, errors, genai, training

from models import llama
from support import small_language_models as small
from support.helpers import assert_close, floats, load, parse
from support.training_models import rows, stack

HOSTS_WORK = (
    *("cuGraphLaunch", "cuLaunchKernel", "cublasLtMatmul", "cudnnBackendExecute"),
    *("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize", "cuStreamQuery"),
    *("cuMemAlloc_v2", "cuMemFree_v2", "cuStreamBeginCapture_v2"),
    *("bytes to the host", "pageable bytes"),
)


def one_replay(bytes_to_the_host):
    return {"cuGraphLaunch": 1, "cuStreamSynchronize": 1, "bytes to the host": bytes_to_the_host}


@pytest.fixture
def lookup(rng):
    graph = """(int64[n] i) => (float[n, 8] y) {
        e = Gather(table, i) p = MatMul(e, w) t = Tanh(p) y = MatMul(t, w) }"""
    return parse(graph, table=floats(rng, 9, 8), w=floats(rng, 8, 8))


def warmed(model, **settings):
    session = load_on_device(model, **settings)
    for _ in range(3):
        session.run(None, {"i": [0, 1]})
    return session


@pytest.mark.parametrize("search", [{}, {"do_sample": True, "top_k": 40, "top_p": 0.9}])
def test_a_token_of_a_16_layer_llama_is_one_graph_one_wait_and_one_id(search, rng, tmp_path):
    llama.write_onnx(dataclasses.replace(small.LLAMA, layers=16), "int4", tmp_path, rng, np.float16)
    model = genai.Model(tmp_path, **STRICT)
    generator = small.engine(model, max_new_tokens=20, min_new_tokens=20, **search)
    generator.append([list(range(3, 29))])
    for _ in range(4):
        generator.step()
    # The sequence goes on into another block of the cache.
    for _ in range(6):
        with counting(*HOSTS_WORK) as counts:
            generator.step()
        assert counts == one_replay(8)


def test_batches_of_nearby_sizes_share_a_graph(rng, tmp_path):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    small.add_tokenizer(tmp_path)
    model, captures = genai.load(tmp_path, **STRICT), []
    for size in (8, 7, 5):
        with counting("cuStreamBeginCapture_v2", "cuGraphLaunch") as counts:
            prompts = [chr(70 + size * 3 + i) * 2 for i in range(size)]
            model.generate(prompts, max_new_tokens=5, min_new_tokens=5, prompt_lookup_num_tokens=0)
        assert counts["cuGraphLaunch"] >= 3
        captures.append(counts.get("cuStreamBeginCapture_v2", 0))
    assert captures == [1, 0, 0]


def test_a_replay_reads_new_inputs_and_reports_bad_ones(lookup):
    session = warmed(lookup)
    for indices in ([3, 8], [7, 2]):
        with counting(*HOSTS_WORK) as counts:
            results = session.run(None, {"i": indices})
        assert counts == one_replay(64)
        assert_close(results, load(lookup).run(None, {"i": indices}))
        with pytest.raises(errors.InvalidArgument, match=r"Gather node.*index 11 is out of range"):
            session.run(None, {"i": [0, 11]})


def test_bound_outputs_are_replayed_into_the_memory_that_is_bound(lookup):
    session = load_on_device(lookup)
    targets = [OrtValue.ortvalue_from_shape_and_type([1, 8], np.float32, "cuda") for _ in "ab"]
    binding = session.io_binding()
    for i in range(8):
        binding.bind_cpu_input("i", np.array([i]))
        binding.bind_ortvalue_output("y", targets[i % 2])
        with counting(*HOSTS_WORK) as counts:
            session.run_with_iobinding(binding)
        assert i < 4 or counts == {"cuGraphLaunch": 1, "cuStreamSynchronize": 1}
        assert_close([targets[i % 2].numpy()], load(lookup).run(None, {"i": [i]}))


@pytest.mark.parametrize(
    "function", ["cuStreamBeginCapture_v2", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"]
)
def test_a_capture_that_fails_is_not_tried_again(function, lookup):
    inject(function, 900)
    session = warmed(lookup)
    with counting("cuStreamBeginCapture_v2", "cuGraphLaunch", "cublasLtMatmul") as counts:
        assert_close(session.run(None, {"i": [4, 5]}), load(lookup).run(None, {"i": [4, 5]}))
    assert counts == {"cublasLtMatmul": 2}


def test_a_training_step_is_replayed(rng):
    trainer = training.Trainer(stack(rng), "cross_entropy", training.AdamW(1e-2), **STRICT)
    for _ in range(6):
        with counting("cuGraphLaunch", "cublasLtMatmul") as counts:
            trainer.train_step(rows(rng))
    assert counts.keys() == {"cuGraphLaunch"}


def test_layers_and_lengths_share_one_kernel_for_attention(rng):
    graph = """(float16[n, 2, s, 24] x) => (float16[n, 2, s, 24] y) {
        a = Attention(x, x, x) y = Attention(a, x, a) }"""
    session, loads = load_on_device(parse(graph, 23)), []
    for batch, length in ((3, 70), (1, 200), (2, 9)):
        x = floats(rng, batch, 2, length, 24).astype(np.float16)
        with counting("cuModuleLoadData") as counts:
            results = session.run(None, {"x": x})
        assert_close(results, load(parse(graph, 23)).run(None, {"x": x}), 5e-3)
        loads.append(counts.get("cuModuleLoadData", 0))
    assert loads == [1, 0, 0]


def test_large_copies_pass_through_pinned_memory(rng):
    x = floats(rng, 1_300_003)
    with counting("pageable bytes", "bytes to the host") as counts:
        assert_close([OrtValue.ortvalue_from_numpy(x, "cuda").numpy()], [x], 0)
    assert counts == {"bytes to the host": x.nbytes}


def test_memory_is_kept_between_sparse_requests(rng):
    """The host's arena would give up a block of this size within two seconds."""
    graph = "(float[n, 1] x) => (float[n, 1] y) { e = Expand(x, wide) y = ReduceSum(e, one) }"
    session = load_on_device(parse(graph, wide=[1, 1 << 20], one=[1]))
    session.run(None, {"x": floats(rng, 9, 1)})
    held = count("bytes")
    assert held > 32 << 20
    time.sleep(2.5)
    with counting("cuMemAlloc_v2") as counts:
        session.run(None, {"x": floats(rng, 9, 1)})
    assert counts == {}
