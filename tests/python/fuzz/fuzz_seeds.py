"""Seeds for the targets in tests/fuzz. As a script, it writes them under a given folder.

As a plug-in (`pytest -p fuzz.fuzz_seeds`), it adds the small models that the tests run to
$ONWARD_FUZZ_SEEDS.
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onward
import pytest
from fuzz import folder_seeds, table_seeds
from google.protobuf.message import DecodeError
from onward import training

import onnx
from onnx import TensorProto, helper, numpy_helper
from support.helpers import f32, parse
from support.onnx_cases import cases_folder
from support.random_graphs import RandomGraph

TARGETS = ("checkpoint", "config", "graph", "model", "safetensors", "table", "tensor")
MOST_BYTES = 12_000
FEED = "feed:"
"""This must match the prefix in tests/fuzz/graph_mutations.h."""


def save(root, target, contents, kind=None):
    """Keeps one seed of each kind."""
    path = Path(root, target, hashlib.sha1(repr(kind or contents).encode()).hexdigest()[:12])
    if len(contents) <= MOST_BYTES and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)


def save_graph(root, model, feeds):
    for name, tensor in feeds.items():
        model.graph.initializer.append(tensor)
        model.graph.initializer[-1].name = FEED + name
    kind = [
        sorted(
            {(x.op_type, len(x.input), *(a.name for a in x.attribute)) for x in model.graph.node}
        ),
        sorted({x.data_type for x in model.graph.initializer}),
    ]
    for target in ("graph", "model"):
        save(root, target, model.SerializeToString(), kind)


def tensors_of(feeds):
    return {k: numpy_helper.from_array(x) for k, x in feeds.items() if isinstance(x, np.ndarray)}


def write_graphs(root):
    for case in sorted((cases_folder() / "node").iterdir()):
        if "_expanded" in case.name:
            continue
        model = onnx.load(case / "model.onnx")
        feeds = {
            port.name: onnx.load_tensor(case / f"test_data_set_0/input_{i}.pb")
            for i, port in enumerate(model.graph.input)
            if port.type.HasField("tensor_type")
        }
        save_graph(root, model, feeds)
    for i in range(300):
        try:
            graph = RandomGraph(f"seed/{i}")
        except ValueError:
            continue
        save_graph(root, graph.model(), tensors_of(graph.inputs))


def write_tensors(root):
    tensors = [helper.make_tensor("s", TensorProto.STRING, [2], [b"a", b"bc"])]
    for number in sorted(helper.get_all_tensor_dtypes() - {TensorProto.STRING}):
        array = np.ones((2, 3), helper.tensor_dtype_to_np_dtype(number))
        tensors += [numpy_helper.from_array(array), helper.make_tensor("t", number, [2, 3], array)]
    external = TensorProto(name="w", data_type=1, dims=[2, 3], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "weights.bin", "offset": "64", "length": "24"}.items():
        external.external_data.add(key=key, value=value)
    values, places = (numpy_helper.from_array(x, "w") for x in (f32([7, 8]), np.array([1, 5])))
    sparse = helper.make_sparse_tensor(values, places, [2, 3])
    containers = [numpy_helper.from_list([f32([1, 2])]), numpy_helper.from_optional([f32([1])])]
    for message in (*tensors, external, sparse, *containers):
        save(root, "tensor", message.SerializeToString())
    for field, weights in (("initializer", external), ("sparse_initializer", sparse)):
        model = parse("() => (float[] y) { y = Neg(w) }")
        getattr(model.graph, field).append(weights)
        save(root, "model", model.SerializeToString())


def write_checkpoints(root):
    """Write checkpoints for the trainer in tests/fuzz/checkpoints.cpp."""
    model = parse("(float[1, 2] x) => (float[] y) { y = MatMul(x, w) }", w=f32([[1, 2], [3, 4]]))
    trainer = training.Trainer(
        model.SerializeToString(),
        "mse",
        schedule=training.CosineSchedule(9, warmup_steps=2),
        accumulation_steps=2,
        precision="fp16",
    )
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            trainer.train_step({"x": f32([[1, 1]]), "labels": f32([[1, 1]])})
            trainer.save_checkpoint(Path(folder, "run.ckpt"))
            save(root, "checkpoint", Path(folder, "run.ckpt").read_bytes())


def write_configs(root):
    """Write configs, in both forms, for the decoder in tests/fuzz/configs.cpp."""
    tokens = {f"{kind}_token_id": 0 for kind in ("bos", "pad", "decoder_start")}
    tokens |= {"eos_token_id": [7], "forced_bos_token_id": 1, "forced_eos_token_id": 7}
    tokens |= {"vocab_size": 8, "original_max_position_embeddings": 4}
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
    decoder = sizes | {
        "filename": "model.onnx",
        "head_size": 8,
        "inputs": {"input_ids": "input_ids", "past_key_names": "past_key_values.%d.key"},
        "outputs": {"logits": "logits", "present_key_names": "present.%d.key"},
        "session_options": {"intra_op_num_threads": 1},
    }
    common = {"max_length": 9, "min_length": 2, "max_new_tokens": 5, "min_new_tokens": 1}
    common |= {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "chunk_size": 2}
    for search in (
        {"do_sample": True, "temperature": 0.7, "top_k": 4, "top_p": 0.9, "random_seed": 1},
        {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 2, "early_stopping": False},
        {"batch_size": 2},
        {"do_sample": True, "top_h": 0.9, "min_p": 0.1, "typical_p": 0.9, "eta_cutoff": 0.1},
        {"sequence_bias": [[[1, 2], 0.5]], "bad_words_ids": [[3, 4]], "suppress_tokens": [5]},
        {"exponential_decay_length_penalty": [1, 2], "encoder_no_repeat_ngram_size": 2},
    ):
        model = tokens | {"type": "llama", "context_length": 16, "decoder": decoder}
        export = {"model_type": "llama", "n_positions": 16, "text_config": sizes, "head_dim": 8}
        for config in (
            {"model": model, "search": common | search},
            {"model": model | {"encoder": {"filename": "model.onnx"}}, "variant": ""},
            export | tokens | common | search,
        ):
            save(root, "config", json.dumps(config).encode())


def write_seeds(root):
    for write in (write_graphs, write_tensors, write_checkpoints, write_configs):
        write(root)
    for files in folder_seeds.folders():
        save(root, "safetensors", folder_seeds.joined(files))
    for program in table_seeds.programs():
        save(root, "table", program)


@pytest.fixture(autouse=True)
def keep_models(monkeypatch):
    run = onward.InferenceSession.run

    def keep_and_run(session, names, feeds, *more):
        if 0 < len(session._model_bytes or b"") <= MOST_BYTES and isinstance(feeds, dict):
            try:
                model, tensors = onnx.load_from_string(session._model_bytes), tensors_of(feeds)
            except (DecodeError, NotImplementedError, TypeError, ValueError):
                pass  # The test's model is wrong on purpose.
            else:
                save_graph(os.environ["ONWARD_FUZZ_SEEDS"], model, tensors)
        return run(session, names, feeds, *more)

    monkeypatch.setattr(onward.InferenceSession, "run", keep_and_run)


if __name__ == "__main__":
    write_seeds(sys.argv[1])
