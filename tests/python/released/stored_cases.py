"""The trainers and sessions whose checkpoints and pickles a release has left in `stored.zip`.

This file uses only what that release had, since that release wrote the archive by running it:

    PYTHONPATH=BUILT_CHECKOUT_OF_THE_RELEASE/python python stored_cases.py

Never write the archive with a later version. A later format gets an archive of its own.
"""

import dataclasses
import json
import os
import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onward
from onward import training

import onnx

RELEASE = "3ae9083"
ARCHIVE = Path(__file__).with_name("stored.zip")
BATCHES_BEFORE, BATCHES_AFTER = 5, 4


def waves(*shape, phase=0.0):
    """Return numbers that need no random generator, whose streams numpy may change."""
    return np.sin(1.7 * np.arange(np.prod(shape)) + phase).reshape(shape).astype("f")


def model_of(graph, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 17, "com.example" : 1]> g {graph}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def network():
    """Return a model with statistics, and with a Dropout that shows whether the seed was kept."""
    graph = """(float[n, 3] x) => (float[n, 2] y) {
        h = MatMul(x, v) s = BatchNormalization(h, scale, shift, mean, variance) t = Tanh(s)
        d = Dropout(t) p = MatMul(d, w) y = Add(p, b) }"""
    ones = np.ones(4, "f")
    norm = {"scale": ones, "shift": waves(4), "mean": 0 * ones, "variance": 2 * ones}
    return model_of(graph, v=waves(3, 4), w=waves(4, 2, phase=1), b=waves(2), **norm)


TRAINERS = {
    "sgd": {"optimizer": training.SGD(0.05)},
    "momentum": {
        "optimizer": training.SGD(0.05, momentum=0.9, nesterov=True, weight_decay=0.01),
        "schedule": training.LinearSchedule(12, warmup_steps=2),
        "frozen": ["v"],
    },
    "adam": {
        "optimizer": training.Adam(0.02, groups=[training.Group("b", lr=0.1)]),
        "schedule": training.CosineSchedule(12, warmup=0.5),
        "max_grad_norm": 0.1,
    },
    "adamw_within_a_step": {
        "optimizer": training.AdamW(0.02, weight_decay=0.1),
        "accumulation_steps": 3,
    },
    "adamw_of_huggingface": {
        "optimizer": training.AdamW(0.02, weight_decay=0.1, rule="huggingface"),
        "schedule": training.PolynomialSchedule(12, power=2),
        "recompute": True,
    },
    "lamb": {"optimizer": training.Lamb(0.02, weight_decay=0.1)},
    "bf16": {"optimizer": training.AdamW(0.02), "precision": "bf16"},
    # The first scales overflow, so some steps are skipped.
    "fp16": {
        "optimizer": training.AdamW(0.02),
        "precision": "fp16",
        "loss_scale": training.DynamicLossScale(initial=2.0**19, window=4),
    },
    "defaults_with_a_head": {"loss": "cross_entropy", "head": training.Head(3)},
}


def trainer(name):
    return training.Trainer(network().SerializeToString(), **{"loss": "mse"} | TRAINERS[name])


def train(trainer, name, count):
    """Train on the next batches, and return their losses."""

    def batch(i):
        labels = (np.arange(6) + i) % 3 if "head" in TRAINERS[name] else waves(6, 2, phase=-i)
        return {"x": waves(6, 3, phase=i) ** 3, "labels": labels}

    return [float(trainer.train_step(batch(trainer.batches))) for _ in range(count)]


def go_on(trainer, name):
    """Return all that a trainer shows once it has gone on from its checkpoint."""
    losses = train(trainer, name, BATCHES_AFTER)
    figures = ["steps", "batches", "skipped_steps", "learning_rate", "loss_scale"]
    weights = {key: x.tolist() for key, x in trainer.parameters().items()}
    return {"losses": losses, **{key: getattr(trainer, key) for key in figures}, **weights}


def layer():
    graph = """(float[rows, 3] x) => (float[rows, 2] y) {
        p = MatMul(x, w) s = Add(p, b) t = com.example.Sine(s) y = com.example.Flip(t) }"""
    model = model_of(graph, w=waves(3, 2), b=waves(2))
    onnx.helper.set_model_props(model, {"purpose": "a test"})
    return model


def extended(**fields):
    options = onward.SessionOptions(**fields)
    options.register_operator("com.example", "Sine", np.sin, keeps_shape=True)
    options.register_rewrite("com.example.Flip(x)", "Neg(x)")
    return options


def from_a_path():
    external = {"location": "layer.data", "size_threshold": 0}
    onnx.save(layer(), "layer.onnx", save_as_external_data=True, **external)
    options = extended(intra_op_num_threads=1, memory_limit=1 << 26, logid="stored")
    options.add_free_dimension_override_by_name("rows", 4)
    providers = [("CPUExecutionProvider", {})]
    return onward.InferenceSession("layer.onnx", options, providers)


def from_bytes():
    options = extended(
        graph_optimization_level=onward.GraphOptimizationLevel.ORT_ENABLE_BASIC,
        execution_mode=onward.ExecutionMode.ORT_PARALLEL,
        execution_order=onward.ExecutionOrder.PRIORITY_BASED,
        strict_providers=True,
        enable_mem_pattern=False,
        log_severity_level=3,
    )
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_provider("CPUExecutionProvider", {})
    options.add_initializer("b", np.float32([5, 6]))
    session = onward.InferenceSession(layer().SerializeToString(), options)
    session.note = "an attribute of the user's"
    return session


SESSIONS = {"from_a_path": from_a_path, "from_bytes": from_bytes}


def describe(session):
    """Return what a session shows of itself, as JSON would."""
    options = session.get_session_options()
    names = [each.name for each in dataclasses.fields(options) if each.init]
    return {
        "y": session.run(None, {"x": waves(4, 3)})[0].tolist(),
        "ports": [[x.name, x.type, x.shape] for x in session.get_inputs() + session.get_outputs()],
        "providers": session.get_providers(),
        "metadata": session.get_modelmeta().custom_metadata_map,
        "note": getattr(session, "note", None),
        **{name: getattr(options, name) for name in names},
    }


def write(archive):
    manifest = Path(onward.__file__).with_name("manifest.json").read_text()
    assert json.loads(manifest)["commit"].startswith(RELEASE), "only the release may write these"
    archive.writestr("manifest.json", manifest)
    expected = {}
    for name in TRAINERS:
        onward.set_seed(7)
        running = trainer(name)
        train(running, name, BATCHES_BEFORE)
        running.save_checkpoint("run.ckpt")
        archive.writestr(f"{name}.ckpt", Path("run.ckpt").read_bytes())
        expected[name] = go_on(running, name)
    for name, make in SESSIONS.items():
        session = make()
        archive.writestr(f"{name}.pickle", pickle.dumps(session))
        expected[name] = describe(session)
    archive.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with zipfile.ZipFile(Path(folder, "new.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
            write(archive)
        ARCHIVE.write_bytes(Path(folder, "new.zip").read_bytes())
