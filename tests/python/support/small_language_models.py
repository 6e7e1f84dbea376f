"""Small models that generate, in each form that exporters give them."""

import json

import numpy as np
from onward import _core
from onward.genai import _search

import onnx
from models import llama
from support.helpers import floats, parse, run_onnxruntime

VOCABULARY = 260
LLAMA = llama.Llama(64, 2, 4, 2, 96, VOCABULARY, context=400)
EOS = 2


def save(folder, model, name="model.onnx", **config):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / name)
    config = {"model_type": "small", "n_positions": 400, "eos_token_id": EOS, **config}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def set_accuracy_level(folder, level):
    """At 4, the CPU rounds the input of 4-bit products to 8 bits."""
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = level
    onnx.save(model, folder / "model.onnx")
    return folder


def bigram(folder, table, **config):
    """Row t of the table has the logits after the token t."""
    graph = (
        "(int64[b, s] input_ids) => (float[b, s, v] logits) { logits = Gather(table, input_ids) }"
    )
    return save(folder, parse(graph, table=np.float32(table)), **config)


def _attend(name, q, k, v, bias):
    """Write attention in which each of the two key and value heads serves two query heads."""
    lines = []
    for kind, source in (("k", k), ("v", v)):
        x = f"{name}{kind}"
        lines.append(f"""
            {x}0 = Unsqueeze({source}, two) {x}n = Shape<start = 2, end = 3>({source})
            {x}b = Shape<end = 1>({source}) {x}s = Concat<axis = 0>({x}b, two, two, {x}n, eight)
            {x}1 = Expand({x}0, {x}s) {x}r = Concat<axis = 0>({x}b, four, {x}n, eight)
            {x} = Reshape({x}1, {x}r)""")
    return f"""{"".join(lines)}
        {name}t = Transpose<perm = [0, 1, 3, 2]>({name}k) {name}0 = MatMul({q}, {name}t)
        {name}1 = Add({name}0, {bias}) {name}2 = Softmax({name}1) {name}3 = MatMul({name}2, {name}v)
        {name}4 = Transpose<perm = [0, 2, 1, 3]>({name}3) {name} = Reshape({name}4, merged)"""


def _heads(name, x, weights, count):
    return f"""{name}p = MatMul({x}, {weights}) {name}h = Reshape({name}p, heads{count})
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}h)"""


def weights(rng):
    shapes = {"tokens": (VOCABULARY, 32), "places": (400, 32), "head": (32, VOCABULARY)}
    for i in ("0", "1", "x"):
        shapes |= {f"wq{i}": (32, 32), f"wk{i}": (32, 16), f"wv{i}": (32, 16)}
    numbers = {
        name: floats(rng, *shape) / (1 if name in ("tokens", "places") else 5)
        for name, shape in shapes.items()
    }
    numbers |= {"zero": [0], "one": [1], "two": [2], "four": [4], "eight": [8], "middle": [1, 2]}
    numbers |= {"heads2": [0, 0, 2, 8], "heads4": [0, 0, 4, 8], "merged": [0, 0, 32]}
    return numbers | {
        "step": np.int64(1),
        "start": np.int64(0),
        "shut": np.float32(-3e38),
        "open": np.float32(0),
    }


def decoder(
    numbers, *, past=True, positions=True, causal=True, hides_concat=False, cross=None, extra=""
):
    """Two layers of attention, with a mask and caches as optimum exports them.

    With `cross`, it also attends to an encoder's "states", or to the "past" made from them. `extra`
    has nodes that make `near`, which further narrows the mask, from `keys` and `column`.
    """
    inputs = ["int64[b, s] input_ids"]
    outputs = ["float[b, s, v] logits"]
    part = "decoder." * bool(cross)
    old = f"Shape<start = 2, end = 3>(past_0_{part[:-1]}key)" if past else "Identity(zero)"
    seen = "LessOrEqual(keys, column)" if causal else "Equal(keys, keys)"
    places = "position_ids" if positions else "own"
    body = f"""old = {old} new = Shape<start = 1>(input_ids) all = Add(old, new)
        first = Squeeze(old) end = Squeeze(all)
        own = Range(first, end, step) keys = Range(start, end, step)
        column = Unsqueeze(own, one) earlier = {seen}
        {extra or "near = Identity(earlier)"} seen = And(earlier, near)
        e = Gather(tokens, input_ids) p = Gather(places, {places}) x0 = Add(e, p)"""
    inputs += ["int64[b, s] position_ids"] * positions
    if cross:
        inputs.append("int64[b, source] encoder_attention_mask")
        body += """ bias = Where(seen, open, shut) heard = Cast<to = 9>(encoder_attention_mask)
            heard4 = Unsqueeze(heard, middle) cross_bias = Where(heard4, open, shut)"""
    else:
        inputs.append("int64[b, total] attention_mask")
        body += """ kept = Cast<to = 9>(attention_mask) kept4 = Unsqueeze(kept, middle)
            both = And(seen, kept4) bias = Where(both, open, shut)"""
    for i in range(2):
        caches = [f"{i}_{part[:-1]}{kind}" for kind in ("key", "value")]
        body += _heads(f" q{i}", f"x{i}", f"wq{i}", 4)
        for name, kind in zip(caches, "kv", strict=True):
            body += _heads(f" {kind}{i}", f"x{i}", f"w{kind}{i}", 2)
            inputs += [f"float[b, 2, past_length, 8] past_{name}"] * past
            outputs.append(f"float[b, 2, total, 8] present_{name}")
            joined = f"Concat<axis = 2>(past_{name}, {kind}{i})" if past else f"Identity({kind}{i})"
            body += f" j{name} = {joined} present_{name} = "
            body += f"Max(j{name}, shut)" if hides_concat else f"Identity(j{name})"
        body += _attend(f"a{i}", f"q{i}", *(f"present_{name}" for name in caches), "bias")
        body += f" x{i + 1} = Add(x{i}, a{i})"
    last = "x2"
    if cross:
        prefix = "past" if cross == "past" else "present"
        names = [f"{prefix}_0_encoder_{kind}" for kind in ("key", "value")]
        (inputs if cross == "past" else outputs).extend(
            f"float[b, 2, source, 8] {x}" for x in names
        )
        if cross == "states":
            inputs.append("float[b, source, 32] encoder_hidden_states")
            for name, kind in zip(names, "kv", strict=True):
                body += _heads(f" {name}", "encoder_hidden_states", f"w{kind}x", 2)
        body += _heads(" qx", "x2", "wqx", 4) + _attend("ax", "qx", *names, "cross_bias")
        body += " x3 = Add(x2, ax)"
        last = "x3"
    body += f" logits = MatMul({last}, head)"
    return parse(f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}", **numbers)


def encoder(numbers):
    graph = """(int64[b, s] input_ids, int64[b, s] attention_mask) => (float[b, s, 32] states) {
        states = Gather(tokens, input_ids) }"""
    return parse(graph, tokens=numbers["tokens"])


def merged(without_past, with_past):
    """Join the two decoders under an If, as optimum does."""
    graphs = [without_past.graph, with_past.graph]
    inputs = {port.name: port for graph in graphs for port in graph.input}
    inputs["use_cache_branch"] = onnx.helper.make_tensor_value_info(
        "use_cache_branch", onnx.TensorProto.BOOL, [1]
    )
    branches = {}
    for name, graph in zip(("else_branch", "then_branch"), graphs, strict=True):
        own = {port.name for port in graph.output}
        nodes = list(graph.node)
        nodes += [
            onnx.helper.make_node("Identity", [x.name.replace("present", "past")], [x.name])
            for x in graphs[0].output
            if x.name not in own
        ]
        branches[name] = onnx.helper.make_graph(nodes, name, [], graphs[0].output)
    names = [port.name for port in graphs[0].output]
    node = onnx.helper.make_node("If", ["use_cache_branch"], names, **branches)
    graph = onnx.helper.make_graph(
        [node], "merged", inputs.values(), graphs[0].output, graphs[0].initializer
    )
    return onnx.helper.make_model(graph, opset_imports=with_past.opset_import, ir_version=10)


def reference_logits(numbers, sequence, source=None):
    """Return the logits after each token, as onnxruntime computes them with no cache."""
    ids = np.array([sequence])
    if source is None:
        fed = {"attention_mask": np.ones_like(ids)}
    else:
        fed = {
            "encoder_attention_mask": np.ones((1, len(source)), np.int64),
            "encoder_hidden_states": numbers["tokens"][source][None],
        }
    model = decoder(numbers, past=False, positions=False, cross=source and "states")
    return run_onnxruntime(model, {"input_ids": ids, **fed})[0][0]


TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant: {% endif %}"
)


def add_tokenizer(folder, added=None, template=TEMPLATE):
    """Add a tokenizer with three special tokens, a token for each byte, and one merged pair.

    `added` maps further tokens, whose ids start at VOCABULARY, to whether they are special.
    """
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    symbols = [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]
    special = ["<pad>", "<s>", "</s>"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    vocabulary = {token: i for i, token in enumerate([*special, *symbols, "th"])}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": x, "special": True, **flags} for i, x in enumerate(special)
        ]
        + [
            {"id": i, "content": x, "special": is_special, **flags}
            for i, (x, is_special) in enumerate((added or {}).items(), VOCABULARY)
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["t h"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "GPT2Tokenizer", "chat_template": template}
    settings |= {
        "pad_token": "<pad>",
        "unk_token": "<pad>",
        "bos_token": "<s>",
        "eos_token": "</s>",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def tokens_of(text):
    return [3 + byte for byte in text.encode()]


def reciter(folder, text):
    """Write a model that says the text after "^", and ends. No byte may occur twice in the text."""
    chain = [*tokens_of("^" + text), EOS]
    table = np.zeros((VOCABULARY, VOCABULARY))
    table[:, chain[1]] = 1
    table[chain[:-1], chain[1:]] = 30
    return add_tokenizer(bigram(folder, table))


def talker(folder, rng):
    """Write a model that generates only printable ASCII."""
    llama.write_onnx(LLAMA, "fp32", folder, rng)
    model = onnx.load(folder / "model.onnx")
    bias = np.full(VOCABULARY, -99, np.float32)
    bias[tokens_of("abcdefg .,")] = 0
    model.graph.initializer.append(onnx.numpy_helper.from_array(bias, "bias"))
    model.graph.node[-1].output[0] = "raw"
    model.graph.node.append(onnx.helper.make_node("Add", ["raw", "bias"], ["logits"]))
    onnx.save(model, folder / "model.onnx")
    return add_tokenizer(folder)


def engine(model, **options):
    return _core.Generator(
        model._engine, model._engine.rules(_search.updated(model._config.search, options))
    )


def run(generator, prompts):
    generator.append(prompts)
    while not generator.is_done():
        generator.step()
    return generator.sequences()
