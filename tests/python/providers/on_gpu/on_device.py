"""What the checks in this folder share."""

import json
from pathlib import Path

import onward
import pytest

from support.gpus import CUDA, PROVIDER

DEVICE = PROVIDER.removesuffix("ExecutionProvider").lower()
STRICT = {"options": onward.SessionOptions(strict_providers=True), "providers": [PROVIDER]}
"""These keywords keep a Trainer or a language model on the device."""
only_on_cuda = pytest.mark.skipif(PROVIDER != CUDA, reason="only CUDA has this")


def load_on_device(model, *, strict=True, **settings):
    source = model.SerializeToString() if hasattr(model, "graph") else model
    return onward.InferenceSession(
        source, providers=[(PROVIDER, settings)], strict_providers=strict
    )


def copies(session, inputs):
    """Return the shapes of the tensors that a run copies between devices."""
    profile = onward._core.Profile()
    session._session.run(None, inputs, profile)
    return [event["shape"] for event in profile.events() if event["op"] == "Copy"]


def traced(session, inputs):
    """Return what a run's trace says of each node that is no copy."""
    profile = onward._core.Profile()
    session._session.run(None, inputs, profile)
    nodes = (json.loads(event)["args"] for event in profile.trace())
    return [node for node in nodes if node["op_name"] != "Copy"]


def trace_of(profiled):
    """End a session's or a trainer's profile, and return what it says of each node."""
    return [event["args"] for event in json.loads(Path(profiled.end_profiling()).read_text())]


def workers(session, inputs):
    """Return the libraries and kernels of each node of a run, each named once."""
    lists = (node["kernels"].replace("onward_", "").split(", ") for node in traced(session, inputs))
    return [", ".join(dict.fromkeys(names)) for names in lists]
