"""The loop over token ids: each form of model, its caches, and bad input."""

import json
import threading

import numpy as np
import onnxruntime_genai
import onward
import pytest
from onward import _core, genai
from onward.errors import Fail, InvalidArgument, InvalidGraph, NoSuchFile

import onnx
from models import llama
from onnx import TensorProto, numpy_helper
from support import small_language_models as small
from support.helpers import assert_close, cosine, parse, with_domain
from support.small_language_models import engine, run


def start(model, tokens=None, api=genai, **options):
    params = api.GeneratorParams(model)
    params.set_search_options(**options)
    generator = api.Generator(model, params)
    if tokens is not None:
        generator.append_tokens(np.int32(tokens))
    return generator


def finish(generator, count=1):
    while not generator.is_done():
        generator.generate_next_token()
    return [generator.get_sequence(i).tolist() for i in range(count)]


def prompt(rng, length):
    return rng.integers(3, small.VOCABULARY, length).tolist()


FORMS = {
    "concatenated": lambda w: small.decoder(w),
    "replaced whole": lambda w: small.decoder(w, hides_concat=True),
    "no positions": lambda w: small.decoder(w, positions=False),
    "no cache": lambda w: small.decoder(w, past=False),
    "merged": lambda w: small.merged(small.decoder(w, past=False), small.decoder(w)),
    "one token at a time": lambda w: small.merged(
        small.decoder(w, past=False), small.decoder(w, causal=False)
    ),
    "one token, and no positions": lambda w: small.merged(
        small.decoder(w, past=False, positions=False),
        small.decoder(w, causal=False, positions=False),
    ),
}


@pytest.fixture
def numbers(rng):
    return small.weights(rng)


@pytest.fixture
def folder(tmp_path, rng):
    llama.write_onnx(small.LLAMA, "fp32", tmp_path, rng)
    return tmp_path


@pytest.fixture(
    params=[
        "builder",
        "concatenated",
        "no positions",
        "replaced whole",
        "no cache",
        "one token at a time",
    ]
)
def any_model(request, tmp_path, numbers):
    if request.param == "builder":
        return genai.Model(request.getfixturevalue("folder"))
    return genai.Model(small.save(tmp_path, FORMS[request.param](numbers)))


@pytest.mark.parametrize("form", FORMS)
def test_logits_through_chunks_growth_and_rewinding(form, numbers, tmp_path, rng):
    model = genai.Model(small.save(tmp_path, FORMS[form](numbers)))
    tokens, other = prompt(rng, 150), prompt(rng, 4)
    expected = small.reference_logits(numbers, tokens)
    generator = start(model, tokens[:50], chunk_size=16)
    assert_close([generator.get_output("logits")[0]], [expected[:50]], 1e-4)
    for end in (51, 52, 70, 150):
        generator.append_tokens(tokens[generator.token_count() : end])
        assert_close([generator.get_logits()[0, 0]], [expected[end - 1]], 1e-4)
    generator.rewind_to(30)
    generator.append_tokens(other)
    expected = small.reference_logits(numbers, tokens[:30] + other)
    assert_close([generator.get_logits()[0, 0]], [expected[-1]], 1e-4)


WRITES = {"builder": "WriteBlocks", "concatenated": "WriteBlocks", "no positions": "TensorScatter"}


@pytest.mark.parametrize("form", ["builder", "concatenated", "merged"])
def test_a_step_copies_no_cache_and_scores_one_token(form, numbers, folder, rng):
    if form != "builder":
        folder = small.save(folder / form, FORMS[form](numbers))
    generator, profile = engine(genai.Model(folder)), _core.Profile()
    generator.append([prompt(rng, 90)], profile)
    assert [x["shape"] for x in profile.events() if small.VOCABULARY in x["shape"]] == [
        [1, 1, small.VOCABULARY]
    ]
    generator.append([prompt(rng, 1)], profile := _core.Profile())
    large = {x["op"] for x in profile.events() if np.prod(x["shape"]) > 1000}
    assert large == {"WriteBlocks"}
    assert generator.computed_tokens() == 91


@pytest.mark.parametrize("form", ["builder", "concatenated", "no positions"])
def test_a_float16_model_keeps_its_cache_in_place_too(form, numbers, folder, rng):
    if form != "builder":
        numbers["shut"] = np.float32(-6e4)
        folder = small.save(folder / form, FORMS[form](numbers))
    tokens = prompt(rng, 90)
    expected = start(genai.Model(folder), tokens).get_logits()
    model = onnx.load(folder / "model.onnx")
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            array = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for port in (*model.graph.input, *model.graph.output):
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.FLOAT16
    onnx.save(model, folder / "model.onnx")

    generator, profile = engine(genai.Model(folder)), _core.Profile()
    generator.append([tokens[:-1]])
    generator.append([tokens[-1:]], profile)
    large = {x["op"] for x in profile.events() if np.prod(x["shape"]) > 1000}
    assert WRITES[form] in large
    assert "Cast" not in large
    assert generator.cache_bytes() == {"builder": 96 * 256, "concatenated": 96 * 128}.get(
        form, 128 * 256
    )
    assert cosine(generator.logits(1), expected) > 0.999


@pytest.mark.parametrize(
    ("pruning", "is_recognised"),
    [
        ("row = Gather<axis = 1>(states, final) pruned = Unsqueeze(row, axes)", True),
        ("pruned = Slice(states, starts, ends, axes)", True),
        ("part = Slice(states, starts, ends, axes) pruned = ReduceMax(part, axes)", False),
    ],
)
@pytest.mark.parametrize("form", ["builder", "no positions"])
def test_an_export_that_scores_only_the_last_token(
    form, pruning, is_recognised, numbers, folder, rng
):
    if form != "builder":
        folder = small.save(folder / form, FORMS[form](numbers))
    prompts = [prompt(rng, length) for length in (9, 1, 20)]
    expected = run(engine(genai.Model(folder), max_new_tokens=5), prompts)
    model = onnx.load(folder / "model.onnx")
    head = model.graph.node.pop()
    constants = {"final": np.int64(-1), "axes": [1], "starts": [-1], "ends": [2**62]}
    added = parse(f"() => () {{ {pruning} }}", **constants).graph
    added.node[0].input[0], head.input[0] = head.input[0], "pruned"
    model.graph.node.extend([*added.node, head])
    model.graph.initializer.extend(added.initializer)
    onnx.save(model, folder / "model.onnx")
    generator = engine(genai.Model(folder), max_new_tokens=5)
    assert run(generator, prompts) == expected
    generator.rewind(0)
    generator.append([prompt(rng, 30)], profile := _core.Profile())
    writes = sum(x["op"] == WRITES[form] for x in profile.events()) / small.LLAMA.layers
    assert writes == (1 if form == "builder" else 2 if is_recognised else 60)


@pytest.mark.parametrize("form", ["concatenated", "no positions"])
def test_a_sequence_that_outgrows_the_short_context_is_read_again(form, numbers, tmp_path, rng):
    model = FORMS[form](numbers)
    switch = parse(
        """() => () { is_long = Greater(all, limit) table = Where(is_long, places, short) }""",
        limit=[20],
        short=-numbers["places"],
    ).graph
    model.graph.initializer.extend(switch.initializer)
    at = next(i for i, node in enumerate(model.graph.node) if "places" in node.input)
    model.graph.node[at].input[0] = "table"
    for node in reversed(switch.node):
        model.graph.node.insert(at, node)
    model = genai.Model(small.save(tmp_path, model, original_max_position_embeddings=20))
    assert model._engine.is_paged == (form == "concatenated")
    tokens = prompt(rng, 50)
    generator = start(model, tokens[:20], chunk_size=4)
    generator.append_tokens(tokens[20:])
    assert_close(
        [generator.get_logits()[0, 0]], [small.reference_logits(numbers, tokens)[-1]], 1e-4
    )


def test_memory_follows_the_tokens_in_use(folder, rng):
    config = genai.Config(folder)
    config.overlay('{"model": {"context_length": 1000000}}')
    generator = engine(genai.Model(config), max_length=1000000)
    each = 2 * small.LLAMA.layers * small.LLAMA.key_width * 4
    for length in range(10, 390, 10):
        generator.append([prompt(rng, 10)])
        assert length <= generator.cache_bytes() / each <= 1.5 * length + 64


@pytest.mark.parametrize(
    "search", [{}, {"num_beams": 3, "num_return_sequences": 2, "chunk_size": 4}]
)
def test_a_batch_gives_what_its_prompts_give_alone(any_model, search, rng):
    search = search | {"max_new_tokens": 8, "repetition_penalty": 1.3}
    prompts = [prompt(rng, length) for length in (11, 1, 30, 5, 5)]
    alone = [row for each in prompts for row in run(engine(any_model, **search), [each])]
    assert run(engine(any_model, **search), prompts) == alone


def test_a_batch_can_be_appended_to(any_model, rng):
    first, second = ([prompt(rng, n) for n in lengths] for lengths in ((3, 9), (7, 2)))
    batch = engine(any_model, max_new_tokens=3)
    halves = run(batch, first)
    alone = [
        run(engine(any_model, max_new_tokens=3), [a + b])[0]
        for a, b in zip(halves, second, strict=True)
    ]
    assert run(batch, second) == alone


@pytest.mark.parametrize("form", ["merged", "two files", "no cache"])
def test_an_encoder_and_a_decoder(form, numbers, tmp_path, rng):
    first = small.decoder(numbers, past=False, positions=False, cross="states")
    later = small.decoder(numbers, positions=False, cross="past")
    files = {"encoder_model": small.encoder(numbers), "decoder_model": first}
    files |= {
        "merged": {"decoder_model_merged": small.merged(first, later)},
        "two files": {"decoder_with_past_model": later},
    }.get(form, {})
    for name, each in files.items():
        small.save(tmp_path, each, f"onnx/{name}.onnx", decoder_start_token_id=5)
    model = genai.Model(tmp_path)
    sources = [prompt(rng, 7), prompt(rng, 2)]
    for source, sequence in zip(sources, run(engine(model, max_length=7), sources), strict=True):
        assert sequence == [5, *small.reference_logits(numbers, sequence, source).argmax(-1)[:-1]]
    beams = {"num_beams": 3, "max_length": 6}
    assert run(engine(model, **beams), sources) == [
        run(engine(model, **beams), [x])[0] for x in sources
    ]
    named = genai.Model(tmp_path / f"onnx/{list(files)[-1]}.onnx")
    assert run(engine(named, **beams), sources) == run(engine(model, **beams), sources)


@pytest.mark.parametrize(
    "search",
    [
        {},
        {"repetition_penalty": 1.5, "min_length": 30},
        {"no_repeat_ngram_size": 2},
        {"do_sample": True, "top_k": 5, "temperature": 0.8, "random_seed": 7},
    ],
)
def test_the_same_tokens_as_onnxruntime_genai(search, folder, rng):
    tokens = prompt(rng, 9)
    own, theirs = (
        finish(start(api.Model(str(folder)), tokens, api, max_length=30, **search))
        for api in (genai, onnxruntime_genai)
    )
    assert own == theirs


def test_int4_logits_are_onnxruntime_genais(tmp_path, rng):
    llama.write_onnx(small.LLAMA, "int4", tmp_path, rng)
    tokens = prompt(rng, 20)
    own, theirs = (
        start(api.Model(str(tmp_path)), tokens, api).get_logits()
        for api in (genai, onnxruntime_genai)
    )
    assert cosine(own, theirs) > 0.999


def test_threads_share_a_model(folder, rng):
    model, prompts = genai.Model(folder), [prompt(rng, 5 + i) for i in range(4)]
    results = {}

    def work(i):
        results[i] = finish(start(model, prompts[i], max_length=80))

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {i: finish(start(model, prompts[i], max_length=80)) for i in range(4)}


def test_a_further_input_and_a_call_from_within_a_step(tmp_path):
    graph = """(int64[b, s] input_ids, float[4] shift) => (float[b, s, 4] logits) {
        a = Gather(table, input_ids) b = com.example.Spy(a) logits = Add(b, shift) }"""
    model = with_domain(parse(graph, table=np.eye(4, dtype=np.float32)))
    calls = []

    def spy(x):
        for call in calls:
            call()
        return x

    options = onward.SessionOptions()
    options.register_operator("com.example", "Spy", spy, keeps_shape=True)
    generator = start(genai.Model(small.save(tmp_path, model), options=options))
    with pytest.raises(InvalidArgument, match="shift"):
        generator.append_tokens([1])
    generator.set_model_input("shift", np.float32([0, 0, 0, 5]))
    generator.append_tokens([1])
    assert generator.get_logits().tolist() == [[[0, 1, 0, 5]]]
    calls.append(generator.generate_next_token)
    with pytest.raises(Fail, match="in the middle of a call"):
        generator.append_tokens([1])


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([5] * 401, "404 tokens are more than the model's context length of 400"),
        ([5] * 20, "23 tokens are more than 'max_length', which is 20"),
        ([5, 260], "from 0 to 259, got 260"),
        ([-1], "from 0 to 259, got -1"),
        ([2**40], "from 0 to 259"),
        ([1.5], "whole numbers"),
        ("text", "whole numbers"),
        ([], "at least one token"),
        ([[5], [6]], "tokens for 1 rows, got 2"),
        ([[5], [6, 7]], "rows of one length"),
    ],
)
def test_bad_tokens_change_nothing(tokens, message, folder):
    model = genai.Model(folder)
    generator = start(model, [3, 4, 5], max_length=20)
    with pytest.raises(InvalidArgument, match=message):
        generator.append_tokens(tokens)
    assert finish(generator) == finish(start(model, [3, 4, 5], max_length=20))


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"temperature": -1}, "'temperature' to be a number of 0 or more, got -1"),
        ({"temperature": float("nan")}, "'temperature'"),
        ({"top_p": 1.5}, "'top_p' to be at most 1"),
        ({"top_k": 2.5}, "'top_k' to be a whole number"),
        ({"num_beams": 10**9}, "'num_beams' to be a whole number from 1 to 1024"),
        ({"repetition_penalty": 0}, "'repetition_penalty' to be above 0"),
        ({"do_sample": "yes"}, "true or false"),
        ({"max_length": 401}, "context length, 400"),
        ({"max_length": 10, "min_length": 11}, "'min_length' to be at most 'max_length'"),
        ({"num_beams": 2, "do_sample": True}, "does not sample"),
        ({"num_return_sequences": 2}, "as many beams"),
        ({"top": 1}, "no search option 'top'; expected .*top_k"),
    ],
)
def test_absurd_search_options_are_named(search, message, folder):
    with pytest.raises(InvalidArgument, match=message):
        start(genai.Model(folder), **search)


def test_a_config_with_a_bom_crlf_and_unknown_keys(folder):
    path = folder / "genai_config.json"
    config = json.loads(path.read_text())
    config["search"] |= {"new": [], "top_k": 7}
    config["model"] |= {"newer": {}, "eos_token_id": [2, 9]}
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(config, indent=1).replace("\n", "\r\n").encode())
    model = genai.Model(small.add_tokenizer(folder))
    assert genai.GeneratorParams(model).get_search_options()["top_k"] == 7
    assert genai.Tokenizer(model).eos_token_ids.tolist() == [2, 9]
    assert (model.type, model.device_type) == ("llama", "CPU")


@pytest.mark.parametrize("name", ["genai_config.json", "tokenizer.json"])
def test_a_file_in_utf_16_is_named(name, folder):
    path = small.add_tokenizer(folder) / name
    path.write_text(path.read_text(), "utf-16")
    with pytest.raises(InvalidArgument, match=f"{name}.*save it as UTF-8"):
        genai.load(folder)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", InvalidArgument, "genai_config.json' to be JSON"),
        ('{"model": {\n"type": }}', InvalidArgument, "JSON in UTF-8: parse error at line 2"),
        ("[]", InvalidArgument, "a JSON object"),
        ("[" * 100_000, InvalidArgument, "to be JSON"),
        ("[" * 50_000 + "]" * 50_000, InvalidArgument, "nest too deep"),
        ('{"model": 3}', InvalidArgument, "'model' to be an object"),
        (
            '{"model": {"context_length": "8k"}}',
            InvalidArgument,
            "'model.context_length' to be a whole",
        ),
        (
            '{"model": {"eos_token_id": ["a"]}}',
            InvalidArgument,
            "'model.eos_token_id' to be a token",
        ),
        ('{"search": {"top_p": 7}}', InvalidArgument, "'top_p'"),
        ('{"model": {"decoder": {"filename": "a.onnx"}}}', NoSuchFile, "a.onnx"),
        (
            '{"model": {"decoder": {"inputs": {"input_ids": "x"}}}}',
            InvalidGraph,
            "no input 'x', but 'input_ids'",
        ),
        (
            '{"model": {"decoder": {"session_options": {"provider_options": [1]}}}}',
            InvalidArgument,
            "provider_options",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_config_is_named(text, error, message, folder):
    (folder / "genai_config.json").write_text(text)
    with pytest.raises(error, match=message):
        genai.Model(folder)


def test_choosing_files(tmp_path):
    with pytest.raises(NoSuchFile, match="no such folder"):
        genai.Model(tmp_path / "nowhere")
    with pytest.raises(NoSuchFile, match=r"neither genai_config\.json nor config\.json"):
        genai.Model(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(NoSuchFile, match="no ONNX file; make one with"):
        genai.Model(tmp_path)
    for name, token in (("model", 0), ("model_q4", 1)):
        small.bigram(tmp_path, np.eye(3)[[token] * 3], name=f"onnx/{name}.onnx")
    with pytest.raises(NoSuchFile, match=r"no model_q8\.onnx.* onnx/model_q4\.onnx"):
        genai.Config(tmp_path, variant="q8")

    replaced = genai.Config(tmp_path)
    replaced.add_model_data("onnx/model.onnx", (tmp_path / "onnx/model_q4.onnx").read_bytes())
    sources = [
        tmp_path,
        genai.Config(tmp_path, variant="q4"),
        tmp_path / "onnx/model_q4.onnx",
        replaced,
    ]
    assert [start(genai.Model(x), [0]).get_logits().argmax() for x in sources] == [0, 1, 1, 1]


def test_a_missing_provider_is_left_out(folder):
    config = genai.Config(folder)
    config.append_provider("qnn")
    assert not genai.is_qnn_available()
    with pytest.warns(UserWarning, match="QNNExecutionProvider"):
        assert genai.Model(config).device_type == "CPU"
