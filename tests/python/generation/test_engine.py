"""Many requests in one engine: sharing, preemption, speculation, and the same tokens throughout."""

import gc
import os
import threading

import numpy as np
import onward
import pytest
from onward import _core, genai
from onward.errors import Fail, InvalidArgument
from onward.genai import _search

import onnx
from models import llama
from support import small_language_models as small
from support.helpers import assert_close, cosine, parse, run_onnxruntime, with_domain

TOKEN_BYTES = 2 * small.LLAMA.layers * small.LLAMA.key_width * 4
# Its products are deep and wide enough to be cut into chunks and shared among threads.
WIDE = llama.Llama(192, 2, 6, 2, 1120, small.VOCABULARY, context=700)


def load(folder, threads=2, **cache):
    config = genai.Config(folder)
    config.overlay(repr({"cache": cache}).replace("'", '"'))
    return genai.Model(config, options=onward.SessionOptions(intra_op_num_threads=threads))


def write(folder, form, rng, shape=small.LLAMA):
    if form in ("spelled out", "contiguous"):
        model = small.decoder(small.weights(rng), positions=form == "spelled out")
        return small.save(folder, model)
    llama.write_onnx(shape, form.split()[0], folder, rng)
    return small.set_accuracy_level(folder, 0) if form == "int4 in floats" else folder


def submit(model, tokens, **options):
    search = _search.updated(model._config.search, options)
    return _core.Request(model._engine, tokens, model._rules(search))


def finish(model, request):
    while model._engine.run_for(1):
        pass
    return request.take()


def generate(model, tokens, **options):
    return [choice[1] for choice in finish(model, submit(model, tokens, **options))]


def prompt(rng, length):
    return rng.integers(3, small.VOCABULARY, length).tolist()


def mixed_requests(rng, count):
    openings = [prompt(rng, length) for length in (0, 5, 32, 45, 100)]
    for i in range(count):
        tokens = openings[rng.integers(5)] + prompt(rng, rng.choice([1, 3, 30, 120]))
        tokens += tokens[: rng.choice([0, 10])]
        options = {"max_new_tokens": int(rng.integers(1, 60)), "chunk_size": rng.choice([0, 0, 7])}
        options |= [
            {"logprobs": 2, "logit_bias": {9: i % 2 * 20}},
            {"logprobs": 0, "repetition_penalty": 1.2, "frequency_penalty": 0.3},
            {"logprobs": 0, "do_sample": True, "top_k": 4, "random_seed": i},
            {"logprobs": 0, "do_sample": True, "random_seed": i, "num_return_sequences": 3},
            {"num_beams": 3, "num_return_sequences": 2},
        ][rng.choice(5, p=[0.4, 0.2, 0.2, 0.1, 0.1])]
        yield tokens, options


@pytest.mark.parametrize(
    ("form", "cache_type"),
    [
        ("fp32", "float32"),
        ("int4", "float16"),
        ("int4 in floats", "bfloat16"),
        ("spelled out", "float32"),
        ("contiguous", "float32"),
    ],
)
def test_each_of_200_requests_gets_what_it_gets_alone(form, cache_type, tmp_path, rng):
    """The log-probabilities are compared too, so a single changed bit shows."""
    folder = write(tmp_path, form, rng, WIDE)
    requests = list(mixed_requests(rng, 200))
    # Prompt lookup waits until few requests are left, so the last ones must repeat themselves.
    repeating = {"max_new_tokens": 59, "logprobs": 2, "logit_bias": {9: 1000}}
    requests[-5:] = [(tokens, repeating) for tokens, _ in requests[-5:]]
    if form == "contiguous":  # There a cached prefix may differ by rounding.
        requests = [([3 + i, *tokens], options) for i, (tokens, options) in enumerate(requests)]
    token_bytes = 256 if form in ("spelled out", "contiguous") else 1024
    tokens = 900 if form == "contiguous" else 512
    size = tokens * token_bytes // (1 if cache_type == "float32" else 2)
    model = load(folder, type=cache_type, size=size)
    assert model._engine.context_length == min(tokens, model._config.context_length)

    running, results, cancelled = {}, {i: [] for i in range(200)}, set()
    waiting = list(range(200))
    while waiting or model._engine.run_for(0):
        for _ in range(min(rng.choice([0, 0, 0, 1, 9]), len(waiting))):
            i = waiting.pop(0)
            running[i] = submit(model, requests[i][0], **requests[i][1])
        model._engine.run_for(0)
        if running and rng.random() < 0.03:
            i = list(running)[-1 - rng.integers(min(len(running), 30))]
            running[i].cancel()
            cancelled.add(i)
        assert model._engine.statistics()["allocated_bytes"] <= size
    statistics = model._engine.statistics()
    assert statistics["preemptions"] > 0
    assert statistics["used_bytes"] == statistics["running"] == statistics["waiting"] == 0
    assert cancelled
    cached, _, accepted = np.sum([request.statistics() for request in running.values()], 0)
    assert form == "contiguous" or (cached > 0 and accepted > 0)

    alone = load(folder, threads=1, type=cache_type)
    for i, (tokens, options) in enumerate(requests):
        if i % 4 == 0:
            alone = load(folder, threads=1, type=cache_type)
        request = submit(alone, tokens, **options, prompt_lookup_num_tokens=0)
        expected, results[i] = finish(alone, request), running[i].take()
        assert results[i] == (expected[: len(results[i])] if i in cancelled else expected), i


@pytest.mark.parametrize("form", ["fp32", "int4", "int4 in floats"])
def test_a_prompt_and_its_tokens_one_by_one_give_the_same_bits(form, tmp_path, rng):
    folder, tokens = write(tmp_path, form, rng, WIDE), prompt(rng, 600)
    logits = []
    for chunk in (0, 1, 5):
        generator = small.engine(load(folder), chunk_size=chunk)
        generator.append([tokens])
        logits.append(generator.logits(1).tobytes())
    assert len(set(logits)) == 1


@pytest.mark.parametrize("form", ["fp32", "contiguous"])
def test_users_who_take_turns_keep_their_caches(form, tmp_path, rng):
    model = load(write(tmp_path, form, rng))
    chats = [prompt(rng, 50) for _ in range(3)]
    for turn in range(3):
        for chat in chats:
            request = submit(model, chat, max_new_tokens=9, min_new_tokens=9)
            reply = [choice[1] for choice in finish(model, request)]
            assert request.statistics()[0] == (len(chat) - 8 if turn > 0 else 0)
            chat += reply + prompt(rng, 7)


def test_requests_that_arrive_together_share_their_prefix(tmp_path, rng):
    model, opening = load(write(tmp_path, "fp32", rng, WIDE)), prompt(rng, 608)
    requests = [submit(model, [*opening, 3 + i], max_new_tokens=1) for i in range(8)]
    finish(model, requests[0])
    assert model._engine.statistics()["computed_tokens"] < 1.7 * len(opening)


def test_decoding_and_short_prompts_do_not_wait_for_a_long_prompt(tmp_path, rng):
    model = load(write(tmp_path, "fp32", rng, WIDE))
    options = {"max_new_tokens": 50, "min_new_tokens": 50, "prompt_lookup_num_tokens": 0}
    decoding = submit(model, prompt(rng, 5), **options)
    decoding.wait()
    decoding.take()
    long, short = (submit(model, prompt(rng, length), **options) for length in (600, 20))
    model._engine.run_for(0)
    assert [len(each.take()) for each in (decoding, short, long)] == [1, 1, 0]


def test_the_cache_bounds_a_sequence_as_the_context_does(tmp_path, rng):
    folder = write(tmp_path, "fp32", rng)
    model, tokens = load(folder, size=70 * TOKEN_BYTES), prompt(rng, 40)
    options = {"suppress_tokens": [small.EOS]}
    assert generate(model, tokens, **options) == generate(load(folder), tokens, **options)[:24]
    with pytest.raises(InvalidArgument, match="65 tokens are more than the 64 that the cache"):
        submit(model, prompt(rng, 65))
    large = submit(model, tokens, do_sample=True, num_return_sequences=9, **options)
    other = submit(model, tokens, max_new_tokens=3, **options)
    assert len(finish(model, other)) == 3
    large.take()
    with pytest.raises(Fail, match="does not fit the cache even alone"):
        large.take()
    assert model._engine.statistics()["used_bytes"] == 0
    with pytest.raises(InvalidArgument, match="first 32 tokens need 16384; raise"):
        load(folder, size=100)
    with pytest.raises(InvalidArgument, match=r"'cache\.type' to be float32, float16 or"):
        load(folder, type="int8")


def test_generators_give_way_and_go_on(tmp_path, rng):
    folder = write(tmp_path, "fp32", rng)
    model, prompts = load(folder, size=96 * TOKEN_BYTES), [prompt(rng, 60) for _ in range(3)]
    generators = [small.engine(model, max_new_tokens=9) for _ in prompts]
    for generator, tokens in zip(generators, prompts, strict=True):
        generator.append([tokens])
    for _ in range(9):
        for generator in generators:
            generator.step()
    assert [x.sequences() for x in generators] == [
        small.run(small.engine(load(folder), max_new_tokens=9), [x]) for x in prompts
    ]
    del generators, generator
    gc.collect()
    assert model._engine.statistics()["used_bytes"] == 0


@pytest.mark.parametrize("form", ["fp32", "contiguous"])
def test_finished_requests_do_not_make_the_cache_grow_for_ever(form, tmp_path, rng):
    model, sizes = load(write(tmp_path, form, rng)), []
    for _ in range(3):
        for _ in range(60):
            generate(model, prompt(rng, 390), max_new_tokens=1)
        sizes.append(model._engine.statistics()["allocated_bytes"])
    assert sizes[0] == sizes[2] <= 18_000 * TOKEN_BYTES


@pytest.mark.parametrize(("name", "least"), [("float16", 0.99999), ("bfloat16", 0.999)])
def test_a_16_bit_cache(name, least, tmp_path, rng):
    folder, tokens = write(tmp_path, "fp32", rng), prompt(rng, 96)
    exact, narrow = generators = small.engine(load(folder)), small.engine(load(folder, type=name))
    for generator in generators:
        generator.append([tokens])
    assert exact.cache_bytes() == 2 * narrow.cache_bytes() == 96 * TOKEN_BYTES
    assert least < cosine(exact.logits(1), narrow.logits(1))
    assert not np.array_equal(exact.logits(1), narrow.logits(1))


@pytest.mark.parametrize(
    ("extra", "is_paged"),
    [
        ("back = Sub(column, keys) near = Less(back, eight)", True),
        (
            "mine = Div(column, eight) its = Div(keys, eight) near = Equal(mine, its)",
            False,
        ),
        ("back = Sub(column, keys) odd = Mod(back, two) near = Equal(odd, zero)", False),
    ],
    ids=["a window", "chunks", "every other key"],
)
def test_only_causal_masks_and_windows_are_paged(extra, is_paged, tmp_path, rng):
    numbers, tokens = small.weights(rng), prompt(rng, 70)
    model = genai.Model(small.save(tmp_path, small.decoder(numbers, extra=extra)))
    assert model._engine.is_paged == is_paged
    generator = small.engine(model)
    generator.append([tokens])
    whole = small.decoder(numbers, past=False, positions=False, extra=extra)
    ids = np.array([tokens])
    expected = run_onnxruntime(whole, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
    assert_close([generator.logits(70)], expected[:1], 1e-4)


def edited(model, name, nodes, **constants):
    """Put nodes between a value and its readers. They make `after` from it."""
    added = parse(f"() => () {{ {nodes} }}", **constants).graph
    at = next(i for i, node in enumerate(model.graph.node) if name in node.output) + 1
    for node in model.graph.node[at:]:
        node.input[:] = ["after" if x == name else x for x in node.input]
    for node in reversed(added.node):
        model.graph.node.insert(at, node)
    model.graph.initializer.extend(added.initializer)
    return model


@pytest.mark.parametrize(
    ("name", "nodes", "reason"),
    [
        ("bias", "f = Cast<to = 1>(keys) after = Add(bias, f)", "has a bias"),
        ("a0k1", "after = Transpose<perm = [0, 2, 1, 3, 4]>(a0k1)", "read the cache as it lies"),
        ("x1", "q, s, z = DynamicQuantizeLinear(x1) after = DequantizeLinear(q, s, z)", "mixes"),
        ("x1", "f = Cast<to = 1>(all) after = Div(x1, f)", "length of its past"),
    ],
)
def test_the_log_says_why_a_cache_is_not_paged(name, nodes, reason, tmp_path, rng, capfd):
    folder = small.save(tmp_path, edited(small.decoder(small.weights(rng)), name, nodes))
    model = genai.Model(folder, options=onward.SessionOptions(log_severity_level=1))
    assert not model._engine.is_paged
    assert reason in capfd.readouterr().err
    assert len(generate(model, [3, 4], max_new_tokens=2, min_new_tokens=2)) == 2


def test_a_table_that_is_cut_to_the_length_is_paged(tmp_path, rng):
    numbers, tokens = small.weights(rng), prompt(rng, 40)
    model = small.decoder(numbers)
    at = next(i for i, node in enumerate(model.graph.node) if "places" in node.input)
    model.graph.node[at].input[0] = "cut"
    model.graph.node.insert(at, onnx.helper.make_node("Slice", ["places", "zero", "all"], ["cut"]))
    model = genai.Model(small.save(tmp_path, model))
    generator = small.engine(model)
    generator.append([tokens])
    assert model._engine.is_paged
    assert_close([generator.logits(40)[0]], [small.reference_logits(numbers, tokens)], 1e-4)


@pytest.mark.parametrize(
    ("nodes", "is_paged"),
    [
        ("row = Unsqueeze(own, zero)", True),
        ("r = Unsqueeze(own, zero) row = Gather(r, start)", False),
    ],
)
def test_positions_that_are_counted_from_the_past(nodes, is_paged, tmp_path, rng):
    numbers, tokens = small.weights(rng), prompt(rng, 40)
    model = small.decoder(numbers, positions=False, extra=f"{nodes} near = Identity(earlier)")
    next(node for node in model.graph.node if "places" in node.input).input[1] = "row"
    model = genai.Model(small.save(tmp_path, model))
    generator = small.engine(model)
    generator.append([tokens])
    assert model._engine.is_paged == is_paged
    assert_close([generator.logits(40)[0]], [small.reference_logits(numbers, tokens)], 1e-4)


def test_the_steps_of_a_spelled_out_export_all_have_the_same_shapes(tmp_path, rng):
    """A plan serves for as long as the shapes stay the same."""
    generator = small.engine(load(write(tmp_path, "spelled out", rng)), min_new_tokens=30)
    generator.append([prompt(rng, 33)])
    generator.step()
    shapes = set()
    for _ in range(25):
        generator.step(profile := _core.Profile())
        shapes.add(str([event["shape"] for event in profile.events()]))
    assert len(shapes) == 1


def test_attention_is_found_through_the_casts_around_its_softmax(tmp_path, rng):
    nodes = "narrow = Cast<to = 10>(a02) after = Cast<to = 1>(narrow)"
    model = edited(small.decoder(small.weights(rng)), "a02", nodes)
    assert genai.Model(small.save(tmp_path, model))._engine.is_paged


def test_a_request_that_breaks_the_model_fails_alone(tmp_path, rng):
    numbers = small.weights(rng)
    numbers["tokens"] = numbers["tokens"][:200]
    model = genai.Model(small.save(tmp_path, small.decoder(numbers)))
    options = {"max_new_tokens": 4, "suppress_tokens": [2, *range(200, 260)]}
    good, bad = submit(model, [3, 4], **options), submit(model, [5, 250], **options)
    assert [x[1] for x in finish(model, good)] == generate(model, [3, 4], **options)
    with pytest.raises(InvalidArgument, match="250"):
        bad.take()


@pytest.mark.parametrize("search", [{}, {"do_sample": True, "top_k": 2, "random_seed": 5}])
def test_prompt_lookup_saves_steps_and_changes_no_token(search, tmp_path, rng):
    folder, results = write(tmp_path, "fp32", rng), []
    search = search | {"max_new_tokens": 200, "logit_bias": {7: 30, 8: 27}}
    for most in (0, 10):
        model = load(folder)
        tokens = generate(model, [3], **search, prompt_lookup_num_tokens=most)
        results.append((tokens, model._engine.statistics()["steps"]))
    assert results[0] == (results[1][0], 200)
    assert results[1][1] < 180


def test_threads_share_the_steps(tmp_path, rng):
    model = genai.load(small.talker(tmp_path, rng))
    prompts = [f"prompt {i}" * (i + 1) for i in range(6)]
    results = {}

    def work(text):
        results[text] = "".join(model.stream(text, max_new_tokens=60, temperature=1, seed=2))

    threads = [threading.Thread(target=work, args=(x,)) for x in prompts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    together = model.generate(prompts, max_new_tokens=60, temperature=1, seed=2)
    assert results == dict(zip(prompts, together, strict=True))
    assert len(set(model.generate(["a"] * 3, max_new_tokens=30, temperature=1, seed=2))) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_cannot_be_used_within_its_own_step_or_in_a_fork_of_one(tmp_path):
    graph = """(int64[b, s] input_ids) => (float[b, s, 4] logits) {
        a = Gather(table, input_ids) logits = com.example.Spy(a) }"""
    outcomes = []

    def refuses(message):
        with pytest.raises(Fail, match=message):
            submit(model, [1], max_new_tokens=1).wait()
        return True

    def spy(x):
        if not outcomes:
            outcomes.append(refuses("in the middle of a step"))
            if (child := os.fork()) == 0:
                os._exit(0 if refuses("was forked") else 1)
            outcomes.append(os.waitpid(child, 0)[1] == 0)
        return x

    options = onward.SessionOptions()
    options.register_operator("com.example", "Spy", spy, keeps_shape=True)
    folder = small.save(tmp_path, with_domain(parse(graph, table=np.eye(4, dtype=np.float32))))
    model = genai.Model(folder, options=options)
    assert generate(model, [1], max_new_tokens=1) == [1]
    assert outcomes == [True, True]
