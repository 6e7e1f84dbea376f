"""What the checks in this folder share."""

import onward

from support.gpus import PROVIDER

DEVICE = PROVIDER.removesuffix("ExecutionProvider").lower()
STRICT = {"options": onward.SessionOptions(strict_providers=True), "providers": [PROVIDER]}
"""These keywords keep a Trainer or a language model on the device."""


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
